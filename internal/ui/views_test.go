package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/cli/diff"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/trail"
	"github.com/plugdock/plugdock/internal/gateway/auth"
	"github.com/plugdock/plugdock/internal/health"
)

const inNamespace = " --namespace " + namespace

func TestProblemsComeFirstWithTheirNextSteps(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	for i := range 120 {
		f.add(fmt.Sprintf("fine-%03d", i))
	}
	fail(f.add("gone"), reasons.RefNotFound, "There is no branch main")
	remote := f.add("remote")
	fail(remote, reasons.Unreachable, `Server "api": it does not answer`)
	remote.Status.Servers = []v1alpha1.ServerStatus{{Name: "api", Type: "streamable-http", Reason: reasons.Unreachable, Message: "it does not answer"}}
	f.sets = []inventory.Set{{Namespace: namespace, Name: "team", State: inventory.Failing, Reason: reasons.InvalidIndex, Message: "It is not JSON"}}
	list := open(New(f), "")

	g.Expect(list.texts(".name")).To(SatisfyAll(HaveLen(50), WithTransform(func(all []string) []string { return all[:3] }, Equal([]string{"gone", "remote", "fine-000"}))))
	g.Expect(list.texts(".problem")).To(HaveExactElements(
		ContainSubstring("It is not JSON"),
		SatisfyAll(ContainSubstring("no branch main"), ContainSubstring("plugdock reconcile gone"+inNamespace)),
		SatisfyAll(ContainSubstring("Check the server's URL"), Not(ContainSubstring("pod")))))
	g.Expect(list.follow("With problems 2").texts(".name")).To(Equal([]string{"gone", "remote"}))

	returned := list.follow("Next").follow("Next").follow("fine-119").follow("← Plugins")
	g.Expect(returned.text("#pager")).To(ContainSubstring("101–122 of 122"))
}

func TestWhatAgentsReallyGet(t *testing.T) {
	g := NewWithT(t)
	f := newFixture(t, v1alpha1.AgentCatalogSpec{
		Selector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "private", Operator: metav1.LabelSelectorOpDoesNotExist}}},
		Tools:    v1alpha1.ToolPolicy{Deny: []string{"*__erase"}},
		Access: []v1alpha1.AccessRule{
			{Subjects: []v1alpha1.Subject{{Kind: v1alpha1.SubjectServiceAccount, Name: "support"}}, Plugins: []string{"notes", "second"},
				Tools: v1alpha1.AccessTools{Deny: []string{"*__write"}}, When: `arguments.project == "SUP"`},
			{Subjects: []v1alpha1.Subject{{Kind: v1alpha1.SubjectToken}}, Plugins: []string{"second"}},
		},
	})
	f.install("notes", skills("review"), tool("look", ""), tool("write", ""), tool("erase", ""))
	f.install("second", skills("review", "deploy"))
	f.install("ungranted", skills("secret"))
	lonely := f.add("lonely")
	lonely.Labels, lonely.Status.Skills = map[string]string{"private": ""}, []v1alpha1.SkillStatus{{Name: "alone"}}
	lonely.Status.Conditions = append(lonely.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionPublished, Status: metav1.ConditionTrue, Reason: reasons.NotSelected})
	list := open(New(f), "")

	g.Expect(list.texts("#plugins li")).To(HaveExactElements(
		`ungranted Not offered 0 of 1 skill No rule in spec.access of catalog "default" grants the plugin.`,
		"lonely Not offered 0 of 1 skill No catalog selects the plugin.",
		SatisfyAll(HavePrefix("notes Partly offered 1 skill 1 of 3 tools"), ContainSubstring("1 tool: Denied by spec.tools.deny"), ContainSubstring("grants the tool")),
		SatisfyAll(HavePrefix("second Partly offered 1 of 2 skills Skill review: Shadowed"), ContainSubstring(`belongs to plugin "notes"`))))
	g.Expect(list.follow("lonely").text("#reach")).To(ContainSubstring("spec.selector"))
	g.Expect(list.follow("notes").follow("Tools 3").texts("#items .line")).To(ConsistOf("notes__s__look", "notes__s__write Not offered", "notes__s__erase Not offered"))

	catalog := open(list.server, "?view=catalogs").follow("default")
	g.Expect(catalog.texts("tbody tr")).To(ContainElements(namespace+"/support 2 2 1", "token 1 1 0"))
	g.Expect(catalog.follow("support").texts("tbody tr")).To(ContainElement(`notes__s__look tool spec.access[0] · when arguments.project == "SUP"`))
	g.Expect(catalog.follow("Its plugins").texts(".name")).To(ConsistOf("notes", "second", "ungranted"))
}

