package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/cli/nextstep"
)

type flagsKey struct{}

// addClusterFlags gives every command kubectl's flags, which connect finds in the context that this returns.
func addClusterFlags(ctx context.Context, root *cobra.Command) context.Context {
	flags := kube.BindFlags(root.PersistentFlags())
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, flag.Name)
	})
	_ = root.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return flags.Contexts(), cobra.ShellCompDirectiveNoFileComp
	})
	_ = root.RegisterFlagCompletionFunc("namespace", completeNames(&corev1.NamespaceList{}))
	return context.WithValue(ctx, flagsKey{}, flags)
}

func clusterFlags(cmd *cobra.Command) *kube.Flags {
	flags, _ := cmd.Root().Context().Value(flagsKey{}).(*kube.Flags)
	return flags
}

const allNamespacesFlag = "all-namespaces"

func addAllNamespacesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP(allNamespacesFlag, "A", false, "show the plugins of every namespace")
}

func connect(cmd *cobra.Command) (*kube.Cluster, error) {
	cluster, err := clusterFlags(cmd).Connect()
	if all, _ := cmd.Flags().GetBool(allNamespacesFlag); all && err == nil {
		cluster = cluster.In("")
	}
	return cluster, err
}

// runE is the type of a cobra.Command's RunE.
type runE = func(cmd *cobra.Command, args []string) error

// withCluster makes a command that connects before it runs.
func withCluster(run func(cmd *cobra.Command, args []string, cluster *kube.Cluster) error) runE {
	return func(cmd *cobra.Command, args []string) error {
		cluster, err := connect(cmd)
		if err != nil {
			return err
		}
		return run(cmd, args, cluster)
	}
}

// withPlugin makes a command that also reads the plugin that its first argument names. With no argument, the plugin is nil.
func withPlugin(run func(cmd *cobra.Command, args []string, cluster *kube.Cluster, plugin *v1alpha1.AgentPlugin) error) runE {
	return withCluster(func(cmd *cobra.Command, args []string, cluster *kube.Cluster) (err error) {
		var plugin *v1alpha1.AgentPlugin
		if len(args) > 0 {
			plugin, err = withProgress(cmd, theAPIServer, func() (*v1alpha1.AgentPlugin, error) { return cluster.Plugin(cmd.Context(), args[0]) })
			if err != nil {
				return err
			}
		}
		return run(cmd, args, cluster, plugin)
	})
}

func addCatalogFlag(cmd *cobra.Command) *string {
	name := cmd.Flags().String("catalog", v1alpha1.DefaultCatalog, "the AgentCatalog to ask")
	_ = cmd.RegisterFlagCompletionFunc("catalog", completeNames(&v1alpha1.AgentCatalogList{}))
	return name
}

// shellOf aims commands at the cluster and the namespace that this one was given.
func shellOf(cmd *cobra.Command) nextstep.Shell {
	shell := nextstep.Shell{Program: cmd.Root().DisplayName()}
	shell.Namespace, _ = cmd.Flags().GetString("namespace")
	shell.Context, _ = cmd.Flags().GetString("context")
	return shell
}

// commandLine spells out a command of this program for the same cluster and namespace.
func commandLine(cmd *cobra.Command, words string) string {
	return shellOf(cmd).Command("plugdock " + words)
}
