// Package tuning sets the Go runtime up for a process that relays calls. Such a process does a few microseconds of work
// at a time, and with Go's defaults it spends a third of its CPU on waking threads and collecting a tiny heap.
package tuning

import (
	"context"
	"math"
	"runtime"
	"syscall"
	"time"

	"github.com/plugdock/plugdock/internal/fastio"
)

// loadInterval is how often FollowLoad decides.
const loadInterval = 250 * time.Millisecond

// heapFloor counts as live for the garbage collector. Nothing touches it, so it takes no memory itself.
var heapFloor []byte

// collectLess keeps Go from collecting after every few large messages. A higher GOGC would also multiply the heap of a
// large catalog.
func collectLess(bytes int) {
	heapFloor = make([]byte, bytes)
	discard(heapFloor)
}

// OneThread is for a process that serves one pod or one server, which one thread outruns.
func OneThread() {
	collectLess(8 << 20)
	setThreads(1)
}

// FollowLoad is for a process that many share. Until ctx ends, it runs on as many threads as its load needs, up to Go's
// own number.
func FollowLoad(ctx context.Context) {
	collectLess(16 << 20)
	most := runtime.GOMAXPROCS(0)
	ticker := time.NewTicker(loadInterval)
	defer ticker.Stop()
	for threads, used, since := most, cpuTime(), time.Now(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		nowUsed, now := cpuTime(), time.Now()
		if next := min(threadsFor(float64(nowUsed-used)/float64(now.Sub(since)), threads), most); next != threads {
			threads = next
			setThreads(threads)
		}
		used, since = nowUsed, now
	}
}

// threadsFor returns the threads for a process that has kept so many cores busy. The gap between its two thresholds
// is wider than what a second thread itself costs.
func threadsFor(cores float64, threads int) int {
	const crowded, roomy = 0.7, 0.5
	if cores > crowded*float64(threads) {
		return 2 * threads
	}
	return max(1, min(threads, int(math.Ceil(cores/roomy))))
}

func setThreads(threads int) {
	runtime.GOMAXPROCS(threads)
	// With more threads, the scheduler's own short sleeps hold up work.
	relaxTimers(threads == 1)
	fastio.BypassScheduler(threads == 1)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
