package sidecar_test

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/localplugin"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/podstate"
	"github.com/plugdock/plugdock/test/must"
)

const localTool = "files__fs__whoami"

// publishLocal makes a revision of the plugin "files" the one that serves, and keeps the earlier ones for their pods.
func (s *service) publishLocal(revision string) {
	var earlier []config.Plugin
	isFiles := func(plugin config.Plugin) bool { return plugin.ID == "files" }
	if at := slices.IndexFunc(s.Input.Plugins, isFiles); at >= 0 {
		earlier = s.Input.Plugins[at].AgentPod
	}
	s.Install("files", skill("edit", "Of "+revision))
	plugin := &s.Input.Plugins[slices.IndexFunc(s.Input.Plugins, isFiles)]
	plugin.RevisionName = revision
	run, route := *plugin, readyServer(s.t, "fs")
	route.URL = ""
	run.Servers = []config.Route{route}
	plugin.AgentPod = append([]config.Plugin{run}, earlier...)
	s.Apply()
}

// takeIn gives the pod a bridge whose tool answers with a name, as the webhook would for a revision.
func (p *pod) takeIn(revision, name string) *gatewaytest.Bridge {
	volume := must.Get(os.MkdirTemp("", "local")) // The path of a socket is short.
	p.t.Cleanup(func() { _ = os.RemoveAll(volume) })
	folders := localplugin.Bridge{SocketDir: filepath.Join(volume, localplugin.SocketDir("files"))}
	must.Do(os.Mkdir(folders.SocketDir, 0o755))
	bridge, key := newBridge(p.t, name), localplugin.Key("fs")
	server, listener := &http.Server{Handler: bridge}, must.Get(folders.Listen(p.t.Context(), key))
	go func() { _ = server.Serve(listener) }()
	p.t.Cleanup(func() { _ = server.Close() })
	p.options.LocalDir, p.options.Catalogs[0].Local = volume, []localplugin.Plugin{{ID: "files", Revision: revision, Workload: "w1", Servers: []string{key}}}
	return bridge
}

// neighbour is another pod of the same catalog and agent.
func (p *pod) neighbour() *pod {
	other := &pod{WithT: p.WithT, service: p.service, options: p.options}
	other.options.Catalogs, other.options.Dir = slices.Clone(p.options.Catalogs[:1]), p.t.TempDir()
	other.options.Catalogs[0].Local = nil
	return other
}

func (p *pod) callLocal() (string, error) { return call(p.t, p.endpoint+catalog.PathMCP, localTool) }

func TestEachPodCallsItsOwnServersAtItsOwnRevision(t *testing.T) {
	p := newPod(t)
	p.Install("shared", nil, readyServer(t, "memory"))
	p.publishLocal("r1")
	p.takeIn("r1", "first")
	p.run()
	p.publishLocal("r2")
	second, without := p.neighbour(), p.neighbour()
	second.takeIn("r2", "second")
	second.run()
	without.run()

	p.Expect(p.callLocal()).To(Equal("first"))
	p.Expect(call(t, p.endpoint+catalog.ServerPath("files", "fs"), "whoami")).To(Equal("first"))
	p.Expect(call(t, p.endpoint+catalog.PathMCP, "shared__memory__whoami")).To(Equal("memory"))
	p.Expect(p.clientServers()).To(Equal(map[string]string{"fs": "files", "memory": "shared"}))
	p.Expect(p.read("skills/edit/SKILL.md")).To(ContainSubstring("Of r1"))
	p.Eventually(localplugin.HasSnapshot).WithArguments(p.options.LocalDir, "files").Should(BeTrue())
	p.Eventually(p.Log).Should(MatchRegexp(`"tool":"whoami","outcome":"ok".*"pod":"[^"]*support-pod","revision":"r1"`))

	p.Expect(second.callLocal()).To(Equal("second"))
	p.Expect(second.read("skills/edit/SKILL.md")).To(ContainSubstring("Of r2"))

	p.Expect(without.callLocal()).Error().To(MatchError(ContainSubstring("has no tool named")))
	p.Expect(without.clientServers()).To(HaveLen(1))
	p.Expect(without.read("skills/edit/SKILL.md")).To(ContainSubstring("Of r2"))
}

