package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/workload"
)

// The plugin's own pod goes once the revision's record has all that its servers list: under Shared after the idle
// timeout, and under the other scopes at once, since no agent calls it. It drains first, as in a swap, so a call that
// comes too late is refused as unsent and wakes it again. status.idle is written before the Deployment is scaled down.

// wakeTimeout is how long a pod that wakes may take before status shows that its servers are not ready.
const wakeTimeout = 2 * time.Minute

// idleTimeout is zero for never.
func (l *loaded) idleTimeout() time.Duration {
	return cmp.Or(l.resource.Spec.Runtime.IdleTimeout, &metav1.Duration{}).Duration
}

// idles reports whether the plugin's own pod is meant to go.
func (l *loaded) idles() bool { return l.workload() != "" && (!l.shared() || l.idleTimeout() > 0) }

// listed reports whether gateways need no pod to list what the stdio servers offer.
func (l *loaded) listed() bool {
	return !slices.ContainsFunc(l.stdioServers(), func(server workload.StdioServer) bool { return !l.record.Lists(server.Name) })
}

// runsForAgents reports whether a server's calls go elsewhere than to the plugin's own pod.
func (l *loaded) runsForAgents(name string) bool {
	return !l.shared() && slices.ContainsFunc(l.stdioServers(), func(server workload.StdioServer) bool { return server.Name == name })
}

// podNeeded reports whether a call or an update waits for the shared pod.
func (r *reconciliation) podNeeded() bool {
	return r.serving.shared() && (slices.Contains(r.callers, "") || r.updateWaits)
}

// wakeIfNeeded ends an idle period.
func (r *reconciliation) wakeIfNeeded() {
	if r.status.Idle && (!r.serving.idles() || !r.serving.listed() || r.podNeeded()) {
		r.status.Idle = false
	}
}

// unused reports whether each bridge of a pod has had no call, task or subscription for the idle timeout. A server that
// is still starting counts as used, and one whose container cannot start as used only while its pod is new.
func (r *reconciliation) unused(pod podHealth, timeout time.Duration) bool {
	for name, state := range pod.servers {
		bridge, runs := pod.bridges[name]
		starting := state == nil || !state.Ready && reasons.IsTransient(state.Reason) && pod.report().Mode != health.Standby
		if starting || runs && !bridge.Report.Idle || !runs && pod.pod != nil && !r.elapsed(pod.pod.CreationTimestamp, max(timeout, wakeTimeout)) {
			return false
		}
	}
	return timeout > 0
}

// idleIfUnused takes the plugin's own pod one step towards going idle, and returns the mode that it is to be in.
func (r *reconciliation) idleIfUnused(ctx context.Context, pod podHealth) (health.Mode, error) {
	if pod.pod == nil || !r.serving.idles() || r.awaitsSlot || r.status.Update != nil {
		return health.Active, nil
	}
	standsBy := pod.report().Mode == health.Standby
	// A shared pod with a fault stays, so that status goes on showing the fault.
	unused := !r.serving.shared() || pod.stopped() || (standsBy || pod.serves()) && r.unused(pod, r.serving.idleTimeout())
	err := r.recordLists(ctx, pod, r.serving.shared() && unused && !standsBy)
	if err != nil || !unused || !r.serving.listed() || r.podNeeded() {
		return health.Active, err
	}
	if !pod.stopped() {
		return health.Standby, nil
	}
	// Its trials are over, and their containers would slow down each wake.
	r.serving.record.Start, r.serving.record.StartOf = workload.Start{}, ""
	err = r.store(ctx, r.serving.record, &r.status.Serving().Record)
	r.status.Idle = err == nil
	return health.Standby, err
}

// recordLists asks the bridges for what the record lacks, or with refresh for all that they list now.
func (r *reconciliation) recordLists(ctx context.Context, pod podHealth, refresh bool) (err error) {
	servers := r.serving.stdioServers()
	targets := r.podTargets(pod.pod, r.serving, servers)
	for _, server := range servers {
		if state := pod.servers[server.Name]; state != nil && state.Ready && (refresh || !r.serving.record.Lists(server.Name)) {
			err = errors.Join(err, r.readLists(ctx, server.Name, targets[server.Container]))
		}
	}
	return errors.Join(err, r.store(ctx, r.serving.record, &r.status.Serving().Record))
}

func (r *reconciliation) readLists(ctx context.Context, server string, bridge health.Target) error {
	record := r.serving.record
	// Under an approval policy the record has the approved tools, which no later list replaces.
	if _, listed := record.Tools[server]; !listed || !r.resource.Spec.Updates.Approval.Required() {
		tools, err := health.ListTools(ctx, bridge, r.key.Name, server, false)
		if err != nil {
			return fmt.Errorf("ask server %q for its tools: %w", kube.BoundedName(server), err)
		}
		record = record.WithTools(server, tools)
	}
	if !record.HasDefinitions(server) {
		return kube.Errorf(reasons.ListTooLarge, "The tools of server %q cannot be kept with the revision, because they are too large or quote a secret. "+
			"It needs a pod to list them, so remove spec.runtime", kube.BoundedName(server))
	}
	listing, err := health.ReadListing(ctx, bridge)
	if err != nil {
		return fmt.Errorf("ask server %q for its prompts and resources: %w", kube.BoundedName(server), err)
	}
	r.serving.record = record.WithListing(server, listing)
	return nil
}

// stdioState is the state of a stdio server for status. One that is idle, going idle or waking counts as ready.
func (r *reconciliation) stdioState(pod podHealth, name string) *health.Server {
	state, lists := pod.servers[name], r.serving.idles() && r.serving.record.Lists(name)
	recorded := &health.Server{Ready: true, ToolCount: len(r.serving.record.Tools[name])}
	switch {
	case !lists && !r.serving.shared() && state != nil && state.Ready:
		return kube.NotReady(reasons.Progressing, "Listing its tools")
	case !lists:
		return state
	case r.status.Idle, !r.serving.shared():
		return recorded
	case state == nil || state.Ready || !reasons.IsTransient(state.Reason) || !r.previousEntry(kube.BoundedName(name)).Ready:
		return state
	case pod.pod == nil || pod.report().Mode == health.Standby || !r.elapsed(pod.pod.CreationTimestamp, wakeTimeout):
		return recorded
	}
	return state
}

// runtimeSummary is the part of Ready's message that says who has a pod.
func (r *reconciliation) runtimeSummary() (parts []string) {
	if r.status.Idle && r.serving.shared() {
		parts = append(parts, "idle")
	}
	count := countInstances(r.status.Instances)
	if failed := count[v1alpha1.InstanceFailed]; failed > 0 {
		parts = append(parts, kube.Plural(failed, "instance")+" failed, see status.instances")
	}
	if limit := r.serving.maxInstances(); len(r.status.Instances)-count[v1alpha1.InstanceRetained] >= limit {
		parts = append(parts, fmt.Sprintf("no further agent gets an instance, since spec.runtime.maxInstances is %d", limit))
	}
	return parts
}
