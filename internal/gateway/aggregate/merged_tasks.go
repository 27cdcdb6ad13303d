package aggregate

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plugdock/plugdock/internal/catalog"
	"github.com/plugdock/plugdock/internal/gateway/audit"
	"github.com/plugdock/plugdock/internal/gateway/rawjson"
	"github.com/plugdock/plugdock/internal/gateway/upstream"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/mcp/protocol"
)

const (
	// taskListTimeout is how long a slow server holds up the tasks of the others.
	taskListTimeout   = 5 * time.Second
	parallelTaskLists = 16
	// These bound one server's part of the list.
	maxTaskPages, maxTaskBytes = 100, 1 << 20
)

// callAboutTask sends a request to the server that its task's id names.
func (m merged) callAboutTask(ctx context.Context, v *View, request *protocol.Request) (json.RawMessage, error) {
	plugin, name, _ := catalog.ParseTaskID(request.TaskID())
	endpoint := v.endpoints[upstream.ID{Plugin: plugin, Name: name}]
	if endpoint == nil || !v.Grant(ctx).Plugin(plugin) {
		return nil, audit.Denied(protocol.ErrNoTask)
	}
	return m.callLinked(ctx, endpoint.server, request, "")
}

// listTasks joins the caller's tasks at each server that has tasks and answers.
func (m merged) listTasks(ctx context.Context, v *View, request *protocol.Request) (json.RawMessage, error) {
	if request.Params.Text("cursor") != "" {
		return nil, errForeignCursor
	}
	ctx, cancel := context.WithTimeout(ctx, taskListTimeout)
	defer cancel()
	grant, tasks := v.Grant(ctx), make([][]json.RawMessage, len(v.parts))
	var group errgroup.Group
	group.SetLimit(parallelTaskLists)
	for i, part := range v.parts {
		state := v.States[part.id]
		if ready, _, _ := state.Status(); ready && state.Lists.Declares("tasks") && grant.Server(v.server(part.id)) {
			group.Go(func() error {
				// Each server's own endpoint checks and records its part.
				tasks[i] = allTasks(ctx, v.endpoints[part.id].handler.Backend(), *request)
				return nil
			})
		}
	}
	_ = group.Wait()
	return rawjson.WithItems(nil, "tasks", slices.Concat(tasks...)), nil
}

func allTasks(ctx context.Context, server protocol.Backend, request protocol.Request) (tasks []json.RawMessage) {
	size := 0
	for raw, err := range protocol.Pages(ctx, server, request, maxTaskPages) {
		var page []json.RawMessage
		if size += len(raw); err != nil || size > maxTaskBytes || json.Unmarshal(jsonrpc.Lookup(raw, "tasks"), &page) != nil {
			break
		}
		tasks = append(tasks, page...)
	}
	return tasks
}
