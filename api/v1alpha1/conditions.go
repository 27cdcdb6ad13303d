package v1alpha1

// ReconcileAnnotation makes a resource look at its source at once whenever the
// annotation's value changes.
const ReconcileAnnotation = "plugdock.dev/reconcile"

// Conditions of every kind, with the meaning that kstatus gives them.
const (
	// ConditionReady sums up the other conditions.
	ConditionReady = "Ready"
	// ConditionReconciling is present while the resource may become Ready unaided.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present while somebody has to change something first.
	ConditionStalled = "Stalled"
)

// Conditions of an AgentPlugin.
const (
	// ConditionSourceReady says whether the source's newest revision was fetched and loaded.
	ConditionSourceReady = "SourceReady"
	// ConditionServersReady says whether every valid, enabled server answers.
	ConditionServersReady = "ServersReady"
	// ConditionPublished says whether the revision has reached every catalog that selects the plugin.
	ConditionPublished = "Published"
	// ConditionDegraded says whether a part of the plugin was skipped.
	ConditionDegraded = "Degraded"
	// ConditionIsolated says whether the NetworkPolicy of the plugin's pod is in force.
	ConditionIsolated = "Isolated"
	// ConditionDataWritable says whether the plugin's pod can write to its volume.
	ConditionDataWritable = "DataWritable"
)

// ConditionPluginsReady says whether every plugin of an AgentPluginSet is Ready.
const ConditionPluginsReady = "PluginsReady"

// Conditions of an AgentCatalog.
const (
	// ConditionGatewayReady says whether the gateway answers.
	ConditionGatewayReady = "GatewayReady"
	// ConditionTruncated says whether the ConfigMap holds less than the gateway serves.
	ConditionTruncated = "Truncated"
)

// Reasons of conditions and events. A failed fetch and a failing server bring their own.
const (
	ReasonSucceeded            = "Succeeded"
	ReasonProgressing          = "Progressing"
	ReasonSuspended            = "Suspended"
	ReasonNewRevision          = "NewRevision"
	ReasonSecretNotFound       = "SecretNotFound"
	ReasonPathNotFound         = "PathNotFound"
	ReasonPluginRejected       = "PluginRejected"
	ReasonNoRevision           = "NoRevision"
	ReasonSnapshotLost         = "SnapshotLost"
	ReasonComponentsSkipped    = "ComponentsSkipped"
	ReasonNothingSkipped       = "NothingSkipped"
	ReasonNotSelected          = "NotSelected"
	ReasonGatewayUnavailable   = "GatewayUnavailable"
	ReasonInvalidSpec          = "InvalidSpec"
	ReasonNameTaken            = "NameTaken"
	ReasonReconcileFailed      = "ReconcileFailed"
	ReasonDataConflict         = "DataConflict"
	ReasonClaimNotBound        = "ClaimNotBound"
	ReasonClaimDeleted         = "ClaimDeleted"
	ReasonOtherPolicyApplies   = "OtherPolicyApplies"
	ReasonResizeRefused        = "ResizeRefused"
	ReasonPodNotCreated        = "PodNotCreated"
	ReasonUnschedulable        = "Unschedulable"
	ReasonImagePullFailed      = "ImagePullFailed"
	ReasonConfigurationMissing = "ConfigurationMissing"
	ReasonOutOfMemory          = "OutOfMemory"
	ReasonContainerFailed      = "ContainerFailed"
	ReasonUnreachable          = "Unreachable"
	ReasonDisabled             = "Disabled"
)

// Reasons that concern an AgentPluginSet and its folders.
const (
	ReasonPluginsNotReady = "PluginsNotReady"
	ReasonPluginsStalled  = "PluginsStalled"
	ReasonUnknownFolder   = "UnknownFolder"
	ReasonPruned          = "Pruned"
)

// Reasons that concern catalogs and the credentials that they carry.
const (
	ReasonComplete           = "Complete"
	ReasonTooLarge           = "TooLarge"
	ReasonInvalidCredentials = "InvalidCredentials"
	ReasonLoginNotRenewed    = "LoginNotRenewed"
)

// PassingReasons are part of a normal start or update, and so no fault.
// config/argocd/health.yaml lists them too.
var PassingReasons = []string{ReasonProgressing, "Starting", "Stopping", "Connecting", "VolumeInUse"}
