package source

import (
	"context"
	"math/rand/v2"
	"path"
	"time"
)

const (
	// recent is how old a look may be and still answer for a new owner. Past it,
	// the credentials have to prove themselves again.
	recent = 5 * time.Second

	firstRetry = time.Second
	lastRetry  = 2 * time.Minute
)

// watch follows one source for all the owners that want folders of it. Its
// fields below wake are guarded by the Follower's mutex.
type watch struct {
	follower *Follower
	key      originKey
	source   origin
	cancel   context.CancelFunc
	wake     chan struct{}

	owners  map[string]interest
	results map[target]result
	// looks counts the looks that have begun; began is when the last one did.
	looks int
	began time.Time
}

// interest is what one owner wants of a watch.
type interest struct {
	target    target
	directory *Directory
	interval  time.Duration
	nonce     string
	// firstLook is the earliest look whose result this owner takes.
	firstLook int
}

// pick adds to targets those of a directory's folders that i wants.
func (i interest) pick(folders []string, targets map[target]bool) {
	for _, name := range folders {
		if i.directory != nil && i.directory.Picks(name) {
			targets[target{Path: path.Join(i.target.Path, name)}] = true
		}
	}
}

// follow is called with the mutex held.
func (w *watch) follow(owner string, now interest) (Outcome, bool) {
	before, known := w.owners[owner]
	switch {
	case known && before.nonce != now.nonce:
		now.firstLook = w.looks + 1
		w.forgetRefusal(now.target)
	case known && before.target == now.target:
		now.firstLook = before.firstLook
	case time.Since(w.began) < recent:
		now.firstLook = w.looks
	default:
		now.firstLook = w.looks + 1
	}
	w.owners[owner] = now

	ready := w.answers(now)
	if !ready || before.interval != now.interval {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	if !ready {
		return Outcome{}, false
	}
	return w.results[now.target].outcome(), true
}

// answers reports whether there is an outcome for i. The mutex is held.
func (w *watch) answers(i interest) bool {
	r, ok := w.results[i.target]
	if !ok || r.look < i.firstLook {
		return false
	}
	if d := r.outcome().Digest; d != "" && !w.follower.store.Has(d) {
		// With the result gone, the next one counts as news, even if it is the same.
		delete(w.results, i.target)
		return false
	}
	return true
}

func (w *watch) run(ctx context.Context) {
	var (
		ended    time.Time
		retry    time.Duration
		timedOut bool
	)
	for w.waitUntilDue(ctx, ended, retry) {
		w.beginLook()
		w.fetch(ctx, timedOut)
		ended = time.Now()
		failed := w.failures()
		timedOut = failed[ReasonTimeout]
		if len(failed) == 0 {
			retry = 0
		} else {
			retry = min(max(2*retry, firstRetry), lastRetry)
		}
	}
}

// waitUntilDue returns once an owner lacks an outcome, or when the shortest
// interval has passed since the last look ended; sooner, if that is set. It
// returns false when ctx ends.
func (w *watch) waitUntilDue(ctx context.Context, ended time.Time, sooner time.Duration) bool {
	// Sources that were created together drift apart.
	jitter := 1 - rand.Float64()/10
	for ctx.Err() == nil {
		wait := w.interval()
		if sooner > 0 {
			wait = min(wait, sooner)
		}
		select {
		case <-time.After(time.Until(ended.Add(time.Duration(float64(wait) * jitter)))):
			return ctx.Err() == nil
		case <-w.wake:
		case <-ctx.Done():
		}
	}
	return false
}

// interval is the shortest of the owners', or zero while one lacks an outcome.
func (w *watch) interval() time.Duration {
	w.follower.mu.Lock()
	defer w.follower.mu.Unlock()
	var shortest time.Duration
	for _, i := range w.owners {
		if !w.answers(i) {
			return 0
		}
		if shortest == 0 || i.interval < shortest {
			shortest = i.interval
		}
	}
	return shortest
}

func (w *watch) beginLook() {
	w.follower.mu.Lock()
	defer w.follower.mu.Unlock()
	w.looks++
	w.began = time.Now()
	wanted := w.wanted()
	for t := range w.results {
		if !wanted[t] {
			delete(w.results, t)
		}
	}
}
