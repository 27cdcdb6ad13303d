package gateway_test

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	mcpclient "github.com/plugdock/plugdock/internal/mcp/client"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	mcpserver "github.com/plugdock/plugdock/internal/mcp/server"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
	"github.com/plugdock/plugdock/test/stdioserver"
)

// scriptedSite is a remote server whose sessions all lead to one scripted server, and so share its tasks.
func scriptedSite(t testing.TB) *site {
	ours, theirs := net.Pipe()
	go stdioserver.Serve(theirs, theirs, stdioserver.Options{Version: protocol.LatestSessionVersion})
	client := mcpclient.New(mcpclient.Options{})
	t.Cleanup(must.Get(client.Connect(t.Context(), jsonrpc.NewLineStream(ours, ours))).Close)
	handler := mcpserver.NewHandler(client, mcpserver.Options{})
	t.Cleanup(handler.Close)
	return newSite(t, handler)
}

func scriptedPod(t testing.TB, secrets ...string) *gatewaytest.Bridge {
	return gatewaytest.NewScriptedBridge(t, stdioserver.Options{Version: protocol.LatestSessionVersion}, secrets...)
}

// serving starts a gateway whose plugin "p" has one server, "api".
func serving(t testing.TB, route config.Route) *gatewaytest.Catalog {
	c := gatewaytest.New(t)
	c.Install("p", nil, route)
	NewWithT(t).Eventually(stateOf(t, c)).Should(beReady())
	return c
}

// agentOf opens a session at that server's path as a ServiceAccount.
func agentOf(t testing.TB, c *gatewaytest.Catalog, account string, client rawclient.Client) *rawclient.Client {
	client.URL = c.URL + catalog.ServerPath("p", "api")
	client.Header = http.Header{"Authorization": {"Bearer " + c.AgentToken(gatewaytest.Namespace, account, time.Hour)}}
	if client.Version == "" {
		client.Version = protocol.LatestSessionVersion
	}
	must.Do(client.Open(t.Context()))
	return &client
}

func beginTask(t testing.TB, by *rawclient.Client, text string) (id string) {
	result := must.Get(by.Request(t.Context(), protocol.MethodCallTool, `"name":"echo","task":{},"arguments":{"text":"`+text+`"}`))
	return protocol.NewTask(protocol.MethodCallTool, result).Text("taskId")
}

func taskParams(id string) string { return `"taskId":"` + id + `"` }

func noSuchTask() OmegaMatcher { return MatchError(ContainSubstring("no such task")) }

func TestTasksBelongToTheirCaller(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]func(*testing.T) config.Route{
		"stdio": func(t *testing.T) config.Route { return scriptedPod(t).Route("api") },
		"stateless stdio": func(t *testing.T) config.Route {
			return gatewaytest.NewScriptedBridge(t, stdioserver.Options{Version: stdioserver.Stateless}).Route("api")
		},
		"remote": func(t *testing.T) config.Route { return scriptedSite(t).route() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, ctx, route := NewWithT(t), t.Context(), route(t)
			first := serving(t, route)
			ofA := beginTask(t, agentOf(t, first, "a", rawclient.Client{}), "for a")
			ofB := beginTask(t, agentOf(t, first, "b", rawclient.Client{}), "for b")

			// The second has seen neither task, like another replica or a gateway that has restarted.
			for _, c := range []*gatewaytest.Catalog{first, serving(t, route)} {
				a, b := agentOf(t, c, "a", rawclient.Client{}), agentOf(t, c, "b", rawclient.Client{})
				g.Expect(b.Request(ctx, "tasks/list", "")).NotTo(ContainSubstring("task-1"))
				for _, method := range []string{"tasks/result", "tasks/get", "tasks/cancel", "tasks/update"} {
					for _, params := range []string{
						taskParams(ofA), taskParams("task-1"), taskParams(strings.Replace(ofB, "task-2", "task-1", 1)),
						taskParams(ofB) + `,"taskid":"task-1"`, "",
					} {
						g.Expect(b.Request(ctx, method, params)).Error().To(noSuchTask(), method+params)
					}
				}
				related := `"name":"mirror","_meta":{"` + protocol.MetaRelatedTask + `":{"taskId":"task-1"}}`
				g.Expect(b.Request(ctx, protocol.MethodCallTool, related)).Error().To(noSuchTask())

				g.Expect(a.Request(ctx, "tasks/get", taskParams(ofA))).To(And(ContainSubstring(taskParams(ofA)), ContainSubstring("working")))
				g.Expect(a.Request(ctx, "tasks/result", taskParams(ofA))).To(And(ContainSubstring("for a"), ContainSubstring(taskParams(ofA))))
				g.Expect(a.Request(ctx, "tasks/list", "")).To(MatchJSON(`{"tasks":[{` + taskParams(ofA) + `,"status":"working"}]}`))
				g.Expect(records(c)).To(ContainElements(
					haveFields("method", "tasks/result", "caller", callerOf("b"), "outcome", "denied", "task", ofA),
					haveFields("method", "tasks/result", "caller", callerOf("a"), "outcome", "ok", "task", ofA, "plugin", "p"),
					haveFields("method", "tasks/list", "caller", callerOf("b"), "outcome", "ok"),
				))
			}
			g.Expect(records(first)).To(ContainElement(haveFields("tool", "echo", "caller", callerOf("a"), "task", ofA)))
			g.Expect(agentOf(t, first, "b", rawclient.Client{}).Request(ctx, "tasks/cancel", taskParams(ofB))).To(ContainSubstring("cancelled"))
		})
	}
}

