package fastio

import (
	"io"
	"os"
)

// Pipe is one end of a pipe.
type Pipe struct {
	*descriptor
	io.Closer
}

// NewPipe takes any file for writing. One for reading must not block, as those of os.Pipe do not.
func NewPipe(file *os.File) Pipe { return Pipe{newDescriptor(file), file} }

// WriteBatch writes the blocks in few system calls.
func (p Pipe) WriteBatch(blocks [][]byte, _ int) error { return p.writeBlocks(blocks, p.Write) }
