package controller

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/pluginspec"
)

// reportContent says what the served revision holds, and what is wrong with it.
func (p *pluginPass) reportContent(running *runningServers, catalogs []pluginView) {
	p.status.Manifest, p.status.Skills, p.status.SkillCount = nil, nil, nil
	if plugin := p.served.Plugin; plugin != nil {
		p.status.Manifest = &v1alpha1.Manifest{
			Name:        plugin.Manifest.Name,
			Version:     boundedName(plugin.Manifest.Version),
			Description: boundedText(plugin.Manifest.Description),
			Homepage:    boundedName(plugin.Manifest.Homepage),
			License:     boundedName(plugin.Manifest.License),
		}
		p.status.SkillCount = count(len(plugin.Skills))
		for _, skill := range plugin.Skills[:min(len(plugin.Skills), v1alpha1.MaxStatusSkills)] {
			p.status.Skills = append(p.status.Skills, v1alpha1.SkillStatus{Name: skill.Name})
		}
	}
	p.reportDegraded()
	if p.checked {
		p.reportDiagnostics(slices.Concat(p.attempted, p.unsettledDiagnostics(), p.settingsDiagnostics(running), p.catalogDiagnostics(catalogs)))
	}
}

func (p *pluginPass) reportDegraded() {
	var skipped []pluginspec.Diagnostic
	for _, diagnostic := range p.served.Diagnostics {
		if diagnostic.Severity == pluginspec.Error {
			skipped = append(skipped, diagnostic)
		}
	}
	if len(skipped) == 0 {
		p.conditions.set(v1alpha1.ConditionDegraded, metav1.ConditionFalse, v1alpha1.ReasonNothingSkipped, "")
		return
	}
	p.conditions.set(v1alpha1.ConditionDegraded, metav1.ConditionTrue, v1alpha1.ReasonComponentsSkipped,
		fmt.Sprintf("%s in status.diagnostics, starting with: %s", plural(len(skipped), "error"), skipped[0]))
}

func (p *pluginPass) reportDiagnostics(all []pluginspec.Diagnostic) {
	// A rejected revision and the served one, or two catalogs, may find the same.
	seen := map[pluginspec.Diagnostic]bool{}
	all = slices.DeleteFunc(all, func(diagnostic pluginspec.Diagnostic) bool {
		repeated := seen[diagnostic]
		seen[diagnostic] = true
		return repeated
	})
	kept, omitted := pluginspec.Bound(all, v1alpha1.MaxStatusDiagnostics)
	p.status.Diagnostics, p.status.OmittedDiagnostics = nil, int32(omitted)
	for _, d := range kept {
		p.status.Diagnostics = append(p.status.Diagnostics, v1alpha1.Diagnostic{
			Severity: string(d.Severity), Code: string(d.Code), Component: string(d.Component),
			Name: d.Name, Path: d.Path, Line: int32(d.Line), Message: d.Message,
		})
	}
}

// reportedDiagnostics returns those of a status that catalogs found, or else all the others.
func reportedDiagnostics(status *v1alpha1.AgentPluginStatus, ofCatalogs bool) []pluginspec.Diagnostic {
	var diagnostics []pluginspec.Diagnostic
	for _, d := range status.Diagnostics {
		if (pluginspec.Code(d.Code) == pluginspec.CodeSkillShadowed) == ofCatalogs {
			diagnostics = append(diagnostics, pluginspec.Diagnostic{
				Severity: pluginspec.Severity(d.Severity), Code: pluginspec.Code(d.Code), Component: pluginspec.Component(d.Component),
				Name: d.Name, Path: d.Path, Line: int(d.Line), Message: d.Message,
			})
		}
	}
	return diagnostics
}

func (p *pluginPass) catalogDiagnostics(catalogs []pluginView) []pluginspec.Diagnostic {
	var diagnostics []pluginspec.Diagnostic
	for _, catalog := range catalogs {
		if !catalog.built {
			return reportedDiagnostics(p.status, true)
		}
		diagnostics = append(diagnostics, catalog.diagnostics...)
	}
	return diagnostics
}

// unsettledDiagnostics returns the served revision's, less the warnings that spec.servers has answered.
func (p *pluginPass) unsettledDiagnostics() []pluginspec.Diagnostic {
	return slices.DeleteFunc(slices.Clone(p.served.Diagnostics), func(d pluginspec.Diagnostic) bool {
		return d.Code == pluginspec.CodeLoopbackURL && p.resource.Spec.Server(d.Name).URL != ""
	})
}

// settingsDiagnostics finds where the AgentPlugin and the plugin do not fit together.
func (p *pluginPass) settingsDiagnostics(running *runningServers) []pluginspec.Diagnostic {
	if p.served.Plugin == nil {
		return nil
	}
	var diagnostics []pluginspec.Diagnostic
	warn := func(code pluginspec.Code, server, message string) {
		diagnostics = append(diagnostics, pluginspec.Diagnostic{
			Severity: pluginspec.Warning, Code: code, Component: pluginspec.ComponentServer, Name: server, Path: "mcp.json", Message: message,
		})
	}
	for _, server := range p.servedServers() {
		switch settings, stdio := p.resource.Spec.Server(server.Name), server.Type == pluginspec.Stdio; {
		case stdio && settings.RemoteSettings != v1alpha1.RemoteSettings{}:
			warn(pluginspec.CodeSettingIgnored, server.Name,
				"it is a stdio server, so url and auth in spec.servers have no effect; give it credentials with env or envFrom")
		case !stdio && !equality.Semantic.DeepEqual(settings.StdioSettings, v1alpha1.StdioSettings{}):
			warn(pluginspec.CodeSettingIgnored, server.Name,
				"it is a remote server, so of spec.servers only url, auth and disabled have an effect; give it credentials with auth")
		}
	}
	for _, settings := range p.resource.Spec.Servers {
		if !slices.ContainsFunc(p.servedServers(), func(server pluginspec.Server) bool { return server.Name == settings.Name }) {
			warn(pluginspec.CodeUnknownServer, settings.Name,
				"spec.servers names it, but the plugin has no valid server of that name; use a name from status.servers")
		}
	}
	for _, server := range running.servers {
		for _, name := range server.Hints.Env {
			_, supplied := running.variables[server.Name][name]
			if !supplied && running.blocked == nil && !slices.ContainsFunc(server.Settings.Env, func(v corev1.EnvVar) bool { return v.Name == name }) {
				warn(pluginspec.CodeVariableNotSupplied, server.Name,
					fmt.Sprintf("its author says that it needs the variable %q; supply it in spec.servers[].env or envFrom", name))
			}
		}
	}
	return diagnostics
}
