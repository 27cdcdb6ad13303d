package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
)

const (
	// maxEarlierRevisions bounds what agents' pods keep in the history and in the routes. The oldest go first.
	maxEarlierRevisions = 10
	// admissionTime is how long a pod with the template before this one may still turn up.
	admissionTime = time.Minute
)

// inAgentPods reports whether the revision has servers that run in agents' pods.
func (l *loaded) inAgentPods() bool {
	return l.resource.Spec.Runtime.Scope == v1alpha1.ScopeAgentPod && l.workload() != ""
}

// reconcileAgentPods publishes the containers that the webhook gives to new pods, and counts the pods that have some.
func (r *reconciliation) reconcileAgentPods(ctx context.Context) error {
	running, err := r.AgentPods.Running(ctx, r.key)
	before := r.status.AgentPods
	if err != nil || before == nil && len(running) == 0 && !r.serving.inAgentPods() {
		return err
	}
	status := r.countAgentPods(running)
	if status.Revisions, err = r.stillAllowed(ctx, status.Revisions); err != nil {
		return err
	}
	if status.RefusedWorkloads, err = r.refusedWorkloads(ctx, running); err != nil {
		return err
	}
	r.status.AgentPods = status
	secret := workload.AgentPodSecret(r.resource)
	if r.serving.inAgentPods() {
		r.conditions.MarkFalse(v1alpha1.ConditionIsolated, reasons.SharesAgentPod,
			"Its servers run in the pods that name it in "+v1alpha1.AnnotationLocalPlugins+", and share the network and cloud identity of each")
		if status.Template, err = r.publishTemplate(ctx, secret, running); err != nil {
			if before != nil {
				status.Template = before.Template
			}
			return fmt.Errorf("publish the containers for agents' pods: %w", err)
		}
	} else {
		if isolated := r.conditions.Current(v1alpha1.ConditionIsolated); isolated != nil && isolated.Reason == reasons.SharesAgentPod {
			r.conditions.Delete(v1alpha1.ConditionIsolated)
		}
		if err = r.DeleteOwned(ctx, client.ObjectKeyFromObject(secret), r.owns, &corev1.Secret{}); err == nil && len(running) == 0 {
			r.status.AgentPods = nil
		}
	}
	return errors.Join(err, r.prunePublished(ctx, status.Template, running))
}

func (r *reconciliation) countAgentPods(running map[workload.LocalRevision]int32) *v1alpha1.AgentPodsStatus {
	status, used := &v1alpha1.AgentPodsStatus{}, map[string]bool{}
	for began, pods := range running {
		status.Total, used[began.Revision] = status.Total+pods, true
		if began.Revision != r.serving.entry.Name || began.Workload != r.serving.workload() {
			status.Behind += pods
		}
	}
	for _, entry := range r.status.History {
		// Whoever can edit a pod can write any name there, so only a revision that has served counts.
		if used[entry.Name] && entry.ServedAt != nil && entry.Name != r.serving.entry.Name && len(status.Revisions) < maxEarlierRevisions {
			status.Revisions = append(status.Revisions, entry.Name)
		}
	}
	return status
}

// publishTemplate stores the serving revision's containers, after the Secret that they refer to, and returns their name.
func (r *reconciliation) publishTemplate(ctx context.Context, secret *corev1.Secret, running map[workload.LocalRevision]int32) (string, error) {
	var live corev1.Secret
	if err := r.Get(ctx, client.ObjectKeyFromObject(secret), &live); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	for began := range running {
		workload.KeepLaunchInputs(secret, &live, began.Workload)
	}
	r.serving.addLaunchInputs(secret)
	pod := workload.PluginPod{Resource: r.serving.resource, Servers: r.serving.stdioServers(), Workload: r.serving.workload()}
	template, err := json.Marshal(r.Workloads.AgentPodTemplate(pod, r.serving.entry.Name, snapshot.Digest(r.serving.entry.Digest), secret))
	if err != nil {
		return "", err
	}
	if len(secret.Data)+len(live.Data) > 0 {
		if err := r.ApplyOwned(ctx, r.resource, secret); err != nil {
			return "", err
		}
	}
	if err := r.storePodSettings(ctx); err != nil {
		return "", err
	}
	stored := workload.AgentPodRevision(r.resource, template)
	return stored.Name, r.CreateOwned(ctx, r.resource, stored)
}

// prunePublished deletes all templates but one, and the settings that no pod has or gets. A webhook that finds its
// template gone reads the status again.
func (r *reconciliation) prunePublished(ctx context.Context, template string, running map[workload.LocalRevision]int32) error {
	var list appsv1.ControllerRevisionList
	err := r.List(ctx, &list, client.InNamespace(r.key.Namespace), client.MatchingLabels(workload.Labels(v1alpha1.ComponentAgentPod, r.key.Name)))
	keep := map[string]bool{template: true, workload.AgentPodSettingsName(r.resource, r.serving.workload()): template != ""}
	for began := range running {
		keep[workload.AgentPodSettingsName(r.resource, began.Workload)] = true
	}
	published := metav1.Now()
	if at := slices.IndexFunc(list.Items, func(stored appsv1.ControllerRevision) bool { return stored.Name == template }); at >= 0 {
		published = list.Items[at].CreationTimestamp
	}
	for i := range list.Items {
		stored := &list.Items[i]
		if !keep[stored.Name] && r.owns(stored) && (template == "" || r.isTemplate(stored) || r.elapsed(published, admissionTime)) {
			err = errors.Join(err, client.IgnoreNotFound(r.Delete(ctx, stored)))
		}
	}
	return err
}

func (r *reconciliation) isTemplate(stored *appsv1.ControllerRevision) bool {
	return workload.AgentPodRevision(r.resource, stored.Data.Raw).Name == stored.Name
}

// agentPodsSummary is the part of Ready's message that counts the pods that are behind.
func (r *reconciliation) agentPodsSummary() []string {
	if pods := r.status.AgentPods; pods != nil && pods.Behind > 0 {
		return []string{fmt.Sprintf("agent pods that are behind until they are replaced: %d of %d", pods.Behind, pods.Total)}
	}
	return nil
}
