package plugin

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/workload"
)

// placeholder stands for an agent's credentials in the plugin's own pod, which only lists tools. With real ones, a
// server could list what is that agent's alone.
const placeholder = "plugdock-placeholder"

// withCredentials gives servers their credentials, and leaves out those for which an agent has none.
func (l *loaded) withCredentials(servers []workload.StdioServer) []workload.StdioServer {
	for i, server := range servers {
		servers[i].Settings.Env = overrideEnv(server.Settings.Env, l.credentials[server.Name])
		servers[i].Supplied.Env = overrideEnv(server.Supplied.Env, l.credentials[server.Name])
	}
	return slices.DeleteFunc(servers, func(server workload.StdioServer) bool {
		return l.agent.Instance != "" && len(l.resource.Spec.Server(server.Name).AgentCredentials) > 0 && l.credentials[server.Name] == nil
	})
}

func overrideEnv(env, overrides []corev1.EnvVar) []corev1.EnvVar {
	if len(overrides) == 0 {
		return env
	}
	// The overrides come first, so that a $(NAME) in the others finds them.
	return slices.Concat(overrides, slices.DeleteFunc(slices.Clone(env), func(variable corev1.EnvVar) bool {
		return slices.ContainsFunc(overrides, func(override corev1.EnvVar) bool { return override.Name == variable.Name })
	}))
}

func (r *reconciliation) secretKeys(ctx context.Context, name string) ([]string, error) {
	data, err := r.resolver.Data(ctx, v1alpha1.Reference{Kind: v1alpha1.KindSecret, Name: name})
	return slices.Sorted(maps.Keys(data)), err
}

// resolvePlaceholders resolves the variables of the plugin's own pod. Each key of the first agent's Secret gets a
// placeholder there, unless the AgentPlugin supplies a value.
func (r *reconciliation) resolvePlaceholders(ctx context.Context, l *loaded) (err error) {
	if err := r.resolveVariables(ctx, l); err != nil || !l.perAgent() {
		return err
	}
	placeholders := map[string][]corev1.EnvVar{}
	for _, server := range l.stdioServers() {
		var keys []string
		for _, own := range l.resource.Spec.Server(server.Name).AgentCredentials {
			if keys, err = r.secretKeys(ctx, own.SecretRef.Name); err != nil {
				return err
			} else if len(keys) > 0 {
				break
			}
		}
		for _, key := range keys {
			if !l.inputs[server.Name].supplies(key) {
				placeholders[server.Name] = append(placeholders[server.Name], corev1.EnvVar{Name: key, Value: placeholder})
			}
		}
	}
	l.credentials = placeholders
	return r.resolveVariables(ctx, l)
}

// forAgent returns the serving revision as it runs for one agent, with that agent's credentials and its own token.
func (r *reconciliation) forAgent(ctx context.Context, agent workload.Agent) (_ *loaded, err error) {
	l := *r.serving
	l.agent, l.credentials = agent, map[string][]corev1.EnvVar{}
	for _, server := range r.serving.stdioServers() {
		secret := l.resource.CredentialsOf(server.Name, agent.Caller)
		if secret == nil {
			continue
		}
		keys, err := r.secretKeys(ctx, secret.Name)
		if err != nil {
			return nil, err
		}
		if len(keys) == 0 {
			return nil, kube.Errorf(reasons.SecretNotFound,
				"Secret %q, which agentCredentials of server %q names, is empty or does not exist in the plugin's namespace", secret.Name, kube.BoundedName(server.Name))
		}
		for _, key := range keys {
			l.credentials[server.Name] = append(l.credentials[server.Name], workload.SecretEnv(key, secret.Name, key))
		}
	}
	if len(l.stdioServers()) == 0 {
		return nil, kube.Errorf(reasons.NoCredentials, "spec.servers[].agentCredentials has no entry for this caller")
	}
	if l.agentToken, err = r.Token(ctx, r.resource, agent.Instance, workload.KeyBridgeToken); err != nil {
		return nil, err
	}
	return &l, r.resolveVariables(ctx, &l)
}
