package bridge

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/fastio"
	"github.com/plugdock/plugdock/internal/mcp/jsonrpc"
	"github.com/plugdock/plugdock/internal/pluginspec"
	"github.com/plugdock/plugdock/internal/tuning"
)

const (
	// How long a server gets to exit after its stdin is closed, and after SIGTERM.
	closeGrace, termGrace = 2 * time.Second, 3 * time.Second
	// handoverGrace replaces closeGrace while calls wait for another pod.
	handoverGrace = 300 * time.Millisecond
	// outputGrace is how far apart a process's exit and the end of its output may be.
	outputGrace = 250 * time.Millisecond
)

// process is one run of the server, and the jsonrpc.Stream to it.
type process struct {
	jsonrpc.Stream

	tree           *processTree
	stdin          *os.File
	stderrPipe     *os.File
	stderr         *stderrLog
	oomKillsBefore string
	// received counts the server's messages.
	received atomic.Int64
}

// launch starts a process. online has npx and uvx ask their registry, whatever their cache holds.
func (b *Bridge) launch(launch pluginspec.Launch, online bool) (*process, *failure) {
	var err error
	program := launch.Command
	if !filepath.IsAbs(program) {
		if program, err = exec.LookPath(program); err != nil {
			return nil, b.execFailure(launch, err)
		}
	}

	childIn, stdin, errIn := os.Pipe()
	stdout, childOut, errOut := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	childFiles := []*os.File{childIn, childOut, childErr}
	defer closeAll(childFiles...)
	p := &process{stdin: stdin, stderrPipe: stderr, oomKillsBefore: oomKills()}
	if err = errors.Join(errIn, errOut, errErr); err == nil {
		env := b.env.forLaunch(launch)
		argv := append([]string{launch.Command}, b.useCache(env, launch.Command, launch.Args, online)...)
		p.tree, err = startProcessTree(program, argv, &os.ProcAttr{Dir: launch.Cwd, Env: environ(env), Files: childFiles})
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, b.execFailure(launch, err)
	}
	p.Stream = jsonrpc.NewLineStream(fastio.NewPipe(stdout), fastio.NewPipe(stdin))
	p.stderr = copyStderr(b.stderr, stderr, b.env.redactor)
	go func() {
		// A descendant may hold stdout open. What the server wrote before it exited is still read.
		<-p.tree.exited
		time.Sleep(outputGrace)
		_ = p.Close()
	}()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// Read turns the end of the server's output into the reason for it.
func (p *process) Read() ([]byte, error) {
	message, err := p.Stream.Read()
	if _, oversized := errors.AsType[*jsonrpc.OversizedError](err); oversized || bytes.Contains(message, []byte(`"jsonrpc"`)) {
		p.received.Add(1)
	} else if err != nil {
		_ = p.Close() // No more calls may go to a server that cannot answer them.
		return nil, p.exitCause()
	}
	return message, err
}

func (p *process) exitCause() *failure {
	select {
	case <-p.tree.exited:
		return exitFailure(p.tree.status, oomKills() != p.oomKillsBefore)
	case <-time.After(outputGrace):
		return errStreamClosed
	}
}

var errStreamClosed = &failure{reasons.Exited, "The server closed its standard input or output"}

// disconnectFailure explains a lost connection. It returns nil if the server did not end it.
func (p *process) disconnectFailure(err error) *failure {
	f, ok := errors.AsType[*failure](err)
	if !ok {
		return nil
	}
	if f == errStreamClosed && closedWithin(p.tree.exited, closeGrace) {
		f = p.exitCause()
	}
	closedWithin(p.stderr.done, outputGrace)
	return f.withStderr(p.stderr.tail())
}

// stop ends the server and all its descendants, as gently as they allow. grace is the time to react to the end of stdin.
func (p *process) stop(grace time.Duration) {
	_ = p.stdin.Close()
	closedWithin(p.tree.exited, grace)
	p.tree.signal(syscall.SIGTERM)
	p.tree.signal(syscall.SIGCONT) // A stopped process would not act on it.
	// A process may fork between the search for descendants and the signal.
	for wait := termGrace; !closedWithin(p.tree.gone, wait); wait = outputGrace {
		p.tree.signal(syscall.SIGKILL)
	}
	_ = p.Close()
	closedWithin(p.stderr.done, outputGrace)
	_ = p.stderrPipe.Close()
}

func closedWithin(c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
		return true
	case <-time.After(limit):
		return false
	}
}

// processTree is a server's process with all its descendants.
type processTree struct {
	pid int
	// exited is closed when the first process has ended, with status.
	exited chan struct{}
	status syscall.WaitStatus
	// gone is closed when every process has ended and been reaped.
	gone chan struct{}
}

func startProcessTree(program string, argv []string, attributes *os.ProcAttr) (*processTree, error) {
	var err error
	if attributes.Sys, err = processAttributes(); err != nil {
		return nil, err
	}
	var started *os.Process
	tuning.Untuned(func() { started, err = os.StartProcess(program, argv, attributes) })
	if err != nil {
		return nil, err
	}
	t := &processTree{pid: started.Pid, exited: make(chan struct{}), gone: make(chan struct{})}
	_ = started.Release()
	go t.reap()
	return t, nil
}

// reap collects orphans too, since the bridge is their subreaper.
func (t *processTree) reap() {
	defer close(t.gone)
	for first := t.pid; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == first {
			t.status, first = status, 0
			close(t.exited)
		} else if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

func (t *processTree) signal(signal syscall.Signal) {
	for _, pid := range t.pids() {
		_ = syscall.Kill(pid, signal)
	}
}
