package gateway

import (
	"bytes"
	"errors"
	"io"
	"time"
)

const (
	// largeTurns is how many messages past a server's share are read at a time. Two, so that one may stall.
	largeTurns = 2
	// turnPatience ends a wait that no call or connection may be behind any more.
	turnPatience = time.Minute
	// maxChunk bounds what is read before it is counted.
	maxChunk = 64 << 10
)

var errNoTurn = errors.New("other large messages of the plugin's servers do not end")

// meteredBody is what a server sends. A message that outgrows the share is read on only in one of the plugin's turns.
type meteredBody struct {
	io.ReadCloser
	share *share
	// ends reports whether a message ends in the next chunk. Without it, all is one message, whose turn ends with Close.
	ends func(chunk []byte) bool
	// size is that of the unfinished message.
	size    int
	hasTurn bool
}

// meterLink takes a bridge's messages, one on each line.
func (s *share) meterLink(body io.ReadCloser) io.ReadCloser {
	return &meteredBody{ReadCloser: body, share: s, ends: func(chunk []byte) bool { return bytes.IndexByte(chunk, '\n') >= 0 }}
}

// meterResponse takes one message, or a stream of events, each of which ends in an empty line.
func (s *share) meterResponse(body io.ReadCloser, mediaType string) io.ReadCloser {
	if mediaType != "text/event-stream" {
		return &meteredBody{ReadCloser: body, share: s}
	}
	var last byte
	return &meteredBody{ReadCloser: body, share: s, ends: func(chunk []byte) (found bool) {
		for _, c := range chunk {
			found, last = found || c == '\n' && last == '\n' || c == '\r' && (last == '\n' || last == '\r'), c
		}
		return found
	}}
}

func (b *meteredBody) Read(p []byte) (int, error) {
	// Only now has the reader passed on the message that ended in the last chunk.
	if b.size == 0 {
		b.endTurn()
	}
	if room := b.share.room(); !b.hasTurn && b.size > room.bytes {
		if fail := b.share.failStep.Load(); fail != nil {
			(*fail)(room.take(b.size, 0))
		}
		select {
		case b.share.turns <- struct{}{}:
			b.hasTurn = true
		case <-time.After(turnPatience):
			return 0, errNoTurn
		}
	}
	n, err := b.ReadCloser.Read(p[:min(len(p), maxChunk)])
	switch b.size += n; {
	case b.ends == nil:
	case b.ends(p[:n]):
		// An error comes again with the next Read, and until then the turn lasts.
		b.size, err = 0, nil
	case err != nil:
		b.endTurn()
	}
	return n, err
}

// Close must not run beside Read.
func (b *meteredBody) Close() error {
	b.endTurn()
	return b.ReadCloser.Close()
}

func (b *meteredBody) endTurn() {
	if b.hasTurn {
		<-b.share.turns
		b.hasTurn = false
	}
}
