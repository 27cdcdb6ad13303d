// Package catalog reconciles AgentCatalogs: it writes a catalog's ConfigMap and routes, and runs its gateway.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/controller/certificates"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/controller/sources"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
)

// Where owner references are guarded, as on OpenShift, adopting an object from a backup takes the right to delete it.
// +kubebuilder:rbac:groups=plugdock.dev,resources=agentcatalogs,verbs=get;list;watch
// +kubebuilder:rbac:groups=plugdock.dev,resources=agentcatalogs/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=configmaps;serviceaccounts,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=get;list;watch;create;patch;delete

const (
	workers           = 4
	defaultTokenGrace = time.Hour
)

// Reconciler owns every condition of an AgentCatalog.
type Reconciler struct {
	*kube.Client

	Workloads    *workload.Options
	Certificates *certificates.Issuer
	Store        *snapshot.Store
	Sources      *sources.Sources
	References   *kube.References
	Tracker      *gateways.Tracker
	Records      *kube.Records
	// Logins is told of each login that a remote server begins to refuse.
	Logins *kube.Trigger
	// Policy says at which addresses an OIDC provider may be.
	Policy netguard.Policy

	catalogs kube.Trigger
	// health watches each gateway's replicas, and services the Services of those that are not ready yet.
	health, services *health.Monitor[types.NamespacedName]
	pacer            pacer
	// tracking keeps older reports from overtaking newer ones on their way to Tracker.
	tracking sync.Mutex

	clusterKeys *clusterKeys
}

// SetupWithManager starts the controller. The plugin controller's index of references must be in place.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.health = health.NewMonitor(r.gatewayReported)
	r.services = health.NewMonitor(func(key types.NamespacedName, _, _ health.Observation) { r.catalogs.Enqueue(key) })
	r.clusterKeys = &clusterKeys{
		client: mgr.GetHTTPClient(), apiServer: mgr.GetConfig().Host,
		onChange: func(ctx context.Context) { r.enqueueNamespace(ctx, metav1.NamespaceAll) },
	}
	if err := errors.Join(mgr.Add(r.health), mgr.Add(r.services), mgr.Add(r.clusterKeys)); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.AgentCatalog{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.AgentCatalog{}, kube.OnEvent(func(_ context.Context, c client.Object) { r.enqueueSoon(client.ObjectKeyFromObject(c)) })).
		Watches(&corev1.ConfigMap{}, r.enqueueOwnerBatched()).
		Watches(&corev1.Secret{}, r.enqueueOwnerBatched()).
		Owns(&corev1.Service{}).
		Owns(&corev1.ServiceAccount{}).
		Owns(&rbacv1.Role{}).
		Owns(&rbacv1.RoleBinding{}).
		Owns(&appsv1.Deployment{}).
		Owns(&policyv1.PodDisruptionBudget{}).
		Watches(&corev1.Pod{}, kube.EnqueueOwner(v1alpha1.ComponentGateway)).
		Watches(&v1alpha1.AgentPlugin{}, r.enqueueBatched(), builder.WithPredicates(publicationChanged)).
		Watches(&corev1.Secret{}, r.enqueueBatched(), builder.WithPredicates(kube.OfComponent(v1alpha1.ComponentPlugin, v1alpha1.ComponentLogin))).
		WatchesRawSource(r.References.Watch(v1alpha1.KindSecret, r.enqueueForReferenced(v1alpha1.KindSecret))).
		WatchesRawSource(r.References.Watch(v1alpha1.KindConfigMap, r.enqueueForReferenced(v1alpha1.KindConfigMap))).
		WatchesRawSource(&r.catalogs).
		WatchesRawSource(&r.Tracker.Catalogs).
		WithOptions(kube.ControllerOptions(workers)).
		Complete(r)
}

// reconciliation is one reconcile of one AgentCatalog.
type reconciliation struct {
	*Reconciler

	resource   *v1alpha1.AgentCatalog
	key        types.NamespacedName
	conditions kube.Conditions

	// selected holds the members, which must not be changed, and memberErr why one of them stays as it was published.
	selected  []v1alpha1.AgentPlugin
	memberErr error
	// tokenVersion is the resourceVersion of the Secret from which the token was read.
	tokenVersion string
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	resource := &v1alpha1.AgentCatalog{}
	err := r.Get(ctx, request.NamespacedName, resource)
	if apierrors.IsNotFound(err) || !resource.DeletionTimestamp.IsZero() {
		r.health.SetTargets(request.NamespacedName)
		r.services.SetTargets(request.NamespacedName)
		r.Tracker.Forget(request.NamespacedName)
		r.pacer.forget(request.NamespacedName)
		return ctrl.Result{}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}

	before := resource.DeepCopy()
	run := &reconciliation{
		Reconciler: r,
		resource:   resource,
		key:        request.NamespacedName,
		conditions: kube.NewConditions(resource, &resource.Status.Conditions),
	}
	err = run.reconcile(ctx)
	resource.Status.ObservedGeneration = resource.Generation
	success := "Serving " + r.Workloads.Endpoint(resource)
	if rules := run.conditions.Current(v1alpha1.ConditionRulesValid); rules != nil && rules.Reason == reasons.NoMatch {
		success += ", but " + rules.Message
	}
	run.conditions.Summarize(err, success, v1alpha1.ConditionGatewayReady)
	return r.PatchStatus(ctx, before, resource, err, func() { r.RecordReady(resource, before.Status.Conditions, resource.Status.Conditions) })
}

func (r *reconciliation) reconcile(ctx context.Context) error {
	// Mistakes and failures of single parts are reported last, so that they hold up no token, rule or credential.
	markerErr := r.rememberNarrowed(ctx)
	selector, selectorErr := r.resource.PluginSelector()
	input, err := r.gather(ctx, selector)
	if err != nil {
		return err
	}
	leftOut, err := r.publish(ctx, input)
	if err != nil {
		return err
	}
	rulesErr := r.reviewRules(ctx, &input)
	if err := r.observeGateway(ctx, input.StatusToken); err != nil {
		return err
	}
	switch {
	case r.memberErr != nil || markerErr != nil:
		return cmp.Or(r.memberErr, markerErr)
	case selectorErr != nil:
		return kube.Errorf(reasons.InvalidSpec, "spec.selector: %v", selectorErr)
	case len(leftOut) > 0:
		return kube.Errorf(reasons.TooLarge, "The gateway's routes exceed their size limit by %s; divide the plugins between catalogs with spec.selector. Left out: %s",
			kube.Plural(len(leftOut), "plugin"), strings.Join(leftOut, ", "))
	}
	return cmp.Or(r.checkIdentity(input.Identity), rulesErr, r.checkClosed())
}
