package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/ui"
)

func uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show the plugins in a browser",
		Long: `Serve a read-only page of what is wrong, what agents get, and who uses it.
It listens on loopback only, and shows what your own kubeconfig may read.`,
		Example:           "  plugdock ui\n  plugdock ui --all-namespaces --port 8080",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	port := cmd.Flags().Uint16("port", 0, "the port to listen on (default: a free one)")
	addAllNamespacesFlag(cmd)
	cmd.RunE = withCluster(func(cmd *cobra.Command, _ []string, cluster *kube.Cluster) error {
		// A wrong context is reported here, not in the browser.
		stop := showProgress(cmd, theAPIServer)
		err := cluster.List(cmd.Context(), &v1alpha1.AgentPluginList{}, client.InNamespace(cluster.Namespace), client.Limit(1))
		if stop(); err != nil {
			return err
		}
		listener, err := listenOnLoopback(*port)
		if err != nil {
			return err
		}
		page, serve := newPage(cmd, listener, ui.NewCluster(cluster, shellOf(cmd)))
		notef(cmd, "Open this address in a browser. Press Ctrl-C to stop.")
		_, _ = fmt.Fprintln(cmd.OutOrStdout(), page)
		return serve()
	})
	return cmd
}

// newPage returns the address of a source's page, and a function that serves it until the command is stopped.
func newPage(cmd *cobra.Command, listener net.Listener, source ui.Source) (address string, serve func() error) {
	page := ui.New(source)
	server := &http.Server{Handler: page, ReadHeaderTimeout: 10 * time.Second}
	return fmt.Sprintf("http://%s%s", listener.Addr(), page.Path), func() error {
		defer context.AfterFunc(cmd.Context(), func() { _ = server.Close() })()
		if err := server.Serve(listener); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
}
