package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"unicode"

	"github.com/plugdock/plugdock/internal/netguard"
	"github.com/plugdock/plugdock/internal/snapshot"
	"github.com/plugdock/plugdock/internal/source/layout"
)

// Error is a failed look. Its message holds no secret, and reads the same each
// time the same fault occurs, so that a lasting fault writes status once.
type Error struct {
	Reason, Message string
}

func (e *Error) Error() string { return e.Message }

// The reasons of errors.
const (
	ReasonInvalidSource        = "InvalidSource"
	ReasonInvalidCredentials   = "InvalidCredentials"
	ReasonHostNotAllowed       = "HostNotAllowed"
	ReasonUnreachable          = "SourceUnreachable"
	ReasonTimeout              = "FetchTimedOut"
	ReasonCertificateRejected  = "CertificateRejected"
	ReasonHostKeyRejected      = "HostKeyRejected"
	ReasonAuthenticationFailed = "AuthenticationFailed"
	ReasonNotFound             = "SourceNotFound"
	ReasonRefNotFound          = "RefNotFound"
	ReasonTooLarge             = "SourceTooLarge"
	ReasonInvalidContent       = "InvalidContent"
	ReasonUnreadable           = "FilesUnreadable"
	ReasonStillChanging        = "StillChanging"
	ReasonStoreFailed          = "StoreFailed"
	ReasonFetchFailed          = "FetchFailed"
)

const maxMessageLength = 600

func errorf(reason, format string, args ...any) *Error {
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

// lasting reports whether fetching the same revision again would fail alike.
func (e *Error) lasting() bool {
	return e.Reason == ReasonTooLarge || e.Reason == ReasonInvalidContent
}

// explain words any error as an [Error]. It leaves out what differs from one
// try to the next: local ports, the resolver, the time, scratch folders.
func explain(err error) *Error { return origin{}.explain(err) }

// explain is for an error that may quote this source's server. It masks the
// credentials before the message is cut, which could leave a part of one.
func (o origin) explain(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if explained := explainNetwork(err); explained != nil {
		return explained
	}
	switch {
	case errors.Is(err, snapshot.ErrTooLarge):
		return errorf(ReasonTooLarge, "the folder is %v", err)
	case errors.Is(err, snapshot.ErrBadEntry), errors.Is(err, layout.ErrNotAFolder):
		return errorf(ReasonInvalidContent, "%v", err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return errorf(ReasonStoreFailed, "the manager's snapshot store is full")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return errorf(ReasonStoreFailed, "the manager's snapshot store failed: %v", failed.Err)
	}
	if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return errorf(ReasonStoreFailed, "the manager's snapshot store failed: %v", failed.Err)
	}
	// A URL that a server redirected to may be signed.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return errorf(ReasonFetchFailed, "%s", o.redact(err.Error()))
}

func explainNetwork(err error) *Error {
	if refused, ok := errors.AsType[*netguard.RefusedError](err); ok {
		return errorf(ReasonHostNotAllowed, "the host has %s, which a source may not use", refused.Class)
	}
	if failed, ok := errors.AsType[*net.DNSError](err); ok {
		return errorf(ReasonUnreachable, "the name %q does not resolve", failed.Name)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return errorf(ReasonCertificateRejected, "the server's certificate has expired or is not yet valid")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errorf(ReasonCertificateRejected,
			"the server's certificate is signed by an unknown authority; put that authority in the Secret's key ca.crt")
	}
	if failed, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errorf(ReasonCertificateRejected, "%v", failed.Err)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && errors.Is(failed, io.EOF) {
		return errorf(ReasonUnreachable, "the server closed the connection without an answer")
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
		return errorf(ReasonTimeout, "%s does not answer", peer)
	}
	cause := failed.Err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return errorf(ReasonUnreachable, "the connection to %s failed: %v", peer, cause)
}

var errProxyLogin = errorf(ReasonAuthenticationFailed, "the proxy wants other credentials (HTTP 407)")

func statusError(status int, authenticated bool) *Error {
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case status == http.StatusProxyAuthRequired:
		return errProxyLogin
	case denied && authenticated:
		return errorf(ReasonAuthenticationFailed, "the server refused the Secret's credentials (HTTP %d)", status)
	case denied:
		return errorf(ReasonAuthenticationFailed, "the server wants credentials (HTTP %d); name a Secret with them in secretRef", status)
	default:
		return errorf(ReasonFetchFailed, "the server answered HTTP %d %s", status, http.StatusText(status))
	}
}

func byteSize(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
