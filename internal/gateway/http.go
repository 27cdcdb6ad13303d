package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/files"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pause"
)

// maxWait bounds the query parameter "wait".
const maxWait = 5 * time.Minute

// Handler serves agents. Every path needs the catalog's token.
func (g *Gateway) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(catalog.PathMCP, g.mcp)
	mux.HandleFunc("/plugins/{plugin}/servers/{server}"+catalog.PathMCP, g.serveServer)
	mux.HandleFunc("GET /plugins/{plugin}/files", g.serveFileIndex)
	mux.HandleFunc("GET /plugins/{plugin}/files/{file...}", g.serveFile)
	mux.Handle("GET "+catalog.PathCatalog, g.documentHandler("application/json", func(v *view, ctx context.Context) document {
		return v.forAgent(ctx).catalogJSON()
	}))
	mux.Handle("GET "+catalog.PathPlugins, g.documentHandler("application/json", (*view).pluginsJSON))
	mux.Handle("GET "+catalog.PathFeed, g.documentHandler("application/json", func(v *view, _ context.Context) document { return v.feedJSON() }))
	mux.Handle("GET "+catalog.PathSkills, g.documentHandler("text/markdown; charset=utf-8", func(v *view, ctx context.Context) document {
		return newDocument([]byte(v.forAgent(ctx).resolved.Document().SkillsIndex()))
	}))
	return g.guard(noteOwnSkills(mux), g.admitsAgent)
}

// AdminHandler serves probes and metrics to anyone, and the health report to the manager.
func (g *Gateway) AdminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !g.ready.Load() {
			http.Error(w, "the gateway is starting", http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET "+health.Path, g.guard(&g.health, admitsManager))
	return mux
}

func unavailable(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, why, http.StatusServiceUnavailable)
}

func (g *Gateway) serveServer(w http.ResponseWriter, r *http.Request) {
	key := serverKey{r.PathValue("plugin"), r.PathValue("server")}
	if encoded, ok := strings.CutPrefix(key.name, "~"); ok {
		if name, err := hex.DecodeString(encoded); err == nil {
			key.name = string(name)
		}
	}
	server := g.view.Load().servers[key]
	if server == nil {
		http.Error(w, fmt.Sprintf("this catalog has no %s; see %s", key, catalog.PathCatalog), http.StatusNotFound)
		return
	}
	server.handler.ServeHTTP(w, r)
}

// documentHandler serves a document with an ETag. Given If-None-Match and ?wait=SECONDS, it answers when the document
// changes, which is how a client follows the catalog.
func (g *Gateway) documentHandler(contentType string, render func(*view, context.Context) document) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		seconds, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("wait"), "0"), 10, 32)
		if err != nil {
			http.Error(w, "wait must be a whole number of seconds", http.StatusBadRequest)
			return
		}
		deadline := time.Now().Add(min(time.Duration(seconds)*time.Second, maxWait))
		v := g.view.Load()
		doc := render(v, r.Context())
		for doc.etag == r.Header.Get("If-None-Match") && time.Now().Before(deadline) &&
			pause.Until(r.Context(), v.replaced, time.Until(deadline)) {
			v = g.view.Load()
			doc = render(v, r.Context())
		}
		doc.serve(w, r, contentType)
	}
}

func (d document) serve(w http.ResponseWriter, r *http.Request, contentType string) {
	setHeaders(w, contentType, d.etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(d.body))
}

// setHeaders also keeps a browser from running what a plugin wrote.
func setHeaders(w http.ResponseWriter, contentType, etag string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("ETag", etag)
	w.Header().Set("Cache-Control", "private, no-cache")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
}

func (g *Gateway) serveFileIndex(w http.ResponseWriter, r *http.Request) {
	if held := g.filesOf(w, r); held != nil {
		jsonDocument(files.Index{Digest: held.digest, Files: held.Under(".")}).serve(w, r, "application/json")
	}
}

func (g *Gateway) serveFile(w http.ResponseWriter, r *http.Request) {
	held := g.filesOf(w, r)
	if held == nil {
		return
	}
	file, found := held.Find(r.PathValue("file"))
	if !found {
		http.Error(w, "no such file; see "+catalog.FilesPath(r.PathValue("plugin")), http.StatusNotFound)
		return
	}
	reader, err := held.Read(file)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer reader.Close()
	contentType := cmp.Or(file.MediaType(), "application/octet-stream")
	if strings.HasPrefix(contentType, "text/") {
		contentType += "; charset=utf-8"
	}
	setHeaders(w, contentType, strconv.Quote(file.Digest))
	http.ServeContent(w, r, "", time.Time{}, reader)
}

// filesOf answers the request itself when it returns nil.
func (g *Gateway) filesOf(w http.ResponseWriter, r *http.Request) *heldFiles {
	id := r.PathValue("plugin")
	plugin := g.view.Load().plugins[id]
	if plugin == nil {
		http.Error(w, fmt.Sprintf("this catalog has no skills of a plugin %q", id), http.StatusNotFound)
		return nil
	}
	held := plugin.await(r.Context())
	if held == nil {
		unavailable(w, "the plugin's files have not arrived from the manager yet")
	}
	return held
}