func TestAToolAndASkillAreShownWhole(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	f.install("notes", map[string]string{
		"skills/review/SKILL.md":   "---\nname: review\ndescription: Reviews.\n---\n# Steps\n\n1. Read *all* of it.\n",
		"skills/review/check.sh":   "#!/bin/sh\necho <ok>\n",
		"skills/review/logo.png":   "\x89PNG\x00",
		"skills/reviewer/SKILL.md": "---\nname: reviewer\ndescription: Another.\n---\n",
	}, &mcp.Tool{Name: "find", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}, InputSchema: json.RawMessage(`{"type": "object", "required": ["text"],
		"properties": {"text": {"type": "string", "description": "What to find"}, "by": {"enum": ["name", "age"], "default": "name"},
			"nodes": {"type": "array", "items": {"$ref": "#/$defs/node"}}}, "$defs": {"node": {"type": "object", "properties": {"id": {"type": ["string", "null"]}}}}}`)})
	plugin := open(New(f), "").follow("notes")

	find := plugin.follow("Tools").follow("find")
	g.Expect(find.texts("tbody tr")).To(HaveExactElements(
		"text required string What to find", `by any one of ["name","age"] · default "name"`, "nodes array of object", "nodes[].id string or null",
		"namespace:"+namespace+" default default", "token default default"))
	g.Expect(find.texts(".facts div")).To(ContainElement("readOnlyHint true"))
	g.Expect(find.text(".action code")).To(Equal("plugdock call notes__s__find --arg text=VALUE" + inNamespace))

	review := plugin.follow("Skills").follow("review")
	g.Expect(review.texts("#files a")).To(ConsistOf("SKILL.md", "check.sh", "logo.png"))
	g.Expect([]string{review.text(".markdown h3"), review.text(".markdown li em")}).To(Equal([]string{"Steps", "all"}))
	g.Expect(review.follow("check.sh").text("#file")).To(Equal("#!/bin/sh echo <ok>"))
	g.Expect(review.follow("logo.png").text("#file")).To(Equal("This file is not text."))
}

func TestToolsThatNoGatewayListsComeFromTheRevision(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{Tools: v1alpha1.ToolPolicy{Deny: []string{"*__erase"}}})
	plugin := f.install("files", nil)
	plugin.Spec.Runtime.Scope = v1alpha1.ScopeAgentPod
	plugin.Status.Servers = []v1alpha1.ServerStatus{{Name: "s", Type: "stdio", Ready: true, ToolCount: 2}}
	f.recorded = map[string][]health.Tool{"s": {
		health.NewTool(json.RawMessage(`{"name": "look", "inputSchema": {"properties": {"path": {"type": "string"}}}}`)), {Name: "erase"},
	}}
	overview := open(New(f), "").follow("files")

	g.Expect(overview.text("#reach")).To(SatisfyAll(HavePrefix("up to 2 tools"), ContainSubstring(v1alpha1.AnnotationLocalPlugins)))
	tools := overview.follow("Tools")
	g.Expect(tools.texts("#items .line")).To(Equal([]string{"files__s__look", "files__s__erase Not offered"}))
	g.Expect(tools.follow("look").texts("tbody tr")).To(ContainElements("path string", HavePrefix("token")))
	g.Expect(tools.follow("erase").text(".empty")).To(ContainSubstring("not known"))
	g.Expect(open(New(f), "?q=look").follow("files__s__look").text("#item")).To(Equal("files__s__look"))

	asAdministrator, err := f.Overview(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	asAdministrator.Catalogs[0].Served[0].Servers = []inventory.GatewayServer{{Name: "s", Ready: true, Tools: []inventory.Tool{{Name: "files__s__look", OwnName: "look"}}}}
	server := New(fixed{f, asAdministrator})
	g.Expect(open(server, "?q=look").follow("files__s__look").texts("tbody tr")).To(ContainElement("path string"))
	g.Expect(open(server, "?q=erase").texts(".hits code")).To(ConsistOf("files__s__erase"))
}

