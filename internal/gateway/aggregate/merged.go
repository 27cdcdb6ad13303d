package aggregate

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/audit"
	"github.com/plugdock/plugdock/internal/gateway/discovery"
	"github.com/plugdock/plugdock/internal/gateway/skills"
	"github.com/plugdock/plugdock/internal/gateway/upstream"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

const (
	mergedInfo         = `{"name":"plugdock","version":"1"}`
	mergedCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
		`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{},` +
		`"tasks":{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}},` +
		`"extensions":{"io.modelcontextprotocol/skills":{"directoryRead":true},"io.modelcontextprotocol/tasks":{}}}`
)

var errForeignCursor = jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "the cursor is not one of this gateway's; list again without it")

// merged is the backend of /mcp: every server and every skill of the catalog as one MCP server.
type merged struct{ *Aggregator }

func (m merged) Describe(ctx context.Context) (protocol.Description, error) {
	v := m.View().For(ctx)
	return protocol.Description{
		ServerInfo:   json.RawMessage(mergedInfo),
		Capabilities: json.RawMessage(mergedCapabilities),
		Instructions: v.offerTo(ctx, false).instructions,
	}, nil
}

func (m merged) Call(ctx context.Context, request *protocol.Request) (json.RawMessage, error) {
	v := m.View().For(ctx)
	if protocol.IsList(request.Method) && request.Params.Text("cursor") != "" {
		return nil, errForeignCursor
	}
	switch request.Method {
	case protocol.MethodListTools:
		return v.offerTo(ctx, request.Params.Meta().True(discovery.MetaUnlisted)).tools, nil
	case protocol.MethodListPrompts:
		return v.offerTo(ctx, false).prompts, nil
	case protocol.MethodListResources:
		return v.Skills.FilterResources(ctx, v.offerTo(ctx, false).resources), nil
	case protocol.MethodListResourceTemplates:
		return v.offerTo(ctx, false).templates, nil
	case protocol.MethodCallTool:
		return m.callTool(ctx, v, request)
	case protocol.MethodGetPrompt:
		return m.callByName(ctx, request, "prompt", func(v *View) map[string]target { return v.prompts })
	case protocol.MethodReadResource:
		return m.readResource(ctx, v, request)
	case protocol.MethodComplete:
		return m.complete(ctx, v, request)
	case protocol.MethodListTasks:
		return m.listTasks(ctx, v, request)
	case protocol.MethodGetTask, protocol.MethodTaskResult, protocol.MethodUpdateTask, protocol.MethodCancelTask:
		return m.callAboutTask(ctx, v, request)
	case skills.MethodList:
		return v.SkillsFor(ctx).List(request.Params.Text("cursor"))
	case skills.MethodGet:
		return v.readSkill(ctx, request, (*skills.Index).Get)
	case skills.MethodReadDirectory:
		return v.readSkill(ctx, request, (*skills.Index).ReadDirectory)
	case protocol.MethodSetLevel, protocol.MethodPing:
		return json.RawMessage("{}"), nil
	}
	return nil, jsonrpc.Errorf(jsonrpc.CodeMethodNotFound, "method %.100q is not offered here", request.Method)
}

// callTool answers the gateway's own tools under either discovery, so a client's list outlasts a change of that.
func (m merged) callTool(ctx context.Context, v *View, request *protocol.Request) (json.RawMessage, error) {
	switch discovery.Called(request) {
	case discovery.SearchTools:
		return answerSearch(ctx, request, v.findTools)
	case discovery.SearchSkills:
		return answerSearch(ctx, request, v.findSkills)
	case discovery.CallTool:
		return discovery.Failure(discovery.ErrBadCall), nil
	case discovery.ReadSkill:
		name := discovery.Arguments(request).Text("name")
		if err := v.checkHidden(ctx, target{}, "skill", name); err != nil {
			return nil, err
		}
		return discovery.NoSkill(name), nil
	}
	return m.callByName(ctx, request, "tool", func(v *View) map[string]target { return v.tools })
}

// callByName finds the server behind the merged name of a tool or a prompt, and calls it by its own name.
func (m merged) callByName(
	ctx context.Context, request *protocol.Request, kind string, table func(*View) map[string]target,
) (json.RawMessage, error) {
	name := request.Params.Text("name")
	v := m.View().For(ctx)
	to, found := table(v)[name]
	if !found {
		// The name may be of a denied tool, or of a server that a new gateway has not reached yet.
		if to, found = v.findDenied(name); !found || request.Method != protocol.MethodCallTool {
			owner, err := v.waitForOwner(ctx, name, request)
			if err != nil {
				return nil, err
			}
			to, found = table(m.latest(ctx, v))[name]
			if !found && owner != nil && request.Method == protocol.MethodCallTool && owner.State().Lists.NeedApproval {
				return nil, notApproved(owner, name)
			}
		}
	}
	if err := v.checkHidden(ctx, to, kind, name); err != nil {
		return nil, err
	}
	if !found {
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "catalog %q has no %s named %.100q", v.Config.Name, kind, name)
	}
	return m.callLinked(ctx, to.server, withParam(request, "name", jsonrpc.Quote(to.name)), "")
}

