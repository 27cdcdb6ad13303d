package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
	"github.com/plugdock/plugdock/test/stdioserver"
	"github.com/plugdock/plugdock/test/tools"
)

// TestMain lets the test binary stand in for the program, which plugdock dev starts again for each bridge.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && slices.Contains([]string{"dev", devBridgeName}, os.Args[1]) {
		main()
	}
	os.Exit(m.Run())
}

// devRun is a process of plugdock dev, and an agent of it.
type devRun struct {
	*exec.Cmd
	t      testing.TB
	output *gbytes.Buffer
	agent  *rawclient.Client
	skills string
}

// devHome returns a folder that is the HOME of a run, and has the test server on its PATH.
func devHome(t testing.TB) string {
	home := t.TempDir()
	must.Do(tools.Build(home, "./test/stdioserver/cmd/stdioserver"))
	return home
}

func startDev(t testing.TB, home string, args ...string) *devRun {
	g := NewWithT(t)
	r := &devRun{t: t, output: gbytes.NewBuffer(), skills: filepath.Join(home, ".plugdock", "dev", "agent-plugins", "skills")}
	r.Cmd = exec.Command(must.Get(os.Executable()), append([]string{"dev", "--port=0"}, args...)...)
	r.Env, r.Stdout, r.Stderr = []string{"HOME=" + home, "PATH=" + home + ":/usr/bin:/bin"}, r.output, r.output
	must.Do(r.Start())
	t.Cleanup(func() {
		_ = r.Process.Signal(syscall.SIGINT)
		_ = r.Wait()
		if t.Failed() {
			t.Log(string(r.output.Contents()))
		}
	})
	g.Eventually(r.output.Contents, time.Minute).Should(ContainSubstring("Start your agent now"))
	r.agent = &rawclient.Client{URL: string(regexp.MustCompile(`http://\S+/mcp`).Find(r.output.Contents())), Version: "2025-11-25"}
	must.Do(r.agent.Open(t.Context()))
	return r
}

func (r *devRun) launch() (launch stdioserver.Launch, err error) {
	text, err := r.agent.Call(r.t.Context(), "notes__db__launch", "{}")
	if err != nil {
		return launch, err
	}
	return launch, json.Unmarshal([]byte(text), &launch)
}

func (r *devRun) skill(name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(r.skills, name, "SKILL.md"))
	return string(text), err
}

// page returns a view of the page.
func (r *devRun) page(query string) string {
	address := regexp.MustCompile(`Page: +(\S+)`).FindSubmatch(r.output.Contents())[1]
	response, err := http.Get(string(address) + query)
	must.Do(err)
	defer response.Body.Close()
	return string(must.Get(io.ReadAll(response.Body)))
}

func claudeServers(argument string) string {
	return fmt.Sprintf(`{"db": {"command": "stdioserver", "args": [%q]}}`, argument)
}

func running(pid int) bool { return syscall.Kill(pid, 0) == nil }

func TestDevFollowsItsFolders(t *testing.T) {
	g, home, plugins := NewWithT(t), devHome(t), t.TempDir()
	g.SetDefaultEventuallyTimeout(time.Minute)
	t.Chdir(plugins)
	r := startDev(t, home)
	g.Expect(r.output).To(gbytes.Say("unsandboxed(?s).*holds no plugin yet"))

	g.Eventually(r.output).Should(gbytes.Say(`claude --mcp-config .*\n`))
	for _, file := range regexp.MustCompile(`/\S+/clients/claude/\w+\.json`).FindAll(r.output.Contents(), -1) {
		g.Expect(string(file)).To(BeARegularFile())
	}

	writeFiles(t, map[string]string{
		".new/.claude-plugin/plugin.json": `{"name": "notes"}`, ".new/.mcp.json": claudeServers("one"), ".new/skills/recall/SKILL.md": gatewaytest.Skill("recall"),
	})
	must.Do(os.Rename(".new", "notes"))
	g.Eventually(r.output).Should(gbytes.Say("notes: loaded 1 skill and 1 server(?s).*notes: server db is ready"))
	g.Eventually(r.skill).WithArguments("recall").Should(ContainSubstring("recall"))
	first := must.Get(r.launch())
	data := strings.TrimPrefix(first.Env[slices.IndexFunc(first.Env, func(v string) bool { return strings.HasPrefix(v, "PLUGIN_DATA=") })], "PLUGIN_DATA=")
	writeFiles(t, map[string]string{filepath.Join(data, "kept"): ""})

	writeFiles(t, map[string]string{"notes/skills/recall/.SKILL.md.swp": "", "notes/skills/recall/SKILL.md~": "", "notes/.DS_Store": ""})
	must.Do(os.Symlink("user@host.1", "notes/skills/recall/.#SKILL.md"))
	writeFiles(t, map[string]string{"notes/skills/recall/SKILL.md": gatewaytest.Skill("recall") + "Edited."})
	g.Eventually(r.skill).WithArguments("recall").Should(ContainSubstring("Edited."))
	g.Expect(r.launch()).To(HaveField("PID", first.PID), "neither a document nor an editor's own files restart anything")
	g.Expect(os.ReadDir(filepath.Join(r.skills, "recall"))).To(HaveLen(1))

	elsewhere := filepath.Join(t.TempDir(), "Мои заметки")
	writeFiles(t, map[string]string{filepath.Join(elsewhere, "skills", "recall", "SKILL.md"): gatewaytest.Skill("recall")})
	must.Do(os.Symlink(elsewhere, "linked"))
	g.Eventually(r.output).Should(gbytes.Say("linked: its folder is .*Мои заметки(?s).*linked: loaded 1 skill.*linked: skill recall is left out"))
	g.Expect(r.output.Contents()).NotTo(ContainSubstring("linked is left out"))

	writeFiles(t, map[string]string{"notes/.mcp.next": claudeServers("two")})
	must.Do(os.Rename("notes/.mcp.next", "notes/.mcp.json"))
	g.Eventually(func() []string { return must.Get(r.launch()).Args }).Should(ConsistOf("two"), "and no call fails meanwhile")
	g.Expect(running(first.PID)).To(BeFalse())
	g.Expect(r.output.Contents()).NotTo(ContainSubstring("Unreachable"), "a restart is no fault")

	writeFiles(t, map[string]string{"notes/plugin.json": "{\n\x1b,"})
	g.Eventually(r.output).Should(gbytes.Say(`notes: rejected; its last good version is still served(?s).*plugin.json:2`))
	g.Expect(r.output.Contents()).NotTo(ContainSubstring("\x1b"))
	g.Eventually(r.page).WithArguments("").Should(MatchRegexp("PluginRejected.*plugin.json:2"))
	g.Eventually(r.page).WithArguments("?view=calls").Should(ContainSubstring("launch"))
	second := must.Get(r.launch())
	must.Do(os.Remove("notes/plugin.json"))

	must.Do(r.Process.Kill())
	g.Eventually(running).WithArguments(second.PID).Should(BeFalse(), "a server ends with the command, however that ends")
	r = startDev(t, home, "notes")
	third := must.Get(r.launch())
	g.Expect(third.Env).To(ContainElement("PLUGIN_DATA=" + data))

	must.Do(os.RemoveAll("notes"))
	g.Eventually(r.output).Should(gbytes.Say("notes: removed"))
	g.Eventually(running).WithArguments(third.PID).Should(BeFalse())
	g.Eventually(os.ReadDir).WithArguments(r.skills).Should(BeEmpty())
	g.Expect(filepath.Join(data, "kept")).To(BeARegularFile())
	g.Expect(r.Process.Signal(syscall.SIGINT)).To(Succeed())
	g.Expect(r.Wait()).To(Succeed())
}

