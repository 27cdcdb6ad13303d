package workload

import (
	"cmp"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/config"
)

const (
	// GatewayPort is where agents reach a gateway.
	GatewayPort = 7741
	// GatewayAdminPort serves a gateway's probes and its health report.
	GatewayAdminPort = 7742

	// KeyToken is the key of a catalog's token Secret.
	KeyToken = "token"
	// KeyStatusToken is where the routes Secret keeps the token of the gateway's health report.
	KeyStatusToken = "status-token"
	// KeyAdminToken is where it keeps the token of the catalog's administrators, to which no access rule applies.
	KeyAdminToken = "admin-token"
	// KeyHistoryToken is where it keeps the token that opens the snapshots in the histories of the namespace's plugins.
	KeyHistoryToken = "history-token"

	// gatewayGrace is how long a gateway that stops goes on serving its calls.
	gatewayGrace = 2 * time.Minute

	volumeCache, pathCache = "cache", "/cache"
)

// CatalogName names all of a catalog's objects but its routes.
func CatalogName(name string) string { return name + "-catalog" }

// RoutesName names the Secret that a catalog's gateway watches.
func RoutesName(name string) string { return CatalogName(name) + "-routes" }

// GatewayURL is a catalog's endpoint.
func GatewayURL(resource *v1alpha1.AgentCatalog) string {
	return fmt.Sprintf("http://%s.%s.svc:%d", CatalogName(resource.Name), resource.Namespace, GatewayPort)
}

func gatewayMeta(resource *v1alpha1.AgentCatalog) metav1.ObjectMeta {
	return objectMeta(v1alpha1.ComponentGateway, resource, CatalogName(resource.Name))
}

// CatalogConfigMap is what agents mount.
func CatalogConfigMap(resource *v1alpha1.AgentCatalog, documents map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: gatewayMeta(resource), Data: documents}
}

// TokenSecret holds the token that agents send to the gateway.
func TokenSecret(resource *v1alpha1.AgentCatalog, token string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: gatewayMeta(resource), Data: map[string][]byte{KeyToken: []byte(token)}}
}

// RoutesSecret holds all that the gateway knows. Agents never see it.
func RoutesSecret(resource *v1alpha1.AgentCatalog, routes []byte, statusToken, adminToken, historyToken string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: objectMeta(v1alpha1.ComponentGateway, resource, RoutesName(resource.Name)),
		Data: map[string][]byte{
			config.SecretKey: routes, KeyStatusToken: []byte(statusToken), KeyAdminToken: []byte(adminToken), KeyHistoryToken: []byte(historyToken),
		},
	}
}

// GatewayAccess gives the gateway an identity that can watch its routes and find its replicas, and do nothing else.
func GatewayAccess(resource *v1alpha1.AgentCatalog) (*corev1.ServiceAccount, *rbacv1.Role, *rbacv1.RoleBinding) {
	role, binding := secretWatcher(gatewayMeta(resource), RoutesName(resource.Name))
	role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{discoveryv1.GroupName}, Resources: []string{"endpointslices"}, Verbs: []string{"list", "watch"}})
	return &corev1.ServiceAccount{ObjectMeta: gatewayMeta(resource)}, role, binding
}

// GatewayService is a catalog's endpoint.
func GatewayService(resource *v1alpha1.AgentCatalog) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: gatewayMeta(resource),
		Spec: corev1.ServiceSpec{
			Selector: Labels(v1alpha1.ComponentGateway, resource.Name),
			Ports:    []corev1.ServicePort{servicePort("http", GatewayPort), servicePort("http-admin", GatewayAdminPort)},
		},
	}
}

// GatewayDisruptionBudget lets a drain evict one replica at a time, even the only one.
func GatewayDisruptionBudget(resource *v1alpha1.AgentCatalog) *policyv1.PodDisruptionBudget {
	return disruptionBudget(gatewayMeta(resource), Labels(v1alpha1.ComponentGateway, resource.Name))
}

// GatewayReplicas is how many pods a catalog's gateway is to have.
func (o *Options) GatewayReplicas(resource *v1alpha1.AgentCatalog) int32 {
	return max(1, *cmp.Or(resource.Spec.Gateway.Replicas, &o.Gateway.Replicas))
}

// GatewayDeployment runs a catalog's gateway. Its routes are no part of the
// pod, so a change of plugins restarts nothing.
func (o *Options) GatewayDeployment(resource *v1alpha1.AgentCatalog, account types.UID) *appsv1.Deployment {
	container := o.container("gateway", "/gateway",
		"--namespace="+resource.Namespace,
		"--secret="+RoutesName(resource.Name),
		fmt.Sprintf("--listen=:%d", GatewayPort),
		fmt.Sprintf("--admin-listen=:%d", GatewayAdminPort),
		"--cache-dir="+pathCache,
		"--service="+CatalogName(resource.Name),
		"--grace="+gatewayGrace.String(),
	)
	container.Ports = []corev1.ContainerPort{
		{Name: "http", ContainerPort: GatewayPort, Protocol: corev1.ProtocolTCP},
		{Name: "http-admin", ContainerPort: GatewayAdminPort, Protocol: corev1.ProtocolTCP},
	}
	container.Resources = o.Gateway.Resources
	container.VolumeMounts = []corev1.VolumeMount{{Name: volumeCache, MountPath: pathCache}}
	gateway := o.replicated(v1alpha1.ComponentGateway, resource, CatalogName(resource.Name), account, container)
	gateway.Spec.Replicas, gateway.Spec.Template.Spec.Volumes = new(o.GatewayReplicas(resource)), []corev1.Volume{emptyDir(volumeCache)}
	return gateway
}
