// Package diff compares two revisions of a plugin: their skills, servers, tools and files.
package diff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/plugdock/plugdock/internal/cli/display"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
)

const (
	// maxTextBytes is the size of the largest text that is compared line by line.
	maxTextBytes = 512 << 10
	// maxReportBytes bounds the unified diffs of one report. Changes past it are only named.
	maxReportBytes = 2 << 20
)

// Report is what differs between two revisions. Its lists are never null.
type Report struct {
	// From is empty if nothing serves.
	From    string   `json:"from"`
	To      string   `json:"to"`
	Skills  []Change `json:"skills"`
	Servers []Change `json:"servers"`
	// Tools are named server/tool.
	Tools []Change `json:"tools"`
	Files []Change `json:"files"`
	// Notes say what could not be compared.
	Notes []string `json:"notes"`

	diffBytes int
}

// Kind is what has happened to a thing.
type Kind string

// The kinds of change.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
)

// Change is one skill, server, tool or file that differs.
type Change struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Diff is a unified diff, and Note says what that cannot.
	Diff string `json:"diff,omitempty"`
	Note string `json:"note,omitempty"`
}

// side is what is known of one revision.
type side struct {
	name string
	// folder is nil if its snapshot could not be read, and record if it has none or that could not be read.
	folder *folder
	record *revision.Record
}

// item is one version of a skill, server, tool or file.
type item struct {
	// hash and mode change whenever the thing does.
	hash, mode string
	// text returns what to compare line by line, or else why there is nothing.
	text func() (text, whyNot string)
}

func textItem(text string) item {
	return item{hash: text, text: func() (string, string) { return text, "" }}
}

// yamlItem shows a value as YAML, in which each line of a description is a line of the diff.
func yamlItem[T any](value T) item {
	var text strings.Builder
	_ = display.YAML(&text, value) // The values come from JSON.
	return textItem(text.String())
}

func newReport(from, to side, notes []string) Report {
	r := Report{From: from.name, To: to.name, Skills: []Change{}, Servers: []Change{}, Tools: []Change{}, Files: []Change{}, Notes: append([]string{}, notes...)}
	// What instructs agents comes first, so that large files cannot crowd it out.
	r.compareTools(from.withKeptTools(to), to.withKeptTools(from))
	switch {
	case from.folder != nil && to.folder != nil:
		r.Skills = r.compare(from.folder.skills, to.folder.skills)
		r.Servers = r.compare(from.folder.servers, to.folder.servers)
		r.Files = r.compare(from.folder.files, to.folder.files)
	case from.record != nil && to.record != nil:
		r.Servers = r.compare(recordedServers(from.record), recordedServers(to.record))
		r.Notes = append(r.Notes, "Servers are compared by their records, which hold no command line, environment or URL.")
	default:
		r.Notes = append(r.Notes, "Servers are not compared.")
	}
	return r
}

func recordedServers(record *revision.Record) map[string]item {
	servers := map[string]item{}
	for _, server := range record.Servers {
		servers[server.Name] = yamlItem(struct {
			pluginspec.Server
			Hash string `json:"hash,omitempty"`
		}{server, record.Remotes[server.Name]})
	}
	return servers
}

// withKeptTools gives a revision that has not run the tools of each server that it takes over unchanged from the other.
func (s side) withKeptTools(other side) side {
	if s.record != nil || s.folder == nil || other.record == nil || other.folder == nil {
		return s
	}
	s.record = &revision.Record{Servers: s.folder.declared, Tools: map[string][]health.Tool{}}
	for _, server := range s.folder.declared {
		same := s.folder.servers[server.Name].hash == other.folder.servers[server.Name].hash &&
			(server.Type != pluginspec.Stdio || s.folder.code == other.folder.code)
		if tools, listed := other.record.Tools[server.Name]; listed && same {
			s.record.Tools[server.Name] = tools
		}
	}
	return s
}

// compareTools leaves out a server whose tools are not known on both sides, since all of them would seem to change.
func (r *Report) compareTools(from, to side) {
	items, unknown := [2]map[string]item{{}, {}}, map[string]bool{}
	for _, s := range []side{from, to} {
		if s.record == nil {
			if s.folder == nil || len(s.folder.servers) > 0 {
				r.Notes = append(r.Notes, fmt.Sprintf("The tools of revision %s are not known yet, or its record cannot be read, so no tools are compared.", s.name))
				return
			}
			continue
		}
		for _, server := range s.record.Servers {
			if _, listed := s.record.Tools[server.Name]; !listed {
				unknown[server.Name] = true
				r.Notes = append(r.Notes, fmt.Sprintf("The tools of server %q are not known yet in revision %s, and are not compared.", server.Name, s.name))
			}
		}
	}
	for i, s := range []side{from, to} {
		for server, tools := range cmp.Or(s.record, &revision.Record{}).Tools {
			for _, tool := range tools {
				if !unknown[server] {
					items[i][server+"/"+tool.Name] = toolItem(tool)
				}
			}
		}
	}
	r.Tools = r.compare(items[0], items[1])
}

func toolItem(tool health.Tool) item {
	return item{hash: tool.Hash, text: func() (string, string) {
		if tool.Definition == nil {
			return "", "only its hash is recorded"
		}
		return yamlItem(json.RawMessage(tool.Definition)).text()
	}}
}

func (r *Report) compare(before, after map[string]item) []Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	changes := []Change{}
	for _, name := range slices.Compact(names) {
		old, existed := before[name]
		current, exists := after[name]
		change := Change{Name: name, Kind: Changed}
		switch {
		case !existed:
			change.Kind, old = Added, textItem("")
		case !exists:
			change.Kind, current = Removed, textItem("")
		case old.hash == current.hash && old.mode == current.mode:
			continue
		}
		var notes []string
		if exists && old.mode != current.mode {
			notes = append(notes, cmp.Or(current.mode, "no longer "+old.mode))
		}
		if old.hash != current.hash {
			var whyNot string
			if change.Diff, whyNot = r.unified(old, current); whyNot != "" {
				notes = append(notes, whyNot)
			}
		}
		change.Note = strings.Join(notes, "; ")
		changes = append(changes, change)
	}
	return changes
}

func (r *Report) unified(old, current item) (diff, whyNot string) {
	const full = "not shown, since the diff is too long"
	if r.diffBytes > maxReportBytes {
		return "", full
	}
	before, whyNotBefore := old.text()
	after, whyNotAfter := current.text()
	if whyNot := cmp.Or(whyNotAfter, whyNotBefore); whyNot != "" {
		return "", whyNot
	}
	if before == after && before != "" {
		return "", "in its files"
	}
	diff = udiff.Unified(cmp.Or(r.From, "nothing"), r.To, before, after)
	if r.diffBytes += len(diff); r.diffBytes > maxReportBytes {
		return "", full
	}
	return diff, ""
}
