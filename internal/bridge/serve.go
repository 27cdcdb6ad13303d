package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/relay"
)

// flushTimeout is how long the last answers may take to leave.
const flushTimeout = 2 * time.Second

// Listen opens the address. Without a token it keeps to loopback, since whoever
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
	token := &bearer{file: b.options.TokenFile}
	if err := token.load(); err != nil {
		return err
	}
	stopListening, err := b.upstream.Listen(ctx, relay.Filter{Tools: true}, b.noteToolsChanged)
	if err != nil {
		return err
	}
	defer stopListening()

	mcp, links := relay.NewHandler(b, relay.HandlerOptions{}), newLinks(b)
	defer links.close()
	requests, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	server := &http.Server{
		Handler:           b.routes(token, mcp, links),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		ErrorLog:          slog.NewLogLogger(b.log.Handler(), slog.LevelWarn),
	}

	b.log.Info("listening", "url", "http://"+listener.Addr().String()+"/mcp")
	ctx, cancel := context.WithCancel(ctx)
	failed := make(chan error, 1)
	go func() {
		failed <- server.Serve(listener)
		cancel()
	}()
	b.supervise(ctx)
	if len(failed) > 0 {
		return <-failed
	}

	// Links end first: a gateway drops its link, and the answers on it, when the health report ends.
	links.close()
	mcp.Close()
	endRequests()
	flush, done := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer done()
	_ = server.Shutdown(flush)
	return server.Close()
}

func (b *Bridge) routes(token *bearer, mcp, links http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/healthz":
		case !token.admits(r):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the bearer token is missing or wrong", http.StatusUnauthorized)
		case path == "/mcp" || path == "/mcp/":
			mcp.ServeHTTP(w, r)
		case path == relay.LinkPath:
			links.ServeHTTP(w, r)
		case path == health.Path:
			relay.Guard(b.publisher.ServeHTTP)(w, r)
		default:
			http.Error(w, "the server is at /mcp", http.StatusNotFound)
		}
	}
}

// links serves gateways. Their connections are upgraded, so http.Server neither ends nor awaits them.
type links struct {
	handler http.Handler
	open    context.Context
	end     context.CancelFunc
	serving sync.RWMutex
}

func newLinks(backend relay.Backend) *links {
	l := &links{handler: relay.ServeLink(backend)}
	l.open, l.end = context.WithCancel(context.Background())
	return l
}

func (l *links) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.serving.RLock()
	defer l.serving.RUnlock()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(l.open, cancel)()
	l.handler.ServeHTTP(w, r.WithContext(ctx))
}

// close returns when every link has delivered its last answers.
func (l *links) close() {
	l.end()
	l.serving.Lock()
	defer l.serving.Unlock()
}
