package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
)

// maxServing bounds the requests of the other side that are in progress.
const maxServing = 4096

var errClosed = errors.New("the connection was closed")

// Conn is one JSON-RPC connection, on which either side may make requests.
type Conn struct {
	stream Stream
	log    *slog.Logger
	mask   func(string) string
	ctx    context.Context
	end    context.CancelCauseFunc

	// receive gets requests and notifications, in order. It must not block.
	receive func(*message)
	// onLink lets failures say that a call was not sent.
	onLink bool

	mu      sync.Mutex
	lastID  int64
	calls   map[int64]*call
	serving map[string]context.CancelFunc

	abandoned map[int64]abandoned
	renewing  atomic.Bool

	owners       map[owned]owner
	ownedInOrder []owned
}

func newConn(stream Stream, options UpstreamOptions) *Conn {
	c := &Conn{
		stream: stream, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), mask: options.Mask,
		calls: map[int64]*call{}, serving: map[string]context.CancelFunc{}, abandoned: map[int64]abandoned{}, owners: map[owned]owner{},
	}
	if c.mask == nil {
		c.mask = func(string) string { return "(left out)" }
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err says why the connection ended, and is nil until then.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Close ends the connection and fails the calls in flight.
func (c *Conn) Close() { c.Fail(errClosed) }

// Fail is Close with a cause, which the calls in flight report.
func (c *Conn) Fail(cause error) {
	c.end(cause)
	_ = c.stream.Close()
}

func (c *Conn) read() {
	for {
		raw, err := c.stream.Read()
		if failed, ok := errors.AsType[*CallError](err); ok {
			c.answer(&message{id: failed.ID, cause: failed.Err})
			continue
		}
		if err != nil {
			oversize, ok := errors.AsType[*oversizeError](err)
			if !ok {
				c.Fail(err)
				return
			}
			c.log.Warn("skipped a message", "error", err)
			c.refuse(oversize.envelope(), tooLarge("the server's message"))
			continue
		}
		raw = trim(raw)
		if batch, ok := splitBatch(raw); ok {
			for _, part := range batch {
				c.dispatch(part)
			}
		} else if len(raw) > 0 {
			c.dispatch(raw)
		}
	}
}

func (c *Conn) dispatch(raw []byte) {
	m, err := parse(raw)
	if err != nil {
		var text []byte
		text, m = cutTrailingMessage(raw)
		c.log.Warn("skipped output that is no MCP message", "text", c.mask(string(text[:min(len(text), lineBuffer)])))
	}
	switch {
	case m == nil:
		var o outline
		_, _ = o.Write(raw)
		c.refuse(o.envelope(), Errorf(CodeInternal, "the server's message is malformed: %s", err))
	case m.isResponse():
		c.answer(m)
	case m.method == noteCancelled:
		c.mu.Lock()
		cancel := c.serving[string(m.params.Get("requestId"))]
		c.mu.Unlock()
		if cancel != nil {
			cancel()
		}
	default:
		c.receive(m)
	}
}

// refuse fails whichever side waits because of a message that cannot be passed on.
func (c *Conn) refuse(m *message, err error) {
	switch {
	case m == nil:
	case m.isResponse():
		c.answer(response(m.id, nil, err))
	case m.isRequest():
		c.serve(c.ctx, m, func(context.Context) (json.RawMessage, error) { return nil, err })
	}
}

// serve answers a request of the other side in the background.
func (c *Conn) serve(ctx context.Context, m *message, answer func(context.Context) (json.RawMessage, error)) {
	ctx, cancel := context.WithCancel(ctx)
	id := string(m.id)
	c.mu.Lock()
	_, duplicate := c.serving[id]
	full := len(c.serving) >= maxServing
	if !full && !duplicate {
		c.serving[id] = cancel
	}
	c.mu.Unlock()
	if full || duplicate {
		cancel() // With ctx ended, the refusal is dropped rather than waited for.
		_ = c.send(ctx, response(m.id, nil, fmt.Errorf("the id is in use, or %d requests are in progress", maxServing)))
		return
	}
	go func() {
		defer cancel()
		result, err := answer(ctx)
		reply := response(m.id, result, err)
		if c.onLink && errors.Is(err, ErrNotSent) {
			reply.extra = reply.extra.With(linkUnsent, json.RawMessage("true"))
		}
		if err := c.send(c.ctx, reply); err != nil && c.ctx.Err() == nil {
			_ = c.send(c.ctx, response(m.id, nil, err))
		}
		c.mu.Lock()
		delete(c.serving, id)
		c.mu.Unlock()
	}()
}

func (c *Conn) send(ctx context.Context, m *message) error {
	return c.stream.Write(ctx, m.encode())
}

// idle reports whether every request of the other side has been answered.
func (c *Conn) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.serving) == 0
}
