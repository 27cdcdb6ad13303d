package gateway_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/discovery"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
)

var ownTools = []string{discovery.SearchTools, discovery.CallTool, discovery.SearchSkills, discovery.ReadSkill}

// searched starts a gateway under discovery Search.
func searched(t *testing.T) *gatewaytest.Catalog {
	c, content := gatewaytest.New(t), skills("deploy", "rollback")
	c.Input.Tools.Search = true
	content["skills/deploy/notes/check list.md"], content["skills/deploy/logo.png"] = "Check twice.", "\xff\xfe"
	content["references/style.md"], content["skills/shared/terms.md"], content["hooks/run.sh"] = "Be brief.", "Ticket.", "true"
	c.Install("tickets", content, gatewaytest.NewBridge(t, newServer("create_ticket", "close_ticket", "delete_ticket")).Route("s"))
	c.Install("charts", skills("draw"), gatewaytest.NewApp(t, "charts"))
	awaitServers(t, c)
	awaitFiles(t, c)
	return c
}

// namesFound returns those that a search answers with.
func namesFound(t *testing.T, a *rawclient.Client, tool, query string) (names []string) {
	var found struct{ Tools, Skills []struct{ Name string } }
	must.Do(json.Unmarshal([]byte(must.Get(a.Call(t.Context(), tool, `{"query":"`+query+`"}`))), &found))
	for _, item := range append(found.Tools, found.Skills...) {
		names = append(names, item.Name)
	}
	return names
}

func TestSearchListsFourToolsAndTheChosenOnes(t *testing.T) {
	t.Parallel()
	g, ctx, c := NewWithT(t), t.Context(), searched(t)
	a, official := agentAt(t, c, catalog.PathMCP, "a"), connect(t, c.URL+catalog.PathMCP, nil)
	g.Expect(official.tools()).To(Equal(ownTools))
	list, index := must.Get(a.Request(ctx, protocol.MethodListTools, "")), get(t, c.URL+catalog.PathSkills).Body
	g.Expect(index).To(And(ContainSubstring(discovery.SearchSkills), Not(ContainSubstring("deploy"))))
	g.Expect(len(list) + len(official.InitializeResult().Instructions) + len(index)).To(BeNumerically("<", 2000))
	g.Expect(official.InitializeResult().Instructions).To(Equal(discovery.Instructions))
	g.Expect(official.ListTools(ctx, &mcp.ListToolsParams{Meta: mcp.Meta{discovery.MetaUnlisted: true}})).To(HaveField("Tools", HaveLen(8)))
	g.Expect(connect(t, c.URL+catalog.ServerPath("tickets", "s"), nil).tools()).To(HaveLen(3))

	changes := must.Get(a.Listen(ctx))
	c.Input.Tools.Listed, c.Input.Tools.Deny = []string{"tickets__*"}, []string{"*__delete_*"}
	c.Apply()
	g.Eventually(changes).Should(Receive(HaveField("Method", protocol.NotificationToolsChanged)))
	g.Expect(official.tools()).To(Equal(append(ownTools[:4:4], "tickets__s__close_ticket", "tickets__s__create_ticket")))
	g.Expect(namesFound(t, a, discovery.SearchTools, "delete ticket")).To(ConsistOf("tickets__s__close_ticket", "tickets__s__create_ticket"))
}

