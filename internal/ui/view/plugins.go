package view

import (
	"fmt"
	"path"
	"slices"
	"strings"

	. "maragu.dev/gomponents"
	. "maragu.dev/gomponents/html"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/display"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/offer"
)

// A row of the list shows this many of its problems, and of its hits. The plugin's own page has all.
const rowProblems, rowHits = 2, 3

var pluginFilters = []struct {
	name, label string
	keep        func(*offer.Plugin) bool
}{
	{"", "All", func(*offer.Plugin) bool { return true }},
	{"problems", "With problems", (*offer.Plugin).HasProblems},
	{"withheld", "Not fully offered", (*offer.Plugin).PartlyWithheld},
}

// plugins is the list of plugins, after the problems of catalogs and Sets.
func (p *page) plugins() Node {
	p.searches = "plugins, skills, tools and problems"
	catalog := p.index.Catalog(p.at.catalog)
	if p.at.catalog != "" && catalog == nil {
		return Group{back(address{}, "Plugins"), p.notFound("catalog", p.at.catalog)}
	}
	gap := p.readUnlisted()
	found := filtered(p.index.Plugins, func(plugin *offer.Plugin) bool {
		return (catalog == nil || slices.Contains(plugin.Catalogs, catalog)) && (p.wordsBeyond(plugin).empty() || len(p.hits(plugin)) > 0)
	})
	var filters Group
	shown := found
	for _, filter := range pluginFilters {
		kept := filtered(found, filter.keep)
		if filter.name == p.at.filter {
			shown = kept
		}
		filters = append(filters, choice(p.at.with(func(a *address) { a.filter = filter.name }), fmt.Sprintf("%s %d", filter.label, len(kept)), filter.name == p.at.filter))
	}
	if catalog != nil {
		filters = append(filters, choice(p.at.with(func(a *address) { a.catalog = "" }), "In catalog "+p.name(catalog.Key, catalog.Name)+" ×", true))
	}
	shown, pager := paged(p, shown, slices.IndexFunc(shown, func(plugin *offer.Plugin) bool { return plugin.Key == p.at.focus }))
	var others Group
	if p.InCluster && p.at.page <= 1 && p.at.filter != "withheld" && catalog == nil {
		others = p.otherProblems()
	}
	var nothing Node
	switch {
	case len(shown) > 0:
	case len(p.index.Plugins) == 0 && p.InCluster:
		nothing = empty(Text("No plugin is installed here. Add one with "), Code(Text(p.shellIn(p.index.Overview.Namespace).Command("plugdock install SOURCE"))), Text("."))
	case len(p.index.Plugins) == 0:
		nothing = empty(Text("There is no plugin yet."))
	case len(found) == 0 && !p.empty():
		nothing = p.noMatch()
	default:
		nothing = empty(Text("There is no such plugin."))
	}
	return Group{
		Div(ID("top"), Class("top"), p.heading("Plugins"), chips("Filters", filters)),
		Ul(ID("plugins"), Class("rows"), others, Map(shown, p.pluginRow)), nothing, pager, gap,
	}
}

// readUnlisted completes the tools for a search, and returns a notice while it cannot.
func (p *page) readUnlisted() Node {
	lacking := filtered(p.index.Plugins, func(plugin *offer.Plugin) bool { return len(plugin.ToolOffers) < plugin.ToolCount.Total })
	if !p.InCluster || p.empty() || len(lacking) == 0 {
		return nil
	}
	loaded := p.Loader.UnlistedTools(p.ctx, lacking)
	p.unlisted = loaded.Value
	return await(loaded, "the tools that no gateway lists", func(map[string][]offer.Tool) Node { return nil })
}

