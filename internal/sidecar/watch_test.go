package sidecar_test

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/plugdock/plugdock/internal/catalog"
)

func TestLostLongPollIsNoOutage(t *testing.T) {
	t.Parallel()
	p, log := newPod(t), gbytes.NewBuffer()
	p.options.Log = slog.New(slog.NewTextHandler(log, nil))
	var lost atomic.Bool
	p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		first := r.URL.Path == catalog.PathFeed && r.URL.Query().Get("wait") != "0" && !lost.Swap(true)
		if first {
			w.WriteHeader(http.StatusGatewayTimeout)
		}
		return first
	}))
	p.run()
	p.Eventually(lost.Load).Should(BeTrue())
	p.Install("ops", skill("deploy", ""))
	p.Eventually(p.list).WithArguments("skills").Should(ConsistOf("deploy"))
	p.Expect(string(log.Contents())).NotTo(ContainSubstring("WARN"))

	p.stopService()
	p.Eventually(log).Should(gbytes.Say("WARN.*cannot follow the catalog"))
}
