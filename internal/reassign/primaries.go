package reassign

import "slices"

// selectPrimaries returns a primary for each item of the complete assignment a. It is a
// listed node if the item has a copy on one. Where that allows, each node is the primary of
// the floor or the ceiling of expectedCopies[node] ÷ replicas items, and as few primaries as
// possible change. Otherwise it makes only the changes that bring a node up to its share.
func selectPrimaries(a *assignment, expectedCopies []float64) []int32 {
	expectedCounts := make([]float64, len(expectedCopies))
	for node, expected := range expectedCopies {
		expectedCounts[node] = expected / float64(a.replicas)
	}
	n := &primaryNetwork{assignment: a, primaries: selectCheapestPrimaries(a, expectedCounts)}
	solveFlow(n, countByNode(n.primaries, len(a.shares)), expectedCounts)
	return n.primaries
}

// selectCheapestPrimaries returns a primary of minimum cost for each item. Among equals it
// prefers nodes below their expected count, which leaves the solver little to do.
func selectCheapestPrimaries(a *assignment, expectedCounts []float64) []int32 {
	primaries := slices.Clone(a.previousPrimaries)
	demands := slices.Clone(expectedCounts)
	candidateCounts := make([]float64, len(demands)) // by node: its copies of undecided items
	var undecided []int32
	for item := range int32(a.itemCount) {
		if primary := primaries[item]; primary != NoNode && (!a.isChanged[item] || a.hasCopy(item, primary)) {
			demands[primary]--
			continue
		}
		undecided = append(undecided, item)
		for _, node := range a.getCopies(item) {
			candidateCounts[node]++
		}
	}

	for _, item := range undecided {
		// The first listed node that has a copy and a demand wins, as clients have
		// already failed over to it. Otherwise the node that can least afford to lose does.
		primary, maxPriority := int32(NoNode), 0.0
		considerNode := func(node int32) {
			if priority := demands[node] / candidateCounts[node]; primary == NoNode || priority > maxPriority {
				primary, maxPriority = node, priority
			}
		}
		for _, node := range a.getListedInOrder(item) {
			if maxPriority <= 0 && a.hasCopy(item, node) {
				considerNode(node)
			}
		}
		hasListedCopy := primary != NoNode
		for _, node := range a.getCopies(item) {
			if !hasListedCopy {
				considerNode(node)
			}
			candidateCounts[node]--
		}
		primaries[item] = primary
		demands[primary]--
	}
	return primaries
}

// A primaryNetwork is the network of the primaries. Each can move among its item's copies,
// but not from a listed node to a new copy. It costs 0 on the previous primary, and 1 elsewhere.
//
// If previous came from a ring or a round robin, a node shares items with a few neighbors
// only. Paths are then long and rounds are many, so a round must not visit every item: it
// visits the few that represent a node's moves, and refreshes only the nodes that changed.
type primaryNetwork struct {
	*assignment
	primaries []int32       // by item
	lists     []primaryList // by node; nil until the first round

	// By node, for refreshList: the lowest cost of a move to it, if its stamp is current.
	minCosts []int64
	stamps   []int
	stamp    int
}

// A primaryList is the items of which a node is the primary.
type primaryList struct {
	items []int32
	// The first representativeCount items have the cheapest move to each neighbor.
	representativeCount int
	next                int  // the items before it have been tried in this round
	isStale             bool // the node has gained or lost an item in this round
}

func (n *primaryNetwork) getMoveCost(item, from, to int32) int64 {
	switch n.previousPrimaries[item] {
	case from:
		return 1
	case to:
		return -1
	default:
		return 0
	}
}

func (n *primaryNetwork) isAllowed(item, from, to int32) bool {
	return !n.isNewCopy(item, to) || n.isNewCopy(item, from)
}

func (n *primaryNetwork) indexUnits() {
	if n.lists == nil {
		n.lists, n.minCosts, n.stamps = make([]primaryList, len(n.shares)), make([]int64, len(n.shares)), make([]int, len(n.shares))
		for node, count := range countByNode(n.primaries, len(n.shares)) {
			n.lists[node] = primaryList{items: make([]int32, 0, count), isStale: true}
		}
		for item, node := range n.primaries {
			n.lists[node].items = append(n.lists[node].items, int32(item))
		}
	}
	for node := range int32(len(n.lists)) {
		if n.lists[node].next = 0; n.lists[node].isStale {
			n.refreshList(node)
		}
	}
}

// refreshList drops the items that have left from, and moves the representatives to the front.
func (n *primaryNetwork) refreshList(from int32) {
	items := slices.DeleteFunc(n.lists[from].items, func(item int32) bool { return n.primaries[item] != from })
	n.stamp++
	count := 0
	for i, item := range items {
		isRepresentative := false
		for _, to := range n.getCopies(item) {
			cost := n.getMoveCost(item, from, to)
			if (n.stamps[to] != n.stamp || cost < n.minCosts[to]) && n.isAllowed(item, from, to) {
				n.stamps[to], n.minCosts[to], isRepresentative = n.stamp, cost, true
			}
		}
		if isRepresentative {
			items[count], items[i] = item, items[count]
			count++
		}
	}
	n.lists[from] = primaryList{items: items, representativeCount: count}
}

func (n *primaryNetwork) relaxMoves(s *solver, from int32) {
	for _, item := range n.lists[from].items[:n.lists[from].representativeCount] {
		for _, to := range n.getCopies(item) {
			if distance := s.addEdgeLength(from, n.getMoveCost(item, from, to)); distance < s.distances[to] && n.isAllowed(item, from, to) {
				s.lowerDistance(to, distance)
			}
		}
	}
}

func (n *primaryNetwork) indexDistances(*solver) {}

func (n *primaryNetwork) moveUnit(s *solver, from int32) bool {
	// The other items matter only once a representative may have left.
	for list := &n.lists[from]; list.next < list.representativeCount || list.isStale && list.next < len(list.items); {
		item := list.items[list.next]
		list.next++
		for _, to := range n.getCopies(item) {
			if s.isOnShortestPath(from, to, n.getMoveCost(item, from, to)) && n.isAllowed(item, from, to) && s.ensureCapacity(to) {
				n.primaries[item], n.lists[to].items = to, append(n.lists[to].items, item)
				list.isStale, n.lists[to].isStale = true, true
				return true
			}
		}
	}
	return false
}
