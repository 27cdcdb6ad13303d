package snapshot

import (
	"archive/tar"
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/test/must"
)

func archiveOf(headers ...tar.Header) io.Reader {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		must.Do(w.WriteHeader(&h))
		must.Get(w.Write(bytes.Repeat([]byte("x"), int(h.Size))))
	}
	_ = w.Close()
	return &out
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: 1} }

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func unpack(dir string, limits Limits, headers ...tar.Header) error {
	_, err := Build(dir, limits, func(b *Builder) error { return b.Tar(archiveOf(headers...)) })
	return err
}

func TestLinksThatLeaveAreMadeHarmless(t *testing.T) {
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "plugin")
	inside := map[string]string{"d/up": "..", "d/file": "../f", "chain": "d/up/d/file", "dangling": "not/yet", "self": "."}
	outside := map[string]string{
		"absolute": dir + "/f", "parent": "..", "back-in": "../plugin/f", "through": "d/up/..", "via-outside": "parent/x",
		"through-missing": "not/yet/../../..", "loop": "loop", "empty": "", "long": strings.Repeat("a/", 600),
	}
	headers := []tar.Header{file("f")}
	for _, links := range []map[string]string{inside, outside} {
		for name, target := range links {
			headers = append(headers, link(name, target))
		}
	}
	g.Expect(unpack(dir, Limits{}, headers...)).To(Succeed())

	for name, target := range inside {
		g.Expect(os.Readlink(filepath.Join(dir, name))).To(Equal(target))
	}
	root := must.Get(os.OpenRoot(dir))
	defer root.Close()
	for name := range outside {
		g.Expect(os.Readlink(filepath.Join(dir, name))).To(Equal(OutsideTarget), name)
		g.Expect(os.Stat(filepath.Join(dir, name))).Error().To(HaveOccurred())
		g.Expect(root.Stat(name)).Error().To(MatchError(ContainSubstring("escapes")))
	}
}

func TestUnusableArchivesAreRefused(t *testing.T) {
	for name, headers := range map[string][]tar.Header{
		"parent":               {file("../x")},
		"parent further in":    {file("a/../../x")},
		"write through a link": {link("a", ".."), file("a/x")},
		"link under a link":    {link("a", "."), link("a/b", "..")},
		"file over a link":     {link("a", "../x"), file("a")},
		"twice":                {file("a"), file("a")},
		"file as a folder":     {file("a"), file("a/b")},
		"absolute":             {file("/x")},
		"hard link":            {{Typeflag: tar.TypeLink, Name: "a", Linkname: "../neighbour"}},
		"long name":            {file(strings.Repeat("a", 256))},
		"deep path":            {file(strings.Repeat("a/", 600) + "a")},
	} {
		g, outer := NewWithT(t), folderOf(t, map[string]string{"neighbour": "private"})
		g.Expect(unpack(outer+"/tree", Limits{}, headers...)).To(MatchError(ErrBadEntry), name)
		g.Expect(os.ReadDir(outer)).To(HaveLen(2), name)
	}
}

func TestOnlyTheExecutableBitIsKept(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(unpack(dir, Limits{}, tar.Header{Typeflag: tar.TypeReg, Name: "setuid", Mode: 0o4777})).To(Succeed())
	g.Expect(must.Get(os.Stat(dir+"/setuid")).Mode() &^ 0o755).To(BeZero())
}

func TestLimits(t *testing.T) {
	g := NewWithT(t)
	tree := []tar.Header{file("a/b"), file("c"), link("d", "c")}
	g.Expect(unpack(t.TempDir(), Limits{Files: 4, Bytes: 2}, tree...)).To(Succeed())
	g.Expect(unpack(t.TempDir(), Limits{Files: 3}, tree...)).To(MatchError(ErrTooLarge))
	g.Expect(unpack(t.TempDir(), Limits{Bytes: 1}, tree...)).To(MatchError(ErrTooLarge))

	g.Expect(Build(t.TempDir(), Limits{Bytes: 10}, func(b *Builder) error {
		g.Expect(b.File("a", false, 1, strings.NewReader("x"))).To(Succeed())
		return b.File("b", false, math.MaxInt64, nil)
	})).Error().To(MatchError(ErrTooLarge), "refused before a byte is read")
}

// The file system is the judge of where each link leads.
func TestNoTangleOfLinksLeadsOutOrChangesInACopy(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 2))
	parts := []string{"..", "..", ".", "d", "e", "p", "q", "r", "tree"}
	for range 300 {
		var headers []tar.Header
		for _, name := range []string{"p", "d/q", "d/e/r", "d/p"} {
			target := make([]string, 1+random.IntN(4))
			for i := range target {
				target[i] = parts[random.IntN(len(parts))]
			}
			headers = append(headers, link(name, strings.Join(target, "/")))
		}
		outer := must.Get(filepath.EvalSymlinks(t.TempDir()))
		g.Expect(unpack(outer+"/tree", Limits{}, headers...)).To(Succeed())
		for _, h := range headers {
			if resolved, err := filepath.EvalSymlinks(outer + "/tree/" + h.Name); err == nil {
				g.Expect(resolved+"/").To(HavePrefix(outer+"/tree/"), "%v", headers)
			}
		}
		g.Expect(Build(outer+"/copy", Limits{}, func(b *Builder) error { return b.Tree(outer + "/tree") })).
			To(Equal(must.Get(digestOf(outer+"/tree"))), "%v", headers)
	}
}
