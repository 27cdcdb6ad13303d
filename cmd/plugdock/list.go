package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/cli/display"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/kube"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Aliases:           []string{"ls", "plugins"},
		Short:             "List the plugins with their skills, servers and problems",
		Example:           "  plugdock list\n  plugdock list --all-namespaces -o json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutputFlag(cmd)
	addAllNamespacesFlag(cmd)
	cmd.RunE = withCluster(func(cmd *cobra.Command, _ []string, cluster *kube.Cluster) error {
		resources, err := withProgress(cmd, theAPIServer, func() ([]v1alpha1.AgentPlugin, error) { return cluster.Plugins(cmd.Context()) })
		if err != nil {
			return err
		}
		plugins, catalogs := make([]pluginReport, len(resources)), cluster.VisibleCatalogs(cmd.Context())
		for i := range resources {
			plugins[i] = reportPlugin(cmd, inventory.Describe(&resources[i], catalogs))
		}
		return show(cmd, *output, plugins, func(page display.Page, plugins []pluginReport) {
			if len(plugins) == 0 && cluster.Namespace == "" {
				notef(cmd, "No plugin is installed. Add one with: %s", commandLine(cmd, "install SOURCE"))
			} else if len(plugins) == 0 {
				notef(cmd, "No plugin is installed in namespace %s. Add one with: %s", cluster.Namespace, commandLine(cmd, "install SOURCE"))
			}
			for i, plugin := range plugins {
				if i > 0 {
					page.Row()
				}
				if cluster.Namespace == "" {
					plugin.ID = plugin.Namespace + "/" + plugin.ID
				}
				writePlugin(page, plugin.Plugin)
				for _, step := range stepsOf(plugin.Problems) {
					page.Linef("  Next step for %s", step)
				}
			}
		})
	})
	return cmd
}

func writePlugin(page display.Page, plugin inventory.Plugin) {
	writeHeading(page, plugin)
	if len(plugin.Skills) > 0 {
		page.Row("  Skills:", skillNames(plugin))
	}
	for _, server := range plugin.Servers {
		page.Row("  Server:", fmt.Sprintf("%s (%s, %s)", server.Name, server.Type, serverState(server)))
	}
	writeReason(page, plugin)
	writeDiagnostics(page, plugin)
}

func writeReason(page display.Page, plugin inventory.Plugin) {
	if plugin.State == inventory.Failing || plugin.State == inventory.Progressing {
		page.Linef("  %s: %s", plugin.Reason, inventory.Cause(plugin.Message))
	}
}

func writeHeading(page display.Page, plugin inventory.Plugin) {
	state := string(plugin.State)
	if plugin.UpdateBlocked() {
		state = "update " + updateState(plugin.Update)
		if plugin.Serving != "" {
			state += ", serving " + plugin.Serving
		}
	}
	if plugin.Stopped != "" {
		state = "stopped by a policy"
	}
	if plugin.Pinned != "" {
		state += ", pinned to " + plugin.Pinned
	}
	if plugin.Suspended {
		state += ", suspended"
	}
	page.Linef("%s (%s)", strings.TrimSpace(plugin.ID+" "+plugin.Version), state)
	if plugin.Description != "" {
		page.Linef("  %s", strings.Join(strings.Fields(plugin.Description), " "))
	}
}

// updateState says in a word how an update stands. That of new settings is in the serving revision's entry.
func updateState(update *v1alpha1.Revision) string {
	switch {
	case update.State == v1alpha1.RevisionCandidate || update.Reason == "":
		return "in progress"
	case update.Reason == reasons.TrialFailed || update.Reason == reasons.RolledBack:
		return "failed"
	}
	return "held"
}

func writeDiagnostics(page display.Page, plugin inventory.Plugin) {
	for _, d := range plugin.Diagnostics {
		writeDiagnostic(page, "  ", fromStatus(d))
	}
	if plugin.OmittedDiagnostics > 0 {
		page.Linef("  and %d more; plugdock validate on the plugin's folder lists all", plugin.OmittedDiagnostics)
	}
}

func skillNames(plugin inventory.Plugin) string {
	var names []string
	for _, skill := range plugin.Skills {
		names = append(names, skill.Name)
	}
	if plugin.OmittedSkills > 0 {
		names = append(names, fmt.Sprintf("and %d more", plugin.OmittedSkills))
	}
	return strings.Join(names, ", ")
}

func serverState(server inventory.Server) string {
	if server.Ready {
		return display.Count(int(server.ToolCount), "tool")
	}
	return server.Reason
}
