// Package fastio reads and writes the sockets and pipes that calls pass through. Half of a relay's CPU goes to the kernel,
// and most of that to waking threads: the reader at the other end for each write, and Go's monitor for each system call
// after a pause. So writes are gathered, and a system call that cannot block is not announced to Go's scheduler.
package fastio

import (
	"io"
	"sync"
	"sync/atomic"
	"syscall"
)

const gatherSize = 256 << 10

var (
	freeBuffers = sync.Pool{New: func() any { return new([gatherSize]byte) }}
	unannounced atomic.Bool
)

// BypassScheduler turns unannounced system calls on or off. While they are on, Go's monitor may sleep until the next timer
// or other system call, and preempts nothing meanwhile. The race detector does not see the order that they make.
func BypassScheduler(on bool) { unannounced.Store(on) }

// descriptor is a socket or a pipe.
type descriptor struct {
	io.ReadWriter
	// raw is nil if there is no file descriptor.
	raw syscall.RawConn

	// more says that another write follows at once.
	more     atomic.Bool
	writing  sync.Mutex
	gathered []byte
}

func newDescriptor(stream io.ReadWriter) *descriptor {
	d := &descriptor{ReadWriter: stream}
	if conn, ok := stream.(syscall.Conn); ok {
		d.raw, _ = conn.SyscallConn() // One that is closed says so at its next use.
	}
	return d
}

func (d *descriptor) Read(p []byte) (int, error) {
	if d.raw != nil && len(p) > 0 && unannounced.Load() {
		if n, err := readRaw(d.raw, p); n > 0 || err != nil {
			return n, err
		}
	}
	return d.ReadWriter.Read(p)
}

func (d *descriptor) Write(p []byte) (int, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	more := d.more.Load()
	if d.gathered != nil && len(d.gathered)+len(p) > gatherSize {
		if err := d.flush(); err != nil {
			return 0, err
		}
	}
	if d.gathered == nil {
		if !more || len(p) > gatherSize {
			return d.write(p)
		}
		d.gathered = freeBuffers.Get().(*[gatherSize]byte)[:0]
	}
	if d.gathered = append(d.gathered, p...); !more {
		if err := d.flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (d *descriptor) flush() error {
	_, err := d.write(d.gathered)
	freeBuffers.Put((*[gatherSize]byte)(d.gathered[:gatherSize]))
	d.gathered = nil
	return err
}

// write leaves errors to the ordinary Write.
func (d *descriptor) write(p []byte) (n int, _ error) {
	if d.raw != nil && len(p) > 0 && unannounced.Load() {
		if n = writeRaw(d.raw, p); n == len(p) {
			return n, nil
		}
	}
	rest, err := d.ReadWriter.Write(p[n:])
	return n + rest, err
}

// writeBlocks gathers what write makes of each block. The last write sends it, and so runs under the locks and the
// deadline of the layers above.
func (d *descriptor) writeBlocks(blocks [][]byte, write func([]byte) (int, error)) error {
	defer d.more.Store(false)
	for i, block := range blocks {
		d.more.Store(i < len(blocks)-1)
		if _, err := write(block); err != nil {
			return err
		}
	}
	return nil
}
