package pluginspec

import (
	"reflect"
	"strings"
	"testing"
)

// beside is a healthy plugin with one more server, named x.
func beside(entry string, more files) files {
	all := healthy(more)
	all[mcpFile] = mcpWith(goodServer + ",\n" + `"x": ` + entry)
	return all
}

const bothServers = "skills[good] servers[good x]"

func stdio(fields string) string { return `{"type": "stdio", ` + fields + `}` }

type refusal struct{ entry, code, says string }

func expectSkipped(t *testing.T, cases []refusal) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.entry, func(t *testing.T) {
			result := expectUnderBoth(t, beside(c.entry, nil), allGood+"; Error Server "+c.code)
			expectMessage(t, result, `mcp.json:2: server "x": `)
			expectMessage(t, result, c.says)
		})
	}
}

func TestThreeTransportsLoadAsWritten(t *testing.T) {
	result := expectUnderBoth(t, healthy(files{mcpFile: mcpWith(`
		"a": {"type": "stdio", "command": "node", "args": ["${PLUGIN_ROOT}/s.js", "", "../../x"], "env": {"M": "/etc"}, "cwd": "${PLUGIN_DATA}"},
		"b": {"type": "streamable-http", "url": "https://example.com/mcp?v=$V", "headers": {"x-Tenant": "a b"}},
		"c": {"type": "sse", "url": "https://example.com:8443/sse"}`)}), "skills[good] servers[a b c]")
	want := []Server{
		{
			Name: "a", Type: Stdio, Command: "node", Program: "node", Args: []string{"${PLUGIN_ROOT}/s.js", "", "../../x"},
			Env: map[string]string{"M": "/etc"}, Cwd: "${PLUGIN_DATA}",
		},
		{Name: "b", Type: StreamableHTTP, URL: "https://example.com/mcp?v=$V", Headers: map[string]string{"x-Tenant": "a b"}},
		{Name: "c", Type: SSE, URL: "https://example.com:8443/sse"},
	}
	if !reflect.DeepEqual(result.Plugin.Servers, want) {
		t.Errorf("servers = %+v", result.Plugin.Servers)
	}
}

func TestComponentsAreOptional(t *testing.T) {
	expectUnderBoth(t, healthy(files{mcpFile: absent}), "skills[good] servers[]")
	expectUnderBoth(t, healthy(files{mcpFile: mcpWith("")}), "skills[good] servers[]")
	expectUnderBoth(t, healthy(files{"skills/good/SKILL.md": absent}), "skills[] servers[good]")
	expectUnderBoth(t, healthy(files{"skills/good/SKILL.md": absent, skillsFolder: aFolder}), "skills[] servers[good]")
}

func TestInvalidMCPFileCostsOnlyTheServers(t *testing.T) {
	const schema = `"$schema": "` + MCPSchemaID + `"`
	for name, c := range map[string]struct{ text, code, says string }{
		"malformed":       {"{", "InvalidJSON", "mcp.json:1: not valid JSON"},
		"an array":        {"[]", "InvalidJSON", "holds an array"},
		"a folder":        {aFolder, "WrongFileKind", "not a regular file"},
		"no mcpServers":   {"{" + schema + "}", "MissingField", `"mcpServers" is missing`},
		"a list of them":  {"{" + schema + `, "mcpServers": []}`, "InvalidField", "write an object"},
		"another field":   {"{" + schema + `, "inputs": [], "mcpServers": {` + goodServer + "}}", "UnknownField", `"inputs"`},
		"another version": {strings.Replace(mcpWith(goodServer), Version, "1.1.0", 1), "VersionMismatch", `asks for Agent Plugins "1.1.0"`},
		"another format":  {strings.Replace(mcpWith(goodServer), MCPSchemaID, ManifestSchemaID, 1), "UnsupportedVersion", MCPSchemaID},
		"null $schema":    {`{"$schema": null, "mcpServers": {` + goodServer + "}}", "UnsupportedVersion", MCPSchemaID},
	} {
		t.Run(name, func(t *testing.T) {
			expectMessage(t, expectUnderBoth(t, healthy(files{mcpFile: c.text}), "skills[good] servers[]; Error MCP "+c.code), c.says)
		})
	}
}

func TestMCPFileWithoutSchema(t *testing.T) {
	plugin := healthy(files{mcpFile: `{"mcpServers": {` + goodServer + `}}`})
	expect(t, plugin.load(t, Compatible), allGood+"; Warning MCP SchemaMissing")
	expect(t, plugin.load(t, Strict), "skills[good] servers[]; Error MCP SchemaMissing")
}

func TestServerWithoutType(t *testing.T) {
	plugin := beside(`{"command": "node"}`, nil)
	expect(t, plugin.load(t, Strict), allGood+"; Error Server TypeMissing")
	result := plugin.load(t, Compatible)
	expect(t, result, bothServers+"; Warning Server TypeMissing")
	if got := result.Plugin.Servers[1].Type; got != Stdio {
		t.Errorf("type = %s", got)
	}
}

