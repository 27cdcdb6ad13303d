package sidecar

import (
	"context"
	"errors"
	"slices"
	"time"
)

// laggardTimeout is how long the answers of some catalogs wait for the rest. Codex drops a server whose tools take 3 s.
const laggardTimeout = 2 * time.Second

// fallbackGateway answers for what no catalog has: the first that is up, or else the first that exists. The label's
// catalog need not exist, so its absence explains nothing.
func (s *sidecar) fallbackGateway() *gateway {
	i := slices.IndexFunc(s.gateways, func(g *gateway) bool { return g.down.Load() == nil })
	if i < 0 {
		i = slices.IndexFunc(s.gateways, func(g *gateway) bool {
			down := g.down.Load()
			return down == nil || !errors.Is(*down, errNoCatalog)
		})
	}
	return s.gateways[max(0, i)]
}

// askAll asks the gateways that are up, or all if none is. It returns the answers that came, and fails if none did.
func askAll[T any](ctx context.Context, gateways []*gateway, ask func(context.Context, *gateway) (T, error)) (map[*gateway]T, error) {
	if up := slices.DeleteFunc(slices.Clone(gateways), func(g *gateway) bool { return g.down.Load() != nil }); len(up) > 0 {
		gateways = up
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		from  *gateway
		value T
		err   error
	}
	arrived, deadline := make(chan answer, len(gateways)), time.Now().Add(laggardTimeout)
	for _, g := range gateways {
		go func() {
			value, err := ask(ctx, g)
			arrived <- answer{g, value, err}
		}()
	}
	values, errs := map[*gateway]T{}, []error(nil)
	var late <-chan time.Time
	for range gateways {
		select {
		case a := <-arrived:
			if a.err != nil {
				errs = append(errs, a.err)
				continue
			}
			values[a.from], late = a.value, time.After(time.Until(deadline))
		case <-late:
			return values, nil
		}
	}
	if len(values) == 0 {
		return nil, errors.Join(errs...)
	}
	return values, nil
}
