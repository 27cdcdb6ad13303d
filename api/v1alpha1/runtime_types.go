package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Runtime is for whom a plugin's stdio servers run, and when.
//
// +kubebuilder:validation:XValidation:rule="!has(self.scope) || self.scope != 'AgentPod' || !has(self.idleTimeout)",message="under the scope AgentPod servers last as long as the agent's pod; leave out idleTimeout"
type Runtime struct {
	// Scope is Shared, the default, with one pod for all agents; PerAgent, with a pod and data
	// for each agent; or AgentPod, where the servers run inside the pods that ask for them.
	// +optional
	Scope Scope `json:"scope,omitempty"`

	// IdleTimeout stops a pod that has had no call, task or subscription for this long. The next call
	// starts it again, and what the server held in memory is gone. Absent means never.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(s|m|h)){1,3}$`
	// +kubebuilder:validation:MaxLength=18
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be at least 1s; leave it out to keep the pod running"
	// +optional
	IdleTimeout *metav1.Duration `json:"idleTimeout,omitempty"`

	// MaxInstances is how many agents may have an instance under PerAgent, idle ones included. The default is 50.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=500
	// +optional
	MaxInstances *int32 `json:"maxInstances,omitempty"`
}

// DefaultMaxInstances applies where spec.runtime.maxInstances is absent.
const DefaultMaxInstances = 50

// Shared reports whether all agents use the plugin's own pod.
func (r Runtime) Shared() bool { return r.Scope == "" || r.Scope == ScopeShared }

// Scope is who shares one instance of a plugin's servers.
//
// +kubebuilder:validation:Enum=Shared;PerAgent;AgentPod
type Scope string

// The scopes.
const (
	ScopeShared   Scope = "Shared"
	ScopePerAgent Scope = "PerAgent"
	ScopeAgentPod Scope = "AgentPod"
)

// InstanceStatus is one agent's instance of a plugin.
type InstanceStatus struct {
	// Name identifies the instance's pod and volume.
	Name string `json:"name"`

	// Caller is whom it runs for, as audit records name it.
	Caller string `json:"caller"`

	// State is Starting, Running, Idle, Failed, Stopping, or Retained for data that is kept under another scope.
	State InstanceState `json:"state"`

	// Reason is why it failed, in one word.
	// +optional
	Reason string `json:"reason,omitempty"`

	// Message is why it failed, and what to do.
	// +optional
	Message string `json:"message,omitempty"`

	// DataClaimName is the PVC that holds its PLUGIN_DATA, if there is one.
	// +optional
	DataClaimName string `json:"dataClaimName,omitempty"`
}

// InstanceState is what an instance is doing.
type InstanceState string

// The states of an instance.
const (
	InstanceStarting InstanceState = "Starting"
	InstanceRunning  InstanceState = "Running"
	InstanceIdle     InstanceState = "Idle"
	InstanceFailed   InstanceState = "Failed"
	InstanceStopping InstanceState = "Stopping"
	InstanceRetained InstanceState = "Retained"
)

// AgentPodsStatus counts the pods that run a plugin of scope AgentPod.
type AgentPodsStatus struct {
	// Total is how many pods run the plugin's servers.
	Total int32 `json:"total"`

	// Behind is how many of those began with a revision, or with settings, that new pods no longer get.
	Behind int32 `json:"behind"`

	// Revisions names the earlier revisions that pods still run. The history keeps them meanwhile.
	// +listType=atomic
	// +optional
	Revisions []string `json:"revisions,omitempty"`

	// RefusedWorkloads names the earlier settings that pods still have and that a policy refuses. Those pods have lost the plugin.
	// +listType=atomic
	// +optional
	RefusedWorkloads []string `json:"refusedWorkloads,omitempty"`

	// Template is the ControllerRevision with the containers that a new pod gets. It is empty while there are none.
	// +optional
	Template string `json:"template,omitempty"`
}
