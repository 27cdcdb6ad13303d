package controller_test

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/oauth"
	"github.com/plugdock/plugdock/internal/workload"
)

var _ = Describe("An AgentPlugin that is restored without its status", func() {
	content := pluginFiles("notes").withSkill("deploy")
	annotated := HaveField("Annotations", HaveKey(v1alpha1.AnnotationServing))
	// backUp deletes the plugin, and returns what creates it again from its spec and annotations.
	backUp := func(plugin installed) (restore func()) {
		saved := plugin.await(annotated)
		plugin.delete()
		return func() {
			plugin.create(func(p *v1alpha1.AgentPlugin) { p.Annotations, p.Spec = saved.Annotations, saved.Spec })
		}
	}
	stillAt := func(commit string) OmegaMatcher { return HaveField("Status.LastAppliedRevision", HaveSuffix(commit)) }
	needsApproval := func(p *v1alpha1.AgentPlugin) { p.Spec.Updates.Approval = v1alpha1.ApprovalToolChanges }

	It("serves what it served, and holds what nobody has approved", func() {
		plugin := newNamespace().install("notes", content, needsApproval)
		first, restore := plugin.head(), backUp(plugin)
		plugin.Commit(content.withSkill("unread"))
		restore()
		plugin.await(held(reasons.ApprovalRequired), stillAt(first), HaveField("Status.Skills", HaveLen(1)))
	})

	DescribeTable("stays where it was", func(hold func(*v1alpha1.AgentPlugin)) {
		plugin := newNamespace().install("notes", content)
		first := plugin.head()
		Expect(plugin.await(serving(first))).NotTo(annotated)
		plugin.edit(hold)
		restore := backUp(plugin)
		plugin.Commit(content.withSkill("later"))
		restore()
		plugin.await(stillAt(first))
		Consistently(func() *v1alpha1.AgentPlugin { return plugin.await() }).Should(stillAt(first))
	},
		Entry("if pinned", func(p *v1alpha1.AgentPlugin) { p.Spec.Updates.PinnedRevision = p.Status.Serving().Name }),
		Entry("if suspended", func(p *v1alpha1.AgentPlugin) { p.Spec.Suspend = true }),
	)

	It("names the source's fault, and not its pin, while it cannot fetch the pinned revision", func() {
		plugin := newNamespace().install("notes", content)
		plugin.await(serving(plugin.head()))
		plugin.edit(func(p *v1alpha1.AgentPlugin) { p.Spec.Updates.PinnedRevision = p.Status.Serving().Name })
		restore := backUp(plugin)
		Expect(os.Rename(plugin.Dir+"/.git", plugin.Dir+"/away")).To(Succeed())
		restore()
		plugin.await(HaveField("Status.Conditions", ContainElement(And(HaveField("Type", v1alpha1.ConditionReady), HaveField("Message", HavePrefix("Cannot restore"))))))
	})

	It("takes a newer revision only once its servers answer, so that the update is tried", func() {
		withServer := content.withServers(stdioServer)
		plugin := newNamespace().install("notes", withServer)
		first, restore := plugin.head(), backUp(plugin)
		plugin.Commit(withServer.with("index.js", "broken"))
		restore()
		plugin.await(stillAt(first), haveCondition(v1alpha1.ConditionUpToDate, metav1.ConditionFalse, reasons.Updating, "Waiting to update"))
		Expect(plugin.reconcile()).To(stillAt(first))
	})

	It("says what to do if the source has lost that revision", func() {
		plugin := newNamespace().install("notes", content, needsApproval)
		restore := backUp(plugin)
		plugin.Commit(content.withSkill("rewritten"))
		plugin.Git("branch", "--move", "main", "old")
		plugin.Git("checkout", "--orphan", "main")
		rewritten := plugin.Commit(content.withSkill("rewritten"))
		plugin.Git("branch", "--delete", "--force", "old")
		plugin.Git("reflog", "expire", "--expire=now", "--all")
		plugin.Git("gc", "--prune=now")
		restore()
		plugin.await(HaveField("Status.Digest", ""), HaveField("Status.Conditions", ContainElement(HaveField("Message", HaveSuffix(v1alpha1.AnnotationServing+"-")))))

		plugin.edit(func(p *v1alpha1.AgentPlugin) { delete(p.Annotations, v1alpha1.AnnotationServing) })
		plugin.await(serving(rewritten))
	})

	It("fetches its packages first on a volume that has been used, so that data among them can follow", func() {
		ns := newNamespace()
		plugin := ns.install("notes", content.withServers(stdioServer))
		Expect(await[appsv1.Deployment](ns, "notes-plugin").Spec.Template.Spec.InitContainers).To(HaveLen(1))
		plugin.delete()
		plugin.create()
		await[appsv1.Deployment](ns, "notes-plugin", HaveField("Spec.Template.Spec.InitContainers", ContainElement(HaveField("Args", ContainElement(HavePrefix("--fetch-only"))))))
	})

	It("owns its login again", func() {
		ns := newNamespace()
		login := workload.LoginSecret(&v1alpha1.AgentPlugin{ObjectMeta: ns.meta("notes")}, "api", oauth.Grant{})
		login.OwnerReferences = nil
		Expect(k8s.Create(ctx, login)).To(Succeed())
		plugin := ns.install("notes", content).await()
		await[corev1.Secret](ns, login.Name, HaveField("OwnerReferences", ConsistOf(HaveField("UID", plugin.UID))))
	})
})

var _ = Describe("An AgentPlugin that is restored with its status", func() {
	It("shows no instance as Running that has no pod, although its revision cannot be fetched", func() {
		ns := newNamespace()
		plugin := ns.install("notes", pluginFiles("notes").withServers(stdioServer), func(p *v1alpha1.AgentPlugin) { p.Spec.Runtime.Scope = v1alpha1.ScopePerAgent })
		plugin.await(serving(plugin.head()))
		Expect(os.Rename(plugin.Dir+"/.git", plugin.Dir+"/away")).To(Succeed())
		before := plugin.reconcile()

		// The new cluster has neither the snapshot nor the record.
		restored := before.DeepCopy()
		entry := restored.Status.Serving()
		entry.Digest, entry.Record = "sha256:"+strings.Repeat("0", 64), "absent"
		restored.Status.Digest = entry.Digest
		restored.Status.Instances = []v1alpha1.InstanceStatus{{Name: workload.NewAgent("notes", "ada").Instance, Caller: "ada", State: v1alpha1.InstanceRunning}}
		Expect(k8s.Status().Patch(ctx, restored, client.MergeFrom(before))).To(Succeed())
		plugin.await(haveCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, reasons.SnapshotLost))
		plugin.await(HaveField("Status.Instances", ConsistOf(HaveField("State", v1alpha1.InstanceIdle))))
	})
})
