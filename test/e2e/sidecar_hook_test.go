//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	. "github.com/plugdock/plugdock/test/harness"
)

var _ = Describe("A pod that a hook holds back", Label("extended"), func() {
	It("starts with its skills, or says why it cannot reach its Ready catalog and does not start", func() {
		ns := NewNamespace("hook")
		ns.Install("base", PluginFiles("base").WithSkill("base", "The text."))
		ns.WaitReady("base")
		Must(ns.Kubectl("wait", "agentcatalog/default", "--for=condition=Ready", "--timeout="+DefaultTimeout.String()))

		// A NetworkPolicy takes a moment to reach a new pod, so this one has no resolver that answers.
		cut := labelledPod("true")
		cut.Spec.DNSPolicy, cut.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
		ns.Create(cut)
		Expect(cut.Spec.InitContainers[0].Lifecycle).NotTo(BeNil())
		Eventually(sidecarFailure(ns, cut)).Should(ContainSubstring("the agent is not started"))
		Expect(ns.Get(cut.Name, cut)).To(Succeed())
		Expect(cut.Status.ContainerStatuses).To(ConsistOf(HaveField("State.Waiting", Not(BeNil()))))

		pod := labelledPod("cat /agent-plugins/skills/base/SKILL.md")
		log, _ := ns.RunPod(pod)
		Expect(log).To(ContainSubstring("The text."))
		Expect(pod.Spec.InitContainers[0].Lifecycle).NotTo(BeNil())

		By("giving way to a probe once a policy admits agents by their label")
		ns.Apply(releasedPaths, NodeIP())
		guarded := labelledPod("cat /agent-plugins/skills/base/SKILL.md")
		log, _ = ns.RunPod(guarded)
		Expect(log).To(ContainSubstring("The text."))
		Expect(guarded.Status.InitContainerStatuses).To(ConsistOf(HaveField("RestartCount", BeZero())))
	})
})
