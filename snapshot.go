package hashring

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/hashring/hashring/internal/layout"
	"github.com/hashring/hashring/internal/pointset"
)

// A snapshot is one state of a picker. It is immutable once published.
type snapshot struct {
	config
	active          placement // for routing: the members that are not suspended
	all             placement // for ownership: every member
	suspendedIDs    []string  // sorted
	requiresWeights bool      // the membership was given with weights, so Add requires them

	// The errors of lookups, set only if no node is active.
	noNodesErr, noReplicasErr error

	version           uint64         // identifies active without keeping it reachable
	cachedFingerprint *atomic.Uint64 // 0 until computed; shared by snapshots with the same all
}

var lastVersion atomic.Uint64

// A placement is a set of nodes with the data that lookups need. Inside this package, a
// node is represented by its index in members.
type placement struct {
	nodes          []*Node // what lookups return: separate allocations that are never read back
	order          baseOrder
	zones          zoneTable
	members        []member // sorted by ID
	totalWeight    float64
	reportsWeights bool // a member without a weight is reported with weight 1
}

// A baseOrder ranks all nodes for a hash, before zones apply. It is the only difference
// between Ring and Rendezvous. Its lookup methods require at least one node.
type baseOrder interface {
	findPrimary(hash uint64) uint32
	// selectShortPrefix is a fast path to the first count nodes of the preference order, for
	// count from 2 to maxShortPrefix. If ok is false, the caller uses a replicaSelector. The
	// nodes are results because a buffer passed through an interface escapes to the heap.
	selectShortPrefix(hash uint64, count int) (a, b, c, d, e uint32, ok bool)

	// findStart returns a value that two hashes share only if their orders are equal.
	findStart(hash uint64) uint64
	// appendCandidates appends the next entries of the order, possibly with duplicates, for a
	// caller that has received offset entries and selects count nodes. It may omit nodes that
	// cannot be selected. It appends nothing if the caller should use appendByZone.
	appendCandidates(dst []uint32, start uint64, offset, count int) []uint32
	// appendByZone appends, in order, at least the first zoneLimits[z] nodes of each zone z.
	appendByZone(dst []uint32, start uint64, zoneLimits []uint32) []uint32

	// buildNext sets next.order and next.zones. The receiver is the order of oldMembers.
	buildNext(c *config, next *placement, oldMembers []member) error
	// buildSubset is buildNext for a subset of the receiver's nodes, which keep their points.
	// newIndexes maps each of the receiver's nodes to its index in subset, or to noIndex.
	buildSubset(c *config, subset *placement, newIndexes []uint32)
}

// emptyPicker is the snapshot of a zero Ring or Rendezvous wherever the algorithm is irrelevant.
var emptyPicker = emptyRendezvous

// newEmptySnapshot returns the initial state of a picker.
func newEmptySnapshot(c config) *snapshot {
	s := &snapshot{config: c, cachedFingerprint: new(atomic.Uint64)}
	if s.all.order = new(ringOrder); c.layout == layout.None {
		s.all.order = new(scoreOrder)
	}
	s.setLookupErrors()
	return s
}

// setLookupErrors precomputes the errors, so that a failing lookup does not allocate.
func (s *snapshot) setLookupErrors() {
	s.noNodesErr, s.noReplicasErr = ErrNoNodes, errNoReplicas
	if len(s.suspendedIDs) > 0 {
		s.noNodesErr = fmt.Errorf("%w are active: all %d are suspended", ErrNoNodes, len(s.suspendedIDs))
		s.noReplicasErr = fmt.Errorf("%w (%w)", s.noNodesErr, ErrTooFewNodes)
	}
}

var errNoReplicas = fmt.Errorf("%w (%w)", ErrNoNodes, ErrTooFewNodes)

// withMembers validates members, which it retains, and returns the snapshot that follows s.
func (s *snapshot) withMembers(members []member, requiresWeights bool) (*snapshot, error) {
	if err := s.validateNodes(len(members), func(i int) *Node { return &members[i].Node }); err != nil {
		return nil, err
	}
	all := newPlacement(members, requiresWeights)
	if err := s.all.order.buildNext(&s.config, &all, s.all.members); err != nil {
		return nil, err
	}
	return s.withPlacement(all, requiresWeights), nil
}

