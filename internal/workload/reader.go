package workload

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

const (
	// ReaderPort is where a reader serves its PVC to the manager.
	ReaderPort = 7743
	// AnnotationNode is the node to which a reader's Deployment is tied, if any.
	AnnotationNode = "plugdock.dev/node"
)

// ReaderName names the objects that read a PVC.
func ReaderName(pvc string) string { return Name(pvc, "-plugin-reader") }

func readerMeta(pvc *corev1.PersistentVolumeClaim) metav1.ObjectMeta {
	return objectMeta(v1alpha1.ComponentReader, pvc, ReaderName(pvc.Name))
}

// ReaderSecret holds the token that the manager sends to a reader.
func ReaderSecret(pvc *corev1.PersistentVolumeClaim, token string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: readerMeta(pvc), Data: map[string][]byte{KeyToken: []byte(token)}}
}

// ReaderPolicy lets only the manager reach a reader, and the reader reach nothing.
func (o *Options) ReaderPolicy(pvc *corev1.PersistentVolumeClaim) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: readerMeta(pvc),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: Labels(v1alpha1.ComponentReader, pvc.Name)},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From:  []networkingv1.NetworkPolicyPeer{o.Manager.peer()},
				Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolTCP, ReaderPort)},
			}},
		},
	}
}

// ReaderDeployment runs the reader of a PVC, on the named node if there is one.
func (o *Options) ReaderDeployment(pvc *corev1.PersistentVolumeClaim, token, node string) (*appsv1.Deployment, error) {
	container := o.container("reader", "/runner", "reader", "--dir=/volume", "--tls-dir="+pathTLS, fmt.Sprintf("--listen=:%d", ReaderPort))
	container.Env = []corev1.EnvVar{SecretEnv("PLUGDOCK_READER_TOKEN", ReaderName(pvc.Name), KeyToken)}
	container.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: ReaderPort, Protocol: corev1.ProtocolTCP}}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "volume", MountPath: "/volume", ReadOnly: true}, {Name: volumeTLS, MountPath: pathTLS, ReadOnly: true}}
	container.Resources = o.Helpers.Resources

	spec := o.podSpec()
	spec.Containers = []corev1.Container{container}
	spec.TerminationGracePeriodSeconds = new(int64(2))
	// With an fsGroup the kubelet would rewrite the files' groups and modes, even
	// under a read-only mount. Should the platform add one, a read-only source stops that.
	spec.SecurityContext.FSGroup, spec.SecurityContext.FSGroupChangePolicy = nil, nil
	spec.Volumes = []corev1.Volume{{Name: "volume", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pvc.Name, ReadOnly: true},
	}}, {Name: volumeTLS, VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: ReaderName(pvc.Name), Items: tlsItems()},
	}}}
	if err := readAs(spec.SecurityContext, pvc.Annotations[v1alpha1.AnnotationReadAs]); err != nil {
		return nil, err
	}
	meta := readerMeta(pvc)
	if node != "" {
		meta.Annotations[AnnotationNode] = node
		spec.Affinity = onNode(node)
	}
	template := o.podTemplate(v1alpha1.ComponentReader, pvc, spec)
	template.Annotations[AnnotationTemplate] = Hash(Hash(spec) + token)
	return deployment(meta, template, appsv1.RecreateDeploymentStrategyType), nil
}

func readAs(security *corev1.PodSecurityContext, identity string) error {
	if identity == "" {
		return nil
	}
	userText, groupText, hasGroup := strings.Cut(identity, ":")
	user, userErr := strconv.ParseUint(userText, 10, 31)
	group, groupErr := strconv.ParseUint(groupText, 10, 31)
	if userErr != nil || user == 0 || hasGroup && groupErr != nil {
		return fmt.Errorf(`its annotation %s is %q; write a user other than root and, if needed, a group, as in "1000:1000"`,
			v1alpha1.AnnotationReadAs, identity)
	}
	security.RunAsUser = new(int64(user))
	if hasGroup {
		security.RunAsGroup = new(int64(group))
	}
	return nil
}

func onNode(node string) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node},
		}}}},
	}}}
}
