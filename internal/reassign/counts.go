package reassign

import (
	"math/rand/v2"
	"slices"
)

// balanceCounts completes a, and gives each node the floor or the ceiling of its expected
// count of copies, with as few new copies as possible.
func balanceCounts(a *assignment, expectedCounts []float64) {
	if slices.Contains(a.copies, emptySlot) {
		addSampledCopies(a, expectedCounts)
	}
	solveFlow(&copyNetwork{assignment: a}, countByNode(a.copies, len(a.shares)), expectedCounts)
}

// addSampledCopies adds the missing copies on random nodes that are below their expected
// count. Any node would be correct, but these leave the solver little to do.
func addSampledCopies(a *assignment, expectedCounts []float64) {
	nodeDemands := slices.Clone(expectedCounts)
	spareDemands := make([]float64, len(a.zones)) // by zone: copies beyond the required ones
	for node, count := range countByNode(a.copies, len(a.shares)) {
		nodeDemands[node] -= float64(count)
		spareDemands[a.nodeZones[node]] += nodeDemands[node]
	}
	for item := range int32(a.itemCount) {
		if a.spareCopies > 0 && a.isIncomplete(item) {
			for _, zone := range a.requiredZones {
				spareDemands[zone] -= float64(max(a.zones[zone].minCopies-a.countCopies(item, zone), 0))
			}
		}
	}

	var zoneSampler sampler
	if a.spareCopies > 0 {
		zoneSampler = newSampler(spareDemands, 0, int32(len(a.zones)), a.random)
	}
	nodeSamplers := make([]sampler, len(a.zones))
	for zone, z := range a.zones {
		nodeSamplers[zone] = newSampler(nodeDemands, z.start, z.end, a.random)
	}
	selectNode := func(item, zone int32) int32 {
		if zone == anyZone {
			zone = zoneSampler.sample(a.random, func(zone int32) bool { return a.canEnterZone(item, zone) })
		}
		return nodeSamplers[zone].sample(a.random, func(node int32) bool { return !a.hasCopy(item, node) })
	}
	for item := range int32(a.itemCount) {
		a.addMissingCopies(item, selectNode)
	}
}

// A copyNetwork is the network of the copies. A copy costs 0 on a listed node and 1 on any
// other.
//
// A copy has few moves to listed nodes, and those are enumerated. It can also move to
// nearly every unlisted node, so those moves are handled for whole zones: by a
// distanceBound while distances are computed, and by an index of the nodes at each distance
// afterwards.
type copyNetwork struct {
	*assignment
	units buckets // by getBucket

	// The listed nodes of item i that had no copy of it at the start of the round are at
	// unusedOffsets[i] up to unusedOffsets[i+1].
	unusedOffsets []int
	unusedListed  []int32

	clusterBound distanceBound   // over the zones
	zoneBounds   []distanceBound // by zone, over its nodes

	// The nodes at each distance in each zone, or for anyZone, the zones that have some.
	destinations map[int64]*[]int32
}

// makeDestinationKey packs a reachable distance and a zone, which may be anyZone.
func makeDestinationKey(distance int64, zone int32) int64 { return distance<<21 + int64(zone) }

// The kinds of copies, in the order in which a node gives them up.
const (
	newKind = iota
	listedKind
	previousPrimaryKind
	kindCount
)

var kindCosts = [kindCount]int64{newKind: 1}

// getBucket returns the key of the copy of item on node.
func (n *copyNetwork) getBucket(item, node int32) int32 {
	kind := int32(listedKind)
	if n.previousPrimaries[item] == node {
		kind = previousPrimaryKind
	}
	if n.isNewCopy(item, node) {
		kind = newKind
	}
	return kindCount*node + kind
}

func (n *copyNetwork) getUnusedListed(item int32) []int32 {
	if len(n.unusedListed) == 0 || !n.isChanged[item] {
		return nil
	}
	return n.unusedListed[n.unusedOffsets[item]:n.unusedOffsets[item+1]]
}

