package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
)

func account(name string) []config.Subject {
	return []config.Subject{{Kind: config.ServiceAccount, Name: name}}
}

func tokenOf(c *gatewaytest.Catalog, account string) string {
	return c.AgentToken(gatewaytest.Namespace, account, time.Hour)
}

// installWhole installs a plugin that has one of everything, each of which holds "ID-content" or "ID-listed".
func installWhole(t testing.TB, c *gatewaytest.Catalog, id string) *mcp.Server {
	content, listed := id+"-content", id+"-listed"
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{
		Instructions: id + "-instructions",
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{content}}}, nil
		},
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	for _, name := range []string{"read", "write"} {
		server.AddTool(&mcp.Tool{
			Name: name, Description: id + "-" + name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "read"},
		}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return textResult(content), nil
		})
	}
	read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: content}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: listed, URI: id + "://all"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: listed, URITemplate: id + "://item/{n}"}, read)
	server.AddPrompt(&mcp.Prompt{Name: "greet", Description: listed}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: content, Messages: []*mcp.PromptMessage{}}, nil
	})
	c.Install(id, map[string]string{"skills/" + id + "-skill/SKILL.md": gatewaytest.Skill(id + "-skill")}, gatewaytest.NewBridge(t, server).Route("s"))
	NewWithT(t).Eventually(func() health.Report { return report(t, c) }).Should(And(HaveField("Servers", HaveEach(beReady())), HaveField("Plugins", HaveKey(id))))
	return server
}

