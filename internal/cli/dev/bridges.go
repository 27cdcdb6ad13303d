package dev

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/bridge"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/tuning"
)

const (
	// grace is how long a call may hold up the restart of its server.
	grace = 3 * time.Second
	// listenerFD is where a bridge finds its listener.
	listenerFD = 3
)

// bridges runs the stdio servers of one version of a plugin's code, as a plugin's pod does.
type bridges struct {
	code string
	// root is the copy of the plugin that they run from.
	root string
	// urls has the address of each server's bridge.
	urls map[string]string
	// lost has, by server, the health.Server of each bridge that has ended by itself.
	lost sync.Map
	stop context.CancelFunc
	// done is closed once these, and all that ran on their data before, have ended.
	done chan struct{}
}

// startBridges starts the servers once the previous ones have left the data. Until then their ports queue connections.
func (s *Session) startBridges(ctx context.Context, f folder, digest snapshot.Digest, code string, servers []pluginspec.Server) (*bridges, error) {
	root, err := os.MkdirTemp(s.state.run(), f.id+"-")
	if err != nil {
		return nil, err
	}
	if err := s.store.Copy(digest, root); err != nil {
		return nil, errors.Join(err, os.RemoveAll(root))
	}
	ctx, stop := context.WithCancel(ctx)
	b, data := &bridges{code: code, root: root, urls: map[string]string{}, stop: stop, done: make(chan struct{})}, s.state.data(f)
	previous := s.lastOnData[data]
	s.lastOnData[data] = b
	vacated := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		defer close(vacated)
		if previous != nil {
			previous.stop()
			<-previous.done
		}
	})
	defer s.workers.Go(func() {
		defer close(b.done)
		running.Wait()
		_ = os.RemoveAll(root)
	})
	for _, server := range servers {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			stop()
			return nil, err
		}
		b.urls[server.Name] = "http://" + listener.Addr().String()
		options := bridge.Options{
			Root: root, Data: data, Server: server.Name, Workload: code, TokenFile: s.state.token(), Grace: grace,
			Environ: append(os.Environ(), bridge.VariablesEnv+"="+s.valuesFor(server)),
		}
		running.Go(func() {
			<-vacated
			log := s.logs.writer(serverKey{f.id, server.Name})
			if err := s.runBridge(ctx, options, listener, log); ctx.Err() == nil {
				message := fmt.Sprintf("Its bridge has stopped (%v); see its log, and start plugdock dev again", cmp.Or(err, io.EOF))
				state := health.Server{Plugin: f.id, Name: server.Name, Reason: reasons.Unreachable, Message: message}
				b.lost.Store(server.Name, state)
				s.options.Observer.Server(state)
			}
		})
	}
	return b, nil
}

// valuesFor returns the values that one server uses, and no others, as its bridge takes them.
func (s *Session) valuesFor(server pluginspec.Server) string {
	values := pluginspec.Values{}
	for _, name := range server.VariableNames() {
		if value, set := s.options.Values[name]; set {
			values[name] = value
		}
	}
	text, _ := json.Marshal(values)
	return string(text)
}

// runBridge needs a process for each bridge, since a bridge reaps every child. The process ends with its standard
// input, and so with this one, however that ends.
func (s *Session) runBridge(ctx context.Context, options bridge.Options, listener *net.TCPListener, log io.Writer) error {
	socket, err := listener.File()
	if err = errors.Join(err, listener.Close()); err != nil {
		return err
	}
	defer socket.Close()
	cmd := exec.CommandContext(ctx, s.options.Bridge[0], s.options.Bridge[1:]...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel, cmd.Stderr, cmd.ExtraFiles = stdin.Close, log, []*os.File{socket}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = socket.Close()
	return errors.Join(json.NewEncoder(stdin).Encode(options), cmd.Wait())
}

// ServeBridge is the process that Options.Bridge starts. What it writes to standard error joins the server's log.
func ServeBridge(ctx context.Context, log *slog.Logger) error {
	options := bridge.Options{Log: log}
	if err := json.NewDecoder(os.Stdin).Decode(&options); err != nil {
		return err
	}
	socket := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(socket)
	if err = errors.Join(err, socket.Close()); err != nil {
		return err
	}
	tuning.OneThread()
	b, err := bridge.New(options, os.Stderr)
	if err != nil {
		return err
	}
	// Once the parent is gone, so is the log, and the server must still be stopped.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return b.Serve(ctx, listener)
}
