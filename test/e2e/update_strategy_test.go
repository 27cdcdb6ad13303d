//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/workload"
	. "github.com/plugdock/plugdock/test/harness"
)

var _ = Describe("An update and the plugin's volumes", Ordered, ContinueOnFailure, func() {
	const shared = `podTemplate: {volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]},
		servers: [{name: app, volumeMounts: [{name: shared, mountPath: /shared}]}]`
	var (
		ns  Namespace
		app *appFixture
	)

	BeforeAll(func() {
		ns = NewNamespace("update-volumes")
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shared},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
		app = installApp(ns, "app", App{Version: "1"}.Files(), shared)
	})

	It("leaves no trace of its trial on any of them", func() {
		app.underCalls(func(*Writers) { app.update(App{Version: "2"}.Files()) })
		for _, folder := range []string{"/plugin/data", "/plugin/home", "/shared"} {
			Expect(app.lines(folder+"/starts")).To(Equal([]string{"1:", "2:"}), folder)
		}
	})

	It("goes back by itself if it fails only on the real volume", func() {
		pod := ns.PluginPod("app")
		calls := app.underCalls(func(*Writers) {
			failed := ns.WaitBlocked("app", app.repository.Push(App{Version: "3", Crash: CrashWithData}.Files()), reasons.RolledBack)
			Expect(failed.Message).To(ContainSubstring("refusing to start"))
			Eventually(ns.PluginPods).WithArguments("app").Should(ConsistOf(HaveField("UID", pod.UID)))
		})
		Expect(calls.Answers()).To(ConsistOf("2"))
		Expect(app.skill()).To(ContainSubstring("Version 2."))
		// What it wrote stays: going back restores code, not data.
		starts := app.starts()
		Expect(starts).To(ContainElement("3:"))
		Expect(starts[len(starts)-1]).To(Equal("2:"))
	})

	It("needs SkipTrial for a server that cannot start without its data", func() {
		calls := app.underCalls(func(*Writers) {
			commit := app.repository.Push(App{Version: "4", Crash: CrashWithoutData}.Files())
			ns.WaitBlocked("app", commit, reasons.TrialFailed)
			app.apply("", shared, "updates: {strategy: SkipTrial}")
			Eventually(ns.Plugin).WithArguments("app").WithPolling(pollFast).Should(
				HaveField("Status.Conditions", ContainElement(HaveField("Message", ContainSubstring(`preparing it; server "app"`)))))
			ns.WaitServing("app", commit)
		})
		Expect(calls.Answers()).To(Equal([]string{"2", "4"}))
	})

	It("needs no room for a second pod under Recreate", func() {
		app.apply("", shared, "updates: {strategy: Recreate}")
		ns.WaitReady("app")
		Eventually(ns.PluginPods).WithArguments("app").Should(HaveLen(1))
		recorded := app.recorded()
		commit := app.repository.Push(App{Version: "5"}.Files())
		Eventually(func(g Gomega) {
			// A pod that has ended may still be listed, but takes up no room.
			running := Must(ns.Kubectl("get", "pods", "--selector=plugdock.dev/owner=app", "--output=name", "--field-selector=status.phase!=Succeeded,status.phase!=Failed"))
			Expect(running).NotTo(MatchRegexp(`\n.`), "two pods at once")
			g.Expect(ns.Plugin("app")).To(HaveField("Status.LastAppliedRevision", HaveSuffix(commit)))
			g.Expect(ns.Condition("app", "Ready")).To(HaveField("Status", BeEquivalentTo("True")))
		}).Should(Succeed())
		Expect(app.version()).To(Equal("5"))
		Expect(app.recorded()).To(Equal(recorded))
	})

	It("needs no PVC and holds no call under Ephemeral", func() {
		Must(ns.Kubectl("delete", "agentplugin", "app"))
		scratch := installApp(ns, "scratch", App{Version: "1"}.Files(), "storage: {type: Ephemeral}")
		calls := ns.UnderSteadyCalls(scratch.tool("record"), entryArgument, func(*Writers) {
			call := scratch.startLongCall("old")
			commit := scratch.repository.Push(App{Version: "2"}.Files())
			// With a volume to hand over, the new server could not answer before this call has ended.
			Eventually(scratch.version).Should(Equal("2"))
			Expect(call.finish()).To(Equal("1"))
			Expect(ns.WaitServing("scratch", commit).Status.DataClaimName).To(BeEmpty())
		})
		Expect(calls.Answers()).To(Equal([]string{"1", "2"}))
		Expect(ns.Kubectl("get", "persistentvolumeclaims", "--output=name")).NotTo(ContainSubstring(workload.ClaimName("scratch")))
	})
})
