// Package controller adds the reconcilers, one in each subfolder, to a manager. Each reads what is there, lets the pure
// packages decide what should be, applies that, and reports in one status patch. Whatever is slow, such as a fetch or
// a health check, runs outside Reconcile and enqueues the resource when it has a result.
package controller

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/controller/catalog"
	"github.com/plugdock/plugdock/internal/controller/certificates"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/controller/images"
	"github.com/plugdock/plugdock/internal/controller/login"
	"github.com/plugdock/plugdock/internal/controller/plugin"
	"github.com/plugdock/plugdock/internal/controller/pluginset"
	"github.com/plugdock/plugdock/internal/controller/policies"
	"github.com/plugdock/plugdock/internal/controller/proxies"
	"github.com/plugdock/plugdock/internal/controller/reader"
	"github.com/plugdock/plugdock/internal/controller/sources"
	"github.com/plugdock/plugdock/internal/controller/standby"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/source"
	"github.com/plugdock/plugdock/internal/workload"
)

// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get;list;watch

// Options configures the reconcilers.
type Options struct {
	Certificates *certificates.Issuer
	Store        *snapshot.Store
	Source       source.Options
	Workload     workload.Options
	// Mirror, if set, keeps Store in step with those of other managers.
	Mirror *standby.Mirror
	// NamespaceStoreBytes is one namespace's quota in Store. Zero means half of its file system.
	NamespaceStoreBytes int64
	// Namespaces limits what is watched. Empty means all.
	Namespaces []string
	// UpgradeConcurrency is how many plugin pods an upgrade replaces at a time.
	UpgradeConcurrency int
	// RemovalGrace is how long a removal from a source PVC waits, and DataRemovalGrace one that would delete data.
	RemovalGrace, DataRemovalGrace time.Duration
}

// Scheme returns the kinds that the reconcilers use.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(v1alpha1.AddToScheme, corev1.AddToScheme, appsv1.AddToScheme, networkingv1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme)
	utilruntime.Must(kinds.AddToScheme(scheme))
	return scheme
}

// CacheOptions limits the manager's cache to Plugdock's resources, the objects that it created, and NetworkPolicies.
func (o *Options) CacheOptions() cache.Options {
	all := cache.ByObject{Label: labels.Everything()}
	return cache.Options{
		DefaultNamespaces:    o.namespaces(),
		DefaultTransform:     cache.TransformStripManagedFields(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}),
		ByObject: map[client.Object]cache.ByObject{
			&networkingv1.NetworkPolicy{}: all,
			&v1alpha1.AgentPlugin{}:       all,
			&v1alpha1.AgentPluginSet{}:    all,
			&v1alpha1.AgentCatalog{}:      all,
			&v1alpha1.AgentPluginPolicy{}: all,
			&corev1.Namespace{}:           all,
		},
	}
}

func (o *Options) namespaces() map[string]cache.Config {
	if len(o.Namespaces) == 0 {
		return nil
	}
	namespaces := map[string]cache.Config{}
	for _, namespace := range o.Namespaces {
		namespaces[namespace] = cache.Config{}
	}
	return namespaces
}

// Setup adds the reconcilers to a manager that was made with Scheme and CacheOptions.
func Setup(ctx context.Context, mgr ctrl.Manager, options *Options) error {
	k8s, err := kube.NewClient(ctx, mgr)
	if err != nil {
		return err
	}
	references, err := kube.NewReferences(mgr, options.namespaces())
	if err != nil {
		return err
	}
	fetched, err := sources.New(mgr, options.Store, options.NamespaceStoreBytes, options.Source, references)
	if err != nil {
		return err
	}
	records, err := kube.NewRecords(ctx, mgr, k8s)
	if err != nil {
		return err
	}
	agentPods, err := kube.NewAgentPods(ctx, mgr, options.namespaces())
	if err != nil {
		return err
	}
	plugins, sets, logins := &kube.Trigger{}, &kube.Trigger{}, &kube.Trigger{}
	if options.Mirror != nil {
		if err := options.Mirror.SetupWithManager(mgr, plugins); err != nil {
			return err
		}
	}
	workloads, tracker, network := &options.Workload, gateways.NewTracker(plugins), options.Source.Network
	policy := netguard.Policy{AllowPrivate: !network.DenyPrivate, AllowLoopback: network.AllowLoopback, Internal: network.InternalCIDRs}
	egress := &proxies.Reconciler{Client: k8s, Workloads: workloads, Certificates: options.Certificates, Plugins: plugins}
	return errors.Join(
		options.Certificates.SetupWithManager(mgr, k8s, options.namespaces()),
		egress.SetupWithManager(mgr),
		(&plugin.Reconciler{
			Client: k8s, Workloads: workloads, Store: options.Store, Sources: fetched, References: references, Tracker: tracker,
			Records: records, RemovalGrace: options.RemovalGrace, Images: images.NewReader(options.Source, plugins),
			Trigger: plugins, Rollout: &plugin.Rollout{Slots: options.UpgradeConcurrency, Plugins: plugins},
			AgentPods: agentPods, Namespaced: len(options.Namespaces) > 0, Certificates: options.Certificates, Proxies: egress,
		}).SetupWithManager(ctx, mgr),
		(&pluginset.Reconciler{
			Client: k8s, Sources: fetched, References: references, Trigger: sets,
			RemovalGrace: options.RemovalGrace, DataRemovalGrace: options.DataRemovalGrace,
		}).SetupWithManager(ctx, mgr),
		(&reader.Reconciler{
			Client: k8s, Workloads: workloads, Sources: fetched, References: references, Plugins: plugins, Sets: sets, Certificates: options.Certificates,
		}).SetupWithManager(ctx, mgr),
		(&catalog.Reconciler{
			Client: k8s, Workloads: workloads, Store: options.Store, Sources: fetched, References: references, Tracker: tracker,
			Records: records, Logins: logins, Certificates: options.Certificates, Policy: policy,
		}).SetupWithManager(mgr),
		(&policies.Reconciler{Client: k8s, Namespaces: options.Namespaces}).SetupWithManager(mgr),
		(&login.Reconciler{
			Client: k8s, Workloads: workloads, Tracker: tracker, Trigger: logins, Policy: policy,
		}).SetupWithManager(mgr),
	)
}
