package workload

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// TelemetryOptions says where gateways and egress proxies send spans and audit records. No other pod gets any of it.
type TelemetryOptions struct {
	// Env holds OTEL_* variables.
	Env map[string]string `json:"env"`
	// HeadersSecret holds OTEL_EXPORTER_OTLP_HEADERS. It is looked up in each gateway's own namespace.
	HeadersSecret struct {
		Name string `json:"name"`
		Key  string `json:"key"`
	} `json:"headersSecret"`
}

func (t TelemetryOptions) env() (env []corev1.EnvVar) {
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		env = append(env, corev1.EnvVar{Name: name, Value: t.Env[name]})
	}
	if secret := t.HeadersSecret; secret.Name != "" {
		headers := SecretEnv("OTEL_EXPORTER_OTLP_HEADERS", secret.Name, secret.Key)
		// A namespace without it loses the export, and not its gateway.
		headers.ValueFrom.SecretKeyRef.Optional = new(true)
		env = append(env, headers)
	}
	return env
}