func TestInvalidServerIsSkippedAlone(t *testing.T) {
	expectSkipped(t, []refusal{
		{`"node"`, "InvalidField", "the entry is a string"},
		{`null`, "InvalidField", "the entry is null"},
		{`{"type": "http", "url": "https://example.com"}`, "UnknownTransport", `write "type": "streamable-http"`},
		{`{"type": "websocket", "url": "wss://example.com"}`, "UnknownTransport", `"stdio", "streamable-http" or "sse"`},
		{`{"type": null, "command": "node"}`, "UnknownTransport", `"type" is null`},
		{`{"url": "https://example.com"}`, "TypeMissing", `add "type": "streamable-http"`},
		{`{"type": "stdio"}`, "MissingField", `"command" is missing`},
		{`{"type": "sse"}`, "MissingField", `"url" is missing`},
		{stdio(`"command": "node", "timeout": 5`), "UnknownField", `"timeout" is not a known field of a stdio server`},
		{stdio(`"command": "node", "url": "https://example.com"`), "UnknownField", `"url"`},
		{`{"type": "sse", "url": "https://example.com", "env": {}}`, "UnknownField", `"env" is not a known field of a remote server`},
		{stdio(`"command": "node", "args": "-v"`), "InvalidField", "write an array"},
		{stdio(`"command": "node", "args": [8080]`), "InvalidField", `"args.0" is a number`},
		{stdio(`"command": "node", "args": ["a\u0000"]`), "InvalidField", "NUL"},
		{stdio(`"command": "node", "env": {"PORT": 1}`), "InvalidField", `"env.PORT" is a number`},
		{stdio(`"command": "node", "env": {"PLUGIN_ROOT=/x": ""}`), "InvalidField", `holds "="`},
	})
}

func TestReservedEnvNames(t *testing.T) {
	expectSkipped(t, []refusal{
		{stdio(`"command": "node", "env": {"PLUGIN_ROOT": "${PLUGIN_ROOT}"}`), "ReservedEnvName", "sets PLUGIN_ROOT"},
		{stdio(`"command": "node", "env": {"PLUGIN_DATA": ""}`), "ReservedEnvName", "sets PLUGIN_DATA"},
	})
	expectUnderBoth(t, beside(stdio(`"command": "node", "env": {"plugin_root": "a", "PLUGIN_ROOT_2": "b"}`), nil), bothServers)
}

func TestCommandIsOneToken(t *testing.T) {
	expectSkipped(t, []refusal{
		{stdio(`"command": "npx -y docs-mcp"`), "CommandNotOneToken", `is more than one token; write "command": "npx", "args": ["-y", "docs-mcp"]`},
		{stdio(`"command": "npx -y", "args": ["docs-mcp"]`), "CommandNotOneToken", `write "command": "npx", and begin "args" with "-y"`},
		{stdio(`"command": "./run --fast"`), "CommandNotOneToken", `"args": ["--fast"]`},
		{stdio(`"command": "/usr/bin/node s.js"`), "CommandNotOneToken", `write "command": "node", "args": ["s.js"]`},
		{stdio(`"command": "C:\\Program Files\\node.exe"`), "InvalidCommand", "one Windows machine"},
		{stdio(`"command": "node "`), "CommandNotOneToken", "white space around it"},
		{stdio(`"command": "a&&b"`), "CommandNotOneToken", "no shell reads it"},
		{stdio(`"command": ""`), "InvalidField", "is empty"},
		{stdio(`"command": ".."`), "InvalidCommand", "names no program"},
		{stdio(`"command": "/usr/bin/node"`), "InvalidCommand", `does not begin with "./"`},
		{stdio(`"command": "bin/run"`), "InvalidCommand", `does not begin with "./"`},
		{stdio(`"command": "../run"`), "InvalidCommand", `does not begin with "./"`},
		{stdio(`"command": "${PLUGIN_ROOT}/bin/run"`), "InvalidCommand", `write "command": "./bin/run"`},
		{stdio(`"command": "./../run"`), "PathEscapesRoot", "leads out of the plugin"},
	})
	expectUnderBoth(t, beside(stdio(`"command": "./bin/my tool.sh"`), files{"bin/my tool.sh": "#!/bin/sh\n"}), bothServers)
}

func TestBundledCommandNamesItsInterpreter(t *testing.T) {
	for script, want := range map[string]string{
		"#!/bin/bash -e\n":                      "bash",
		"#!/usr/bin/env node\n":                 "node",
		"#! /usr/bin/env -S uv run --script\n":  "uv",
		"#!/usr/bin/env -u A B=c python3.12 -u": "python3.12",
		"\x7fELF":                               "",
	} {
		result := expectUnderBoth(t, beside(stdio(`"command": "./bin/run"`), files{"bin/run": script}), bothServers)
		if got := result.Plugin.Servers[1].Program; got != want {
			t.Errorf("%q needs %q, want %q", script, got, want)
		}
	}
}

