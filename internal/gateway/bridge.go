package gateway

import (
	"context"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/relay"
)

const (
	// A Service drops packets for a moment after its pod is replaced, and a new attempt beats waiting on the old one.
	bridgeDialTimeout = 3 * time.Second
	bridgeRetry       = 200 * time.Millisecond
	// bridgeSlowRetry takes over for a bridge that has been away for bridgeSlowAfter.
	bridgeSlowRetry = 2 * time.Second
	bridgeSlowAfter = time.Minute
	listRetry       = 5 * time.Second
)

// followBridge stays connected to a stdio server's bridge until ctx ends.
func (s *server) followBridge(ctx context.Context, route catalog.Server) {
	lastSeen := time.Now()
	for {
		link := bridgeLink{server: s, route: route}
		err := link.run(ctx)
		if link.seen {
			lastSeen = time.Now()
			s.log.Debug("lost a bridge", "error", err)
		}
		delay := bridgeRetry
		if time.Since(lastSeen) > bridgeSlowAfter {
			delay = bridgeSlowRetry
		}
		if isTooLarge(err) {
			s.refuse(ctx, err)
			delay = tooLargePause
		} else {
			// Not the error's text: its port numbers would make each attempt a new status.
			s.away(ctx, reasonUnreachable, "the plugin's pod does not answer")
		}
		if !pause.For(ctx, delay) {
			return
		}
	}
}

// bridgeLink is two connections to one bridge process: its reports, which say why a server is down, and its calls.
// They end together, so the instance that the gateway reports is the one that it calls.
type bridgeLink struct {
	*server
	route  catalog.Server
	conn   *relay.Conn
	seen   bool
	listed time.Time
}

func (l *bridgeLink) run(parent context.Context) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	reports := make(chan health.Server, 1)
	l.gateway.workers.Go(func() {
		cancel(health.Watch(ctx, l.route.URL, l.route.BridgeToken, func(report health.Report) {
			select {
			case <-reports:
			default:
			}
			if len(report.Servers) > 0 {
				reports <- report.Servers[0]
			}
		}))
	})

	var status health.Server
	var lost <-chan struct{}
	var retry <-chan time.Time
	for {
		select {
		case status = <-reports:
			l.seen = true
		case <-l.stale:
			// A server may announce changes without pause.
			pause.For(ctx, time.Until(l.listed.Add(checkPause)))
		case <-retry:
		case <-lost:
			return l.conn.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if !status.Ready {
			if l.seen {
				l.away(ctx, status.Reason, status.Message)
			}
			continue
		}
		if l.conn == nil {
			if err := l.dial(ctx); err != nil {
				return err
			}
			lost = l.conn.Done()
		}
		l.listed = time.Now()
		switch err := l.list(ctx, status.Instance); {
		case isTooLarge(err):
			retry = time.After(tooLargePause)
			l.refuse(ctx, err)
		case err != nil && !closed(lost):
			retry = time.After(listRetry)
			// A server that is merely busy keeps the lists that it had.
			if !l.state.Load().ready {
				l.away(ctx, reasonListFailed, relay.ListTools+": "+withoutItsWords(err))
			}
		}
	}
}

// dial opens the connection for calls, which lasts as long as ctx.
func (l *bridgeLink) dial(ctx context.Context) error {
	dialCtx, cancel := l.strictly(ctx, bridgeDialTimeout)
	defer cancel()
	conn, err := l.upstream.Dial(dialCtx, l.route.URL, l.route.BridgeToken)
	if err != nil {
		return err
	}
	l.conn = conn
	context.AfterFunc(ctx, func() { conn.Close() })
	return nil
}
