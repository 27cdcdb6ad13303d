package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/podinit"
	"github.com/plugdock/plugdock/internal/workload"
)

const (
	// annotationPackages, on an agent's PVC, is the cache of npx and uvx with which its servers last ran.
	annotationPackages = "plugdock.dev/packages"
	// annotationFetches, on an agent's Deployment, is the workload for which its pod fetches packages first.
	annotationFetches = "plugdock.dev/fetches"

	instanceRetry = 5 * time.Second
	// maxInstanceMessage keeps a status with the most instances well within what etcd stores.
	maxInstanceMessage = 600
)

// reconcileInstance takes one agent's instance a step further, and sets its status and its route.
// upgrading says that one of the plugin's instances is being upgraded.
func (r *reconciliation) reconcileInstance(ctx context.Context, in *instance, running *runningServers, latest map[health.Target]health.Observation, upgrading bool) {
	in.status, in.route = v1alpha1.InstanceStatus{Name: in.Instance, Caller: in.Caller}, config.Instance{Caller: in.Caller}
	if in.claim != nil {
		in.status.DataClaimName = in.claim.Name
	}
	var err error
	switch {
	case in.claim != nil && !in.claim.DeletionTimestamp.IsZero():
		// The PVC goes once its pod has. A call that waits then gets a new one.
		in.status.State, err = v1alpha1.InstanceStopping, r.removeInstance(ctx, in)
	case in.deployment != nil && r.finishes(in):
		err = r.drainInstance(ctx, in, latest)
	case !r.runsInstances(), in.deployment == nil && !in.wanted:
		err = r.restInstance(ctx, in)
	default:
		err = r.runInstance(ctx, in, running, latest, upgrading)
	}
	if err == nil {
		return
	}
	fault := kube.AsError(err)
	if fault.Retry {
		r.Trigger.EnqueueAfter(r.key, instanceRetry)
	}
	// Calls go on waiting through a fault of the API server, and a pod that runs goes on serving.
	if in.fail(fault.Reason, fault.Message); fault.Reason != reasons.ReconcileFailed && !in.route.Running {
		in.route.Fault = &config.Fault{Reason: in.status.Reason, Message: in.status.Message}
	}
}

func (in *instance) fail(reason, message string) {
	in.status.State, in.status.Reason, in.status.Message = v1alpha1.InstanceFailed, kube.BoundedReason(reason), pluginspec.Printable(message, maxInstanceMessage)
}

// finishes reports whether an update lets the instance end its calls. Any other change replaces a pod at once, as when a
// grant is taken away.
func (r *reconciliation) finishes(in *instance) bool {
	return r.status.Update != nil && r.status.Update.Phase == v1alpha1.UpdateFinish && workloadOf(in.deployment) != r.serving.workload()
}

// drainInstance stops the pod of the earlier revision once its calls have ended. The agent's next call starts the new one.
func (r *reconciliation) drainInstance(ctx context.Context, in *instance, latest map[health.Target]health.Observation) error {
	of := *r.serving
	if of.agent = in.Agent; in.secret != nil {
		of.agentToken = string(in.secret.Data[workload.KeyBridgeToken])
	}
	if err := r.observeInstance(ctx, in, &of, nil, latest); err != nil {
		return err
	}
	return r.stopInstance(ctx, in)
}

// stopInstance has the pod end its calls, and then removes it. Its bridges refuse later calls as unsent.
func (r *reconciliation) stopInstance(ctx context.Context, in *instance) error {
	if in.status.State, in.route.Fault = v1alpha1.InstanceStopping, nil; in.observed.mayRun() {
		return r.setMode(ctx, in.observed, health.Standby)
	}
	return r.removeInstance(ctx, in)
}

// removeInstance deletes all but the agent's data.
func (r *reconciliation) removeInstance(ctx context.Context, in *instance) error {
	in.route, in.targets = config.Instance{Caller: in.Caller}, nil
	if in.deployment == nil && in.secret == nil {
		return nil
	}
	ours := func(object client.Object) bool { return workload.AgentOf(object) == in.Agent }
	return r.DeleteOwned(ctx, client.ObjectKey{Namespace: r.key.Namespace, Name: in.Instance}, ours, &appsv1.Deployment{}, &corev1.Secret{})
}

