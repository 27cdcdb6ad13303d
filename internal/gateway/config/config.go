// Package config is what the manager tells a gateway: plugins, routes, credentials, egress, tokens and tool policy.
// The routes Secret holds it, and managers and gateways of different releases meet there, so only ever add fields.
package config

import (
	"slices"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// Config is one catalog: its settings and the plugins that it selects, in any order.
type Config struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Endpoint is the gateway's base URL as agents reach it, and ExternalURL as people do, with no slash at its end.
	Endpoint    string `json:"endpoint"`
	ExternalURL string `json:"externalURL,omitempty"`
	// RequireTLS refuses agents that send plain HTTP.
	RequireTLS bool `json:"requireTLS,omitempty"`
	// Identity says who can call, and Access what they may use. Nil is the default, and an empty list grants nothing.
	Identity Identity     `json:"identity,omitzero"`
	Access   []AccessRule `json:"access,omitzero"`
	// SnapshotURL is where the gateway pulls the plugins' files.
	SnapshotURL string `json:"snapshotURL"`
	// Token is the bearer token of agents.
	Token string `json:"token"`
	// RetiredTokens are still accepted for a while after a rotation.
	RetiredTokens []RetiredToken `json:"retiredTokens,omitempty"`
	// StatusToken opens the gateway's health report.
	StatusToken string `json:"statusToken"`
	// SessionKey seals what clients hold for the gateway's replicas, such as session ids. It outlives every token.
	SessionKey string `json:"sessionKey,omitempty"`
	// OwnSkills names the user's skills, which no plugin may shadow.
	OwnSkills []string         `json:"ownSkills,omitempty"`
	Tools     ToolPolicy       `json:"tools,omitzero"`
	Plugins   []Plugin         `json:"plugins,omitempty"`
	Progress  catalog.Progress `json:"progress,omitzero"`
	// AuditArguments adds the arguments of calls to their records.
	AuditArguments bool `json:"auditArguments,omitempty"`
	// RetiredNames are kept for the servers that held them, and have left. See KeepNames.
	RetiredNames []catalog.Claim `json:"retiredNames,omitempty"`
	// RestoredSkills has the plugin that held each contested skill in a backup, until that plugin is back.
	RestoredSkills map[string]string `json:"restoredSkills,omitempty"`
}

// Plugin is one published revision of a plugin.
type Plugin struct {
	ID string `json:"id"`
	// Revision is opaque. The gateway echoes it in its health report once it serves the plugin.
	Revision      string          `json:"revision"`
	Digest        snapshot.Digest `json:"digest"`
	SnapshotToken string          `json:"snapshotToken"`
	// RevisionName is the revision's name in the plugin's history.
	RevisionName string `json:"revisionName,omitempty"`
	// Installed decides who gets a name that two plugins want and neither holds yet.
	Installed   time.Time               `json:"installed"`
	Manifest    pluginspec.Manifest     `json:"manifest"`
	Skills      []pluginspec.Skill      `json:"skills,omitempty"`
	Servers     []Route                 `json:"servers,omitempty"`
	Diagnostics []pluginspec.Diagnostic `json:"diagnostics,omitempty"`
	// ServerNames holds each server's name in agent clients, and Shadowed the skills whose name another plugin holds.
	ServerNames map[string]string `json:"serverNames,omitempty"`
	Shadowed    []string          `json:"shadowed,omitempty"`
	// Truncated says that descriptions were left out to fit the Secret. See Restore.
	Truncated bool `json:"abridged,omitempty"`
	// Instances is set if the stdio servers run on demand.
	Instances *Instances `json:"instances,omitempty"`
	// AgentPod is set under the scope of that name, and Servers then has no stdio server. It holds the plugin as agents'
	// pods run it: at this revision, and at each earlier one that a pod still has. Its stdio routes have no URL.
	AgentPod []Plugin `json:"agentPod,omitempty"`
	// RefusedWorkloads are those with which a pod gets none of AgentPod, since its settings break a policy.
	RefusedWorkloads []string `json:"refusedWorkloads,omitempty"`
	// Candidate is set while a revision that is to replace this one has its trial. Agents get nothing of it.
	Candidate *Candidate `json:"candidate,omitempty"`

	// omitted marks what a Collector has left of a plugin for which there is no room.
	omitted bool
}

