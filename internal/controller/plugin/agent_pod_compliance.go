package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/policy"
	"github.com/plugdock/plugdock/internal/workload"
)

// An agent's pod keeps the revision and the settings that it began with, so policies check both for as long as it runs.

// maxCheckedWorkloads bounds what made-up annotations of pods can put into a status.
const maxCheckedWorkloads = 500

// storePodSettings keeps the settings that new pods get, which the next edit replaces in the revision's record.
func (r *reconciliation) storePodSettings(ctx context.Context) error {
	settings, err := json.Marshal(r.serving.record.InAgentPod(r.serving.resource.Spec.PluginSettings))
	if err != nil {
		return err
	}
	return r.CreateOwned(ctx, r.resource, workload.AgentPodSettings(r.resource, r.serving.workload(), settings))
}

// violationsByWorkload checks the settings of the pods that have others than the serving revision.
func (r *reconciliation) violationsByWorkload(ctx context.Context, running map[workload.LocalRevision]int32) (map[string]policy.Violations, error) {
	if len(r.compliance.policies) == 0 {
		return nil, nil
	}
	found, serving := map[string]policy.Violations{}, r.serving.workload()
	for began := range running {
		name := kube.BoundedName(began.Workload)
		if _, checked := found[name]; checked || name == serving || len(found) == maxCheckedWorkloads {
			continue
		}
		var stored appsv1.ControllerRevision
		var settings *v1alpha1.PluginSettings
		exists, err := r.Find(ctx, client.ObjectKey{Namespace: r.key.Namespace, Name: workload.AgentPodSettingsName(r.resource, name)}, &stored)
		if err != nil {
			return nil, err
		}
		if exists && json.Unmarshal(stored.Data.Raw, &settings) != nil {
			settings = nil
		}
		found[name] = r.compliance.policies.CheckAgentPod(settings)
	}
	return found, nil
}

// refusedWorkloads names the earlier settings with which agents' pods may not go on.
func (r *reconciliation) refusedWorkloads(ctx context.Context, running map[workload.LocalRevision]int32) ([]string, error) {
	found, err := r.violationsByWorkload(ctx, running)
	maps.DeleteFunc(found, func(_ string, violations policy.Violations) bool { return violations.Enforced() == nil })
	return slices.Sorted(maps.Keys(found)), err
}

// stillAllowed returns those of some earlier revisions that agents' pods may go on using.
func (r *reconciliation) stillAllowed(ctx context.Context, names []string) (kept []string, err error) {
	for _, name := range names {
		violations, err := r.violationsOfRunning(ctx, r.status.Revision(name))
		if err != nil {
			return nil, err
		}
		if violations.Enforced() == nil {
			kept = append(kept, name)
		}
	}
	return kept, nil
}

// violationsInAgentPods returns what the earlier revisions and settings in agents' pods break, beside what is known already.
func (r *reconciliation) violationsInAgentPods(ctx context.Context, known policy.Violations) (found policy.Violations, err error) {
	if r.status.Serving() == nil {
		return nil, nil
	}
	running, err := r.AgentPods.Running(ctx, r.key)
	if err != nil {
		return nil, err
	}
	add := func(what string, violations policy.Violations) {
		for _, violation := range violations {
			if !slices.Contains(known, violation) {
				violation.Message = fmt.Sprintf("replace the agent pods that still run %s, for which %s", what, violation.Message)
				found = append(found, violation)
			}
		}
	}
	for _, name := range r.countAgentPods(running).Revisions {
		violations, err := r.violationsOfRunning(ctx, r.status.Revision(name))
		if err != nil {
			return nil, err
		}
		add("revision "+name, violations)
	}
	byWorkload, err := r.violationsByWorkload(ctx, running)
	for _, name := range slices.Sorted(maps.Keys(byWorkload)) {
		add("workload "+name, byWorkload[name])
	}
	return found, err
}
