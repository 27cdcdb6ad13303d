package pki

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"time"
)

// recordHandshake is the first byte of every TLS connection, and of no HTTP request.
const recordHandshake = 0x16

// Listen takes TLS and plain HTTP on one port. It verifies a client's certificate if there is one, and handlers
// decide what each kind of request may do. With nil credentials it returns inner.
func Listen(inner net.Listener, credentials *Credentials) net.Listener {
	if credentials == nil {
		return inner
	}
	l := &listener{Listener: inner, accepted: make(chan accepted)}
	l.open, l.close = context.WithCancel(context.Background())
	l.config = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current, err := credentials.current()
		if err != nil {
			return nil, err
		}
		return &tls.Config{
			// Plugdock's own clients insist on 1.3, but Envoy by default offers a backend no more than 1.2.
			MinVersion:   tls.VersionTLS12,
			Certificates: current.own, ClientCAs: current.roots, ClientAuth: tls.VerifyClientCertIfGiven,
			SessionTicketsDisabled: true,
		}, nil
	}}
	go l.run()
	return l
}

type listener struct {
	net.Listener

	config   *tls.Config
	accepted chan accepted
	open     context.Context
	close    context.CancelFunc
}

type accepted struct {
	conn net.Conn
	err  error
}

// run reads each connection's first byte in a goroutine of its own, so that a silent client holds up no other.
func (l *listener) run() {
	for l.open.Err() == nil {
		if conn, err := l.Listener.Accept(); err != nil {
			l.deliver(accepted{err: err})
		} else {
			go l.classify(conn)
		}
	}
}

func (l *listener) classify(raw net.Conn) {
	stop := context.AfterFunc(l.open, func() { _ = raw.Close() })
	first := make([]byte, 1)
	_ = raw.SetReadDeadline(time.Now().Add(handshakeTimeout))
	_, err := io.ReadFull(raw, first)
	_ = raw.SetReadDeadline(time.Time{})
	var conn net.Conn = &peekedConn{Conn: raw, unread: first}
	if first[0] == recordHandshake {
		conn = tls.Server(conn, l.config)
	}
	if !stop() || err != nil || !l.deliver(accepted{conn: conn}) {
		_ = raw.Close()
	}
}

func (l *listener) deliver(next accepted) bool {
	select {
	case l.accepted <- next:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return l.Listener.Close()
}

// peekedConn gives back what was read of it.
type peekedConn struct {
	net.Conn

	unread []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// NetConn returns the connection beneath, as that of a tls.Conn does.
func (c *peekedConn) NetConn() net.Conn { return c.Conn }

// CloseWrite is how net/http gets a refusal to a client that is still sending.
func (c *peekedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
