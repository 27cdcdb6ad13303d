package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/podinit"
	"github.com/plugdock/plugdock/internal/workload"
)

// instance is what exists for one agent. While it runs that is a Deployment, a Secret and a PVC, and while it is idle
// the PVC alone. These objects are all the state that there is. They may be the cache's own, and must not be changed.
type instance struct {
	workload.Agent

	deployment *appsv1.Deployment
	secret     *corev1.Secret
	claim      *corev1.PersistentVolumeClaim
	pods       []corev1.Pod
	// wanted says that a gateway holds a call for it.
	wanted bool

	// What the reconcile has found.
	observed podHealth
	targets  map[string]health.Target
	status   v1alpha1.InstanceStatus
	route    config.Instance
}

// instances is by caller.
type instances map[string]*instance

func (l *loaded) maxInstances() int { return workload.MaxInstances(l.resource.Spec.Runtime) }

func countInstances(all []v1alpha1.InstanceStatus) map[v1alpha1.InstanceState]int {
	count := map[v1alpha1.InstanceState]int{}
	for _, instance := range all {
		count[instance.State]++
	}
	return count
}

// runsInstances reports whether agents get pods of their own.
func (r *reconciliation) runsInstances() bool {
	return r.serving.perAgent() && r.serving.workload() != ""
}

// reconcileInstances starts, replaces and stops the agents' pods, and tells the gateways where they are.
// The fault of one is its own, and goes into its entry of status.instances.
func (r *reconciliation) reconcileInstances(ctx context.Context, running *runningServers) error {
	if r.stepped {
		return nil
	}
	all, err := r.admitCallers(ctx)
	if err != nil {
		return err
	}
	key, sorted := watchKey{r.key, roleInstances}, slices.SortedFunc(maps.Values(all), func(a, b *instance) int { return cmp.Compare(a.Caller, b.Caller) })
	latest := r.health.Observations(key)
	upgrading := slices.ContainsFunc(sorted, func(in *instance) bool { return in.deployment != nil && holdsSlot(in.deployment) })
	// Those whose calls wait go first.
	for _, wanted := range []bool{true, false} {
		for _, in := range sorted {
			if in.wanted == wanted {
				r.reconcileInstance(ctx, in, running, latest, upgrading)
			}
		}
	}

	var targets []health.Target
	var routes []config.Instance
	var probed podHealth
	r.status.Instances = nil
	for _, in := range sorted {
		if targets = slices.AppendSeq(targets, maps.Values(in.targets)); in.status.State != "" {
			r.status.Instances, routes = append(r.status.Instances, in.status), append(routes, in.route)
		}
		if check := named(in.observed.init.Report.Servers, podinit.CheckIsolation); check != nil && (probed.pod == nil || !check.Ready) {
			probed = in.observed
		}
	}
	r.health.SetTargets(key, targets...)
	r.publishInstances(routes)
	switch {
	case probed.pod != nil && r.runsInstances():
		return r.reportIsolation(ctx, probed.pod, named(probed.init.Report.Servers, podinit.CheckIsolation))
	case r.status.Idle && r.serving.resource.Spec.Runtime.Scope != v1alpha1.ScopeAgentPod && r.conditions.Current(v1alpha1.ConditionIsolated) == nil:
		// What the last pod found out stands until the spec changes.
		r.conditions.Delete(v1alpha1.ConditionIsolated)
	}
	return nil
}

// reportStoppedInstances keeps status from showing an instance as Running without its pod, even if the reconcile ends
// before reconcileInstances, as when a restored status names a revision that cannot be fetched.
func (r *reconciliation) reportStoppedInstances() {
	for i, entry := range r.status.Instances {
		runsIt := func(pod *corev1.Pod) bool { return workload.AgentOf(pod).Instance == entry.Name }
		if entry.State == v1alpha1.InstanceRunning && kube.Newest(r.instancePods, runsIt) == nil {
			r.status.Instances[i].State = v1alpha1.InstanceIdle
		}
	}
}

