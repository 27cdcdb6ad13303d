package workload

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plugdock/plugdock/internal/podinit"
)

// replicated runs a gateway or an egress proxy, under the ServiceAccount of its name. Both connect to the outside,
// watch one Secret, and drain.
func (o *Options) replicated(component string, owner metav1.Object, name string, account types.UID, container corev1.Container) *appsv1.Deployment {
	outbound := o.Outbound
	if outbound.HTTPProxy != "" || outbound.HTTPSProxy != "" {
		outbound.NoProxy = strings.TrimSuffix(".svc,.svc.cluster.local,"+outbound.NoProxy, ",")
	}
	container.Env = setEnv(outbound.proxyEnv(), o.Outbound.CA, podinit.EnvCA)
	container.Env = append(container.Env, o.Telemetry.env()...)
	// Large answers pass through, and Go would let their garbage double the heap.
	container.Env = append(container.Env, corev1.EnvVar{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory"},
	}})
	container.ReadinessProbe = probe("/readyz", GatewayAdminPort, 5)
	container.LivenessProbe = probe("/healthz", GatewayAdminPort, 6)
	container.LivenessProbe.PeriodSeconds = 10

	spec := o.podSpec()
	spec.ServiceAccountName = name
	spec.AutomountServiceAccountToken = new(true)
	spec.TerminationGracePeriodSeconds = new(int64((gatewayGrace + stopGrace).Seconds()))
	// No constraint names zones: the scheduler would then leave out of the spreading each node that has none.
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector:  &metav1.LabelSelector{MatchLabels: Labels(component, owner.GetName())},
		MatchLabelKeys: []string{appsv1.DefaultDeploymentUniqueLabelKey},
	}}
	spec.Containers = []corev1.Container{container}
	template := o.podTemplate(component, owner, spec)
	// A pod's token dies with its account, and the kubelet takes most of an hour to bring another.
	template.Annotations["plugdock.dev/account"] = string(account)
	replicas := deployment(objectMeta(component, owner, name), template, appsv1.RollingUpdateDeploymentStrategyType)
	replicas.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromInt32(1))}
	return replicas
}

// secretWatcher lets the ServiceAccount of an object's name watch one Secret.
func secretWatcher(meta metav1.ObjectMeta, secret string) (*rbacv1.Role, *rbacv1.RoleBinding) {
	role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{corev1.GroupName}, Resources: []string{"secrets"}, ResourceNames: []string{secret}, Verbs: []string{"get", "list", "watch"},
	}}}
	return role, &rbacv1.RoleBinding{
		ObjectMeta: *meta.DeepCopy(),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: meta.Name, Namespace: meta.Namespace}},
	}
}

// disruptionBudget lets a drain evict one of the pods with some labels at a time, even the only one.
func disruptionBudget(meta metav1.ObjectMeta, pods map[string]string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pods}, MaxUnavailable: new(intstr.FromInt32(1)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
}
