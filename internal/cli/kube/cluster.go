package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/workload"
)

// FieldOwner is the name under which the command line writes.
const FieldOwner = "plugdock-cli"

// Cluster is a client for Plugdock's kinds and the core ones, and the namespace to work in.
type Cluster struct {
	client.WithWatch
	// Namespace is empty for all of them.
	Namespace string
	Context   string

	config *rest.Config
	core   corev1client.CoreV1Interface
}

// In returns the same client for another namespace.
func (c Cluster) In(namespace string) *Cluster {
	c.Namespace = namespace
	return &c
}

// Key names an object of the namespace.
func (c *Cluster) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: name}
}

// NoPluginError means that a plugin is not installed.
type NoPluginError struct{ error }

// Plugin reads an AgentPlugin.
func (c *Cluster) Plugin(ctx context.Context, name string) (*v1alpha1.AgentPlugin, error) {
	plugin := &v1alpha1.AgentPlugin{}
	err := c.Get(ctx, c.Key(name), plugin)
	if apierrors.IsNotFound(err) {
		return nil, NoPluginError{fmt.Errorf("namespace %s has no plugin %q; see what is installed with: plugdock list --all-namespaces", c.Namespace, name)}
	}
	return plugin, err
}

// Plugins lists the AgentPlugins, by namespace and name.
func (c *Cluster) Plugins(ctx context.Context) ([]v1alpha1.AgentPlugin, error) {
	var list v1alpha1.AgentPluginList
	err := c.List(ctx, &list, client.InNamespace(c.Namespace))
	slices.SortFunc(list.Items, func(a, b v1alpha1.AgentPlugin) int { return ComparePlugins(&a, &b) })
	return list.Items, err
}

// ComparePlugins orders by namespace and name.
func ComparePlugins(a, b *v1alpha1.AgentPlugin) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Pods lists the pods of a plugin or a gateway, the newest first.
func (c *Cluster) Pods(ctx context.Context, component, owner string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels(workload.Labels(component, owner)))
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return list.Items, err
}

// PodIs reports whether a condition of the pod is true.
func PodIs(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition && c.Status == corev1.ConditionTrue })
}

// Logs streams a container's log.
func (c *Cluster) Logs(ctx context.Context, pod string, options *corev1.PodLogOptions) (io.ReadCloser, error) {
	return c.core.Pods(c.Namespace).GetLogs(pod, options).Stream(ctx)
}

// Catalogs lists the AgentCatalogs.
func (c *Cluster) Catalogs(ctx context.Context) ([]v1alpha1.AgentCatalog, error) {
	var list v1alpha1.AgentCatalogList
	err := c.List(ctx, &list, client.InNamespace(c.Namespace))
	return list.Items, err
}

// VisibleCatalogs is Catalogs for a command that can do without them.
func (c *Cluster) VisibleCatalogs(ctx context.Context) []v1alpha1.AgentCatalog {
	catalogs, _ := c.Catalogs(ctx)
	return catalogs
}
