package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/plugdock/plugdock/internal/pause"
)

const (
	inputRequired  = "input_required"
	maxInputRounds = 16
	// busyPause grows with each round in which a server asks for nothing.
	busyPause = 200 * time.Millisecond
)

// declared keeps from a client the requests that it did not declare.
func declared(capabilities Object, method string, params Object) error {
	needed, known := askCapabilities[method]
	if known && !capabilities.Has(needed) {
		return Errorf(CodeMethodNotFound, "%s: the calling agent does not support %s", method, needed)
	}
	if needed == "elicitation" {
		// A client that names no mode takes forms.
		modes, mode := capabilities.Object(needed), cmp.Or(params.Text("mode"), "form")
		if !modes.Has(mode) && (mode != "form" || modes.Has("url")) {
			return Errorf(CodeMethodNotFound, "%s: the calling agent does not support the mode %q", method, mode)
		}
	}
	return nil
}

var askCapabilities = map[string]string{
	"sampling/createMessage": "sampling",
	"elicitation/create":     "elicitation",
	"roots/list":             "roots",
}

// callToCompletion stands in for a client that knows nothing of input_required
// results: it asks the client for the input, and continues the call with it.
func (h *Handler) callToCompletion(ctx context.Context, req *Request) (json.RawMessage, error) {
	for round := range maxInputRounds {
		raw, err := h.call(ctx, req)
		if err != nil || targetKey(req.Method) == "" || !bytes.Contains(raw, []byte(inputRequired)) {
			return raw, err
		}
		result := Fields(raw)
		if result.Text("resultType") != inputRequired {
			return raw, nil
		}
		var responses Object
		for key, value := range result.Object("inputRequests").All() {
			ask := Fields(value)
			answer, err := req.Peer.Ask(ctx, ask.Text("method"), ask.Object("params"))
			if err != nil {
				return nil, Errorf(CodeInternal, "the server needs input that the agent did not give: %v", err)
			}
			responses = responses.With(key, answer)
		}
		next := *req
		next.Params = req.Params.Without("inputResponses").With("requestState", result.Get("requestState"))
		if responses != nil {
			next.Params = next.Params.With("inputResponses", responses.JSON())
		} else if !pause.For(ctx, time.Duration(round)*busyPause) {
			return nil, context.Cause(ctx)
		}
		req = &next
	}
	return nil, fmt.Errorf("the server still needs input after %d rounds", maxInputRounds)
}
