package gateway_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/auth"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
)

// records returns the audit records of a gateway's log, with the text of each field.
func records(c *gatewaytest.Catalog) (all []map[string]string) {
	for line := range strings.Lines(c.Log()) {
		record := map[string]string{}
		for key, value := range jsonrpc.ParseObject([]byte(line)).All() {
			record[key] = jsonrpc.Unquote(value)
		}
		if record["msg"] == "call" {
			all = append(all, record)
		}
	}
	return all
}

func haveFields(pairs ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for i := 0; i < len(pairs); i += 2 {
		matchers = append(matchers, HaveKeyWithValue(pairs[i], pairs[i+1]))
	}
	return And(matchers...)
}

func callerOf(account string) string { return auth.AgentName(gatewaytest.Namespace, account) }

const (
	traceID     = "4bf92f3577b34da6a3ce929d0e0e4736"
	traceParent = "00-" + traceID + "-00f067aa0ba902b7-01"
)

func TestEachCallSkillReadAndRefusalHasOneRecord(t *testing.T) {
	t.Parallel()
	g, ctx, c := NewWithT(t), t.Context(), gatewaytest.New(t)
	c.Install("p", map[string]string{"skills/plan/SKILL.md": gatewaytest.Skill("plan")}, scriptedPod(t).Route("api"))
	c.Input.Plugins[0].RevisionName, c.Input.Tools.Deny = "abc1234", []string{"p__api__exit"}
	c.Apply()
	g.Eventually(stateOf(t, c)).Should(beReady())
	g.Eventually(func() map[string]string { return report(t, c).Plugins }).Should(HaveKey("p"))
	own := agentOf(t, c, "a", rawclient.Client{})
	own.Header.Set("Traceparent", traceParent)
	all := &rawclient.Client{URL: c.URL + catalog.PathMCP, Version: rawclient.Stateless, Header: own.Header}
	must.Do(all.Open(ctx))
	token := c.AgentToken(gatewaytest.Namespace, "a", time.Hour)
	download := func(path string) func() {
		return func() { get(t, c.URL+path, "Authorization", "Bearer "+token, "Traceparent", traceParent) }
	}
	request := func(by *rawclient.Client, method, params string) func() {
		return func() { _, _ = by.Request(ctx, method, params) }
	}

	for _, step := range []struct {
		do   func()
		want []string
	}{
		{request(own, "tools/call", `"name":"echo","arguments":{"text":"private"}`), []string{"server", "api", "tool", "echo", "outcome", "ok"}},
		{request(all, "tools/call", `"name":"p__api__echo"`), []string{"server", "api", "tool", "echo", "outcome", "ok"}},
		{request(all, "tools/call", `"name":"p__api__exit"`), []string{"tool", "exit", "outcome", "denied"}},
		{request(all, "tools/call", `"name":"p__api__absent"`), []string{"tool", "absent"}},
		{request(own, "prompts/get", `"name":"greet"`), []string{"method", "prompts/get", "name", "greet", "outcome", "error"}},
		{request(own, "resources/read", `"uri":"file:///private"`), []string{"method", "resources/read", "server", "api"}},
		{request(own, "test/state", ""), []string{"method", "test/state", "outcome", "ok"}},
		{request(all, "skills/get", `"uri":"skill://p/plan/SKILL.md"`), []string{"method", "skills/get", "name", "plan/SKILL.md", "outcome", "ok"}},
		{request(all, "resources/read", `"uri":"skill://p/plan/SKILL.md"`), []string{"name", "plan/SKILL.md", "outcome", "ok"}},
		{request(all, "resources/read", `"uri":"skill://%70%2fpl%61n/SKILL.md"`), []string{"name", "plan/SKILL.md", "outcome", "ok"}},
		{download("/plugins/p/files/skills/plan/SKILL.md"), []string{"method", "GET", "name", "skills/plan/SKILL.md", "outcome", "ok"}},
		{download("/plugins/p/files/absent"), []string{"name", "absent", "outcome", "error"}},
	} {
		before := len(records(c))
		request(all, "tools/list", "")()
		step.do()
		g.Eventually(func() []map[string]string { return records(c)[before:] }).Should(ConsistOf(And(
			haveFields(step.want...), HaveKeyWithValue("pod", Not(BeEmpty())),
			haveFields("catalog", "default", "plugin", "p", "revision", "abc1234", "caller", callerOf("a"), "traceId", traceID),
		)))
	}
	g.Expect(c.Log()).NotTo(Or(ContainSubstring("private"), ContainSubstring(token)))
}

