package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/pki"
	"github.com/plugdock/plugdock/internal/sidecar"
	"github.com/plugdock/plugdock/internal/tuning"
)

func agentCommand(ctx context.Context, args []string) error {
	options := sidecar.Options{Log: slog.New(slog.NewJSONHandler(os.Stderr, nil))}
	flags := flag.NewFlagSet("runner agent", flag.ContinueOnError)
	repeated := func(list *[]string, name, usage string) {
		flags.Func(name, usage+" (repeatable)", func(value string) error {
			*list = append(*list, value)
			return nil
		})
	}
	var listen netip.AddrPort
	var catalogs, localPlugins []string
	flags.TextVar(&listen, "listen", netip.MustParseAddrPort("127.0.0.1:7741"), "loopback address for the agent")
	check := flags.Bool("check", false, "only say whether the agent may start, as a probe")
	wait := flags.Bool("wait", false, "only wait until the agent may start, as a hook")
	repeated(&catalogs, "catalog", "a catalog and its gateway, as NAMESPACE/NAME=HOST:PORT; the first wins a name")
	credentials := flags.String("credentials-dir", "", "folder with "+pki.KeyCA+", and each catalog's token as NAMESPACE/NAME")
	flags.StringVar(&options.Dir, "dir", "/agent-plugins", "folder to keep current")
	repeated(&localPlugins, "local-plugin", "a plugin that runs in this pod, as CATALOG=ID:REVISION:WORKLOAD:SERVER.SERVER")
	flags.StringVar(&options.LocalDir, "local-dir", "", "folder that is shared with the bridges of those plugins")
	flags.DurationVar(&options.StartupTimeout, "startup-timeout", 2*time.Minute, "the longest wait before the agent starts")
	flags.DurationVar(&options.GiveUpAfter, "give-up-after", 0, "exit this early if no catalog answers")
	repeated(&options.RequiredPlugins, "required-plugin", "a plugin that the agent must have")
	repeated(&options.OwnSkills, "own-skill", "the name of a skill that the agent has itself")
	repeated(&options.OwnServers, "own-server", "the name of an MCP server that the agent has itself")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *check {
		return sidecar.Started(options.Dir)
	}
	if *wait {
		return sidecar.AwaitStarted(ctx, options.Dir)
	}

	if len(catalogs) == 0 || *credentials == "" {
		return errors.New("give --catalog and --credentials-dir")
	}
	trust := pki.FromDir(*credentials)
	for _, text := range catalogs {
		key, address, _ := strings.Cut(text, "=")
		namespace, name, _ := strings.Cut(key, "/")
		if _, _, err := net.SplitHostPort(address); err != nil || namespace == "" || name == "" {
			return fmt.Errorf("--catalog %q is not like team/default=default-catalog.team.svc:7741", text)
		}
		service := &url.URL{Scheme: "https", Host: address}
		options.Catalogs = append(options.Catalogs, sidecar.InCluster(namespace, name, service, trust, filepath.Join(*credentials, key)))
	}
	if err := addLocalPlugins(options.Catalogs, localPlugins); err != nil {
		return err
	}
	if !listen.Addr().IsLoopback() {
		return fmt.Errorf("--listen %s is not on loopback, and the port asks for no token", listen)
	}
	var err error
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen.String())
	if err != nil {
		return err
	}
	// GOMEMLIMIT is the container's limit, which Go may overshoot by a large message or two before it has collected.
	debug.SetMemoryLimit(debug.SetMemoryLimit(-1) / 2)
	tuning.OneThread()
	err = sidecar.Run(ctx, listener, options)
	if err != nil {
		// kubectl describe shows this file. Outside a pod there is none.
		if file, openErr := os.OpenFile("/dev/termination-log", os.O_WRONLY, 0); openErr == nil {
			_, _ = file.WriteString(err.Error())
			_ = file.Close()
		}
	}
	return err
}
