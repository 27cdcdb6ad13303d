//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/plugdock/plugdock/test/harness"
)

// can asks the API server what a user may do.
func can(ns Namespace, user string, request ...string) bool {
	GinkgoHelper()
	answer, _ := ns.Kubectl(append([]string{"auth", "can-i", "--as", user}, request...)...)
	Expect(answer).To(Or(HavePrefix("yes"), HavePrefix("no")))
	return strings.HasPrefix(answer, "yes")
}

var _ = Describe("The built-in roles", func() {
	It("let viewers read every kind and editors write it, but never its status", func() {
		ns := NewNamespace("roles")
		for _, role := range []string{"view", "edit", "admin"} {
			Must(ns.Kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role))
		}
		kinds := strings.Fields(Must(ns.Kubectl("api-resources", "--api-group=plugdock.dev", "--output=name")))
		Expect(kinds).To(ContainElement("agentplugins.plugdock.dev"))
		for _, kind := range kinds {
			Eventually(can).WithArguments(ns, "admin", "delete", kind).Should(BeTrue(), kind)
			Expect(can(ns, "edit", "create", kind)).To(BeTrue(), kind)
			Expect(can(ns, "edit", "patch", kind, "--subresource=status")).To(BeFalse(), kind)
			Expect(can(ns, "view", "list", kind)).To(BeTrue(), kind)
			Expect(can(ns, "view", "create", kind)).To(BeFalse(), kind)
		}
	})
})

var _ = Describe("The Helm release", Ordered, Serial, func() {
	const manager = "system:serviceaccount:plugdock-system:" + ManagerDeployment
	var (
		r         *rig
		unwatched Namespace
		values    string
	)

	BeforeAll(func() {
		values = BorrowRelease()
		r, unwatched = newRig("release"), NewNamespace("unwatched")
	})

	Context("after an upgrade to a chart with a changed CRD, and to named namespaces", func() {
		var (
			passing Namespace
			upgrade func()
		)

		BeforeAll(func() {
			passing = NewNamespace("passing")
			next := filepath.Join(GinkgoT().TempDir(), "plugdock")
			Expect(os.CopyFS(next, os.DirFS(InCheckout("charts/plugdock")))).To(Succeed())
			crd := filepath.Join(next, "files/crds/plugdock.dev_agentplugins.yaml")
			changed := strings.Replace(string(Must(os.ReadFile(crd))), "additionalPrinterColumns:\n",
				"additionalPrinterColumns:\n    - {name: Novelty, type: string, jsonPath: .kind}\n", 1)
			Expect(os.WriteFile(crd, []byte(changed), 0o600)).To(Succeed())

			upgrade = func() {
				InstallChart(next, "--values", values, "--set=watchNamespaces={"+r.ns.Name+","+passing.Name+"}")
			}
			r.unnoticed(upgrade)
		})

		It("has upgraded the CRD", func() {
			Eventually(r.ns.Kubectl).WithArguments("get", "agentplugins").Should(ContainSubstring("NOVELTY"))
		})

		It("serves those namespaces, and has no right in any other", func() {
			unwatched.Install("late", PluginFiles("late"))
			r.publish()

			Expect(Must(unwatched.Plugin("late")).Status.Conditions).To(BeEmpty())
			Expect(can(r.ns, manager, "get", "secrets")).To(BeTrue())
			Expect(can(unwatched, manager, "get", "secrets")).To(BeFalse())
			Expect(Must(System.Kubectl("logs", RunningManager().Name))).NotTo(ContainSubstring("forbidden"))
		})

		It("starts without one that was deleted, and takes it up when it is back", func() {
			Must(passing.Kubectl("delete", "namespace", passing.Name))
			RestartManager()
			r.publish()
			Expect(Must(System.Kubectl("logs", RunningManager().Name))).To(MatchRegexp(`passed over.*` + passing.Name))

			Must(passing.Kubectl("create", "namespace", passing.Name))
			upgrade()
			passing.Install("back", PluginFiles("back"))
			passing.WaitReady("back")
		})
	})

	It("keeps the CRDs, the plugins, their data and the store when uninstalled, and calls go on", func() {
		r.unnoticed(UninstallChart)

		Expect(System.Kubectl("get", "persistentvolumeclaims")).To(MatchRegexp(`-store\s+Bound`))
		Expect(Must(r.ns.Plugin("books")).DeletionTimestamp).To(BeNil())
		r.writers.Audit(r.volume)
	})

	It("takes it all up again when installed anew, with no restart of a plugin", func() {
		r.survive(func(r *rig) {
			r.unnoticed(func() {
				InstallChart(InCheckout("charts/plugdock"), "--values", values)
				r.publish()
			})
		})
		Eventually(unwatched.Kubectl).WithArguments("get", "agentcatalogs", "--output=name").Should(HaveSuffix("/default\n"))
	})
})