func TestSearchMatchesWordsAndMarksThem(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	many := []*mcp.Tool{tool("read_graph", "")}
	for i := range 70 {
		many = append(many, tool(fmt.Sprint("other_", i), "Does something."))
	}
	f.install("memory", nil, many...)
	f.install("docs", skills("graph", "read"))
	server := New(f)

	found := open(server, "?q=GRAPH+read")
	g.Expect(found.texts("#plugins .name")).To(Equal([]string{"memory"}))
	g.Expect(found.texts(".hits mark")).To(Equal([]string{"read", "graph"}))
	g.Expect(found.follow("read_graph").text("#item")).To(Equal("memory__s__read_graph"))
	g.Expect(found.follow("memory").follow("Tools").texts("#items .name")).To(Equal([]string{"memory__s__read_graph"}))
	g.Expect(found.follow("memory").follow("← Plugins").texts("#plugins .name")).To(Equal([]string{"memory"}))
	g.Expect(open(server, "?q=stdio").texts(".hits li")).To(ConsistOf(HavePrefix("server s stdio")))
	g.Expect(open(server, "?q=docs+read").texts(".hits li")).To(ConsistOf(HavePrefix("skill read")))
	g.Expect(open(server, "?q=%28%5B%FF").text(".empty")).To(HavePrefix("Nothing matches"))
}

func TestAnAddressOfNothingSaysSo(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	f.install("notes", skills("review"), tool("look", ""))
	server, notes := New(f), "?plugin="+namespace+"/notes"
	for address, noun := range map[string]string{
		"?plugin=x": "plugin", "?view=x": "view", "?catalog=x": "catalog", "?view=catalogs&catalog=x": "catalog", "?view=calls&catalog=x": "catalog",
		notes + "&view=x": "view", notes + "&view=tools&item=x": "tool", notes + "&view=skills&item=x": "skill", notes + "&view=history&item=x": "revision",
		notes + "&view=skills&item=review&file=x": "file", notes + "&view=logs&item=x": "stdio server", notes + "&view=logs&instance=x": "instance",
	} {
		page := open(server, address)
		g.Expect(page.text(".empty")).To(Equal("There is no "+noun+" x here."), address)
		g.Expect(page.status).To(Equal(http.StatusNotFound), address)
	}
}

func TestHistoryShowsWhatAHeldUpdateChanges(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	plugin := f.install("notes", nil)
	fail(plugin, reasons.ApprovalRequired, "A tool has changed")
	plugin.Status.History = append(plugin.Status.History,
		v1alpha1.Revision{Name: "second", State: v1alpha1.RevisionHeld, Reason: reasons.ApprovalRequired}, v1alpha1.Revision{Name: "old", State: v1alpha1.RevisionSuperseded})
	f.report.Tools = []diff.Change{{Name: "s/look", Kind: diff.Changed, Diff: "--- first\n+++ second\n@@ -1 +1 @@\n-Looks.\n+Sends <all>.\n"}}
	list := open(New(f), "")

	g.Expect(list.text("#plugins .badge")).To(Equal("Update held"))
	history := list.follow("notes").follow("See what the update changes")
	g.Expect([]string{history.text("del"), history.text("ins")}).To(Equal([]string{"-Looks.", "+Sends <all>."}))
	g.Expect(history.text(".action code")).To(Equal("plugdock approve notes second" + inNamespace))
	g.Expect(history.follow("old").text(".action code")).To(Equal("plugdock rollback notes old" + inNamespace))
}

func TestHistoryOffersNoApprovalOfWhatAPolicyRefuses(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	plugin := f.install("notes", nil)
	fail(plugin, reasons.PolicyViolated, "Revision second is refused")
	plugin.Status.History = append(plugin.Status.History, v1alpha1.Revision{Name: "second", State: v1alpha1.RevisionHeld, Reason: reasons.PolicyViolated})
	history := open(New(f), "").follow("notes").follow("See what the update changes")

	g.Expect(history.texts("tbody tr")).To(ContainElement(HavePrefix("second Held")))
	g.Expect(history.texts(".action code")).To(BeEmpty())
}

