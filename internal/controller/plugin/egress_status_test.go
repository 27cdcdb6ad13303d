package plugin

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/test/must"
)

func TestTheRefusedHostIsTheOneThatTheGatewayRefused(t *testing.T) {
	g := NewWithT(t)
	const server, login, otherPort = "https://api.test/mcp", "https://login.test/token", "https://api.test:8443/token"
	rules := config.Egress{Hosts: []string{"api.test:443"}}
	// A name that is not listed is refused before it is looked up.
	refusal := func(address string) string {
		_, err := remote.Outbound{}.Client(rules).Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))) //nolint:bodyclose // there is no response
		return remote.Explain(address, err).Message
	}
	g.Expect(refusedAmong([]string{server, login}, rules, refusal(login))).To(Equal(&health.RefusedHost{Name: "login.test", Port: 443, Reason: reasons.NotListed}))
	g.Expect(refusedAmong([]string{server, otherPort}, rules, refusal(otherPort))).To(Equal(&health.RefusedHost{Name: "api.test", Port: 8443, Reason: reasons.NotListed}))
	g.Expect(refusedAmong([]string{server, login}, rules, "api.test leads to a private address")).
		To(Equal(&health.RefusedHost{Name: "api.test", Port: 443, Reason: reasons.AddressNotAllowed}))
	g.Expect(refusedAmong([]string{"https://${HOST}/mcp"}, rules, refusal(login))).To(BeNil())
}
