package balance

import (
	"cmp"
	"math"
	"slices"
)

const (
	// minMeanPoints is the least mean point count that a plan aims for, whatever vnodes is.
	// With fewer, the nodes have too few boundaries in common to reach maxTolerance. A
	// narrower tolerance raises it in proportion.
	minMeanPoints = 16
	// minDensityFactor times the nominal density is the least that counts as nominal. It
	// covers the points that plans remove. On a ring denser than plans would make it, joining
	// nodes get this fraction of the members' density, which leaves a margin for adding points.
	minDensityFactor = 0.75
	// maxDensityFactor times the nominal density is the limit for adding points that move
	// copies. It bounds the memory of a ring where the tolerance is out of reach.
	maxDensityFactor = 2
	// maxPrimaryDensityFactor is the limit for points that correct primaries. It is higher, so
	// that corrections are possible when the copies have used up theirs. It applies to the
	// whole ring, since one node's correction also needs points of its neighbors.
	maxPrimaryDensityFactor = 3
	// minPrimaryPoints is the least mean point count to which that factor applies: the default
	// vnodes. Small weights or few vnodes then do not prevent corrections.
	minPrimaryPoints = 150
	// removalMargin is the number of standard deviations by which an overloaded node keeps
	// more points than its fair share needs. Removed points are chosen at random, and
	// regaining what they held would move other data.
	removalMargin = 4
	// requestFactor multiplies the points that would cover an underloaded node's deficit,
	// since only those that reduce the deviations are inserted.
	requestFactor = 2
	// replacementTolerance is the relative difference within which a joining node takes all
	// the points of a leaving node. It covers a hashed node's share, whose σ is 8% at 150 points.
	replacementTolerance = 0.1
)

// setPointTargets sets the targets and limits of the point counts from the nodes' weights and
// current counts, and returns the sum of the targets. No plan then exceeds p.pointLimit.
//
// A density is a number of points per unit of weight, and the nominal one is vnodes. If the
// members' median density is far from nominal, the weights were scaled or the ring was planned
// with other vnodes, and the targets follow the median. No maximum exceeds both the median and
// a fixed density: added points would otherwise raise the limits in turn, without bound.
func (p *planner) setPointTargets() (targetTotal int) {
	var densities []float64
	var totalWeight, memberCount float64
	for node, weight := range p.weights {
		if weight > 0 {
			totalWeight, memberCount = totalWeight+weight, memberCount+1
			if count := p.nodes[node].pointCount; count > 0 {
				densities = append(densities, float64(count)/weight)
			}
		}
	}
	minDensity := minMeanPoints * max(1, maxTolerance/p.tolerance) * memberCount / totalWeight
	nominal := max(float64(p.vnodes), minDensity)
	median := nominal
	if len(densities) > 0 {
		slices.Sort(densities)
		median = densities[len(densities)/2]
	}
	density, maxDensity := nominal, maxDensityFactor*nominal
	switch {
	case median < minDensityFactor*nominal:
		density = max(median, minDensity)
	case median > maxPrimaryDensityFactor*nominal:
		density, maxDensity = minDensityFactor*median, median
	}

	spare := p.pointLimit // the points left if each node reaches its target and none is removed
	for node, weight := range p.weights {
		n := &p.nodes[node]
		if weight > 0 {
			limit := 1 + weight/totalWeight*(float64(p.pointLimit)-memberCount)
			n.maxPoints = int(min(max(weight*maxDensity, minMeanPoints), limit))
			n.targetPoints = min(max(int(math.Round(weight*density)), 1), n.maxPoints)
		}
		targetTotal, spare = targetTotal+n.targetPoints, spare-max(n.pointCount, n.targetPoints)
	}
	if p.enforceMaxPoints = spare < 0; !p.enforceMaxPoints {
		for node, weight := range p.weights {
			n := &p.nodes[node]
			n.maxPoints = min(n.maxPoints, max(n.pointCount, n.targetPoints)+int(weight/totalWeight*float64(spare)))
		}
	}
	p.maxTotalPoints = int(min(maxPrimaryDensityFactor*max(nominal*totalWeight, minPrimaryPoints*memberCount), float64(p.pointLimit)))
	return targetTotal
}

// isJoiningOrLeaving reports whether node needs its first points, or must lose its last.
func (s *subring) isJoiningOrLeaving(node uint32) bool {
	return s.nodes[node].pointCount == 0 || s.nodes[node].targetPoints == 0
}

// adjustPointCounts removes, reassigns and inserts points, and removes the leaving nodes
// from s.members. It reports whether it only reassigned points; the shares are then exact.
func (s *subring) adjustPointCounts() (onlyReassigned bool) {
	deltas := make([]int, len(s.nodes)) // by node: the points to add, or if negative to remove
	for _, node := range s.members {
		deltas[node] = s.choosePointCount(node) - s.nodes[node].pointCount
	}
	var vacated []uint64
	released := slices.Min(deltas) < 0
	if released {
		vacated = s.reassignPoints(s.releasePoints(deltas), deltas)
	}
	s.members = slices.DeleteFunc(s.members, func(node uint32) bool { return s.nodes[node].targetPoints == 0 })
	if released {
		s.deleteReleasedPoints()
		s.measureShares()
	}
	if released && len(vacated) == 0 && slices.Max(deltas) == 0 {
		return true
	}
	s.insertPoints(deltas, vacated, false)
	return false
}

