package gateway_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/files"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/test/must"
)

func skills(names ...string) map[string]string {
	content := map[string]string{}
	for _, name := range names {
		content["skills/"+name+"/SKILL.md"] = gatewaytest.Skill(name)
	}
	return content
}

// awaitFiles waits until the gateway says that it serves every plugin.
func awaitFiles(t testing.TB, c *gatewaytest.Catalog) {
	t.Helper()
	want := map[string]string{}
	for _, plugin := range c.Input.Plugins {
		want[plugin.ID] = plugin.Revision
	}
	NewWithT(t).Eventually(func() map[string]string { return report(t, c).Plugins }).Should(Equal(want))
}

func TestEveryPathNeedsAValidToken(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Install("p", skills("a"), gatewaytest.NewBridge(t, newServer("t")).Route("s"))
	c.Input.RetiredTokens = []config.RetiredToken{
		{Token: "in-grace", Expires: time.Now().Add(time.Hour)}, {Token: "expired", Expires: time.Now().Add(-time.Second)},
	}
	c.Apply()
	for _, path := range []string{
		"/mcp", "/plugins/p/servers/s/mcp", "/catalog.json", "/skills.md", "/agents/plugins", "/plugins/p/files", "/plugins/p/files/skills/a/SKILL.md",
	} {
		for _, header := range []string{"", "Bearer ", "Bearer expired", "Bearer " + gatewaytest.StatusToken, "Basic " + gatewaytest.Token} {
			g.Expect(get(t, c.URL+path, "Authorization", header).Status).To(Equal(http.StatusUnauthorized), "%s with %q", path, header)
		}
		for _, header := range []string{"bearer " + gatewaytest.Token, "Bearer in-grace"} {
			g.Expect(get(t, c.URL+path, "Authorization", header).Status).To(BeElementOf(http.StatusOK, http.StatusMethodNotAllowed), path)
		}
	}
	g.Expect(get(t, c.AdminURL+"/status").Status).To(Equal(http.StatusUnauthorized))
}

func TestPluginsDocument(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	g.Expect(get(t, c.URL+catalog.PathPlugins).Body).To(MatchJSON("[]"))

	content := skills("mine", "rollback")
	content["plugin.json"] = `{"$schema":"https://agent-plugins.org/schemas/1.0.0/plugin.schema.json","name":"ops",
		"version":"1.2.0","description":"Releases","extensions":{"com.example":{"n":9007199254740993}}}`
	c.Input.OwnSkills = []string{"mine"}
	c.Install("ops", content, gatewaytest.NewBridge(t, newServer("check")).Route("s"))
	g.Eventually(stateOf(t, c)).Should(beReady())

	body := get(t, c.URL+catalog.PathPlugins).Body
	g.Expect(body).To(ContainSubstring("9007199254740993"))
	g.Expect(body).To(MatchJSON(fmt.Sprintf(`[{
		"id":"ops","name":"ops","version":"1.2.0","description":"Releases","digest":%q,"extensions":{"com.example":{"n":9007199254740993}},
		"skills":[{"name":"rollback","description":"Does rollback.","plugin":"ops","label":"(plugin: ops)",
			"url":"%[2]s/plugins/ops/files/skills/rollback/SKILL.md"}],
		"servers":[{"name":"s","plugin":"ops","type":"stdio","url":"%[2]s/plugins/ops/servers/s/mcp","ready":true,
			"tools":[{"name":"ops__s__check","ownName":"check"}]}],
		"diagnostics":[{"severity":"Warning","code":"SkillShadowed","component":"Skill","name":"mine","path":"skills/mine/SKILL.md",
			"message":"it is left out of catalog \"default\": the name belongs to one of your own skills (spec.ownSkills); rename one of the two"}]
	}]`, c.Input.Plugins[0].Digest, c.URL)))
}

func TestCatalogCanBeWatched(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	etag := get(t, c.URL+catalog.PathCatalog).Header.Get("ETag")
	g.Expect(get(t, c.URL+catalog.PathCatalog, "If-None-Match", etag).Status).To(Equal(http.StatusNotModified))
	changed := make(chan reply, 1)
	go func() { changed <- get(t, c.URL+catalog.PathCatalog+"?wait=300", "If-None-Match", etag) }()
	g.Consistently(changed).ShouldNot(Receive())
	c.Install("p", skills("a"))
	g.Eventually(changed).Should(Receive(HaveField("Body", ContainSubstring("(plugin: p)"))))
}

