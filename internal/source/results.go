package source

import (
	"cmp"
	"maps"
	"path"
	"reflect"
	"slices"
)

// result is what a watch knows of one target.
type result struct {
	// found outlasts a failure, so that recovering from one takes no new fetch.
	found Outcome
	// failure has an Err if the last look failed in a way that may pass.
	failure Outcome
	// look is the number of the last look that reached this target.
	look int
}

func (r result) outcome() Outcome {
	if r.failure.Err != nil {
		return r.failure
	}
	return r.found
}

// wanted returns the owners' targets, and the folders that they pick from
// their directories. The mutex is held.
func (w *watch) wanted() map[target]bool {
	wanted := make(map[target]bool, len(w.owners))
	for _, i := range w.owners {
		wanted[i.target] = true
		i.pick(w.results[i.target].found.Folders, wanted)
	}
	return wanted
}

// forgetRefusal makes a forced look try again what was refused for good, in
// a directory's folders too. The mutex is held.
func (w *watch) forgetRefusal(t target) {
	maps.DeleteFunc(w.results, func(other target, r result) bool {
		return r.found.Err != nil && (other == t || t.List && path.Dir(other.Path) == t.Path)
	})
}

// pending returns the targets that this look has yet to reach: listings first,
// since they decide what else is wanted.
func (w *watch) pending() []target {
	w.follower.mu.Lock()
	defer w.follower.mu.Unlock()
	targets := slices.DeleteFunc(slices.Collect(maps.Keys(w.wanted())), func(t target) bool {
		return w.results[t].look == w.looks
	})
	slices.SortFunc(targets, func(a, b target) int {
		switch {
		case a.List == b.List:
			return cmp.Compare(a.Path, b.Path)
		case a.List:
			return -1
		default:
			return 1
		}
	})
	return targets
}

// held returns what was last found for t, unless the store has lost it.
func (w *watch) held(t target) Outcome {
	w.follower.mu.Lock()
	found := w.results[t].found
	w.follower.mu.Unlock()
	if found.Digest != "" && !w.follower.store.Has(found.Digest) {
		return Outcome{}
	}
	return found
}

// record keeps this look's outcome for t, and tells the owners to whom it is news.
func (w *watch) record(t target, o Outcome) {
	w.follower.mu.Lock()
	before := w.results[t]
	now := result{found: o, look: w.looks}
	if o.Err != nil && (!o.Err.lasting() || o.Revision == "") {
		now.found, now.failure = before.found, o
	}
	w.results[t] = now
	changed := !reflect.DeepEqual(before.outcome(), now.outcome())
	var news []string
	for owner, i := range w.owners {
		if i.target == t && (changed || before.look < i.firstLook) {
			news = append(news, owner)
		}
	}
	w.follower.mu.Unlock()
	for _, owner := range news {
		w.follower.notify(owner)
	}
}

// recordRest gives every target that this look has not reached the failure.
func (w *watch) recordRest(revision string, failure *Error) {
	for _, t := range w.pending() {
		w.record(t, Outcome{Revision: revision, Err: failure})
	}
}

// failures returns the reasons of the failures that another look may mend.
func (w *watch) failures() map[string]bool {
	w.follower.mu.Lock()
	defer w.follower.mu.Unlock()
	reasons := map[string]bool{}
	for _, r := range w.results {
		if r.failure.Err != nil && r.look == w.looks {
			reasons[r.failure.Err.Reason] = true
		}
	}
	return reasons
}
