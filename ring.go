package hashring

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/keyhash"
	"github.com/hashring/hashring/internal/layout"
	"github.com/hashring/hashring/internal/pointset"
)

// Ring is a consistent-hash ring. Each node has many points (vnodes) on a circle of
// hashes, and a key belongs to the first point above its hash. A lookup takes about the
// same time at any size, and the nodes' shares differ by about 1/√vnodes.
//
// The zero Ring is empty and has the default options. A Ring is safe for concurrent use.
// Do not copy it; use [Ring.Clone].
type Ring struct{ membership }

// A ringOrder is the sorted points of all nodes. The base order of a key is the distinct
// owners of the points clockwise from its hash:
//
//	Positions   12   30   47   58   71   93     and around to 12
//	owners       b    a    a    c    b    c
//	                    ↑ hash 35: a, c, b
type ringOrder struct{ pointset.Set }

// findPoint returns the first point at or above hash, and its owner. Past the last point
// it returns len(Positions), which stands for point 0. It is a binary search, which the
// index narrows to a few points and nearly always to one.
func (o *ringOrder) findPoint(hash uint64) (point int, owner uint32) {
	if point, owner, isExact := o.Index.Find(hash); isExact {
		return point, owner
	}
	low, high := o.Index.Bounds(hash)
	offset, _ := slices.BinarySearch(o.Positions[low:high], hash)
	return low + offset, o.Index.Owner(low + offset)
}

var emptyRing = newEmptySnapshot(config{layout: layout.Native, vnodes: layout.Native.DefaultVNodes})

// NewRing returns a ring of nodes, which may be empty. It accepts [WithVNodes], [WithHash],
// [WithLayout] and [WithCustomLayout]. Invalid nodes or options are [ErrInvalid].
func NewRing(nodes []Node, opts ...Option) (*Ring, error) {
	c, err := newRingConfig(opts)
	if err != nil {
		return nil, err
	}
	r := new(Ring)
	if err := r.setNodes(newEmptySnapshot(c), nodes); err != nil {
		return nil, err
	}
	return r, nil
}

// Pick returns the primary of key or, while that is suspended, its failover node. If no
// node is active, the error matches [ErrNoNodes]. It does not allocate.
func (r *Ring) Pick(key string) (*Node, error) {
	s := r.loadSnapshot(emptyPicker)
	if len(s.active.nodes) == 0 {
		return nil, s.noNodesErr
	}
	// This equals s.active.order.findPrimary(s.hasher.Sum(key)), with three fewer calls.
	var hash uint64
	if s.hasher.IsXXHash() {
		hash = xxhash.Sum64String(key)
	} else {
		hash = s.hasher.Sum(key)
	}
	o := s.active.order.(*ringOrder)
	_, owner, isExact := o.Index.Find(hash)
	if !isExact {
		_, owner = o.findPoint(hash)
	}
	return s.active.nodes[owner], nil
}

// PickBytes is Pick(string(key)) without the copy.
func (r *Ring) PickBytes(key []byte) (*Node, error) { return r.Pick(keyhash.ViewString(key)) }

// Hash returns the position of key on the ring, in the units of [Range]. Under the
// Cassandra layout it is the uint64 of the key's token. A layout's 32-bit hash is in the
// high half, so do not reduce the result modulo a partition count.
func (r *Ring) Hash(key string) uint64 { return r.loadSnapshot(emptyPicker).hasher.Sum(key) }

// Set replaces the membership atomically. It copies nodes. A node that is given twice
// counts once if the two are equal, with == on Value. A Set of the current members
// rebuilds nothing, so polling is cheap. Invalid nodes are [ErrInvalid], and change nothing.
//
// Under a layout, every duplicate ID is invalid. Without one, a member that has Tokens must
// be given with Tokens again, since losing them would move most of its keys.
func (r *Ring) Set(nodes []Node) error { return r.setNodes(emptyRing, nodes) }

// Add atomically inserts each node, or replaces the member that has its ID. It validates
// nodes as Set does. If the membership was given with weights, nodes must have weights
// too, unless they replace every member; a weighted node may join weightless members.
// Every change copies the ring, so add many nodes in one call.
func (r *Ring) Add(nodes ...Node) error { return r.addNodes(emptyRing, nodes) }

// Clone returns, in constant time, an independent ring with the same nodes, options and
// suspensions.
func (r *Ring) Clone() *Ring {
	clone := new(Ring)
	clone.current.Store(r.current.Load())
	return clone
}

func (r *Ring) getSnapshot() *snapshot {
	if r == nil {
		return nil
	}
	return r.loadSnapshot(emptyRing)
}

func (o *ringOrder) findPrimary(hash uint64) uint32 {
	_, owner := o.findPoint(hash)
	return owner
}

func (o *ringOrder) selectShortPrefix(hash uint64, count int) (a, b, c, d, e uint32, ok bool) {
	if o.CanSelectPrefix(count) {
		point, _ := o.findPoint(hash)
		a, b, c, ok = o.SelectPrefix(point, count)
	}
	return a, b, c, 0, 0, ok
}

func (o *ringOrder) findStart(hash uint64) uint64 {
	point, _ := o.findPoint(hash)
	return uint64(point)
}

func (o *ringOrder) appendCandidates(dst []uint32, start uint64, offset, count int) []uint32 {
	return o.AppendCandidates(dst, int(start), offset, count)
}

func (o *ringOrder) appendByZone(dst []uint32, start uint64, zoneLimits []uint32) []uint32 {
	return o.AppendByZone(dst, int(start), zoneLimits)
}

func (o *ringOrder) buildNext(c *config, next *placement, oldMembers []member) error {
	points, err := c.buildPoints(next, &o.Set, oldMembers)
	if err == nil {
		setRingOrder(c, next, points)
	}
	return err
}

func (o *ringOrder) buildSubset(c *config, subset *placement, newIndexes []uint32) {
	setRingOrder(c, subset, o.Subset(newIndexes, len(subset.members)))
}

func setRingOrder(c *config, p *placement, points pointset.Set) {
	if len(p.members) > 0 {
		isHashed := c.addPoints == nil && !slices.ContainsFunc(p.members, func(m member) bool { return len(m.Tokens) > 0 })
		p.zones = newZoneTable(p.members, points.Counts, c.layout.HasTwoRounds)
		points = points.WithZones(p.zones.byNode, len(p.zones.sizes), isHashed)
	}
	p.order = &ringOrder{points}
}
