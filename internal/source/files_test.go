package source

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestFilesInMemory(t *testing.T) {
	h := newHarness(t)
	read := func(want Want, paths ...string) Outcome {
		var given []File
		for _, path := range paths {
			given = append(given, File{Path: path, Content: []byte("text")})
		}
		return h.follower.Read("map", given, want)
	}
	paths := []string{"a/plugin.json", "./a/skills/x/SKILL.md", "ab/plugin.json", "c/other"}
	found := read(Want{Path: "a/"}, paths...)
	h.expectTree(found, files{"plugin.json": "text", "skills/x/SKILL.md": "text"})
	h.Expect(found.Revision).To(MatchRegexp(`^map@[0-9a-f]{12}$`))
	h.Expect(read(Want{Directory: &Directory{}}, paths...)).To(Equal(Outcome{Revision: "map", Folders: []string{"a", "ab"}, Bare: []string{"c"}}))
	h.Expect(read(Want{Path: "d"}, paths...)).To(Equal(Outcome{Revision: "map", Missing: true}))

	h.expectFailure(read(Want{}, "../a"), ReasonInvalidSource, "inside the folder")
	h.expectFailure(read(Want{}, "/a"), ReasonInvalidSource, "relative")
	h.expectFailure(read(Want{}, "a", "./a"), ReasonInvalidSource, "twice")
	h.expectFailure(read(Want{}, "a", "a/b"), ReasonInvalidSource, `"a" is both a file and a folder`)
	h.expectFailure(read(Want{}, "a/b", "a"), ReasonInvalidSource, `"a" is both a file and a folder`)
}
