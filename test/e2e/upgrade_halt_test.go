//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/plugdock/plugdock/internal/workload"
	. "github.com/plugdock/plugdock/test/harness"
)

var _ = Describe("An upgrade that breaks pods", Serial, func() {
	It("stays halted after a restart of the manager, until it is rolled back", func() {
		values := BorrowRelease()
		ns := NewNamespace("halt")
		ids := []string{"first", "second", "third"}
		for _, id := range ids {
			ns.Install(id, LedgerFiles(id))
		}
		for _, id := range ids {
			ns.WaitReady(id)
		}
		upgraded := func() (found []string) {
			for _, id := range ids {
				var deployment appsv1.Deployment
				Expect(ns.Get(workload.PluginName(id), &deployment)).To(Succeed())
				if deployment.Spec.Template.Spec.Containers[0].Image == BusyboxImage {
					found = append(found, id)
				}
			}
			return found
		}

		// BusyBox has no Node.
		InstallChart(InCheckout("charts/plugdock"), "--values", values, "--set", "manager.upgradeConcurrency=1,runtimes.node.image="+BusyboxImage)
		Eventually(upgraded).Should(HaveLen(1))
		broken := upgraded()

		RestartManager()
		// An answer to these shows that the new manager has looked at each plugin.
		Must(ns.Kubectl("annotate", "agentplugins", "--all", "plugdock.dev/reconcile=restarted"))
		for _, id := range ids {
			Eventually(ns.Plugin).WithArguments(id).Should(HaveField("Status.LastHandledReconcileAt", "restarted"))
		}
		Consistently(upgraded, "5s").Should(Equal(broken))

		By("going on without the broken one when told to")
		Must(ns.Kubectl("annotate", "deployment", workload.PluginName(broken[0]), "plugdock.dev/upgrading-"))
		Eventually(upgraded).Should(HaveLen(2))

		InstallChart(InCheckout("charts/plugdock"), "--values", values)
		Eventually(upgraded).Should(BeEmpty())
		ns.WaitReady(broken[0])
	})
})
