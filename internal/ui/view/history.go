package view

import (
	"cmp"
	"strings"

	. "maragu.dev/gomponents"
	. "maragu.dev/gomponents/html"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/cli/diff"
	"github.com/plugdock/plugdock/internal/cli/history"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/offer"
)

// A diff has at most this many changes open, and this many lines in each.
const openChanges, maxDiffLines = 10, 1000

var revisionTones = map[v1alpha1.RevisionState]tone{
	v1alpha1.RevisionServing: good, v1alpha1.RevisionCandidate: busy, v1alpha1.RevisionHeld: warn, v1alpha1.RevisionFailed: bad, v1alpha1.RevisionStopped: bad,
}

// history lists a plugin's revisions, and compares two of them as "plugdock diff" does.
func (p *page) history(plugin *offer.Plugin) Node {
	resource := resourceOf(plugin)
	if len(resource.Status.History) == 0 {
		return empty(Text("No revision has loaded yet."))
	}
	revisions := table([]string{"Revision", "State", "Since", "From"}, resource.Status.History, func(r v1alpha1.Revision) row {
		name := Code(p.text(r.Name))
		if r.State != v1alpha1.RevisionServing {
			name = link(p.at.toPlugin(plugin.Key, viewHistory, r.Name), name)
		}
		state := Group{
			p.badge(cmp.Or(revisionTones[r.State], neutral), string(r.State)), If(r.Name == plugin.Pinned, p.badge(busy, "Pinned")),
			If(r.Reason != "", P(Strong(p.text(r.Reason+": ")), p.text(abbreviated(inventory.Cause(r.Message))))),
		}
		return row{key("revision", r.Name), []Node{name, state, moment(r.Since.Time), Code(Title(r.SourceRevision), p.text(abbreviated(r.SourceRevision)))}}
	})
	unpin := If(plugin.Pinned != "", p.action("Follow the source again", plugin.Namespace, "plugdock rollback "+plugin.ID+" --unpin"))
	var names []string
	if p.at.item != "" {
		names = []string{p.at.item}
	}
	from, to, err := history.ToCompare(resource, names...)
	switch {
	case err != nil && p.at.item != "":
		return Group{revisions, p.notFound("revision", p.at.item)}
	case err != nil:
		return Group{revisions, section("Commands", unpin)}
	}
	// Of the two, the commands are about the one that does not serve.
	other, action := to, Node(nil)
	if to.State == v1alpha1.RevisionServing && from != nil {
		other = from
	}
	switch other.State {
	case v1alpha1.RevisionHeld:
		if other.Reason != reasons.PolicyViolated {
			action = p.action("Approve it", plugin.Namespace, "plugdock approve", plugin.ID, other.Name)
		}
	case v1alpha1.RevisionFailed:
		action = p.action("Try it again", plugin.Namespace, "plugdock reconcile", plugin.ID)
	case v1alpha1.RevisionSuperseded:
		action = p.action("Roll back", plugin.Namespace, "plugdock rollback", plugin.ID, other.Name)
	}
	return Group{
		revisions,
		section("Changes from "+cmp.Or(from, &v1alpha1.Revision{Name: "nothing"}).Name+" to "+to.Name,
			await(p.Loader.Diff(p.ctx, plugin, from, to), "the revisions", p.report)),
		section("Commands", action, unpin),
	}
}

func (p *page) report(report diff.Report) Node {
	type entry struct {
		noun string
		diff.Change
	}
	var all []entry
	for _, part := range []struct {
		noun    string
		changes []diff.Change
	}{{"Tool", report.Tools}, {"Skill", report.Skills}, {"Server", report.Servers}, {"File", report.Files}} {
		for _, change := range part.changes {
			all = append(all, entry{part.noun, change})
		}
	}
	shown, pager := paged(p, all, 0)
	changes := make(Group, len(shown))
	for i, e := range shown {
		t := cmp.Or(map[diff.Kind]tone{diff.Added: good, diff.Removed: bad}[e.Kind], busy)
		changes[i] = Details(ID(key("change", e.noun, e.Name)), Class("change"), If(i < openChanges, Open()),
			Summary(Small(Text(e.noun)), Code(p.text(e.Name)), p.badge(t, string(e.Kind)), Small(p.text(e.Note))), p.unified(e.Diff))
	}
	return Group{
		Map(report.Notes, func(note string) Node { return P(Class("notice warn"), p.text(note)) }),
		changes, pager, If(len(all) == 0, empty(Text("No differences were found."))),
	}
}

func (p *page) unified(text string) Node {
	if text == "" {
		return nil
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	lines = lines[min(2, len(lines)):] // These name the two revisions.
	return Group{
		Pre(Class("lines"), Map(lines[:min(len(lines), maxDiffLines)], func(line string) Node {
			switch {
			case strings.HasPrefix(line, "+"):
				return Ins(p.text(line))
			case strings.HasPrefix(line, "-"):
				return Del(p.text(line))
			}
			return Span(p.text(line))
		})),
		If(len(lines) > maxDiffLines, P(Class("notice warn"), Textf("%d more lines are not shown. Read them with plugdock diff.", len(lines)-maxDiffLines))),
	}
}
