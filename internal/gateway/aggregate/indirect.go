package aggregate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/discovery"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// cancelTimeout bounds the cancellation of a task whose caller has left.
const cancelTimeout = 5 * time.Second

// indirect turns discovery.CallTool and discovery.ReadSkill into the requests that they stand for. It comes before the
// audit and the rules, so those see only the real tool or file. What it cannot turn goes on as it is, and is refused.
type indirect struct {
	protocol.Backend
	view func() *View
}

func (b indirect) Call(ctx context.Context, request *protocol.Request) (json.RawMessage, error) {
	switch discovery.Called(request) {
	case discovery.CallTool:
		return b.callTool(ctx, discovery.Unwrap(request))
	case discovery.ReadSkill:
		return b.readSkill(ctx, request)
	}
	return b.Backend.Call(ctx, request)
}

// callTool does for a client what it would have done had it seen the tool's definition.
func (b indirect) callTool(ctx context.Context, request *protocol.Request) (json.RawMessage, error) {
	v, name := b.view().For(ctx), discovery.Called(request)
	if name == discovery.ReadSkill {
		return b.readSkill(ctx, request)
	}
	to, found := v.tools[name]
	if !found || v.Grant(ctx).CheckTool(access.Tool{Plugin: to.server.Plugin, Server: to.server.Name, Name: to.name, ReadOnly: access.IsReadOnly(to.definition)}) != nil {
		return b.Backend.Call(ctx, request)
	}
	if !isForModels(to.definition) {
		return discovery.Failure(fmt.Errorf("%s is only for its server's own pages", name)), nil
	}
	if protocol.IsStateless(request.Client.Version) {
		request.Client.Headers = map[string]string{}
		for header, values := range v.States[to.server.ID].Lists.ParamHeaders[to.name].Headers(request.Params.Get("arguments")) {
			request.Client.Headers[strings.ToLower(strings.TrimPrefix(header, protocol.HeaderParamPrefix))] = values[0]
		}
	}
	if to.definition.Object("execution").Text("taskSupport") == "required" && !request.Params.Has("task") {
		return b.awaitTask(ctx, withParam(request, "task", jsonrpc.EmptyObject))
	}
	return b.Backend.Call(ctx, request)
}

// awaitTask begins a task, and returns its result.
func (b indirect) awaitTask(ctx context.Context, request *protocol.Request) (json.RawMessage, error) {
	result, err := b.Backend.Call(ctx, request)
	id := jsonrpc.ParseObject(result).Object("task").Get("taskId")
	if id == nil {
		return result, err
	}
	about := *request
	about.Method, about.Params = protocol.MethodTaskResult, jsonrpc.Object{}.With("taskId", id).ReplaceMeta(request.Params.Meta().Without(protocol.MetaProgressToken))
	if result, err = b.Backend.Call(ctx, &about); ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_, _ = b.Backend.Call(ctx, &protocol.Request{Method: protocol.MethodCancelTask, Params: about.Params, Caller: about.Caller, Client: about.Client})
	}
	return result, err
}

func (b indirect) readSkill(ctx context.Context, request *protocol.Request) (json.RawMessage, error) {
	arguments := discovery.Arguments(request)
	uri, found := b.view().SkillsFor(ctx).URI(arguments.Text("name"), cmp.Or(arguments.Text("file"), catalog.SkillFile))
	if !found {
		return b.Backend.Call(ctx, request)
	}
	read := *request
	read.Method, read.Params = protocol.MethodReadResource, protocol.URIParams(uri).ReplaceMeta(request.Params.Meta())
	raw, failed := b.Backend.Call(ctx, &read)
	if failed != nil {
		return discovery.Failure(failed), nil
	}
	var contents [1]json.RawMessage
	if err := json.Unmarshal(jsonrpc.Lookup(raw, "contents"), &contents); err != nil {
		return nil, err
	}
	if file := jsonrpc.ParseObject(contents[0]); file.Has("text") {
		return discovery.Result(discovery.Text(file.Text("text"))), nil
	}
	return discovery.Result(jsonrpc.Object{}.With("type", jsonrpc.Quote("resource")).With("resource", contents[0]).JSON()), nil
}
