package jsonrpc

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzParse holds the parser to encoding/json, and to a round trip that changes nothing.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a\\","arguments":{"n":[1e9,"}"]},"_meta":{"progressToken":"\""}}}`,
		`{"result":{"content":[]},"jsonrpc":"2.0","id":"x"}`,
		"{ \"jsonrpc\" : \"2.0\",\r\n\"\\u0069d\":-0.5 , \"id\":2,\"error\":{\"code\":1,\n\"message\":\"m\"}}",
		`{"jsonrpc":"2.0","method":"n","params":null}`, `{"jsonrpc":"2.0","id":1,"method":"é<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<","params":{}}`,
		`{"jsonrpc":"2.0","id":1,"result":{"a":NaN}}`,
		`[{"jsonrpc":"2.0"}]`, `{"a":`, `{"`, `{"":"\`, "banner",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var o EnvelopeScanner
		_, _ = o.Write(raw)
		envelope, fields := o.Envelope(), ParseObject(raw)
		if text, _ := CutTrailingMessage(raw); !bytes.Contains(raw, text) {
			t.Fatalf("%q is no part of the line", text)
		}
		m, problem := Parse(raw)
		if valid := json.Valid(raw); !valid && problem == nil || valid && problem != nil && problem.Code == CodeParse {
			t.Fatalf("valid JSON: %t, but the parser says: %v", valid, problem)
		}
		var want map[string]json.RawMessage
		if !utf8.Valid(raw) || json.Unmarshal(raw, &want) != nil {
			return
		}
		for key, value := range want {
			if got := fields.Get(key); !bytes.Equal(got, value) || !bytes.Equal(Lookup(raw, key), value) {
				t.Fatalf("%q is %s, want %s", key, got, value)
			}
			if changed := fields.With(key, Number(7)).JSON(); !json.Valid(changed) || string(ParseObject(changed).Get(key)) != "7" {
				t.Fatalf("replacing %q gives %s", key, changed)
			}
		}
		if problem != nil {
			return
		}
		if m.IsRequest() && len(raw) < maxEnvelopeString && (envelope == nil || !bytes.Equal(envelope.ID, m.ID)) {
			t.Fatalf("the envelope %s lost the id %s", o.kept, m.ID)
		}
		checkRoundTrip(t, m)
	})
}

func checkRoundTrip(t *testing.T, m *Message) {
	m.Extra = nil
	line := m.Encode()
	again, problem := Parse(line)
	if problem != nil || bytes.ContainsAny(line, "\r\n") {
		t.Fatalf("encoded as %q: %v", line, problem)
	}
	before := [][]byte{m.ID, Quote(m.Method), m.Params.JSON(), m.Result, m.Error}
	for i, after := range [][]byte{again.ID, Quote(again.Method), again.Params.JSON(), again.Result, again.Error} {
		var a, b bytes.Buffer
		_, _ = json.Compact(&a, before[i]), json.Compact(&b, after)
		if a.String() != b.String() {
			t.Fatalf("%s became %s", before[i], after)
		}
	}
}

func FuzzMentions(f *testing.F) {
	near := strings.Repeat(`"task askId"`, 30)
	for n := range 40 {
		f.Add([]byte(near[:n]+`"taskId"`+near), `"taskId"`)
		f.Add([]byte(near+near[:n]+`"taskId"`+near[:n/10]), `"taskId"`)
	}
	f.Add([]byte(near+`"taskId`), `"taskId"`)
	f.Fuzz(func(t *testing.T, raw []byte, word string) {
		if word != "" && Mentions(raw, word) != bytes.Contains(raw, []byte(word)) {
			t.Errorf("%q in %q is judged wrongly", word, raw)
		}
	})
}

func FuzzParseArray(f *testing.F) {
	for _, seed := range []string{`[]`, ` [ ] `, `[1, "a,]\"" ,{"b":[2,3]},[[]],null ]`, `{"a":[1]}`, `"["`, `null`, `[1,`, `[`, `[,]`, `[}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var want []json.RawMessage
		got := ParseArray(raw)
		if _ = json.Unmarshal(raw, &want); json.Valid(raw) && !reflect.DeepEqual(got, want) {
			t.Errorf("%q has the elements %q, want %q", raw, got, want)
		}
	})
}
