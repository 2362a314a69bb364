package hashring

import (
	"math"
	"math/bits"
	"slices"
)

// Range is the hashes from First to Last inclusive, in the units of [Ring.Hash]. It never
// wraps: an arc that crosses zero is two ranges.
type Range struct{ First, Last uint64 }

// Contains reports whether hash is in r.
func (r Range) Contains(hash uint64) bool { return r.First <= hash && hash <= r.Last }

// Shares returns, by ID, the fraction of all keys that each node holds when every key is
// stored on its first replicas nodes. The fractions are exact, from the lengths of the
// arcs, and sum to replicas or to the node count if that is smaller. It ignores suspension.
// replicas < 1 is [ErrInvalid].
func (r *Ring) Shares(replicas int) (map[string]float64, error) {
	if err := validateReplicas(replicas); err != nil {
		return nil, err
	}
	p := &r.getSnapshot().all
	totals := make([]struct{ integer, fraction uint64 }, len(p.members)) // in 64.64 fixed point
	arc := newArcIterator(p, replicas).ignoreOrder()
	defer arc.release()
	for ok := true; ok; ok = arc.next() {
		for _, node := range arc.replicas() {
			var carry uint64
			totals[node].fraction, carry = bits.Add64(totals[node].fraction, arc.Last-arc.First, 1)
			totals[node].integer += carry
		}
	}
	shares := make(map[string]float64, len(totals))
	for node, total := range totals {
		shares[p.members[node].ID] = float64(total.integer) + float64(total.fraction)*0x1p-64
	}
	return shares, nil
}

// Ranges returns the hashes for which the node id is among the first replicas nodes. The
// ranges are sorted, disjoint and not adjacent. It ignores suspension. An unknown id, or
// replicas < 1, is [ErrInvalid].
func (r *Ring) Ranges(id string, replicas int) ([]Range, error) {
	if err := validateReplicas(replicas); err != nil {
		return nil, err
	}
	s := r.getSnapshot()
	node, found := s.all.findNode(id)
	if !found {
		return nil, invalidf("Ranges: node %q is not a member; pass an ID from Nodes", id)
	}
	arc := newArcIterator(&s.all, replicas).ignoreOrder()
	defer arc.release()
	var ranges []Range
	var ownPoints []int // listed when first needed
	for {
		if slices.Contains(arc.replicas(), uint32(node)) {
			if last := len(ranges) - 1; last >= 0 && ranges[last].First == arc.Last+1 {
				ranges[last].First = arc.First
			} else {
				ranges = append(ranges, arc.Range)
			}
			if !arc.next() {
				break
			}
			continue
		}
		// Going down, the node can enter the replicas only at one of its own points.
		if ownPoints == nil {
			ownPoints = s.listPoints(node)
		}
		index, _ := slices.BinarySearch(ownPoints, arc.point)
		if index == 0 || arc.First == 0 {
			break
		}
		arc.seekPoint(ownPoints[index-1])
	}
	slices.Reverse(ranges)
	return ranges, nil
}

// listPoints returns, in ascending order, a point at each position of node. It recomputes the
// positions, which is faster than a scan of the ring unless the node owns much of it.
func (s *snapshot) listPoints(node int) []int {
	const scanStepsPerLookup = 128
	ring := s.all.order.(*ringOrder)
	count := int(ring.Counts[node])
	points := make([]int, 0, count)
	if s.addPoints != nil || count > len(ring.Positions)/scanStepsPerLookup {
		for point := range ring.Positions {
			if ring.Index.Owner(point) == uint32(node) {
				points = append(points, point)
			}
		}
		return points
	}
	for _, position := range s.layout.ComputePoints(s.all.members[node].toLayoutNode(0), count, &s.hasher) {
		point, _ := ring.findPoint(position)
		points = append(points, point)
	}
	slices.Sort(points)
	return points
}

// An arcIterator visits the arcs of a ring and their replicas, from the highest hash down.
//
// Passing a point downward moves its owner to the front of the base order, which brings no
// other node into the replicas. So the replicas of a lower arc follow from the points in
// between and the current replicas, without a search, however uneven the ring is.
type arcIterator struct {
	Range
	ring     *ringOrder
	point    int              // the first point at or above Last, or len(ring.Positions)
	selector *replicaSelector // nil on an empty ring
	previous []uint32         // a buffer of seekPoint
}

// newArcIterator returns an iterator at the highest arc. The caller must release it.
func newArcIterator(p *placement, replicas int) *arcIterator {
	it := &arcIterator{Range: Range{0, math.MaxUint64}, ring: p.order.(*ringOrder)}
	if len(p.members) == 0 {
		return it
	}
	it.point, it.selector = len(it.ring.Positions), newReplicaSelector(&p.zones, min(replicas, len(p.members)))
	it.selector.selectFrom(p.order, 0)
	if highest := it.ring.Positions[it.point-1]; highest == math.MaxUint64 {
		it.seekPoint(it.point - 1)
	} else {
		it.First = highest + 1
	}
	return it
}

// ignoreOrder makes the whole ring one arc if every node holds every key. It is for callers
// that use the replicas as a set.
func (it *arcIterator) ignoreOrder() *arcIterator {
	if len(it.replicas()) == len(it.ring.Counts) {
		it.First = 0
	}
	return it
}

func (it *arcIterator) release() { it.selector.release() }

// replicas returns the replicas of the current arc. Moving the iterator overwrites them.
func (it *arcIterator) replicas() []uint32 {
	if it.selector == nil {
		return nil
	}
	return it.selector.prefix
}

// next moves down one arc, and reports whether there was one.
func (it *arcIterator) next() bool {
	if it.First == 0 {
		return false
	}
	it.seekPoint(it.point - 1)
	return true
}

// seekPoint moves down to the arc that ends at the position of point, which is below it.point.
func (it *arcIterator) seekPoint(point int) {
	positions, s := it.ring.Positions, it.selector
	it.Range = Range{0, positions[point]}
	for ; point > 0; point-- {
		if positions[point-1] != it.Last {
			it.First = positions[point-1] + 1
			break
		}
	}

	// The base order is the owners from point up to it.point, and then the current one.
	it.previous = append(append(it.previous[:0], it.ring.Index.Owner(it.point-1)), s.selected...)
	s.reset()
	for start, end := point, it.point-1; start < end && s.remaining > 0; start += len(s.candidates) {
		s.candidates = it.ring.AppendOwners(s.candidates[:0], start, min(end, start+len(s.prefix)+ownersPerBatch))
		s.addCandidates(s.candidates)
	}
	if s.remaining > 0 {
		s.addCandidates(it.previous)
	}
	it.point = point
}

// ownersPerBatch more points than replicas nearly always contain the replicas of an even ring.
const ownersPerBatch = 8
