package files

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// What agent clients start, or load as their own configuration, when they find it at the root of a plugin.
var launchersAtRoot = []string{
	"mcp.json", "hooks", "hooks.json", "agents", "commands", "monitors", "settings.json",
	"gemini-extension.json", "opencode.json", "opencode.jsonc",
}

// What they act on in any folder that they are pointed at, a skill's too.
var launchersAnywhere = []string{
	".mcp.json", ".lsp.json", ".agents", ".claude", ".codex", ".cursor", ".gemini", ".opencode", ".git",
}

// extensionFolder matches a reverse-domain name, such as com.example.client, under which a vendor keeps its hooks.
var extensionFolder = regexp.MustCompile(`^([a-z]{2,3}|[a-z]+\.[a-z0-9-]+)(\.[a-z0-9-]+)+$`)

// withheld ignores case, as the file systems of some agents do.
func withheld(name string, isDir bool) bool {
	dir, base := path.Split(strings.ToLower(name))
	hidden := strings.HasPrefix(base, ".")
	if dir == "" && (hidden || slices.Contains(launchersAtRoot, base) || isDir && extensionFolder.MatchString(base)) {
		return true
	}
	// Codex installs the MCP servers that a skill names here.
	if path.Base(dir) == "agents" && base == "openai.yaml" {
		return true
	}
	// A vendor's manifest lies in .claude-plugin, .codex-plugin and the like.
	return hidden && (strings.HasSuffix(base, "-plugin") || slices.Contains(launchersAnywhere, base))
}

func isSkill(name string) bool {
	return strings.EqualFold(path.Base(name), "SKILL.md")
}
