package webhook

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/test/must"
	"github.com/plugdock/plugdock/test/pkitest"
	"github.com/plugdock/plugdock/test/tools"
)

// A real API server calls the webhook, applies its patch, and holds the result against Pod Security.
var apiServer *rest.Config

// chartConfiguration is the MutatingWebhookConfiguration as the chart has it.
var chartConfiguration = sync.OnceValue(func() (configuration admissionv1.MutatingWebhookConfiguration) {
	rendered := must.Get(exec.Command("../../hack/tool", "helm", "template", "../../charts/plugdock", "--show-only=templates/webhook.yaml").Output())
	for document := range strings.SplitSeq(string(rendered), "\n---\n") {
		if strings.Contains(document, "kind: MutatingWebhookConfiguration") {
			must.Do(yaml.UnmarshalStrict([]byte(document), &configuration))
		}
	}
	return configuration
})

func TestMain(m *testing.M) {
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	log.SetLogger(logr.Discard())
	environment := &envtest.Environment{
		CRDDirectoryPaths:        []string{"../../config/crd/bases"},
		BinaryAssetsDirectory:    must.Get(tools.Dir("kube-apiserver")),
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
	}
	// The pinned etcd is too old for streamed lists.
	environment.ControlPlane.GetAPIServer().Configure().Set("feature-gates", "WatchList=false")
	err := v1alpha1.AddToScheme(scheme.Scheme)
	if err == nil {
		apiServer, err = environment.Start()
	}
	defer func() { _ = environment.Stop() }()
	if err != nil {
		panic(err)
	}
	m.Run()
}

// installation is a webhook that sees one namespace.
type installation struct {
	*WithT
	client.Client

	t           *testing.T
	namespace   string
	authority   *pki.Authority
	certificate *Certificate
	server      *httptest.Server
	warnings    []string
}

func (i *installation) HandleWarningHeader(_ int, _, text string) {
	i.warnings = append(i.warnings, text)
}

func install(t *testing.T, level string) *installation {
	i := &installation{WithT: NewWithT(t), t: t, authority: pkitest.New().Authority}
	config := rest.CopyConfig(apiServer)
	config.WarningHandler = i
	i.Client = must.Get(client.New(config, client.Options{}))
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": level},
	}}
	i.Expect(i.Create(t.Context(), namespace)).To(Succeed())
	i.namespace = namespace.Name
	i.certificate = i.replica()

	i.server = httptest.NewUnstartedServer(Webhook{Cluster: i.Client, Options: Options{
		Image: "plugdock:1", ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}},
	}}.Routes(i.certificate))
	i.server.Config.SetKeepAlivesEnabled(false)
	i.server.Listener = tls.NewListener(i.server.Listener, &tls.Config{GetCertificate: i.certificate.Get})
	i.server.Start()
	t.Cleanup(i.server.Close)

	for _, object := range []client.Object{
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: "webhook"}},
		&v1alpha1.AgentCatalog{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: "default"}},
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: "webhook"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
		},
		i.configuration(),
	} {
		i.Expect(i.Create(t.Context(), object)).To(Succeed())
	}
	i.renew(time.Now())
	i.syncUntilReady(i.certificate)
	i.Eventually(i.admitting).Should(Succeed())
	return i
}

func (i *installation) configuration() *admissionv1.MutatingWebhookConfiguration {
	configuration := new(chartConfiguration()).DeepCopy()
	configuration.Name = i.namespace
	for at := range configuration.Webhooks {
		entry := &configuration.Webhooks[at]
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: i.namespace}}
		service := entry.ClientConfig.Service
		service.Namespace, service.Name, service.Port = i.namespace, "webhook", new(int32(i.server.Listener.Addr().(*net.TCPAddr).Port))
	}
	return configuration
}

func (i *installation) editConfiguration(change func(entries []admissionv1.MutatingWebhook)) {
	var configuration admissionv1.MutatingWebhookConfiguration
	must.Do(i.Get(i.t.Context(), client.ObjectKey{Name: i.namespace}, &configuration))
	change(configuration.Webhooks)
	must.Do(i.Update(i.t.Context(), &configuration))
}

func (i *installation) replica() *Certificate {
	return &Certificate{
		Client: i.Client, Secret: client.ObjectKey{Namespace: i.namespace, Name: "webhook"}, Configuration: i.namespace,
	}
}

// renew is the manager's part.
func (i *installation) renew(now time.Time) bool {
	var secret corev1.Secret
	i.Expect(i.Get(i.t.Context(), i.certificate.Secret, &secret)).To(Succeed())
	renewed := must.Get(RenewCertificate(&secret, i.authority, pki.Identity{Role: pki.Webhook, Host: "webhook." + i.namespace + ".svc"}, now))
	i.Expect(i.Update(i.t.Context(), &secret)).To(Succeed())
	return renewed
}

func (i *installation) syncUntilReady(c *Certificate) {
	i.t.Helper()
	i.Eventually(c.sync).WithArguments(i.t.Context()).Should(BeTrue())
}

// admit returns the pod as the API server would store it.
func (i *installation) admit(pod *corev1.Pod) (*corev1.Pod, error) {
	pod.Namespace, i.warnings = i.namespace, nil
	return pod, i.Create(i.t.Context(), pod, client.DryRunAll)
}

func (i *installation) admitting() error {
	pod, err := i.admit(agentPod())
	if err == nil && len(pod.Spec.InitContainers) == 0 {
		return errors.New("the API server has not called the webhook")
	}
	return err
}

func restricted(name string) corev1.Container {
	return corev1.Container{Name: name, Image: "agent:1", SecurityContext: &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}}
}

// agentPod names its ServiceAccount, as the admission plugin that envtest turns off would.
func agentPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "agent-", Labels: map[string]string{v1alpha1.LabelCatalog: "default"}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{ServiceAccountName: "default", Containers: []corev1.Container{restricted("agent")}},
	}
}
