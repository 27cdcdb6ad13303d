// Package protocol holds MCP's vocabulary (versions, methods and headers) and [Backend], the interface through which
// every call passes. Packages server and tunnel serve a Backend, and package client implements one.
package protocol

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
)

// Backend is an MCP server without a transport, a handshake or sessions.
type Backend interface {
	// Describe answers both initialize and server/discover.
	Describe(ctx context.Context) (Description, error)

	// Call returns the result object of one request, in the form of any protocol version.
	// A *jsonrpc.Error reaches the client unchanged. The end of ctx cancels the call.
	Call(ctx context.Context, req *Request) (json.RawMessage, error)

	// Listen hands the notifications that pass filter to deliver, until stop is
	// called. ctx bounds only the setting up. deliver must not block.
	Listen(ctx context.Context, filter Filter, deliver func(jsonrpc.Notification)) (stop func(), err error)
}

// NamedBackend is a Backend whose Describe may wait, and that knows its name without it.
type NamedBackend interface{ ServerInfo() json.RawMessage }

// Description is what a server says of itself.
type Description struct {
	ServerInfo   json.RawMessage `json:"serverInfo,omitempty"`
	Capabilities json.RawMessage `json:"capabilities,omitempty"`
	Instructions string          `json:"instructions,omitempty"`
	Meta         json.RawMessage `json:"_meta,omitempty"`
	// Secrets holds the fingerprints of a stdio server's secrets. A bridge sets it, and it goes no further than the gateway.
	Secrets json.RawMessage `json:"secrets,omitempty"`
}

// Supports reports whether the server declares a capability, such as "tools".
func (d Description) Supports(capability string) bool {
	return jsonrpc.ParseObject(d.Capabilities).Has(capability)
}

// Request is one call. A backend that passes it on changed makes a copy, and
// keeps Caller, Client and Peer.
type Request struct {
	Method string
	Params jsonrpc.Object

	// These are zero in Plugdock's own requests.
	Caller Caller
	Client Client
	Peer   Peer
}

// IsAboutTask reports whether the request is for a task that an earlier call began.
func (r *Request) IsAboutTask() bool { return strings.HasPrefix(r.Method, "tasks/") }

// BringsInput reports whether the request repeats a call whose answer asked for input.
func (r *Request) BringsInput() bool {
	return r.Params.Has("requestState") || r.Params.Has("inputResponses")
}

// Client is what the program behind a request says of itself. None of it is verified.
type Client struct {
	// ID is the same for the requests of one session, and no secret. Without a
	// session it is empty, and each request counts as a client of its own.
	ID string

	// Version is the protocol version that the agent speaks.
	Version string

	// Capabilities and Info are those of the agent's initialize. Without a
	// session they are in the request's _meta instead.
	Capabilities, Info json.RawMessage

	// LogLevel is the least severe level that the agent asked for, if any.
	LogLevel string

	// Headers holds the Mcp-Param-* headers, by the lower-case rest of the name.
	Headers map[string]string
}

// Peer is the way back to the caller while its call runs.
type Peer interface {
	// Notify sends progress or a log message. It may block on a slow caller.
	Notify(n jsonrpc.Notification)

	// Request sends a request such as sampling/createMessage and awaits the result.
	Request(ctx context.Context, method string, params jsonrpc.Object) (json.RawMessage, error)
}

// SessionPeer is a Peer that can still be notified after its call has ended.
type SessionPeer interface{ Notifications() Notifier }

// Notifier takes notifications that belong to no call, and never blocks.
type Notifier interface{ Notify(n jsonrpc.Notification) }

// NotifierOf returns the way to a caller after its call, or nil if there is none.
func NotifierOf(peer Peer) Notifier {
	if session, ok := peer.(SessionPeer); ok {
		return session.Notifications()
	}
	return nil
}

// MaxListPages bounds a list of tools, prompts or resources.
const MaxListPages = 1000

var listKeys = map[string]string{
	MethodListTools:             "tools",
	MethodListPrompts:           "prompts",
	MethodListResources:         "resources",
	MethodListResourceTemplates: "resourceTemplates",
}

// Pages yields the result of a request for a list, and those of its further pages. An error ends it.
func Pages(ctx context.Context, backend Backend, request Request, maxPages int) iter.Seq2[json.RawMessage, error] {
	return func(yield func(json.RawMessage, error) bool) {
		for range maxPages {
			next := request
			page, err := backend.Call(ctx, &next)
			cursor := jsonrpc.Lookup(page, "nextCursor")
			if !yield(page, err) || err != nil || jsonrpc.Unquote(cursor) == "" {
				return
			}
			request.Params = request.Params.With("cursor", cursor)
		}
		yield(nil, fmt.Errorf("the answer to %s has more than %d pages", request.Method, maxPages))
	}
}

// List returns the items on all pages of one of the four list methods.
func List(ctx context.Context, backend Backend, method string) ([]json.RawMessage, error) {
	var items []json.RawMessage
	size := 0
	for raw, err := range Pages(ctx, backend, Request{Method: method, Params: jsonrpc.Object{}}, MaxListPages) {
		if err != nil {
			return nil, err
		}
		if size += len(raw); size > jsonrpc.MaxMessageSize {
			return nil, jsonrpc.TooLarge("the answer to " + method)
		}
		var page []json.RawMessage
		if json.Unmarshal(jsonrpc.Lookup(raw, listKeys[method]), &page) != nil {
			return nil, fmt.Errorf("the answer to %s has no array %q", method, listKeys[method])
		}
		items = append(items, page...)
	}
	return items, nil
}