func TestAnAgentFindsAndCallsTools(t *testing.T) {
	t.Parallel()
	g, ctx, c := NewWithT(t), t.Context(), searched(t)
	c.Input.AuditArguments = true
	c.Apply()
	a := agentAt(t, c, catalog.PathMCP, "a")
	g.Expect(namesFound(t, a, discovery.SearchTools, "closing tickets")).To(And(HaveLen(3), WithTransform(func(n []string) string { return n[0] }, Equal("tickets__s__close_ticket"))))
	g.Expect(a.Call(ctx, discovery.SearchTools, `{"query":"refresh chart","limit":1}`)).To(MatchJSON(
		`{"tools":[{"name":"charts__s__show","description":"Shows a chart.","inputSchema":{"type":"object"}}],` +
			`"instructions":["## Tools named charts__s__*\n\nAdvice of charts."]}`))
	g.Expect(a.Call(ctx, discovery.CallTool, `{"name":"tickets__s__close_ticket","arguments":{"text":"7"}}`)).To(Equal("close_ticket:7"))
	g.Expect(records(c)).To(And(Not(ContainElement(haveFields("tool", discovery.CallTool))),
		ContainElement(haveFields("plugin", "tickets", "server", "s", "tool", "close_ticket", "outcome", "ok", "caller", callerOf("a")))))
	g.Expect(a.Call(ctx, "tickets__s__create_ticket", "{}")).To(Equal("create_ticket:"), "a tool works under its own name too")
	g.Expect(a.Request(ctx, protocol.MethodCallTool, `"name":"call_tool","arguments":{"name":"charts__s__slow"}`)).To(ContainSubstring("charts got report:1"))

	for arguments, want := range map[string]string{
		`"search_tools"`: `takes \"query\"`,
		`"search_skills","arguments":{"query":7}`:                                             `takes \"query\"`,
		`"search_tools","arguments":{"query":"a","limit":21}`:                                 "from 1 to 20",
		`"search_tools","arguments":{"query":"` + strings.Repeat("a", 1001) + `"}`:            "1000 bytes",
		`"call_tool","arguments":{"name":"tickets__s__close_ticket","arguments":"{}"}`:        "an object",
		`"call_tool","arguments":{"name":"call_tool","arguments":{"name":"charts__s__link"}}`: "an object",
		`"call_tool","arguments":{"name":"charts__s__refresh"}`:                               "own pages",
		`"read_skill","arguments":{"name":"nope"}`:                                            "no skill named",
		`"read_skill","arguments":{"name":"deploy","file":"../../hooks/run.sh"}`:              "no resource",
	} {
		g.Expect(a.Request(ctx, protocol.MethodCallTool, `"name":`+arguments)).To(And(ContainSubstring(`"isError":true`), ContainSubstring(want)))
	}

	c.Install("mail", nil, gatewaytest.NewBridge(t, newServer("send")).Route("s"))
	g.Eventually(func() []string { return namesFound(t, a, discovery.SearchTools, "mail") }).Should(ConsistOf("mail__s__send"))
	c.Remove("mail")
	g.Expect(namesFound(t, a, discovery.SearchTools, "mail")).To(BeEmpty())
}

func TestCallToolNeedsNoHeadersOfTheToolThatItCalls(t *testing.T) {
	t.Parallel()
	server := newServer()
	mcp.AddTool(server, &mcp.Tool{Name: "t", InputSchema: json.RawMessage(`{"type":"object","properties":{"text":{"type":"string","x-mcp-header":"Text"}}}`)}, echoText)
	c := serving(t, newSite(t, onlyStateless(server)).route())
	a := agentAt(t, c, catalog.PathMCP, "a")
	a.Version, a.Session = rawclient.Stateless, ""
	NewWithT(t).Expect(a.Call(t.Context(), discovery.CallTool, `{"name":"p__api__t","arguments":{"text":"é"}}`)).To(Equal("é"))
}

func echoText(_ context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, any, error) {
	return textResult(in.Text), nil, nil
}

