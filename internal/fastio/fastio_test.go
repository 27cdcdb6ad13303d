package fastio_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/test/must"
)

// eitherWay runs a test with and without unannounced system calls.
func eitherWay(t *testing.T, test func(*testing.T, Gomega)) {
	for _, bypass := range []bool{true, false} {
		fastio.BypassScheduler(bypass)
		t.Run(fmt.Sprint("bypass=", bypass), func(t *testing.T) { test(t, NewWithT(t)) })
	}
}

func connected(t *testing.T) (client *net.TCPConn, server net.Conn) {
	listener := must.Get(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	client = must.Get(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
	server = must.Get(fastio.Listener(listener).Accept())
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func TestBytesArriveInOrder(t *testing.T) {
	want := make([]byte, 12<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	send := func(to io.Closer, writeBatch func([][]byte) error) {
		defer to.Close()
		random := rand.New(rand.NewPCG(1, 2))
		for rest := want; len(rest) > 0; {
			size := min(len(rest), 1+random.IntN(1<<random.IntN(22)))
			must.Do(writeBatch(slices.Collect(slices.Chunk(rest[:size], 1+size/(1+random.IntN(40))))))
			rest = rest[size:]
		}
	}
	eitherWay(t, func(t *testing.T, g Gomega) {
		client, server := connected(t)
		go send(server, func(blocks [][]byte) error { return fastio.WriteBlocks(server, blocks, server.Write) })
		g.Expect(bytes.Equal(must.Get(io.ReadAll(fastio.Conn(client))), want)).To(BeTrue(), "through a socket")

		for _, blocking := range []bool{false, true} {
			r, w, err := os.Pipe()
			must.Do(err)
			t.Cleanup(func() { _ = r.Close() })
			if blocking { // As standard error is.
				polled := w
				w = os.NewFile(uintptr(must.Get(syscall.Dup(int(polled.Fd())))), "")
				must.Do(polled.Close())
			}
			pipe := fastio.NewPipe(w)
			go send(pipe, func(blocks [][]byte) error { return pipe.WriteBatch(blocks, 0) })
			g.Expect(bytes.Equal(must.Get(io.ReadAll(fastio.NewPipe(r))), want)).To(BeTrue(), "through a pipe, blocking: %t", blocking)
		}
	})
}

type writeCounter struct {
	net.Conn
	sizes []int
}

func (c *writeCounter) Write(p []byte) (int, error) {
	c.sizes = append(c.sizes, len(p))
	return len(p), nil
}

type layer struct{ net.Conn }

func (l layer) NetConn() net.Conn { return l.Conn }

func TestBlocksAreGatheredBeneathOtherLayers(t *testing.T) {
	counter := &writeCounter{}
	conn := layer{layer{fastio.Conn(counter)}}
	must.Do(fastio.WriteBlocks(conn, slices.Repeat([][]byte{make([]byte, 16<<10)}, 20), conn.Write))
	must.Get(conn.Write([]byte("x")))
	NewWithT(t).Expect(counter.sizes).To(Equal([]int{256 << 10, 64 << 10, 1}))
}

func TestErrorsAreThoseOfAConnection(t *testing.T) {
	eitherWay(t, func(t *testing.T, g Gomega) {
		client, server := connected(t)
		must.Do(server.SetDeadline(time.Now().Add(20 * time.Millisecond)))
		g.Expect(server.Read(make([]byte, 1))).Error().To(MatchError(os.ErrDeadlineExceeded))
		_, err := server.Write([]byte("x"))
		g.Expect(err).To(MatchError(os.ErrDeadlineExceeded))

		must.Do(server.SetDeadline(time.Time{}))
		must.Do(client.SetLinger(0))
		must.Do(client.Close())
		g.Expect(server.Read(make([]byte, 1))).Error().To(MatchError(syscall.ECONNRESET))

		_, server = connected(t)
		time.AfterFunc(20*time.Millisecond, func() { _ = server.Close() })
		g.Expect(server.Read(make([]byte, 1))).Error().To(MatchError(net.ErrClosed))
	})
}

func TestAFileThatIsNoPipeIsWrittenToo(t *testing.T) {
	eitherWay(t, func(t *testing.T, g Gomega) {
		file := must.Get(os.CreateTemp(t.TempDir(), ""))
		defer file.Close()
		for _, line := range []string{"one\n", "two\n"} {
			must.Get(fastio.NewPipe(file).Write([]byte(line)))
		}
		g.Expect(os.ReadFile(file.Name())).To(BeEquivalentTo("one\ntwo\n"))
	})
}
