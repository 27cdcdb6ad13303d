package catalog

import (
	"context"
	"iter"
	"strings"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
)

// identity says whose tokens the gateway accepts. Until this manager has read the cluster's keys, the published ones stay.
func (r *reconciliation) identity(published config.Identity) (identity config.Identity) {
	if identity.Cluster = r.clusterKeys.current().ClusterKeys; identity.Cluster.Issuer == "" {
		identity.Cluster = published.Cluster
	}
	for _, provider := range r.resource.Spec.Authentication.OIDC {
		identity.OIDC = append(identity.OIDC, config.Provider(provider))
	}
	if len(identity.OIDC) > 0 {
		identity.ProviderEgress = config.EgressUnder(r.Policy)
	}
	return identity
}

// checkIdentity reports a gateway that cannot verify agents.
func (r *reconciliation) checkIdentity(identity config.Identity) error {
	if err := r.clusterKeys.current().err; err != nil && identity.Cluster.Issuer == "" {
		return kube.Errorf(reasons.NoClusterKeys, "The gateway cannot verify labelled pods, because the manager cannot read the cluster's "+
			"ServiceAccount keys: %v; bind the ClusterRole system:service-account-issuer-discovery to the manager's ServiceAccount, "+
			"and give the API server an https URL as its --service-account-issuer", err)
	}
	return nil
}

// reviewRules sets RulesValid, and returns an error for rules that are not valid.
func (r *reconciliation) reviewRules(ctx context.Context, input *config.Config) error {
	policy := access.Compile(input, nil)
	if invalid := policy.Invalid(); len(invalid) > 0 {
		message := "An invalid rule grants nothing: " + strings.Join(invalid, "; ")
		r.conditions.MarkFalse(v1alpha1.ConditionRulesValid, reasons.InvalidRule, message)
		return kube.Errorf(reasons.InvalidRule, "%s", message)
	}
	var plugins []string
	var servers []access.Server
	for i := range r.selected {
		plugin := &r.selected[i]
		plugins = append(plugins, plugin.Name)
		if serving := plugin.Status.Serving(); serving != nil && (policy.Tools.Restricts() || !policy.IsDefault()) {
			record, err := r.Records.Get(ctx, plugin.Namespace, serving.Record)
			if err != nil {
				return err
			}
			for _, server := range record.Servers {
				servers = append(servers, access.Server{Plugin: plugin.Name, Name: server.Name, Tools: toolNames(record.Tools[server.Name])})
			}
		}
	}
	if unmatched := policy.Unmatched(plugins, servers); len(unmatched) > 0 {
		r.conditions.MarkFalse(v1alpha1.ConditionRulesValid, reasons.NoMatch, strings.Join(unmatched, "; "))
	} else {
		r.conditions.MarkTrue(v1alpha1.ConditionRulesValid, reasons.Succeeded, "Every rule is valid, and every pattern matches")
	}
	return nil
}

func toolNames(tools []health.Tool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, tool := range tools {
			if !yield(tool.Name) {
				return
			}
		}
	}
}
