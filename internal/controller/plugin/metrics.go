package plugin

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
)

var (
	pluginReady   = prometheus.NewDesc("plugdock_plugin_ready", "Whether an AgentPlugin is Ready.", []string{"namespace", "plugin"}, nil)
	updateBlocked = prometheus.NewDesc("plugdock_update_blocked", "An update of an AgentPlugin that is held or has failed, with the reason.",
		[]string{"namespace", "plugin", "reason"}, nil)
	serverReady = prometheus.NewDesc("plugdock_server_ready", "Whether an enabled server answers.", []string{"namespace", "plugin", "server"}, nil)

	instanceCount = prometheus.NewDesc("plugdock_instances", "The instances of an AgentPlugin that are in one state.", []string{"namespace", "plugin", "state"}, nil)
	refusedHosts  = prometheus.NewDesc("plugdock_refused_hosts", "The destinations that an AgentPlugin's servers were refused lately.", []string{"namespace", "plugin"}, nil)
	violated      = prometheus.NewDesc("plugdock_policy_violated", "An AgentPluginPolicy that an AgentPlugin breaks.", []string{"namespace", "plugin", "policy", "mode"}, nil)
)

// statusMetrics reads the gauges off the resources at each scrape, so none outlives its resource.
type statusMetrics struct{ cache client.Reader }

// NewMetrics returns the gauges of the plugins in the manager's cache.
func NewMetrics(cache client.Reader) prometheus.Collector { return statusMetrics{cache} }

func (statusMetrics) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- pluginReady
	descriptions <- updateBlocked
	descriptions <- serverReady
	descriptions <- instanceCount
	descriptions <- refusedHosts
	descriptions <- violated
}

func (m statusMetrics) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var plugins v1alpha1.AgentPluginList
	if err := m.cache.List(ctx, &plugins, client.UnsafeDisableDeepCopy); err != nil {
		return // the cache has yet to start
	}
	gauge := func(description *prometheus.Desc, on bool, labels ...string) {
		value := 0.0
		if on {
			value = 1
		}
		samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labels...)
	}
	for i := range plugins.Items {
		plugin := &plugins.Items[i]
		gauge(pluginReady, meta.IsStatusConditionTrue(plugin.Status.Conditions, v1alpha1.ConditionReady), plugin.Namespace, plugin.Name)
		if reason := blockedReason(&plugin.Status); reason != "" {
			gauge(updateBlocked, true, plugin.Namespace, plugin.Name, reason)
		}
		// Names that were cut may be the same, and a repeated series would fail the whole scrape.
		seen := map[string]bool{}
		for _, server := range plugin.Status.Servers {
			if server.Reason != reasons.Disabled && !seen[server.Name] {
				seen[server.Name] = true
				gauge(serverReady, server.Ready, plugin.Namespace, plugin.Name, server.Name)
			}
		}
		collectCounts(plugin, samples)
	}
}

// collectCounts gives the gauges that are absent while they would be zero.
func collectCounts(plugin *v1alpha1.AgentPlugin, samples chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int, labels ...string) {
		samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), append([]string{plugin.Namespace, plugin.Name}, labels...)...)
	}
	for state, count := range countInstances(plugin.Status.Instances) {
		gauge(instanceCount, count, string(state))
	}
	if refused := len(plugin.Status.RefusedHosts); refused > 0 {
		gauge(refusedHosts, refused)
	}
	modes := map[string]v1alpha1.PolicyMode{}
	for _, violation := range cmp.Or(plugin.Status.Compliance, &v1alpha1.Compliance{}).Violations {
		if modes[violation.Policy] = v1alpha1.PolicyReport; violation.Enforced {
			modes[violation.Policy] = v1alpha1.PolicyEnforce
		}
	}
	for policy, mode := range modes {
		gauge(violated, 1, policy, string(mode))
	}
}

// blockedReason is why the wanted revision does not serve. It outlasts the retry of a failed trial.
func blockedReason(status *v1alpha1.AgentPluginStatus) string {
	if status.Update != nil {
		return cmp.Or(status.Revision(status.Update.Revision), &v1alpha1.Revision{}).Reason
	}
	if condition := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionUpToDate); condition != nil &&
		condition.Status == metav1.ConditionFalse && !reasons.IsTransient(condition.Reason) {
		return condition.Reason
	}
	return ""
}
