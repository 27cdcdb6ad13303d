// Package source follows the places that plugins come from, and turns what it
// finds there into snapshots. It knows nothing of Kubernetes: its caller reads
// Secrets and hands over their bytes.
//
// A [Follower] keeps one watch for each distinct source and set of credentials.
// What a remote server sends is parsed only in a child process ([Serve]), which
// has a memory cap and can be killed.
package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"path"
	"slices"
	"time"

	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// Want names a folder of a source. Exactly one kind of source is set.
type Want struct {
	Git    *Git
	OCI    *OCI
	Volume *Volume

	// Path is the folder within the source; empty means its root.
	Path string
	// Directory, when set, makes Path a directory of plugins, to be listed.
	Directory *Directory
	// Interval is the time between two looks; zero means a minute.
	Interval time.Duration
	// Nonce forces a look whenever it changes.
	Nonce string
}

// Git is a ref of a git repository.
type Git struct {
	URL string
	// Ref is a branch, a tag, a commit or a full ref; empty means the default branch.
	Ref string
	// Credentials and Proxy hold the data of Secrets, under the keys that Flux uses.
	Credentials, Proxy map[string][]byte
}

// OCI is an image or an artifact in a registry.
type OCI struct {
	Image string
	// Insecure allows plain HTTP.
	Insecure bool
	// Credentials holds the data of a pull Secret; the others are as for Flux.
	Credentials, Certificates, Proxy map[string][]byte
}

// Volume is a folder that a reader serves.
type Volume struct {
	// Name starts the revisions.
	Name       string
	URL, Token string
}

// Kind is a kind of source.
type Kind string

// The kinds of source.
const (
	KindGit       Kind = "git"
	KindOCI       Kind = "oci"
	KindVolume    Kind = "pvc"
	KindConfigMap Kind = "configmap"
)

// Verdict sums up a look at a source.
type Verdict string

// The verdicts.
const (
	Fetched   Verdict = "fetched"
	Unchanged Verdict = "unchanged"
	Failed    Verdict = "failed"
)

// Directory picks plugin folders by [path.Match] patterns on their names. The
// picked folders are snapshotted in the same fetch that lists them.
type Directory struct {
	Include, Exclude []string
}

// Picks reports whether the folder is included and not excluded. An empty
// Include includes all.
func (d *Directory) Picks(name string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	return (len(d.Include) == 0 || slices.ContainsFunc(d.Include, matches)) && !slices.ContainsFunc(d.Exclude, matches)
}

// Outcome is what the latest look found: a snapshot or a listing, that the
// folder is Missing, or an Err.
type Outcome struct {
	// Revision identifies the source's state, as in "main@sha1:…". With Err it
	// is set only if the look got that far.
	Revision string
	Digest   snapshot.Digest
	// Folders are the plugins of a directory, sorted, whether picked or not.
	Folders []string
	// Bare are its subfolders that have no plugin.json, or none yet.
	Bare []string
	// Missing means that the source was fetched and has no such folder, and
	// ParentMissing that it lacks the folder above as well.
	Missing, ParentMissing bool
	// Notes tell what a snapshot lacks. In a listing, each names a subfolder
	// that could not be looked into.
	Notes []Note
	Err   *Error
}

// Note is a remark on a path, which is relative to the folder that was wanted.
type Note struct {
	Code, Path, Message string
}

// The codes of notes.
const (
	CodeSubmoduleSkipped = string(pluginspec.CodeSubmoduleSkipped)
	CodeLFSPointer       = string(pluginspec.CodeLFSPointer)
	CodeUnreadable       = "Unreadable"
)

// Options configure a [Follower]. The zero value holds the defaults.
type Options struct {
	Limits  Limits
	Network Network
	// Observe, if set, is told of each look.
	Observe func(kind Kind, verdict Verdict, took time.Duration)
}

// Limits bound one fetch. A zero field takes its default.
type Limits struct {
	// PluginBytes and PluginFiles bound one plugin's tree.
	PluginBytes int64
	PluginFiles int
	// DownloadBytes bounds what a server sends for one revision.
	DownloadBytes int64
	// MemoryBytes caps the child process.
	MemoryBytes int64
	// Timeout bounds a download, and again its unpacking.
	Timeout time.Duration
	// Stall is how long a server may send nothing.
	Stall time.Duration
	// Settle is how long a folder on a volume must stay unchanged to count.
	Settle time.Duration
}

// orDefaults leaves room for a plugin of 300 MB, even as a single file.
func (l Limits) orDefaults() Limits {
	return Limits{
		PluginBytes:   cmp.Or(l.PluginBytes, 512<<20),
		PluginFiles:   cmp.Or(l.PluginFiles, 50_000),
		DownloadBytes: cmp.Or(l.DownloadBytes, 1<<30),
		MemoryBytes:   cmp.Or(l.MemoryBytes, 768<<20),
		Timeout:       cmp.Or(l.Timeout, 5*time.Minute),
		Stall:         cmp.Or(l.Stall, 30*time.Second),
		Settle:        cmp.Or(l.Settle, 3*time.Second),
	}
}

func (l Limits) plugin() snapshot.Limits {
	return snapshot.Limits{Bytes: l.PluginBytes, Files: l.PluginFiles}
}

// fetch bounds all the plugins of one fetch.
func (l Limits) fetch() snapshot.Limits {
	return snapshot.Limits{Bytes: fetchFactor * l.PluginBytes, Files: fetchFactor * l.PluginFiles}
}

// origin is the part of a Want that decides who may share a fetch. It includes
// the credentials, so content reaches only those who could fetch it themselves.
type origin struct {
	Git    *Git
	OCI    *OCI
	Volume *Volume
}

func (w Want) origin() origin { return origin{Git: w.Git, OCI: w.OCI, Volume: w.Volume} }

func (o origin) kind() Kind {
	switch {
	case o.OCI != nil:
		return KindOCI
	case o.Volume != nil:
		return KindVolume
	default:
		return KindGit
	}
}

type originKey [sha256.Size]byte

func (o origin) key() originKey {
	// Plain data, which cannot fail to encode; maps come out sorted.
	encoded, _ := json.Marshal(o)
	return sha256.Sum256(encoded)
}

// target is one thing to find out about a source.
type target struct {
	Path string
	List bool
}

func (w Want) target() target {
	return target{Path: path.Join(".", w.Path), List: w.Directory != nil}
}
