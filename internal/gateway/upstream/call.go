package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	mcpserver "github.com/plugdock/plugdock/internal/mcp/server"
	"github.com/plugdock/plugdock/internal/pause"
)

const (
	// restartTimeout is how long calls wait for a server that has become unavailable. After that they fail at once.
	restartTimeout = 30 * time.Second
	// successorTimeout takes its place once a pod has stopped in good order, as in a drain. The next pod may need
	// the volume moved and its images pulled.
	successorTimeout = 5 * time.Minute
	// holdTimeout takes its place during an update: the earlier pod drains, and then the next one starts.
	holdTimeout = health.DrainTimeout + 5*time.Minute
	// resendInterval spaces the attempts of a call that comes back unsent.
	resendInterval = 250 * time.Millisecond
	// refusalTimeout is how long a bridge may take to report why it refuses calls.
	refusalTimeout = time.Second

	// These bound the calls that wait, for one plugin and for all.
	maxPluginHeldCalls, maxPluginHeldBytes = 1024, 32 << 20
	maxHeldCalls, maxHeldBytes             = 4096, 64 << 20
	// maxPluginRunningBytes bounds the large requests that a plugin has yet to answer. It is more than one client may
	// hold, and less than all may.
	maxPluginRunningBytes = 96 << 20
)

// ErrUnavailable marks a call that reached no server.
var ErrUnavailable = errors.New("is not available")

var (
	errStateChanged = jsonrpc.NotSent(errors.New("the server's state has changed"))
	errDrainTimeout = fmt.Errorf("its connection was replaced, and the call was still running %s later", health.DrainTimeout)
)

// Call sends a request to the server, once that is ready and admit accepts the lists that it has then.
// It retries only while the server cannot have seen the request.
func (s *Server) Call(ctx context.Context, request *protocol.Request, admit func(*Lists) error) (json.RawMessage, error) {
	request = underGlobalName(request)
	return forCaller(s, request.Caller.Name, func(own *Server) (json.RawMessage, error) { return own.call(ctx, request, admit) })
}

// answersWithoutPod holds the result of each request that is not worth a pod. Clients send them as they start.
var answersWithoutPod = map[string]string{protocol.MethodPing: "{}", protocol.MethodSetLevel: "{}", protocol.MethodListTasks: `{"tasks":[]}`}

func (s *Server) call(ctx context.Context, request *protocol.Request, admit func(*Lists) error) (json.RawMessage, error) {
	// What would be refused starts no pod.
	if state := s.State(); state.Reason == idle && state.Lists.Loaded {
		if err := admit(state.Lists); err != nil {
			return nil, err
		}
		if result, found := answersWithoutPod[request.Method]; found {
			return json.RawMessage(result), nil
		}
	}
	// A pod that drains waits for its open tasks and inputs, so what continues one is not held unless the pod refuses it.
	if state := s.State(); state.isDraining() && state.backend != nil && continues(request) && admit(state.Lists) == nil {
		if result, err := s.send(ctx, state, request); !errors.Is(err, jsonrpc.ErrNotSent) {
			return result, err
		}
	}
	sessionsLost := 0
	// refused is when one bridge process began to refuse the call. The wait for an update or a stopping pod does not count.
	var refused time.Time
	var refusedBy string
	for start := time.Now(); ; {
		state, err := s.waitReady(ctx, request.Params.Size())
		if err == nil {
			err = admit(state.Lists)
		}
		if err != nil {
			return nil, err
		}
		result, err := s.send(ctx, state, request)
		if !errors.Is(err, jsonrpc.ErrNotSent) || ctx.Err() != nil {
			return result, err
		}
		if errors.Is(err, remote.ErrSessionLost) {
			sessionsLost++
		}
		if refused.IsZero() || refusedBy != state.instance {
			refused, refusedBy = time.Now(), state.instance
		}
		if sessionsLost > 1 || time.Since(refused) > restartTimeout || time.Since(start) > holdTimeout {
			return nil, fmt.Errorf("%s %w: %s", s.ID, ErrUnavailable, err.Error())
		}
		if time.Since(refused) > refusalTimeout && s.State() == state {
			signal(state.backend.refusing)
		}
		pause.Until(ctx, state.replaced, resendInterval)
		if now := s.State(); now.Updating || now.Reason == reasons.Stopping {
			refused = time.Time{}
		}
	}
}

func continues(request *protocol.Request) bool { return request.IsAboutTask() || request.BringsInput() }

// StateFor returns the state that the caller of ctx meets. It waits only if nothing is known of the lists.
func (s *Server) StateFor(ctx context.Context) (*State, error) {
	return forCaller(s, callerOf(ctx), func(own *Server) (*State, error) { return own.loadedState(ctx) })
}

// OwnState is StateFor that never waits. It is the catalog's state for a caller that has none of its own yet.
func (s *Server) OwnState(ctx context.Context) *State { return s.existing(callerOf(ctx)).State() }