func TestLocalCallsMeetTheCatalogsRules(t *testing.T) {
	p := newPod(t)
	p.Install("shared", nil, readyServer(t, "memory"))
	p.publishLocal("r1")
	p.takeIn("r1", "mine")
	p.run()
	grant := func(rule config.AccessRule) {
		rule.Subjects = []config.Subject{{Kind: config.ServiceAccount, Name: "support"}}
		p.Input.Access = []config.AccessRule{rule}
		p.Apply()
	}
	refusal := func() error { _, err := p.callLocal(); return err }

	grant(config.AccessRule{Deny: []string{localTool}})
	p.Eventually(refusal).Should(HaveOccurred())
	p.Eventually(p.Log).Should(ContainSubstring(`"outcome":"denied"`))

	// One allowance covers the calls to both kinds of server.
	grant(config.AccessRule{RateLimit: config.RateLimit{Calls: 2, Per: time.Hour}})
	p.Eventually(refusal).Should(Succeed())
	p.Expect(call(t, p.endpoint+catalog.PathMCP, "shared__memory__whoami")).To(Equal("memory"))
	p.Expect(refusal()).To(HaveOccurred())
	p.Eventually(p.Log).Should(ContainSubstring(`"outcome":"limited"`))

	grant(config.AccessRule{Plugins: []string{"shared"}})
	p.Eventually(p.clientServers).Should(HaveLen(1))
	p.Expect(refusal()).To(HaveOccurred())
	stranger := p.neighbour()
	stranger.takeIn("r1", "never")
	stranger.run()
	p.Consistently(localplugin.HasSnapshot).WithArguments(stranger.options.LocalDir, "files").Should(BeFalse())

	grant(config.AccessRule{})
	p.Eventually(p.callLocal).Should(Equal("mine"))
	phase := podstate.Dir(filepath.Join(p.options.LocalDir, localplugin.SnapshotDir("files"))).Phase
	p.Eventually(phase).Should(Equal(podstate.Run))
	p.Remove("files")
	p.Eventually(refusal).Should(HaveOccurred())
	p.Eventually(phase).Should(Equal(podstate.Stop))
}

func TestLocalPluginsAreNotForOtherNamespaces(t *testing.T) {
	p := newPod(t)
	p.Input.Access = []config.AccessRule{{Subjects: []config.Subject{{Kind: config.Namespace, Name: "team-b"}}}}
	p.publishLocal("r1")
	p.setToken(p.AgentToken("team-b", "support", time.Hour))
	p.takeIn("r1", "never")
	p.options.RequiredPlugins = []string{"files"}
	p.Eventually(p.start().started).Should(MatchError(ContainSubstring("plugdock.dev/local-plugins")))
	p.Eventually(p.Log).Should(ContainSubstring("local plugins are for the pods of the catalog's namespace"))
	p.Expect(localplugin.HasSnapshot(p.options.LocalDir, "files")).To(BeFalse())
}

func TestAFailingLocalServerHoldsBackOnlyAnAgentThatRequiresIt(t *testing.T) {
	p := newPod(t)
	p.publishLocal("r1")
	strict := p.neighbour()
	p.takeIn("r1", "a").Report("Exited")
	p.run()

	bridge := strict.takeIn("r1", "b").Report("Exited")
	strict.options.RequiredPlugins = []string{"files"}
	p.Eventually(strict.start().started).Should(MatchError(ContainSubstring(`has no answer from server "fs" (Exited`)))
	bridge.Report("")
	p.Eventually(strict.started).Should(Succeed())
}

func TestLocalCallsMoveToAnotherReplica(t *testing.T) {
	p := newPod(t)
	p.publishLocal("r1")
	p.takeIn("r1", "mine")
	first, second := p.NewReplica(), p.NewReplica()
	gatewaytest.Join(first, second)
	p.backend.Store(must.Get(url.Parse(first.URL)))
	p.run()
	p.Expect(p.callLocal()).To(Equal("mine"))

	p.backend.Store(must.Get(url.Parse(second.URL)))
	drained := make(chan struct{})
	go func() {
		first.Drain(t.Context(), 10*time.Millisecond, func() {})
		first.Kill()
		close(drained)
	}()
	p.Eventually(func() <-chan struct{} {
		p.Expect(p.callLocal()).To(Equal("mine"))
		return drained
	}).WithPolling(time.Millisecond).Should(BeClosed())
	p.Expect(p.callLocal()).To(Equal("mine"))
}

func TestSidecarBehindAHookGivesUpEarlyOnASilentCatalog(t *testing.T) {
	p := newPod(t)
	p.stopService()
	p.options.GiveUpAfter = time.Millisecond
	p.Eventually(p.start().ended).Should(Receive(MatchError(ContainSubstring("the agent is not started"))))
}

