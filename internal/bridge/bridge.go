// Package bridge runs one stdio MCP server of a plugin and shares it among
// agents. It starts and restarts the process, decides which calls may overlap,
// and reports whether the server answers. The protocol is left to the packages under mcp.
//
// A program holds one Bridge and starts no other child: the bridge reaps every
// child, and stops every descendant along with the server.
package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/client"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/podstate"
	"github.com/plugdock/plugdock/internal/redact"
)

// Options says what to run, and how.
type Options struct {
	Root, Data string
	Server     string
	// Workspace is the agent's folder, if the server shares it.
	Workspace string
	// Args replaces the plugin's arguments unless it is nil.
	Args []string
	// Environ is the bridge's own environment, prefixed variables included.
	Environ []string
	// Parallel lets all calls overlap.
	Parallel bool
	// SingleAgent says that all callers are one agent. Its server is offered roots: the folders in Roots, or else the agent's.
	SingleAgent bool
	Roots       []string

	// Pod says when the server may run. Without one it always may.
	Pod podstate.Dir
	// Workload identifies the pod's code and settings in the health report.
	Workload string
	// Cache, if set, is where npx and uvx keep packages for a server whose HOME is Home.
	Cache, Home string

	// TokenFile holds the bearer token. Without one, no token is asked for.
	TokenFile string
	// TLSDir holds the plugin's certificate. Without one, the bridge serves plain HTTP to whoever has the token.
	TLSDir string
	// Grace is how long the calls in flight may take when the bridge stops.
	Grace  time.Duration
	Timing Timing
	// Log, if set, gets the bridge's own records, which otherwise go among the server's lines.
	Log *slog.Logger `json:"-"`
}

// Timing holds the bridge's time limits. A zero field has its default.
type Timing struct {
	// Wait bounds a call's wait for a permit, and its wait for the server to start.
	Wait time.Duration
	// Input is how long an agent has to answer a request of the server. Its call keeps its permit meanwhile.
	Input time.Duration
	// Start bounds the first attempt to start the server.
	Start time.Duration
	// Tick is the unit in which a server's silence is counted.
	Tick time.Duration
	// Drain is how long a call may run once the pod stands by.
	Drain time.Duration
}

// Bridge is a protocol.Backend in front of a process.
type Bridge struct {
	options  Options
	server   pluginspec.Server
	env      environment
	instance string
	// fingerprints let a gateway mask the secrets of env without holding them.
	fingerprints json.RawMessage

	stderr io.Writer
	log    *slog.Logger

	client    *client.Client
	limiter   *limiter
	calls     *callTracker
	publisher health.Publisher
	activity  activity

	// state is what callers see: serverState, unless the bridge is draining.
	state       atomic.Pointer[state]
	stateMu     sync.Mutex
	serverState state
	draining    bool
	// unattributed says that a message of the server has reached nobody because agents share it.
	unattributed bool

	// toolsVersion counts the server's announcements that its tools have changed.
	toolsVersion atomic.Int64
	toolsChanged chan struct{}
}

// New finds the server in the plugin's folder. The server's log and the
// bridge's own go to stderr.
func New(options Options, stderr io.Writer) (*Bridge, error) {
	server, err := findServer(options.Root, options.Server, options.Workspace != "")
	if err != nil {
		return nil, err
	}
	env, err := readEnvironment(options.Environ)
	if err != nil {
		return nil, err
	}
	if server = server.WithoutEnv(env.supplies); options.Args != nil {
		server.Args = options.Args
	}
	if options.Workspace != "" {
		options.SingleAgent, options.Roots = true, []string{options.Workspace}
	}
	// Most agents give a call 60 s, and should learn the cause before they give up.
	options.Timing.Wait = cmp.Or(options.Timing.Wait, 45*time.Second)
	options.Timing.Start = cmp.Or(options.Timing.Start, 2*time.Minute)
	options.Timing.Tick = cmp.Or(options.Timing.Tick, time.Second/ticksPerSecond)

	b := &Bridge{
		options: options, server: server, env: env, instance: rand.Text(),
		stderr: stderr, limiter: newLimiter(options.Timing.Wait), toolsChanged: make(chan struct{}, 1),
		calls: newCallTracker(cmp.Or(options.Timing.Drain, health.DrainTimeout)),
	}
	b.fingerprints = redact.Fingerprint(slices.AppendSeq(slices.Clone(env.secretValues), maps.Values(env.values)))
	b.log = cmp.Or(options.Log, slog.New(slog.NewTextHandler(stderr, nil)))
	b.client = client.New(client.Options{
		Log: b.log, Redact: b.env.redactor.forLog, InputTimeout: cmp.Or(options.Timing.Input, 2*time.Minute),
		SingleAgent: options.SingleAgent, Unattributed: b.reportUnattributed,
	})
	if options.SingleAgent {
		b.client.OfferRoots(options.Roots)
	}
	b.activity.touch()
	b.publisher.IdleFor = b.idleFor
	b.setState(starting)
	return b, nil
}

