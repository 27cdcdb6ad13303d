package main

import (
	"errors"
	"log/slog"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRecordsBecomePlainNotes(t *testing.T) {
	var notes []string
	log := slog.New(plainLog{note: func(text string) { notes = append(notes, text) }, shows: func(r slog.Record) bool { return r.Message != "hidden" }})
	log.Debug("detail")
	log.Warn("hidden")
	log.Info("wrote a plugin", "plugin", "notes", "digest", "sha256:0")
	log.With("catalog", "a/default").Warn("starting without all of a plugin", "plugin", "notes", "error", errors.New(`it has no "db"`))
	NewWithT(t).Expect(notes).To(HaveExactElements("Wrote a plugin: notes", `Starting without all of a plugin: notes in a/default: it has no "db"`))
}
