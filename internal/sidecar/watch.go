package sidecar

import (
	"context"
	"errors"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/pause"
)

// absentInterval spaces the requests to a catalog that has been missing or refusing for long, which may be meant to last.
const absentInterval = 5 * time.Second

// watch follows a catalog's feed. While the gateway is down, the last feed stays. A refusal empties it.
func (s *sidecar) watch(ctx context.Context, g *gateway) {
	// The limit is low, so that a gateway that comes back is noticed at once.
	retry := pause.NewBackoff(50*time.Millisecond, time.Second)
	for etag, answered, refused := "", time.Now(), false; ; {
		asked, wasRefused, longPoll := time.Now(), refused, etag != "" || refused
		feed, newETag, err := g.pollFeed(ctx, etag, wasRefused)
		if etag = newETag; ctx.Err() != nil {
			return
		}
		if err == nil {
			retry.Reset()
			answered, refused = time.Now(), false
			if feed != nil {
				s.setFeed(g, feed)
			}
			s.setDown(g, nil)
			continue
		}
		err = g.explain(err)
		if refused = errors.Is(err, errRefused); longPoll && !refused {
			// A long poll also fails when one replica goes, or a proxy times it out. The next request does not wait, and decides.
			retry.Wait(ctx)
			continue
		}
		if last := g.feed.Load(); refused && last != nil && len(last.Plugins) > 0 {
			s.setFeed(g, &catalog.Feed{Name: last.Name})
		}
		s.setDown(g, err)
		switch {
		case refused && !wasRefused: // The next request waits at the gateway for a rule.
		case isAbsent(err) && time.Since(answered) > time.Minute:
			pause.For(ctx, absentInterval-time.Since(asked))
		default:
			retry.Wait(ctx)
		}
	}
}

// setDown records and logs whether a gateway answers.
func (s *sidecar) setDown(g *gateway, err error) {
	defer signal(s.synced)
	if err == nil {
		if g.down.Swap(nil) != nil {
			s.Log.Info("following the catalog", "catalog", g.String())
			s.announceLists()
		}
		return
	}
	// Network errors differ in their port numbers, so only the first of a series is logged.
	before := g.down.Swap(&err)
	switch refused := errors.Is(err, errRefused); {
	case before != nil && !errors.Is(*before, errNotSynced) && errors.Is(*before, errRefused) == refused:
	case refused:
		s.Log.Warn("the catalog gives this caller nothing", "error", err)
	default:
		s.Log.Warn("cannot follow the catalog; any files stay as they are", "error", err)
	}
}

// sync keeps the files of one catalog's plugins current, so that a slow catalog holds up no other.
func (s *sidecar) sync(ctx context.Context, g *gateway) {
	// Each retry downloads the files again.
	retry := pause.NewBackoff(time.Second, 30*time.Second)
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-g.stale:
			retry.Reset()
		case <-again:
		case <-ctx.Done():
			return
		}
		result := s.apply(ctx, g)
		if ctx.Err() != nil {
			return
		}
		s.report(g, result)
		if again = nil; result.err != nil || len(result.pluginErrors) > 0 {
			again = time.After(retry.NextBackOff())
		}
	}
}

// report logs what is new in a result, and passes it to waitForStartup.
func (s *sidecar) report(g *gateway, next *syncResult) {
	before := g.onDisk.Swap(next)
	if before == nil {
		before = &syncResult{}
	}
	if next.err != nil && before.err == nil {
		s.Log.Warn("cannot update the folder", "error", next.err)
	}
	for id, err := range next.pluginErrors {
		if before.pluginErrors[id] == nil && !errors.Is(err, errFilesPending) {
			s.Log.Warn("a plugin's files stay as they are", "plugin", id, "error", err)
		}
	}
	signal(s.synced)
}
