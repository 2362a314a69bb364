package reassign

import (
	"cmp"
	"math"
	"slices"
)

const (
	// A copy moves if its node's load is over a tolerance times the receiver's load after
	// the move. The excess over 1.1 keeps a rounding error from moving a copy at exactly 1.1.
	listedTolerance = 1.1 + 1e-10
	// A new copy is moved anyway, so it is balanced more tightly. The difference is the margin
	// for sizes to drift.
	newTolerance = 1.01

	// sampleCount is the number of random copies or receivers tried before the best one.
	// Always taking the best would give the same nodes the same items.
	sampleCount = 4

	// These are fractions of a donor's total at the target load: the least that it should
	// keep, and the size from which a copy counts as large.
	minDonorFraction  = 0.96
	largeCopyFraction = 0.25

	// Below this fraction of its initial value, a total has lost too much precision to
	// subtractions.
	minRemainingFraction = 0x1p-16
)

var infinity = math.Inf(1)

// A sizeBalancer balances the loads of the nodes. A load is the total size of a node's
// copies ÷ its share.
type sizeBalancer struct {
	*assignment
	sizes       []float64 // by item
	itemsBySize []int32   // the largest first
	targetLoad  float64   // guides choices; the rules do not depend on it

	totals []float64 // by node
	loads  *loadTree

	newCopies, listedCopies copyClass
	isStale                 []bool // by node: it has gained or lost a copy since refreshNodes
}

// A copyClass is the copies that have one tolerance.
type copyClass struct {
	tolerance float64
	ranks     [][]int32 // by node: indexes in itemsBySize; sorted and current unless the node is stale
}

// leftFlag marks the rank of a copy that has left its node.
const leftFlag = 1 << 30

func hasLeft(rank int32) bool { return rank&leftFlag != 0 }

// balanceSizes completes a, and moves copies until none exceeds its tolerance. A move leaves
// both nodes below the donor's load before it, so the search ends.
func balanceSizes(a *assignment, sizes []float64) {
	nodeCount := len(a.shares)
	b := &sizeBalancer{
		assignment:   a,
		sizes:        sizes,
		totals:       make([]float64, nodeCount),
		loads:        newLoadTree(a.shares),
		newCopies:    copyClass{newTolerance, make([][]int32, nodeCount)},
		listedCopies: copyClass{listedTolerance, make([][]int32, nodeCount)},
		isStale:      make([]bool, nodeCount),
	}
	b.itemsBySize = sortDescending(b.sizes)
	b.targetLoad = b.estimateTargetLoad()

	for rank, item := range b.itemsBySize {
		for _, node := range a.getCopies(item) {
			if node != emptySlot {
				b.listedCopies.ranks[node] = append(b.listedCopies.ranks[node], int32(rank))
			}
		}
	}
	for node := range int32(nodeCount) {
		b.recomputeTotal(node)
	}
	for rank, item := range b.itemsBySize {
		a.addMissingCopies(item, func(item, zone int32) int32 {
			node := b.selectReceiverInScope(item, emptySlot, zone, infinity)
			b.recordArrival(&b.newCopies, int32(rank), node)
			return node
		})
	}

	// Moves that add no new copy go first, since they may make the others unnecessary.
	hasSurplusListed := slices.ContainsFunc(b.itemsBySize, func(item int32) bool { return len(a.getListed(item)) > a.replicas })
	for hasMoved := hasSurplusListed; hasMoved; {
		hasMoved = b.runPass(&b.listedCopies, b.selectListedReceiver)
	}
	for hasMoved := true; hasMoved; {
		hasMoved = b.runPass(&b.newCopies, b.selectReceiver) || b.runPass(&b.listedCopies, b.selectReceiver)
	}
}

// normalizeSizes returns sizes in order, with the mean of the others for each 0. It scales all
// by a power of two, so that no load overflows and no size is subnormal.
func normalizeSizes(sizes []float64, order []uint32) []float64 {
	const maxExponent, minSize = 800, 0x1p-1000
	_, exponent := math.Frexp(slices.Max(sizes))
	scaled := make([]float64, len(sizes))
	var sum, count float64
	for item, original := range order {
		if size := sizes[original]; size > 0 {
			scaled[item] = max(math.Ldexp(size, maxExponent-exponent), minSize)
			sum += scaled[item]
			count++
		}
	}
	for item, size := range scaled {
		scaled[item] = cmp.Or(size, sum/count)
	}
	return scaled
}

