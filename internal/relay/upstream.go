package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const subscribeTimeout = 10 * time.Second

var errNotConnected = errors.New("the server is not connected")

// UpstreamOptions configures an Upstream.
type UpstreamOptions struct {
	// Log gets what was skipped.
	Log *slog.Logger
	// Mask makes a server's own text fit for the log. Without it that text is
	// left out, since it may quote a credential.
	Mask func(text string) string

	// WrapLink, if set, stands between a link and its reader, which reads until an error.
	WrapLink func(io.ReadCloser) io.ReadCloser
}

// Upstream is a Backend that outlives its connections. Listeners stay in place
// and are told that the lists changed. A call is sent at most once, and fails
// with ErrNotSent while there is no connection.
type Upstream struct {
	options      UpstreamOptions
	hub          Hub
	current      atomic.Pointer[connection]
	description  atomic.Pointer[Description]
	sessionsOnly atomic.Bool

	// mu is held while the other side is asked, so that it hears of each URI in order.
	mu          sync.Mutex
	subscribers map[string]int
}

// dialect is how to talk to what is at the other end: a server or a link.
type dialect interface {
	call(ctx context.Context, req *Request) (json.RawMessage, error)
	subscribe(ctx context.Context, uri string) error
	unsubscribe(ctx context.Context, uri string)
}

type connection struct {
	dialect
	conn *Conn
}

// NewUpstream returns an Upstream with no connection yet.
func NewUpstream(options UpstreamOptions) *Upstream {
	return &Upstream{options: options, subscribers: map[string]int{}}
}

// Connect shakes hands with the server on stream, and sends calls there from
// then on. ctx bounds only the handshake, whose failure closes the stream.
func (u *Upstream) Connect(ctx context.Context, stream Stream) (*Conn, error) {
	s := &server{conn: newConn(stream, u.options), upstream: u}
	s.subscriptions.uris = map[string]func(){}
	s.conn.receive = s.receive
	go s.conn.read()
	if err := s.shakeHands(ctx); err != nil {
		s.conn.Close()
		return nil, err
	}
	u.adopt(ctx, &connection{s, s.conn}, s.description)
	return s.conn, nil
}

func (u *Upstream) adopt(ctx context.Context, c *connection, description Description) {
	ctx, cancel := context.WithTimeout(ctx, subscribeTimeout)
	defer cancel()
	u.mu.Lock()
	defer u.mu.Unlock()
	for uri := range u.subscribers {
		if err := c.subscribe(ctx, uri); err != nil {
			c.conn.log.Warn("could not renew a resource subscription", "error", c.conn.mask(err.Error()))
		}
	}
	u.description.Store(&description)
	if u.current.Swap(c) == nil {
		return
	}
	u.announce()
	for uri := range u.subscribers {
		u.hub.Publish(Notification{ResourceUpdated, uriParams(uri)})
	}
}

// announce makes up for news that may have been missed.
func (u *Upstream) announce() {
	description := u.description.Load()
	for capability, method := range map[string]string{"tools": ToolsChanged, "prompts": PromptsChanged, "resources": ResourcesChanged} {
		if description.Offers(capability) {
			u.hub.Publish(Notification{Method: method})
		}
	}
}

// Describe returns what the server last said, whether or not it is connected now.
func (u *Upstream) Describe(context.Context) (Description, error) {
	if description := u.description.Load(); description != nil {
		return *description, nil
	}
	return Description{}, notSent(errNotConnected)
}

// Call implements Backend. It takes Ping for a server of any revision.
func (u *Upstream) Call(ctx context.Context, req *Request) (json.RawMessage, error) {
	c := u.current.Load()
	if c == nil {
		return nil, notSent(errNotConnected)
	}
	return c.call(ctx, req)
}

// Listen implements Backend. The server holds one subscription for each URI,
// however many listen to it.
func (u *Upstream) Listen(ctx context.Context, filter Filter, deliver func(Notification)) (func(), error) {
	stop := u.hub.Listen(filter, deliver)
	uris := slices.Clone(filter.URIs)
	for i, uri := range uris {
		if err := u.retain(ctx, uri); err != nil {
			stop()
			u.release(uris[:i])
			return nil, err
		}
	}
	return sync.OnceFunc(func() { stop(); u.release(uris) }), nil
}

func (u *Upstream) retain(ctx context.Context, uri string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.subscribers[uri] == 0 {
		c := u.current.Load()
		if c == nil {
			return notSent(errNotConnected)
		}
		ctx, cancel := context.WithTimeoutCause(ctx, subscribeTimeout, fmt.Errorf("%s got no answer in %s", methodSubscribe, subscribeTimeout))
		defer cancel()
		if err := c.subscribe(ctx, uri); err != nil {
			return err
		}
	}
	u.subscribers[uri]++
	return nil
}

// release works in the background, so that a dead server delays no one who leaves.
func (u *Upstream) release(uris []string) {
	if len(uris) == 0 {
		return
	}
	go func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), subscribeTimeout)
		defer cancel()
		for _, uri := range uris {
			if u.subscribers[uri]--; u.subscribers[uri] == 0 {
				delete(u.subscribers, uri)
				u.current.Load().unsubscribe(ctx, uri)
			}
		}
	}()
}
