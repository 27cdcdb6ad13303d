package plugin

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/plugdock/plugdock/test/must"
)

// listOf answers every List with some YAML.
type listOf struct {
	client.Reader

	text string
}

func (l listOf) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	return yaml.UnmarshalStrict([]byte(l.text), list)
}

func TestFaultsThatLeaveAPluginReadyHaveMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(NewMetrics(listOf{text: `
items:
- metadata: {namespace: team, name: quiet}
- metadata: {namespace: team, name: notes}
  status:
    instances: [{state: Failed}, {state: Idle}, {state: Failed}]
    refusedHosts: [{name: a.test}]
    compliance:
      violations: [{policy: now, enforced: true}, {policy: soon, rule: images}, {policy: soon, rule: secrets}]`}))
	var series []string
	for _, family := range must.Get(registry.Gather()) {
		for _, metric := range family.GetMetric() {
			words := []string{family.GetName()}
			for _, label := range metric.GetLabel() {
				words = append(words, label.GetValue())
			}
			series = append(series, fmt.Sprint(strings.Join(words, " "), " = ", metric.GetGauge().GetValue()))
		}
	}
	NewWithT(t).Expect(series).To(ConsistOf(
		"plugdock_plugin_ready team quiet = 0", "plugdock_plugin_ready team notes = 0",
		"plugdock_instances team notes Failed = 2", "plugdock_instances team notes Idle = 1",
		"plugdock_refused_hosts team notes = 1",
		"plugdock_policy_violated Enforce team notes now = 1", "plugdock_policy_violated Report team notes soon = 1",
	))
}
