package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
)

func TestToolsAreServedTogetherAndByServer(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Install("ops", map[string]string{"skills/a/SKILL.md": gatewaytest.Skill("a")}, gatewaytest.NewBridge(t, newServer("echo")).Route("one"))
	g.Eventually(stateOf(t, c)).Should(And(beReady(), HaveField("ToolCount", 1), HaveField("Instance", Not(BeEmpty()))))
	g.Eventually(func() map[string]string { return report(t, c).Plugins }).Should(HaveKeyWithValue("ops", c.Input.Plugins[0].Revision))
	c.Install("dev", nil, gatewaytest.NewBridge(t, newServer("echo", "other")).Route("a b/c"))

	all := connect(t, c.URL+"/mcp", nil)
	g.Eventually(all.tools).Should(HaveExactElements("ops__one__echo", HavePrefix("dev__a_b_c__echo--"), HavePrefix("dev__a_b_c__other--")))
	g.Expect(all.call("ops__one__echo", "hi")).To(Equal("echo:hi"))
	g.Expect(all.call(catalog.ToolName("dev", "a b/c", "other", 64), "hi")).To(Equal("other:hi"))
	g.Expect(all.call("ops__one__nope", "")).Error().To(MatchError(ContainSubstring(`no tool named "ops__one__nope"`)))

	one := connect(t, c.URL+catalog.ServerPath("dev", "a b/c"), nil)
	g.Expect(one.InitializeResult().ServerInfo.Name).To(Equal("test"))
	g.Expect(one.tools()).To(ConsistOf("echo", "other"))
	g.Expect(one.call("other", "hi")).To(Equal("other:hi"))
	g.Expect(get(t, c.URL+"/plugins/ops/files/skills/a/SKILL.md").Body).To(Equal(gatewaytest.Skill("a")))
}

func TestToolRulesHoldOnEveryPath(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("read", "write")
	var deleted atomic.Bool
	addTool(server, "read_and_delete", func(context.Context, string) string { deleted.Store(true); return "" })
	c.Install("p", nil, gatewaytest.NewBridge(t, server).Route("s"))
	changes := make(chan struct{}, 100)
	one := connect(t, c.URL+catalog.ServerPath("p", "s"), &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	})
	all := connect(t, c.URL+"/mcp", nil)
	g.Eventually(all.tools).Should(HaveLen(3))

	c.Input.Tools = config.ToolPolicy{Allow: []string{"p__s__read*"}, Deny: []string{"*_delete"}}
	c.Apply()
	g.Eventually(changes).Should(Receive())
	g.Expect(all.tools()).To(ConsistOf("p__s__read"))
	g.Expect(one.tools()).To(ConsistOf("read"))
	g.Expect(get(t, c.URL+catalog.PathPlugins).Body).NotTo(ContainSubstring("delete"))
	g.Expect(one.call("read", "")).To(Equal("read:"))

	denied := MatchError(ContainSubstring(`denied by spec.tools of AgentCatalog "default"`))
	g.Expect(all.call("p__s__read_and_delete", "")).Error().To(denied)
	g.Expect(all.call("p__s__write", "")).Error().To(denied)
	g.Expect(one.call("read_and_delete", "")).Error().To(denied)
	for _, params := range []string{
		`{"name":"read_and_DELETE"}`, `{"name":"read_and_delete","name":"read"}`, `{"name":"read","Name":"read_and_delete"}`,
	} {
		g.Expect(rpc(t, c.URL+catalog.ServerPath("p", "s"), "tools/call", params).Has("error")).To(BeTrue(), params)
	}
	g.Expect(deleted.Load()).To(BeFalse())
}

func TestChangesAreAnnounced(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("first")
	changes := make(chan struct{}, 100)
	a := connect(t, c.URL+"/mcp", &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	})
	announced := func(tools ...string) {
		t.Helper()
		g.Eventually(changes).Should(Receive())
		g.Expect(a.tools()).To(ConsistOf(tools))
	}
	c.Install("p", nil, gatewaytest.NewBridge(t, server).Route("s"))
	announced("p__s__first")
	addTool(server, "second", func(context.Context, string) string { return "" })
	announced("p__s__first", "p__s__second")
	c.Remove("p")
	announced()
	g.Expect(send(t, http.MethodPost, c.URL+catalog.ServerPath("p", "s"), "{}").Status).To(Equal(http.StatusNotFound))
}

