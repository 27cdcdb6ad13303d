// Package offer works out what agents really get of each plugin, and why they do not get the rest.
package offer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/nextstep"
	"github.com/plugdock/plugdock/internal/gateway/access"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// Index is an overview with plugins and catalogs joined. It never changes.
type Index struct {
	Overview inventory.Overview
	// Plugins has those with problems first.
	Plugins  []*Plugin
	Catalogs []*Catalog
}

// Plugin is a plugin as agents get it.
type Plugin struct {
	*inventory.Plugin
	// Key is NAMESPACE/NAME.
	Key    string
	Faults []inventory.Problem
	// Catalogs are those that select it, and Reach says which of them offer it.
	Catalogs []*Catalog
	Reach
	SkillOffers           []Skill
	ToolOffers            []Tool
	SkillCount, ToolCount Count

	// Origin is a catalog whose gateway has the plugin's files and tools, if there is one. Digest names those files.
	Origin *Catalog
	Digest snapshot.Digest
}

// Reach says which catalogs offer a thing to some agent, and why the others do not.
type Reach struct {
	OfferedBy []*Catalog
	WhyNot    []string
}

// Withheld reports whether it is known that no agent gets the thing.
func (r Reach) Withheld() bool { return len(r.OfferedBy) == 0 && len(r.WhyNot) > 0 }

func (r *Reach) add(c *Catalog, whyNot string) {
	if whyNot == "" {
		r.OfferedBy = append(r.OfferedBy, c)
	} else {
		r.WhyNot = append(r.WhyNot, whyNot)
	}
}

// Skill is a skill that has loaded.
type Skill struct {
	inventory.Skill
	Reach
}

// Tool is a tool that a server has listed.
type Tool struct {
	inventory.Tool
	Server string
	Reach
	// Definition is set for a tool from a record. That of any other is at the plugin's Origin.
	Definition json.RawMessage
}

// Count is how many of a plugin's skills or tools some agent gets.
type Count struct {
	Offered, Total int
	// AtMost means that Offered is an upper bound, since a catalog could not be read in full.
	AtMost bool
}

// New joins an overview. Next steps are spelled for shell, in each resource's namespace.
func New(overview inventory.Overview, shell nextstep.Shell) *Index {
	index, byNamespace := &Index{Overview: overview}, map[string][]*Catalog{}
	for i := range overview.Catalogs {
		shell.Namespace = overview.Catalogs[i].Namespace
		c := newCatalog(&overview.Catalogs[i], shell)
		index.Catalogs, byNamespace[c.Namespace] = append(index.Catalogs, c), append(byNamespace[c.Namespace], c)
	}
	for i := range overview.Plugins {
		source := &overview.Plugins[i]
		shell.Namespace = source.Namespace
		p := &Plugin{Plugin: source, Key: path.Join(source.Namespace, source.ID), Faults: source.Problems(shell)}
		p.join(byNamespace[p.Namespace])
		index.Plugins = append(index.Plugins, p)
	}
	slices.SortStableFunc(index.Plugins, func(a, b *Plugin) int { return cmp.Compare(a.rank(), b.rank()) })
	return index
}

// Plugin returns the plugin of a key, or nil.
func (x *Index) Plugin(key string) *Plugin {
	if i := slices.IndexFunc(x.Plugins, func(p *Plugin) bool { return p.Key == key }); i >= 0 {
		return x.Plugins[i]
	}
	return nil
}

// Catalog returns the catalog of a key, or nil.
func (x *Index) Catalog(key string) *Catalog {
	if i := slices.IndexFunc(x.Catalogs, func(c *Catalog) bool { return c.Key == key }); i >= 0 {
		return x.Catalogs[i]
	}
	return nil
}

// HasProblems reports whether somebody has to look at the plugin.
func (p *Plugin) HasProblems() bool { return len(p.Faults) > 0 || p.State == inventory.Degraded }

// PartlyWithheld reports whether there is something of the plugin that no agent gets.
func (p *Plugin) PartlyWithheld() bool {
	return p.Unoffered() || p.SkillCount.Offered < p.SkillCount.Total || p.ToolCount.Offered < p.ToolCount.Total
}

// Unoffered reports whether the plugin works, and yet no agent gets it.
func (p *Plugin) Unoffered() bool {
	return p.Withheld() && (p.State == inventory.Ready || p.State == inventory.Degraded)
}

func (p *Plugin) rank() int {
	switch {
	case p.State == inventory.Failing && !p.UpdateBlocked():
		return 0
	case p.HasProblems():
		return 1
	case p.Unoffered():
		return 2
	}
	return 3
}

