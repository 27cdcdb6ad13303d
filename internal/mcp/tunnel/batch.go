package tunnel

import (
	"io"
	"net"

	"github.com/plugdock/plugdock/internal/fastio"
)

// batchWriter is the jsonrpc.BatchWriter of an upgraded connection.
type batchWriter struct {
	io.WriteCloser
	conn net.Conn
}

func (w batchWriter) WriteBatch(blocks [][]byte, _ int) error {
	return fastio.WriteBlocks(w.conn, blocks, w.Write)
}