// withPlacement returns the snapshot of all, in which members of s stay suspended.
func (s *snapshot) withPlacement(all placement, requiresWeights bool) *snapshot {
	next := snapshot{config: s.config, all: all, requiresWeights: requiresWeights, cachedFingerprint: new(atomic.Uint64)}
	return next.withSuspended(all.markIDs(s.suspendedIDs))
}

// withSuspended returns a copy of s in which exactly the nodes marked in isSuspended, which
// may be nil, are suspended. The active nodes get a placement of their own, so a lookup
// never has to skip a suspended node.
func (s *snapshot) withSuspended(isSuspended []bool) *snapshot {
	next := *s
	next.active, next.suspendedIDs, next.version = s.all, nil, lastVersion.Add(1)
	for node := range isSuspended {
		if isSuspended[node] {
			next.suspendedIDs = append(next.suspendedIDs, s.all.members[node].ID)
		}
	}
	if next.suspendedIDs != nil {
		activeCount, newIndexes := len(isSuspended)-len(next.suspendedIDs), make([]uint32, len(isSuspended))
		p := placement{members: make([]member, 0, activeCount), nodes: make([]*Node, 0, activeCount)}
		for node, m := range s.all.members {
			if newIndexes[node] = noIndex; !isSuspended[node] {
				newIndexes[node] = uint32(len(p.members))
				p.members, p.nodes = append(p.members, m), append(p.nodes, s.all.nodes[node])
				p.totalWeight += m.effectiveWeight()
			}
		}
		s.all.order.buildSubset(&s.config, &p, newIndexes)
		next.active = p
	}
	if len(next.active.nodes) == 0 {
		next.setLookupErrors()
	}
	return &next
}

// newPlacement retains members. The caller sets the order and zones of the result.
func newPlacement(members []member, requiresWeights bool) placement {
	p := placement{members: members, nodes: make([]*Node, len(members)), reportsWeights: requiresWeights}
	for i := range members {
		p.totalWeight += members[i].effectiveWeight()
		p.reportsWeights = p.reportsWeights || members[i].Weight != 0
	}
	for i := range members {
		p.nodes[i] = new(p.exportNode(i).clone())
	}
	return p
}

// exportNode returns a member as callers see it. The result shares the member's Tokens.
func (p *placement) exportNode(node int) Node {
	n := p.members[node].Node
	if p.reportsWeights {
		n.Weight = n.effectiveWeight()
	}
	return n
}

// listIndexes returns all nodes, in listing order or else by ID.
func (p *placement) listIndexes(inListingOrder bool) []int {
	indexes := make([]int, len(p.members))
	for node := range indexes {
		indexes[node] = node
	}
	if inListingOrder {
		slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(p.members[a].inputIndex, p.members[b].inputIndex) })
	}
	return indexes
}

// copyNodes returns deep copies of all nodes, in listing order or else by ID.
func (p *placement) copyNodes(inListingOrder bool) []Node {
	nodes := make([]Node, len(p.members))
	for i, node := range p.listIndexes(inListingOrder) {
		nodes[i] = p.exportNode(node).clone()
	}
	return nodes
}

// findNode returns the index that id has, or would have, in p.members.
func (p *placement) findNode(id string) (node int, found bool) {
	return sort.Find(len(p.members), func(i int) int { return strings.Compare(id, p.members[i].ID) })
}

// markIDs returns, by node, whether its ID is in ids. It returns nil if none is.
func (p *placement) markIDs(ids []string) (isMarked []bool) {
	for _, id := range ids {
		if node, found := p.findNode(id); found {
			if isMarked == nil {
				isMarked = make([]bool, len(p.members))
			}
			isMarked[node] = true
		}
	}
	return isMarked
}

// noIndex is the index of a node that is not in a placement.
const noIndex = pointset.NoIndex

// mapIndexes maps each index in from to the index of the same ID in to, or to noIndex. Both
// lists are sorted by ID.
func mapIndexes(from, to []member) []uint32 {
	indexes, j := make([]uint32, len(from)), 0
	for i := range from {
		for j < len(to) && to[j].ID < from[i].ID {
			j++
		}
		indexes[i] = noIndex
		if j < len(to) && to[j].ID == from[i].ID {
			indexes[i] = uint32(j)
			j++
		}
	}
	return indexes
}
