package plugin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/controller/gateways"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/revision"
)

// toolChangePause keeps a server whose tools change all the time from causing a write for each change.
const toolChangePause = 5 * time.Second

// recordTools keeps the first list of each server in the serving revision's record. Under an approval policy, a server
// that has changed a tool since makes a revision of the same files, which is held while gateways withhold that tool.
func (r *reconciliation) recordTools(ctx context.Context) (err error) {
	serving := r.status.Serving()
	if serving == nil || r.status.Update != nil || r.serving.record.Code == "" {
		return nil
	}
	held := slices.IndexFunc(r.status.History, func(entry v1alpha1.Revision) bool {
		return entry.State == v1alpha1.RevisionHeld && entry.Digest == serving.Digest && entry.Source == serving.Source
	})
	if held >= 0 && r.resource.Spec.Updates.Approval.Required() {
		r.toolChange = r.status.History[held].Name
	}
	// A pin would bring the earlier tools back at once.
	if updates := r.resource.Spec.Updates; updates.Approves(r.toolChange) && updates.PinnedRevision == "" {
		return r.approveTools(ctx, r.status.History[held])
	}
	published := gateways.PublishedRevision(r.resource)
	i := slices.IndexFunc(r.catalogs, func(view gateways.View) bool { return view.Revision == published })
	if i < 0 {
		return nil
	}

	view, changed, hashes := r.catalogs[i], []string{}, []string{serving.Name}
	for _, server := range view.Servers {
		if _, listed := r.serving.record.Tools[server.Name]; !listed && server.Ready && server.ToolsHash != "" && !r.serving.runsForAgents(server.Name) {
			if r.serving.record, err = r.withListedTools(ctx, r.serving.record, view, server.Name); err != nil {
				return err
			}
		} else if server.Withheld > 0 {
			changed, hashes = append(changed, server.Name), append(hashes, server.ToolsHash)
		}
	}
	if err := r.store(ctx, r.serving.record, &serving.Record); err != nil {
		return err
	}
	if len(changed) == 0 {
		r.toolChange = ""
		return nil
	}
	name := revision.Name(serving.Digest, serving.Source, hashes...)
	if name == r.toolChange || r.toolChange != "" && !r.elapsed(r.status.History[held].Since, toolChangePause) {
		return nil
	}
	return r.holdTools(ctx, view, name, changed)
}

// holdTools adds the revision in which some servers have the tools that they list now.
func (r *reconciliation) holdTools(ctx context.Context, view gateways.View, name string, servers []string) (err error) {
	next := *r.serving
	next.entry = v1alpha1.Revision{Name: name, Digest: next.entry.Digest, Source: next.entry.Source, SourceRevision: next.entry.SourceRevision, Signatures: next.entry.Signatures}
	for _, server := range servers {
		if next.record, err = r.withListedTools(ctx, next.record, view, server); err != nil {
			return err
		}
	}
	if err := r.store(ctx, next.record, &next.entry.Record); err != nil {
		return err
	}
	r.toolChange = name
	r.hold(revision.Add(r.status, next.entry),
		r.needsApproval(&next, fmt.Sprintf("has the new tools that the running servers %q list, which agents do not get meanwhile", servers)))
	return nil
}

// approveTools serves a revision that differs from the serving one in its tools alone. Nothing restarts.
func (r *reconciliation) approveTools(ctx context.Context, entry v1alpha1.Revision) error {
	approved, err := r.Records.Get(ctx, r.key.Namespace, entry.Record)
	if err != nil {
		return err
	}
	next := *r.serving
	if next.entry, next.record.Tools = entry, approved.Tools; r.wanted.Name == r.serving.entry.Name {
		r.wanted = entry
	}
	r.toolChange = ""
	return r.promote(ctx, &next)
}

func (r *reconciliation) withListedTools(ctx context.Context, record revision.Record, view gateways.View, server string) (revision.Record, error) {
	tools, err := health.ListTools(ctx, view.Gateway, r.key.Name, server, false)
	if err != nil {
		return record, fmt.Errorf("ask the gateway of AgentCatalog %q for the tools of server %q: %w", view.Catalog, server, err)
	}
	return record.WithTools(server, tools), nil
}
