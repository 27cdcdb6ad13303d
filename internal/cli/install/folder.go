package install

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/workload"
)

// What a local folder may hold. A ConfigMap takes 1 MiB.
const (
	maxFolderBytes   = 900 << 10
	maxFolderEntries = 1000
)

var errTooLarge = fmt.Errorf("the folder holds more than %d KiB or %d files, which a ConfigMap cannot; install it from git or an OCI registry",
	maxFolderBytes>>10, maxFolderEntries)

// Upload is a local folder as a ConfigMap, and the source that lays it out again.
type Upload struct {
	ConfigMap *corev1.ConfigMap
	Source    v1alpha1.Source
	// Hidden lists the files and folders that are left out.
	Hidden []string

	parts   []string
	bytes   int64
	entries int
}

// ConfigMapName names a folder's upload. It tells folders apart by their paths, since a plugin chooses its own name,
// and one source must not inherit the data of another without --replace. dir is empty for a name that suits any machine.
func ConfigMapName(id, dir string) string {
	name := workload.Name(id, "-plugin-source")
	if dir == "" {
		return name
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

// hiddenParts lists the paths that may begin with a dot and yet belong to a plugin in a client's layout.
func hiddenParts(result *pluginspec.Result) []string {
	if result.Layout == pluginspec.LayoutAgentPlugins {
		return nil
	}
	parts := []string{".claude-plugin", ".codex-plugin", ".cursor-plugin", ".plugin", ".github/plugin"}
	for _, skill := range result.Plugin.Skills {
		parts = append(parts, skill.SourceDir())
	}
	return append(parts, result.Plugin.ServerFiles...)
}

// checkNoSecret refuses a client's own files that seem to hold a key: users keep theirs there, and a ConfigMap is no place for one.
func checkNoSecret(result *pluginspec.Result) error {
	for _, d := range result.Diagnostics {
		if d.Code == pluginspec.CodePossibleSecret && result.Layout != pluginspec.LayoutAgentPlugins {
			return UsageError{fmt.Errorf("%s:%d seems to hold a secret, which anyone who reads the ConfigMap would see; "+
				"write ${NAME} in its place, and pass --set NAME=VALUE", d.Path, d.Line)}
		}
	}
	return nil
}

// ReadFolder packs a plugin's folder into the named ConfigMap. It follows links within the folder. It leaves out
// names that begin with a dot, since those often hold credentials: .env, .npmrc, .git. parts are exempt.
func ReadFolder(dir, name string, parts []string) (*Upload, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	u := &Upload{
		ConfigMap: &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.LabelManagedBy: kube.FieldOwner}},
			Data:       map[string]string{},
			BinaryData: map[string][]byte{},
		},
		Source: v1alpha1.Source{Volume: &v1alpha1.VolumeSource{ConfigMap: &v1alpha1.ConfigMapSource{Name: name}}},
		parts:  parts,
	}
	return u, u.addFolder(root.FS(), ".")
}

// replace puts the folder into a ConfigMap. As far as they fit, it keeps the files that the plugin names until it is
// written next, since the operator would report its source as invalid meanwhile. The next upload drops them.
func (u *Upload) replace(live *corev1.ConfigMap, inUse []corev1.KeyToPath) {
	text, binary, room := maps.Clone(u.ConfigMap.Data), maps.Clone(u.ConfigMap.BinaryData), maxFolderBytes-int(u.bytes)
	for _, item := range inUse {
		_, isText := text[item.Key]
		if _, isBinary := binary[item.Key]; isText || isBinary {
			continue
		}
		if room -= len(live.Data[item.Key]) + len(live.BinaryData[item.Key]); room < 0 {
			break
		}
		if content, found := live.Data[item.Key]; found {
			text[item.Key] = content
		} else if content, found := live.BinaryData[item.Key]; found {
			binary[item.Key] = content
		}
	}
	live.Data, live.BinaryData = text, binary
}

func (u *Upload) addFolder(files fs.FS, dir string) error {
	entries, err := fs.ReadDir(files, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if u.leavesOut(name) {
			u.Hidden = append(u.Hidden, name)
			continue
		}
		if u.entries++; u.entries > maxFolderEntries {
			return errTooLarge
		}
		switch info, statErr := fs.Stat(files, name); {
		case statErr != nil:
			err = fmt.Errorf("cannot read %s: %w; a link must be relative, stay in the folder, and not loop", name, errors.Unwrap(statErr))
		case info.IsDir():
			err = u.addFolder(files, name)
		case info.Mode().IsRegular():
			err = u.addFile(files, name, info)
		default:
			err = fmt.Errorf("%s is not a regular file; remove it", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// leavesOut reports whether a path is hidden, below the part that it is in if any, and leads to no part.
func (u *Upload) leavesOut(name string) bool {
	hidden := func(name string) bool { return strings.Contains("/"+name, "/.") }
	return hidden(name) && !slices.ContainsFunc(u.parts, func(part string) bool {
		below, inside := strings.CutPrefix(name, part+"/")
		return strings.HasPrefix(part+"/", name+"/") || inside && !hidden(below)
	})
}

var invalidKeyChars = regexp.MustCompile(`[^A-Za-z0-9-]+`)

func (u *Upload) addFile(files fs.FS, name string, info fs.FileInfo) error {
	if u.bytes += info.Size(); u.bytes > maxFolderBytes {
		return errTooLarge
	}
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	// The ConfigMap and the AgentPlugin cannot change at once. Each key holds a hash of its content, so the old
	// list of items never mounts a mix of two versions.
	label := invalidKeyChars.ReplaceAllString(name, "_")
	sum := sha256.Sum256(append([]byte(name+"\x00"), content...))
	item := corev1.KeyToPath{Key: fmt.Sprintf("%s.%x", label[:min(len(label), 60)], sum[:6]), Path: name}
	if info.Mode()&0o100 != 0 {
		item.Mode = new(int32(0o755))
	}
	if utf8.Valid(content) {
		u.ConfigMap.Data[item.Key] = string(content)
	} else {
		u.ConfigMap.BinaryData[item.Key] = content
	}
	layout := u.Source.Volume.ConfigMap
	layout.Items = append(layout.Items, item)
	return nil
}