// restInstance is for an instance that is to have no pod. Without a PVC, nothing is left of it.
func (r *reconciliation) restInstance(ctx context.Context, in *instance) error {
	if err := r.removeInstance(ctx, in); err != nil || in.claim == nil {
		return err
	}
	if in.status.State = v1alpha1.InstanceRetained; r.runsInstances() {
		in.status.State = v1alpha1.InstanceIdle
	}
	if r.serving.entry.Source == "" {
		return nil
	}
	return r.updateInstanceClaim(ctx, in, in.claim.Annotations[annotationPackages])
}

func (r *reconciliation) runInstance(ctx context.Context, in *instance, running *runningServers, latest map[health.Target]health.Observation, upgrading bool) error {
	of, err := r.forAgent(ctx, in.Agent)
	if err == nil && of.claimName() != "" {
		err = r.claimConflict(in)
	}
	if err != nil {
		if kube.AsError(err).Reason == reasons.ReconcileFailed {
			in.route = r.lastRoute(in)
			return err
		}
		return errors.Join(err, r.removeInstance(ctx, in))
	}
	if err := r.observeInstance(ctx, in, of, of.stdioServers(), latest); err != nil {
		return err
	}
	r.reportInstance(in, of)
	if in.deployment != nil && (in.observed.stopped() || !in.wanted && r.unused(in.observed, of.idleTimeout())) {
		return r.stopInstance(ctx, in)
	}
	// The pod's template has the proxy's address.
	if of.usesProxy() && !r.network.proxy.IsValid() {
		return nil
	}
	// If a change to the policy was refused, the earlier one still isolates the pod.
	if !running.isolated && r.Get(ctx, workload.PluginKey(r.resource), &networkingv1.NetworkPolicy{}) != nil {
		return kube.Errorf(reasons.PodNotCreated, "The plugin has no NetworkPolicy; its condition Ready says why")
	}
	return errors.Join(r.applyInstance(ctx, in, of, upgrading), r.setMode(ctx, in.observed, health.Active))
}

// lastRoute is what the gateways have been told of an instance.
func (r *reconciliation) lastRoute(in *instance) config.Instance {
	route, _ := cmp.Or(r.Tracker.Instances(r.key), &config.Instances{}).Of(in.Caller)
	return route
}

// observeInstance observes the pod that the instance's Deployment describes now, and routes to it.
func (r *reconciliation) observeInstance(
	ctx context.Context, in *instance, of *loaded, servers []workload.StdioServer, latest map[health.Target]health.Observation,
) (err error) {
	var pod *corev1.Pod
	if in.deployment != nil {
		pod = kube.Newest(in.pods, kube.HasTemplate(kube.TemplateHash(in.deployment)))
	}
	if pod != nil && pod.Status.PodIP != "" {
		identity, _ := workload.IdentityOf(pod)
		in.route = config.Instance{
			Caller: in.Caller, Running: true, IP: pod.Status.PodIP, Host: identity.Host, BridgeToken: of.agentToken, Workload: workloadOf(in.deployment),
		}
	}
	in.targets = r.podTargets(pod, of, servers)
	in.observed, err = r.diagnosePod(ctx, pod, of, servers, byContainer(in.targets, latest))
	return err
}

// reportInstance names a server that has failed before one that is starting. While a bridge has not been observed, as
// after a restart of the manager, the entry stays as it was.
func (r *reconciliation) reportInstance(in *instance, of *loaded) {
	in.status.State = v1alpha1.InstanceRunning
	unobserved := false
	for _, server := range of.stdioServers() {
		switch state := in.observed.servers[server.Name]; {
		case state == nil:
			unobserved = true
		case state.Ready, in.status.State == v1alpha1.InstanceFailed:
		case reasons.IsTransient(state.Reason):
			in.status.State = v1alpha1.InstanceStarting
		default:
			in.fail(state.Reason, fmt.Sprintf("%sServer %q: %s", r.sinceUpdate(in, of), kube.BoundedName(server.Name), state.Message))
			// A bridge that runs tells the gateway itself.
			if len(in.observed.bridges) == 0 {
				in.route.Fault = &config.Fault{Reason: in.status.Reason, Message: in.status.Message}
			}
		}
	}
	if volume := named(in.observed.init.Report.Servers, podinit.CheckVolume); volume != nil && !volume.Ready && in.status.State == v1alpha1.InstanceRunning {
		in.fail(volume.Reason, volume.Message)
	}
	if in.status.State == v1alpha1.InstanceRunning && unobserved {
		in.status.State = v1alpha1.InstanceStarting
		if i := slices.IndexFunc(r.status.Instances, func(was v1alpha1.InstanceStatus) bool { return was.Name == in.Instance }); i >= 0 {
			was := r.status.Instances[i]
			in.status.State, in.status.Reason, in.status.Message = was.State, was.Reason, was.Message
		}
	}
}

