package hashring

import (
	"iter"
	"math"
	"slices"

	"github.com/hashring/hashring/internal/scratch"
)

// A key's replicas are a prefix of its preference order, which is its base order without
// duplicates, interleaved by zone. A node's round is the number of nodes of its zone that
// precede it in the base order. The preference order is round 0, then round 1, and so on.
//
//	base order         a1   a2   a1   b1   a3   b2     (zones a and b)
//	round               0    1  dup    0    2    1
//	preference order   a1   b1 | a2   b2 | a3
//
// The size of each round follows from the zone sizes, so one pass over the base order can
// put each node in its final slot or skip it.

// addCandidates consumes the next nodes of the base order until s.remaining is 0.
func (s *replicaSelector) addCandidates(nodes []uint32) {
	isSelected, zoneByNode, lastRound := s.isSelected, s.zones.byNode, s.zones.lastRound
	for _, node := range nodes {
		if isSelected[node] {
			continue
		}
		zoneCount := &s.zoneCounts[zoneByNode[node]]
		slot := &s.nextSlots[min(*zoneCount, lastRound)]
		if *slot >= s.slotCount {
			continue // the node's round lies beyond the prefix
		}
		s.prefix[*slot] = node
		*slot++
		*zoneCount++
		isSelected[node], s.selected = true, append(s.selected, node)
		if s.remaining--; s.remaining == 0 {
			return
		}
	}
}

// A replicaSelector computes a prefix of the preference order of one key.
type replicaSelector struct {
	zones     *zoneTable
	prefix    []uint32 // the result
	slotCount uint32   // len(prefix), less the nodes without points in it
	remaining int      // the number of empty slots
	selected  []uint32 // the nodes selected so far, in base order

	isSelected []bool   // by node; all false in the pool
	zoneCounts []uint32 // by zone: its selected nodes; all zero in the pool
	nextSlots  []uint32 // by round: its first empty slot

	candidates, zoneLimits []uint32 // buffers of selectFrom
	byteCount              int      // the size class in the pool
}

// selectFrom adds candidates from order until s.remaining is 0. If the order reaches its
// scan limit, it queries the per-zone index.
func (s *replicaSelector) selectFrom(order baseOrder, start uint64) {
	for offset := 0; s.remaining > 0; offset += len(s.candidates) {
		s.candidates = order.appendCandidates(s.candidates[:0], start, offset, int(s.slotCount))
		if len(s.candidates) == 0 {
			s.candidates = order.appendByZone(s.candidates, start, s.computeZoneLimits())
			s.addCandidates(s.candidates)
			return
		}
		s.addCandidates(s.candidates)
	}
}

// computeZoneLimits returns, by zone, the largest number of its nodes that the complete
// prefix can hold, or 0 if s accepts no more of them.
func (s *replicaSelector) computeZoneLimits() []uint32 {
	scratch.Resize(&s.zoneLimits, len(s.zoneCounts))
	for zone, count := range s.zoneCounts {
		s.zoneLimits[zone] = 0
		maxCount := min(s.zones.sizes[zone], count+uint32(s.remaining))
		for round := count; round < maxCount && s.nextSlots[min(round, s.zones.lastRound)] < s.slotCount; round++ {
			s.zoneLimits[zone] = round + 1
		}
	}
	return s.zoneLimits
}

var selectorPool scratch.Pool[replicaSelector]

// newReplicaSelector returns a selector for count nodes, from 1 to all. The caller must
// release it.
func newReplicaSelector(zones *zoneTable, count int) *replicaSelector {
	byteCount := 5*len(zones.byNode) + 8*len(zones.sizes) + 16*count
	s := selectorPool.Get(byteCount)
	s.zones, s.byteCount = zones, byteCount
	scratch.Resize(&s.isSelected, len(zones.byNode))
	scratch.Resize(&s.zoneCounts, len(zones.sizes))
	scratch.Resize(&s.prefix, count)
	scratch.Resize(&s.nextSlots, min(count+1, len(zones.roundStarts)))
	s.slotCount = uint32(min(count, len(zones.byNode)-len(zones.nodesWithoutPoints)))
	copy(s.prefix[s.slotCount:], zones.nodesWithoutPoints)
	s.reset()
	return s
}

