package sidecar_test

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/discovery"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/test/must"
)

func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// urlsIn returns those of the servers in a client's file.
func (p *pod) urlsIn(file string) []string {
	return submatches(`"(http://127[^"]*)"`, must.Get(p.read(file)))
}

func (p *pod) toolsAt(url string) (names []string) {
	session := must.Get(connect(p.t, url))
	defer session.Close()
	for _, tool := range must.Get(session.ListTools(p.t.Context(), nil)).Tools {
		names = append(names, tool.Name)
	}
	return names
}

var clientFiles = map[string]string{
	"clients/claude/mcp.json": "mcp__S__", "clients/codex/config.toml": "mcp__S__",
	"clients/gemini/gemini-extension.json": "mcp_S_", "clients/opencode/opencode.json": "S_",
}

func TestNoClientGetsANameThatModelsRefuse(t *testing.T) {
	t.Parallel()
	p, name := newPod(t), strings.Repeat("s", 40)
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	tools := []string{"short", strings.Repeat("t", 63) + "a", strings.Repeat("t", 63) + "b"}
	for _, tool := range tools {
		server.AddTool(&mcp.Tool{Name: tool, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: tool}}}, nil
			})
	}
	p.Install("ops", nil, gatewaytest.NewBridge(t, server).Route(name))
	p.run()
	prefixes := maps.Clone(clientFiles)
	prefixes["mcp.json"], prefixes["plugins/ops/mcp.json"] = "mcp__plugdock__", "mcp__S__"
	for file, prefix := range prefixes {
		url := p.urlsIn(file)[0]
		var called []string
		for _, tool := range p.toolsAt(url) {
			p.Expect(strings.Replace(prefix, "S", name, 1)+tool).To(MatchRegexp(`^[\w-]{1,64}$`), file)
			called = append(called, must.Get(call(t, url, tool)))
		}
		p.Expect(called).To(ConsistOf(tools), file)
	}
}

func TestClientsFollowEachCatalogsDiscovery(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	company := p.addCatalog()
	company.Input.Tools.Search = true
	company.Install("tickets", skill("triage", ""), readyServer(t, "api"))
	p.Install("ops", skill("deploy", ""), readyServer(t, "db"))
	p.run()
	p.Expect(p.list("skills")).To(ConsistOf("deploy", "triage"))
	for _, link := range []string{"clients/codex/skills", "clients/claude/.claude/skills", "clients/gemini/skills"} {
		p.Expect(p.list(link)).To(ConsistOf("deploy"))
		p.Expect(p.read(link + "/deploy/SKILL.md")).To(Equal(gatewaytest.Skill("deploy")))
	}
	p.Expect(p.read("clients/opencode/opencode.json")).To(ContainSubstring("clients/listed-skills"))
	p.Expect(get(p.endpoint+catalog.PathSkills, "", "")).To(And(ContainSubstring("search_skills"), ContainSubstring("deploy"), Not(ContainSubstring("triage"))))
	for file := range clientFiles {
		var tools []string
		for _, url := range p.urlsIn(file) {
			tools = append(tools, p.toolsAt(url)...)
		}
		p.Expect(tools).To(ConsistOf("whoami", "search_tools", "call_tool", "search_skills", "read_skill"), file)
	}
	p.Expect(p.tools()).To(And(HaveLen(5), ContainElement("ops__db__whoami")))

	running := p.urlsIn("clients/claude/mcp.json")[1]
	company.Input.Tools.Search = false
	company.Apply()
	p.Eventually(p.list).WithArguments("clients").ShouldNot(ContainElement("listed-skills"))
	p.Expect(p.list("clients/codex/skills")).To(ConsistOf("deploy", "triage"))
	p.Expect(p.clientServers()).To(Equal(map[string]string{"db": "ops", "api": "tickets"}))
	p.Expect(p.toolsAt(running)).To(ConsistOf("tickets__api__whoami"), "a client that is running keeps its tools, and gets none twice")
}

