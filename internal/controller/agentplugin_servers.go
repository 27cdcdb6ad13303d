package controller

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/workload"
)

func notReady(reason, format string, args ...any) *health.Server {
	return &health.Server{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// reportServers says which servers answer. A server of which nothing has been heard
// yet has a nil state and keeps its entry, so that a restart of the manager changes no status.
func (p *pluginPass) reportServers(ctx context.Context, running *runningServers, catalogs []pluginView) error {
	stdio, err := p.observePod(ctx, running)
	if err != nil {
		return err
	}

	var servers []v1alpha1.ServerStatus
	for _, server := range p.servedServers() {
		entry := v1alpha1.ServerStatus{Name: boundedName(server.Name), Type: string(server.Type)}
		previous := p.previousEntry(entry.Name)

		var state *health.Server
		switch i := slices.IndexFunc(running.servers, func(s workload.StdioServer) bool { return s.Name == server.Name }); {
		case p.resource.Spec.Server(server.Name).Disabled:
			state = notReady(v1alpha1.ReasonDisabled, "Disabled in spec.servers")
		case i < 0:
			state = remoteState(server.Name, publishedRevision(p.resource), catalogs, p.conditions.isTrue(v1alpha1.ConditionPublished))
		default:
			entry.Container, state = running.servers[i].Container, stdio[i]
			if state != nil && state.Ready {
				state = throughGateways(previous, server.Name, state, catalogs)
			}
		}

		if state == nil {
			entry.Ready, entry.Reason, entry.Message, entry.ToolCount = previous.Ready, previous.Reason, previous.Message, previous.ToolCount
		} else if entry.Ready = state.Ready; state.Ready {
			entry.ToolCount = int32(state.ToolCount)
		} else {
			entry.Reason, entry.Message = boundedReason(state.Reason), boundedText(state.Message)
		}
		servers = append(servers, entry)
	}
	p.status.Servers = servers
	p.summarizeServers()
	return nil
}

func (p *pluginPass) previousEntry(name string) v1alpha1.ServerStatus {
	for _, entry := range p.status.Servers {
		if entry.Name == name && entry.Reason != v1alpha1.ReasonDisabled {
			return entry
		}
	}
	return v1alpha1.ServerStatus{Reason: v1alpha1.ReasonProgressing, Message: "Waiting for the server"}
}

// throughGateways holds back a server that has just become ready until every gateway lists its tools: an agent that
// came earlier would find none. It passes on a gateway's refusal of the lists, of which the bridge knows nothing.
func throughGateways(previous v1alpha1.ServerStatus, name string, bridge *health.Server, catalogs []pluginView) *health.Server {
	state := bridge
	for _, view := range catalogs {
		switch seen := named(view.servers, name); {
		case seen != nil && seen.Reason == catalog.ReasonListTooLarge:
			return seen
		case !view.heard && previous.Reason == catalog.ReasonListTooLarge:
			return nil
		case !previous.Ready && (seen == nil || !seen.Ready || seen.Instance != bridge.Instance):
			state = notReady(v1alpha1.ReasonProgressing, "%s", view.waitingMessage())
		}
	}
	return state
}

// remoteState is the worst that a gateway with the current revision reports.
func remoteState(name, revision string, catalogs []pluginView, published bool) *health.Server {
	if len(catalogs) == 0 {
		return notReady(v1alpha1.ReasonNotSelected, "No AgentCatalog selects this plugin, so no gateway connects to the server")
	}
	var state *health.Server
	for _, catalog := range catalogs {
		if seen := named(catalog.servers, name); seen != nil && catalog.revision == revision && (state == nil || state.Ready) {
			state = seen
		}
	}
	if state == nil && (catalogs[0].heard || !published) {
		return notReady(v1alpha1.ReasonProgressing, "%s", catalogs[0].waitingMessage())
	}
	return state
}

// summarizeServers names a server that has failed before one that is still starting.
func (p *pluginPass) summarizeServers() {
	var ready, tools int
	var worst *v1alpha1.ServerStatus
	for i, server := range p.status.Servers {
		switch {
		case server.Ready:
			ready++
			tools += int(server.ToolCount)
		case server.Reason == v1alpha1.ReasonDisabled:
		case worst == nil || (isPassing(worst.Reason) && !isPassing(server.Reason)):
			worst = &p.status.Servers[i]
		}
	}
	p.status.ToolCount = nil
	if p.served.Plugin != nil {
		p.status.ToolCount = count(tools)
	}
	if worst == nil {
		p.conditions.set(v1alpha1.ConditionServersReady, metav1.ConditionTrue, v1alpha1.ReasonSucceeded, plural(ready, "server")+" ready")
		return
	}
	p.conditions.set(v1alpha1.ConditionServersReady, metav1.ConditionFalse, worst.Reason, fmt.Sprintf("Server %q: %s", worst.Name, worst.Message))
}
