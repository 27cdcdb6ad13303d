package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
)

// publishTimeout is how long the earlier pod goes on taking calls for a gateway that has not switched.
const publishTimeout = 30 * time.Second

// updatePods are the two pods of an update. Either may be missing.
type updatePods struct{ outgoing, incoming podHealth }

// observeUpdate watches the pod that an update replaces, and until the candidate serves, the candidate's.
func (r *reconciliation) observeUpdate(ctx context.Context) (pods updatePods, err error) {
	incoming := cmp.Or(r.candidate, r.serving)
	outgoing := kube.Newest(r.pods, otherWorkload(incoming.workload()))
	if pods.outgoing, err = r.observePod(ctx, roleOutgoing, outgoing, r.serving, nil); err != nil || r.candidate == nil {
		r.health.SetTargets(watchKey{r.key, roleCandidate})
		return pods, err
	}
	pods.incoming, err = r.observePod(ctx, roleCandidate, kube.Newest(r.pods, hasWorkload(r.candidate.workload())), r.candidate, r.candidate.stdioServers())
	return pods, err
}

// advanceSwap hands the volume from one pod to the other. If the candidate fails on it, the earlier pod gets it back.
func (r *reconciliation) advanceSwap(ctx context.Context, pods updatePods) error {
	waiting := ""
	for _, name := range r.candidate.record.Required {
		state, isStdio := pods.incoming.servers[name]
		switch state = cmp.Or(state, kube.Starting()); {
		case !isStdio || state.Ready:
		case !reasons.IsTransient(state.Reason) && state.Reason != reasons.Unreachable, r.elapsed(r.status.Update.Since, phaseTimeout):
			r.reject(v1alpha1.RevisionFailed, kube.Errorf(reasons.RolledBack,
				"Revision %s failed on the real volume, so %s serves again, with the data as the update left it: server %q: %s",
				r.candidate, r.serving.entry.Name, kube.BoundedName(name), state.Message))
			return nil
		default:
			waiting = fmt.Sprintf("server %q is starting", kube.BoundedName(name))
		}
	}
	if waiting == "" {
		if err := r.promote(ctx, r.candidate); err != nil {
			return err
		}
		r.candidate, r.status.Workload = nil, r.serving.workload()
		r.enterPhase(v1alpha1.UpdateFinish, "the gateways are switching to it")
		return nil
	}

	// Without a volume to hand over, both pods can run until the gateways have switched.
	outgoing := health.Active
	if r.serving.claimName() != "" {
		outgoing, r.handedOver = health.Standby, !pods.outgoing.mayRun()
	}
	if r.progress = waiting; outgoing == health.Standby && !r.handedOver {
		r.progress = "it is ready to take over, and waits for the running calls to end"
	}
	return errors.Join(r.setMode(ctx, pods.incoming, health.Active), r.setMode(ctx, pods.outgoing, outgoing))
}

// advanceFinish ends an update when no gateway uses the earlier pod any more, and its calls have ended.
func (r *reconciliation) advanceFinish(ctx context.Context) error {
	pods, err := r.observeUpdate(ctx)
	if err != nil {
		return err
	}
	since, published := r.status.Update.Since, gateways.PublishedRevision(r.resource)
	switched := !slices.ContainsFunc(r.catalogs, func(view gateways.View) bool { return view.Revision != published })
	switch {
	case r.serving.workload() != r.status.Workload: // The user has taken something away.
	case !switched && !r.elapsed(since, publishTimeout):
		r.progress = "the gateways are switching to it"
		return nil
	case pods.outgoing.mayRun() && !r.elapsed(since, phaseTimeout):
		r.progress = "it serves, and the earlier pod is ending its calls"
		return r.setMode(ctx, pods.outgoing, health.Standby)
	case kube.Newest(r.instancePods, otherWorkload(r.serving.workload())) != nil && !r.elapsed(since, phaseTimeout):
		r.progress = "it serves, and the agents' earlier pods are ending their calls"
		return nil
	}
	r.endUpdate()
	return nil
}

// setMode tells a pod whether to run its servers, unless it knows.
func (r *reconciliation) setMode(ctx context.Context, pod podHealth, mode health.Mode) error {
	if pod.init.Report.Pod == nil || pod.report().Mode == mode {
		return nil
	}
	target := health.Target{URL: podURL(pod.pod, workload.InitPort), Token: r.controlToken(), Peer: r.Certificates.PeerOf(pod.pod)}
	if err := health.SetMode(ctx, target, mode); err != nil {
		return fmt.Errorf("set pod %s to %s: %w", pod.pod.Name, mode, err)
	}
	return nil
}

// controlToken opens the mode of the plugin's pods. Their servers never see it.
func (r *reconciliation) controlToken() string {
	return r.Store.Token(snapshot.Digest("control/" + r.resource.UID))
}
