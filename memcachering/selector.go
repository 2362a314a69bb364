package memcachering

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/hashring/hashring"
)

// Selector is a [memcache.ServerSelector] that places keys with a [hashring.Picker].
//
// The zero Selector has no servers and is ready to use. Set its fields before the first
// call. After that it is safe for concurrent use, and must not be copied.
type Selector struct {
	// Picker holds the servers as nodes. A node's address is its Value if that is a
	// string, and otherwise its ID. A suspended node counts as removed. If Picker is
	// nil, the first call sets it to a default [hashring.Ring].
	Picker hashring.Picker

	// GetHashedPart returns the part of a key that selects its server. If it is nil,
	// the whole key does.
	GetHashedPart func(key string) string

	// DialContext opens the connections of NewClient, WatchServers and [SweepKeys], for
	// example with TLS. If it is nil, a zero [net.Dialer] does.
	DialContext func(ctx context.Context, network, address string) (net.Conn, error)

	initOnce sync.Once
	initErr  error

	mu       sync.Mutex // guards watchers and their state, and orders the writers of watched
	watchers []*watcher
	watched  atomic.Pointer[map[string][]*watchedServer] // by address; immutable, and not nil while any is down
}

var _ memcache.ServerSelector = (*Selector)(nil)

// Server describes one memcached server.
type Server struct {
	// Address is a host:port, which is resolved at each dial, or the path of a Unix
	// socket, which must contain a slash. Surrounding white space is ignored.
	Address string
	// ID is the text that is hashed. The default is Address.
	ID string
	// Weight is the server's relative capacity. The default is 1.
	Weight uint
}

// initialize starts every exported method. After it succeeds, s.Picker is usable.
func (s *Selector) initialize() error {
	if s == nil {
		return newInvalidError("the Selector is nil")
	}
	s.initOnce.Do(func() {
		switch s.Picker {
		case nil:
			s.Picker = new(hashring.Ring)
		case (*hashring.Ring)(nil), (*hashring.Rendezvous)(nil):
			s.initErr = newInvalidError("Selector.Picker is a nil %T", s.Picker)
		}
	})
	return s.initErr
}

// NewClient returns a client that routes with s and dials with s.DialContext. Its
// requests for a down server fail with [ErrServerDown]. The caller may set the client's
// Timeout and MaxIdleConns, but should not replace its DialContext.
func (s *Selector) NewClient() *memcache.Client {
	client := memcache.NewFromSelector(s)
	client.DialContext = s.dialServer
	return client
}

func (s *Selector) dialServer(ctx context.Context, network, address string) (net.Conn, error) {
	switch {
	case network == downNetwork:
		return nil, fmt.Errorf("%w: %s", ErrServerDown, strings.TrimPrefix(address, downPrefix))
	case s.DialContext != nil:
		return s.DialContext(ctx, network, address)
	default:
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}

// SetServers is [Selector.ConfigureServers] for servers that have only an address.
func (s *Selector) SetServers(addresses ...string) error {
	servers := make([]Server, len(addresses))
	for i, address := range addresses {
		servers[i].Address = address
	}
	return s.ConfigureServers(servers...)
}

// ConfigureServers replaces the servers in one step, without connecting to them. As in
// [memcache.ServerList], the weights of a repeated server add up. A malformed address,
// or one ID with two addresses, is [hashring.ErrInvalid] and changes nothing.
func (s *Selector) ConfigureServers(servers ...Server) error {
	if err := s.initialize(); err != nil {
		return err
	}
	nodes, err := buildNodes(servers)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.Picker.Set(nodes); err != nil {
		return err
	}
	for _, w := range s.watchers {
		w.syncServers()
	}
	return nil
}

func buildNodes(servers []Server) ([]hashring.Node, error) {
	var nodes []hashring.Node
	indexByID := map[string]int{}
	hasWeights := false
	for _, server := range servers {
		address, err := parseAddress(server.Address)
		if err != nil {
			return nil, err
		}
		id := cmp.Or(server.ID, address)
		index, isRepeat := indexByID[id]
		if !isRepeat {
			index = len(nodes)
			indexByID[id] = index
			nodes = append(nodes, hashring.Node{ID: id, Value: address})
		} else if nodes[index].Value != address {
			return nil, newInvalidError("servers %q and %q both have ID %q", nodes[index].Value, address, id)
		}
		nodes[index].Weight += float64(cmp.Or(server.Weight, 1))
		hasWeights = hasWeights || isRepeat || server.Weight != 0
	}
	if !hasWeights {
		for i := range nodes {
			nodes[i].Weight = 0 // so that Picker.Add accepts a node without a weight
		}
	}
	return nodes, nil
}

// PickServer returns the address of key's server, or [memcache.ErrNoServers]. It does
// not allocate. Compare results by String, since a membership change renews them.
//
// While the server is down (see [Selector.WatchServers]), the address is one that cannot
// be dialed. An error instead would fail the other keys of a GetMulti.
func (s *Selector) PickServer(key string) (net.Addr, error) {
	if err := s.initialize(); err != nil {
		return nil, err
	}
	if s.GetHashedPart != nil {
		key = s.GetHashedPart(key)
	}
	node, err := s.Picker.Pick(key)
	if err != nil {
		return nil, memcache.ErrNoServers
	}
	if watched := s.watched.Load(); watched != nil {
		for _, server := range (*watched)[getAddress(node)] {
			if server.isDown.Load() {
				return server.downAddr, nil
			}
		}
	}
	return (*nodeAddress)(node), nil
}

// Each calls visit with the dialable address of each server, down or not, and stops at
// the first error, which it returns.
func (s *Selector) Each(visit func(net.Addr) error) error {
	if err := s.initialize(); err != nil {
		return err
	}
	if visit == nil {
		return newInvalidError("Each: visit is nil")
	}
	for _, node := range s.listActiveNodes() {
		if err := visit((*nodeAddress)(node)); err != nil {
			return err
		}
	}
	return nil
}

// listActiveNodes returns the nodes that are not suspended, sorted by ID. Walk reads
// one snapshot, which Nodes and Suspended together would not.
func (s *Selector) listActiveNodes() []*hashring.Node {
	return slices.SortedFunc(s.Picker.Walk(""), func(a, b *hashring.Node) int { return strings.Compare(a.ID, b.ID) })
}
