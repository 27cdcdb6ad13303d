package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/gatewaytest"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/sidecar"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/tools"
)

var requiredScenarios = map[string]int{protocol.LatestSessionVersion: 30, protocol.LatestStatelessVersion: 37}

// TestConformance runs the official suite, which scores 30/30 and 37/37 on a bridge alone.
func TestConformance(t *testing.T) {
	g, programs := NewWithT(t), t.TempDir()
	g.Expect(tools.Build(programs, "./cmd/runner", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")).To(Succeed())
	g.Expect(tools.UseNPM("conformance")).To(Succeed())
	t.Parallel()

	// Each protocol version gets its own server, because that fixture keeps to one kind of version on a connection.
	for version, required := range requiredScenarios {
		score := func(t *testing.T, route config.Route, front func(*testing.T, *gatewaytest.Catalog) string) {
			g, c := NewWithT(t), gatewaytest.New(t)
			c.Install("p", nil, route)
			g.Eventually(stateOf(t, c)).Should(beReady())
			output := runSuite(t, front(t, c)+catalog.ServerPath("p", "s"), "--requirements", version)

			g.Expect(tools.PassedScenarios(output)).To(HaveLen(required), output)
		}
		t.Run("a stdio server's path, "+version, func(t *testing.T) {
			t.Parallel()
			score(t, config.Route{Name: "s", Type: pluginspec.Stdio, URL: startBridge(t, programs)}, addToken)
		})
		t.Run("the merged endpoint, "+version, func(t *testing.T) {
			t.Parallel()
			score(t, config.Route{Name: "s", Type: pluginspec.Stdio, URL: startBridge(t, programs)}, underOwnNames)
		})
		t.Run("a remote server's path, "+version, func(t *testing.T) {
			t.Parallel()
			score(t, config.Route{Name: "s", Type: pluginspec.StreamableHTTP, URL: startRemote(t, programs, version), Egress: loopback}, addToken)
		})
	}

	t.Run("one PerAgent plugin, from the pods of two agents", func(t *testing.T) {
		t.Parallel()
		d := newOnDemand(t, true)
		d.publish(func() { d.route.Listed = listedBy(t, startBridge(t, programs, "--single-agent")) })
		d.startWanted(func(ip string) { startBridge(t, programs, "--single-agent", "--listen="+net.JoinHostPort(ip, d.port)) })
		for version, required := range requiredScenarios {
			t.Run(version, func(t *testing.T) {
				t.Parallel()
				pod := startSidecarAs(t, d.Catalog, tokenOf(d.Catalog, "agent-"+version))
				output := runSuite(t, pod+ownPath, "--requirements", version)
				NewWithT(t).Expect(tools.PassedScenarios(output)).To(HaveLen(required), output)
			})
		}
	})

	for _, scenario := range []string{"enumeration", "manifest", "directory"} {
		t.Run("skills "+scenario, func(t *testing.T) {
			t.Parallel()
			c, content := gatewaytest.New(t), skills("deploy", "rollback")
			content["skills/deploy/references/checklist.md"], content["skills/deploy/scripts/verify.sh"] = "# Checklist\n", "#!/bin/sh\n"
			c.Install("ops", content)
			awaitFiles(t, c)
			output := runSuite(t, addToken(t, c)+catalog.PathMCP, "--scenario", "sep-2640-skills-"+scenario)
			NewWithT(t).Expect(output).To(MatchRegexp(`Passed: [1-9]\d*/\d+, 0 failed, 0 warnings`))
		})
	}
}

// listedBy returns what the manager would publish of the server behind a bridge.
func listedBy(t *testing.T, bridge string) *config.Listed {
	target := health.Target{URL: bridge}
	var listed []health.Tool
	NewWithT(t).Eventually(func() (err error) {
		listed, err = health.ListTools(t.Context(), target, "", "", false)
		return err
	}).Should(Succeed())
	definitions := make([]json.RawMessage, len(listed))
	for i, tool := range listed {
		definitions[i] = tool.Definition
	}
	return &config.Listed{Tools: string(must.Get(json.Marshal(definitions))), Listing: string(must.Get(health.ReadListing(t.Context(), target)))}
}

// startSidecarAs returns the URL of a sidecar whose agent may start.
func startSidecarAs(t *testing.T, c *gatewaytest.Catalog, bearer string) string {
	listener, started := must.Get(net.Listen("tcp", "127.0.0.1:0")), make(chan struct{})
	token := func(context.Context) (string, error) { return bearer, nil }
	options := sidecar.Options{
		Catalogs: []sidecar.Catalog{{Name: c.URL, URL: must.Get(url.Parse(c.URL)), Transport: &http.Transport{}, Token: token}},
		Dir:      t.TempDir(), StartupTimeout: time.Minute, OnStart: func() { close(started) }, Log: slog.New(slog.DiscardHandler),
	}
	var running sync.WaitGroup
	running.Go(func() { _ = sidecar.Run(t.Context(), listener, options) })
	t.Cleanup(running.Wait)
	NewWithT(t).Eventually(started).Should(BeClosed())
	return "http://" + listener.Addr().String()
}

// addToken returns the URL of a proxy that adds the token, since the suite can send none.
func addToken(t *testing.T, c *gatewaytest.Catalog) string {
	g := NewWithT(t)
	target, err := url.Parse(c.URL)
	g.Expect(err).NotTo(HaveOccurred())
	proxy := &httputil.ReverseProxy{
		Transport: bearer(gatewaytest.Token), FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	return gatewaytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick answer closes the request's body under the proxy, which then cuts the stream.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}))
}

func runSuite(t *testing.T, address string, args ...string) string {
	g := NewWithT(t)
	suite := exec.CommandContext(t.Context(), "conformance", append([]string{"server", "--url", address}, args...)...)
	suite.Dir = t.TempDir()
	output, err := suite.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	return string(output)
}

func startBridge(t *testing.T, programs string, flags ...string) string {
	g, root := NewWithT(t), t.TempDir()
	const schema = `{"$schema": "https://agent-plugins.org/schemas/1.0.0/%s.schema.json", %s}`
	for name, members := range map[string]string{
		"plugin": `"name": "p"`, "mcp": `"mcpServers": {"s": {"type": "stdio", "command": "everything-server"}}`,
	} {
		g.Expect(os.WriteFile(filepath.Join(root, name+".json"), fmt.Appendf(nil, schema, name, members), 0o600)).To(Succeed())
	}
	cmd := exec.Command(filepath.Join(programs, "runner"),
		"bridge", "--listen=127.0.0.1:0", "--plugin-root="+root, "--plugin-data="+t.TempDir(), "--server=s")
	cmd.Args = append(cmd.Args, flags...)
	log := gbytes.NewBuffer()
	cmd.Env, cmd.Stderr = []string{"PATH=" + programs, "HOME=" + t.TempDir()}, log
	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() })
	address := regexp.MustCompile(`(http://127\.0\.0\.\d+:\d+)/mcp`)
	g.Eventually(log.Contents).Should(MatchRegexp(address.String()))
	return string(address.FindSubmatch(log.Contents())[1])
}

func startRemote(t *testing.T, programs, version string) string {
	g := NewWithT(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(free.Close()).To(Succeed())
	cmd := exec.CommandContext(t.Context(), filepath.Join(programs, "everything-server"),
		"-http", free.Addr().String(), fmt.Sprint("-stateless=", protocol.IsStateless(version)))
	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _ = cmd.Wait() })
	return "http://" + free.Addr().String()
}

