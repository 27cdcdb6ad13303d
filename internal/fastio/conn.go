package fastio

import (
	"context"
	"net"
)

// conn belongs beneath TLS, which writes 16 KiB at a time.
type conn struct {
	net.Conn
	fast *descriptor
}

// Conn returns a connection whose writes WriteBlocks can gather.
func Conn(inner net.Conn) net.Conn { return &conn{inner, newDescriptor(inner)} }

func (c *conn) Read(p []byte) (int, error)  { return c.fast.Read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.fast.Write(p) }

// CloseWrite is how net/http gets a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// WriteBlocks calls write for each block, which must lead to c. If c is a Conn, or has one as its NetConn at some depth,
// that takes few system calls.
func WriteBlocks(c net.Conn, blocks [][]byte, write func([]byte) (int, error)) error {
	switch c := c.(type) {
	case *conn:
		return c.fast.writeBlocks(blocks, write)
	case interface{ NetConn() net.Conn }:
		return WriteBlocks(c.NetConn(), blocks, write)
	}
	return new(descriptor).writeBlocks(blocks, write)
}

// Listener makes a Conn of each connection that it accepts.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) { return wrap(l.Listener.Accept()) }

// DialFunc is the type of an http.Transport's dialers.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer makes a Conn of each connection that dial opens.
func Dialer(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return wrap(dial(ctx, network, address))
	}
}

func wrap(inner net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return Conn(inner), nil
}