func TestDevServesAMarketplaceWithVariables(t *testing.T) {
	g, home := NewWithT(t), devHome(t)
	server := mcp.NewServer(&mcp.Implementation{Name: "api", Version: "1"}, nil)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret-value" {
			http.Error(w, "", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(api.Close)
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{
		".claude-plugin/marketplace.json": `{"name": "m", "plugins": [{"name": "notes", "source": "./a"}, {"name": "far", "source": {"source": "url", "url": "https://git.test/far.git"}}]}`,
		"a/.mcp.json": fmt.Sprintf(`{"db": {"command": "stdioserver", "args": ["${ROLE}"]}, "locked": {"command": "stdioserver", "args": ["${KEY}"]}, "absent": {"command": "no-such-program"},
			"broken": {"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/gone.sh"]},
			"api": {"type": "http", "url": %q, "headers": {"Authorization": "Bearer ${TOKEN}"}}}`, api.URL),
	})
	r := startDev(t, home, "--logs", "--set=ROLE=reader", "--set=TOKEN=s3cret-value")
	launch := must.Get(r.launch())
	g.Expect(launch.Args).To(ConsistOf("reader"))
	g.Expect(launch.Env).NotTo(ContainElement(ContainSubstring("s3cret-value")), "a server gets only the values that it uses")
	g.Eventually(r.output.Contents, time.Minute).Should(And(
		ContainSubstring("server api is ready"), ContainSubstring("start again with --set KEY=VALUE"), ContainSubstring("far of .claude-plugin/marketplace.json is left out"),
		ContainSubstring(`"no-such-program" was not found; install it`), ContainSubstring(filepath.Join(must.Get(filepath.EvalSymlinks(must.Get(os.Getwd()))), "a", "gone.sh")),
	))

	g.Expect(r.output.Contents()).NotTo(MatchRegexp(`(?i)level=|starting without|spec\.servers`), "faults are said in plain words")

	must.Do(syscall.Kill(launch.PPID, syscall.SIGTERM))
	g.Eventually(r.output.Contents, time.Minute).Should(ContainSubstring("server db: Unreachable: Its bridge has stopped"))
	g.Eventually(r.page, time.Minute).WithArguments("?plugin=notes").Should(ContainSubstring("Its bridge has stopped"))
}

func TestDevRefusesToWatchItsOwnFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	plugdock(t, "dev --dir state").expect(t, exitUsage, "choose another --dir")
	plugdock(t, "dev absent --dir state").expect(t, exitUsage, "cannot open")
}

// BenchmarkDevEdit times the way from a saved SKILL.md to the agent's folder, beside other plugins.
func BenchmarkDevEdit(b *testing.B) {
	for _, plugins := range []int{1, 300} {
		b.Run(fmt.Sprint(plugins, " plugins"), func(b *testing.B) {
			b.Chdir(b.TempDir())
			save := func(plugin int, text string) {
				name := fmt.Sprint("s", plugin)
				must.Do(os.MkdirAll(filepath.Join(name, "skills", name), 0o700))
				must.Do(os.WriteFile(filepath.Join(name, "skills", name, "SKILL.md"), []byte(gatewaytest.Skill(name)+text), 0o600))
			}
			for i := range plugins {
				save(i, "")
			}
			r := startDev(b, b.TempDir())
			for edit := 0; b.Loop(); edit++ {
				save(0, fmt.Sprint("edit ", edit))
				NewWithT(b).Eventually(r.skill, time.Minute, time.Millisecond).WithArguments("s0").Should(HaveSuffix(fmt.Sprint("edit ", edit)))
			}
		})
	}
}
