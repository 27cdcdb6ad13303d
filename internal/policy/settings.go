package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/workload"
)

// CheckSettings checks the settings of a plugin that has these servers. What the settings name counts whether a server
// uses it or not. A default counts only where it has an effect.
func (p Policies) CheckSettings(settings v1alpha1.PluginSettings, servers []pluginspec.Server) Violations {
	enabled := slices.DeleteFunc(slices.Clone(servers), func(s pluginspec.Server) bool { return settings.Server(s.Name).Disabled })
	hasStdio := slices.ContainsFunc(enabled, func(s pluginspec.Server) bool { return s.Type == pluginspec.Stdio })
	hasRemote := slices.ContainsFunc(enabled, func(s pluginspec.Server) bool { return s.Type != pluginspec.Stdio })
	return p.check(func(c *check) {
		c.grants(settings)
		if hasStdio {
			c.runtime(settings.Runtime)
		}
		c.egress(settings, hasRemote || hasStdio && settings.Runtime.Scope != v1alpha1.ScopeAgentPod)
		if limit := c.Limits.Servers; limit != nil && len(enabled) > int(*limit) {
			c.violate(RuleServers, "the number of its enabled servers is %d, and the limit is %d; disable some in spec.servers", len(enabled), *limit)
		}
		if strictness(settings.Updates.Approval) < strictness(c.Approval) {
			c.violate(RuleApproval, "updates must wait for approval; set spec.updates.approval to %s", c.Approval)
		}
	})
}

// CheckAgentPod checks the settings that an agent's pod began with. If they are lost, each rule for them counts as broken.
func (p Policies) CheckAgentPod(settings *v1alpha1.PluginSettings) Violations {
	return p.check(func(c *check) {
		if settings != nil {
			c.grants(*settings)
			return
		}
		set := map[string]bool{RuleImages: c.Images != nil, RuleOverrides: c.Overrides != nil, RuleSecrets: c.Secrets != nil, RuleVolumes: c.Volumes != nil}
		for _, rule := range slices.Sorted(maps.Keys(set)) {
			if set[rule] {
				c.violate(rule, "the settings are no longer known")
			}
		}
	})
}

// grants checks what the settings give to servers.
func (c *check) grants(settings v1alpha1.PluginSettings) {
	c.secrets((&v1alpha1.AgentPlugin{Spec: v1alpha1.AgentPluginSpec{PluginSettings: settings}}).References())
	c.pod(settings.PodTemplate)
	if claim := settings.Storage.ExistingClaimName; claim != "" {
		c.require(RuleVolumes, c.Volumes, matchName, "the volume", "pvc/"+claim)
	}
	for _, server := range settings.Servers {
		c.server(server)
	}
}

func strictness(approval v1alpha1.Approval) int {
	return slices.Index([]v1alpha1.Approval{v1alpha1.ApprovalToolChanges, v1alpha1.ApprovalAlways}, approval)
}

func (c *check) secrets(references []v1alpha1.Reference) {
	for _, reference := range references {
		if reference.Kind == v1alpha1.KindSecret {
			c.secret(reference.Name)
		}
	}
}

func (c *check) secret(name string) { c.require(RuleSecrets, c.Secrets, matchName, "the Secret", name) }

func (c *check) pod(template v1alpha1.PodTemplate) {
	if template.ServiceAccountName != "" {
		c.require(RuleServiceAccounts, c.ServiceAccounts, matchName, "the ServiceAccount", template.ServiceAccountName)
	}
	for _, secret := range template.ImagePullSecrets {
		c.secret(secret.Name)
	}
	for _, volume := range template.Volumes {
		name := "emptydir"
		switch {
		case volume.PersistentVolumeClaim != nil:
			name = "pvc/" + volume.PersistentVolumeClaim.ClaimName
		case volume.ConfigMap != nil:
			name = "configmap/" + volume.ConfigMap.Name
		case volume.Secret != nil:
			name = "secret/" + volume.Secret.SecretName
			c.secret(volume.Secret.SecretName)
		case volume.CSI != nil:
			if name = "csi/" + volume.CSI.Driver; volume.CSI.NodePublishSecretRef != nil {
				c.secret(volume.CSI.NodePublishSecretRef.Name)
			}
		}
		c.require(RuleVolumes, c.Volumes, matchName, "the volume", name)
	}
	c.override(v1alpha1.OverridePodMetadata, "podTemplate.metadata", len(template.Metadata.Labels)+len(template.Metadata.Annotations) > 0)
}

func (c *check) server(server v1alpha1.ServerSettings) {
	if server.Image != "" {
		c.require(RuleImages, c.Images, matchImage, "the image", server.Image)
	}
	c.override(v1alpha1.OverrideArgs, "servers[].args", server.Args != nil)
	c.override(v1alpha1.OverrideEnv, "servers[].env or envFrom", len(server.Env)+len(server.EnvFrom) > 0)
	c.override(v1alpha1.OverrideURL, "servers[].url", server.URL != "")
}

func (c *check) override(kind v1alpha1.Override, field string, used bool) {
	if used && c.Overrides != nil && !slices.Contains(c.Overrides, kind) {
		c.violate(RuleOverrides, "spec.%s may not be set; remove it", field)
	}
}

func (c *check) runtime(runtime v1alpha1.Runtime) {
	scope := cmp.Or(runtime.Scope, v1alpha1.ScopeShared)
	if c.Scopes != nil && !slices.Contains(c.Scopes, scope) {
		c.violate(RuleScopes, "spec.runtime.scope may not be %s; %s", scope, allowed(c.Scopes))
	}
	instances := workload.MaxInstances(runtime)
	if limit := c.Limits.Instances; limit != nil && scope == v1alpha1.ScopePerAgent && instances > int(*limit) {
		c.violate(RuleInstances, "it may have %d instances; set spec.runtime.maxInstances to %d or less", instances, *limit)
	}
	// No NetworkPolicy of the plugin's can bind a server in the agent's pod.
	if scope == v1alpha1.ScopeAgentPod && c.Egress != nil && !slices.Contains(c.Scopes, scope) {
		c.violate(RuleEgressPolicy, "under the scope AgentPod its servers have the agent's network, and the policy does not list that scope; choose another")
	}
}
