package mux

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// Nothing in a server's request or log message names the call that caused it, and that call may have ended long ago.
// So such a message is passed on only while a single agent has used the server, or if it names that agent's task.

const maxParked = 16

// agents is who has used a server.
type agents struct {
	first         string
	some, several bool
}

func (a *agents) add(caller string) {
	if !a.some {
		a.first, a.some = caller, true
	}
	a.several = a.several || caller != a.first
}

// UsedBy counts a caller among the server's agents, for a request that is not made in its name.
func (c *Conn) UsedBy(caller string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usedBy.add(caller)
}

// mayCauseRequests reports whether a request or a log message of the server could be on behalf of this request.
func mayCauseRequests(r *protocol.Request) bool {
	return r.Peer != nil && !protocol.IsList(r.Method) &&
		r.Method != protocol.MethodListen && r.Method != protocol.MethodPing && r.Method != protocol.MethodListTasks
}

// sameClient reports whether two requests of an agent come from one session, or without sessions from one pod.
func sameClient(a, b *protocol.Request) bool {
	return a.Client.ID == b.Client.ID && (a.Client.ID != "" || a.Caller.Pod != "" && a.Caller.Pod == b.Caller.Pod)
}

// recipient returns who has used the server, and the latest call in flight unless several clients have one.
func (c *Conn) recipient() (usedBy agents, latest *Call, ambiguous bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.SingleAgent {
		usedBy = c.usedBy
	}
	for _, call := range c.calls {
		switch {
		case call.answered || !mayCauseRequests(call.Request):
		case latest != nil && !sameClient(call.Request, latest.Request):
			return usedBy, nil, true
		case latest == nil || call.id > latest.id:
			latest = call
		}
	}
	return usedBy, latest, false
}

func (c *Conn) routeNotification(m *jsonrpc.Message, publish func(jsonrpc.Notification)) {
	switch usedBy, call, ambiguous := c.recipient(); {
	case usedBy.several || ambiguous && !c.SingleAgent:
		c.reportUnattributed(m)
	case call != nil:
		c.forward(call, m)
	case usedBy.first != "":
		publish(protocol.AddressTo(m.Notification(), usedBy.first))
	default:
		publish(m.Notification())
	}
}

func (c *Conn) routeRequest(m *jsonrpc.Message) {
	if m.Method == protocol.MethodPing {
		c.Serve(c.ctx, m, func(context.Context) (json.RawMessage, error) { return jsonrpc.EmptyObject, nil })
		return
	}
	if task := protocol.RelatedTask(m.Params); task != "" && c.routeAboutTask(m, task) {
		return
	}
	switch usedBy, call, ambiguous := c.recipient(); {
	case usedBy.several:
		c.reportUnattributed(m)
		c.refuseRequest(m, "several agents have used this server, so there is no telling which to ask; set runtime.scope: PerAgent in its AgentPlugin")
	case ambiguous:
		c.refuseRequest(m, "several sessions of the agent have calls in progress, so there is no telling which to ask")
	case call == nil:
		c.refuseRequest(m, "no agent has a call in progress, so there is nobody to ask")
	default:
		c.forward(call, m)
	}
}

func (c *Conn) refuseRequest(m *jsonrpc.Message, why string) {
	c.reject(m, jsonrpc.Errorf(jsonrpc.CodeInternal, "%s: %s", m.Method, why))
}

func (c *Conn) reportUnattributed(m *jsonrpc.Message) {
	c.reported.Do(func() {
		c.Log.Warn("the server's requests and log messages reach nobody, since agents share it; set runtime.scope: PerAgent", "first", c.Redact(m.Method))
		if c.Unattributed != nil {
			c.Unattributed()
		}
	})
}

// routeAboutTask passes a request to the agent that began a task, and reports whether that agent is known. Until the
// agent asks for the task's result, the request waits, for InputTimeout at most.
func (c *Conn) routeAboutTask(m *jsonrpc.Message, task string) (known bool) {
	c.mu.Lock()
	o, known := c.owners[taskKey(task)]
	var to *Call
	for _, call := range c.calls {
		switch request := call.Request; {
		case !known || call.answered || request.Caller.Name != o.caller:
		case awaitsResult(request, task):
			to = call
		case to == nil && protocol.TargetKey(request.Method) != "" && o.session != "" && request.Client.ID == o.session:
			to = call
		}
	}
	parks := known && to == nil && c.InputTimeout > 0 && len(c.parked) < maxParked
	if parks {
		c.parked = append(c.parked, m)
	}
	c.mu.Unlock()

	const absent = "the agent that began the task is not waiting for its result"
	switch {
	case to != nil:
		c.forward(to, m)
	case parks:
		time.AfterFunc(c.InputTimeout, func() {
			if len(c.unpark(func(parked *jsonrpc.Message) bool { return parked == m })) > 0 {
				c.refuseRequest(m, absent)
			}
		})
	case known:
		c.refuseRequest(m, absent)
	}
	return known
}

func awaitsResult(request *protocol.Request, task string) bool {
	return request.Method == protocol.MethodTaskResult && request.TaskID() == task
}

// releaseParked hands a call the requests that have waited for it. claimTask has found the task to be its caller's.
func (c *Conn) releaseParked(call *Call) {
	if call.Request.Method != protocol.MethodTaskResult {
		return
	}
	for _, m := range c.unpark(func(m *jsonrpc.Message) bool { return awaitsResult(call.Request, protocol.RelatedTask(m.Params)) }) {
		c.forward(call, m)
	}
}

func (c *Conn) unpark(due func(*jsonrpc.Message) bool) (taken []*jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parked = slices.DeleteFunc(c.parked, func(m *jsonrpc.Message) bool {
		if due(m) {
			taken = append(taken, m)
		}
		return due(m)
	})
	return taken
}

// HasCaller reports whether a request of the server would find a call to go to.
func (c *Conn) HasCaller() bool {
	_, call, _ := c.recipient()
	return call != nil
}
