package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/pause"
)

const (
	maxWait = 5 * time.Minute
	// recheckInterval finds a change of tools, which no feed shows.
	recheckInterval = 2 * time.Second
)

// documentHandler serves one of the gateway's documents for all catalogs together, with links to loopback. Given
// If-None-Match and ?wait=SECONDS, it answers when the document changes.
func (s *sidecar) documentHandler(contentType string, render func(context.Context, *layout) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		seconds, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("wait"), "0"), 10, 32)
		if err != nil {
			http.Error(w, "wait must be a whole number of seconds", http.StatusBadRequest)
			return
		}
		for deadline := time.Now().Add(min(time.Duration(seconds)*time.Second, maxWait)); ; {
			l := s.layout.Load()
			body, err := render(r.Context(), l)
			if down := s.fallbackGateway().down.Load(); down != nil && len(l.feeds) == 0 {
				err = *down
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
				return
			}
			etag := fmt.Sprintf(`"%x"`, sha256.Sum256(body))
			if left := time.Until(deadline); etag == r.Header.Get("If-None-Match") && left > 0 &&
				pause.Until(r.Context(), l.replaced, min(left, recheckInterval)) {
				continue
			}
			catalog.SetHeaders(w.Header(), contentType, etag)
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
			return
		}
	}
}

func renderCatalog(_ context.Context, l *layout) ([]byte, error) {
	return marshalIndent(l.resolved.Document()), nil
}

func renderSkills(_ context.Context, l *layout) ([]byte, error) {
	return []byte(strings.Replace(l.resolved.Document().SkillsIndex(), catalog.TokenAdvice, "", 1)), nil
}

// renderPlugins asks the gateways, because only they know the tools and the diagnostics.
func (s *sidecar) renderPlugins(ctx context.Context, l *layout) ([]byte, error) {
	lists, err := askAll(ctx, s.gateways, func(ctx context.Context, g *gateway) (plugins []json.RawMessage, err error) {
		ctx, cancel := context.WithTimeout(ctx, responseTimeout)
		defer cancel()
		response, err := g.get(ctx, catalog.PathPlugins, "")
		if err != nil {
			return nil, g.explain(err)
		}
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&plugins)
		return plugins, err
	})
	if err != nil {
		return nil, err
	}
	skills := map[string][]catalog.SkillEntry{}
	for _, skill := range l.resolved.Document().Skills {
		skills[skill.Plugin] = append(skills[skill.Plugin], skill)
	}
	plugins := []json.RawMessage{}
	for _, g := range s.gateways {
		for _, raw := range lists[g] {
			plugin := jsonrpc.ParseObject(raw)
			id := plugin.Text("id")
			if l.owners[id] != g {
				continue
			}
			plugin = plugin.With("skills", marshalIndent(append([]catalog.SkillEntry{}, skills[id]...)))
			plugins = append(plugins, rawjson.RewriteItems(plugin.JSON(), "servers", func(server jsonrpc.Object) (jsonrpc.Object, bool) {
				return server.With("url", jsonrpc.Quote(s.endpoint+catalog.ServerPath(id, server.Text("name")))), true
			}))
		}
	}
	return json.Marshal(plugins)
}
