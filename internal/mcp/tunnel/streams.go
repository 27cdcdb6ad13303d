package tunnel

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/hashicorp/yamux"

	"github.com/plugdock/plugdock/internal/fastio"
)

// streamsSubprotocol carries a version for the same reason as subprotocol.
const streamsSubprotocol = "plugdock-streams.v1"

// Streams is one WebSocket between a sidecar and a gateway, in which either side can open connections. It is how a
// gateway reaches the bridges in an agent's pod, and how all requests about them reach that one replica.
// It is a net.Listener for the connections that the other side opens.
type Streams struct{ session *yamux.Session }

func streamsConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = heartbeatInterval, lostBeats*heartbeatInterval
	config.AcceptBacklog, config.StreamCloseTimeout, config.LogOutput = 32, writeTimeout, io.Discard
	return config
}

// DialStreams connects to a gateway's AcceptStreams.
func DialStreams(ctx context.Context, options ClientOptions) (*Streams, error) {
	options.URL.Scheme = strings.Replace(options.URL.Scheme, "http", "ws", 1)
	socket, err := options.dialSocket(ctx, streamsSubprotocol)
	if err != nil {
		return nil, err
	}
	session, err := yamux.Client(socket, streamsConfig())
	return &Streams{session}, err
}

// AcceptStreams takes over a request's connection. If it cannot, it has answered the request.
func AcceptStreams(w http.ResponseWriter, r *http.Request) (*Streams, error) {
	upgrader := websocket.Upgrader{Subprotocols: []string{streamsSubprotocol}, WriteBufferSize: writeBufferSize, WriteBufferPool: &writeBuffers}
	upgraded, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return nil, err
	}
	session, err := yamux.Server(newSocket(upgraded), streamsConfig())
	return &Streams{session}, err
}

// Open makes a connection to the other side. It fails once that has called Refuse, or is gone.
func (s *Streams) Open() (net.Conn, error) { return asConn(s.session.OpenStream()) }

// Accept implements net.Listener.
func (s *Streams) Accept() (net.Conn, error) { return asConn(s.session.AcceptStream()) }

// Addr implements net.Listener.
func (s *Streams) Addr() net.Addr { return s.session.Addr() }

// Refuse tells the other side to open no more connections here. Those that are open go on.
func (s *Streams) Refuse() { _ = s.session.GoAway() }

// Close ends every connection.
func (s *Streams) Close() error { return s.session.Close() }

// Done is closed once every connection has ended for good.
func (s *Streams) Done() <-chan struct{} { return s.session.CloseChan() }

func asConn(stream *yamux.Stream, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return fastio.Conn(streamConn{stream}), nil
}

// streamConn closes as a net.Conn does. A stream alone would go on reading until the other side closes too.
type streamConn struct{ *yamux.Stream }

func (c streamConn) Close() error {
	_ = c.SetDeadline(time.Now())
	return c.Stream.Close()
}
