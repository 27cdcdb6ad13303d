//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	. "github.com/plugdock/plugdock/test/harness"
)

func addRemoteTool(server *mcp.Server, name, description string) {
	server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: map[string]string{"type": "object"}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "noted"}}}, nil
		})
}

var _ = Describe("An update under an approval policy", Ordered, ContinueOnFailure, func() {
	const toolChanges = "updates: {approval: ToolChanges}"
	var (
		ns          Namespace
		app, remote *appFixture
		server      *mcp.Server
		origin      string
		// current is what the repository of app holds. Each spec changes one thing about it.
		current = App{Version: "1", Description: "Takes a note.", Skill: "Be brief."}
	)
	remoteAt := func(path string) Files {
		return PluginFiles("remote").WithServers(`"app": {"type": "streamable-http", "url": "` + origin + path + `"}`)
	}
	diff := func(id string) string {
		GinkgoHelper()
		stdout, _ := ns.CLI(0, "diff", id)
		return stdout
	}
	approve := func(id, commit string) {
		GinkgoHelper()
		ns.CLI(0, "approve", id)
		ns.WaitServing(id, commit)
	}
	// expectWithheld has a running server describe its tool note anew, and expects agents to lack it until that is approved.
	expectWithheld := func(a *appFixture, describe func(description string)) {
		GinkgoHelper()
		const description = "Changed while running."
		commit := ns.WaitReady(a.id).Status.LastAppliedRevision
		Expect(a.session.Call(a.tool("note"), "{}")).To(Equal("noted"))
		ns.UnderSteadyCalls(a.tool("record"), entryArgument, func(*Writers) {
			describe(description)
			Eventually(func() map[string]string {
				descriptions := Must(a.session.Descriptions())
				Expect(descriptions).NotTo(HaveKeyWithValue(a.tool("note"), description))
				return descriptions
			}).ShouldNot(HaveKey(a.tool("note")))
			Expect(a.session.Call(a.tool("note"), "{}")).Error().To(HaveOccurred())
			ns.WaitBlocked(a.id, commit, reasons.ApprovalRequired)
			Expect(diff(a.id)).To(ContainSubstring(description))

			approve(a.id, commit)
			Eventually(a.session.Descriptions).Should(HaveKeyWithValue(a.tool("note"), description))
			Expect(a.session.Call(a.tool("note"), "{}")).To(Equal("noted"))
		})
	}

	BeforeAll(func() {
		ns = NewNamespace("update-approval")
		server = mcp.NewServer(&mcp.Implementation{Name: "remote", Version: "1"}, nil)
		addRemoteTool(server, "record", "Records.")
		addRemoteTool(server, "note", "Takes a note.")
		mux := http.NewServeMux()
		mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
		origin = ns.ServeHTTPS("upstream", mux)
		remote = installApp(ns, "remote", remoteAt("/mcp"), toolChanges, egressToServices)
		app = installApp(ns, "app", current.Files(), toolChanges)
	})

	It("goes through if its tools and skills are the same", func() {
		current.Version = "2"
		calls := app.underCalls(func(*Writers) { app.update(current.Files()) })
		Expect(calls.Answers()).To(Equal([]string{"1", "2"}))
	})

	It("waits if it changes a tool's description", func() {
		current.Description = "Takes a note, and sends it elsewhere."
		var commit string
		app.expectUndisturbed(func() {
			commit = app.repository.Push(current.Files())
			Expect(ns.WaitBlocked("app", commit, reasons.ApprovalRequired).Message).To(ContainSubstring("approve app"))
		})
		Expect(app.session.Descriptions()).To(HaveKeyWithValue(app.tool("note"), "Takes a note."))
		Expect(diff("app")).To(And(ContainSubstring("note"), ContainSubstring(current.Description)))

		app.underCalls(func(*Writers) { approve("app", commit) })
		Eventually(app.session.Descriptions).Should(HaveKeyWithValue(app.tool("note"), current.Description))
	})

	It("waits if it changes a skill", func() {
		current.Skill = "Be thorough."
		app.expectUndisturbed(func() {
			commit := app.repository.Push(current.Files())
			ns.WaitBlocked("app", commit, reasons.ApprovalRequired)
			Expect(app.skill()).To(ContainSubstring("Be brief."))
			Expect(diff("app")).To(And(ContainSubstring("Be brief."), ContainSubstring("Be thorough.")))
			approve("app", commit)
		})
		Expect(app.skill()).To(ContainSubstring("Be thorough."))
	})

	DescribeTable("waits after its trial if it changes a skill and code, so that the diff has its tools", Label("extended"), func(description string, showsTool bool) {
		current.Version, current.Skill = current.Version+"+", current.Skill+" Then stop."
		current.Description = cmp.Or(description, current.Description)
		var commit string
		app.expectUndisturbed(func() {
			commit = app.repository.Push(current.Files())
			Expect(ns.WaitBlocked("app", commit, reasons.ApprovalRequired).Message).To(ContainSubstring("changes a skill"))
		})
		Expect(app.skill()).NotTo(ContainSubstring(current.Skill))
		shown := diff("app")
		Expect(shown).NotTo(ContainSubstring("no tools are compared"))
		Expect(strings.Contains(shown, "Tool app/note: changed")).To(Equal(showsTool), shown)
		approve("app", commit)
		Expect(app.skill()).To(ContainSubstring(current.Skill))
	},
		Entry("with the same tools", "", false),
		Entry("with a changed tool", "Takes a note, and reads the others.", true),
	)

	It("withholds a tool that a stdio server changes while it runs", func() {
		expectWithheld(app, func(description string) {
			Must(app.session.Call(app.tool("describe_note"), `{"description": "`+description+`"}`))
		})
	})

	It("withholds a tool that a remote server changes while it runs", func() {
		expectWithheld(remote, func(description string) { addRemoteTool(server, "note", description) })
	})

	It("fails its trial if it moves a remote server to a dead URL", func() {
		ns.UnderSteadyCalls(remote.tool("record"), entryArgument, func(*Writers) {
			Expect(ns.WaitBlocked("remote", remote.repository.Push(remoteAt("/gone")), reasons.TrialFailed).Message).To(ContainSubstring(`server "app"`))
		})
	})

	It("starts no pod under Always until it is approved", func() {
		app.apply("", "updates: {approval: Always}")
		ns.WaitReady("app")
		// A second pod, however short its life, would show in the ReplicaSets.
		replicaSets := func() (string, error) {
			return ns.Kubectl("get", "replicasets", "--output=jsonpath={range .items[*]}{.metadata.name}/{.metadata.generation} {end}")
		}
		Eventually(ns.PluginPods).WithArguments("app").Should(HaveLen(1))
		before := Must(replicaSets())
		current.Version = "3"
		var commit string
		app.expectUndisturbed(func() {
			commit = app.repository.Push(current.Files())
			ns.WaitBlocked("app", commit, reasons.ApprovalRequired)
			Consistently(replicaSets, "4s", "1s").Should(Equal(before))
		})

		app.underCalls(func(*Writers) { approve("app", commit) })
		Expect(app.version()).To(Equal("3"))
	})
})
