package gateway_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/pluginspec"
)

var loopback = config.Egress{Grants: []config.Grant{{CIDR: netip.MustParsePrefix("127.0.0.1/32")}}}

// site is a remote server's host. It records the headers of every request.
type site struct {
	url string

	mu      sync.Mutex
	handler http.Handler
	seen    []http.Header
}

func newSite(t testing.TB, handler http.Handler) *site {
	s := &site{handler: handler}
	s.url = gatewaytest.Serve(t, s)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	handler := s.handler
	s.seen = append(s.seen, r.Header.Clone())
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

func (s *site) replace(handler http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

func (s *site) requests() []http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func (s *site) route() config.Route {
	return config.Route{Name: "api", Type: pluginspec.StreamableHTTP, URL: s.url + "/mcp", Egress: loopback}
}

func streamable(server *mcp.Server, options *mcp.StreamableHTTPOptions) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
}

func legacySSE(server *mcp.Server) http.Handler {
	return mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func failWith(reason string, parts ...string) OmegaMatcher {
	matchers := []OmegaMatcher{HaveField("Ready", false), HaveField("Reason", reason)}
	for _, part := range parts {
		matchers = append(matchers, HaveField("Message", ContainSubstring(part)))
	}
	return And(matchers...)
}

// peek returns a request's body, and leaves it for the next reader.
func peek(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	return string(body)
}

// onlyStateless is a server that has dropped the protocol versions with initialize.
func onlyStateless(server *mcp.Server) http.Handler {
	next := streamable(server, &mcp.StreamableHTTPOptions{Stateless: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") != "2026-07-28" {
			http.Error(w, "unsupported protocol version", http.StatusBadRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestRemoteTransports(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]struct {
		transport pluginspec.Transport
		serve     func(*mcp.Server) http.Handler
	}{
		"events": {pluginspec.StreamableHTTP, func(s *mcp.Server) http.Handler { return streamable(s, nil) }},
		"JSON": {pluginspec.StreamableHTTP, func(s *mcp.Server) http.Handler {
			return streamable(s, &mcp.StreamableHTTPOptions{JSONResponse: true})
		}},
		"stateless": {pluginspec.StreamableHTTP, onlyStateless},
		"legacy":    {pluginspec.SSE, legacySSE},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, c, server := NewWithT(t), gatewaytest.New(t), newServer("echo")
			cancelled, started := make(chan struct{}), make(chan struct{})
			addTool(server, "wait", func(ctx context.Context, _ string) string {
				close(started)
				select {
				case <-ctx.Done():
					close(cancelled)
				case <-t.Context().Done():
				}
				return ""
			})
			route := newSite(t, kind.serve(server)).route()
			route.Type = kind.transport
			c.Install("p", nil, route)
			g.Eventually(stateOf(t, c)).Should(And(beReady(), HaveField("ToolCount", 2)))
			a := connect(t, c.URL+"/mcp", nil)

			ctx, cancel := context.WithCancel(t.Context())
			go func() { _, _ = a.CallTool(ctx, &mcp.CallToolParams{Name: "p__api__wait"}) }()
			g.Eventually(started).Should(BeClosed())
			g.Expect(a.call("p__api__echo", "héllo\n")).To(Equal("echo:héllo\n"))
			cancel()
			// go-sdk's stateless handler does not pass the end of a request on to its tools.
			if name != "stateless" {
				g.Eventually(cancelled).Should(BeClosed())
			}

			// The stream for announcements opens in the background, so one may come too early.
			g.Eventually(func() ([]string, error) {
				addTool(server, "added", func(context.Context, string) string { return "" })
				return a.tools()
			}).WithPolling(300 * time.Millisecond).Should(ContainElement("p__api__added"))
		})
	}
}

func TestRemoteServerSendsRequestsToTheAgent(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer()
	mcp.AddTool(server, &mcp.Tool{Name: "ask"}, func(ctx context.Context, r *mcp.CallToolRequest, _ textInput) (*mcp.CallToolResult, any, error) {
		answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "sure?"})
		if err != nil {
			return nil, nil, err
		}
		return textResult(answer.Action), nil, nil
	})
	c.Install("p", nil, newSite(t, streamable(server, nil)).route())
	a := connect(t, c.URL+"/mcp", &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}})
	g.Expect(a.call("p__api__ask", "")).To(Equal("decline"))
}