func TestMessagesAboutATaskReachItsCallerAlone(t *testing.T) {
	t.Parallel()
	g, ctx, route := NewWithT(t), t.Context(), scriptedPod(t).Route("api")
	first, second := serving(t, route), serving(t, route)
	var early, leaked []rawclient.Message
	a := agentOf(t, first, "a", rawclient.Client{Notify: func(m rawclient.Message) { early = append(early, m) }})
	b := agentOf(t, first, "b", rawclient.Client{Notify: func(m rawclient.Message) { leaked = append(leaked, m) }})
	toB := must.Get(b.Listen(ctx))
	id := beginTask(t, a, "")
	aboutTask := HaveField("Params", ContainSubstring(taskParams(id)))
	g.Expect(early).To(ConsistOf(aboutTask))

	// The caller's next session takes the task's notifications over with its first request about it.
	for _, a := range []*rawclient.Client{a, agentOf(t, second, "a", rawclient.Client{})} {
		toA := must.Get(a.Listen(ctx))
		g.Expect(a.Request(ctx, "tasks/get", taskParams(id))).Error().To(Succeed())
		for method, params := range map[string]string{
			"notifications/tasks/status": `{"taskId":"task-1"}`,
			"notifications/tasks":        `{"taskId":"task-1"}`,
			"notifications/message":      `{"level":"error","_meta":{"` + protocol.MetaRelatedTask + `":{"taskId":"task-1"}}}`,
		} {
			for _, params := range []string{strings.Replace(params, "task-1", "of-nobody", 1), params} {
				g.Expect(b.Request(ctx, protocol.MethodCallTool, `"name":"notify","task":{},"arguments":{"method":"`+method+`","value":`+params+`}`)).Error().To(Succeed())
			}
			g.Eventually(toA).Should(Receive(And(HaveField("Method", method), aboutTask)))
		}
	}
	g.Expect(leaked).To(BeEmpty())
	g.Expect(toB).NotTo(Receive(HaveField("Params", ContainSubstring("taskId"))))
}

func TestATaskWhoseIDIsUsedAgainGoesToItsNewCaller(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), serving(t, scriptedPod(t).Route("api"))
	a, b := agentOf(t, c, "a", rawclient.Client{}), agentOf(t, c, "b", rawclient.Client{})
	// As from a server that counts from 1 after each restart.
	earlier := must.Get(a.Request(t.Context(), protocol.MethodCallTool, `"name":"write","task":{},"arguments":{"text":"{\"task\":{\"taskId\":\"task-1\"}}"}`))
	beginTask(t, b, "for b")
	id := protocol.NewTask(protocol.MethodCallTool, earlier).Text("taskId")
	g.Expect(a.Request(t.Context(), "tasks/result", taskParams(id))).Error().To(noSuchTask())
}
