package hashring

import (
	"math"

	"github.com/hashring/hashring/internal/load"
	"github.com/hashring/hashring/internal/scratch"
)

// Bounded is consistent hashing with bounded loads, for the requests that one process has
// in flight. A request goes to the first node in its key's preference order that has
// capacity, so the requests of a hot key overflow to other nodes.
//
// With m requests in flight, including the new one, a node has capacity while its load is
// below ceil(factor × m × weight / total weight) plus the slack.
//
// A Bounded follows the changes of its picker, and load belongs to an ID until its leases
// are released. A node that leaves or is suspended counts toward no total. If it returns,
// its unreleased leases count again.
//
// A Bounded must come from [NewBounded]. It is safe for concurrent use.
type Bounded struct {
	picker Picker
	factor float64
	slack  int

	// The mutex of table makes choosing and counting atomic, and guards orderCache. No code
	// of the caller runs under it.
	table      load.Table
	orderCache load.OrderCache
}

// Lease is one unit of load on a node. It may be copied.
type Lease struct {
	node  *Node
	lease load.Lease
}

// Node returns the chosen node, or nil for the zero Lease.
func (l Lease) Node() *Node { return l.node }

// Release removes the unit of load. Only the first call on a lease and its copies has an
// effect. It is safe on the zero Lease, and after the node has left.
func (l Lease) Release() { l.lease.Release() }

// NewBounded returns a Bounded over p. factor is the multiple of its fair share that a node
// may hold: 1.25 is typical, and a lower factor is more even but keeps fewer requests on
// their primary. It accepts [WithSlack]. A nil picker, or a factor that is below 1 or not
// finite, is [ErrInvalid].
func NewBounded(p Picker, factor float64, opts ...Option) (*Bounded, error) {
	if _, err := requireSnapshot(p); err != nil {
		return nil, err
	}
	if err := validateFactor(factor); err != nil {
		return nil, err
	}
	o, err := parseOptions(opts, "NewBounded", withSlack)
	if err != nil {
		return nil, err
	}
	b := &Bounded{picker: p, factor: factor, slack: 2}
	if o.slack != nil {
		b.slack = *o.slack
	}
	return b, nil
}

func validateFactor(factor float64) error {
	if factor >= 1 && !math.IsInf(factor, 1) {
		return nil
	}
	return invalidf("factor is %v; use a finite number of at least 1, such as 1.25", factor)
}

// Acquire chooses a node for key and adds 1 to its load until the lease is released. It
// never blocks, since some node always has capacity. If no node is active, the error
// matches [ErrNoNodes].
func (b *Bounded) Acquire(key string) (Lease, error) {
	t := &b.table
	for {
		s, err := b.requireActiveNodes()
		if err != nil {
			return Lease{}, err
		}
		p, hash := &s.active, s.hasher.Sum(key)
		node := p.order.findPrimary(hash)

		t.Lock()
		if s.version != t.Version && b.syncTable().version != s.version {
			t.Unlock()
			continue // the picker has changed since s was loaded
		}
		accept := func(node uint32) bool {
			return b.hasCapacity(t.Counters[node], p.members[node].effectiveWeight(), t.Total, p.totalWeight)
		}
		if !accept(node) {
			node = b.findFirstAccepted(s, hash, accept)
		}
		lease := Lease{p.nodes[node], t.Grant(t.Counters[node])}
		t.Unlock()
		return lease, nil
	}
}

// maxAcquireAttempts ends an AcquireFunc whose callback keeps changing the picker.
const maxAcquireAttempts = 8

// AcquireFunc is Acquire among the nodes that eligible accepts. It is for retries; for node
// health use Suspend, which is faster and keeps zones even. Rejected nodes count toward
// neither the total load nor the total weight. If no node is eligible, the error matches
// [ErrNoNodes]. A nil eligible accepts every node.
//
// eligible is called at most once for each node, and may be called for all of them. No lock
// is held during the calls, so it may use this package. A node that stops being active in
// the meantime is skipped.
func (b *Bounded) AcquireFunc(key string, eligible func(*Node) bool) (Lease, error) {
	if eligible == nil {
		return b.Acquire(key)
	}
	s, err := b.requireActiveNodes()
	if err != nil {
		return Lease{}, err
	}
	byteCount := len(s.active.nodes)
	cache := eligibilityPool.Get(byteCount)
	defer cache.release(byteCount)
	for attempts := 0; attempts < maxAcquireAttempts; {
		p, hash := &s.active, s.hasher.Sum(key)
		primary := int(p.order.findPrimary(hash))
		scratch.Resize(&cache.isEligible, len(p.nodes))
		if cache.evaluateNodes(p, primary, primary+1, eligible); cache.isEligible[primary] {
			if lease, ok := b.acquireWithinSlack(s, primary); ok {
				return lease, nil
			}
		}
		cache.evaluateNodes(p, 0, primary, eligible)
		cache.evaluateNodes(p, primary+1, len(p.nodes), eligible)
		if lease, ok := b.acquireEligible(s, hash, cache.isEligible); ok {
			return lease, nil
		}
		if b.picker.getSnapshot() == s {
			break
		}
		// Retry on the new snapshot. An attempt that never called eligible does not count.
		knownCount := len(cache.byID)
		if cache.saveResults(p); len(cache.byID) > knownCount {
			attempts++
		}
		if s, err = b.requireActiveNodes(); err != nil {
			return Lease{}, err
		}
	}
	return Lease{}, ErrNoNodes
}

