package controller

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/remote"
)

// catalogViews carries news from catalogs and their gateways back to the
// plugins that they serve, and wakes only the plugins that it concerns.
type catalogViews struct {
	plugins *waker

	mu    sync.Mutex
	views map[types.NamespacedName]catalogView
}

type catalogView struct {
	// members has an entry for each published plugin; it is nil until the catalog is built.
	members map[string][]pluginspec.Diagnostic
	// due is from when the catalog may be built again.
	due   time.Time
	heard bool
	// revisions and servers are as the gateway last reported them, by plugin.
	revisions map[string]string
	servers   map[string][]health.Server
}

// pluginView is what one catalog and its gateway know of one plugin.
type pluginView struct {
	catalog string
	// built and heard are false after a start of the manager, until the catalog
	// has been built, and until its gateway has answered or failed to.
	built, heard bool
	diagnostics  []pluginspec.Diagnostic
	revision     string
	servers      []health.Server
}

func (v pluginView) waitingMessage() string {
	return fmt.Sprintf("Waiting for the gateway of AgentCatalog %q", v.catalog)
}

func newCatalogViews(plugins *waker) *catalogViews {
	return &catalogViews{plugins: plugins, views: map[types.NamespacedName]catalogView{}}
}

func (v catalogView) of(catalog, id string) pluginView {
	return pluginView{
		catalog: catalog, built: v.members != nil, heard: v.heard,
		diagnostics: v.members[id], revision: v.revisions[id], servers: v.servers[id],
	}
}

func (c *catalogViews) of(catalog types.NamespacedName, id string) pluginView {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.views[catalog].of(catalog.Name, id)
}

func (c *catalogViews) due(catalog types.NamespacedName) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.views[catalog].due
}

// refused reports whether a plugin's remote server turns down the credentials of any gateway.
func (c *catalogViews) refused(plugin types.NamespacedName, server string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, view := range c.views {
		if key.Namespace == plugin.Namespace && slices.ContainsFunc(view.servers[plugin.Name], func(s health.Server) bool {
			return s.Name == server && s.Reason == remote.ReasonUnauthorized
		}) {
			return true
		}
	}
	return false
}

// setMembers records a catalog's plugins, each with what the catalog found wrong with it.
func (c *catalogViews) setMembers(catalog types.NamespacedName, members map[string][]pluginspec.Diagnostic) {
	c.update(catalog, func(view *catalogView) {
		view.members, view.due = members, nextBuild(view.due, time.Now(), len(members))
	})
}

func (c *catalogViews) setGateway(catalog types.NamespacedName, observation health.Observation) {
	servers := map[string][]health.Server{}
	for _, server := range observation.Report.Servers {
		servers[server.Plugin] = append(servers[server.Plugin], server)
	}
	c.update(catalog, func(view *catalogView) {
		view.heard, view.revisions, view.servers = observation.Known, observation.Report.Plugins, servers
	})
}

func (c *catalogViews) remove(catalog types.NamespacedName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.views, catalog)
}

func (c *catalogViews) update(catalog types.NamespacedName, change func(*catalogView)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.views[catalog]
	after := before
	change(&after)
	c.views[catalog] = after

	concerned := map[string][]pluginspec.Diagnostic{}
	maps.Copy(concerned, before.members)
	maps.Copy(concerned, after.members)
	for id := range concerned {
		if !reflect.DeepEqual(before.of(catalog.Name, id), after.of(catalog.Name, id)) {
			c.plugins.wake(types.NamespacedName{Namespace: catalog.Namespace, Name: id})
		}
	}
}
