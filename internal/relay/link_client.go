package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
)

const (
	linkPingInterval = 5 * time.Second
	linkPingTimeout  = 15 * time.Second
)

// linkTransport uses no proxy and follows no redirect, so a token goes only where it was sent.
var linkTransport = &http.Transport{DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext}

// link is the side of a link that makes the calls.
type link struct {
	conn     *Conn
	upstream *Upstream
}

// Dial connects to the ServeLink of another relay, and sends calls there from
// then on. It returns when that relay can describe its backend; ctx bounds only that.
func (u *Upstream) Dial(ctx context.Context, baseURL, token string) (*Conn, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(baseURL, "/")+LinkPath, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", linkProtocol)
	answer, err := linkTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	upgraded, ok := answer.Body.(io.ReadWriteCloser)
	if answer.StatusCode != http.StatusSwitchingProtocols || !ok {
		_ = answer.Body.Close()
		return nil, fmt.Errorf("the bridge answered with HTTP status %d", answer.StatusCode)
	}

	if u.options.WrapLink != nil {
		answer.Body = u.options.WrapLink(upgraded)
	}
	l := &link{newConn(linkStream(answer.Body, upgraded), u.options), u}
	l.conn.receive, l.conn.onLink = l.receive, true
	go l.conn.read()
	go l.keepAlive()
	var description Description
	raw, err := l.conn.request(ctx, methodDiscover, nil)
	if err == nil {
		err = json.Unmarshal(raw, &description)
	}
	if err != nil {
		l.conn.Close()
		return nil, err
	}
	u.adopt(ctx, &connection{l, l.conn}, description)
	return l.conn, nil
}

func (l *link) call(ctx context.Context, req *Request) (json.RawMessage, error) {
	call := &call{req: req}
	m := l.conn.open(call)
	m.extra = m.extra.With(linkCaller, req.Caller.encode())
	return l.conn.await(ctx, call, m)
}

func (l *link) subscribe(ctx context.Context, uri string) error {
	_, err := l.conn.request(ctx, methodSubscribe, uriParams(uri))
	return err
}

func (l *link) unsubscribe(ctx context.Context, uri string) {
	_, _ = l.conn.request(ctx, methodUnsubscribe, uriParams(uri))
}

func (l *link) receive(m *message) {
	if id := m.extra.Get(linkCall); id != nil || m.isRequest() {
		l.conn.forward(l.conn.find(id), m)
		return
	}
	if m.method == noteTaskStatus || m.method == noteElicitationComplete {
		l.conn.tellOwner(m)
		return
	}
	l.upstream.hub.Publish(Notification{m.method, m.params})
}

// keepAlive notices a pod that vanished without closing its connections.
func (l *link) keepAlive() {
	for pause.For(l.conn.ctx, linkPingInterval) {
		ctx, cancel := context.WithTimeout(l.conn.ctx, linkPingTimeout)
		_, _ = l.conn.request(ctx, Ping, nil)
		if ctx.Err() != nil {
			l.conn.Fail(fmt.Errorf("the bridge gave no answer for %s", linkPingTimeout))
		}
		cancel()
	}
}
