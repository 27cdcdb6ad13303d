package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// conditions edits the conditions of one generation of a resource.
type conditions struct {
	list       *[]metav1.Condition
	generation int64
}

func (c conditions) set(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(c.list, metav1.Condition{
		Type: kind, Status: status, Reason: boundedReason(reason), Message: boundedText(message), ObservedGeneration: c.generation,
	})
}

// current returns a condition, or nil if it has not been set for this generation.
func (c conditions) current(kind string) *metav1.Condition {
	if condition := meta.FindStatusCondition(*c.list, kind); condition != nil && condition.ObservedGeneration == c.generation {
		return condition
	}
	return nil
}

func (c conditions) isTrue(kind string) bool {
	condition := c.current(kind)
	return condition != nil && condition.Status == metav1.ConditionTrue
}

// summarize sets Ready from the reconcile's error or else the first of the
// parts that is not true, and Stalled or Reconciling to go with it.
func (c conditions) summarize(err error, success string, parts ...string) {
	if err != nil {
		f := asFailure(err)
		c.notReady(metav1.ConditionFalse, f.reason, f.message)
		return
	}
	for _, kind := range parts {
		if part := meta.FindStatusCondition(*c.list, kind); part != nil && part.Status != metav1.ConditionTrue {
			c.notReady(part.Status, part.Reason, part.Message)
			return
		}
	}
	c.set(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, success)
	meta.RemoveStatusCondition(c.list, v1alpha1.ConditionReconciling)
	meta.RemoveStatusCondition(c.list, v1alpha1.ConditionStalled)
}

func (c conditions) notReady(status metav1.ConditionStatus, reason, message string) {
	present, absent := v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled
	if isStalling(reason) {
		present, absent = absent, present
	}
	c.set(v1alpha1.ConditionReady, status, reason, message)
	c.set(present, metav1.ConditionTrue, reason, message)
	meta.RemoveStatusCondition(c.list, absent)
}

// finish ends a reconcile: it writes the status unless nothing changed, calls
// announce once that has worked, and has err retried if it calls for that.
func (o *operator) finish(ctx context.Context, before, after client.Object, err error, announce func()) (ctrl.Result, error) {
	// A namespace that is being deleted refuses new objects; its resources are about to go too.
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return ctrl.Result{}, nil
	}
	if !equality.Semantic.DeepEqual(before, after) {
		// The lock keeps a reconcile that read a stale cache from undoing a newer status.
		patchErr := o.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(patchErr) {
			return ctrl.Result{RequeueAfter: time.Second}, nil
		}
		if patchErr != nil {
			return ctrl.Result{}, client.IgnoreNotFound(patchErr)
		}
		announce()
	}
	if needsRetry(err) {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, nil
}

func (o *operator) event(object client.Object, kind, reason, message string) {
	o.events.Eventf(object, nil, kind, reason, "Reconcile", "%s", boundedText(message))
}

// announceReady records an event when the reason of Ready has changed.
func (o *operator) announceReady(object client.Object, before, after []metav1.Condition) {
	was, is := meta.FindStatusCondition(before, v1alpha1.ConditionReady), meta.FindStatusCondition(after, v1alpha1.ConditionReady)
	switch {
	case is == nil || (was != nil && was.Reason == is.Reason) || isPassing(is.Reason):
	case is.Status == metav1.ConditionTrue:
		o.event(object, corev1.EventTypeNormal, is.Reason, is.Message)
	default:
		o.event(object, corev1.EventTypeWarning, is.Reason, is.Message)
	}
}

func count(n int) *int32 { return new(int32(n)) }
