package grpcring

import (
	"context"
	"strings"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/metadata"

	"github.com/hashring/hashring"
)

type contextKey struct{}

// WithKey returns a context whose RPCs are routed by key instead of by the
// configured header. key may be any bytes, including none. It is not sent to the
// server, and it applies on every channel that the context is used with.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, contextKey{}, key)
}

// picker routes RPCs. Successive pickers of a balancer share nodes and bounded, so
// loads persist across state updates. Each node's Value is its backend, so a pick
// needs no second lookup that could be stale. A pick that races with an update
// returns ErrNoSubConnAvailable at worst, and grpc-go repeats it on the new picker
// that every update publishes.
type picker struct {
	header     string
	nodes      hashring.Picker
	bounded    *hashring.Bounded
	roundRobin balancer.Picker // over the ready children, for RPCs without a key
}

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	key, found := p.getKey(info.Ctx)
	switch {
	case !found:
		return p.roundRobin.Pick(info)
	case p.bounded != nil:
		return p.pickBounded(key, info)
	}
	node, err := p.nodes.Pick(key)
	if err != nil { // a concurrent update left no active node
		return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
	}
	return node.Value.(*backend).pickSubConn(info)
}

func (p *picker) pickBounded(key string, info balancer.PickInfo) (balancer.PickResult, error) {
	lease, err := p.bounded.Acquire(key)
	if err != nil { // a concurrent update left no active node
		return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
	}
	result, err := lease.Node().Value.(*backend).pickSubConn(info)
	if err != nil {
		lease.Release() // grpc-go does not call Done after an error
		return result, err
	}
	result.Done = func(balancer.DoneInfo) { lease.Release() } // pickfirst leaves Done nil
	return result, nil
}

// getKey returns the key set by WithKey, or else the values of p.header joined by commas.
func (p *picker) getKey(ctx context.Context) (key string, found bool) {
	if key, found = ctx.Value(contextKey{}).(string); found || p.header == "" {
		return key, found
	}
	values := metadata.ValueFromOutgoingContext(ctx, p.header)
	return strings.Join(values, ","), len(values) > 0
}
