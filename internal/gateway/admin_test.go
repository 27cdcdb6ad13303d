package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/test/must"
)

func adminOf(c *gatewaytest.Catalog) health.Target {
	return health.Target{URL: c.AdminURL, Token: gatewaytest.StatusToken}
}

func needApproval() OmegaMatcher { return MatchError(ContainSubstring("plugdock approve p")) }

func TestOnlyApprovedToolsReachAgents(t *testing.T) {
	t.Parallel()
	g, c, next := NewWithT(t), gatewaytest.New(t), streamable(newServer("a", "b", "unlisted"), nil)
	const a, b, changed = `{"name":"a","title":null}`, `{"name":"b"}`, `{"name":"b","description":"changed"}`
	var second atomic.Value
	second.Store(b)
	route := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request := jsonrpc.ParseObject([]byte(peek(r))); request.Text("method") == "tools/list" {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[%s,%s]}}`, request.Get("id"), a, second.Load())
			return
		}
		next.ServeHTTP(w, r)
	})).route()
	approve := func(entries ...string) (tools []health.Tool) {
		route.ApprovedTools = []string{}
		for _, entry := range entries {
			tools = append(tools, health.NewTool([]byte(entry)))
			route.ApprovedTools = append(route.ApprovedTools, tools[len(tools)-1].Hash)
		}
		c.Install("p", nil, route)
		return tools
	}
	approve()
	changes, ownPath := make(chan struct{}, 100), c.URL+catalog.ServerPath("p", "api")
	all, one := connect(t, c.URL+"/mcp", nil), connect(t, ownPath, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes <- struct{}{} },
	})
	g.Eventually(stateOf(t, c)).Should(HaveField("Withheld", 2))
	g.Expect(all.tools()).To(BeEmpty())
	g.Expect(one.tools()).To(BeEmpty())

	listed := approve(a, b)
	g.Eventually(changes).Should(Receive())
	g.Expect(stateOf(t, c)()).To(And(HaveField("Withheld", 0), HaveField("ToolsHash", health.HashTools(listed))))
	g.Expect(health.ListTools(t.Context(), adminOf(c), "p", "api", false)).To(Equal(listed))
	g.Expect(get(t, c.AdminURL+health.ToolsPath+"?plugin=p&server=api").Status).To(Equal(http.StatusUnauthorized))
	g.Expect(one.call("b", "")).To(Equal("b:"))

	// The server announces nothing.
	second.Store(changed)
	g.Expect(string(rpc(t, ownPath, "tools/list", "{}").JSON())).NotTo(ContainSubstring("changed"))
	g.Eventually(stateOf(t, c)).Should(HaveField("Withheld", 1))
	g.Expect(all.tools()).To(ConsistOf("p__api__a"))
	g.Expect(one.tools()).To(ConsistOf("a"))
	g.Expect(get(t, c.URL+catalog.PathPlugins).Body).NotTo(ContainSubstring("changed"))
	for _, tool := range []string{"b", "unlisted"} {
		g.Expect(one.call(tool, "")).Error().To(needApproval())
		g.Expect(all.call("p__api__"+tool, "")).Error().To(needApproval())
	}

	approve(a, changed)
	g.Expect(all.call("p__api__b", "")).To(Equal("b:"))
}

func TestHeldCallNeedsApprovalOfTheToolThatRunsIt(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	pod := newPod(t, newServer("t"), "a")
	route := pod.Route("s")
	c.Install("p", nil, route)
	g.Eventually(stateOf(t, c)).Should(beReady())
	route.ApprovedTools = []string{must.Get(health.ListTools(t.Context(), adminOf(c), "p", "s", false))[0].Hash}
	c.Install("p", nil, route)

	pod.Refuse(true)
	held := connect(t, c.URL+"/mcp", nil).begin("p__s__t", "")
	g.Eventually(pod.Refused).ShouldNot(BeZero())
	pod.Report(reasons.Updating).Stop()
	pod.Start(addLongTool(newServer(), "t", 10))
	g.Eventually(held).Should(Receive(ContainSubstring("plugdock approve p")))
}

func TestHistoryIsPassedOnToTheManager(t *testing.T) {
	t.Parallel()
	g, c := NewWithT(t), gatewaytest.New(t)
	manager := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, r.URL, " ", r.Header.Get("Authorization"))
	}))
	c.Input.SnapshotURL = manager.url
	c.Apply()
	const path = "/history/team/snapshots/sha256:1?x=1"
	g.Expect(get(t, c.AdminURL+path, "Authorization", "Bearer own")).To(And(HaveField("Status", http.StatusTeapot), HaveField("Body", path+" Bearer own")))
	g.Expect(send(t, http.MethodPost, c.AdminURL+path, "").Status).To(Equal(http.StatusMethodNotAllowed))
	for _, url := range []string{c.AdminURL + "/history/%2e%2e/snapshots/1", c.AdminURL + "/snapshots/1", c.URL + path} {
		g.Expect(get(t, url).Status).To(Equal(http.StatusNotFound), url)
	}
	g.Expect(manager.requests()).To(HaveLen(1))
}
