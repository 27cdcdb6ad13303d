package localplugin

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/test/must"
)

func FuzzParse(f *testing.F) {
	f.Add(Plugin{ID: "web.app", Revision: "0123456789", Workload: "abcdef0123", Servers: []string{Key("a"), Key("../b")}}.String())
	f.Add("../a:b:w:" + Key("c"))
	f.Add("a:b:w:../" + Key("c"))
	f.Fuzz(func(t *testing.T, text string) {
		plugin, err := Parse(text)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(plugin.String()).To(Equal(text))
		g.Expect(strings.ContainsAny(text, "/ \n$")).To(BeFalse())
		for _, server := range plugin.Servers {
			g.Expect(plugin.Address(server)).To(HaveLen(AddressLength))
		}
	})
}

func bridgeIn(volume, id string) Bridge {
	b := Bridge{SnapshotDir: filepath.Join(volume, SnapshotDir(id)), SocketDir: filepath.Join(volume, SocketDir(id))}
	must.Do(os.MkdirAll(b.SocketDir, 0o755))
	return b
}

func TestUnpackChecksTheDigestAndHappensOnce(t *testing.T) {
	g, volume, source, root := NewWithT(t), t.TempDir(), t.TempDir(), t.TempDir()
	must.Do(os.WriteFile(filepath.Join(source, "server.js"), []byte("code"), 0o644))
	var archive bytes.Buffer
	must.Do(snapshot.WriteTree(&archive, source))
	b := bridgeIn(volume, "p")

	b.Digest = snapshot.Digest("sha256:" + strings.Repeat("0", 64))
	waiting := make(chan error, 1)
	go func() { waiting <- b.Unpack(t.Context(), root) }()
	must.Do(SaveSnapshot(volume, "p", &archive))
	g.Expect(<-waiting).To(MatchError(ContainSubstring("this pod is to run sha256:000")))

	b.Digest = must.Get(must.Get(snapshot.OpenStore(t.TempDir())).AddDir(source))
	g.Expect(b.Unpack(t.Context(), root)).To(Succeed())
	must.Do(os.WriteFile(filepath.Join(root, "written by a server"), nil, 0o644))
	g.Expect(b.Unpack(t.Context(), root)).To(Succeed())
	g.Expect(os.ReadDir(root)).To(HaveLen(2))
}

func TestDialFollowsNoLinkToAnotherPlugin(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("pods run Linux")
	}
	g, volume, key := NewWithT(t), t.TempDir(), Key("s")
	honest, other := bridgeIn(volume, "a"), bridgeIn(volume, "b")
	t.Chdir(honest.SocketDir) // The path of a socket is short.
	defer must.Get(Bridge{SocketDir: "."}.Listen(t.Context(), key)).Close()
	g.Expect(must.Get(Dial(volume, "a", key)).Close()).To(Succeed())

	must.Do(os.Symlink(filepath.Join(honest.SocketDir, key), filepath.Join(other.SocketDir, key)))
	g.Expect(Dial(volume, "b", key)).Error().To(HaveOccurred())
}
