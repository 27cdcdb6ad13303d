package plugin

import (
	"cmp"
	"context"
	"slices"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/controller/policies"
	"github.com/plugdock/plugdock/internal/policy"
	"github.com/plugdock/plugdock/internal/revision"
)

// reportCompliance says what the spec, the wanted revision and the running one break, now that the update has had its say.
func (r *reconciliation) reportCompliance(ctx context.Context) error {
	c, serving := &r.compliance, r.status.Serving()
	if r.status.Signer = ""; len(c.policies) == 0 {
		r.status.Compliance = policies.Report(r.conditions, nil, nil, "")
		return nil
	}
	running := cmp.Or(serving, r.status.Stopped())
	ofRunning, err := r.violationsOfRunning(ctx, running)
	if err != nil {
		return err
	}
	violations := policy.Join(ofRunning, c.ofPlugin, c.policies.CheckSource(&r.resource.Spec.Source), c.ofSettings)
	if entry := r.newestChecked(); entry.Digest != "" && (running == nil || entry.Name != running.Name) {
		wanted, err := r.inspect(ctx, entry)
		if err != nil {
			return err
		}
		violations = policy.Join(violations, r.violationsOf(wanted, revision.Wanted(r.resource, entry.Source, wanted.record)))
		if !slices.Contains(c.verifying, entry.Name) {
			violations = policy.Join(violations, c.policies.CheckSignature(wanted.Revision))
		}
	}

	ofPods, err := r.violationsInAgentPods(ctx, violations)
	if err != nil {
		return err
	}

	outcome := "Refused"
	if serving != nil {
		outcome, r.status.Signer = "A change is refused, and "+serving.SourceRevision+" still serves", c.policies.Signer(signed(*serving))
	} else if running != nil {
		outcome = "Stopped, and its data is kept"
	}
	if violations.Enforced() == nil && ofPods.Enforced() != nil {
		outcome = "Some agent pods have lost the plugin"
	}
	violations = policy.Join(violations, ofPods)
	allowed := r.status.Compliance.AllowedGeneration
	r.status.Compliance = policies.Report(r.conditions, c.policies, violations, outcome)
	r.status.Compliance.AllowedGeneration = allowed
	if len(violations) == 0 && (len(c.verifying) > 0 || !r.checked && running == nil) {
		r.conditions.MarkUnknown(v1alpha1.ConditionCompliant, reasons.Progressing, "Waiting for the source, to check the revision")
	}
	return nil
}
