package jsonrpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// FuzzScan holds the scanner to encoding/json, and its members to ParseObject.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		`{"a":"b\"\\\/\b\f\n\r\t\u00eF","c":[1,"é"]}`, `"\u12"`, `"\u12g4"`, `"\x"`, "\"\n\"", "\"\xff\"", `"a""b"`, `"a`, `"a\`, `{"a"}`, `1"a"`, "",
		`[-0.5e+10,0,1E3,true,false,null,{},[]]`, `01`, `-`, `1.`, `1e`, `.5`, `nul`, `[1,]`, `{"a":1,}`, `[}`, `{]`, `[1]]`, "\v1", "[1\x00]", `1,2`,
		` { "params" : { "a" : [ { "b" : 1 } ] , "c" : { } } , "d" : { "e" : 2 } } `, `{"params":{"a":1},"p\u0061rams":[{"b":2}]}`, `{"params":{}}`,
		`[{"params":{"a":1}}]`, `"0123456\"89012345\u0041 and more"`, `"01234567890123456789\q"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		s := scanner{raw: raw}
		err := s.run()
		if err != nil && err.Code == CodeInvalidRequest && len(raw) > maxTopMembers {
			return
		}
		if valid := json.Valid(raw); valid != (err == nil) {
			t.Fatalf("%q is valid: %t, but the scanner says: %v", raw, valid, err)
		}
		if want := ParseObject(raw); err == nil && (len(want)+len(s.envelope) > 0 && !reflect.DeepEqual(s.envelope, want) ||
			!reflect.DeepEqual(s.params, want.Object("params"))) {
			t.Errorf("%q has the members %s and the params %s", raw, s.envelope.JSON(), s.params.JSON())
		}
	})
}

func TestDepthIsLimitedAsInEncodingJSON(t *testing.T) {
	for _, depth := range []int{maxDepth, maxDepth + 1} {
		raw := []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))
		if _, err := Scan(raw); json.Valid(raw) != (err == nil) {
			t.Errorf("at depth %d the error is %v", depth, err)
		}
	}
}

func BenchmarkScan(b *testing.B) {
	for kind, value := range map[string]string{
		"text": `"` + strings.Repeat(`Some \"quoted\" text, on a line of its own.\n`, 20_000) + `"`,
		"rows": "[" + strings.Repeat(`{"id":12345,"name":"a row","price":9.75,"tags":["a","b"],"sold":false},`, 12_000) + "{}]",
	} {
		raw := []byte(`{"result":{"structuredContent":` + value + "}}")
		for name, check := range map[string]func(){
			"Scan": func() { _, _ = Scan(raw) }, "json.Valid": func() { json.Valid(raw) },
			"Mentions": func() { Mentions(raw, `"taskId"`) }, "bytes.Contains": func() { bytes.Contains(raw, []byte(`"taskId"`)) },
		} {
			b.Run(fmt.Sprint(kind, "/", name), func(b *testing.B) {
				b.SetBytes(int64(len(raw)))
				for b.Loop() {
					check()
				}
			})
		}
	}
}
