package source

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/source/layout"
)

// memTree is a tree whose names are in memory: a folder and what lies under it,
// or a single file or link.
type memTree struct {
	// mode has the type and the executable bit.
	mode     fs.FileMode
	children map[string]*memTree
	content  *io.SectionReader
	target   string
}

func newFolder() *memTree { return &memTree{mode: fs.ModeDir, children: map[string]*memTree{}} }

func newFile(executable bool, content *io.SectionReader) *memTree {
	if executable {
		return &memTree{mode: 0o755, content: content}
	}
	return &memTree{mode: 0o644, content: content}
}

// find follows no link, and returns nil when there is no such entry.
func (t *memTree) find(name string) *memTree {
	for part := range strings.SplitSeq(name, "/") {
		if t != nil && part != "." {
			t = t.children[part]
		}
	}
	return t
}

// put gives an entry the place of the one with its name, unless both are
// folders. It adds the folders that are missing on the way, and counts them.
func (t *memTree) put(name string, entry *memTree) (implied int, err error) {
	parts := strings.Split(name, "/")
	last := len(parts) - 1
	for i, part := range parts[:last] {
		if t.children[part] == nil {
			t.children[part] = newFolder()
			implied++
		}
		if t = t.children[part]; !t.mode.IsDir() {
			return 0, bothFileAndFolder(path.Join(parts[:i+1]...))
		}
	}
	switch old := t.find(parts[last]); {
	case old != nil && old.mode.IsDir() && entry.mode.IsDir():
	case old == t:
		return 0, bothFileAndFolder(name)
	default:
		t.children[parts[last]] = entry
	}
	return implied, nil
}

func bothFileAndFolder(name string) error {
	return fmt.Errorf("the path %q is both a file and a folder", name)
}

func (t *memTree) Lstat(name string) (kind fs.FileMode, target string, err error) {
	found := t.find(name)
	if found == nil {
		return 0, "", fs.ErrNotExist
	}
	return found.mode.Type(), found.target, nil
}

func (t *memTree) Names(dir string) ([]string, error) {
	return slices.Collect(maps.Keys(t.find(dir).children)), nil
}

func (t *memTree) copy(dir string, to *snapshot.Builder) ([]Note, error) {
	return nil, t.find(dir).copyAs(".", to)
}

// copyAs passes over pipes and devices.
func (t *memTree) copyAs(name string, to *snapshot.Builder) error {
	switch {
	case layout.LeftOut(name), t.mode == fs.ModeIrregular:
		return nil
	case t.mode == fs.ModeSymlink:
		return to.Link(name, t.target)
	case t.mode.IsRegular():
		// Hard links share the content, so each needs a reader of its own.
		return to.File(name, snapshot.Executable(t.mode), t.content.Size(), io.NewSectionReader(t.content.Outer()))
	}
	if err := to.Dir(name); err != nil {
		return err
	}
	for _, child := range slices.Sorted(maps.Keys(t.children)) {
		if err := t.children[child].copyAs(path.Join(name, child), to); err != nil {
			return err
		}
	}
	return nil
}
