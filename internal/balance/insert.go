package balance

import (
	"math"
	"slices"

	"github.com/hashring/hashring/internal/radix"
)

const (
	// maxCandidates is the number of arcs or nodes compared for one new point. The best of
	// 48 is in the top 2% on average, and more candidates cost time for little gain.
	maxCandidates = 48
	// maxCandidateReplicas limits candidates × replicas, since an estimate takes time in
	// proportion to the square of the replica count.
	maxCandidateReplicas = 256
	// maxJitter is the fraction of its stratum over which a new point is randomized. It is
	// below 1, so that rounding cannot take the last point past the end of the ring.
	maxJitter = 0.999
	// deficitFraction is the part of its deficit that a node's new points aim to take.
	// Slides supply the rest, and choose their donors more precisely.
	deficitFraction = 0.9
	// arcMargin is the fraction of an arc that remains on each side of a new point, so that
	// later slides have slack.
	arcMargin = 0.1
)

// A candidate's score is the deviation of its donors, adjusted by these terms.
const (
	// wastePenalty, in tolerances, applies to a point that takes only hashes that need not
	// move. It exceeds the 2 tolerances by which the donors of a balanced ring can differ.
	wastePenalty = 4
	// sizePenalty multiplies the error in the amount taken, as a fraction of the receiver's
	// fair share. It is above 1, so that the amount outweighs small differences between donors.
	sizePenalty = 4
	// longArcBonus multiplies the length of the arc beyond longArcFactor mean arcs, in the same
	// unit. With several replicas, a point in or near a long arc takes too much. So the arcs of
	// a small ring would stay whole as it grows, and their keys would all fail over to one node.
	// The bonus is well above sizePenalty, and applies to the 2% longest arcs of a hashed ring.
	longArcBonus, longArcFactor = 16, 4
	// surplusPointPenalty, in tolerances, applies to a node with twice its target point
	// count. It keeps the counts from growing as nodes leave.
	surplusPointPenalty = 8
	// minVacancyScore, in tolerances, is the gain for which a vacated position is worth a point.
	minVacancyScore = 0.5
)

// insertPoints gives each node counts[node] new points: one in each of that many equal
// strata of the ring, in the best of the nearby arcs. If optional, it omits the points that
// would not reduce the deviations. It also offers each of the vacated positions to
// underloaded nodes, which spreads a leaving node's data beyond its successors.
func (s *subring) insertPoints(counts []int, vacated []uint64, optional bool) {
	in := inserter{subring: s, remainingCounts: counts, optional: optional, unmerged: len(s.positions), upperBound: math.MaxUint64}
	var requests pointList
	for _, node := range s.members {
		for i := range counts[node] {
			requests.appendPoint(toOffset((float64(i)+maxJitter*s.rng.Float64())/float64(counts[node])), node)
		}
		if n := &s.nodes[node]; counts[node] == 0 && n.mustGain() && n.share < n.fairShare {
			in.underloaded = append(in.underloaded, node)
		}
	}
	if len(in.underloaded) > 0 {
		for _, position := range vacated {
			requests.appendPoint(position, noNode)
		}
	}
	if len(requests.positions) == 0 {
		return
	}
	radix.Sort(requests.positions, requests.owners)
	if len(s.positions) == 0 {
		s.placeOnGrid(requests.positions)
	}

	// The second limit makes all estimates together cost a few passes over the ring.
	in.candidateCount = min(maxCandidates, len(s.positions)/len(requests.positions), maxCandidateReplicas/s.emptySet.size)
	in.set, in.firstMerged = s.findWrapReplicas(len(s.nodes)), len(s.positions)+len(requests.positions)
	in.merged = pointList{make([]uint64, in.firstMerged), make([]uint32, in.firstMerged)}
	for i, node := range slices.Backward(requests.owners) {
		position := requests.positions[i]
		in.mergeDownTo(position)
		switch hasChoice := in.candidateCount > 1 && in.unmerged > 0; {
		case hasChoice && node == noNode:
			in.insertForBestNode(position)
		case hasChoice:
			in.insertInBestArc(position, node)
		case node != noNode:
			in.insertPoint(position, node, nil)
		}
	}
	in.mergeDownTo(0)
	s.pointList = pointList{in.merged.positions[in.firstMerged:], in.merged.owners[in.firstMerged:]}
	separatePositions(s.positions, clusterGap) // a short arc may have been too narrow for its new points
}

// placeOnGrid overwrites positions with one in each of as many equal cells. With no long
// arcs, a leaving node's data divides better. If there are other subrings, each position is
// random within its cell: on a common grid, one zone would precede the others everywhere.
func (s *subring) placeOnGrid(positions []uint64) {
	if s.emptySet.size == s.replicas {
		spaceEvenly(positions, 0, math.MaxUint64)
		return
	}
	cell := math.MaxUint64 / uint64(len(positions))
	for i := range positions {
		positions[i] = cell*uint64(i) + s.rng.Uint64N(cell)
	}
}

