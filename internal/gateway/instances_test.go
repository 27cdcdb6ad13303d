package gateway_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/auth"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
)

var revisionLists = &config.Listed{
	Tools:   `[{"name":"who","inputSchema":{"type":"object"}}]`,
	Listing: `{"description":{"serverInfo":{"name":"s","version":"1"},"capabilities":{"tools":{},"prompts":{},"resources":{"subscribe":true}},"instructions":"Ask."},"prompts":[{"name":"greet"}]}`,
}

// onDemand plays the manager for the plugin "p". Its pods have an address of their own on loopback, and all the same port.
type onDemand struct {
	*WithT
	*gatewaytest.Catalog
	t     *testing.T
	route config.Route
	port  string

	mu        sync.Mutex
	instances config.Instances
	pods      int
}

func newOnDemand(t *testing.T, perAgent bool) *onDemand {
	d := &onDemand{WithT: NewWithT(t), Catalog: gatewaytest.New(t), t: t, instances: config.Instances{PerAgent: perAgent}}
	// This keeps the port from other tests, and answers nothing.
	reserved := gatewaytest.Serve(t, http.NotFoundHandler())
	_, d.port, _ = net.SplitHostPort(reserved[len("http://"):])
	d.route = config.Route{Name: "api", Type: pluginspec.Stdio, URL: reserved, Listed: revisionLists}
	d.Install("p", nil)
	d.publish(func() {})
	return d
}

func (d *onDemand) publish(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.Input.Plugins[0].Servers, d.Input.Plugins[0].Instances = []config.Route{d.route}, &d.instances
	d.Apply()
}

func (d *onDemand) set(instance config.Instance) {
	d.publish(func() {
		d.instances.List = append(slices.DeleteFunc(d.instances.List, func(i config.Instance) bool { return i.Caller == instance.Caller }), instance)
	})
}

func (d *onDemand) nextIP() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pods++
	return fmt.Sprintf("127.0.0.%d", 1+d.pods)
}

// start runs a pod for an account, or with none for all. Its tool "who" answers with name.
func (d *onDemand) start(account, name string, changes ...func(*mcp.Server)) (*gatewaytest.Bridge, *mcp.Server) {
	server := sessionServer()
	server.RemoveTools("session")
	addTool(server, "who", func(context.Context, string) string { return name })
	for _, change := range changes {
		change(server)
	}
	pod := gatewaytest.NewBridge(d.t, server)
	if account == "" {
		d.publish(func() { d.route.URL, d.route.BridgeToken = pod.Route("api").URL, pod.Route("api").BridgeToken })
		d.set(config.Instance{Running: true})
		return pod, server
	}
	d.serve(account, pod)
	return pod, server
}

func (d *onDemand) serve(account string, pod *gatewaytest.Bridge) {
	ip := d.nextIP()
	listener, served := must.Get(net.Listen("tcp", net.JoinHostPort(ip, d.port))), &http.Server{Handler: pod, ReadHeaderTimeout: time.Minute}
	go func() { _ = served.Serve(listener) }()
	d.t.Cleanup(func() { _ = served.Close() })
	d.set(config.Instance{Caller: callerName(account), Running: true, IP: ip, BridgeToken: pod.Route("api").BridgeToken})
}

func callerName(account string) string { return auth.AgentName(gatewaytest.Namespace, account) }

func (d *onDemand) wanted() (callers []string) {
	for _, instance := range report(d.t, d.Catalog).Wanted {
		callers = append(callers, instance.Caller)
	}
	return callers
}

func (d *onDemand) agent(account, path string) agent {
	return connectAs(d.t, tokenOf(d.Catalog, account), d.URL+path, nil)
}

var ownPath = catalog.ServerPath("p", "api")

