//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gmeasure"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	. "github.com/plugdock/plugdock/test/harness"
)

var _ = Describe("The agent sidecar's latency", Label("bench"), Serial, func() {
	It("from a change of a plugin to its file in a pod, and at a pod's start", func(ctx context.Context) {
		experiment := gmeasure.NewExperiment("agent sidecar")
		ns := NewNamespace("label-bench")
		ns.Install("base", PluginFiles("base").WithSkill("base", ""))
		ns.WaitReady("base")

		var pod *corev1.Pod
		for range 5 {
			for _, kind := range []string{"plain", "labelled"} {
				if pod = labelledPod("exec sleep 3600"); kind == "plain" {
					pod.Labels = nil
				}
				pod.Spec.ShareProcessNamespace = new(true)
				experiment.MeasureDuration("start of a "+kind+" pod", func() { startPod(ns, pod) })
			}
		}

		watcher := exec.CommandContext(ctx, "kubectl", "--namespace", ns.Name, "exec", pod.Name, "--container=main", "--", "sh", "-c",
			`while usleep 10000; do
				{ read -r now </agent-plugins/skills/timed/word; } 2>/dev/null || now=absent
				[ "$now" = "$last" ] || echo "$now"; last=$now
			done`)
		lines := bufio.NewScanner(Must(watcher.StdoutPipe()))
		Expect(watcher.Start()).To(Succeed())
		measure := func(name, want string, change func()) {
			experiment.MeasureDuration(name, func() {
				change()
				Expect(lines.Scan()).To(BeTrue())
				Expect(lines.Text()).To(Equal(want))
			})
		}
		Expect(lines.Scan()).To(BeTrue())

		repository := ns.NewRepository("timed")
		push := func(word string) {
			repository.Push(PluginFiles("timed").WithSkill("timed", "").With(Files{"skills/timed/word": word + "\n"}))
		}
		for i := range 20 {
			plugin := &v1alpha1.AgentPlugin{Spec: v1alpha1.AgentPluginSpec{Source: v1alpha1.Source{Git: &v1alpha1.GitSource{URL: repository.URL}}}}
			plugin.Name = fmt.Sprint("timed-", i)
			push(fmt.Sprint("added-", i))
			// A ref of its own, or the plugin would be given the last round's fetch.
			plugin.Spec.Source.Git.Ref = plugin.Name
			repository.Git("push", "origin", "HEAD:refs/heads/"+plugin.Name)
			measure("added", fmt.Sprint("added-", i), func() { ns.Create(plugin) })

			push(fmt.Sprint("changed-", i))
			repository.Git("push", "origin", "HEAD:refs/heads/"+plugin.Name)
			measure("changed", fmt.Sprint("changed-", i), func() {
				Expect(Client.Patch(ctx, plugin, client.RawPatch(types.MergePatchType,
					fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "now"}}}`, v1alpha1.AnnotationReconcile)))).To(Succeed())
			})
			measure("removed", "absent", func() { Expect(Client.Delete(ctx, plugin)).To(Succeed()) })
		}
		AddReportEntry(experiment.Name, experiment)
		AddReportEntry("the sidecar's memory", Must(ns.Exec(pod.Name, "main", "sh", "-c", "grep -E 'VmRSS|RssAnon' /proc/$(pidof runner)/status")))
		expectNoErrors(ns)
	}, SpecTimeout(10*time.Minute))
})
