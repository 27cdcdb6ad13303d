package controller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
)

// members returns the plugins that selector picks, or with no selector the known ones. They must not be changed.
func (p *catalogPass) members(ctx context.Context, selector labels.Selector, known map[string]catalog.Plugin) ([]v1alpha1.AgentPlugin, error) {
	var list v1alpha1.AgentPluginList
	err := p.List(ctx, &list, client.InNamespace(p.resource.Namespace), client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(list.Items, func(plugin v1alpha1.AgentPlugin) bool {
		if selector == nil {
			return known[plugin.Name].ID == ""
		}
		return !selector.Matches(labels.Set(plugin.Labels))
	}), err
}

// servedPlugins returns the served revision of each member that has one.
func (p *catalogPass) servedPlugins(ctx context.Context, members []v1alpha1.AgentPlugin, known map[string]catalog.Plugin) ([]catalog.Plugin, error) {
	var plugins []catalog.Plugin
	for i := range members {
		item := &members[i]
		if item.Status.Digest == "" || !item.DeletionTimestamp.IsZero() {
			continue
		}
		plugin, err := p.publishedPlugin(ctx, item)
		// While a lost store is refilled, the catalog keeps what it had.
		if errors.Is(err, fs.ErrNotExist) {
			p.catalogs.wakeAfter(p.key, 2*time.Second)
			plugin, err = p.keptPlugin(ctx, item, known[item.Name])
		}
		// Users' Services are not watched.
		if workload.SelectsPods(item) && slices.ContainsFunc(plugin.Servers, func(s catalog.Server) bool { return s.Type != pluginspec.Stdio }) {
			p.catalogs.wakeAfter(p.key, 30*time.Second)
		}
		if err != nil {
			return nil, fmt.Errorf("plugin %q: %w", item.Name, err)
		}
		if plugin.ID != "" {
			plugins = append(plugins, plugin)
		}
	}
	return plugins, nil
}

func (r *catalogReconciler) publishedPlugin(ctx context.Context, resource *v1alpha1.AgentPlugin) (catalog.Plugin, error) {
	digest := snapshot.Digest(resource.Status.Digest)
	result, err := r.loader.load(resource, digest)
	if err != nil || result.Plugin == nil {
		return catalog.Plugin{}, err
	}
	servers, err := r.routes(ctx, resource, result.Plugin.Servers)
	return catalog.Plugin{
		ID:            resource.Name,
		Revision:      publishedRevision(resource),
		Digest:        digest,
		SnapshotToken: r.store.Token(digest),
		Installed:     resource.CreationTimestamp.UTC(),
		Manifest:      result.Plugin.Manifest,
		Skills:        result.Plugin.Skills,
		Servers:       servers,
		Diagnostics:   reportedDiagnostics(&resource.Status, false),
	}, err
}

// keptPlugin is a plugin as it was last published. Only what its user grants is current, so that a credential can
// still be renewed or taken away.
func (r *catalogReconciler) keptPlugin(ctx context.Context, resource *v1alpha1.AgentPlugin, kept catalog.Plugin) (catalog.Plugin, error) {
	servers := make([]pluginspec.Server, len(kept.Servers))
	for i, route := range kept.Servers {
		servers[i] = pluginspec.Server{Name: route.Name, Type: route.Type, URL: route.URL, Headers: route.Headers}
	}
	remotes, err := r.remoteRoutes(ctx, resource, servers)
	kept.Servers = slices.Concat(remotes, slices.DeleteFunc(slices.Clone(kept.Servers), func(route catalog.Server) bool {
		return route.Type != pluginspec.Stdio || resource.Spec.Server(route.Name).Disabled
	}))
	return kept, err
}

func (r *catalogReconciler) remoteRoutes(ctx context.Context, resource *v1alpha1.AgentPlugin, servers []pluginspec.Server) ([]catalog.Server, error) {
	var routes []catalog.Server
	for _, server := range servers {
		if server.Type != pluginspec.Stdio && !resource.Spec.Server(server.Name).Disabled {
			route, err := r.remoteRoute(ctx, resource, server)
			if err != nil {
				return nil, err
			}
			routes = append(routes, route)
		}
	}
	return routes, nil
}

func (r *catalogReconciler) routes(ctx context.Context, resource *v1alpha1.AgentPlugin, servers []pluginspec.Server) ([]catalog.Server, error) {
	routes, err := r.remoteRoutes(ctx, resource, servers)
	if err != nil {
		return nil, err
	}
	for _, server := range workload.StdioServers(resource, servers) {
		var secret corev1.Secret
		if err := r.Get(ctx, workloadKey(resource), &secret); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		routes = append(routes, catalog.Server{
			Name: server.Name, Type: server.Type, URL: workload.BridgeURL(resource, server), BridgeToken: string(secret.Data[workload.KeyBridgeToken]),
		})
	}
	return routes, nil
}

// published returns what the gateway was last told, which is nothing for a catalog that is new or made anew.
func (p *catalogPass) published(ctx context.Context) (catalog.Input, error) {
	var secret corev1.Secret
	_, err := p.find(ctx, client.ObjectKey{Namespace: p.resource.Namespace, Name: workload.RoutesName(p.resource.Name)}, &secret)
	if err != nil || !metav1.IsControlledBy(&secret, p.resource) {
		return catalog.Input{}, err
	}
	config, err := catalog.Decode(secret.Data[catalog.KeyConfig])
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Replacing routes that cannot be read")
	}
	return config.Input, nil
}
