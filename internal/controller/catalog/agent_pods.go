package catalog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/snapshot"
)

func isStdio(route config.Route) bool { return route.Type == pluginspec.Stdio }

// earlierRevisions names those that agents' pods still run.
func earlierRevisions(plugin *v1alpha1.AgentPlugin) []string {
	return cmp.Or(plugin.Status.AgentPods, &v1alpha1.AgentPodsStatus{}).Revisions
}

// refusedWorkloads names the settings in agents' pods that a policy refuses.
func refusedWorkloads(plugin *v1alpha1.AgentPlugin) []string {
	return cmp.Or(plugin.Status.AgentPods, &v1alpha1.AgentPodsStatus{}).RefusedWorkloads
}

// withAgentPods offers the stdio servers of a plugin of scope AgentPod only to the pods that run them, at each revision
// that one may have. running has the serving revision's settings.
func (r *Reconciler) withAgentPods(ctx context.Context, plugin config.Plugin, resource, running *v1alpha1.AgentPlugin, known config.Plugin) (config.Plugin, error) {
	if plugin.AgentPod, plugin.RefusedWorkloads = nil, refusedWorkloads(resource); running.Spec.Runtime.Scope != v1alpha1.ScopeAgentPod {
		return plugin, nil
	}
	plugin.Servers = slices.DeleteFunc(plugin.Servers, isStdio)
	for _, name := range slices.Concat([]string{plugin.RevisionName}, earlierRevisions(resource)) {
		entry := resource.Status.Revision(name)
		if entry == nil {
			continue
		}
		run, err := r.inAgentPod(ctx, resource, entry, known)
		if err != nil {
			return plugin, err
		}
		if slices.ContainsFunc(run.Servers, isStdio) {
			plugin.AgentPod = append(plugin.AgentPod, run)
		}
	}
	return plugin, nil
}

// inAgentPod is one revision as a pod has it. It has no servers if the revision is of another scope.
func (r *Reconciler) inAgentPod(ctx context.Context, resource *v1alpha1.AgentPlugin, entry *v1alpha1.Revision, known config.Plugin) (run config.Plugin, err error) {
	record, err := r.Records.Get(ctx, resource.Namespace, entry.Record)
	running, digest := resource.WithSettings(revision.Current(resource, entry.Source, record)), snapshot.Digest(entry.Digest)
	if err != nil || running.Spec.Runtime.Scope != v1alpha1.ScopeAgentPod {
		return run, err
	}
	switch content, loadErr := r.Sources.Load(resource, digest); {
	case errors.Is(loadErr, fs.ErrNotExist):
		kept, _ := known.InAgentPod(entry.Name)
		run, err = r.keptPlugin(ctx, running, record, kept)
	case loadErr != nil || content.Plugin == nil:
		return run, loadErr
	default:
		run = config.Plugin{
			ID: resource.Name, RevisionName: entry.Name, Digest: digest, SnapshotToken: r.Store.Token(digest),
			Installed: resource.CreationTimestamp.UTC(), Manifest: content.Plugin.Manifest, Skills: content.Plugin.Skills,
		}
		run.Servers, err = r.routes(ctx, running, record, content.Plugin.Servers)
	}
	for i, route := range run.Servers {
		if isStdio(route) {
			run.Servers[i] = config.Route{Name: route.Name, Type: route.Type, ApprovedTools: route.ApprovedTools}
			if entry.State == v1alpha1.RevisionServing {
				run.Servers[i].Listed = listed(record, route.Name)
			}
		}
	}
	return run, err
}
