package oauth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/pluginspec"
)

const requestTimeout = 30 * time.Second

// Options describe one login.
type Options struct {
	Outbound remote.Outbound
	// Route is the server as a gateway knows it. Its egress rules hold for the login too, since the server names
	// every other address in it.
	Route config.Route
	// Port is the loopback port of the redirect URL. Zero takes any free port.
	Port int
	// ClientID names a preregistered client. Without one, a client is registered dynamically.
	ClientID, ClientSecret string
	// ClientMetadataURL names the client by its Client ID Metadata Document instead.
	ClientMetadataURL string
	// AuthorizationURL and TokenURL take the place of discovery.
	AuthorizationURL, TokenURL string
	// Resource replaces the server's URL as the resource at those endpoints. If it is empty, none is sent.
	Resource *string
	// Scopes replace those that the server suggests.
	Scopes []string
	// Issuer is accepted in the authorization server's metadata, although it is not the address that led there.
	Issuer string
	// AssumePKCE accepts an authorization server that does not say whether it supports PKCE. S256 is used all the same.
	AssumePKCE bool
	// Visit has the user open a URL. It must not wait for them.
	Visit func(url string)
}

// Authorize runs OAuth's authorization code flow as MCP specifies it: discovery, client registration and PKCE.
func Authorize(ctx context.Context, o Options) (Grant, error) {
	if err := o.Validate(); err != nil {
		return Grant{}, err
	}
	server, err := url.Parse(o.Route.URL)
	if err != nil {
		return Grant{}, errors.New("the server's URL is not valid")
	}
	if pathHoldsValue(o.Route, server) {
		return Grant{}, errors.New("the path of the server's URL holds a value of spec.variables, which a login would show and send to the " +
			"authorization server; if it is no secret, write the whole URL in spec.servers[].url")
	}
	guarded := o.Outbound.Client(o.Route.Egress)
	defer guarded.CloseIdleConnections()
	web := &http.Client{Transport: localTransport{guarded.Transport}, CheckRedirect: guarded.CheckRedirect, Timeout: requestTimeout}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", o.Port))
	if err != nil {
		return Grant{}, fmt.Errorf("listen for the browser: %w", err)
	}
	defer listener.Close()
	if o.TokenURL != "" {
		return o.authorizeAt(ctx, web, listener, server)
	}
	return o.discoverAndAuthorize(ctx, web, listener, server)
}

// localTransport names the fix for an unknown CA on the user's own machine, where the chart's CA does not apply.
type localTransport struct{ next http.RoundTripper }

func (t localTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, &remote.Error{Reason: reasons.Unreachable, Message: fmt.Sprintf(
			"this machine does not trust the certificate of %s (%v); add a private CA to the system's store, or on Linux name it in $SSL_CERT_FILE",
			config.Origin(request.URL), certificate.Err)}
	}
	return response, err
}

func (o Options) discoverAndAuthorize(ctx context.Context, web *http.Client, listener net.Listener, server *url.URL) (Grant, error) {
	grant := Grant{Origin: config.Origin(server)}
	cfg := o.handlerConfig(redirectURL(listener))
	metadata := &metadataTransport{next: web.Transport, issuer: o.Issuer, assumePKCE: o.AssumePKCE}
	cfg.Client = &http.Client{Transport: metadata, CheckRedirect: web.CheckRedirect, Timeout: web.Timeout}
	cfg.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		page, err := url.Parse(args.URL)
		if err != nil || page.Scheme != "https" && page.Scheme != "http" {
			return nil, errors.New("the authorization endpoint is no web address")
		}
		grant.Resource = page.Query().Get("resource")
		result, err := o.fetchCode(ctx, listener, page)
		if err == nil {
			result.Iss = metadata.callbackIssuer(result.Iss)
		}
		return result, err
	}
	cfg.NewTokenSource = func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		grant.TokenURL, grant.ClientID, grant.ClientSecret = client.Endpoint.TokenURL, client.ClientID, client.ClientSecret
		for name, style := range authStyles {
			if style == client.Endpoint.AuthStyle {
				grant.ClientAuth = name
			}
		}
		if o.ClientMetadataURL != "" {
			grant.ClientAuth = publicClientAuth
		}
		grant = grant.with(token)
		return oauth2.StaticTokenSource(token), nil
	}
	handler, err := auth.NewAuthorizationCodeHandler(cfg)
	if err != nil {
		return Grant{}, err
	}

	challenge, err := challenge(ctx, web, o.Route) //nolint:bodyclose // it has no body
	if err != nil {
		return Grant{}, remote.Explain(grant.Origin, err)
	}
	resource, err := http.NewRequestWithContext(ctx, http.MethodPost, config.Resource(server), nil)
	if err != nil {
		return Grant{}, err
	}
	if err := handler.Authorize(ctx, resource, challenge); err != nil {
		if grant.Resource == "" && !metadata.unreached {
			err = o.withFix(err)
		}
		return Grant{}, err
	}
	return grant, nil
}

