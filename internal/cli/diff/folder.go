package diff

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// folder is what a snapshot holds, by name.
type folder struct {
	files, skills, servers map[string]item
	declared               []pluginspec.Server
	// code stays the same while no stdio server needs a restart.
	code string
}

func readFolder(dir string, options pluginspec.Options) (*folder, error) {
	files, err := readFiles(os.DirFS(dir))
	if err != nil {
		return nil, err
	}
	f, plugin := &folder{files: files, skills: map[string]item{}, servers: map[string]item{}}, pluginspec.Load(dir, options).Plugin
	if plugin == nil {
		return f, nil
	}
	parts, err := revision.ReadFiles(dir)
	if err != nil {
		return nil, err
	}
	f.declared, f.code = plugin.Servers, parts.Code
	for _, server := range plugin.Servers {
		f.servers[server.Name] = yamlItem(server)
	}
	for _, skill := range plugin.Skills {
		// The skill's folder may be a link, so its files are not found by their prefix.
		own, err := readFiles(os.DirFS(filepath.Join(dir, skill.Dir)))
		if err != nil {
			return nil, err
		}
		hash, described := sha256.New(), textItem(skill.Description+"\n")
		for _, name := range slices.Sorted(maps.Keys(own)) {
			_, _ = fmt.Fprintf(hash, "%q %q %q\n", name, own[name].mode, own[name].hash)
		}
		described.hash += string(hash.Sum(nil))
		f.skills[skill.Name] = described
	}
	return f, nil
}

// readFiles hashes each file, and follows no link.
func readFiles(tree fs.FS) (map[string]item, error) {
	files := map[string]item{}
	return files, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = readFile(tree, name, entry)
		}
		return err
	})
}

func readFile(tree fs.FS, name string, entry fs.DirEntry) (item, error) {
	if entry.Type() == fs.ModeSymlink {
		target, err := fs.ReadLink(tree, name)
		link := textItem(target + "\n")
		link.mode = "a link"
		return link, err
	}
	info, err := entry.Info()
	if err != nil {
		return item{}, err
	}
	file, err := tree.Open(name)
	if err != nil {
		return item{}, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	read := item{hash: string(hash.Sum(nil)), text: func() (string, string) { return readText(tree, name, info.Size()) }}
	if snapshot.Executable(info.Mode()) {
		read.mode = "executable"
	}
	return read, err
}

func readText(tree fs.FS, name string, size int64) (text, whyNot string) {
	if size > maxTextBytes {
		return "", fmt.Sprintf("not shown, since it is over %d KiB", maxTextBytes>>10)
	}
	content, err := fs.ReadFile(tree, name)
	switch {
	case err != nil:
		return "", err.Error()
	case bytes.IndexByte(content, 0) >= 0 || !utf8.Valid(content):
		return "", "binary"
	}
	return string(content), ""
}