// reset prepares s for another key.
func (s *replicaSelector) reset() {
	copy(s.nextSlots, s.zones.roundStarts)
	s.remaining = int(s.slotCount)
	s.clearSelected()
}

func (s *replicaSelector) clearSelected() {
	for _, node := range s.selected {
		s.isSelected[node], s.zoneCounts[s.zones.byNode[node]] = false, 0
	}
	s.selected = s.selected[:0]
}

// release returns s, which may be nil, to the pool.
func (s *replicaSelector) release() {
	if s != nil {
		s.returnToPool() // a separate function, so that the nil check is inlined
	}
}

func (s *replicaSelector) returnToPool() {
	s.clearSelected()
	s.zones = nil
	selectorPool.Put(s, s.byteCount)
}

// A zoneTable is the shape of the preference order, which is the same for every key. Round
// r holds one node of each zone that has more than r nodes. Nodes without zones are all in
// one zone.
type zoneTable struct {
	byNode             []uint32 // the zone of each node
	sizes              []uint32 // by zone: its node count
	roundStarts        []uint32 // by round: its first slot in the preference order
	lastRound          uint32   // later rounds count as this one
	nodesWithoutPoints []uint32 // these are in no round, and come last
}

// newZoneTable takes the point count of each member, or nil for a Rendezvous.
func newZoneTable(members []member, pointCounts []uint32, hasTwoRounds bool) zoneTable {
	t := zoneTable{byNode: make([]uint32, len(members)), lastRound: math.MaxUint32}
	if hasTwoRounds {
		t.lastRound = 1
	}
	zoneIndexes := map[string]uint32{}
	for i := range members {
		if pointCounts != nil && pointCounts[i] == 0 {
			t.nodesWithoutPoints = append(t.nodesWithoutPoints, uint32(i))
			continue
		}
		zone, found := zoneIndexes[members[i].Zone]
		if !found {
			zone = uint32(len(t.sizes))
			zoneIndexes[members[i].Zone] = zone
			t.sizes = append(t.sizes, 0)
		}
		t.byNode[i] = zone
		t.sizes[zone]++
	}

	t.roundStarts = make([]uint32, slices.Max(t.sizes)+1)
	for _, size := range t.sizes {
		for round := range size {
			t.roundStarts[round+1]++
		}
	}
	for round := 1; round < len(t.roundStarts); round++ {
		t.roundStarts[round] += t.roundStarts[round-1]
	}
	return t
}

// hasSameRounds reports whether both tables divide the first count slots into the same rounds.
func (t *zoneTable) hasSameRounds(other *zoneTable, count int) bool {
	for round := range min(len(t.roundStarts), len(other.roundStarts)) {
		if start, otherStart := int(t.roundStarts[round]), int(other.roundStarts[round]); start != otherStart || start >= count {
			return min(start, otherStart) >= count
		}
	}
	return false // a ring has fewer than count nodes with points
}

// A shortPrefix holds a replica list of the usual length on the stack.
type shortPrefix [maxShortPrefix]uint32

const maxShortPrefix = 5

// selectPrefix returns the first count nodes of the preference order of hash, for count
// from 1 to len(p.nodes). The result is stored in buffer or in the returned selector, which
// may be nil and which the caller must release.
func (p *placement) selectPrefix(hash uint64, count int, buffer *shortPrefix) ([]uint32, *replicaSelector) {
	if count == 1 {
		buffer[0] = p.order.findPrimary(hash)
		return buffer[:1], nil
	}
	if count <= maxShortPrefix {
		var ok bool
		if buffer[0], buffer[1], buffer[2], buffer[3], buffer[4], ok = p.order.selectShortPrefix(hash, count); ok {
			return buffer[:count], nil
		}
	}
	selector := newReplicaSelector(&p.zones, count)
	selector.selectFrom(p.order, p.order.findStart(hash))
	return selector.prefix, selector
}

// appendPrefix appends the result of selectPrefix to dst.
func (p *placement) appendPrefix(dst []uint32, hash uint64, count int) []uint32 {
	var buffer shortPrefix
	prefix, selector := p.selectPrefix(hash, count, &buffer)
	dst = append(dst, prefix...)
	selector.release()
	return dst
}

