package dev

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

const (
	// maxLines is how many lines of each server's log, and how many audit records, are kept.
	maxLines = 2000
	// maxLineBytes is where a line is broken.
	maxLineBytes = 16 << 10
)

type serverKey struct{ plugin, server string }

// gatewayLog is the key of the gateway's log, which has the audit records.
var gatewayLog serverKey

// logs keeps the last lines that each server and the gateway wrote, as a kubelet does.
type logs struct {
	// echo gets each line of a server.
	echo func(plugin, server, line string)

	mu    sync.Mutex
	lines map[serverKey][]string
}

func (l *logs) writer(key serverKey) io.Writer {
	return &lineWriter{logs: l, key: key}
}

func (l *logs) add(key serverKey, line string) {
	line = withLocalAdvice(line)
	l.mu.Lock()
	kept := l.lines[key]
	l.lines[key] = append(kept[max(0, len(kept)+1-maxLines):], line)
	l.mu.Unlock()
	if key != gatewayLog {
		l.echo(key.plugin, key.server, line)
	}
}

func (l *logs) tail(key serverKey) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines[key])
}

type lineWriter struct {
	logs    *logs
	key     serverKey
	partial []byte
}

func (w *lineWriter) Write(text []byte) (int, error) {
	for piece := range bytes.Lines(text) {
		w.partial = append(w.partial, piece...)
		if line, complete := bytes.CutSuffix(w.partial, []byte("\n")); complete || len(line) >= maxLineBytes {
			w.logs.add(w.key, string(line))
			w.partial = w.partial[:0]
		}
	}
	return len(text), nil
}
