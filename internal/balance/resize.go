package balance

import "math"

// resizeBand is the fraction of the tolerance within which resizeArcs ignores a deviation.
// It is inside outerBand, so that the steps do not shrink to nothing before they reach that.
const resizeBand = 0.8

// resizeArcs divides the ring into runs of runLength arcs, and resizes the arcs of each
// run between its fixed ends: arcs with underloaded replicas grow, and arcs with overloaded
// replicas shrink. Each run takes one step of gradient descent on the squared excess deviations.
//
// A slide resizes only the arcs at a node's own boundaries. That is too little for a node
// or zone that must hold nearly every key, or with many replicas.
func (s *subring) resizeArcs(runLength int) {
	shifts, shareChanges := make([]float64, runLength), make([]float64, len(s.nodes))
	for start := -s.rng.IntN(runLength); start < len(s.boundaries); start += runLength {
		first, end := max(start, 0), min(start+runLength-1, len(s.boundaries))
		run := s.boundaries[first:end]
		maxStep := s.computeShifts(shifts[:len(run)+1], first)

		// The best step is slope/curvature, with each square weighted by its node's fair share.
		for i, b := range run {
			shareChanges[b.below] += shifts[i]
			shareChanges[b.above] -= shifts[i]
		}
		var slope, curvature float64
		for _, b := range run {
			for _, node := range [...]uint32{b.below, b.above} {
				slope -= shareChanges[node] * s.getExcessDeviation(node)
				curvature += shareChanges[node] * shareChanges[node] / s.nodes[node].fairShare
				shareChanges[node] = 0
			}
		}
		if slope <= 0 || curvature == 0 {
			continue
		}
		for i := range run {
			b, amount := &run[i], min(slope/curvature, maxStep)*shifts[i]
			b.position += toOffset(amount)
			s.transferShare(b.above, b.below, amount)
		}
	}
}

// computeShifts sets shifts[i] to the distance that the upper end of arc first+i moves in
// a step of 1. It returns the largest step that shrinks no arc by more than maxShrink.
func (s *subring) computeShifts(shifts []float64, first int) (maxStep float64) {
	// An arc's overload is the sum of its replicas' excess deviations. Only the differences
	// between arcs matter, so the first arc counts as 0.
	var overload, weightedOverload, totalSlack float64
	for i := range shifts {
		if i > 0 {
			b := &s.boundaries[first+i-1]
			overload += s.getExcessDeviation(b.above) - s.getExcessDeviation(b.below)
		}
		slack := getSlack(s.boundaries, first+i)
		shifts[i], weightedOverload, totalSlack = overload, weightedOverload+overload*slack, totalSlack+slack
	}
	meanOverload, lowerShift := weightedOverload/max(totalSlack, 0x1p-64), 0.0
	maxStep = math.Inf(1)
	for i, overload := range shifts {
		slack := getSlack(s.boundaries, first+i)
		if shifts[i] = lowerShift + (meanOverload-overload)*slack; i == len(shifts)-1 {
			shifts[i] = 0 // only rounding makes it nonzero, which could close the last arc
		}
		if shifts[i] < lowerShift {
			maxStep = min(maxStep, maxShrink*slack/(lowerShift-shifts[i]))
		}
		lowerShift = shifts[i]
	}
	return maxStep
}

// getExcessDeviation returns the signed part of the deviation of node that is outside resizeBand.
func (s *subring) getExcessDeviation(node uint32) float64 {
	band := resizeBand * s.tolerance
	return s.deviations[node] - min(max(s.deviations[node], -band), band)
}