func TestALocalServerStopsWhenOnlyItsRevisionIsWithdrawn(t *testing.T) {
	p := newPod(t)
	p.publishLocal("r1")
	p.takeIn("r1", "mine")
	p.run()
	phase := podstate.Dir(filepath.Join(p.options.LocalDir, localplugin.SnapshotDir("files"))).Phase
	p.Eventually(localplugin.HasSnapshot).WithArguments(p.options.LocalDir, "files").Should(BeTrue())
	p.publishLocal("r2")
	p.Consistently(phase).Should(Equal(podstate.Run))

	// As when a policy refuses r1, and r2 complies.
	files := &p.Input.Plugins[0]
	files.AgentPod = files.AgentPod[:1]
	p.Apply()
	p.Eventually(phase).WithTimeout(10 * time.Second).Should(Equal(podstate.Stop))
	p.Expect(p.callLocal()).Error().To(HaveOccurred())
}

func TestALocalServerStopsWhenOnlyItsSettingsAreRefused(t *testing.T) {
	p := newPod(t)
	p.publishLocal("r1")
	newer := p.neighbour()
	p.takeIn("r1", "mine")
	newer.takeIn("r1", "newer")
	newer.options.Catalogs[0].Local[0].Workload = "w2"
	p.run()
	newer.run()
	phase := podstate.Dir(filepath.Join(p.options.LocalDir, localplugin.SnapshotDir("files"))).Phase
	p.Eventually(phase).Should(Equal(podstate.Run))

	p.Input.Plugins[0].RefusedWorkloads = []string{"w1"}
	p.Apply()
	p.Eventually(phase).WithTimeout(10 * time.Second).Should(Equal(podstate.Stop))
	p.Expect(p.callLocal()).Error().To(HaveOccurred())
	p.Expect(newer.callLocal()).To(Equal("newer"))
}

func TestLocalCallsOutliveALostGateway(t *testing.T) {
	for name, lose := range gatewayLosses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPod(t)
			p.publishLocal("r1")
			p.takeIn("r1", "mine")
			p.run()
			agent := p.open(catalog.PathMCP, protocol.LatestSessionVersion)
			p.Expect(agent.Call(t.Context(), localTool, "{}")).To(Equal("mine"))
			lose(p)
			// The first call may go into the lost connection.
			_, _ = agent.Call(t.Context(), localTool, "{}")
			p.Expect(agent.Call(t.Context(), localTool, "{}")).To(Equal("mine"))
		})
	}
}

func TestASearchFindsALocalPluginsServersRemoteOnesToo(t *testing.T) {
	p, ctx := newPod(t), t.Context()
	p.Input.Tools.Search = true
	p.publishLocal("r1")
	files := &p.Input.Plugins[0]
	site := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return whoami("wiki") }, nil)
	wiki := config.Route{
		Name: "wiki", Type: pluginspec.StreamableHTTP, URL: gatewaytest.Serve(t, site),
		Egress: config.Egress{Grants: []config.Grant{{CIDR: netip.MustParsePrefix("127.0.0.1/32")}}},
	}
	files.Servers, files.AgentPod[0].Servers = []config.Route{wiki}, append(files.AgentPod[0].Servers, wiki)
	p.Install("shared", nil, readyServer(t, "memory"))
	without := p.neighbour()
	p.takeIn("r1", "mine")
	p.run()
	without.run()

	found := func(in *pod, tool, query string) []string {
		answer := must.Get(in.open(catalog.PathMCP, protocol.LatestSessionVersion).Call(ctx, tool, `{"query":"`+query+`"}`))
		return submatches(`"name":"([^"]*)"`, answer)
	}
	p.Expect(p.tools()).To(HaveLen(4))
	p.Expect(p.urlsIn("clients/claude/mcp.json")).To(HaveLen(1))
	p.Expect(found(p, "search_tools", "whoami")).To(ConsistOf(localTool, "files__wiki__whoami", "shared__memory__whoami"))
	p.Expect(found(without, "search_tools", "whoami")).To(ConsistOf("files__wiki__whoami", "shared__memory__whoami"))
	p.Expect(found(p, "search_skills", "edit")).To(ConsistOf("edit"))
	agent := p.open(catalog.PathMCP, protocol.LatestSessionVersion)
	p.Expect(agent.Call(ctx, "call_tool", `{"name":"`+localTool+`"}`)).To(Equal("mine"))
	p.Expect(agent.Call(ctx, "call_tool", `{"name":"files__wiki__whoami"}`)).To(Equal("wiki"))
}
