package workload

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

// Agent is whom an instance of a plugin runs for, under the scope PerAgent. The zero value stands for the plugin's own pod.
type Agent struct {
	// Instance names its Deployment and its Secret.
	Instance string
	Caller   string
}

// NewAgent names a caller's instance. Its PVC is found by that name, so the result for a given input must never change.
func NewAgent(plugin, caller string) Agent {
	// The hash alone keeps instances apart. The rest is for whoever reads a list of pods.
	short := func(text string) string {
		text = unfitForName.ReplaceAllString(strings.ToLower(text), "-")
		return strings.Trim(text[:min(len(text), 20)], "-")
	}
	who := strings.TrimPrefix(caller[strings.LastIndexByte(caller, '#')+1:], "system:")
	if strings.HasPrefix(who, "serviceaccount:") {
		who = who[strings.LastIndexByte(who, ':')+1:]
	}
	name := strings.Trim(short(plugin)+"-"+short(who), "-")
	return Agent{Instance: Name(name, "-"+Hash([]string{plugin, caller})[:12]), Caller: caller}
}

// MaxInstances is how many agents may have an instance of a plugin.
func MaxInstances(runtime v1alpha1.Runtime) int {
	return int(ptr.Deref(runtime.MaxInstances, v1alpha1.DefaultMaxInstances))
}

// AgentOf returns whom one of a plugin's objects is for.
func AgentOf(object metav1.Object) Agent {
	if instance := object.GetLabels()[v1alpha1.LabelInstance]; instance != "" {
		return Agent{Instance: instance, Caller: object.GetAnnotations()[v1alpha1.AnnotationCaller]}
	}
	return Agent{}
}

// ClaimName names the agent's PVC.
func (a Agent) ClaimName() string { return a.Instance + "-data" }

// mark also takes out what spec.podTemplate may have put in its place.
func (a Agent) mark(meta *metav1.ObjectMeta) {
	delete(meta.Labels, v1alpha1.LabelInstance)
	if a.Instance != "" {
		meta.Labels[v1alpha1.LabelInstance], meta.Annotations[v1alpha1.AnnotationCaller] = a.Instance, a.Caller
	}
}

func (a Agent) objectMeta(resource *v1alpha1.AgentPlugin, name string) metav1.ObjectMeta {
	meta := objectMeta(v1alpha1.ComponentPlugin, resource, name)
	a.mark(&meta)
	return meta
}