func (n *copyNetwork) indexUnusedListed() {
	n.unusedListed = n.unusedListed[:0]
	if !slices.Contains(n.isChanged, true) {
		return
	}
	n.unusedOffsets = append(slices.Grow(n.unusedOffsets[:0], n.itemCount+1), 0)
	for item := range int32(n.itemCount) {
		if n.isChanged[item] {
			for _, node := range n.getListed(item) {
				if !n.hasCopy(item, node) {
					n.unusedListed = append(n.unusedListed, node)
				}
			}
		}
		n.unusedOffsets = append(n.unusedOffsets, len(n.unusedListed))
	}
}

func (n *copyNetwork) indexUnits() {
	n.indexUnusedListed()
	capacities := make([]int32, kindCount*len(n.shares))
	for item := range int32(n.itemCount) {
		for _, node := range n.getCopies(item) {
			capacities[n.getBucket(item, node)]++
		}
	}
	n.units.reset(capacities)
	for item := range int32(n.itemCount) {
		for _, node := range n.getCopies(item) {
			n.units.addItem(n.getBucket(item, node), item)
		}
	}

	n.clusterBound = newDistanceBound(0, int32(len(n.zones)))
	n.zoneBounds = n.zoneBounds[:0]
	for _, z := range n.zones {
		n.zoneBounds = append(n.zoneBounds, newDistanceBound(z.start, z.end))
	}
}

func (n *copyNetwork) relaxMoves(s *solver, from int32) {
	bound := &n.clusterBound
	if zone := n.nodeZones[from]; n.zones[zone].isFixed() {
		bound = &n.zoneBounds[zone]
	}
	for kind, cost := range kindCosts {
		listedDistance, unlistedDistance := s.addEdgeLength(from, -cost), s.addEdgeLength(from, 1-cost)
		for _, item := range n.units.getItems(kindCount*from + int32(kind)) {
			for _, to := range n.getUnusedListed(item) {
				if listedDistance < s.distances[to] && n.canMove(item, from, to) {
					s.lowerDistance(to, listedDistance)
				}
			}
			if unlistedDistance < bound.maxDistance {
				n.relaxUnlistedMoves(s, item, from, unlistedDistance)
			}
		}
	}
}

// relaxUnlistedMoves lowers to distance every node to which the copy of item on from can move.
func (n *copyNetwork) relaxUnlistedMoves(s *solver, item, from int32, distance int64) {
	relaxZone := func(zone int32) {
		n.zoneBounds[zone].lowerMembers(distance, func(node int32) int64 {
			if distance < s.distances[node] && !n.hasCopy(item, node) {
				s.lowerDistance(node, distance)
			}
			return s.distances[node]
		})
	}
	if scope := n.getMoveScope(item, from); scope != anyZone {
		relaxZone(scope)
		return
	}
	n.clusterBound.lowerMembers(distance, func(zone int32) int64 {
		if n.canMoveToZone(item, from, zone) {
			relaxZone(zone)
		}
		return n.zoneBounds[zone].maxDistance
	})
}

func (n *copyNetwork) indexDistances(s *solver) {
	n.destinations = map[int64]*[]int32{}
	addMember := func(key int64, member int32) (isFirst bool) {
		members := n.destinations[key]
		if members == nil {
			members = new([]int32)
			n.destinations[key] = members
		}
		*members = append(*members, member)
		return len(*members) == 1
	}
	for node, zone := range n.nodeZones {
		if distance := s.distances[node]; distance != unreachable && s.mayEnsureCapacity(int32(node)) &&
			addMember(makeDestinationKey(distance, zone), int32(node)) {
			addMember(makeDestinationKey(distance, anyZone), zone)
		}
	}
}

