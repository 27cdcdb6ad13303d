// Package revision holds the rules of updates: what identifies a revision, which settings it runs with, what a change
// takes away, and what the history keeps. It talks to no cluster.
package revision

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/workload"
)

// toolsBudget is how many bytes of tool definitions a record holds; an object in etcd takes 1.5 MiB.
const toolsBudget = 512 << 10

// Record is what a revision with servers runs with, and what they listed. It is stored as a ControllerRevision that is
// named after its content, and is never changed. It is a stored format.
type Record struct {
	// Settings are those that the revision was last given, less spec.updates.
	Settings v1alpha1.PluginSettings `json:"settings"`
	// Code is Files.Code of its snapshot.
	Code string `json:"code"`
	// Servers holds enough to run the pod while the snapshot is lost, and no text that could be a secret.
	Servers []pluginspec.Server `json:"servers"`
	// Remotes has a hash of each remote server's entry in mcp.json.
	Remotes map[string]string `json:"remotes,omitempty"`
	// Images has the entry point of each image that a server runs, so that a restart needs no registry.
	Images map[string]pluginspec.ImageConfig `json:"images,omitempty"`
	// Packages identifies the cache of npx and uvx. Only an update changes it.
	Packages string `json:"packages"`
	// Start is how the pod of the workload StartOf was started. A pod's template cannot change without a restart.
	Start   workload.Start `json:"start,omitzero"`
	StartOf string         `json:"startOf,omitempty"`
	// Required names the servers that must answer before the revision serves.
	Required []string `json:"required,omitempty"`
	// Tools has an entry for each server that has ever answered. Under an approval policy, these are the approved ones.
	Tools map[string][]health.Tool `json:"tools,omitempty"`
	// Listings has the JSON of each stdio server's health.Listing, for while it has no pod.
	Listings map[string][]byte `json:"listings,omitempty"`
}

// NewRecord returns the record of a plugin that has not run yet.
func NewRecord(settings v1alpha1.PluginSettings, code string, servers []pluginspec.Server) Record {
	return Record{Code: code}.WithSettings(settings).WithServers(servers).WithPackages(settings)
}

// WithServers returns the record of the same snapshot as it loads now. Its variables depend on the validation policy.
func (r Record) WithServers(servers []pluginspec.Server) Record {
	r.Servers, r.Remotes = nil, map[string]string{}
	for _, server := range servers {
		kept := pluginspec.Server{Name: server.Name, Type: server.Type, Program: server.Program, Hints: server.Hints}
		for _, name := range server.VariableNames() {
			kept.Variables = append(kept.Variables, pluginspec.Variable{Name: name})
		}
		if server.Container != nil {
			kept.Container = &pluginspec.Container{Image: server.Container.Image}
		}
		r.Servers = append(r.Servers, kept)
		if server.Type != pluginspec.Stdio {
			r.Remotes[server.Name] = workload.Hash(server)
		}
	}
	return r
}

// WithSettings returns the record with other settings.
func (r Record) WithSettings(settings v1alpha1.PluginSettings) Record {
	settings.Updates = v1alpha1.Updates{}
	r.Settings = settings
	return r
}

// WithTools returns the record with one server's tools. Past the budget it keeps their hashes alone.
func (r Record) WithTools(server string, tools []health.Tool) Record {
	all := map[string][]health.Tool{}
	maps.Copy(all, r.Tools)
	all[server] = append([]health.Tool{}, tools...)
	slices.SortFunc(all[server], func(a, b health.Tool) int { return cmp.Compare(a.Name, b.Name) })
	size := 0
	for _, name := range slices.Sorted(maps.Keys(all)) {
		all[name] = slices.Clone(all[name])
		for i, tool := range all[name] {
			if size += len(tool.Definition); size > toolsBudget {
				all[name][i].Definition = nil
			}
		}
	}
	r.Tools = all
	return r
}

// WithListing returns the record with the JSON of one server's health.Listing.
func (r Record) WithListing(server string, listing []byte) Record {
	all := map[string][]byte{}
	maps.Copy(all, r.Listings)
	all[server], r.Listings = listing, all
	return r
}

