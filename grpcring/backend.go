package grpcring

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/experimental/balancer/weight"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/ringhash"

	"github.com/hashring/hashring"
)

// A backend is the Value of a node. It exists while the resolver lists its ID,
// including across address changes.
type backend struct {
	id          string
	readyPicker atomic.Pointer[balancer.Picker] // of its pickfirst child; nil unless the child is READY

	// Guarded by ringBalancer.mu.
	failed  bool // its child has been in TRANSIENT_FAILURE since it was last READY
	joining bool // it has never been READY, and the channel has been READY since it was added
}

func (b *backend) isSuspended() bool { return b.failed || b.joining }

// updateState records the state of b's child and whether any child is READY.
func (b *backend) updateState(child *balancer.State, channelReady bool) {
	if child.ConnectivityState == connectivity.Ready {
		b.readyPicker.Store(&child.Picker)
		b.failed, b.joining = false, false
		return
	}
	b.readyPicker.Store(nil)
	// failed persists until READY, because pickfirst goes from TRANSIENT_FAILURE to
	// CONNECTING before the first health check responds.
	b.failed = b.failed || child.ConnectivityState == connectivity.TransientFailure
	b.joining = b.joining && channelReady
}

func (b *backend) pickSubConn(info balancer.PickInfo) (balancer.PickResult, error) {
	if child := b.readyPicker.Load(); child != nil {
		return (*child).Pick(info)
	}
	return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
}

// membership is the result of one resolver update. It does not depend on the order
// of the resolver's endpoints.
type membership struct {
	backends  map[string]*backend // by ID
	nodes     []hashring.Node     // sorted by ID
	endpoints []resolver.Endpoint // one for each child; see getBackends
}

// backendsKey is the endpoint attribute that holds a child's backends.
type backendsKey struct{}

// getBackends returns the backends of an element of membership.endpoints. IDs with
// the same set of addresses share one, because endpointsharding gives them one child.
func getBackends(endpoint resolver.Endpoint) []*backend {
	return *endpoint.Attributes.Value(backendsKey{}).(*[]*backend)
}

// newMembership has one backend for each ID in endpoints, taken from previous if it
// is there. It skips endpoints without an address or an ID.
func newMembership(endpoints []resolver.Endpoint, previous map[string]*backend) membership {
	endpointsByID := make(map[string][]resolver.Endpoint, len(endpoints))
	for _, endpoint := range endpoints {
		if len(endpoint.Addresses) == 0 {
			continue
		}
		if id := cmp.Or(ringhash.HashKey(endpoint), endpoint.Addresses[0].Addr); id != "" {
			endpointsByID[id] = append(endpointsByID[id], endpoint)
		}
	}

	m := membership{backends: make(map[string]*backend, len(endpointsByID))}
	backendsByAddresses := resolver.NewEndpointMap[*[]*backend]()
	for _, id := range slices.Sorted(maps.Keys(endpointsByID)) {
		b := previous[id]
		if b == nil {
			b = &backend{id: id, joining: true}
		}
		m.backends[id] = b
		endpoint, nodeWeight := mergeEndpoints(endpointsByID[id])
		m.nodes = append(m.nodes, hashring.Node{ID: id, Weight: float64(nodeWeight), Value: b})

		if childBackends, found := backendsByAddresses.Get(endpoint); found {
			*childBackends = append(*childBackends, b)
			continue
		}
		childBackends := &[]*backend{b}
		backendsByAddresses.Set(endpoint, childBackends)
		endpoint.Attributes = endpoint.Attributes.WithValue(backendsKey{}, childBackends)
		m.endpoints = append(m.endpoints, endpoint)
	}
	return m
}

// mergeEndpoints combines the endpoints of one ID, and returns their largest weight,
// at least 1. A single endpoint keeps its address order. The addresses of several
// are sorted and deduplicated, so that every client tries the same one first.
func mergeEndpoints(endpoints []resolver.Endpoint) (merged resolver.Endpoint, maxWeight uint32) {
	merged.Attributes, maxWeight = endpoints[0].Attributes, 1
	for _, endpoint := range endpoints {
		merged.Addresses = append(merged.Addresses, endpoint.Addresses...)
		maxWeight = max(maxWeight, weight.FromEndpoint(endpoint).Weight)
	}
	if len(endpoints) > 1 {
		slices.SortFunc(merged.Addresses, compareAddresses)
		merged.Addresses = slices.CompactFunc(merged.Addresses, func(a, b resolver.Address) bool {
			return compareAddresses(a, b) == 0
		})
	}
	return merged, maxWeight
}

func compareAddresses(a, b resolver.Address) int {
	return cmp.Or(cmp.Compare(a.Addr, b.Addr), cmp.Compare(a.ServerName, b.ServerName))
}