// sortDescending returns the indexes of values, that of the largest first.
func sortDescending(values []float64) []int32 {
	indexes := makeIndexes(len(values))
	slices.SortFunc(indexes, func(a, b int32) int {
		if values[a] != values[b] {
			return cmp.Compare(values[b], values[a])
		}
		return cmp.Compare(a, b)
	})
	return indexes
}

// estimateTargetLoad returns the mean load, without the copies that exceed it on their own
// and the nodes that those would fill.
func (b *sizeBalancer) estimateTargetLoad() float64 {
	// Pair the largest copies with the largest nodes. Sum from the small end, which is exact
	// enough for any range of sizes.
	nodes := sortDescending(b.shares)
	var total, share, targetLoad float64
	for rank := max(len(b.copies), len(nodes)) - 1; rank >= 0; rank-- {
		var size float64
		if rank < len(b.copies) {
			size = b.sizes[b.itemsBySize[rank/b.replicas]]
		}
		total += size
		if rank < len(nodes) {
			share += b.shares[nodes[rank]]
			if size/b.shares[nodes[rank]] <= total/share {
				targetLoad = total / share
			}
		}
	}
	return targetLoad
}

func (b *sizeBalancer) getSize(rank int32) float64 { return b.sizes[b.itemsBySize[rank]] }

// recordArrival accounts for a copy that node has received.
func (b *sizeBalancer) recordArrival(class *copyClass, rank, node int32) {
	class.ranks[node] = append(class.ranks[node], rank)
	b.setTotal(node, b.totals[node]+b.getSize(rank))
	b.isStale[node] = true
}

// refreshNodes brings the lists of the stale nodes up to date, and removes the rounding errors
// of their totals.
func (b *sizeBalancer) refreshNodes() {
	for node, isStale := range b.isStale {
		if isStale {
			for _, class := range []*copyClass{&b.newCopies, &b.listedCopies} {
				class.ranks[node] = slices.DeleteFunc(class.ranks[node], hasLeft)
				slices.Sort(class.ranks[node])
			}
			b.recomputeTotal(int32(node))
		}
	}
	clear(b.isStale)
}

func (b *sizeBalancer) recomputeTotal(node int32) {
	var total float64
	for _, ranks := range [][]int32{b.newCopies.ranks[node], b.listedCopies.ranks[node]} {
		for _, rank := range ranks {
			total += b.getSize(rank)
		}
	}
	b.setTotal(node, total)
}

func (b *sizeBalancer) setTotal(node int32, total float64) {
	b.totals[node] = total
	b.loads.setTotal(node, total)
}

// A receiverSelector returns a node to which the copy of item on from can move, and whose
// load would stay below maxLoad, or NoNode.
type receiverSelector func(item, from int32, maxLoad float64) int32

// selectListedReceiver is a receiverSelector for the listed nodes.
func (b *sizeBalancer) selectListedReceiver(item, from int32, maxLoad float64) int32 {
	best := receiver{NoNode, maxLoad}
	for _, node := range b.getListed(item) {
		if load := b.loads.computeLoadAfter(node, b.sizes[item]); load < best.load && b.canMove(item, from, node) {
			best = receiver{node, load}
		}
	}
	return best.node
}

// selectReceiver is a receiverSelector for all nodes.
func (b *sizeBalancer) selectReceiver(item, from int32, maxLoad float64) int32 {
	return b.selectReceiverInScope(item, from, b.getMoveScope(item, from), maxLoad)
}

// selectReceiverInScope is selectReceiver within a zone, or anyZone. from may be emptySlot.
func (b *sizeBalancer) selectReceiverInScope(item, from, scope int32, maxLoad float64) int32 {
	scopeStart, scopeEnd := b.getNodeRange(scope)
	allowedZone := scope // the last one checked
	mayReceive := func(start, end int32) bool {
		if start >= scopeEnd || end <= scopeStart {
			return false
		}
		if zone := b.nodeZones[start]; scope == anyZone && zone != allowedZone && end <= b.zones[zone].end {
			if !b.canMoveToZone(item, from, zone) {
				return false
			}
			allowedZone = zone
		}
		return end-start > 1 || !b.hasCopy(item, start)
	}
	best := receiver{NoNode, maxLoad}
	for range sampleCount {
		node := scopeStart + b.random.Int32N(scopeEnd-scopeStart)
		if load := b.loads.computeLoadAfter(node, b.sizes[item]); load < best.load && mayReceive(node, node+1) {
			best = receiver{node, load}
		}
	}
	if best.node == NoNode || best.load > b.targetLoad {
		best = b.loads.findReceiver(b.sizes[item], best, mayReceive)
	}
	return best.node
}
