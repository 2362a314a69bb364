package reassign

import (
	"math"
	"math/rand/v2"
	"slices"
)

// emptySlot marks a missing copy. It sorts after every node.
const emptySlot = math.MaxInt32

// An assignment is the replica set of every item, with the rules for changing one. A node
// is listed for an item if Problem.Previous has it. Items are renumbered by Problem.Order.
//
// Replica sets are sorted. A zone is a range of nodes, so binary searches tell whether an
// item is on a node and how many copies it has in a zone.
type assignment struct {
	*cluster
	itemCount int
	copies    []int32 // replicas slots for each item
	isChanged []bool  // by item; if false, its copies are exactly its listed nodes

	// The listed nodes of item i are at listOffsets[i] up to listOffsets[i+1].
	listOffsets       []int
	listedInOrder     []int32
	listedSorted      []int32
	previousPrimaries []int32 // by item; may be NoNode

	random *rand.Rand
}

// newAssignment keeps as many listed nodes of each item as the zone rule allows, earlier
// ones first. The other slots are empty.
func newAssignment(problem Problem) *assignment {
	c := newCluster(problem)
	a := &assignment{
		cluster:   c,
		itemCount: len(problem.Order),
		copies:    make([]int32, len(problem.Order)*c.replicas),
		isChanged: make([]bool, len(problem.Order)),
		random:    rand.New(rand.NewPCG(problem.Seed, 0)),
	}
	a.loadPrevious(problem)

	zoneCopies := make([]int, len(c.zones)) // of the current item
	for item := range int32(a.itemCount) {
		start, end := a.listOffsets[item], a.listOffsets[item+1]
		kept, spareCopies := a.getCopies(item)[:0], c.spareCopies
		for _, node := range a.listedInOrder[start:end] {
			zone := c.nodeZones[node]
			if zoneCopies[zone] >= c.zones[zone].minCopies {
				if spareCopies == 0 || zoneCopies[zone] == c.zones[zone].maxCopies {
					continue
				}
				spareCopies--
			}
			zoneCopies[zone]++
			kept = append(kept, node)
		}
		for _, node := range kept {
			zoneCopies[c.nodeZones[node]] = 0
		}
		a.isChanged[item] = len(kept) != c.replicas || end-start != c.replicas

		if end-start > 1 {
			slices.Sort(kept)
			if a.isChanged[item] {
				slices.Sort(a.listedSorted[start:end])
			} else {
				copy(a.listedSorted[start:end], kept)
			}
		}
		for len(kept) < c.replicas {
			kept = append(kept, emptySlot)
		}
	}
	return a
}

// loadPrevious translates the nodes of problem.Previous, and drops the unknown and repeated ones.
// It leaves listedSorted unsorted.
func (a *assignment) loadPrevious(problem Problem) {
	listed := make([]int32, 0, len(problem.Previous))
	a.listOffsets = make([]int, len(problem.Order)+1)
	a.previousPrimaries = make([]int32, len(problem.Order))
	lastItems := slices.Repeat([]int{-1}, len(a.shares)) // by node: the last item that listed it
	for item, original := range problem.Order {
		a.previousPrimaries[item] = NoNode
		for i, node := range problem.Previous[problem.PreviousOffsets[original]:problem.PreviousOffsets[original+1]] {
			if node == NoNode || lastItems[node] == item {
				continue
			}
			lastItems[node] = item
			listed = append(listed, a.fromProblem[node])
			if i == 0 {
				a.previousPrimaries[item] = a.fromProblem[node]
			}
		}
		a.listOffsets[item+1] = len(listed)
	}
	a.listedInOrder, a.listedSorted = listed, slices.Clone(listed)
}

// getCopies returns the slots of item, sorted.
func (a *assignment) getCopies(item int32) []int32 {
	start := int(item) * a.replicas
	return a.copies[start : start+a.replicas]
}

// getListed returns the listed nodes of item, sorted.
func (a *assignment) getListed(item int32) []int32 {
	return a.listedSorted[a.listOffsets[item]:a.listOffsets[item+1]]
}

// getListedInOrder returns the listed nodes of item in the order of Problem.Previous.
func (a *assignment) getListedInOrder(item int32) []int32 {
	return a.listedInOrder[a.listOffsets[item]:a.listOffsets[item+1]]
}

func (a *assignment) hasCopy(item, node int32) bool { return containsNode(a.getCopies(item), node) }

