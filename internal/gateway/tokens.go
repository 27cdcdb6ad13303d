package gateway

import (
	"context"
	"crypto/subtle"
	"net/http"
	"strings"
	"time"

	"github.com/plugdock/plugdock/internal/catalog"
)

// agentToken is a token for as long as it is valid. The requests that it has let in end with it, streams above all.
type agentToken struct {
	valid  context.Context // the token's lifetime
	revoke context.CancelFunc
	expiry *time.Timer
}

func (g *Gateway) applyTokens(config catalog.Config) {
	tokens := map[string]*agentToken{}
	admit := func(text string) *agentToken {
		token := g.tokens[text]
		if token == nil || token.expiry != nil && !token.expiry.Stop() {
			token = &agentToken{}
			// Not the gateway's context: at shutdown, the last answers are still written.
			token.valid, token.revoke = context.WithCancel(context.Background())
		}
		token.expiry, tokens[text] = nil, token
		return token
	}
	admit(config.Token)
	for _, retired := range config.RetiredTokens {
		if left := time.Until(retired.Expires); left > 0 && tokens[retired.Token] == nil {
			token := admit(retired.Token)
			token.expiry = time.AfterFunc(left, token.revoke)
		}
	}
	for text, old := range g.tokens {
		if tokens[text] != old {
			old.revoke()
		}
	}
	g.tokens = tokens
}

// guard lets a request in if admits returns a context for its token, and ends it with that context.
func (g *Gateway) guard(next http.Handler, admits func(*view, string) context.Context) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := g.view.Load()
		if v == nil {
			unavailable(w, "the gateway has no configuration yet")
			return
		}
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		valid := admits(v, strings.TrimSpace(token))
		if !strings.EqualFold(scheme, "Bearer") || valid == nil || valid.Err() != nil {
			g.metrics.unauthorized.Inc()
			w.Header().Set("WWW-Authenticate", `Bearer realm="plugdock"`)
			http.Error(w, `send "Authorization: Bearer" with the key "token" of the catalog's Secret`, http.StatusUnauthorized)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(valid, cancel)()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (g *Gateway) admitsAgent(v *view, given string) context.Context {
	for text, token := range v.tokens {
		if sameToken(given, text) {
			if text != v.config.Token && token.valid.Err() == nil {
				g.metrics.retired.Inc()
			}
			return token.valid
		}
	}
	return nil
}

func admitsManager(v *view, given string) context.Context {
	if sameToken(given, v.config.StatusToken) {
		return context.Background()
	}
	return nil
}

// sameToken ignores the newline that a token made with echo ends in.
func sameToken(given, want string) bool {
	return given != "" && subtle.ConstantTimeCompare([]byte(given), []byte(strings.TrimSpace(want))) == 1
}
