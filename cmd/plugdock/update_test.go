package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/test/tools"
)

// apiServer starts an API server with Plugdock's kinds and no manager, and returns a client and a kubeconfig file.
func apiServer(t testing.TB) (client.Client, string) {
	t.Helper()
	g := NewWithT(t)
	binaries, err := tools.Dir("kube-apiserver")
	g.Expect(err).NotTo(HaveOccurred())
	environment := &envtest.Environment{
		CRDDirectoryPaths: []string{"../../config/crd/bases"}, BinaryAssetsDirectory: binaries, UseExistingCluster: new(false),
		ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute, CRDInstallOptions: envtest.CRDInstallOptions{MaxTime: time.Minute},
	}
	// The pinned etcd is too old for streamed lists.
	environment.ControlPlane.GetAPIServer().Configure().Set("feature-gates", "WatchList=false")
	config, err := environment.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(environment.Stop()).To(Succeed()) })

	scheme, kubeconfig := runtime.NewScheme(), filepath.Join(t.TempDir(), "kubeconfig")
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	g.Expect(appsv1.AddToScheme(scheme)).To(Succeed())
	k8s, err := client.New(config, client.Options{Scheme: scheme})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.WriteFile(kubeconfig, environment.KubeConfig, 0o600)).To(Succeed())
	return k8s, kubeconfig
}

func TestAHeldRevisionIsShownApprovedAndRolledBack(t *testing.T) {
	g := NewWithT(t)
	k8s, kubeconfig := apiServer(t)
	cli := func(line string) outcome { return plugdock(t, line+" --kubeconfig "+kubeconfig) }
	plugin := &v1alpha1.AgentPlugin{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "notes"}}
	plugin.Spec.Source.Git = &v1alpha1.GitSource{URL: "https://git.example.com/notes.git"}
	g.Expect(k8s.Create(t.Context(), plugin)).To(Succeed())
	updates := func() v1alpha1.Updates {
		var live v1alpha1.AgentPlugin
		g.Expect(k8s.Get(t.Context(), client.ObjectKeyFromObject(plugin), &live)).To(Succeed())
		return live.Spec.Updates
	}

	now := metav1.Now()
	plugin.Status = v1alpha1.AgentPluginStatus{ObservedGeneration: 1, History: []v1alpha1.Revision{
		{Name: "third", State: v1alpha1.RevisionHeld, Reason: reasons.ApprovalRequired, Message: "It waits"},
		{Name: "second", State: v1alpha1.RevisionServing, ServedAt: &now},
		{Name: "first", State: v1alpha1.RevisionSuperseded, ServedAt: &now},
	}}
	for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionUpToDate} {
		plugin.Status.Conditions = append(plugin.Status.Conditions,
			metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reasons.ApprovalRequired, Message: "It waits", LastTransitionTime: now})
	}
	for i := range plugin.Status.History {
		entry := &plugin.Status.History[i]
		entry.Digest, entry.Record, entry.Since, entry.Source, entry.SourceRevision = entry.Name, entry.Name, now, plugin.Spec.Source.Origin(), "main\x1b[2J"
		record, err := json.Marshal(revision.Record{Servers: []pluginspec.Server{{Name: "db"}}}.WithTools("db",
			[]health.Tool{health.NewTool([]byte(`{"name": "read\u001b[2J", "description": "The ` + entry.Name + `"}`))}))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(k8s.Create(t.Context(), &appsv1.ControllerRevision{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: entry.Name}, Data: runtime.RawExtension{Raw: record},
		})).To(Succeed())
	}
	g.Expect(k8s.Status().Update(t.Context(), plugin)).To(Succeed())

	for line, says := range map[string][]string{
		"history notes":            {"third", "ApprovalRequired", "It waits", "Superseded"},
		"list":                     {"update held, serving second"},
		"status notes":             {"held (ApprovalRequired)", "plugdock approve notes third"},
		"diff notes":               {"-description: The second\n+description: The third\n", "Files and skills are not compared", "no AgentCatalog"},
		"diff notes first -o json": {`"to": "first"`},
	} {
		shown := cli(line)
		shown.expect(t, 0, says...)
		g.Expect(shown.stdout).NotTo(ContainSubstring("\x1b"))
	}

	cli("approve notes typo").expect(t, exitFailure, `no revision "typo"`)
	cli("approve notes --timeout 1s").expect(t, exitFailure, "Approved revision third", "has not looked at notes")
	cli("rollback notes --wait=false").expect(t, 0, "--unpin", `pinnedRevision: "second"`)
	cli("rollback notes --wait=false").expect(t, 0, "--unpin", `pinnedRevision: "first"`)
	g.Expect(updates()).To(Equal(v1alpha1.Updates{ApprovedRevision: "third", PinnedRevision: "first"}))
	cli("rollback notes first --unpin").expect(t, exitUsage)
	cli("rollback notes --unpin --wait=false").expect(t, 0)
	g.Expect(updates()).To(Equal(v1alpha1.Updates{ApprovedRevision: "third"}))
}
