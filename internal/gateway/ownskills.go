package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/relay"
)

type ownSkillsKey struct{}

// noteOwnSkills puts the skills that a request names as its agent's own into its context, which a relay passes on.
func noteOwnSkills(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			r = r.WithContext(context.WithValue(r.Context(), ownSkillsKey{}, r.URL.Query()[catalog.QueryOwnSkill]))
		}
		next.ServeHTTP(w, r)
	})
}

func ownSkills(ctx context.Context) []string {
	names, _ := ctx.Value(ownSkillsKey{}).([]string)
	return names
}

// forAgent leaves out the skills that the agent of a request has itself.
func (p *published) forAgent(ctx context.Context) *published {
	own := ownSkills(ctx)
	isOwn := func(skill catalog.Winner) bool { return slices.Contains(own, skill.Name) }
	if len(own) == 0 || !slices.ContainsFunc(p.resolved.Skills, isOwn) {
		return p
	}
	resolved := p.resolved
	resolved.Skills = slices.DeleteFunc(slices.Clone(resolved.Skills), isOwn)
	return newPublished(resolved, slices.DeleteFunc(slices.Clone(p.skills), func(skill servedSkill) bool { return isOwn(skill.Winner) }))
}

// resourcesFor is the list of resources, less the skills that the agent of a request has itself.
func (v *view) resourcesFor(ctx context.Context) json.RawMessage {
	if v.forAgent(ctx) == v.published {
		return v.resourcesJSON
	}
	return rewriteItems(v.resourcesJSON, resourceList.field, func(resource relay.Object) (relay.Object, bool) {
		skill, _, isSkill := v.locate(resource.Text("uri"))
		return resource, !isSkill || !slices.Contains(ownSkills(ctx), skill.Name)
	})
}
