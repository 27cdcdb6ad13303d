package relay

import (
	"context"
	"sync"
)

const maxSubscriptions = 1024

// subscriber holds the resource subscriptions of one session or link.
type subscriber struct {
	backend Backend
	news    *mailbox
	// limit is zero for a link, which subscribes for many sessions.
	limit int

	mu     sync.Mutex
	stops  map[string]func() // by URI
	closed bool
}

func newSubscriber(backend Backend, news *mailbox, limit int) *subscriber {
	return &subscriber{backend: backend, news: news, limit: limit, stops: map[string]func(){}}
}

// serve answers resources/subscribe and resources/unsubscribe.
func (s *subscriber) serve(ctx context.Context, method string, params Object) error {
	uri, wanted := params.Text("uri"), method == methodSubscribe
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stop := s.stops[uri]; {
	case uri == "":
		return Errorf(CodeInvalidParams, `"uri" must be a string`)
	case stop != nil && !wanted:
		stop()
		delete(s.stops, uri)
	case stop == nil && wanted && !s.closed:
		if s.limit > 0 && len(s.stops) >= s.limit {
			return Errorf(CodeInvalidParams, "a session holds at most %d subscriptions", s.limit)
		}
		stop, err := s.backend.Listen(ctx, Filter{URIs: []string{uri}}, s.news.post)
		if err != nil {
			return err
		}
		s.stops[uri] = stop
	}
	return nil
}

func (s *subscriber) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, stop := range s.stops {
		stop()
	}
	clear(s.stops)
}
