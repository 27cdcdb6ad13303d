package podinit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"
)

const (
	// canaryTimeout is how long a dropped connection takes to count as blocked.
	canaryTimeout = 500 * time.Millisecond
	// policyDelay is the longest that a new pod's policy is expected to take; a second is usual.
	policyDelay = 10 * time.Second
	// managerAwayDelay stands in for the canary while the manager is away.
	managerAwayDelay = 5 * time.Second
)

// verdict is what one look at the network shows.
type verdict int

const (
	// unknown means that the manager is away, so a blocked canary shows nothing.
	unknown verdict = iota
	open
	isolated
)

var errPolicyPending = errors.New("waiting for the pod's NetworkPolicy to take effect")

// look compares two ports of the manager: the pod's policy allows the snapshot
// store's, and not the canary's.
func (i *Init) look(ctx context.Context) verdict {
	store, err := url.Parse(i.SnapshotURL)
	if err != nil {
		return unknown
	}
	control, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, "tcp", store.Host)
	if err != nil {
		return unknown
	}
	defer control.Close()
	host, _, _ := net.SplitHostPort(control.RemoteAddr().String())
	dialer := &net.Dialer{Timeout: canaryTimeout}
	canary, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(i.CanaryPort)))
	if err == nil {
		_ = canary.Close()
		return open
	}
	// A manager that stopped between the two connections would pass for a policy.
	again, err := dialer.DialContext(ctx, "tcp", control.RemoteAddr().String())
	if err != nil {
		return unknown
	}
	_ = again.Close()
	return isolated
}

// checkIsolation returns nil if plugin code may start. A new pod's network is
// open until the cluster has caught up with its policy.
func (i *Init) checkIsolation(ctx context.Context) error {
	i.verdict = i.look(ctx)
	waited := i.since()
	switch {
	case i.verdict == isolated,
		// Such a pod gets no further unless the snapshot is on its volume, and that took a check with the manager.
		i.verdict == unknown && !i.stayedOpen && waited >= managerAwayDelay,
		!i.RequireIsolation && waited >= policyDelay:
		return nil
	}
	if waited < policyDelay {
		return &waitError{ReasonStarting, errPolicyPending}
	}
	i.stayedOpen = true
	return &waitError{ReasonNotIsolated, fmt.Errorf("%w, so its servers are not started. Install a network plugin that enforces NetworkPolicy, "+
		"or let plugins run unisolated with the chart value network.requireEnforcement=false", errNotIsolated)}
}

var errNotIsolated = errors.New("the pod reaches a port that its NetworkPolicy forbids: the cluster does not enforce policies, or another policy or a wide egress rule allows more")