// otherProblems are those of catalogs and Sets, which no plugin's row would show.
func (p *page) otherProblems() (rows Group) {
	add := func(kind, id string, title Node, t tone, problems ...inventory.Problem) {
		problems = filtered(problems, func(problem inventory.Problem) bool { return p.matches(kind, id, problem.Reason, problem.Message) })
		if len(problems) > 0 {
			rows = append(rows, Li(ID(key("other", kind, id)), Div(Class("line"), title, Small(Text(kind))),
				Map(problems[:min(len(problems), rowProblems)], func(problem inventory.Problem) Node { return p.problem(t, problem) }),
				more(len(problems)-rowProblems, "problem")))
		}
	}
	for _, c := range p.index.Catalogs {
		add("catalog", c.Key, link(address{view: viewCatalogs, catalog: c.Key}, Class("name"), p.text(p.name(c.Key, c.Name))), catalogTone(c), c.Problems...)
	}
	for _, set := range p.index.Overview.Sets {
		id := path.Join(set.Namespace, set.Name)
		add("Set", id, Strong(p.text(p.name(id, set.Name))), bad, set.OwnProblems(p.shellIn(set.Namespace))...)
	}
	return rows
}

func more(n int, noun string) Node {
	return If(n > 0, P(Class("more"), Text("and "+display.Count(n, "more "+noun))))
}

func (p *page) pluginRow(plugin *offer.Plugin) Node {
	hits := p.hits(plugin)
	return Li(ID(key("plugin", plugin.Key)),
		Div(Class("line"),
			link(p.at.toPlugin(plugin.Key, "", ""), Class("name"), If(plugin.Key == p.at.focus, AutoFocus()), p.text(p.name(plugin.Key, plugin.ID))),
			Small(p.excerpt(plugin.Version)), p.stateBadge(plugin),
			Span(Class("counts"), count(plugin.SkillCount, "skill"), count(plugin.ToolCount, "tool"))),
		If(plugin.Description != "", P(Class("about"), p.excerpt(plugin.Description))),
		p.problems(plugin, rowProblems),
		If(plugin.State == inventory.Progressing, P(Class("why busy"), p.excerpt(plugin.Message))),
		Iff(plugin.PartlyWithheld() && plugin.State != inventory.Progressing, func() Node {
			reasons := whyWithheld(plugin)
			return Map(reasons[:min(len(reasons), rowProblems)], func(why string) Node { return P(Class("why warn"), p.text(why)) })
		}),
		Iff(len(refusedHosts(plugin)) > 0, func() Node {
			return P(Class("why warn"), Text("Refused access to "+display.Count(len(refusedHosts(plugin)), "host")+"."))
		}),
		If(len(hits) > 0, Ul(Class("hits"), Map(hits[:min(len(hits), rowHits)], func(h hit) Node {
			return Li(Small(Text(h.kind)), link(p.at.toPlugin(plugin.Key, h.view, h.item), Code(p.excerpt(h.name))), Span(p.excerpt(h.text)))
		}), If(len(hits) > rowHits, Li(more(len(hits)-rowHits, "hit"))))),
	)
}

// problems shows a plugin's first few.
func (p *page) problems(plugin *offer.Plugin, limit int) Group {
	var parts Group
	for _, problem := range plugin.Faults[:min(len(plugin.Faults), limit)] {
		parts = append(parts, Div(ID(key("problem", plugin.Key, problem.Server, problem.Caller, problem.Reason)), p.problem(problemTone(plugin), problem)))
	}
	if len(plugin.Faults) > limit {
		parts = append(parts, more(len(plugin.Faults)-limit, "problem"))
	}
	if plugin.UpdateBlocked() && plugin.Update.State != v1alpha1.RevisionServing {
		parts = append(parts, P(Class("more"), link(p.at.toPlugin(plugin.Key, viewHistory, ""), Text("See what the update changes"))))
	}
	return parts
}

func problemTone(plugin *offer.Plugin) tone {
	if plugin.State == inventory.Failing && !updateHeld(plugin) {
		return bad
	}
	return warn
}

func updateHeld(plugin *offer.Plugin) bool {
	return plugin.UpdateBlocked() && plugin.Update.State == v1alpha1.RevisionHeld
}

func (p *page) stateBadge(plugin *offer.Plugin) Node { return p.badge(stateOf(plugin)) }

