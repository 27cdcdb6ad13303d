package gateway_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
)

// twoApps starts a gateway with the plugins "first" and "second".
func twoApps(t *testing.T) *gatewaytest.Catalog {
	c := gatewaytest.New(t)
	for _, id := range []string{"first", "second"} {
		c.Install(id, nil, gatewaytest.NewApp(t, id))
	}
	awaitServers(t, c)
	return c
}

func awaitServers(t testing.TB, c *gatewaytest.Catalog) {
	NewWithT(t).Eventually(func() []health.Server { return report(t, c).Servers }).Should(HaveEach(beReady()))
}

// agentAt opens a session at a path as a ServiceAccount.
func agentAt(t testing.TB, c *gatewaytest.Catalog, path, account string) *rawclient.Client {
	client := &rawclient.Client{
		URL: c.URL + path, Version: protocol.LatestSessionVersion,
		Header: http.Header{"Authorization": {"Bearer " + c.AgentToken(gatewaytest.Namespace, account, time.Hour)}},
	}
	must.Do(client.Open(t.Context()))
	return client
}

// urisIn returns the values of all members that name a resource.
func urisIn(raw json.RawMessage) (uris []string) {
	for _, match := range regexp.MustCompile(`(?:"uri|resourceUri|outputTemplate)":"([^"]*)"`).FindAllSubmatch(raw, -1) {
		uris = append(uris, string(match[1]))
	}
	return uris
}

func readAt(t *testing.T, a *rawclient.Client, uri string) (json.RawMessage, error) {
	return a.Request(t.Context(), protocol.MethodReadResource, `"uri":"`+uri+`"`)
}

func TestEachToolGetsItsOwnPage(t *testing.T) {
	t.Parallel()
	g, a := NewWithT(t), agentAt(t, twoApps(t), catalog.PathMCP, "a")
	uris := urisIn(must.Get(a.Request(t.Context(), protocol.MethodListTools, "")))
	g.Expect(uris).To(And(HaveLen(8), HaveEach(HavePrefix("ui://"))))
	for i, uri := range uris {
		want := []string{"first", "second"}[i/4] + " read ui://app/" + []string{"x", "y"}[i/2%2]
		g.Expect(readAt(t, a, uri)).To(And(ContainSubstring(want), ContainSubstring(`"uri":"`+uri+`"`)))
	}
	g.Expect(uris[0]).To(Equal("ui://app/x.html"))
	g.Expect(a.Request(t.Context(), protocol.MethodListResources, "")).To(WithTransform(urisIn, HaveExactElements(uris[0], uris[4])))
	g.Expect(readAt(t, a, "plugdock://second/s/ui://app/x.html")).To(ContainSubstring("second read ui://app/x.html"))
}

func TestURIsThatAServerHandsOutLeadBackToIt(t *testing.T) {
	t.Parallel()
	g, ctx, a := NewWithT(t), t.Context(), agentAt(t, twoApps(t), catalog.PathMCP, "a")
	for _, id := range []string{"first", "second"} {
		for _, own := range []string{
			"ui://app/x.html", "ui://app/new.html", "file:///tmp/a", "urn:x", "https://docs.test/a", "https://docs.test/a#b",
			"skill://first/a/SKILL.md", "plugdock://first/s/urn:x", "ui://plugdock/first/s/x", "https://docs.test/#:~:plugdock=first/s",
		} {
			link := `"name":"` + id + `__s__link","arguments":{"to":"`
			if strings.Contains(own, "plugdock") && id == "first" {
				continue // As an argument, it is an alias of that server's.
			}
			uris := urisIn(must.Get(a.Request(ctx, protocol.MethodCallTool, link+own+`"}`)))
			uris = append(uris, urisIn(must.Get(a.Request(ctx, protocol.MethodGetPrompt, link+own+`"}`)))...)
			g.Expect(uris).To(And(HaveLen(3), HaveEach(uris[0])))
			read, err := readAt(t, a, uris[0])
			g.Expect(string(read), err).To(ContainSubstring(`"`+id+" read "+own+`"`), uris[0])
			g.Expect(readAt(t, a, urisIn(read)[1])).To(ContainSubstring(id + " read part:1"))
			g.Expect(a.Request(ctx, protocol.MethodCallTool, link+uris[0]+`"}`)).To(ContainSubstring(`"`+id+" got "+own+`"`), "the server gets its own URI back")
			if strings.HasPrefix(own, "https:") {
				g.Expect(uris[0]).To(HavePrefix(own), "a browser can still follow it")
			}
		}
	}
}

