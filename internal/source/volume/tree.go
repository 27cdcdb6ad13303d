// Package volume reads plugin folders from a file system that somebody else
// writes, and serves them to the manager. It changes nothing there, and follows
// no link out of it.
package volume

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/source/layout"
)

// Tree is a folder on disk as a [layout.Tree].
type Tree struct{ Root *os.Root }

// Lstat returns an entry's type, and its target if it is a link.
func (t Tree) Lstat(name string) (kind fs.FileMode, target string, err error) {
	info, err := t.Root.Lstat(name)
	if errors.Is(err, unix.ENOTDIR) {
		return 0, "", fs.ErrNotExist
	}
	if err != nil {
		return 0, "", cannotRead(name, err)
	}
	if kind = info.Mode().Type(); kind == fs.ModeSymlink {
		target, err = t.Root.Readlink(name)
	}
	return kind, target, cannotRead(name, err)
}

// Names returns the names in a folder.
func (t Tree) Names(dir string) ([]string, error) {
	folder, err := t.Root.Open(dir)
	if err != nil {
		return nil, cannotRead(dir, err)
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	return names, cannotRead(dir, err)
}

func cannotRead(name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read %q: %w", name, failed.Err)
	}
	return err
}

// Sink takes the entries of a folder, as a [snapshot.Builder] does.
type Sink interface {
	Dir(name string) error
	File(name string, executable bool, size int64, content io.Reader) error
	Link(name, target string) error
}

// Copy adds what lies under dir to a sink.
func (t Tree) Copy(dir string, to Sink) error {
	return t.walk(dir, func(e entry) error {
		switch {
		case e.err != nil:
			return cannotRead(e.name, e.err)
		case e.is(unix.S_IFDIR):
			return to.Dir(e.name)
		case e.is(unix.S_IFLNK):
			target, err := e.parent.Readlink(path.Base(e.name))
			if err != nil {
				return cannotRead(e.name, err)
			}
			return to.Link(e.name, target)
		}
		file, err := e.open()
		if err != nil {
			return cannotRead(e.name, err)
		}
		defer file.Close()
		return to.File(e.name, snapshot.Executable(fs.FileMode(e.stat.Mode)), e.stat.Size, file)
	})
}

// entry is a folder, a link or a file, or else the error of one that cannot be looked at.
type entry struct {
	name   string
	parent *os.Root
	stat   unix.Stat_t
	err    error
}

func (e *entry) is(kind uint32) bool { return uint32(e.stat.Mode)&unix.S_IFMT == kind } //nolint:unconvert // It is narrower on other systems.

// open does not block, should the file have been replaced by a pipe.
func (e *entry) open() (*os.File, error) {
	return e.parent.OpenFile(path.Base(e.name), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// walk visits what lies under dir, in order. It leaves out sockets, pipes and
// devices, and what is no part of a plugin.
func (t Tree) walk(dir string, visit func(entry) error) error {
	return walkFolder(t.Root, dir, ".", visit)
}

func walkFolder(parent *os.Root, base, name string, visit func(entry) error) error {
	root, err := parent.OpenRoot(base)
	if err != nil {
		return visit(entry{name: name, err: err})
	}
	defer root.Close()
	folder, err := root.Open(".")
	if err != nil {
		return visit(entry{name: name, err: err})
	}
	defer folder.Close()
	children, err := folder.Readdirnames(0)
	if err != nil {
		return visit(entry{name: name, err: err})
	}
	slices.Sort(children)
	for _, child := range children {
		e := entry{name: path.Join(name, child), parent: root}
		if layout.LeftOut(e.name) {
			continue
		}
		e.err = unix.Fstatat(int(folder.Fd()), child, &e.stat, unix.AT_SYMLINK_NOFOLLOW)
		if e.err != nil || e.is(unix.S_IFDIR) || e.is(unix.S_IFLNK) || e.is(unix.S_IFREG) {
			err = visit(e)
		}
		if err == nil && e.is(unix.S_IFDIR) {
			err = walkFolder(root, child, e.name, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