func TestInstancesVariablesAndRefusedHosts(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	plugin := f.install("notes", nil, tool("look", ""))
	plugin.Spec.Runtime.Scope, plugin.Status.Idle = v1alpha1.ScopePerAgent, true
	plugin.Status.Instances = []v1alpha1.InstanceStatus{
		{Name: "a1", Caller: auth.AgentName("team-b", "idle"), State: v1alpha1.InstanceIdle},
		{Name: "b2", Caller: auth.AgentName("team-b", "broken"), State: v1alpha1.InstanceFailed, Reason: reasons.OutOfMemory, Message: "Killed"},
	}
	plugin.Status.Variables = []v1alpha1.VariableStatus{{Name: "API_TOKEN", Required: true, Secret: true}, {Name: "REGION", Supplied: true}}
	plugin.Status.RefusedHosts = []v1alpha1.RefusedHost{{Name: "api.example.com", Port: 443, Reason: reasons.NotListed}}
	overview := open(New(f), "?filter=problems").follow("notes")

	g.Expect(overview.text(".problem")).To(SatisfyAll(HavePrefix("OutOfMemory instance of team-b/broken"), ContainSubstring("limits.memory")))
	g.Expect(overview.texts("tbody tr")).To(ContainElements("API_TOKEN secret Missing", "REGION Supplied", HavePrefix("api.example.com 443")))
	g.Expect(overview.texts(".action code")).To(ContainElements(
		"kubectl create secret generic notes-values --from-literal API_TOKEN=VALUE"+inNamespace, MatchRegexp("hosts: .*api.example.com")))
	instances := overview.follow("Instances")
	g.Expect(instances.texts("tbody tr")).To(HaveExactElements(HavePrefix("team-b/broken Failed"), HavePrefix("team-b/idle Idle")))
	g.Expect(instances.follow("Logs").text("#log")).To(Equal(`log of s in "b2"`))
}

func TestCallsAreSummedByAgentAndPlotted(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	f.install("notes", nil)
	add := func(age time.Duration, agent, plugin, method, outcome string) {
		f.records = append(f.records, trail.Record{Time: time.Now().Add(-age), Caller: auth.AgentName("team-b", agent), Plugin: plugin, Method: method, Tool: "look", Outcome: outcome})
	}
	add(2*time.Hour, "early", "notes", "tools/call", "ok")
	add(30*time.Minute, "support", "notes", "tools/call", "ok")
	add(20*time.Minute, "support", "notes", "tools/call", "denied")
	add(15*time.Minute, "support", "notes", "GET", "ok")
	add(-time.Hour, "ahead", "other", "tools/call", "tool_error")
	calls := open(New(f), "?view=calls")

	g.Expect(calls.texts(".key")).To(Equal([]string{"1 succeeded", "1 failed", "1 refused"}))
	g.Expect(calls.find("#plot rect")).To(HaveLen(3))
	g.Expect(calls.texts("tbody tr")).To(ContainElements(HavePrefix("team-b/support 2 0 1 "), HavePrefix("team-b/ahead 1 1 0 ")))
	g.Expect(calls.follow("24 hours").texts(".name")).To(Equal([]string{"team-b/ahead", "team-b/early", "team-b/support"}))
	g.Expect(calls.follow("refused").texts("tbody .badge")).To(Equal([]string{"denied"}))
	g.Expect(calls.follow("support").text(".action code")).To(Equal("plugdock audit --since 1h --caller team-b/support" + inNamespace))
	g.Expect(open(calls.server, "").follow("notes").follow("Calls").texts(".name")).To(Equal([]string{"team-b/support"}))
}

// crawl opens every address that the page links to.
func crawl(server *Server) (pages []document) {
	seen := map[string]bool{"./": true}
	for queue := []string{"./"}; len(queue) > 0; queue = queue[1:] {
		page := open(server, queue[0])
		pages = append(pages, page)
		for _, link := range page.find("a") {
			if address := attribute(link, "href"); !seen[address] {
				queue, seen[address] = append(queue, address), true
			}
		}
	}
	return pages
}