func redirectURL(listener net.Listener) string {
	return "http://" + listener.Addr().String() + "/callback"
}

// fetchCode has the user visit the authorization endpoint, and returns what the browser brings back.
func (o Options) fetchCode(ctx context.Context, listener net.Listener, page *url.URL) (*auth.AuthorizationResult, error) {
	query := page.Query()
	// OpenID providers ignore offline_access without this.
	if slices.Contains(strings.Fields(query.Get("scope")), "offline_access") && !query.Has("prompt") {
		query.Set("prompt", "consent")
	}
	page.RawQuery = query.Encode()
	return waitForCallback(ctx, listener, query.Get("state"), func() { o.Visit(page.String()) })
}

// pathHoldsValue tells whether a supplied value would become part of OAuth's resource, past its origin.
func pathHoldsValue(route config.Route, server *url.URL) bool {
	withoutQuery := func(text string) string {
		before, _, _ := strings.Cut(text, "?")
		return before
	}
	if route.Template != nil && strings.HasSuffix(withoutQuery(route.Template.URL), server.EscapedPath()) {
		return false
	}
	address, root := withoutQuery(route.URL), len(server.Scheme+"://"+server.Host+"/")
	return slices.ContainsFunc(route.Credentials.Hidden.Values, func(value string) bool {
		value = withoutQuery(value)
		at := strings.LastIndex(address, value)
		return value != "" && at >= 0 && at+len(value) > root
	})
}

// withFix names the flag that gets past an error from before the browser's visit. The SDK's errors have no types.
func (o Options) withFix(err error) error {
	switch text := err.Error(); {
	case o.Issuer == "" && strings.Contains(text, "does not match issuer URL"):
		return fmt.Errorf("%w\nIf the metadata's issuer is the provider that you expect, give it with --issuer", err)
	case !o.AssumePKCE && strings.Contains(text, "does not implement PKCE"):
		return fmt.Errorf("%w\nIf the provider supports PKCE without saying so, as Entra ID and Cognito do, give --assume-pkce", err)
	case o.ClientMetadataURL != "" && strings.Contains(text, "regist"):
		return errors.New("the provider does not advertise Client ID Metadata Documents; leave out --client-metadata-url, or give --client-id")
	case o.ClientID == "" && strings.Contains(text, "regist"):
		return fmt.Errorf("%w\nIf the provider registers clients by hand, give --client-id and --callback-port. "+
			"If it takes Client ID Metadata Documents, give --client-metadata-url. "+
			"If it publishes no metadata, add --authorization-url and --token-url", err)
	case strings.Contains(text, "metadata"):
		return fmt.Errorf("%w\nTo do without discovery, give --authorization-url, --token-url and --client-id", err)
	}
	return err
}

func (o Options) handlerConfig(redirect string) *auth.AuthorizationCodeHandlerConfig {
	cfg := &auth.AuthorizationCodeHandlerConfig{RedirectURL: redirect, RequestRefreshToken: true, AcceptUnadvertisedIss: true}
	if len(o.Scopes) > 0 {
		cfg.ScopeFilter = func([]string) []string { return o.Scopes }
	}
	if o.ClientMetadataURL != "" {
		cfg.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: o.ClientMetadataURL}
		return cfg
	}
	if o.ClientID == "" {
		cfg.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Plugdock", RedirectURIs: []string{redirect}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return cfg
	}
	cfg.PreregisteredClient = &oauthex.ClientCredentials{ClientID: o.ClientID}
	if o.ClientSecret != "" {
		cfg.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: o.ClientSecret}
	}
	return cfg
}

// challenge asks the server, with no credential, how to get one. A server that also serves anonymous clients gives
// no challenge, and is then discovered through its well-known addresses.
func challenge(ctx context.Context, web *http.Client, route config.Route) (*http.Response, error) {
	method, body := http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	if route.Type == pluginspec.SSE {
		method, body = http.MethodGet, ""
	}
	request, err := http.NewRequestWithContext(ctx, method, route.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := web.Do(request)
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusUnauthorized, Header: response.Header, Body: http.NoBody}, response.Body.Close()
}

// waitForCallback calls visit, and then serves the browser's redirect on listener. It returns the first answer that
// carries state, and ignores other requests.
func waitForCallback(ctx context.Context, listener net.Listener, state string, visit func()) (*auth.AuthorizationResult, error) {
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("state") != state {
			http.Error(w, "This is not the login that plugdock waits for.", http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintln(w, "You can close this page, and go back to the terminal.")
		select {
		case answers <- query:
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() {
		grace, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(grace)
	}()

	visit()
	select {
	case query := <-answers:
		if query.Has("error") {
			return nil, fmt.Errorf("the login was refused: %.100q %.300q", query.Get("error"), query.Get("error_description"))
		}
		return &auth.AuthorizationResult{Code: query.Get("code"), State: state, Iss: query.Get("iss")}, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
