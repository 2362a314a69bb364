package balance

// maxEstimateArcs is the number of whole arcs that an estimate examines. A point of a
// small zone can take more, but an estimate only guides a choice, so it may be incomplete.
const maxEstimateArcs = 32

// An insertionEstimate is what a new point would take from other nodes.
type insertionEstimate struct {
	transfers []transfer
	total     float64 // the sum of the amounts of transfers
	wasted    float64 // the part of total that a node which must gain held before the change

	withPoint, withoutPoint replicaSet // scratch space
}

type transfer struct {
	donor  uint32
	amount float64
}

// addWholeArcs resets e for a point of node in the arc above point pointIndex, whose
// replicas are set. It adds the whole arcs below that one which node would hold, and returns
// the donor of the arc itself, for the caller to pass to addRange.
func (e *insertionEstimate) addWholeArcs(s *subring, set *replicaSet, node uint32, pointIndex int) (firstDonor uint32) {
	e.transfers, e.total, e.wasted = e.transfers[:0], 0, 0
	e.withPoint.copyFrom(set)
	e.withoutPoint.copyFrom(set)
	firstDonor = e.withPoint.pushFront(node)
	for i, donor := pointIndex, firstDonor; i > max(0, pointIndex-maxEstimateArcs) && s.owners[i] != node; i-- {
		evicted := e.withPoint.pushFront(s.owners[i])
		if evicted == node {
			break
		}
		// The sets differ in node and the donor, which changes when they evict different nodes.
		if evicted != e.withoutPoint.pushFront(s.owners[i]) {
			donor = evicted
		}
		e.addRange(s, donor, s.positions[i-1], s.positions[i])
	}
	return firstDonor
}

// addRange adds a transfer of the hashes between low and high, unless donor is noNode.
func (e *insertionEstimate) addRange(s *subring, donor uint32, low, high uint64) {
	if donor == noNode {
		return
	}
	amount := toFraction(high - low)
	e.total += amount
	if s.nodes[donor].mustGain() && s.oldRanges[donor].contains(low+(high-low)/2) {
		e.wasted += amount
	}
	if last := len(e.transfers) - 1; last >= 0 && e.transfers[last].donor == donor {
		e.transfers[last].amount += amount
	} else {
		e.transfers = append(e.transfers, transfer{donor, amount})
	}
}

// getDonorDeviation returns the mean deviation of the donors halfway through their
// transfers, weighted by amount. With no donor it is NaN, which exceeds no score.
func (e *insertionEstimate) getDonorDeviation(s *subring) float64 {
	var sum float64
	for _, t := range e.transfers {
		sum += t.amount * (s.deviations[t.donor] - t.amount/s.nodes[t.donor].fairShare/2)
	}
	return sum / e.total
}
