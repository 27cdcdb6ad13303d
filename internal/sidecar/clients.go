package sidecar

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/plugdock/plugdock/internal/catalog"
)

// clientSkillLinks are where each client looks for skills, and the way from there to the top.
var clientSkillLinks = map[string]string{
	"clients/codex/skills":          "../..",
	"clients/claude/.claude/skills": "../../..",
	"clients/gemini/skills":         "../..",
}

// listedSkillsDir is skillsDir without the skills that agents find by a search: a client puts each one into its prompt.
const listedSkillsDir = "clients/listed-skills"

// clientSkillsDir returns the folder that clients get their skills from.
func (l *layout) clientSkillsDir() string {
	if l.searchesAny() {
		return listedSkillsDir
	}
	return skillsDir
}

// mcpConfig is the shape that the standard's mcp.json and most clients share.
type mcpConfig struct {
	Schema  string                  `json:"$schema,omitempty"`
	Servers map[string]remoteServer `json:"mcpServers"`
}

type remoteServer struct {
	Type string `json:"type"`
	URL  string `json:"url"`
}

// entry is a server under the name that clients know it by.
type entry struct {
	name, url string
	ready     bool
	// beside, for /mcp, names the catalogs whose servers have entries of their own.
	beside []string
}

// urlFor returns the entry's URL for a client that puts a prefix before the names of its tools.
func (e entry) urlFor(prefix string) string {
	if len(e.beside) > 0 {
		return catalog.ClientURL(e.url, prefix) + "&" + url.Values{queryHasCatalog: e.beside}.Encode()
	}
	return catalog.ClientURL(e.url, prefix)
}

// nameServers gives each server the name that it holds in its catalog, unless the agent or another catalog had that
// first. A name that this folder has used goes to no other server. /mcp stands in for the servers that are searched.
func (s *sidecar) nameServers(l *layout) (entries []entry) {
	var servers []catalog.ServerRef
	for _, plugin := range l.resolved.Plugins {
		for _, server := range plugin.Servers {
			if g := l.owners[plugin.ID]; !l.searches(g) {
				entries = append(entries, entry{url: serverURL(s.endpoint, plugin.ID, server.Name), ready: server.Ready})
				servers = append(servers, catalog.ServerRef{Catalog: g.key(), Plugin: plugin.ID, Server: server.Name, Given: server.ClientName})
			}
		}
	}
	if l.searchesAny() {
		all := entry{url: s.endpoint + catalog.PathMCP, ready: true}
		for _, g := range s.gateways {
			if l.feeds[g] != nil && !l.searches(g) && !slices.Contains(all.beside, g.key()) {
				all.beside = append(all.beside, g.key())
			}
		}
		entries = append(entries, all)
		servers = append(servers, catalog.ServerRef{Plugin: "search", Server: catalog.MergedServer})
	}
	var names []string
	names, s.claims = catalog.NameServers(servers, s.claims, s.OwnServers)
	for i, name := range names {
		entries[i].name, s.claims = name, append(s.claims, servers[i].Claim(name))
	}
	return entries
}

// clientFiles renders every client's configuration, by file name.
func (s *sidecar) clientFiles(entries []entry, skills string) map[string][]byte {
	typed := func(kind string, prefix func(server string) string) map[string]remoteServer {
		servers := map[string]remoteServer{}
		for _, entry := range entries {
			servers[entry.name] = remoteServer{Type: kind, URL: entry.urlFor(prefix(entry.name))}
		}
		return servers
	}

	type gemini struct {
		Name    string `json:"name"`
		Version string `json:"version"`
		mcpConfig
	}
	type opencode struct {
		// opencode writes to a file that lacks its schema.
		Schema  string                  `json:"$schema"`
		Servers map[string]remoteServer `json:"mcp"`
		Skills  struct {
			Paths []string `json:"paths"`
		} `json:"skills"`
	}
	forOpencode := opencode{Schema: "https://opencode.ai/config.json", Servers: typed("remote", func(server string) string { return server + "_" })}
	forOpencode.Skills.Paths = []string{path.Join(s.Dir, skills)}

	forGemini := mcpConfig{Servers: typed("http", func(server string) string { return "mcp_" + server + "_" })}

	return map[string][]byte{
		catalog.KeyMCP: marshalIndent(mcpConfig{Servers: map[string]remoteServer{
			catalog.MergedServer: {Type: "http", URL: catalog.ClientURL(s.endpoint+catalog.PathMCP, catalog.ClientPrefix(catalog.MergedServer))},
		}}),
		"clients/codex/config.toml": codexConfig(entries),
		"clients/claude/mcp.json":   marshalIndent(mcpConfig{Servers: typed("http", catalog.ClientPrefix)}),
		// Claude Code would run the commands that a skill's text marks with "!" as it loads the skill.
		"clients/claude/settings.json":         []byte("{\n  \"disableSkillShellExecution\": true\n}\n"),
		"clients/gemini/gemini-extension.json": marshalIndent(gemini{"plugdock", "1.0.0", forGemini}),
		"clients/opencode/opencode.json":       marshalIndent(forOpencode),
	}
}

// codexConfig needs no TOML escaping: names and URLs hold nothing but safe ASCII.
func codexConfig(entries []entry) []byte {
	var out []byte
	for _, entry := range entries {
		// Codex goes on without a slow server unless it is required, and refuses to run when a required one is broken.
		out = fmt.Appendf(out, "[mcp_servers.%s]\nurl = %q\nrequired = %t\n\n",
			entry.name, entry.urlFor(catalog.ClientPrefix(entry.name)), entry.ready)
	}
	return out
}

// serverURL also escapes "$", after which some clients would expand a variable of the agent.
func serverURL(endpoint, plugin, server string) string {
	return endpoint + strings.ReplaceAll(catalog.ServerPath(plugin, server), "$", "%24")
}

func marshalIndent(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // People copy URLs from these files.
	_ = encoder.Encode(value)
	return text.Bytes()
}
