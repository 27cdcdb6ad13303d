// Package plugin reconciles AgentPlugins: it chooses the revision to serve, runs its stdio servers, and reports on both.
package plugin

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/controller/certificates"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/controller/images"
	"github.com/plugdock/plugdock/internal/controller/policies"
	"github.com/plugdock/plugdock/internal/controller/proxies"
	"github.com/plugdock/plugdock/internal/controller/sources"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
)

// +kubebuilder:rbac:groups=plugdock.dev,resources=agentplugins,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=plugdock.dev,resources=agentplugins/status,verbs=patch
// +kubebuilder:rbac:groups=plugdock.dev,resources=agentcatalogs,verbs=create
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=controllerrevisions,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:groups="",resources=services;secrets;persistentvolumeclaims,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch

const (
	workers          = 16
	firstStatusDelay = 2 * time.Second
)

// Reconciler owns every condition of an AgentPlugin.
type Reconciler struct {
	*kube.Client

	Workloads    *workload.Options
	Certificates *certificates.Issuer
	Store        *snapshot.Store
	Sources      *sources.Sources
	References   *kube.References
	Tracker      *gateways.Tracker
	Proxies      *proxies.Reconciler
	Trigger      *kube.Trigger
	Rollout      *Rollout
	Records      *kube.Records
	Images       *images.Reader
	AgentPods    *kube.AgentPods
	// RemovalGrace is how long a revision from a PVC waits if it removes anything.
	RemovalGrace time.Duration
	// Namespaced says that the manager's rights come from a Role in each namespace that it watches.
	Namespaced bool

	health *health.Monitor[watchKey]
	// deleted holds, by key, each deleted *v1alpha1.AgentPlugin whose data has yet to go.
	deleted sync.Map
	// verifyingSince holds, by key, the metav1.Time since which a plugin has waited for its signatures to be verified.
	verifyingSince sync.Map
	// copies holds the health.Target of each pod to which packages are being copied.
	copies sync.Map
}

// SetupWithManager starts the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	r.health = health.NewMonitor(func(key watchKey, _, _ health.Observation) { r.Trigger.Enqueue(key.plugin) })
	if err := errors.Join(
		kube.Index(ctx, mgr, &v1alpha1.AgentPlugin{}, (*v1alpha1.AgentPlugin).References),
		mgr.GetFieldIndexer().IndexField(ctx, &networkingv1.NetworkPolicy{}, indexForeign, indexForeignPolicy),
		kube.IndexByOwner(ctx, mgr, &appsv1.Deployment{}, &corev1.Secret{}, &corev1.PersistentVolumeClaim{}),
		mgr.Add(r.health),
		mgr.Add(r.Images),
	); err != nil {
		return err
	}
	owner := kube.EnqueueOwner(v1alpha1.ComponentPlugin)
	namespace := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, catalog client.Object) []ctrl.Request {
		return kube.RequestsFor(ctx, r, &v1alpha1.AgentPluginList{}, client.InNamespace(catalog.GetNamespace()))
	})
	return policies.Watch(ctrl.NewControllerManagedBy(mgr), r, &v1alpha1.AgentPluginList{}, policies.Itself).
		For(&v1alpha1.AgentPlugin{}).
		Watches(&v1alpha1.AgentPlugin{}, r.recordDeletions()).
		Watches(&v1alpha1.AgentPlugin{}, r.enqueueForCount()).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Owns(&corev1.Secret{}).
		Watches(&networkingv1.NetworkPolicy{}, owner).
		Watches(&networkingv1.NetworkPolicy{}, r.enqueueForForeign()).
		Watches(&corev1.Pod{}, owner).
		Watches(&corev1.Pod{}, kube.EnqueueOwner(v1alpha1.ComponentPackages)).
		Watches(&corev1.Service{}, namespace, builder.WithPredicates(kube.OfComponent(v1alpha1.ComponentEgressProxy))).
		Watches(&corev1.Pod{}, r.enqueueForPlainGateway()).
		Watches(&appsv1.Deployment{}, r.enqueueForPlainGateway()).
		Watches(&corev1.PersistentVolumeClaim{}, owner).
		Watches(&v1alpha1.AgentCatalog{}, namespace, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(r.References.WatchFor(v1alpha1.KindSecret, r, &v1alpha1.AgentPluginList{})).
		WatchesRawSource(r.References.WatchFor(v1alpha1.KindConfigMap, r, &v1alpha1.AgentPluginList{})).
		WatchesRawSource(r.AgentPods.Watch()).
		WatchesRawSource(r.Trigger).
		WithOptions(kube.ControllerOptions(workers)).
		Complete(r)
}

