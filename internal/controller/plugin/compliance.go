package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/controller/policies"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/policy"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// AgentPluginPolicies act at four places. Each takes away as little as it can.
//
//	the source     is not fetched: see package sources
//	the settings   do not apply, and the revision keeps its own: see revision.Wanted
//	a revision     is held, and no approval lets it through
//	what serves    is Stopped if it breaks a rule itself. Nothing serves then, as if its folder were gone.

// compliance is what a reconcile knows of the policies.
type compliance struct {
	policies policy.Policies
	// ofPlugin is what the plugin breaks, whichever revision serves, and ofSettings what its spec's settings do.
	ofPlugin, ofSettings policy.Violations
	// updatesWait is set while a stopped revision's pods have yet to be deleted, so that no fault of an update can keep them.
	// It is also set as one serves again, so that an update has a pod to be tried beside.
	updatesWait bool
	// fetched is the source's answer, which needs no second look at its signatures. verifying names the revisions that await one.
	fetched   v1alpha1.Revision
	verifying []string
}

func (r *reconciliation) readPolicies(ctx context.Context) (err error) {
	c := &r.compliance
	if c.policies, err = policies.In(ctx, r, r.key.Namespace); err != nil || !c.policies.LimitsPlugins() {
		return err
	}
	var plugins v1alpha1.AgentPluginList
	err = r.List(ctx, &plugins, client.InNamespace(r.key.Namespace), client.UnsafeDisableDeepCopy)
	older := 0
	for i := range plugins.Items {
		if plugins.Items[i].DeletionTimestamp.IsZero() && policy.Older(&plugins.Items[i], r.resource) {
			older++
		}
	}
	c.ofPlugin = c.policies.CheckCount(older)
	return err
}

// enforcePolicies decides whether the spec's settings apply, and whether what has served may go on.
func (r *reconciliation) enforcePolicies(ctx context.Context) error {
	c := &r.compliance
	if err := r.verifyHistory(ctx); err != nil {
		return err
	}
	if len(c.policies) == 0 {
		r.status.Compliance = nil
	} else {
		wanted, err := r.inspect(ctx, r.newestChecked())
		if err != nil {
			return err
		}
		c.ofSettings = c.policies.CheckSettings(r.resource.Spec.PluginSettings, wanted.servers)
		r.status.Compliance = cmp.Or(r.status.Compliance, &v1alpha1.Compliance{})
		if r.status.Compliance.AllowedGeneration = 0; c.ofSettings.Enforced() == nil {
			r.status.Compliance.AllowedGeneration = r.resource.Generation
		}
	}

	entry := cmp.Or(r.status.Serving(), r.status.Stopped())
	violations, err := r.violationsOfRunning(ctx, entry)
	switch broken := violations.Enforced(); {
	case err != nil || entry == nil:
	case broken != nil && entry.State == v1alpha1.RevisionServing:
		r.status.Update = nil
		revision.Stop(r.status, reasons.PolicyViolated, kube.BoundedText(stoppedMessage(entry.Name, broken)))
	case broken == nil && entry.State == v1alpha1.RevisionStopped && r.status.Update == nil && r.Store.Has(snapshot.Digest(entry.Digest)):
		revision.Serve(r.status, entry.Name)
		c.updatesWait = true
	}
	c.updatesWait = c.updatesWait || r.status.Stopped() != nil && kube.Newest(r.allPods(), anyPod) != nil
	return err
}

func stoppedMessage(name string, broken *v1alpha1.Violation) string {
	return fmt.Sprintf("Revision %s is stopped, and its data is kept. %s", name, broken)
}

// newestChecked is the wanted revision. Until the source answers, as after a restart, it is the one that was last refused.
func (r *reconciliation) newestChecked() v1alpha1.Revision {
	i := slices.IndexFunc(r.status.History, func(e v1alpha1.Revision) bool {
		return e.State == v1alpha1.RevisionHeld || e.State == v1alpha1.RevisionCandidate
	})
	if !r.checked && i >= 0 {
		return r.status.History[i]
	}
	return r.wanted
}

// inspected is what policies ask of a revision. Unlike load, finding it out uses none of the settings.
type inspected struct {
	policy.Revision

	record  revision.Record
	servers []pluginspec.Server
}

