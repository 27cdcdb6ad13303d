package source

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/plugdock/plugdock/internal/snapshot"
)

// inherited is all that a child gets of the manager's environment.
var inherited = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR",
}

// child is the parent's end of a process that runs [Serve].
type child struct {
	cmd     *exec.Cmd
	steps   *json.Encoder
	replies *json.Decoder
	stderr  head
	job     job

	kill     context.CancelCauseFunc
	killedBy func() error
	deadline *time.Timer
	memory   atomic.Int64
}

func startChild(ctx context.Context, store *snapshot.Store, opts Options, source origin) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	scratch, err := store.Scratch()
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithCancelCause(ctx)
	c := &child{
		cmd:      exec.CommandContext(ctx, self, "fetch"),
		job:      job{Source: source, Limits: opts.Limits, Network: opts.Network, Scratch: scratch},
		kill:     kill,
		killedBy: func() error { return context.Cause(ctx) },
	}
	if err := c.start(); err != nil {
		c.stop()
		return nil, errorf(ReasonFetchFailed, "the fetch process did not start: %v", err)
	}
	c.memory.Store(opts.Limits.MemoryBytes)
	go c.capMemory(ctx)
	return c, nil
}

func (c *child) start() error {
	c.cmd.Env = []string{"GOMAXPROCS=2"}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			c.cmd.Env = append(c.cmd.Env, name+"="+value)
		}
	}
	c.cmd.Stderr = &c.stderr
	stdin, err := c.cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	c.steps, c.replies = json.NewEncoder(stdin), json.NewDecoder(stdout)
	if err := c.cmd.Start(); err != nil {
		return err
	}
	// Credentials travel on the pipe, never in arguments or the environment.
	return c.steps.Encode(c.job)
}

// allow gives the child time and memory for what it does next.
func (c *child) allow(activity string, memory int64) {
	c.memory.Store(memory)
	c.deadline = time.AfterFunc(c.job.Limits.Timeout, func() {
		c.kill(errorf(ReasonTimeout, "%s took longer than %s", activity, c.job.Limits.Timeout))
	})
}

// stopClock lifts the time limit that allow has set.
func (c *child) stopClock() {
	if c.deadline != nil {
		c.deadline.Stop()
	}
}

func (c *child) ask(s step) (reply, *Error) {
	var r reply
	if c.steps.Encode(s) != nil || c.replies.Decode(&r) != nil {
		return r, c.causeOfDeath()
	}
	return r, r.Err
}

func (c *child) causeOfDeath() *Error {
	if cause := c.killedBy(); cause != nil {
		return explain(cause)
	}
	c.kill(nil)
	_ = c.cmd.Wait()
	said := string(c.stderr)
	if strings.Contains(said, "out of memory") {
		return tooMuchMemory(c.memory.Load())
	}
	firstLine, _, _ := strings.Cut(said, "\n")
	return errorf(ReasonFetchFailed, "the fetch process ended (%v) %s", c.cmd.ProcessState, c.job.Source.redact(firstLine))
}

func (c *child) stop() {
	c.stopClock()
	c.kill(nil)
	_ = c.cmd.Wait()
	// What stays behind goes when the store is next opened.
	_ = os.RemoveAll(c.job.Scratch)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 4096-len(*h))]...)
	return len(p), nil
}
