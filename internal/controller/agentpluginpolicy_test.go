package controller_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/controller"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/workload"
	"github.com/plugdock/plugdock/test/gittest"
	"github.com/plugdock/plugdock/test/signtest"
)

// setPolicy creates or replaces the policy that selects this namespace alone, and has its name.
func (ns namespace) setPolicy(format string, args ...any) {
	GinkgoHelper()
	spec := v1alpha1.AgentPluginPolicySpec{NamespaceSelector: metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: string(ns)}}}
	Expect(yaml.UnmarshalStrict(fmt.Appendf(nil, "{"+format+"}", args...), &spec)).To(Succeed())
	if must(exists[v1alpha1.AgentPluginPolicy]("", string(ns))()) {
		edit("", string(ns), func(p *v1alpha1.AgentPluginPolicy) { p.Spec = spec })
		return
	}
	Expect(k8s.Create(ctx, &v1alpha1.AgentPluginPolicy{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}, Spec: spec})).To(Succeed())
	DeferCleanup(ns.deletePolicy)
	ns.awaitPolicy(HaveField("Status.ObservedGeneration", int64(1)))
}

func (ns namespace) deletePolicy() {
	Expect(client.IgnoreNotFound(k8s.Delete(ctx, &v1alpha1.AgentPluginPolicy{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}}))).To(Succeed())
}

func (ns namespace) awaitPolicy(matcher OmegaMatcher) {
	GinkgoHelper()
	await[v1alpha1.AgentPluginPolicy]("", string(ns), matcher)
}

func violates(message ...string) OmegaMatcher {
	return And(haveCondition(v1alpha1.ConditionCompliant, metav1.ConditionFalse, reasons.PolicyViolated, message...),
		haveCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, reasons.PolicyViolated))
}