// HasDefinitions reports whether a server has listed its tools, and the record holds each of them whole.
func (r Record) HasDefinitions(server string) bool {
	tools, listed := r.Tools[server]
	return listed && !slices.ContainsFunc(tools, func(tool health.Tool) bool { return tool.Definition == nil })
}

// Lists reports whether gateways can list all that a server offers from the record, with no pod.
func (r Record) Lists(server string) bool {
	return r.Listings[server] != nil && r.HasDefinitions(server)
}

// ApprovedTools returns the hash of each tool that a server may offer, or nil if it has never listed any.
func (r Record) ApprovedTools(server string) []string {
	tools, listed := r.Tools[server]
	if !listed {
		return nil
	}
	hashes := make([]string, len(tools))
	for i, tool := range tools {
		hashes[i] = tool.Hash
	}
	return hashes
}

// ChangedTools names the servers whose tools differ between two records.
func ChangedTools(before, after Record) (servers []string) {
	for _, server := range slices.Concat(before.Servers, after.Servers) {
		if health.HashTools(before.Tools[server.Name]) != health.HashTools(after.Tools[server.Name]) {
			servers = append(servers, server.Name)
		}
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}

// podSettings is all that a new pod is needed for. Its hash is stored, so a new field must be omitted when empty.
type podSettings struct {
	Code      string
	Servers   map[string]v1alpha1.StdioSettings
	Template  v1alpha1.PodTemplate
	Ephemeral bool
	PVC       string
	Variables v1alpha1.Variables `json:",omitzero"`
	Scope     v1alpha1.Scope     `json:",omitempty"`
}

func (r Record) podSettings(settings v1alpha1.PluginSettings) podSettings {
	pod := podSettings{
		Code: r.Code, Servers: map[string]v1alpha1.StdioSettings{}, Template: settings.PodTemplate,
		Ephemeral: settings.Storage.Type == v1alpha1.StorageEphemeral, PVC: settings.Storage.ExistingClaimName,
	}
	if !settings.Runtime.Shared() {
		pod.Scope, pod.PVC = settings.Runtime.Scope, ""
	}
	var variables []string
	for _, server := range r.Servers {
		if chosen := settings.Server(server.Name); workload.RunsInPod(server, chosen) {
			pod.Servers[server.Name], variables = chosen.StdioSettings, append(variables, server.VariableNames()...)
		}
	}
	pod.Variables = settings.VariablesFor(variables)
	return pod
}

// InAgentPod returns the part of some settings that an agent's pod takes in. The Workload decides all of it.
func (r Record) InAgentPod(settings v1alpha1.PluginSettings) (taken v1alpha1.PluginSettings) {
	pod := r.podSettings(settings)
	taken.Variables, taken.PodTemplate.Volumes, taken.PodTemplate.ImagePullSecrets = pod.Variables, pod.Template.Volumes, pod.Template.ImagePullSecrets
	for _, name := range slices.Sorted(maps.Keys(pod.Servers)) {
		taken.Servers = append(taken.Servers, v1alpha1.ServerSettings{Name: name, StdioSettings: pod.Servers[name]})
	}
	return taken
}

// Workload identifies the pod that the record's code needs under some settings, whatever Plugdock's version.
// It is empty if there is no pod.
func (r Record) Workload(settings v1alpha1.PluginSettings) string {
	pod := r.podSettings(settings)
	if len(pod.Servers) == 0 {
		return ""
	}
	// Stored settings have been through JSON, which drops an empty map where the spec may have one.
	text, _ := json.Marshal(pod)
	stored := podSettings{}
	_ = json.Unmarshal(text, &stored)
	return workload.Hash(stored)[:idLength]
}

// WithPackages returns the record with the id of the cache that its pod needs under some settings.
// The id is the same for settings that cannot ask for other packages.
func (r Record) WithPackages(settings v1alpha1.PluginSettings) Record {
	launches := map[string]v1alpha1.StdioSettings{"": {Image: r.Code}}
	for _, server := range r.Servers {
		if chosen := settings.Server(server.Name); server.Type == pluginspec.Stdio && (chosen.Image != "" || chosen.Args != nil) {
			launches["/"+server.Name] = v1alpha1.StdioSettings{Image: chosen.Image, Args: chosen.Args}
		}
	}
	r.Packages = workload.Hash(launches)[:idLength]
	return r
}
