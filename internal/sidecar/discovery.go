package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/discovery"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/gateway/shortname"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// queryHasCatalog names a catalog whose servers a client has entries for, so that /mcp need not list their tools again.
const queryHasCatalog = "has-catalog"

type hasCatalogKey struct{}

// withClientOptions puts what a client asks for in its URL into the request's context.
func withClientOptions(next http.Handler) http.Handler {
	return shortname.WithLimit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == catalog.PathMCP && r.URL.RawQuery != "" {
			r = r.WithContext(context.WithValue(r.Context(), hasCatalogKey{}, r.URL.Query()[queryHasCatalog]))
		}
		next.ServeHTTP(w, r)
	}))
}

// searches reports whether a gateway's catalog is under discovery Search.
func (l *layout) searches(g *gateway) bool { return l.feeds[g] != nil && l.feeds[g].Search }

// searchesAny reports whether some catalog is under discovery Search.
func (l *layout) searchesAny() bool {
	for g := range l.feeds {
		if l.searches(g) {
			return true
		}
	}
	return false
}

// isListed reports whether the client of a request is to get what a gateway lists. A client that started while a
// catalog was searched has no other entry for its servers, and so keeps it when it returns to List.
func (l *layout) isListed(ctx context.Context, g *gateway) bool {
	has, _ := ctx.Value(hasCatalogKey{}).([]string)
	return l.searches(g) || !slices.Contains(has, g.key())
}

// search ranks the hits of all catalogs together, without those whose name an earlier catalog has.
func (m *merged) search(ctx context.Context, req *protocol.Request) (json.RawMessage, error) {
	q, invalid := discovery.ParseQuery(req)
	if invalid != nil {
		return discovery.Failure(invalid), nil
	}
	asking := discovery.AskForHits(req, q)
	asking.Peer = nil
	answers, err := askAll(ctx, m.gateways, func(ctx context.Context, g *gateway) ([]discovery.Hit, error) {
		raw, err := m.endpoints[g].Call(ctx, asking)
		if err != nil {
			return nil, err
		}
		return discovery.ParseHits(raw)
	})
	if err != nil {
		return nil, err
	}
	l, ofSkills := m.layout.Load(), discovery.Called(req) == discovery.SearchSkills
	var hits []discovery.Hit
	for _, g := range m.gateways {
		hits = append(hits, slices.DeleteFunc(answers[g], func(hit discovery.Hit) bool {
			return slices.Contains(l.lost[g], hit.Plugin) || ofSkills && l.skills[hit.Name] != hit.Plugin
		})...)
	}
	return discovery.Answer(req, q, hits)
}

// withFolders tells an agent that reads a skill through /mcp where it can run that skill's scripts.
type withFolders struct {
	protocol.Backend
	sidecar *sidecar
}

// ServerInfo is that of every gateway's /mcp. It keeps a silent one from delaying the results of the others.
func (withFolders) ServerInfo() json.RawMessage { return protocol.Implementation }

func (b withFolders) Call(ctx context.Context, req *protocol.Request) (json.RawMessage, error) {
	raw, err := b.Backend.Call(ctx, req)
	if err != nil || discovery.Called(req) != discovery.ReadSkill {
		return raw, err
	}
	arguments, result := discovery.Arguments(req), jsonrpc.ParseObject(raw)
	name := arguments.Text("name")
	plugin := b.sidecar.layout.Load().skills[name]
	var content []json.RawMessage
	if err := json.Unmarshal(result.Get("content"), &content); err != nil {
		return nil, err
	}
	if file := arguments.Text("file"); plugin == "" || result.True("isError") || file != "" && file != catalog.SkillFile {
		return raw, nil
	}
	note := fmt.Sprintf("This skill's folder is %s, and its plugin's root is %s.", path.Join(b.sidecar.Dir, skillsDir, name), path.Join(b.sidecar.Dir, pluginsDir, plugin))
	return rawjson.WithItems(result, "content", append(content, discovery.Text(note))), nil
}
