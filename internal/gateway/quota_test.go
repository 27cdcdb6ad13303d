package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/pluginspec"
)

// amongMany makes a route one of 256, which leaves it 64 KiB and 781 values. The gateway dials none of the others.
func amongMany(routes ...config.Route) []config.Route {
	for len(routes) < 256 {
		routes = append(routes, config.Route{Name: fmt.Sprint("idle", len(routes)), Fault: &config.Fault{Reason: "Idle"}})
	}
	return routes
}

func firstServer(t testing.TB, c *gatewaytest.Catalog) func() health.Server {
	return func() health.Server { return append(report(t, c).Servers, health.Server{})[0] }
}

func addLongTool(server *mcp.Server, name string, size int) *mcp.Server {
	server.AddTool(&mcp.Tool{Name: name, Description: strings.Repeat("x", size), InputSchema: map[string]string{"type": "object"}}, nil)
	return server
}

// everyTransport lists the ways to make a server a route.
var everyTransport = map[string]func(testing.TB, *mcp.Server) config.Route{
	"stdio":  func(t testing.TB, s *mcp.Server) config.Route { return gatewaytest.NewBridge(t, s).Route("api") },
	"events": func(t testing.TB, s *mcp.Server) config.Route { return newSite(t, streamable(s, nil)).route() },
	"JSON": func(t testing.TB, s *mcp.Server) config.Route {
		return newSite(t, streamable(s, &mcp.StreamableHTTPOptions{JSONResponse: true})).route()
	},
	"legacy": func(t testing.TB, s *mcp.Server) config.Route {
		route := newSite(t, legacySSE(s)).route()
		route.Type = pluginspec.SSE
		return route
	},
}

func TestServerOverQuotaFailsAlone(t *testing.T) {
	t.Parallel()
	info := &mcp.Implementation{Name: "test", Version: "1"}
	for excess, build := range map[string]func() *mcp.Server{
		"one page": func() *mcp.Server { return addLongTool(newServer(), "t", 70<<10) },
		"pages together": func() *mcp.Server {
			return addLongTool(addLongTool(mcp.NewServer(info, &mcp.ServerOptions{PageSize: 1}), "a", 40<<10), "b", 40<<10)
		},
		"values": func() *mcp.Server {
			server := newServer()
			server.AddTool(&mcp.Tool{Name: "t", InputSchema: map[string]any{"type": "object", "examples": make([]int, 1000)}}, nil)
			return server
		},
		"instructions": func() *mcp.Server {
			return mcp.NewServer(info, &mcp.ServerOptions{Instructions: strings.Repeat("x", 300<<10)})
		},
	} {
		for transport, serve := range everyTransport {
			t.Run(excess+"/"+transport, func(t *testing.T) {
				t.Parallel()
				g, c := NewWithT(t), gatewaytest.New(t)
				c.Install("big", nil, amongMany(serve(t, build()), gatewaytest.NewBridge(t, newServer("t")).Route("sibling"))...)
				c.Install("neighbour", nil, gatewaytest.NewBridge(t, addLongTool(newServer(), "t", 300<<10)).Route("s"))
				g.Eventually(firstServer(t, c)).Should(failWith("ListTooLarge", "64 KiB", "256 servers", "spec.servers"))
				a := connect(t, c.URL+"/mcp", nil)
				g.Eventually(a.tools).Should(ConsistOf("big__sibling__t", "neighbour__s__t"))
				g.Expect(a.call("big__api__t", "")).Error().To(MatchError(ContainSubstring("ListTooLarge")))
			})
		}
	}
}

func TestQuotaFollowsListsAndSiblings(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), addLongTool(newServer("t"), "long", 70<<10)
	route, a := gatewaytest.NewBridge(t, server).Route("s"), connect(t, c.URL+"/mcp", nil)
	expect := func(state OmegaMatcher, tools int) {
		t.Helper()
		g.Eventually(firstServer(t, c)).Should(state)
		g.Eventually(a.tools).Should(HaveLen(tools))
	}
	c.Install("p", nil, route)
	expect(beReady(), 2)
	c.Install("p", nil, amongMany(route)...)
	expect(failWith("ListTooLarge"), 0)
	server.RemoveTools("long")
	expect(beReady(), 1)
	addLongTool(server, "long", 70<<10)
	expect(failWith("ListTooLarge"), 0)
	c.Install("p", nil, route)
	expect(beReady(), 2)
}

