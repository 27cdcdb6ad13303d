package tunnel

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
)

// A sidecar's tunnel is a WebSocket, because that passes the proxies in front of a gateway, and other upgrades do not.
const (
	// subprotocol carries a version because a sidecar lives as long as its pod, and so meets newer gateways.
	subprotocol = "plugdock-tunnel.v1"

	// fieldPath, in the envelope, names the MCP endpoint that a request is for.
	fieldPath = "path"
	// notificationDrain tells a sidecar to send its next calls through a new tunnel.
	notificationDrain = "tunnel/drain"

	// A gateway sends a heartbeat at each interval. After staleBeats of silence a tunnel gets no new call, and after
	// lostBeats the calls on it fail.
	heartbeatInterval     = time.Second
	staleBeats, lostBeats = 3, 10

	writeBufferSize = jsonrpc.BlockSize
	writeTimeout    = 30 * time.Second
	minWriteRate    = 128 << 10 // bytes per second
)

// writeBuffers are shared, so that an idle tunnel holds none.
var writeBuffers sync.Pool

// socket is a WebSocket as a stream of bytes. The bounds of its messages mean nothing.
type socket struct {
	conn    *websocket.Conn
	message io.Reader
	// silence counts the heartbeat intervals in which nothing has arrived.
	silence atomic.Int32
}

func newSocket(conn *websocket.Conn) *socket {
	s := &socket{conn: conn}
	conn.SetPongHandler(func(string) error {
		s.silence.Store(0)
		return nil
	})
	return s
}

func (s *socket) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if s.message == nil {
			if _, s.message, err = s.conn.NextReader(); err != nil {
				return 0, err
			}
		}
		if n, err = s.message.Read(p); errors.Is(err, io.EOF) {
			s.message, err = nil, nil
		}
	}
	s.silence.Store(0)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	return len(p), s.WriteBatch(slices.Collect(slices.Chunk(p, jsonrpc.BlockSize)), len(p))
}

// WriteBatch gives up on a reader that has stopped, but not on a slow one.
func (s *socket) WriteBatch(blocks [][]byte, size int) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout + time.Duration(size/minWriteRate)*time.Second))
	return fastio.WriteBlocks(s.conn.NetConn(), blocks, func(block []byte) (int, error) {
		return len(block), s.conn.WriteMessage(websocket.BinaryMessage, block)
	})
}

// heartbeat sends a pong that nobody asked for, which needs no answer.
func (s *socket) heartbeat() {
	_ = s.conn.WriteControl(websocket.PongMessage, nil, time.Now().Add(writeTimeout))
}

func (s *socket) Close() error { return s.conn.Close() }
