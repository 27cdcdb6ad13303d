package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/audit"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/localplugin"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/mcp/tunnel"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// maxPodRequests bounds the connections that a sidecar has open inside its streams.
const maxPodRequests = 64

// podGateway serves one agent's pod the plugins of scope AgentPod that run in it, each at the revision that the pod
// began with. It is a Gateway of its own, so a call takes the same way as any other. It has its parent's rules, rate
// limits, budget and audit log, and reaches the bridges through the sidecar's connection, with which it ends.
type podGateway struct {
	*Gateway

	parent  *Gateway
	caller  protocol.Caller
	plugins []localplugin.Plugin
	streams *tunnel.Streams
	policy  atomic.Pointer[access.Policy]
}

// adopt has a Gateway that is being made use what it shares with its parent.
func (p *podGateway) adopt(g *Gateway) {
	p.Gateway, g.audit, g.budget = g, p.parent.audit, p.parent.budget
	g.pool.Parent, g.pool.Bridges = &p.parent.pool, pki.Via(p.dialBridge)
	g.puller.FromReplicas = func(ctx context.Context, digest snapshot.Digest) bool {
		return g.puller.Cache.Has(digest) || p.parent.pullFromReplicas(ctx, digest)
	}
}

// dialBridge begins a connection with the address of the bridge that the sidecar is to join it to.
func (p *podGateway) dialBridge(_ context.Context, _, hostPort string) (net.Conn, error) {
	conn, err := p.streams.Open()
	if err != nil {
		return nil, err
	}
	address, _, _ := strings.Cut(hostPort, ":")
	if _, err := io.WriteString(conn, address); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// serve returns when the sidecar's connection or the parent has ended.
func (p *podGateway) serve() {
	defer p.Close()
	ctx, cancel := context.WithCancel(p.parent.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = p.streams.Close() })
	go p.followParent(ctx)

	// A pod that comes from another replica must not find its tools missing for a moment.
	pause.Until(ctx, p.configured, warmUp)
	for deadline := time.Now().Add(warmUp); !p.ready.Load() && time.Now().Before(deadline) && pause.For(ctx, minRebuildInterval); {
	}

	revisions := map[string]string{}
	for _, plugin := range p.plugins {
		revisions[plugin.ID] = plugin.Revision
	}
	routes := p.routes()
	routes.HandleFunc("GET "+localplugin.SnapshotPath("{plugin}"), p.serveSnapshot)
	server := &http.Server{
		// Each request has a token of its own, so the streams outlast the one that opened them.
		Handler:           p.requireConfig(p.parent.auth.Callers(p.onlyOwnPod(p.admitted(routes)))),
		BaseContext:       func(net.Listener) context.Context { return audit.WithRevisions(ctx, revisions) },
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(p.options.Log.Handler(), slog.LevelDebug),
	}
	_ = server.Serve(netutil.LimitListener(p.streams, maxPodRequests))
}

func (p *podGateway) onlyOwnPod(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if caller := protocol.CallerFrom(r.Context()); caller.Name != p.caller.Name || caller.Pod != p.caller.Pod {
			p.audit.Refuse(r, audit.Forbidden, "", "the connection is another pod's")
			http.Error(w, "this connection was opened by another pod", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// followParent applies each configuration of the catalog.
func (p *podGateway) followParent(ctx context.Context) {
	for applied := (*config.Config)(nil); ; {
		v := p.parent.view.Load()
		if v.Config != applied {
			applied = v.Config
			p.policy.Store(v.Policy)
			p.Apply(p.configIn(v))
		}
		select {
		case <-v.replaced:
		case <-ctx.Done():
			return
		}
	}
}

// configIn cuts a catalog down to the pod's plugins.
func (p *podGateway) configIn(v *view) config.Config {
	cfg := *v.Config
	cfg.Plugins, cfg.Identity, cfg.RetiredTokens = nil, config.Identity{}, nil
	cfg.Progress = catalog.Progress{Skipped: map[string]string{}}
	for _, local := range p.plugins {
		var published config.Plugin
		if at := slices.IndexFunc(v.Config.Plugins, func(plugin config.Plugin) bool { return plugin.ID == local.ID }); at >= 0 {
			published = v.Config.Plugins[at]
		}
		if slices.Contains(published.RefusedWorkloads, local.Workload) {
			continue
		}
		plugin, found := published.InAgentPod(local.Revision)
		if !found {
			// The webhook may be ahead of the routes, and the manager has yet to see a pod that it has just let in.
			if published.AgentPod != nil || slices.Contains(v.Config.Progress.Arriving, local.ID) {
				cfg.Progress.Arriving = append(cfg.Progress.Arriving, local.ID)
			}
			continue
		}
		plugin.Servers, plugin.Shadowed = routesInPod(plugin.Servers, local), heldByOthers(plugin, v.Skills.Catalog.Skills)
		if why := v.Config.Progress.Skipped[local.ID]; why != "" && local.Revision == published.RevisionName {
			cfg.Progress.Skipped[local.ID] = why
		}
		cfg.Plugins = append(cfg.Plugins, plugin)
	}
	return cfg
}

// routesInPod leads each stdio server's route to its bridge, and drops those for which the pod has no container.
func routesInPod(published []config.Route, local localplugin.Plugin) (routes []config.Route) {
	for _, route := range published {
		if key := localplugin.Key(route.Name); route.Type == pluginspec.Stdio {
			if !slices.Contains(local.Servers, key) {
				continue
			}
			// The pod gets what its own server lists.
			route.URL, route.Listed = "http://"+local.Address(key), nil
		}
		routes = append(routes, route)
	}
	return routes
}

// heldByOthers names those of a plugin's skills whose name another plugin of the catalog has.
func heldByOthers(plugin config.Plugin, winners []catalog.Winner) (names []string) {
	byName := func(winner catalog.Winner, name string) int { return strings.Compare(winner.Name, name) }
	for _, skill := range plugin.Skills {
		if at, won := slices.BinarySearchFunc(winners, skill.Name, byName); won && winners[at].Plugin != plugin.ID {
			names = append(names, skill.Name)
		}
	}
	return names
}

// serveSnapshot sends all of a plugin's files, which its servers need and other agents do not get.
func (p *podGateway) serveSnapshot(w http.ResponseWriter, r *http.Request) {
	id, v := r.PathValue("plugin"), p.view.Load()
	if !p.admits(w, r, v, id) {
		return
	}
	at := slices.IndexFunc(v.Config.Plugins, func(plugin config.Plugin) bool { return plugin.ID == id })
	if at < 0 {
		http.Error(w, fmt.Sprintf("the catalog does not have this pod's revision of a plugin %.100q of scope AgentPod", id), http.StatusNotFound)
		return
	}
	dir, err := p.puller.Cache.Dir(v.Config.Plugins[at].Digest)
	if err != nil {
		unavailable(w, "the plugin's files have not arrived from the manager yet")
		return
	}
	w.Header().Set("Content-Type", "application/x-tar")
	if snapshot.WriteTree(w, dir) != nil {
		panic(http.ErrAbortHandler)
	}
}
