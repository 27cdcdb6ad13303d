package aggregate

import (
	"bytes"
	"encoding/json"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plugdock/plugdock/internal/gateway/upstream"
)

func TestRelinkingLeavesTheRestOfAResultAlone(t *testing.T) {
	l := relinker{link: strings.ToUpper}
	const rest = `{"content":[null,"text",{ "type" : "text" },`
	result := l.object([]byte(rest+`{"resource":{"uri":"a"}}],"contents":null,"_meta":{ "ui" : { } }}`), l.result)
	NewWithT(t).Expect(string(result)).To(Equal(rest + `{"resource":{"uri":"A"}}],"contents":null,"_meta":{ "ui" : { } }}`))
}

func TestEveryLinkOfAResultIsLookedAt(t *testing.T) {
	for _, result := range []string{
		`{"content":[{"type":"resource_link","uri":"a"}]}`, `{"content":[{"resource":{"uri":"a"}}]}`,
		`{"messages":[{"content":{"resource":{"uri":"a"}}}]}`, `{"_meta":{"ui":{"resourceUri":"a"}}}`,
		`{"_meta":{"ui\/resourceUri":"a"}}`, `{"_meta":{"openai/outputTemplate":"a"}}`,
	} {
		g, l := NewWithT(t), relinker{link: strings.ToUpper}
		g.Expect(mayHaveLinks([]byte(result))).To(BeTrue(), result)
		g.Expect(string(l.object([]byte(result), l.result))).To(ContainSubstring(`"A"`))
	}
}

func TestAResultWhoseLinksStayIsNotCopied(t *testing.T) {
	l := relinker{link: strings.ToUpper}
	result := []byte(`{"content":[{"resource":{"uri":"A","blob":"` + strings.Repeat("x", 4<<20) + `"}}]}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	l.object(result, l.result)
	runtime.ReadMemStats(&after)
	NewWithT(t).Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", len(result)))
}

func TestEveryAliasInArgumentsIsReplaced(t *testing.T) {
	const before = `{ "a" : "say \"plugdock\" or plugdock", "b" : [1, `
	out := withOwnURIs([]byte(before+`"plugdock://p/s/x" , "plugdock://q/s/y","plugdock://p/s/z"] }`), upstream.ID{Plugin: "p", Name: "s"})
	NewWithT(t).Expect(string(out)).To(Equal(before + `"x" , "plugdock://q/s/y","z"] }`))
}

func FuzzOwnURIs(f *testing.F) {
	for _, arguments := range []string{
		`{"a":"plugdock://p/s/x","b":["ui://plugdock/p/s/y"]}`, `{"a":"see \"plugdock://p/s/x\" and plugdock"}`,
		`{"plugdock":"\"plugdock://p/s/\\"}`, `"https:\/\/a.test#:~:plugdock=p/s"`,
	} {
		f.Add([]byte(arguments))
	}
	f.Fuzz(func(t *testing.T, arguments []byte) {
		if !json.Valid(arguments) {
			return
		}
		if out := withOwnURIs(arguments, upstream.ID{Plugin: "p", Name: "s"}); !json.Valid(out) {
			t.Errorf("%s became %s", arguments, out)
		}
		if out := withOwnURIs(arguments, upstream.ID{Plugin: "a/b"}); !bytes.Equal(out, arguments) {
			t.Errorf("%s became %s for another server", arguments, out)
		}
	})
}
