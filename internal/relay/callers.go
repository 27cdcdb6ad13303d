package relay

import (
	"errors"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
)

// Nothing in a server's request or log message names the call that caused it,
// so it is passed on only if all calls that may be running are one agent's.
//
// That includes a call that was abandoned without an answer. A server that obeys
// a cancellation looks the same as one that works on, and no time tells them
// apart. Only a new connection does, so one is made when such a call stands
// between the server and another agent.
const (
	// windDown is how long an abandoned call is likely to run on, if it does.
	windDown     = 30 * time.Second
	maxAbandoned = 1024
	// unrecorded stands for the abandoned calls beyond maxAbandoned. No call has this id.
	unrecorded = -1
	idlePoll   = 100 * time.Millisecond
)

// ErrRenewed ends a connection so that a new one is made. No call was in flight, and no task open.
var ErrRenewed = errors.New("a cancelled call that the server never answered kept it from asking other agents for input")

// abandoned is what is kept of a call that has ended here, and perhaps not at the server.
type abandoned struct {
	caller string
	at     time.Time
}

// sameAgent takes each call without a session for an agent of its own.
func sameAgent(a, b string) bool { return a != "" && a == b }

// mayAsk reports whether a request of the server could be on behalf of this one.
func (r *Request) mayAsk() bool {
	return r.Peer != nil && !IsList(r.Method) && r.Method != methodListen
}

// abandon is called with c.mu held.
func (c *Conn) abandon(call *call) {
	id, caller := call.id, call.req.Caller.ID
	if len(c.abandoned) >= maxAbandoned {
		id, caller = unrecorded, ""
	}
	c.abandoned[id] = abandoned{caller, time.Now()}
}

// soleCaller returns the latest call in flight if one agent made them all.
func (c *Conn) soleCaller() (latest *call, several bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.calls {
		switch {
		case call.answered || !call.req.mayAsk():
		case latest != nil && !sameAgent(call.req.Caller.ID, latest.req.Caller.ID):
			return nil, true
		case latest == nil || call.id > latest.id:
			latest = call
		}
	}
	return latest, false
}

// lastAbandoned returns when an agent other than that of call last abandoned a
// call that is still unanswered, or the zero time. call may be nil.
func (c *Conn) lastAbandoned(call *call) (last time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.abandoned {
		if (call == nil || !sameAgent(a.caller, call.req.Caller.ID)) && a.at.After(last) {
			last = a.at
		}
	}
	return last
}

// renew ends the connection once it is idle, unless the server first answers
// the abandoned calls that stood in the way of hindered.
func (c *Conn) renew(hindered *call) {
	if c.renewing.Swap(true) {
		return
	}
	go func() {
		defer c.renewing.Store(false)
		for pause.For(c.ctx, idlePoll) && !c.lastAbandoned(hindered).IsZero() {
			if time.Since(c.lastAbandoned(nil)) < windDown {
				continue
			}
			// With the lock held, the next call finds the connection ended, and is not sent.
			c.mu.Lock()
			if !c.working(c.lastID) && !c.holdsTasks() {
				c.Fail(ErrRenewed)
			}
			c.mu.Unlock()
		}
	}()
}

// InFlight returns a function that reports whether any call that is in flight now still is.
func (c *Conn) InFlight() func() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.lastID
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.working(last)
	}
}

// working reports whether a call up to an id is in flight, other than those that
// keep no server busy. It is called with c.mu held.
func (c *Conn) working(upTo int64) bool {
	for id, call := range c.calls {
		if method := call.req.Method; id <= upTo && method != Ping && method != methodDiscover && method != methodListen {
			return true
		}
	}
	return false
}
