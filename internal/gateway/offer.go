package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/plugdock/plugdock/internal/relay"
)

const (
	listTimeout = 20 * time.Second
	// extrasTimeout is shorter: prompts and resources must not hold up a server's tools for long.
	extrasTimeout = 5 * time.Second
)

// offer is what a server listed.
type offer struct {
	// read is false until the server has answered once.
	read                                 bool
	instructions                         string
	tools, prompts, resources, templates []entry
	// mirrors has an entry for each tool, which is nil for most.
	mirrors map[string]relay.Mirrored
}

func (o *offer) hasTool(name string) bool {
	_, listed := o.mirrors[name]
	return listed
}

// entry is one item of a list, and its name or URI.
type entry struct {
	key    string
	fields relay.Object
}

// listKind describes one of MCP's lists.
type listKind struct {
	method, capability string
	// field holds the list in a result, and key names an item.
	field, key string
	// mend returns an item that clients accept, or why there is none.
	mend func(relay.Object) (relay.Object, error)
}

var (
	toolList     = listKind{relay.ListTools, "tools", "tools", "name", mendTool}
	promptList   = listKind{relay.ListPrompts, "prompts", "prompts", "name", mendPrompt}
	resourceList = listKind{relay.ListResources, "resources", "resources", "uri", mendResource[mcp.Resource]}
	templateList = listKind{relay.ListTemplates, "resources", "resourceTemplates", "uriTemplate", mendResource[mcp.ResourceTemplate]}
)

func (s *server) readOffer(ctx context.Context) (*offer, error) {
	d, err := s.upstream.Describe(ctx)
	if err != nil {
		return nil, err
	}
	left := s.share.room()
	if err := left.take(len(d.Instructions)+len(d.ServerInfo)+len(d.Capabilities)+len(d.Meta), 0); err != nil {
		return nil, err
	}
	toolsCtx, cancel := s.strictly(ctx, listTimeout)
	o := &offer{read: true, instructions: d.Instructions}
	o.tools, err = s.readList(toolsCtx, toolList, d, &left)
	cancel()
	if err != nil {
		return nil, err
	}
	o.mirrors = make(map[string]relay.Mirrored, len(o.tools))
	for _, tool := range o.tools {
		o.mirrors[tool.key] = relay.Mirrors(tool.fields.Get("inputSchema"))
	}

	ctx, cancel = context.WithTimeout(ctx, extrasTimeout)
	defer cancel()
	extra := func(kind listKind) []entry {
		before := left
		entries, err := s.readList(ctx, kind, d, &left)
		if err != nil {
			left = before
			s.log.Warn("a list is left out", "list", kind.method, "error", withoutItsWords(err))
		}
		return entries
	}
	o.prompts, o.resources, o.templates = extra(promptList), extra(resourceList), extra(templateList)
	return o, nil
}

func (s *server) readList(ctx context.Context, k listKind, d relay.Description, left *room) ([]entry, error) {
	if !d.Offers(k.capability) {
		return nil, nil
	}
	items, err := relay.List(ctx, charged{s.upstream, left}, k.method)
	if isMethodNotFound(err) {
		return nil, nil
	}
	if err == nil {
		// A merged list may put this much before each item's name, and a server's name has no limit.
		err = left.take(len(items)*len(s.alias()), 0)
	}
	if err != nil {
		return nil, err
	}
	var entries []entry
	seen := map[string]bool{}
	for i, item := range items {
		fields := withoutNulls(relay.Fields(item))
		key := fields.Text(k.key)
		if fields, err = k.mend(fields); err != nil {
			// Not its key: a URI may hold a credential.
			s.log.Warn("a malformed item is left out", "list", k.method, "position", i+1, "error", err)
		} else if key != "" && !seen[key] {
			seen[key] = true
			entries = append(entries, entry{key, fields})
		}
	}
	return entries, nil
}

// withoutItsWords describes a failure, but does not repeat a server's own error, which may quote a credential.
func withoutItsWords(err error) string {
	if refusal, ok := errors.AsType[*relay.Error](err); ok {
		return fmt.Sprintf("the answer is the error %d", refusal.Code)
	}
	return err.Error()
}

func isMethodNotFound(err error) bool {
	refusal, ok := errors.AsType[*relay.Error](err)
	return ok && refusal.Code == relay.CodeMethodNotFound
}

// result renders a whole list from its items.
func (k listKind) result(items []json.RawMessage) json.RawMessage {
	return withItems(nil, k.field, items)
}
