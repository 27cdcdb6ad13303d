package oauth

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/authtest"
	"github.com/plugdock/plugdock/test/must"
)

var loopback = config.Egress{Grants: []config.Grant{{CIDR: netip.MustParsePrefix("127.0.0.1/32")}}}

func TestLogin(t *testing.T) {
	provider := authtest.New(t, time.Hour)
	server := httptest.NewServer(provider.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer server.Close()
	web := remote.Outbound{}.Client(loopback)

	options := func(g *WithT) Options {
		return Options{
			Route: config.Route{Type: pluginspec.StreamableHTTP, URL: server.URL + "/mcp?client=plugin", Egress: loopback},
			Visit: func(page string) { g.Expect(authtest.Browse(nil, page)).To(Succeed()) },
		}
	}
	opens := func(grant Grant) bool {
		request := must.Get(http.NewRequest(http.MethodPost, server.URL+"/mcp", nil))
		request.Header.Set("Authorization", "Bearer "+grant.AccessToken)
		response, err := web.Do(request)
		must.Do(err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}

	byHand := func(o *Options) { o.ClientID, o.ClientSecret = authtest.ByHandID, authtest.ByHandSecret }
	byDocument := func(o *Options) { o.ClientMetadataURL = authtest.ClientMetadataURL }
	explicit := func(o *Options) {
		o.AuthorizationURL, o.TokenURL, o.Scopes = provider.AuthorizationURL(), provider.TokenURL(), []string{authtest.Scope, "offline_access"}
	}
	for name, settings := range map[string][]func(*Options){
		"a new client":                     nil,
		"a client registered by hand":      {byHand},
		"a client with a document":         {byDocument},
		"without discovery, one by hand":   {byHand, explicit},
		"without discovery, by a document": {byDocument, explicit},
	} {
		t.Run(name+" gets a grant that outlives rotations", func(t *testing.T) {
			g := NewWithT(t)
			o := options(g)
			for _, set := range settings {
				set(&o)
			}
			grant, err := Authorize(t.Context(), o)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(grant.Origin).To(Equal(server.URL))
			g.Expect(grant.RenewAt()).To(BeTemporally("~", grant.Issued.Add(30*time.Minute), time.Minute))
			first := grant
			for range 3 {
				g.Expect(opens(grant)).To(BeTrue())
				stored, err := Decode(grant.Encode())
				g.Expect(err).NotTo(HaveOccurred())
				grant = stored.Renew(t.Context(), web)
				g.Expect(grant.Problem).To(BeEmpty())
				g.Expect(grant.RefreshToken).NotTo(BeElementOf("", stored.RefreshToken))
			}

			provider.Down.Store(true)
			kept := grant.Renew(t.Context(), web)
			provider.Down.Store(false)
			g.Expect(kept.Problem).To(ContainSubstring("503"))
			g.Expect(kept.RefreshToken).To(Equal(grant.RefreshToken))
			g.Expect(kept.Renew(t.Context(), web).Problem).To(BeEmpty())

			g.Expect(first.Renew(t.Context(), web)).To(And(HaveField("RefreshToken", ""), HaveField("Problem", HaveSuffix("invalid_grant"))))
		})
	}

	t.Run("named endpoints need no metadata, and no resource", func(t *testing.T) {
		g := NewWithT(t)
		silent := httptest.NewServer(http.NotFoundHandler())
		defer silent.Close()
		o := options(g)
		o.Route.URL = silent.URL + "/mcp"
		g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(ContainSubstring("--authorization-url")))
		byDocument(&o)
		g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(ContainSubstring("does not advertise Client ID Metadata Documents")))

		explicit(&o)
		o.Resource, o.Scopes = new(""), []string{"offline_access"}
		visit := o.Visit
		o.Visit = func(page string) { g.Expect(page).NotTo(ContainSubstring("resource")); visit(page) }
		grant, err := Authorize(t.Context(), o)
		g.Expect(grant, err).To(And(HaveField("Resource", ""), HaveField("Origin", silent.URL)))
		g.Expect(grant.Renew(t.Context(), web).Problem).To(BeEmpty())

		o.Issuer = "https://login.example.com"
		g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(ContainSubstring("came back from the issuer")))
		o.Issuer, o.Route.Egress = provider.Issuer, config.Egress{Internet: true}
		g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(ContainSubstring("leads to a loopback address")))
	})

	t.Run("a stray request ends no login, and a refusal does", func(t *testing.T) {
		g := NewWithT(t)
		o := options(g)
		o.Visit = func(page string) {
			parsed := must.Get(url.Parse(page))
			query := parsed.Query()
			g.Expect(query.Get("code_challenge_method")).To(Equal("S256"))
			g.Expect(authtest.Browse(nil, query.Get("redirect_uri")+"?code=x&state=other")).To(MatchError(ContainSubstring("400")))
			g.Expect(authtest.Browse(nil, query.Get("redirect_uri")+"?error=access_denied&state="+query.Get("state"))).To(Succeed())
		}
		g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(ContainSubstring("access_denied")))
	})

	t.Run("a supplied value may be in the query, and not in the path", func(t *testing.T) {
		g := NewWithT(t)
		for template, value := range map[string]string{"${URL}": server.URL + "/mcp?client=plugin", server.URL + "/${KEY}?client=plugin": "mcp"} {
			o := options(g)
			o.Route.Template, o.Route.Credentials.Hidden.Values = &pluginspec.Server{URL: template}, []string{value}
			g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(And(ContainSubstring("spec.variables"), Not(ContainSubstring("mcp")))))
		}
		o := options(g)
		o.Route.Template, o.Route.Credentials.Hidden.Values = &pluginspec.Server{URL: server.URL + "/mcp?client=${A}"}, []string{"plugin", "c"}
		g.Expect(Authorize(t.Context(), o)).Error().NotTo(HaveOccurred())
	})

	t.Run("the plugin's egress holds for the authorization server", func(t *testing.T) {
		g := NewWithT(t)
		o := options(g)
		o.Route.Egress = config.Egress{Internet: true, Named: []string{strings.TrimPrefix(server.URL, "http://")}}
		g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(And(ContainSubstring("leads to a loopback address"), Not(ContainSubstring("--token-url")))))
	})

	t.Run("an unknown CA is for this machine to trust", func(t *testing.T) {
		g := NewWithT(t)
		private := httptest.NewTLSServer(http.NotFoundHandler())
		defer private.Close()
		behindPrivate := httptest.NewServer((&authtest.Server{Issuer: private.URL}).Protect(http.NotFoundHandler()))
		defer behindPrivate.Close()
		for step, set := range map[string]func(*Options){
			"the server":         func(o *Options) { o.Route.URL = private.URL + "/mcp" },
			"discovery":          func(o *Options) { o.Route.URL = behindPrivate.URL + "/mcp" },
			"the token endpoint": func(o *Options) { byHand(o); explicit(o); o.TokenURL = private.URL + "/token" },
		} {
			o := options(g)
			set(&o)
			g.Expect(Authorize(t.Context(), o)).Error().To(MatchError(And(ContainSubstring("certificate of "+private.URL), ContainSubstring("SSL_CERT_FILE"),
				Not(ContainSubstring("outbound.ca")), Not(ContainSubstring("--token-url")))), step)
		}
	})
}

