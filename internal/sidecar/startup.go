package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/mcp/tunnel"
	"github.com/plugdock/plugdock/internal/pause"
)

const (
	// startupFile says what the agent waits for, or holds startupDone.
	startupFile = workDir + "/gate"
	startupDone = "started"
	// Once one catalog has answered, the agent waits this long for another that is missing or refuses it, since that
	// may be next in the same kubectl apply.
	absentCatalogTimeout = 3 * time.Second
	// maxCauses bounds a message, which ends up in an event.
	maxCauses = 3
)

// Started returns nil once the agent may start, and until then what it waits for.
func Started(dir string) error {
	state, err := os.ReadFile(filepath.Join(dir, startupFile))
	switch {
	case err != nil:
		return errors.New("the sidecar is starting")
	case string(state) != startupDone:
		return errors.New(string(state))
	}
	return nil
}

// AwaitStarted returns once Started is nil. It needs no timeout: it ends with the container of a sidecar that gives up.
func AwaitStarted(ctx context.Context, dir string) error {
	for Started(dir) != nil {
		if !pause.For(ctx, 5*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// waitForStartup returns once the agent may start. After a restart of the sidecar, an agent that runs is not held again.
func (s *sidecar) waitForStartup(ctx context.Context) error {
	begun := time.Now()
	for logged := ""; Started(s.Dir) != nil; {
		waited := time.Since(begun)
		required, optional := s.pending(waited)
		timedOut := waited >= s.StartupTimeout

		if len(required) > 0 && (timedOut || s.GiveUpAfter > 0 && waited >= s.GiveUpAfter && s.allDown()) {
			return fmt.Errorf("the agent is not started: %s", summarize(required))
		}
		if len(required) == 0 && (timedOut || len(optional) == 0) {
			for _, g := range s.gateways {
				s.logUnavailable(g)
			}
			s.Log.Info("the agent may start", "waited", waited.Round(time.Millisecond).String())
			return s.folder.write(startupFile, []byte(startupDone))
		}
		if message := "the agent waits: " + summarize(append(required, optional...)); message != logged {
			logged = message
			s.Log.Info(message)
			if err := s.folder.write(startupFile, []byte(message)); err != nil {
				return err
			}
		}
		if !pause.Until(ctx, s.synced, 250*time.Millisecond) {
			break
		}
	}
	return nil
}

func (s *sidecar) allDown() bool {
	return !slices.ContainsFunc(s.gateways, func(g *gateway) bool { return g.down.Load() == nil })
}

// pending lists what the agent cannot start without, and what is optional but likely to be ready soon.
func (s *sidecar) pending(waited time.Duration) (required, optional []string) {
	var unavailable, available []string
	var last *gateway
	missing := slices.Clone(s.RequiredPlugins)
	for _, g := range s.gateways {
		result, err := g.state()
		if err != nil {
			unavailable = append(unavailable, err.Error())
			timeout := tunnel.ConnectTimeout
			if isAbsent(err) {
				timeout = absentCatalogTimeout
			}
			if waited < timeout || errors.Is(err, errDownloading) {
				optional = append(optional, err.Error())
			}
			continue
		}
		available, last = append(available, g.String()), g
		missing = slices.DeleteFunc(missing, func(id string) bool {
			return slices.Contains(result.feed.Arriving, id) ||
				slices.ContainsFunc(result.feed.Plugins, func(plugin catalog.FeedPlugin) bool { return plugin.ID == id })
		})
		s.eachFault(result, func(id, fault string, transient bool) {
			if slices.Contains(s.RequiredPlugins, id) {
				required = append(required, fmt.Sprintf("required plugin %q %s%s", id, fault, g.advice("agentplugin", id)))
			} else if transient {
				optional = append(optional, fmt.Sprintf("plugin %q %s", id, fault))
			}
		})
	}
	if len(available) == 0 {
		return unavailable, nil
	}
	for _, id := range missing {
		required = append(required, fmt.Sprintf("required plugin %q is not in AgentCatalog %s, or spec.access does not grant it%s",
			id, strings.Join(available, " or "), last.advice("agentplugin", id)))
	}
	if len(missing) > 0 {
		return append(required, unavailable...), nil
	}
	return required, optional
}

var errDownloading = errors.New("are being downloaded")

// state returns what is on disk of a catalog, or why the catalog cannot be used yet.
func (g *gateway) state() (*syncResult, error) {
	if down := g.down.Load(); down != nil {
		return nil, *down
	}
	result := g.onDisk.Load()
	if result == nil {
		return nil, fmt.Errorf("the skills of AgentCatalog %s %w", g, errDownloading)
	}
	return result, result.err
}

// eachFault visits what does not work of a catalog's plugins, and says whether it is likely to pass soon.
func (s *sidecar) eachFault(result *syncResult, visit func(plugin, fault string, transient bool)) {
	feed := result.feed
	for _, id := range feed.Arriving {
		visit(id, "is being fetched", true)
	}
	for _, plugin := range feed.Plugins {
		if err := result.pluginErrors[plugin.ID]; err != nil {
			visit(plugin.ID, fmt.Sprintf("is not on disk (%v)", err), !errors.Is(err, errNoSpace))
		}
		if plugin.InAgentPod {
			visit(plugin.ID, "runs its servers only in a pod that was created with its name in the annotation plugdock.dev/local-plugins", false)
		}
		if why := feed.Skipped[plugin.ID]; why != "" {
			visit(plugin.ID, fmt.Sprintf("has a server that did not load (%s)", why), false)
		}
		for _, server := range plugin.Servers {
			if !server.Ready {
				// A server that has been starting for longer than any pod would wait does not delay later pods.
				transient := time.Since(server.StartingSince) < s.StartupTimeout && !slices.Contains(feed.Stuck[plugin.ID], server.Name)
				visit(plugin.ID, fmt.Sprintf("has no answer from server %.64q (%s: %s)", server.Name, server.Reason, server.Message), transient)
			}
		}
	}
}

// LogIncompletePlugin is the message of the record that names a part of a plugin which the agent starts without.
const LogIncompletePlugin = "starting without all of a plugin"

// logUnavailable leaves a record of what the agent starts without.
func (s *sidecar) logUnavailable(g *gateway) {
	result, err := g.state()
	if err != nil {
		s.Log.Warn("starting without a catalog", "catalog", g.String(), "error", err)
		return
	}
	s.eachFault(result, func(id, fault string, _ bool) {
		s.Log.Warn(LogIncompletePlugin, "catalog", g.String(), "plugin", id, "error", "it "+fault)
	})
}

func summarize(causes []string) string {
	if more := len(causes) - maxCauses; more > 0 {
		return fmt.Sprintf("%s; and %d more", strings.Join(causes[:maxCauses], "; "), more)
	}
	return strings.Join(causes, "; ")
}