// underOwnNames returns the URL of a proxy that sends every request to /mcp. The suite knows tools and prompts by fixed
// names, so the proxy adds the prefix of server "s" of plugin "p" to each name, and takes it out of each answer.
func underOwnNames(t *testing.T, c *gatewaytest.Catalog) string {
	prefix, target := catalog.ToolPrefix("p", "s"), must.Get(url.Parse(addToken(t, c)))
	prefixed := func(fields jsonrpc.Object) jsonrpc.Object {
		if name := fields.Text("name"); name != "" {
			return fields.With("name", jsonrpc.Quote(prefix+name))
		}
		return fields
	}
	proxy := &httputil.ReverseProxy{
		FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host, r.Out.URL.Path = r.In.Host, catalog.PathMCP
			body, _ := io.ReadAll(r.In.Body)
			message := jsonrpc.ParseObject(body)
			switch method, params := message.Text("method"), message.Object("params"); {
			case protocol.TargetKey(method) == "name":
				body = message.With("params", prefixed(params).JSON()).JSON()
				if name := r.In.Header.Get(protocol.HeaderName); name != "" {
					r.Out.Header.Set(protocol.HeaderName, prefix+name)
				}
			case method == protocol.MethodComplete:
				body = message.With("params", params.With("ref", prefixed(params.Object("ref")).JSON()).JSON()).JSON()
			}
			if len(body) > 0 {
				r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
		},
		ModifyResponse: func(response *http.Response) error {
			reader, writer := io.Pipe()
			go func(body io.ReadCloser) {
				defer body.Close()
				for lines := bufio.NewReader(body); ; {
					line, end := lines.ReadString('\n')
					if _, err := io.WriteString(writer, strings.ReplaceAll(line, prefix, "")); err != nil || end != nil {
						writer.CloseWithError(end)
						return
					}
				}
			}(response.Body)
			response.Body, response.ContentLength = reader, -1
			response.Header.Del("Content-Length")
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		ErrorLog:     slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo),
	}
	return gatewaytest.Serve(t, proxy)
}