// Send makes one attempt, which fails with jsonrpc.ErrNotSent unless state, from StateFor, is ready and current.
func (s *Server) Send(ctx context.Context, state *State, request *protocol.Request) (json.RawMessage, error) {
	if !state.Ready {
		return nil, errStateChanged
	}
	request = underGlobalName(request)
	return s.existing(request.Caller.Name).send(ctx, state, request)
}

func (s *Server) send(ctx context.Context, state *State, request *protocol.Request) (json.RawMessage, error) {
	// The call is counted before the check, so a backend that is replaced after the check stays for it.
	s.inFlight.Add(1)
	defer s.inFlight.Add(-1)
	state.backend.inFlight.Add(1)
	defer state.backend.inFlight.Add(-1)
	if s.State() != state || s.superseded.Load() {
		return nil, errStateChanged
	}
	if size := request.Params.Size(); size > mcpserver.SmallMessageSize {
		defer s.shared.running.add(-1, -size)
		if _, bytes := s.shared.running.add(1, size); bytes > maxPluginRunningBytes {
			return nil, fmt.Errorf("%s %w: the plugin's unanswered requests would pass its limit of %d MiB; "+
				"the call was not sent, so try it again later", s.ID, ErrUnavailable, maxPluginRunningBytes>>20)
		}
	}
	result, err := state.backend.call(ctx, request)
	if err == nil || ctx.Err() != nil || errors.Is(err, jsonrpc.ErrNotSent) {
		return result, err
	}
	return nil, s.explain(err)
}

// WaitReady holds a request of some size until the server is ready for the caller of ctx, or says why it is not.
// An instance that has no pod is started meanwhile.
func (s *Server) WaitReady(ctx context.Context, size int) (*State, error) {
	return forCaller(s, callerOf(ctx), func(own *Server) (*State, error) { return own.waitReady(ctx, size) })
}

// holdFor returns how much longer a call waits that has begun to at some time.
func (s *Server) holdFor(state *State, began time.Time) time.Duration {
	left := time.Until(state.waitUntil)
	switch {
	case state.Ready || s.superseded.Load():
		return 0
	case !state.expected:
		return left
	case state.Reason == idle && !s.pool.Watched():
		return time.Until(began.Add(restartTimeout))
	}
	return max(left, time.Until(began.Add(successorTimeout)))
}

func (s *Server) waitReady(ctx context.Context, size int) (*State, error) {
	state := s.State()
	if !state.Ready && s.holdFor(state, time.Now()) > 0 {
		began := time.Now()
		defer s.held.add(-1, -size)
		defer s.pool.held.add(-1, -size)
		pluginCalls, pluginBytes := s.held.add(1, size)
		calls, bytes := s.pool.held.add(1, size)
		if pluginCalls > maxPluginHeldCalls || pluginBytes > maxPluginHeldBytes || calls > maxHeldCalls || bytes > maxHeldBytes {
			return nil, fmt.Errorf("%s %w (%s), and too many calls are waiting already (the limit is %d or %d MiB for a plugin, "+
				"and %d or %d MiB in all); the call was not sent, so try it again later",
				s.ID, ErrUnavailable, state.Reason, maxPluginHeldCalls, maxPluginHeldBytes>>20, maxHeldCalls, maxHeldBytes>>20)
		}
		defer s.demand()()
		for left := s.holdFor(state, began); left > 0; left = s.holdFor(state, began) {
			if !pause.Until(ctx, state.replaced, min(left, restartTimeout)) {
				return nil, context.Cause(ctx)
			}
			state = s.State()
		}
	}
	if s.superseded.Load() {
		return nil, errScopeChanged
	}
	if !state.Ready {
		if state.onDemand {
			s.demandBriefly()
		}
		err := fmt.Errorf("%s %w (%s): %s", s.ID, ErrUnavailable, state.Reason, state.Message)
		// These refuse one caller, so status has nothing to add to their own advice.
		if state.Reason == reasons.TooManyInstances || state.Reason == reasons.NoCredentials {
			return nil, err
		}
		return nil, fmt.Errorf("%w; see kubectl describe agentplugin %s", err, s.Plugin)
	}
	if state.visible != nil && !closed(state.visible) {
		<-state.visible // The view is being built.
	}
	return state, nil
}

// callCounter counts calls and their size.
type callCounter struct {
	mu           sync.Mutex
	calls, bytes int
}

func (h *callCounter) add(calls, bytes int) (totalCalls, totalBytes int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls, h.bytes = h.calls+calls, h.bytes+bytes
	return h.calls, h.bytes
}

// explain passes a server's own error on as it is, and says of any other whether the call may have run.
func (s *Server) explain(err error) error {
	if _, answered := errors.AsType[*jsonrpc.Error](err); answered || errors.Is(err, ErrUnavailable) {
		return err
	}
	if remote.Reason(err) == reasons.Unauthorized {
		return fmt.Errorf("%s %w (%s): %w", s.ID, ErrUnavailable, reasons.Unauthorized, err)
	}
	return fmt.Errorf("%s gave no answer; the call may have run and was not repeated: %w", s.ID, err)
}
