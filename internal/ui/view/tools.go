package view

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	. "maragu.dev/gomponents"
	. "maragu.dev/gomponents/html"

	"github.com/plugdock/plugdock/internal/cli/grants"
	"github.com/plugdock/plugdock/internal/cli/offer"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/health"
)

// tools turns to the revision's record for those that no gateway has named.
func (p *page) tools(plugin *offer.Plugin) Node {
	all := plugin.ToolOffers
	var gap Node
	if p.InCluster && len(all) < plugin.ToolCount.Total {
		gap = await(p.Loader.RecordedTools(p.ctx, plugin), "the revision's tools", func(recorded map[string][]health.Tool) Node {
			all = slices.Concat(all, plugin.RecordedTools(recorded))
			return more(plugin.ToolCount.Total-len(all), "tool")
		})
	}
	if p.at.item != "" {
		if i := slices.IndexFunc(all, func(tool offer.Tool) bool { return tool.Name == p.at.item }); i >= 0 {
			return p.tool(plugin, all[i])
		}
		if gap != nil && len(all) < plugin.ToolCount.Total {
			return gap
		}
		return p.notFound("tool", p.at.item)
	}
	p.searches = "its tools"
	words, types := p.wordsBeyond(plugin), map[string]string{}
	for _, server := range plugin.Servers {
		types[server.Name] = server.Type
	}
	found := filtered(all, func(tool offer.Tool) bool {
		return words.matches(tool.Name, tool.Description, tool.Server, types[tool.Server])
	})
	shown, pager := paged(p, found, 0)
	return Group{
		Ul(ID("items"), Class("rows"), Map(shown, func(tool offer.Tool) Node {
			return p.itemRow(plugin, viewTools, tool.Name, tool.Description, tool.Reach, If(tool.ReadOnly, p.badge(neutral, "read-only")))
		})), pager, gap,
		If(len(found) == 0 && len(all) > 0, p.noMatch()),
		If(plugin.ToolCount.Total == 0, empty(Text("No server has listed a tool."))),
	}
}

// itemRow is a skill or a tool in its list.
func (p *page) itemRow(plugin *offer.Plugin, view, name, description string, reach offer.Reach, marks ...Node) Node {
	return Li(ID(key("item", name)),
		Div(Class("line"), link(p.at.toPlugin(plugin.Key, view, name), Class("name"), Code(p.text(name))), Group(marks),
			If(reach.Withheld(), p.badge(warn, "Not offered"))),
		If(description != "", P(Class("about"), p.excerpt(description))), p.whyNot(reach))
}

func (p *page) whyNot(reach offer.Reach) Node {
	return Map(reach.WhyNot, func(why string) Node { return P(Class("why warn"), p.text(why)) })
}

// itemHeading begins the page of a skill or a tool.
func (p *page) itemHeading(name string, reach offer.Reach) Node {
	p.title = joined(name, p.title)
	return Div(ID("item"), H2(Class("item"), Code(p.text(name)), If(reach.Withheld(), p.badge(warn, "Not offered"))), p.whyNot(reach))
}

// toolDefinition is a tool as its server lists it. Any part may be malformed.
type toolDefinition struct {
	Title        string                     `json:"title"`
	Annotations  map[string]json.RawMessage `json:"annotations"`
	InputSchema  json.RawMessage            `json:"inputSchema"`
	OutputSchema json.RawMessage            `json:"outputSchema"`
}

