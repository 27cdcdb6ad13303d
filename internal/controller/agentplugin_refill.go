package controller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// kindRefill is a plugin's second use of its source, for a revision that the store has lost.
const kindRefill = "Refill"

func (s *sources) forgetRefill(key types.NamespacedName) { s.forget(sourceUser{kindRefill, key}) }

// loadServed reports false when the served revision cannot be read. Its pod
// and its status are then left as they are, until the store is refilled.
func (p *pluginPass) loadServed(ctx context.Context) (bool, error) {
	digest := snapshot.Digest(p.status.Digest)
	if digest == "" {
		p.sources.forgetRefill(p.key)
		return true, nil
	}
	result, err := p.loader.load(p.resource, digest)
	if errors.Is(err, fs.ErrNotExist) {
		if refilled, err := p.refill(ctx); !refilled {
			return false, err
		}
		result, err = p.loader.load(p.resource, digest)
	}
	if err != nil {
		return false, fmt.Errorf("read the snapshot of %s: %w", p.status.LastAppliedRevision, err)
	}
	p.sources.forgetRefill(p.key)
	p.served = *result
	return true, nil
}

// refill fetches the served revision itself, for a plugin that is suspended or
// whose source has moved on to one that cannot be served.
func (p *pluginPass) refill(ctx context.Context) (bool, error) {
	if !p.checked {
		return false, nil
	}
	outcome, known, err := p.sources.follow(ctx, kindRefill, p.resource, pinned(&p.resource.Spec.Source, p.status.LastAppliedRevision), nil)
	cause := "the source no longer has it"
	switch {
	case !known:
		return false, err
	case outcome.Err != nil:
		cause = outcome.Err.Message
	case string(outcome.Digest) == p.status.Digest:
		return true, nil
	}
	return false, failure(v1alpha1.ReasonSnapshotLost, "The snapshot of %s was lost and cannot be fetched again (%s); what is running goes on",
		p.status.LastAppliedRevision, cause)
}

// pinned returns the source at one of its revisions, as far as it has a history.
func pinned(from *v1alpha1.Source, revision string) *v1alpha1.Source {
	from = from.DeepCopy()
	digest := revision[strings.LastIndex(revision, "@")+1:]
	if commit, isCommit := strings.CutPrefix(digest, "sha1:"); isCommit && from.Git != nil {
		from.Git.Ref = commit
	}
	if strings.HasPrefix(digest, "sha256:") && from.OCI != nil {
		image, _, _ := strings.Cut(from.OCI.Image, "@")
		from.OCI.Image = image + "@" + digest
	}
	return from
}
