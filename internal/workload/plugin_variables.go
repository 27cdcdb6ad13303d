package workload

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pluginspec"
)

// A bridge gets these two as JSON, each from a key of the plugin's Secret. So neither a value nor a variable's name is
// in the pod's template, and the template does not depend on when a registry answers.
const (
	// EnvVariables holds the values of the variables that its server uses.
	EnvVariables = "PLUGDOCK_VARIABLES"
	// envImageConfig holds the entry point of a server whose command is docker run.
	envImageConfig = "PLUGDOCK_IMAGE_CONFIG"
)

// RunsInPod reports whether a server gets a container. One that runs an image gets none until the AgentPlugin names it.
func RunsInPod(server pluginspec.Server, settings v1alpha1.ServerSettings) bool {
	return server.Type == pluginspec.Stdio && !settings.Disabled && (server.Container == nil || settings.Image != "")
}

func (s StdioServer) variablesKey(workload string) string {
	return "variables-" + workload + "-" + s.Container
}

func (s StdioServer) imageConfigKey(workload string) string {
	return "image-" + workload + "-" + s.Container
}

// RunsImage reports whether the server is its image's own entry point.
func (s StdioServer) RunsImage() bool { return s.Server.Container != nil }

// AddValues gives one server of a workload its values, through the plugin's Secret.
func AddValues(secret *corev1.Secret, workload string, server StdioServer, values pluginspec.Values) {
	if !server.Supplied.IsZero() {
		secret.Data[server.variablesKey(workload)], _ = json.Marshal(values)
	}
}

// AddImageConfig gives one server of a workload its entry point. Until then, the kubelet starts only its siblings.
func AddImageConfig(secret *corev1.Secret, workload string, server StdioServer, config pluginspec.ImageConfig) {
	secret.Data[server.imageConfigKey(workload)], _ = json.Marshal(config)
}

// launchEnv refers to what AddValues and AddImageConfig write.
func launchEnv(pod PluginPod, server StdioServer) (env []corev1.EnvVar) {
	add := func(name, key string) {
		env = append(env, SecretEnv(name, pod.Name(), key))
	}
	if !server.Supplied.IsZero() {
		add(EnvVariables, server.variablesKey(pod.Workload))
	}
	if server.RunsImage() {
		add(envImageConfig, server.imageConfigKey(pod.Workload))
	}
	return env
}
