package skills

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
	"github.com/plugdock/plugdock/internal/pluginspec"
)

// The extension io.modelcontextprotocol/skills. A skill is at skill://<plugin>/<name>.
const (
	MethodList          = "skills/list"
	MethodGet           = "skills/get"
	MethodReadDirectory = "resources/directory/read"
	Scheme              = catalog.SkillScheme

	directoryType = "inode/directory"
	skillsPerPage = 100
	// maxResourceBytes is the most that the extension has hosts accept for a whole skill.
	maxResourceBytes = 16 << 20
)

type skillEntry struct {
	URI         string          `json:"uri"`
	Frontmatter json.RawMessage `json:"frontmatter"`
	Resources   []skillFile     `json:"resources"`
}

type skillFile struct {
	URI    string `json:"uri"`
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// skillsResult is the result of any of the extension's methods.
type skillsResult struct {
	Skill      *skillEntry    `json:"skill,omitempty"`
	Skills     []skillEntry   `json:"skills,omitzero"`
	NextCursor string         `json:"nextCursor,omitempty"`
	TTL        int            `json:"ttlMs"`
	CacheScope string         `json:"cacheScope"`
	Resources  []mcp.Resource `json:"resources,omitzero"`
}

func (r skillsResult) encode() (json.RawMessage, error) {
	r.CacheScope = "private"
	return json.Marshal(r)
}

// uri returns the URI of a file, given its path from the plugin's root.
func (s Skill) uri(file string) string {
	return Scheme + s.Plugin + "/" + catalog.EscapePath(s.Name+strings.TrimPrefix(file, s.Dir))
}

func (s Skill) entry() skillEntry {
	entry := skillEntry{URI: s.uri(s.main.Path), Frontmatter: s.main.Frontmatter}
	for _, file := range s.files.Under(s.Dir) {
		entry.Resources = append(entry.Resources, skillFile{URI: s.uri(file.Path), Digest: file.Digest, Size: file.Size})
	}
	return entry
}

// SplitURI returns the id of the plugin that a skill's URI names, and the path below it. Both are empty for any other URI.
func SplitURI(uri string) (plugin, rest string) {
	rest, ok := strings.CutPrefix(uri, Scheme)
	rest, err := url.PathUnescape(rest)
	if !ok || err != nil {
		return "", ""
	}
	plugin, rest, _ = strings.Cut(rest, "/")
	return plugin, rest
}

// locate turns a URI into a skill and a path from its plugin's root.
func (x *Index) locate(uri string) (Skill, string, bool) {
	plugin, rest := SplitURI(uri)
	name, _, _ := strings.Cut(rest, "/")
	i, found := x.search(name)
	if !found || x.Served[i].Plugin != plugin {
		return Skill{}, "", false
	}
	return x.Served[i], x.Served[i].Dir + strings.TrimPrefix(rest, name), true
}

// locateFile is locate that also takes skill://<plugin>//<path>: a file that lies in no skill's folder, and that the
// plugin's skills may refer to.
func (x *Index) locateFile(uri string) (Skill, string, bool) {
	plugin, rest := SplitURI(uri)
	name, fromRoot := strings.CutPrefix(rest, "/")
	if !fromRoot {
		return x.locate(uri)
	}
	i := slices.IndexFunc(x.Served, func(s Skill) bool { return s.Plugin == plugin })
	if i < 0 {
		return Skill{}, "", false
	}
	// A skill that is left out stays out.
	below, inSkills := strings.CutPrefix(name, "skills/")
	folder, _, _ := strings.Cut(below, "/")
	_, isSkill := x.Served[i].files.Find(path.Join("skills", folder, catalog.SkillFile))
	return x.Served[i], name, !inSkills || !isSkill
}

// URI returns that of a file as a skill names it, from its own folder or after a placeholder of the plugin's root, and
// whether there is such a skill.
func (x *Index) URI(skill, file string) (string, bool) {
	i, found := x.search(skill)
	if !found {
		return "", false
	}
	plugin, name := x.Served[i].Plugin, path.Join(x.Served[i].Dir, file)
	if root, rest, _ := strings.Cut(file, "/"); root == "${"+pluginspec.RootVariable+"}" || slices.Contains(pluginspec.RootPlaceholders, root) {
		name = path.Clean(rest)
	}
	for _, s := range x.Served {
		if s.Plugin == plugin && strings.HasPrefix(name, s.Dir+"/") {
			return s.uri(name), true
		}
	}
	return Scheme + plugin + "//" + catalog.EscapePath(name), true
}

func (x *Index) search(name string) (int, bool) {
	return slices.BinarySearchFunc(x.Served, name, func(s Skill, name string) int { return strings.Compare(s.Name, name) })
}

// List answers MethodList. It takes a skill's name as its cursor, which stays good when the catalog changes between pages.
func (x *Index) List(cursor string) (json.RawMessage, error) {
	from, _ := x.search(cursor)
	result := skillsResult{Skills: []skillEntry{}}
	for _, skill := range x.Served[from:] {
		if len(result.Skills) == skillsPerPage {
			result.NextCursor = skill.Name
			break
		}
		result.Skills = append(result.Skills, skill.entry())
	}
	return result.encode()
}

// Get answers MethodGet.
func (x *Index) Get(uri string) (json.RawMessage, error) {
	skill, name, found := x.locate(uri)
	if !found || name != skill.main.Path {
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "no skill is served at %.200q", uri)
	}
	return skillsResult{Skill: new(skill.entry())}.encode()
}

