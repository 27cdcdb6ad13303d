package webhook

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/pkitest"
)

func served(c *Certificate) []byte { return must.Get(c.Get(nil)).Leaf.Raw }

func TestRenewalRefusesNoPod(t *testing.T) {
	i := install(t, "restricted")
	other := i.replica()
	i.Expect(other.Get(nil)).Error().To(HaveOccurred(), "a new replica is not ready")
	i.syncUntilReady(other)
	old := served(i.certificate)
	i.Expect(served(other)).To(Equal(old))

	i.Expect(i.renew(time.Now())).To(BeFalse(), "a good certificate stays")

	// The new certificate is of another CA, as after an upgrade or the loss of the CA.
	i.authority = pkitest.New().Authority
	i.Expect(i.renew(time.Now())).To(BeTrue())
	i.Expect(other.sync(t.Context())).To(BeFalse())
	i.syncUntilReady(other)
	i.Expect(served(other)).NotTo(Equal(old))
	i.Consistently(i.admitting, time.Second).Should(Succeed(), "this replica still presents the old certificate")

	i.syncUntilReady(i.certificate)
	i.Expect(served(i.certificate)).To(Equal(served(other)))
	i.Eventually(i.admitting).Should(Succeed())
}

func TestLostTrustAndDamagedSecretAreRepaired(t *testing.T) {
	i := install(t, "restricted")
	i.editConfiguration(func(entries []admissionv1.MutatingWebhook) {
		entries[0].ClientConfig.CABundle, entries[1].ClientConfig.CABundle = nil, nil
	})
	i.Eventually(i.admitting).Should(MatchError(ContainSubstring("certificate")))

	var secret corev1.Secret
	i.Expect(i.Get(t.Context(), i.certificate.Secret, &secret)).To(Succeed())
	secret.Data[corev1.TLSCertKey] = []byte("damaged")
	i.Expect(i.Update(t.Context(), &secret)).To(Succeed())
	i.Expect(i.certificate.sync(t.Context())).Error().To(MatchError(ContainSubstring("waiting for the manager")))
	i.Expect(i.renew(time.Now())).To(BeTrue())
	i.syncUntilReady(i.certificate)
	i.Eventually(i.admitting).Should(Succeed())
}
