package source

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/test/gittest"
	"github.com/plugdock/plugdock/test/must"
)

// checkRefs tries every form of ref on repo, which is served at source.URL.
func checkRefs(t *testing.T, repo *gittest.Repo, source Git) {
	commits := map[string]string{}
	commit := func(name string) { commits[name] = repo.Commit(files{"plugin.json": name}) }
	commit("old")
	commit("light")
	repo.Git("tag", "light")
	repo.Git("tag", "both")
	commit("annotated")
	repo.Git("tag", "--annotate", "--message=release", "v1")
	commit("branch")
	repo.Git("branch", "feature/x")
	repo.Git("branch", "both")
	repo.Git("update-ref", "refs/pull/7/head", commits["old"]+"^{commit}")
	commit("untagged")
	commit("tip")

	h := newHarness(t)
	look := func(ref string) Outcome {
		withRef := source
		withRef.Ref = ref
		return h.look(Want{Git: &withRef})
	}
	for _, c := range []struct{ ref, label, commit string }{
		{"", "main@", "tip"},
		{"main", "main@", "tip"},
		{"feature/x", "feature/x@", "branch"},
		{"light", "light@", "light"},
		{"v1", "v1@", "annotated"},
		{"both", "both@", "branch"},
		{"refs/tags/both", "refs/tags/both@", "light"},
		{"refs/pull/7/head", "refs/pull/7/head@", "old"},
		{commits["tip"], "", "tip"},
		{commits["annotated"], "", "annotated"},
		{strings.ToUpper(commits["untagged"]), "", "untagged"},
	} {
		found := look(c.ref)
		h.Expect(h.read(found, "plugin.json")).To(Equal(c.commit), c.ref)
		h.Expect(found.Revision).To(Equal(c.label + "sha1:" + commits[c.commit]))
	}
	h.expectFailure(look("master"), ReasonRefNotFound, `no branch or tag "master" (it has a branch "main")`)
	h.expectFailure(look(commits["old"][:8]), ReasonRefNotFound, "all 40 digits")
	h.expectFailure(look(strings.Repeat("1", 40)), ReasonRefNotFound, "no commit 1111")

	repo.Git("config", "uploadpack.allowAnySHA1InWant", "true")
	h.Expect(h.read(look(commits["untagged"]), "plugin.json")).To(Equal("untagged"))
	h.expectFailure(look(strings.Repeat("2", 40)), ReasonRefNotFound, "no commit 2222")

	repo.Git("symbolic-ref", "HEAD", "refs/heads/gone")
	h.expectFailure(look(""), ReasonRefNotFound, "default branch does not exist")
}

func TestGitRefsOverHTTP(t *testing.T) {
	repo := gittest.New(t)
	checkRefs(t, repo, Git{URL: repo.Serve() + "/"})
}

func TestGitTreeHasTheDigestOfTheSameFolder(t *testing.T) {
	h, repo := newHarness(t), gittest.New(t)
	long := strings.Repeat("a line that packs as a delta\n", 2000)
	repo.Commit(files{
		"private": "not of the plugin", "alias": "-> plugins/p",
		"plugins/p/plugin.json": "\ufeff{}\r\n", "plugins/p/bin/run": "#!/bin/sh\n", "plugins/p/empty": "",
		"plugins/p/one": long, "plugins/p/two": "first\n" + long, "plugins/p/three": long + "last\n",
		"plugins/p/說明.md": "text", "plugins/p/in": "-> bin/run", "plugins/p/out": "-> ../../private",
	})
	url, same := repo.Serve(), must.Get(newHarness(t).store.AddDir(repo.Dir+"/plugins/p"))
	for _, path := range []string{"plugins/p", "./plugins/p/", "/plugins/p", "alias"} {
		h.Expect(h.look(gitAt(url, path)).Digest).To(Equal(same), path)
	}
	h.Expect(os.Readlink(filepath.Join(must.Get(h.store.Dir(same)), "out"))).To(Equal(snapshot.OutsideTarget))
}

