package v1alpha1

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The most entries that the status of an AgentPluginPolicy lists.
const (
	MaxStatusNamespaces       = 100
	MaxNamespaceViolations    = 10
	MaxPluginStatusViolations = 20
)

// AgentPluginPolicy limits the AgentPlugins and AgentPluginSets of some namespaces. Every policy that selects a namespace must be met.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=apol
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Violating",type=integer,JSONPath=`.status.violatingCount`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type AgentPluginPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which namespaces are limited, and what they may use.
	Spec AgentPluginPolicySpec `json:"spec"`

	// Status says whether the policy is valid, and what breaks it.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status AgentPluginPolicyStatus `json:"status,omitzero"`
}

// AgentPluginPolicyList is a list of AgentPluginPolicies.
//
// +kubebuilder:object:root=true
type AgentPluginPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AgentPluginPolicy `json:"items"`
}

// AgentPluginPolicySpec says which namespaces are limited, and what they may use. A rule that is absent limits nothing,
// and an empty list allows nothing.
//
// +kubebuilder:validation:XValidation:rule="!has(self.unsignedSources) || has(self.signers)",message="unsignedSources lists exceptions to signers, which is not set"
type AgentPluginPolicySpec struct {
	// NamespaceSelector picks namespaces by label. Empty means all.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'] && (has(e.values) && size(e.values) > 0) == (e.operator in ['In', 'NotIn']))",message="an operator must be In or NotIn, with values, or Exists or DoesNotExist, with none"
	// +optional
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector,omitzero"`

	// Mode is Enforce, which refuses and stops what breaks a rule, or Report, which only says so in status.
	// +kubebuilder:default=Enforce
	// +optional
	Mode PolicyMode `json:"mode,omitempty"`

	// Sources lists patterns of the allowed sources: a git URL, oci://REPOSITORY, pvc/NAME, configmap/NAME or inline.
	// +optional
	Sources Patterns `json:"sources,omitzero"`

	// Signers lists the keys of which one must have signed each revision.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Signers []Signer `json:"signers,omitzero"`

	// UnsignedSources lists patterns of the sources that need no signature.
	// +optional
	UnsignedSources Patterns `json:"unsignedSources,omitzero"`

	// Images lists patterns for servers[].image. The chart's runtime images are always allowed.
	// +optional
	Images Patterns `json:"images,omitzero"`

	// Secrets lists patterns of the names of the Secrets that a plugin or its source may refer to, in any field.
	// +optional
	Secrets Patterns `json:"secrets,omitzero"`

	// ServiceAccounts lists patterns for podTemplate.serviceAccountName. Leaving that field out is always allowed.
	// +optional
	ServiceAccounts Patterns `json:"serviceAccounts,omitzero"`

	// Volumes lists patterns for podTemplate.volumes and storage.existingClaimName: pvc/NAME, configmap/NAME,
	// secret/NAME, csi/DRIVER or emptydir.
	// +optional
	Volumes Patterns `json:"volumes,omitzero"`

	// Overrides lists which of these a plugin may set: Args and Env of a stdio server, the URL of a remote one,
	// and PodMetadata, the labels and annotations of its pod.
	// +listType=set
	// +optional
	Overrides []Override `json:"overrides,omitzero"`

	// Scopes lists the allowed values of runtime.scope.
	// +listType=set
	// +optional
	Scopes []Scope `json:"scopes,omitzero"`

	// Egress is the most that a plugin's servers may reach.
	// +optional
	Egress *EgressLimit `json:"egress,omitempty"`

	// Limits caps the numbers of plugins, servers and instances.
	// +optional
	Limits PolicyLimits `json:"limits,omitzero"`

	// Approval is the least that a plugin's updates.approval must be: ToolChanges or Always.
	// +optional
	Approval Approval `json:"approval,omitempty"`
}

// PolicyMode is what a policy does about a violation.
//
// +kubebuilder:validation:Enum=Enforce;Report
type PolicyMode string

// The modes of a policy.
const (
	PolicyEnforce PolicyMode = "Enforce"
	PolicyReport  PolicyMode = "Report"
)

// Patterns are names in which * stands for any text.
//
// +listType=atomic
// +kubebuilder:validation:MaxItems=256
// +kubebuilder:validation:items:MinLength=1
// +kubebuilder:validation:items:MaxLength=1024
type Patterns []string

