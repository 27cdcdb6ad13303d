package webhook

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/workload"
)

const (
	// Container is the sidecar's name.
	Container = "plugdock"
	// Dir is where every container of the pod finds the files.
	Dir = "/agent-plugins"

	volumeFiles = "plugdock-files"
	volumeToken = "plugdock-token"
)

// meshProxies must run before the sidecar has a network.
var meshProxies = []string{"istio-proxy", "linkerd-proxy"}

// Options is what the chart decides for every sidecar.
type Options struct {
	Image            string                        `json:"image"`
	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Resources        corev1.ResourceRequirements   `json:"resources"`
}

// Found is what the cluster has for a pod as it is created.
type Found struct {
	Local []LocalPlugin
	// CatalogsReady says that each of its catalogs should answer it at once.
	CatalogsReady bool
	Warnings      []string
}

// Patch returns the JSON patch that injects the sidecar and local plugins, or why the pod cannot have them. It adds to the
// pod's JSON and never rewrites it, so that fields of a newer Kubernetes survive. In a copy of an injected pod, it replaces them.
func (o Options) Patch(pod *corev1.Pod, found Found) ([]jsonpatch.Operation, error) {
	s, err := readSettings(pod)
	if err != nil {
		return nil, err
	}
	pod = pod.DeepCopy()
	spec := &pod.Spec
	patch := withoutLocal(spec)
	if err := checkConflicts(spec); err != nil {
		return nil, err
	}
	local, err := newLocalParts(pod, s, found.Local)
	if err != nil {
		return nil, err
	}

	patch = slices.Concat(patch, local.metadataPatch(pod), mountFiles("/spec/initContainers", spec.InitContainers), mountFiles("/spec/containers", spec.Containers))

	// The sidecar goes first, after any mesh proxy, so that an agent may be an init container too.
	position, sidecar := 0, o.sidecar(pod, s)
	for i, container := range spec.InitContainers {
		if slices.Contains(meshProxies, container.Name) {
			position = i + 1
		}
	}
	addLocal(&sidecar, found.Local)
	addGate(&sidecar, s, found.CatalogsReady && !s.expectsWait)
	if i := slices.IndexFunc(spec.InitContainers, isSidecar); i >= 0 {
		position, patch = i, append(patch, jsonpatch.NewOperation("replace", fmt.Sprintf("/spec/initContainers/%d", i), sidecar))
	} else {
		patch = append(patch, insert("/spec/initContainers", spec.InitContainers, position, sidecar))
	}
	for i, container := range local.containers {
		patch = append(patch, jsonpatch.NewOperation("add", fmt.Sprintf("/spec/initContainers/%d", position+i), container))
	}

	volumes := slices.Clone(spec.Volumes)
	for _, volume := range append(sidecarVolumes(s.catalogs), local.volumes...) {
		if i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }); i >= 0 {
			patch = append(patch, jsonpatch.NewOperation("replace", fmt.Sprintf("/spec/volumes/%d", i), volume))
		} else {
			patch, volumes = append(patch, insert("/spec/volumes", volumes, len(volumes), volume)), append(volumes, volume)
		}
	}
	secrets := slices.Clone(spec.ImagePullSecrets)
	for _, secret := range slices.Concat(o.ImagePullSecrets, local.secrets) {
		if !slices.Contains(secrets, secret) {
			patch, secrets = append(patch, insert("/spec/imagePullSecrets", secrets, len(secrets), secret)), append(secrets, secret)
		}
	}
	return patch, nil
}

// mountFiles mounts the catalog's files in the containers at a JSON pointer.
func mountFiles(pointer string, containers []corev1.Container) (patch []jsonpatch.Operation) {
	for i, container := range containers {
		if mounts := container.VolumeMounts; container.Name != Container && !slices.ContainsFunc(mounts, isFilesMount) {
			patch = append(patch, insert(fmt.Sprintf("%s/%d/volumeMounts", pointer, i), mounts, len(mounts),
				corev1.VolumeMount{Name: volumeFiles, MountPath: Dir, ReadOnly: true}))
		}
	}
	return patch
}

// insert adds to the list at a JSON pointer, which is absent while it is empty.
func insert[T any](pointer string, list []T, position int, item T) jsonpatch.Operation {
	if len(list) == 0 {
		return jsonpatch.NewOperation("add", pointer, []T{item})
	}
	return jsonpatch.NewOperation("add", fmt.Sprintf("%s/%d", pointer, position), item)
}

func isFilesMount(mount corev1.VolumeMount) bool {
	return mount.Name == volumeFiles && mount.MountPath == Dir
}

func isSidecar(container corev1.Container) bool {
	return container.Name == Container && slices.ContainsFunc(container.VolumeMounts, isFilesMount)
}

// checkConflicts refuses a pod whose own settings clash with the sidecar's.
func checkConflicts(spec *corev1.PodSpec) error {
	if spec.HostNetwork {
		return errors.New("with hostNetwork, the whole node could use the catalog as this pod; " +
			"leave out the label " + v1alpha1.LabelCatalog + ", and mount the catalog's ConfigMap and Secret instead")
	}
	if slices.ContainsFunc(spec.InitContainers, isSidecar) {
		return nil
	}
	for _, volume := range spec.Volumes {
		if volume.Name == volumeFiles || volume.Name == volumeToken {
			return fmt.Errorf("the sidecar needs the volume name %q; rename the pod's own", volume.Name)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if container.Name == Container {
			return fmt.Errorf("the sidecar needs the container name %q; rename the pod's own", Container)
		}
		for _, mount := range container.VolumeMounts {
			if strings.HasPrefix(path.Join("/", mount.MountPath)+"/", Dir+"/") {
				return fmt.Errorf("container %q mounts %s, and the catalog's files go to %s; mount it elsewhere", container.Name, mount.MountPath, Dir)
			}
		}
		for _, port := range container.Ports {
			if port.ContainerPort == workload.GatewayPort && port.Protocol != corev1.ProtocolUDP {
				return fmt.Errorf("container %q uses port %d, on which the sidecar listens; choose another", container.Name, port.ContainerPort)
			}
		}
	}
	return nil
}