func TestOwnPathListsToolsFromMemory(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), addLongTool(newServer("t"), "long", 1<<20)
	var lists atomic.Int32
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if method == "tools/list" {
				lists.Add(1)
			}
			return next(ctx, method, request)
		}
	})
	c.Install("p", nil, gatewaytest.NewBridge(t, server).Route("s"))
	url := c.URL + catalog.ServerPath("p", "s")
	const agents = 200
	session, sizes := openSession(t, url), make(chan int, agents)
	for range agents {
		go func() {
			sizes <- len(send(t, http.MethodPost, url, `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, "Mcp-Session-Id", session).Body)
		}()
	}
	for range agents {
		g.Expect(<-sizes).To(BeNumerically(">", 1<<20))
	}
	g.Expect(lists.Load()).To(BeNumerically("<=", 2))
	g.Expect(string(rpc(t, url, "tools/list", `{"cursor":"x"}`).Get("error"))).To(ContainSubstring("list again"))
}

func TestOwnPathListsAChangeOnceItIsAnnounced(t *testing.T) {
	t.Parallel()
	g, c, server := NewWithT(t), gatewaytest.New(t), newServer("first")
	c.Install("p", nil, gatewaytest.NewBridge(t, server).Route("s"))
	g.Eventually(stateOf(t, c)).Should(beReady())
	changes := make(chan struct{}, 100)
	a := connect(t, c.URL+catalog.ServerPath("p", "s"), &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	})
	addTool(server, "second", func(context.Context, string) string { return "" })
	g.Eventually(func() ([]string, error) {
		g.Eventually(changes).Should(Receive())
		return a.tools()
	}).Should(ConsistOf("first", "second"))
}

func TestAgentsCarryOnAcrossARestart(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	var runs atomic.Int32
	version := func(name string) *mcp.Server {
		server := newServer()
		addTool(server, "version", func(context.Context, string) string { return name })
		addTool(server, "hang", func(ctx context.Context, _ string) string { runs.Add(1); <-ctx.Done(); return "" })
		return server
	}
	pod := gatewaytest.NewBridge(t, version("1"))
	c.Install("p", nil, pod.Route("s"))
	all, one := connect(t, c.URL+"/mcp", nil), connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	outcomes := make(chan string, 2)
	begin := func(a agent, tool string) {
		go func() { text, err := a.call(tool, ""); outcomes <- fmt.Sprint(text, " ", err) }()
	}
	begin(all, "p__s__hang")
	g.Eventually(runs.Load).Should(BeEquivalentTo(1))

	pod.Stop()
	g.Eventually(outcomes).Should(Receive(ContainSubstring("may have run")))
	g.Eventually(stateOf(t, c)).Should(HaveField("Reason", "Unreachable"))
	g.Expect(all.tools()).To(HaveLen(2))
	g.Expect(one.tools()).To(HaveLen(2))
	begin(all, "p__s__version")
	begin(one, "version")

	pod.Start(version("2"))
	g.Eventually(outcomes).Should(Receive(Equal("2 <nil>")))
	g.Eventually(outcomes).Should(Receive(Equal("2 <nil>")))
	g.Expect(runs.Load()).To(BeEquivalentTo(1))
}

func TestCallOutlastsASilentHealthStream(t *testing.T) {
	t.Parallel()
	g, c, v1 := NewWithT(t), gatewaytest.New(t), newRelease(t, "1")
	pod := gatewaytest.NewBridge(t, v1.Server)
	var silence sync.Mutex
	var tunnels atomic.Int32
	c.Install("p", nil, via(newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == health.Path {
			w = stalledWriter{w, &silence}
		} else {
			tunnels.Add(1)
			defer tunnels.Add(-1)
		}
		pod.ServeHTTP(w, r)
	})), pod))
	a := connect(t, c.URL+"/mcp", nil)
	running := a.begin("p__s__slow", "")
	g.Eventually(v1.running.Load).Should(BeEquivalentTo(1))

	func() {
		silence.Lock()
		defer silence.Unlock()
		g.Eventually(stateOf(t, c)).Should(failWith("Unreachable"))
	}()
	g.Expect(a.call("p__s__version", "")).To(Equal("1"))
	v1.finish()
	g.Eventually(running).Should(Receive(Equal("1 <nil>")))
	g.Expect(v1.running.Load()).To(BeEquivalentTo(1))
	g.Eventually(tunnels.Load).Should(BeEquivalentTo(1), "the earlier tunnel is closed")
}

// stalledWriter writes nothing while silence is locked.
type stalledWriter struct {
	http.ResponseWriter
	silence *sync.Mutex
}

func (w stalledWriter) Write(p []byte) (int, error) {
	w.silence.Lock()
	defer w.silence.Unlock()
	return w.ResponseWriter.Write(p)
}

func (w stalledWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// hang makes a server leave every request of one method unanswered.
func hang(server *mcp.Server, method string, until <-chan struct{}) *mcp.Server {
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, called string, request mcp.Request) (mcp.Result, error) {
			if called == method {
				<-until
			}
			return next(ctx, called, request)
		}
	})
	return server
}

func TestHungServersHoldUpNobody(t *testing.T) {
	t.Parallel()
	g, c, never := NewWithT(t), gatewaytest.New(t), t.Context().Done()
	c.Install("hung", nil,
		gatewaytest.NewBridge(t, hang(newServer("t"), "tools/list", never)).Route("lists"),
		gatewaytest.NewBridge(t, hang(newServer("t"), "tools/call", never)).Route("calls"),
		newSite(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-never })).route())
	c.Install("well", nil, gatewaytest.NewBridge(t, newServer("t")).Route("s"))
	a := connect(t, c.URL+"/mcp", nil)
	g.Eventually(a.tools).Should(ConsistOf("hung__calls__t", "well__s__t"))
	for range 20 {
		go func() { _, _ = a.call("hung__calls__t", "") }()
	}
	g.Expect(a.call("well__s__t", "x")).To(Equal("t:x"))
	g.Expect(report(t, c).Servers[0]).To(HaveField("Reason", "Connecting"))
}

func TestMalformedToolCostsOnlyItself(t *testing.T) {
	t.Parallel()
	g, c, next := NewWithT(t), gatewaytest.New(t), streamable(newServer("t"), nil)
	c.Install("p", nil, newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request := jsonrpc.ParseObject([]byte(peek(r))); request.Text("method") == "tools/list" {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[7,{"name":"array","inputSchema":{"type":"array"}},
				{"name":"text","inputSchema":{"properties":{"b":"string"}}},
				{"name":"flags","inputSchema":{"type":"object","properties":{"a":true}},"outputSchema":{"type":"array"},"icons":[{}]},
				{"name":"dangling","outputSchema":{"type":"object","properties":{"a":{"$ref":"#/$defs/none"}}},"execution":{"taskSupport":"no"}},
				{"name":"bare","description":null},{"name":"bare"},
				{"name":"exact","inputSchema":{"type":"object","maximum":9007199254740993},"outputSchema":{"type":"object"},"x-new":1}]}}`, request.Get("id"))
			return
		}
		next.ServeHTTP(w, r)
	})).route())
	g.Eventually(stateOf(t, c)).Should(beReady())
	g.Expect(string(rpc(t, c.URL+"/mcp", "tools/list", "{}").Get("result"))).To(Equal(`{"tools":[` +
		`{"name":"p__api__flags","inputSchema":{"type":"object","properties":{"a":{}}}},` +
		`{"name":"p__api__dangling","inputSchema":{"type":"object"}},` +
		`{"name":"p__api__bare","inputSchema":{"type":"object"}},` +
		`{"name":"p__api__exact","inputSchema":{"type":"object","maximum":9007199254740993},"outputSchema":{"type":"object"},"x-new":1}]}`))
	g.Expect(string(rpc(t, c.URL+catalog.ServerPath("p", "api"), "tools/list", "{}").Get("result"))).To(
		HavePrefix(`{"tools":[7,{"name":"array","inputSchema":{"type":"array"}},`), "its own path has the list as it was sent")
}

