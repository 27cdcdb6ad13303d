package controller

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/health"
)

func TestStdioServerThroughGateways(t *testing.T) {
	g, bridge := NewWithT(t), &health.Server{Name: "s", Instance: "1", Ready: true}
	refused, away := health.Server{Name: "s", Reason: catalog.ReasonListTooLarge}, health.Server{Name: "s", Reason: "Unreachable"}
	state := func(previous v1alpha1.ServerStatus, seen ...health.Server) *health.Server {
		return throughGateways(previous, "s", bridge, []pluginView{{heard: len(seen) > 0, servers: seen}})
	}
	starting, ready, wasRefused := v1alpha1.ServerStatus{}, v1alpha1.ServerStatus{Ready: true}, v1alpha1.ServerStatus{Reason: refused.Reason}

	g.Expect(state(starting, away)).To(HaveField("Reason", v1alpha1.ReasonProgressing))
	g.Expect(state(ready, away)).To(Equal(bridge))
	g.Expect(state(starting, refused)).To(Equal(&refused))
	g.Expect(state(ready, refused)).To(Equal(&refused))
	g.Expect(state(wasRefused)).To(BeNil(), "a restart of the manager changes no status")
	g.Expect(state(wasRefused, *bridge)).To(Equal(bridge))
}
