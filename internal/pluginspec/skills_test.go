package pluginspec

import (
	"strings"
	"testing"
)

// withSkill is a healthy plugin with one more skill, in the folder x.
func withSkill(frontmatter string) files {
	return healthy(files{"skills/x/SKILL.md": "---\n" + frontmatter + "\n---\nBody.\n"})
}

const (
	bothSkills = "skills[good x] servers[good]"
	required   = "name: x\ndescription: Does a thing.\n"
)

func TestOnlyImmediateChildrenAreSkills(t *testing.T) {
	expectUnderBoth(t, healthy(files{
		"skills/README.md": "x", "skills/shared/notes.md": "x", "skills/empty": aFolder,
		"skills/good/references/inner/SKILL.md": skillNamed("inner"),
	}), allGood)
	for path, want := range map[string]string{
		"skills/group/x/SKILL.md": "Skills", "skills/SKILL.md": "Skills", "skills/x/skill.md": "Skill", "skills/x/Skill.MD": "Skill",
	} {
		result := expectUnderBoth(t, healthy(files{path: skillNamed("x")}), allGood+"; Warning "+want+" MisplacedSkillFile")
		expectMessage(t, result, path+": ")
	}
}

func TestSkillsThatIsNoFolderCostsOnlyTheSkills(t *testing.T) {
	expectUnderBoth(t, healthy(files{"skills/good/SKILL.md": absent, skillsFolder: "text"}), "skills[] servers[good]; Error Skills WrongFileKind")
}

func TestEveryFrontmatterFieldLoads(t *testing.T) {
	description := strings.Repeat("界", maxDescription)
	result := expectUnderBoth(t, withSkill("name: x\ndescription: "+description+"\nlicense: MIT\ncompatibility: "+strings.Repeat("é", maxCompatibility)+
		"\nmetadata:\n  version: \"1.0\"\nallowed-tools: Bash(git:*) Read"), bothSkills)
	if got, want := result.Plugin.Skills[1], (Skill{Name: "x", Description: description, Dir: "skills/x"}); got != want {
		t.Errorf("skill = %+v", got)
	}
}

func TestInvalidSkillIsSkippedAlone(t *testing.T) {
	fenced := func(text string) string { return "---\n" + text + "\n---\n" }
	for name, c := range map[string]struct{ text, code, says string }{
		"empty":               {"", "FrontmatterMissing", "does not begin with frontmatter"},
		"no frontmatter":      {"# Title\n" + fenced(required), "FrontmatterMissing", "SKILL.md:1:"},
		"never closed":        {"---\n" + required, "InvalidFrontmatter", "never closed"},
		"a folder":            {aFolder, "WrongFileKind", "not a regular file"},
		"no name":             {fenced("description: d"), "MissingField", "has no name"},
		"no description":      {fenced("name: x"), "MissingField", "has no description"},
		"blank description":   {fenced("name: x\ndescription: ' '"), "MissingField", `SKILL.md:3: skill "x": description is empty`},
		"null description":    {fenced("name: x\ndescription:"), "MissingField", "description is empty"},
		"list as description": {fenced("name: x\ndescription: [a]"), "InvalidField", "is not text"},
		"a list":              {fenced("- name: x"), "InvalidFrontmatter", "is an array"},
		"tab indentation":     {fenced(required + "metadata:\n\ta: b"), "InvalidFrontmatter", "SKILL.md:5:"},
		"repeated key":        {fenced(required + "name: y"), "InvalidFrontmatter", `SKILL.md:4: skill "x": "name" appears twice`},
		"colon elsewhere":     {fenced(required + "license: a: b"), "InvalidFrontmatter", "SKILL.md:4:"},
		"long compatibility":  {fenced(required + "compatibility: " + strings.Repeat("a", 501)), "InvalidField", "501 characters"},
		"empty compatibility": {fenced(required + `compatibility: ""`), "InvalidField", "0 characters"},
		"map as licence":      {fenced(required + "license: {a: b}"), "InvalidField", "is not text"},
		"no-break space":      {fenced("name: x\ndescription:\u00a0d"), "InvalidFrontmatter", `SKILL.md:3: skill "x": the frontmatter is not valid YAML, and holds the invisible character U+00A0`},
		"colour code":         {fenced(required + "license: \x1b[0m"), "InvalidFrontmatter", `SKILL.md:4: skill "x": the frontmatter is not valid YAML, and holds the invisible character U+001B`},
		"two brackets":        {fenced(required + "a: b\nhint: [pr] [prio]\nc: d"), "InvalidFrontmatter", "SKILL.md:5:"},
		"text after quotes":   {fenced("name: x\ndescription: \"Fast\" search\nc: d"), "InvalidFrontmatter", "SKILL.md:3:"},
		"misindented":         {fenced(required + "metadata:\n    a: b\n  c: d\ne: f"), "InvalidFrontmatter", "SKILL.md:6:"},
		"open bracket":        {fenced(required + "a: [b\nc: d\ne: f"), "InvalidFrontmatter", "SKILL.md:4:"},
		"open quote":          {fenced(required + "a: \"b\nc: d\ne: f"), "InvalidFrontmatter", "SKILL.md:4:"},
		"after wide space":    {fenced("name: x\ndescription: |\n  文\n  \u3000字\nlicense: a: b"), "InvalidFrontmatter", `SKILL.md:6: skill "x": the frontmatter is not valid YAML: mapping`},
		"C1 control":          {fenced(required + "license: a\u0092s\nc: d"), "InvalidFrontmatter", `SKILL.md:4: skill "x": the frontmatter is not valid YAML, and holds the invisible character U+0092`},
		"NUL":                 {fenced(required + "license: a\x00"), "InvalidFrontmatter", "the invisible character U+0000"},
		"Latin-1":             {fenced("name: x\ndescription: caf\xe9"), "InvalidEncoding", "SKILL.md:3:"},
	} {
		t.Run(name, func(t *testing.T) {
			expectMessage(t, expectUnderBoth(t, healthy(files{"skills/x/SKILL.md": c.text}), allGood+"; Error Skill "+c.code), c.says)
		})
	}
}

