package source

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/source/volume"
)

const (
	// scansPerSettle is how often a volume is scanned within [Limits.Settle].
	scansPerSettle = 6
	// idleFactor keeps a large volume at rest from being scanned more than one part in this many of the time.
	idleFactor = 20
	// A reader that stays silent, or a folder that keeps changing, is reported
	// after these many times [Limits.Settle]. Until then either is normal.
	silentSettles, restlessSettles = 3, 20
)

var errChanged = errors.New("the folder changed while it was read")

// volumeWatch follows a volume. It has no commits and, over NFS, no events, so
// it is scanned all the time, and a state counts once it has lasted.
type volumeWatch struct {
	*watch
	limits   Limits
	folders  map[target]*folder
	answered time.Time
	// hurried is set when the last scan was followed by no pause.
	hurried bool
}

// folder is what the scans have seen of one target.
type folder struct {
	state volume.State
	// since is when state was first seen, and calm when a state last counted.
	since, calm time.Time
	// copied is the fingerprint behind the watch's result.
	copied string
	// failure is that of the last try to copy this state, which stands until retry.
	failure *Error
	retry   time.Time
}

func (w *watch) runVolume(ctx context.Context) {
	v := &volumeWatch{watch: w, limits: w.follower.opts.Limits, folders: map[target]*folder{}, answered: time.Now()}
	for ctx.Err() == nil {
		v.beginLook()
		pause.Until(ctx, w.wake, v.look(ctx))
	}
}

// look scans the volume once, and returns how long to pause.
func (v *volumeWatch) look(ctx context.Context) time.Duration {
	shortest := v.limits.Settle / scansPerSettle
	began := time.Now()
	targets := v.targets()
	states, err := v.source.Volume.scan(ctx, v.limits, targets)
	if err != nil {
		if ctx.Err() == nil && time.Since(v.answered) > silentSettles*v.limits.Settle {
			v.follower.opts.Observe(KindVolume, Failed, time.Since(began))
			v.recordRest("", explain(err))
		}
		return shortest
	}
	v.answered = time.Now()
	took := v.answered.Sub(began)

	previous := v.folders
	v.folders = make(map[target]*folder, len(targets))
	for i, t := range targets {
		f := previous[t]
		if f == nil {
			f = &folder{since: v.answered, calm: v.answered}
		}
		if !reflect.DeepEqual(f.state, states[i]) {
			f.state, f.since, f.failure = states[i], v.answered, nil
		}
		v.folders[t] = f
	}
	if len(v.targets()) > len(targets) && !v.hurried {
		v.hurried = true
		return 0 // A new folder's time starts to run with that of its listing.
	}

	v.hurried = false
	idle := idleFactor * took
	if !v.settle(ctx, began) {
		idle = took
	}
	return max(shortest, min(idle, v.shortestInterval()))
}

// settle records each state that had lasted when the scan began, and reports whether all had.
func (v *volumeWatch) settle(ctx context.Context, began time.Time) (all bool) {
	all = true
	record := func(t target) {
		switch f := v.folders[t]; {
		case f == nil:
			all = false
		case began.Sub(f.since) >= v.limits.Settle:
			f.calm = began
			if outcome, ok := v.outcome(ctx, t, f); ok {
				v.record(t, outcome)
			}
		case began.Sub(f.calm) >= restlessSettles*v.limits.Settle:
			v.record(t, Outcome{Err: errorf(ReasonStillChanging,
				"the folder keeps changing; it is read once nothing has written to it for %s", v.limits.Settle)})
		default:
			all = false
		}
	}
	// Listings go first, since they decide what else is wanted.
	for _, listings := range []bool{true, false} {
		for _, t := range v.pending() {
			if t.List == listings {
				record(t)
			}
		}
	}
	return all
}

// targets adds to what is wanted the folders of listings that do not count yet.
func (v *volumeWatch) targets() []target {
	v.follower.mu.Lock()
	defer v.follower.mu.Unlock()
	targets := v.wanted()
	for _, i := range v.owners {
		if f := v.folders[i.target]; f != nil && len(f.state.Listing.Plugins) <= maxFolders {
			i.pick(f.state.Listing.Plugins, targets)
		}
	}
	return slices.Collect(maps.Keys(targets))
}

func (v *volumeWatch) shortestInterval() time.Duration {
	v.follower.mu.Lock()
	defer v.follower.mu.Unlock()
	shortest := time.Minute
	for _, i := range v.owners {
		shortest = min(shortest, i.interval)
	}
	return shortest
}

// outcome answers for a state that has lasted, unless it turns out to have passed.
func (v *volumeWatch) outcome(ctx context.Context, t target, f *folder) (found Outcome, ok bool) {
	switch state := f.state; {
	case state.Fault == volume.TooLarge:
		return Outcome{Err: errorf(ReasonTooLarge, "%s", state.Message)}, true
	case state.Fault == volume.NotAFolder:
		return Outcome{Err: errorf(ReasonInvalidContent, "%s", state.Message)}, true
	case state.Fault != "":
		return Outcome{Err: errorf(ReasonUnreadable,
			"%s; allow that with chmod, or name the files' owner in the claim's annotation plugdock.dev/read-as", state.Message)}, true
	case state.Missing:
		found, f.copied = Outcome{Missing: true, ParentMissing: state.ParentMissing}, ""
	case t.List:
		found = listingOutcome(state.Listing, CodeUnreadable)
	default:
		return v.snapshot(ctx, t, f)
	}
	found.Revision = v.source.Volume.Name
	return found, true
}

func (v *volumeWatch) snapshot(ctx context.Context, t target, f *folder) (found Outcome, ok bool) {
	if held := v.held(t); held.Digest != "" && f.copied == f.state.Fingerprint {
		return held, true
	}
	if f.failure != nil && time.Now().Before(f.retry) {
		return Outcome{Err: f.failure}, true
	}
	began, from := time.Now(), v.source.Volume
	digest, err := v.follower.store.Add(v.limits.plugin(), func(b *snapshot.Builder) error {
		copyErr := from.copy(ctx, v.limits, t, b)
		after, err := from.scan(ctx, v.limits, []target{t})
		if err == nil && after[0].Fingerprint != f.state.Fingerprint {
			return errChanged
		}
		return cmp.Or(copyErr, err)
	})
	if errors.Is(err, errChanged) || ctx.Err() != nil {
		return Outcome{}, false
	}
	if err != nil {
		v.follower.opts.Observe(KindVolume, Failed, time.Since(began))
		f.failure, f.retry = explain(err), time.Now().Add(max(v.limits.Settle, idleFactor*time.Since(began)))
		return Outcome{Err: f.failure}, true
	}
	v.follower.opts.Observe(KindVolume, Fetched, time.Since(began))
	f.copied = f.state.Fingerprint
	return Outcome{Revision: contentRevision(from.Name, digest), Digest: digest}, true
}
