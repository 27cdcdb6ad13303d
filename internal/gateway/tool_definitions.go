package gateway

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/auth"
	"github.com/plugdock/plugdock/internal/gateway/upstream"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

// toolDefinitions holds tools as their servers list them, by their names at /mcp.
type toolDefinitions map[string]json.RawMessage

// serveToolDefinitions answers from the gateway's lists, so it starts no session and wakes no server.
func (g *Gateway) serveToolDefinitions(w http.ResponseWriter, r *http.Request) {
	v, plugin := g.view.Load(), r.PathValue("plugin")
	if !g.admits(w, r, v, plugin) {
		return
	}
	plugins := v.Skills.Catalog.Plugins
	i := slices.IndexFunc(plugins, func(p catalog.FeedPlugin) bool { return p.ID == plugin })
	if i < 0 {
		http.Error(w, fmt.Sprintf("this catalog has no plugin %.100q", plugin), http.StatusNotFound)
		return
	}
	definitions, grant := toolDefinitions{}, v.Grant(r.Context())
	for _, server := range plugins[i].Servers {
		id := upstream.ID{Plugin: plugin, Name: server.Name}
		for _, tool := range v.withheld(r, id) {
			definitions[v.Policy.Tools.Name(plugin, id.Name, tool.Key)] = tool.Fields.JSON()
		}
		for _, tool := range v.Permitted[id] {
			if grant.RulesCover(tool.Access) {
				definitions[tool.Name] = tool.Fields.JSON()
			}
		}
	}
	jsonDocument(definitions).serve(w, r, "application/json")
}

// withheld returns the tools of a server that spec.tools keeps from everyone. Only administrators learn of them.
func (v *view) withheld(r *http.Request, id upstream.ID) []upstream.Item {
	if protocol.CallerFrom(r.Context()).Name != auth.CallerAdmin || !v.Policy.Tools.Restricts() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.States[id].Lists.Tools), func(tool upstream.Item) bool {
		return v.Policy.Tools.Permits(id.Plugin, id.Name, tool.Key)
	})
}

func (v *view) withheldInfo(r *http.Request, id upstream.ID) (tools []toolInfo) {
	for _, tool := range v.withheld(r, id) {
		tools = append(tools, v.toolInfo(id.Plugin, id.Name, tool.Fields))
	}
	return tools
}

// toolInfo describes a tool that /mcp does not have, from its server's definition.
func (v *view) toolInfo(plugin, server string, definition jsonrpc.Object) toolInfo {
	name := definition.Text("name")
	return toolInfo{Name: v.Policy.Tools.Name(plugin, server, name), OwnName: name, Description: definition.Text("description"), ReadOnly: access.IsReadOnly(definition)}
}
