package main

import (
	"sync"
	"time"

	"github.com/spf13/cobra"
)

const (
	// progressDelay keeps a quick command quiet.
	progressDelay    = 2 * time.Second
	progressInterval = 15 * time.Second

	// theAPIServer is what a command's first request waits for.
	theAPIServer = "the API server"
)

// showProgress keeps saying on standard error what the command waits for, until stop is called. stop may be called again.
func showProgress(cmd *cobra.Command, what string) (stop func()) {
	start, done := time.Now(), make(chan struct{})
	var printer sync.WaitGroup
	printer.Go(func() {
		for delay := progressDelay; ; delay = progressInterval {
			select {
			case <-done:
				return
			case <-time.After(delay):
				notef(cmd, "Waiting for %s (%s)", what, time.Since(start).Round(time.Second))
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		printer.Wait()
	})
}

// withProgress shows progress while work runs.
func withProgress[T any](cmd *cobra.Command, what string, work func() (T, error)) (T, error) {
	defer showProgress(cmd, what)()
	return work()
}
