package controller_test

import (
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/workload"
)

// startAgentPod creates a pod that is marked as the webhook would, and waits until the manager counts it. No kubelet runs
// here, so the plugin's own pod stands in for an agent's.
func (p installed) startAgentPod(name string) (*corev1.Pod, workload.LocalRevision) {
	GinkgoHelper()
	status := p.await(HaveField("Status.AgentPods", And(Not(BeNil()), HaveField("Template", Not(BeEmpty()))))).Status.AgentPods
	var template workload.AgentPodTemplate
	Expect(json.Unmarshal(await[appsv1.ControllerRevision](p.ns, status.Template).Data.Raw, &template)).To(Succeed())
	pod := &corev1.Pod{ObjectMeta: p.ns.meta(name), Spec: await[appsv1.Deployment](p.ns, workload.PluginName(p.id)).Spec.Template.Spec}
	pod.Labels, pod.Annotations = map[string]string{v1alpha1.LabelRunsPlugins: "true"}, map[string]string{v1alpha1.AnnotationLocalRevisions: template.Began()}
	Expect(k8s.Create(ctx, pod)).To(Succeed())
	p.await(HaveField("Status.AgentPods.Total", status.Total+1))
	return pod, workload.LocalRevisions(pod.Annotations)[p.id]
}

var _ = Describe("A plugin of scope AgentPod", func() {
	It("publishes containers with no values, and keeps a revision for as long as a pod runs it", func() {
		ns, content := newNamespace(), pluginFiles("files").withServers(`"fs": {"type": "stdio", "command": "npx"}`)
		plugin := ns.install("files", content, func(p *v1alpha1.AgentPlugin) {
			p.Spec.Runtime.Scope = v1alpha1.ScopeAgentPod
			p.Spec.Servers = []v1alpha1.ServerSettings{{Name: "fs", StdioSettings: v1alpha1.StdioSettings{
				Args: []string{"--password=hunter1", "$(KEY)"}, Env: []corev1.EnvVar{{Name: "KEY", Value: "hunter$$2"}},
			}}}
		})
		first := plugin.await(HaveField("Status.AgentPods", And(Not(BeNil()), HaveField("Template", Not(BeEmpty())))),
			haveCondition(v1alpha1.ConditionIsolated, metav1.ConditionFalse, reasons.SharesAgentPod, "cloud identity")).Status
		stored := await[appsv1.ControllerRevision](ns, first.AgentPods.Template).Data.Raw
		Expect(string(stored)).To(And(Not(ContainSubstring("hunter")), ContainSubstring(`"--","$(PLUGDOCK_ARG_0)","$(KEY)"`)))
		Expect(await[corev1.Secret](ns, "files-agent-pod").Data).To(ContainElements([]byte("--password=hunter1"), []byte("hunter$2")))

		pod, _ := plugin.startAgentPod("agent")
		plugin.await(HaveField("Status.AgentPods", And(HaveField("Total", BeEquivalentTo(1)), HaveField("Behind", BeZero()))))

		for i := range v1alpha1.MaxHistory + 1 {
			plugin.Commit(content.withSkill(fmt.Sprint("skill-", i)))
			plugin.reconcile()
			plugin.await(serving(plugin.head()))
		}
		began := first.Serving().Name
		status := plugin.await(HaveField("Status.AgentPods", And(HaveField("Behind", BeEquivalentTo(1)), HaveField("Revisions", ConsistOf(began))))).Status
		Expect(status.History).To(ContainElement(HaveField("Name", began)))
		Eventually(exists[appsv1.ControllerRevision](ns, first.AgentPods.Template)).Should(BeFalse())
		routes := func() []config.Plugin {
			return must(config.Decode(await[corev1.Secret](ns, workload.RoutesName("default")).Data[config.SecretKey])).Plugins
		}
		Eventually(routes).Should(ConsistOf(And(HaveField("Servers", BeEmpty()), HaveField("ServerNames", HaveKeyWithValue("fs", "fs")),
			HaveField("AgentPod", HaveExactElements(HaveField("RevisionName", status.Serving().Name), HaveField("RevisionName", began))))))

		Expect(k8s.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
		plugin.await(HaveField("Status.AgentPods.Total", BeZero()), HaveField("Status.History", HaveLen(v1alpha1.MaxHistory)))
		Eventually(routes).Should(ConsistOf(HaveField("AgentPod", HaveLen(1))))

		plugin.edit(func(p *v1alpha1.AgentPlugin) { p.Spec.Runtime.Scope = v1alpha1.ScopeShared })
		plugin.await(HaveField("Status.AgentPods", BeNil()), HaveField("Status.Conditions", Not(ContainElement(HaveField("Reason", reasons.SharesAgentPod)))))
		Eventually(routes).Should(ConsistOf(And(HaveField("Servers", HaveLen(1)), HaveField("AgentPod", BeEmpty()))))
		Eventually(exists[corev1.Secret](ns, "files-agent-pod")).Should(BeFalse())
	})
})
