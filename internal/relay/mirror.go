package relay

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const maxMirrorDepth = 16

// Mirrored lists the arguments of a tool that a client without a session
// repeats in Mcp-Param-* headers.
type Mirrored []mirror

type mirror struct {
	header string
	path   []string
}

// Mirrors finds the x-mcp-header annotations in a tool's input schema.
func Mirrors(inputSchema json.RawMessage) Mirrored { return mirrors(Fields(inputSchema), nil) }

func mirrors(schema Object, path []string) (found Mirrored) {
	if header := schema.Text("x-mcp-header"); header != "" && path != nil {
		return Mirrored{{header, path}}
	}
	if len(path) < maxMirrorDepth {
		for name, property := range schema.Object("properties").All() {
			found = append(found, mirrors(Fields(property), append(slices.Clip(path), name))...)
		}
	}
	return found
}

// value returns nil unless the argument is a string, a number or a boolean.
func (m mirror) value(arguments json.RawMessage) json.RawMessage {
	for _, name := range m.path {
		arguments = Fields(arguments).Get(name)
	}
	if len(arguments) == 0 || strings.IndexByte("n{[", arguments[0]) >= 0 {
		return nil
	}
	return arguments
}

// Headers returns the headers that go with a call's arguments.
func (ms Mirrored) Headers(arguments json.RawMessage) http.Header {
	header := http.Header{}
	for _, m := range ms {
		if value := m.value(arguments); value != nil {
			header.Set(headerParam+m.header, encodeHeader(plain(value)))
		}
	}
	return header
}

// StatelessHeader returns the headers that repeat a request without a session, other
// than those of a tool's arguments. For any other message it returns nil.
func StatelessHeader(method string, params Object) http.Header {
	version := params.Object(keyMeta).Text(keyVersion)
	if version == "" {
		return nil
	}
	header := http.Header{headerVersion: {version}, headerMethod: {method}}
	if key := targetKey(method); key != "" {
		header.Set(headerName, encodeHeader(params.Text(key)))
	}
	return header
}

// Check refuses a tool call whose headers and arguments differ. Only a caller
// without a session sends these headers.
func (ms Mirrored) Check(req *Request) error {
	if !Stateless(req.Caller.Version) {
		return nil
	}
	for _, m := range ms {
		header, present := req.Caller.Headers[strings.ToLower(m.header)]
		value := m.value(req.Params.Get("arguments"))
		if present != (value != nil) || present && !headerSays(header, plain(value)) && !sameNumber(header, value) {
			return mismatch(headerParam + m.header)
		}
	}
	return nil
}

func plain(value json.RawMessage) string {
	if value[0] == '"' {
		return Unquote(value)
	}
	return string(value)
}

func sameNumber(header string, value json.RawMessage) bool {
	a, errA := strconv.ParseFloat(header, 64)
	b, errB := strconv.ParseFloat(string(value), 64)
	return errA == nil && errB == nil && a == b
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

func cutEncoded(header string) (payload string, ok bool) {
	if payload, ok = strings.CutPrefix(header, encodedPrefix); ok {
		return strings.CutSuffix(payload, encodedSuffix)
	}
	return "", false
}

func unprintable(r rune) bool { return r > '~' || r < ' ' && r != '\t' }

// encodeHeader returns text as the value of an Mcp-Name or Mcp-Param-* header.
func encodeHeader(text string) string {
	if _, ambiguous := cutEncoded(text); ambiguous || text != strings.TrimSpace(text) || strings.ContainsFunc(text, unprintable) {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
	}
	return text
}

func headerSays(header, text string) bool {
	if payload, ok := cutEncoded(header); ok {
		decoded, err := base64.StdEncoding.DecodeString(payload)
		return err == nil && string(decoded) == text
	}
	return header == text && !strings.ContainsFunc(header, unprintable)
}

func mismatch(header string) *Error {
	return Errorf(codeHeaderMismatch, "the %s header is missing or does not match the body", header)
}
