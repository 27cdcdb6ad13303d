package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/test/must"
)

// release is one version of a server. Its tools answer with its name, "slow" only after finish.
type release struct {
	*mcp.Server
	runs, running atomic.Int32
	finish        func()
}

func newRelease(t testing.TB, name string) *release {
	ctx, finish := context.WithCancel(t.Context())
	r := &release{finish: finish, Server: mcp.NewServer(&mcp.Implementation{Name: name}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})}
	addTool(r.Server, "version", func(context.Context, string) string { r.runs.Add(1); return name })
	addTool(r.Server, "slow", func(context.Context, string) string { r.running.Add(1); <-ctx.Done(); return name })
	addTool(r.Server, "only_"+name, func(context.Context, string) string { return name })
	r.AddResource(&mcp.Resource{Name: "notes", URI: "notes://all"}, nil)
	return r
}

func newPod(t testing.TB, server *mcp.Server, workload string) *gatewaytest.Bridge {
	pod := gatewaytest.NewBridge(t, server)
	pod.Workload = workload
	return pod.Report("")
}

// via is a pod's route by way of a Service.
func via(service *site, pod *gatewaytest.Bridge) config.Route {
	route := pod.Route("s")
	route.URL = service.url
	return route
}

// begin makes a call in the background.
func (a agent) begin(tool, text string) <-chan string {
	outcome := make(chan string, 1)
	go func() { text, err := a.call(tool, text); outcome <- fmt.Sprint(text, " ", err) }()
	return outcome
}

func revisionOf(t testing.TB, c *gatewaytest.Catalog) func() string {
	return func() string { return report(t, c).Plugins["p"] }
}

func TestSwapHoldsCallsAndSwitchesAllAtOnce(t *testing.T) {
	t.Parallel()
	g, c, v1, v2 := NewWithT(t), gatewaytest.New(t), newRelease(t, "1"), newRelease(t, "2")
	old, next := newPod(t, v1.Server, "a"), newPod(t, v2.Server, "b").Report(reasons.Updating)
	service := newSite(t, old)
	c.Install("p", skills("first"), via(service, old))
	updates := make(chan string, 100)
	all := connect(t, c.URL+"/mcp", &mcp.ClientOptions{
		ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
	})
	one := connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	g.Eventually(all.tools).Should(HaveLen(3))
	g.Expect(all.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "notes://all"})).To(Succeed())
	running := all.begin("p__s__slow", "")
	g.Eventually(v1.running.Load).Should(BeEquivalentTo(1))

	old.Refuse(true)
	refused := all.begin("p__s__version", "")
	g.Eventually(old.Refused).ShouldNot(BeZero())
	g.Expect(one.tools()).To(ContainElement("only_1"))
	old.Report(reasons.Updating)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Updating))
	held := one.begin("version", "")
	g.Expect(one.tools()).To(ContainElement("only_1"))
	g.Expect(one.ListResources(t.Context(), nil)).To(HaveField("Resources", HaveLen(1)))
	g.Expect(get(t, c.URL+catalog.PathFeed).Body).To(ContainSubstring("startingSince"))
	v1.finish()
	g.Eventually(running).Should(Receive(Equal("1 <nil>")))

	// The next pod gets no call before the route names it, however ready it is.
	old.Stop()
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Unreachable))
	service.replace(next.Report(""))
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Updating))
	g.Consistently(held, "200ms").ShouldNot(Receive())

	c.Install("p", skills("second"), via(service, next))
	g.Eventually(refused).Should(Receive(Equal("2 <nil>")))
	g.Expect(all.tools()).To(ContainElement("p__s__only_2"))
	g.Expect(get(t, c.URL+catalog.PathCatalog).Body).To(And(ContainSubstring("second"), Not(ContainSubstring("first"))))
	g.Eventually(held).Should(Receive(Equal("2 <nil>")))
	g.Expect([]int32{v1.runs.Load(), v2.runs.Load()}).To(Equal([]int32{0, 2}))

	g.Eventually(updates).Should(Receive(), "the resource may have changed with the server")
	g.Expect(v2.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "notes://all"})).To(Succeed())
	g.Eventually(updates).Should(Receive(Equal("notes://all")))
}

func TestHoldEndsWithAReturnOrAFault(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	pod := newPod(t, newRelease(t, "1").Server, "a")
	c.Install("p", nil, pod.Route("s"))
	a := connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	for _, end := range [][2]string{{"", "1 <nil>"}, {reasons.Exited, "is not available (Exited)"}} {
		pod.Report(reasons.Updating)
		g.Eventually(stateOf(t, c)).Should(failWith(reasons.Updating))
		held := a.begin("version", "")
		pod.Report(reasons.Starting)
		g.Consistently(held, "200ms").ShouldNot(Receive())
		pod.Report(end[0])
		g.Eventually(held, "20s").Should(Receive(ContainSubstring(end[1])))
	}
}