// Loads returns, by ID, the lease count of every active node, and of any other node until
// its last lease is released. Once it omits an ID, that node has drained: it gets no lease
// until it is active again.
func (b *Bounded) Loads() map[string]int {
	b.table.Lock()
	defer b.table.Unlock()
	b.syncTable()
	return b.table.CopyLoads()
}

// requireActiveNodes returns the current snapshot, or an error if it has no active node.
func (b *Bounded) requireActiveNodes() (*snapshot, error) {
	s, err := requireSnapshot(b.picker)
	if err != nil || len(s.active.nodes) > 0 {
		return s, err
	}
	b.table.Lock()
	defer b.table.Unlock()
	b.syncTable() // frees the counters of the nodes that have left
	return nil, s.noNodesErr
}

// acquireWithinSlack leases a node of s if its load is within the slack. Every cap is at
// least 1, so such a node has capacity for any totals.
func (b *Bounded) acquireWithinSlack(s *snapshot, node int) (Lease, bool) {
	b.table.Lock()
	defer b.table.Unlock()
	if counter := b.listCounters(s)[node]; counter != nil && counter.Leases <= b.slack {
		return Lease{s.active.nodes[node], b.table.Grant(counter)}, true
	}
	return Lease{}, false
}

// acquireEligible leases the first eligible node of s that is still active and has capacity.
func (b *Bounded) acquireEligible(s *snapshot, hash uint64, isEligible []bool) (Lease, bool) {
	b.table.Lock()
	defer b.table.Unlock()
	p, counters := &s.active, b.listCounters(s)
	totalLoad, totalWeight := 0, 0.0
	for node, counter := range counters {
		if isEligible[node] && counter != nil {
			totalLoad, totalWeight = totalLoad+counter.Leases, totalWeight+p.members[node].effectiveWeight()
		}
	}
	if totalWeight == 0 {
		return Lease{}, false
	}
	node := b.findFirstAccepted(s, hash, func(node uint32) bool {
		return isEligible[node] && counters[node] != nil && b.hasCapacity(counters[node], p.members[node].effectiveWeight(), totalLoad, totalWeight)
	})
	return Lease{p.nodes[node], b.table.Grant(counters[node])}, true
}

// The next four methods require the mutex of b.table.

func (b *Bounded) hasCapacity(counter *load.Counter, weight float64, totalLoad int, totalWeight float64) bool {
	return counter.Leases <= b.slack || float64(counter.Leases-b.slack) < load.ComputeCap(b.factor, totalLoad+1, weight, totalWeight)
}

// findFirstAccepted returns the first node in the preference order of hash that accept
// accepts. One must exist.
func (b *Bounded) findFirstAccepted(s *snapshot, hash uint64, accept func(node uint32) bool) uint32 {
	return b.orderCache.FindFirst(s.version, hash, func(prefix []uint32) []uint32 {
		return s.active.appendPrefix(prefix[:0], hash, s.active.growPrefixLength(max(len(prefix), 1)))
	}, accept)
}

// syncTable updates the table to the current snapshot, and returns that. Loading it under
// the mutex keeps the table from returning to an older one. The table does not retain the
// snapshot, so an idle Bounded keeps no removed node reachable.
func (b *Bounded) syncTable() *snapshot {
	s, err := requireSnapshot(b.picker)
	if err != nil {
		s = emptyPicker
	}
	if s.version != b.table.Version {
		b.table.SetActiveNodes(s.version, len(s.active.members), func(node int) string { return s.active.members[node].ID })
	}
	return s
}

// listCounters returns the counter of each active node of s, or nil for a node that is no
// longer active.
func (b *Bounded) listCounters(s *snapshot) []*load.Counter {
	current := b.syncTable()
	if current.version == s.version {
		return b.table.Counters
	}
	counters := make([]*load.Counter, len(s.active.members))
	for from, to := range mapIndexes(s.active.members, current.active.members) {
		if to != noIndex {
			counters[from] = b.table.Counters[to]
		}
	}
	return counters
}

// An eligibilityCache holds the results of eligible during one AcquireFunc call.
type eligibilityCache struct {
	isEligible []bool          // by node of the current attempt
	byID       map[string]bool // from earlier attempts; nearly always nil
}

var eligibilityPool scratch.Pool[eligibilityCache]

// evaluateNodes sets c.isEligible[start:end].
func (c *eligibilityCache) evaluateNodes(p *placement, start, end int, eligible func(*Node) bool) {
	for node := start; node < end; node++ {
		found := false
		if c.byID != nil {
			c.isEligible[node], found = c.byID[p.members[node].ID]
		}
		if !found {
			c.isEligible[node] = eligible(p.nodes[node])
		}
	}
}

func (c *eligibilityCache) saveResults(p *placement) {
	if c.byID == nil {
		c.byID = map[string]bool{}
	}
	for node, isEligible := range c.isEligible {
		c.byID[p.members[node].ID] = isEligible
	}
}

func (c *eligibilityCache) release(byteCount int) {
	c.byID = nil
	eligibilityPool.Put(c, byteCount)
}