func TestSkillsThatOnlyCompatibleLoads(t *testing.T) {
	for _, c := range []struct{ frontmatter, code string }{
		{required + "argument-hint: <file>", "UnknownField"},
		{required + "hooks: {Stop: []}", "HooksRemoved"},
		{required + "metadata: {version: 1.0}", "MetadataNotStrings"},
		{required + "metadata: {tags: [a]}", "MetadataNotStrings"},
		{required + "metadata: text", "MetadataNotStrings"},
		{required + "compatibility:", "InvalidField"},
		{required + "allowed-tools: [Read, Grep]", "AllowedToolsList"},
		{"name: x\ndescription: " + strings.Repeat("a", maxDescription+1), "DescriptionTooLong"},
		{"name: x\ndescription: Use when: asked", "UnquotedColon"},
		{"name: The X Skill\ndescription: d", "NameDiffersFromFolder"},
	} {
		t.Run(c.code, func(t *testing.T) {
			expect(t, withSkill(c.frontmatter).load(t, Compatible), bothSkills+"; Warning Skill "+c.code)
			expect(t, withSkill(c.frontmatter).load(t, Strict), allGood+"; Error Skill "+c.code)
		})
	}
}

func TestDescriptionsReadAsWritten(t *testing.T) {
	for written, want := range map[string]string{
		`Use when: "asked" about C:\dir #1`:  `Use when: "asked" about C:\dir #1`,
		"Triggers:\n  one: a,\n  two\n\n  b": "Triggers: one: a, two\nb",
		">-\n  a: b\n  c":                    "a: b c",
		"|\n  a\n  ---\n  b":                 "a\n---\nb",
		"a --- b":                            "a --- b",
		"1.10":                               "1.10",
		"true":                               "true",
	} {
		result := withSkill("name: x\ndescription: "+written+"\nlicense: MIT").load(t, Compatible)
		if skills := result.Plugin.Skills; len(skills) != 2 || skills[1].Description != want {
			t.Errorf("%q gives %+v %v", written, skills, result.Diagnostics)
		}
	}
}

func TestSkillNames(t *testing.T) {
	load := func(folder, name string) *Result {
		return files{manifestFile: manifestWith(""), mcpFile: mcpWith(goodServer), "skills/" + folder + "/SKILL.md": skillNamed(name)}.load(t, Strict)
	}
	for _, name := range []string{"a", "2048", "pdf-2-text", "перевод", "翻訳", "अनुवाद", "ทำงาน", strings.Repeat("a", 64)} {
		expect(t, load(name, name), "skills["+name+"] servers[good]")
	}
	// macOS stores the folder's name decomposed.
	expect(t, load("cafe\u0301", "caf\u00e9"), "skills[caf\u00e9] servers[good]")
	for _, name := range []string{"PDF", "-a", "a-", "a--b", "a_b", "a.b", "a b", strings.Repeat("a", 65)} {
		expect(t, load(name, name), "skills[] servers[good]; Error Skill InvalidSkillName")
	}
}

func TestSkillNameThatDiffersFromItsFolder(t *testing.T) {
	plugin := withSkill("name: other\ndescription: d")
	expect(t, plugin.load(t, Strict), allGood+"; Error Skill NameDiffersFromFolder")
	result := plugin.load(t, Compatible)
	expect(t, result, "skills[good other] servers[good]; Warning Skill NameDiffersFromFolder")
	if dir := result.Plugin.Skills[1].Dir; dir != "skills/x" {
		t.Errorf("dir = %s", dir)
	}
}

func TestSkillNameIsNeverAPath(t *testing.T) {
	for _, name := range []string{"../good", "/etc/cron", "..", ".hidden", `a\b`, "a／b", `"a\nb"`} {
		expectUnderBoth(t, withSkill("name: "+name+"\ndescription: d"), allGood+"; Error Skill InvalidSkillName")
	}
}

func TestContestedSkillNameGoesToItsOwnFolder(t *testing.T) {
	for _, folder := range []string{"a", "z"} {
		result := healthy(files{"skills/" + folder + "/SKILL.md": skillNamed("good")}).load(t, Compatible)
		expect(t, result, allGood+"; Warning Skill NameDiffersFromFolder; Error Skill DuplicateSkill")
		if dir := result.Plugin.Skills[0].Dir; dir != "skills/good" {
			t.Errorf("%s won", dir)
		}
	}
}

func TestADescriptionCutByACommentIsReported(t *testing.T) {
	expectUnderBoth(t, withSkill("name: x\ndescription: Triage issue #12 and close it"), bothSkills+"; Warning Skill DescriptionCut")
	expectUnderBoth(t, withSkill("name: x\ndescription: #1 tool"), allGood+"; Warning Skill DescriptionCut; Error Skill MissingField")
	expectUnderBoth(t, withSkill("name: x # note\ndescription: \"C# and #1\" # note"), bothSkills)
}