func TestCommandThatCannotStartStillLoads(t *testing.T) {
	for says, c := range map[string]struct{ path, content string }{
		"not a file of the plugin": {"bin/run", absent},
		"chmod +x":                 {"run", "#!/bin/sh\n"},
		"LF line ends":             {"bin/run", "#!/bin/sh\r\n"},
	} {
		plugin := beside(stdio(`"command": "./`+c.path+`"`), files{c.path: c.content})
		expectMessage(t, expectUnderBoth(t, plugin, bothServers+"; Warning Server CommandNotRunnable"), says)
	}
}

func TestCwdForms(t *testing.T) {
	with := func(cwd string) string { return stdio(`"command": "node", "cwd": "` + cwd + `"`) }
	for _, cwd := range []string{"./", "./skills", "./skills/..", "${PLUGIN_ROOT}", "${PLUGIN_ROOT}/skills/", "${PLUGIN_DATA}", "${PLUGIN_DATA}/a/../..b"} {
		expectUnderBoth(t, beside(with(cwd), nil), bothServers)
	}
	expectUnderBoth(t, beside(with("./absent"), nil), bothServers+"; Warning Server CwdNotFound")
	var cases []refusal
	for _, cwd := range []string{"", ".", "skills", "/tmp", "../x", "${PLUGIN_ROOT}x", "${PLUGIN_DATA}.old", "$PLUGIN_ROOT", "${HOME}"} {
		cases = append(cases, refusal{with(cwd), "InvalidCwd", "has no allowed form"})
	}
	for _, cwd := range []string{"./..", "./absent/../..", "${PLUGIN_ROOT}/../plugin2", "${PLUGIN_DATA}/..", "${PLUGIN_DATA}/a/../../b"} {
		cases = append(cases, refusal{with(cwd), "PathEscapesRoot", "leads out of"})
	}
	expectSkipped(t, cases)
}

func TestURLRules(t *testing.T) {
	for _, transport := range []string{"streamable-http", "sse"} {
		with := func(url string) string { return `{"type": "` + transport + `", "url": "` + url + `"}` }
		for _, url := range []string{"https://example.com", "HTTPS://example.com/a%23b?c=@", "https://10.0.0.1:1/", "https://例え.example/mcp"} {
			expectUnderBoth(t, beside(with(url), nil), bothServers)
		}
		for _, url := range []string{"http://localhost:3000/mcp", "http://127.8.9.1", "http://[::1]:80", "https://localhost"} {
			expectUnderBoth(t, beside(with(url), nil), bothServers+"; Warning Server LoopbackURL")
		}
		cases := []refusal{
			{with("/mcp"), "InvalidURL", "not an absolute"},
			{with("example.com/mcp"), "InvalidURL", "not an absolute"},
			{with("https:///mcp"), "InvalidURL", "not an absolute"},
			{with("ws://localhost"), "InvalidURL", "not an absolute"},
			{with("https://u@example.com"), "InvalidURL", "user information"},
			{with("https://@example.com"), "InvalidURL", "user information"},
			{with("https://example.com/#"), "InvalidURL", "fragment"},
			{with("https://example.com/a b"), "InvalidURL", "white space"},
			{with("https://example.com:70000"), "InvalidURL", "port"},
			{with("https://${HOST}/mcp"), "InvalidURL", "not expanded"},
			{with("${URL}"), "InvalidURL", "not expanded"},
		}
		for _, host := range []string{"example.com", "localhost.example.com", "a.localhost", "localhost.", "127.0.0.1.example.com", "0.0.0.0", "[::]"} {
			cases = append(cases, refusal{with("http://" + host), "InsecureURL", `write "https://"`})
		}
		expectSkipped(t, cases)
	}
}

func TestHeaderRules(t *testing.T) {
	for _, transport := range []string{"streamable-http", "sse"} {
		with := func(headers string) string {
			return `{"type": "` + transport + `", "url": "https://example.com", "headers": {` + headers + `}}`
		}
		expectUnderBoth(t, beside(with(`"A": "", "b_c": "d\te"`), nil), bothServers)
		expectSkipped(t, []refusal{
			{with(`"X-Team": "a", "x-team": "b"`), "InvalidHeader", "given twice"},
			{with(`"X-Team": "a", "X-Team": "b"`), "InvalidHeader", "given twice"},
			{with(`"X Team": "a"`), "InvalidHeader", "name is not valid"},
			{with(`"": "a"`), "InvalidHeader", "name is not valid"},
			{with(`"X-Team": "a\r\nB: c"`), "InvalidHeader", "line break"},
			{with(`"X-Team": 1`), "InvalidField", "write a string"},
		})
	}
}