// Candidate is a revision in its trial. A gateway pulls its files, and tries its remote servers.
type Candidate struct {
	// ID is opaque. The gateway echoes it as the Workload of each of its report's Candidates.
	ID            string          `json:"id"`
	Digest        snapshot.Digest `json:"digest"`
	SnapshotToken string          `json:"snapshotToken"`
	Servers       []Route         `json:"servers,omitempty"`
}

// Feed returns the public part of the configuration, which holds no route and no secret.
func (c Config) Feed() catalog.Feed {
	feed := catalog.Feed{Name: c.Name, OwnSkills: c.OwnSkills, Search: c.Tools.Search, Progress: c.Progress, Plugins: make([]catalog.FeedPlugin, len(c.Plugins))}
	for i, plugin := range c.Plugins {
		feed.Plugins[i] = plugin.public()
	}
	return feed
}

func (p Plugin) public() catalog.FeedPlugin {
	public := catalog.FeedPlugin{ID: p.ID, Digest: p.Digest, Installed: p.Installed, Manifest: p.Manifest, Skills: p.Skills, Shadowed: p.Shadowed}
	_, public.InAgentPod = p.InAgentPod(p.RevisionName)
	for _, route := range p.Servers {
		public.Servers = append(public.Servers, catalog.FeedServer{Name: route.Name, Type: route.Type, ClientName: p.ServerNames[route.Name]})
	}
	return public
}

// truncate drops the text that a gateway can read again from the plugin's files.
func (p Plugin) truncate() Plugin {
	skills := make([]pluginspec.Skill, len(p.Skills))
	for i, skill := range p.Skills {
		skills[i] = pluginspec.Skill{Name: skill.Name, Dir: skill.Dir}
	}
	p.Skills = skills
	p.Manifest = pluginspec.Manifest{Name: p.Manifest.Name}
	p.Truncated = true
	p.AgentPod = slices.Clone(p.AgentPod)
	for i, run := range p.AgentPod {
		p.AgentPod[i] = run.truncate()
	}
	return p
}

// Restore completes a truncated plugin from what its files hold.
func (p Plugin) Restore(loaded *pluginspec.Plugin) Plugin {
	if !p.Truncated || loaded == nil {
		return p
	}
	byDir := make(map[string]pluginspec.Skill, len(loaded.Skills))
	for _, skill := range loaded.Skills {
		byDir[skill.Dir] = skill
	}
	p.Skills = slices.Clone(p.Skills)
	for i, skill := range p.Skills {
		p.Skills[i].Description = byDir[skill.Dir].Description
	}
	p.Manifest = loaded.Manifest
	p.Truncated = false
	return p
}

// maxRetiredTokens bounds what a runaway rotation can pile up.
const maxRetiredTokens = 16

// RetiredToken is an earlier bearer token and its grace period.
type RetiredToken struct {
	Token   string    `json:"token"`
	Retired time.Time `json:"retired"`
	Expires time.Time `json:"expires"`
}

// RetireTokens returns the tokens that are in their grace period once token has replaced that of previous.
// A changed grace period applies to the tokens that are retired already.
func RetireTokens(previous Config, token string, grace time.Duration, now time.Time) []RetiredToken {
	candidates := slices.Concat([]RetiredToken{{Token: previous.Token, Retired: now.UTC().Truncate(time.Second)}}, previous.RetiredTokens)
	var retired []RetiredToken
	for _, old := range candidates {
		over := !old.Expires.IsZero() && !now.Before(old.Expires)
		old.Expires = old.Retired.Add(grace)
		if old.Token != "" && old.Token != token && !over && now.Before(old.Expires) && len(retired) < maxRetiredTokens {
			retired = append(retired, old)
		}
	}
	return retired
}
