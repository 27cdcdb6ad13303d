package main

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/cli/toolcall"
	"github.com/plugdock/plugdock/internal/gateway/auth"
)

const completionTimeout = 5 * time.Second

// shellSafe is what may be put on a user's command line. A plugin chooses its servers' names.
var shellSafe = regexp.MustCompile(`^[\pL\pN][\pL\pN._/:@-]*$`)

// completion offers names from the cluster, and nothing if the cluster does not answer.
func completion(names func(context.Context, *kube.Cluster) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (all []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTimeout)
		defer cancel()
		if cluster, err := connect(cmd); err == nil {
			// API discovery takes no context, so the request runs in a goroutine that can be abandoned.
			found := make(chan []string, 1)
			go func() { found <- names(ctx, cluster) }()
			select {
			case all = <-found:
			case <-ctx.Done():
			}
		}
		return slices.DeleteFunc(all, func(name string) bool { return !shellSafe.MatchString(name) }), cobra.ShellCompDirectiveNoFileComp
	}
}

// listNames fetches only metadata: no plugin's status, and no Secret's data.
func listNames(ctx context.Context, cluster *kube.Cluster, like client.ObjectList, prefix string) (names []string) {
	var list metav1.PartialObjectMetadataList
	kind, _ := cluster.GroupVersionKindFor(like) // The client knows each kind that is completed.
	list.SetGroupVersionKind(kind)
	_ = cluster.List(ctx, &list, client.InNamespace(cluster.Namespace))
	for _, item := range list.Items {
		names = append(names, prefix+item.Name)
	}
	return names
}

// completeNames offers the names of the objects of one kind.
func completeNames(list client.ObjectList) cobra.CompletionFunc {
	return completion(func(ctx context.Context, cluster *kube.Cluster) []string { return listNames(ctx, cluster, list, "") })
}

// firstArgument offers nothing once there is an argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

var (
	completeFolder = firstArgument(cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
	completePlugin = firstArgument(completion(func(ctx context.Context, cluster *kube.Cluster) []string {
		return listNames(ctx, cluster, &v1alpha1.AgentPluginList{}, "")
	}))
	completePluginOrSet = firstArgument(completion(func(ctx context.Context, cluster *kube.Cluster) []string {
		return append(listNames(ctx, cluster, &v1alpha1.AgentPluginList{}, ""), listNames(ctx, cluster, &v1alpha1.AgentPluginSetList{}, "set/")...)
	}))
	completeSecrets = completeNames(&corev1.SecretList{})
)

// completeOfPlugin offers names from the plugin that the first argument names.
func completeOfPlugin(names func(*v1alpha1.AgentPlugin) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completion(func(ctx context.Context, cluster *kube.Cluster) []string {
			if plugin, err := cluster.Plugin(ctx, args[0]); err == nil {
				return names(plugin)
			}
			return nil
		})(cmd, args, prefix)
	}
}

// completeAfterPlugin offers a plugin, and then names from it for up to limit arguments.
func completeAfterPlugin(limit int, names func(*v1alpha1.AgentPlugin) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 || len(args) > limit {
			return completePlugin(cmd, args, prefix)
		}
		return completeOfPlugin(names)(cmd, args, prefix)
	}
}

func serverNames(plugin *v1alpha1.AgentPlugin) (names []string) {
	for _, server := range plugin.Status.Servers {
		names = append(names, server.Name)
	}
	return names
}

func revisionNames(plugin *v1alpha1.AgentPlugin) (names []string) {
	for _, entry := range plugin.Status.History {
		names = append(names, entry.Name)
	}
	return names
}

// agentNames spells each caller that has an instance as findInstance takes it.
func agentNames(plugin *v1alpha1.AgentPlugin) (names []string) {
	for _, instance := range plugin.Status.Instances {
		switch namespace, account, isAgent := auth.SplitAgent(instance.Caller); {
		case !isAgent:
			names = append(names, instance.Name)
		case namespace == plugin.Namespace:
			names = append(names, account)
		default:
			names = append(names, namespace+"/"+account)
		}
	}
	return names
}

func completeTools(catalog *string) cobra.CompletionFunc {
	return completion(func(ctx context.Context, cluster *kube.Cluster) (names []string) {
		_ = toolcall.WithSession(ctx, cluster, *catalog, version, func(session *toolcall.Session) error {
			for _, tool := range session.Tools {
				names = append(names, tool.Name)
			}
			return nil
		})
		return names
	})
}

// completeCallers offers the namespace's ServiceAccounts, and the callers that a catalog's rules name.
func completeCallers(catalog *string) cobra.CompletionFunc {
	return completion(func(ctx context.Context, cluster *kube.Cluster) []string {
		names := listNames(ctx, cluster, &corev1.ServiceAccountList{}, "")
		if rules, err := readGrants(ctx, cluster, *catalog); err == nil {
			for _, usable := range rules.Everyone() {
				names = append(names, usable.Caller)
			}
		}
		return names
	})
}
