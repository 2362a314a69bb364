package reassign

import "sort"

// A pass is one visit of the copies of a class, each of which it moves at most once.
type pass struct {
	*sizeBalancer
	class        *copyClass
	findReceiver receiverSelector
}

// A donor is a node that may give up copies in a pass.
type donor struct {
	node         int32
	initialTotal float64
	// Indexes in its list, which has the largest copy first. donateFittingCopy goes up from
	// nextFitting to count, and donateOversizedCopy goes down from oversizedEnd.
	nextFitting, oversizedEnd, count int
}

// runPass moves copies of class, always from the most loaded node that has one to move, and
// reports whether it moved any. If not, none exceeds its tolerance for a receiver that
// selectReceiver can return.
func (b *sizeBalancer) runPass(class *copyClass, selectReceiver receiverSelector) (hasMoved bool) {
	b.refreshNodes()
	p := pass{b, class, selectReceiver}
	var donors []donor
	var queue priorityQueue[float64] // of indexes in donors, by negated load
	for node := range int32(len(b.shares)) {
		if ranks := class.ranks[node]; len(ranks) > 0 && p.mayDonate(node, ranks[len(ranks)-1]) {
			queue.pushEntry(-b.loads.getLoad(node), int32(len(donors)))
			donors = append(donors, donor{node: node, initialTotal: b.totals[node], oversizedEnd: len(ranks), count: len(ranks)})
		}
	}
	for len(queue) > 0 {
		_, index := queue.popEntry()
		d := &donors[index]
		if !p.donateFittingCopy(d) && !p.donateOversizedCopy(d) {
			continue
		}
		hasMoved = true
		if b.totals[d.node] < d.initialTotal*minRemainingFraction {
			b.setTotal(d.node, infinity) // It takes no part until refreshNodes sums it again.
		} else {
			queue.pushEntry(-b.loads.getLoad(d.node), index)
		}
	}
	return hasMoved
}

// computeMaxLoad returns the load below which the receiver of a copy on from must stay.
func (p pass) computeMaxLoad(from int32) float64 { return p.loads.getLoad(from) / p.class.tolerance }

// mayDonate returns false only if from can give up no copy of this rank, nor any larger one.
func (p pass) mayDonate(from, rank int32) (hasReceiver bool) {
	scope := p.nodeZones[from]
	if !p.zones[scope].isFixed() {
		scope = anyZone
	}
	scopeStart, scopeEnd := p.getNodeRange(scope)
	p.loads.findReceiver(p.getSize(rank), receiver{NoNode, p.computeMaxLoad(from)}, func(start, end int32) bool {
		isInScope := start < scopeEnd && end > scopeStart
		hasReceiver = hasReceiver || isInScope && end-start == 1
		return isInScope && !hasReceiver
	})
	return hasReceiver
}

// findFirstMovable returns the index of the first of ranks for which mayDonate is true.
func (p pass) findFirstMovable(from int32, ranks []int32) int {
	return sort.Search(len(ranks), func(i int) bool { return p.mayDonate(from, ranks[i]&^leftFlag) })
}

// isFitting reports whether from would stay near the target load or above without the copy
// of this rank. A donor that falls below would draw further copies from other nodes.
func (p pass) isFitting(from, rank int32) bool {
	return p.totals[from]-p.getSize(rank) >= minDonorFraction*p.targetLoad*p.shares[from]
}

// donateFittingCopy moves a fitting copy of d, and reports whether it could. Large copies go
// first, while nodes have capacity for them. The others go in random order, or every node that
// joins would receive the same items.
func (p pass) donateFittingCopy(d *donor) bool {
	ranks := p.class.ranks[d.node][:d.count]
	for d.nextFitting < d.count && (hasLeft(ranks[d.nextFitting]) || !p.isFitting(d.node, ranks[d.nextFitting])) {
		d.nextFitting++
	}
	if d.nextFitting == d.count {
		return false
	}
	index := d.nextFitting
	if p.getSize(ranks[index]) < largeCopyFraction*p.targetLoad*p.shares[d.node] {
		for range sampleCount {
			if p.tryMove(d.node, index+p.random.IntN(d.count-index)) {
				return true
			}
		}
	}
	if p.tryMove(d.node, index) {
		return true
	}
	for d.nextFitting += p.findFirstMovable(d.node, ranks[index:]); d.nextFitting < d.count; d.nextFitting++ {
		if p.tryMove(d.node, d.nextFitting) {
			return true
		}
	}
	return false
}

// donateOversizedCopy moves the smallest copy of d that is not fitting and can move, and
// reports whether it could.
func (p pass) donateOversizedCopy(d *donor) bool {
	ranks := p.class.ranks[d.node]
	for ; d.oversizedEnd > 0; d.oversizedEnd-- {
		if rank := ranks[d.oversizedEnd-1]; !hasLeft(rank) && !p.isFitting(d.node, rank) {
			if p.tryMove(d.node, d.oversizedEnd-1) {
				return true
			}
			if !p.mayDonate(d.node, rank) {
				break
			}
		}
	}
	return false
}

// tryMove moves the copy at index in the list of from if it is still there and exceeds its
// tolerance, and reports whether it did.
func (p pass) tryMove(from int32, index int) bool {
	rank := p.class.ranks[from][index]
	if hasLeft(rank) {
		return false
	}
	item := p.itemsBySize[rank]
	to := p.findReceiver(item, from, p.computeMaxLoad(from))
	if to == NoNode {
		return false
	}
	p.moveCopy(item, from, to)
	p.class.ranks[from][index], p.isStale[from] = rank|leftFlag, true
	p.setTotal(from, p.totals[from]-p.sizes[item])
	if p.isNewCopy(item, to) {
		p.recordArrival(&p.newCopies, rank, to)
	} else {
		p.recordArrival(&p.listedCopies, rank, to)
	}
	return true
}
