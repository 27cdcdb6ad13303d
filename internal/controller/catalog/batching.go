package catalog

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/kube"
)

const (
	// batchWindow gathers the changes of many plugins into one build of their catalog.
	batchWindow = 200 * time.Millisecond
	// gapPerPlugin spaces the builds of a busy catalog. A build costs in proportion
	// to the catalog's size, so the gap does too, and filling a catalog takes linear work.
	gapPerPlugin = 2 * time.Millisecond
	// spareBuilds is how many gaps a quiet catalog saves up. One change takes up to
	// three builds: for the plugin's arrival, for its revision, and for the write's echo.
	spareBuilds = 8
)

// pacer remembers from when each catalog may be built again.
type pacer struct{ due sync.Map }

func (p *pacer) next(catalog types.NamespacedName) time.Time {
	value, _ := p.due.Load(catalog)
	due, _ := value.(time.Time)
	return due
}

func (p *pacer) built(catalog types.NamespacedName, plugins int) {
	p.due.Store(catalog, nextBuild(p.next(catalog), time.Now(), plugins))
}

func (p *pacer) forget(catalog types.NamespacedName) { p.due.Delete(catalog) }

// nextBuild returns from when a catalog may be built again after a build that was allowed from due.
func nextBuild(due, now time.Time, plugins int) time.Time {
	gap := time.Duration(plugins) * gapPerPlugin
	saved := min(max(now.Sub(due), 0), (spareBuilds+1)*gap)
	return now.Add(gap - saved)
}

// publicationChanged passes the changes of a plugin that a catalog shows.
var publicationChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, _ := e.ObjectOld.(*v1alpha1.AgentPlugin)
	after, _ := e.ObjectNew.(*v1alpha1.AgentPlugin)
	return gateways.PublishedRevision(before) != gateways.PublishedRevision(after) ||
		!maps.Equal(before.Labels, after.Labels) || progressChanged(before, after) || podFaultChanged(before, after) ||
		!slices.Equal(before.Status.Diagnostics, after.Status.Diagnostics) || !slices.Equal(earlierRevisions(before), earlierRevisions(after)) ||
		!slices.Equal(refusedWorkloads(before), refusedWorkloads(after)) ||
		!reflect.DeepEqual(before.Status.Serving(), after.Status.Serving()) || !reflect.DeepEqual(before.Status.Update, after.Status.Update)
}}

func (r *Reconciler) enqueueSoon(key types.NamespacedName) {
	r.catalogs.EnqueueAfter(key, max(batchWindow, time.Until(r.pacer.next(key))))
}

func (r *Reconciler) enqueueNamespace(ctx context.Context, namespace string) {
	for _, request := range kube.RequestsFor(ctx, r, &v1alpha1.AgentCatalogList{}, client.InNamespace(namespace)) {
		r.enqueueSoon(request.NamespacedName)
	}
}

// enqueueBatched enqueues the catalogs of an object's namespace.
func (r *Reconciler) enqueueBatched() handler.EventHandler {
	return kube.OnEvent(func(ctx context.Context, object client.Object) { r.enqueueNamespace(ctx, object.GetNamespace()) })
}

// enqueueOwnerBatched is for what each write changes. Its echo would otherwise start the next write at once.
func (r *Reconciler) enqueueOwnerBatched() handler.EventHandler {
	return kube.OnEvent(func(_ context.Context, object client.Object) {
		if object.GetLabels()[v1alpha1.LabelComponent] == v1alpha1.ComponentGateway {
			r.enqueueSoon(types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetAnnotations()[v1alpha1.AnnotationOwner]})
		}
	})
}

// enqueueForReferenced enqueues the catalogs of a namespace in which a plugin refers to a user's Secret or ConfigMap.
func (r *Reconciler) enqueueForReferenced(kind string) handler.EventHandler {
	return kube.OnEvent(func(ctx context.Context, object client.Object) {
		if len(kube.RequestsFor(ctx, r, &v1alpha1.AgentPluginList{}, kube.Referrers(kind, object)...)) > 0 {
			r.enqueueNamespace(ctx, object.GetNamespace())
		}
	})
}