func TestArgumentsAreMirroredForAStatelessServer(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer()
	server.AddTool(&mcp.Tool{Name: "query", InputSchema: map[string]any{
		"type": "object", "properties": map[string]any{"text": map[string]string{"type": "string", "x-mcp-header": "Region"}},
	}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return textResult("ran"), nil
	})
	host := newSite(t, onlyStateless(server))
	c.Install("p", nil, host.route())

	g.Expect(rpc(t, c.URL+"/mcp", "tools/call", `{"name":"p__api__query","arguments":{"text":"eu"}}`).JSON()).To(ContainSubstring(`"ran"`))
	g.Expect(host.requests()).To(ContainElement(And(
		HaveKeyWithValue("Mcp-Name", []string{"query"}), HaveKeyWithValue("Mcp-Param-Region", []string{"eu"}))))
}

func TestCallOutlivesARemoteRestart(t *testing.T) {
	t.Parallel()
	// Many servers answer an unknown session with 400.
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		g, c := NewWithT(t), gatewaytest.New(t)
		host := newSite(t, streamable(newServer("echo"), nil))
		c.Install("p", nil, host.route())
		a := connect(t, c.URL+"/mcp", nil)
		g.Expect(a.call("p__api__echo", "1")).To(Equal("echo:1"))

		requests := host.requests()
		lost, restarted := requests[len(requests)-1].Get("Mcp-Session-Id"), streamable(newServer("echo"), nil)
		host.replace(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Session-Id") == lost {
				w.WriteHeader(status)
				return
			}
			restarted.ServeHTTP(w, r)
		}))
		g.Expect(a.call("p__api__echo", "2")).To(Equal("echo:2"))
	}
}

func TestRemoteCallIsNeverSentTwice(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]http.HandlerFunc{
		"a cut connection": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"a bad gateway":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"an empty stream":  func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/event-stream") },
		"a bare 404":       http.NotFound,
		"an error under 404": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":1,"message":"no such ticket"}}`, jsonrpc.ParseObject([]byte(peek(r))).Get("id"))
		},
		"a web page": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
	} {
		g, c, next := NewWithT(t), gatewaytest.New(t), streamable(newServer("echo"), nil)
		var sent atomic.Int32
		route := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(peek(r), "doomed") {
				sent.Add(1)
				fail(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})).route()
		route.Headers = map[string]string{"Idempotency-Key": "1"}
		c.Install("p", nil, route)
		a := connect(t, c.URL+"/mcp", nil)
		g.Expect(a.call("p__api__echo", "doomed")).Error().To(MatchError(MatchRegexp("may have run and was not repeated|no such ticket")), name)
		g.Expect(a.call("p__api__echo", "next")).To(Equal("echo:next"), name)
		g.Expect(sent.Load()).To(BeEquivalentTo(1), name)
	}
}

func TestInterruptedAnswerIsResumed(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer()
	var runs atomic.Int32
	mcp.AddTool(server, &mcp.Tool{Name: "poll"}, func(_ context.Context, r *mcp.CallToolRequest, _ textInput) (*mcp.CallToolResult, any, error) {
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{})
		return textResult(fmt.Sprint("run ", runs.Add(1))), nil, nil
	})
	host := newSite(t, streamable(server, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}))
	c.Install("p", nil, host.route())
	g.Expect(connect(t, c.URL+"/mcp", nil).call("p__api__poll", "")).To(Equal("run 1"))
	g.Expect(host.requests()).To(ContainElement(HaveKey("Last-Event-Id")))
}

