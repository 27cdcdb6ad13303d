package bridge

import (
	"context"
	"encoding/json"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
	"github.com/plugdock/plugdock/internal/relay"
)

const (
	// relistPause paces a server that announces a change with every list.
	relistPause = 100 * time.Millisecond
	relistRetry = 5 * time.Second
)

// toolTable is what the bridge needs to know of the server's tools.
type toolTable struct {
	version int64
	byName  map[string]tool
}

type tool struct {
	readOnly bool
	mirrored relay.Mirrored
}

func (b *Bridge) listTools(ctx context.Context) (toolTable, error) {
	table := toolTable{version: b.toolsVersion.Load(), byName: map[string]tool{}}
	var listed []json.RawMessage
	description, err := b.upstream.Describe(ctx)
	if err == nil && description.Offers("tools") {
		listed, err = relay.List(ctx, b.upstream, relay.ListTools)
	}
	for _, raw := range listed {
		fields := relay.Fields(raw)
		table.byName[fields.Text("name")] = tool{
			readOnly: fields.Object("annotations").True("readOnlyHint"),
			mirrored: relay.Mirrors(fields.Get("inputSchema")),
		}
	}
	return table, err
}

// followTools lists the tools anew whenever the list at hand is older than the last announcement.
func (b *Bridge) followTools(ctx context.Context, version int64, fresh chan<- toolTable) {
	for ctx.Err() == nil {
		if version == b.toolsVersion.Load() {
			select {
			case <-b.toolsChanged:
			case <-ctx.Done():
			}
			continue
		}
		listCtx, cancel := context.WithTimeout(ctx, b.options.Timing.Start)
		tools, err := b.listTools(listCtx)
		cancel()
		if err != nil {
			pause.For(ctx, relistRetry)
			continue
		}
		select {
		case fresh <- tools:
			version = tools.version
		case <-ctx.Done():
		}
		pause.For(ctx, relistPause)
	}
}

func (b *Bridge) noteToolsChanged(relay.Notification) {
	b.toolsVersion.Add(1)
	select {
	case b.toolsChanged <- struct{}{}:
	default:
	}
}
