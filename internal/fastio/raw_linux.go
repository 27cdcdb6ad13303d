package fastio

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readRaw waits for data. After a deadline or a Close it returns nothing, and the ordinary Read words the error.
func readRaw(raw syscall.RawConn, p []byte) (int, error) {
	var n uintptr
	errno := unix.EAGAIN
	_ = raw.Read(func(fd uintptr) bool {
		n, _, errno = unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		return errno != unix.EAGAIN
	})
	switch {
	case errno == unix.EAGAIN, errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

// writeRaw waits only where Go's poller can. It stops at any error, and at a full pipe that would block, such as
// standard error.
func writeRaw(raw syscall.RawConn, p []byte) (written int) {
	const currentOffset = ^uintptr(0)
	_ = raw.Write(func(fd uintptr) bool {
		for written < len(p) {
			vector := unix.Iovec{Base: &p[written]}
			vector.SetLen(len(p) - written)
			n, _, errno := unix.RawSyscall6(unix.SYS_PWRITEV2, fd, uintptr(unsafe.Pointer(&vector)), 1, currentOffset, currentOffset, unix.RWF_NOWAIT)
			if errno != 0 || n == 0 {
				return errno != unix.EAGAIN
			}
			written += int(n)
		}
		return true
	})
	return written
}
