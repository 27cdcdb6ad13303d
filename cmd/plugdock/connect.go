package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/plugdock/plugdock/api/v1alpha1"
	catalogs "github.com/plugdock/plugdock/internal/cli/connect"
	"github.com/plugdock/plugdock/internal/gateway/upstream/remote"
	"github.com/plugdock/plugdock/internal/oauth"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/sidecar"
	"github.com/plugdock/plugdock/internal/workload"
)

func connectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "connect [CATALOG|URL]...",
		Short: "Give the agents on this machine the skills and tools that a pod gets",
		Long: `Keep a folder of skills and client settings current, and serve the tools on loopback, until Ctrl-C.

A URL is a catalog's externalURL: you sign in, and get what its rules grant you. NAME or NAMESPACE/NAME
goes through your kubeconfig, as the catalog's administrator. Of several catalogs, the first wins a name.
Every program on this machine can use the port in your name.`,
		Example:           "  plugdock connect\n  plugdock connect team-a/default https://plugins.example.com",
		ValidArgsFunction: completeNames(&v1alpha1.AgentCatalogList{}),
	}
	var options sidecar.Options
	name, login := addCatalogFlag(cmd), addOAuthFlags(cmd)
	port := cmd.Flags().Uint16("port", workload.GatewayPort, "the port to listen on; 0 takes a free one")
	cmd.Flags().StringVar(&options.Dir, "dir", "", "the `folder` to keep current (default ~/.plugdock/agent-plugins)")
	cmd.Flags().StringSliceVar(&options.OwnSkills, "own-skills", nil, "`names` of skills that your agent has itself")
	cmd.Flags().StringSliceVar(&options.OwnServers, "own-servers", nil, "`names` of MCP servers that your agent has itself")
	cmd.Flags().DurationVar(&options.StartupTimeout, "timeout", 30*time.Second, "how long to wait for the catalogs at first")
	_ = cmd.MarkFlagDirname("dir")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || cmd.Flags().Changed("catalog") {
			args = slices.Insert(args, 0, *name)
		}
		targets := make([]catalogs.Target, len(args))
		var err error
		for i, arg := range args {
			if targets[i], err = catalogs.ParseTarget(arg); err != nil {
				return usageError{err}
			}
		}
		if options.Dir, err = ownFolder(options.Dir, "agent-plugins"); err != nil {
			return err
		}
		lock, err := sidecar.LockFolder(options.Dir)
		if err != nil {
			return fmt.Errorf("%w; choose another --dir", err)
		}
		defer lock.Close()
		listener, err := listenOnLoopback(*port)
		if err != nil {
			return err
		}
		defer listener.Close()

		// Changes are news only once the folder is complete.
		var started atomic.Bool
		options.Log = slog.New(plainLog{
			note:  func(text string) { notef(cmd, "%s", text) },
			shows: func(record slog.Record) bool { return record.Level >= slog.LevelWarn || started.Load() },
		})
		for _, target := range targets {
			next, err := reach(cmd, target, *login, options.Log)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(options.Catalogs, func(c sidecar.Catalog) bool { return c.String() == next.String() }) {
				options.Catalogs = append(options.Catalogs, next)
			}
		}
		stop := showProgress(cmd, "the catalogs' skills and tools")
		defer stop()
		options.OnStart = func() {
			stop()
			started.Store(true)
			notef(cmd, "Connected. Start your agent now, and press Ctrl-C here when you are done.")
			_, _ = fmt.Fprint(cmd.OutOrStdout(), agentPaths(listener.Addr(), options.Dir))
		}
		return sidecar.Run(cmd.Context(), listener, options)
	}
	return cmd
}

// reach reads the kubeconfig only for a catalog that is not given by its URL.
func reach(cmd *cobra.Command, target catalogs.Target, login oauth.Options, log *slog.Logger) (_ sidecar.Catalog, err error) {
	if target.URL == nil {
		cluster, err := connect(cmd)
		if err != nil {
			return sidecar.Catalog{}, err
		}
		return catalogs.ThroughCluster(cmd.Context(), cluster.In(cmp.Or(target.Namespace, cluster.Namespace)), target.Name)
	}
	if login.Outbound, err = remote.NewOutbound(""); err != nil {
		return sidecar.Catalog{}, err
	}
	login.ClientSecret = os.Getenv(envClientSecret)
	login.Visit = func(page string) {
		notef(cmd, "To sign in to %s, open:", target.URL)
		cmd.PrintErrf("\n  %s\n\n", pluginspec.Printable(page, maxURLBytes))
	}
	return catalogs.AsPerson(cmd.Context(), target.URL, login, log)
}
