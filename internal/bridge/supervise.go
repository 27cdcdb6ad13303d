package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/relay"
)

const (
	firstBackoff = 100 * time.Millisecond
	// Calls wait for a server that has been ready, so its pause stays shorter.
	maxCrashBackoff, maxStartBackoff = 5 * time.Second, 30 * time.Second
	// stableAfter is how long a server must have run for the pause to start afresh.
	stableAfter = time.Minute

	maxStartTimeout = 16 * time.Minute
)

// supervise keeps the server running until ctx ends, and then stops it.
func (b *Bridge) supervise(ctx context.Context) {
	backoff, startTimeout := firstBackoff, b.options.Timing.Start
	for ctx.Err() == nil {
		var readyAt time.Time
		p, problem := b.launch()
		if problem == nil {
			var conn *relay.Conn
			if conn, problem = b.connect(ctx, p, startTimeout); problem == nil {
				readyAt = time.Now()
				problem = b.attend(ctx, p, conn)
			}
		}

		wasReady := !readyAt.IsZero()
		if ctx.Err() != nil {
			b.drain()
		} else {
			switch {
			case wasReady && time.Since(readyAt) > stableAfter:
				backoff = firstBackoff
			case wasReady:
				backoff = min(backoff, maxCrashBackoff)
			case problem.reason == reasonStartTimeout:
				startTimeout = min(2*startTimeout, maxStartTimeout)
			}
			b.log.Warn("the server is down", "reason", problem.reason, "message", problem.message, "restartIn", backoff)
			// The failure stands until the server is ready again, so that status does not flap.
			b.publish(state{failure: problem, expected: wasReady || problem.reason == reasonStartTimeout})
		}
		if p != nil {
			p.stop()
		}
		pause.For(ctx, backoff)
		backoff = min(2*backoff, maxStartBackoff)
	}
	b.publish(stopping)
}

var stopping = state{failure: &failure{reasonStopping, "The server is stopping"}}

// drain turns new calls away, and gives those in flight their time.
func (b *Bridge) drain() {
	b.publish(stopping)
	if !closedWithin(b.gate.drain(), b.options.Grace) {
		b.log.Warn("stopping the server with calls in flight", "grace", b.options.Grace)
	}
}

// connect makes the server ready: it shakes hands and lists the tools.
func (b *Bridge) connect(ctx context.Context, p *process, timeout time.Duration) (*relay.Conn, *failure) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var tools toolTable
	step := "the handshake"
	conn, err := b.upstream.Connect(ctx, p)
	if err == nil {
		step = relay.ListTools
		tools, err = b.listTools(ctx)
	}
	if err == nil {
		b.log.Info("the server is ready", "pid", p.tree.pid, "tools", len(tools.byName))
		b.publish(state{tools: tools})
		return conn, nil
	}
	if ended := p.explain(err); ended != nil {
		return nil, ended
	}
	problem := failuref(reasonHandshakeFailed, "The server failed %s: %s", step, b.cause(err))
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		problem = failuref(reasonStartTimeout, "The server did not answer %s within %s, and is started again with more time", step, timeout)
	}
	return nil, problem.withStderr(p.stderr.tail())
}

// attend keeps a ready server's state current until the server fails or ctx ends.
func (b *Bridge) attend(ctx context.Context, p *process, conn *relay.Conn) *failure {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tools := b.state.Load().tools
	fresh := make(chan toolTable)
	go b.followTools(ctx, tools.version, fresh)

	dog := watchdog{upstream: b.upstream, conn: conn, process: p}
	ticker := time.NewTicker(b.options.Timing.Tick)
	defer ticker.Stop()
	var silent *failure
	for {
		select {
		case tools = <-fresh:
		case <-ticker.C:
			verdict := dog.tick(ctx)
			if verdict == errHung {
				conn.Fail(verdict)
				return verdict.withStderr(p.stderr.tail())
			}
			if verdict == silent {
				continue
			}
			silent = verdict
		case <-conn.Done():
			if errors.Is(conn.Err(), relay.ErrRenewed) {
				return failuref(reasonStarting, "The server is being restarted, because %s", relay.ErrRenewed)
			}
			return p.explain(conn.Err())
		case <-ctx.Done():
			return nil
		}
		b.publish(state{failure: silent, expected: true, tools: tools})
	}
}
