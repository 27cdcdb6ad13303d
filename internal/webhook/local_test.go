package webhook

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/workload"
	"github.com/plugdock/plugdock/test/must"
)

// publish is the manager's part for a plugin with one stdio server.
func (i *installation) publish(id, server string, scope v1alpha1.Scope) *v1alpha1.AgentPlugin {
	plugin := &v1alpha1.AgentPlugin{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: id}}
	plugin.Spec.Source.OCI, plugin.Spec.Runtime.Scope = &v1alpha1.OCISource{Image: "plugins.example/a"}, scope
	plugin.Spec.Servers = []v1alpha1.ServerSettings{{Name: server, StdioSettings: v1alpha1.StdioSettings{
		Image: "server:1", Args: []string{"a"},
		EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "absent"}}}},
	}}}
	must.Do(i.Create(i.t.Context(), plugin))
	if plugin.Status.ObservedGeneration = plugin.Generation; scope == v1alpha1.ScopeAgentPod {
		pod := workload.PluginPod{Resource: plugin, Workload: "w1", Servers: workload.StdioServers(plugin, []pluginspec.Server{{Name: server, Type: pluginspec.Stdio}})}
		template := (&workload.Options{Image: "plugdock:1"}).AgentPodTemplate(pod, "r1", snapshot.Digest("sha256:"+strings.Repeat("0", 64)), workload.AgentPodSecret(plugin))
		stored := workload.AgentPodRevision(plugin, must.Get(json.Marshal(template)))
		must.Do(i.Create(i.t.Context(), stored))
		plugin.Status.AgentPods = &v1alpha1.AgentPodsStatus{Template: stored.Name}
	}
	must.Do(i.Status().Update(i.t.Context(), plugin))
	return plugin
}

func (i *installation) editCatalog(change func(*v1alpha1.AgentCatalog)) {
	var catalog v1alpha1.AgentCatalog
	must.Do(i.Get(i.t.Context(), client.ObjectKey{Namespace: i.namespace, Name: "default"}, &catalog))
	change(&catalog)
	status := catalog.Status.DeepCopy()
	must.Do(i.Update(i.t.Context(), &catalog))
	catalog.Status = *status
	must.Do(i.Status().Update(i.t.Context(), &catalog))
}

func grantOnly(account string, plugins ...string) func(*v1alpha1.AgentCatalog) {
	return func(catalog *v1alpha1.AgentCatalog) {
		catalog.Spec.Access = []v1alpha1.AccessRule{{Subjects: []v1alpha1.Subject{{Kind: "ServiceAccount", Name: account}}, Plugins: plugins}}
	}
}

func podWithWorkspace(plugins string) *corev1.Pod {
	pod := agentPod()
	pod.Annotations[v1alpha1.AnnotationLocalPlugins], pod.Annotations[v1alpha1.AnnotationWorkspace] = plugins, "work"
	pod.Spec.Volumes = []corev1.Volume{{Name: "work"}, {Name: "private"}}
	agent := &pod.Spec.Containers[0]
	agent.VolumeMounts = []corev1.VolumeMount{{Name: "private", MountPath: "/private"}, {Name: "work", MountPath: "/work/", SubPath: "mine"}}
	agent.SecurityContext.RunAsUser, agent.SecurityContext.RunAsGroup = new(int64(1234)), new(int64(56))
	return pod
}

