package grpcring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/grpclog"
	_ "google.golang.org/grpc/health" // without it, grpc-go ignores healthCheckConfig
	"google.golang.org/grpc/resolver"

	"github.com/hashring/hashring"
)

// Name is the name of the balancer in a service config.
const Name = "hashring"

// defaultResolveInterval equals the default minimum interval of grpc-go's DNS resolver.
const defaultResolveInterval = 30 * time.Second

var errNoBackends = errors.New("grpcring: the resolver returned no endpoint with an address")

func init() { balancer.Register(builder{}) }

type builder struct {
	resolveInterval time.Duration // 0 for defaultResolveInterval
}

func (builder) Name() string { return Name }

func (bb builder) Build(cc balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	b := &ringBalancer{ClientConn: cc, usesDNS: opts.Target.URL.Scheme == "dns"}
	b.Balancer = endpointsharding.NewBalancer(b, opts, balancer.Get(pickfirst.Name).Build, endpointsharding.Options{})
	ctx, cancel := context.WithCancel(context.Background())
	b.cancelPolling = cancel
	b.polling.Go(func() { b.pollResolver(ctx, cmp.Or(bb.resolveInterval, defaultResolveInterval)) })
	return b
}

// ringBalancer wraps endpointsharding, which keeps a pickfirst child connected to
// each endpoint. UpdateClientConnState sets the nodes from the resolver's endpoints,
// and UpdateState suspends and resumes them from the children's states.
type ringBalancer struct {
	balancer.ClientConn // the channel
	balancer.Balancer   // endpointsharding

	usesDNS       bool
	cancelPolling context.CancelFunc
	polling       sync.WaitGroup

	mu        sync.Mutex // not held during calls to Balancer, which calls UpdateState
	config    config
	backends  map[string]*backend
	nodes     hashring.Picker
	bounded   *hashring.Bounded // over nodes; nil if config.factor is 0
	ready     bool              // at least one child is READY
	updateErr error             // why applyUpdate rejected the last update, or nil
}

// pollResolver calls ResolveNow every interval until ctx ends. grpc-go alone
// re-resolves only when a connection fails or closes, so after a scale-up, older
// and newer clients would route by different memberships.
func (b *ringBalancer) pollResolver(ctx context.Context, interval time.Duration) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			b.ResolveNow(resolver.ResolveNowOptions{})
		case <-ctx.Done():
			return
		}
	}
}

func (b *ringBalancer) Close() {
	b.cancelPolling()
	b.polling.Wait()
	b.Balancer.Close()
}

func (b *ringBalancer) UpdateClientConnState(s balancer.ClientConnState) error {
	c, _ := s.BalancerConfig.(config)
	b.mu.Lock()
	m := newMembership(s.ResolverState.Endpoints, b.backends)
	err := b.applyUpdate(c, m)
	b.updateErr = err
	b.mu.Unlock()
	if err != nil {
		grpclog.Errorf("grpcring: ignoring the resolver update: %v", err)
		b.ResolverError(err) // a channel without backends fails its RPCs with err
		// The DNS resolver retries with backoff after an error.
		return fmt.Errorf("grpcring: %w: %w", balancer.ErrBadResolverState, err)
	}
	s.ResolverState.Endpoints = m.endpoints
	// endpointsharding always calls UpdateState before it returns. That suspends the
	// new backends, and makes grpc-go repeat the picks that are blocked.
	return b.Balancer.UpdateClientConnState(balancer.ClientConnState{
		ResolverState: pickfirst.EnableHealthListener(s.ResolverState),
	})
}

// applyUpdate adopts c and m, or returns an error and changes nothing. The caller
// holds b.mu.
func (b *ringBalancer) applyUpdate(c config, m membership) (err error) {
	// The DNS resolver reports NXDOMAIN as an empty list. From any other resolver,
	// an empty list is a deliberate removal of every backend.
	if len(m.nodes) == 0 && b.usesDNS && b.ready {
		return errors.New("DNS returned no addresses while a backend is ready")
	}
	nodes, bounded := b.nodes, b.bounded
	if nodes == nil || c.layout != b.config.layout {
		if nodes, err = newNodePicker(c.layout); err != nil {
			return err
		}
	}
	if c.factor == 0 {
		bounded = nil
	} else if nodes != b.nodes || c.factor != b.config.factor {
		if bounded, err = hashring.NewBounded(nodes, c.factor); err != nil {
			return err
		}
	}
	if err := nodes.Set(m.nodes); err != nil {
		return err
	}
	b.config, b.backends, b.nodes, b.bounded = c, m.backends, nodes, bounded
	return nil
}

func newNodePicker(layout hashring.Layout) (hashring.Picker, error) {
	if layout == "" {
		return hashring.NewRendezvous(nil)
	}
	return hashring.NewRing(nil, hashring.WithLayout(layout))
}

// UpdateState receives the children's states from endpointsharding, and publishes
// a new picker. If every backend has failed, it publishes endpointsharding's own
// picker, so that RPCs fail or block as they do under round_robin.
func (b *ringBalancer) UpdateState(s balancer.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready = s.ConnectivityState == connectivity.Ready
	children := endpointsharding.ChildStatesFromPicker(s.Picker)
	if len(children) == 0 {
		s.Picker = base.NewErrPicker(cmp.Or(b.updateErr, errNoBackends))
	} else if b.syncChildStates(children) {
		s.Picker = &picker{header: b.config.header, nodes: b.nodes, bounded: b.bounded, roundRobin: s.Picker}
	}
	b.ClientConn.UpdateState(s)
}

// syncChildStates updates each backend and its node's suspension from children, and
// reports whether any backend is active. The caller holds b.mu.
func (b *ringBalancer) syncChildStates(children []endpointsharding.ChildState) (anyActive bool) {
	var suspendedIDs, resumedIDs []string
	for i := range children {
		for _, backend := range getBackends(children[i].Endpoint) {
			wasSuspended := backend.isSuspended()
			backend.updateState(&children[i].State, b.ready)
			if backend.isSuspended() {
				suspendedIDs = append(suspendedIDs, backend.id)
				continue
			}
			anyActive = true
			if wasSuspended {
				resumedIDs = append(resumedIDs, backend.id)
			}
		}
	}
	// With Resume first, a pick between the two calls gets its final backend or blocks.
	b.nodes.Resume(resumedIDs...)
	b.nodes.Suspend(suspendedIDs...)
	return anyActive
}
