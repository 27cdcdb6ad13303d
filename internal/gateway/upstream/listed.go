package upstream

import (
	"cmp"
	"encoding/json"

	"github.com/plugdock/plugdock/internal/gateway/config"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

type revisionLists struct {
	listed config.Listed
	lists  *Lists
}

// listedBy returns the lists that a server has by its revision. They are not Loaded if the revision holds none.
// All callers hold one copy: each that has a session has a Server, with or without an instance.
func (s *Server) listedBy(listed *config.Listed) *Lists {
	if listed == nil {
		return &Lists{}
	}
	cache := &cmp.Or(s.parent, s).revision
	latest := cache.Load()
	if latest == nil || latest.listed != *listed {
		latest = &revisionLists{*listed, s.decodeListed(listed)}
		cache.Store(latest)
	}
	return latest.lists
}

func (s *Server) decodeListed(listed *config.Listed) *Lists {
	var tools []json.RawMessage
	if json.Unmarshal([]byte(listed.Tools), &tools) != nil {
		return &Lists{}
	}
	var listing health.Listing
	var description protocol.Description
	if json.Unmarshal([]byte(listed.Listing), &listing) != nil || json.Unmarshal(listing.Description, &description) != nil {
		// A revision with no listing has only tools.
		description = protocol.Description{ServerInfo: protocol.Implementation, Capabilities: json.RawMessage(`{"tools":{"listChanged":true}}`)}
	}
	description.Secrets = nil
	l := s.newLists(description, tools)
	l.Prompts = s.normalizeList(promptList, listing.Prompts)
	l.Resources, l.Templates = s.normalizeList(resourceList, listing.Resources), s.normalizeList(templateList, listing.Templates)
	return l
}

// firstLists returns the lists that a new backend has until its server has answered. It is called with s.mu held.
func (s *Server) firstLists(to destination) *Lists {
	if s.active == nil {
		return s.listedBy(to.Listed)
	}
	from, lists := s.active.route, s.active.state.Load().Lists
	switch {
	case to.private != from.private:
		// What one agent's use has put into the lists must not stay there for all.
	case to.idle && (to.private || s.caller != "" || to.Workload != from.Workload || !lists.live):
	case lists.Loaded:
		return lists
	}
	return s.listedBy(to.Listed)
}