func TestAPluginWithNoPodIsListedAndNothingButACallStartsIt(t *testing.T) {
	t.Parallel()
	for _, perAgent := range []bool{false, true} {
		d := newOnDemand(t, perAgent)
		d.Expect(stateOf(t, d.Catalog)()).To(And(beReady(), HaveField("ToolCount", 1)))
		d.Expect(d.agent("a", catalog.PathMCP).tools()).To(ConsistOf(HaveSuffix("who")))
		for _, version := range []string{protocol.LatestSessionVersion, rawclient.Stateless} {
			a := agentOf(t, d.Catalog, "a", rawclient.Client{Version: version})
			must.Get(a.Listen(t.Context()))
			d.Expect(a.Description).To(ContainSubstring("Ask."))
			d.Expect(a.Request(t.Context(), protocol.MethodListTools, "")).To(ContainSubstring("who"))
			d.Expect(a.Request(t.Context(), protocol.MethodListPrompts, "")).To(ContainSubstring("greet"))
			d.Expect(a.Request(t.Context(), protocol.MethodListResources, "")).To(ContainSubstring("[]"))
		}
		d.publish(func() {
			d.Input.Access = []config.AccessRule{{Subjects: account("a"), When: `arguments.text == "yes"`}}
		})
		d.Expect(d.agent("a", ownPath).call("who", "no")).Error().To(HaveOccurred())
		d.Expect(d.wanted()).To(BeEmpty())
	}
}

func TestEachAgentsCallIsHeldForItsOwnInstance(t *testing.T) {
	t.Parallel()
	d := newOnDemand(t, true)
	a, b := d.agent("a", ownPath), d.agent("b", catalog.PathMCP)
	ofA, ofB := a.begin("who", ""), b.begin(must.Get(b.tools())[0], "")
	byToken := connect(t, d.URL+ownPath, nil).begin("who", "")
	d.Eventually(d.wanted).Should(ConsistOf(callerName("a"), callerName("b"), "system:token:default"))

	podOfB, _ := d.start("b", "b")
	d.Eventually(ofB).Should(Receive(Equal("b <nil>")))
	d.Eventually(d.wanted).Should(ConsistOf(callerName("a"), "system:token:default"))
	d.start("a", "a")
	d.Eventually(ofA).Should(Receive(Equal("a <nil>")))

	d.publish(func() {
		d.instances.Refusal = &config.Fault{Reason: reasons.TooManyInstances, Message: "the limit is 2"}
	})
	d.Eventually(byToken).Should(Receive(ContainSubstring("the limit is 2")))
	d.Expect(d.agent("c", ownPath).call("who", "")).Error().To(MatchError(And(ContainSubstring("(TooManyInstances): the limit is 2"), Not(ContainSubstring("kubectl")))))
	d.Eventually(d.wanted).Should(BeEmpty())

	podOfB.Report(reasons.Exited)
	d.set(config.Instance{Caller: callerName("b"), Fault: &config.Fault{Reason: reasons.Unschedulable, Message: "no node"}})
	d.Expect(d.agent("b", ownPath).call("who", "")).Error().To(MatchError(ContainSubstring("no node")))
	d.Expect(a.call("who", "")).To(Equal("a"))
	d.Expect(stateOf(t, d.Catalog)()).To(beReady())
}

func TestACallThatMeetsAPodGoingIdleWakesTheNext(t *testing.T) {
	t.Parallel()
	for _, account := range []string{"", "a"} {
		d, caller := newOnDemand(t, account != ""), ""
		if account != "" {
			caller = callerName(account)
		}
		a := d.agent("a", ownPath)
		pod, _ := d.start(account, "first")
		d.Expect(a.call("who", "")).To(Equal("first"))

		// The bridge refuses calls a moment before its report says why.
		pod.Refuse(true)
		answer := a.begin("who", "")
		d.Eventually(pod.Refused).Should(BeNumerically(">", 0))
		pod.Report(reasons.Updating)
		d.Eventually(d.wanted).Should(ConsistOf(caller))
		d.Expect(stateOf(t, d.Catalog)()).To(beReady())
		pod.Stop()
		d.set(config.Instance{Caller: caller})
		d.Expect(d.wanted()).To(ConsistOf(caller))
		d.Expect(a.tools()).To(ConsistOf("who"))

		d.start(account, "second")
		d.Eventually(answer).Should(Receive(Equal("second <nil>")))
		d.Eventually(d.wanted).Should(BeEmpty())
	}
}

func TestASubscriptionKeepsItsInstanceWanted(t *testing.T) {
	t.Parallel()
	d := newOnDemand(t, true)
	pod, _ := d.start("a", "first")
	const uri = "file:///notes"
	updates := must.Get(agentOf(t, d.Catalog, "a", rawclient.Client{}).Listen(t.Context(), uri))
	pod.Stop()
	d.set(config.Instance{Caller: callerName("a")})
	d.Eventually(d.wanted).Should(ConsistOf(callerName("a")))
	_, next := d.start("a", "second")
	d.Eventually(func() <-chan rawclient.Message {
		must.Do(next.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: uri, Meta: mcp.Meta{"from": "next"}}))
		return updates
	}).Should(Receive(HaveField("Params", ContainSubstring("next"))))
}

