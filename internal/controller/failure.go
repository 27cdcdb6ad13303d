package controller

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plugdock/plugdock/api/v1alpha1"
	"github.com/plugdock/plugdock/internal/podinit"
	"github.com/plugdock/plugdock/internal/source"
)

// stallingReasons will not go away until somebody changes something. They are
// a list, not a kind of error, since pods, sources and a Set's plugins report them too.
var stallingReasons = []string{
	v1alpha1.ReasonPluginsStalled,
	v1alpha1.ReasonPluginRejected, v1alpha1.ReasonPathNotFound, v1alpha1.ReasonSuspended,
	v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonNameTaken, v1alpha1.ReasonDataConflict, v1alpha1.ReasonResizeRefused,
	v1alpha1.ReasonClaimDeleted, podinit.ReasonNotIsolated,
	source.ReasonInvalidSource, source.ReasonHostNotAllowed, source.ReasonInvalidContent, source.ReasonTooLarge,
}

func isStalling(reason string) bool { return slices.Contains(stallingReasons, reason) }

func isPassing(reason string) bool { return slices.Contains(v1alpha1.PassingReasons, reason) }

// failureError is a fault that a user can understand and mend. It goes into
// status, so its message names the cause and the next step. The resource then
// waits for an event, where any other error is retried.
type failureError struct {
	reason  string
	message string
	// retry is set when no watch would reveal that the fault is mended.
	retry bool
}

func (f *failureError) Error() string { return f.message }

func failure(reason, format string, args ...any) *failureError {
	return &failureError{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (f *failureError) withRetry() *failureError {
	f.retry = true
	return f
}

// asFailure puts any error into the terms of a status.
func asFailure(err error) *failureError {
	if f, ok := errors.AsType[*failureError](err); ok {
		return f
	}
	if apierrors.IsInvalid(err) {
		return failure(v1alpha1.ReasonInvalidSpec, "%v", err).withRetry()
	}
	return failure(v1alpha1.ReasonReconcileFailed, "%v", err).withRetry()
}

// needsRetry looks at each of joined errors: status shows one, and that must not hide another that a retry would mend.
func needsRetry(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), needsRetry)
	}
	return err != nil && asFailure(err).retry
}