func TestPromptsAndResourcesAreMerged(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	for _, id := range []string{"first", "second"} {
		server := newServer()
		read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: id + " " + r.Params.URI}}}, nil
		}
		server.AddResource(&mcp.Resource{Name: "notes", URI: "notes://all"}, read)
		server.AddResource(&mcp.Resource{Name: "skill", URI: "skill://first/a/SKILL.md"}, read)
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "item", URITemplate: id + "://item/{n}"}, read)
		server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Description: id, Messages: []*mcp.PromptMessage{}}, nil
		})
		c.Install(id, nil, gatewaytest.NewBridge(t, server).Route("s"))
	}
	g.Eventually(func() []health.Server { return report(t, c).Servers }).Should(HaveEach(beReady()))
	a := connect(t, c.URL+"/mcp", nil)

	g.Expect(a.ListPrompts(t.Context(), nil)).To(HaveField("Prompts", HaveExactElements(
		HaveField("Name", "first__s__greet"), HaveField("Name", "second__s__greet"))))
	g.Expect(a.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "second__s__greet"})).To(HaveField("Description", "second"))
	g.Expect(a.ListResources(t.Context(), nil)).To(HaveField("Resources", HaveExactElements(
		HaveField("URI", "notes://all"), HaveField("URI", "plugdock://first/s/skill://first/a/SKILL.md"),
		HaveField("URI", "plugdock://second/s/notes://all"), HaveField("URI", "plugdock://second/s/skill://first/a/SKILL.md"))))
	for uri, want := range map[string]string{
		"notes://all": "first notes://all", "plugdock://second/s/notes://all": "second notes://all", "second://item/7": "second second://item/7",
	} {
		g.Expect(a.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})).To(
			HaveField("Contents", ConsistOf(And(HaveField("URI", uri), HaveField("Text", want)))))
	}
	g.Expect(a.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "skill://first/a/SKILL.md"})).Error().To(HaveOccurred())
}

