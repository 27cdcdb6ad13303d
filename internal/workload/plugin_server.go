package workload

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pkgcache"
	"github.com/plugdock/plugdock/internal/podinit"
)

// Prefixes by which the bridge learns that the AgentPlugin supplied a variable,
// and that its value is to be masked.
const (
	markSupplied = "PLUGDOCK_SUPPLIED_"
	markSecret   = "PLUGDOCK_SECRET_"
)

// serverContainer runs a bridge in a stock image. The bridge reads the command,
// its arguments and its variables from the snapshot, so Kubernetes never
// expands plugin text; even the server's name travels as hex.
func (o *Options) serverContainer(pod PluginPod, server StdioServer) corev1.Container {
	container := o.runnerContainer(server, "bridge",
		fmt.Sprintf("--listen=:%d", server.Port),
		"--token-file="+path.Join(pathToken, fileToken),
		"--tls-dir="+pathToken,
		server.concurrencyArg(),
		"--grace="+callGrace.String(),
		"--workload="+pod.Workload,
	)
	container.Args = append(scopeArgs(pod), container.Args...)
	container.Env = append(container.Env, launchEnv(pod, server)...)
	container.VolumeMounts = serverMounts([]corev1.VolumeMount{
		// Top-level folders only: a nested subPath would follow a link that a server left.
		{Name: volumeClaim, MountPath: pathData, SubPath: podinit.DataDir},
		{Name: volumeClaim, MountPath: pathHome, SubPath: podinit.HomeDir},
		{Name: volumeClaim, MountPath: pathPackages, SubPath: pkgcache.Dir(pod.Packages)},
		{Name: volumeTmp, MountPath: pathTmp},
		{Name: volumeBridgeToken, MountPath: pathToken, ReadOnly: true},
	}, server.Settings.VolumeMounts, userMount)
	return container
}

func (s StdioServer) concurrencyArg() string {
	return "--concurrency=" + string(cmp.Or(s.Settings.Concurrency, v1alpha1.Concurrency(s.Hints.Concurrency), v1alpha1.ConcurrencyAuto))
}

// scopeArgs go to a trial too, since a server may list other tools for a client that has roots.
func scopeArgs(pod PluginPod) []string {
	if pod.Resource.Spec.Runtime.Shared() {
		return nil
	}
	return []string{"--single-agent"}
}

// runnerContainer runs a command of the runner with a server's image, environment and resources.
func (o *Options) runnerContainer(server StdioServer, command string, args ...string) corev1.Container {
	settings := server.Settings
	args = append(args,
		"--server-hex="+hex.EncodeToString([]byte(server.Name)),
		"--plugin-root="+pathRoot,
		"--plugin-data="+pathData,
		"--pod-state="+pathTools,
		"--home="+pathHome,
		"--cache="+pathPackages,
	)
	if server.Workspace != "" {
		args = append(args, "--workspace="+server.Workspace)
	}
	if settings.Args != nil {
		args = slices.Concat(args, []string{"--replace-args", "--"}, settings.Args)
	}

	security := containerSecurity()
	// An image of the user's own may have folders that its server writes to.
	security.ReadOnlyRootFilesystem = new(settings.Image == "")

	return corev1.Container{
		Name:            server.Container,
		Image:           cmp.Or(settings.Image, o.Runtimes[o.runtimeFor(server.Server)].Image),
		Command:         []string{path.Join(pathTools, podinit.RunnerFile), command},
		Args:            args,
		WorkingDir:      "/",
		Env:             withSupplied(o.baseEnv(server), settings.Env),
		EnvFrom:         markedEnvFrom(settings.EnvFrom),
		Resources:       o.serverResources(settings.Resources),
		SecurityContext: security,
	}
}