func TestAChangeOfScopeLosesNoCallAndShowsNobodyAnothersLists(t *testing.T) {
	t.Parallel()
	d := newOnDemand(t, false)
	a, b := d.agent("a", ownPath), d.agent("b", ownPath)
	resources := func(of agent) []*mcp.Resource { return must.Get(of.ListResources(t.Context(), nil)).Resources }
	addNote := func(server *mcp.Server) { server.AddResource(&mcp.Resource{Name: "note", URI: "file:///note"}, nil) }
	pod, shared := d.start("", "all")
	addNote(shared)
	d.Eventually(resources).WithArguments(b).Should(HaveLen(1))

	pod.Report(reasons.Updating).Refuse(true)
	answer := a.begin("who", "")
	d.Eventually(d.wanted).Should(ConsistOf(""))
	d.publish(func() { d.instances, d.route.URL = config.Instances{PerAgent: true}, "http://127.0.0.1:"+d.port })
	d.Eventually(d.wanted).Should(ConsistOf(callerName("a")))
	pod, own := d.start("a", "a")
	d.Eventually(answer).Should(Receive(Equal("a <nil>")))
	addNote(own)
	addTool(own, "extra", func(context.Context, string) string { return "extra" })
	d.Eventually(resources).WithArguments(a).Should(HaveLen(1))
	d.Eventually(a.tools).Should(ConsistOf("who", "extra"))
	d.Expect(resources(b)).To(BeEmpty())
	d.Expect(b.tools()).To(ConsistOf("who"))

	pod.Report(reasons.Updating).Refuse(true)
	answer = a.begin("who", "")
	d.Eventually(d.wanted).Should(ConsistOf(callerName("a")))
	d.publish(func() { d.instances = config.Instances{} })
	d.Eventually(d.wanted).Should(ConsistOf(""))
	d.start("", "all again")
	d.Eventually(answer).Should(Receive(Equal("all again <nil>")))
}

func TestWhatAnInstanceAddsIsInTheMergedListsOfItsAgentAlone(t *testing.T) {
	t.Parallel()
	d, changed := newOnDemand(t, true), make(chan struct{}, 16)
	a := connectAs(t, tokenOf(d.Catalog, "a"), d.URL+catalog.PathMCP, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
	})
	d.start("a", "a", func(own *mcp.Server) {
		addTool(own, "extra", func(context.Context, string) string { return "extra" })
		own.AddResource(&mcp.Resource{Name: "note", URI: "file:///note"}, nil)
	})
	// The gateway has yet to connect to the instance.
	d.Expect(a.call("p__api__extra", "")).To(Equal("extra"))
	d.Eventually(changed).Should(Receive())
	d.Expect(a.tools()).To(ConsistOf("p__api__who", "p__api__extra"))
	d.Expect(ask(t, tokenOf(d.Catalog, "a"), d.URL+catalog.PathMCP, protocol.MethodListResources, "{}")).To(ContainSubstring("note"))
	d.Expect(ask(t, tokenOf(d.Catalog, "b"), d.URL+catalog.PathMCP, protocol.MethodListResources, "{}")).NotTo(ContainSubstring("note"))
	d.Expect(d.agent("b", catalog.PathMCP).tools()).To(ConsistOf("p__api__who"))
	search := `{"name":"search_tools","arguments":{"query":"extra"}}`
	d.Expect(ask(t, tokenOf(d.Catalog, "a"), d.URL+catalog.PathMCP, protocol.MethodCallTool, search)).To(ContainSubstring("p__api__extra"))
	d.Expect(ask(t, tokenOf(d.Catalog, "b"), d.URL+catalog.PathMCP, protocol.MethodCallTool, search)).NotTo(ContainSubstring("p__api__extra"))

	d.set(config.Instance{Caller: callerName("a")})
	d.Eventually(a.tools).Should(ConsistOf("p__api__who"))
}

