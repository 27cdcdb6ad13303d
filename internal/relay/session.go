package relay

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"
)

// abandonAfter is how long a call runs on after its connection was lost.
// In the revisions with sessions that is no cancellation.
const abandonAfter = 30 * time.Second

var (
	errAbandoned = errors.New("the agent's connection was lost")
	errCancelled = errors.New("the agent cancelled the call")
)

// session is one client of a revision that has initialize.
type session struct {
	handler    *Handler
	open       context.Context
	end        context.CancelFunc
	news       *mailbox
	subscriber *subscriber

	mu        sync.Mutex
	caller    Caller
	busy      int
	idleSince time.Time
	reaper    *time.Timer
	calls     map[string]context.CancelCauseFunc // by the client's id
	asks      map[string]chan *message           // by our id
	lastAsk   int64
	streams   int
	endStream context.CancelFunc
}

func (s *session) post(w http.ResponseWriter, r *http.Request, m *message) {
	if !m.isRequest() {
		s.accept(m)
		w.WriteHeader(http.StatusAccepted)
		return
	}
	x := newExchange(w, r)
	x.finish(http.StatusOK, s.respond(r, x, m))
}

// accept takes a response or a notification. Other notifications than these
// concern the client's own session, of which a shared server knows nothing.
func (s *session) accept(m *message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer := s.asks[string(m.id)]; answer != nil {
		delete(s.asks, string(m.id))
		answer <- m
	} else if cancel := s.calls[string(m.params.Get("requestId"))]; cancel != nil && m.method == noteCancelled {
		cancel(errCancelled)
	}
}

// respond returns the encoded response, or nil if the client cancelled the request.
func (s *session) respond(r *http.Request, x *exchange, m *message) []byte {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(r.Context()))
	defer cancel(nil)
	defer context.AfterFunc(r.Context(), func() {
		time.AfterFunc(abandonAfter, func() { cancel(errAbandoned) })
	})()

	id := string(m.id)
	s.mu.Lock()
	caller := s.caller
	// A client that reuses an id still gets each answer, but can cancel only the first.
	for s.calls[id] != nil {
		id += " " + string(number(int64(len(s.calls))))
	}
	s.calls[id] = cancel
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.calls, id)
		s.mu.Unlock()
	}()
	if s.open.Err() != nil {
		cancel(errSessionEnded)
	}

	result, err := s.answer(ctx, &Request{Method: m.method, Params: m.params, Caller: caller, Peer: &sessionPeer{s, x, caller}})
	if err != nil && errors.Is(context.Cause(ctx), errCancelled) {
		return nil
	}
	return response(m.id, result, err).encode()
}

func (s *session) answer(ctx context.Context, req *Request) (json.RawMessage, error) {
	switch req.Method {
	case Ping:
		return emptyObject, nil
	case methodInitialize, methodDiscover, methodListen:
		return nil, Errorf(CodeMethodNotFound, "%s has no place within a session", req.Method)
	case methodSubscribe, methodUnsubscribe:
		return emptyObject, s.subscriber.serve(ctx, req.Method, req.Params)
	case SetLevel:
		if req.Caller.LogLevel = req.Params.Text("level"); severity(req.Caller.LogLevel) < 0 {
			return nil, Errorf(CodeInvalidParams, "level must be one of %v", logLevels)
		}
		s.mu.Lock()
		s.caller.LogLevel = req.Caller.LogLevel
		s.mu.Unlock()
		_, _ = s.handler.call(ctx, req) // The level goes with every later call too.
		return emptyObject, nil
	}
	return s.handler.callToCompletion(ctx, req)
}

// deliver keeps news of a change for a stream that opens later, and nothing else.
func (s *session) deliver(n Notification) {
	s.mu.Lock()
	streaming, level := s.streams > 0, s.caller.LogLevel
	s.mu.Unlock()
	if other := (Filter{Other: true}).passes(n); !other || streaming && loudEnough(n, level) {
		s.news.post(n)
	}
}

// stream serves the session's own event stream. A new one replaces the last,
// which the client may have lost without our noticing.
func (s *session) stream(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(s.open)
	defer cancel()
	s.mu.Lock()
	if s.endStream != nil {
		s.endStream()
	}
	s.endStream = cancel
	s.streams++
	s.mu.Unlock()

	x := newExchange(w, r)
	x.canStream = true
	if x.event(nil) == nil {
		x.pump(r, ctx, s.news, func(*message) {})
	}
	x.finish(http.StatusOK, nil)
	s.mu.Lock()
	s.streams--
	s.mu.Unlock()
}

func loudEnough(n Notification, level string) bool {
	return n.Method != noteLog || severity(n.Params.Text("level")) >= severity(level)
}
