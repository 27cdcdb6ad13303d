package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/plugdock/plugdock/internal/snapshot"
)

// job is the first message to a child. Each later one is a step, which gets a reply.
type job struct {
	Source  origin
	Limits  Limits
	Network Network
	Scratch string
}

// tree is where the child leaves the snapshot that it has just read.
func (j job) tree() string { return filepath.Join(j.Scratch, "tree") }

type step struct {
	Do     action
	Target target
}

// action is a step's verb. They come in this order, and the last may repeat.
type action int

const (
	doResolve action = iota
	doDownload
	doOpen
	doRead
)

type reply struct {
	Outcome Outcome
	Bytes   int64
	// Err ends the fetch, whereas an Outcome's Err concerns its target alone.
	Err *Error
}

// remote is a source behind a server. Only its host is used outside the child.
type remote interface {
	host() string
	// resolve returns the current revision, as cheaply as the protocol allows.
	resolve(ctx context.Context, j job, network *dialer) (revision string, err error)
	// download saves that revision in the scratch folder, without parsing it.
	download(ctx context.Context) (bytes int64, err error)
	open() (tree, error)
}

func (o origin) remote() (remote, error) {
	if o.Git != nil {
		return newGitRemote(o.Git)
	}
	if o.OCI != nil {
		return newOCIRemote(o.OCI)
	}
	return nil, errorf(ReasonInvalidSource, "no source is given")
}

// Serve is the child's side of one fetch. It changes settings of the whole
// process, so it needs one of its own: a [Follower] starts its own executable
// with the argument "fetch".
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	steps, replies := json.NewDecoder(in), json.NewEncoder(out)
	var s session
	if err := steps.Decode(&s.job); err != nil {
		return fmt.Errorf("reading the job, which the manager writes: %w", err)
	}
	// Should the container run out of memory, the kernel takes this process first.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// The collector works harder well before the parent would kill this process.
	debug.SetMemoryLimit(s.job.Limits.MemoryBytes / 2)
	for {
		var next step
		if err := steps.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r, err := s.do(ctx, next)
		r.Err = s.explain(err)
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}

// session is the state of a child between steps.
type session struct {
	job     job
	network *dialer
	remote  remote
	reader  *treeReader
}

func (s *session) do(ctx context.Context, next step) (r reply, err error) {
	switch next.Do {
	case doResolve:
		if s.remote, err = s.job.Source.remote(); err != nil {
			return r, err
		}
		s.network = &dialer{rules: s.job.Network, stall: s.job.Limits.Stall}
		r.Outcome.Revision, err = s.remote.resolve(ctx, s.job, s.network)
	case doDownload:
		r.Bytes, err = s.remote.download(ctx)
	case doOpen:
		s.network = nil
		s.reader = &treeReader{limits: s.job.Limits, keep: s.build}
		s.reader.tree, err = s.remote.open()
	case doRead:
		r.Outcome = s.reader.read(next.Target)
	}
	return r, err
}

func (s *session) build(limits snapshot.Limits, fill func(*snapshot.Builder) error) (snapshot.Digest, error) {
	if err := os.RemoveAll(s.job.tree()); err != nil {
		return "", err
	}
	return snapshot.Build(s.job.tree(), limits, fill)
}

func (s *session) explain(err error) *Error {
	if err == nil {
		return nil
	}
	// The libraries flatten some errors to text, so the dialer keeps its own.
	if _, explained := errors.AsType[*Error](err); !explained && s.network != nil && s.network.fault() != nil {
		err = s.network.fault()
	}
	failure := s.job.Source.explain(err)
	return &Error{Reason: failure.Reason, Message: s.job.Source.redact(failure.Message)}
}

// saveDownload copies at most limit bytes to a new file.
func saveDownload(file string, content io.Reader, limit int64) (int64, error) {
	f, err := os.Create(file)
	if err != nil {
		return 0, err
	}
	written, err := io.Copy(f, io.LimitReader(content, limit+1))
	if err == nil && written > limit {
		err = downloadTooLarge(limit)
	}
	return written, errors.Join(err, f.Close())
}

func downloadTooLarge(limit int64) *Error {
	return errorf(ReasonTooLarge, "the download is larger than the limit of %s", byteSize(limit))
}
