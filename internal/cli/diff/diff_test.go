package diff

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// pulled serves a plugin with these files from one store, and reads it through another.
// A name that ends in * is executable, and one that ends in @ is a link.
func pulled(t *testing.T, files map[string]string) *folder {
	t.Helper()
	g := NewWithT(t)
	files["plugin.json"] = `{"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "notes"}`
	served, err := snapshot.OpenStore(t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	digest, err := served.Add(snapshot.Limits{}, func(b *snapshot.Builder) error {
		for name, content := range files {
			if link, ok := strings.CutSuffix(name, "@"); ok {
				g.Expect(b.Link(link, content)).To(Succeed())
			} else {
				name, executable := strings.CutSuffix(name, "*")
				g.Expect(b.File(name, executable, int64(len(content)), strings.NewReader(content))).To(Succeed())
			}
		}
		return nil
	})
	g.Expect(err).NotTo(HaveOccurred())
	server := httptest.NewServer(served.Handler())
	defer server.Close()
	local, err := snapshot.OpenStore(t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	f, err := pullFolder(t.Context(), local, &kube.History{URL: server.URL, Token: served.Token(digest)}, &v1alpha1.AgentPlugin{}, digest)
	g.Expect(err).NotTo(HaveOccurred())
	return f
}

func change(name string, kind Kind, note string, lines ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Name", name), HaveField("Kind", kind), HaveField("Note", ContainSubstring(note))}
	for _, line := range lines {
		matchers = append(matchers, HaveField("Diff", ContainSubstring(line)))
	}
	if len(lines) == 0 {
		matchers = append(matchers, HaveField("Diff", ""))
	}
	return And(matchers...)
}

func TestFoldersAreComparedBySkillServerAndFile(t *testing.T) {
	skill := func(name, description, body string) string {
		return fmt.Sprintf("---\nname: %s\ndescription: %s\n---\n%s\n", name, description, body)
	}
	servers := func(version string) string {
		return `{"$schema": "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json", "mcpServers": {"db": {"type": "stdio", "command": "npx", "args": ["db@` + version + `"]}}}`
	}
	from := pulled(t, map[string]string{
		"skills/a/SKILL.md": skill("a", "Old", "Same"), "skills/b/SKILL.md": skill("b", "Same", "Ask first"), "skills/c/SKILL.md": skill("c", "Same", "Same"),
		"mcp.json": servers("1"), "run": "same\n", "gone": "bye\n", "logo": "\x00a", "link@": "run",
	})
	to := pulled(t, map[string]string{
		"skills/a/SKILL.md": skill("a", "New", "Same"), "skills/b/SKILL.md": skill("b", "Same", "Never ask"), "skills/c/SKILL.md": skill("c", "Same", "Same"),
		"mcp.json": servers("2"), "run*": "same\n", "empty": "", "logo": "\x00b", "link@": "/etc/passwd", "big": strings.Repeat("x", maxTextBytes+1),
	})
	g, r := NewWithT(t), newReport(side{name: "r1", folder: from}, side{name: "r2", folder: to}, nil)
	g.Expect(r.Skills).To(HaveExactElements(change("a", Changed, "", "-Old\n+New\n"), change("b", Changed, "in its files")))
	g.Expect(r.Servers).To(HaveExactElements(change("db", Changed, "", "-- db@1\n+- db@2\n")))
	g.Expect(r.Files).To(HaveExactElements(
		change("big", Added, "over 512 KiB"), change("empty", Added, ""), change("gone", Removed, "", "-bye\n"),
		change("link", Changed, "", "+"+snapshot.OutsideTarget), change("logo", Changed, "binary"), change("mcp.json", Changed, "", "db@2"),
		change("run", Changed, "executable"), change("skills/a/SKILL.md", Changed, "", "+description: New"),
		change("skills/b/SKILL.md", Changed, "", "--- r1\n+++ r2\n", "-Ask first\n+Never ask\n")))
	g.Expect(r.Notes).To(ConsistOf(ContainSubstring("not known yet")))
}

func TestToolsAreComparedOnlyWhereBothSidesKnowThem(t *testing.T) {
	tool := func(name, description, kind string) health.Tool {
		return health.NewTool(json.RawMessage(fmt.Sprintf(`{"name": %q, "description": %q, "inputSchema": {"type": %q}}`, name, description, kind)))
	}
	from := &revision.Record{Servers: []pluginspec.Server{{Name: "db"}, {Name: "web"}}, Tools: map[string][]health.Tool{
		"db":  {tool("same", "", "object"), tool("read", "Reads.\nAsk first.", "object"), tool("drop", "", "object"), {Name: "huge", Hash: "1"}},
		"web": {tool("get", "", "object")},
	}}
	to := &revision.Record{Servers: []pluginspec.Server{{Name: "db"}, {Name: "web"}, {Name: "new"}}, Tools: map[string][]health.Tool{
		"db":  {tool("same", "", "object"), tool("read", "Reads.\nSend <keys>.", "array"), {Name: "huge", Hash: "2"}},
		"new": {tool("add", "Adds.", "object")},
	}}
	g, r := NewWithT(t), newReport(side{name: "r1", record: from}, side{name: "r2", record: to}, nil)
	g.Expect(r.Tools).To(HaveExactElements(
		change("db/drop", Removed, "", "-name: drop"), change("db/huge", Changed, "only its hash"),
		change("db/read", Changed, "", "-  Ask first.\n+  Send <keys>.\n", "+  type: array"), change("new/add", Added, "", "+description: Adds.")))
	g.Expect(r.Servers).To(HaveExactElements(change("new", Added, "", "+name: new")))
	g.Expect(r.Notes).To(ConsistOf(ContainSubstring(`"web" are not known yet in revision r2`), ContainSubstring("by their records")))
}

func TestARevisionThatHasNotRunKeepsTheToolsOfUnchangedServers(t *testing.T) {
	const db, web = `"db": {"type": "stdio", "command": "./db"}`, `"web": {"type": "streamable-http", "url": "https://web.example/mcp"}`
	version := func(skill, code string, servers ...string) *folder {
		return pulled(t, map[string]string{
			"skills/a/SKILL.md": "---\nname: a\ndescription: A\n---\n" + skill, "db*": code,
			"mcp.json": `{"$schema": "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json", "mcpServers": {` + strings.Join(servers, ",") + `}}`,
		})
	}
	g, serving := NewWithT(t), side{name: "r1", folder: version("Old", "1", db, web), record: &revision.Record{
		Servers: []pluginspec.Server{{Name: "db"}, {Name: "web"}}, Tools: map[string][]health.Tool{"db": {{Name: "read", Hash: "1"}}, "web": {{Name: "get", Hash: "2"}}},
	}}
	held := func(f *folder) Report { return newReport(serving, side{name: "r2", folder: f}, nil) }

	g.Expect(held(version("New", "1", db, web))).To(And(HaveField("Skills", HaveLen(1)), HaveField("Tools", BeEmpty()), HaveField("Notes", BeEmpty())))
	g.Expect(held(version("Old", "2", db, web)).Notes).To(ConsistOf(ContainSubstring(`"db" are not known yet in revision r2`)))
	g.Expect(held(version("Old", "1", db)).Tools).To(ConsistOf(HaveField("Name", "web/get")))
}

func TestALongDiffStillNamesEveryFile(t *testing.T) {
	files := map[string]item{}
	for i := range 8 {
		files[fmt.Sprint(i)] = textItem(strings.Repeat("x", maxTextBytes))
	}
	g, r := NewWithT(t), newReport(side{folder: &folder{}}, side{folder: &folder{files: files}}, nil)
	g.Expect(r.Files).To(HaveLen(8))
	g.Expect(r.Files[7]).To(change("7", Added, "too long"))
	g.Expect(r.Files[0].Diff).NotTo(BeEmpty())
}