func (r *reconciliation) publishInstances(routes []config.Instance) {
	var published *config.Instances
	switch limit := r.serving.maxInstances(); {
	case r.runsInstances() && len(routes) >= limit:
		published = &config.Instances{PerAgent: true, List: routes, Refusal: &config.Fault{Reason: reasons.TooManyInstances, Message: fmt.Sprintf(
			"the plugin allows instances for %s, and all are taken; raise spec.runtime.maxInstances, or free one with: %s AGENT",
			kube.Plural(limit, "agent"), r.command("delete-data"))}}
	case r.runsInstances():
		published = &config.Instances{PerAgent: true, List: routes}
	case r.serving.shared() && r.serving.idles():
		published = &config.Instances{List: []config.Instance{{Running: !r.status.Idle}}}
	}
	r.Tracker.SetInstances(r.key, published)
}

// admitCallers returns the instances that exist, and a new one for each caller that waits, as far as the cap allows.
func (r *reconciliation) admitCallers(ctx context.Context) (instances, error) {
	all, err := r.readInstances(ctx, r.Client, append(kube.OwnedBy(v1alpha1.ComponentPlugin, r.key), client.UnsafeDisableDeepCopy)...)
	if err != nil || !r.runsInstances() {
		return all, err
	}
	isNew := func(caller string) bool { return caller != "" && all[caller] == nil }
	if len(all) < r.serving.maxInstances() && slices.ContainsFunc(r.callers, isNew) {
		// A cache that lags would let more in than the cap allows.
		all, err = r.readInstances(ctx, r.Live, client.InNamespace(r.key.Namespace), client.MatchingLabels(workload.Labels(v1alpha1.ComponentPlugin, r.key.Name)))
		if err != nil {
			return nil, err
		}
	}
	for _, caller := range r.callers {
		if isNew(caller) && len(all) < r.serving.maxInstances() {
			all[caller] = &instance{Agent: workload.NewAgent(r.key.Name, caller)}
		}
		if all[caller] != nil {
			all[caller].wanted = true
		}
	}
	return all, nil
}

func (r *reconciliation) readInstances(ctx context.Context, from client.Reader, options ...client.ListOption) (instances, error) {
	var (
		deployments appsv1.DeploymentList
		secrets     corev1.SecretList
		claims      corev1.PersistentVolumeClaimList
	)
	if err := errors.Join(from.List(ctx, &deployments, options...), from.List(ctx, &secrets, options...), from.List(ctx, &claims, options...)); err != nil {
		return nil, err
	}
	all := instances{}
	// An object counts only under the name that its caller gives it, so a copy or an edit hands nobody another's data.
	of := func(object client.Object, name func(workload.Agent) string) *instance {
		agent := workload.AgentOf(object)
		if agent.Instance == "" || agent != workload.NewAgent(r.key.Name, agent.Caller) || object.GetName() != name(agent) {
			return &instance{}
		}
		all[agent.Caller] = cmp.Or(all[agent.Caller], &instance{Agent: agent})
		return all[agent.Caller]
	}
	name := func(agent workload.Agent) string { return agent.Instance }
	for i := range deployments.Items {
		of(&deployments.Items[i], name).deployment = &deployments.Items[i]
	}
	for i := range secrets.Items {
		of(&secrets.Items[i], name).secret = &secrets.Items[i]
	}
	for i := range claims.Items {
		of(&claims.Items[i], workload.Agent.ClaimName).claim = &claims.Items[i]
	}
	for _, pod := range r.instancePods {
		if in := all[workload.AgentOf(&pod).Caller]; in != nil {
			in.pods = append(in.pods, pod)
		}
	}
	return all, nil
}

// allPods returns the plugin's own pods and its agents'.
func (r *reconciliation) allPods() []corev1.Pod { return slices.Concat(r.pods, r.instancePods) }
