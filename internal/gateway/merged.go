package gateway

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/relay"
)

const (
	mergedInfo         = `{"name":"plugdock","version":"1"}`
	mergedCapabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
		`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{},` +
		`"extensions":{"io.modelcontextprotocol/skills":{"directoryRead":true}}}`
)

// merged is the backend of /mcp: every server and every skill of the catalog as one MCP server.
type merged struct{ *Gateway }

func (m merged) Describe(context.Context) (relay.Description, error) {
	return relay.Description{
		ServerInfo:   json.RawMessage(mergedInfo),
		Capabilities: json.RawMessage(mergedCapabilities),
		Instructions: m.view.Load().instructions,
	}, nil
}

func (m merged) Call(ctx context.Context, request *relay.Request) (json.RawMessage, error) {
	v := m.view.Load()
	if relay.IsList(request.Method) && request.Params.Text("cursor") != "" {
		return nil, errBadCursor
	}
	switch request.Method {
	case relay.ListTools:
		return v.toolsJSON, nil
	case relay.ListPrompts:
		return v.promptsJSON, nil
	case relay.ListResources:
		return v.resourcesFor(ctx), nil
	case relay.ListTemplates:
		return v.templatesJSON, nil
	case relay.CallTool:
		return m.callByName(ctx, request, "tool", func(v *view) map[string]target { return v.tools })
	case relay.GetPrompt:
		return m.callByName(ctx, request, "prompt", func(v *view) map[string]target { return v.prompts })
	case relay.ReadResource:
		return v.readResource(ctx, request)
	case relay.Complete:
		return v.complete(ctx, request)
	case methodListSkills:
		return v.forAgent(ctx).listSkills(request.Params.Text("cursor"))
	case methodGetSkill:
		return v.forAgent(ctx).getSkill(request.Params.Text("uri"))
	case methodReadDirectory:
		return v.forAgent(ctx).readDirectory(request.Params.Text("uri"))
	case relay.SetLevel, relay.Ping:
		return json.RawMessage("{}"), nil
	}
	return nil, relay.Errorf(relay.CodeMethodNotFound, "method %.100q is not offered here", request.Method)
}

var errBadCursor = relay.Errorf(relay.CodeInvalidParams, "the cursor is not one of this gateway's; list again without it")

func (m merged) callByName(
	ctx context.Context, request *relay.Request, kind string, table func(*view) map[string]target,
) (json.RawMessage, error) {
	name := request.Params.Text("name")
	v := m.view.Load()
	to, found := table(v)[name]
	if !found {
		// The name may be of a denied tool, or of a server that a new gateway has not reached yet.
		if to, found = v.denied(name); !found || request.Method != relay.CallTool {
			if err := v.awaitOwner(ctx, name); err != nil {
				return nil, err
			}
			to, found = table(m.latest(v))[name]
		}
	}
	if !found {
		return nil, relay.Errorf(relay.CodeInvalidParams, "catalog %q has no %s named %.100q", v.config.Name, kind, name)
	}
	return to.server.call(ctx, withParam(request, "name", relay.Quote(to.name)))
}

// latest builds a view only when a server has changed since v, so that wrong names cost little.
func (m merged) latest(v *view) *view {
	for key, server := range v.servers {
		if server.state.Load() != v.states[key] {
			return m.refresh()
		}
	}
	return v
}

// denied finds a tool that the rules keep out of the list, so that its call is refused with the reason, and logged.
func (v *view) denied(name string) (target, bool) {
	if !v.rules.Restricts() {
		return target{}, false
	}
	for key, state := range v.states {
		for _, tool := range state.offer.tools {
			if v.rules.Name(key.plugin, key.name, tool.key) == name {
				return target{v.servers[key], tool.key}, true
			}
		}
	}
	return target{}, false
}

// awaitOwner waits for the server that a name points at, if any, and says why it is away.
func (v *view) awaitOwner(ctx context.Context, name string) error {
	for key, server := range v.servers {
		if strings.HasPrefix(name, catalog.ToolPrefix(key.plugin, key.name)) {
			_, err := server.await(ctx)
			return err
		}
	}
	return nil
}

func (v *view) complete(ctx context.Context, request *relay.Request) (json.RawMessage, error) {
	ref := request.Params.Object("ref")
	key := "name"
	to, found := v.prompts[ref.Text(key)]
	if ref.Text("type") == "ref/resource" {
		key = "uri"
		to, found = v.resources.find(ref.Text(key))
	}
	if !found {
		return nil, relay.Errorf(relay.CodeInvalidParams, "there is no prompt or resource %.100q", ref.Text(key))
	}
	result, err := to.server.call(ctx, withParam(request, "ref", ref.With(key, relay.Quote(to.name)).JSON()))
	if isMethodNotFound(err) {
		// The gateway declares completions for all its servers, so one without them has none to suggest.
		return json.RawMessage(`{"completion":{"values":[]}}`), nil
	}
	return result, err
}

func (m merged) Listen(ctx context.Context, filter relay.Filter, deliver func(relay.Notification)) (func(), error) {
	stops := []func(){m.hub.Listen(filter, deliver)}
	stopAll := func() {
		for _, stop := range stops {
			stop()
		}
	}
	for _, uri := range filter.URIs {
		stop, err := m.view.Load().subscribe(ctx, uri, deliver)
		if err != nil {
			stopAll()
			return nil, err
		}
		stops = append(stops, stop)
	}
	return stopAll, nil
}
