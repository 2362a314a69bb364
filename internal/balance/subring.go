package balance

import (
	"math"
	"slices"
)

// A band is a limit on the deviations. These constants are fractions of the tolerance.
const (
	// outerBand is the band that a plan must reach. The margin absorbs rounding errors.
	outerBand = 0.97
	// middleBand and innerBand are then tried in turn, within movementAllowance. A ring
	// that ends near fair can absorb the next changes without corrections to other nodes.
	middleBand, innerBand = 0.5, 0.18
)

const (
	// movementAllowance is the fraction by which a plan may exceed the required movement
	// to reach the narrower bands. It keeps a plan within 2% of the minimum.
	movementAllowance = 0.015
	// maxInsertRounds limits the calls of insertForUnderloaded, each of which costs
	// several passes over the ring.
	maxInsertRounds = 7
	// insertStallRatio ends those rounds: one that leaves this fraction of the excess has
	// found too few useful positions to pay for another.
	insertStallRatio = 0.9
	// minRunLength and maxRunLength bound the number of arcs that are resized together.
	// Shorter runs do little more than a slide. By the longest, most data has moved.
	minRunLength, maxRunLength = 4, 1024
	// resizesPerRunLength is the number of passes before the run length doubles. Longer
	// runs move more data, so each length gets several passes at different offsets.
	resizesPerRunLength = 8
	// restartRatio is the fraction of the worst deviation that a restart from no points
	// may leave, if it too misses the tolerance. A smaller gain does not justify moving all data.
	restartRatio = 0.5
)

// A subring is the points of a group of nodes whose copies depend on no other points.
type subring struct {
	*planner
	ring
	members    []uint32
	boundaries []boundary
	movement   float64 // the fraction of the ring that members hold now and did not before, summed over them
}

// balanceCopies brings every member within the tolerance, if it can.
func (s *subring) balanceCopies() {
	if slices.ContainsFunc(s.members, s.isJoiningOrLeaving) {
		for _, node := range s.members {
			s.setShare(node, s.nodes[node].oldShare) // accurate enough for the point counts, and saves a pass
		}
	} else if s.measureShares(); s.getMaxDeviation() <= s.tolerance && !s.enforceMaxPoints {
		return
	}
	if s.reduceDeviations(); s.getMaxDeviation() <= s.tolerance {
		return
	}

	edited, editedDeviation := s.pointList, s.getMaxDeviation()
	s.pointList = pointList{}
	for _, node := range s.members {
		n := &s.nodes[node]
		n.pointCount, n.oldShare, s.oldRanges[node] = 0, 0, intervalSet{}
		n.targetPoints = max(n.targetPoints, n.maxPoints/maxDensityFactor) // the old density no longer matters
	}
	if s.reduceDeviations(); s.getMaxDeviation() > max(s.tolerance, restartRatio*editedDeviation) {
		s.pointList = edited
		for _, node := range s.members {
			s.nodes[node].pointCount = 0
		}
		for _, node := range s.owners {
			s.nodes[node].pointCount++
		}
	}
}

// reduceDeviations runs phases 2 to 4 of the package comment.
func (s *subring) reduceDeviations() {
	separatePositions(s.positions, 1) // new owners must not reorder tied points
	required, band := s.estimateRequiredMovement(), outerBand*s.tolerance
	if s.adjustPointCounts() && s.getMaxDeviation() <= s.tolerance {
		return // a replacement affects no other node
	}
	for round, excess := 0, math.Inf(1); ; round++ {
		s.measureMovement(s.measureShares())
		s.slideUntilConverged(band, math.Inf(1), requiredOnly)
		previous := excess
		excess = s.sumExcess(band)
		if excess <= movementAllowance*required || excess > insertStallRatio*previous || round == maxInsertRounds {
			break
		}
		s.applyBoundaries(s.boundaries)
		s.insertForUnderloaded()
	}
	converged := s.slideUntilConverged(band, math.Inf(1), direct, indirect)
	for runLength := minRunLength; !converged && runLength <= maxRunLength; runLength *= 2 {
		for i := 0; i < resizesPerRunLength && s.getMaxDeviation() > band; i++ {
			s.resizeArcs(runLength)
		}
		converged = s.slideUntilConverged(band, math.Inf(1), indirect)
	}
	for _, narrowerBand := range []float64{middleBand, innerBand} {
		s.slideUntilConverged(narrowerBand*s.tolerance, (1+movementAllowance)*required, requiredOnly, direct, indirect)
	}
	s.applyBoundaries(s.boundaries)
}

// estimateRequiredMovement returns the movement that brings the members that were outside
// the tolerance to their fair shares.
func (s *subring) estimateRequiredMovement() float64 {
	var gains, losses float64
	for _, node := range s.members {
		if n := &s.nodes[node]; math.Abs(n.fairShare-n.oldShare) > s.tolerance*n.fairShare {
			gains, losses = gains+max(0, n.fairShare-n.oldShare), losses+max(0, n.oldShare-n.fairShare)
		}
	}
	return max(gains, losses)
}

func (s *subring) setShare(node uint32, share float64) {
	s.nodes[node].share, s.deviations[node] = share, share/s.nodes[node].fairShare-1
}

// transferShare records that amount, which may be negative, has passed between two nodes.
func (s *subring) transferShare(from, to uint32, amount float64) {
	s.setShare(from, s.nodes[from].share-amount)
	s.setShare(to, s.nodes[to].share+amount)
}

// getMaxDeviation returns the largest absolute deviation of a member.
func (s *subring) getMaxDeviation() (deviation float64) {
	for _, node := range s.members {
		deviation = max(deviation, math.Abs(s.deviations[node]))
	}
	return deviation
}

// sumExcess returns the total change of shares that would bring every member within band.
func (s *subring) sumExcess(band float64) (sum float64) {
	for _, node := range s.members {
		sum += max(0, math.Abs(s.deviations[node])-band) * s.nodes[node].fairShare
	}
	return sum
}

// measureShares computes s.boundaries and the members' shares from the points. It returns
// the replicas of the arc that wraps.
func (s *subring) measureShares() (wrapReplicas []uint32) {
	s.boundaries, wrapReplicas = s.findBoundaries(s.boundaryBuffer, len(s.nodes))
	shares := make([]float64, len(s.nodes))
	for _, node := range wrapReplicas {
		shares[node] = 1
	}
	for i := range s.boundaries {
		b := &s.boundaries[i]
		shares[b.below] += toFraction(b.position)
		shares[b.above] -= toFraction(b.position)
	}
	for _, node := range s.members {
		s.setShare(node, shares[node])
	}
	return wrapReplicas
}

// measureMovement computes s.movement, and belowOldEnd and aboveOldStart of each boundary.
// wrapReplicas is the result of measureShares.
func (s *subring) measureMovement(wrapReplicas []uint32) {
	for _, node := range s.members {
		s.oldRanges[node].resetCursor()
	}
	s.movement = 0
	for _, node := range wrapReplicas {
		s.movement += 1 - s.nodes[node].oldShare
	}
	for i := range s.boundaries {
		b := &s.boundaries[i]
		below, above := &s.oldRanges[b.below], &s.oldRanges[b.above]
		s.movement += above.seek(b.position) - below.seek(b.position)
		b.belowOldEnd, b.aboveOldStart = below.getEnd(), above.getStart()
	}
}
