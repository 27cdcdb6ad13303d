package aggregate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/audit"
	"github.com/plugdock/plugdock/internal/gateway/skills"
	"github.com/plugdock/plugdock/internal/gateway/upstream"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// call is the only way from an agent to a server, whatever the endpoint: admit the request, and send it.
func (a *Aggregator) call(ctx context.Context, server *upstream.Server, request *protocol.Request) (json.RawMessage, error) {
	a.running.Add(1)
	defer a.running.Add(-1)
	audit.Target(ctx, server, request.Params.Text("name"))
	// What is refused anyway does not wait for the server.
	if err := a.View().screen(ctx, server, request); err != nil {
		return nil, err
	}
	counted := !countsAsCall(request)
	// A call that was held, or came back unsent, may meet other rules and lists by the time that it is sent.
	return a.send(ctx, server, request, func(lists *upstream.Lists) error {
		grant := a.View().Grant(ctx)
		permit, err := admit(ctx, grant, server, lists, request)
		if err != nil || counted {
			return err
		}
		if err := grant.Count(permit, time.Now()); err != nil {
			return audit.Limited(jsonrpc.Errorf(jsonrpc.CodeInternal, "%v", err))
		}
		counted = true
		return nil
	})
}

// screen makes the checks that need nothing of the server's lists.
func (v *View) screen(ctx context.Context, server *upstream.Server, request *protocol.Request) error {
	if request.Method != protocol.MethodCallTool {
		return v.screenPlugin(ctx, server)
	}
	if err := access.CheckParams(request.Params); err != nil {
		return denied(err)
	}
	return denied(v.Grant(ctx).CheckTool(access.Tool{Plugin: server.Plugin, Server: server.Name, Name: request.Params.Text("name"), ReadOnly: true}))
}

func (v *View) screenPlugin(ctx context.Context, server *upstream.Server) error {
	if grant := v.Grant(ctx); !grant.Plugin(server.Plugin) {
		return denied(grant.Hidden(server.String()))
	}
	return nil
}

// admit decides on a request just before it is sent. For a tool it also checks the headers that repeat the arguments.
func admit(ctx context.Context, grant access.Grant, server *upstream.Server, lists *upstream.Lists, request *protocol.Request) (access.Permit, error) {
	if request.Method != protocol.MethodCallTool {
		use := grant.Use
		if !isKnown(request) {
			use = grant.UseUnknown
		}
		permit, err := use(serverWith(server.ID, lists))
		return permit, denied(err)
	}
	tool := access.Tool{Plugin: server.Plugin, Server: server.Name, Name: request.Params.Text("name")}
	switch listed := lists.HasTool(tool.Name); {
	case !listed && lists.NeedApproval:
		return nil, notApproved(server, tool.Name)
	case !listed && grant.NarrowsTools(server.Plugin):
		// A server might accept another spelling of a denied tool's name.
		return nil, denied(fmt.Errorf("%s lists no tool named %.100q", server.ID, tool.Name))
	case listed && grant.NeedsReadOnly():
		i := slices.IndexFunc(lists.Tools, func(item upstream.Item) bool { return item.Key == tool.Name })
		tool.ReadOnly = access.IsReadOnly(lists.Tools[i].Fields)
	}
	permit, err := grant.Call(ctx, tool, request.Params.Get("arguments"))
	if err != nil {
		return nil, denied(err)
	}
	return permit, lists.ParamHeaders[tool.Name].Check(request)
}

// isKnown reports whether MCP or its skills extension defines a request's method.
func isKnown(request *protocol.Request) bool {
	switch request.Method {
	case protocol.MethodComplete, protocol.MethodPing, protocol.MethodSetLevel, skills.MethodList, skills.MethodGet, skills.MethodReadDirectory,
		protocol.MethodGetTask, protocol.MethodListTasks, protocol.MethodTaskResult, protocol.MethodUpdateTask, protocol.MethodCancelTask:
		return true
	}
	return protocol.IsList(request.Method) || protocol.TargetKey(request.Method) != ""
}

// countsAsCall reports whether a request counts against a rate limit.
func countsAsCall(request *protocol.Request) bool {
	return protocol.TargetKey(request.Method) != "" || !isKnown(request)
}

// denied turns a decision of the rules into the answer to an agent, and marks it for the audit record. Nil stays nil.
func denied(err error) error {
	if err == nil {
		return nil
	}
	return audit.Denied(jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err))
}

func notApproved(server *upstream.Server, tool string) error {
	return audit.Denied(jsonrpc.Errorf(jsonrpc.CodeInvalidParams,
		"%s has no approved tool named %.100q; a new or changed tool waits for plugdock approve %s", server.ID, tool, server.Plugin))
}

// withParam returns a copy of a request in which one parameter differs.
func withParam(request *protocol.Request, key string, value json.RawMessage) *protocol.Request {
	changed := *request
	changed.Params = request.Params.With(key, value)
	return &changed
}
