package relay

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"
)

// maxIntroduction bounds what a session keeps of its initialize request.
const maxIntroduction = 64 << 10

var errSessionEnded = errors.New("the session has ended")

func (h *Handler) initialize(w http.ResponseWriter, r *http.Request, m *message) {
	caller := Caller{
		ID:           rand.Text(),
		Version:      m.params.Text("protocolVersion"),
		Capabilities: m.params.Object("capabilities").JSON(),
	}
	if info := m.params.Object("clientInfo"); info != nil {
		caller.Info = info.JSON()
	}
	if caller.Version == "" || len(caller.Capabilities)+len(caller.Info) > maxIntroduction {
		refuse(w, http.StatusBadRequest, m.id, Errorf(CodeInvalidParams,
			"initialize needs a protocolVersion, and at most %d KiB of capabilities and clientInfo", maxIntroduction>>10))
		return
	}
	if Stateless(caller.Version) || !slices.Contains(versions, caller.Version) {
		caller.Version = LatestSession
	}
	description, err := h.describe(r.Context())
	if err != nil {
		refuse(w, http.StatusOK, m.id, err)
		return
	}
	id, err := h.startSession(r.Context(), caller)
	if err != nil {
		refuse(w, http.StatusServiceUnavailable, m.id, err)
		return
	}
	result := description.result().With("protocolVersion", Quote(caller.Version)).With("serverInfo", description.ServerInfo)
	w.Header().Set(headerSession, id)
	writeJSON(w, http.StatusOK, response(m.id, result.JSON(), nil).encode())
}

func (h *Handler) startSession(ctx context.Context, caller Caller) (string, error) {
	s := &session{
		handler: h, caller: caller, news: newMailbox(), idleSince: time.Now(),
		calls: map[string]context.CancelCauseFunc{}, asks: map[string]chan *message{},
	}
	s.subscriber = newSubscriber(h.backend, s.news, maxSubscriptions)
	stop, err := h.backend.Listen(ctx, Filter{Tools: true, Prompts: true, Resources: true, Other: true}, s.deliver)
	if err != nil {
		return "", err
	}
	id := rand.Text()
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.sessions) >= h.options.MaxSessions && !h.evict() {
		stop()
		return "", Errorf(CodeInternal, "all %d sessions are in use", h.options.MaxSessions)
	}
	s.open, s.end = context.WithCancel(h.open)
	s.mu.Lock()
	s.reaper = time.AfterFunc(h.options.IdleTimeout, s.reap)
	s.mu.Unlock()
	h.sessions[id] = s
	context.AfterFunc(s.open, func() {
		h.mu.Lock()
		delete(h.sessions, id)
		h.mu.Unlock()
		stop()
		s.release()
	})
	return id, nil
}

// evict ends the session that has been idle longest, if any is idle.
func (h *Handler) evict() bool {
	var (
		oldestID string
		oldest   time.Duration
	)
	for id, s := range h.sessions {
		if idle := s.idleFor(); idle > oldest {
			oldestID, oldest = id, idle
		}
	}
	if oldest > 0 {
		h.sessions[oldestID].end()
		delete(h.sessions, oldestID)
	}
	return oldest > 0
}

// enter returns the request's session, which is busy until leave is called.
// Otherwise it answers the request itself.
func (h *Handler) enter(w http.ResponseWriter, r *http.Request, requestID json.RawMessage) *session {
	id, version := r.Header.Get(headerSession), r.Header.Get(headerVersion)
	h.mu.Lock()
	s := h.sessions[id]
	h.mu.Unlock()
	switch {
	case id == "":
		refuse(w, http.StatusBadRequest, requestID, Errorf(CodeInvalidRequest, "the %s header is missing: send initialize first", headerSession))
	case s == nil || s.open.Err() != nil:
		// Plain text, because clients take a JSON-RPC error for the failure of one call.
		http.Error(w, "session not found: send initialize again", http.StatusNotFound)
	case version != "" && !slices.Contains(versions, version):
		refuse(w, http.StatusBadRequest, requestID, unsupportedVersion(version))
	default:
		s.mu.Lock()
		s.busy++
		s.mu.Unlock()
		return s
	}
	return nil
}

func (s *session) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	s.idleSince = time.Now()
}

func (s *session) idleFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy > 0 {
		return 0
	}
	return time.Since(s.idleSince)
}

func (s *session) reap() {
	left := s.handler.options.IdleTimeout - s.idleFor()
	if left <= 0 {
		s.end()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() == nil {
		s.reaper.Reset(left)
	}
}

// release frees what an ended session holds.
func (s *session) release() {
	s.mu.Lock()
	s.reaper.Stop()
	for _, cancel := range s.calls {
		cancel(errSessionEnded)
	}
	s.mu.Unlock()
	s.subscriber.close()
}
