package health

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/plugdock/plugdock/internal/bearer"
)

// maxSilence is how long a stream may stay empty before it counts as lost.
const maxSilence = 4 * heartbeat

// transport uses no proxy and follows no redirect, so a token goes only where it was sent.
var transport = &http.Transport{DialContext: (&net.Dialer{Timeout: time.Second}).DialContext, DisableKeepAlives: true}

func (t Target) do(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.URL+path, body)
	if err != nil {
		return nil, err
	}
	bearer.Set(request.Header, t.Token)
	return t.Peer.Transport(transport).RoundTrip(request)
}

func (t Target) query() string {
	if t.IdleAfter == 0 {
		return ""
	}
	return "?" + url.Values{idleAfterParameter: {t.IdleAfter.String()}}.Encode()
}

// Watch passes each report of a target to observe. It returns, always with the cause, when the stream or ctx ends.
func Watch(ctx context.Context, t Target, observe func(Report)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("no answer for %s", maxSilence)) })
	defer watchdog.Stop()

	response, err := t.do(ctx, http.MethodGet, Path+t.query(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP status %d", response.StatusCode)
	}

	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, t.maxBytes())
	for lines.Scan() {
		watchdog.Reset(maxSilence)
		if len(lines.Bytes()) == 0 {
			continue
		}
		if CountEntries(lines.Bytes()) > t.maxBytes()/bytesPerEntry {
			return tooLarge(t.maxBytes())
		}
		var report Report
		if err := json.Unmarshal(lines.Bytes(), &report); err != nil {
			return fmt.Errorf("read a report: %w", err)
		}
		observe(report)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return tooLarge(t.maxBytes())
	}
	return cmp.Or(lines.Err(), errors.New("the stream ended"))
}
