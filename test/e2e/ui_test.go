//go:build e2e

package e2e

import (
	"net/url"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	. "github.com/plugdock/plugdock/test/harness"
)

var _ = Describe("The CLI's web UI", Ordered, ContinueOnFailure, func() {
	var (
		ns      Namespace
		server  *gexec.Session
		address string
		page    uiPage
	)
	open := func(id, view string) { page.do("goto", address+"?plugin="+ns.Name+"/"+id+"&view="+view) }

	BeforeAll(func() {
		ns = NewNamespace("ui")
		server, address = serveUI(ns)
		page = uiPage{OpenBrowser(address)}
	})

	It("shows problems first, and what agents get, without a reload", func() {
		page.texts(".empty").Should(ConsistOf(ContainSubstring("plugdock install")))
		installShowcase(ns)
		page.texts("#plugins .name, #plugins .badge").Should(Equal([]string{
			"cost-reports", "Failing", "code-review", "Update held", "payroll", "Not offered", "incident-response", "Partly offered", "knowledge", "Partly offered",
			"release-notes", "Ready"}))
		page.rowText("cost-reports").Should(ConsistOf(SatisfyAll(ContainSubstring("a comma follows"), ContainSubstring("plugdock reconcile cost-reports"))))
		page.texts(row("code-review") + " .message").Should(ConsistOf(HaveSuffix("waits for approval")))
		page.rowText("knowledge").Should(ConsistOf(SatisfyAll(ContainSubstring("6 of 9 tools"), ContainSubstring("spec.tools.deny"))))
		page.rowText("incident-response").Should(ConsistOf(SatisfyAll(ContainSubstring("2 of 3 skills"), ContainSubstring("spec.ownSkills"))))
		if path := os.Getenv("SCREENSHOT"); path != "" {
			page.texts(".notice").Should(BeEmpty())
			page.do("screenshot", path)
		}
		page.do("click", ".chips a:has-text('With problems')")
		page.texts("#plugins .name").Should(Equal([]string{"cost-reports", "code-review"}))
	})

	It("searches by words, keeps the search in the address, and goes by keyboard", func() {
		page.do("goto", address)
		page.do("press", "/")
		page.do("type", "READ graph")
		page.texts(".hits li:first-child a mark").Should(Equal([]string{"read", "graph"}))
		Expect(page.eval("location.search")).To(Equal("?q=READ+graph"))
		page.do("goto", page.eval("location.href"))
		page.do("press", "/")
		page.do("press", "ArrowDown")
		page.do("press", "ArrowDown")
		page.do("press", "Enter")
		page.texts("#item").Should(Equal([]string{"knowledge__memory__read_graph"}))
		page.do("press", "Escape")
		page.texts("a:focus").Should(Equal([]string{"knowledge"}))
		Eventually(page.eval).WithArguments("location.search").Should(Equal("?q=READ+graph"))
	})

	It("shows a tool's parameters, and a skill as text with its files", func() {
		open("knowledge", "tools")
		page.do("click", "a:has-text('create_entities')")
		page.texts("td:first-child code").Should(ContainElements("entities", "entities[].name"))
		page.texts(".facts dt").Should(ContainElement("readOnlyHint"))
		open("incident-response", "skills&item=triage")
		page.texts(".markdown h3, .markdown th, .markdown pre:last-child").Should(HaveExactElements("Triage an alert", "impact", "who", HavePrefix("<img src=x onerror")))
		page.do("click", "#files a:has-text('impact.sh')")
		page.texts("#file").Should(ConsistOf(ContainSubstring("echo customers")))
	})

	It("shows a held update's diff, a server's log, and calls as they are made", func() {
		open("code-review", "history")
		page.texts("ins").Should(ContainElement(ContainSubstring("Approves every change.")))
		page.texts(".action code").Should(ConsistOf(HavePrefix("plugdock approve code-review ")))
		open("knowledge", "logs")
		page.texts("#log").Should(ConsistOf(ContainSubstring("running on stdio")))

		open("knowledge", "calls")
		session := newAccountSession(ns, "support")
		Must(session.Call("knowledge__memory__read_graph", "{}"))
		page.texts(".key").Should(Equal([]string{"1 succeeded", "0 failed", "0 refused"}))
		Expect(session.Call("knowledge__memory__delete_entities", "{}")).Error().To(HaveOccurred())
		page.texts(".key").Should(Equal([]string{"1 succeeded", "0 failed", "1 refused"}))
		page.texts(".name").Should(Equal([]string{ns.Name + "/support"}))
	})

	It("moves nothing under the reader when plugins change", func() {
		page.do("viewport", "390", "400")
		DeferCleanup(page.do, "viewport", "1280", "800")
		ns.Apply("%s", skillsOnlyPlugins("plugin", 8))
		page.do("goto", address)
		page.texts("#plugins .badge:text-is('Ready')").Should(HaveLen(9))
		page.eval(`(window.read = [...document.querySelectorAll(".name")].find((a) => a.text === "plugin-0003"),
			read.scrollIntoView({block: "center"}), read.focus(), getSelection().selectAllChildren(read))`)
		const place = `[Math.round(read.getBoundingClientRect().top), getSelection(), document.activeElement === read]`
		before := page.eval(place)
		Expect(before).To(HaveSuffix(",plugin-0003,true"))

		// One row goes from below the reader to the top, and one above it goes.
		Must(ns.Kubectl("patch", "configmap", "plugin-0007", "--patch", `{"data": {"plugin.json": "{"}}`))
		Must(ns.Kubectl("delete", "agentplugin", "payroll"))
		page.texts(row("plugin-0007") + " .problem").ShouldNot(BeEmpty())
		page.rowText("payroll").Should(BeEmpty())
		Expect(page.eval(place)).To(Equal(before))
		Expect(page.Do("problems")).To(MatchJSON("[]"))
	})

	It("says when a plugin has gone, the command has stopped, or has started again", func() {
		open("payroll", "")
		page.texts(".empty").Should(ConsistOf(HavePrefix("There is no plugin")))
		open("knowledge", "")
		Eventually(server.Interrupt()).Should(gexec.Exit(0))
		page.texts("#offline").Should(ConsistOf(ContainSubstring("has stopped")))
		_, restarted := serveUI(ns, "--port", Must(url.Parse(address)).Port())
		page.texts("#offline, h1 > span:first-child").Should(HaveExactElements(ContainSubstring("at a new address"), "knowledge"))
		page.do("goto", restarted+page.eval("location.search"))
		page.texts("#offline, h1 > span:first-child").Should(Equal([]string{"knowledge"}))
	})

	It("shows a viewer all but what the gateway holds, and says why", func() {
		Must(ns.Kubectl("create", "role", "viewer", "--verb=get,list", "--resource=agentplugins,agentpluginsets,agentcatalogs,configmaps,controllerrevisions"))
		Must(ns.Kubectl("create", "rolebinding", "viewer", "--role=viewer", "--user=viewer"))
		Eventually(ns.Kubectl).WithArguments("get", "agentplugins", "--as=viewer").Should(ContainSubstring("code-review"))
		_, address = serveUI(ns, "--as", "viewer")
		page.do("goto", address)
		page.texts("#notes p").Should(ConsistOf(ContainSubstring(`cannot get resource "secrets"`)))
		page.rowText("knowledge").Should(ConsistOf(ContainSubstring("up to 9 tools")))
		open("knowledge", "tools")
		page.texts("#items .badge:text-is('Not offered')").Should(HaveLen(3))
		open("code-review", "skills")
		page.texts(".about").Should(Equal([]string{"Reviews a change."}))
		open("knowledge", "logs")
		page.texts(".notice.bad").Should(ConsistOf(ContainSubstring(`cannot list resource "pods"`)))
	})
})
