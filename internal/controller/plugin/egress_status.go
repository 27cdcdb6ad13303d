package plugin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/egress"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/kube"
	"github.com/plugdock/plugdock/internal/workload"
)

// withoutRegistry are the states of a server whose packages cannot be downloaded.
var withoutRegistry = []string{reasons.Starting, reasons.StartTimeout, reasons.Exited, reasons.HandshakeFailed}

// explainClosed puts the likely cause before what npx or uvx says in a closed namespace. The reason stays, since the
// namespace may allow a mirror, or the volume have the packages.
func (r *reconciliation) explainClosed(of *loaded, server workload.StdioServer, state *health.Server) *health.Server {
	if state == nil || !server.InstallsPackages() || !slices.Contains(withoutRegistry, state.Reason) || !r.closed(of.resource) {
		return state
	}
	step := "set spec.egress.policy to Internet"
	if of.resource.Spec.Runtime.Scope != v1alpha1.ScopeAgentPod {
		step += ", or to None for the packages alone"
	}
	explained := *state
	explained.Message = fmt.Sprintf("NetworkPolicy %q closes the namespace and the default egress does not widen it, so %s may reach no registry; %s. %s",
		r.closedBy(of.resource), server.Program, step, state.Message)
	return &explained
}

// reportEgress changes nothing while the proxy has not been observed, as after a restart of the manager.
func (r *reconciliation) reportEgress(grant egress.Grant, fault *kube.Error) {
	view, closedBy, success := r.Proxies.View(r.key), r.closedBy(r.serving.resource), "The egress proxy serves the plugin"
	if len(grant.Clients) == 0 {
		view.Refused, view.Observed, view.Version, view.Fault = nil, true, "", ""
	}
	if closedBy != "" && r.serving.workload() != "" {
		success = fmt.Sprintf("NetworkPolicy %q limits the pod's egress, so the default grants no internet; to grant it, set spec.egress.policy: Internet", closedBy)
	} else if len(grant.Clients) == 0 {
		success = ""
	}
	switch {
	case success == "":
		r.conditions.Delete(v1alpha1.ConditionEgressReady)
	case fault != nil:
		r.conditions.MarkFalse(v1alpha1.ConditionEgressReady, fault.Reason, fault.Message)
	case !view.Observed && r.conditions.Current(v1alpha1.ConditionEgressReady) != nil:
	case view.Fault != "":
		r.conditions.MarkFalse(v1alpha1.ConditionEgressReady, reasons.ProxyUnavailable, "The egress proxy cannot serve the plugin: "+view.Fault)
	case view.Version != grant.Version:
		r.conditions.MarkUnknown(v1alpha1.ConditionEgressReady, errAwaitsProxy.Reason, errAwaitsProxy.Message)
	default:
		r.conditions.MarkTrue(v1alpha1.ConditionEgressReady, reasons.Succeeded, success)
	}
	if !view.Observed {
		return
	}
	refused := slices.Concat(view.Refused, r.refusedRemotes())
	slices.SortFunc(refused, health.RefusedHost.Compare)
	refused = slices.Compact(refused)
	r.status.RefusedHosts = nil
	for _, host := range refused[:min(len(refused), health.MaxRefusedHosts)] {
		r.status.RefusedHosts = append(r.status.RefusedHosts, v1alpha1.RefusedHost{Name: host.Name, Port: host.Port, Reason: host.Reason})
	}
}

// refusedRemotes returns the hosts to which gateways refuse to connect for the remote servers. One that is built from a value stays hidden.
func (r *reconciliation) refusedRemotes() (refused []health.RefusedHost) {
	for _, server := range r.serving.servers() {
		for _, view := range r.catalogs {
			if seen := named(view.Servers, server.Name); seen != nil && seen.Reason == reasons.EgressDenied {
				settings := r.serving.resource.Spec.Server(server.Name).RemoteSettings
				settings.URL = cmp.Or(settings.URL, server.URL)
				if host := refusedAmong(workload.NamedURLs(settings), r.Workloads.RemoteEgress(r.serving.resource, server.Name), seen.Message); host != nil {
					host.Plugin = r.key.Name
					refused = append(refused, *host)
				}
			}
		}
	}
	return refused
}

// refusedAmong returns the one of a server's URLs that a gateway's refusal is about, which may be its token endpoint.
func refusedAmong(addresses []string, rules config.Egress, refusal string) (host *health.RefusedHost) {
	for _, text := range addresses {
		address, err := url.Parse(text)
		if err != nil {
			continue
		}
		name, port := config.HostPort(address)
		if port == 0 || len(validation.IsDNS1123Subdomain(name)) > 0 || !slices.Contains(strings.Fields(strings.ToLower(refusal)), name) {
			continue
		}
		if !rules.AllowsPublic(name, port) {
			return &health.RefusedHost{Name: name, Port: int32(port), Reason: reasons.NotListed}
		}
		host = cmp.Or(host, &health.RefusedHost{Name: name, Port: int32(port), Reason: reasons.AddressNotAllowed})
	}
	return host
}