func TestGitPathsThatAreNoFolder(t *testing.T) {
	h, repo := newHarness(t), gittest.New(t)
	commit := repo.Commit(files{"plugins/p/plugin.json": "{}", "out": "-> .."})
	url, revision := repo.Serve(), "main@sha1:"+commit

	h.Expect(h.look(gitAt(url, "plugins/q"))).To(Equal(Outcome{Revision: revision, Missing: true}))
	h.Expect(h.look(gitAt(url, "other/q"))).To(Equal(Outcome{Revision: revision, Missing: true, ParentMissing: true}))
	h.expectFailure(h.look(gitAt(url, "plugins/p/plugin.json")), ReasonInvalidContent, "it is a file")
	h.expectFailure(h.look(gitAt(url, "out")), ReasonInvalidContent, "leads outside")
	h.expectFailure(h.look(gitAt(url, "../x")), ReasonInvalidContent, "leads outside")
}

func TestGitSubmodulesAndLFSPointersAreNoted(t *testing.T) {
	h, repo := newHarness(t), gittest.New(t)
	pointer := lfsPointerStart + "oid sha256:" + strings.Repeat("a", 64) + "\nsize 12345\n"
	commit := repo.Commit(files{"p/plugin.json": "{}", "p/model.bin": pointer, "q/plugin.json": "{}"})
	for _, name := range []string{"p/vendor", "theirs"} {
		repo.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+name)
	}
	repo.Git("commit", "--message=submodules")
	url := repo.Serve()

	note := func(code, path string) OmegaMatcher { return And(HaveField("Code", code), HaveField("Path", path)) }
	h.Expect(h.look(gitAt(url, "p")).Notes).To(HaveExactElements(note(CodeLFSPointer, "model.bin"), note(CodeSubmoduleSkipped, "vendor")))
	h.Expect(h.look(gitAt(url, "q")).Notes).To(BeEmpty())
	h.expectFailure(h.look(gitAt(url, "theirs/plugin")), ReasonInvalidContent, `"theirs" is a git submodule`)

	listing := h.look(Want{Git: &Git{URL: url}, Directory: &Directory{}})
	h.Expect(listing.Folders).To(Equal([]string{"p", "q"}))
	h.Expect(listing.Notes).To(HaveExactElements(note(CodeSubmoduleSkipped, "theirs")))
}

func TestGitURLs(t *testing.T) {
	g := NewWithT(t)
	for url, host := range map[string]string{
		"https://example.com/a.git":        "example.com:443",
		"https://org@example.com:8443/a":   "example.com:8443",
		"ssh://git@[2001:db8::1]:2222/a":   "[2001:db8::1]:2222",
		"git@example.com:team/plugins.git": "example.com:22",
	} {
		g.Expect(hostAndPort(must.Get(parseGitURL(url)))).To(Equal(host))
	}
	for _, url := range []string{
		"", "/srv/a.git", "./a", "../a", "a.git", "example.com/a.git", "file:///srv/a.git", "FILE://host/a", "git://example.com/a",
		"https:///a", "https://user:hunter2@example.com/a", "https://example.com/a?token=hunter2", "https://user:hunter2@exa mple/a",
	} {
		_, err := parseGitURL(url)
		g.Expect(err).To(And(HaveField("Reason", ReasonInvalidSource), Not(MatchError(ContainSubstring("hunter2")))), url)
	}
}

func TestGitServerFaultsAreNamedAndTheirPagesAreNot(t *testing.T) {
	h := newHarness(t)
	answering := func(status int) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "an internal page", status) })
	}
	for _, c := range []struct{ url, reason, words string }{
		{gittest.New(t).Serve(), ReasonRefNotFound, "is empty"},
		{answering(http.StatusOK), ReasonNotFound, "git clone"},
		{answering(http.StatusNotFound), ReasonNotFound, "no such repository"},
		{answering(http.StatusUnauthorized), ReasonAuthenticationFailed, "secretRef"},
		{answering(http.StatusBadGateway), ReasonFetchFailed, "HTTP 502"},
		{serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), ReasonUnreachable, "closed"},
	} {
		first := h.look(gitAt(c.url, ""))
		h.expectFailure(first, c.reason, c.words)
		h.Expect(first.Err.Message).NotTo(ContainSubstring("internal page"))
		h.Expect(h.look(gitAt(c.url, ""))).To(Equal(first), "the same fault reads the same")
	}
}