// reconciliation is one reconcile of one AgentPlugin.
type reconciliation struct {
	*Reconciler

	resource   *v1alpha1.AgentPlugin
	key        types.NamespacedName
	status     *v1alpha1.AgentPluginStatus
	conditions kube.Conditions

	// What the reconcile has read.
	catalogs []gateways.View
	// pods are the plugin's own, and instancePods those of single agents.
	pods, instancePods []corev1.Pod
	// callers are those whose calls wait for an instance. The empty name stands for the shared one.
	callers     []string
	bridgeToken string
	resolver    *kube.Resolver
	compliance  compliance
	network     network
	// restoring is what served before a backup, until the plugin serves again. inheritsData says that it has a used volume.
	restoring    servedRevision
	inheritsData bool

	// checked is false while the source has not answered, as after a restart of the manager.
	checked bool
	// attempted holds the findings of the newest fetch that are not the serving revision's own.
	attempted []pluginspec.Diagnostic
	// wanted is the revision that should serve. It has no digest if the folder is gone, and no name if nothing served.
	wanted v1alpha1.Revision
	// serving is never nil once loadServing has succeeded, though it may be empty. candidate is set during a trial and a swap.
	serving, candidate *loaded
	// toolChange names the held revision in which running servers have changed their tools.
	toolChange string

	// progress is how the update stands. stepped is set if it has just taken a step, which is not acted on yet.
	progress string
	stepped  bool
	// handedOver is set during a swap once the serving pod has stopped its servers.
	handedOver bool
	// updateWaits is set while an update waits for the serving pod to be replaced or upgraded first.
	updateWaits bool
	// awaitsSlot is set while the pod from before an upgrade is left running.
	awaitsSlot bool
	// upgradesInstance is set while an agent's instance holds the plugin's rollout slot, or waits for it.
	upgradesInstance bool
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if err := errors.Join(r.Rollout.Resume(ctx, r), r.deleteRecorded(ctx, request.NamespacedName)); err != nil {
		return ctrl.Result{}, err
	}
	plugin := &v1alpha1.AgentPlugin{}
	err := r.Get(ctx, request.NamespacedName, plugin)
	if apierrors.IsNotFound(err) || !plugin.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.reconcileDeleted(ctx, request.NamespacedName, plugin)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	if err := r.setFinalizer(ctx, plugin, deletesData(plugin) && !r.Namespaced); err != nil {
		return ctrl.Result{}, err
	}

	// A plugin with no room for the annotation must still meet its policies.
	annotateErr := r.annotateServing(ctx, plugin)

	before := plugin.DeepCopy()
	run := &reconciliation{
		Reconciler: r,
		resource:   plugin,
		key:        request.NamespacedName,
		status:     &plugin.Status,
		conditions: kube.NewConditions(plugin, &plugin.Status.Conditions),
		resolver:   r.References.Resolver(plugin.Namespace),
		restoring:  revisionToRestore(plugin),
	}
	err = errors.Join(run.reconcile(ctx), run.releaseSlot(ctx), annotateErr)
	// Most sources answer at once, which spares a new plugin one write of its status.
	if wait := firstStatusDelay - time.Since(plugin.CreationTimestamp.Time); err == nil && !run.checked && len(before.Status.Conditions) == 0 && wait > 0 {
		return ctrl.Result{RequeueAfter: min(wait, time.Second)}, nil
	}
	plugin.Status.ObservedGeneration = plugin.Generation
	parts := []string{v1alpha1.ConditionSourceReady, v1alpha1.ConditionUpToDate, v1alpha1.ConditionEgressReady, v1alpha1.ConditionServersReady, v1alpha1.ConditionPublished}
	// A pinned revision needs no source once it is in the history. Until then, as after a restore, the source's fault is the cause.
	if plugin.Status.Revision(plugin.Spec.Updates.PinnedRevision) != nil {
		parts = parts[1:]
	}
	// After an error there may be no serving revision to describe.
	success := ""
	if err == nil {
		success = run.successMessage()
	}
	run.conditions.Summarize(err, success, policies.ReadyParts(run.conditions, parts...)...)
	return r.PatchStatus(ctx, before, plugin, err, func() {
		run.recordEvents(&before.Status)
		if err := r.Records.Prune(ctx, plugin); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Could not delete the records that the history no longer names")
		}
	})
}

