package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/plugdock/plugdock/internal/gateway/files"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
)

const (
	pullTimeout  = 5 * time.Minute
	maxPullPause = 5 * time.Second
	// filesPatience is how long a request waits for files: the ConfigMap can name a skill just before it arrives here.
	filesPatience = 10 * time.Second
)

// pull says which snapshot a plugin needs, and where it is.
type pull struct {
	url, token string
	digest     snapshot.Digest
	// restore asks for the text that an abridged configuration lacks.
	restore bool
}

// pluginFiles brings one snapshot into the cache. Until it is there, the one before it serves.
type pluginFiles struct {
	pull
	stop context.CancelFunc
	held atomic.Pointer[heldFiles]
	// tried is closed after the first attempt, whatever came of it.
	tried chan struct{}
}

type heldFiles struct {
	*files.Tree
	digest snapshot.Digest
	loaded *pluginspec.Plugin
}

func (g *Gateway) startPull(id string, want pull, before *pluginFiles) *pluginFiles {
	ctx, stop := context.WithCancel(g.ctx)
	p := &pluginFiles{pull: want, stop: stop, tried: make(chan struct{})}
	if before != nil {
		p.held.Store(before.held.Load())
	}
	g.workers.Go(func() {
		err := g.fetch(ctx, p)
		close(p.tried)
		g.notify()
		if err != nil && ctx.Err() == nil {
			g.log.Warn("a plugin's files are not available yet; trying on", "plugin", id, "error", err)
		}
		for delay := 100 * time.Millisecond; err != nil && pause.For(ctx, delay); delay = min(2*delay, maxPullPause) {
			if err = g.fetch(ctx, p); err == nil {
				g.notify()
			}
		}
	})
	return p
}

func (g *Gateway) fetch(ctx context.Context, p *pluginFiles) error {
	select {
	case g.pulls <- struct{}{}:
		defer func() { <-g.pulls }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	if err := g.cache.Pull(ctx, p.url, p.token, p.digest); err != nil {
		return err
	}
	dir, err := g.cache.Dir(p.digest)
	if err != nil {
		return err
	}
	held := &heldFiles{digest: p.digest}
	if held.Tree, err = files.Open(dir); err != nil {
		return err
	}
	if p.restore {
		held.loaded = pluginspec.Load(dir, pluginspec.Options{}).Plugin
	}
	p.held.Store(held)
	return nil
}

// await returns the newest files that there are, or nil.
func (p *pluginFiles) await(ctx context.Context) *heldFiles {
	pause.Until(ctx, p.tried, filesPatience)
	return p.held.Load()
}
