package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/plugdock/plugdock/internal/bearer"
	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/mcp/server"
	"github.com/plugdock/plugdock/internal/mcp/tunnel"
	"github.com/plugdock/plugdock/internal/pki"
)

// flushTimeout is how long the last responses may take to be written.
const flushTimeout = 2 * time.Second

// Listen opens the address. Without a token it listens only on loopback, since whoever
// reaches the port can use the server.
func Listen(ctx context.Context, address string, hasToken bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, err
	case hasToken || resolved.IP.IsLoopback():
	case resolved.IP == nil:
		resolved.IP = net.IPv4(127, 0, 0, 1)
	default:
		return nil, fmt.Errorf("%s is not a loopback address; give --token-file, or listen on 127.0.0.1", address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", resolved.String())
}

// Serve runs the server behind listener until ctx ends. It then lets the calls
// in flight finish, and returns when the server's last process is gone.
func (b *Bridge) Serve(ctx context.Context, listener net.Listener) error {
	token := &tokenFile{path: b.options.TokenFile}
	if err := token.load(); err != nil {
		return err
	}
	stopListening, err := b.client.Listen(ctx, protocol.Filter{Tools: true}, b.onToolsChanged)
	if err != nil {
		return err
	}
	defer stopListening()

	mcp, tunnels := server.NewHandler(b, server.Options{}), tunnel.NewHandler(b)
	defer tunnels.Close()
	requests, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	credentials := pki.FromDir(b.options.TLSDir)
	httpServer := &http.Server{
		Handler:           b.onlyOwnClients(credentials, b.routes(token, mcp, tunnels)),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		ErrorLog:          slog.NewLogLogger(b.log.Handler(), slog.LevelWarn),
	}

	b.log.Info("listening", "url", "http://"+listener.Addr().String()+"/mcp")
	ctx, cancel := context.WithCancel(ctx)
	failed := make(chan error, 1)
	go func() {
		failed <- httpServer.Serve(pki.Listen(fastio.Listener(listener), credentials))
		cancel()
	}()
	b.run(ctx)
	if len(failed) > 0 {
		return <-failed
	}

	// Tunnels end first: a gateway drops its tunnel, and the answers on it, when the health report ends.
	tunnels.Close()
	mcp.Close()
	endRequests()
	flush, done := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer done()
	_ = httpServer.Shutdown(flush)
	return httpServer.Close()
}

func (b *Bridge) routes(token *tokenFile, mcp, tunnels http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/healthz":
		case !token.authorizes(r):
			bearer.Refuse(w, "the bearer token is missing or wrong")
		case path == "/mcp" || path == "/mcp/":
			mcp.ServeHTTP(w, r)
		case path == tunnel.Path:
			tunnels.ServeHTTP(w, r)
		case path == health.Path:
			server.CheckOrigin(b.publisher.ServeHTTP)(w, r)
		case path == health.ListingPath || path == health.ToolsPath:
			server.CheckOrigin(b.serveOffer)(w, r)
		default:
			http.Error(w, "the server is at /mcp", http.StatusNotFound)
		}
	}
}

// tokenFile checks requests against a token in a file, which the kubelet may replace.
type tokenFile struct {
	path  string
	token atomic.Pointer[string]
}

func (t *tokenFile) load() error {
	if t.path == "" {
		return nil
	}
	content, err := os.ReadFile(t.path)
	if err != nil {
		return fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if token == "" {
		return fmt.Errorf("the token file %s is empty", t.path)
	}
	t.token.Store(&token)
	return nil
}

// authorizes reads the file again before it refuses a request.
func (t *tokenFile) authorizes(r *http.Request) bool {
	return t.path == "" || bearer.Matches(r, *t.token.Load()) || t.load() == nil && bearer.Matches(r, *t.token.Load())
}
