package relay

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"
)

// cancelLinger is how long a cancelled call still counts as running.
const cancelLinger = 3 * time.Second

// server is the client side of a connection to an MCP server, shared by all callers.
type server struct {
	conn     *Conn
	upstream *Upstream

	description Description
	version     string // as negotiated by initialize
	stateless   atomic.Bool
	settled     sync.Once

	levelMu sync.Mutex
	level   string

	subscriptions subscriptions
}

func (s *server) call(ctx context.Context, req *Request) (json.RawMessage, error) {
	if req.Caller.Version != "" && !IsList(req.Method) {
		s.settled.Do(func() { s.settle(req.Caller) })
	}
	stateless := s.stateless.Load()
	switch {
	case req.Method == Ping && stateless:
		_, err := s.conn.request(ctx, methodDiscover, statelessParams(nil, Caller{}))
		return emptyObject, err
	case !stateless && req.Caller.LogLevel != "":
		s.lowerLevel(ctx, req.Caller.LogLevel)
	}
	if req.Method == SetLevel {
		return emptyObject, nil
	}

	call := &call{req: req}
	if targetKey(req.Method) != "" {
		call.linger = cancelLinger
	}
	meta := req.Params.Object(keyMeta)
	if meta.Has(keyProgressToken) {
		call.token = meta.Get(keyProgressToken)
	}
	m := s.conn.open(call)
	if call.token != nil {
		meta = meta.With(keyProgressToken, m.id)
		m.params = m.params.replaceMeta(meta)
	}
	switch callerStateless := meta.Has(keyVersion); {
	case stateless && !callerStateless:
		m.params = statelessParams(m.params, req.Caller)
	case !stateless && callerStateless:
		m.params = m.params.replaceMeta(meta.Without(keyVersion, keyClientInfo, keyCapabilities, keyLogLevel))
	}
	return s.conn.await(ctx, call, m)
}

// statelessParams adds what a session would have told the server.
func statelessParams(params Object, caller Caller) Object {
	if caller.Capabilities == nil {
		caller.Capabilities = emptyObject
	}
	if caller.Info == nil {
		caller.Info = ownInfo
	}
	meta := params.Object(keyMeta).
		With(keyVersion, Quote(LatestStateless)).
		With(keyClientInfo, caller.Info).
		With(keyCapabilities, caller.Capabilities)
	if caller.LogLevel != "" {
		meta = meta.With(keyLogLevel, Quote(caller.LogLevel))
	}
	return params.replaceMeta(meta)
}

// lowerLevel makes the server log enough for its most curious caller. Each
// caller's own level is applied on the way out.
func (s *server) lowerLevel(ctx context.Context, level string) {
	// Anything higher would silence what the server logs by default for callers without a level.
	if severity(level) > severity("info") {
		level = "info"
	}
	s.levelMu.Lock()
	defer s.levelMu.Unlock()
	if s.level != "" && severity(s.level) <= severity(level) || !s.description.Offers("logging") {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	s.level = level
	if _, err := s.conn.request(ctx, SetLevel, Object{}.With("level", Quote(level))); err != nil {
		s.conn.log.Warn("the server did not take the log level", "error", s.conn.mask(err.Error()))
	}
}

// receive routes what the server sends of its own accord.
func (s *server) receive(m *message) {
	if m.isRequest() {
		s.receiveRequest(m)
		return
	}
	switch m.method {
	case noteProgress:
		if call := s.conn.find(m.params.Get(keyProgressToken)); call != nil && call.token != nil {
			m.params = m.params.With(keyProgressToken, call.token)
			s.conn.forward(call, m)
		}
	case noteAcknowledged:
		if call := s.conn.find(m.params.Object(keyMeta).Get(keySubscription)); call != nil && call.req.Method == methodListen {
			s.conn.forward(call, m)
		}
	case noteTaskStatus, noteElicitationComplete:
		// A task's first news may come ahead of the result that names it.
		call, _ := s.conn.soleCaller()
		if !s.conn.tellOwner(m) && call != nil && call.req.Params.Has("task") && s.conn.lastAbandoned(call).IsZero() {
			s.conn.forward(call, m)
		}
	case ToolsChanged, PromptsChanged, ResourcesChanged, ResourceUpdated:
		if m.params.Object(keyMeta).Has(keySubscription) {
			m.params = m.params.withMeta(keySubscription, nil)
		}
		s.upstream.hub.Publish(Notification{m.method, m.params})
	default:
		switch call, several := s.conn.soleCaller(); {
		case several || time.Since(s.conn.lastAbandoned(call)) < windDown:
			s.conn.log.Info("a message fits the calls of several agents, and went to none", "method", s.conn.mask(m.method))
		case call != nil:
			s.conn.forward(call, m)
		default:
			s.upstream.hub.Publish(Notification{m.method, m.params})
		}
	}
}

func (s *server) receiveRequest(m *message) {
	if m.method == Ping {
		s.conn.serve(s.conn.ctx, m, func(context.Context) (json.RawMessage, error) { return emptyObject, nil })
		return
	}
	refuse := func(why string) { s.conn.refuse(m, Errorf(CodeInternal, "%s: %s", m.method, why)) }
	switch call, several := s.conn.soleCaller(); {
	case several:
		refuse("several agents have calls in progress, so there is no telling which to ask")
	case call == nil:
		refuse("no agent has a call in progress, so there is nobody to ask")
	case s.conn.forAnothersTask(m, call):
		refuse("the agent that began the task has no call in progress")
	case !s.conn.lastAbandoned(call).IsZero():
		refuse("another agent's cancelled call may still be running, so there is no telling which to ask; try again later")
		s.conn.renew(call)
	default:
		s.conn.forward(call, m)
	}
}