// Override is a setting with which an AgentPlugin can change what its source says, or what its pod gets.
//
// +kubebuilder:validation:Enum=Args;Env;URL;PodMetadata
type Override string

// The overrides.
const (
	OverrideArgs        Override = "Args"
	OverrideEnv         Override = "Env"
	OverrideURL         Override = "URL"
	OverridePodMetadata Override = "PodMetadata"
)

// Signer is a public key whose signatures count.
//
// +kubebuilder:validation:ExactlyOneOf=cosign;ssh;pgp
type Signer struct {
	// Name is what status calls the signer.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// Cosign is the content of a cosign.pub, for OCI sources.
	// +kubebuilder:validation:MaxLength=8192
	// +kubebuilder:validation:Pattern=`^\s*-----BEGIN (RSA )?PUBLIC KEY-----`
	// +optional
	Cosign string `json:"cosign,omitempty"`

	// SSH is the content of a .pub file, for git commits and tags.
	// +kubebuilder:validation:MaxLength=8192
	// +kubebuilder:validation:Pattern=`^\s*(ssh|ecdsa|sk)-\S+ AAAA\S+[^\n]*\s*$`
	// +optional
	SSH string `json:"ssh,omitempty"`

	// PGP is the output of gpg --export --armor, for git commits and tags.
	// +kubebuilder:validation:MaxLength=65536
	// +kubebuilder:validation:Pattern=`^\s*-----BEGIN PGP PUBLIC KEY BLOCK-----`
	// +optional
	PGP string `json:"pgp,omitempty"`

	// Sources lists patterns of the only sources for which this key counts. Absent means all.
	// +optional
	Sources Patterns `json:"sources,omitzero"`
}

// EgressLimit is the most that a plugin's egress may allow. What it does not list is refused.
type EgressLimit struct {
	// Policy is None, the default, which makes every plugin with servers set None too, or Internet.
	// +optional
	Policy EgressPolicy `json:"policy,omitempty"`

	// Hosts lists the hosts that a plugin may name. Under Internet, any public host is allowed anyway.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Hosts []AllowedHost `json:"hosts,omitempty"`

	// Rules are NetworkPolicy egress rules. Each destination and port in a plugin's rules must lie within one of them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Rules []networkingv1.NetworkPolicyEgressRule `json:"rules,omitempty"`
}

// AllowedHost is a host, or the hosts below a domain, that plugins may name.
type AllowedHost struct {
	// Name is a host's name, or a pattern such as *.example.com for every name below a domain.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`

	// Port is the TCP port. The default is 443.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`
}

// PolicyLimits caps numbers.
type PolicyLimits struct {
	// Plugins is how many AgentPlugins may serve in each namespace. The oldest come first.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Plugins *int32 `json:"plugins,omitempty"`

	// Servers is how many enabled servers one plugin may have. Zero allows only skills.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Servers *int32 `json:"servers,omitempty"`

	// Instances is the highest runtime.maxInstances of a plugin of scope PerAgent.
	// +kubebuilder:validation:Minimum=1
	// +optional
	Instances *int32 `json:"instances,omitempty"`
}

// AgentPluginPolicyStatus says whether the policy is valid, and what breaks it.
type AgentPluginPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has Ready, which is true once the policy is valid and every plugin has been checked against it.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ViolatingCount is how many AgentPlugins and AgentPluginSets break the policy.
	// +optional
	ViolatingCount *int32 `json:"violatingCount,omitempty"`

	// Namespaces lists the first 100 namespaces in which one breaks it.
	// +listType=map
	// +listMapKey=name
	// +optional
	Namespaces []NamespaceViolations `json:"namespaces,omitempty"`
}

// NamespaceViolations is what breaks a policy in one namespace.
type NamespaceViolations struct {
	// Name is the namespace.
	Name string `json:"name"`

	// ViolatingCount is how many of its resources break the policy.
	ViolatingCount int32 `json:"violatingCount"`

	// Violations has the first violation of the first 10 of them.
	// +listType=atomic
	Violations []ResourceViolation `json:"violations"`
}

// ResourceViolation is a rule that one resource breaks.
type ResourceViolation struct {
	// Resource is its kind and name, as in agentplugin/notes.
	Resource string `json:"resource"`

	// Rule is the field of the policy.
	Rule string `json:"rule"`

	// Message says what breaks the rule, and what is allowed.
	Message string `json:"message"`
}
