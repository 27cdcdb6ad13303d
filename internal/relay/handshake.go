package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// probeTimeout bounds the wait for an answer that the relay can do without.
const probeTimeout = 3 * time.Second

var (
	ownInfo = json.RawMessage(`{"name":"plugdock","version":"1"}`)

	// Roots are left out: a server keeps them for its whole life, so one agent's
	// would come to rule every other agent's calls.
	ownCapabilities = json.RawMessage(`{"sampling":{},"elicitation":{"form":{},"url":{}}}`)
)

// shakeHands opens with initialize, which a server without sessions refuses.
// The other order would have to guess how long to wait for a server that
// ignores server/discover, and would bind one that speaks both kinds too early.
func (s *server) shakeHands(ctx context.Context) error {
	err := s.initialize(ctx, LatestSession)
	refusal, refused := errors.AsType[*Error](err)
	if !refused {
		return err
	}
	// Some old servers refuse a newer revision, where they should name their own.
	var supported []string
	_ = json.Unmarshal(Fields(refusal.Data).Get("supported"), &supported)
	for _, version := range versions {
		mayServe := len(supported) == 0 || slices.Contains(supported, version)
		if version != LatestSession && mayServe && s.try(ctx, version) == nil {
			return nil
		}
	}
	return err
}

// try shakes hands in one revision.
func (s *server) try(ctx context.Context, version string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*probeTimeout)
	defer cancel()
	if !Stateless(version) {
		return s.initialize(ctx, version)
	}
	if s.description, err = s.discover(ctx); err == nil {
		s.goStateless(ctx)
	}
	return err
}

func (s *server) initialize(ctx context.Context, version string) error {
	params := Object{}.
		With("protocolVersion", Quote(version)).
		With("capabilities", ownCapabilities).
		With("clientInfo", ownInfo)
	raw, err := s.conn.request(ctx, methodInitialize, params)
	if err != nil {
		return err
	}
	result := Fields(raw)
	if s.version = result.Text("protocolVersion"); s.version == "" {
		return errors.New("the answer to initialize has no protocolVersion")
	}
	s.description = describe(result, result.Get("serverInfo"))
	return s.conn.send(ctx, &message{method: noteInitialized})
}

func (s *server) discover(ctx context.Context) (Description, error) {
	raw, err := s.conn.request(ctx, methodDiscover, statelessParams(nil, Caller{}))
	if err != nil {
		return Description{}, err
	}
	result := Fields(raw)
	var supported []string
	if json.Unmarshal(result.Get("supportedVersions"), &supported) != nil || !slices.Contains(supported, LatestStateless) {
		return Description{}, fmt.Errorf("the server does not speak revision %s", LatestStateless)
	}
	return describe(result, result.Object(keyMeta).Get(keyServerInfo)), nil
}

func describe(result Object, info json.RawMessage) Description {
	return Description{
		ServerInfo:   info,
		Capabilities: result.Get("capabilities"),
		Instructions: result.Text("instructions"),
		Meta:         result.Get(keyMeta),
	}
}

// settle lets the first caller choose the kind of revision for a server that
// speaks both, since such a server keeps to one kind for each connection.
// Callers of the other kind are translated.
func (s *server) settle(first Caller) {
	u := s.upstream
	// Only a recent server is tried: some old ones die of an unknown method.
	if !Stateless(first.Version) || s.version != LatestSession || u.sessionsOnly.Load() {
		return
	}
	settled := make(chan struct{})
	go func() {
		defer close(settled)
		// A late answer counts too, because the server has changed over all the same.
		description, err := s.discover(s.conn.ctx)
		u.sessionsOnly.Store(err != nil)
		if err != nil {
			s.conn.log.Info("the server lacks " + methodDiscover + ", so calls are translated; a complaint of its own about that method is harmless")
			return
		}
		u.description.Store(&description)
		s.goStateless(s.conn.ctx)
	}()
	select {
	case <-settled:
	case <-time.After(probeTimeout):
		u.sessionsOnly.Store(!s.stateless.Load())
	}
}