// isNewCopy reports whether node, which has a copy of item, is not listed for it.
func (a *assignment) isNewCopy(item, node int32) bool {
	return a.isChanged[item] && !containsNode(a.getListed(item), node)
}

func (a *assignment) countCopies(item, zone int32) int {
	copies := a.getCopies(item)
	return countBelow(copies, a.zones[zone].end) - countBelow(copies, a.zones[zone].start)
}

// canEnterZone reports whether zone can take one more copy of item.
func (a *assignment) canEnterZone(item, zone int32) bool {
	return a.countCopies(item, zone) < a.zones[zone].maxCopies
}

// getMoveScope returns the zone within which the copy of item on from must stay, or
// anyZone if its zone can spare it.
func (a *assignment) getMoveScope(item, from int32) int32 {
	zone := a.nodeZones[from]
	if z := &a.zones[zone]; z.isFixed() || z.minCopies > 0 && a.countCopies(item, zone) == z.minCopies {
		return zone
	}
	return anyZone
}

// canMoveToZone reports whether a copy of item that is free to leave from can go to zone.
// from may be emptySlot.
func (a *assignment) canMoveToZone(item, from, zone int32) bool {
	return from != emptySlot && a.nodeZones[from] == zone || a.canEnterZone(item, zone)
}

// canMove reports whether the copy of item on from can move to the node to.
func (a *assignment) canMove(item, from, to int32) bool {
	zone := a.nodeZones[to]
	return !a.hasCopy(item, to) &&
		(zone == a.nodeZones[from] || a.getMoveScope(item, from) == anyZone && a.canEnterZone(item, zone))
}

// moveCopy replaces from, which may be emptySlot, with to in the replica set of item.
func (a *assignment) moveCopy(item, from, to int32) {
	copies := a.getCopies(item)
	source, destination := countBelow(copies, from), countBelow(copies, to)
	if destination > source {
		destination--
		copy(copies[source:destination], copies[source+1:])
	} else {
		copy(copies[destination+1:], copies[destination:source])
	}
	copies[destination] = to
	a.isChanged[item] = true
}

func (a *assignment) isIncomplete(item int32) bool {
	return a.copies[int(item+1)*a.replicas-1] == emptySlot
}

// addMissingCopies fills the empty slots of item. selectNode returns a node of zone that
// has no copy of item; for anyZone, it must be in a zone that canEnterZone accepts.
func (a *assignment) addMissingCopies(item int32, selectNode func(item, zone int32) int32) {
	if !a.isIncomplete(item) {
		return
	}
	for _, zone := range a.requiredZones {
		for range a.zones[zone].minCopies - a.countCopies(item, zone) {
			a.moveCopy(item, emptySlot, selectNode(item, zone))
		}
	}
	for a.isIncomplete(item) {
		a.moveCopy(item, emptySlot, selectNode(item, anyZone))
	}
}

// buildResult returns the result of ComputeAssignment.
func (a *assignment) buildResult(primaries []int32, order []uint32) []int32 {
	all := make([]int32, len(a.copies))
	for item := range int32(a.itemCount) {
		primary := primaries[item]
		result := all[int(order[item])*a.replicas:][:1]
		result[0] = a.toProblem[primary]
		if a.replicas == 1 {
			continue
		}
		for _, node := range a.getListedInOrder(item) {
			if node != primary && (!a.isChanged[item] || a.hasCopy(item, node)) {
				result = append(result, a.toProblem[node])
			}
		}
		if !a.isChanged[item] {
			continue
		}
		// New copies are shuffled, or the first zone would be second in most lists.
		firstNew := len(result)
		for _, node := range a.getCopies(item) {
			if node != primary && a.isNewCopy(item, node) {
				result = append(result, a.toProblem[node])
			}
		}
		added := result[firstNew:]
		a.random.Shuffle(len(added), func(i, j int) { added[i], added[j] = added[j], added[i] })
	}
	return all
}

// countBelow returns the number of elements of sorted that are less than node.
func countBelow(sorted []int32, node int32) (count int) {
	const maxScanLength = 8 // A scan has no branch to mispredict.
	if len(sorted) > maxScanLength {
		count, _ = slices.BinarySearch(sorted, node)
		return count
	}
	for _, other := range sorted {
		if other < node {
			count++
		}
	}
	return count
}

func containsNode(sorted []int32, node int32) bool {
	index := countBelow(sorted, node)
	return index < len(sorted) && sorted[index] == node
}
