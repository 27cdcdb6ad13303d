package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/snapshot"
)

func (r *reconciliation) hold(entry *v1alpha1.Revision, why *kube.Error) {
	if why != nil {
		revision.Mark(entry, v1alpha1.RevisionHeld, why.Reason, kube.BoundedText(why.Message))
		entry.Attempt = ""
	}
}

// holdBeforeTrial returns why nothing of a revision may start, if anything.
func (r *reconciliation) holdBeforeTrial(entry *v1alpha1.Revision, next *loaded) (*kube.Error, error) {
	if next.content.Plugin == nil {
		return kube.Errorf(reasons.PluginRejected, "Revision %s is not valid under this validationPolicy", next), nil
	}
	if hold := r.holdForPolicy(next); hold != nil {
		return hold, nil
	}
	if entry.Name == r.serving.entry.Name || entry.State == v1alpha1.RevisionStopped || entry.Name == r.restoring.Name || r.approved(entry.Name) {
		return nil, nil
	}
	if broken := revision.Regression(&r.serving.content, &next.content, next.resource.Spec.PluginSettings); broken != nil {
		held := *broken
		held.Message = "in the held revision: " + held.Message
		r.attempted = append(r.attempted, held.Clean())
		return kube.Errorf(reasons.ComponentsBroken, "Revision %s is held, because it breaks a part that works: %s. Fix the source. To serve it without that part, run: %s",
			next, broken, r.approveCommand(next)), nil
	}
	if r.resource.Spec.Source.ClaimName() != "" && r.serving.content.Plugin != nil && r.serving.entry.Source == entry.Source {
		removed, err := r.Sources.FirstRemoved(snapshot.Digest(r.serving.entry.Digest), snapshot.Digest(entry.Digest))
		if err != nil {
			return nil, err
		}
		// A revision that has come further has had its grace period.
		if removed != "" && (next.entry.Reason == reasons.RemovalPending || next.entry.State == "" || next.entry.State == v1alpha1.RevisionSuperseded) {
			if hold := r.removalPending(entry, strconv.Quote(kube.BoundedName(removed))); hold != nil {
				return hold, nil
			}
		}
	}
	switch r.resource.Spec.Updates.Approval {
	case v1alpha1.ApprovalAlways:
		return r.needsApproval(next, "is new"), nil
	case v1alpha1.ApprovalToolChanges:
		return r.holdForInstructions(next)
	}
	return nil, nil
}

// removalPending holds a revision from a volume for the grace period, since a copy that has paused looks like a removal.
func (r *reconciliation) removalPending(entry *v1alpha1.Revision, what string) *kube.Error {
	since := metav1.Now()
	if entry.Reason == reasons.RemovalPending {
		since = entry.Since
	}
	if r.elapsed(since, r.RemovalGrace) {
		return nil
	}
	return kube.Errorf(reasons.RemovalPending, "Revision %s removes %s, and waits %s in case a copy is unfinished", entry.Name, what, r.RemovalGrace)
}

// compareFiles returns the hold of a revision that changes a skill or may do so, and whether it is known to change code.
func (r *reconciliation) compareFiles(next *loaded) (forSkills *kube.Error, changesCode bool, err error) {
	if r.serving.content.Plugin == nil {
		// Only a first install has nothing to compare with. One that follows a removal, a lost snapshot or a restore is a change.
		if (hasServed(r.resource) || r.restoring.Name != "") && next.entry.ServedAt == nil {
			return r.needsApproval(next, "cannot be compared with what served before"), false, nil
		}
		return nil, false, nil
	}
	before, err := r.Sources.Files(snapshot.Digest(r.serving.entry.Digest))
	if err != nil {
		return nil, false, err
	}
	after, err := r.Sources.Files(snapshot.Digest(next.entry.Digest))
	if err != nil {
		return nil, false, err
	}
	if before.Skills != after.Skills {
		forSkills = r.needsApproval(next, "changes a skill")
	}
	return forSkills, before.Code != after.Code, nil
}

// holdForInstructions holds a revision that changes a skill or a tool. One whose tools a trial can list is left to
// holdAfterTrial, since its approval covers tools that the user must be able to read first.
func (r *reconciliation) holdForInstructions(next *loaded) (*kube.Error, error) {
	forSkills, changesCode, err := r.compareFiles(next)
	if err != nil || !changesCode {
		return forSkills, err
	}
	planned := *next
	r.plan(&planned, r.mustRecreate())
	untried := slices.ContainsFunc(next.servers(), func(server pluginspec.Server) bool {
		tried := slices.Contains(planned.record.Start.Trial, server.Name) ||
			server.Type != pluginspec.Stdio && slices.Contains(planned.record.Required, server.Name)
		return !tried && !next.resource.Spec.Server(server.Name).Disabled &&
			(server.Type == pluginspec.Stdio || next.record.Remotes[server.Name] != r.serving.record.Remotes[server.Name])
	})
	switch {
	case untried:
		return cmp.Or(forSkills, r.needsApproval(next, "changes a server whose tools no trial can list first")), nil
	case len(planned.record.Required) == 0:
		return cmp.Or(forSkills, r.holdForTools(&planned)), nil
	}
	return nil, nil
}

// holdAfterTrial returns why a revision that has passed its trial may not serve, if anything.
func (r *reconciliation) holdAfterTrial(strandedData string) (*kube.Error, error) {
	switch next := r.candidate; {
	case strandedData != "" && !r.status.Update.LeavesData:
		return kube.Errorf(reasons.DataNotPortable, "Revision %s is held: %s. To update and leave those files where they are, run: %s",
			next, strandedData, r.approveCommand(next)), nil
	case r.resource.Spec.Updates.Approval.Required() && next.entry.Name != r.serving.entry.Name && !r.approved(next.entry.Name):
		forSkills, _, err := r.compareFiles(next)
		return cmp.Or(forSkills, r.holdForTools(next)), err
	}
	return nil, nil
}

func (r *reconciliation) holdForTools(next *loaded) *kube.Error {
	changed := revision.ChangedTools(r.serving.record, next.record)
	// A new remote server that wants a login has listed nothing yet.
	for _, name := range next.record.Required {
		if _, listed := next.record.Tools[name]; !listed && !slices.Contains(changed, name) {
			changed = append(changed, name)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return r.needsApproval(next, fmt.Sprintf("changes the tools of %q", changed))
}

func (r *reconciliation) needsApproval(next *loaded, because string) *kube.Error {
	return kube.Errorf(reasons.ApprovalRequired, "Revision %s %s, and waits for approval. See: %s; then run: %s",
		next, because, r.command("diff"), r.approveCommand(next))
}

// approveCommand names the revision, since a newer push may be held by the time that the command is run.
func (r *reconciliation) approveCommand(held *loaded) string {
	return r.command("approve") + " " + held.entry.Name
}