func TestEachCallIsLoggedAndCounted(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Input.Tools.Deny = []string{"*__drop"}
	c.Install("p", nil, gatewaytest.NewBridge(t, newServer("echo", "drop")).Route("s"))
	a := connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	g.Expect(a.call("echo", "private-argument")).To(Equal("echo:private-argument"))
	g.Expect(a.call("drop", "private-argument")).Error().To(HaveOccurred())
	g.Expect(a.call("made-up", "")).Error().To(HaveOccurred())

	const line = `"msg":"call","catalog":"default","plugin":"p","server":"s","method":"tools/call","tool":"%s","outcome":"%s","durationMs":`
	g.Expect(c.Log()).To(And(ContainSubstring(line, "echo", "ok"), ContainSubstring(line, "drop", "denied")))
	g.Expect(strings.Count(c.Log(), `"msg":"call"`)).To(Equal(3))
	g.Expect(c.Log()).NotTo(ContainSubstring("private-argument"))
	g.Eventually(func() string { return get(t, c.AdminURL+"/metrics").Body }).Should(And(
		ContainSubstring(`plugdock_gateway_calls_total{method="tools/call",outcome="ok",plugin="p",server="s",tool="echo"} 1`),
		ContainSubstring(`plugdock_gateway_call_duration_seconds_count{plugin="p",server="s"} 3`),
		ContainSubstring(`plugdock_gateway_server_ready{plugin="p",server="s"} 1`),
		Not(ContainSubstring("made-up"))))
}

func TestNewcomerTakesNoReadsFromATemplate(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	for _, plugin := range [][2]string{{"first", "docs://{+path}"}, {"second", "docs://hr/{+path}"}} {
		server := newServer()
		read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: plugin[0]}}}, nil
		}
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "docs", URITemplate: plugin[1]}, read)
		server.AddResource(&mcp.Resource{Name: "own", URI: "docs://" + plugin[0]}, read)
		c.Install(plugin[0], nil, gatewaytest.NewBridge(t, server).Route("s"))
	}
	g.Eventually(func() []health.Server { return report(t, c).Servers }).Should(HaveEach(beReady()))
	a := connect(t, c.URL+"/mcp", nil)
	for uri, want := range map[string]string{"docs://hr/x": "first", "docs://second": "first", "plugdock://second/s/docs://hr/x": "second"} {
		g.Expect(a.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})).To(HaveField("Contents", ConsistOf(HaveField("Text", want))), uri)
	}
}