func TestLocalServersGetTheWorkspaceAndNothingElse(t *testing.T) {
	i := install(t, "restricted")
	// The two would have one container name.
	i.publish("a-b", "c", v1alpha1.ScopeAgentPod)
	i.publish("a", "b-c", v1alpha1.ScopeAgentPod)
	i.Expect(must.Get(i.admit(agentPod())).Spec.InitContainers).To(HaveLen(1), "a pod that does not ask")

	pod := podWithWorkspace("a-b, a")
	pod.Spec.InitContainers = []corev1.Container{restricted("istio-proxy"), restricted("checkout")}
	pod = must.Get(i.admit(pod))
	i.Expect(i.warnings).To(BeEmpty())
	i.Expect(pod.Spec.InitContainers).To(HaveExactElements(HaveField("Name", "istio-proxy"), HaveField("Name", "plugdock-setup"),
		HaveField("Name", "plugdock-a-b-c"), HaveField("Name", "plugdock-a-b-c-local"), HaveField("Name", Container), HaveField("Name", "checkout")))
	for _, server := range pod.Spec.InitContainers[2:4] {
		i.Expect(server.RestartPolicy).To(HaveValue(Equal(corev1.ContainerRestartPolicyAlways)), "a Job completes")
		i.Expect(server.StartupProbe).To(BeNil(), "it holds nothing back")
		i.Expect(server.EnvFrom).To(HaveEach(HaveField("SecretRef.Optional", HaveValue(BeTrue()))))
		i.Expect(server.SecurityContext).To(And(HaveField("RunAsUser", HaveValue(BeEquivalentTo(1234))), HaveField("RunAsGroup", HaveValue(BeEquivalentTo(56)))))
		i.Expect(server.Command).To(ContainElement("--workspace=/work"))
		workspace := corev1.VolumeMount{Name: "work", MountPath: "/work", SubPath: "mine"}
		i.Expect(server.VolumeMounts).To(And(ContainElement(workspace), HaveEach(Or(Equal(workspace), HaveField("Name", workload.LocalVolume)))))
		i.Expect(server.VolumeMounts).To(ContainElement(HaveField("MountPath", "/var/run/secrets/kubernetes.io/serviceaccount")), "it keeps the token out")
	}
	i.Expect(pod.Spec.Containers[0].VolumeMounts).NotTo(ContainElement(HaveField("Name", workload.LocalVolume)))
	i.Expect(pod.Labels).To(HaveKey(v1alpha1.LabelRunsPlugins))
	i.Expect(workload.LocalRevisions(pod.Annotations)).To(HaveKeyWithValue("a", workload.LocalRevision{Revision: "r1", Workload: "w1"}))

	copied := agentPod()
	copied.Labels, copied.Annotations, copied.Spec = pod.Labels, pod.Annotations, pod.Spec
	i.Expect(must.Get(i.admit(copied.DeepCopy())).Spec).To(Equal(pod.Spec), "a copy gets no second set")
	i.Expect(i.warnings).To(BeEmpty())
	delete(copied.Annotations, v1alpha1.AnnotationLocalPlugins)
	copied = must.Get(i.admit(copied))
	i.Expect(copied.Spec.InitContainers).To(HaveLen(3))
	i.Expect(copied.Labels).NotTo(HaveKey(v1alpha1.LabelRunsPlugins))
	i.Expect(i.warnings).To(ConsistOf(ContainSubstring("workspace has no effect without")))

	pod = podWithWorkspace("a")
	delete(pod.Annotations, v1alpha1.AnnotationWorkspace)
	pod.Annotations[v1alpha1.AnnotationPluginData] = "private"
	server := must.Get(i.admit(pod)).Spec.InitContainers[1]
	i.Expect(server.VolumeMounts).To(And(ContainElement(corev1.VolumeMount{Name: "private", MountPath: "/plugin", SubPath: "a"}), Not(ContainElement(HaveField("Name", "work")))))
	i.Expect(server.SecurityContext.RunAsUser).To(HaveValue(Equal(imageUser)))
}