func TestWrongOptionsNameTheirFlag(t *testing.T) {
	const page, token = "https://login.example.com/authorize", "https://login.example.com/token"
	for want, o := range map[string]Options{
		"only one of":        {ClientID: "a", ClientMetadataURL: authtest.ClientMetadataURL},
		"with a path":        {ClientMetadataURL: "https://client.example/"},
		"must be an https":   {ClientMetadataURL: "%"},
		"--resource needs":   {Resource: new("")},
		"give both":          {ClientID: "a", TokenURL: token},
		"must be https URLs": {ClientID: "a", AuthorizationURL: page, TokenURL: "http://login.example.com/token"},
		"no user name":       {ClientID: "a", AuthorizationURL: "https://a:b@login.example.com/", TokenURL: token},
		"give --client-id":   {AuthorizationURL: page, TokenURL: token},
	} {
		NewWithT(t).Expect(o.Validate()).To(MatchError(ContainSubstring(want)))
	}
}

// Users' Secrets hold this form, so no release may stop reading it.
func TestStoredForm(t *testing.T) {
	g := NewWithT(t)
	const stored = `{"version":1,"origin":"https://a.example","tokenURL":"https://b.example/token","resource":"https://a.example/mcp",
		"clientID":"id","clientSecret":"cs","clientAuth":"client_secret_basic","accessToken":"at","refreshToken":"rt",
		"issued":"2026-01-01T00:00:00Z","expires":"2026-01-01T01:00:00Z","problem":"p"}`
	grant, err := Decode([]byte(stored))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(grant.Encode()).To(MatchJSON(stored))

	g.Expect(Decode([]byte(strings.Replace(stored, ":1,", ":2,", 1)))).Error().To(MatchError(ContainSubstring("version 2")))
	g.Expect(Decode([]byte("a-token"))).Error().To(MatchError(`the key "grant" holds no grant`))
}
