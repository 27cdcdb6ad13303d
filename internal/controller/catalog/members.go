package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/workload"
)

// members returns the plugins that selector picks, or with no selector the known ones. They must not be changed.
func (r *reconciliation) members(ctx context.Context, selector labels.Selector, known map[string]config.Plugin) ([]v1alpha1.AgentPlugin, error) {
	var list v1alpha1.AgentPluginList
	err := r.List(ctx, &list, client.InNamespace(r.resource.Namespace), client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(list.Items, func(plugin v1alpha1.AgentPlugin) bool {
		if selector == nil {
			return known[plugin.Name].ID == ""
		}
		return !selector.Matches(labels.Set(plugin.Labels))
	}), err
}

// servedPlugins returns the served revision of each member that has one. A member that fails stays as it was.
func (r *reconciliation) servedPlugins(ctx context.Context, members []v1alpha1.AgentPlugin, known map[string]config.Plugin) []config.Plugin {
	var plugins config.Collector
	slices.SortFunc(members, func(a, b v1alpha1.AgentPlugin) int { return cmp.Compare(a.Name, b.Name) })
	for i := range members {
		item := &members[i]
		if item.Status.Digest == "" || !item.DeletionTimestamp.IsZero() {
			continue
		}
		plugin, err := r.publishedPlugin(ctx, item, known[item.Name])
		// Users' Services are not watched.
		if workload.SelectsPods(item) && slices.ContainsFunc(plugin.Servers, func(s config.Route) bool { return s.Type != pluginspec.Stdio }) {
			r.catalogs.EnqueueAfter(r.key, 30*time.Second)
		}
		if err != nil {
			plugin, r.memberErr = known[item.Name], cmp.Or(r.memberErr, fmt.Errorf("plugin %q: %w", item.Name, err))
		}
		if plugin.ID != "" {
			plugins.Add(plugin)
		}
	}
	return plugins.Plugins()
}

// published returns what the gateway was last told, which is nothing for a catalog that is new or made anew.
// A Secret with no owner is from a backup.
func (r *reconciliation) published(ctx context.Context, secret *corev1.Secret) config.Config {
	owner := metav1.GetControllerOf(secret)
	if secret.Data == nil || owner != nil && owner.UID != r.resource.UID {
		return config.Config{}
	}
	routes, err := config.Decode(secret.Data[config.SecretKey])
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Replacing routes that cannot be read")
	}
	if owner == nil {
		return routes.Restored()
	}
	return routes
}

// gather returns all that the catalog is built from. With no selector, its members stay as they are.
func (r *reconciliation) gather(ctx context.Context, selector labels.Selector) (config.Config, error) {
	spec := &r.resource.Spec
	input := config.Config{
		Name: r.resource.Name, Endpoint: r.Workloads.Endpoint(r.resource), RequireTLS: r.Workloads.RequireTLS(r.resource),
		SnapshotURL: r.Workloads.Manager.SnapshotURL(),
		Namespace:   r.resource.Namespace, ExternalURL: strings.TrimRight(spec.ExternalURL, "/"), Access: kube.AccessRules(spec.Access),
		OwnSkills: spec.OwnSkills, AuditArguments: spec.Audit.Arguments, Tools: kube.ToolPolicy(spec.Tools),
	}
	var routes, token corev1.Secret
	if _, err := r.Find(ctx, client.ObjectKey{Namespace: r.resource.Namespace, Name: workload.RoutesName(r.resource.Name)}, &routes); err != nil {
		return input, err
	}
	if _, err := r.Find(ctx, client.ObjectKey{Namespace: r.resource.Namespace, Name: workload.CatalogName(r.resource.Name)}, &token); err != nil {
		return input, err
	}
	previous := r.published(ctx, &routes)
	input.Token, r.tokenVersion = kube.TokenIn(&token, r.resource, workload.KeyToken), token.ResourceVersion
	input.StatusToken = kube.TokenIn(&routes, r.resource, workload.KeyStatusToken)
	input.Identity = r.identity(previous.Identity)
	input.Identity.AdminToken = kube.TokenIn(&routes, r.resource, workload.KeyAdminToken)
	input.SessionKey = cmp.Or(previous.SessionKey, rand.Text())
	grace := cmp.Or(spec.TokenGracePeriod, &metav1.Duration{Duration: defaultTokenGrace}).Duration
	input.RetiredTokens = config.RetireTokens(previous, input.Token, grace, time.Now())

	known := make(map[string]config.Plugin, len(previous.Plugins))
	for _, plugin := range previous.Plugins {
		known[plugin.ID] = plugin
	}
	members, err := r.members(ctx, selector, known)
	if err != nil {
		return input, err
	}
	input.Progress = progressOf(members...)
	r.selected, input.Plugins = members, r.servedPlugins(ctx, members, known)
	input.KeepNames(previous, strings.Fields(strings.ReplaceAll(r.resource.Annotations[v1alpha1.AnnotationReleaseNames], ",", " ")))
	return input, nil
}
