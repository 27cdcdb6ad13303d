// Package webhook injects the agent sidecar into pods that carry the label plugdock.dev/catalog, and the
// servers of the plugins of scope AgentPod that such a pod asks for.
// It holds the admission handler, the pure function that makes the patch, and the rotation of the serving certificate.
package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/auth"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

const (
	// lookupTimeout keeps a slow API server from costing a pod more than a warning.
	lookupTimeout = time.Second
	// maxCheckedPlugins bounds what one pod makes the webhook read of a catalog.
	maxCheckedPlugins = 50
)

// Webhook admits pods.
type Webhook struct {
	Options
	// Cluster reads AgentCatalogs, their plugins, NetworkPolicies, and what the manager publishes of local plugins.
	Cluster client.Reader
}

// finder returns what a pod gets, or why it is refused.
type finder func(context.Context, *corev1.Pod, settings) (Found, error)

// admit injects the sidecar into a new pod.
func (w Webhook) admit(ctx context.Context, request admission.Request, find finder) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if _, labelled := pod.Labels[v1alpha1.LabelCatalog]; !labelled {
		return admission.Allowed("")
	}
	pod.Namespace = request.Namespace
	s, err := readSettings(&pod)
	if err != nil {
		return admission.Denied(err.Error())
	}
	found, err := find(ctx, &pod, s)
	if err != nil {
		return admission.Denied(err.Error())
	}
	patch, err := w.Patch(&pod, found)
	if err != nil {
		return admission.Denied(err.Error())
	}
	return admission.Patched("", patch...).WithWarnings(append(unknownAnnotationWarnings(pod.Annotations), found.Warnings...)...)
}

// findInCluster only warns of a missing catalog, since that may be next in the same kubectl apply.
func (w Webhook) findInCluster(ctx context.Context, pod *corev1.Pod, s settings) (found Found, err error) {
	if found.Local, err = w.localPlugins(ctx, pod, s); err == nil {
		found.CatalogsReady, found.Warnings = w.checkCatalogs(ctx, pod, s.catalogs)
	}
	return found, err
}

// checkCatalogs reports whether every catalog should answer the pod at once, and warns of those that are missing.
// It leaves out the label's if the pod has another, since every such pod needs the label.
func (w Webhook) checkCatalogs(ctx context.Context, pod *corev1.Pod, catalogs []client.ObjectKey) (ready bool, warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ready = !w.hasPolicies(ctx, pod.Namespace)
	for i, key := range catalogs {
		var resource v1alpha1.AgentCatalog
		err := w.Cluster.Get(ctx, key, &resource)
		if apierrors.IsNotFound(err) && (i > 0 || len(catalogs) == 1) {
			warnings = append(warnings, fmt.Sprintf("namespace %s has no AgentCatalog %q; the pod gets it once it exists (see kubectl -n %[1]s get agentcatalogs)", key.Namespace, key.Name))
		}
		ready = ready && err == nil && w.answersAtOnce(ctx, pod, &resource) && (key.Namespace == pod.Namespace || !w.hasPolicies(ctx, key.Namespace))
	}
	return ready, warnings
}

// hasPolicies reports whether a namespace may have a NetworkPolicy that is not Plugdock's. Some network plugins admit a
// new pod only once its status has its address, and the kubelet writes no status while a hook runs.
func (w Webhook) hasPolicies(ctx context.Context, namespace string) bool {
	foreign, err := labels.Parse(v1alpha1.LabelManagedBy + "!=" + v1alpha1.ManagedBy)
	if err != nil {
		return true
	}
	var policies networkingv1.NetworkPolicyList
	err = w.Cluster.List(ctx, &policies, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: foreign}, client.Limit(1))
	return err != nil || len(policies.Items) > 0 || policies.Continue != ""
}

// answersAtOnce reports whether a catalog is Ready, grants the pod something, and has no plugin that an agent would wait for.
// The catalog's own status does not say that, and would lag behind a plugin that is applied together with the pod.
func (w Webhook) answersAtOnce(ctx context.Context, pod *corev1.Pod, catalog *v1alpha1.AgentCatalog) bool {
	selector, err := catalog.PluginSelector()
	if err != nil || !meta.IsStatusConditionTrue(catalog.Status.Conditions, v1alpha1.ConditionReady) || grantOf(pod, catalog).Empty() {
		return false
	}
	var plugins v1alpha1.AgentPluginList
	err = w.Cluster.List(ctx, &plugins, client.InNamespace(catalog.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.Limit(maxCheckedPlugins))
	return err == nil && plugins.Continue == "" &&
		!slices.ContainsFunc(plugins.Items, func(plugin v1alpha1.AgentPlugin) bool { return isReconciling(&plugin) })
}

func isReconciling(plugin *v1alpha1.AgentPlugin) bool {
	return plugin.Status.ObservedGeneration != plugin.Generation || meta.IsStatusConditionTrue(plugin.Status.Conditions, v1alpha1.ConditionReconciling)
}

func agentName(pod *corev1.Pod) string {
	return auth.AgentName(pod.Namespace, cmp.Or(pod.Spec.ServiceAccountName, "default"))
}

// grantOf decides with the code that the gateway uses, which decides again for each file and call.
func grantOf(pod *corev1.Pod, catalog *v1alpha1.AgentCatalog) access.Grant {
	rules := &config.Config{Namespace: catalog.Namespace, Name: catalog.Name, Access: kube.AccessRules(catalog.Spec.Access)}
	// Only the rules that name the pod are compiled, since each condition takes a moment.
	rules.Access = slices.DeleteFunc(rules.Access, func(rule config.AccessRule) bool {
		return !slices.ContainsFunc(rule.Subjects, func(s config.Subject) bool {
			return s.Name == pod.Namespace || s.Name == cmp.Or(pod.Spec.ServiceAccountName, "default")
		})
	})
	return access.Compile(rules, nil).For(protocol.Caller{Name: agentName(pod)})
}
