package balance

import (
	"math"
	"slices"
)

// noNode is the index of no node.
const noNode = math.MaxUint32

// minArcLength is the number of hashes below which an arc between boundaries does not
// shrink. It exceeds the point limit of 2²⁵, so the points inside always have distinct positions.
const minArcLength = 1 << 26

// A pointList is positions, each with the index of its owner.
type pointList struct {
	positions []uint64
	owners    []uint32
}

func newPointList(capacity int) pointList {
	return pointList{make([]uint64, 0, capacity), make([]uint32, 0, capacity)}
}

func (l *pointList) appendPoint(position uint64, owner uint32) {
	l.positions = append(l.positions, position)
	l.owners = append(l.owners, owner)
}

// A ring is points in ascending order. No point ever moves across zero, so the arc that
// wraps is treated as two: one below the first point, and one above the last.
type ring struct {
	pointList
	emptySet replicaSet // has the replica count and the zones
}

// findWrapReplicas returns the replicas of the arc that wraps. All owners are below nodeCount.
func (r *ring) findWrapReplicas(nodeCount int) replicaSet {
	var order []uint32
	seen := make([]bool, nodeCount)
	for _, node := range r.owners {
		if !seen[node] {
			seen[node], order = true, append(order, node)
		}
	}
	set := r.emptySet
	for _, node := range slices.Backward(order) {
		set.pushFront(node)
	}
	return set
}

// A boundary is a point at which the replica set changes.
type boundary struct {
	position     uint64
	below, above uint32 // the node that holds only the arc on that side
	pointIndex   int

	// Before the change, below held hashes up to belowOldEnd, and above held them from
	// aboveOldStart. Both equal position if the boundary is unchanged.
	belowOldEnd, aboveOldStart uint64
}

// findBoundaries returns the boundaries of r in ascending order, in buffer if they fit,
// and the replicas of the arc that wraps.
func (r *ring) findBoundaries(buffer []boundary, nodeCount int) (boundaries []boundary, wrapReplicas []uint32) {
	boundaries = slices.Grow(buffer[:0], len(r.positions))[:len(r.positions)]
	set, first := r.findWrapReplicas(nodeCount), len(boundaries)
	for i, node := range slices.Backward(r.owners) {
		if evicted := set.pushFront(node); evicted != noNode {
			first--
			boundaries[first] = boundary{position: r.positions[i], below: node, above: evicted, pointIndex: i}
		}
	}
	return boundaries[first:], set.nodes
}

// applyBoundaries moves the point of each boundary to the boundary's position. The other
// points affect the copies only by their order, so they move only to preserve it.
func (r *ring) applyBoundaries(boundaries []boundary) {
	next, low := 0, uint64(0)
	for _, b := range boundaries {
		confinePositions(r.positions[next:b.pointIndex], low, b.position)
		r.positions[b.pointIndex], next, low = b.position, b.pointIndex+1, b.position
	}
	confinePositions(r.positions[next:], low, math.MaxUint64)
}

// confinePositions respaces the ascending positions unless all are strictly between low and high.
func confinePositions(positions []uint64, low, high uint64) {
	if len(positions) > 0 && (positions[0] <= low || positions[len(positions)-1] >= high) {
		spaceEvenly(positions, low, high)
	}
}

// spaceEvenly overwrites positions with equidistant ones between low and high.
func spaceEvenly(positions []uint64, low, high uint64) {
	step := (high - low) / uint64(len(positions)+1)
	for i := range positions {
		positions[i] = low + step*uint64(i+1)
	}
}

// getSlack returns the fraction of the ring by which the arc below boundaries[i] can
// shrink. At i == len(boundaries) that is the arc above the last boundary.
func getSlack(boundaries []boundary, i int) float64 {
	low, high := uint64(0), uint64(math.MaxUint64)
	if i > 0 {
		low = boundaries[i-1].position
	}
	if i < len(boundaries) {
		high = boundaries[i].position
	}
	return toFraction(max(high-low, minArcLength) - minArcLength)
}

// toFraction converts a number of hashes to a fraction of the ring. Converting from int64
// avoids the branch that uint64 needs.
func toFraction(hashCount uint64) float64 { return float64(int64(hashCount>>1)) * 0x1p-63 }

// toOffset converts a fraction of the ring, in (-1, 1), to the number to add to a position.
func toOffset(fraction float64) uint64 { return uint64(int64(fraction*0x1p63)) << 1 }
