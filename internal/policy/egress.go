package policy

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/workload"
)

// egress checks spec.egress. Its policy counts only if that binds any server.
func (c *check) egress(settings v1alpha1.PluginSettings, binds bool) {
	limit, egress := c.Egress, settings.Egress
	if limit == nil {
		return
	}
	open := egress.Policy != v1alpha1.EgressNone
	if limit.Policy != v1alpha1.EgressInternet {
		if open && binds {
			c.violate(RuleEgressPolicy, "its servers may not reach the whole internet; set spec.egress.policy to None, and name what they need in spec.egress.hosts")
		}
		for _, host := range egress.Hosts {
			c.host("the host", host.Name, host.EffectivePort())
		}
	} else if open {
		for _, server := range settings.Servers {
			for _, named := range workload.NamedURLs(server.RemoteSettings) {
				name, port := hostOf(named)
				c.host("a URL in spec.servers may lead to a private address, and its host", name, port)
			}
		}
	}
	for i, rule := range egress.Rules {
		if !ruleWithin(rule, limit.Rules) {
			c.violate(RuleEgressRules, "spec.egress.rules[%d] allows more than the policy's rules do; narrow or remove it", i)
		}
	}
}

// AllowedEgress returns the settings less each way out that an enforced policy refuses, for one request to an address.
// Where that closes the internet, the address's host stays open if the policies allow it.
func (p Policies) AllowedEgress(settings v1alpha1.PluginSettings, address string) v1alpha1.PluginSettings {
	refused := func(egress v1alpha1.Egress, servers ...v1alpha1.ServerSettings) bool {
		return p.check(func(c *check) {
			c.egress(v1alpha1.PluginSettings{Egress: egress, Servers: servers}, true)
			for _, server := range servers {
				c.server(server)
			}
		}).Enforced() != nil
	}
	allowed := *settings.DeepCopy()
	egress := &allowed.Egress
	if refused(v1alpha1.Egress{Policy: egress.Policy}) {
		name, port := hostOf(address)
		egress.Policy, egress.Hosts = v1alpha1.EgressNone, append(egress.Hosts, v1alpha1.EgressHost{Name: name, Port: port})
	}
	egress.Hosts = slices.DeleteFunc(egress.Hosts, func(host v1alpha1.EgressHost) bool {
		return refused(v1alpha1.Egress{Policy: egress.Policy, Hosts: []v1alpha1.EgressHost{host}})
	})
	egress.Rules = slices.DeleteFunc(egress.Rules, func(rule networkingv1.NetworkPolicyEgressRule) bool {
		return refused(v1alpha1.Egress{Policy: egress.Policy, Rules: []networkingv1.NetworkPolicyEgressRule{rule}})
	})
	allowed.Servers = slices.DeleteFunc(allowed.Servers, func(server v1alpha1.ServerSettings) bool {
		return refused(v1alpha1.Egress{Policy: egress.Policy}, server)
	})
	return allowed
}

// hostOf returns no name for a URL that cannot be parsed.
func hostOf(address string) (name string, port int32) {
	parsed, err := url.Parse(address)
	if err != nil {
		return "", 0
	}
	name, number := config.HostPort(parsed)
	return name, int32(number)
}

// host checks a name, or a pattern, which must then lie below an allowed pattern's domain.
func (c *check) host(noun, name string, port int32) {
	var entries []string
	for _, host := range c.Egress.Hosts {
		allowedPort := cmp.Or(host.Port, v1alpha1.DefaultHostPort)
		if allowedPort == port && matchName(host.Name, name) {
			return
		}
		entries = append(entries, fmt.Sprintf("%s:%d", host.Name, allowedPort))
	}
	c.violate(RuleEgressHosts, "%s %q is not allowed; %s", noun, fmt.Sprintf("%s:%d", name, port), allowed(entries))
}

