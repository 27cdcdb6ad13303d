package workload

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plugdock/plugdock/api/v1alpha1"
)

const (
	// ProxyName names all objects of a namespace's egress proxy.
	ProxyName = "plugdock-egress-proxy"
	// ProxyContainer is its one container.
	ProxyContainer = "proxy"
	// ProxyPort is where plugins' pods reach it. Its probes and its health report are on GatewayAdminPort.
	ProxyPort = 7745
	// ProxyPackagesPort is for the pods that fetch packages, and the only one that leads to the registries.
	ProxyPackagesPort = 7746
)

// ProxyOptions applies to every egress proxy.
type ProxyOptions struct {
	Replicas  int32                       `json:"replicas"`
	Resources corev1.ResourceRequirements `json:"resources"`
	// PackageHosts may be reached while packages are fetched, beside the registries. Each is NAME or NAME:PORT.
	PackageHosts []string `json:"packageHosts"`
}

// ProxyKey is the key of those objects.
func ProxyKey(namespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: ProxyName}
}

func proxyMeta(namespace string) metav1.ObjectMeta {
	return objectMeta(v1alpha1.ComponentEgressProxy, &metav1.ObjectMeta{Namespace: namespace, Name: ProxyName}, ProxyName)
}

func proxySelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: Labels(v1alpha1.ComponentEgressProxy, ProxyName)}
}

// toProxy is the rule by which a pod reaches one of the proxy's ports.
func toProxy(port int32) networkingv1.NetworkPolicyEgressRule {
	return networkingv1.NetworkPolicyEgressRule{
		To:    []networkingv1.NetworkPolicyPeer{{PodSelector: proxySelector()}},
		Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolTCP, port)},
	}
}

// ProxyAccount owns the proxy's other objects, and goes with the last of the plugins that own it.
func ProxyAccount(namespace string, plugins []metav1.OwnerReference) *corev1.ServiceAccount {
	account := &corev1.ServiceAccount{ObjectMeta: proxyMeta(namespace)}
	account.OwnerReferences = plugins
	return account
}

// ProxySecret holds the grants of a namespace's plugins.
func ProxySecret(namespace string, grants map[string][]byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: proxyMeta(namespace), Data: grants}
}

// ProxyAccess lets the proxy watch that Secret, and do nothing else.
func ProxyAccess(namespace string) (*rbacv1.Role, *rbacv1.RoleBinding) {
	return secretWatcher(proxyMeta(namespace), ProxyName)
}

// ProxyService has the address that plugins' pods are given.
func ProxyService(namespace string) *corev1.Service {
	return &corev1.Service{ObjectMeta: proxyMeta(namespace), Spec: corev1.ServiceSpec{
		Selector: proxySelector().MatchLabels,
		Ports:    []corev1.ServicePort{servicePort("tcp-proxy", ProxyPort), servicePort("tcp-packages", ProxyPackagesPort)},
	}}
}

// ProxyDisruptionBudget lets a drain evict one replica at a time.
func ProxyDisruptionBudget(namespace string) *policyv1.PodDisruptionBudget {
	return disruptionBudget(proxyMeta(namespace), proxySelector().MatchLabels)
}

// ProxyPolicy admits only plugins' pods and the manager. No rule could describe the hosts, so the proxy may connect
// anywhere, and checks each address itself.
func (o *Options) ProxyPolicy(namespace string) *networkingv1.NetworkPolicy {
	podsOf := func(component string) []networkingv1.NetworkPolicyPeer {
		return []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{
			MatchLabels: map[string]string{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy, v1alpha1.LabelComponent: component},
		}}}
	}
	return &networkingv1.NetworkPolicy{ObjectMeta: proxyMeta(namespace), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *proxySelector(),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		Ingress: []networkingv1.NetworkPolicyIngressRule{
			{From: podsOf(v1alpha1.ComponentPlugin), Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolTCP, ProxyPort)}},
			{From: podsOf(v1alpha1.ComponentPackages), Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolTCP, ProxyPackagesPort)}},
			{From: []networkingv1.NetworkPolicyPeer{o.Manager.peer()}, Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolTCP, GatewayAdminPort)}},
		},
		Egress: []networkingv1.NetworkPolicyEgressRule{{}},
	}}
}

// ProxyDeployment runs a namespace's egress proxy. Its grants are no part of the pod, so a change restarts nothing.
func (o *Options) ProxyDeployment(namespace string, account types.UID) *appsv1.Deployment {
	container := o.container(ProxyContainer, "/gateway", "proxy",
		"--namespace="+namespace,
		"--secret="+ProxyName,
		fmt.Sprintf("--listen=:%d", ProxyPort),
		fmt.Sprintf("--packages-listen=:%d", ProxyPackagesPort),
		fmt.Sprintf("--admin-listen=:%d", GatewayAdminPort),
		"--grace="+gatewayGrace.String(),
	)
	container.Resources = o.EgressProxy.Resources
	proxy := o.replicated(v1alpha1.ComponentEgressProxy, new(proxyMeta(namespace)), ProxyName, account, container)
	proxy.Spec.Replicas = new(max(1, o.EgressProxy.Replicas))
	return proxy
}
