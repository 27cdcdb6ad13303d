package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// Header names, in the form that net/http stores them in.
const (
	headerSession = "Mcp-Session-Id"
	headerVersion = "Mcp-Protocol-Version"
	headerMethod  = "Mcp-Method"
	headerName    = "Mcp-Name"
	headerParam   = "Mcp-Param-"
)

// HandlerOptions configures a Handler. The zero value has the defaults.
type HandlerOptions struct {
	// IdleTimeout ends a session that has had no request and no stream for so
	// long. The default is 8 hours, since not every agent opens a new session.
	IdleTimeout time.Duration

	// MaxSessions, by default 4096, is where a new session ends the one that
	// has been idle longest.
	MaxSessions int
}

// Handler serves a Backend over Streamable HTTP to clients of every revision.
// It checks Host and Origin, and no token.
type Handler struct {
	backend Backend
	options HandlerOptions
	guarded http.HandlerFunc

	// open ends with Close.
	open  context.Context
	close context.CancelFunc

	mu       sync.Mutex
	sessions map[string]*session
	parked   map[string]*resumable
}

// NewHandler returns a Handler, which costs no goroutine while it is idle.
func NewHandler(backend Backend, options HandlerOptions) *Handler {
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 8*time.Hour)
	options.MaxSessions = cmp.Or(options.MaxSessions, 4096)
	h := &Handler{backend: backend, options: options, sessions: map[string]*session{}, parked: map[string]*resumable{}}
	h.open, h.close = context.WithCancel(context.Background())
	h.guarded = Guard(h.route)
	return h
}

// Close ends every session, with its calls, and every stream of notifications.
func (h *Handler) Close() { h.close() }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.guarded(w, r) }

func (h *Handler) route(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPost:
		h.post(w, r)
	case r.Method != http.MethodGet && r.Method != http.MethodDelete, r.Header.Get(headerSession) == "":
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, nil, Errorf(CodeInvalidRequest, "use POST; GET and DELETE need an %s", headerSession))
	default:
		s := h.enter(w, r, nil)
		if s == nil {
			return
		}
		defer s.leave()
		if r.Method == http.MethodGet {
			s.stream(w, r)
			return
		}
		s.end()
		w.WriteHeader(http.StatusNoContent)
	}
}

func (h *Handler) post(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	if batch, ok := splitBatch(body); ok {
		h.postBatch(w, r, batch)
		return
	}
	m, err := parse(body)
	if err != nil {
		refuse(w, http.StatusBadRequest, nil, err)
		return
	}
	switch version := r.Header.Get(headerVersion); {
	case m.isRequest() && (m.method == methodDiscover || m.params.Object(keyMeta).Has(keyVersion)):
		h.postStateless(w, r, m)
	case m.isRequest() && m.method == methodInitialize:
		h.initialize(w, r, m)
	case Stateless(version) && r.Header.Get(headerSession) == "":
		h.postStateless(w, r, m)
	default:
		if s := h.enter(w, r, m.id); s != nil {
			defer s.leave()
			s.post(w, r, m)
		}
	}
}

// readBody answers the request itself unless it returns true.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, bool) {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	if !strings.EqualFold(strings.TrimSpace(mediaType), "application/json") {
		refuse(w, http.StatusUnsupportedMediaType, nil, Errorf(CodeInvalidRequest, "Content-Type must be application/json"))
		return nil, false
	}
	var (
		body []byte
		err  error
	)
	if n := r.ContentLength; n >= 0 && n <= MaxMessage {
		body = make([]byte, n)
		_, err = io.ReadFull(r.Body, body)
	} else if n < 0 {
		body, err = io.ReadAll(io.LimitReader(r.Body, MaxMessage+1))
	}
	switch {
	case r.ContentLength > MaxMessage || len(body) > MaxMessage:
		// Clients that get no id back, or are cut off while they send, give up the whole session.
		var o outline
		if r.ContentLength <= 4*MaxMessage {
			_, _ = io.Copy(&o, io.MultiReader(bytes.NewReader(body), io.LimitReader(r.Body, 4*MaxMessage)))
		}
		refuse(w, http.StatusRequestEntityTooLarge, o.id(), tooLarge("the message"))
	case err != nil:
		refuse(w, http.StatusBadRequest, nil, Errorf(CodeParse, "read the message: %v", err))
	case !utf8.Valid(body):
		refuse(w, http.StatusBadRequest, nil, Errorf(CodeParse, "the message is not UTF-8"))
	default:
		return trim(body), true
	}
	return nil, false
}

// call makes sure that the backend and the server mean the same tool, prompt or
// resource: some parsers take the first of two keys, and some ignore case.
func (h *Handler) call(ctx context.Context, req *Request) (json.RawMessage, error) {
	if key := targetKey(req.Method); key != "" {
		found := 0
		for name := range req.Params.All() {
			if strings.EqualFold(name, key) {
				found++
			}
		}
		if found != 1 || req.Params.Text(key) == "" {
			return nil, Errorf(CodeInvalidParams, "%s needs exactly one %q, a string", req.Method, key)
		}
	}
	return h.backend.Call(ctx, req)
}

// describe fills in what every revision requires of a description.
func (h *Handler) describe(ctx context.Context) (Description, error) {
	d, err := h.backend.Describe(ctx)
	if Fields(d.ServerInfo) == nil {
		d.ServerInfo = ownInfo
	}
	if Fields(d.Capabilities) == nil {
		d.Capabilities = emptyObject
	}
	return d, err
}

// result holds what the answers to initialize and server/discover have in common.
func (d Description) result() Object {
	result := Object{}.With("capabilities", d.Capabilities).replaceMeta(Fields(d.Meta))
	if d.Instructions != "" {
		result = result.With("instructions", Quote(d.Instructions))
	}
	return result
}
