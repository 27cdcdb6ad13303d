package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/display"
	"github.com/plugdock/plugdock/internal/cli/install"
	"github.com/plugdock/plugdock/internal/cli/inventory"
	"github.com/plugdock/plugdock/internal/cli/kube"
)

// What may stand before the slash of KIND/NAME: our own word, and kubectl's.
var (
	pluginKinds = []string{"plugin", "ap", "agentplugin", "agentplugins"}
	setKinds    = []string{"set", "aps", "agentpluginset", "agentpluginsets"}
)

// withPluginOrSet makes a command for NAME, plugin/NAME or set/NAME. A bare name is a plugin's if there is one.
func withPluginOrSet(
	runPlugin func(*cobra.Command, *kube.Cluster, *v1alpha1.AgentPlugin) error,
	runSet func(*cobra.Command, *kube.Cluster, *v1alpha1.AgentPluginSet) error,
) runE {
	return withCluster(func(cmd *cobra.Command, args []string, cluster *kube.Cluster) error {
		kind, name, qualified := strings.Cut(args[0], "/")
		if kind = strings.TrimSuffix(strings.ToLower(kind), "."+v1alpha1.GroupVersion.Group); !qualified {
			kind, name = "", args[0]
		} else if name == "" || !slices.Contains(slices.Concat(pluginKinds, setKinds), kind) {
			return usageErrorf("write NAME, plugin/NAME or set/NAME")
		}
		ctx, set := cmd.Context(), &v1alpha1.AgentPluginSet{}
		stop := showProgress(cmd, theAPIServer)
		if slices.Contains(setKinds, kind) {
			err := cluster.Get(ctx, cluster.Key(name), set)
			if stop(); apierrors.IsNotFound(err) {
				return fmt.Errorf("namespace %s has no Set %q; list them with: kubectl get agentpluginsets --all-namespaces", cluster.Namespace, name)
			} else if err != nil {
				return err
			}
			return runSet(cmd, cluster, set)
		}
		plugin, err := cluster.Plugin(ctx, name)
		// A user may have no right to read Sets.
		isSet := kind == "" && cluster.Get(ctx, cluster.Key(name), set) == nil
		switch stop(); {
		case isSet && errors.As(err, new(kube.NoPluginError)):
			return runSet(cmd, cluster, set)
		case err != nil:
			return err
		case isSet:
			notef(cmd, "This is the plugin %s. For the Set of that name, run: %s", name, commandLine(cmd, cmd.Name()+" set/"+name))
		}
		return runPlugin(cmd, cluster, plugin)
	})
}

// setReport is a Set in JSON output.
type setReport struct {
	inventory.Set
	NextSteps []string `json:"nextSteps,omitempty"`
}

func reportSet(cmd *cobra.Command, set inventory.Set) setReport {
	return setReport{set, setSteps(cmd, set)}
}

// awaitSet shows progress, then the Set. It fails unless the Set is Ready.
func (w *waitFlags) awaitSet(cmd *cobra.Command, cluster *kube.Cluster, resource *v1alpha1.AgentPluginSet, output format) error {
	if !w.wait {
		return show(cmd, output, reportSet(cmd, inventory.DescribeSet(resource)), func(display.Page, setReport) {})
	}
	name := resource.Name
	set, err := withProgress(cmd, "set/"+name, func() (inventory.Set, error) {
		return install.WaitSet(cmd.Context(), cluster, name, w.timeout, func(message string) { notef(cmd, "  %s", message) })
	})
	report := reportSet(cmd, set)
	if err == nil {
		err = show(cmd, output, report, func(page display.Page, _ setReport) {
			writeSetHeading(page, set)
			writeProblems(page, set)
		})
	}
	status := commandLine(cmd, "status set/"+name)
	switch {
	case cmd.Context().Err() != nil:
		return fmt.Errorf("stopped waiting, while the operator goes on; follow it with: %s", status)
	case err != nil:
		return err
	case set.Reason == inventory.ReasonPending:
		return fmt.Errorf("the operator has not looked at set/%s in %s\n%s", name, w.timeout, set.NextStep(shellOf(cmd)))
	case set.State == inventory.Failing, set.State == inventory.Progressing:
		return fmt.Errorf("set/%s is not Ready; follow it with: %s\n%s", name, status, strings.Join(report.NextSteps, "\n"))
	}
	noteSteps(cmd, report.NextSteps)
	return nil
}

func writeSetStatus(page display.Page, set inventory.Set) {
	writeSetHeading(page, set)
	writeFacts(page, [][2]string{{"Namespace:", set.Namespace}, {"Source:", set.Source}, {"Revision:", set.Revision}})
	writeConditions(page, set.Conditions)
	writeProblems(page, set)
}

func writeSetHeading(page display.Page, set inventory.Set) {
	state := string(set.State)
	if set.Suspended {
		state += ", suspended"
	}
	page.Linef("set/%s (%s): %d of %s ready", set.Name, state, set.ReadyCount, display.Count(int(set.PluginCount), "plugin"))
	if set.State == inventory.Failing || set.State == inventory.Progressing {
		page.Linef("  %s: %s", set.Reason, set.Message)
	}
}

func writeProblems(page display.Page, set inventory.Set) {
	writeSection(page, "Problems:", len(set.Problems))
	for _, problem := range set.Problems {
		page.Row("  "+problem.Folder, problem.Reason, problem.Message)
	}
}
