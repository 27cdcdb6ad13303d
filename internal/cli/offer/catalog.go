package offer

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/cli/grants"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/nextstep"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/kube"
)

// Catalog is a catalog with its rules compiled.
type Catalog struct {
	*inventory.Catalog
	// Key is NAMESPACE/NAME.
	Key      string
	Selector labels.Selector
	Grants   grants.Catalog
	Problems []inventory.Problem
	// PluginCount is how many plugins it selects. The other two count what some agent gets.
	PluginCount, SkillCount, ToolCount int

	served map[string]*inventory.GatewayPlugin
	// anyone has every rule, and so all that some caller gets.
	anyone access.Grant
	deny   config.ToolRules
}

func newCatalog(source *inventory.Catalog, shell nextstep.Shell) *Catalog {
	c := &Catalog{Catalog: source, Key: path.Join(source.Namespace, source.Name), served: map[string]*inventory.GatewayPlugin{}}
	resource := cmp.Or(source.Resource, &v1alpha1.AgentCatalog{})
	spec := &resource.Spec
	rules := config.Config{Name: c.Name, Namespace: c.Namespace, Access: kube.AccessRules(spec.Access), Tools: kube.ToolPolicy(spec.Tools)}
	for _, provider := range spec.Authentication.OIDC {
		rules.Identity.OIDC = append(rules.Identity.OIDC, config.Provider(provider))
	}
	c.Grants = grants.Catalog{Policy: access.Compile(&rules, nil), Plugins: source.Served}
	c.anyone = access.Grant{Rules: c.Grants.Policy.Rules}
	c.deny = config.ToolPolicy{Deny: spec.Tools.Deny, MaxNameLength: rules.Tools.MaxNameLength}.Rules()
	c.Problems = inventory.CatalogProblems(resource, shell)
	c.Selector, _ = resource.PluginSelector()
	for i := range source.Served {
		c.served[source.Served[i].ID] = &source.Served[i]
	}
	return c
}

// selects goes by the members while the selector is invalid, as the operator does.
func (c *Catalog) selects(p *inventory.Plugin) bool {
	if c.Selector == nil {
		return c.served[p.ID] != nil
	}
	return p.Resource == nil || c.Selector.Matches(labels.Set(p.Resource.Labels))
}

// whyNotPlugin is empty if some agent gets the plugin from this catalog.
func (c *Catalog) whyNotPlugin(p *inventory.Plugin) string {
	switch {
	case c.served[p.ID] == nil && c.Resource == nil:
		return "No version of the plugin has loaded yet."
	case c.served[p.ID] == nil && (!c.Partial || p.Serving == ""):
		return fmt.Sprintf("Catalog %q does not serve the plugin yet.", c.Name)
	case !c.anyone.Plugin(p.ID):
		return fmt.Sprintf("No rule in spec.access of catalog %q grants the plugin.", c.Name)
	}
	return ""
}

// whyShadowed words a diagnostic anew for a catalog that is in no cluster, whose user has no other to choose.
func (c *Catalog) whyShadowed(d v1alpha1.Diagnostic) string {
	if c.Resource != nil {
		return "Shadowed: " + d.Message + "."
	}
	holder := "another plugin"
	for _, plugin := range c.Served {
		if slices.ContainsFunc(plugin.Skills, func(skill catalog.SkillEntry) bool { return skill.Name == d.Name }) {
			holder = fmt.Sprintf("plugin %q", plugin.ID)
		}
	}
	return "Shadowed: the name belongs to " + holder + ", which had it first; rename one of the two."
}

// whyNotTool is empty if some agent gets the tool, provided that it gets the plugin.
func (c *Catalog) whyNotTool(tool access.Tool) string {
	switch {
	case !c.deny.Permits(tool.Plugin, tool.Server, tool.Name):
		return fmt.Sprintf("Denied by spec.tools.deny of catalog %q.", c.Name)
	case !c.Grants.Policy.Tools.Permits(tool.Plugin, tool.Server, tool.Name):
		return fmt.Sprintf("Not in spec.tools.allow of catalog %q.", c.Name)
	case !c.anyone.RulesCover(tool):
		return fmt.Sprintf("No rule in spec.access of catalog %q grants the tool.", c.Name)
	}
	return ""
}
