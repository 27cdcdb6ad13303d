// Package view renders the page as HTML. Text from plugins enters it only through query.text, so it stays text.
//
// The page's script keeps an element while its id stays, so give one to each row or section that can come and go.
package view

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	. "maragu.dev/gomponents"
	. "maragu.dev/gomponents/html"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/diff"
	"github.com/plugdock/plugdock/internal/cli/display"
	"github.com/plugdock/plugdock/internal/cli/nextstep"
	"github.com/plugdock/plugdock/internal/cli/offer"
	"github.com/plugdock/plugdock/internal/cli/trail"
	"github.com/plugdock/plugdock/internal/gateway/files"
	"github.com/plugdock/plugdock/internal/health"
)

// Loaded is the last value that could be read, and the error of the last try.
type Loaded[T any] struct {
	Value T
	// At is when the value was read. It is zero while there is none.
	At  time.Time
	Err error
}

// Loader gives a view its data. Its methods return soon, with what they have.
type Loader interface {
	Index(ctx context.Context) Loaded[*offer.Index]
	// Definitions, Files and File take a plugin that has an Origin.
	Definitions(ctx context.Context, plugin *offer.Plugin) Loaded[map[string]json.RawMessage]
	Files(ctx context.Context, plugin *offer.Plugin) Loaded[files.Index]
	File(ctx context.Context, plugin *offer.Plugin, file files.File) Loaded[string]
	// RecordedTools, UnlistedTools and Diff are for a cluster.
	RecordedTools(ctx context.Context, plugin *offer.Plugin) Loaded[map[string][]health.Tool]
	// UnlistedTools returns the names and descriptions of the tools that only the plugins' records have, by plugin key.
	UnlistedTools(ctx context.Context, plugins []*offer.Plugin) Loaded[map[string][]offer.Tool]
	Diff(ctx context.Context, plugin *offer.Plugin, from, to *v1alpha1.Revision) Loaded[diff.Report]
	Log(ctx context.Context, plugin *offer.Plugin, server, instance string) Loaded[[]string]
	Calls(ctx context.Context, catalogs []*offer.Catalog) Loaded[[]trail.Record]
}

// Site is all the views of one source.
type Site struct {
	Loader Loader
	// InCluster adds catalogs, history, next steps and commands.
	InCluster bool
	Shell     nextstep.Shell
}

// page is one rendering.
type page struct {
	Site
	query
	ctx   context.Context
	at    address
	index *offer.Index

	// A view sets these as it renders.
	title   string
	missing bool
	// searches names what the search narrows. If it is empty, a search leads to the list of plugins.
	searches string
	// readAt is the time of the oldest data shown that can change.
	readAt time.Time
	// unlisted has the tools that a search of the list covers although no gateway names them.
	unlisted map[string][]offer.Tool
}

// Render returns the document for an address, and whether what that names exists.
func (s Site) Render(ctx context.Context, values url.Values) (document Node, found bool) {
	index := s.Loader.Index(ctx)
	p := &page{Site: s, ctx: ctx, at: parseAddress(values), index: cmp.Or(index.Value, &offer.Index{}), readAt: index.At}
	p.query = parseQuery(p.at.search)
	content := await(index, "the plugins", func(*offer.Index) Node { return p.content() })
	var age Node
	if !p.readAt.IsZero() {
		age = Data("age", strconv.FormatInt(time.Since(p.readAt).Milliseconds(), 10))
	}
	return Doctype(HTML(Lang("en"), age,
		Head(
			Meta(Charset("utf-8")), Meta(Name("viewport"), Content("width=device-width, initial-scale=1")),
			TitleEl(Text(display.Line(joined(p.title, "Plugdock")))),
			Link(Rel("icon"), Href("static/icon.svg")), Link(Rel("stylesheet"), Href("static/style.css")),
			Script(Type("module"), Src("static/main.js")),
		),
		Body(p.header(), Main(ID("main"), p.notes(), content)),
	)), !p.missing
}

