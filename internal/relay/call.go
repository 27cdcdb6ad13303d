package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
)

const cancelTimeout = 5 * time.Second

var errCallerLeft = errors.New("the call that this request belongs to has ended")

// call is a request of ours that awaits its response.
type call struct {
	req   *Request
	id    int64
	inbox *mailbox

	// token is the caller's progress token, where the id was sent in its place.
	token json.RawMessage
	// linger is how long to await the response after a cancellation.
	linger time.Duration

	// answered says that the server is done with the call. The connection's lock guards it.
	answered bool
}

// open gives a request its id. It must be followed by await.
func (c *Conn) open(call *call) *message {
	call.inbox = newMailbox()
	c.mu.Lock()
	c.lastID++
	call.id = c.lastID
	c.calls[call.id] = call
	c.mu.Unlock()
	return &message{id: number(call.id), method: call.req.Method, params: call.req.Params}
}

// ownID also takes an id that a server has turned into a string. For one that is not ours it returns 0.
func ownID(id json.RawMessage) int64 {
	if len(id) > 2 && id[0] == '"' {
		id = id[1 : len(id)-1]
	}
	n, _ := strconv.ParseInt(string(id), 10, 64)
	return max(n, 0)
}

func (c *Conn) find(id json.RawMessage) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[ownID(id)]
}

func (c *Conn) request(ctx context.Context, method string, params Object) (json.RawMessage, error) {
	call := &call{req: &Request{Method: method, Params: params}}
	return c.await(ctx, call, c.open(call))
}

// await sends m, once, and serves the call until its response arrives.
func (c *Conn) await(ctx context.Context, call *call, m *message) (json.RawMessage, error) {
	sent := false
	defer func() { c.forget(call, sent) }()
	if err := errors.Join(c.Err(), context.Cause(ctx)); err != nil {
		return nil, notSent(err)
	}
	if err := c.send(ctx, m); err != nil {
		if ctx.Err() != nil && !errors.Is(err, ErrNotSent) {
			c.cancel(ctx, call)
		}
		if errors.Is(err, errStreamClosed) {
			// The reader is about to learn why.
			select {
			case <-c.Done():
				err = notSent(c.Err())
			case <-ctx.Done():
			}
		}
		return nil, fmt.Errorf("%s: %w", m.method, err)
	}
	sent = true
	var asks context.Context // made only for the rare call that needs it
	for lost := false; !lost; {
		select {
		case <-call.inbox.ready:
		case <-c.Done():
			lost = true
		case <-ctx.Done():
			c.cancel(ctx, call)
			return nil, context.Cause(ctx)
		}
		messages := call.inbox.take()
		for i, m := range messages {
			switch {
			case m.isResponse():
				c.refuseAll(messages[i+1:])
				return c.conclude(m)
			case m.isRequest():
				if asks == nil {
					var endAsks context.CancelFunc
					asks, endAsks = context.WithCancel(ctx)
					defer endAsks()
				}
				c.serve(asks, m, func(ctx context.Context) (json.RawMessage, error) {
					return call.req.Peer.Ask(ctx, m.method, m.params)
				})
			default:
				call.req.Peer.Notify(Notification{m.method, m.params})
			}
		}
	}
	return nil, fmt.Errorf("the server was lost during the call, which may have run and is not sent again: %w", c.Err())
}

func (c *Conn) conclude(m *message) (json.RawMessage, error) {
	result, err := m.outcome()
	if err != nil && c.onLink && m.extra.True(linkUnsent) {
		err = unsentError{err}
	}
	return result, err
}

// cancel tells the other side to stop. A server need not obey and need not
// answer, so the call stays open a little: the next one must neither overlap
// its writes nor be taken for the caller of what it still asks.
func (c *Conn) cancel(ctx context.Context, call *call) {
	if call.req.Method == methodInitialize {
		return
	}
	sendCtx, done := context.WithTimeout(c.ctx, cancelTimeout)
	defer done()
	params := Object{}.With("requestId", number(call.id)).With("reason", Quote(context.Cause(ctx).Error()))
	_ = c.send(sendCtx, &message{method: noteCancelled, params: params})
	for expired := time.After(call.linger); ; {
		select {
		case <-call.inbox.ready:
			if c.refuseAll(call.inbox.take()) {
				return
			}
		case <-expired:
			return
		case <-c.Done():
			return
		}
	}
}

// answer hands a response to its call.
func (c *Conn) answer(m *message) {
	id := ownID(m.id)
	// A request that fails on its way may be running all the same.
	over := m.cause == nil || errors.Is(m.cause, ErrNotSent)
	c.mu.Lock()
	call := c.calls[id]
	if over && call != nil {
		call.answered = true
	} else if over {
		delete(c.abandoned, id)
	}
	c.mu.Unlock()
	if call != nil {
		c.noteOwner(call, m)
		call.inbox.put(m)
	}
}

// forget ends a call. Of one that the server may still be working on, it keeps who made it.
func (c *Conn) forget(call *call, sent bool) {
	c.mu.Lock()
	delete(c.calls, call.id)
	if sent && !call.answered && !c.onLink && call.req.mayAsk() {
		c.abandon(call)
	}
	c.mu.Unlock()
	c.refuseAll(call.inbox.take())
}

// refuseAll disposes of what arrived for a call whose caller has left.
func (c *Conn) refuseAll(messages []*message) (answered bool) {
	for _, m := range messages {
		if m.isResponse() {
			answered = true
		} else {
			c.refuse(m, errCallerLeft)
		}
	}
	return answered
}

// forward hands a request or a notification to the caller of a call.
func (c *Conn) forward(call *call, m *message) {
	if call != nil {
		c.noteOwner(call, m)
	}
	// The lock keeps forget from draining the inbox before m is in it.
	c.mu.Lock()
	delivered := call != nil && call.req.Peer != nil && c.calls[call.id] == call && call.inbox.put(m)
	c.mu.Unlock()
	if !delivered {
		c.refuse(m, errCallerLeft)
	}
}
