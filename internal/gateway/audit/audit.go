// Package audit records what a gateway does for whom: one record for each call, skill read and refusal, the spans of
// traces, and Prometheus metrics.
package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/upstream"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/redact"
)

// maxLoggedName bounds a name that an agent or a plugin chose.
const maxLoggedName = 200

// Outcome says how a request ended.
type Outcome string

// The outcomes of HTTP requests that are refused.
const (
	Unauthenticated Outcome = "unauthenticated"
	Forbidden       Outcome = "denied"
)

const (
	succeeded     Outcome = "ok"
	toolError     Outcome = "tool_error"
	inputRequired Outcome = "input_required"
	failed        Outcome = "error"
	limited       Outcome = "limited"
	unavailable   Outcome = "unavailable"
	cancelled     Outcome = "cancelled"
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{succeeded, toolError, inputRequired, failed, Forbidden, limited, Unauthenticated, unavailable, cancelled}

// Denied marks an error as the catalog's refusal of a request.
func Denied(err error) error { return refusal{err, Forbidden} }

// Limited marks an error as the refusal of a request that is past a limit.
func Limited(err error) error { return refusal{err, limited} }

type refusal struct {
	error
	outcome Outcome
}

func (e refusal) Unwrap() error { return e.error }

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

func outcomeOf(ctx context.Context, result json.RawMessage, err error) Outcome {
	var fields jsonrpc.Object
	if jsonrpc.Mentions(result, `"isError"`) || protocol.MayNeedInput(result) {
		fields = jsonrpc.ParseObject(result)
	}
	switch refusal, refused := errors.AsType[refusal](err); {
	case err == nil && fields.True("isError"):
		return toolError
	case err == nil && fields.Text("resultType") == "input_required":
		return inputRequired
	case err == nil:
		return succeeded
	case refused:
		return refusal.outcome
	case ctx.Err() != nil:
		return cancelled
	case errors.Is(err, upstream.ErrUnavailable):
		return unavailable
	}
	return failed
}

// settings is what records take from one configuration.
type settings struct {
	catalog   string
	revisions map[string]string
	// secrets is nil unless arguments are recorded.
	secrets func() *redact.Redactor
}

// Apply takes the configuration that agents get from now on.
func (r *Recorder) Apply(cfg *config.Config) {
	next := &settings{catalog: cfg.Name, revisions: make(map[string]string, len(cfg.Plugins))}
	for _, plugin := range cfg.Plugins {
		next.revisions[plugin.ID] = plugin.RevisionName
	}
	if cfg.AuditArguments {
		next.secrets = sync.OnceValue(func() *redact.Redactor { return knownSecrets(cfg) })
	}
	r.settings.Store(next)
}

// entry is the record of a request in progress. Only the request's own goroutine uses it.
type entry struct {
	recorder *Recorder
	settings *settings
	start    time.Time

	id     upstream.ID
	server *upstream.Server
	// name is that of a tool, a prompt, a task or a skill's file.
	method, name string
	outcome      Outcome
	// extra holds the fields that few records have.
	extra []slog.Attr
}

type entryKey struct{}

func (r *Recorder) begin(id upstream.ID, method string) *entry {
	return &entry{recorder: r, settings: cmp.Or(r.settings.Load(), &settings{}), start: time.Now(), id: id, method: method}
}

// Target tells the record of ctx's request which server that is for, and the server's own name for its tool or prompt.
// The revision in the record is the one that serves at the last call of Target.
func Target(ctx context.Context, server *upstream.Server, name string) {
	if e, ok := ctx.Value(entryKey{}).(*entry); ok {
		e.server, e.id, e.settings = server, server.ID, e.recorder.settings.Load()
		if protocol.TargetKey(e.method) == "name" {
			e.name = name
		}
	}
}

// write logs the record. It holds no result, URI or error text, since any of them may hold a user's data.
func (e *entry) write(ctx context.Context, caller protocol.Caller) {
	tool, name, traceID := "", shorten(e.name), ""
	if e.method == protocol.MethodCallTool {
		tool, name = name, ""
	}
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		traceID = span.TraceID().String()
	}
	took := time.Since(e.start)
	attrs := append(make([]slog.Attr, 0, 16),
		slog.String("catalog", e.settings.catalog), slog.String("plugin", shorten(e.id.Plugin)), slog.String("server", shorten(e.id.Name)),
		slog.String("method", shorten(e.method)), slog.String("tool", tool), slog.String("outcome", string(e.outcome)),
		slog.Float64("durationMs", float64(took.Microseconds())/1000),
		slog.String("caller", caller.Name), slog.String("pod", caller.Pod),
		slog.String("revision", e.settings.revision(ctx, e.id.Plugin)), slog.String("traceId", traceID))
	if name != "" {
		attrs = append(attrs, slog.String("name", name))
	}
	// The record of a call that was cancelled is exported like any other.
	e.recorder.log.LogAttrs(context.WithoutCancel(ctx), slog.LevelInfo, "call", append(attrs, e.extra...)...)

	if e.server != nil && protocol.TargetKey(e.method) != "" {
		e.recorder.calls.WithLabelValues(e.id.Plugin, e.id.Name, e.method, e.listedTool(), string(e.outcome)).Inc()
		e.recorder.duration.WithLabelValues(e.id.Plugin, e.id.Name).Observe(took.Seconds())
	}
}

// listedTool is empty unless the server lists the tool, or agents could create any number of series and span names.
func (e *entry) listedTool() string {
	if e.method != protocol.MethodCallTool || e.server == nil || !e.server.State().Lists.HasTool(e.name) {
		return ""
	}
	return shorten(e.name)
}

// shorten also makes text UTF-8, without which the Prometheus client panics and OTLP loses a whole batch.
func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxLoggedName)], "?")
}
