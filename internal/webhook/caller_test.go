package webhook

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	. "github.com/onsi/gomega"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/test/must"
)

// review hands the webhook a pod without the API server.
func (i *installation) review(path string, pod *corev1.Pod) *httptest.ResponseRecorder {
	review := reviewv1.AdmissionReview{Request: &reviewv1.AdmissionRequest{Namespace: i.namespace, Object: runtime.RawExtension{Raw: must.Get(json.Marshal(pod))}}}
	request, response := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(must.Get(json.Marshal(review)))), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	i.server.Config.Handler.ServeHTTP(response, request)
	return response
}

func TestOnlyTheAPIServerLearnsAnythingOfTheCluster(t *testing.T) {
	i := install(t, "restricted")
	i.publish("files", "s", v1alpha1.ScopeAgentPod)
	secret := *i.certificate.secretPath.Load()
	i.Expect(i.review(secret, podWithWorkspace("files"))).To(HaveHTTPBody(ContainSubstring(`"allowed":true`)))
	i.Expect(i.review(secret+"a", podWithWorkspace("files"))).To(HaveHTTPStatus(http.StatusNotFound))
	i.Expect(i.review(openPath, podWithWorkspace("files"))).To(HaveHTTPBody(And(
		ContainSubstring(`"allowed":false`), BeEquivalentTo(i.review(openPath, podWithWorkspace("absent")).Body.String()))))
	lost := agentPod()
	lost.Labels[v1alpha1.LabelCatalog] = "absent"
	i.Expect(i.review(secret, lost)).To(HaveHTTPBody(ContainSubstring("has no AgentCatalog")))
	i.Expect(i.review(openPath, lost)).To(HaveHTTPBody(And(ContainSubstring(`"allowed":true`), Not(ContainSubstring("warnings")))))

	// As in an upgrade, before a replica has filled in the path.
	local := func() error { _, err := i.admit(podWithWorkspace("files")); return err }
	i.editConfiguration(func(entries []admissionv1.MutatingWebhook) { entries[0].ClientConfig.Service.Path = nil })
	i.Eventually(local).Should(MatchError(ContainSubstring("create the pod again")))
	i.Expect(i.admitting()).To(Succeed())
	i.syncUntilReady(i.certificate)
	i.Eventually(local).Should(Succeed())
	i.Expect(i.review(secret, agentPod())).To(HaveHTTPStatus(http.StatusNotFound))

	i.server.Close()
	i.Expect(i.admitting()).To(MatchError(And(
		ContainSubstring(`failed calling webhook "agents.plugdock.dev"`), Not(ContainSubstring(path.Base(*i.certificate.secretPath.Load()))))))
}