// choosePointCount returns the number of points that node should have. Adding or removing
// a point moves data, so the count approaches targetPoints only as far as the share must
// change in the same direction.
func (s *subring) choosePointCount(node uint32) int {
	n := &s.nodes[node]
	count := n.pointCount
	switch {
	case s.isJoiningOrLeaving(node):
		return n.targetPoints
	case s.deviations[node] < -s.tolerance && n.pointCount < n.targetPoints:
		count = min(n.pointCount+int(-s.deviations[node]*float64(n.targetPoints)), n.targetPoints)
	case s.deviations[node] > s.tolerance && n.pointCount > n.targetPoints:
		needed := float64(n.pointCount) * n.fairShare / n.share
		margin := removalMargin * math.Sqrt(min(needed, float64(n.pointCount)-needed))
		count = max(min(int(math.Ceil(needed+margin)), n.pointCount), n.targetPoints)
	}
	if s.enforceMaxPoints {
		return min(count, n.maxPoints)
	}
	return count
}

// insertForUnderloaded inserts points for the members below their fair share, where that
// reduces the deviations.
func (s *subring) insertForUnderloaded() {
	counts := make([]int, len(s.nodes))
	for _, node := range s.members {
		n, deficit := &s.nodes[node], max(0, -s.deviations[node])
		count := math.Round(requestFactor * deficit * float64(n.targetPoints))
		if deficit > s.tolerance {
			count = max(count, 1)
		}
		counts[node] = max(0, min(int(count), n.maxPoints-n.pointCount))
	}
	s.insertPoints(counts, nil, true)
}

// releasePoints sets the owner of -deltas[node] random points of each node to noNode, and
// those deltas to 0. It returns the indexes of the released points, by former owner.
func (s *subring) releasePoints(deltas []int) [][]int {
	released := make([][]int, len(s.nodes))
	for i, node := range s.owners {
		if deltas[node] < 0 {
			released[node] = append(released[node], i)
		}
	}
	for node, indexes := range released {
		if indexes != nil {
			s.rng.Shuffle(len(indexes), func(i, j int) { indexes[i], indexes[j] = indexes[j], indexes[i] })
			released[node] = indexes[:-deltas[node]]
			s.nodes[node].pointCount += deltas[node]
			deltas[node] = 0
			for _, i := range released[node] {
				s.owners[i] = noNode
			}
		}
	}
	return released
}

// reassignPoints gives released points to the nodes with positive deltas, which it
// decrements, and returns the positions of the rest. It pairs donors and receivers within
// zones first, and in descending order of their change of share, so that a replacement
// gets exactly the points of the node that it replaces.
func (s *subring) reassignPoints(released [][]int, deltas []int) (vacated []uint64) {
	donors := slices.DeleteFunc(slices.Clone(s.members), func(node uint32) bool { return released[node] == nil })
	receivers := slices.DeleteFunc(slices.Clone(s.members), func(node uint32) bool { return deltas[node] == 0 })
	getShareChange := func(node uint32) float64 { return math.Abs(s.nodes[node].fairShare - s.nodes[node].oldShare) }
	for _, compareZones := range []func(a, b uint32) int{
		func(a, b uint32) int { return cmp.Compare(s.nodes[a].zone, s.nodes[b].zone) },
		func(_, _ uint32) int { return 0 },
	} {
		compareNodes := func(a, b uint32) int {
			return cmp.Or(compareZones(a, b), cmp.Compare(getShareChange(b), getShareChange(a)))
		}
		slices.SortStableFunc(donors, compareNodes)
		slices.SortStableFunc(receivers, compareNodes)
		for d, r := 0, 0; d < len(donors) && r < len(receivers); {
			donor, receiver := donors[d], receivers[r]
			switch order, indexes := compareZones(donor, receiver), released[donor]; {
			case order < 0 || len(indexes) == 0:
				d++
			case order > 0 || deltas[receiver] == 0:
				r++
			default:
				n := &s.nodes[receiver]
				if n.pointCount == 0 && (len(indexes) <= n.maxPoints || !s.enforceMaxPoints) && math.Abs(getShareChange(donor)/n.fairShare-1) < replacementTolerance {
					deltas[receiver] = len(indexes) // these points hold its share, whatever their number
				}
				s.owners[indexes[0]], released[donor] = receiver, indexes[1:]
				n.pointCount++
				deltas[receiver]--
			}
		}
	}
	for _, i := range slices.Concat(released...) {
		vacated = append(vacated, s.positions[i])
	}
	return vacated
}

// deleteReleasedPoints deletes the points whose owner is noNode.
func (s *subring) deleteReleasedPoints() {
	kept := pointList{s.positions[:0], s.owners[:0]}
	for i, node := range s.owners {
		if node != noNode {
			kept.appendPoint(s.positions[i], node)
		}
	}
	s.pointList = kept
}
