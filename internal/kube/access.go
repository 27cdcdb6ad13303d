package kube

import (
	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/config"
)

// AccessRules keeps the difference between no rules, which is the default, and an empty list, which grants nothing.
func AccessRules(spec []v1alpha1.AccessRule) []config.AccessRule {
	if spec == nil {
		return nil
	}
	rules := make([]config.AccessRule, len(spec))
	for i, rule := range spec {
		rules[i] = config.AccessRule{Plugins: rule.Plugins, Allow: rule.Tools.Allow, Deny: rule.Tools.Deny, ReadOnly: rule.Tools.ReadOnly, When: rule.When}
		for _, subject := range rule.Subjects {
			rules[i].Subjects = append(rules[i].Subjects, config.Subject{Kind: config.SubjectKind(subject.Kind), Name: subject.Name, Namespace: subject.Namespace})
		}
		if limit := rule.RateLimit; limit != nil {
			rules[i].RateLimit = config.RateLimit{Calls: int(limit.Calls), Per: limit.Per.Duration}
		}
	}
	return rules
}

// ToolPolicy is a catalog's spec.tools as its gateway has it.
func ToolPolicy(spec v1alpha1.ToolPolicy) config.ToolPolicy {
	return config.ToolPolicy{
		Allow: spec.Allow, Deny: spec.Deny, MaxNameLength: int(spec.MaxNameLength), Search: spec.Discovery == v1alpha1.DiscoverySearch, Listed: spec.Listed,
	}
}
