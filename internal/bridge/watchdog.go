package bridge

import (
	"context"

	"github.com/plugdock/plugdock/internal/relay"
)

// Ticks of silence after which the watchdog acts. Ticks, unlike the clock,
// stand still while the whole container is frozen.
const (
	second = 2 // ticks

	pingAfter = 3
	// listAfter is for servers that leave a ping unanswered.
	listAfter       = 2 * second
	reportAfter     = 4 * second
	restartAfter    = 30 * second
	busyReportAfter = 120 * second
	busyLimit       = 900 * second
)

var (
	errSilent = &failure{reasonUnresponsive, "The server does not answer, and is restarted if it stays silent"}
	errHung   = &failure{reasonUnresponsive, "The server stopped answering, and is being restarted"}
)

// watchdog tells a hung server from an idle one by asking it, and from a busy
// one by its callers: many servers answer nothing while they work, so silence
// is excused as long as somebody waits for a call that may be the cause.
type watchdog struct {
	upstream *relay.Upstream
	conn     *relay.Conn
	process  *process

	heard             int64
	silent, unexcused int
	// excused watches the calls from before the silence became suspect. Later ones did not cause it.
	excused func() bool
	// endProbes withdraws the questions that are still open.
	endProbes []context.CancelFunc
}

// tick returns nil, errSilent or errHung.
func (w *watchdog) tick(ctx context.Context) *failure {
	if heard := w.process.heard.Load(); heard != w.heard {
		for _, end := range w.endProbes {
			end()
		}
		*w = watchdog{upstream: w.upstream, conn: w.conn, process: w.process, heard: heard}
		return nil
	}
	w.silent++
	switch w.silent {
	case pingAfter:
		w.probe(ctx, relay.Ping)
	case listAfter:
		w.excused = w.conn.InFlight()
		w.probe(ctx, relay.ListTools)
	}
	if w.silent > listAfter && !w.excused() {
		w.unexcused++
	}
	switch {
	case listAfter+w.unexcused >= restartAfter || w.silent >= busyLimit:
		return errHung
	case listAfter+w.unexcused >= reportAfter || w.silent >= busyReportAfter:
		return errSilent
	}
	return nil
}

// probe has no use for the answer: any message, an error too, is a sign of life.
func (w *watchdog) probe(ctx context.Context, method string) {
	ctx, cancel := context.WithCancel(ctx)
	w.endProbes = append(w.endProbes, cancel)
	upstream := w.upstream
	go func() { _, _ = upstream.Call(ctx, &relay.Request{Method: method}) }()
}
