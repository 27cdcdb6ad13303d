package main

import (
	"fmt"
	"testing"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/test/must"
)

// BenchmarkPageRefresh reads 1,000 plugins from a real API server as the page does, which then rests three times as long.
func BenchmarkPageRefresh(b *testing.B) {
	k8s, kubeconfig := apiServer(b)
	for i := range 1000 {
		plugin := &v1alpha1.AgentPlugin{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("plugin-", i)}}
		plugin.Spec.Source.Git = &v1alpha1.GitSource{URL: "https://git.example.com/plugins.git"}
		must.Do(k8s.Create(b.Context(), plugin))
		for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionSourceReady, v1alpha1.ConditionUpToDate, v1alpha1.ConditionPublished} {
			plugin.Status.Conditions = append(plugin.Status.Conditions,
				metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reasons.Succeeded, LastTransitionTime: metav1.Now()})
		}
		must.Do(k8s.Status().Update(b.Context(), plugin))
	}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := kube.BindFlags(set)
	must.Do(set.Set("kubeconfig", kubeconfig))
	collector := &inventory.Collector{Cluster: must.Get(flags.Connect())}
	b.Run("by a list", func(b *testing.B) {
		for b.Loop() {
			must.Get(collector.Cluster.Plugins(b.Context()))
		}
	})
	b.Run("by the watch", func(b *testing.B) {
		must.Get(collector.Collect(b.Context()))
		for b.Loop() {
			must.Get(collector.Collect(b.Context()))
		}
	})
}
