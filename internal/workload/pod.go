package workload

import (
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// nonRootID is the user and group of Plugdock's own image.
const nonRootID int64 = 65532

// podSpec returns what all of Plugdock's pods share. With
// containerSecurity it meets the restricted Pod Security level.
func (o *Options) podSpec() corev1.PodSpec {
	security := &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		// Otherwise each start makes a server's private files group-readable.
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
	}
	if !o.PlatformAssignsIDs {
		security.RunAsUser, security.RunAsGroup, security.FSGroup = new(nonRootID), new(nonRootID), new(nonRootID)
	}
	return corev1.PodSpec{
		SecurityContext:              security,
		ImagePullSecrets:             o.ImagePullSecrets,
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
	}
}

func containerSecurity() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// container returns a container of Plugdock's own image.
func (o *Options) container(name string, command ...string) corev1.Container {
	return corev1.Container{
		Name:                     name,
		Image:                    o.Image,
		ImagePullPolicy:          o.ImagePullPolicy,
		Command:                  command,
		SecurityContext:          containerSecurity(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// probe asks every second, because the default period adds ten to each start.
func probe(path string, port, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}},
		PeriodSeconds:    1,
		TimeoutSeconds:   3,
		FailureThreshold: failures,
	}
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

// setEnv appends one variable for each name, unless the value is empty. The
// value is escaped, because Kubernetes would expand $(NAME) and $$ in it.
func setEnv(env []corev1.EnvVar, value string, names ...string) []corev1.EnvVar {
	if value == "" {
		return env
	}
	for _, name := range names {
		env = append(env, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")})
	}
	return env
}

// proxyEnv sets both spellings, since programs disagree on which they read.
func (o OutboundOptions) proxyEnv() []corev1.EnvVar {
	env := setEnv(nil, o.HTTPProxy, "HTTP_PROXY", "http_proxy")
	env = setEnv(env, o.HTTPSProxy, "HTTPS_PROXY", "https_proxy")
	return setEnv(env, o.NoProxy, "NO_PROXY", "no_proxy")
}

func servicePort(name string, port int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port)}
}

func (o *Options) podTemplate(component string, owner metav1.Object, spec corev1.PodSpec) corev1.PodTemplateSpec {
	meta := objectMeta(component, owner, "")
	meta.Annotations[annotationTLS] = "true"
	if o.Network.ExcludeFromMesh {
		meta.Labels["sidecar.istio.io/inject"], meta.Labels["istio.io/dataplane-mode"] = "false", "none"
		meta.Annotations["linkerd.io/inject"] = "disabled"
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels, Annotations: meta.Annotations}, Spec: spec}
}

// deployment runs one pod, which is known by the same labels as the Deployment.
func deployment(meta metav1.ObjectMeta, template corev1.PodTemplateSpec, strategy appsv1.DeploymentStrategyType) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas:             new(int32(1)),
		RevisionHistoryLimit: new(int32(0)),
		Strategy:             appsv1.DeploymentStrategy{Type: strategy},
		Selector:             &metav1.LabelSelector{MatchLabels: maps.Clone(meta.Labels)},
		Template:             template,
	}}
}

// overlay merges maps into a new one; the last that has a key wins.
func overlay[M ~map[K]V, K comparable, V any](layers ...M) M {
	merged := M{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// SecretEnv is a variable that takes its value from a key of a Secret.
func SecretEnv(name, secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key,
	}}}
}
