package aggregate

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/gateway/upstream"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// maxAliasBytes bounds an argument that is looked at as an alias.
const maxAliasBytes = 8 << 10

type aliasesKey struct{}

// WithAliases notes in a request's context whether it has catalog.QueryAliases.
func WithAliases(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.RawQuery, catalog.QueryAliases) && r.URL.Query().Has(catalog.QueryAliases) {
			r = r.WithContext(context.WithValue(r.Context(), aliasesKey{}, true))
		}
		next.ServeHTTP(w, r)
	})
}

func wantsAliases(ctx context.Context) bool { return ctx.Value(aliasesKey{}) != nil }

// callLinked is call for the merged endpoint, where each URI that a server hands out must lead back to it. A read of an
// alias passes that as asked.
func (m merged) callLinked(ctx context.Context, server *upstream.Server, request *protocol.Request, asked string) (json.RawMessage, error) {
	if arguments := request.Params.Get("arguments"); jsonrpc.Mentions(arguments, catalog.AliasMarker) {
		request = withParam(request, "arguments", withOwnURIs(arguments, server.ID))
	}
	result, err := m.call(ctx, server, request)
	if err != nil || request.Method != protocol.MethodReadResource && !mayHaveLinks(result) {
		return result, err
	}
	v, own := m.View().For(ctx), request.Params.Text("uri")
	l := relinker{link: func(uri string) string {
		switch {
		case asked != "" && uri == own:
			return asked
		case strings.HasPrefix(uri, "data:"), catalog.IsWebURL(uri) && !server.State().Lists.Declares("resources"),
			!wantsAliases(ctx) && v.resources.holds(server, uri):
			return uri
		}
		return catalog.LinkAlias(server.Plugin, server.Name, uri)
	}}
	return l.object(result, l.result), nil
}

// mayHaveLinks spares the parsing of nearly all results. Its first word begins the types of blocks, and "resourceUri".
func mayHaveLinks(result json.RawMessage) bool {
	return jsonrpc.Mentions(result, `"resource`) || jsonrpc.Mentions(result, `/resourceUri"`) || jsonrpc.Mentions(result, `/outputTemplate"`)
}

// withOwnURIs gives a server its own URI for each string in arguments that is an alias of it: a model passes links on.
func withOwnURIs(arguments json.RawMessage, server upstream.ID) (out json.RawMessage) {
	copied, end := 0, 0
	for token := range jsonrpc.Tokens(arguments) {
		end += bytes.IndexByte(arguments[end:], token[0]) + len(token) // Only white space lies between tokens.
		if len(token) > maxAliasBytes || !bytes.Contains(token, []byte(catalog.AliasMarker)) {
			continue
		}
		if plugin, name, own, isAlias := catalog.ParseAlias(jsonrpc.Unquote(token)); isAlias && server == (upstream.ID{Plugin: plugin, Name: name}) {
			out, copied = append(append(out, arguments[copied:end-len(token)]...), jsonrpc.Quote(own)...), end
		}
	}
	if out == nil {
		return arguments
	}
	return append(out, arguments[copied:]...)
}

// relinker replaces the URIs in the places where MCP and MCP Apps have them. Text and structuredContent are opaque.
// It copies only what it changes, since no budget counts the copies of a large result.
type relinker struct {
	link    func(uri string) string
	changes int
}

// result takes that of a tool, a prompt, a resource or a task.
func (l *relinker) result(fields jsonrpc.Object) jsonrpc.Object {
	fields = l.items(fields, "content", l.block)
	fields = l.items(fields, "contents", l.resource)
	fields = l.items(fields, "messages", func(message jsonrpc.Object) jsonrpc.Object { return l.within(message, "content", l.block) })
	if fields.Has("taskId") {
		fields = l.within(fields, "result", func(outcome jsonrpc.Object) jsonrpc.Object { return l.result(outcome.Without("taskId")) })
	}
	return l.pages(fields)
}

func (l *relinker) block(content jsonrpc.Object) jsonrpc.Object {
	if content.Text("type") == "resource_link" {
		return l.resource(content)
	}
	return l.within(content, "resource", l.resource)
}

func (l *relinker) resource(fields jsonrpc.Object) jsonrpc.Object { return l.member(fields, "uri") }

// pages takes a tool or its result. The flat keys are those of an earlier draft of MCP Apps, and of OpenAI's.
func (l *relinker) pages(fields jsonrpc.Object) jsonrpc.Object {
	return l.within(fields, "_meta", func(meta jsonrpc.Object) jsonrpc.Object {
		meta = l.within(meta, "ui", func(ui jsonrpc.Object) jsonrpc.Object { return l.member(ui, "resourceUri") })
		return l.member(l.member(meta, "ui/resourceUri"), "openai/outputTemplate")
	})
}

func (l *relinker) member(fields jsonrpc.Object, key string) jsonrpc.Object {
	if uri := fields.Text(key); uri != "" {
		if linked := l.link(uri); linked != uri {
			l.changes++
			return fields.With(key, jsonrpc.Quote(linked))
		}
	}
	return fields
}

func (l *relinker) items(fields jsonrpc.Object, key string, edit func(jsonrpc.Object) jsonrpc.Object) jsonrpc.Object {
	items, before := jsonrpc.ParseArray(fields.Get(key)), l.changes
	for i, item := range items {
		items[i] = l.object(item, edit)
	}
	if l.changes == before {
		return fields
	}
	return fields.With(key, rawjson.Array(items))
}

func (l *relinker) within(fields jsonrpc.Object, key string, edit func(jsonrpc.Object) jsonrpc.Object) jsonrpc.Object {
	before := l.changes
	if inner := l.object(fields.Get(key), edit); l.changes > before {
		return fields.With(key, inner)
	}
	return fields
}

// object returns raw itself unless edit replaces a URI in it.
func (l *relinker) object(raw json.RawMessage, edit func(jsonrpc.Object) jsonrpc.Object) json.RawMessage {
	before := l.changes
	if edited := edit(jsonrpc.ParseObject(raw)); l.changes > before {
		return edited.JSON()
	}
	return raw
}
