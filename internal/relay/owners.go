package relay

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"time"
)

const (
	noteTaskStatus          = "notifications/tasks/status"
	noteElicitationComplete = "notifications/elicitation/complete"

	methodTaskGet    = "tasks/get"
	methodTaskResult = "tasks/result"
	methodTaskCancel = "tasks/cancel"

	maxOwners   = 4096
	maxOwnedKey = 1 << 10
)

// owned names a task or a URL elicitation, by the notification that reports on it and its id.
type owned struct{ method, id string }

// owner is the call that began something which can outlast it.
type owner struct {
	call   int64
	caller string
	// news reaches the caller after the call. It is nil for a caller without a session.
	news *mailbox
	// neededUntil is how long the server holds a task, or its result, that an agent has yet to fetch.
	neededUntil time.Time
}

// lasting is a Peer that can still be reached when its call has ended.
type lasting interface{ afterwards() *mailbox }

// noteOwner looks for what a message to the caller of a call begins or ends.
func (c *Conn) noteOwner(call *call, m *message) {
	if endsTask(call.req.Method, m) {
		c.releaseTask(call.req.Params.Text("taskId"))
	}
	switch {
	case m.isRequest():
		c.own(call, owned{noteElicitationComplete, m.params.Text("elicitationId")}, 0)
	case m.result != nil && call.req.Params.Has("task"):
		task := Fields(m.result).Object("task")
		c.own(call, owned{noteTaskStatus, task.Text("taskId")}, lifetime(task))
	case bytes.Contains(m.failure, []byte("elicitationId")):
		var required []json.RawMessage
		_ = json.Unmarshal(Fields(m.failure).Object("data").Get("elicitations"), &required)
		for _, elicitation := range required {
			c.own(call, owned{noteElicitationComplete, Fields(elicitation).Text("elicitationId")}, 0)
		}
	}
}

// endsTask reports whether a message tells an agent how its task has ended. Few fetch the result of one that failed.
func endsTask(method string, m *message) bool {
	switch method {
	case methodTaskResult:
		return m.isResponse() && m.cause == nil
	case methodTaskCancel:
		return m.result != nil
	case methodTaskGet:
		status := Fields(m.result).Text("status")
		return status == "failed" || status == "cancelled"
	}
	return false
}

// lifetime is a task's ttl. One that is null or cannot be read is unlimited.
func lifetime(task Object) time.Duration {
	ms, err := strconv.ParseUint(string(task.Get("ttl")), 10, 40)
	if err != nil {
		return math.MaxInt64
	}
	return time.Duration(ms) * time.Millisecond
}

func (c *Conn) own(call *call, what owned, neededFor time.Duration) {
	if what.id == "" || len(what.id) > maxOwnedKey {
		return
	}
	o := owner{call: call.id, caller: call.req.Caller.ID, neededUntil: time.Now().Add(neededFor)}
	if peer, ok := call.req.Peer.(lasting); ok {
		o.news = peer.afterwards()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owners[what], c.ownedInOrder = o, append(c.ownedInOrder, what)
	if len(c.ownedInOrder) > maxOwners {
		delete(c.owners, c.ownedInOrder[0])
		c.ownedInOrder = c.ownedInOrder[1:]
	}
}

// releaseTask leaves the agent a moment for a last request about the task.
func (c *Conn) releaseTask(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	what := owned{noteTaskStatus, id}
	if o, known := c.owners[what]; known {
		o.neededUntil = time.Now().Add(min(time.Until(o.neededUntil), windDown))
		c.owners[what] = o
	}
}

// holdsTasks reports whether an agent would lose a task with this connection. It is called with c.mu held.
func (c *Conn) holdsTasks() bool {
	now := time.Now()
	for _, o := range c.owners {
		if now.Before(o.neededUntil) {
			return true
		}
	}
	return false
}

// forAnothersTask reports whether a request of the server names a task that the agent of call did not begin.
func (c *Conn) forAnothersTask(m *message, call *call) bool {
	task := m.params.Object(keyMeta).Object(keyRelatedTask).Text("taskId")
	c.mu.Lock()
	defer c.mu.Unlock()
	o, known := c.owners[owned{noteTaskStatus, task}]
	return known && o.call != call.id && !sameAgent(o.caller, call.req.Caller.ID)
}

// tellOwner delivers news of a task or an elicitation, and reports whether its owner is known.
func (c *Conn) tellOwner(m *message) bool {
	what := owned{m.method, m.params.Text("taskId")}
	if m.method == noteElicitationComplete {
		what.id = m.params.Text("elicitationId")
	}
	c.mu.Lock()
	o, known := c.owners[what]
	call := c.calls[o.call]
	inProgress := call != nil && !call.answered
	c.mu.Unlock()
	if inProgress {
		c.forward(call, m)
	} else if o.news != nil {
		o.news.post(Notification{m.method, m.params})
	}
	return known
}
