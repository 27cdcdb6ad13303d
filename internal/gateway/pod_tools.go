package gateway

import (
	"encoding/json"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
)

// serversInPods describes the servers that a plugin runs in agents' pods, as they listed in their trial. They have no
// URL: an administrator can see what the rules grant of them, and cannot call them.
func (v *view) serversInPods(plugin config.Plugin) (servers []serverInfo) {
	run, _ := plugin.InAgentPod(plugin.RevisionName)
	for _, route := range run.Servers {
		if route.Listed == nil {
			continue
		}
		info := serverInfo{ServerEntry: catalog.ServerEntry{Name: route.Name, Plugin: plugin.ID, Type: route.Type}, Ready: true, Tools: []toolInfo{}}
		var definitions []json.RawMessage
		_ = json.Unmarshal([]byte(route.Listed.Tools), &definitions) // The manager has joined them.
		for _, definition := range definitions {
			if tool := v.toolInfo(plugin.ID, route.Name, jsonrpc.ParseObject(definition)); v.Policy.Tools.Permits(plugin.ID, route.Name, tool.OwnName) {
				info.Tools = append(info.Tools, tool)
			}
		}
		servers = append(servers, info)
	}
	return servers
}