func TestLocalRefusalsNameTheirCause(t *testing.T) {
	i := install(t, "privileged")
	i.publish("files", "s", v1alpha1.ScopeAgentPod)
	i.publish("shared", "s", v1alpha1.ScopeShared)
	i.publish("secret", "s", v1alpha1.ScopeAgentPod)
	i.editCatalog(grantOnly("default", "files", "shared", "forged"))
	forged := i.publish("forged", "s", v1alpha1.ScopeAgentPod)
	other := workload.AgentPodRevision(forged, []byte(`{"servers":[]}`))
	other.Name = forged.Status.AgentPods.Template
	must.Do(i.Delete(t.Context(), other))
	must.Do(i.Create(t.Context(), other))
	must.Get(i.admit(podWithWorkspace("files")))

	annotate := func(key, value string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Annotations[key] = value }
	}
	mount := func(mount corev1.VolumeMount) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Spec.Containers[0].VolumeMounts[1] = mount }
	}
	for want, change := range map[string]func(*corev1.Pod){
		`has no AgentPlugin "absent"`:      annotate(v1alpha1.AnnotationLocalPlugins, "absent"),
		"those of the pod's own namespace": annotate(v1alpha1.AnnotationLocalPlugins, "platform/files"),
		"at most 16 plugins":               annotate(v1alpha1.AnnotationLocalPlugins, "a b c d e f g h i j k l m n o p q"),
		"set its spec.runtime.scope":       annotate(v1alpha1.AnnotationLocalPlugins, "shared"),
		`selects plugin "secret"`:          annotate(v1alpha1.AnnotationLocalPlugins, "files, secret"),
		"not what the manager published":   annotate(v1alpha1.AnnotationLocalPlugins, "forged"),
		":stranger; see":                   func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "stranger" },
		"none of the pod's catalogs":       func(pod *corev1.Pod) { pod.Labels[v1alpha1.LabelCatalog] = "other" },
		`no volume "typo"`:                 annotate(v1alpha1.AnnotationWorkspace, "typo"),
		`no volume "plugdock-token"`:       annotate(v1alpha1.AnnotationPluginData, volumeToken),
		"no container mounts":              mount(corev1.VolumeMount{Name: "private", MountPath: "/again"}),
		"cannot have it at /plugin/work":   mount(corev1.VolumeMount{Name: "work", MountPath: "/plugin/work"}),
		"cannot have it at /etc":           mount(corev1.VolumeMount{Name: "work", MountPath: "/etc"}),
		"would be expanded":                mount(corev1.VolumeMount{Name: "work", MountPath: "/$(KEY)"}),
		"use subPath":                      mount(corev1.VolumeMount{Name: "work", MountPath: "/work", SubPathExpr: "$(POD)"}),
		"the local plugins' alone":         mount(corev1.VolumeMount{Name: workload.LocalVolume, MountPath: "/mine"}),
		"set runAsUser":                    func(pod *corev1.Pod) { pod.Spec.Containers[0].SecurityContext.RunAsUser = nil },
		"with shareProcessNamespace":       func(pod *corev1.Pod) { pod.Spec.ShareProcessNamespace = new(true) },
	} {
		pod := podWithWorkspace("files")
		change(pod)
		_, err := i.admit(pod)
		i.Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

func TestOnlyAPodThatShouldNotWaitIsHeldByAHook(t *testing.T) {
	i := install(t, "restricted")
	hooked := func(annotations ...string) bool {
		pod := agentPod()
		if len(annotations) > 0 {
			pod.Annotations[annotations[0]] = annotations[1]
		}
		sidecar := must.Get(i.admit(pod)).Spec.InitContainers[0]
		i.Expect(sidecar.Lifecycle == nil).NotTo(Equal(sidecar.StartupProbe == nil), "it has one gate")
		return sidecar.Lifecycle != nil
	}
	i.Expect(hooked()).To(BeFalse(), "the catalog is not Ready")
	i.editCatalog(func(catalog *v1alpha1.AgentCatalog) {
		meta.SetStatusCondition(&catalog.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Succeeded"})
	})
	i.Expect(hooked()).To(BeTrue())
	i.Expect(hooked(v1alpha1.AnnotationRequiredPlugins, "ops")).To(BeFalse())
	i.Expect(hooked(v1alpha1.AnnotationStartupTimeout, "10m")).To(BeFalse())
	i.Expect(hooked(v1alpha1.AnnotationCatalogs, "absent")).To(BeFalse())

	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: "deny"}}
	must.Do(i.Create(t.Context(), policy))
	i.Expect(hooked()).To(BeFalse(), "a policy may admit the pod only once it has an address")
	policy.Labels = map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy}
	must.Do(i.Update(t.Context(), policy))
	i.Expect(hooked()).To(BeTrue(), "Plugdock's own policies select neither agents nor gateways")

	other := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: i.namespace + "-shared"}}
	must.Do(i.Create(t.Context(), other))
	shared := &v1alpha1.AgentCatalog{
		ObjectMeta: metav1.ObjectMeta{Namespace: other.Name, Name: "company"},
		Spec:       v1alpha1.AgentCatalogSpec{Access: []v1alpha1.AccessRule{{Subjects: []v1alpha1.Subject{{Kind: "Namespace", Name: i.namespace}}}}},
	}
	must.Do(i.Create(t.Context(), shared))
	meta.SetStatusCondition(&shared.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Succeeded"})
	must.Do(i.Status().Update(t.Context(), shared))
	i.Expect(hooked(v1alpha1.AnnotationCatalogs, other.Name+"/company")).To(BeTrue())
	must.Do(i.Create(t.Context(), &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: other.Name, Name: "deny"}}))
	i.Expect(hooked(v1alpha1.AnnotationCatalogs, other.Name+"/company")).To(BeFalse(), "a policy may guard the other gateway")

	plugin := i.publish("ops", "db", v1alpha1.ScopeShared)
	i.Expect(hooked()).To(BeTrue())
	plugin.Spec.Source.OCI.Image += ":2"
	must.Do(i.Update(t.Context(), plugin))
	i.Expect(hooked()).To(BeFalse(), "a plugin has just been applied")
	plugin.Status.ObservedGeneration = plugin.Generation
	meta.SetStatusCondition(&plugin.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: "Starting"})
	must.Do(i.Status().Update(t.Context(), plugin))
	i.Expect(hooked()).To(BeFalse(), "a plugin is starting")
	i.editCatalog(func(catalog *v1alpha1.AgentCatalog) {
		catalog.Spec.Selector.MatchLabels = map[string]string{"team": "a"}
	})
	i.Expect(hooked()).To(BeTrue(), "the catalog does not select it")

	i.editCatalog(grantOnly("another"))
	i.Expect(hooked()).To(BeFalse(), "the pod is granted nothing")
}
