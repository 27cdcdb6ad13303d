package workload

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// moveValues puts the variables and arguments that an AgentPlugin or the chart spells out into a Secret, and has the
// container refer to them. Whoever may read an agent's pod sees the template, so it must hold no password.
// One with a $(NAME) stays, since Kubernetes expands nothing that comes from a Secret.
func (o *Options) moveValues(container *corev1.Container, server StdioServer, secret *corev1.Secret, workload string) {
	move := func(name, value string) (_ corev1.EnvVar, moved bool) {
		if value == "" || strings.Contains(strings.ReplaceAll(value, "$$", ""), "$(") {
			return corev1.EnvVar{}, false
		}
		key := "value-" + workload + "-" + Hash([]string{server.Name, name})
		secret.Data[key] = []byte(strings.ReplaceAll(value, "$$", "$"))
		return SecretEnv(name, secret.Name, key), true
	}
	fixed := (&Options{Runtimes: o.Runtimes}).baseEnv(server)
	for i, variable := range container.Env {
		if slices.Contains(fixed, variable) {
			continue
		}
		if reference, moved := move(variable.Name, variable.Value); moved {
			container.Env[i] = reference
		}
	}
	chosen := container.Args[len(container.Args)-len(server.Settings.Args):]
	for i, arg := range chosen {
		// The bridge passes no variable with this prefix on to its server.
		if reference, moved := move(fmt.Sprintf("PLUGDOCK_ARG_%d", i), arg); moved {
			container.Env, chosen[i] = append(container.Env, reference), "$("+reference.Name+")"
		}
	}
}