func (r *reconciliation) inspect(ctx context.Context, entry v1alpha1.Revision) (found inspected, err error) {
	if found.Revision = signed(entry); entry.Digest == "" {
		return found, nil
	}
	if found.record, err = r.Records.Get(ctx, r.key.Namespace, entry.Record); err != nil {
		return found, err
	}
	content, err := r.Sources.Load(r.resource, snapshot.Digest(entry.Digest))
	if errors.Is(err, fs.ErrNotExist) {
		found.servers, err = found.record.Servers, nil
	} else if err == nil && content.Plugin != nil {
		found.servers, found.EntryServers = content.Plugin.Servers, content.EntryServers
	}
	return found, err
}

// violationsOf checks a revision as it would run with some settings.
func (r *reconciliation) violationsOf(found inspected, settings v1alpha1.PluginSettings) policy.Violations {
	c := &r.compliance
	return policy.Join(c.ofPlugin, c.policies.CheckRevision(found.Revision), c.policies.CheckSettings(settings, found.servers))
}

// violationsOfRunning checks the serving or the stopped revision. One that serves is given time to be verified.
func (r *reconciliation) violationsOfRunning(ctx context.Context, entry *v1alpha1.Revision) (policy.Violations, error) {
	if entry == nil || len(r.compliance.policies) == 0 {
		return nil, nil
	}
	found, err := r.inspect(ctx, *entry)
	violations := r.violationsOf(found, revision.Current(r.resource, entry.Source, found.record))
	if entry.State == v1alpha1.RevisionServing && slices.Contains(r.compliance.verifying, entry.Name) {
		return violations, err
	}
	return policy.Join(violations, r.compliance.policies.CheckSignature(found.Revision)), err
}

// violationsOfNext checks a revision that is to serve, or to get new settings.
func (r *reconciliation) violationsOfNext(next *loaded) policy.Violations {
	found := inspected{Revision: signed(next.entry), servers: next.servers()}
	found.EntryServers = next.content.EntryServers
	violations := policy.Join(r.violationsOf(found, next.resource.Spec.PluginSettings), r.compliance.policies.CheckSignature(found.Revision))
	// What is left of refused settings is good enough to go on with, and not to begin with.
	if next.entry.Source == r.resource.Spec.Source.Origin() {
		return policy.Join(r.compliance.ofSettings, violations)
	}
	return violations
}

// holdForPolicy returns why a revision may not start, whoever approves it.
func (r *reconciliation) holdForPolicy(next *loaded) *kube.Error {
	switch broken := r.violationsOfNext(next).Enforced(); {
	case broken == nil:
		return nil
	case next.entry.State == v1alpha1.RevisionStopped:
		return kube.Errorf(reasons.PolicyViolated, "%s", stoppedMessage(next.entry.Name, broken))
	default:
		return kube.Errorf(reasons.PolicyViolated, "Revision %s is refused. %s", next, broken)
	}
}

// enqueueForCount enqueues the plugins whose place under limits.plugins another's coming or going can change.
func (r *Reconciler) enqueueForCount() handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	enqueue := func(ctx context.Context, changed client.Object, q queue, concerned func(*v1alpha1.AgentPlugin) bool) {
		var plugins v1alpha1.AgentPluginList
		if applied, _ := policies.In(ctx, r, changed.GetNamespace()); applied.LimitsPlugins() {
			_ = r.List(ctx, &plugins, client.InNamespace(changed.GetNamespace()), client.UnsafeDisableDeepCopy) // The cache has just answered.
		}
		for i := range plugins.Items {
			if plugin := &plugins.Items[i]; policy.Older(changed, plugin) && concerned(plugin) {
				q.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(plugin)})
			}
		}
	}
	return handler.Funcs{
		// Of those created in the same second, the name decides.
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			if !e.IsInInitialList {
				enqueue(ctx, e.Object, q, func(*v1alpha1.AgentPlugin) bool { return true })
			}
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			enqueue(ctx, e.Object, q, func(plugin *v1alpha1.AgentPlugin) bool {
				return plugin.Status.Compliance == nil ||
					slices.ContainsFunc(plugin.Status.Compliance.Violations, func(v v1alpha1.Violation) bool { return v.Rule == policy.RulePlugins })
			})
		},
	}
}
