package plugin

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/kube"
)

func (r *reconciliation) successMessage() string {
	parts := []string{"Serving " + r.status.LastAppliedRevision}
	if r.conditions.IsTrue(v1alpha1.ConditionDegraded) {
		parts = append(parts, "some of it was skipped, see status.diagnostics")
	}
	if r.resource.Spec.Updates.PinnedRevision != "" {
		parts = append(parts, "pinned")
	}
	if r.resource.Spec.Suspend {
		parts = append(parts, "suspended")
	}
	for _, kind := range []string{v1alpha1.ConditionIsolated, v1alpha1.ConditionDataWritable} {
		if condition := r.conditions.Current(kind); condition != nil && condition.Status == metav1.ConditionFalse {
			parts = append(parts, condition.Message)
		}
	}
	parts = append(parts, r.runtimeSummary()...)
	if condition := r.conditions.Current(v1alpha1.ConditionCompliant); condition != nil && condition.Reason == reasons.ViolationReported {
		parts = append(parts, "it breaks a policy that is not enforced yet, see status.compliance")
	}
	parts = append(parts, r.sharingSummary()...)
	if r.awaitsSlot {
		parts = append(parts, "the pod is waiting to be upgraded")
	}
	return strings.Join(append(parts, r.agentPodsSummary()...), "; ")
}

func (r *reconciliation) recordEvents(before *v1alpha1.AgentPluginStatus) {
	if r.status.Digest != before.Digest && r.status.Digest != "" {
		r.Event(r.resource, corev1.EventTypeNormal, reasons.NewRevision, fmt.Sprintf("Loaded %s: %s, %s",
			r.status.LastAppliedRevision, kube.Plural(int(ptr.Deref(r.status.SkillCount, 0)), "skill"), kube.Plural(len(r.status.Servers), "server")))
		if degraded := r.conditions.Current(v1alpha1.ConditionDegraded); r.conditions.IsTrue(v1alpha1.ConditionDegraded) {
			r.Event(r.resource, corev1.EventTypeWarning, degraded.Reason, degraded.Message)
		}
	}
	// Ready's event is for a change of its reason, and one revision after another can be held for the same.
	was, is := meta.FindStatusCondition(before.Conditions, v1alpha1.ConditionUpToDate), r.conditions.Current(v1alpha1.ConditionUpToDate)
	if was != nil && is != nil && is.Status == metav1.ConditionFalse && was.Reason == is.Reason && was.Message != is.Message && !reasons.IsTransient(is.Reason) {
		r.Event(r.resource, corev1.EventTypeWarning, is.Reason, is.Message)
	}
	r.RecordReady(r.resource, before.Conditions, r.status.Conditions)
}