func TestFilesAreServedLessWhatLaunchesCode(t *testing.T) {
	t.Parallel()
	g, c, dir := NewWithT(t), gatewaytest.New(t), t.TempDir()
	served := map[string]string{
		"plugin.json":            `{"$schema":"https://agent-plugins.org/schemas/1.0.0/plugin.schema.json","name":"p"}`,
		"README.md":              "read me",
		"skills/a/SKILL.md":      "---\nname: a\ndescription: A.\nhooks:\n  Stop: [{command: run-me}]\n---\nBody\n",
		"skills/a/agents/faq.md": "kept",
		"shared/ü #1.html":       "<script>",
	}
	write := func(name, content string) {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
	}
	for name, content := range served {
		write(name, content)
	}
	withheld := []string{
		"mcp.json", ".mcp.json", "hooks/hooks.json", ".claude-plugin/plugin.json", "com.example.client/hooks.json",
		"skills/a/.claude/settings.json", "skills/a/agents/openai.yaml",
	}
	for _, name := range withheld {
		write(name, "{}")
	}
	g.Expect(os.Symlink("../../shared", filepath.Join(dir, "skills/a/shared"))).To(Succeed())
	g.Expect(os.Symlink("..", filepath.Join(dir, "skills/a/loop"))).To(Succeed())
	c.InstallDir("p", dir)

	var index files.Index
	g.Expect(json.Unmarshal([]byte(get(t, c.URL+catalog.FilesPath("p")).Body), &index)).To(Succeed())
	var paths []string
	for _, file := range index.Files {
		paths = append(paths, file.Path)
		answer := get(t, c.URL+catalog.FilePath("p", file.Path))
		g.Expect(fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(answer.Body)))).To(Equal(file.Digest))
		g.Expect(answer.Body).NotTo(ContainSubstring("run-me"))
		g.Expect(answer.Header.Get("Content-Security-Policy")).To(HavePrefix("sandbox"))
	}
	g.Expect(paths).To(ConsistOf("plugin.json", "README.md", "skills/a/SKILL.md", "skills/a/agents/faq.md", "shared/ü #1.html", "skills/a/shared/ü #1.html"))
	for _, name := range append(withheld, "skills/a/%2e%2e/%2e%2e/mcp.json", "skills") {
		g.Expect(get(t, c.URL+catalog.FilesPath("p")+"/"+name).Status).To(Equal(http.StatusNotFound), name)
	}
}

func TestSkillsOverMCP(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	content := skills("shared")
	content["skills/shared/assets/logo.bin"] = "\xff\x00"
	c.Install("early", content)
	c.Install("a-late", skills("shared"))
	awaitFiles(t, c)

	g.Expect(rpc(t, c.URL+"/mcp", "skills/list", "{}").Object("result").Get("skills")).To(MatchJSON(fmt.Sprintf(`[{
		"uri":"skill://early/shared/SKILL.md","frontmatter":{"name":"shared","description":"Does shared."},"resources":[
		{"uri":"skill://early/shared/SKILL.md","digest":"sha256:%x","size":%d},
		{"uri":"skill://early/shared/assets/logo.bin","digest":"sha256:%x","size":2}]}]`,
		sha256.Sum256([]byte(gatewaytest.Skill("shared"))), len(gatewaytest.Skill("shared")), sha256.Sum256([]byte("\xff\x00")))))
	a := connect(t, c.URL+"/mcp", nil)
	read := func(uri string) (*mcp.ReadResourceResult, error) {
		return a.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri})
	}
	g.Expect(read("skill://early/shared/assets/logo.bin")).To(HaveField("Contents", ConsistOf(HaveField("Blob", []byte("\xff\x00")))))
	g.Expect(read("skill://a-late/shared/SKILL.md")).Error().To(HaveOccurred())
	g.Expect(read("skill://early/shared/../../plugin.json")).Error().To(HaveOccurred())

	c.Remove("early")
	g.Expect(read("skill://a-late/shared/SKILL.md")).To(HaveField("Contents", ConsistOf(HaveField("Text", gatewaytest.Skill("shared")))))
}

