package tunnel

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/bearer"
	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/mcp/client"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/mux"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/pki"
)

const (
	pingInterval = 5 * time.Second
	pingTimeout  = 15 * time.Second
)

// httpTransport uses no proxy and follows no redirect, so a token goes only where it was sent.
var httpTransport = &http.Transport{DialContext: fastio.Dialer((&net.Dialer{Timeout: 2 * time.Second}).DialContext), IdleConnTimeout: time.Second}

// Dial connects to a bridge's Handler, and sends the client's calls there from then on. It returns when the bridge
// can describe its server; ctx bounds only that. If wrap is not nil, the tunnel is read through it until an error.
func Dial(ctx context.Context, c *client.Client, peer pki.Peer, baseURL, token string, wrap func(io.ReadCloser) io.ReadCloser) (*mux.Conn, error) {
	var socket net.Conn
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { socket = got.Conn }})
	request, err := http.NewRequestWithContext(traced, http.MethodGet, strings.TrimSuffix(baseURL, "/")+Path, nil)
	if err != nil {
		return nil, err
	}
	bearer.Set(request.Header, token)
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", upgradeProtocol)
	response, err := peer.Transport(httpTransport).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	upgraded, ok := response.Body.(io.ReadWriteCloser)
	if response.StatusCode != http.StatusSwitchingProtocols || !ok {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the bridge answered with HTTP status %d", response.StatusCode)
	}

	if wrap != nil {
		response.Body = wrap(upgraded)
	}
	options := c.Options()
	options.Tunnel = true
	conn := mux.NewConn(newStream(response.Body, batchWriter{upgraded, socket}, nil), options)
	go conn.ReadLoop(func(m *jsonrpc.Message) {
		switch id := m.Extra.Get(fieldCall); {
		case id != nil || m.IsRequest():
			conn.Forward(id, m)
		case !conn.NotifyOwner(m):
			c.Publish(m.Notification())
		}
	})
	go keepAlive(conn)
	var description protocol.Description
	raw, err := conn.Request(ctx, protocol.MethodDiscover, nil)
	if err == nil {
		err = json.Unmarshal(raw, &description)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	c.Attach(ctx, conn, description, func(ctx context.Context, req *protocol.Request) (json.RawMessage, error) {
		return roundTrip(ctx, conn, req, fieldCaller, encodeCaller(req.Caller, req.Client))
	})
	return conn, nil
}

// keepAlive notices a pod that vanished without closing its connections.
func keepAlive(conn *mux.Conn) {
	for pause.For(conn.Context(), pingInterval) {
		ctx, cancel := context.WithTimeout(conn.Context(), pingTimeout)
		_, _ = conn.Request(ctx, protocol.MethodPing, nil)
		if ctx.Err() != nil {
			conn.Fail(fmt.Errorf("the bridge gave no answer for %s", pingTimeout))
		}
		cancel()
	}
}
