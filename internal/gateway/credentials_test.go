package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/authtest"
)

func withHeader(name, value string) OmegaMatcher { return HaveKeyWithValue(name, []string{value}) }

func TestHeaderPrecedence(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	host := newSite(t, streamable(newServer("echo"), nil))
	route := host.route()
	route.Headers = map[string]string{
		"x-tenant": "${LITERAL}", "X-Key": "plugin", "authorization": "plugin",
		"content-type": "text/plain", "ACCEPT": "text/html", "Mcp-Session-Id": "plugin", "mcp-protocol-version": "1",
	}
	route.Credentials = config.Credentials{
		Origin: host.url, Headers: map[string]string{"x-key": "secret", "authorization": "secret"}, Login: config.Login{AccessToken: "oauth"},
	}
	c.Install("p", nil, route)
	g.Expect(connect(t, c.URL+"/mcp", nil).call("p__api__echo", "")).To(Equal("echo:"))

	requests := host.requests()
	g.Expect(requests).To(HaveEach(And(
		withHeader("X-Tenant", "${LITERAL}"), withHeader("X-Key", "secret"), withHeader("Authorization", "Bearer oauth"))))
	g.Expect(requests[0]).To(And(withHeader("Content-Type", "application/json"), Not(HaveKey("Mcp-Session-Id"))))
	g.Expect(requests[1]).To(withHeader("Mcp-Protocol-Version", protocol.LatestSessionVersion))
}