func (p *page) tool(plugin *offer.Plugin, tool offer.Tool) Node {
	var required []string
	show := func(raw json.RawMessage) Node {
		if raw == nil {
			return empty(Text("The definition of this tool is not known."))
		}
		var d toolDefinition
		_ = json.Unmarshal(raw, &d) // It fills in what is well formed, and the whole is shown below.
		inputs := parameters(d.InputSchema)
		for _, input := range inputs {
			if input.required && !strings.ContainsAny(input.name, ".[") {
				required = append(required, "--arg", input.name+"=VALUE")
			}
		}
		var whole bytes.Buffer
		_ = json.Indent(&whole, raw, "", "  ") // It was decoded from JSON.
		return Group{
			section("Parameters", p.parameterTable(inputs), If(len(inputs) == 0, P(Text("Its schema names none.")))),
			section("Result", p.parameterTable(parameters(d.OutputSchema))),
			section("Annotations", p.annotations(d)),
			Details(ID("definition"), Summary(Text("The whole definition")), Pre(p.text(whole.String()))),
		}
	}
	var definition, call Node
	switch {
	case tool.Definition != nil || plugin.Origin == nil:
		definition = show(tool.Definition)
	case inAgentPods(plugin, tool.Server): // A gateway has only its name and description.
		definition = await(p.Loader.RecordedTools(p.ctx, plugin), "the tool's definition", func(recorded map[string][]health.Tool) Node {
			for _, entry := range recorded[tool.Server] {
				if entry.Name == tool.OwnName {
					return show(json.RawMessage(entry.Definition))
				}
			}
			return show(nil)
		})
	default:
		definition = await(p.Loader.Definitions(p.ctx, plugin), "the tool's definition", func(all map[string]json.RawMessage) Node { return show(all[tool.Name]) })
	}
	if len(tool.OfferedBy) > 0 && !inAgentPods(plugin, tool.Server) {
		call = p.action("Call it", plugin.Namespace, "plugdock call", slices.Concat([]string{tool.Name}, required, catalogFlag(tool.OfferedBy[0]))...)
	}
	return Group{
		p.itemHeading(tool.Name, tool.Reach), P(ID("about"), Class("prose"), p.text(tool.Description)),
		p.facts(fact{"Server", tool.Server}, fact{"Its own name", tool.OwnName}),
		definition, If(p.InCluster, p.holders(plugin, tool)), section("Commands", call),
	}
}

func (p *page) parameterTable(all []parameter) Node {
	return table([]string{"Name", "Type", "Description"}, all, func(x parameter) row {
		return row{cells: []Node{
			Group{Code(p.text(x.name)), If(x.required, Small(Text(" required")))}, p.text(x.kind),
			Group{If(x.description != "", P(Class("prose"), p.text(x.description))), If(x.limits != "", Small(p.text(x.limits)))},
		}}
	})
}

func (p *page) annotations(d toolDefinition) Node {
	all := []fact{{"Title", d.Title}}
	for _, name := range slices.Sorted(maps.Keys(d.Annotations)) {
		all = append(all, fact{name, string(d.Annotations[name])})
	}
	if len(all) == 1 && d.Title == "" {
		return P(Text("The server gives none."))
	}
	return Group{p.facts(all...), P(Class("more"), Text("These are the server's own claims."))}
}

func (p *page) holders(plugin *offer.Plugin, tool offer.Tool) Node {
	type holder struct {
		grants.Holder
		catalog *offer.Catalog
	}
	var all []holder
	for _, c := range tool.OfferedBy {
		for _, h := range c.Grants.HoldersOf(access.Tool{Plugin: plugin.ID, Server: tool.Server, Name: tool.OwnName, ReadOnly: tool.ReadOnly}) {
			all = append(all, holder{h, c})
		}
	}
	shown, pager := paged(p, all, 0)
	return section("Who may call it", table([]string{"Caller", "Catalog", "Terms"}, shown, func(h holder) row {
		return row{cells: []Node{link(address{view: viewCatalogs, catalog: h.catalog.Key, caller: h.Caller}, p.text(h.Caller)), Text(h.catalog.Name), p.text(terms(h.Terms))}}
	}), pager)
}

func terms(t grants.Terms) string {
	if t.When != "" {
		t.When = "when " + t.When
	}
	return joined(t.Rule, t.RateLimit, t.When)
}