// An inserter merges new points into a subring, in descending order.
type inserter struct {
	*subring
	remainingCounts []int    // by node: the new points not yet considered
	underloaded     []uint32 // the nodes that may take a vacated position
	optional        bool
	candidateCount  int

	unmerged    int        // the number of points of the subring that are not yet in merged
	merged      pointList  // filled from the end
	firstMerged int        // the index of the lowest point in merged
	upperBound  uint64     // the position of that point
	set         replicaSet // the replicas just below upperBound; maintained only if candidateCount > 1

	candidateSet    replicaSet // scratch space
	candidate, best insertionEstimate
}

// mergeDownTo copies the subring's points at or above position to merged.
func (in *inserter) mergeDownTo(position uint64) {
	for in.unmerged > 0 && in.positions[in.unmerged-1] >= position {
		in.unmerged--
		in.prependPoint(in.positions[in.unmerged], in.owners[in.unmerged])
	}
}

func (in *inserter) prependPoint(position uint64, node uint32) {
	in.firstMerged--
	in.merged.positions[in.firstMerged], in.merged.owners[in.firstMerged], in.upperBound = position, node, position
	if in.candidateCount > 1 {
		in.set.pushFront(node)
	}
}

// insertPoint adds a point of node, and records transfers as its effect on the shares.
func (in *inserter) insertPoint(position uint64, node uint32, transfers []transfer) {
	in.mergeDownTo(position)
	in.prependPoint(position, node)
	in.nodes[node].pointCount++
	for _, t := range transfers {
		in.transferShare(t.donor, node, t.amount)
	}
}

// insertInBestArc adds a point of node in one of the arcs from position down. It prefers
// overloaded donors, and an amount that divides node's deficit among its remaining points.
func (in *inserter) insertInBestArc(position uint64, node uint32) {
	n := &in.nodes[node]
	targetAmount := deficitFraction * max(0, n.fairShare-n.share) / float64(in.remainingCounts[node])
	in.remainingCounts[node]--

	bestScore, high := math.Inf(-1), in.upperBound
	if position >= high { // an earlier point was inserted below position
		position = high - (high-in.positions[in.unmerged-1])/2
	}
	in.best.transfers = in.best.transfers[:0]
	in.candidateSet.copyFrom(&in.set)
	for i := in.unmerged - 1; i >= max(0, in.unmerged-in.candidateCount); i-- {
		if low := in.positions[i]; high-low > minArcLength {
			e, arc := &in.candidate, toFraction(high-low)
			donor := e.addWholeArcs(in.subring, &in.candidateSet, node, i)
			candidatePosition := low + toOffset(min(max(targetAmount-e.total, arcMargin*arc), (1-arcMargin)*arc))
			e.addRange(in.subring, donor, low, candidatePosition)
			score := e.getDonorDeviation(in.subring) - wastePenalty*in.tolerance*e.wasted/e.total -
				sizePenalty*math.Abs(e.total-targetAmount)/n.fairShare
			// Only a joining node's first round has enough points to offset one that takes too much.
			if n.oldShare == 0 && !in.optional && in.emptySet.size > 1 {
				score += longArcBonus * max(0, arc-longArcFactor/float64(len(in.positions))) / n.fairShare
			}
			if score > bestScore {
				bestScore, position, in.best, in.candidate = score, candidatePosition, in.candidate, in.best
			}
		}
		in.candidateSet.pushFront(in.owners[i])
		high = in.positions[i]
	}
	if !in.optional || bestScore > in.deviations[node] {
		in.insertPoint(position, node, in.best.transfers)
	}
}

// insertForBestNode gives the vacated position to the best of some underloaded nodes, if
// that node is clearly less loaded than the donors and takes only hashes that must move.
func (in *inserter) insertForBestNode(position uint64) {
	bestScore, bestNode := minVacancyScore*in.tolerance, uint32(noNode)
	for i := 0; i < in.candidateCount && position < in.upperBound; i++ {
		node := in.underloaded[in.rng.IntN(len(in.underloaded))]
		n, e := &in.nodes[node], &in.candidate
		if n.share >= n.fairShare || n.pointCount >= n.maxPoints {
			continue
		}
		donor := e.addWholeArcs(in.subring, &in.set, node, in.unmerged-1)
		e.addRange(in.subring, donor, in.positions[in.unmerged-1], position)
		receiverDeviation := in.deviations[node] + e.total/n.fairShare/2 // halfway through, as for the donors
		surplusPoints := max(0, float64(n.pointCount)/float64(n.targetPoints)-1)
		score := e.getDonorDeviation(in.subring) - receiverDeviation - surplusPointPenalty*in.tolerance*surplusPoints
		if score > bestScore && e.wasted == 0 {
			bestScore, bestNode, in.best, in.candidate = score, node, in.candidate, in.best
		}
	}
	if bestNode != noNode {
		in.insertPoint(position, bestNode, in.best.transfers)
	}
}
