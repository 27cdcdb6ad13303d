package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/plugdock/plugdock/internal/cli/dev"
	"github.com/plugdock/plugdock/internal/cli/display"
	"github.com/plugdock/plugdock/internal/cli/install"
	"github.com/plugdock/plugdock/internal/cli/nextstep"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/sidecar"
	"github.com/plugdock/plugdock/internal/workload"
)

const devBridgeName = "dev-bridge"

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev [DIR]...",
		Short: "Serve local plugin folders to the agents on this machine, with no cluster",
		Long: `Serve plugin folders as a cluster would, and follow every change to them, until Ctrl-C. Each DIR is a
plugin of any layout, a marketplace or a directory of plugins. The default is the current folder.

The plugins' servers run unsandboxed, with your rights and your environment. Run only plugins that you trust.`,
		Example: "  plugdock dev\n  plugdock dev ~/plugins --set API_TOKEN",
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
	}
	flags := cmd.Flags()
	port := flags.Uint16("port", workload.GatewayPort, "the port to listen on; 0 takes a free one")
	stateDir := flags.String("dir", "", "the `folder` for the skills, the clients' files and the plugins' data (default ~/.plugdock/dev)")
	settings := flags.StringArray("set", nil, "a variable, as `NAME=VALUE`, or as NAME to take it from your environment")
	strict := flags.Bool("strict", false, "hold the plugins to the letter of the standard")
	logs := flags.Bool("logs", false, "print what the servers write to their standard error")
	_ = cmd.MarkFlagDirname("dir")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		out := devOutput{out: cmd.ErrOrStderr(), logs: *logs}
		// The observer has said what each plugin lacks, in an author's terms.
		options := dev.Options{Observer: out, Log: slog.New(plainLog{note: out.Note, shows: func(record slog.Record) bool {
			return record.Level >= slog.LevelWarn && record.Message != sidecar.LogIncompletePlugin
		}})}
		if *strict {
			options.Policy = pluginspec.Strict
		}
		if options.Values, err = install.ParseValues(*settings, os.LookupEnv); err != nil {
			return usageError{err}
		}
		if options.StateDir, err = ownFolder(*stateDir, "dev"); err != nil {
			return err
		}
		if options.Dirs, err = devFolders(args, options.StateDir); err != nil {
			return err
		}
		program, err := os.Executable()
		if err != nil {
			return err
		}
		options.Bridge = []string{program, devBridgeName}
		listener, err := listenOnLoopback(*port)
		if err != nil {
			return err
		}
		defer listener.Close()
		session, err := dev.Open(options)
		if err != nil {
			return fmt.Errorf("%w; choose another --dir", err)
		}
		defer session.Close()

		pageListener, err := listenOnLoopback(0)
		if err != nil {
			return err
		}
		defer pageListener.Close()
		page, servePage := newPage(cmd, pageListener, session)
		go func() { _ = servePage() }()

		out.Note("Servers run unsandboxed, with your rights. Every program on this machine can call them. Press Ctrl-C to stop.")
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%sPage:    %s\n", agentPaths(listener.Addr(), session.AgentDir()), page)
		stop := showProgress(cmd, "the servers, which may download packages at their first start")
		defer stop()
		return session.Run(cmd.Context(), listener, func() {
			stop()
			out.Note("Start your agent now, with its file from the clients' folder. For Claude Code:")
			out.Note("  " + claudeCommand(session.AgentDir()))
		})
	}
	return cmd
}

func devBridgeCommand() *cobra.Command {
	return &cobra.Command{
		Use: devBridgeName, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return dev.ServeBridge(cmd.Context(), slog.New(plainLog{
				note:  func(text string) { notef(cmd, "plugdock: %s", text) },
				shows: func(record slog.Record) bool { return record.Level >= slog.LevelWarn },
			}))
		},
	}
}

func devFolders(args []string, stateDir string) (dirs []string, err error) {
	if len(args) == 0 {
		args = []string{"."}
	}
	for _, arg := range args {
		dir, err := pluginFolder(arg)
		if err != nil {
			return nil, err
		}
		// Each write there would count as an edit.
		if within, err := filepath.Rel(dir, stateDir); err == nil && filepath.IsLocal(within) {
			return nil, usageErrorf("%s holds %s, which plugdock dev writes to; name the plugins' own folder, or choose another --dir", dir, stateDir)
		}
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return nil, err
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// ownFolder is the value of --dir, or else a folder under ~/.plugdock.
func ownFolder(given, name string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".plugdock", name), err
}

func listenOnLoopback(port uint16) (net.Listener, error) {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --port", err)
	}
	return listener, nil
}

// agentPaths says where an agent on this machine finds what a labelled pod has.
func agentPaths(address net.Addr, dir string) string {
	return fmt.Sprintf("Tools:   http://%s/mcp\nSkills:  %s\nClients: %s\n", address, filepath.Join(dir, "skills"), filepath.Join(dir, "clients"))
}

// claudeCommand starts Claude Code with the skills and tools of an agent's folder.
func claudeCommand(dir string) string {
	own := func(name string) string { return nextstep.Quote(filepath.Join(dir, "clients", "claude", name)) }
	return fmt.Sprintf("claude --mcp-config %s --settings %s --add-dir %s %s", own("mcp.json"), own("settings.json"), own(""), nextstep.Quote(dir))
}

// devOutput writes what happens to the terminal, one event at a time.
type devOutput struct {
	out  io.Writer
	logs bool
}

func (o devOutput) print(write func(display.Page)) {
	noting.Lock()
	defer noting.Unlock()
	page := display.NewPage(o.out)
	write(page)
	_ = page.Flush()
}

func (o devOutput) linef(format string, args ...any) {
	o.print(func(page display.Page) { page.Linef(format, args...) })
}

func (o devOutput) Note(text string)          { o.linef("%s", text) }
func (o devOutput) Removed(plugin dev.Plugin) { o.linef("%s: removed", plugin.ID) }

func (o devOutput) Loaded(plugin dev.Plugin) {
	o.print(func(page display.Page) {
		kept := ""
		if plugin.Served != nil {
			kept = "; its last good version is still served"
		}
		if plugin.Err != nil {
			page.Linef("%s: %v%s", plugin.ID, plugin.Err, kept)
			return
		}
		report := newValidation(plugin.Loaded)
		if report.Loaded {
			page.Linef("%s: loaded %s and %s", plugin.ID, display.Count(len(report.Skills), "skill"), display.Count(len(report.Servers), "server"))
		} else {
			page.Linef("%s: rejected%s", plugin.ID, kept)
		}
		for _, d := range report.Diagnostics {
			writeDiagnostic(page, "  ", d)
		}
	})
}

func (o devOutput) Server(server health.Server) {
	if server.Ready {
		o.linef("%s: server %s is ready, with %s", server.Plugin, server.Name, display.Count(server.ToolCount, "tool"))
	} else {
		o.linef("%s: server %s: %s: %s", server.Plugin, server.Name, server.Reason, server.Message)
	}
}

func (o devOutput) Log(plugin, server, line string) {
	if o.logs {
		o.linef("%s/%s | %s", plugin, server, line)
	}
}