func TestAnAgentFindsAndReadsSkills(t *testing.T) {
	t.Parallel()
	g, ctx, c := NewWithT(t), t.Context(), searched(t)
	a := agentAt(t, c, catalog.PathMCP, "a")
	g.Expect(a.Call(ctx, discovery.SearchSkills, `{"query":"deploying"}`)).To(MatchJSON(`{"skills":[{"name":"deploy","plugin":"tickets","description":"Does deploy."}]}`))
	g.Expect(a.Call(ctx, discovery.ReadSkill, `{"name":"deploy"}`)).To(Equal(gatewaytest.Skill("deploy")))
	g.Expect(a.Call(ctx, discovery.ReadSkill, `{"name":"deploy","file":"./notes/check list.md"}`)).To(Equal("Check twice."))
	g.Expect(a.Call(ctx, discovery.ReadSkill, `{"name":"deploy","file":"../rollback/SKILL.md"}`)).To(Equal(gatewaytest.Skill("rollback")))
	g.Expect(a.Request(ctx, protocol.MethodCallTool, `"name":"read_skill","arguments":{"name":"deploy","file":"logo.png"}`)).To(ContainSubstring(`"blob":"//4="`))
	g.Expect(records(c)).To(ContainElement(haveFields("method", protocol.MethodReadResource, "plugin", "tickets", "name", "deploy/SKILL.md")))

	for file, want := range map[string]string{
		"../../references/style.md": "Be brief.", "${CLAUDE_PLUGIN_ROOT}/references/style.md": "Be brief.", "../shared/terms.md": "Ticket.",
		"${PLUGIN_ROOT}/skills/rollback/SKILL.md": gatewaytest.Skill("rollback"),
	} {
		g.Expect(a.Call(ctx, discovery.ReadSkill, `{"name":"deploy","file":"`+file+`"}`)).To(Equal(want), file)
	}
	g.Expect(records(c)).To(ContainElement(haveFields("plugin", "tickets", "name", "/references/style.md")))
	g.Expect(a.Call(ctx, discovery.ReadSkill, `{"name":"draw","file":"../../../tickets/references/style.md"}`)).To(ContainSubstring("no resource"))

	withOwn := agentAt(t, c, catalog.PathMCP+"?own-skill=deploy", "a")
	g.Expect(namesFound(t, withOwn, discovery.SearchSkills, "deploy draw")).To(ConsistOf("draw"))
	g.Expect(withOwn.Call(ctx, discovery.ReadSkill, `{"name":"deploy"}`)).To(ContainSubstring("no skill named"))
	g.Expect(withOwn.Call(ctx, discovery.ReadSkill, `{"name":"rollback","file":"../deploy/SKILL.md"}`)).To(ContainSubstring("no resource"))
}

func TestSearchRespectsTheRules(t *testing.T) {
	t.Parallel()
	g, ctx, c := NewWithT(t), t.Context(), searched(t)
	subject := func(name string) []config.Subject {
		return []config.Subject{{Kind: config.ServiceAccount, Namespace: gatewaytest.Namespace, Name: name}}
	}
	c.Input.Access = []config.AccessRule{
		{Subjects: subject("a"), Plugins: []string{"tickets"}, Deny: []string{"*__delete_*"}, When: `arguments.text == "mine"`},
		{Subjects: subject("b"), Deny: []string{"*__refresh"}},
	}
	c.Apply()
	a, b := agentAt(t, c, catalog.PathMCP, "a"), agentAt(t, c, catalog.PathMCP, "b")
	g.Expect(b.Call(ctx, discovery.CallTool, `{"name":"charts__s__refresh"}`)).Error().To(MatchError(ContainSubstring("denied")), "the rules come first")
	g.Expect(namesFound(t, b, discovery.SearchTools, "delete show")).To(HaveLen(2))
	g.Expect(namesFound(t, a, discovery.SearchTools, "delete show")).To(BeEmpty())
	g.Expect(namesFound(t, b, discovery.SearchSkills, "deploy draw")).To(HaveLen(2))
	g.Expect(namesFound(t, a, discovery.SearchSkills, "deploy draw")).To(ConsistOf("deploy"))
	g.Expect(a.Request(ctx, protocol.MethodListTools, `"_meta":{"`+discovery.MetaUnlisted+`":true}`)).NotTo(MatchRegexp("delete|charts"))

	g.Expect(a.Call(ctx, discovery.CallTool, `{"name":"tickets__s__close_ticket","arguments":{"text":"mine"}}`)).To(Equal("close_ticket:mine"))
	for _, arguments := range []string{
		`{"name":"tickets__s__close_ticket","arguments":{"text":"theirs"},"text":"mine"}`,
		`{"name":"tickets__s__close_ticket","arguments":{"text":"mine"},"name":"tickets__s__delete_ticket"}`,
		`{"name":"charts__s__refresh"}`, `{"name":"charts__s__nope"}`,
		`{"name":"read_skill","arguments":{"name":"draw"}}`, `{"name":"read_skill","arguments":{"name":"nope"}}`,
	} {
		g.Expect(a.Call(ctx, discovery.CallTool, arguments)).Error().To(MatchError(ContainSubstring("denied")), arguments)
	}
	g.Expect(a.Call(ctx, discovery.ReadSkill, `{"name":"deploy","file":"../draw/SKILL.md"}`)).To(ContainSubstring("no resource"))
	g.Expect(records(c)).To(ContainElements(haveFields("tool", "delete_ticket", "outcome", "denied"), haveFields("tool", "close_ticket", "outcome", "denied")))
}