func TestAnAgentsArgumentsAreAuditedWithoutTheSecretsOfItsInstance(t *testing.T) {
	t.Parallel()
	d := newOnDemand(t, true)
	d.publish(func() { d.Input.AuditArguments = true })
	d.serve("a", scriptedPod(t, "a-secret-of-this-agent"))
	d.Expect(d.agent("a", ownPath).call("echo", "say a-secret-of-this-agent")).To(HavePrefix("say"))
	d.Eventually(d.Log).Should(ContainSubstring("say "))
	d.Expect(d.Log()).NotTo(ContainSubstring("of-this-agent"))
}

func TestAnAgentWithoutCredentialsGetsNoInstance(t *testing.T) {
	t.Parallel()
	d := newOnDemand(t, true)
	d.publish(func() { d.route.AgentCredentials = []config.AgentRoute{{Caller: callerName("a")}} })
	d.start("a", "a")
	d.Expect(d.agent("a", ownPath).call("who", "")).To(Equal("a"))
	d.Expect(d.agent("b", ownPath).call("who", "")).Error().To(MatchError(And(ContainSubstring(reasons.NoCredentials), ContainSubstring(callerName("b")))))
	d.Expect(d.wanted()).NotTo(ContainElement(callerName("b")))
}

func TestARemoteServerGetsEachAgentsOwnCredentials(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	site := newSite(t, http.NotFoundHandler())
	sessions := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server, key := newServer(), r.Header.Get("Authorization")
		mcp.AddTool(server, &mcp.Tool{Name: "who"}, func(_ context.Context, call *mcp.CallToolRequest, _ textInput) (*mcp.CallToolResult, any, error) {
			return textResult(call.Extra.Header.Get("Authorization")), nil, nil
		})
		server.AddResource(&mcp.Resource{Name: "mail", URI: "mail://" + key}, nil)
		return server
	}, nil)
	site.replace(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("Authorization"); key == "" || key == "key-of-a" {
			http.Error(w, "revoked", http.StatusUnauthorized)
			return
		}
		sessions.ServeHTTP(w, r)
	}))
	routeFor := func(accounts ...string) config.Route {
		route := config.Route{Name: "api", Type: pluginspec.StreamableHTTP, Fault: &config.Fault{Reason: reasons.NoCredentials}}
		for _, account := range accounts {
			own := site.route()
			own.Credentials = config.Credentials{Origin: site.url, Headers: map[string]string{"authorization": "key-of-" + account}}
			route.AgentCredentials = append(route.AgentCredentials, config.AgentRoute{Caller: callerName(account), Route: &own})
		}
		return route
	}
	c := serving(t, routeFor("a", "b", "c"))
	as := func(account string) agent { return connectAs(t, tokenOf(c, account), c.URL+catalog.PathMCP, nil) }
	who := must.Get(as("d").tools())[0]
	g.Expect(as("b").call(who, "")).To(Equal("key-of-b"))
	g.Expect(as("c").call(who, "")).To(Equal("key-of-c"))
	g.Expect(as("a").call(who, "")).Error().To(MatchError(ContainSubstring(reasons.Unauthorized)))
	g.Expect(as("d").call(who, "")).Error().To(MatchError(ContainSubstring(reasons.NoCredentials)))
	g.Expect(ask(t, tokenOf(c, "d"), c.URL+catalog.PathMCP, protocol.MethodListResources, "{}")).NotTo(ContainSubstring("key-of"))
	g.Expect(agentOf(t, c, "c", rawclient.Client{}).Request(t.Context(), protocol.MethodListResources, "")).To(ContainSubstring("mail://key-of-c"))

	c.Install("p", nil, routeFor("c"))
	g.Expect(as("b").call(who, "")).Error().To(MatchError(ContainSubstring(reasons.NoCredentials)))
	g.Expect(as("c").call(who, "")).To(Equal("key-of-c"))
}

// startWanted starts a pod for each instance that the gateway wants, until the test ends.
func (d *onDemand) startWanted(start func(ip string)) {
	var watching sync.WaitGroup
	d.t.Cleanup(watching.Wait)
	started := map[string]bool{}
	watching.Go(func() {
		_ = health.Watch(d.t.Context(), health.Target{URL: d.AdminURL, Token: gatewaytest.StatusToken}, func(r health.Report) {
			for _, wanted := range r.Wanted {
				if !started[wanted.Caller] {
					started[wanted.Caller] = true
					ip := d.nextIP()
					start(ip)
					d.set(config.Instance{Caller: wanted.Caller, Running: true, IP: ip})
				}
			}
		})
	})
}
