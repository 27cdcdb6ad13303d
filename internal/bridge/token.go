package bridge

import (
	"bytes"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
)

// bearer checks requests against a token in a file, which the kubelet may replace.
type bearer struct {
	file  string
	token atomic.Pointer[[]byte]
}

func (t *bearer) load() error {
	if t.file == "" {
		return nil
	}
	content, err := os.ReadFile(t.file)
	if err != nil {
		return fmt.Errorf("read the token: %w", err)
	}
	if content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff"))); len(content) == 0 {
		return fmt.Errorf("the token file %s is empty", t.file)
	}
	t.token.Store(&content)
	return nil
}

func (t *bearer) admits(r *http.Request) bool {
	if t.file == "" {
		return true
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	matches := func() bool { return subtle.ConstantTimeCompare([]byte(given), *t.token.Load()) == 1 }
	return strings.EqualFold(scheme, "Bearer") && (matches() || t.load() == nil && matches())
}
