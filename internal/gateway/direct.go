package gateway

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/plugdock/plugdock/internal/relay"
)

// direct is the backend of a server's own path: that server as it is, under the catalog's rules.
type direct struct{ *server }

func (d direct) Describe(ctx context.Context) (relay.Description, error) {
	// A server that has ever answered is described from memory, so that agents can connect during its restart.
	if !d.state.Load().offer.read {
		if _, err := d.await(ctx); err != nil {
			return relay.Description{}, err
		}
	}
	return d.upstream.Describe(ctx)
}

func (d direct) Listen(ctx context.Context, filter relay.Filter, deliver func(relay.Notification)) (func(), error) {
	stop, err := d.upstream.Listen(ctx, filter, deliver)
	if err != nil {
		return nil, err
	}
	stopOwn := d.ruleChanges.Listen(filter, deliver)
	return func() { stop(); stopOwn() }, nil
}

func (d direct) Call(ctx context.Context, request *relay.Request) (json.RawMessage, error) {
	switch request.Method {
	case relay.ListTools:
		return d.listTools(ctx, request)
	case methodListSkills, methodGetSkill:
		return d.skills(ctx, request)
	case relay.SetLevel:
		if !d.state.Load().ready {
			return json.RawMessage("{}"), nil
		}
	}
	return d.call(ctx, request)
}

func (d direct) listTools(ctx context.Context, request *relay.Request) (result json.RawMessage, err error) {
	if state := d.state.Load(); state.ready || !state.offer.read || request.Params.Has("cursor") {
		result, err = d.call(ctx, request)
	} else {
		tools := make([]json.RawMessage, len(state.offer.tools))
		for i, tool := range state.offer.tools {
			tools[i] = tool.fields.JSON()
		}
		result = toolList.result(tools)
	}
	rules := d.gateway.view.Load().rules
	if err != nil || !rules.Restricts() {
		return result, err
	}
	return rewriteItems(result, toolList.field, func(tool relay.Object) (relay.Object, bool) {
		return tool, rules.Permits(d.plugin, d.name, tool.Text("name"))
	}), nil
}

// skills passes on those that the server itself offers, unless they have hooks or the name of one of the user's own.
// Hooks cannot be taken out: the server has published the file's digest. Hosts load no skill whose file differs from
// its entry, so withholding the entry is enough.
func (d direct) skills(ctx context.Context, request *relay.Request) (json.RawMessage, error) {
	result, err := d.call(ctx, request)
	if err != nil {
		return nil, err
	}
	own := slices.Concat(d.gateway.view.Load().config.OwnSkills, ownSkills(ctx))
	withheld := func(skill relay.Object) bool {
		frontmatter := skill.Object("frontmatter")
		return frontmatter.Has("hooks") || slices.Contains(own, frontmatter.Text("name"))
	}
	if withheld(relay.Fields(result).Object("skill")) {
		return nil, relay.Errorf(relay.CodeInvalidParams, "the skill is not served: it has hooks, or the name of one of your own skills")
	}
	return rewriteItems(result, "skills", func(skill relay.Object) (relay.Object, bool) { return skill, !withheld(skill) }), nil
}
