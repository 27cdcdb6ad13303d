package gateway

import (
	"encoding/json"

	"github.com/plugdock/plugdock/internal/relay"
)

// withParam returns a copy of a request in which one parameter differs.
func withParam(request *relay.Request, key string, value json.RawMessage) *relay.Request {
	changed := *request
	changed.Params = request.Params.With(key, value)
	return &changed
}

// withItems renders an object in which field is an array of the items, each as the bytes that it was.
func withItems(fields relay.Object, field string, items []json.RawMessage) json.RawMessage {
	array := []byte{'['}
	for i, item := range items {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, item...)
	}
	return fields.With(field, append(array, ']')).JSON()
}

// rewriteItems changes or drops the items of a list in a result.
func rewriteItems(result json.RawMessage, field string, rewrite func(relay.Object) (relay.Object, bool)) json.RawMessage {
	fields := relay.Fields(result)
	var items []json.RawMessage
	if json.Unmarshal(fields.Get(field), &items) != nil {
		return result
	}
	var kept []json.RawMessage
	for _, item := range items {
		if rewritten, keep := rewrite(relay.Fields(item)); keep {
			kept = append(kept, rewritten.JSON())
		}
	}
	return withItems(fields, field, kept)
}