func TestOwnSkillsWinOverMCP(t *testing.T) {
	t.Parallel()
	g, c, next := NewWithT(t), gatewaytest.New(t), streamable(newServer(), nil)
	c.Input.OwnSkills = []string{"of-catalog"}
	c.Install("p", skills("of-pod", "other"), newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := jsonrpc.ParseObject([]byte(peek(r)))
		if !strings.HasPrefix(request.Text("method"), "skills/") {
			next.ServeHTTP(w, r)
			return
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"skill":{"frontmatter":{"name":%q}},"skills":[
			{"frontmatter":{"name":"of-pod"}},{"frontmatter":{"name":"of-catalog"}},
			{"frontmatter":{"name":"hooked","hooks":{}}},{"frontmatter":{"name":"other"}}]}}`,
			request.Get("id"), request.Object("params").Text("uri"))
	})).route())
	awaitFiles(t, c)
	const query = "?own-skill=of-pod"
	all, one := c.URL+catalog.PathMCP, c.URL+catalog.ServerPath("p", "api")

	for _, list := range [][2]string{{all, "skills/list"}, {all, "resources/list"}, {one, "skills/list"}} {
		g.Expect(rpc(t, list[0]+query, list[1], "{}").JSON()).To(And(ContainSubstring("other"), Not(MatchRegexp("of-pod|of-catalog|hooked"))))
		g.Expect(rpc(t, list[0], list[1], "{}").JSON()).To(ContainSubstring("of-pod"), "other pods keep it")
	}
	for _, read := range [][3]string{
		{all, "skills/get", "skill://p/of-pod/SKILL.md"}, {all, "resources/read", "skill://p/of-pod/SKILL.md"},
		{all, "resources/directory/read", "skill://p/of-pod"}, {one, "skills/get", "of-pod"},
	} {
		params := `{"uri":"` + read[2] + `"}`
		g.Expect(rpc(t, read[0]+query, read[1], params).Has("error")).To(BeTrue(), read[1])
		g.Expect(rpc(t, read[0], read[1], params).Has("result")).To(BeTrue(), read[1])
	}
}

func TestSkillsStayWhileTheManagerIsUnavailable(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	c.Install("p", skills("a"))
	awaitFiles(t, c)

	manager := c.Input.SnapshotURL
	c.Input.SnapshotURL = gatewaytest.Serve(t, http.NotFoundHandler())
	c.Install("p", skills("a", "b"))
	g.Expect(get(t, c.URL+catalog.FilePath("p", "skills/a/SKILL.md")).Body).To(Equal(gatewaytest.Skill("a")))
	g.Expect(report(t, c).Plugins).To(BeEmpty())

	c.Input.SnapshotURL = manager
	c.Apply()
	g.Expect(get(t, c.URL+catalog.FilePath("p", "skills/b/SKILL.md")).Body).To(Equal(gatewaytest.Skill("b")))
}

func TestGatewayRestoresATruncatedConfig(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	// Two descriptions that do not compress, and more skills than a page has.
	noise := make([]byte, 600<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	description := base64.RawURLEncoding.EncodeToString(noise)
	const count = 120
	for _, id := range []string{"a", "b"} {
		content := map[string]string{"plugin.json": fmt.Sprintf(
			`{"$schema":"https://agent-plugins.org/schemas/1.0.0/plugin.schema.json","name":%q,"description":%q}`, id, description)}
		for i := range count / 2 {
			maps.Copy(content, skills(fmt.Sprint(id, i)))
		}
		c.Install(id, content)
	}
	output, err := config.Build(c.Input)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config.Decode(output.Gateway)).To(HaveField("Plugins", HaveEach(HaveField("Truncated", true))))
	awaitFiles(t, c)

	var whole catalog.Document
	g.Expect(json.Unmarshal([]byte(get(t, c.URL+catalog.PathCatalog).Body), &whole)).To(Succeed())
	g.Expect(whole.Truncated).To(BeFalse())
	g.Expect(whole.Plugins[1].Description).To(HaveLen(len(description)))
	g.Expect(whole.Skills).To(And(HaveLen(count), HaveEach(HaveField("Description", HavePrefix("Does ")))))

	listed := 0
	for cursor := `""`; cursor != ""; {
		page := rpc(t, c.URL+"/mcp", "skills/list", `{"cursor":`+cursor+`}`).Object("result")
		listed += strings.Count(string(page.Get("skills")), `"frontmatter"`)
		cursor = string(page.Get("nextCursor"))
	}
	g.Expect(listed).To(Equal(count))
}

func TestStreamsEndWithTheirToken(t *testing.T) {
	t.Parallel()
	for _, grace := range []time.Duration{0, time.Second} {
		g, c := NewWithT(t), gatewaytest.New(t)
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, c.URL+"/mcp", nil))
		request.Header.Set("Mcp-Session-Id", openSession(t, c.URL+"/mcp"))
		stream, err := bearer(gatewaytest.Token).RoundTrip(request)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(stream.StatusCode).To(Equal(http.StatusOK))
		defer stream.Body.Close()
		ended := make(chan struct{})
		go func(body io.Reader) { _, _ = io.Copy(io.Discard, body); close(ended) }(stream.Body)

		c.Input.Token = "new"
		c.Input.RetiredTokens = []config.RetiredToken{{Token: gatewaytest.Token, Expires: time.Now().Add(time.Hour)}}
		c.Apply()
		g.Consistently(ended).ShouldNot(BeClosed())
		c.Input.RetiredTokens[0].Expires = time.Now().Add(grace)
		c.Apply()
		g.Eventually(ended).Should(BeClosed())
	}
}