// sinceUpdate begins the message of a server that fails on data which other code wrote. The trial could not show that.
func (r *reconciliation) sinceUpdate(in *instance, of *loaded) string {
	if in.claim == nil || of.claimName() == "" || in.claim.Annotations[annotationPackages] == of.record.Packages {
		return ""
	}
	return fmt.Sprintf("It has not served since the update to revision %s, which stays for all agents unless you run: %s. ", of.entry.Name, r.command("rollback"))
}

// applyInstance applies the instance's PVC, Secret and Deployment, unless an upgrade of Plugdock has to wait.
func (r *reconciliation) applyInstance(ctx context.Context, in *instance, of *loaded, upgrading bool) error {
	serves := in.observed.serves()
	// Data among an earlier revision's packages needs the new ones in place, so that it can follow.
	fetches := ""
	if in.deployment != nil && in.deployment.Annotations[annotationFetches] == of.workload() ||
		in.claim != nil && of.claimName() != "" && in.claim.Annotations[annotationPackages] != of.record.Packages {
		fetches = of.workload()
	}
	of.record.Start, of.record.StartOf = workload.Start{}, fetches
	for _, server := range of.stdioServers() {
		of.record.Start.Fetch = append(of.record.Start.Fetch, server.Name)
	}
	desired, err := r.deployment(ctx, of)
	if err != nil {
		return err
	}
	desired.Annotations[annotationFetches] = fetches

	slot, waits := r.instanceSlot(in, desired, upgrading)
	if r.upgradesInstance = r.upgradesInstance || slot || waits; waits {
		return nil
	}
	var claimErr error
	switch current := in.deployment != nil && kube.TemplateHash(in.deployment) == kube.TemplateHash(desired); {
	case of.claimName() == "":
	case in.claim == nil:
		if err := r.createInstanceClaim(ctx, in); err != nil {
			return err
		}
	case current && serves:
		claimErr = r.updateInstanceClaim(ctx, in, of.record.Packages)
	default:
		claimErr = r.updateInstanceClaim(ctx, in, in.claim.Annotations[annotationPackages])
	}
	secret, err := r.podSecret(ctx, in.pods, of)
	if err == nil {
		err = r.ApplyOwned(ctx, r.resource, secret)
	}
	if err == nil {
		err = r.applyDeployment(ctx, desired, slot)
	}
	return cmp.Or(refused(err), claimErr)
}

// instanceSlot lets an upgrade of Plugdock replace one of a plugin's instances at a time, under the plugin's rollout
// slot. So an upgrade that breaks pods stops at the first.
func (r *reconciliation) instanceSlot(in *instance, desired *appsv1.Deployment, upgrading bool) (slot, waits bool) {
	live := cmp.Or(in.deployment, &appsv1.Deployment{})
	switch {
	case !isUpgrade(live, desired):
		if holdsSlot(live) && in.observed.serves() {
			r.Rollout.leave(r.key)
			return false, false
		}
		return holdsSlot(live), false
	case holdsSlot(live):
		return true, false
	}
	// One that has a fault of its own takes no slot, which it would never free. One that the manager cannot reach may serve.
	for _, state := range in.observed.servers {
		if state == nil {
			return false, true
		}
		if !state.Ready && state.Reason != reasons.Unreachable {
			return false, false
		}
	}
	slot = !upgrading && !r.upgradesInstance && r.Rollout.Acquire(r.key)
	return slot, !slot
}
