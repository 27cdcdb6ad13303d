package workload

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/localplugin"
	"github.com/plugdock/plugdock/internal/podinit"
	"github.com/plugdock/plugdock/internal/snapshot"
)

const (
	// LocalVolume is the emptyDir of an agent's pod that its local plugins have folders of. The names of their other
	// volumes begin the same way.
	LocalVolume = "plugdock-local"
	// PathLocalState holds PLUGIN_DATA, HOME and the packages of a local plugin.
	PathLocalState = "/plugin"

	pathSnapshot, pathSockets = "/plugdock/snapshot", "/plugdock/sockets"
	// The API server mounts the pod's token in each container that has nothing here.
	pathServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// AgentPodTemplate is what the webhook adds to a pod that takes in a plugin of scope AgentPod. The manager publishes it,
// and webhooks of other releases read it: only ever add fields.
type AgentPodTemplate struct {
	Plugin localplugin.Plugin `json:"plugin"`
	// Setup runs once before the Servers, which are native sidecars. The webhook gives them a user and a workspace.
	Setup            corev1.Container              `json:"setup"`
	Servers          []corev1.Container            `json:"servers"`
	Volumes          []corev1.Volume               `json:"volumes,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// Began is a pod's entry in AnnotationLocalRevisions.
func (t AgentPodTemplate) Began() string {
	return t.Plugin.ID + "=" + t.Plugin.Revision + "/" + t.Plugin.Workload
}

// LocalRevision is what a pod began with of one plugin.
type LocalRevision struct{ Revision, Workload string }

// LocalRevisions reads AnnotationLocalRevisions, by plugin.
func LocalRevisions(annotations map[string]string) map[string]LocalRevision {
	revisions := map[string]LocalRevision{}
	for entry := range strings.FieldsSeq(annotations[v1alpha1.AnnotationLocalRevisions]) {
		id, began, _ := strings.Cut(entry, "=")
		revision, workload, _ := strings.Cut(began, "/")
		revisions[id] = LocalRevision{revision, workload}
	}
	return revisions
}

// AgentPodSecret holds the values that a plugin's servers get in agents' pods.
func AgentPodSecret(resource *v1alpha1.AgentPlugin) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: objectMeta(v1alpha1.ComponentAgentPod, resource, Name(resource.Name, "-agent-pod")), Data: map[string][]byte{}}
}

// KeepLaunchInputs copies a workload's values from an earlier version of the Secret, for containers that restart.
func KeepLaunchInputs(secret, earlier *corev1.Secret, workload string) {
	for key, value := range earlier.Data {
		if _, rest, _ := strings.Cut(key, "-"); strings.HasPrefix(rest, workload+"-") {
			secret.Data[key] = value
		}
	}
}

// AgentPodRevision stores the JSON of a template under a name that its content decides.
func AgentPodRevision(resource *v1alpha1.AgentPlugin, template []byte) *appsv1.ControllerRevision {
	return agentPodRevision(resource, Name(resource.Name, "-pod-"+Hash(string(resource.UID)+string(template))), template)
}

// AgentPodSettings stores the JSON of the settings that agents' pods of one workload have.
func AgentPodSettings(resource *v1alpha1.AgentPlugin, workload string, settings []byte) *appsv1.ControllerRevision {
	return agentPodRevision(resource, AgentPodSettingsName(resource, workload), settings)
}

// AgentPodSettingsName is the name of the AgentPodSettings.
func AgentPodSettingsName(resource *v1alpha1.AgentPlugin, workload string) string {
	return Name(resource.Name, "-settings-"+Hash(string(resource.UID)+workload))
}

func agentPodRevision(resource *v1alpha1.AgentPlugin, name string, data []byte) *appsv1.ControllerRevision {
	return &appsv1.ControllerRevision{
		ObjectMeta: objectMeta(v1alpha1.ComponentAgentPod, resource, name),
		Data:       runtime.RawExtension{Raw: data},
		Revision:   resource.Generation,
	}
}

// AgentPodTemplate returns the containers of one revision's servers, and adds their values to the AgentPodSecret. Nothing
// that is missing keeps them from starting, because a native sidecar that cannot start holds back the agent.
func (o *Options) AgentPodTemplate(pod PluginPod, revision string, digest snapshot.Digest, secret *corev1.Secret) AgentPodTemplate {
	id, chosen := pod.Resource.Name, pod.Resource.Spec.PodTemplate
	t := AgentPodTemplate{
		Plugin:           localplugin.Plugin{ID: id, Revision: revision, Workload: pod.Workload},
		Setup:            o.container("plugdock-setup", "/runner", "setup", "--tools="+pathTools, "--home="+pathHome),
		ImagePullSecrets: slices.Concat(chosen.ImagePullSecrets, o.ImagePullSecrets),
	}
	t.Setup.Env, t.Setup.Resources = setEnv(nil, o.Outbound.CA, podinit.EnvCA), o.Helpers.Resources
	t.Setup.VolumeMounts = []corev1.VolumeMount{{Name: LocalVolume, MountPath: pathTools, SubPath: volumeTools}}

	mounted := map[string]bool{}
	for _, server := range pod.Servers {
		t.Plugin.Servers = append(t.Plugin.Servers, localplugin.Key(server.Name))
		t.Servers = append(t.Servers, o.localContainer(pod, server, digest, secret))
		for _, mount := range server.Settings.VolumeMounts {
			mounted[mount.Name] = true
		}
	}
	for _, volume := range chosen.Volumes {
		if mounted[volume.Name] {
			own := userVolume(volume.DeepCopy())
			own.Name = localVolumeName(id, volume.Name)
			t.Volumes = append(t.Volumes, own)
		}
	}
	return t
}

func localVolumeName(id, volume string) string {
	return Name(LocalVolume+"-"+localplugin.Key(id)+"-"+volume, "")
}

func (o *Options) localContainer(pod PluginPod, server StdioServer, digest snapshot.Digest, secret *corev1.Secret) corev1.Container {
	id, key := pod.Resource.Name, localplugin.Key(pod.Resource.Name)
	server.Settings, server.Workspace = *server.Settings.DeepCopy(), ""
	container := o.runnerContainer(server, "local",
		"--snapshot-dir="+pathSnapshot,
		"--socket-dir="+pathSockets,
		"--digest="+string(digest),
		server.concurrencyArg(),
	)
	// Here it is the sidecar that says when the server may run.
	container.Args[slices.Index(container.Args, "--pod-state="+pathTools)] = "--pod-state=" + pathSnapshot
	container.Name = Name("plugdock-"+id+"-"+server.Container, "")
	container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError

	o.moveValues(&container, server, secret, pod.Workload)
	for _, input := range launchEnv(pod, server) {
		input.ValueFrom.SecretKeyRef.Name = secret.Name
		container.Env = append(container.Env, input)
	}
	makeEnvOptional(&container)

	container.VolumeMounts = []corev1.VolumeMount{
		{Name: LocalVolume, MountPath: PathLocalState, SubPath: key + "-state"},
		{Name: LocalVolume, MountPath: pathRoot, SubPath: key + "-" + volumeRoot},
		{Name: LocalVolume, MountPath: pathTmp, SubPath: key + "-" + volumeTmp},
		{Name: LocalVolume, MountPath: pathSockets, SubPath: localplugin.SocketDir(id)},
		{Name: LocalVolume, MountPath: pathSnapshot, SubPath: localplugin.SnapshotDir(id), ReadOnly: true},
		// No server can write the tools, so this nested subPath meets no link.
		{Name: LocalVolume, MountPath: pathTools, SubPath: volumeTools, ReadOnly: true},
		{Name: LocalVolume, MountPath: "/etc/passwd", SubPath: path.Join(volumeTools, podinit.PasswdFile), ReadOnly: true},
		{Name: LocalVolume, MountPath: pathServiceAccount, SubPath: "empty", ReadOnly: true},
	}
	for _, chosen := range server.Settings.VolumeMounts {
		mount := userMount(chosen)
		mount.Name = localVolumeName(id, chosen.Name)
		container.VolumeMounts = WithMount(container.VolumeMounts, mount)
	}
	return container
}

// WithMount adds a mount, in place of any at the same path.
func WithMount(mounts []corev1.VolumeMount, mount corev1.VolumeMount) []corev1.VolumeMount {
	return append(slices.DeleteFunc(mounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == path.Clean(mount.MountPath) }), mount)
}

func makeEnvOptional(container *corev1.Container) {
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			from.SecretKeyRef.Optional = new(true)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			from.ConfigMapKeyRef.Optional = new(true)
		}
	}
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			from.SecretRef.Optional = new(true)
		} else if from.ConfigMapRef != nil {
			from.ConfigMapRef.Optional = new(true)
		}
	}
}