// checkHidden gives a caller from whom plugins are hidden one answer for what is theirs and for what does not exist,
// which is a target with no server.
func (v *View) checkHidden(ctx context.Context, to target, kind, name string) error {
	grant := v.Grant(ctx)
	if grant.AllPlugins() || to.server != nil && grant.Plugin(to.server.Plugin) {
		return nil
	}
	if to.server != nil {
		audit.Target(ctx, to.server, to.name)
	}
	return denied(grant.Hidden(fmt.Sprintf("%s %.100q", kind, name)))
}

// readSkill answers a request for a URI under skills.Scheme.
func (v *View) readSkill(ctx context.Context, request *protocol.Request, read func(*skills.Index, string) (json.RawMessage, error)) (json.RawMessage, error) {
	uri := request.Params.Text("uri")
	plugin, _ := skills.SplitURI(uri)
	if grant := v.Grant(ctx); !grant.Plugin(plugin) {
		return nil, denied(grant.Hidden(fmt.Sprintf("skill %.100q", uri)))
	}
	return read(v.Skills.ForAgent(ctx), uri)
}

// latest builds a view only when a server's lists have changed since v, so that wrong names cost little.
func (m merged) latest(ctx context.Context, v *View) *View {
	for id, endpoint := range v.endpoints {
		if now := endpoint.server.OwnState(ctx).Lists; now.Loaded && !now.OffersSame(v.States[id].Lists) {
			return m.Refresh().For(ctx)
		}
	}
	return v
}

// findDenied finds a tool that the rules or a missing approval keep out of the list, so that its call is refused with the reason, and logged.
func (v *View) findDenied(name string) (target, bool) {
	for id, state := range v.States {
		for _, tool := range state.Lists.Withheld {
			if v.Policy.Tools.Name(id.Plugin, id.Name, tool) == name {
				return target{server: v.endpoints[id].server, name: tool}, true
			}
		}
		if !v.Policy.Tools.Restricts() {
			continue
		}
		for _, tool := range state.Lists.Tools {
			if v.Policy.Tools.Name(id.Plugin, id.Name, tool.Key) == name {
				return target{server: v.endpoints[id].server, name: tool.Key}, true
			}
		}
	}
	return target{}, false
}

// waitForOwner waits for the server that a name points at, if any, and says why it is unavailable.
func (v *View) waitForOwner(ctx context.Context, name string, request *protocol.Request) (*upstream.Server, error) {
	grant := v.Grant(ctx)
	for id, endpoint := range v.endpoints {
		if strings.HasPrefix(name, catalog.ToolPrefix(id.Plugin, id.Name)) && grant.Plugin(id.Plugin) {
			audit.Target(ctx, endpoint.server, strings.TrimPrefix(name, catalog.ToolPrefix(id.Plugin, id.Name)))
			_, err := endpoint.server.WaitReady(ctx, request.Params.Size())
			return endpoint.server, err
		}
	}
	return nil, nil
}

func (m merged) complete(ctx context.Context, v *View, request *protocol.Request) (json.RawMessage, error) {
	ref := request.Params.Object("ref")
	key := "name"
	to, found := v.prompts[ref.Text(key)]
	if ref.Text("type") == "ref/resource" {
		key = "uri"
		to, found = v.resources.find(ref.Text(key))
	}
	if err := v.checkHidden(ctx, to, "prompt or resource", ref.Text(key)); err != nil {
		return nil, err
	}
	if !found {
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "there is no prompt or resource %.100q", ref.Text(key))
	}
	result, err := m.call(ctx, to.server, withParam(request, "ref", ref.With(key, jsonrpc.Quote(to.name)).JSON()))
	if upstream.IsMethodNotFound(err) {
		// The gateway declares completions for all its servers, so one without them has none to suggest.
		return json.RawMessage(`{"completion":{"values":[]}}`), nil
	}
	return result, err
}

func (m merged) Listen(ctx context.Context, filter protocol.Filter, deliver func(jsonrpc.Notification)) (func(), error) {
	stops := []func(){m.watch(ctx, nil, filter, deliver)}
	stopAll := func() {
		for _, stop := range stops {
			stop()
		}
	}
	for _, uri := range filter.URIs {
		stop, err := m.subscribe(ctx, uri, deliver)
		if err != nil {
			stopAll()
			return nil, err
		}
		stops = append(stops, stop)
	}
	return stopAll, nil
}