// ruleWithin reports whether each of a rule's destinations, on each of its ports, is sure to be allowed by one of the limits.
func ruleWithin(rule networkingv1.NetworkPolicyEgressRule, limits []networkingv1.NetworkPolicyEgressRule) bool {
	for _, peer := range orAll(rule.To) {
		for _, port := range orAll(rule.Ports) {
			if !slices.ContainsFunc(limits, func(limit networkingv1.NetworkPolicyEgressRule) bool {
				return within(peer, limit.To, peerWithin) && within(port, limit.Ports, portWithin)
			}) {
				return false
			}
		}
	}
	return true
}

// orAll has nil stand for everything, which is what an empty list means in a NetworkPolicy.
func orAll[T any](items []T) []*T {
	all := make([]*T, max(len(items), 1))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

func within[T any](item *T, limits []T, inside func(item, limit T) bool) bool {
	return len(limits) == 0 || item != nil && slices.ContainsFunc(limits, func(limit T) bool { return inside(*item, limit) })
}

func peerWithin(peer, limit networkingv1.NetworkPolicyPeer) bool {
	if peer.IPBlock != nil || limit.IPBlock != nil {
		return peer.IPBlock != nil && limit.IPBlock != nil && peer.PodSelector == nil && peer.NamespaceSelector == nil && blockWithin(*peer.IPBlock, *limit.IPBlock)
	}
	// With no namespaceSelector, a peer is in the plugin's own namespace.
	return (limit.NamespaceSelector != nil || peer.NamespaceSelector == nil) &&
		narrows(peer.NamespaceSelector, limit.NamespaceSelector) && narrows(peer.PodSelector, limit.PodSelector)
}

// narrows reports whether a selector has every requirement of the limit's.
func narrows(selector, limit *metav1.LabelSelector) bool {
	selector, limit = cmp.Or(selector, &metav1.LabelSelector{}), cmp.Or(limit, &metav1.LabelSelector{})
	for key, value := range limit.MatchLabels {
		if own, set := selector.MatchLabels[key]; !set || own != value {
			return false
		}
	}
	for _, required := range limit.MatchExpressions {
		own, set := selector.MatchLabels[required.Key]
		if (!set || required.Operator != metav1.LabelSelectorOpIn || !slices.Contains(required.Values, own)) &&
			!slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return equality.Semantic.DeepEqual(r, required) }) {
			return false
		}
	}
	return true
}

func blockWithin(block, limit networkingv1.IPBlock) bool {
	if !contains(limit.CIDR, block.CIDR) {
		return false
	}
	for _, text := range limit.Except {
		except, err := netip.ParsePrefix(text)
		if err != nil || except.Overlaps(netip.MustParsePrefix(block.CIDR)) && !slices.ContainsFunc(block.Except, func(own string) bool { return contains(own, text) }) {
			return false
		}
	}
	return true
}

// contains is false if either is no CIDR.
func contains(outer, inner string) bool {
	a, errA := netip.ParsePrefix(outer)
	b, errB := netip.ParsePrefix(inner)
	return errA == nil && errB == nil && a.Bits() <= b.Bits() && a.Contains(b.Addr())
}

func portWithin(port, limit networkingv1.NetworkPolicyPort) bool {
	tcp := new(corev1.ProtocolTCP)
	switch {
	case *cmp.Or(port.Protocol, tcp) != *cmp.Or(limit.Protocol, tcp):
		return false
	case limit.Port == nil:
		return true
	case limit.Port.Type == intstr.String || port.Port != nil && port.Port.Type == intstr.String:
		return port.Port != nil && *port.Port == *limit.Port
	}
	first, last := portRange(port)
	lowest, highest := portRange(limit)
	return lowest <= first && first <= last && last <= highest
}

func portRange(port networkingv1.NetworkPolicyPort) (first, last int32) {
	if port.Port == nil {
		return 1, math.MaxUint16
	}
	return port.Port.IntVal, *cmp.Or(port.EndPort, &port.Port.IntVal)
}
