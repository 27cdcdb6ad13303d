package relay

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
)

const maxListenPause = 30 * time.Second

// subscriptions is what one server has been asked to report.
type subscriptions struct {
	mu        sync.Mutex
	stopLists func()            // nil unless the server is stateless
	uris      map[string]func() // how to stop each; nil where resources/subscribe was used
}

func uriParams(uri string) Object { return Object{}.With("uri", Quote(uri)) }

func (s *server) subscribe(ctx context.Context, uri string) (err error) {
	s.subscriptions.mu.Lock()
	defer s.subscriptions.mu.Unlock()
	var stop func()
	if s.stateless.Load() {
		stop, err = s.listen(ctx, Filter{URIs: []string{uri}})
	} else {
		_, err = s.conn.request(ctx, methodSubscribe, uriParams(uri))
	}
	if err == nil {
		s.subscriptions.uris[uri] = stop
	}
	return err
}

func (s *server) unsubscribe(ctx context.Context, uri string) {
	s.subscriptions.mu.Lock()
	defer s.subscriptions.mu.Unlock()
	stop := s.subscriptions.uris[uri]
	delete(s.subscriptions.uris, uri)
	if stop == nil {
		_, _ = s.conn.request(ctx, methodUnsubscribe, uriParams(uri))
		return
	}
	stop()
	// A go-sdk server forgets every list subscription when any stream ends.
	if s.subscriptions.stopLists != nil {
		s.subscriptions.stopLists()
		s.listenToLists(ctx)
		s.upstream.announce()
	}
}

// goStateless changes over to requests that describe themselves, and to
// subscriptions/listen.
func (s *server) goStateless(ctx context.Context) {
	s.subscriptions.mu.Lock()
	defer s.subscriptions.mu.Unlock()
	s.stateless.Store(true)
	s.listenToLists(ctx)
	for uri := range s.subscriptions.uris {
		s.subscriptions.uris[uri], _ = s.listen(ctx, Filter{URIs: []string{uri}})
	}
}

func (s *server) listenToLists(ctx context.Context) {
	filter := Filter{Tools: true, Prompts: true, Resources: true}.offeredBy(s.description)
	if filter.Tools || filter.Prompts || filter.Resources {
		s.subscriptions.stopLists, _ = s.listen(ctx, filter)
	}
}

// offeredBy returns the part of a filter that a server can honour.
func (f Filter) offeredBy(d Description) Filter {
	capabilities := Fields(d.Capabilities)
	f.Tools = f.Tools && capabilities.Object("tools").True("listChanged")
	f.Prompts = f.Prompts && capabilities.Object("prompts").True("listChanged")
	f.Resources = f.Resources && capabilities.Object("resources").True("listChanged")
	if !capabilities.Object("resources").True("subscribe") {
		f.URIs = nil
	}
	return f
}

func (f Filter) encode() json.RawMessage {
	raw, _ := json.Marshal(f) // Strings and booleans always encode.
	return raw
}

// listen keeps a subscriptions/listen request open until stop is called. It
// returns once the server has acknowledged or refused it, or has had time to.
func (s *server) listen(ctx context.Context, filter Filter) (stop func(), err error) {
	first := make(acknowledgement, 1)
	req := &Request{Method: methodListen, Peer: first, Params: statelessParams(Object{}.With("notifications", filter.encode()), Caller{})}
	listening, cancel := context.WithCancel(s.conn.ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := time.Second; ; wait = min(2*wait, maxListenPause) {
			call := &call{req: req, linger: time.Second}
			_, err := s.conn.await(listening, call, s.conn.open(call))
			first.report(err)
			if !pause.For(listening, wait) {
				return
			}
		}
	}()
	stop = func() { cancel(); <-stopped }
	select {
	case err = <-first:
	case <-time.After(probeTimeout):
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// acknowledgement is the Peer of a listen request. It keeps the first outcome.
type acknowledgement chan error

func (a acknowledgement) report(err error) {
	select {
	case a <- err:
	default:
	}
}

func (a acknowledgement) Notify(Notification) { a.report(nil) }

func (acknowledgement) Ask(context.Context, string, Object) (json.RawMessage, error) {
	return nil, errors.ErrUnsupported
}
