package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
)

const (
	// phaseTimeout bounds a trial, with its image pulls and downloads, and a swap, with the calls that it lets end.
	phaseTimeout = 15 * time.Minute
	// podFaultGrace is how long the scheduler and the kubelet get to overcome a fault of a candidate's pod.
	podFaultGrace = 20 * time.Second
)

// startTrial begins an update once the serving pod is the only one. Otherwise the Deployment could keep another.
func (r *reconciliation) startTrial(ctx context.Context, next *loaded, update v1alpha1.UpdateStatus) error {
	if settled, err := r.deploymentSettled(ctx, next); !settled {
		r.updateWaits = true
		return err
	}
	if err := r.store(ctx, next.record, &update.Record); err != nil {
		return err
	}
	// A retry keeps the reason of the failure, and so its alert.
	entry := r.status.Revision(next.entry.Name)
	if entry.Attempt != update.Attempt {
		entry.Reason, entry.Message = "", ""
	}
	revision.Mark(entry, v1alpha1.RevisionCandidate, entry.Reason, entry.Message)
	update.Revision, update.Workload = entry.Name, next.workload()
	r.status.Update = &update
	r.enterPhase(v1alpha1.UpdateTrial, "preparing it")
	return nil
}

// trialProgress must not tell a user who has ruled out a trial that the server is having one.
func (r *reconciliation) trialProgress(waiting string) string {
	if r.resource.Spec.Updates.Strategy == v1alpha1.StrategySkipTrial {
		return "preparing it; " + waiting
	}
	return "in its trial; " + waiting
}

func (r *reconciliation) enterPhase(phase v1alpha1.UpdatePhase, progress string) {
	r.status.Update.Phase, r.status.Update.Since = phase, metav1.Now().Rfc3339Copy()
	r.progress, r.stepped = progress, true
}

// endUpdate leaves the serving revision to run alone.
func (r *reconciliation) endUpdate() {
	r.status.Update, r.candidate, r.stepped = nil, nil, true
}

// reject ends an update with a verdict that stands until the attempt changes.
func (r *reconciliation) reject(state v1alpha1.RevisionState, why *kube.Error) {
	entry := r.status.Revision(r.status.Update.Revision)
	revision.Mark(entry, state, why.Reason, kube.BoundedText(why.Message))
	entry.Attempt = attempt{parseAttempt(r.status.Update.Attempt).inputs, r.approvalOf(entry.Name)}.String()
	entry.Since = metav1.Now().Rfc3339Copy()
	if entry.State != v1alpha1.RevisionServing {
		entry.Record = r.status.Update.Record
	}
	r.endUpdate()
}

func (r *reconciliation) advanceUpdate(ctx context.Context) (err error) {
	update := r.status.Update
	if update.Phase == v1alpha1.UpdateFinish {
		return r.advanceFinish(ctx)
	}
	// A swap goes on with the settings that were tried, since the candidate may have changed the data by now.
	settings := revision.Wanted
	if update.Phase == v1alpha1.UpdateSwap {
		settings = revision.Current
	}
	if r.candidate, err = r.load(ctx, r.status.Revision(update.Revision), update.Record, settings); err != nil {
		return err
	}
	attempt, err := r.attempt(ctx, r.candidate)
	if err != nil {
		return err
	}
	// What the user has taken away goes at once, from either pod. Anything else that is newer ends only a trial.
	revoked := r.serving.workload() != r.status.Workload || r.candidate.workload() != update.Workload
	tried := parseAttempt(update.Attempt)
	outdated := attempt.inputs != tried.inputs || tried.approval != "" && attempt.approval == "" ||
		r.checked && r.wanted.Name != update.Revision && (update.Revision != r.serving.entry.Name || r.wantsOther())
	if revoked || r.holdForPolicy(r.candidate) != nil || r.candidate.content.Plugin == nil || outdated && update.Phase == v1alpha1.UpdateTrial {
		// Only the next reconcile decides what follows. Until then, new settings must not pass for served.
		r.updateWaits = true
		r.endUpdate()
		return nil //nolint:nilerr // the next attempt reports the hold
	}
	pods, err := r.observeUpdate(ctx)
	if err != nil {
		return err
	}
	if update.Phase == v1alpha1.UpdateTrial {
		return r.advanceTrial(ctx, pods)
	}
	return r.advanceSwap(ctx, pods)
}

