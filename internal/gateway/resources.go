package gateway

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/relay"
)

// aliasScheme begins the second URI that every resource of a server has: plugdock://<plugin>/<server>/<its own URI>.
const aliasScheme = "plugdock://"

func (k serverKey) alias() string {
	return aliasScheme + k.plugin + "/" + url.PathEscape(catalog.ServerSegment(k.name)) + "/"
}

// resourceTable merges resources. They keep their URIs, because tools' results and skills mention them. A URI that
// an earlier plugin has taken, or that would pass for one of the gateway's, is listed by its alias.
type resourceTable struct {
	listed, listedTemplates []json.RawMessage

	exact map[string]target
	// prefixes holds each template's text before its first variable, and then each scheme that a server uses.
	prefixes map[string]*server
	aliases  map[string]*server
	// templates holds the first kind of prefix alone, by its length.
	templates map[int]map[string]*server
}

func newResourceTable(skills []servedSkill) resourceTable {
	t := resourceTable{
		exact: map[string]target{}, prefixes: map[string]*server{}, aliases: map[string]*server{}, templates: map[int]map[string]*server{},
	}
	for _, skill := range skills {
		t.listed = append(t.listed, skill.resource)
	}
	return t
}

func (t *resourceTable) add(s *server, o *offer) {
	alias := s.alias()
	t.aliases[alias] = s
	list := func(kind listKind, item entry, own bool) json.RawMessage {
		if !own || reserved(item.key) || !claim(t.exact, item.key, target{s, item.key}) {
			return item.fields.With(kind.key, relay.Quote(alias+item.key)).JSON()
		}
		if scheme, _, ok := strings.Cut(item.key, ":"); ok {
			t.claimPrefix(scheme+":", s)
		}
		return item.fields.JSON()
	}
	for _, resource := range o.resources {
		t.listed = append(t.listed, list(resourceList, resource, !t.underAnother(resource.key, s)))
	}
	for _, template := range o.templates {
		prefix, _, _ := strings.Cut(template.key, "{")
		own := !t.underAnother(prefix, s) && t.claimPrefix(prefix, s)
		t.listedTemplates = append(t.listedTemplates, list(templateList, template, own))
		if own {
			if t.templates[len(prefix)] == nil {
				t.templates[len(prefix)] = map[string]*server{}
			}
			t.templates[len(prefix)][prefix] = s
		}
	}
}

// underAnother reports whether an earlier server's template covers a URI, whose reads must then stay with that server.
func (t *resourceTable) underAnother(uri string, s *server) bool {
	for length, owners := range t.templates {
		if owner := owners[uri[:min(length, len(uri))]]; owner != nil && owner != s {
			return true
		}
	}
	return false
}

func (t *resourceTable) claimPrefix(prefix string, s *server) bool {
	if t.prefixes[prefix] == nil && prefix != "" {
		t.prefixes[prefix] = s
	}
	return t.prefixes[prefix] == s
}

// results renders the two lists, and lets go of their items.
func (t *resourceTable) results() (resources, templates json.RawMessage) {
	resources, templates = resourceList.result(t.listed), templateList.result(t.listedTemplates)
	t.listed, t.listedTemplates = nil, nil
	return resources, templates
}

func reserved(uri string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(uri), ":")
	return scheme+"://" == skillScheme || scheme+"://" == aliasScheme
}

// find leads from a URI, or a listed template, to its server.
func (t *resourceTable) find(uri string) (target, bool) {
	if reserved(uri) {
		// The scheme's two slashes, the plugin, the server, the rest.
		parts := strings.SplitAfterN(uri, "/", 5)
		own := parts[len(parts)-1]
		s := t.aliases[strings.TrimSuffix(uri, own)]
		return target{s, own}, s != nil
	}
	if to, found := t.exact[uri]; found {
		return to, true
	}
	longest := ""
	for prefix := range t.prefixes {
		if len(prefix) > len(longest) && strings.HasPrefix(uri, prefix) {
			longest = prefix
		}
	}
	return target{t.prefixes[longest], uri}, longest != ""
}

func unknownResource(uri string) *relay.Error {
	err := relay.Errorf(relay.CodeInvalidParams, "there is no resource %.200q", uri)
	err.Data = relay.Object{}.With("uri", relay.Quote(uri)).JSON()
	return err
}

func (v *view) readResource(ctx context.Context, request *relay.Request) (json.RawMessage, error) {
	uri := request.Params.Text("uri")
	if strings.HasPrefix(uri, skillScheme) {
		return v.forAgent(ctx).readSkillFile(uri)
	}
	to, found := v.resources.find(uri)
	if !found {
		return nil, unknownResource(uri)
	}
	result, err := to.server.call(ctx, withParam(request, "uri", relay.Quote(to.name)))
	if err != nil || to.name == uri {
		return result, err
	}
	alias := strings.TrimSuffix(uri, to.name)
	return rewriteItems(result, "contents", func(item relay.Object) (relay.Object, bool) {
		return item.With("uri", relay.Quote(alias+item.Text("uri"))), true
	}), nil
}

func (v *view) subscribe(ctx context.Context, uri string, deliver func(relay.Notification)) (func(), error) {
	to, found := v.resources.find(uri)
	if !found {
		// Skills change with the list of resources, and a URI that nobody has never does.
		return func() {}, nil
	}
	alias := strings.TrimSuffix(uri, to.name)
	stop, err := to.server.upstream.Listen(ctx, relay.Filter{URIs: []string{to.name}}, func(n relay.Notification) {
		n.Params = n.Params.With("uri", relay.Quote(alias+n.Params.Text("uri")))
		deliver(n)
	})
	if isMethodNotFound(err) {
		return func() {}, nil
	}
	return stop, err
}
