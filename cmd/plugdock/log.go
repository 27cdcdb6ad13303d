package main

import (
	"context"
	"log/slog"
	"slices"
	"strings"
)

// plainLog is a slog.Handler that words the records of the sidecar and of a bridge as notes: what happened, to what, and why.
type plainLog struct {
	note  func(string)
	shows func(slog.Record) bool
	attrs []slog.Attr
}

func (plainLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (l plainLog) WithGroup(string) slog.Handler                  { return l }

func (l plainLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.attrs = slices.Concat(l.attrs, attrs)
	return l
}

func (l plainLog) Handle(_ context.Context, record slog.Record) error {
	if record.Message == "" || !l.shows(record) {
		return nil
	}
	values := map[string]string{}
	for _, attr := range slices.AppendSeq(slices.Clone(l.attrs), record.Attrs) {
		values[attr.Key] = attr.Value.String()
	}
	join := func(separator string, parts ...string) string {
		return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
	}
	what := strings.ToUpper(record.Message[:1]) + record.Message[1:]
	l.note(join(": ", what, join(" in ", values["plugin"], values["catalog"]), values["reason"], values["message"], values["text"], values["error"]))
	return nil
}