func stateOf(plugin *offer.Plugin) (tone, string) {
	switch {
	case updateHeld(plugin):
		return warn, "Update held"
	case plugin.UpdateBlocked() && plugin.Serving != "":
		return bad, "Update failed"
	case plugin.Unoffered():
		return warn, "Not offered"
	case plugin.State == inventory.Ready && plugin.PartlyWithheld():
		return warn, "Partly offered"
	case plugin.State == inventory.Ready && plugin.HasProblems():
		return warn, "Ready"
	}
	return toneOf(plugin.State), string(plugin.State)
}

// count says how many of a plugin's skills or tools agents get.
func count(c offer.Count, noun string) Node {
	text := display.Count(c.Total, noun)
	if c.Offered < c.Total {
		text = fmt.Sprintf("%d of %s", c.Offered, text)
	}
	if c.AtMost {
		text = "up to " + text
	}
	return If(c.Total > 0, Span(If(c.Offered < c.Total, Class("warn")), Text(text)))
}

// whyWithheld sums up why agents do not get all of a plugin.
func whyWithheld(plugin *offer.Plugin) (reasons []string) {
	if plugin.Withheld() {
		return plugin.WhyNot
	}
	for _, skill := range plugin.SkillOffers {
		if skill.Withheld() {
			reasons = append(reasons, fmt.Sprintf("Skill %s: %s", skill.Name, skill.WhyNot[0]))
		}
	}
	var order []string
	tools := map[string]int{}
	for _, tool := range plugin.ToolOffers {
		if tool.Withheld() {
			if tools[tool.WhyNot[0]]++; tools[tool.WhyNot[0]] == 1 {
				order = append(order, tool.WhyNot[0])
			}
		}
	}
	for _, why := range order {
		reasons = append(reasons, display.Count(tools[why], "tool")+": "+why)
	}
	return reasons
}

// hit is a part of a plugin that matches the search.
type hit struct {
	kind, name, text string
	view, item       string
}

// wordsBeyond returns the words of the search that a plugin's row does not have, and so one of its parts must.
func (p *page) wordsBeyond(plugin *offer.Plugin) query {
	_, state := stateOf(plugin)
	rest := p.without(p.name(plugin.Key, plugin.ID), plugin.Version, plugin.Description)
	// Only a whole word matches the state, or "read" would find all that are Ready.
	rest.words = slices.DeleteFunc(rest.words, func(word string) bool { return slices.Contains(strings.Fields(strings.ToLower(state)), word) })
	return rest
}

// hits has those first whose name matches.
func (p *page) hits(plugin *offer.Plugin) []hit {
	words := p.wordsBeyond(plugin)
	if words.empty() {
		return nil
	}
	var byName, byText []hit
	add := func(h hit) {
		if rest := words.without(h.name); rest.empty() {
			byName = append(byName, h)
		} else if rest.matches(h.text) {
			byText = append(byText, h)
		}
	}
	for _, problem := range plugin.Faults {
		add(hit{kind: "problem", name: problem.Reason, text: problem.Message})
	}
	for _, skill := range plugin.SkillOffers {
		add(hit{"skill", skill.Name, skill.Description, viewSkills, skill.Name})
	}
	for _, tools := range [][]offer.Tool{plugin.ToolOffers, p.unlisted[plugin.Key]} {
		for _, tool := range tools {
			add(hit{"tool", tool.Name, tool.Description, viewTools, tool.Name})
		}
	}
	for _, server := range plugin.Servers {
		add(hit{kind: "server", name: server.Name, text: joined(server.Type, server.Reason)})
	}
	for _, variable := range plugin.Variables {
		add(hit{kind: "variable", name: variable.Name, text: variable.Description})
	}
	for _, d := range plugin.Diagnostics {
		add(hit{kind: "diagnostic", name: d.Code, text: joined(d.Path, d.Name, d.Message)})
	}
	for _, host := range refusedHosts(plugin) {
		add(hit{kind: "refused host", name: host.Name, text: host.Reason})
	}
	add(hit{kind: "source", name: plugin.Source, text: joined(plugin.Layout, plugin.Revision)})
	return append(byName, byText...)
}
