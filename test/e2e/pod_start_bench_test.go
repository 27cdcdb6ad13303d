//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gmeasure"
	corev1 "k8s.io/api/core/v1"

	. "github.com/plugdock/plugdock/test/harness"
)

// labelledStartTarget is how much longer a labelled pod may take than a bare one with one native sidecar.
const labelledStartTarget = 500 * time.Millisecond

var _ = Describe("An agent pod's start", Label("bench"), Serial, func() {
	It("beside a bare pod with one native sidecar", func(ctx context.Context) {
		ns := NewNamespace("start-bench")
		ns.Install("base", PluginFiles("base").WithSkill("base", ""))
		ns.Install("app", App{Version: "1"}.Files(), "runtime: {scope: AgentPod}")
		ns.WaitReady("base")
		ns.WaitReady("app")

		const bare, labelled, local = "bare, with one native sidecar", "labelled", "labelled, with one local server"
		kinds := []struct {
			name   string
			change func(*corev1.Pod)
		}{
			{bare, func(pod *corev1.Pod) {
				sidecar := *pod.Spec.Containers[0].DeepCopy()
				sidecar.Name, sidecar.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
				pod.Labels, pod.Spec.InitContainers = nil, []corev1.Container{sidecar}
			}},
			{labelled, func(*corev1.Pod) {}},
			{local, withLocalPlugins("app")},
		}
		experiment := gmeasure.NewExperiment("from the creation of a pod until its container runs")
		for range sizeFromEnv("ROUNDS", 20) {
			for _, kind := range kinds {
				pod := labelledPod("exec sleep 3600")
				kind.change(pod)
				// The kubelet looks at its containers once a second, and each pod is to meet that clock at another moment.
				time.Sleep(rand.N(time.Second))
				experiment.MeasureDuration(kind.name, func() { startPod(ns, pod) })
				Must(ns.Kubectl("delete", "pod", pod.Name))
			}
		}
		mean := func(kind string) time.Duration { return experiment.GetStats(kind).DurationFor(gmeasure.StatMean) }
		AddReportEntry(experiment.Name, experiment)
		AddReportEntry("the label's cost", fmt.Sprintf("%s on average; the target is %s", (mean(labelled)-mean(bare)).Round(time.Millisecond), labelledStartTarget))
	}, SpecTimeout(15*time.Minute))
})

// startPod creates a pod, and returns as soon as it runs.
func startPod(ns Namespace, pod *corev1.Pod) {
	GinkgoHelper()
	ns.Create(pod)
	Eventually(func() (corev1.PodPhase, error) {
		err := ns.Get(pod.Name, pod)
		return pod.Status.Phase, err
	}).WithPolling(pollFast).Should(Equal(corev1.PodRunning))
}