func TestInputForACallOfADrainingPodIsNotHeld(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	pod := newPod(t, newRelease(t, "1").Server, "a")
	c.Install("p", nil, pod.Route("s"))
	a := connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	g.Expect(a.call("version", "")).To(Equal("1"))
	pod.Report(reasons.Updating)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Updating))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	g.Expect(a.CallTool(ctx, &mcp.CallToolParams{Name: "version", Arguments: struct{}{}, InputResponses: mcp.InputResponseMap{"open": &mcp.ElicitResult{Action: "accept"}}})).To(HaveField("Content", HaveLen(1)))
}

func TestHeldCallsAreBounded(t *testing.T) {
	t.Parallel()
	g, c, v1 := NewWithT(t), gatewaytest.New(t), newRelease(t, "1")
	pod := newPod(t, v1.Server, "a")
	c.Install("p", nil, pod.Route("s"))
	a := connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	pod.Report(reasons.Updating)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Updating))
	const calls = 11
	outcomes, large := make(chan string, calls), strings.Repeat("x", 3<<20)
	for range calls {
		go func() { outcomes <- <-a.begin("version", large) }()
	}
	g.Eventually(outcomes).Should(Receive(ContainSubstring("too many calls are waiting")))
	pod.Report("")
	for range calls - 1 {
		g.Eventually(outcomes).Should(Receive(Equal("1 <nil>")))
	}
	g.Expect(v1.runs.Load()).To(BeEquivalentTo(calls - 1))
}

func TestNewRouteIsMadeBeforeTheOldBreaks(t *testing.T) {
	t.Parallel()
	for transport, serve := range everyTransport {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			g, c, v1, v2 := NewWithT(t), gatewaytest.New(t), newRelease(t, "1"), newRelease(t, "2")
			c.Install("p", nil, serve(t, v1.Server))
			a := connect(t, c.URL+catalog.ServerPath("p", "api"), nil)
			onOld := a.begin("slow", "")
			g.Eventually(v1.running.Load).Should(BeEquivalentTo(1))

			listing, list := context.WithCancel(t.Context())
			defer list()
			c.Install("p", nil, serve(t, hang(v2.Server, "tools/list", listing.Done())))
			g.Expect(a.call("version", "")).To(Equal("1"))
			list()
			g.Eventually(a.call).WithArguments("version", "").Should(Equal("2"))

			onNew := a.begin("slow", "")
			g.Eventually(v2.running.Load).Should(BeEquivalentTo(1))
			c.Remove("p")
			g.Consistently(onNew, "300ms").ShouldNot(Receive())
			v1.finish()
			g.Eventually(onOld).Should(Receive(Equal("1 <nil>")))
			v2.finish()
			g.Eventually(onNew).Should(Receive(Equal("2 <nil>")))
			if transport != "stdio" {
				g.Eventually(v1.Sessions).Should(BeEmpty(), "the replaced connection is closed")
			}
		})
	}
}

