package controller_test

import (
	"crypto/tls"
	"crypto/x509"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/controller"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/internal/workload"
)

var _ = Describe("Certificates", func() {
	const system = namespace("plugdock-system")
	var ns namespace
	BeforeEach(func() { ns = newNamespace() })

	roots := func() string { return string(await[corev1.Secret](system, "manager-ca").Data[pki.KeyCA]) }
	// expectCertified waits for a Secret to hold a certificate that the CA, as it is now, takes for a host's.
	expectCertified := func(in namespace, name, service string) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			secret, err := get[corev1.Secret](in, name)()
			g.Expect(err).NotTo(HaveOccurred())
			pair, err := tls.X509KeyPair(secret.Data[pki.KeyCertificate], secret.Data[pki.KeyPrivateKey])
			g.Expect(err).NotTo(HaveOccurred())
			pool := x509.NewCertPool()
			pool.AppendCertsFromPEM([]byte(roots()))
			g.Expect(pair.Leaf.Verify(x509.VerifyOptions{Roots: pool, DNSName: service + "." + string(in) + ".svc", CurrentTime: manager.now()})).NotTo(BeEmpty())
			if in != system {
				g.Expect(string(secret.Data[pki.KeyCA])).To(Equal(roots()))
			}
		}).Should(Succeed())
	}
	expectTrusted := func() {
		GinkgoHelper()
		await[corev1.ConfigMap](ns, workload.TrustName, HaveField("Data", Equal(map[string]string{pki.KeyCA: roots()})))
	}
	expectAllCertified := func() {
		GinkgoHelper()
		expectCertified(ns, "notes-plugin", "notes-plugin")
		expectCertified(ns, "default-catalog-routes", "default-catalog")
		expectTrusted()
	}
	install := func() installed {
		return ns.install("notes", pluginFiles("notes").withServers(stdioServer))
	}
	routes := func() (config.Config, error) {
		return config.Decode(await[corev1.Secret](ns, "default-catalog-routes").Data[config.SecretKey])
	}
	// haveRoute matches the plugin's route once it has the bridge's token, and so is built from its Secret.
	haveRoute := func(withTLS bool) OmegaMatcher {
		return HaveField("Plugins", ConsistOf(HaveField("Servers", ConsistOf(And(HaveField("TLS", withTLS), HaveField("BridgeToken", Not(BeEmpty())))))))
	}
	barePod := func(name string, labels, annotations map[string]string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: ns.meta(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "image:1"}}}}
		pod.Labels, pod.Annotations = labels, annotations
		edit("", string(ns), func(n *corev1.Namespace) { n.Labels = nil })
		Expect(k8s.Create(ctx, pod)).To(Succeed())
		return pod
	}

	It("are there before the first pod, and cost no write at rest", func() {
		plugin := install()
		await[appsv1.Deployment](ns, "notes-plugin")
		Expect(must(get[corev1.Secret](ns, "notes-plugin")()).Data).To(And(HaveKey(pki.KeyCertificate), HaveKeyWithValue(pki.KeyRequireTLS, BeEquivalentTo("true"))))
		expectAllCertified()
		Eventually(routes).Should(haveRoute(true))
		Expect(await[corev1.Secret](ns, "default-catalog").Data).NotTo(HaveKey(pki.KeyPrivateKey), "agents mount this one")
		manager.expectQuietRestart(plugin)
	})

	It("heal after a long outage and after the loss of the CA, with no new pod", func() {
		Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: system.meta("webhook")})).To(Succeed())
		manager.restartWith(func(o *controller.Options) { o.Workload.Manager.Webhook = "webhook" })
		// A manager that stops before it has written a first status starts the plugin afresh.
		install().await(HaveField("Status.Workload", Not(BeEmpty())))
		expectAllCertified()
		expectCertified(system, "webhook", "webhook")
		templates := func() []corev1.PodTemplateSpec {
			return []corev1.PodTemplateSpec{await[appsv1.Deployment](ns, "notes-plugin").Spec.Template, await[appsv1.Deployment](ns, "default-catalog").Spec.Template}
		}
		before := templates()

		manager.stop()
		manager.ahead.Store(int64(2 * pki.Lifetime))
		DeferCleanup(func() { manager.ahead.Store(0) })
		manager.start()
		expectAllCertified()
		expectCertified(system, "webhook", "webhook")

		manager.ahead.Store(0)
		lost := roots()
		Expect(k8s.Delete(ctx, &corev1.Secret{ObjectMeta: system.meta("manager-ca")})).To(Succeed())
		Expect(roots()).NotTo(Equal(lost))
		expectAllCertified()
		expectCertified(system, "webhook", "webhook")
		Expect(templates()).To(Equal(before))
	})

	It("are trusted in a namespace that has only a labelled pod", func() {
		pod := barePod("agent", map[string]string{v1alpha1.LabelCatalog: "default"}, nil)
		expectTrusted()
		edit(ns, workload.TrustName, func(c *corev1.ConfigMap) { c.Data[pki.KeyCA] = "damaged" })
		expectTrusted()

		Expect(k8s.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
		Eventually(func(g Gomega) {
			g.Expect(client.IgnoreNotFound(k8s.Delete(ctx, &corev1.ConfigMap{ObjectMeta: ns.meta(workload.TrustName)}))).To(Succeed())
			g.Consistently(exists[corev1.ConfigMap](ns, workload.TrustName), "500ms").Should(BeFalse())
		}).Should(Succeed())
	})

	It("are for a Secret's own namespace, whatever its owner is called", func() {
		secret := &corev1.Secret{ObjectMeta: ns.meta("default-catalog.other.svc.x-catalog-routes"), Data: map[string][]byte{pki.KeyCertificate: []byte("x")}}
		secret.Labels, secret.Annotations = workload.Labels(v1alpha1.ComponentGateway, "x"), map[string]string{v1alpha1.AnnotationOwner: "default-catalog.other.svc.x"}
		Expect(k8s.Create(ctx, secret)).To(Succeed())
		var issued pki.Credentials
		Expect(issued.Set(pki.BundleFrom(await[corev1.Secret](ns, secret.Name, HaveField("Data", HaveKey(pki.KeyPrivateKey))).Data))).To(Succeed())
		Expect(issued.Identity().Namespace()).To(BeEquivalentTo(ns))
	})

	DescribeTable("replace plain HTTP to a bridge once the last released pod has gone, and for good",
		func(component, owner string) {
			released := func() *corev1.Pod {
				return barePod("released", workload.Labels(component, owner), map[string]string{v1alpha1.AnnotationOwner: owner})
			}
			pod := released()
			Expect(k8s.Create(ctx, &v1alpha1.AgentCatalog{ObjectMeta: ns.meta("default")})).To(Succeed())
			await[appsv1.Deployment](ns, "default-catalog")
			plugin := install()
			Eventually(routes).Should(haveRoute(false))
			Expect(await[corev1.Secret](ns, "notes-plugin").Data).To(HaveKeyWithValue(pki.KeyRequireTLS, BeEquivalentTo("false")))

			Expect(k8s.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
			Eventually(routes).Should(haveRoute(true))
			Expect(must(routes()).Plugins[0].Servers[0].URL).To(HavePrefix("http://"))

			released()
			plugin.reconcile()
			Consistently(routes).Should(haveRoute(true))
		},
		Entry("the plugin's", v1alpha1.ComponentPlugin, "notes"),
		Entry("a gateway's", v1alpha1.ComponentGateway, "default"),
	)

	It("are required by the chart's default, unless a catalog says otherwise", func() {
		manager.restartWith(func(o *controller.Options) { o.Workload.Gateway.RequireTLS = true })
		install()
		Eventually(routes).Should(And(HaveField("RequireTLS", true), HaveField("Endpoint", HavePrefix("https://"))))
		edit(ns, "default", func(c *v1alpha1.AgentCatalog) { c.Spec.Gateway.RequireTLS = new(false) })
		Eventually(routes).Should(And(HaveField("RequireTLS", false), HaveField("Endpoint", HavePrefix("http://"))))
	})
})