func TestARunningClientListsACatalogThatReturnsToListBesideASearchedOne(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	company := p.addCatalog()
	p.Input.Tools.Search, company.Input.Tools.Search = true, true
	company.Install("tickets", nil, readyServer(t, "api"))
	p.Install("ops", nil, readyServer(t, "db"))
	p.run()
	running := p.urlsIn("clients/claude/mcp.json")[0]
	company.Input.Tools.Search = false
	company.Apply()
	p.Eventually(p.urlsIn).WithArguments("clients/claude/mcp.json").Should(HaveLen(2))
	p.Expect(p.toolsAt(running)).To(And(HaveLen(5), ContainElement("tickets__api__whoami")))
}

func TestASearchCoversAllCatalogs(t *testing.T) {
	t.Parallel()
	p, ctx := newPod(t), t.Context()
	company, long := p.addCatalog(), strings.Repeat("long.", 12)+"name"
	p.Input.Tools.Search, company.Input.Tools.Search = true, true
	company.Install("both", skill("hidden", ""), readyServer(t, "lost"))
	company.Install(long, skill("deploy", "theirs"), readyServer(t, "billing"))
	company.Install("tickets", skill("triage", "theirs"))
	p.Install("both", nil)
	p.Install("ops", skill("deploy", "ours"), readyServer(t, "db"))
	p.run()
	agent := p.open(catalog.PathMCP, protocol.LatestSessionVersion)
	found := func(tool, arguments string) []string {
		return submatches(`"name":"([^"]*)"`, must.Get(agent.Call(ctx, tool, arguments)))
	}
	cut := catalog.ToolName(long, "billing", "whoami", catalog.MaxNameLength)
	p.Expect(p.tools()).To(HaveLen(4))
	p.Expect(strings.Count(string(agent.Description), discovery.Instructions)).To(Equal(1))
	p.Expect(found("search_tools", `{"query":"whoami billing"}`)).To(HaveExactElements(cut, "ops__db__whoami"))
	p.Expect(found("search_tools", `{"query":"whoami db","limit":1}`)).To(HaveExactElements("ops__db__whoami"))
	p.Expect(agent.Call(ctx, "call_tool", `{"name":"`+cut+`"}`)).To(Equal("billing"))
	p.Expect(agent.Call(ctx, "call_tool", `{"name":"both__lost__whoami"}`)).Error().To(MatchError(ContainSubstring("no tool named")))
	p.Expect(found("search_skills", `{"query":"deploy triage hidden"}`)).To(ConsistOf("deploy", "triage"))
	for name, want := range map[string]string{"deploy": "ours", "triage": "theirs.*" + p.path("skills/triage"), "hidden": "no skill named"} {
		p.Expect(agent.Request(ctx, "tools/call", `"name":"read_skill","arguments":{"name":"`+name+`"}`)).To(MatchRegexp(want))
	}

	p.stopService()
	p.Expect(found("search_tools", `{"query":"whoami"}`)).To(ConsistOf(cut))
}

func TestLinksAndTasksLeadBackAcrossCatalogs(t *testing.T) {
	t.Parallel()
	p, ctx := newPod(t), t.Context()
	p.Install("first", nil, gatewaytest.NewApp(t, "first"))
	p.addCatalog().Install("second", nil, gatewaytest.NewApp(t, "second"))
	p.run()
	agent := p.open(catalog.PathMCP, protocol.LatestSessionVersion)
	ask := func(method, params string) string { return string(must.Get(agent.Request(ctx, method, params))) }
	pages := submatches(`"resourceUri":"(ui://[^"]*)"`, ask("tools/list", ""))
	p.Expect(submatches(`"uri":"([^"]*)"`, ask("resources/list", ""))).To(HaveExactElements(pages[0], pages[2]))
	for i, id := range []string{"first", "second"} {
		links := submatches(`"uri":"([^"]*)"`, ask("tools/call", `"name":"`+id+`__s__link","arguments":{"to":"ui://app/x.html"}`))
		for _, uri := range append(links, pages[2*i:2*i+2]...) {
			p.Expect(ask("resources/read", `"uri":"`+uri+`"`)).To(ContainSubstring(id + " read ui://app/"))
		}
		task := submatches(`("taskId":"[^"]*")`, ask("tools/call", `"name":"`+id+`__s__slow","task":{}`))[0]
		p.Expect(ask("tasks/result", task)).To(ContainSubstring(id + " got"))
		p.Expect(ask("tasks/list", "")).To(ContainSubstring(task))
	}
}
