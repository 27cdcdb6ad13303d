package gateway_test

import (
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/gateway/auth"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
	"github.com/plugdock/plugdock/test/stdioserver"
)

func sessionWith(t testing.TB, c *gatewaytest.Catalog, token string) *rawclient.Client {
	client := &rawclient.Client{URL: c.URL + ownPath, Version: protocol.LatestSessionVersion, Header: http.Header{"Authorization": {"Bearer " + token}}}
	must.Do(client.Open(t.Context()))
	return client
}

// namesakes returns two catalogs that have a route, and for each a token of a caller whose name is the same in both.
func namesakes(t testing.TB, route config.Route, people bool) (catalogs [2]*gatewaytest.Catalog, tokens [2]string) {
	for i, name := range []string{"first", "second"} {
		p := newProvider(t)
		c := catalogFor(t, []config.Subject{{Kind: config.User, Name: "alice"}, {Kind: config.Token}}, p)
		c.Input.Name, c.Input.Token = name, "token-of-"+name
		c.Install("p", nil, route)
		NewWithT(t).Eventually(stateOf(t, c)).Should(beReady())
		if catalogs[i], tokens[i] = c, c.Input.Token; people {
			tokens[i] = p.token("alice")
		}
	}
	return catalogs, tokens
}

// expectLateLogForOne has only a use a shared server, which then logs outside any call.
func expectLateLogForOne(t *testing.T, server *mcp.Server, a, b *rawclient.Client) {
	t.Helper()
	g, ctx := NewWithT(t), t.Context()
	toA, toB := must.Get(a.Listen(ctx)), must.Get(b.Listen(ctx))
	g.Expect(a.Request(ctx, protocol.MethodSetLevel, `"level":"info"`)).Error().To(Succeed())
	sessionOf(t, a)
	for session := range server.Sessions() {
		must.Do(session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "for a"})) //nolint:staticcheck // Servers of the earlier versions still log.
	}
	g.Eventually(toA).Should(Receive(HaveField("Params", MatchJSON(`{"level":"error","data":"for a"}`))))

	// This follows the log message on the same way.
	addTool(server, "later", nil)
	var next rawclient.Message
	g.Eventually(toB).Should(Receive(&next))
	g.Expect(next.Method).To(Equal(protocol.NotificationToolsChanged))
}

func TestALateLogMessageOfASharedServerReachesOnlyItsOneAgent(t *testing.T) {
	t.Parallel()
	server := sessionServer()
	c := serving(t, gatewaytest.NewBridge(t, server).Route("api"))
	expectLateLogForOne(t, server, agentOf(t, c, "a", rawclient.Client{}), agentOf(t, c, "b", rawclient.Client{}))
}

func TestNamesakesOfTwoCatalogsAreTwoAgentsOfASharedServer(t *testing.T) {
	t.Parallel()
	for _, people := range []bool{false, true} {
		server := sessionServer()
		catalogs, tokens := namesakes(t, gatewaytest.NewBridge(t, server).Route("api"), people)
		expectLateLogForOne(t, server, sessionWith(t, catalogs[0], tokens[0]), sessionWith(t, catalogs[1], tokens[1]))
	}
}

func TestNamesakesOfTwoCatalogsListOnlyTheirOwnTasks(t *testing.T) {
	t.Parallel()
	for _, people := range []bool{false, true} {
		g := NewWithT(t)
		pod := gatewaytest.NewScriptedBridge(t, stdioserver.Options{Version: protocol.LatestSessionVersion})
		catalogs, tokens := namesakes(t, pod.Route("api"), people)
		a, b := sessionWith(t, catalogs[0], tokens[0]), sessionWith(t, catalogs[1], tokens[1])
		id := beginTask(t, a, "private")
		g.Expect(a.Request(t.Context(), protocol.MethodListTasks, "")).To(ContainSubstring(id))
		g.Expect(b.Request(t.Context(), protocol.MethodListTasks, "")).NotTo(ContainSubstring("taskId"))
	}
}

func TestAPersonsInstanceAndCredentialsAreThoseOfOneProvider(t *testing.T) {
	t.Parallel()
	g, own, other := NewWithT(t), newProvider(t), newProvider(t)
	alice := auth.Qualify(own.URL, "alice")
	call := func(p *provider) (*gatewaytest.Catalog, agent) {
		c := catalogFor(t, aliceAndSupport, p)
		c.Install("p", nil, config.Route{Name: "api", Type: pluginspec.Stdio, Listed: revisionLists, AgentCredentials: []config.AgentRoute{{Caller: alice}}})
		c.Input.Plugins[0].Instances = &config.Instances{PerAgent: true}
		c.Apply()
		return c, connectAs(t, p.token("alice"), c.URL+ownPath, nil)
	}

	_, namesake := call(other)
	g.Expect(namesake.call("who", "")).Error().To(MatchError(ContainSubstring("has none for " + auth.Qualify(other.URL, "alice"))))

	c, herself := call(own)
	answer := herself.begin("who", "")
	g.Eventually(func() any { return report(t, c).Wanted }).Should(ConsistOf(HaveField("Caller", alice)))
	c.Remove("p")
	g.Eventually(answer).Should(Receive())
}