func (o *Options) baseEnv(server StdioServer) []corev1.EnvVar {
	env := setEnv(o.Outbound.proxyEnv(), pathHome, "HOME")
	// Otherwise npx waits over a minute for a registry that is down, warm cache or not.
	env = setEnv(env, "true", "npm_config_prefer_offline")
	env = setEnv(env, "false", "npm_config_update_notifier", "npm_config_audit", "npm_config_fund")
	env = setEnv(env, o.Servers.NPMRegistry, "npm_config_registry")
	env = setEnv(env, o.Servers.PyPIIndex, "UV_DEFAULT_INDEX", "PIP_INDEX_URL")
	// The cache and an environment may lie on different mounts.
	env = setEnv(env, "copy", "UV_LINK_MODE")
	if o.Outbound.HTTPProxy != "" || o.Outbound.HTTPSProxy != "" {
		env = setEnv(env, "1", "NODE_USE_ENV_PROXY")
	}
	// The Debian image has no certificates; other images keep their own unless a CA is added.
	if o.Outbound.CA != "" || (server.Settings.Image == "" && o.runtimeFor(server.Server) == DefaultRuntime) {
		env = setEnv(env, path.Join(pathTools, podinit.CertificatesFile), caVariables...)
	}
	if server.Program == "deno" || server.Hints.Runtime == "deno" {
		env = o.withDenoEnv(env, server)
	}
	return env
}

func (o *Options) withDenoEnv(env []corev1.EnvVar, server StdioServer) []corev1.EnvVar {
	env = setEnv(env, o.Servers.NPMRegistry, "NPM_CONFIG_REGISTRY")
	env = setEnv(env, "1", "DENO_NO_UPDATE_CHECK")
	// The stock image names a folder that cannot be written. An image of the user's own may have filled it.
	if server.Settings.Image == "" {
		env = setEnv(env, path.Join(pathHome, ".cache", "deno"), "DENO_DIR")
	}
	if o.Outbound.CA != "" {
		env = setEnv(env, path.Join(pathTools, podinit.CertificatesFile), "DENO_CERT")
	}
	return env
}

// withSupplied replaces or adds the AgentPlugin's variables, each with its mark.
func withSupplied(env, supplied []corev1.EnvVar) []corev1.EnvVar {
	for _, variable := range supplied {
		mark := variable
		mark.Name = markFor(variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil) + variable.Name
		env = slices.DeleteFunc(env, func(e corev1.EnvVar) bool { return e.Name == variable.Name })
		// The mark goes first, so that a $(NAME) of its own name expands alike in both.
		env = append(env, mark, variable)
	}
	return env
}

// markedEnvFrom reads each source twice, the second time as marks: only the
// kubelet knows which names a source holds.
func markedEnvFrom(supplied []corev1.EnvFromSource) []corev1.EnvFromSource {
	var sources []corev1.EnvFromSource
	for _, source := range supplied {
		mark := source
		mark.Prefix = markFor(source.SecretRef != nil) + source.Prefix
		sources = append(sources, source, mark)
	}
	return sources
}

func markFor(secret bool) string {
	if secret {
		return markSecret
	}
	return markSupplied
}

// serverResources lays the AgentPlugin's values over the chart's. A default
// gives way where it would put a request above its limit.
func (o *Options) serverResources(chosen corev1.ResourceRequirements) corev1.ResourceRequirements {
	requests := overlay(o.Servers.Resources.Requests, chosen.Requests)
	limits := overlay(o.Servers.Resources.Limits, chosen.Limits)
	for name, limit := range limits {
		if request := requests[name]; request.Cmp(limit) > 0 {
			if _, isChosen := chosen.Limits[name]; !isChosen {
				limits[name] = request
			} else if _, isChosen := chosen.Requests[name]; !isChosen {
				requests[name] = limit
			}
		}
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}

// serverMounts adds to own what every container of a server has, and then the AgentPlugin's mounts.
func serverMounts(own []corev1.VolumeMount, chosen []v1alpha1.VolumeMount, convert func(v1alpha1.VolumeMount) corev1.VolumeMount) []corev1.VolumeMount {
	mounts := slices.Concat(own, []corev1.VolumeMount{
		{Name: volumeRoot, MountPath: pathRoot},
		{Name: volumeTools, MountPath: pathTools, ReadOnly: true},
		{Name: volumeTools, MountPath: "/etc/passwd", SubPath: podinit.PasswdFile, ReadOnly: true},
	})
	for _, mount := range chosen {
		mounts = slices.DeleteFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath })
		mounts = append(mounts, convert(mount))
	}
	return mounts
}

func userMount(mount v1alpha1.VolumeMount) corev1.VolumeMount {
	return corev1.VolumeMount{Name: userVolumePrefix + mount.Name, MountPath: mount.MountPath, SubPath: mount.SubPath, ReadOnly: mount.ReadOnly}
}