func (p *Plugin) join(catalogs []*Catalog) {
	skills, tools := map[string]int{}, map[[2]string]int{}
	for i, skill := range p.Skills {
		p.SkillOffers, skills[skill.Name] = append(p.SkillOffers, Skill{Skill: skill}), i
	}
	for _, c := range catalogs {
		if !c.selects(p.Plugin) {
			continue
		}
		c.PluginCount++
		p.Catalogs = append(p.Catalogs, c)
		served := c.served[p.ID]
		if served == nil {
			continue
		}
		if p.Origin == nil && c.Gateway != nil {
			p.Origin, p.Digest = c, served.Digest
		}
		// A status lists only the first skills, and no descriptions.
		for _, skill := range served.Skills {
			if i, listed := skills[skill.Name]; listed {
				p.SkillOffers[i].Description = skill.Description
			} else {
				skills[skill.Name] = len(p.SkillOffers)
				p.SkillOffers = append(p.SkillOffers, Skill{Skill: inventory.Skill{Name: skill.Name, Description: skill.Description}})
			}
		}
		for _, server := range served.Servers {
			for _, tool := range slices.Concat(server.Tools, server.WithheldTools) {
				if key := [2]string{server.Name, tool.OwnName}; tools[key] == 0 {
					tools[key]++
					p.ToolOffers = append(p.ToolOffers, Tool{Tool: tool, Server: server.Name})
				}
			}
		}
	}
	for _, c := range p.Catalogs {
		p.offerIn(c)
	}
	if p.notSelected() {
		p.WhyNot = []string{"No catalog selects the plugin."}
		for i := range p.SkillOffers {
			p.SkillOffers[i].Reach = p.Reach
		}
	}
	p.count()
}

// notSelected goes by the status, since the user may be unable to list catalogs.
func (p *Plugin) notSelected() bool {
	if len(p.Catalogs) > 0 || p.Resource == nil {
		return false
	}
	published := meta.FindStatusCondition(p.Resource.Status.Conditions, v1alpha1.ConditionPublished)
	return published != nil && published.Reason == reasons.NotSelected
}

func (p *Plugin) offerIn(c *Catalog) {
	whyNot := c.whyNotPlugin(p.Plugin)
	p.add(c, whyNot)
	shadowed := map[string]string{}
	for _, d := range slices.Concat(p.Diagnostics, cmp.Or(c.served[p.ID], &inventory.GatewayPlugin{}).Diagnostics) {
		// A status has the diagnostics of all catalogs, and only the message tells them apart.
		if d.Code == string(pluginspec.CodeSkillShadowed) && strings.Contains(d.Message, fmt.Sprintf("catalog %q", c.Name)) {
			shadowed[d.Name] = c.whyShadowed(d)
		}
	}
	for i := range p.SkillOffers {
		why := cmp.Or(whyNot, shadowed[p.SkillOffers[i].Name])
		if p.SkillOffers[i].add(c, why); why == "" {
			c.SkillCount++
		}
	}
	for i := range p.ToolOffers {
		tool := &p.ToolOffers[i]
		why := cmp.Or(whyNot, c.whyNotTool(p.describe(tool)))
		if tool.add(c, why); why == "" {
			c.ToolCount++
		}
	}
}

func (p *Plugin) describe(tool *Tool) access.Tool {
	return access.Tool{Plugin: p.ID, Server: tool.Server, Name: tool.OwnName, ReadOnly: tool.ReadOnly}
}

// count takes what no catalog has named as offered, unless the whole plugin is withheld.
func (p *Plugin) count() {
	skills, tools := &p.SkillCount, &p.ToolCount
	for _, server := range p.Servers {
		tools.Total += int(server.ToolCount)
	}
	skills.Total, tools.Total = max(len(p.Skills)+p.OmittedSkills, len(p.SkillOffers)), max(tools.Total, len(p.ToolOffers))
	if p.Withheld() {
		return
	}
	skills.Offered, tools.Offered = skills.Total, tools.Total
	for _, skill := range p.SkillOffers {
		if skill.Withheld() {
			skills.Offered--
		}
	}
	for _, tool := range p.ToolOffers {
		if tool.Withheld() {
			tools.Offered--
		}
	}
	unrestricted := func(c *Catalog) bool { return c.Grants.Policy.IsDefault() && !c.Grants.Policy.Tools.Restricts() }
	skills.AtMost = len(p.Catalogs) == 0 || len(p.SkillOffers) < skills.Total
	tools.AtMost = len(p.ToolOffers) < tools.Total && !slices.ContainsFunc(p.OfferedBy, unrestricted)
}
