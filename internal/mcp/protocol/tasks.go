package protocol

import (
	"encoding/json"

	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
)

const (
	MethodListTasks  = "tasks/list"
	MethodGetTask    = "tasks/get"
	MethodTaskResult = "tasks/result"
	MethodUpdateTask = "tasks/update"
	MethodCancelTask = "tasks/cancel"

	// notificationTask is what protocol version 2026-07-28 has for NotificationTaskStatus.
	notificationTask = "notifications/tasks"
	// MetaCaller names, between a gateway and a bridge, the one caller whom a list of tasks, a subscription or a notification concerns.
	MetaCaller = "dev.plugdock/caller"
)

// ErrNoTask is the same for a task that does not exist and for another caller's.
var ErrNoTask = jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "the caller has no such task; send one taskId, as the call that began the task returned it")

// TaskID returns the one task that a request is about, or "".
func (r *Request) TaskID() string {
	if !r.IsAboutTask() || r.Method == MethodListTasks {
		return ""
	}
	return r.Params.Text("taskId")
}

// NewTask returns the task that the result of a method begins, in the form of any protocol version, or nil.
func NewTask(method string, result json.RawMessage) jsonrpc.Object {
	if TargetKey(method) == "" || !MayNameTask(result) {
		return nil
	}
	fields := jsonrpc.ParseObject(result)
	if IsTask(fields) {
		return fields
	}
	return fields.Object("task")
}

// MayNameTask spares the parsing of nearly all results.
func MayNameTask(result json.RawMessage) bool { return jsonrpc.Mentions(result, `"taskId"`) }

// MayNeedInput is false for nearly all results whose resultType is not input_required.
func MayNeedInput(result json.RawMessage) bool { return jsonrpc.Mentions(result, "input_required") }

// IsTask reports whether a result is itself a new task, rather than holding one under "task".
func IsTask(result jsonrpc.Object) bool {
	return result.Text("resultType") == "task" && result.Has("taskId")
}

// IsTaskStatus reports whether a notification's params are a task.
func IsTaskStatus(method string) bool {
	return method == NotificationTaskStatus || method == notificationTask
}

// RelatedTask returns the id of the task on whose behalf a message with these params or this result is sent, or "".
func RelatedTask(fields jsonrpc.Object) string {
	return fields.Meta().Object(MetaRelatedTask).Text("taskId")
}
