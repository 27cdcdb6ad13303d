package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

const maxOpenCalls, maxOpenKey = 4096, 1 << 10

// callTracker knows which calls the server has, so that a standby can wait for them.
type callTracker struct {
	// timeout is how long a call may run once the pod stands by.
	timeout time.Duration

	mu      sync.Mutex
	running map[*runningCall]struct{}
	// open holds the calls that were answered with a task or a request for input, and so are not over.
	open map[openKey]openCall
	// closed refuses all calls but those that continue an open one.
	closed bool
}

type runningCall struct {
	began  time.Time
	cancel context.CancelCauseFunc
}

type openKey struct{ task, input string }

type openCall struct{ began, expires time.Time }

func newCallTracker(timeout time.Duration) *callTracker {
	return &callTracker{timeout: timeout, running: map[*runningCall]struct{}{}, open: map[openKey]openCall{}}
}

// inputKey identifies a call that awaits input. A server need not give it a requestState.
func inputKey(req *protocol.Request, state string) openKey {
	key := req.Method + " " + req.Params.Text(protocol.TargetKey(req.Method)) + " " + state
	return openKey{input: key[:min(len(key), maxOpenKey)]}
}

func taskKey(id string) openKey { return openKey{task: id[:min(len(id), maxOpenKey)]} }

// continuedKey returns the key of the open call that a request would continue.
func continuedKey(req *protocol.Request) openKey {
	switch {
	case req.IsAboutTask():
		return taskKey(req.Params.Text("taskId"))
	case req.BringsInput():
		return inputKey(req, req.Params.Text("requestState"))
	}
	return openKey{}
}

func (t *callTracker) continues(req *protocol.Request) bool {
	key := continuedKey(req)
	t.mu.Lock()
	defer t.mu.Unlock()
	_, found := t.open[key]
	return found
}

// track makes a call through send, unless the tracker is closed to it.
func (t *callTracker) track(ctx context.Context, req *protocol.Request, send func(context.Context, *protocol.Request) (json.RawMessage, error)) (json.RawMessage, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	call, continued := &runningCall{began: time.Now(), cancel: cancel}, continuedKey(req)
	t.mu.Lock()
	earlier, continues := t.open[continued]
	if continues {
		call.began = earlier.began
	} else if t.closed {
		t.mu.Unlock()
		return nil, updating.rejection()
	}
	t.running[call] = struct{}{}
	t.mu.Unlock()

	result, err := send(ctx, req)
	opened, lifetime := t.opens(req, result)
	ended := continues && ctx.Err() == nil && (continued.input != "" || endsTask(req.Method, result, err))

	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.running, call)
	if ended {
		delete(t.open, continued)
	}
	if opened != (openKey{}) {
		if len(t.open) >= maxOpenCalls {
			t.dropExpired()
		}
		if len(t.open) < maxOpenCalls {
			t.open[opened] = openCall{began: call.began, expires: time.Now().Add(lifetime)}
		}
	}
	return result, err
}

// opens returns the task or the request for input that a result begins, if any, and how long an agent may need it.
func (t *callTracker) opens(req *protocol.Request, raw json.RawMessage) (openKey, time.Duration) {
	if protocol.TargetKey(req.Method) == "" || !protocol.MayNameTask(raw) && !protocol.MayNeedInput(raw) {
		return openKey{}, 0
	}
	result := jsonrpc.ParseObject(raw)
	task, ttl := result.Object("task"), "ttl"
	switch result.Text("resultType") {
	case "input_required":
		return inputKey(req, result.Text("requestState")), t.timeout
	case "task":
		if result.Has("taskId") {
			task, ttl = result, "ttlMs"
		}
	}
	milliseconds, err := strconv.ParseUint(string(task.Get(ttl)), 10, 40)
	if err != nil {
		milliseconds = 1 << 40 // It is unlimited.
	}
	return taskKey(task.Text("taskId")), time.Duration(milliseconds) * time.Millisecond
}

// endsTask reports whether an answer leaves the agent nothing more to ask about its task.
func endsTask(method string, raw json.RawMessage, err error) bool {
	if method != protocol.MethodGetTask {
		return method == protocol.MethodTaskResult || method == protocol.MethodCancelTask && err == nil
	}
	result := jsonrpc.ParseObject(raw)
	status := result.Text("status")
	return status == "failed" || status == "cancelled" || status == "completed" && result.Has("result")
}

func (t *callTracker) dropExpired() {
	now := time.Now()
	maps.DeleteFunc(t.open, func(_ openKey, call openCall) bool { return now.After(call.expires) })
}

// hasOpen reports whether an agent has a task, or owes the server input.
func (t *callTracker) hasOpen() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropExpired()
	return len(t.open) > 0
}

// forgetOpen is for when the process that held the open calls is gone.
func (t *callTracker) forgetOpen() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.open)
}

func (t *callTracker) setClosed(closed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = closed
}

// remaining ends the calls that have outrun the timeout of a standby. It reports whether any call is left, and
// whether any is left that the pod should go on serving for.
func (t *callTracker) remaining(standby time.Time) (some, earlier bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropExpired()
	waited := time.Since(standby)
	overdue := func(began time.Time) bool { return min(waited, time.Since(began)) > t.timeout }
	for call := range t.running {
		if overdue(call.began) {
			call.cancel(fmt.Errorf("the call was ended for an update of the plugin, which had waited %s for it; it may have run in part, and is not sent again", t.timeout))
		}
		earlier = earlier || call.began.Before(standby)
	}
	for key, call := range t.open {
		if overdue(call.began) {
			delete(t.open, key)
		} else {
			// A later one may last minutes too, and every new call would be held for that long.
			earlier = earlier || call.began.Before(standby) || waited < t.timeout/2
		}
	}
	return len(t.running)+len(t.open) > 0, earlier
}