func findServer(root, name string, hasProject bool) (pluginspec.Server, error) {
	result := pluginspec.Load(root, pluginspec.Options{ServersOnly: true, HasProject: hasProject})
	var names []string
	if result.Plugin != nil {
		for _, server := range result.Plugin.Servers {
			if server.Type != pluginspec.Stdio {
				continue
			}
			if server.Name == name {
				return server, nil
			}
			names = append(names, server.Name)
		}
	}
	problems := []error{fmt.Errorf("%s has no valid stdio server %q; it has %q", root, name, names)}
	for _, d := range result.Diagnostics {
		if d.Severity == pluginspec.Error {
			problems = append(problems, fmt.Errorf("%s: %s", d.Path, d.Message))
		}
	}
	return pluginspec.Server{}, errors.Join(problems...)
}

// Describe implements protocol.Backend. Once the server has run, it answers during a restart too.
func (b *Bridge) Describe(ctx context.Context) (protocol.Description, error) {
	description, err := b.client.Describe(ctx)
	if err != nil {
		if _, err = b.waitReady(ctx, 0); err == nil {
			description, err = b.client.Describe(ctx)
		}
	}
	description.Secrets = b.fingerprints
	return description, err
}

// Listen implements protocol.Backend.
func (b *Bridge) Listen(ctx context.Context, filter protocol.Filter, deliver func(jsonrpc.Notification)) (func(), error) {
	if len(filter.URIs) == 0 {
		return b.client.Listen(ctx, filter, deliver)
	}
	b.activity.begin()
	_, err := b.waitReady(ctx, 0)
	var stop func()
	if err == nil {
		stop, err = b.client.Listen(ctx, filter, deliver)
	}
	if err != nil {
		b.activity.end()
		return nil, err
	}
	return sync.OnceFunc(func() { stop(); b.activity.end() }), nil
}

// Call implements protocol.Backend.
func (b *Bridge) Call(ctx context.Context, req *protocol.Request) (json.RawMessage, error) {
	if countsAsUse(req.Method) {
		b.activity.begin()
		defer b.activity.end()
	}
	var name string
	if req.Method == protocol.MethodCallTool {
		name = req.Params.Text("name")
	}
	size, continues := req.Params.Size(), b.calls.continues(req)
	if needsPermit(req.Method) {
		w := &waiter{caller: req.Caller.Name, size: size, continues: continues, isExclusive: func(server *state) bool {
			readOnly := server.tools.byName[name].readOnly && server.tools.version == b.toolsVersion.Load()
			return req.Method == protocol.MethodCallTool && !readOnly && !b.options.Parallel
		}}
		if err := b.limiter.acquire(ctx, w); err != nil {
			return nil, err
		}
		defer b.limiter.release()
		size = 0 // The limiter has counted it.
	}
	for {
		// The server may have ended since the call was admitted.
		current := b.state.Load()
		if !current.admits(continues) {
			var err error
			if current, err = b.waitReady(ctx, size); err != nil {
				return nil, err
			}
		}
		if err := current.tools.byName[name].paramHeaders.Check(req); err != nil {
			return nil, err
		}
		result, err := b.calls.track(ctx, req, b.client.Call)
		if !errors.Is(err, jsonrpc.ErrNotSent) || errors.Is(err, updating.failure) || ctx.Err() != nil {
			return result, err
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return nil, err
		}
	}
}

// needsPermit reports whether a method may touch the server's data. Others, such as lists, must not wait behind a
// long call.
func needsPermit(method string) bool {
	return method == protocol.MethodCallTool || method == protocol.MethodReadResource || method == protocol.MethodGetPrompt
}
