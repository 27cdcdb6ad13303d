// Package gittest gives tests real git repositories, served on loopback by
// git's own HTTP backend.
package gittest

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Repo is a repository with a work tree, whose default branch is main.
type Repo struct {
	// Dir is the work tree.
	Dir string
	// Listings and Fetches count the requests that [Repo.ServeHTTP] has had.
	Listings, Fetches atomic.Int64

	t testing.TB
}

// New creates an empty repository.
func New(t testing.TB) *Repo {
	t.Helper()
	r := &Repo{Dir: t.TempDir(), t: t}
	r.Git("init", "--quiet", "--initial-branch=main")
	return r
}

var environment = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
	"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com",
	"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
}

// Git runs git in the work tree and returns its trimmed output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...)...)
	cmd.Dir = r.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, environment...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes files, as [WriteFiles] does, commits the whole work tree and
// returns the commit.
func (r *Repo) Commit(files map[string]string) string {
	r.t.Helper()
	WriteFiles(r.t, r.Dir, files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=change")
	return r.Git("rev-parse", "HEAD")
}

// Remove commits the removal of a file or folder and returns the commit.
func (r *Repo) Remove(name string) string {
	r.t.Helper()
	r.Git("rm", "--quiet", "-r", name)
	return r.Commit(nil)
}

// Serve serves the repository over HTTP until the test ends, and returns its URL.
func (r *Repo) Serve() string {
	server := httptest.NewServer(r)
	r.t.Cleanup(server.Close)
	return server.URL + "/plugins.git"
}

// ServeHTTP serves the repository under any path.
func (r *Repo) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	git, err := exec.LookPath("git")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	request = request.Clone(request.Context())
	if request.Method == http.MethodPost {
		r.Fetches.Add(1)
		request.URL.Path = "/.git/git-upload-pack"
	} else {
		r.Listings.Add(1)
		request.URL.Path = "/.git/info/refs"
	}
	env := append([]string{"GIT_PROJECT_ROOT=" + r.Dir, "GIT_HTTP_EXPORT_ALL=1"}, environment...)
	(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env}).ServeHTTP(w, request)
}

// WriteFiles writes files under dir. A program, or content that starts with "#!", makes an
// executable, and "-> target" makes a link.
func WriteFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		file := filepath.Join(dir, name)
		_ = os.Remove(file)
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		target, isLink := strings.CutPrefix(content, "-> ")
		switch {
		case err != nil:
		case isLink:
			err = os.Symlink(target, file)
		case strings.HasPrefix(content, "#!"), strings.HasPrefix(content, "\x7fELF"):
			err = os.WriteFile(file, []byte(content), 0o755)
		default:
			err = os.WriteFile(file, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
