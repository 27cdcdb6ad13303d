// Package shortname shortens tool names for a client that puts a prefix before them. The client asks for that in its URL.
package shortname

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

const (
	// maxKnown bounds the names that an endpoint remembers. It finds the others in the list again.
	maxKnown = 4096
	// maxKnownLength is the longest name that MCP recommends, twice over.
	maxKnownLength = 256
	maxPages       = 100
)

type limitKey struct{}

// WithLimit puts a request's catalog.QueryMaxNameLength into its context.
func WithLimit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.RawQuery, catalog.QueryMaxNameLength+"=") {
			limit, _ := strconv.Atoi(r.URL.Query().Get(catalog.QueryMaxNameLength))
			if limit < catalog.MinClientNameLength || limit > catalog.MaxNameLength {
				http.Error(w, fmt.Sprintf("%s must be a whole number from %d to %d",
					catalog.QueryMaxNameLength, catalog.MinClientNameLength, catalog.MaxNameLength), http.StatusBadRequest)
				return
			}
			r = r.WithContext(context.WithValue(r.Context(), limitKey{}, limit))
		}
		next.ServeHTTP(w, r)
	})
}

// Backend lists the tools of next within each request's limit, and calls them by their whole names.
func Backend(next protocol.Backend) protocol.Backend {
	b := &backend{Backend: next}
	if named, ok := next.(protocol.NamedBackend); ok {
		return namedBackend{b, named}
	}
	return b
}

type namedBackend struct {
	*backend
	protocol.NamedBackend
}

type backend struct {
	protocol.Backend

	mu sync.Mutex
	// known has the whole name behind a short one. That follows from the name alone, so no entry gets stale.
	known map[knownKey]string
}

// knownKey holds the caller, who must not learn of a tool from another's list.
type knownKey struct{ caller, short string }

func (b *backend) Call(ctx context.Context, request *protocol.Request) (json.RawMessage, error) {
	limit, limited := ctx.Value(limitKey{}).(int)
	switch {
	case limited && request.Method == protocol.MethodListTools:
		result, err := b.Backend.Call(ctx, request)
		if err != nil {
			return nil, err
		}
		return shortenList(result, limit, func(short, whole string) { b.remember(knownKey{request.Caller.Name, short}, whole) }), nil
	case limited && request.Method == protocol.MethodCallTool:
		if name := request.Params.Text("name"); len(name) <= limit && catalog.IsHashedName(name) {
			renamed := *request
			renamed.Params = request.Params.With("name", jsonrpc.Quote(b.wholeName(ctx, request.Caller, name, limit)))
			request = &renamed
		}
	}
	return b.Backend.Call(ctx, request)
}

// shortenList also visits each name that ends in a hash.
func shortenList(result json.RawMessage, limit int, visit func(short, whole string)) json.RawMessage {
	changed := false
	shortened := rawjson.RewriteItems(result, "tools", func(tool jsonrpc.Object) (jsonrpc.Object, bool) {
		whole := tool.Text("name")
		short := catalog.ShortName(whole, limit)
		if catalog.IsHashedName(short) {
			visit(short, whole)
		}
		if short != whole {
			tool, changed = tool.With("name", jsonrpc.Quote(short)), true
		}
		return tool, true
	})
	if !changed {
		return result
	}
	return shortened
}

func (b *backend) remember(key knownKey, whole string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.known == nil || len(b.known) >= maxKnown {
		b.known = map[knownKey]string{}
	}
	if len(whole) <= maxKnownLength {
		b.known[key] = whole
	}
}

// wholeName returns a name that it cannot find as it is, for the backend to refuse.
func (b *backend) wholeName(ctx context.Context, caller protocol.Caller, name string, limit int) string {
	key := knownKey{caller.Name, name}
	b.mu.Lock()
	found := b.known[key]
	b.mu.Unlock()
	if found != "" {
		return found
	}
	// The client may have listed on another replica, or before a restart.
	list := protocol.Request{Method: protocol.MethodListTools, Caller: caller, Client: protocol.Client{Version: protocol.LatestSessionVersion}}
	for result, err := range protocol.Pages(ctx, b.Backend, list, maxPages) {
		if err != nil {
			break
		}
		shortenList(result, limit, func(short, whole string) {
			if short == name && found == "" {
				found = whole
			}
		})
		if found != "" {
			b.remember(key, found)
			return found
		}
	}
	return name
}