func TestRequestsWithoutAValidTokenAreRecordedUpToALimit(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	refused := func() []map[string]string {
		for range 100 {
			g.Expect(get(t, c.URL+catalog.PathCatalog, "Authorization", "Bearer guessed").Status).To(Equal(http.StatusUnauthorized))
		}
		return records(c)
	}
	g.Expect(refused()).To(And(HaveLen(100), HaveEach(haveFields("outcome", "unauthenticated", "caller", "", "address", "127.0.0.1", "name", catalog.PathCatalog))))
	g.Eventually(refused).Should(ContainElement(HaveKey("skipped")))
	g.Expect(c.Log()).NotTo(ContainSubstring("guessed"))
}

func TestCallersThatNoRuleNamesAreRecordedUpToALimit(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	token := c.AgentToken("elsewhere", "a", time.Hour)
	refused := func() []map[string]string {
		for range 100 {
			g.Expect(get(t, c.URL+catalog.PathCatalog, "Authorization", "Bearer "+token).Status).To(Equal(http.StatusForbidden))
		}
		return records(c)
	}
	g.Expect(refused()).To(And(HaveLen(100), HaveEach(haveFields("outcome", "denied", "caller", "system:serviceaccount:elsewhere:a"))))
	g.Eventually(refused).Should(ContainElement(HaveKey("skipped")))
}

func TestArgumentsAreRecordedOnRequestWithSecretsMasked(t *testing.T) {
	t.Parallel()
	g, ctx := NewWithT(t), t.Context()
	c := serving(t, scriptedPod(t, "pod's-own-secret").Route("api"))
	remote := scriptedSite(t).route()
	remote.Credentials = config.Credentials{Headers: map[string]string{"Authorization": "Bearer remote-secret"}}
	c.Input.AuditArguments, c.Input.Tools.Deny = true, []string{"p__api__exit"}
	c.Install("q", nil, remote)
	a := agentOf(t, c, "a", rawclient.Client{})
	g.Expect(a.Description).NotTo(ContainSubstring("salt"))
	arguments := `{"text": "pod's-own-secret, remote-secret, ` + gatewaytest.Token + `, ` + a.Header.Get("Authorization") + `", "password": "x", "size": 3}`
	g.Expect(a.Call(ctx, "echo", arguments)).To(ContainSubstring("remote-secret"))
	g.Expect(a.Call(ctx, "exit", arguments)).Error().To(HaveOccurred())
	_, _ = a.Request(ctx, protocol.MethodReadResource, `"uri":"file:///notes"`)
	const masked = `{"text":"***, ***, ***, Bearer ***","password":"***","size":3}`
	g.Expect(records(c)).To(HaveExactElements(
		haveFields("outcome", "ok", "arguments", masked), haveFields("outcome", "denied", "arguments", masked), haveFields("arguments", `{"uri":"file:///notes"}`),
	))

	// This bridge does not say what to mask.
	c.Remove("q")
	c.Install("p", nil, gatewaytest.NewBridge(t, newServer("t")).Route("api"))
	g.Eventually(func() (string, error) { return a.Call(ctx, "t", `{"text":"x"}`) }).Should(Equal("t:x"))
	g.Expect(records(c)).To(ContainElement(And(haveFields("tool", "t", "outcome", "ok"), Not(HaveKey("arguments")))))
}

func TestAnAgentsTraceReachesTheServerWithNothingConfigured(t *testing.T) {
	t.Parallel()
	g, site := NewWithT(t), scriptedSite(t)
	for _, route := range []config.Route{scriptedPod(t).Route("api"), site.route()} {
		c := serving(t, route)
		for _, version := range []string{protocol.LatestSessionVersion, rawclient.Stateless} {
			a := agentOf(t, c, "a", rawclient.Client{Version: version})
			a.Header.Set("Traceparent", "not one")
			g.Expect(a.Request(t.Context(), "tools/call", `"name":"mirror"`)).NotTo(ContainSubstring("traceparent"))
			a.Header.Set("Traceparent", traceParent)
			a.Header.Set("Tracestate", "vendor=1")
			g.Expect(a.Request(t.Context(), "tools/call", `"name":"mirror"`)).To(ContainSubstring(`"traceparent":"` + traceParent + `","tracestate":"vendor=1"`))
			inMeta := strings.Replace(traceParent, "4bf9", "1111", 1)
			a.Meta = `"traceparent":"` + inMeta + `"`
			g.Expect(a.Request(t.Context(), "tools/call", `"name":"mirror"`)).To(And(ContainSubstring(inMeta), Not(ContainSubstring(traceID))))
		}
	}
	g.Expect(site.requests()).To(ContainElement(And(HaveKeyWithValue("Traceparent", []string{traceParent}), HaveKeyWithValue("Tracestate", []string{"vendor=1"}))))
}
