package source

import (
	"context"
	"time"
)

// fetch is one look at a remote source. It asks which revision is current, and
// downloads it only if a target is not held at that revision. Targets that come
// to be wanted meanwhile are served from the same download.
func (w *watch) fetch(ctx context.Context, hung bool) {
	for ctx.Err() == nil && len(w.pending()) > 0 {
		began := time.Now()
		revision, verdict, failure := w.fetchPending(ctx, hung)
		if ctx.Err() != nil {
			return
		}
		w.follower.opts.Observe(w.source.kind(), verdict, time.Since(began))
		if failure != nil {
			w.recordRest(revision, failure)
		}
	}
}

// fetchPending runs one child. The failure is that of every target left.
func (w *watch) fetchPending(ctx context.Context, hung bool) (revision string, verdict Verdict, failure *Error) {
	f := w.follower
	remote, err := w.source.remote()
	if err != nil {
		return "", Failed, explain(err)
	}
	leaveHost, release := f.slots.child(ctx, remote.host(), hung)
	defer release()
	c, err := startChild(ctx, f.store, f.opts, w.source)
	if err != nil {
		return "", Failed, explain(err)
	}
	defer c.stop()

	c.allow("downloading", min(f.opts.Limits.MemoryBytes, downloadMemory))
	resolved, failure := c.ask(step{Do: doResolve})
	if failure != nil {
		return "", Failed, failure
	}
	revision = resolved.Outcome.Revision
	for _, t := range w.pending() {
		if held := w.held(t); held.Revision == revision {
			w.record(t, held)
		}
	}
	if len(w.pending()) == 0 {
		return revision, Unchanged, nil
	}
	downloaded, failure := c.ask(step{Do: doDownload})
	if failure != nil {
		return revision, Failed, failure
	}

	c.stopClock()
	leaveHost()
	defer f.slots.unpack(ctx, downloaded.Bytes)()
	c.allow("unpacking", f.opts.Limits.MemoryBytes)
	if _, failure := c.ask(step{Do: doOpen}); failure != nil {
		return revision, Failed, failure
	}
	if failure := w.unpackPending(c, revision); failure != nil {
		return revision, Failed, failure
	}
	return revision, Fetched, nil
}

func (w *watch) unpackPending(c *child, revision string) *Error {
	for targets := w.pending(); len(targets) > 0; targets = w.pending() {
		for _, t := range targets {
			read, failure := c.ask(step{Do: doRead, Target: t})
			if failure != nil && failure.lasting() {
				// This folder has killed the child. Its neighbours get another.
				w.record(t, Outcome{Revision: revision, Err: failure})
				return nil
			}
			if failure != nil {
				return failure
			}
			found := read.Outcome
			if found.Digest != "" {
				if err := w.follower.store.Adopt(c.job.tree(), found.Digest); err != nil {
					found = Outcome{Err: explain(err)}
				}
			}
			found.Revision = revision
			w.record(t, found)
			if t.List {
				break // The listing has changed what is wanted.
			}
		}
	}
	return nil
}
