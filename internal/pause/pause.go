// Package pause waits in a way that a context can end.
package pause

import (
	"context"
	"time"
)

// For waits for d. It reports whether ctx is still live.
func For(ctx context.Context, d time.Duration) bool {
	return Until(ctx, nil, d)
}

// Until waits for wake, and for limit at most. It reports whether ctx is still live.
func Until(ctx context.Context, wake <-chan struct{}, limit time.Duration) bool {
	select {
	case <-time.After(limit):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
