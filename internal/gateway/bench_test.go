package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// BenchmarkListTools lists 2,000 tools of 200 servers, from the request to the last byte of the answer. Ten servers
// have stopped answering, each with a call in flight and after announcing a change.
func BenchmarkListTools(b *testing.B) {
	const servers, toolsEach, hung = 200, 10, 10
	g, c := NewWithT(b), gatewaytest.New(b)
	add := func(server *mcp.Server, name string) {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: strings.Repeat("What it does. ", 25)},
			func(context.Context, *mcp.CallToolRequest, textInput) (*mcp.CallToolResult, any, error) {
				return textResult(""), nil, nil
			})
	}
	var all []*mcp.Server
	for i := range servers {
		server := newServer()
		for j := range toolsEach {
			add(server, fmt.Sprint("tool", j))
		}
		all = append(all, server)
		c.Input.Plugins = append(c.Input.Plugins, config.Plugin{ID: fmt.Sprint("p", i), Servers: []config.Route{gatewaytest.NewBridge(b, server).Route("s")}})
	}
	c.Apply()
	a := connect(b, c.URL+"/mcp", nil)
	g.Eventually(a.tools).WithPolling(time.Second).Should(HaveLen(servers * toolsEach))
	for i, server := range all[:hung] {
		add(hang(hang(server, "tools/list", b.Context().Done()), "tools/call", b.Context().Done()), "unlisted")
		go func() { _, _ = a.call(fmt.Sprintf("p%d__s__tool0", i), "") }()
	}

	session := openSession(b, c.URL+"/mcp")
	var took []time.Duration
	var answer reply
	for b.Loop() {
		start := time.Now()
		answer = send(b, http.MethodPost, c.URL+"/mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, "Mcp-Session-Id", session)
		took = append(took, time.Since(start))
	}
	var list struct{ Result mcp.ListToolsResult }
	g.Expect(json.Unmarshal([]byte(answer.Body), &list)).To(Succeed())
	g.Expect(list.Result.Tools).To(HaveLen(servers * toolsEach))
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "ms-median")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "ms-worst")
	b.ReportMetric(float64(len(answer.Body))/1e6, "MB")
}

// BenchmarkCall makes one tool call after another, through a bridge in the same process.
func BenchmarkCall(b *testing.B) {
	g, c := NewWithT(b), gatewaytest.New(b)
	c.Install("p", nil, gatewaytest.NewBridge(b, newServer("echo")).Route("s"))
	g.Eventually(stateOf(b, c)).Should(beReady())
	session := openSession(b, c.URL+"/mcp")
	b.ReportAllocs()
	var answer reply
	for b.Loop() {
		answer = send(b, http.MethodPost, c.URL+"/mcp",
			`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"p__s__echo","arguments":{"text":"x"}}}`, "Mcp-Session-Id", session)
	}
	g.Expect(answer.Body).To(ContainSubstring("echo:x"))
}

// BenchmarkStart times a new gateway until it serves every skill of a catalog, files pulled and checked.
func BenchmarkStart(b *testing.B) {
	for _, plugins := range []int{250, 1000} {
		b.Run(fmt.Sprint(plugins, "plugins"), func(b *testing.B) {
			source := gatewaytest.New(b)
			var all []config.Plugin
			for i := range plugins {
				source.Input.Plugins = nil
				source.Install(fmt.Sprint("p", i), skills(fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i)))
				all = append(all, source.Input.Plugins...)
			}
			for b.Loop() {
				c := gatewaytest.New(b)
				c.Input.SnapshotURL, c.Input.Plugins = source.Input.SnapshotURL, all
				c.Apply()
				awaitFiles(b, c)
			}
		})
	}
}

// BenchmarkOversizedLists gives the gateway's memory while all servers of one plugin answer tools/list with 7 MiB at once.
func BenchmarkOversizedLists(b *testing.B) {
	description, next := strings.Repeat("x", 7<<20), streamable(newServer("t"), nil)
	host := gatewaytest.Serve(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request := jsonrpc.ParseObject([]byte(peek(r))); request.Text("method") == protocol.MethodListTools {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"t","description":"`, request.Get("id"))
			_, _ = io.WriteString(w, description)
			_, _ = io.WriteString(w, `"}]}}`)
			return
		}
		next.ServeHTTP(w, r)
	}))
	for _, servers := range []int{32, 256} {
		b.Run(fmt.Sprint(servers, "servers"), func(b *testing.B) {
			routes := slices.Repeat([]config.Route{(&site{url: host}).route()}, servers)
			for i := range routes {
				routes[i].Name = fmt.Sprint(i)
			}
			var memory runtime.MemStats
			var peak uint64
			for b.Loop() {
				c := gatewaytest.New(b)
				c.Install("p", nil, routes...)
				NewWithT(b).Eventually(func() []health.Server {
					runtime.ReadMemStats(&memory)
					peak = max(peak, memory.HeapInuse)
					return report(b, c).Servers
				}).Should(HaveEach(HaveField("Reason", Not(Equal("Connecting")))))
				c.Remove("p")
			}
			b.ReportMetric(float64(peak)/1e6, "MB-peak-heap")
		})
	}
}
