package view

import (
	"cmp"
	"slices"
	"strconv"

	. "maragu.dev/gomponents"
	. "maragu.dev/gomponents/html"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/cli/offer"
	"github.com/plugdock/plugdock/internal/workload"
)

var instanceTones = map[v1alpha1.InstanceState]tone{v1alpha1.InstanceRunning: good, v1alpha1.InstanceStarting: busy, v1alpha1.InstanceFailed: bad}

func (p *page) instances(plugin *offer.Plugin) Node {
	p.searches = "its instances"
	resource := resourceOf(plugin)
	all, runtime := resource.Status.Instances, resource.Spec.Runtime
	facts := []fact{{"Scope", string(cmp.Or(runtime.Scope, v1alpha1.ScopeShared))}}
	if runtime.Scope == v1alpha1.ScopePerAgent {
		facts = append(facts, fact{"At most", strconv.Itoa(workload.MaxInstances(runtime))})
	}
	if pods := resource.Status.AgentPods; pods != nil {
		facts = append(facts, fact{"Agent pods", strconv.Itoa(int(pods.Total))}, fact{"On an earlier revision", strconv.Itoa(int(pods.Behind))})
	}
	words := p.wordsBeyond(plugin)
	found := filtered(all, func(i v1alpha1.InstanceStatus) bool {
		return words.matches(shortCaller(i.Caller), string(i.State), i.Reason, i.Message)
	})
	isFailed := func(i v1alpha1.InstanceStatus) bool { return i.State == v1alpha1.InstanceFailed }
	found = slices.Concat(filtered(found, isFailed), slices.DeleteFunc(slices.Clone(found), isFailed))
	shown, pager := paged(p, found, 0)
	return Group{
		p.facts(facts...),
		table([]string{"Agent", "State", "Data", "See"}, shown, func(i v1alpha1.InstanceStatus) row {
			calls, log := p.at.toPlugin(plugin.Key, viewCalls, ""), p.at.toPlugin(plugin.Key, viewLogs, "")
			calls.caller, log.instance = shortCaller(i.Caller), i.Name
			return row{key("instance", i.Name), []Node{
				p.text(shortCaller(i.Caller)),
				Group{p.badge(cmp.Or(instanceTones[i.State], neutral), string(i.State)), If(i.Reason != "", P(Strong(p.text(i.Reason+": ")), p.text(i.Message)))},
				Code(p.text(i.DataClaimName)), Group{link(calls, Text("Calls")), If(hasPod(i), Group{Text(" · "), link(log, Text("Log"))})},
			}}
		}), pager,
		If(len(all) > 0 && len(found) == 0, p.noMatch()),
		If(len(all) == 0 && runtime.Scope == v1alpha1.ScopePerAgent, empty(Text("No agent has an instance yet. Each gets one with its first call."))),
		section("Commands", If(len(all) > 0, p.action("Delete one agent's data", plugin.Namespace, "plugdock delete-data", plugin.ID, "AGENT"))),
	}
}

func hasPod(instance v1alpha1.InstanceStatus) bool {
	return instance.State != v1alpha1.InstanceIdle && instance.State != v1alpha1.InstanceRetained
}
