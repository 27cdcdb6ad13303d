package source

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/test/servertest"
)

// outrun is a session whose server has answered and hung up before the request was complete.
type outrun struct{ transport.UploadPackSession }

func (outrun) UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	return nil, errors.New("closing input: EOF")
}

func TestAnAnswerThatOutrunsItsRequestIsAskedForAgain(t *testing.T) {
	g, repo := NewWithT(t), onePlugin(t)
	repo.Git("config", "uploadpack.allowAnySHA1InWant", "true")
	server := servertest.NewSSH(t, loopback, repo.Dir)
	download := func(ref string) error {
		remote, err := newGitRemote(&Git{URL: server.URL, Ref: ref, Credentials: data("identity", server.Identity, "known_hosts", server.KnownHosts)})
		g.Expect(err).NotTo(HaveOccurred())
		work := job{Scratch: t.TempDir(), Limits: Limits{DownloadBytes: 1 << 20}}
		g.Expect(remote.resolve(t.Context(), work, &dialer{rules: Network{AllowLoopback: true}, stall: time.Minute})).NotTo(BeEmpty())
		remote.session = outrun{remote.session}
		_, err = remote.download(t.Context())
		return err
	}
	g.Expect(download("main")).To(Succeed())
	g.Expect(download(strings.Repeat("2", 40))).To(HaveField("Reason", ReasonRefNotFound))
}
