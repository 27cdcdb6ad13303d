package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/cli/diff"
	"github.com/plugdock/plugdock/internal/cli/kube"
	"github.com/plugdock/plugdock/internal/cli/nextstep"
	"github.com/plugdock/plugdock/internal/cli/offer"
	"github.com/plugdock/plugdock/internal/cli/trail"
	"github.com/plugdock/plugdock/internal/gateway/files"
	"github.com/plugdock/plugdock/internal/health"
	"github.com/plugdock/plugdock/internal/ui/view"
)

// loader is the view.Loader of a Source.
type loader struct {
	source Source
	// cluster is nil unless the source is one.
	cluster Cluster
	shell   nextstep.Shell

	index       fetches[*offer.Index]
	definitions fetches[map[string]json.RawMessage]
	records     fetches[map[string][]health.Tool]
	unlisted    fetches[view.Loaded[map[string][]offer.Tool]]
	fileLists   fetches[files.Index]
	files       fetches[string]
	diffs       fetches[diff.Report]
	logs        fetches[[]string]
	calls       fetches[view.Loaded[[]trail.Record]]

	// lastUnlisted is by plugin and record, which never changes. Only the fetch of unlisted uses it.
	lastUnlisted map[string][]offer.Tool
}

func newLoader(source Source) *loader {
	l := &loader{source: source}
	if cluster, ok := source.(Cluster); ok {
		l.cluster, l.shell = cluster, cluster.Shell()
	}
	l.index.interval, l.logs.interval, l.calls.interval = 250*time.Millisecond, 500*time.Millisecond, 500*time.Millisecond
	l.definitions.interval, l.records.interval, l.diffs.interval = 2*time.Second, 2*time.Second, time.Minute
	l.unlisted.interval = 2 * time.Second
	// These have their content's digest in the key. Each reading of a file leaves an audit record.
	l.fileLists.interval, l.files.interval = time.Hour, time.Hour
	return l
}

func (l *loader) Index(ctx context.Context) view.Loaded[*offer.Index] {
	return l.index.get(ctx, "", func(ctx context.Context) (*offer.Index, error) {
		overview, err := l.source.Overview(ctx)
		return offer.New(overview, l.shell), err
	})
}

func (l *loader) Definitions(ctx context.Context, p *offer.Plugin) view.Loaded[map[string]json.RawMessage] {
	return l.definitions.get(ctx, p.Key+" "+string(p.Digest), func(ctx context.Context) (map[string]json.RawMessage, error) {
		return kube.Read[map[string]json.RawMessage](ctx, p.Origin.Gateway, catalog.ToolsPath(p.ID))
	})
}

func (l *loader) RecordedTools(ctx context.Context, p *offer.Plugin) view.Loaded[map[string][]health.Tool] {
	return l.records.get(ctx, p.Key+" "+p.Serving, func(ctx context.Context) (map[string][]health.Tool, error) {
		return l.cluster.RecordedTools(ctx, p.Resource)
	})
}

// UnlistedTools reads each record once, and gives a namespace up at its first error.
func (l *loader) UnlistedTools(ctx context.Context, plugins []*offer.Plugin) view.Loaded[map[string][]offer.Tool] {
	loaded := l.unlisted.get(ctx, "", func(ctx context.Context) (some view.Loaded[map[string][]offer.Tool], _ error) {
		kept, failed := map[string][]offer.Tool{}, map[string]bool{}
		some.Value = map[string][]offer.Tool{}
		for _, p := range plugins {
			key := fmt.Sprintln(p.Key, cmp.Or(p.Resource.Status.Serving(), &v1alpha1.Revision{}).Record, len(p.ToolOffers))
			tools, known := l.lastUnlisted[key]
			if !known && failed[p.Namespace] {
				continue
			}
			if !known {
				recorded, err := l.cluster.RecordedTools(ctx, p.Resource)
				if err != nil {
					some.Err, failed[p.Namespace] = cmp.Or(some.Err, err), true
					continue
				}
				tools = p.RecordedTools(recorded)
				for i, tool := range tools {
					tools[i] = offer.Tool{Tool: tool.Tool}
				}
			}
			kept[key], some.Value[p.Key] = tools, tools
		}
		l.lastUnlisted = kept
		return some, nil
	})
	loaded.Value.At = loaded.At
	return loaded.Value
}

func (l *loader) Files(ctx context.Context, p *offer.Plugin) view.Loaded[files.Index] {
	return l.fileLists.get(ctx, p.Key+" "+string(p.Digest), func(ctx context.Context) (files.Index, error) {
		return kube.Read[files.Index](ctx, p.Origin.Gateway, catalog.FilesPath(p.ID))
	})
}

func (l *loader) File(ctx context.Context, p *offer.Plugin, file files.File) view.Loaded[string] {
	return l.files.get(ctx, p.Key+" "+file.Digest, func(ctx context.Context) (string, error) {
		response, err := p.Origin.Gateway.Get(ctx, catalog.FilePath(p.ID, file.Path), "")
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		content, err := io.ReadAll(io.LimitReader(response.Body, view.MaxFileBytes))
		return string(content), err
	})
}

func (l *loader) Diff(ctx context.Context, p *offer.Plugin, from, to *v1alpha1.Revision) view.Loaded[diff.Report] {
	key := []string{p.Key}
	for _, side := range []*v1alpha1.Revision{from, to} {
		if side != nil {
			key = append(key, side.Name, string(side.State), side.Record)
		}
	}
	return l.diffs.get(ctx, strings.Join(key, " "), func(ctx context.Context) (diff.Report, error) { return l.cluster.Diff(ctx, p.Resource, from, to) })
}

func (l *loader) Log(ctx context.Context, p *offer.Plugin, server, instance string) view.Loaded[[]string] {
	return l.logs.get(ctx, p.Key+" "+instance+" "+server, func(ctx context.Context) ([]string, error) {
		return l.source.Log(ctx, p.Plugin, server, instance)
	})
}

// Calls merges the catalogs' records. A log that cannot be read hides no other.
func (l *loader) Calls(ctx context.Context, catalogs []*offer.Catalog) (merged view.Loaded[[]trail.Record]) {
	type records = view.Loaded[[]trail.Record]
	parts := make([]view.Loaded[records], len(catalogs))
	var group sync.WaitGroup
	for i, c := range catalogs {
		group.Go(func() {
			parts[i] = l.calls.get(ctx, c.Key, func(ctx context.Context) (records, error) {
				some, err := l.source.Calls(ctx, c.Catalog)
				if err != nil {
					err = fmt.Errorf("catalog %s: %w", c.Key, err)
				}
				if len(some) == 0 {
					return records{}, err
				}
				return records{Value: some, Err: err}, nil
			})
		})
	}
	group.Wait()
	for _, part := range parts {
		merged.Value, merged.Err = append(merged.Value, part.Value.Value...), errors.Join(merged.Err, part.Err, part.Value.Err)
		if !part.At.IsZero() && (merged.At.IsZero() || part.At.Before(merged.At)) {
			merged.At = part.At
		}
	}
	if len(parts) > 1 {
		slices.SortStableFunc(merged.Value, func(a, b trail.Record) int { return a.Time.Compare(b.Time) })
	}
	return merged
}