func TestSwapWithoutAHoldFailsNoCall(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	pod := newPod(t, newRelease(t, "0").Server, "0")
	service := newSite(t, pod)
	c.Install("p", nil, via(service, pod))
	a := connect(t, c.URL+catalog.ServerPath("p", "s"), nil)
	calling, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 4 {
		callers.Go(func() {
			for calling.Err() == nil {
				if _, err := a.call("version", ""); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for i := 1; i <= 10; i++ {
		name := fmt.Sprint(i)
		pod = newPod(t, newRelease(t, name).Server, name)
		c.Install("p", skills("s"+name), via(service, pod))
		g.Expect(a.call("version", "")).To(Equal(fmt.Sprint(i-1)), "the Service still leads to the earlier pod")
		service.replace(pod)
		g.Eventually(revisionOf(t, c)).Should(Equal(c.Input.Plugins[0].Revision))
		g.Expect(a.call("version", "")).To(Equal(name))
	}
}

func TestRevisionWaitsForItsFilesAndServersButNotForLong(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	store := httputil.NewSingleHostReverseProxy(must.Get(url.Parse(c.Input.SnapshotURL)))
	manager := newSite(t, store)
	c.Input.SnapshotURL = manager.url
	c.Install("p", skills("first"), newPod(t, newServer("old"), "a").Route("s"))
	first, a := c.Input.Plugins[0].Revision, connect(t, c.URL+"/mcp", nil)
	g.Eventually(revisionOf(t, c)).Should(Equal(first))
	g.Eventually(a.tools).Should(ConsistOf("p__s__old"))

	manager.replace(http.NotFoundHandler())
	route := newPod(t, newServer("new"), "b").Route("s")
	c.Install("p", skills("second"), route)
	g.Consistently(a.tools, "300ms").Should(ConsistOf("p__s__old"))
	g.Expect(revisionOf(t, c)()).To(Equal(first))
	manager.replace(store)
	g.Eventually(a.tools).Should(ConsistOf("p__s__new"))
	second := c.Input.Plugins[0].Revision
	g.Eventually(revisionOf(t, c)).Should(Equal(second))

	c.Install("p", skills("third"), route, newPod(t, newServer("t"), "b").Report(reasons.Starting).Route("late"))
	g.Consistently(revisionOf(t, c), "300ms").Should(Equal(second))
	g.Expect(get(t, c.URL+catalog.PathCatalog).Body).NotTo(ContainSubstring("third"))
	g.Expect(get(t, c.URL+catalog.PathFeed).Body).To(ContainSubstring(`"arriving":["p"]`))
	g.Eventually(revisionOf(t, c)).Should(Equal(c.Input.Plugins[0].Revision))
}

func TestWhatIsTakenAwayWaitsForNoSwitch(t *testing.T) {
	t.Parallel()
	for name, take := range map[string]func(*config.Route){
		"egress": func(r *config.Route) { r.Egress = config.Egress{} },
		"credentials": func(r *config.Route) {
			r.URL, r.Credentials = r.URL+"/2", config.Credentials{Origin: "http://127.0.0.1:1"}
		},
		"fault": func(r *config.Route) { r.Fault = &config.Fault{Reason: "SecretNotFound"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, c, v1 := NewWithT(t), gatewaytest.New(t), newRelease(t, "1")
			route := newSite(t, streamable(v1.Server, nil)).route()
			c.Install("p", nil, route)
			a := connect(t, c.URL+catalog.ServerPath("p", "api"), nil)
			take(&route)
			c.Install("p", skills("new"), route, newPod(t, newServer(), "b").Report(reasons.Starting).Route("late"))
			g.Expect(a.call("version", "")).Error().To(MatchError(ContainSubstring("is not available")))
			g.Expect(v1.runs.Load()).To(BeZero())
		})
	}
}

func TestCandidateIsTriedOutOfSight(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Install("p", skills("second"))
	next := c.Input.Plugins[0]
	c.Install("p", skills("first"), newSite(t, streamable(newServer("old"), nil)).route())

	// A gateway that has never seen the candidate's files.
	tried := gatewaytest.New(t)
	manager := newSite(t, httputil.NewSingleHostReverseProxy(must.Get(url.Parse(c.Input.SnapshotURL))))
	host := newSite(t, streamable(newServer("new"), nil))
	route, denied := host.route(), host.route()
	route.Credentials = config.Credentials{Origin: host.url, Headers: map[string]string{"x-key": "next"}}
	denied.Name, denied.Egress = "denied", config.Egress{}
	tried.Input.SnapshotURL, tried.Input.Plugins = manager.url, c.Input.Plugins
	tried.Input.Plugins[0].Candidate = &config.Candidate{ID: "try", Digest: next.Digest, SnapshotToken: next.SnapshotToken, Servers: []config.Route{route, denied}}
	tried.Apply()
	candidates := func() []health.Server { return report(t, tried).Candidates }
	g.Eventually(candidates).Should(HaveExactElements(beReady(), failWith(reasons.EgressDenied)))
	g.Expect(candidates()).To(HaveEach(And(HaveField("Workload", "try"), HaveField("Plugin", "p"))))
	g.Expect(host.requests()).To(HaveEach(withHeader("X-Key", "next")))
	g.Expect(health.ListTools(t.Context(), adminOf(tried), "p", "api", true)).To(ConsistOf(HaveField("Name", "new")))
	g.Eventually(connect(t, tried.URL+"/mcp", nil).tools).Should(ConsistOf("p__api__old"))
	g.Expect(get(t, tried.URL+catalog.PathPlugins).Body).NotTo(Or(ContainSubstring("second"), ContainSubstring("denied")))
	g.Eventually(manager.requests).Should(HaveLen(2))

	tried.Input.Plugins[0] = next
	tried.Apply()
	g.Eventually(revisionOf(t, tried)).Should(Equal(next.Revision))
	g.Expect(candidates()).To(BeEmpty())
}
