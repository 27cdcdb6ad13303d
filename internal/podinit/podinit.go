// Package podinit is the init container of a plugin's pod. It locks the
// plugin's volume, waits until the pod is isolated, lays out the files that the
// servers need, and keeps the lock until the servers have stopped.
package podinit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// StartedPath answers 200 once the servers may start.
const StartedPath = "/started"

const (
	firstRetry, lastRetry = 50 * time.Millisecond, 2 * time.Second
	// preparedFile marks a pod whose servers may be using its files.
	preparedFile = "prepared"
)

// Options says what to prepare, and where.
type Options struct {
	Digest      snapshot.Digest
	SnapshotURL string
	TokenFile   string
	// CanaryPort is a port of the manager's that the pod's policy forbids.
	CanaryPort int
	// RequireIsolation keeps the servers from starting for as long as the canary answers.
	RequireIsolation bool
	// Volume is the root of the plugin's volume.
	Volume string
	// Tools is a folder of the pod's that the servers can only read.
	Tools      string
	PluginRoot string
	// Home is the servers' home folder, as they see it.
	Home string
	// CA holds PEM certificates to trust beside the public ones.
	CA string
}

// Init prepares one pod.
type Init struct {
	Options

	lock    *flock.Flock
	started atomic.Bool
	status  health.Publisher

	// since returns the time since the pod began to start.
	since      func() time.Duration
	verdict    verdict
	stayedOpen bool
}

// New returns an Init that has done nothing yet.
func New(options Options) *Init {
	began := time.Now()
	return &Init{
		Options: options,
		lock:    flock.New(filepath.Join(options.Volume, stateDir, lockFile), flock.SetPermissions(0o660)),
		since:   func() time.Duration { return time.Since(began) },
	}
}

// Handler serves the startup probe, and a health report that says what the pod waits for.
func (i *Init) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+health.Path, &i.status)
	mux.HandleFunc("GET "+StartedPath, func(w http.ResponseWriter, _ *http.Request) {
		if !i.started.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux
}

// waitError is why the servers cannot start yet.
type waitError struct {
	reason string
	error
}

func because(reason string, err error) error {
	if err == nil {
		return nil
	}
	return &waitError{reason, err}
}

// Run prepares the pod and holds the lock until ctx ends. It tries for as long
// as it takes, since exiting would bring the kubelet's back-off.
func (i *Init) Run(ctx context.Context) error {
	var reported string
	for delay := firstRetry; ctx.Err() == nil; delay = min(delay+delay/4, lastRetry) {
		wait, waiting := errors.AsType[*waitError](i.prepare(ctx))
		if !waiting {
			i.started.Store(true)
			slog.InfoContext(ctx, "the servers may start", "digest", i.Digest)
			i.watch(ctx)
			break
		}
		if wait.Error() != reported {
			reported = wait.Error()
			slog.InfoContext(ctx, "waiting", "reason", wait.reason, "cause", reported)
		}
		report := []health.Server{{Name: CheckStart, Reason: wait.reason, Message: reported}}
		if wait.reason == ReasonNotIsolated {
			report = append(report, i.isolationReport()...)
		}
		i.status.Set(health.Report{Servers: report})
		pause.For(ctx, delay)
	}
	return i.lock.Close()
}

func (i *Init) prepare(ctx context.Context) error {
	if err := i.layOutVolume(); err != nil {
		return because(ReasonVolumeNotWritable, err)
	}
	if err := i.takeLock(); err != nil {
		return because(ReasonVolumeInUse, err)
	}
	// After a restart of this container alone, the servers are still running.
	if _, err := os.Stat(filepath.Join(i.Tools, preparedFile)); err == nil {
		return nil
	}
	if err := i.checkIsolation(ctx); err != nil {
		return err
	}
	if err := i.unpack(ctx); err != nil {
		return because(ReasonSnapshotUnavailable, err)
	}
	return because(ReasonSetupFailed, i.installTools())
}

var errLocked = errors.New("another pod still runs servers on the data volume; waiting for it to stop")

// takeLock is needed in spite of the Recreate strategy: a pod that is deleted
// or evicted overlaps with its replacement.
func (i *Init) takeLock() error {
	locked, err := i.lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data volume: %w", err)
	}
	if !locked {
		return errLocked
	}
	return nil
}