func TestRemoteFailuresSayWhy(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	expect := func(route config.Route, reason string, parts ...string) {
		t.Helper()
		route.URL += "?key=in-the-url"
		c.Install("p", nil, route)
		g.Eventually(stateOf(t, c)).Should(failWith(reason, parts...))
		g.Expect(connect(t, c.URL+"/mcp", nil).call("p__api__any", "")).Error().To(MatchError(ContainSubstring(parts[0])))
		g.Expect(c.Log()).NotTo(ContainSubstring("in-the-url"))
	}
	expect(newSite(t, http.NotFoundHandler()).route(), reasons.HandshakeFailed, "404 Not Found", "check the URL")
	expect(newSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })).route(),
		reasons.Unreachable, "502 Bad Gateway")
	expect(newSite(t, legacySSE(newServer())).route(), reasons.HandshakeFailed, "type is streamable-http")

	secure := httptest.NewTLSServer(http.NotFoundHandler())
	defer secure.Close()
	expect((&site{url: secure.URL}).route(), reasons.Unreachable, "is not trusted", "outbound.ca")

	route := newSite(t, nil).route()
	route.Fault = &config.Fault{Reason: "SecretNotFound", Message: "no such Secret"}
	expect(route, "SecretNotFound", "no such Secret")
}

func TestPluginURLIsNoWayIn(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	host := newSite(t, streamable(newServer("echo"), nil))
	route := host.route()
	route.Egress = config.Egress{Internet: true}
	for _, name := range []string{"127.0.0.1", "localhost"} {
		route.URL = strings.Replace(host.url, "127.0.0.1", name, 1)
		c.Install("p", nil, route)
		g.Eventually(stateOf(t, c)).Should(failWith(reasons.EgressDenied, name+" leads to a loopback address", "spec.servers[].url"))
	}
	route.URL, route.Egress = host.url, config.Egress{}
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.EgressDenied, "egress.policy is None"))
	g.Expect(host.requests()).To(BeEmpty())

	route.Egress = config.Egress{Internet: true, Named: []string{strings.TrimPrefix(host.url, "http://")}}
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(beReady())

	// Connections that were opened under a grant do not outlive it.
	route.Egress.Named = nil
	c.Install("p", nil, route)
	g.Expect(connect(t, c.URL+"/mcp", nil).call("p__api__echo", "")).Error().To(MatchError(ContainSubstring("EgressDenied")))
}

func TestProxyAndPrivateCA(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	secure := httptest.NewTLSServer(streamable(newServer("echo"), nil))
	t.Cleanup(func() { _ = secure.Config.Close(); secure.Close() })
	// The proxy leads every tunnel to that server.
	proxy := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", secure.Listener.Addr().String())
		g.Expect(err).NotTo(HaveOccurred())
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		g.Expect(err).NotTo(HaveOccurred())
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	proxyURL, err := url.Parse(proxy.url)
	g.Expect(err).NotTo(HaveOccurred())
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	c := gatewaytest.New(t, func(o *gateway.Options) { o.Outbound = remote.Outbound{Roots: roots, Proxy: http.ProxyURL(proxyURL)} })

	route := config.Route{Name: "api", Type: pluginspec.StreamableHTTP, URL: secure.URL, Egress: config.Egress{Internet: true}}
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.EgressDenied, "loopback"))
	g.Expect(proxy.requests()).To(BeEmpty())

	route.Egress = loopback
	c.Install("p", nil, route)
	g.Expect(connect(t, c.URL+"/mcp", nil).call("p__api__echo", "x")).To(Equal("echo:x"))
	g.Expect(proxy.requests()).NotTo(BeEmpty())
}

func TestServerWithoutPingKeepsItsSession(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("echo")
	next := streamable(server, nil)
	var pings, lists atomic.Int32
	c.Install("p", nil, newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body := peek(r); {
		case strings.Contains(body, `"ping"`):
			pings.Add(1)
			fallthrough
		case strings.Contains(body, "doomed"):
			w.WriteHeader(http.StatusInternalServerError)
			return
		case strings.Contains(body, "tools/list") && pings.Load() > 0:
			lists.Add(1)
		}
		next.ServeHTTP(w, r)
	})).route())
	a := connect(t, c.URL+"/mcp", nil)
	g.Expect(a.call("p__api__echo", "doomed")).Error().To(MatchError(ContainSubstring("500")))
	g.Eventually(lists.Load).ShouldNot(BeZero())
	g.Expect(a.call("p__api__echo", "")).To(Equal("echo:"))
	g.Expect(strings.Count(c.Log(), `"ready":true`)).To(Equal(1))
}
