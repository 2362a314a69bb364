package balance

import (
	"math"
	"slices"
)

const (
	// maxPrimaryTransfer is the fraction of an arc that can get a new primary. The rest lets
	// the point above slide down a little without passing the new one.
	maxPrimaryTransfer = 0.95
	// maxPrimaryRank is the rank of the last replica that can become the primary. A later one
	// can need more points than it is worth, and a pass would slow down with the replica count.
	maxPrimaryRank = 7
)

// correctArcs makes one pass down the ring, until no share is outside the band, and reports
// whether it changed any point. It adds points only in arcs of at least minArc.
func (b *primaryBalancer) correctArcs(minArc float64) (changed bool) {
	b.set, b.passed = b.findWrapReplicas(len(b.nodes)), pointList{}
	unpassed := len(b.owners)
	changed = b.splitArc(b.positions[unpassed-1], math.MaxUint64, minArc)
	for unpassed > 0 && b.outsideCount > 0 {
		unpassed--
		changed = b.correctArc(unpassed, minArc) || changed
	}
	slices.Reverse(b.passed.positions)
	slices.Reverse(b.passed.owners)
	b.pointList = pointList{slices.Concat(b.positions[:unpassed], b.passed.positions), slices.Concat(b.owners[:unpassed], b.passed.owners)}
	return changed
}

// correctArc removes point i or splits the arc below it, if either reduces the cost, and reports
// whether it did.
func (b *primaryBalancer) correctArc(i int, minArc float64) (changed bool) {
	high, owner, successor := b.positions[i], b.owners[i], b.set.nodes[0]
	if i == 0 {
		b.passPoint(high, owner)
		// The lowest point is also the primary above the highest, so its owner must stay lowest.
		if changed = b.splitArc(0, high, minArc); b.set.nodes[0] != owner {
			b.addPoint(0, owner)
		}
		return changed
	}
	low := b.positions[i-1]
	if arc := toFraction(high - low); b.isRemovable(i) && (owner == successor || b.getTransferGain(owner, successor, arc) > 0) {
		b.transferPrimary(owner, successor, arc)
		b.changePointCount(owner, -1)
		return true
	}
	b.passPoint(high, owner)
	return b.splitArc(low, high, minArc)
}

// passPoint copies a point to b.passed, and updates b.set to the arc below it.
func (b *primaryBalancer) passPoint(position uint64, node uint32) {
	b.passed.appendPoint(position, node)
	b.set.pushFront(node)
}

func (b *primaryBalancer) addPoint(position uint64, node uint32) {
	b.passPoint(position, node)
	b.changePointCount(node, 1)
}

// splitArc gives the lower part of the arc from low to high a new primary, if the arc is at
// least minArc and that reduces the cost. It reports whether it did.
func (b *primaryBalancer) splitArc(low, high uint64, minArc float64) bool {
	arc := toFraction(high - low)
	if arc < minArc || !b.hasRoomForSplit() || !slices.ContainsFunc(b.set.nodes, b.isOutsideBand) {
		return false
	}
	rank, amount := b.chooseNewPrimary(arc)
	if rank == 0 {
		return false
	}
	primary, predecessors := b.set.nodes[rank], b.findPredecessors(rank)
	b.transferPrimary(b.set.nodes[0], primary, amount)
	b.addPoint(low+toOffset(amount), primary)
	for i, node := range predecessors {
		b.addPoint(low+uint64(len(predecessors)-i)*minArcLength, node)
	}
	return true
}

// isRemovable reports whether point i is a surplus point of its owner that affects no
// replica set: the owner is a replica of the arc above, and the next points down restore its
// predecessors.
func (b *primaryBalancer) isRemovable(i int) bool {
	owner := b.owners[i]
	rank := slices.Index(b.set.nodes, owner)
	if rank < 0 || b.nodes[owner].pointCount <= b.nodes[owner].targetPoints {
		return false
	}
	for j, node := range b.findPredecessors(rank) {
		if j >= i || b.owners[i-1-j] != node {
			return false
		}
	}
	return true
}

// chooseNewPrimary returns the rank of the replica that should take over part of an arc from
// its primary, and the amount. It maximizes the gain per added point. Rank 0 means no change.
func (b *primaryBalancer) chooseNewPrimary(arc float64) (bestRank int, bestAmount float64) {
	replicas := b.set.nodes
	primary, bestGain := replicas[0], 0.0
	for rank, node := range replicas[:min(len(replicas), maxPrimaryRank+1)] {
		amount := min(maxPrimaryTransfer*arc, b.getMaxTransfer(primary, node))
		if rank == 0 || toOffset(amount) <= maxPrimaryRank*minArcLength {
			continue
		}
		gain := b.getTransferGain(primary, node, amount)
		if gain /= float64(1 + len(b.findPredecessors(rank))); gain > bestGain {
			bestRank, bestAmount, bestGain = rank, amount, gain
		}
	}
	return bestRank, bestAmount
}

// hasRoomForSplit reports whether the ring can have as many more points as one arc can need.
func (b *primaryBalancer) hasRoomForSplit() bool {
	return b.totalPoints+min(b.replicas, maxPrimaryRank+1)+1 <= b.maxTotalPoints
}

func (b *primaryBalancer) changePointCount(node uint32, delta int) {
	b.nodes[node].pointCount += delta
	b.totalPoints += delta
}

// isSameSubring reports whether the order of two nodes' points can affect a replica set.
func (b *primaryBalancer) isSameSubring(x, y uint32) bool {
	return b.quota.SpareCopies() > 0 || b.zones[x] == b.zones[y]
}

// findPredecessors returns the nodes before b.set.nodes[rank] that are in its subring, farthest
// first. The result is valid until the next call.
func (b *primaryBalancer) findPredecessors(rank int) []uint32 {
	replicas := b.set.nodes
	b.predecessors = b.predecessors[:0]
	for _, node := range slices.Backward(replicas[:rank]) {
		if b.isSameSubring(node, replicas[rank]) {
			b.predecessors = append(b.predecessors, node)
		}
	}
	return b.predecessors
}
