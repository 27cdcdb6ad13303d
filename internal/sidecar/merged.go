package sidecar

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/discovery"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/mcp/tunnel"
)

// list describes a method that lists things: the array in its result, and the member that names each item.
type list struct {
	method, field, key string
	// unlisted asks for the tools that only a search finds, too.
	unlisted bool
}

var (
	toolList     = list{method: protocol.MethodListTools, field: "tools", key: "name"}
	promptList   = list{method: protocol.MethodListPrompts, field: "prompts", key: "name"}
	resourceList = list{method: protocol.MethodListResources, field: "resources", key: "uri"}
	templateList = list{method: protocol.MethodListResourceTemplates, field: "resourceTemplates", key: "uriTemplate"}
	skillList    = list{method: "skills/list", field: "skills", key: "uri"}
	taskList     = list{method: protocol.MethodListTasks, field: "tasks", key: "taskId"}
	everyTool    = list{method: protocol.MethodListTools, field: "tools", key: "name", unlisted: true}
	lists        = []list{toolList, promptList, resourceList, templateList, skillList, taskList, everyTool}
)

// merged is the backend of /mcp for several catalogs. It joins their lists, and sends each other request to one gateway.
type merged struct {
	*sidecar
	endpoints map[*gateway]*tunnel.Endpoint

	mu sync.Mutex
	// listed has each gateway's last answer, which stands in for the next one while the gateway is down.
	listed map[list]map[*gateway][]item
}

type item struct {
	key string
	raw json.RawMessage
}

func newMerged(s *sidecar) *merged {
	m := &merged{sidecar: s, endpoints: map[*gateway]*tunnel.Endpoint{}, listed: map[list]map[*gateway][]item{}}
	for _, g := range s.gateways {
		m.endpoints[g] = g.tunnels.Endpoint(catalog.PathMCP)
	}
	for _, of := range lists {
		m.listed[of] = map[*gateway][]item{}
	}
	return m
}

func (m *merged) Describe(ctx context.Context) (all protocol.Description, err error) {
	descriptions, err := askAll(ctx, m.gateways, func(ctx context.Context, g *gateway) (protocol.Description, error) {
		return m.endpoints[g].Describe(ctx)
	})
	l, instructions, search := m.layout.Load(), "", ""
	for _, g := range slices.Backward(m.gateways) {
		if d, answered := descriptions[g]; answered {
			all = d
			own, searches := strings.CutPrefix(d.Instructions, discovery.Instructions)
			if searches {
				search = discovery.Instructions
			}
			if l.isListed(ctx, g) {
				instructions = strings.TrimSpace(own + "\n\n" + instructions)
			}
		}
	}
	all.Instructions = strings.TrimSpace(search + "\n\n" + instructions)
	return all, err
}

func (m *merged) Call(ctx context.Context, req *protocol.Request) (json.RawMessage, error) {
	if i := slices.IndexFunc(lists, func(of list) bool { return of.method == req.Method }); i >= 0 {
		of := lists[i]
		of.unlisted = of == toolList && req.Params.Meta().True(discovery.MetaUnlisted)
		return m.list(ctx, of, req)
	}
	var owner *gateway
	switch ref := req.Params.Object("ref"); {
	case req.Method == protocol.MethodSetLevel:
		return jsonrpc.EmptyObject, nil // The level goes with every later call.
	case req.Method == protocol.MethodCallTool:
		switch call, l := discovery.Unwrap(req), m.layout.Load(); discovery.Called(call) {
		case discovery.SearchTools, discovery.SearchSkills:
			return m.search(ctx, call)
		case discovery.ReadSkill:
			name := discovery.Arguments(call).Text("name")
			if owner = l.owners[l.skills[name]]; owner == nil {
				return discovery.NoSkill(name), nil
			}
		default:
			owner = m.ownerOfName(ctx, everyTool, discovery.Called(call))
		}
	case req.IsAboutTask():
		plugin, _, _ := catalog.ParseTaskID(req.TaskID())
		owner = m.layout.Load().owners[plugin]
	case req.Method == protocol.MethodGetPrompt:
		owner = m.ownerOfName(ctx, promptList, req.Params.Text("name"))
	case req.Method == protocol.MethodComplete && ref.Text("type") == "ref/resource":
		owner = m.ownerOfURI(ctx, ref.Text("uri"))
	case req.Method == protocol.MethodComplete:
		owner = m.ownerOfName(ctx, promptList, ref.Text("name"))
	case req.Params.Has("uri"):
		if uri := req.Params.Text("uri"); m.layout.Load().lostSkill(uri) {
			return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "there is no resource %.200q", uri)
		}
		owner = m.ownerOfURI(ctx, req.Params.Text("uri"))
	}
	if owner == nil {
		// A gateway words the refusal, and records it.
		owner = m.fallbackGateway()
	}
	return m.endpoints[owner].Call(ctx, req)
}

