package dev

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/source"
	"github.com/plugdock/plugdock/internal/source/volume"
	"github.com/plugdock/plugdock/internal/workload"
)

var limits = source.Limits{}.WithDefaults().PerPlugin()

// folder is where one plugin lies.
type folder struct {
	id     string
	root   volume.Local
	target source.Target
}

func (f folder) path() string { return filepath.Join(string(f.root), f.target.Path) }

// findFolders returns the plugins in some folders, and a sentence for each thing that is left out. The first wins an id.
func findFolders(dirs []string) (found []folder, notes []string) {
	taken := map[string]folder{}
	for i, dir := range dirs {
		if slices.Contains(dirs[:i], dir) {
			continue
		}
		folders, left := foldersIn(dir)
		notes = append(notes, left...)
		for _, f := range folders {
			if first, ok := taken[f.id]; !ok {
				taken[f.id], found = f, append(found, f)
			} else if first.path() != f.path() {
				notes = append(notes, fmt.Sprintf("%s is left out: %s has the id %s too. Rename one of the two.", f.path(), first.path(), f.id))
			}
		}
	}
	return found, notes
}

// foldersIn takes dir as a marketplace, as one plugin, or else as a directory of plugins.
func foldersIn(dir string) (found []folder, notes []string) {
	root, index := volume.Local(dir), source.Target{Path: ".", List: true, AnyLayout: true, Marketplace: true}
	state := root.Scan(index, limits)
	listing := state.Listing
	switch {
	case listing.Index == "" && isPlugin(dir):
		return []folder{{workload.FolderID(filepath.Base(dir)), root, source.Target{Path: "."}}}, nil
	case state.Fault != "":
		return nil, []string{fmt.Sprintf("%s: %s.", dir, state.Message)}
	}
	if err := listing.Result("").Err; err != nil {
		return nil, []string{fmt.Sprintf("%s: %v.", dir, err)}
	}
	for _, name := range listing.Plugins {
		found = append(found, folder{workload.FolderID(name), root, source.Target{Path: name}})
	}
	if listing.Index == "" {
		found = append(found, linkedFolders(dir, listing.Plugins)...)
	}
	for _, unknown := range listing.Unknown {
		if !slices.ContainsFunc(found, func(f folder) bool { return f.id == workload.FolderID(unknown.Name) }) {
			notes = append(notes, fmt.Sprintf("%s is left out: %s.", filepath.Join(dir, unknown.Name), unknown.Why))
		}
	}
	for _, entry := range listing.Entries {
		switch {
		case entry.Problem != "":
			notes = append(notes, fmt.Sprintf("The entry %s of %s is left out: %s.", entry.Name, listing.Index, entry.Problem))
		case entry.URL != "":
			notes = append(notes, fmt.Sprintf("The entry %s of %s is left out: it lies in another repository.", entry.Name, listing.Index))
		default:
			found = append(found, folder{workload.FolderID(entry.Name), root, source.Target{Path: path.Join(".", entry.Path), Entry: entry.Manifest}})
		}
	}
	if len(found) == 0 && len(notes) == 0 {
		notes = append(notes, dir+" holds no plugin yet. Put a plugin's folder into it.")
	}
	return found, notes
}

// linkedFolders returns the plugins elsewhere on this machine that a directory links to. A listing follows no link out of it.
func linkedFolders(dir string, listed []string) (found []folder) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if entry.Type() != fs.ModeSymlink || name[0] == '.' || slices.Contains(listed, name) {
			continue
		}
		if target, err := filepath.EvalSymlinks(filepath.Join(dir, name)); err == nil && isPlugin(target) {
			found = append(found, folder{workload.FolderID(name), volume.Local(target), source.Target{Path: "."}})
		}
	}
	return found
}

func isPlugin(dir string) bool {
	return pluginspec.Folder{
		Exists: func(name string) bool {
			_, err := os.Lstat(filepath.Join(dir, name))
			return err == nil
		},
		Names: func(name string) (names []string) {
			entries, _ := os.ReadDir(filepath.Join(dir, name))
			for _, entry := range entries {
				names = append(names, entry.Name())
			}
			return names
		},
	}.IsPlugin()
}