// ask sends one request with a token, and returns the body of the answer or of the refusal that came first.
func ask(t testing.TB, token, url, method, params string) string {
	t.Helper()
	if method == http.MethodGet {
		return get(t, url, "Authorization", "Bearer "+token).Body
	}
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`
	opened := send(t, http.MethodPost, url, initialize, "Authorization", "Bearer "+token)
	if method == "initialize" || opened.Header.Get("Mcp-Session-Id") == "" {
		return opened.Body
	}
	return send(t, http.MethodPost, url, `{"jsonrpc":"2.0","id":2,"method":"`+method+`","params":`+params+`}`,
		"Authorization", "Bearer "+token, "Mcp-Session-Id", opened.Header.Get("Mcp-Session-Id"), "Accept", "application/json").Body
}

// need is what a caller must be granted for a request.
type need string

const (
	needPlugin, needServer, needWhole need = "plugin", "server", "whole"
	needRead, needWrite               need = "read", "write"
)

// probe is a request for something of the plugin "tickets". Its answer has the text proof if it is granted.
type probe struct {
	need                        need
	path, method, params, proof string
	// filtered says that a caller without the grant gets a shorter list, not a refusal.
	filtered bool
}

func ticketProbes() []probe {
	const all, content, listed, skill = catalog.PathMCP, "tickets-content", "tickets-listed", "skill://tickets/tickets-skill"
	own := catalog.ServerPath("tickets", "s")
	probes := []probe{
		{needPlugin, catalog.PathCatalog, "GET", "", "tickets", true},
		{needPlugin, catalog.PathFeed, "GET", "", "tickets", true},
		{needPlugin, catalog.PathSkills, "GET", "", "tickets", true},
		{needPlugin, catalog.PathPlugins, "GET", "", "tickets", true},
		{needRead, catalog.PathPlugins, "GET", "", "tickets-read", true},
		{needWrite, catalog.PathPlugins, "GET", "", "tickets-write", true},
		{needPlugin, catalog.FilesPath("tickets"), "GET", "", "SKILL.md", false},
		{needPlugin, catalog.FilePath("tickets", "skills/tickets-skill/SKILL.md"), "GET", "", "Steps of", false},
		{needPlugin, all, "skills/list", `{}`, "tickets", true},
		{needPlugin, all, "resources/list", `{}`, "tickets", true},
		{needPlugin, all, "skills/get", `{"uri":"` + skill + `/SKILL.md"}`, "Does tickets-skill", false},
		{needPlugin, all, "resources/directory/read", `{"uri":"` + skill + `"}`, "text/markdown", false},
		{needPlugin, all, "resources/read", `{"uri":"` + skill + `/SKILL.md"}`, "Steps of", false},
		{needPlugin, all, "resources/read", `{"uri":"skill://%74ickets%2ftickets-skill/SKILL.md"}`, "Steps of", false},
		{needPlugin, own, "initialize", "", "serverInfo", false},
		{needServer, all, "resources/read", `{"uri":"plugdock://tickets/s/tickets://all"}`, content, false},
		// The server knows neither, and says so.
		{needServer, own, "tasks/list", `{}`, "", false},
		{needWhole, own, "vendor/purge", `{}`, "", false},
	}
	for _, path := range []string{all, own} {
		prefix := map[string]string{all: "tickets__s__"}[path]
		probes = append(probes,
			probe{needServer, path, "initialize", "", "tickets-instructions", true},
			probe{needRead, path, "tools/list", `{}`, "tickets-read", true},
			probe{needWrite, path, "tools/list", `{}`, "tickets-write", true},
			probe{needRead, path, "tools/call", `{"name":"` + prefix + `read","arguments":{"project":"SUP"}}`, content, false},
			probe{needWrite, path, "tools/call", `{"name":"` + prefix + `write","arguments":{"project":"SUP"}}`, content, false},
			probe{needServer, path, "prompts/list", `{}`, listed, true},
			probe{needServer, path, "resources/list", `{}`, listed, true},
			probe{needServer, path, "resources/templates/list", `{}`, listed, true},
			probe{needServer, path, "prompts/get", `{"name":"` + prefix + `greet"}`, content, false},
			probe{needServer, path, "resources/read", `{"uri":"tickets://all"}`, content, false},
			probe{needServer, path, "resources/read", `{"uri":"tickets://item/7"}`, content, false},
			probe{needServer, path, "resources/subscribe", `{"uri":"tickets://all"}`, `"result"`, false},
			probe{needServer, path, "completion/complete", `{"ref":{"type":"ref/prompt","name":"` + prefix + `greet"},"argument":{"name":"a","value":""}}`, content, false},
			probe{needServer, path, "completion/complete", `{"ref":{"type":"ref/resource","uri":"tickets://item/{n}"},"argument":{"name":"n","value":""}}`, content, false},
		)
	}
	return probes
}

// expectGrants sends every probe. Each refusal must say why, and be in the audit record.
func expectGrants(t *testing.T, c *gatewaytest.Catalog, token string, granted ...need) {
	g := NewWithT(t)
	refusals := func() int { return strings.Count(c.Log(), `"outcome":"denied"`) }
	refused := Or(ContainSubstring("spec.access"), ContainSubstring("spec.tools"))
	for _, p := range ticketProbes() {
		before := refusals()
		answer, what := ask(t, token, c.URL+p.path, p.method, p.params), fmt.Sprint(p.path, " ", p.method, " ", p.params)
		switch {
		case slices.Contains(granted, p.need):
			g.Expect(answer).To(And(ContainSubstring("%s", p.proof), Not(refused)), what)
		case p.filtered:
			g.Expect(answer).NotTo(ContainSubstring("%s", p.proof), what)
		case strings.Contains(answer, " nothing") && refusals() == before:
			// The records of callers that no rule names are limited by the second.
			g.Expect(answer).To(refused, what)
			g.Eventually(func() int {
				ask(t, token, c.URL+p.path, p.method, p.params)
				return refusals()
			}).Should(Equal(before+1), what)
		default:
			g.Expect(answer).To(refused, what)
			g.Eventually(refusals).Should(Equal(before+1), what)
		}
	}
}

var needAll = []need{needPlugin, needServer, needWhole, needRead, needWrite}

func TestEveryCallerOnEveryMethodAndPath(t *testing.T) {
	t.Parallel()
	c := gatewaytest.New(t)
	installWhole(t, c, "tickets")
	installWhole(t, c, "notes")
	c.Input.Access = []config.AccessRule{
		{Subjects: account("everything")},
		{Subjects: account("by-plugin"), Plugins: []string{"tick*"}},
		{Subjects: account("other-plugin"), Plugins: []string{"notes"}},
		{Subjects: account("read-only"), ReadOnly: true},
		{Subjects: account("one-tool"), Allow: []string{"tickets__s__write"}},
		{Subjects: account("all-but-one"), Deny: []string{"*__write"}},
		{Subjects: account("whole-server"), Allow: []string{"tickets__s__*"}},
		{Subjects: account("other-server"), Allow: []string{"notes__*"}},
		{Subjects: account("denied-server"), Deny: []string{"tickets__*"}},
		{Subjects: account("conditional"), When: `arguments.project == "SUP"`},
		{Subjects: account("invalid"), When: `arguments.project ==`},
		{Subjects: account("two-rules"), ReadOnly: true, Plugins: []string{"tickets"}},
		{Subjects: account("two-rules"), Plugins: []string{"notes"}},
		{Subjects: []config.Subject{{Kind: config.ServiceAccount, Namespace: "team-b", Name: "guest"}, {Kind: config.Namespace, Name: "team-c"}}},
	}
	c.Apply()
	for name, test := range map[string]struct {
		token   string
		granted []need
	}{
		"everything":                   {granted: needAll},
		"by-plugin":                    {granted: needAll},
		"other-plugin":                 {},
		"read-only":                    {granted: []need{needPlugin, needServer, needRead}},
		"one-tool":                     {granted: []need{needPlugin, needServer, needWrite}},
		"all-but-one":                  {granted: []need{needPlugin, needServer, needRead}},
		"whole-server":                 {granted: needAll},
		"other-server":                 {granted: []need{needPlugin}},
		"denied-server":                {granted: []need{needPlugin}},
		"conditional":                  {granted: []need{needPlugin, needServer, needRead, needWrite}},
		"invalid":                      {},
		"two-rules":                    {granted: []need{needPlugin, needServer, needRead}},
		"unnamed":                      {},
		"guest":                        {},
		"a guest of its own namespace": {c.AgentToken("team-b", "guest", time.Hour), needAll},
		"a namesake elsewhere":         {c.AgentToken("team-b", "everything", time.Hour), nil},
		"of a named namespace":         {c.AgentToken("team-c", "any", time.Hour), needAll},
		"the catalog's token":          {gatewaytest.Token, nil},
		"an administrator":             {gatewaytest.AdminToken, needAll},
	} {
		if test.token == "" {
			test.token = tokenOf(c, name)
		}
		t.Run(name, func(t *testing.T) { expectGrants(t, c, test.token, test.granted...) })
	}
	NewWithT(t).Expect(c.Log()).To(And(
		MatchRegexp(`"tool":"write","outcome":"denied".*"caller":"system:serviceaccount:team-a:read-only","pod":"read-only-pod"`),
		MatchRegexp(`"tool":"write","outcome":"ok".*"caller":"system:catalog-admin"`)))

	for name, test := range map[string]struct {
		access  []config.AccessRule
		tools   config.ToolPolicy
		granted []need
	}{
		"no rules":                      {granted: needAll},
		"an empty list of rules":        {access: []config.AccessRule{}},
		"a rule for the token":          {access: []config.AccessRule{{Subjects: []config.Subject{{Kind: config.Token}}}}, granted: needAll},
		"spec.tools denies a plugin":    {tools: config.ToolPolicy{Deny: []string{"tickets__*"}}, granted: []need{needPlugin}},
		"spec.tools denies a server":    {tools: config.ToolPolicy{Deny: []string{"*__s__?*"}}, granted: []need{needPlugin}},
		"spec.tools allows another":     {tools: config.ToolPolicy{Allow: []string{"notes__*"}}, granted: []need{needPlugin}},
		"spec.tools denies single tool": {tools: config.ToolPolicy{Deny: []string{"tickets__s__w*"}}, granted: []need{needPlugin, needServer, needWhole, needRead}},
	} {
		c.Input.Access, c.Input.Tools = test.access, test.tools
		c.Apply()
		t.Run(name, func(t *testing.T) { expectGrants(t, c, gatewaytest.Token, test.granted...) })
	}
}

func TestHiddenPluginLooksLikeNone(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Input.Access = []config.AccessRule{{Subjects: account("a"), Plugins: []string{"notes"}}}
	c.Input.Progress = catalog.Progress{Arriving: []string{"tickets"}, Stuck: map[string][]string{"tickets": {"s"}}, Skipped: map[string]string{"tickets": "why"}}
	answers := func() (all []string) {
		for _, p := range ticketProbes() {
			all = append(all, ask(t, tokenOf(c, "a"), c.URL+p.path, p.method, p.params))
		}
		return all
	}
	installWhole(t, c, "notes")
	before := answers()
	installWhole(t, c, "tickets")
	g.Expect(answers()).To(Equal(before))
	g.Expect(ask(t, tokenOf(c, "a"), c.URL+catalog.PathFeed, "GET", "")).NotTo(ContainSubstring("tickets"))
}

func connectAs(t testing.TB, token, url string, options *mcp.ClientOptions) agent {
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token)}}
	session := must.Get(mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, options).Connect(t.Context(), transport, nil))
	t.Cleanup(func() { _ = session.Close() })
	return agent{session, t}
}

func TestChangedRulesReachOpenSessions(t *testing.T) {
	t.Parallel()
	for path, prefix := range map[string]string{catalog.PathMCP: "tickets__s__", catalog.ServerPath("tickets", "s"): ""} {
		g, c := NewWithT(t), gatewaytest.New(t)
		server := installWhole(t, c, "tickets")
		changes, updates := make(chan struct{}, 100), make(chan string, 1000)
		a := connectAs(t, tokenOf(c, "a"), c.URL+path, &mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
			ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) { updates <- r.Params.URI },
		})
		update := func(uri string) {
			must.Do(server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: uri}))
		}
		apply := func(rule config.AccessRule) {
			rule.Subjects = account("a")
			c.Input.Access = []config.AccessRule{rule}
			c.Apply()
			g.Eventually(changes).Should(Receive())
		}
		for _, uri := range []string{"tickets://item/secret", "tickets://all"} {
			g.Expect(a.Subscribe(t.Context(), &mcp.SubscribeParams{URI: uri})).To(Succeed())
		}
		g.Eventually(func() chan string { update("tickets://all"); return updates }).Should(Receive())

		apply(config.AccessRule{ReadOnly: true})
		g.Expect(a.tools()).To(ConsistOf(prefix + "read"))
		g.Expect(a.call(prefix+"write", "")).Error().To(MatchError(ContainSubstring("denied to system:serviceaccount:team-a:a by spec.access")))

		apply(config.AccessRule{Deny: []string{"*"}})
		g.Expect(a.tools()).To(BeEmpty())
		update("tickets://item/secret")
		g.Consistently(updates, "300ms").ShouldNot(Receive(Equal("tickets://item/secret")))

		apply(config.AccessRule{})
		g.Expect(a.call(prefix+"write", "")).To(Equal("tickets-content"))
		g.Eventually(func() chan string { update("tickets://item/secret"); return updates }).Should(Receive(Equal("tickets://item/secret")))
	}
}

func TestTaskIsClosedWithItsServer(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), serving(t, scriptedPod(t).Route("api"))
	a := agentOf(t, c, "a", rawclient.Client{})
	task := taskParams(beginTask(t, a, "the result"))
	c.Input.Access = []config.AccessRule{{Subjects: account("a"), Deny: []string{"p__api__*"}}}
	c.Apply()
	for _, method := range []string{"tasks/get", "tasks/result", "tasks/cancel", "tasks/update"} {
		g.Expect(a.Request(t.Context(), method, task)).Error().To(MatchError(ContainSubstring("spec.access")), method)
	}
	c.Input.Access[0].Deny = []string{"p__api__mirror"}
	c.Apply()
	g.Expect(a.Request(t.Context(), "tasks/result", task)).To(ContainSubstring("the result"))
}

func TestHeldCallMeetsTheRulesOfItsSending(t *testing.T) {
	t.Parallel()
	g, c, bridge := NewWithT(t), gatewaytest.New(t), gatewaytest.NewBridge(t, newServer("echo"))
	c.Install("p", nil, bridge.Route("s"))
	a := connectAs(t, tokenOf(c, "a"), c.URL+catalog.PathMCP, nil)
	g.Expect(a.call("p__s__echo", "")).To(Equal("echo:"))

	bridge.Refuse(true)
	outcome := make(chan error, 1)
	go func() { _, err := a.call("p__s__echo", ""); outcome <- err }()
	g.Eventually(bridge.Refused).ShouldNot(BeZero())
	c.Input.Access = []config.AccessRule{{Subjects: account("a"), ReadOnly: true}}
	c.Apply()
	g.Eventually(outcome).Should(Receive(MatchError(ContainSubstring("spec.access"))))
}

func TestConditionsAndRateLimits(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	installWhole(t, c, "tickets")
	c.Input.Access = []config.AccessRule{{
		Subjects: []config.Subject{{Kind: config.Namespace, Name: gatewaytest.Namespace}}, When: `!has(arguments.project) || arguments.project == "SUP"`,
		RateLimit: config.RateLimit{Calls: 2, Per: time.Hour},
	}}
	c.Apply()
	call := func(by, params string) string {
		return ask(t, tokenOf(c, by), c.URL+catalog.PathMCP, "tools/call", `{"name":"tickets__s__write",`+params+`}`)
	}
	for params, why := range map[string]string{
		`"arguments":{"project":"PAY"}`:                               `must meet the condition`,
		`"arguments":{"project":"PAY","project":"SUP"}`:               "a key twice",
		`"arguments":{"Project":"PAY"}`:                               "another spelling",
		`"Arguments":{"project":"PAY"}`:                               "in that spelling",
		`"arguments":{"project":"PAY"},"arguments":{"project":"SUP"}`: "at most once",
		`"arguments":{},"NAME":"read"`:                                `"name"`,
	} {
		g.Expect(jsonrpc.ParseObject([]byte(call("a", params))).Object("error").Text("message")).To(ContainSubstring(why), params)
	}

	// Neither those refusals nor lists have counted.
	const granted = `"arguments":{"project":"SUP"}`
	g.Expect(ask(t, tokenOf(c, "a"), c.URL+catalog.PathMCP, "tools/list", `{}`)).To(ContainSubstring("tickets-write"))
	g.Expect([]string{call("a", granted), call("a", granted)}).To(HaveEach(ContainSubstring("tickets-content")))
	limited := ContainSubstring("rate limit of 2 calls in 1h")
	g.Expect(call("a", granted)).To(limited)
	g.Expect(ask(t, tokenOf(c, "a"), c.URL+catalog.ServerPath("tickets", "s"), "resources/read", `{"uri":"tickets://all"}`)).To(limited)
	g.Expect(call("b", granted)).To(ContainSubstring("tickets-content"))

	c.Input.Access = append([]config.AccessRule{{Subjects: account("new")}}, c.Input.Access...)
	c.Apply()
	g.Expect(call("a", granted)).To(limited)
	g.Expect(c.Log()).To(And(ContainSubstring(`"outcome":"limited"`), Not(ContainSubstring("PAY"))))
}

func TestRateLimitHoldsWhileAPodDrains(t *testing.T) {
	t.Parallel()
	g, c, pod := NewWithT(t), gatewaytest.New(t), newPod(t, newServer("echo"), "a")
	c.Input.Access = []config.AccessRule{{Subjects: account("a"), RateLimit: config.RateLimit{Calls: 1, Per: time.Hour}}}
	c.Install("p", nil, pod.Route("s"))
	a := connectAs(t, tokenOf(c, "a"), c.URL+catalog.ServerPath("p", "s"), nil)
	g.Expect(a.call("echo", "")).To(Equal("echo:"))
	pod.Report(reasons.Updating)
	g.Eventually(stateOf(t, c)).Should(failWith(reasons.Updating))

	outcome := make(chan error, 1)
	go func() {
		_, err := a.CallTool(t.Context(), &mcp.CallToolParams{Name: "echo", InputResponses: mcp.InputResponseMap{"x": &mcp.ElicitResult{Action: "accept"}}})
		outcome <- err
	}()
	g.Consistently(outcome, "300ms").ShouldNot(Receive())
	pod.Report("")
	g.Eventually(outcome).Should(Receive(MatchError(ContainSubstring("rate limit"))))
}
