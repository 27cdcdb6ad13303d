package sidecar_test

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/test/must"
)

// namedServer answers everything with a name. It has a resource that other such servers have too, and a template of its own.
func namedServer(t testing.TB, server, name string) config.Route {
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	text := &mcp.TextContent{Text: name}
	s.AddTool(&mcp.Tool{Name: "whoami", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{text}}, nil
		})
	s.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
	})
	read := func(_ context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: request.Params.URI, Text: "read by " + name}}}, nil
	}
	s.AddResource(&mcp.Resource{Name: "shared", URI: "file:///shared"}, read)
	s.AddResourceTemplate(&mcp.ResourceTemplate{Name: "own", URITemplate: "file:///" + name + "/{id}"}, read)
	return gatewaytest.NewBridge(t, s).Route(server)
}

func (p *pod) tools() (names []string) {
	var list struct{ Tools []struct{ Name string } }
	must.Do(json.Unmarshal(must.Get(p.open(catalog.PathMCP, protocol.LatestSessionVersion).Request(p.t.Context(), "tools/list", "")), &list))
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func TestTheFirstCatalogWinsAName(t *testing.T) {
	p, ctx := newPod(t), t.Context()
	company := p.addCatalog()
	long := strings.Repeat("long.", 12) + "name"
	theirs := skill("deploy", "theirs")
	maps.Copy(theirs, skill("triage", "theirs"))
	company.Install("both", skill("hidden", ""), namedServer(t, "lost", "lost"))
	company.Install("tickets.v2", theirs, namedServer(t, "db", "company"))
	company.Install(long, nil, readyServer(t, "cut"))
	p.Install("both", nil)
	p.Install("ops", skill("deploy", "ours"), namedServer(t, "db", "team"))
	p.run()

	p.Expect(p.list("skills")).To(ConsistOf("deploy", "triage"))
	p.Expect(p.read("skills/deploy/SKILL.md")).To(HaveSuffix("ours"))
	p.Expect(p.clientServers()).To(Equal(map[string]string{"db": "ops", "tickets_v2-db": "tickets.v2", "cut": long}))
	p.Expect(call(t, p.endpoint+catalog.ServerPath("tickets.v2", "db"), "whoami")).To(Equal("company"))
	p.Expect(get(p.endpoint+catalog.FilePath("tickets.v2", "skills/triage/SKILL.md"), "", "")).To(HaveSuffix("theirs"))
	for _, path := range []string{catalog.PathCatalog, catalog.PathSkills, catalog.PathPlugins} {
		p.Expect(get(p.endpoint+path, "", "")).To(And(ContainSubstring("/plugins/ops/"), ContainSubstring("triage"), Not(MatchRegexp("hidden|lost"))), path)
	}

	// The calls come before any list.
	agent, cut := p.open(catalog.PathMCP, protocol.LatestSessionVersion), catalog.ToolName(long, "cut", "whoami", catalog.MaxNameLength)
	ticket := catalog.ToolName("tickets.v2", "db", "whoami", catalog.MaxNameLength)
	for tool, want := range map[string]string{"ops__db__whoami": "team", ticket: "company", cut: "cut"} {
		p.Expect(agent.Call(ctx, tool, "{}")).To(Equal(want))
	}
	p.Expect(agent.Call(ctx, "both__lost__whoami", "{}")).Error().To(MatchError(ContainSubstring("no tool named")))
	p.Expect(agent.Request(ctx, "prompts/get", `"name":"`+catalog.ToolName("tickets.v2", "db", "greet", catalog.MaxNameLength)+`"`)).To(ContainSubstring("company"))
	for uri, want := range map[string]string{
		"file:///shared": "read by team", "file:///company/7": "read by company", "skill://tickets.v2/triage/SKILL.md": "theirs",
	} {
		p.Expect(agent.Request(ctx, "resources/read", `"uri":"`+uri+`"`)).To(ContainSubstring(want), uri)
	}
	p.Expect(agent.Request(ctx, "resources/read", `"uri":"skill://tickets.v2/deploy/SKILL.md"`)).Error().To(MatchError(ContainSubstring("no resource")))
	p.Expect(p.tools()).To(ConsistOf("ops__db__whoami", ticket, cut))
	for _, method := range []string{"resources/list", "skills/list"} {
		p.Expect(agent.Request(ctx, method, "")).To(And(ContainSubstring("skill://ops/deploy/"), ContainSubstring("skill://tickets.v2/triage/"),
			Not(MatchRegexp("skill://tickets.v2/deploy|both"))), method)
	}

	changes := must.Get(agent.Listen(ctx))
	p.Remove("both")
	p.Eventually(changes).Should(Receive(HaveField("Method", protocol.NotificationToolsChanged)))
	p.Eventually(p.list).WithArguments("skills").Should(ContainElement("hidden"))
	p.Expect(agent.Call(ctx, "both__lost__whoami", "{}")).To(Equal("lost"))
}

func TestCatalogThatIsDownTakesNothingFromTheOthers(t *testing.T) {
	p := newPod(t)
	company := p.addCatalog()
	p.Install("ops", skill("deploy", ""), readyServer(t, "db"))
	company.Install("tickets", skill("triage", ""), readyServer(t, "api"))
	p.run()
	p.Expect(p.tools()).To(HaveLen(2))

	p.stopService()
	p.Expect(p.tools()).To(HaveLen(2), "an agent that lists once must not lose tools to a restart")
	p.stop()
	p.start()
	company.Install("notes", skill("recall", ""), readyServer(t, "db"))
	p.Eventually(p.list).WithArguments("skills").Should(ConsistOf("deploy", "triage", "recall"))
	p.Eventually(p.clientServers).Should(Equal(map[string]string{"db": "ops", "api": "tickets", "notes-db": "notes"}))
	p.Expect(call(t, p.endpoint+catalog.PathMCP, "tickets__api__whoami")).To(Equal("api"))

	p.startService()
	p.Eventually(p.tools).Should(HaveLen(3))
}

func TestPodNeedsNoCatalogOfItsOwn(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.options.Catalogs[0] = missing("default")
	p.options.RequiredPlugins = []string{"tickets"}
	p.addCatalog().Install("tickets", skill("triage", ""), readyServer(t, "api"))
	p.run()
	p.Expect(p.list("skills")).To(ConsistOf("triage"))
	p.Expect(p.tools()).To(ConsistOf("tickets__api__whoami"))
}

func TestFilesAndToolsFollowTheRules(t *testing.T) {
	p := newPod(t)
	grant := func(agent string, plugins ...string) {
		p.Input.Access = []config.AccessRule{{Subjects: []config.Subject{{Kind: config.ServiceAccount, Namespace: "team-b", Name: agent}}, Plugins: plugins}}
		p.Apply()
	}
	p.setToken(p.AgentToken("team-b", "sales", time.Hour))
	p.Install("ops", skill("deploy", ""), readyServer(t, "db"))
	p.Install("tickets", skill("triage", ""), readyServer(t, "api"))
	p.start().expectWaiting("grants system:serviceaccount:team-b:sales nothing")

	grant("sales", "tickets")
	p.Eventually(p.started).Should(Succeed())
	p.Expect(p.list("plugins")).To(ConsistOf("tickets"))
	p.Expect(p.clientServers()).To(Equal(map[string]string{"api": "tickets"}))
	p.Expect(p.read(".plugdock/state.json")).NotTo(ContainSubstring("deploy"))
	p.Expect(p.tools()).To(ConsistOf("tickets__api__whoami"))
	p.Expect(get(p.endpoint+catalog.ServerPath("ops", "db"), "", "")).Error().To(MatchError("403 Forbidden"))
	p.Expect(p.Log()).To(ContainSubstring("no rule grants the plugin"))

	agent := p.open(catalog.PathMCP, protocol.LatestSessionVersion)
	changes := must.Get(agent.Listen(t.Context()))
	grant("sales", "ops")
	p.Eventually(changes).Should(Receive(HaveField("Method", protocol.NotificationToolsChanged)))
	p.Eventually(p.list).WithArguments("skills").Should(ConsistOf("deploy"))
	p.Expect(agent.Call(t.Context(), "tickets__api__whoami", "{}")).Error().To(MatchError(ContainSubstring("spec.access")))

	grant("another")
	p.Eventually(p.list).WithArguments("plugins").Should(BeEmpty())
	p.Expect(p.clientServers()).To(BeEmpty())
	p.Expect(agent.Call(t.Context(), "ops__db__whoami", "{}")).Error().To(MatchError(ContainSubstring("spec.access")))
}

func TestHolderKeepsItsNameInEveryPod(t *testing.T) {
	p := newPod(t)
	p.Install("older", nil)
	p.Install("first", skill("deploy", "first"), readyServer(t, "db"))
	p.run()
	replacePod := func() {
		p.stop()
		p.options.Dir = t.TempDir()
		p.run()
	}
	p.Install("older", skill("deploy", "older"), readyServer(t, "db"))
	for range 2 {
		p.Eventually(p.clientServers).Should(Equal(map[string]string{"db": "first", "older-db": "older"}))
		p.Expect(p.read("skills/deploy/SKILL.md")).To(HaveSuffix("first"))
		replacePod()
	}
	p.Remove("first")
	p.Install("later", nil, readyServer(t, "db"))
	for range 2 {
		p.Eventually(p.clientServers).Should(Equal(map[string]string{"older-db": "older", "later-db": "later"}))
		replacePod()
	}
}

func TestNameDoesNotPassBetweenCatalogsUnderARunningAgent(t *testing.T) {
	p := newPod(t)
	company := p.addCatalog()
	company.Install("tickets", nil, readyServer(t, "db"))
	p.run()
	p.Install("ops", nil, readyServer(t, "db"))
	p.Eventually(p.clientServers).Should(Equal(map[string]string{"db": "tickets", "ops-db": "ops"}))
}

func TestRefusedPodWaitsForARuleWithOneRecord(t *testing.T) {
	p := newPod(t)
	p.setToken(p.AgentToken("team-b", "sales", time.Hour))
	p.Install("tickets", skill("triage", ""))
	refusals := func() int { return strings.Count(p.Log(), "no rule names the caller") }
	p.start().expectWaiting("grants system:serviceaccount:team-b:sales nothing")
	p.Install("ops", nil)
	p.Consistently(refusals).Should(Equal(1))

	p.Input.Access = []config.AccessRule{{Subjects: []config.Subject{{Kind: config.Namespace, Name: "team-b"}}}}
	p.Apply()
	p.Eventually(p.started).Should(Succeed())
	p.Expect(p.list("skills")).To(ConsistOf("triage"))
	p.Expect(refusals()).To(Equal(1))
}

func TestMissingCatalogDoesNotHideWhyAnotherRefuses(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.options.Catalogs[0] = missing("default")
	company := p.addCatalog()
	company.Install("tickets", skill("triage", ""), readyServer(t, "api"))
	company.Input.Access = []config.AccessRule{{Subjects: []config.Subject{{Kind: config.ServiceAccount, Namespace: gatewaytest.Namespace, Name: "support"}}}}
	company.Apply()
	p.run()
	agent := p.open(catalog.PathMCP, protocol.LatestSessionVersion)

	company.Input.Access = []config.AccessRule{{Subjects: []config.Subject{{Kind: config.ServiceAccount, Namespace: gatewaytest.Namespace, Name: "another"}}}}
	company.Apply()
	p.Eventually(p.list).WithArguments("plugins").Should(BeEmpty())
	p.Expect(agent.Call(t.Context(), "tickets__api__whoami", "{}")).Error().To(MatchError(ContainSubstring("spec.access")))
}
