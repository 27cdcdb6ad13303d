package controller_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/oauth"
	"github.com/plugdock/plugdock/internal/workload"
	"github.com/plugdock/plugdock/test/authtest"
)

func remotePlugin(url string) files {
	return pluginFiles("p").withServers(fmt.Sprintf(`"api": {"type": "streamable-http", "url": %q}`, url))
}

func specFrom(text string) func(*v1alpha1.AgentPlugin) {
	return func(plugin *v1alpha1.AgentPlugin) {
		plugin.Spec.Servers, plugin.Spec.Egress = nil, v1alpha1.Egress{}
		Expect(yaml.UnmarshalStrict([]byte(text), &plugin.Spec)).To(Succeed())
	}
}

// route reads the route of the default catalog's only server.
func (ns namespace) route() (config.Route, error) {
	routes, err := ns.routes("default")()
	if len(routes.Plugins) == 0 || len(routes.Plugins[0].Servers) == 0 {
		return config.Route{}, fmt.Errorf("no route yet (%w)", err)
	}
	return routes.Plugins[0].Servers[0], nil
}

func haveFault(reason, message string) OmegaMatcher {
	return And(HaveField("Credentials", BeZero()),
		HaveField("Fault", And(Not(BeNil()), HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))))
}

var _ = Describe("A remote server's route", func() {
	It("follows its Secrets, and loses them when the plugin moves the server", func() {
		ns := newNamespace()
		plugin := ns.install("p", remotePlugin("https://API.example.test:443/mcp?v=1"), specFrom(`
servers:
- name: api
  auth:
    origin: https://api.example.test/
    headersSecretRef: {name: key}
    clientCredentials: {tokenURL: "https://auth.example.test/token", secretRef: {name: client}, scopes: [a, b]}`))
		Eventually(ns.route).Should(haveFault("SecretNotFound", "headersSecretRef"))
		Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: ns.meta("key"), StringData: map[string]string{"X-Key": "two\nlines"}})).To(Succeed())
		Eventually(ns.route).Should(haveFault("InvalidCredentials", `"X-Key"`))
		edit(ns, "key", func(secret *corev1.Secret) { secret.Data["X-Key"] = []byte("\ufeffhush\r\n") })
		Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: ns.meta("client"), StringData: map[string]string{"client-id": "id"}})).To(Succeed())
		Eventually(ns.route).Should(haveFault("InvalidCredentials", "client-secret"))
		edit(ns, "client", func(secret *corev1.Secret) { secret.Data["client-secret"] = []byte("hush\n") })

		Eventually(ns.route).Should(HaveField("Credentials", config.Credentials{
			Origin: "https://api.example.test", Headers: map[string]string{"x-key": "hush"},
			Client: config.OAuthClient{
				TokenURL: "https://auth.example.test/token", ID: "id", Secret: "hush", Scope: "a b", Resource: "https://api.example.test/mcp",
			},
		}))
		Expect(ns.route()).To(HaveField("Egress", config.Egress{Internet: true, Named: []string{"auth.example.test:443"}}))
		Expect(ns.catalogJSON()).NotTo(ContainSubstring("hush"))

		plugin.Commit(remotePlugin("https://api.example.test:8443/mcp"))
		plugin.reconcile()
		Eventually(ns.route).Should(haveFault("OriginMismatch", "the server is at https://api.example.test:8443"))
	})

	It("has each agent's own credentials, and none for all", func() {
		ns := newNamespace()
		for _, name := range []string{"shared", "ada"} {
			Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: ns.meta(name), StringData: map[string]string{"X-Key": "key-" + name}})).To(Succeed())
		}
		ns.install("p", remotePlugin("https://api.example.test/mcp"), specFrom(`
runtime: {scope: PerAgent}
servers:
- name: api
  auth: {origin: "https://api.example.test", headersSecretRef: {name: shared}}
  agentCredentials: [{name: ada, secretRef: {name: ada}}, {kind: User, name: bob, secretRef: {name: bob}}]`))
		withKey := func(key string) OmegaMatcher {
			return HaveField("Route.Credentials", config.Credentials{Origin: "https://api.example.test", Headers: map[string]string{"x-key": key}})
		}
		ada := And(HaveField("Caller", fmt.Sprintf("system:serviceaccount:%s:ada", ns)), withKey("key-ada"))
		Eventually(ns.route).Should(And(haveFault("NoCredentials", ""),
			HaveField("AgentCredentials", ConsistOf(ada, HaveField("Route", haveFault("SecretNotFound", `"bob"`))))))
		Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: ns.meta("bob"), StringData: map[string]string{"X-Key": "key-bob"}})).To(Succeed())
		Eventually(ns.route).Should(HaveField("AgentCredentials", ConsistOf(ada, And(HaveField("Caller", "bob"), withKey("key-bob")))))
	})

	It("carries what the AgentPlugin grants", func() {
		ns := newNamespace()
		service := &corev1.Service{ObjectMeta: ns.meta("api"), Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": "api"},
			Ports:    []corev1.ServicePort{{Name: "a", Port: 443, TargetPort: intstr.FromInt32(8443)}, {Name: "b", Port: 9090}},
		}}
		Expect(k8s.Create(ctx, service)).To(Succeed())
		plugin := ns.install("p", remotePlugin(fmt.Sprintf("https://api.%s.svc/mcp", ns)), specFrom(`servers: [{name: api, url: "http://Inside:8080/mcp"}]`))
		Eventually(ns.route).Should(And(HaveField("URL", "http://Inside:8080/mcp"),
			HaveField("Egress", config.Egress{Internet: true, Named: []string{"inside:8080"}})))

		plugin.edit(specFrom(`
servers: [{name: api, url: "http://inside:8080/mcp"}]
egress:
  policy: None
  rules:
  - {to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}], ports: [{port: 80, endPort: 90}, {port: 53, protocol: UDP}]}
  - {ports: [{port: 53, protocol: UDP}]}
  - {to: [{podSelector: {matchLabels: {app: other}}}]}
  - {to: [{namespaceSelector: {matchExpressions: [{key: secure, operator: DoesNotExist}]}}]}
  - {to: [{podSelector: {matchLabels: {app: api}}}], ports: [{port: 8443}]}`))
		Eventually(ns.route).Should(HaveField("Egress", config.Egress{Grants: []config.Grant{
			{
				CIDR: netip.MustParsePrefix("10.0.0.0/8"), Except: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")},
				Ports: []config.PortRange{{First: 80, Last: 90}},
			},
			{CIDR: netip.MustParsePrefix(service.Spec.ClusterIP + "/32"), Ports: []config.PortRange{{First: 443, Last: 443}}},
		}}))
	})

	It("follows its Secret while the plugin's files are lost", func() {
		ns := newNamespace()
		Expect(k8s.Create(ctx, &corev1.Secret{ObjectMeta: ns.meta("key"), StringData: map[string]string{"K": "old"}})).To(Succeed())
		plugin := ns.install("p", remotePlugin("https://api.example.test/mcp"),
			specFrom(`servers: [{name: api, auth: {origin: "https://api.example.test", headersSecretRef: {name: key}}}]`))
		Eventually(ns.route).Should(HaveField("Credentials.Headers", HaveKeyWithValue("k", "old")))

		manager.stop()
		plugin.edit(func(plugin *v1alpha1.AgentPlugin) { plugin.Spec.Source.Git.URL += "-gone" })
		Expect(os.RemoveAll(manager.storeDir)).To(Succeed())
		manager.start()
		edit(ns, "key", func(secret *corev1.Secret) { secret.Data["K"] = []byte("new") })
		Eventually(ns.route).Should(HaveField("Credentials.Headers", HaveKeyWithValue("k", "new")))
	})

	It("warns of settings for the other kind of server, and no longer of a URL that is replaced", func() {
		plugin := newNamespace().install("p", remotePlugin("http://localhost:1/mcp"))
		plugin.await(HaveField("Status.Diagnostics", ConsistOf(HaveField("Code", "LoopbackURL"))))
		plugin.edit(specFrom(`servers: [{name: api, url: "http://inside/mcp", env: [{name: KEY, value: x}]}]`))
		plugin.await(HaveField("Status.Diagnostics", ConsistOf(HaveField("Code", "SettingIgnored"))))
	})

	It("gets a login that stays fresh across rotations, outages and restarts", func() {
		var refuseLogins atomic.Bool
		var loginsRefused atomic.Int32
		usual := manager.config
		manager.config = rest.CopyConfig(usual)
		DeferCleanup(func() { manager.config = usual })
		manager.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(request *http.Request) (*http.Response, error) {
				if request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "-login") && refuseLogins.Load() {
					loginsRefused.Add(1)
					return nil, errors.New("the API server is unavailable")
				}
				return next.RoundTrip(request)
			})
		})
		provider := authtest.New(GinkgoTB(), 2*time.Second)
		server := httptest.NewServer(provider.Protect(http.NotFoundHandler()))
		DeferCleanup(server.Close)
		ns := newNamespace()
		plugin := ns.install("p", remotePlugin(server.URL+"/mcp"), func(plugin *v1alpha1.AgentPlugin) {
			plugin.Spec.Egress.Rules = []networkingv1.NetworkPolicyEgressRule{{
				To: []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: "127.0.0.1/32"}}},
			}}
		})
		Eventually(ns.route).Should(HaveField("Name", "api"))
		grant := must(oauth.Authorize(ctx, oauth.Options{Route: must(ns.route()), Visit: func(page string) {
			Expect(authtest.Browse(nil, page)).To(Succeed())
		}}))
		secret := workload.LoginSecret(plugin.await(), "api", grant)
		Expect(k8s.Create(ctx, secret)).To(Succeed())
		stored := func() (oauth.Grant, error) {
			return oauth.Decode(await[corev1.Secret](ns, secret.Name).Data[oauth.Key])
		}
		renewed := func() {
			GinkgoHelper()
			before := must(stored())
			Eventually(stored).Should(And(HaveField("RefreshToken", Not(BeElementOf("", before.RefreshToken))), HaveField("Problem", "")))
			Eventually(ns.route).Should(HaveField("Credentials.Login.AccessToken", Not(BeElementOf("", before.AccessToken))))
		}
		renewed()
		manager.restart()
		renewed()

		provider.Down.Store(true)
		Eventually(ns.route).Should(HaveField("Credentials.Login.Problem", ContainSubstring("503")))
		provider.Down.Store(false)
		renewed()

		By("keeping a renewal that the API server does not take at first")
		refuseLogins.Store(true)
		DeferCleanup(func() { refuseLogins.Store(false) })
		Eventually(func() (bool, error) { return provider.Active(ctx, must(stored()).RefreshToken) }).Should(BeFalse())
		Eventually(loginsRefused.Load).Should(BeNumerically(">=", 2))
		refuseLogins.Store(false)
		renewed()
		Expect(fmt.Sprint(must(ns.route()))).NotTo(ContainSubstring(must(stored()).RefreshToken))

		By("renewing with the egress that a policy has allowed, and with no other")
		const allowed, wider = `{to: [{ipBlock: {cidr: 127.0.0.1/32}}]}`, `{to: [{ipBlock: {cidr: 127.0.0.0/24}}]}`
		setRules := func(rules string) { plugin.edit(specFrom(`egress: {rules: [` + rules + `]}`)) }
		ns.setPolicy(`egress: {policy: Internet, rules: [%s]}`, allowed)
		setRules(allowed + ", " + wider)
		plugin.await(violates("still serves"))
		renewed()
		setRules(wider)
		Eventually(stored).Should(HaveField("Problem", Not(BeEmpty())))
		setRules(allowed)
		renewed()

		By("renewing it while a policy has stopped the plugin")
		ns.setPolicy(`limits: {servers: 0}`)
		plugin.await(violates("Stopped"))
		// One renewal may have begun before that.
		for range 2 {
			Eventually(stored).Should(HaveField("RefreshToken", Not(BeElementOf("", must(stored()).RefreshToken))))
		}
		ns.deletePolicy()

		By("giving up on a grant that is revoked")
		Eventually(func() (oauth.Grant, error) {
			if token := must(stored()).RefreshToken; token != "" {
				Expect(provider.Revoke(ctx, token)).To(Succeed())
			}
			return stored()
		}).Should(And(HaveField("RefreshToken", ""), HaveField("Problem", HaveSuffix("invalid_grant"))))

		plugin.Commit(remotePlugin("https://elsewhere.example.test/mcp"))
		plugin.reconcile()
		Eventually(ns.route).Should(haveFault("OriginMismatch", "the login is for "+server.URL))
		Expect(k8s.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}})).To(Succeed())
		Eventually(ns.route).Should(And(HaveField("Fault", BeNil()), HaveField("Credentials", BeZero())))
	})
})