// walkOrder yields the preference order of hash. It selects prefixes of geometrically
// increasing length, so the work is proportional to the number of nodes yielded.
func (p *placement) walkOrder(hash uint64, yield func(node uint32) bool) {
	var buffer shortPrefix
	for yielded, count := 0, 1; yielded < len(p.nodes); yielded, count = count, p.growPrefixLength(count) {
		prefix, selector := p.selectPrefix(hash, count, &buffer)
		for _, node := range prefix[yielded:] {
			if !yield(node) {
				selector.release()
				return
			}
		}
		selector.release()
	}
}

// growPrefixLength returns the prefix length to select after count nodes did not suffice.
func (p *placement) growPrefixLength(count int) int {
	const fastLength = 3 // both pickers have a fast path for it
	if count = max(fastLength, 4*(count-1)); count > fastLength && 2*count > len(p.nodes) {
		return len(p.nodes)
	}
	return min(count, len(p.nodes))
}

func validateReplicas(replicas int) error {
	if replicas < 1 {
		return invalidf("%d replicas were requested; use 1 or more", replicas)
	}
	return nil
}

// hasReplicas reports whether count is a valid replica count that p can supply.
func (p *placement) hasReplicas(count int) bool { return count >= 1 && count <= len(p.nodes) }

// clampReplicaCount returns the number of replicas that s can supply, and the reason, when
// s.active.hasReplicas(replicas) is false.
func (s *snapshot) clampReplicaCount(replicas int) (int, error) {
	if err := validateReplicas(replicas); err != nil {
		return 0, err
	}
	if len(s.active.nodes) == 0 {
		return 0, s.noReplicasErr
	}
	return len(s.active.nodes), ErrTooFewNodes
}

// Replicas returns the first n nodes of the preference order of key. They are distinct, the
// first is the one that Pick returns, and they are as even over zones as the zone sizes
// allow. A shorter list is a prefix of a longer one. When a node joins, leaves or changes
// its weight, at most that node enters or leaves the list.
//
// If fewer than n nodes are active, it returns them all and [ErrTooFewNodes]. With none, the
// error also matches [ErrNoNodes]. n < 1 is [ErrInvalid].
//
// For shuffle sharding, use a Rendezvous. On a Ring, all keys of one arc have the same
// replicas and adjacent arcs share most of them, so many tenants would get the same shard.
func (r *membership) Replicas(key string, n int) ([]*Node, error) {
	return r.AppendReplicas(nil, key, n)
}

// AppendReplicas appends the result of Replicas to dst. It does not allocate if dst has
// enough capacity.
func (r *membership) AppendReplicas(dst []*Node, key string, n int) ([]*Node, error) {
	s := r.loadSnapshot(emptyPicker)
	var err error
	if !s.active.hasReplicas(n) {
		if n, err = s.clampReplicaCount(n); n == 0 {
			return dst, err
		}
	}
	var buffer shortPrefix
	prefix, selector := s.active.selectPrefix(s.hasher.Sum(key), n, &buffer)
	dst = s.active.appendNodes(dst, prefix)
	selector.release()
	return dst, err
}

func (p *placement) appendNodes(dst []*Node, indexes []uint32) []*Node {
	start := len(dst)
	dst = slices.Grow(dst, len(indexes))[:start+len(indexes)]
	for i, node := range indexes {
		dst[start+i] = p.nodes[node]
	}
	return dst
}

// Walk yields every active node once, in the preference order of key: the replicas, then
// the other nodes. It is lazy, so stopping early is cheap. Each iteration uses the
// membership of the moment at which it starts.
//
// Use it for retries and reads, and call Suspend for a node that is down. With zones,
// skipping that node here would put two copies in one zone and could send all its keys to
// one node, because the second node is not always the failover node of the first.
func (r *membership) Walk(key string) iter.Seq[*Node] {
	return func(yield func(*Node) bool) { r.walkNodes(key, yield) }
}

func (r *membership) walkNodes(key string, yield func(*Node) bool) {
	s := r.loadSnapshot(emptyPicker)
	s.active.walkOrder(s.hasher.Sum(key), func(node uint32) bool { return yield(s.active.nodes[node]) })
}
