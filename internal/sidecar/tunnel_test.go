package sidecar_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/client"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/mcp/tunnel"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/rawclient"
	"github.com/plugdock/plugdock/test/stdioserver"
)

var eras = []string{protocol.LatestSessionVersion, rawclient.Stateless}

// scripted is a stdioserver behind a bridge's tunnel.
type scripted struct {
	*client.Client
	route config.Route
}

func newScripted(t testing.TB) scripted {
	ours, theirs := net.Pipe()
	go stdioserver.Serve(theirs, theirs, stdioserver.Options{Version: protocol.LatestSessionVersion})
	c := client.New(client.Options{})
	t.Cleanup(must.Get(c.Connect(t.Context(), jsonrpc.NewLineStream(ours, ours))).Close)
	status, mux := &health.Publisher{}, http.NewServeMux()
	status.Set(health.Report{Servers: []health.Server{{Instance: "one", Ready: true}}})
	mux.Handle(health.Path, status)
	mux.Handle(tunnel.Path, tunnel.NewHandler(c))
	return scripted{c, config.Route{Name: "s", Type: pluginspec.Stdio, URL: gatewaytest.Serve(t, mux)}}
}

func (s scripted) state() (state stdioserver.State) {
	must.Do(json.Unmarshal(must.Get(s.Call(context.Background(), &protocol.Request{Method: "test/state"})), &state))
	return state
}

func (s scripted) release(name string) {
	must.Get(s.Call(context.Background(), &protocol.Request{Method: "test/release", Params: jsonrpc.Object{}.With("name", jsonrpc.Quote(name))}))
}

// runScripted starts a pod whose catalog has the server s of the plugin p.
func runScripted(t testing.TB) (*pod, scripted) {
	p, server := newPod(t), newScripted(t)
	p.Install("p", nil, server.route)
	p.run()
	return p, server
}

func (p *pod) open(path, version string) *rawclient.Client {
	p.t.Helper()
	agent := &rawclient.Client{URL: p.endpoint + path, Version: version, Capabilities: `{"elicitation":{},"sampling":{}}`}
	p.Expect(agent.Open(p.t.Context())).To(Succeed())
	return agent
}

// hold starts a call that runs until its release. The channel gets its text or its error.
func (p *pod) hold(ctx context.Context, server scripted, agent *rawclient.Client, tool, name string) <-chan string {
	p.t.Helper()
	outcome := make(chan string, 1)
	go func() {
		text, err := agent.Call(ctx, tool, `{"name":"`+name+`"}`)
		if err != nil {
			text = err.Error()
		}
		outcome <- text
	}()
	p.Eventually(server.state).Should(HaveField("Running", ContainElement(name)))
	return outcome
}

var ownPath = catalog.ServerPath("p", "s")

func TestAgentsGetAllOfTheProtocol(t *testing.T) {
	for _, version := range eras {
		for name, c := range map[string]struct {
			path, prefix string
			catalogs     int
		}{"own path": {ownPath, "", 1}, "merged": {catalog.PathMCP, "p__s__", 1}, "two catalogs": {catalog.PathMCP, "p__s__", 2}} {
			t.Run(name+" "+version, func(t *testing.T) {
				p, server, ctx := newPod(t), newScripted(t), t.Context()
				owner := p.service
				if c.catalogs == 2 {
					owner = p.addCatalog()
				}
				owner.Install("p", nil, server.route)
				p.run()
				agent := p.open(c.path, version)
				p.Expect(string(agent.Description)).To(ContainSubstring("Be brief."))

				const exact = `{"n":12345678901234567890123,"unknown":[1.0]}`
				p.Expect(agent.Request(ctx, "tools/call", `"name":"`+c.prefix+`mirror","arguments":`+exact)).To(ContainSubstring(exact))
				p.Expect(agent.Call(ctx, c.prefix+"fail", `{"value":{"code":7,"message":"no","extra":1}}`)).Error().
					To(MatchError(`{"code":7,"message":"no","extra":1}`))

				var progress []string
				agent.Meta, agent.Notify = `"progressToken":"mine"`, func(m rawclient.Message) { progress = append(progress, string(m.Params)) }
				p.Expect(agent.Call(ctx, c.prefix+"progress", `{"text":"done"}`)).To(Equal("done"))
				p.Expect(progress).To(And(HaveLen(3), HaveEach(ContainSubstring(`"mine"`))))
				agent.Meta, agent.Notify = "", nil

				agent.Answer = func(m rawclient.Message) string { return fmt.Sprintf(`{"asked":%q}`, m.Method) }
				for _, method := range []string{"elicitation/create", "sampling/createMessage"} {
					p.Expect(agent.Call(ctx, c.prefix+"ask", `{"method":"`+method+`"}`)).To(Equal(`{"asked":"` + method + `"}`))
				}

				changes := must.Get(agent.Listen(ctx))
				must.Get(agent.Call(ctx, c.prefix+"retool", `{"name":"added"}`))
				p.Eventually(changes).Should(Receive(HaveField("Method", protocol.NotificationToolsChanged)))
				p.Eventually(agent.Request).WithArguments(ctx, "tools/list", "").Should(ContainSubstring(c.prefix + "added"))

				holding, leave := context.WithCancel(ctx)
				defer leave()
				p.hold(holding, server, agent, c.prefix+"hold", "cancelled")
				if version == rawclient.Stateless {
					leave()
				} else {
					p.Expect(agent.Post(ctx, `"method":"notifications/cancelled","params":{"requestId":1}`)).To(Succeed())
				}
				p.Eventually(server.state).Should(HaveField("Running", BeEmpty()))
			})
		}
	}
}

