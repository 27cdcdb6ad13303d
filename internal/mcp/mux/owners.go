package mux

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

const (
	// lastRequestGrace is how long an agent may still ask about a task that has ended.
	lastRequestGrace = 30 * time.Second

	maxOwners       = 4096
	maxOwnerKeySize = 1 << 10
)

// ownerKey names a task or a URL elicitation, by the notification that reports on it and its id.
type ownerKey struct{ method, id string }

// owner is the call that began a task or an elicitation, either of which can outlast it.
type owner struct {
	call int64
	// caller is the name of its protocol.Caller, and session the ID of its protocol.Client.
	caller, session string
	// notifications reaches the caller after the call. It is nil for a caller without a session.
	notifications protocol.Notifier
	// neededUntil is how long the server holds a task, or its result, that an agent has yet to fetch.
	neededUntil time.Time
}

// trackOwner records the tasks and elicitations that a message to the caller begins or ends.
func (c *Conn) trackOwner(call *Call, m *jsonrpc.Message) {
	if endsTask(call.Request.Method, m) {
		c.releaseTask(call.Request.Params.Text("taskId"))
	}
	switch task := protocol.NewTask(call.Request.Method, m.Result); {
	case m.IsRequest():
		c.setOwner(call, ownerKey{protocol.NotificationElicitationComplete, m.Params.Text("elicitationId")}, 0)
	case task != nil:
		key := taskKey(task.Text("taskId"))
		c.setOwner(call, key, taskTTL(task))
		c.releaseEarly(call, key)
	case bytes.Contains(m.Error, []byte("elicitationId")):
		var required []json.RawMessage
		_ = json.Unmarshal(jsonrpc.ParseObject(m.Error).Object("data").Get("elicitations"), &required)
		for _, elicitation := range required {
			c.setOwner(call, ownerKey{protocol.NotificationElicitationComplete, jsonrpc.ParseObject(elicitation).Text("elicitationId")}, 0)
		}
	}
}

// endsTask reports whether a message tells an agent how its task has ended. Few fetch the result of one that failed.
func endsTask(method string, m *jsonrpc.Message) bool {
	switch method {
	case protocol.MethodTaskResult:
		return m.IsResponse() && m.TransportErr == nil
	case protocol.MethodCancelTask:
		return m.Result != nil
	case protocol.MethodGetTask:
		task := jsonrpc.ParseObject(m.Result)
		status := task.Text("status")
		return status == "failed" || status == "cancelled" || status == "completed" && task.Has("result")
	}
	return false
}

// taskTTL is a task's ttl. One that is null or cannot be read is unlimited.
func taskTTL(task jsonrpc.Object) time.Duration {
	ttl := task.Get("ttl")
	if protocol.IsTask(task) {
		ttl = task.Get("ttlMs")
	}
	milliseconds, err := strconv.ParseUint(string(ttl), 10, 40)
	if err != nil {
		return math.MaxInt64
	}
	return time.Duration(milliseconds) * time.Millisecond
}

func (c *Conn) setOwner(call *Call, key ownerKey, neededFor time.Duration) {
	request := call.Request
	o := owner{
		call: call.id, caller: request.Caller.Name, session: request.Client.ID,
		notifications: protocol.NotifierOf(request.Peer), neededUntil: time.Now().Add(neededFor),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.storeOwner(key, o)
}

// storeOwner is called with c.mu held.
func (c *Conn) storeOwner(key ownerKey, o owner) {
	if key.id == "" || len(key.id) > maxOwnerKeySize {
		return
	}
	if _, known := c.owners[key]; !known {
		c.ownerOrder = append(c.ownerOrder, key)
	}
	c.owners[key] = o
	if len(c.ownerOrder) > maxOwners {
		delete(c.owners, c.ownerOrder[0])
		c.ownerOrder = c.ownerOrder[1:]
	}
}

// releaseTask leaves the agent a moment for a last request about the task.
func (c *Conn) releaseTask(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := taskKey(id)
	if o, known := c.owners[key]; known {
		o.neededUntil = time.Now().Add(min(time.Until(o.neededUntil), lastRequestGrace))
		c.owners[key] = o
	}
}

// HoldsTasks reports whether an agent would lose a task with this connection.
func (c *Conn) HoldsTasks() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holdsTasks()
}

// holdsTasks is called with c.mu held.
func (c *Conn) holdsTasks() bool {
	now := time.Now()
	for _, o := range c.owners {
		if now.Before(o.neededUntil) {
			return true
		}
	}
	return false
}

// ownerKeyOf returns the task or the elicitation that a notification is about, if any.
func ownerKeyOf(m *jsonrpc.Message) (_ ownerKey, found bool) {
	switch {
	case m.Method == protocol.NotificationElicitationComplete:
		return ownerKey{m.Method, m.Params.Text("elicitationId")}, true
	case protocol.IsTaskStatus(m.Method):
		return taskKey(m.Params.Text("taskId")), true
	}
	task := protocol.RelatedTask(m.Params)
	return taskKey(task), task != ""
}

// NotifyOwner reports whether a notification is about a task or an elicitation. If so, it goes to its owner or to nobody.
func (c *Conn) NotifyOwner(m *jsonrpc.Message) bool {
	key, found := ownerKeyOf(m)
	if !found {
		return false
	}
	c.mu.Lock()
	o, known := c.owners[key]
	if !known {
		c.holdEarly(m)
	}
	call := c.calls[o.call]
	inProgress := call != nil && !call.answered
	c.mu.Unlock()
	if inProgress {
		c.forward(call, m)
	} else if o.notifications != nil {
		o.notifications.Notify(m.Notification())
	}
	return true
}