func TestPluginTextStaysTextInEveryView(t *testing.T) {
	const markup = `"'><iframe src=x></pre></title>` + "\u202e"
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	quoted, _ := json.Marshal(markup)
	plugin := f.install("notes", map[string]string{
		"skills/review/SKILL.md": fmt.Sprintf("---\nname: review\ndescription: %s\n---\n%s\n\n<iframe>\n\n[a](x) ![b](x) <https://example.com>", quoted, markup),
	}, &mcp.Tool{Name: "look", Title: markup, Description: markup, InputSchema: json.RawMessage(fmt.Sprintf(`{"type": "object", "required": [%s], "properties": {%[1]s: {"description": %[1]s}}}`, quoted))})
	fail(plugin, reasons.Exited, markup)
	status := &plugin.Status
	status.Manifest = &v1alpha1.Manifest{Version: markup, Description: markup}
	status.Servers = append(status.Servers, v1alpha1.ServerStatus{Name: markup, Type: "stdio", Reason: reasons.Exited, Message: markup})
	status.Diagnostics = []v1alpha1.Diagnostic{{Name: markup, Path: markup, Message: markup}}
	status.Variables = []v1alpha1.VariableStatus{{Name: markup, Required: true, Description: markup}}
	status.RefusedHosts = []v1alpha1.RefusedHost{{Name: markup}}
	status.Instances = []v1alpha1.InstanceStatus{{Name: "a", Caller: markup, State: v1alpha1.InstanceFailed, Reason: reasons.Exited, Message: markup}}
	status.History = append(status.History, v1alpha1.Revision{Name: "second", State: v1alpha1.RevisionHeld, SourceRevision: markup})
	f.log, f.records = []string{markup}, []trail.Record{{Time: time.Now(), Caller: markup, Plugin: "notes", Tool: markup, Pod: markup}}
	f.report = diff.Report{Files: []diff.Change{{Name: markup, Note: markup, Diff: "\n\n+" + markup}}, Notes: []string{markup}}

	pages := crawl(New(f))
	g.Expect(len(pages)).To(BeNumerically(">", 20))
	for _, page := range pages {
		g.Expect(page.status).To(Equal(http.StatusOK), page.text("main"))
		g.Expect(append(append(page.find("iframe"), page.find("main img")...), page.find(".markdown a")...)).To(BeEmpty())
		g.Expect(page.text("html")).NotTo(ContainSubstring("\u202e"))
	}
}

func TestOutsideAClusterItsViewsAreAbsent(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	f.install("notes", skills("review"), tool("look", ""))
	overview, err := f.Overview(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	plugin, catalog := &overview.Plugins[0], &overview.Catalogs[0]
	plugin.Resource, plugin.Namespace, plugin.Serving, catalog.Resource, catalog.Namespace = nil, "", "", nil, ""
	plugin.State, plugin.Reason = inventory.Failing, reasons.Exited
	server := New(struct{ Source }{fixed{f, overview}})

	g.Expect(open(server, "").follow("notes").texts("#tabs a")).To(Equal([]string{"Overview", "Skills 1", "Tools 1", "Logs", "Calls"}))
	g.Expect(open(server, "?view=catalogs").status).To(Equal(http.StatusNotFound))
	for _, page := range crawl(server) {
		g.Expect(page.status).To(Equal(http.StatusOK))
		g.Expect(page.text("body")).NotTo(MatchRegexp("kubectl|plugdock |Catalogs|Not offered"))
	}
}

func TestOutsideAClusterNothingSpeaksOfCatalogsOrIsSaidTwice(t *testing.T) {
	g, f := NewWithT(t), newFixture(t, v1alpha1.AgentCatalogSpec{})
	f.install("notes", skills("review"))
	f.install("second", skills("review"))
	fail(f.add("rejected"), reasons.PluginRejected, "It has no name")
	overview, err := f.Overview(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	overview.Catalogs[0].Resource, overview.Notes = nil, []string{"One is left out.", "Two is left out."}
	for i := range overview.Plugins {
		overview.Plugins[i].Resource = nil
	}
	server := New(struct{ Source }{fixed{f, overview}})

	list := open(server, "")
	g.Expect(list.text("#notes")).To(Equal("One is left out. 1 more note Two is left out."))
	g.Expect(list.texts(".why")).To(ContainElement(HaveSuffix(`plugin "notes", which had it first; rename one of the two.`)))
	for _, page := range crawl(server) {
		g.Expect(page.text("main")).NotTo(MatchRegexp("(?i)catalog"))
	}
}