// advanceTrial waits for every required server to list its tools.
func (r *reconciliation) advanceTrial(ctx context.Context, pods updatePods) (err error) {
	update, waiting := r.status.Update, ""
	if r.drains(r.candidate) && r.candidate.workload() != "" && !pods.incoming.report().Prepared {
		waiting = "its pod is starting"
	}
	for _, server := range r.candidate.servers() {
		if !slices.Contains(r.candidate.record.Required, server.Name) {
			continue
		}
		state, final, tools := r.stdioTrial(pods.incoming, server.Name)
		if server.Type != pluginspec.Stdio {
			if state, final, tools, err = r.remoteTrial(ctx, server.Name); err != nil {
				return err
			}
		}
		switch {
		case state.Ready && tools != nil && r.candidate.record.Tools[server.Name] == nil:
			r.candidate.record = r.candidate.record.WithTools(server.Name, tools)
		case state.Ready:
		case final, !reasons.IsTransient(state.Reason) && r.elapsed(update.Since, podFaultGrace):
			r.failTrial(fmt.Sprintf("server %q: %s", kube.BoundedName(server.Name), state.Message))
			return nil
		default:
			waiting = fmt.Sprintf("server %q: %s", kube.BoundedName(server.Name), state.Message)
		}
	}
	if waiting != "" {
		if r.progress = r.trialProgress(waiting); r.elapsed(update.Since, phaseTimeout) {
			r.failTrial(fmt.Sprintf("it took over %s; %s", phaseTimeout, waiting))
		}
		return nil
	}

	for _, trial := range pods.incoming.report().Trials {
		if trial.Listing != nil && !r.candidate.shared() && r.candidate.record.HasDefinitions(trial.Name) {
			r.candidate.record = r.candidate.record.WithListing(trial.Name, trial.Listing)
		}
	}
	if err := r.store(ctx, r.candidate.record, &update.Record); err != nil {
		return err
	}
	hold, err := r.holdAfterTrial(pods.incoming.report().StrandedData)
	if err != nil {
		return err
	}
	if hold != nil {
		r.reject(v1alpha1.RevisionHeld, hold)
		return nil
	}
	r.enterPhase(v1alpha1.UpdateSwap, "it is ready to take over")
	return nil
}

func (r *reconciliation) failTrial(cause string) {
	subject := fmt.Sprintf("Revision %s", r.candidate)
	if r.candidate.entry.Name == r.serving.entry.Name {
		subject = "The new settings"
	}
	r.reject(v1alpha1.RevisionFailed, kube.Errorf(reasons.TrialFailed, "%s failed the trial, so what served was left as it was: %s", subject, cause))
}

// stdioTrial returns how a server's trial stands. It has passed once the server's real container waits to take over too.
func (r *reconciliation) stdioTrial(pod podHealth, name string) (state *health.Server, final bool, tools []health.Tool) {
	state = cmp.Or(pod.servers[name], kube.Starting())
	for _, trial := range pod.report().Trials {
		if trial.Name == name && !trial.Ready {
			return &trial.Server, true, nil
		} else if trial.Name == name {
			tools = trial.Tools
		}
	}
	if pod.report().Prepared && state.Reason == reasons.Updating {
		state = &health.Server{Ready: true}
	}
	return state, false, tools
}

// remoteTrial returns what the gateways have found of a candidate's remote server.
func (r *reconciliation) remoteTrial(ctx context.Context, name string) (state *health.Server, final bool, tools []health.Tool, err error) {
	state = &health.Server{Ready: true}
	for _, view := range r.catalogs {
		seen := named(view.Candidates, name)
		switch {
		case seen == nil || seen.Workload != r.status.Update.ID():
			state = kube.NotReady(reasons.Progressing, "%s", view.WaitingMessage())
		case seen.Ready:
			tools, err = health.ListTools(ctx, view.Gateway, r.key.Name, name, true)
			return seen, true, tools, err
		case seen.Reason == reasons.Unauthorized && !slices.Contains(r.workingServers(), name):
			// Nobody can log in to a server before it is served.
			return &health.Server{Ready: true}, true, nil, nil
		default:
			return seen, !reasons.IsTransient(seen.Reason), nil, nil
		}
	}
	return state, false, nil, nil
}
