//go:build !linux

package fastio

import "syscall"

// Only Linux has system calls that go round the C library, so elsewhere the ordinary Read and Write do all.

func readRaw(syscall.RawConn, []byte) (int, error) { return 0, nil }

func writeRaw(syscall.RawConn, []byte) int { return 0 }
