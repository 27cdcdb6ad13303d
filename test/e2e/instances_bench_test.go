//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plugdock/plugdock/api/v1alpha1"
	. "github.com/plugdock/plugdock/test/harness"
)

// startBarePod times a pod with one native sidecar and a PVC until it runs, and deletes it. It creates the PVC if asked to.
func startBarePod(ctx context.Context, ns Namespace, claim string, create bool) time.Duration {
	GinkgoHelper()
	pod := NewPod(NodeImage, "sleep", "600")
	sidecar := *pod.Spec.Containers[0].DeepCopy()
	sidecar.Name, sidecar.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
	pod.Spec.InitContainers, pod.Spec.TerminationGracePeriodSeconds = []corev1.Container{sidecar}, new(int64(1))
	Mount(pod, "data", "/data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
	began := time.Now()
	if create {
		pvc := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}}}
		pvc.Name, pvc.Spec.Resources.Requests = claim, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		ns.Create(pvc)
	}
	startPod(ns, pod)
	took := time.Since(began)
	Expect(Client.Delete(ctx, pod)).To(Succeed())
	Eventually(ns.Get).WithArguments(pod.Name, pod).ShouldNot(Succeed())
	return took
}

func reportBesideBarePod(name string, calls, bare []time.Duration) {
	slices.Sort(calls)
	slices.Sort(bare)
	call, pod := calls[len(calls)/2].Seconds(), bare[len(bare)/2].Seconds()
	AddReportEntry(name, fmt.Sprintf("%.1f s, which is %+.1f s beside the bare pod's %.1f s; medians of %d, slowest call %.1f s",
		call, call-pod, pod, len(calls), calls[len(calls)-1].Seconds()))
}

var _ = Describe("Instances on demand", Label("bench"), Serial, func() {
	timed := func(session Session, tool string) time.Duration {
		began := time.Now()
		Must(session.Call(tool, "{}"))
		return time.Since(began)
	}

	It("are timed as they wake, and at an agent's first call", func(ctx context.Context) {
		ns := NewNamespace("bench-wake")
		shared := installApp(ns, "shared", App{Version: "1"}.Files(), "runtime: {idleTimeout: 1s}")
		own := installApp(ns, "own", App{Version: "1"}.Files(), "runtime: {scope: PerAgent, idleTimeout: 1s}")
		atRest := func() {
			waitForNoPod(ns, shared.id)
			waitForNoPod(ns, own.id)
		}
		var withNewPVC, withPVC, first, wakesOwn, wakesShared []time.Duration
		for round := range 5 {
			name := fmt.Sprint("round-", round)
			agent := newAccountSession(ns, name)
			atRest()
			withNewPVC = append(withNewPVC, startBarePod(ctx, ns, name, true))
			withPVC = append(withPVC, startBarePod(ctx, ns, name, false))
			first = append(first, timed(agent, own.tool("version")))
			atRest()
			wakesOwn = append(wakesOwn, timed(agent, own.tool("version")))
			atRest()
			wakesShared = append(wakesShared, timed(agent, shared.tool("version")))
		}
		reportBesideBarePod("waking a shared pod", wakesShared, withPVC)
		reportBesideBarePod("waking an agent's pod", wakesOwn, withPVC)
		reportBesideBarePod("an agent's first call", first, withNewPVC)
		expectNoErrors(ns)
	})

	It("have no pod and cause no write while idle", func() {
		// The node has room for only some of their pods at a time.
		const batch = 10
		count := Must(strconv.Atoi(cmp.Or(os.Getenv("IDLE_PLUGINS"), "200")))
		ns := NewNamespace("bench-idle")
		repository := ns.NewRepository("app")
		repository.Push(App{Version: "1"}.Files())
		var plugins v1alpha1.AgentPluginList
		for installed := 0; installed < count; {
			for end := min(installed+batch, count); installed < end; installed++ {
				ns.Apply(`{apiVersion: plugdock.dev/v1alpha1, kind: AgentPlugin, metadata: {name: app-%03d},
  spec: {source: {git: {url: %q, ref: main}}, runtime: {idleTimeout: 1s}}}`, installed, repository.URL)
			}
			Eventually(func() ([]v1alpha1.AgentPlugin, error) {
				err := ns.List(&plugins)
				return plugins.Items, err
			}).WithPolling(time.Second).Should(HaveEach(HaveField("Status.Idle", true)))
		}
		pods := func() ([]corev1.Pod, error) {
			return ns.Pods(map[string]string{v1alpha1.LabelComponent: v1alpha1.ComponentPlugin})
		}
		Eventually(pods).Should(BeEmpty())
		// kubectl wait gets through only five resources a second.
		Must(ns.Kubectl("wait", "agentplugins", "--all", "--for=condition=Ready", "--timeout=3m"))
		session := ns.Connect()
		Expect(session.ToolNames()).To(HaveLen(count * int(*plugins.Items[0].Status.ToolCount)))

		expectNoWritesAtRest(ns)
		Expect(pods()).To(BeEmpty())
		AddReportEntry(fmt.Sprint(count, " idle plugins"), fmt.Sprintf("no pod and no write; the manager holds %.0f MB; waking one takes %.1f s",
			managerMemoryMB(), timed(session, "app-000__app__version").Seconds()))
	})
})
