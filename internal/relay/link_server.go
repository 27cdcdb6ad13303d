package relay

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"time"
)

const linkDrainTimeout = time.Second

// ServeLink serves a backend to the Dial of other relays. It checks no token.
// A link lasts until either side closes it or the request's context ends.
func ServeLink(backend Backend) http.Handler {
	return Guard(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != linkProtocol {
			w.Header().Set("Upgrade", linkProtocol)
			http.Error(w, "this path is for a gateway; MCP clients use /mcp", http.StatusUpgradeRequired)
			return
		}
		socket, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = socket.SetDeadline(time.Time{})
		_, _ = io.WriteString(socket, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+linkProtocol+"\r\n\r\n")
		early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
		l := &servedLink{
			conn:    newConn(linkStream(io.MultiReader(early, socket), socket), UpstreamOptions{}),
			backend: backend, name: rand.Text(), news: newMailbox(),
		}
		l.subscriber = newSubscriber(backend, l.news, 0)
		l.conn.receive, l.conn.onLink = l.receive, true
		l.run(r.Context())
	})
}

// servedLink is the side of a link that takes the calls.
type servedLink struct {
	conn       *Conn
	backend    Backend
	name       string // keeps the callers of different links apart
	news       *mailbox
	subscriber *subscriber
}

func (l *servedLink) run(ctx context.Context) {
	defer l.subscriber.close()
	defer l.conn.Close()
	stop, err := l.backend.Listen(ctx, Filter{Tools: true, Prompts: true, Resources: true, Other: true}, l.news.post)
	if err != nil {
		return
	}
	defer stop()
	go l.conn.read()
	for {
		select {
		case <-l.news.ready:
			for _, m := range l.news.take() {
				_ = l.conn.send(ctx, m)
			}
		case <-l.conn.Done():
			return
		case <-ctx.Done():
			l.drain(context.WithoutCancel(ctx))
			return
		}
	}
}

// drain sees to it that the answers to the last calls arrive. The other side
// reads in order, so it has them all once it has answered a request of ours.
func (l *servedLink) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, linkDrainTimeout)
	defer cancel()
	for last := false; !last && ctx.Err() == nil && l.conn.Err() == nil; {
		last = l.conn.idle()
		_, _ = l.conn.request(ctx, Ping, nil)
	}
}

func (l *servedLink) receive(m *message) {
	if m.isRequest() {
		l.conn.serve(l.conn.ctx, m, func(ctx context.Context) (json.RawMessage, error) { return l.answer(ctx, m) })
	}
}

func (l *servedLink) answer(ctx context.Context, m *message) (json.RawMessage, error) {
	if caller := m.extra.Object(linkCaller); caller != nil {
		req := &Request{Method: m.method, Params: m.params, Caller: decodeCaller(caller)}
		if req.Caller.ID != "" {
			req.Caller.ID = l.name + req.Caller.ID
		}
		if req.Caller.Version != "" {
			req.Peer = &linkPeer{l.conn, m.id, l.news}
		}
		return l.backend.Call(ctx, req)
	}
	switch m.method {
	case Ping:
		return emptyObject, nil
	case methodDiscover:
		description, err := l.backend.Describe(ctx)
		if err != nil {
			return nil, err
		}
		return json.Marshal(description)
	case methodSubscribe, methodUnsubscribe:
		return emptyObject, l.subscriber.serve(ctx, m.method, m.params)
	}
	return nil, Errorf(CodeMethodNotFound, "a link has no method %q", m.method)
}

// linkPeer reaches the caller of one call at the other end of a link.
type linkPeer struct {
	conn *Conn
	call json.RawMessage
	news *mailbox
}

func (p *linkPeer) afterwards() *mailbox { return p.news }

func (p *linkPeer) Notify(n Notification) {
	m := notification(n)
	m.extra = m.extra.With(linkCall, p.call)
	_ = p.conn.send(p.conn.ctx, m)
}

func (p *linkPeer) Ask(ctx context.Context, method string, params Object) (json.RawMessage, error) {
	call := &call{req: &Request{Method: method, Params: params}}
	m := p.conn.open(call)
	m.extra = m.extra.With(linkCall, p.call)
	return p.conn.await(ctx, call, m)
}