func TestMessagesHaveTheGatewaysSizeLimit(t *testing.T) {
	p, _ := runScripted(t)
	agent, text := p.open(ownPath, protocol.LatestSessionVersion), strings.Repeat("x", 30<<20)
	p.Expect(must.Get(agent.Call(t.Context(), "echo", `{"text":"`+text+`"}`))).To(HaveLen(len(text)))
	p.Expect(agent.Call(t.Context(), "echo", `{"text":"`+text+text[:3<<20]+`"}`)).Error().To(MatchError(ContainSubstring("32 MiB")))
	p.Expect(agent.Call(t.Context(), "large", fmt.Sprintf(`{"size":%d}`, 33<<20))).Error().To(MatchError(ContainSubstring("32 MiB")))
	p.Expect(agent.Call(t.Context(), "echo", `{"text":"after"}`)).To(Equal("after"))
}

func TestDrainFailsNoCallAndKeepsSubscriptions(t *testing.T) {
	for _, version := range eras {
		t.Run(version, func(t *testing.T) {
			p, server := newPod(t), newScripted(t)
			p.Install("p", nil, server.route)
			first, second := p.NewReplica(), p.NewReplica()
			gatewaytest.Join(first, second)
			p.backend.Store(must.Get(url.Parse(first.URL)))
			p.run()
			agent := p.open(ownPath, version)
			updates := must.Get(agent.Listen(t.Context(), "file:///a"))
			held := p.hold(t.Context(), server, agent, "peek", "across")

			var calls atomic.Int64
			var callers sync.WaitGroup
			busy, stop := context.WithCancel(t.Context())
			defer callers.Wait()
			defer stop()
			for range 4 {
				caller := p.open(ownPath, version)
				callers.Go(func() {
					for busy.Err() == nil {
						if _, err := caller.Call(t.Context(), "echo", `{"text":"x"}`); err != nil {
							t.Error(err)
							return
						}
						calls.Add(1)
					}
				})
			}
			moved, drained := make(chan struct{}, 1), make(chan struct{})
			p.intercept.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == catalog.PathTunnel {
					moved <- struct{}{}
				}
				return false
			}))
			p.backend.Store(must.Get(url.Parse(second.URL)))
			go func() {
				first.Drain(t.Context(), 10*time.Millisecond, func() {})
				first.Kill()
				close(drained)
			}()
			p.Eventually(moved).Should(Receive())
			p.Eventually(calls.Load).Should(BeNumerically(">", calls.Load()+20))
			p.Expect(drained).NotTo(BeClosed())
			server.release("across")
			p.Eventually(held).Should(Receive(Equal("across")))
			p.Eventually(drained).Should(BeClosed())
			stop()
			callers.Wait()
			p.Expect(server.state().Methods["tools/call"]).To(BeEquivalentTo(calls.Load()+1), "no call is sent twice")

			p.Eventually(func() <-chan rawclient.Message {
				must.Get(agent.Call(t.Context(), "notify", `{"method":"notifications/resources/updated","value":{"uri":"file:///a/part"}}`))
				return updates
			}).Should(Receive(HaveField("Params", ContainSubstring("file:///a/part"))))
		})
	}
}

// gatewayLosses are the ways in which a pod loses its gateway without a drain.
var gatewayLosses = map[string]func(*pod){
	"killed": func(p *pod) { p.stopService(); p.startService() },
	"silent": func(p *pod) { p.losses.Add(1) },
}

func TestLostGatewayFailsOnlyTheCallsOnIt(t *testing.T) {
	for name, lose := range gatewayLosses {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, server := runScripted(t)
			agent := p.open(ownPath, protocol.LatestSessionVersion)
			held := p.hold(t.Context(), server, agent, "peek", "lost")
			lose(p)
			p.Eventually(held).Should(Receive(ContainSubstring("may have run and is not sent again")))
			p.Expect(agent.Call(t.Context(), "echo", `{"text":"same session"}`)).To(Equal("same session"))
			p.Expect(server.state().Started).To(ConsistOf("lost"))
		})
	}
}

func TestSessionOutlivesTheSidecar(t *testing.T) {
	p, _ := runScripted(t)
	agent := p.open(ownPath, protocol.LatestSessionVersion)
	p.stop()
	p.start()
	p.Eventually(agent.Call).WithArguments(t.Context(), "echo", `{"text":"again"}`).Should(Equal("again"))
}

func TestSessionsEndWithTheirServer(t *testing.T) {
	p, _ := runScripted(t)
	agent := p.open(ownPath, protocol.LatestSessionVersion)
	stream := must.Get(agent.Listen(t.Context()))
	p.Remove("p")
	p.Eventually(stream).Should(BeClosed())
	p.Expect(agent.Call(t.Context(), "echo", "{}")).Error().To(MatchError(ContainSubstring("404")))
}

func TestTunnelFollowsTheToken(t *testing.T) {
	t.Parallel()
	p, server := newPod(t), newScripted(t)
	p.Install("p", nil, server.route)
	p.run()
	p.setToken(p.AgentToken(gatewaytest.Namespace, "before", 5*time.Second))
	agent := p.open(ownPath, protocol.LatestSessionVersion)
	held := p.hold(t.Context(), server, agent, "peek", "across")
	p.setToken(p.AgentToken(gatewaytest.Namespace, "after", time.Hour))
	p.Eventually(func() string {
		p.Expect(agent.Call(t.Context(), "echo", `{"text":"x"}`)).To(Equal("x"))
		return p.Log()
	}).WithPolling(100 * time.Millisecond).Should(ContainSubstring(`"caller":"system:serviceaccount:team-a:after"`))
	server.release("across")
	p.Eventually(held).Should(Receive(Equal("across")))
}