func TestOversizedResourcesCostNoTools(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), addLongTool(newServer(), "t", 40<<10)
	server.AddResource(&mcp.Resource{Name: "r", URI: "notes://all", Description: strings.Repeat("x", 40<<10)}, nil)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "r", URITemplate: "notes://{n}"}, nil)
	c.Install("p", nil, amongMany(gatewaytest.NewBridge(t, server).Route("s"))...)
	g.Eventually(firstServer(t, c)).Should(And(beReady(), HaveField("ToolCount", 1)))
	a := connect(t, c.URL+"/mcp", nil)
	g.Expect(a.ListResources(t.Context(), nil)).To(HaveField("Resources", BeEmpty()))
	g.Expect(a.ListResourceTemplates(t.Context(), nil)).To(HaveField("ResourceTemplates", HaveLen(1)))
	g.Expect(c.Log()).To(MatchRegexp(`a list is left out.*resources/list.*64 KiB`))
}

// Each server makes more large messages than its plugin has slots, so one that is not released shows.
func TestLargeResultsAllArrive(t *testing.T) {
	t.Parallel()
	for transport, serve := range everyTransport {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			g, c, large := NewWithT(t), gatewaytest.New(t), strings.Repeat("x", 300<<10)
			routes := make([]config.Route, 4)
			for i := range routes {
				server := newServer()
				addTool(server, "t", func(context.Context, string) string { return large })
				routes[i] = serve(t, server)
				routes[i].Name = fmt.Sprint(i)
			}
			c.Install("p", nil, amongMany(routes...)...)
			a := connect(t, c.URL+"/mcp", nil)
			g.Eventually(a.tools).Should(HaveLen(len(routes)))
			sizes := make(chan int)
			for i := range 3 * len(routes) {
				go func() { text, _ := a.call(fmt.Sprintf("p__%d__t", i%len(routes)), ""); sizes <- len(text) }()
			}
			for range 3 * len(routes) {
				g.Eventually(sizes).Should(Receive(Equal(len(large))))
			}
		})
	}
}

func TestLargeMessagesQueueWithinTheirPlugin(t *testing.T) {
	t.Parallel()
	g, c, next := NewWithT(t), gatewaytest.New(t), streamable(newServer("t"), nil)
	begun, ended := make(chan struct{}, 2), make(chan struct{})
	end := sync.OnceFunc(func() { close(ended) })
	defer end()
	route := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := peek(r)
		if !strings.Contains(body, "large") {
			next.ServeHTTP(w, r)
			return
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"`, jsonrpc.ParseObject([]byte(body)).Get("id"))
		_, _ = io.WriteString(w, strings.Repeat("x", 300<<10))
		if strings.Contains(body, "stalls") {
			// More than the sockets hold, so the gateway has begun to read it.
			_, _ = io.WriteString(w, strings.Repeat("x", 24<<20))
			begun <- struct{}{}
			<-ended
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, `"}]}}`)
	})).route()
	c.Install("p", nil, amongMany(route)...)
	c.Install("neighbour", nil, amongMany(route)...)
	a := connect(t, c.URL+"/mcp", nil)
	for range cap(begun) {
		go func() { _, _ = a.call("p__api__t", "large, stalls") }()
		g.Eventually(begun).Should(Receive())
	}
	g.Expect(a.call("p__api__t", "small")).To(Equal("t:small"))
	g.Expect(a.call("neighbour__api__t", "large")).To(HaveLen(300 << 10))

	third := make(chan int, 1)
	go func() { text, _ := a.call("p__api__t", "large"); third <- len(text) }()
	g.Consistently(third, "500ms").ShouldNot(Receive())
	end()
	g.Eventually(third).Should(Receive(Equal(300 << 10)))
}