// refresh reads one list of each gateway, with all its pages.
func (m *merged) refresh(ctx context.Context, of list, req protocol.Request) error {
	req.Method, req.Peer = of.method, nil
	if of.unlisted {
		req.Params = req.Params.WithMeta(discovery.MetaUnlisted, json.RawMessage("true"))
	}
	answers, err := askAll(ctx, m.gateways, func(ctx context.Context, g *gateway) (items []item, err error) {
		for raw, err := range protocol.Pages(ctx, m.endpoints[g], req, protocol.MaxListPages) {
			if err != nil {
				return nil, err
			}
			var entries []json.RawMessage
			if err := json.Unmarshal(jsonrpc.Lookup(raw, of.field), &entries); err != nil {
				return nil, err
			}
			for _, entry := range entries {
				items = append(items, item{jsonrpc.ParseObject(entry).Text(of.key), entry})
			}
		}
		return items, nil
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.gateways {
		if items, answered := answers[g]; answered {
			m.listed[of][g] = items
		} else if down := g.down.Load(); down != nil && errors.Is(*down, errRefused) {
			delete(m.listed[of], g)
		}
	}
	return err
}

// each visits the items that agents get, in the order of their catalogs, until visit returns false.
func (m *merged) each(of list, visit func(*gateway, item) bool) {
	l := m.layout.Load()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, g := range m.gateways {
		for _, it := range m.listed[of][g] {
			plugin := pluginOfURI(it.key)
			if of.key == "name" {
				plugin = pluginOfName(it.key)
			}
			if !slices.Contains(l.lost[g], plugin) && !l.lostSkill(it.key) && !visit(g, it) {
				return
			}
		}
	}
}

func (m *merged) list(ctx context.Context, of list, req *protocol.Request) (json.RawMessage, error) {
	if err := m.refresh(ctx, of, *req); err != nil {
		return nil, err
	}
	var items []json.RawMessage
	seen := map[string]bool{}
	l := m.layout.Load()
	m.each(of, func(g *gateway, it item) bool {
		if !seen[it.key] && l.isListed(ctx, g) {
			items, seen[it.key] = append(items, it.raw), true
		}
		return true
	})
	var fields jsonrpc.Object
	if of == skillList {
		fields = fields.With("ttlMs", jsonrpc.Number(0)).With("cacheScope", jsonrpc.Quote("private"))
	}
	return rawjson.WithItems(fields, of.field, items), nil
}

// ownRequest is for a list that the sidecar reads to find an owner.
var ownRequest = protocol.Request{Client: protocol.Client{Version: protocol.LatestSessionVersion}}

// ownerOfName returns the gateway of a tool or a prompt, or nil. Only a name that was cut needs the lists.
func (m *merged) ownerOfName(ctx context.Context, of list, name string) *gateway {
	byPrefix := m.layout.Load().owners[pluginOfName(name)]
	if byPrefix != nil && !catalog.IsHashedName(name) {
		return byPrefix
	}
	if !strings.Contains(name, "__") {
		return nil
	}
	owner := m.find(of, name)
	if owner == nil && m.refresh(ctx, of, ownRequest) == nil {
		owner = m.find(of, name)
	}
	return cmp.Or(owner, byPrefix)
}

func (m *merged) find(of list, key string) (owner *gateway) {
	m.each(of, func(g *gateway, it item) bool {
		if it.key == key {
			owner = g
		}
		return owner == nil
	})
	return owner
}

// ownerOfURI returns the gateway of a resource or a template, or nil. As within one catalog, that is the one that lists
// it, or else the one with the longest template before its first variable, or else the first that uses its scheme.
func (m *merged) ownerOfURI(ctx context.Context, uri string) (owner *gateway) {
	if plugin := pluginOfURI(uri); plugin != "" {
		return m.layout.Load().owners[plugin]
	}
	if owner = m.find(resourceList, uri); owner != nil {
		return owner
	}
	// What a gateway cannot list now stays as it was.
	_, _ = m.refresh(ctx, resourceList, ownRequest), m.refresh(ctx, templateList, ownRequest)
	if owner = m.find(resourceList, uri); owner != nil {
		return owner
	}
	longest := 0
	for _, of := range []list{templateList, resourceList} {
		m.each(of, func(g *gateway, it item) bool {
			template, _, _ := strings.Cut(it.key, "{")
			scheme, _, _ := strings.Cut(it.key, ":")
			for _, prefix := range []string{template, scheme + ":"} {
				if len(prefix) > longest && strings.HasPrefix(uri, prefix) {
					owner, longest = g, len(prefix)
				}
			}
			return true
		})
	}
	return owner
}

// pluginOfName undoes catalog.ToolName. A plugin's id holds no "_", so each one stands for a dot.
func pluginOfName(name string) string {
	plugin, _, _ := strings.Cut(name, "__")
	return strings.ReplaceAll(plugin, "_", ".")
}

// pluginOfURI is empty for a URI of a server's own.
func pluginOfURI(uri string) string {
	if rest, isSkill := strings.CutPrefix(uri, catalog.SkillScheme); isSkill {
		plugin, _, _ := strings.Cut(rest, "/")
		return plugin
	}
	plugin, _, _, _ := catalog.ParseAlias(uri)
	return plugin
}

// lostSkill reports whether a URI is of a skill whose name is another plugin's.
func (l *layout) lostSkill(uri string) bool {
	rest, isSkill := strings.CutPrefix(uri, catalog.SkillScheme)
	if !isSkill {
		return false
	}
	rest, _ = url.PathUnescape(rest)
	plugin, rest, _ := strings.Cut(rest, "/")
	name, _, _ := strings.Cut(rest, "/")
	return l.skills[name] != plugin
}

func (m *merged) Listen(ctx context.Context, filter protocol.Filter, deliver func(jsonrpc.Notification)) (func(), error) {
	uris := filter.URIs
	filter.URIs = nil
	stops := []func(){m.listChanges.Listen(filter, deliver)}
	stopAll := func() {
		for _, stop := range stops {
			stop()
		}
	}
	deadline, cancel := context.WithTimeout(ctx, laggardTimeout)
	defer cancel()
	for _, g := range m.gateways {
		waiting, skip := context.WithCancel(deadline)
		if g.down.Load() != nil {
			skip()
		}
		stop, _ := m.endpoints[g].Listen(waiting, filter, deliver) // Without URIs it cannot fail.
		skip()
		stops = append(stops, stop)
	}
	for _, uri := range uris {
		// An unknown URI never changes.
		if owner := m.ownerOfURI(ctx, uri); owner != nil {
			stop, err := m.endpoints[owner].Listen(ctx, protocol.Filter{URIs: []string{uri}}, deliver)
			if err != nil {
				stopAll()
				return nil, err
			}
			stops = append(stops, stop)
		}
	}
	return stopAll, nil
}
