package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"unicode"

	"github.com/plugdock/plugdock/api/v1alpha1/reasons"
	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/internal/snapshot"
)

// Error is a failed poll. Its message holds no secret, and reads the same each
// time the same fault occurs, so that a repeated fault writes status once.
type Error struct {
	Reason, Message string
}

func (e *Error) Error() string { return e.Message }

const maxMessageLength = 600

// Errorf returns an Error whose message is printable and of bounded length.
func Errorf(reason, format string, args ...any) *Error {
	message := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf(format, args...))
	if len(message) > maxMessageLength {
		message = strings.ToValidUTF8(message[:maxMessageLength], "") + "…"
	}
	return &Error{Reason: reason, Message: strings.TrimSpace(message)}
}

// Permanent reports whether fetching the same revision again would fail in the same way.
func (e *Error) Permanent() bool {
	return e.Reason == reasons.SourceTooLarge || e.Reason == reasons.InvalidContent || e.Reason == reasons.InvalidIndex
}

// Explain turns any error into an [Error]. It leaves out what differs from one attempt to the
// next: local ports, the resolver, the time, scratch folders. It redacts secrets before the
// message is truncated, which could otherwise leave a part of one.
func Explain(err error, secrets ...string) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if explained := ExplainNetwork(err); explained != nil {
		return explained
	}
	switch {
	case errors.Is(err, snapshot.ErrTooLarge):
		return Errorf(reasons.SourceTooLarge, "the folder is %v", err)
	case errors.Is(err, snapshot.ErrBadEntry):
		return Errorf(reasons.InvalidContent, "%v", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return Errorf(reasons.StoreFailed, "the manager's snapshot store is full")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return Errorf(reasons.StoreFailed, "the manager's snapshot store failed: %v", failed.Err)
	}
	if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return Errorf(reasons.StoreFailed, "the manager's snapshot store failed: %v", failed.Err)
	}
	// A URL that a server redirected to may be signed.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return Errorf(reasons.FetchFailed, "%s", Redact(err.Error(), secrets))
}

// ExplainNetwork is [Explain] for errors of DNS, TLS and connections. It returns nil for any other.
func ExplainNetwork(err error) *Error {
	if refused, ok := errors.AsType[*netguard.RefusedError](err); ok {
		return Errorf(reasons.HostNotAllowed, "the host has %s, which a source may not use", refused.Class)
	}
	if failed, ok := errors.AsType[*net.DNSError](err); ok {
		return Errorf(reasons.SourceUnreachable, "the name %q does not resolve", failed.Name)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return Errorf(reasons.CertificateRejected, "the server's certificate has expired or is not yet valid")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return Errorf(reasons.CertificateRejected,
			"the server's certificate is signed by an unknown authority; put that authority in the key ca.crt of the Secret "+
				"that git.secretRef or oci.certSecretRef names, or in the chart's outbound.ca")
	}
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return Errorf(reasons.CertificateRejected, "%v", failed.Err)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && errors.Is(failed, io.EOF) {
		return Errorf(reasons.SourceUnreachable, "the server closed the connection without an answer")
	}
	failed, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return nil
	}
	peer := "the server"
	if failed.Op == "proxyconnect" {
		peer = "the proxy"
	}
	if failed.Timeout() {
		return Errorf(reasons.FetchTimedOut, "%s does not answer", peer)
	}
	cause := failed.Err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return Errorf(reasons.SourceUnreachable, "the connection to %s failed: %v", peer, cause)
}

// ByteSize formats a limit for a message.
func ByteSize(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