// ReadDirectory answers MethodReadDirectory.
func (x *Index) ReadDirectory(uri string) (json.RawMessage, error) {
	skill, dir, found := x.locate(uri)
	if !found || len(skill.files.Under(dir)) == 0 {
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%.200q is not a directory of a skill", uri)
	}
	var children []mcp.Resource
	for _, file := range skill.files.Under(dir) {
		name, _, deeper := strings.Cut(strings.TrimPrefix(file.Path, dir+"/"), "/")
		child := mcp.Resource{URI: skill.uri(dir + "/" + name), Name: name, MIMEType: directoryType}
		if !deeper {
			child.MIMEType, child.Size = file.MediaType(), file.Size
		}
		children = append(children, child)
	}
	children = slices.CompactFunc(children, func(a, b mcp.Resource) bool { return a.URI == b.URI })
	return skillsResult{Resources: children}.encode()
}

// ReadFile answers resources/read for a URI under Scheme.
func (x *Index) ReadFile(uri string) (json.RawMessage, error) {
	skill, name, found := x.locateFile(uri)
	if !found {
		return nil, UnknownResource(uri)
	}
	file, found := skill.files.Find(name)
	if !found {
		return nil, UnknownResource(uri)
	}
	if file.Size > maxResourceBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; fetch it from %s", uri, maxResourceBytes>>20,
			x.Catalog.Endpoint+catalog.FilePath(skill.Plugin, name))
	}
	reader, err := skill.files.Read(file)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	content, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	item := struct {
		URI      string  `json:"uri"`
		MIMEType string  `json:"mimeType,omitempty"`
		Text     *string `json:"text,omitempty"`
		Blob     []byte  `json:"blob,omitempty"`
	}{URI: uri, MIMEType: file.MediaType(), Blob: content}
	if utf8.Valid(content) {
		item.Text, item.Blob = new(string(content)), nil
	}
	encoded, err := json.Marshal(item)
	return rawjson.WithItems(nil, "contents", []json.RawMessage{encoded}), err
}

// UnknownResource is the error for a URI that nothing is served at.
func UnknownResource(uri string) *jsonrpc.Error {
	err := jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "there is no resource %.200q", uri)
	err.Data = protocol.URIParams(uri).JSON()
	return err
}
