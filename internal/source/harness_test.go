package source

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/test/must"
)

const patience = 2 * time.Minute

// TestMain lets the test binary stand in for the manager as its own child.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "fetch" {
		if err := Serve(context.Background(), os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	SetDefaultEventuallyTimeout(patience)
	os.Exit(m.Run())
}

// harness drives a Follower as a controller does: it asks again only when told to.
type harness struct {
	*WithT
	t        testing.TB
	storeDir string
	store    *snapshot.Store
	follower *Follower

	mu     sync.Mutex
	news   map[string]chan struct{}
	nonces int
}

func newHarness(t testing.TB, adjust ...func(*Options)) *harness {
	h := &harness{WithT: NewWithT(t), t: t, storeDir: t.TempDir(), news: map[string]chan struct{}{}}
	h.store = must.Get(snapshot.OpenStore(h.storeDir))
	opts := Options{Network: Network{AllowLoopback: true}}
	for _, f := range adjust {
		f(&opts)
	}
	h.follower = NewFollower(h.store, opts, func(owner string) {
		select {
		case h.newsFor(owner) <- struct{}{}:
		default:
		}
	})
	var running sync.WaitGroup
	running.Go(func() { _ = h.follower.Start(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		h.Expect(filepath.Glob(h.storeDir+"/*/scratch/*")).To(BeEmpty(), "fetches clean up after themselves")
	})
	return h
}

func (h *harness) newsFor(owner string) chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.news[owner] == nil {
		h.news[owner] = make(chan struct{}, 1)
	}
	return h.news[owner]
}

// until returns the first outcome that is acceptable.
func (h *harness) until(owner string, want Want, acceptable func(Outcome) bool) Outcome {
	h.t.Helper()
	for {
		outcome, ok := h.follower.Follow(owner, want)
		if ok && acceptable(outcome) {
			return outcome
		}
		select {
		case <-h.newsFor(owner):
		case <-time.After(patience):
			h.t.Fatalf("%s heard nothing after %+v (%v)", owner, outcome, outcome.Err)
		}
	}
}

func (h *harness) follow(owner string, want Want) Outcome {
	h.t.Helper()
	return h.until(owner, want, func(Outcome) bool { return true })
}

// look returns the outcome of a look that begins now.
func (h *harness) look(want Want) Outcome {
	h.t.Helper()
	h.nonces++
	want.Nonce, want.Interval = fmt.Sprint(h.nonces), time.Hour
	return h.follow("looker", want)
}

// read returns a file of an outcome's snapshot.
func (h *harness) read(o Outcome, name string) string {
	h.t.Helper()
	h.Expect(o.Err).NotTo(HaveOccurred())
	return string(must.Get(os.ReadFile(filepath.Join(must.Get(h.store.Dir(o.Digest)), name))))
}

func (h *harness) expectFailure(o Outcome, reason, words string) {
	h.t.Helper()
	h.Expect(o.Err).To(And(Not(BeNil()), HaveField("Reason", reason), HaveField("Message", ContainSubstring(words))), "%v", o.Err)
	h.Expect(o.Digest).To(BeEmpty())
	h.Expect(o.Missing).To(BeFalse())
}

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func data(pairs ...string) map[string][]byte {
	values := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = []byte(pairs[i+1])
	}
	return values
}

func gitAt(url, path string) Want { return Want{Git: &Git{URL: url}, Path: path, Interval: time.Hour} }

type files = map[string]string
