package plugin

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/revision"
	"github.com/plugdock/plugdock/internal/workload"
)

func TestAnInstanceThatFailsAfterAnUpdateNamesIt(t *testing.T) {
	g, r := NewWithT(t), &reconciliation{key: types.NamespacedName{Namespace: "team", Name: "notes"}}
	of := &loaded{
		entry: v1alpha1.Revision{Name: "r2"}, lost: true, resource: &v1alpha1.AgentPlugin{}, agent: workload.NewAgent("notes", "ada"),
		record: revision.Record{Packages: "new", Servers: []pluginspec.Server{{Name: "memory", Type: pluginspec.Stdio}}},
	}
	of.resource.Spec.Runtime.Scope = v1alpha1.ScopePerAgent
	message := func(lastServedWith string) string {
		in := &instance{claim: &corev1.PersistentVolumeClaim{}}
		in.claim.Annotations = map[string]string{annotationPackages: lastServedWith}
		in.observed.servers = map[string]*health.Server{"memory": {Reason: "Exited", Message: "unknown format"}}
		r.reportInstance(in, of)
		g.Expect(in.status.State).To(Equal(v1alpha1.InstanceFailed))
		return in.status.Message
	}
	g.Expect(message("new")).To(Equal(`Server "memory": unknown format`))
	g.Expect(message("old")).To(And(ContainSubstring("update to revision r2"), ContainSubstring("plugdock -n team rollback notes"), HaveSuffix("unknown format")))
}
