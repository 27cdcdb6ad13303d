// Package sidecar is the sidecar of an agent pod, and the core of plugdock connect. It keeps a folder in step with the
// gateways of some catalogs, serves their tools on loopback without a token, and says when the agent may start. It does
// not talk to Kubernetes.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/mcp/replica"
)

// Options configure a sidecar.
type Options struct {
	// Catalogs are in the order of their precedence. There is at least one.
	Catalogs []Catalog
	// Dir is an absolute path, and the same in the agent's container.
	Dir string
	// LocalDir is the volume that it shares with the bridges of local plugins.
	LocalDir string
	// MaxBytes bounds the plugins in Dir. Zero means the default.
	MaxBytes int64
	// RequiredPlugins must work before the agent starts.
	RequiredPlugins []string
	// OwnSkills and OwnServers are names that the agent has taken.
	OwnSkills, OwnServers []string
	// StartupTimeout bounds the wait before the agent starts.
	StartupTimeout time.Duration
	// GiveUpAfter, if set, takes its place while no catalog answers.
	GiveUpAfter time.Duration
	// OnStart, if set, is called once the agent may start.
	OnStart func()
	Log     *slog.Logger
}

type sidecar struct {
	Options
	gateways []*gateway
	// endpoint is the sidecar's address for the agent.
	endpoint string
	servers  serverHandlers
	// sessions seals each session into its id with sessionKey, so that it outlives a restart. There is no other replica.
	sessions   *replica.Set
	sessionKey string
	// listChanges tells the agents of several catalogs that a name has changed hands.
	listChanges protocol.Broadcaster

	// layout is replaced under layoutMu, whenever a feed changes.
	layout   atomic.Pointer[layout]
	layoutMu sync.Mutex

	// diskMu guards the folder's plugins, and the claims. No download runs under it.
	diskMu sync.Mutex
	folder *folder
	claims []catalog.Claim

	// synced holds a signal when the state of a gateway has changed.
	synced chan struct{}
}

// Run serves until ctx ends. It fails when the agent cannot be given what it must have in time.
func Run(ctx context.Context, listener net.Listener, options Options) error {
	defer listener.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := &sidecar{Options: options, endpoint: "http://" + listener.Addr().String(), synced: make(chan struct{}, 1)}
	catalogs, query := s.withLocal(ctx, options.Catalogs), url.Values{catalog.QueryOwnSkill: options.OwnSkills}
	if len(catalogs) > 1 {
		// No gateway knows which URIs the others have.
		query.Set(catalog.QueryAliases, "true")
	}
	for _, c := range catalogs {
		s.gateways = append(s.gateways, newGateway(ctx, c, query))
		defer c.Transport.CloseIdleConnections()
	}
	var err error
	if s.folder, err = openFolder(options.Dir, cmp.Or(options.MaxBytes, defaultMaxBytes)); err != nil {
		return err
	}
	if err := s.restore(); err != nil {
		return err
	}

	s.sessions = replica.New(nil, func() {})
	defer s.sessions.Close()
	s.sessions.SetKey(s.sessionKey)

	server := &http.Server{Handler: s.handler(ctx), ReadHeaderTimeout: 10 * time.Second}
	var workers sync.WaitGroup
	workers.Go(func() { stop(server.Serve(fastio.Listener(listener))) })
	for _, g := range s.gateways {
		workers.Go(func() { s.watch(ctx, g) })
		workers.Go(func() { s.sync(ctx, g) })
		for _, plugin := range g.Local {
			if g.inPod {
				workers.Go(func() { s.fetchSnapshot(ctx, g, plugin.ID) })
			}
		}
	}
	if err := s.waitForStartup(ctx); err != nil {
		stop(err)
	} else if ctx.Err() == nil && s.OnStart != nil {
		s.OnStart()
	}
	<-ctx.Done()
	// The kubelet stops a sidecar after the agent, so no call is left to finish.
	_ = server.Close()
	workers.Wait()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// signal never blocks. The channel has room for one value.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
