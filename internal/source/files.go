package source

import (
	"bytes"
	"io"
	"io/fs"
	"path"

	"github.com/plugdock/plugdock/internal/snapshot"
)

// File is one file of a source that the caller has read itself.
type File struct {
	Path       string
	Executable bool
	Content    []byte
}

// Read answers at once for a source that is in memory, such as a ConfigMap. Of
// want it heeds the path and the directory. The revision starts with name.
func (f *Follower) Read(name string, files []File, want Want) Outcome {
	tree, failure := treeOfFiles(files)
	if failure != nil {
		return Outcome{Err: failure}
	}
	reader := treeReader{tree: tree, limits: f.opts.Limits, keep: f.store.Add}
	found := reader.read(want.target())
	found.Revision = contentRevision(name, found.Digest)
	return found
}

// contentRevision is for a source that has no revisions of its own.
func contentRevision(name string, digest snapshot.Digest) string {
	if digest == "" {
		return name
	}
	return name + "@" + digest.Hex()[:12]
}

func treeOfFiles(files []File) (*memTree, *Error) {
	root := newFolder()
	for _, file := range files {
		name := path.Clean(file.Path)
		if name == "." || !fs.ValidPath(name) {
			return nil, errorf(ReasonInvalidSource, "the path %q must be relative and stay inside the folder", file.Path)
		}
		if old := root.find(name); old != nil && old.mode.IsDir() {
			return nil, errorf(ReasonInvalidSource, "%v", bothFileAndFolder(name))
		} else if old != nil {
			return nil, errorf(ReasonInvalidSource, "the path %q is given twice", name)
		}
		content := io.NewSectionReader(bytes.NewReader(file.Content), 0, int64(len(file.Content)))
		if _, err := root.put(name, newFile(file.Executable, content)); err != nil {
			return nil, errorf(ReasonInvalidSource, "%v", err)
		}
	}
	return root, nil
}