func (p *page) content() Node {
	switch {
	case p.at.plugin != "":
		return p.plugin()
	case p.at.view == "":
		return p.plugins()
	case p.at.view == viewCalls:
		return p.allCalls()
	case p.at.view == viewCatalogs && p.InCluster:
		return p.catalogs()
	}
	return Group{back(address{}, "Plugins"), p.notFound("view", p.at.view)}
}

func (p *page) header() Node {
	overview := &p.index.Overview
	scope := overview.Namespace
	if p.allNamespaces() && !p.readAt.IsZero() {
		scope = "all namespaces"
	}
	section := func(view, label string) Node {
		return choice(address{view: view}, label, p.at.plugin == "" && p.at.view == view || p.at.plugin != "" && view == "")
	}
	target := address{}
	if p.searches != "" {
		target = p.at.with(func(a *address) { a.search = "" })
	}
	label := "Search " + cmp.Or(p.searches, "plugins, skills, tools and problems")
	return Header(ID("header"),
		Div(Class("bar"),
			A(Class("brand"), Href("./"), Img(Src("static/icon.svg"), Alt(""), Width("22"), Height("22")), Text("Plugdock")),
			Span(ID("scope"), query{}.text(joined(overview.Context, scope))),
			Nav(Aria("label", "Sections"), section("", "Plugins"), If(p.InCluster, section(viewCatalogs, "Catalogs")), section(viewCalls, "Calls")),
			Form(ID("search-form"), Role("search"), hiddenFields(target),
				Input(ID("search"), Type("search"), Name("q"), Value(p.at.search), Placeholder(label), Aria("label", label),
					AutoComplete("off"), MaxLength(strconv.Itoa(maxSearchBytes)))),
			// The script owns these two.
			Span(ID("age"), Data("script", "")),
		),
		P(ID("offline"), Class("notice bad"), Role("alert"), Data("script", ""), Hidden("")),
	)
}

// hiddenFields make a form lead to an address.
func hiddenFields(to address) Node {
	values := to.values()
	return Map(slices.Sorted(maps.Keys(values)), func(name string) Node { return Input(Type("hidden"), Name(name), Value(values.Get(name))) })
}

func (p *page) notes() Node {
	notes := p.index.Overview.Notes
	if len(notes) == 0 {
		return nil
	}
	return Div(ID("notes"), Class("notice warn"),
		P(If(p.InCluster, Text("Not everything could be read. ")), query{}.text(notes[0])),
		If(len(notes) > 1, Details(Summary(Text(display.Count(len(notes)-1, "more note"))),
			Map(notes[1:], func(note string) Node { return P(query{}.text(note)) }))))
}

func (p *page) allNamespaces() bool { return p.InCluster && p.index.Overview.Namespace == "" }

// name is a resource's key, less the namespace if the page shows only one.
func (p *page) name(key, name string) string {
	if p.allNamespaces() {
		return key
	}
	return name
}

// await shows a value that takes time to read, with the reason if it is missing or out of date.
func await[T any](loaded Loaded[T], what string, show func(T) Node) Node {
	var parts Group
	if loaded.Err != nil {
		lead := "Cannot read " + what + ". "
		if !loaded.At.IsZero() {
			lead += "This is from " + loaded.At.Format(time.TimeOnly) + ". "
		}
		parts = append(parts, P(ID(key("error", what)), Class("notice bad"), Role("alert"), Strong(Text(lead)), query{}.text(loaded.Err.Error())))
	}
	switch {
	case !loaded.At.IsZero():
		parts = append(parts, show(loaded.Value))
	case loaded.Err == nil:
		parts = append(parts, empty(Text("Reading "+what+"…")))
	}
	return parts
}

// live is await for a value whose age counts as the page's.
func live[T any](p *page, loaded Loaded[T], what string, show func(T) Node) Node {
	if !loaded.At.IsZero() && loaded.At.Before(p.readAt) {
		p.readAt = loaded.At
	}
	return await(loaded, what, show)
}

func (p *page) notFound(noun, name string) Node {
	p.missing, p.title = true, "Not found"
	return empty(Text("There is no "+noun+" "), Code(query{}.text(name)), Text(" here."))
}
