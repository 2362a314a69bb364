package memcachering

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
)

// WatchServers probes the servers until ctx ends, and returns ctx.Err(). It has the
// timing, thresholds and argument errors of [health.WatchNodes]. A probe sends "version"
// on a new connection.
//
// An unhealthy server is down: requests for its keys fail at once, with no network
// traffic, and no other key is affected. The keys go nowhere else, so any number of
// servers may be down, and config.MaxSuspendedFraction has no effect. config.OnChange
// receives the server's ID, after the change applies.
//
// A server stops being down when it recovers, when it leaves or gets another address, and
// when WatchServers returns. A change made directly in s.Picker is seen by the next round.
func (s *Selector) WatchServers(ctx context.Context, config health.Config) error {
	if err := s.initialize(); err != nil {
		return err
	}
	w := s.addWatcher()
	defer s.removeWatcher(w)

	onChange := config.OnChange
	config.OnChange = func(probeID string, err error) {
		if serverID, isMember := w.recordChange(probeID, err != nil); isMember && onChange != nil {
			onChange(serverID, err)
		}
	}
	return health.WatchNodes(ctx, w, s.probeServer, config)
}

func (s *Selector) probeServer(ctx context.Context, node hashring.Node) error {
	address := getAddress(&node)
	return requestVersion(ctx, s.dialServer, getNetwork(address), address)
}

// publishServers sets s.watched to the servers of all watchers, or to nil if none is down.
// The caller holds s.mu.
func (s *Selector) publishServers() {
	watched, isAnyDown := map[string][]*watchedServer{}, false
	for _, w := range s.watchers {
		for _, server := range w.servers {
			watched[server.address] = append(watched[server.address], server)
			isAnyDown = isAnyDown || server.isDown.Load()
		}
	}
	if isAnyDown {
		s.watched.Store(&watched)
	} else {
		s.watched.Store(nil)
	}
}

// A watcher is the state of one WatchServers call, and the picker that it gives to
// WatchNodes. That picker mirrors the selector's, so suspensions in it route nothing.
//
// A mirror node's ID is a probe ID, which is never reused. So WatchNodes counts a server
// as new if it changed its address, or left and rejoined between two rounds.
type watcher struct {
	hashring.Rendezvous
	selector    *Selector
	servers     map[string]*watchedServer // by probe ID
	lastProbeID uint64
}

type serverKey struct{ id, address string }

type watchedServer struct {
	serverKey
	downAddr net.Addr // a downAddress
	isDown   atomic.Bool
}

func (s *Selector) addWatcher() *watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &watcher{selector: s, servers: map[string]*watchedServer{}}
	s.watchers = append(s.watchers, w)
	return w
}

func (s *Selector) removeWatcher(w *watcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = slices.DeleteFunc(s.watchers, func(other *watcher) bool { return other == w })
	s.publishServers()
}

// Nodes updates the mirror first, since the caller may have changed Selector.Picker directly.
func (w *watcher) Nodes() []hashring.Node {
	w.selector.mu.Lock()
	defer w.selector.mu.Unlock()
	w.syncServers()
	return w.Rendezvous.Nodes()
}

// syncServers makes w watch the selector's active nodes. The caller holds w.selector.mu.
func (w *watcher) syncServers() {
	unwatched := map[serverKey]bool{}
	for _, node := range w.selector.listActiveNodes() {
		unwatched[serverKey{node.ID, getAddress(node)}] = true
	}

	var leftIDs []string
	for probeID, server := range w.servers {
		if unwatched[server.serverKey] {
			delete(unwatched, server.serverKey)
			continue
		}
		leftIDs = append(leftIDs, probeID)
		delete(w.servers, probeID)
	}
	w.Remove(leftIDs...)

	var joined []hashring.Node
	for key := range unwatched {
		w.lastProbeID++
		probeID := strconv.FormatUint(w.lastProbeID, 10)
		w.servers[probeID] = &watchedServer{serverKey: key, downAddr: downAddress(downPrefix + key.address)}
		joined = append(joined, hashring.Node{ID: probeID, Value: key.address})
	}
	_ = w.Add(joined...) // cannot fail: the IDs are distinct, and as many as another picker holds
	w.selector.publishServers()
}

// recordChange applies a threshold crossing, unless the server has left since its probe.
func (w *watcher) recordChange(probeID string, isDown bool) (serverID string, isMember bool) {
	w.selector.mu.Lock()
	defer w.selector.mu.Unlock()
	server, isMember := w.servers[probeID]
	if !isMember {
		return "", false
	}
	if server.isDown.Store(isDown); w.selector.watched.Load() == nil {
		w.selector.publishServers()
	}
	return server.id, true
}
