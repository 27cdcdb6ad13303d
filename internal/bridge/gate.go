package bridge

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/plugdock/plugdock/internal/relay"
)

const (
	maxWaiting      = 1024
	maxWaitingBytes = 4 * relay.MaxMessage
	// maxRunning bounds the calls that the server has at once.
	maxRunning = 1024

	parallelAdvice = "Under concurrency Auto, a tool that is not marked readOnlyHint runs alone; " +
		"if the server can take calls side by side, set concurrency: Parallel for it in the AgentPlugin's spec.servers"
)

// gate admits calls in arrival order: those that share the server together,
// and each of the others alone. It admits none while the server is not ready.
type gate struct {
	patience time.Duration

	mu               sync.Mutex
	running, waiting list.List // of *ticket, oldest first
	waitingBytes     int
	reserved         int
	// server is the state that the gate was last told of.
	server *state
	// drained is set by drain, and closed when no call runs any more.
	drained chan struct{}
}

// ticket is one call's place at the gate.
type ticket struct {
	// mustBeAlone is asked at admission, since the server's tools may change while the call waits.
	mustBeAlone func(*state) bool
	size        int

	alone   bool
	place   *list.Element
	verdict chan error
}

func newGate(patience time.Duration) *gate { return &gate{patience: patience, server: &state{}} }

// follow tells the gate of the server's new state.
func (g *gate) follow(server *state) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.server = server
	for t := front(&g.waiting); t != nil && server.refusal() != nil; t = front(&g.waiting) {
		g.dequeue(t)
		t.verdict <- server.refusal()
	}
	g.advance()
}

// enter must be followed by leave unless it fails.
func (g *gate) enter(ctx context.Context, t *ticket) error {
	if queued, err := g.join(t); !queued {
		return err
	}
	expiry := time.NewTimer(g.patience)
	defer expiry.Stop()
	var cause error
	select {
	case err := <-t.verdict:
		return err
	case <-ctx.Done():
		cause = context.Cause(ctx)
	case <-expiry.C:
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if len(t.verdict) > 0 {
		return <-t.verdict
	}
	if cause == nil && g.server.failure != nil {
		cause = g.server.overdue(g.patience)
	} else if cause == nil {
		cause = g.busy(fmt.Sprintf("it waited %s for other calls to end", g.patience))
	}
	g.dequeue(t)
	g.advance()
	return cause
}

func (g *gate) join(t *ticket) (queued bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.server.refusal() != nil:
		return false, g.server.refusal()
	case g.waiting.Len() == 0 && g.fits(t):
		g.admit(t)
		return false, nil
	case g.waiting.Len() >= maxWaiting || g.waitingBytes+t.size > maxWaitingBytes:
		return false, g.busy(fmt.Sprintf("the queue is full, with %d calls", g.waiting.Len()))
	}
	t.place, t.verdict = g.waiting.PushBack(t), make(chan error, 1)
	g.waitingBytes += t.size
	return true, nil
}

func (g *gate) busy(cause string) error {
	advice := parallelAdvice
	if g.server.failure != nil {
		advice = g.server.failure.message
	} else if g.running.Len() >= maxRunning {
		advice = fmt.Sprintf("A server gets at most %d calls at once", maxRunning)
	}
	return relay.Errorf(relay.CodeInternal, "The server is busy, and the call was not sent: %s. %s", cause, advice)
}

func (g *gate) leave(t *ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running.Remove(t.place)
	g.advance()
	if g.drained != nil && g.running.Len() == 0 {
		close(g.drained)
	}
}

func front(tickets *list.List) *ticket {
	if tickets.Len() == 0 {
		return nil
	}
	t, _ := tickets.Front().Value.(*ticket)
	return t
}

func (g *gate) fits(t *ticket) bool {
	if g.server.failure != nil {
		return false
	}
	t.alone = t.mustBeAlone(g.server)
	first := front(&g.running)
	return first == nil || !first.alone && !t.alone && g.running.Len() < maxRunning
}

func (g *gate) admit(t *ticket) { t.place = g.running.PushBack(t) }

func (g *gate) dequeue(t *ticket) {
	g.waiting.Remove(t.place)
	g.waitingBytes -= t.size
}

func (g *gate) advance() {
	for t := front(&g.waiting); t != nil && g.fits(t); t = front(&g.waiting) {
		g.dequeue(t)
		g.admit(t)
		t.verdict <- nil
	}
}

// reserve counts a call that awaits the server's start outside the queue, until release.
func (g *gate) reserve(size int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reserved >= maxWaiting || g.waitingBytes+size > maxWaitingBytes {
		return g.busy("too many calls wait for the server")
	}
	g.reserved, g.waitingBytes = g.reserved+1, g.waitingBytes+size
	return nil
}

func (g *gate) release(size int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reserved, g.waitingBytes = g.reserved-1, g.waitingBytes-size
}

// drain returns a channel that is closed when no call runs. The gate must admit none any more.
func (g *gate) drain() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.drained = make(chan struct{})
	if g.running.Len() == 0 {
		close(g.drained)
	}
	return g.drained
}