func TestTasksWorkAtTheMergedEndpoint(t *testing.T) {
	t.Parallel()
	g, ctx, c := NewWithT(t), t.Context(), twoApps(t)
	a, b := agentAt(t, c, catalog.PathMCP, "a"), agentAt(t, c, catalog.PathMCP, "b")
	var ids []string
	for _, plugin := range []string{"first", "second"} {
		began := must.Get(a.Request(ctx, protocol.MethodCallTool, `"name":"`+plugin+`__s__slow","task":{}`))
		id := protocol.NewTask(protocol.MethodCallTool, began).Text("taskId")
		for _, method := range []string{"tasks/get", "tasks/result"} {
			result, err := a.Request(ctx, method, taskParams(id))
			g.Expect(string(result), err).To(And(ContainSubstring(plugin+" got"), ContainSubstring(taskParams(id))))
			g.Expect(readAt(t, a, urisIn(result)[0])).To(ContainSubstring(plugin + " read report:1"))
			g.Expect(b.Request(ctx, method, taskParams(id))).Error().To(noSuchTask())
		}
		g.Expect(agentAt(t, c, catalog.ServerPath(plugin, "s"), "a").Request(ctx, "tasks/get", taskParams(id))).Error().To(Succeed())
		ids = append(ids, id)
	}
	g.Expect(a.Description).To(ContainSubstring(`"tasks":{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}`))
	g.Expect(a.Request(ctx, protocol.MethodListTasks, "")).To(And(ContainSubstring(ids[0]), ContainSubstring(ids[1])))
	g.Expect(b.Request(ctx, protocol.MethodListTasks, "")).To(MatchJSON(`{"tasks":[]}`))
	g.Expect(a.Request(ctx, "tasks/cancel", taskParams("task-1"))).Error().To(noSuchTask())
	g.Expect(a.Request(ctx, "tasks/cancel", taskParams(ids[1]))).Error().To(Succeed())
	g.Expect(records(c)).To(ContainElement(haveFields("method", "tasks/cancel", "plugin", "second", "outcome", "ok", "task", ids[1])))
}

func TestClientsCanAskForShorterNames(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	stem := strings.Repeat("long_", 11)
	own := []string{"short", stem + "a", stem + "b", stem + stem}
	c.Install("p", nil, gatewaytest.NewBridge(t, newServer(own...)).Route("s"))
	awaitServers(t, c)
	for _, path := range []string{catalog.PathMCP, catalog.ServerPath("p", "s")} {
		url := c.URL + path + "?max-name-length=40"
		names := must.Get(connect(t, url, nil).tools())
		g.Expect(names).To(And(HaveEach(MatchRegexp(`^[\w-]{1,40}$`)), ContainElement(HaveSuffix("short"))))
		// This replica has listed nothing.
		other := gatewaytest.New(t)
		other.Install("p", nil, c.Input.Plugins[0].Servers...)
		awaitServers(t, other)
		var called []string
		for _, name := range names {
			answer := must.Get(connect(t, other.URL+path+"?max-name-length=40", nil).call(name, ""))
			called = append(called, strings.TrimSuffix(answer, ":"))
		}
		g.Expect(called).To(ConsistOf(own))
		g.Expect(records(other)).To(ContainElement(haveFields("tool", stem+"a", "outcome", "ok")))
	}
	g.Expect(get(t, c.URL+"/mcp?max-name-length=3")).To(And(HaveField("Status", http.StatusBadRequest), HaveField("Body", ContainSubstring("from 16 to 64"))))
}

func TestARemoteAnswerIsReadByWhatItHolds(t *testing.T) {
	t.Parallel()
	const events = "text/event-stream"
	for name, kind := range map[string]struct {
		label, before, after string
		staysOpen            bool
	}{
		"JSON as events":            {label: events},
		"padded JSON as events":     {label: events, before: "\ufeff\r\n ", after: "\n\n"},
		"JSON that never ends":      {label: events, staysOpen: true},
		"JSON after a notification": {label: events, before: `{"jsonrpc":"2.0","method":"notifications/other"}` + "\n"},
		"JSON as text":              {label: "text/plain"},
		"events as JSON":            {label: "application/json", before: "event: message\ndata: ", after: "\n\n"},
		"events as text":            {label: "text/plain", before: ": hello\n\ndata: ", after: "\n\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := streamable(newServer("echo"), &mcp.StreamableHTTPOptions{JSONResponse: true})
			c := serving(t, newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPost {
					w.WriteHeader(http.StatusMethodNotAllowed)
					return
				}
				answer := httptest.NewRecorder()
				server.ServeHTTP(answer, r)
				w.Header().Set(protocol.HeaderSessionID, answer.Header().Get(protocol.HeaderSessionID))
				w.Header().Set("Content-Type", kind.label)
				if w.WriteHeader(answer.Code); answer.Body.Len() > 0 {
					_, _ = io.WriteString(w, kind.before+strings.TrimSpace(answer.Body.String())+kind.after)
					if _ = http.NewResponseController(w).Flush(); kind.staysOpen {
						<-r.Context().Done()
					}
				}
			})).route())
			NewWithT(t).Expect(connect(t, c.URL+"/mcp", nil).call("p__api__echo", "hi")).To(Equal("echo:hi"))
		})
	}
}

func TestAServerThatAnswersWithoutMCPIsNotUnreachable(t *testing.T) {
	t.Parallel()
	for _, transport := range []pluginspec.Transport{pluginspec.StreamableHTTP, pluginspec.SSE} {
		for _, body := range []string{`{"status":"ok"}`, "<html>\n</html>\n"} {
			c := gatewaytest.New(t)
			route := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, body)
			})).route()
			route.Type = transport
			c.Install("p", nil, route)
			NewWithT(t).Eventually(stateOf(t, c)).Should(failWith(reasons.HandshakeFailed, "no MCP message"))
		}
	}
}