func (n *copyNetwork) moveUnit(s *solver, from int32) bool {
	for kind, cost := range kindCosts {
		bucket, unlistedDistance := kindCount*from+int32(kind), s.addEdgeLength(from, 1-cost)
		hasDestinations := n.destinations[makeDestinationKey(unlistedDistance, anyZone)] != nil
		for !n.units.isEmpty(bucket) {
			item := n.units.popRandomItem(bucket, n.random)
			if n.moveToListed(s, item, from, -cost) || hasDestinations && n.moveToUnlisted(s, item, from, unlistedDistance) {
				return true
			}
		}
	}
	return false
}

func (n *copyNetwork) moveToListed(s *solver, item, from int32, cost int64) bool {
	for _, to := range n.getUnusedListed(item) {
		if s.isOnShortestPath(from, to, cost) && n.canMove(item, from, to) && s.ensureCapacity(to) {
			n.moveCopy(item, from, to)
			return true
		}
	}
	return false
}

func (n *copyNetwork) moveToUnlisted(s *solver, item, from int32, distance int64) bool {
	tryZone := func(zone int32) (hasMoved, isExhausted bool) {
		if !n.canMoveToZone(item, from, zone) {
			return false, false
		}
		return tryMembers(n.destinations[makeDestinationKey(distance, zone)], n.random, func(to int32) (bool, bool) {
			if n.hasCopy(item, to) {
				return false, false
			}
			if !s.ensureCapacity(to) {
				return false, true
			}
			n.moveCopy(item, from, to)
			return true, false
		})
	}
	var hasMoved bool
	if scope := n.getMoveScope(item, from); scope != anyZone {
		hasMoved, _ = tryZone(scope)
	} else {
		hasMoved, _ = tryMembers(n.destinations[makeDestinationKey(distance, anyZone)], n.random, tryZone)
	}
	return hasMoved
}

// tryMembers calls tryMove for members, which may be nil, in random order until one call has
// moved a copy. It removes the members that are exhausted, and is exhausted if none is left.
func tryMembers(members *[]int32, random *rand.Rand, tryMove func(member int32) (hasMoved, isExhausted bool)) (hasMoved, isExhausted bool) {
	if members == nil {
		return false, true
	}
	for triedCount := 0; triedCount < len(*members); {
		untried := (*members)[triedCount:]
		index := random.IntN(len(untried))
		untried[0], untried[index] = untried[index], untried[0]
		switch hasMoved, isExhausted := tryMove(untried[0]); {
		case hasMoved:
			return true, false
		case isExhausted:
			removeElement(members, triedCount)
		default:
			triedCount++
		}
	}
	return false, len(*members) == 0
}

// A distanceBound lowers the distances of nearly all members of a range, many times,
// without visiting them all each time. The members are nodes or zones. After a scan, only
// the few that the item ruled out are above the new distance, and later calls with no lower
// distance visit only those.
type distanceBound struct {
	start, end   int32
	scanDistance int64   // the lowest distance for which all members were visited
	exceptions   []int32 // the members that may be above scanDistance
	maxDistance  int64   // no member is above it
}

func newDistanceBound(start, end int32) distanceBound {
	return distanceBound{start: start, end: end, scanDistance: unreachable, maxDistance: unreachable}
}

// lowerMembers calls lowerMember for each member that may be above distance. lowerMember
// returns the member's distance afterwards.
func (b *distanceBound) lowerMembers(distance int64, lowerMember func(member int32) int64) {
	if distance >= b.maxDistance {
		return
	}
	if distance < b.scanDistance {
		b.scanDistance, b.exceptions = distance, b.exceptions[:0]
		for member := b.start; member < b.end; member++ {
			b.exceptions = append(b.exceptions, member)
		}
	}
	b.maxDistance = b.scanDistance
	b.exceptions = slices.DeleteFunc(b.exceptions, func(member int32) bool {
		lowered := lowerMember(member)
		b.maxDistance = max(b.maxDistance, lowered)
		return lowered <= b.scanDistance
	})
}
