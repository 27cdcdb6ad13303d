// Package dev serves plugin folders of this machine with no cluster. It stands in for the manager and the kubelet
// alone: the loader, the bridges, the gateway and the sidecar are those of a cluster.
package dev

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/bridge"
	"github.com/plugdock/plugdock/internal/gateway"
	"github.com/plugdock/plugdock/internal/gateway/audit"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/sidecar"
	"github.com/plugdock/plugdock/internal/snapshot"
)

const catalogName = "dev"

// Options say what to serve.
type Options struct {
	// Dirs are absolute paths. Each is a plugin, a marketplace or a directory of plugins.
	Dirs []string
	// StateDir is an absolute path, for the agent's folder and the plugins' data.
	StateDir string
	Policy   pluginspec.Policy
	Values   pluginspec.Values
	Tools    config.ToolPolicy
	// Bridge is a command that runs ServeBridge.
	Bridge   []string
	Observer Observer
	// Log gets the sidecar's warnings.
	Log *slog.Logger
}

// Observer is told what happens, from several goroutines.
type Observer interface {
	// Loaded is called for a folder that is new or has changed.
	Loaded(Plugin)
	Removed(Plugin)
	// Note says what is left out.
	Note(string)
	// Server is called when a server becomes ready, or fails in a new way.
	Server(health.Server)
	Log(plugin, server, line string)
}

// Session is one run of plugdock dev.
type Session struct {
	options     Options
	state       stateDir
	lock        io.Closer
	store       *snapshot.Store
	gateway     *gateway.Gateway
	bridgeToken string
	logs        logs
	workers     sync.WaitGroup
	// agents and admin are the gateway's two ports.
	agents, admin net.Listener
	catalogToken  string

	// Only sync uses these two.
	config config.Config
	// lastOnData has the bridges that were last started on each data folder.
	lastOnData map[string]*bridges
	// told has what the Observer last heard of each server. Only observe uses it.
	told map[serverKey]telling

	// These are replaced under mu, and never changed.
	mu      sync.Mutex
	plugins map[string]Plugin
	notes   []string
	servers map[serverKey]health.Server
}

// Open takes the state folder until Close.
func Open(options Options) (_ *Session, err error) {
	s := &Session{options: options, state: stateDir(options.StateDir), bridgeToken: rand.Text(), catalogToken: rand.Text(), lastOnData: map[string]*bridges{}}
	s.logs = logs{echo: options.Observer.Log, lines: map[serverKey][]string{}}
	if s.lock, err = s.state.lock(s.bridgeToken); err != nil {
		return nil, err
	}
	outbound, outboundErr := remote.NewOutbound("")
	var storeErr, agentsErr, adminErr error
	s.store, storeErr = snapshot.OpenStore(s.state.store())
	s.agents, agentsErr = net.Listen("tcp", "127.0.0.1:0")
	s.admin, adminErr = net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(outboundErr, storeErr, agentsErr, adminErr); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	s.gateway = gateway.New(gateway.Options{Cache: s.store, Outbound: outbound, Log: audit.NewLog(s.logs.writer(gatewayLog))})
	s.config = config.Config{
		Name: catalogName, Endpoint: "http://" + s.agents.Addr().String(), Tools: options.Tools,
		Token: s.catalogToken, StatusToken: rand.Text(), SessionKey: rand.Text(),
	}
	return s, nil
}

// Close removes all but the data and the agent's folder.
func (s *Session) Close() error {
	s.gateway.Close()
	_, _ = s.agents.Close(), s.admin.Close()
	return errors.Join(os.RemoveAll(s.state.run()), s.lock.Close())
}

// AgentDir is the folder with the skills and the clients' files.
func (s *Session) AgentDir() string { return s.state.agent() }

// Run serves agents on listener until ctx ends, and returns when every server has stopped.
// It calls started once each server has answered or failed.
func (s *Session) Run(ctx context.Context, listener net.Listener, started func()) error {
	defer s.workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for port, handler := range map[net.Listener]http.Handler{s.agents: s.gateway.Handler(), s.admin: s.gateway.AdminHandler()} {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		s.workers.Go(func() { _ = server.Serve(port) })
		defer server.Close()
	}
	status := health.Target{URL: "http://" + s.admin.Addr().String(), Token: s.config.StatusToken}
	s.sync(ctx)
	s.workers.Go(func() { s.watch(ctx) })
	s.workers.Go(func() {
		for ok := true; ok; ok = pause.For(ctx, pollInterval) {
			_ = health.Watch(ctx, status, s.observe)
		}
	})
	return sidecar.Run(ctx, listener, sidecar.Options{
		Catalogs: []sidecar.Catalog{{
			Name: catalogName, URL: &url.URL{Scheme: "http", Host: s.agents.Addr().String()}, Transport: &http.Transport{},
			Token: func(context.Context) (string, error) { return s.catalogToken, nil },
		}},
		Dir: s.AgentDir(), StartupTimeout: 2 * time.Minute, OnStart: started, Log: s.options.Log,
	})
}

// news is what tells one state of a server from another, for a reader.
type news struct {
	ready                     bool
	reason, message, instance string
	tools                     int
}

// telling is news of one revision of a plugin.
type telling struct {
	news     news
	revision string
}

// figures matches the times, process ids and addresses that differ between two tries that fail in the same way.
var figures = regexp.MustCompile(`\w*\d\w*`)

// withLocalAdvice replaces what a bridge advises in a cluster.
func withLocalAdvice(text string) string {
	return strings.Replace(text, bridge.ImageHint, "install it, and have it on your PATH", 1)
}

// observe passes on what is new in the gateway's report.
func (s *Session) observe(report health.Report) {
	s.mu.Lock()
	plugins := s.plugins
	s.mu.Unlock()
	servers, told := map[serverKey]health.Server{}, map[serverKey]telling{}
	for _, server := range report.Servers {
		server.Message = withLocalAdvice(server.Message)
		if plugin := plugins[server.Plugin]; plugin.bridges != nil && plugin.bridges.urls[server.Name] != "" {
			server.Message = strings.ReplaceAll(server.Message, plugin.bridges.root, plugin.Dir)
			// The gateway loses a bridge at each restart. One that ends by itself is in bridges.lost.
			if server.Reason == reasons.Unreachable {
				server.Reason, server.Message = reasons.Stopping, "The server is restarting"
			}
		}
		key := serverKey{server.Plugin, server.Name}
		was, revision := s.told[key], report.Plugins[server.Plugin]
		now := news{server.Ready, server.Reason, figures.ReplaceAllString(server.Message, ""), server.Instance, server.ToolCount}
		// After an edit, a failure that differs only in a line number is news too.
		isNew := was.news != now || was.revision != revision && server.Message != s.servers[key].Message
		if isNew && (server.Ready || !reasons.IsTransient(server.Reason)) {
			was = telling{now, revision}
			s.options.Observer.Server(server)
		}
		servers[key], told[key] = server, was
	}
	s.told = told
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers = servers
}