func (r *reconciliation) reconcile(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		r.read, r.readNetwork, r.readInheritedData, r.migrateStatus, r.readPolicies, r.chooseRevision, r.enforcePolicies,
		r.loadServing, r.reconcileUpdate, r.reportCompliance, r.findBlockedPaths,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	// From here on, no fault holds up another step: whatever keeps the servers from running, the skills are published.
	err := errors.Join(r.refetch(ctx), r.recordTools(ctx), r.reconcileEgress(ctx))
	r.reportUpdate()
	if r.serving.lost && len(r.serving.servers()) == 0 {
		return err
	}
	r.wakeIfNeeded()
	running, runErr := r.runServers(ctx)
	if !r.serving.lost {
		r.reportContent()
		r.reportPublication()
	}
	return errors.Join(runErr, err, r.reconcileServingPod(ctx, running), r.reconcileInstances(ctx, running), r.reconcileAgentPods(ctx))
}

// read gathers what several steps need.
func (r *reconciliation) read(ctx context.Context) (err error) {
	if r.catalogs, err = r.selectingCatalogs(ctx); err != nil {
		return err
	}
	pods, err := r.Pods(ctx, v1alpha1.ComponentPlugin, r.key)
	for _, pod := range pods {
		if workload.AgentOf(&pod).Instance == "" {
			r.pods = append(r.pods, pod)
		} else {
			r.instancePods = append(r.instancePods, pod)
		}
	}
	if err != nil {
		return err
	}
	r.reportStoppedInstances()
	if r.status.Workload == "" && len(r.pods) == 0 {
		return nil
	}
	r.callers = r.Tracker.Wanted(r.key)
	return r.readBridgeToken(ctx)
}

// reconcileServingPod reports on the servers, and has them run unless a swap has stopped them.
func (r *reconciliation) reconcileServingPod(ctx context.Context, running *runningServers) error {
	update := r.status.Update
	if update == nil {
		r.health.SetTargets(watchKey{r.key, roleCandidate})
		r.health.SetTargets(watchKey{r.key, roleOutgoing})
	}
	if r.stepped {
		return nil
	}
	pod, err := r.observeServing(ctx, running)
	if err != nil {
		return err
	}
	mode, err := r.idleIfUnused(ctx, pod)
	r.reportServers(pod)
	if update != nil && update.Phase == v1alpha1.UpdateSwap {
		return err
	}
	return errors.Join(err, r.setMode(ctx, pod, mode))
}

func (r *Reconciler) reconcileDeleted(ctx context.Context, key types.NamespacedName, plugin *v1alpha1.AgentPlugin) error {
	for _, purpose := range []string{newest, refetched, restored, verifyRunning, verifyWanted} {
		r.Sources.Unsubscribe(r.subscriber(key, purpose))
	}
	for _, role := range []role{roleServing, roleCandidate, roleOutgoing, roleInstances, roleAwaitsPackages, roleFetchesPackages} {
		r.health.SetTargets(watchKey{key, role})
	}
	r.verifyingSince.Delete(key)
	r.Rollout.leave(key)
	r.Tracker.SetInstances(key, nil)
	return errors.Join(r.releasePolicy(ctx, key), r.finalize(ctx, plugin))
}