func TestCredentialsCrossInNeitherDirection(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	host := newSite(t, streamable(newServer("echo"), nil))
	route := host.route()
	route.Credentials = config.Credentials{Origin: host.url, Headers: map[string]string{"x-key": "Key upstream-secret"}}
	c.Install("p", nil, route)
	g.Expect(connect(t, c.URL+catalog.ServerPath("p", "api"), nil).call("echo", "")).To(Equal("echo:"))
	g.Expect(host.requests()).NotTo(ContainElement(HaveKey("Authorization")))
	g.Expect(fmt.Sprint(host.requests())).NotTo(ContainSubstring(gatewaytest.Token))

	host.replace(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-1,"message":"upstream-secret has expired"}}`, jsonrpc.ParseObject([]byte(peek(r))).Get("id"))
	}))
	route.URL += "/other"
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.HandshakeFailed, "*** has expired"))
	for _, url := range []string{c.URL + catalog.PathCatalog, c.URL + catalog.PathPlugins, c.AdminURL + "/metrics"} {
		g.Expect(get(t, url).Body + c.Log()).NotTo(ContainSubstring("upstream-secret"))
	}
}

func TestNothingGoesToAnotherOrigin(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	other := newSite(t, streamable(newServer("echo"), nil))
	mux := http.NewServeMux()
	mux.Handle("/away", http.RedirectHandler(other.url+"/mcp", http.StatusTemporaryRedirect))
	mux.Handle("/here", http.RedirectHandler("/mcp", http.StatusPermanentRedirect))
	mux.Handle("/mcp", streamable(newServer("echo"), nil))
	mux.HandleFunc("/sse", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\r\ndata: %s/messages\r\n\r\n", other.url)
	})
	host := newSite(t, mux)
	install := func(transport pluginspec.Transport, url string) {
		c.Install("p", nil, config.Route{
			Name: "api", Type: transport, URL: url, Egress: loopback, Headers: map[string]string{"X-Tenant": "t"},
			Credentials: config.Credentials{Origin: host.url, Headers: map[string]string{"x-key": "secret"}},
		})
	}

	install(pluginspec.StreamableHTTP, host.url+"/away")
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.OriginMismatch, "redirects to "+other.url))
	install(pluginspec.SSE, host.url+"/sse")
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.OriginMismatch, "asks for messages at "+other.url))
	install(pluginspec.SSE, host.url+"/away")
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.OriginMismatch, "redirects to "+other.url))
	install(pluginspec.StreamableHTTP, other.url+"/mcp")
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.OriginMismatch, "the credentials are for "+host.url))
	g.Expect(other.requests()).To(BeEmpty())

	install(pluginspec.StreamableHTTP, host.url+"/here")
	g.Expect(connect(t, c.URL+"/mcp", nil).call("p__api__echo", "")).To(Equal("echo:"))
	g.Expect(host.requests()).To(HaveEach(withHeader("X-Key", "secret")))
}

func TestNewCredentialsEndNoCall(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("echo")
	started, finish := make(chan struct{}), make(chan struct{})
	addTool(server, "slow", func(context.Context, string) string { close(started); <-finish; return "done" })
	next := streamable(server, nil)
	host := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Header.Get("X-Key"), "good") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}))
	route := host.route()
	useKey := func(key string) {
		route.Credentials = config.Credentials{Origin: host.url, Headers: map[string]string{"x-key": key}}
		c.Install("p", nil, route)
	}

	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Unauthorized, "401", `origin "`+host.url+`" and headersSecretRef`))
	useKey("bad")
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Unauthorized, "refuses the headers of auth.headersSecretRef"))
	useKey("good-1")
	a, answer := connect(t, c.URL+"/mcp", nil), make(chan string, 1)
	go func() { text, err := a.call("p__api__slow", ""); answer <- fmt.Sprint(text, err) }()
	g.Eventually(started).Should(BeClosed())

	useKey("good-2")
	g.Expect(a.call("p__api__echo", "")).To(Equal("echo:"))
	g.Expect(host.requests()).To(ContainElement(withHeader("X-Key", "good-2")))
	close(finish)
	g.Eventually(answer).Should(Receive(Equal("done<nil>")))
	g.Expect(server.Sessions()).To(HaveLen(2), "the gateway's own and the caller's")
}

func TestClientCredentials(t *testing.T) {
	t.Parallel()
	g, c, provider := NewWithT(t), gatewaytest.New(t), authtest.New(t, time.Hour)
	host := newSite(t, provider.Protect(streamable(newServer("echo"), nil)))
	route := host.route()
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Unauthorized, "asks for OAuth", "plugdock login p api"))

	route.Credentials = config.Credentials{Origin: host.url, Client: config.OAuthClient{
		TokenURL: provider.TokenURL(), ID: authtest.RobotID, Secret: "wrong", Scope: authtest.Scope, Resource: route.URL,
	}}
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Unauthorized, "invalid_client", "auth.clientCredentials"))

	route.Credentials.Client.Secret = authtest.RobotSecret
	c.Install("p", nil, route)
	a := connect(t, c.URL+"/mcp", nil)
	g.Expect(a.call("p__api__echo", "1")).To(Equal("echo:1"))
	fetched := provider.TokenRequests.Load()
	g.Expect(a.call("p__api__echo", "2")).To(Equal("echo:2"))
	g.Expect(provider.TokenRequests.Load()).To(Equal(fetched))

	requests := host.requests()
	g.Expect(provider.Revoke(t.Context(), strings.TrimPrefix(requests[len(requests)-1].Get("Authorization"), "Bearer "))).To(Succeed())
	// A call for which there is no token has not left, so it can wait for one.
	provider.Down.Store(true)
	answer := make(chan string, 1)
	go func() { text, err := a.call("p__api__echo", "3"); answer <- fmt.Sprint(text, err) }()
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Unreachable, "the authorization server", "503"))
	provider.Down.Store(false)
	g.Eventually(answer).Should(Receive(Equal("echo:3<nil>")))
	g.Expect(provider.TokenRequests.Load()).To(BeNumerically(">", fetched))
	g.Expect(fmt.Sprint(host.requests(), c.Log())).NotTo(ContainSubstring(authtest.RobotSecret))
}

func TestFailedListQuotesNoStdioServer(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("echo")
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == protocol.MethodListTools {
				return nil, errors.New("upstream-secret has expired")
			}
			return next(ctx, method, request)
		}
	})
	c.Install("p", nil, gatewaytest.NewBridge(t, server).Route("s"))
	g.Eventually(stateOf(t, c)).Should(failWith("ListFailed", "tools/list: the answer is the error"))
	g.Expect(c.Log() + get(t, c.URL+catalog.PathFeed).Body).NotTo(ContainSubstring("upstream-secret"))
}

func TestQuotedCredentialReachesNoLog(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("echo")
	server.AddPrompt(&mcp.Prompt{Name: "p"}, nil)
	next := streamable(server, nil)
	host := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request := jsonrpc.ParseObject([]byte(peek(r))); request.Text("method") == protocol.MethodListPrompts {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":7,"message":"no scope for %s"}}`, request.Get("id"), r.Header.Get("X-Key"))
			return
		}
		next.ServeHTTP(w, r)
	}))
	route := host.route()
	route.Credentials = config.Credentials{Origin: host.url, Headers: map[string]string{"x-key": "upstream-secret"}}
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(beReady())
	g.Expect(c.Log()).To(And(ContainSubstring("the error 7"), Not(ContainSubstring("upstream-secret"))))
}

func TestMalformedItemIsLoggedWithoutItsURI(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("echo")
	server.AddResource(&mcp.Resource{Name: "r", URI: "notes://all"}, nil)
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == protocol.MethodListResources {
				return &nameless{Resources: []map[string]string{{"uri": "postgres://app:upstream-secret@db/t"}}}, nil
			}
			return next(ctx, method, request)
		}
	})
	c.Install("p", nil, gatewaytest.NewBridge(t, server).Route("s"))
	g.Eventually(stateOf(t, c)).Should(beReady())
	g.Expect(c.Log()).To(And(ContainSubstring("a malformed item"), Not(ContainSubstring("upstream-secret"))))
}

// nameless is a list that go-sdk's own type cannot express.
type nameless struct {
	mcp.ListResourcesResult
	Resources []map[string]string `json:"resources"`
}
