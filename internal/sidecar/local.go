package sidecar

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/localplugin"
	"github.com/plugdock/plugdock/internal/mcp/tunnel"
	"github.com/plugdock/plugdock/internal/pause"
)

// withLocal puts before each catalog with local plugins one that has only those, as this pod runs them. So they win their
// names from the catalog's own entries, which have no stdio servers and may be of a later revision.
func (s *sidecar) withLocal(ctx context.Context, catalogs []Catalog) (all []Catalog) {
	for _, c := range catalogs {
		if len(c.Local) > 0 {
			link := &localLink{Catalog: c, ctx: ctx, volume: s.LocalDir, dialing: semaphore.NewWeighted(1)}
			local := c
			local.inPod, local.URL = true, &url.URL{Scheme: "http", Host: c.URL.Host}
			// A connection that was kept could lead to a gateway that is stopping, and a new one costs next to nothing.
			local.Transport = &http.Transport{DialContext: link.dial, DisableKeepAlives: true, DisableCompression: true}
			all = append(all, local)
		}
		all = append(all, c)
	}
	return all
}

// localLink is the way to the gateway of a catalog's local plugins, and that gateway's way to their bridges.
type localLink struct {
	Catalog
	ctx    context.Context // the sidecar's lifetime
	volume string

	// dialing guards streams.
	dialing *semaphore.Weighted
	streams *tunnel.Streams
}

// dial opens a connection in the current streams, or in new ones if their gateway stops or is gone.
func (l *localLink) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if err := l.dialing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.dialing.Release(1)
	if l.streams != nil {
		if conn, err := l.streams.Open(); err == nil {
			return conn, nil
		}
	}
	address, query := l.URL.JoinPath(localplugin.Path), url.Values{}
	for _, plugin := range l.Local {
		query.Add(localplugin.Query, plugin.String())
	}
	address.RawQuery = query.Encode()
	streams, err := tunnel.DialStreams(ctx, tunnel.ClientOptions{URL: *address, Transport: l.Transport, Token: l.Token})
	if err != nil {
		return nil, err
	}
	l.streams = streams
	go func() {
		defer context.AfterFunc(l.ctx, func() { _ = streams.Close() })()
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			go l.joinBridge(conn)
		}
	}()
	return streams.Open()
}

// joinBridge passes a gateway's connection on to the bridge whose address it begins with.
func (l *localLink) joinBridge(conn net.Conn) {
	defer conn.Close()
	address := make([]byte, localplugin.AddressLength)
	if _, err := io.ReadFull(conn, address); err != nil {
		return
	}
	for _, plugin := range l.Local {
		for _, server := range plugin.Servers {
			if plugin.Address(server) != string(address) {
				continue
			}
			if bridge, err := localplugin.Dial(l.volume, plugin.ID, server); err == nil {
				bridge = fastio.Conn(bridge)
				go relay(bridge, conn)
				relay(conn, bridge)
			}
			return
		}
	}
}

// relay copies in large pieces, since each is a frame for which the other side wakes.
func relay(to, from net.Conn) {
	_, _ = io.CopyBuffer(to, from, make([]byte, 128<<10))
	_ = to.Close()
}

// runLocal has the servers of those local plugins run that a feed still gives the pod. The others would get no call, and
// would keep the agent's files and network. That goes for one that is arriving too: a gateway cannot tell a revision that
// it does not have yet from one that it has no more.
func (s *sidecar) runLocal(g *gateway, feed *catalog.Feed) {
	if !g.inPod {
		return
	}
	for _, local := range g.Local {
		given := slices.ContainsFunc(feed.Plugins, func(plugin catalog.FeedPlugin) bool { return plugin.ID == local.ID })
		if err := localplugin.SetRunning(s.LocalDir, local.ID, given); err != nil {
			s.Log.Warn("cannot start or stop a local plugin's servers", "plugin", local.ID, "error", err)
		}
	}
}

// fetchSnapshot gets a local plugin's files for its bridges, which wait for them.
func (s *sidecar) fetchSnapshot(ctx context.Context, g *gateway, id string) {
	fetch := func() error {
		ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
		defer cancel()
		response, err := g.get(ctx, localplugin.SnapshotPath(id), "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return localplugin.SaveSnapshot(s.LocalDir, id, response.Body)
	}
	retry, warnAt := pause.NewBackoff(50*time.Millisecond, absentInterval), time.Now().Add(absentCatalogTimeout)
	for warned := false; !localplugin.HasSnapshot(s.LocalDir, id); {
		err := fetch()
		if err != nil && !warned && time.Now().After(warnAt) && ctx.Err() == nil {
			warned = true
			s.Log.Warn("a local plugin's servers wait for their files", "plugin", id, "error", err)
		}
		if err != nil && !retry.Wait(ctx) {
			return
		}
	}
}
