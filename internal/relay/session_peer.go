package relay

import (
	"context"
	"encoding/json"
)

// sessionPeer reaches a client with a session, on the stream of its call.
type sessionPeer struct {
	session  *session
	exchange *exchange
	caller   Caller
}

func (p *sessionPeer) afterwards() *mailbox { return p.session.news }

func (p *sessionPeer) Notify(n Notification) {
	if loudEnough(n, p.caller.LogLevel) {
		_ = p.exchange.send(notification(n))
	}
}

func (p *sessionPeer) Ask(ctx context.Context, method string, params Object) (json.RawMessage, error) {
	if err := declared(Fields(p.caller.Capabilities), method, params); err != nil {
		return nil, err
	}
	s, answer := p.session, make(chan *message, 1)
	s.mu.Lock()
	s.lastAsk++
	id := number(s.lastAsk)
	s.asks[string(id)] = answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.asks, string(id))
		s.mu.Unlock()
	}()

	if err := p.exchange.send(&message{id: id, method: method, params: params}); err != nil {
		return nil, err
	}
	select {
	case m := <-answer:
		return m.outcome()
	case <-ctx.Done():
		withdrawn := &message{method: noteCancelled, params: Object{}.With("requestId", id)}
		if p.exchange.send(withdrawn) != nil {
			s.news.put(withdrawn)
		}
		return nil, context.Cause(ctx)
	}
}
