package connect

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/workload"
)

func TestTargets(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ParseTarget("tools")).To(Equal(Target{Name: "tools"}))
	g.Expect(ParseTarget("platform/company")).To(Equal(Target{Namespace: "platform", Name: "company"}))
	for _, text := range []string{"https://example.com/team", "https://example.com/team/", "https://example.com/team/mcp"} {
		g.Expect(ParseTarget(text)).To(HaveField("URL.String()", "https://example.com/team"))
	}
	for _, text := range []string{"", "/a", "a/", "a/b/c", "https://", "https://me:secret@example.com", "https://example.com?a", "http://example.com", "ftp://localhost"} {
		g.Expect(ParseTarget(text)).Error().To(MatchError(Not(ContainSubstring("secret"))), text)
	}
}

func TestTokenFollowsARecreatedCatalog(t *testing.T) {
	routes := func(token string) *corev1.Secret {
		secret := &corev1.Secret{Data: map[string][]byte{workload.KeyAdminToken: []byte(token)}}
		secret.Namespace, secret.Name = "platform", workload.RoutesName("default")
		return secret
	}
	cluster := &kube.Cluster{WithWatch: fake.NewClientBuilder().WithObjects(routes("first")).Build(), Namespace: "platform"}
	synctest.Test(t, func(t *testing.T) {
		g, ctx := NewWithT(t), t.Context()
		catalog, err := ThroughCluster(ctx, cluster, "default")
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(cluster.Delete(ctx, routes(""))).To(Succeed())
		g.Expect(catalog.Token(ctx)).To(Equal("first"))
		time.Sleep(tokenReuse)
		g.Expect(catalog.Token(ctx)).Error().To(MatchError(ContainSubstring(`no catalog "default"`)))
		g.Expect(cluster.Create(ctx, routes("second"))).To(Succeed())
		g.Expect(catalog.Token(ctx)).To(Equal("second"))
	})
}

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{"a/b", "https://example.com/mcp", "http://[::1]:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err == nil && ((target.URL == nil) == (target.Name == "") || target.URL != nil && target.URL.Scheme != "https" && !isLoopback(target.URL)) {
			t.Errorf("%q gave %+v", text, target)
		}
	})
}
