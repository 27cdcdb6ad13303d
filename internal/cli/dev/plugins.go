package dev

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/source/volume"
)

// pollInterval is the shortest pause between two looks at the folders.
const pollInterval = 150 * time.Millisecond

// Plugin is a folder as it was last read.
type Plugin struct {
	ID, Dir, Data string
	// Loaded is what the folder holds now. It is nil if the folder cannot be read, and Err says why.
	Loaded *pluginspec.Result
	Err    error
	// Served is the last version that loaded, if any has.
	Served *pluginspec.Result

	folder    folder
	state     volume.State
	published config.Plugin
	bridges   *bridges
}

// watch keeps the gateway in step with the folders until ctx ends.
func (s *Session) watch(ctx context.Context) {
	// Large folders get a longer pause, so that looking at them takes a fifth of a core at most.
	for took := time.Duration(0); pause.For(ctx, max(pollInterval, 4*took)); {
		took = s.sync(ctx)
	}
}

// sync reads the folders that have changed, and returns how long it took to look at them all.
func (s *Session) sync(ctx context.Context) (looking time.Duration) {
	began := time.Now()
	folders, notes := findFolders(s.options.Dirs)
	states := make([]volume.State, len(folders))
	for i, f := range folders {
		states[i] = f.root.Scan(f.target, limits)
	}
	looking = time.Since(began)

	for _, note := range notes {
		if !slices.Contains(s.notes, note) {
			s.options.Observer.Note(note)
		}
	}
	previous, next := s.plugins, map[string]Plugin{}
	var changed []Plugin
	for i, f := range folders {
		plugin := previous[f.id]
		if plugin.Dir != f.path() {
			plugin = Plugin{ID: f.id, Dir: f.path(), Data: s.state.data(f), published: config.Plugin{Installed: began}}
			if f.id != filepath.Base(plugin.Dir) {
				s.options.Observer.Note(fmt.Sprintf("%s: its folder is %s", f.id, plugin.Dir))
			}
		}
		if plugin.folder != f || plugin.state.Fingerprint != states[i].Fingerprint || plugin.state.Message != states[i].Message {
			before := plugin
			plugin.folder, plugin.state = f, states[i]
			if plugin.Err = s.load(ctx, &plugin); plugin.Err != nil || before.Err != nil || before.Loaded != plugin.Loaded {
				changed = append(changed, plugin)
			}
		}
		next[f.id] = plugin
	}
	var removed []Plugin
	for id, plugin := range previous {
		if next[id].Dir != plugin.Dir {
			removed = append(removed, plugin)
		}
	}
	s.mu.Lock()
	s.plugins, s.notes = next, notes
	s.mu.Unlock()
	for _, plugin := range removed {
		plugin.stopBridges()
		s.options.Observer.Removed(plugin)
	}
	for _, plugin := range changed {
		s.options.Observer.Loaded(plugin)
	}
	if previous == nil || len(changed)+len(removed) > 0 {
		s.publish(next)
	}
	return looking
}

// load serves what a folder holds now. As in a cluster, a version that is rejected takes nothing away, and servers
// restart only if more than documents have changed.
func (s *Session) load(ctx context.Context, plugin *Plugin) error {
	before := plugin.Loaded
	switch plugin.Loaded = nil; {
	case plugin.state.Missing:
		return errors.New("the folder does not exist")
	case plugin.state.Fault != "":
		return errors.New(plugin.state.Message)
	}
	digest, err := s.store.Add(limits, func(to *snapshot.Builder) error { return plugin.folder.root.Copy(plugin.folder.target, to) })
	if err != nil {
		return err
	}
	if before == plugin.Served && digest == plugin.published.Digest {
		plugin.Loaded = before
		return nil
	}
	dir, err := s.store.Dir(digest)
	if err != nil {
		return err
	}
	result := pluginspec.Load(dir, pluginspec.Options{ID: plugin.ID, Policy: s.options.Policy})
	result.Diagnostics = pluginspec.WithoutSupplied(result.Diagnostics, func(_, name string) bool { return s.supplies(name) })
	if result.Plugin == nil {
		plugin.Loaded = result
		return nil
	}
	routes, err := s.routes(ctx, plugin, digest, dir, result.Plugin.Servers)
	if err != nil {
		return err
	}
	plugin.Loaded, plugin.Served = result, result
	plugin.published = config.Plugin{
		ID: plugin.ID, Revision: string(digest), Digest: digest, Installed: plugin.published.Installed,
		Manifest: result.Plugin.Manifest, Skills: result.Plugin.Skills, Servers: routes, Diagnostics: result.Diagnostics,
	}
	return nil
}

