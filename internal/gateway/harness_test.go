package gateway_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
)

func TestMain(m *testing.M) {
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	os.Exit(m.Run())
}

type textInput struct {
	Text string `json:"text,omitempty"`
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func addTool(server *mcp.Server, name string, run func(ctx context.Context, text string) string) {
	mcp.AddTool(server, &mcp.Tool{Name: name},
		func(ctx context.Context, _ *mcp.CallToolRequest, in textInput) (*mcp.CallToolResult, any, error) {
			return textResult(run(ctx, in.Text)), nil, nil
		})
}

// newServer returns an MCP server whose tools answer with their own name and their input.
func newServer(tools ...string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	for _, name := range tools {
		addTool(server, name, func(_ context.Context, text string) string { return name + ":" + text })
	}
	return server
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// agent is the official client.
type agent struct {
	*mcp.ClientSession
	t testing.TB
}

func connect(t testing.TB, url string, options *mcp.ClientOptions) agent {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, options)
	session, err := client.Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(gatewaytest.Token)}}, nil)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = session.Close() })
	return agent{session, t}
}

func (a agent) tools() ([]string, error) {
	names := []string{}
	for tool, err := range a.Tools(a.t.Context(), nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	return names, nil
}

func (a agent) call(name, text string) (string, error) {
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: name, Arguments: textInput{text}})
	if err != nil {
		return "", err
	}
	return result.Content[0].(*mcp.TextContent).Text, nil
}

type reply struct {
	Status int
	Header http.Header
	Body   string
}

func send(t testing.TB, method, url, body string, headers ...string) reply {
	t.Helper()
	g := NewWithT(t)
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	g.Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Authorization", "Bearer "+gatewaytest.Token)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	g.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	g.Expect(err).NotTo(HaveOccurred())
	return reply{response.StatusCode, response.Header, string(text)}
}

func get(t testing.TB, url string, headers ...string) reply {
	t.Helper()
	return send(t, http.MethodGet, url, "", headers...)
}

func openSession(t testing.TB, url string) (id string) {
	t.Helper()
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}`
	return send(t, http.MethodPost, url, initialize).Header.Get("Mcp-Session-Id")
}

// rpc makes one request in a session of its own, and returns the whole response.
func rpc(t testing.TB, url, method, params string) jsonrpc.Object {
	t.Helper()
	answer := send(t, http.MethodPost, url, `{"jsonrpc":"2.0","id":2,"method":"`+method+`","params":`+params+`}`,
		"Mcp-Session-Id", openSession(t, url), "Accept", "application/json")
	NewWithT(t).Expect(json.Valid([]byte(answer.Body))).To(BeTrue(), answer.Body)
	return jsonrpc.ParseObject([]byte(answer.Body))
}

// report reads the gateway's health as the manager does.
func report(t testing.TB, c *gatewaytest.Catalog) (first health.Report) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_ = health.Watch(ctx, health.Target{URL: c.AdminURL, Token: gatewaytest.StatusToken}, func(r health.Report) { first = r; cancel() })
	return first
}

// stateOf polls the catalog's only server.
func stateOf(t testing.TB, c *gatewaytest.Catalog) func() health.Server {
	return func() (state health.Server) {
		if servers := report(t, c).Servers; len(servers) == 1 {
			return servers[0]
		}
		return state
	}
}

func beReady() OmegaMatcher { return HaveField("Ready", true) }
