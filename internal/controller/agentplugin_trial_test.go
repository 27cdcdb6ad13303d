package controller_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/controller"
)

var _ = Describe("A trial of new settings", func() {
	// No server runs here, so the spec writes the trial into status itself.
	It("that is cut short never lets the old ones pass for up to date", func() {
		ns := newNamespace()
		plugin := ns.install("notes", pluginFiles("notes").withServers(stdioServer))
		old := plugin.await(serving(plugin.head()), HaveField("Status.Workload", Not(BeEmpty()))).Status.Workload
		var stored *v1alpha1.AgentPlugin
		// A conflict means that a reconcile has come between the two writes.
		Eventually(func() error {
			stored = plugin.await()
			entry := stored.Status.Serving()
			stored.Status.Update = &v1alpha1.UpdateStatus{Revision: entry.Name, Record: entry.Record, Phase: v1alpha1.UpdateTrial, Since: metav1.Now(), Attempt: "earlier"}
			if err := k8s.Status().Update(ctx, stored); err != nil {
				return err
			}
			stored.Spec.Servers = []v1alpha1.ServerSettings{{Name: "memory"}}
			stored.Spec.Servers[0].Env = []corev1.EnvVar{{Name: "MODE", Value: "new"}}
			return k8s.Update(ctx, stored)
		}).Should(Succeed())
		writes := must(must(client.NewWithWatch(manager.config, client.Options{Scheme: controller.Scheme()})).Watch(ctx, &v1alpha1.AgentPluginList{},
			&client.ListOptions{Namespace: string(ns), Raw: &metav1.ListOptions{ResourceVersion: stored.ResourceVersion}}))
		defer writes.Stop()

		for {
			var event watch.Event
			Eventually(writes.ResultChan()).Should(Receive(&event))
			written := event.Object.(*v1alpha1.AgentPlugin)
			if written.Status.Workload != old {
				break
			}
			if written.Status.ObservedGeneration == written.Generation {
				Expect(written.Status.Conditions).NotTo(ContainElement(And(HaveField("Type", v1alpha1.ConditionUpToDate), HaveField("Status", metav1.ConditionTrue))))
			}
		}
	})
})