var _ = Describe("An AgentPluginPolicy", func() {
	var ns namespace
	BeforeEach(func() { ns = newNamespace() })
	skills := pluginFiles("notes").withSkill("deploy")
	complies := haveCondition(v1alpha1.ConditionCompliant, metav1.ConditionTrue, reasons.Succeeded)
	servesNothing := HaveField("Status.Digest", BeEmpty())
	serves := func(commit string) OmegaMatcher { return HaveField("Status.LastAppliedRevision", HaveSuffix(commit)) }
	signer := func(name string, key *signtest.Git) string { return fmt.Sprintf(`{name: %s, ssh: %q}`, name, key.Text) }

	It("reports first, then stops what breaks it and keeps the data, and lets it go on once it is fixed", func() {
		plugin := ns.install("notes", skills.withServers(stdioServer), secretEnv("database"))
		pod := await[appsv1.Deployment](ns, "notes-plugin")
		data := await[corev1.PersistentVolumeClaim](ns, plugin.await(HaveField("Status.DataClaimName", Not(BeEmpty()))).Status.DataClaimName)

		ns.setPolicy(`mode: Report, secrets: ["mcp-*"]`)
		plugin.await(haveCondition(v1alpha1.ConditionCompliant, metav1.ConditionFalse, reasons.ViolationReported, `rule secrets: the Secret "database"`), serves(plugin.head()))
		ns.awaitPolicy(HaveField("Status.Namespaces", ConsistOf(HaveField("Violations", ConsistOf(HaveField("Resource", "agentplugin/notes"))))))
		Expect(await[appsv1.Deployment](ns, "notes-plugin").Generation).To(Equal(pod.Generation))
		Eventually(ns.catalogJSON).Should(ContainSubstring(`"deploy"`))

		ns.setPolicy(`secrets: ["mcp-*"]`)
		plugin.await(violates("Stopped", string(ns), "rule secrets", "mcp-*"), servesNothing, states(v1alpha1.RevisionStopped))
		Eventually(exists[appsv1.Deployment](ns, "notes-plugin")).Should(BeFalse())
		Eventually(ns.catalogJSON).ShouldNot(ContainSubstring(`"deploy"`))

		plugin.edit(secretEnv("mcp-notes"))
		plugin.await(complies, serves(plugin.head()), states(v1alpha1.RevisionServing))
		Expect(fmt.Sprint(await[appsv1.Deployment](ns, "notes-plugin").Spec.Template)).To(And(ContainSubstring("mcp-notes"), Not(ContainSubstring("database"))))
		Expect(await[corev1.PersistentVolumeClaim](ns, data.Name)).To(And(HaveField("UID", data.UID), HaveField("DeletionTimestamp", BeNil())))
	})

	It("stops a plugin whose annotations have no room for the manager's", func() {
		plugin := ns.install("notes", skills.withServers(stdioServer))
		plugin.await(HaveField("Annotations", HaveKey(v1alpha1.AnnotationServing)))
		plugin.edit(func(p *v1alpha1.AgentPlugin) {
			p.Annotations = map[string]string{"notes": strings.Repeat("x", 256<<10-10)}
		})
		ns.setPolicy(`limits: {servers: 0}`)
		plugin.await(violates("Stopped"))
		Eventually(exists[appsv1.Deployment](ns, "notes-plugin")).Should(BeFalse())
	})

	It("refuses an edit, which reaches neither the pod nor the gateway, and takes nothing away", func() {
		ns.setPolicy(`secrets: [], images: [], egress: {policy: Internet}`)
		Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: ns.meta("database"), StringData: map[string]string{"Authorization": "hunter2"}})).To(Succeed())
		plugin := ns.install("notes", skills.withServers(stdioServer, `"api": {"type": "sse", "url": "https://api.example.test/mcp"}`))
		before := plugin.await(complies, HaveField("Status.Workload", Not(BeEmpty())))
		Eventually(ns.route).Should(HaveField("Name", "api"))

		plugin.edit(specFrom(`
egress: {rules: [{to: [{ipBlock: {cidr: 10.77.0.0/16}}]}]}
servers: [{name: memory, image: other.example/a}, {name: api, auth: {origin: "https://api.example.test", headersSecretRef: {name: database}}}]`))
		plugin.await(violates("still serves"), serves(plugin.head()), HaveField("Status.Workload", before.Status.Workload), HaveField("Status.Compliance.Violations", HaveLen(3)))
		Consistently(ns.route, "500ms").Should(And(HaveField("Credentials", BeZero()), HaveField("Egress.Grants", BeEmpty())))
		network := func() string { return await[networkingv1.NetworkPolicy](ns, "notes-plugin").String() }
		Expect(network()).NotTo(ContainSubstring("10.77.0.0/16"))

		ns.deletePolicy()
		plugin.await(HaveField("Status.Compliance", BeNil()))
		Eventually(ns.route).Should(HaveField("Credentials.Headers", HaveKeyWithValue("authorization", "hunter2")))
		Eventually(network).Should(ContainSubstring("10.77.0.0/16"))
	})

	It("serves only signed revisions, whoever approves or pins another", func() {
		release, next := signtest.NewSSH(GinkgoTB(), "ed25519"), signtest.NewSSH(GinkgoTB(), "ed25519")
		plugin := ns.install("notes", skills)
		unsigned := plugin.await(serving(plugin.head())).Status.History[0].Name
		signed := release.Commit(plugin.Repo, skills.withSkill("review"))
		plugin.reconcile()

		By("verifying what serves without stopping it")
		ns.setPolicy(`signers: [%s]`, signer("release", release))
		plugin.await(complies, serves(signed), HaveField("Status.Signer", "release"))
		var events eventsv1.EventList
		Expect(k8s.List(ctx, &events, client.InNamespace(ns))).To(Succeed())
		Expect(events.Items).NotTo(ContainElement(HaveField("Reason", reasons.PolicyViolated)))

		By("keeping the signed commit while another brings the same files")
		plugin.Commit(nil)
		Expect(plugin.reconcile()).To(And(complies, serves(signed)))

		By("refusing a push, its approval, and a pin from before the policy")
		plugin.Commit(skills.withSkill("unreviewed"))
		refused := plugin.reconcile().Status.History[0].Name
		for _, updates := range []v1alpha1.Updates{{}, {ApprovedRevision: refused + v1alpha1.ForceSuffix}, {PinnedRevision: unsigned}, {}} {
			plugin.edit(func(p *v1alpha1.AgentPlugin) { p.Spec.Updates = updates })
			plugin.await(violates("rule signers", "release"), serves(signed))
		}
		manager.expectQuietRestart(plugin)

		By("stopping it when its key is withdrawn, and serving it again once its commit has a tag of the new one")
		ns.setPolicy(`signers: [%s]`, signer("next", next))
		plugin.await(violates("Stopped"), servesNothing, HaveField("Status.Signer", ""))
		plugin.Git(append(next.Config(), "tag", "--sign", "--message=again", "v1", signed)...)
		plugin.reconcile()
		plugin.await(serves(signed), HaveField("Status.Signer", "next"), violates("still serves"))
	})

	It("reports an earlier revision that an agent's pod runs, and then takes it out of the routes", func() {
		content, release := skills.withServers(stdioServer), signtest.NewSSH(GinkgoTB(), "ed25519")
		plugin := ns.install("notes", content, func(p *v1alpha1.AgentPlugin) { p.Spec.Runtime.Scope = v1alpha1.ScopeAgentPod })
		pod, began := plugin.startAgentPod("agent")
		signed, unsigned := release.Commit(plugin.Repo, content.withSkill("review")), began.Revision
		plugin.reconcile()
		plugin.await(serves(signed), HaveField("Status.AgentPods.Revisions", ConsistOf(unsigned)))
		routes := func() []config.Plugin {
			return must(config.Decode(await[corev1.Secret](ns, workload.RoutesName("default")).Data[config.SecretKey])).Plugins
		}
		hasUnsigned := ContainElement(HaveField("RevisionName", unsigned))

		ns.setPolicy(`mode: Report, signers: [%s]`, signer("release", release))
		plugin.await(haveCondition(v1alpha1.ConditionCompliant, metav1.ConditionFalse, reasons.ViolationReported, "still run revision "+unsigned),
			HaveField("Status.Signer", "release"))
		Eventually(routes).Should(ConsistOf(HaveField("AgentPod", hasUnsigned)))

		ns.setPolicy(`signers: [%s]`, signer("release", release))
		plugin.await(violates("Some agent pods have lost the plugin", unsigned), serves(signed))
		Eventually(routes).Should(ConsistOf(HaveField("AgentPod", And(HaveLen(1), Not(hasUnsigned)))))

		Expect(k8s.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
		plugin.await(complies)
	})

	It("checks the settings that an agent's pod began with, whatever the AgentPlugin says now", func() {
		local := func(p *v1alpha1.AgentPlugin) { p.Spec.Runtime.Scope = v1alpha1.ScopeAgentPod }
		plugin := ns.install("notes", skills.withServers(stdioServer), local, secretEnv("database"))
		pods, workloads := map[string]*corev1.Pod{}, map[string]string{}
		for _, secret := range []string{"database", "mcp-old", "mcp-new"} {
			plugin.edit(secretEnv(secret))
			plugin.await(haveCondition(v1alpha1.ConditionUpToDate, metav1.ConditionTrue, reasons.Succeeded))
			pod, began := plugin.startAgentPod(secret)
			pods[secret], workloads[secret] = pod, began.Workload
		}
		refused := func(matcher OmegaMatcher) {
			GinkgoHelper()
			Eventually(ns.routes("default")).Should(HaveField("Plugins", ConsistOf(HaveField("RefusedWorkloads", matcher))))
		}

		ns.setPolicy(`mode: Report, secrets: ["mcp-*"]`)
		plugin.await(haveCondition(v1alpha1.ConditionCompliant, metav1.ConditionFalse, reasons.ViolationReported, workloads["database"], `the Secret "database"`),
			HaveField("Status.AgentPods.RefusedWorkloads", BeEmpty()))

		ns.setPolicy(`secrets: ["mcp-*"]`)
		plugin.await(violates("Some agent pods have lost the plugin", workloads["database"]), serves(plugin.head()))
		refused(ConsistOf(workloads["database"]))

		Expect(k8s.Delete(ctx, pods["database"], client.GracePeriodSeconds(0))).To(Succeed())
		plugin.await(complies)
		refused(BeEmpty())

		By("refusing settings that went with an earlier plugin of that name")
		plugin.delete()
		plugin.create(local, secretEnv("mcp-new"))
		plugin.await(violates("no longer known", workloads["mcp-old"]))
		refused(ConsistOf(workloads["mcp-old"]))
	})

	It("fetches no other source, for a marketplace's entry either, and lets no entry bring servers", func() {
		other := gittest.New(GinkgoTB())
		other.Commit(skills)
		market := gittest.New(GinkgoTB())
		market.Commit(skills.under("notes").with("bare/skills/a/SKILL.md", skills["skills/deploy/SKILL.md"]).with(".claude-plugin/marketplace.json", fmt.Sprintf(
			`{"name": "market", "plugins": [{"name": "notes", "source": "./notes"}, {"name": "other", "source": {"source": "url", "url": %q}},
			{"name": "own", "source": "./bare", "strict": false, "mcpServers": {"a": {"command": "npx", "args": ["a"]}}}]}`, other.Serve())))
		url := market.Serve()
		ns.setPolicy(`sources: [%q]`, url)
		set := &v1alpha1.AgentPluginSet{ObjectMeta: ns.meta("market"), Spec: v1alpha1.AgentPluginSetSpec{
			Source: v1alpha1.Source{Git: &v1alpha1.GitSource{URL: url}, Interval: &metav1.Duration{Duration: time.Hour}}, Marketplace: &v1alpha1.Marketplace{},
		}}
		Expect(k8s.Create(ctx, set)).To(Succeed())
		DeferCleanup(k8s.Delete, ctx, set)
		await[v1alpha1.AgentPlugin](ns, "notes", complies, Not(servesNothing))
		await[v1alpha1.AgentPlugin](ns, "other", violates("rule sources"), servesNothing)
		await[v1alpha1.AgentPlugin](ns, "own", violates("servers of its own"), servesNothing)
		Expect(other.Listings.Load()).To(BeZero())

		ns.setPolicy(`signers: [%s]`, signer("release", signtest.NewSSH(GinkgoTB(), "ed25519")))
		await[v1alpha1.AgentPluginSet](ns, "market", HaveField("Status.Compliance.Violations", ConsistOf(HaveField("Rule", "signers"))))
		await[v1alpha1.AgentPlugin](ns, "notes", violates("Stopped"), servesNothing)
	})

	It("follows a namespace's labels and counts its plugins, also for a manager with watchNamespaces", func() {
		manager.restartWith(func(options *controller.Options) { options.Namespaces = []string{string(ns)} })
		first, second := ns.install("a", skills), ns.install("b", skills)
		second.await(serving(second.head()))
		ns.setPolicy(`namespaceSelector: {matchLabels: {limited: "yes"}}, limits: {plugins: 1}`)
		edit("", string(ns), func(n *corev1.Namespace) { n.Labels["limited"] = "yes" })
		second.await(violates("limits.plugins"), servesNothing)
		first.await(complies)
		first.delete()
		second.await(complies, serves(second.head()))
	})

	It("takes the reader off a PVC that is no allowed source", func() {
		Expect(k8s.Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: ns.meta("plugins"), Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		}})).To(Succeed())
		installed{ns: ns, id: "notes"}.create(func(p *v1alpha1.AgentPlugin) {
			p.Spec.Source = v1alpha1.Source{Volume: &v1alpha1.VolumeSource{PersistentVolumeClaim: &v1alpha1.ClaimSource{ClaimName: "plugins"}}}
		})
		readers := func() ([]appsv1.Deployment, error) {
			var list appsv1.DeploymentList
			err := k8s.List(ctx, &list, client.InNamespace(ns), client.MatchingLabels{v1alpha1.LabelComponent: v1alpha1.ComponentReader})
			return list.Items, err
		}
		Eventually(readers).Should(HaveLen(1))
		ns.setPolicy(`sources: [pvc/reviewed]`)
		Eventually(readers).Should(BeEmpty())
	})

	It("names a key that cannot be used, and is refused with a selector that cannot", func() {
		ns.setPolicy(`signers: [{name: typo, ssh: ssh-ed25519 AAAAC3}]`)
		ns.awaitPolicy(HaveField("Status.Conditions", ContainElement(HaveField("Message", ContainSubstring(`signer "typo"`)))))
		Expect(k8s.Create(ctx, &v1alpha1.AgentPluginPolicy{ObjectMeta: metav1.ObjectMeta{Name: "typo"}, Spec: v1alpha1.AgentPluginPolicySpec{
			NamespaceSelector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "in", Values: []string{"b"}}}},
		}})).To(MatchError(ContainSubstring("an operator must be")))
	})
})