func (s *Session) supplies(variable string) bool {
	_, set := s.options.Values[variable]
	return set
}

func (p *Plugin) stopBridges() {
	if p.bridges != nil {
		p.bridges.stop()
		p.bridges = nil
	}
}

// routes starts the stdio servers unless they run already, and returns the way to each server.
func (s *Session) routes(ctx context.Context, plugin *Plugin, digest snapshot.Digest, dir string, servers []pluginspec.Server) ([]config.Route, error) {
	routes := make([]config.Route, len(servers))
	var stdio []pluginspec.Server
	for i, server := range servers {
		if routes[i] = s.route(server); server.Type == pluginspec.Stdio && routes[i].Fault == nil {
			stdio = append(stdio, server)
		}
	}
	if len(stdio) == 0 {
		plugin.stopBridges()
		return routes, nil
	}
	files, err := revision.ReadFiles(dir)
	if err != nil {
		return nil, err
	}
	if plugin.bridges == nil || plugin.bridges.code != files.Code {
		if plugin.bridges, err = s.startBridges(ctx, plugin.folder, digest, files.Code, stdio); err != nil {
			return nil, err
		}
	}
	for i, route := range routes {
		if address, runs := plugin.bridges.urls[route.Name]; runs {
			routes[i].URL, routes[i].BridgeToken, routes[i].Workload = address, s.bridgeToken, files.Code
		}
	}
	return routes, nil
}

// route is complete but for a stdio server's bridge.
func (s *Session) route(server pluginspec.Server) config.Route {
	route := config.Route{Name: server.Name, Type: server.Type}
	fail := func(reason, format string, args ...any) config.Route {
		route.Fault = &config.Fault{Reason: reason, Message: fmt.Sprintf(format, args...)}
		return route
	}
	switch missing := server.Missing(s.options.Values); {
	case server.Container != nil:
		return fail(reasons.ImageNotNamed, "The server's command is docker run, which only a cluster runs")
	case len(missing) > 0:
		return fail(reasons.VariableMissing, "No value is supplied for %s; start again with --set %s=VALUE", strings.Join(missing, ", "), missing[0])
	case server.Type == pluginspec.Stdio:
		return route
	}
	endpoint, err := server.Endpoint(s.options.Values)
	if err != nil {
		return fail(reasons.InvalidSpec, "--set: %v", err)
	}
	route.URL, route.Headers = endpoint.URL, endpoint.Headers
	// An author's own server is usually on this machine or its network.
	route.Egress = config.EgressUnder(netguard.Policy{AllowPrivate: true, AllowLoopback: true})
	for _, name := range endpoint.Supplied {
		address, _ := url.Parse(endpoint.URL) // Endpoint has parsed it.
		route.Credentials.Origin = config.Origin(address)
		route.Credentials.Hidden.Values = append(route.Credentials.Hidden.Values, s.options.Values[name])
	}
	return route
}

// publish tells the gateway what a manager would.
func (s *Session) publish(plugins map[string]Plugin) {
	next := s.config
	next.Plugins = nil
	for _, id := range slices.Sorted(maps.Keys(plugins)) {
		if plugin := plugins[id]; plugin.Served != nil {
			next.Plugins = append(next.Plugins, plugin.published)
		}
	}
	next.KeepNames(s.config, nil)
	// No approval in a client is at stake here, so a name is free again as soon as its server has left.
	next.RetiredNames = nil
	shadowed := map[string][]string{}
	for _, plugin := range s.config.Plugins {
		shadowed[plugin.ID] = plugin.Shadowed
	}
	for _, plugin := range next.Plugins {
		for _, skill := range plugin.Shadowed {
			if !slices.Contains(shadowed[plugin.ID], skill) {
				s.options.Observer.Note(fmt.Sprintf("%s: skill %s is left out, since another plugin has that name. Rename one of the two.", plugin.ID, skill))
			}
		}
	}
	s.config = next
	s.gateway.Apply(next)
}
