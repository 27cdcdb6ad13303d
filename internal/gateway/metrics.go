package gateway

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

var (
	serverLabels = []string{"plugin", "server"}
	serverReady  = prometheus.NewDesc("plugdock_gateway_server_ready",
		"Whether the gateway can call the server.", serverLabels, nil)
	serverTools = prometheus.NewDesc("plugdock_gateway_server_tools",
		"Tools of the server that the catalog offers.", serverLabels, nil)
	skillsServed = prometheus.NewDesc("plugdock_gateway_skills", "Skills whose files the gateway serves.", nil, nil)
)

type metrics struct {
	registry     *prometheus.Registry
	calls        *prometheus.CounterVec
	duration     *prometheus.HistogramVec
	unauthorized prometheus.Counter
	retired      prometheus.Counter
}

func newMetrics(g *Gateway) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plugdock_gateway_calls_total", Help: "Calls of tools, prompts and resources, by how they ended.",
		}, []string{"plugin", "server", "method", "tool", "outcome"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "plugdock_gateway_call_duration_seconds", Help: "How long agents waited for calls.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
		}, serverLabels),
		unauthorized: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "plugdock_gateway_unauthorized_requests_total", Help: "Requests without a valid token.",
		}),
		retired: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "plugdock_gateway_retired_token_requests_total", Help: "Requests with a token that is in its grace period.",
		}),
	}
	m.registry.MustRegister(m.calls, m.duration, m.unauthorized, m.retired, prometheus.CollectorFunc(g.collect),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) observe(key serverKey, method, tool, outcome string, took time.Duration) {
	// The client panics on a label that is not UTF-8, and a server names its own tools.
	m.calls.WithLabelValues(key.plugin, key.name, method, strings.ToValidUTF8(tool, "?"), outcome).Inc()
	m.duration.WithLabelValues(key.plugin, key.name).Observe(took.Seconds())
}

func (m *metrics) forget(key serverKey) {
	labels := prometheus.Labels{"plugin": key.plugin, "server": key.name}
	m.calls.DeletePartialMatch(labels)
	m.duration.DeletePartialMatch(labels)
}

func (g *Gateway) collect(out chan<- prometheus.Metric) {
	v := g.view.Load()
	if v == nil {
		return
	}
	out <- prometheus.MustNewConstMetric(skillsServed, prometheus.GaugeValue, float64(len(v.skills)))
	for key, state := range v.states {
		ready := 0.0
		if state.ready {
			ready = 1
		}
		out <- prometheus.MustNewConstMetric(serverReady, prometheus.GaugeValue, ready, key.plugin, key.name)
		out <- prometheus.MustNewConstMetric(serverTools, prometheus.GaugeValue, float64(len(v.permitted[key])), key.plugin, key.name)
	}
}
