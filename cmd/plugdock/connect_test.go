package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/plugdock/plugdock/internal/gateway"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/test/authtest"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
)

func TestConnectAsAPerson(t *testing.T) {
	const lifetime = 6 * time.Second
	provider, roots := authtest.NewSigning(t, lifetime)
	g, c := NewWithT(t), gatewaytest.New(t, func(o *gateway.Options) { o.Outbound.Roots = roots })
	g.SetDefaultEventuallyTimeout(time.Minute)
	c.Input.ExternalURL = c.URL
	c.Input.Identity.OIDC = []config.Provider{{Issuer: provider.Issuer}}
	c.Input.Identity.ProviderEgress = config.EgressUnder(netguard.Policy{AllowLoopback: true})
	c.Input.Access = []config.AccessRule{{Subjects: []config.Subject{{Kind: config.User, Name: "user"}}, Plugins: []string{"ops"}}}
	server := mcp.NewServer(&mcp.Implementation{Name: "db", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "query"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "rows"}}}, nil, nil
	})
	c.Install("ops", map[string]string{"skills/deploy/SKILL.md": gatewaytest.Skill("deploy")}, gatewaytest.NewBridge(t, server).Route("db"))
	c.Install("payroll", map[string]string{"skills/pay/SKILL.md": gatewaytest.Skill("pay")})

	dir, stdout, stderr, status := filepath.Join(t.TempDir(), "new"), gbytes.NewBuffer(), gbytes.NewBuffer(), make(chan int, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	line := []string{"plugdock", "connect", c.URL, "--port=0", "--dir=" + dir, "--kubeconfig=" + filepath.Join(dir, "absent")}
	go func() { status <- run(ctx, line, stdout, stderr) }()
	page := regexp.MustCompile(regexp.QuoteMeta(provider.Issuer) + `\S+`)
	g.Eventually(stderr.Contents).Should(MatchRegexp(page.String()))
	g.Expect(authtest.Browse(nil, string(page.Find(stderr.Contents())))).To(Succeed())
	g.Eventually(stdout.Contents).Should(ContainSubstring("Clients: "), func() string { return string(stderr.Contents()) })
	g.Expect(filepath.Glob(filepath.Join(dir, "skills", "*", "SKILL.md"))).To(ConsistOf(HaveSuffix("deploy/SKILL.md")))

	agent := &rawclient.Client{URL: string(regexp.MustCompile(`http://\S+`).Find(stdout.Contents())), Version: "2025-11-25"}
	g.Expect(agent.Open(ctx)).To(Succeed())
	g.Consistently(agent.Call).WithArguments(ctx, "ops__db__query", "{}").Within(lifetime+time.Second).ProbeEvery(200*time.Millisecond).
		Should(Equal("rows"), "the calls outlast the first token")
	g.Expect(c.Log()).To(ContainSubstring(`"caller":"user"`))

	c.Remove("ops")
	g.Eventually(stderr.Contents).Should(ContainSubstring("\nRemoved a plugin: ops\n"))
	g.Expect(stderr.Contents()).NotTo(ContainSubstring("level="))

	second := gbytes.NewBuffer()
	g.Expect(run(ctx, line, second, second)).To(Equal(exitFailure))
	g.Expect(second).To(gbytes.Say("another plugdock is using"))
	stop()
	g.Eventually(status).Should(Receive(BeZero()))
}

func TestConnectLeavesOtherFilesAlone(t *testing.T) {
	g, dir, output := NewWithT(t), t.TempDir(), gbytes.NewBuffer()
	must.Do(os.MkdirAll(filepath.Join(dir, "skills", "mine"), 0o755))
	g.Expect(run(t.Context(), []string{"plugdock", "connect", "--dir=" + dir, "--kubeconfig=" + filepath.Join(dir, "absent")}, output, output)).To(Equal(exitFailure))
	g.Expect(output).To(gbytes.Say("holds other files; choose another --dir"))
	g.Expect(os.ReadDir(dir)).To(HaveLen(1))
}
