package reassign

import (
	"cmp"
	"math"
	"slices"
)

// unreachable is the distance of a vertex that no path reaches.
const unreachable = math.MaxInt64

// A network is a set of units, each on one node, with the moves that they can make. The
// units are the copies or the primaries. A move costs the unit's cost on the new node minus
// its cost on the old one, which may be negative.
type network interface {
	// indexUnits starts a round: it lists the units of each node.
	indexUnits()
	// relaxMoves calls s.relaxEdge for the moves out of from. It may omit those that
	// cannot lower a distance.
	relaxMoves(s *solver, from int32)
	// indexDistances is called once the distances of the round are final.
	indexDistances(s *solver)
	// moveUnit makes one move out of from that is on a shortest path and for whose
	// destination s.ensureCapacity succeeds. It reports whether there was one, and tries each
	// unit only once in a round.
	moveUnit(s *solver, from int32) bool
}

// A solver moves the units of a network at minimum cost, until each node has the floor or
// the ceiling of its expected count.
//
// Each node has a target, which is one of those two, and an excess: its count minus its
// target. The vertices are the nodes and a pool. The edge from a node to the pool raises
// the node's target, and the reverse edge lowers it, both at no cost. The pool's excess is
// the sum of the targets minus the number of units.
//
// The method is successive shortest paths. Every unit starts on one of its cheapest nodes,
// so no cycle of moves has a negative cost, and moves along shortest paths create none. So
// the cost is minimal when no excess is left. A round computes the distances from the
// vertices with an excess, and then sends units along shortest paths to vertices with a
// deficit, until all such paths are blocked (Dinic). Edges can be negative, so Dijkstra's
// algorithm takes the distances of the previous round as potentials (Johnson).
//
// The length of an edge is its cost × costScale + 1. So of the cheapest paths the one with
// the fewest edges is shortest, and the shortest paths form an acyclic graph. A path with
// two moves of one item is valid, too: if one move ruled out the other, the first source
// could move to the second destination, which would be a shorter path.
type solver struct {
	network              network
	minCounts, maxCounts []int32 // by node
	targets              []int32 // by node
	pool                 int32   // the last vertex
	costScale            int64   // more than the edges of any cycle

	// By vertex.
	excesses   []int32
	distances  []int64
	potentials []int64
	isBlocked  []bool // no path to a deficit is left in this round

	queue     priorityQueue[int64] // of vertices, by distance minus potential
	poolEdges []int32              // the nodes that the pool has yet to try in this round
}

// solveFlow balances n, which has counts[node] units on each node. If that is impossible, it
// stops when no excess can reach a deficit.
func solveFlow(n network, counts []int32, expectedCounts []float64) {
	s := &solver{
		network:    n,
		minCounts:  make([]int32, len(counts)),
		maxCounts:  make([]int32, len(counts)),
		targets:    make([]int32, len(counts)),
		pool:       int32(len(counts)),
		costScale:  int64(len(counts)) + 2,
		excesses:   make([]int32, len(counts)+1),
		distances:  make([]int64, len(counts)+1),
		potentials: make([]int64, len(counts)+1),
		isBlocked:  make([]bool, len(counts)+1),
	}
	for node, count := range counts {
		s.minCounts[node], s.maxCounts[node] = computeBounds(expectedCounts[node])
		s.targets[node] = min(max(count, s.minCounts[node]), s.maxCounts[node])
		s.excesses[node] = count - s.targets[node]
		s.excesses[s.pool] -= s.excesses[node]
	}
	for slices.Max(s.excesses) > 0 {
		s.computeDistances()
		hasRaised := s.raiseNearestTargets()
		s.blockDeadEnds()
		n.indexDistances(s)
		if !s.sendExcesses() && !hasRaised {
			return
		}
	}
}

// computeBounds returns the floor and the ceiling of expected. A value that differs from
// an integer by no more than a rounding error counts as that integer.
func computeBounds(expected float64) (floor, ceiling int32) {
	const relativeError = 1e-11
	return int32(expected * (1 + relativeError)), int32(math.Ceil(expected * (1 - relativeError)))
}

// computeDistances starts a round.
func (s *solver) computeDistances() {
	s.network.indexUnits()
	copy(s.potentials, s.distances)
	for vertex, excess := range s.excesses {
		s.distances[vertex] = unreachable
		if excess > 0 {
			s.lowerDistance(int32(vertex), 0)
		}
	}
	s.poolEdges = s.poolEdges[:0]
	for node, target := range s.targets {
		if target > s.minCounts[node] {
			s.poolEdges = append(s.poolEdges, int32(node))
		}
	}

	for len(s.queue) > 0 {
		switch key, from := s.queue.popEntry(); {
		case key != s.distances[from]-s.potentials[from]: // superseded by a later entry
		case from == s.pool:
			for _, node := range s.poolEdges {
				s.relaxEdge(from, node, 0)
			}
		default:
			if s.targets[from] < s.maxCounts[from] {
				s.relaxEdge(from, s.pool, 0)
			}
			s.network.relaxMoves(s, from)
		}
	}
}

// raiseNearestTargets hands a deficit of the pool to the nearest nodes that can take it, and
// reports whether there were any. Otherwise a round would reach the pool through the nodes
// at one distance only, and long paths would need a round for each distance.
func (s *solver) raiseNearestTargets() (hasRaised bool) {
	deficit := int(-s.excesses[s.pool])
	if deficit <= 1 {
		return false
	}
	var candidates []int32
	for node, target := range s.targets {
		if target < s.maxCounts[node] && s.distances[node] != unreachable {
			candidates = append(candidates, int32(node))
		}
	}
	if len(candidates) == 0 {
		return false
	}
	slices.SortFunc(candidates, func(a, b int32) int { return cmp.Compare(s.distances[a], s.distances[b]) })
	// The nodes that tie with the last one still reach the pool by their edges.
	last := candidates[min(deficit, len(candidates))-1]
	s.distances[s.pool] = s.addEdgeLength(last, 0)
	for _, node := range candidates {
		if s.distances[node] < s.distances[last] {
			s.targets[node]++
			s.excesses[node]--
			s.excesses[s.pool]++
			hasRaised = true
		}
	}
	return hasRaised
}

// addEdgeLength returns the distance of from plus the length of an edge of this cost.
func (s *solver) addEdgeLength(from int32, cost int64) int64 {
	return s.distances[from] + cost*s.costScale + 1
}

func (s *solver) relaxEdge(from, to int32, cost int64) {
	s.lowerDistance(to, s.addEdgeLength(from, cost))
}

func (s *solver) lowerDistance(vertex int32, distance int64) {
	if distance < s.distances[vertex] {
		s.distances[vertex] = distance
		s.queue.pushEntry(distance-s.potentials[vertex], vertex)
	}
}

// blockDeadEnds blocks the vertices whose shortest paths have at least as many edges as those
// of every deficit, and unblocks the others.
func (s *solver) blockDeadEnds() {
	countEdges := func(vertex int) int64 { return (s.distances[vertex]%s.costScale + s.costScale) % s.costScale }
	var maxEdges int64
	for vertex, excess := range s.excesses {
		if excess < 0 && s.distances[vertex] != unreachable {
			maxEdges = max(maxEdges, countEdges(vertex))
		}
	}
	for vertex := range s.isBlocked {
		s.isBlocked[vertex] = countEdges(vertex) >= maxEdges
	}
}

// sendExcesses ends a round, and reports whether it sent a unit.
func (s *solver) sendExcesses() (hasSent bool) {
	for vertex := range int32(len(s.excesses)) {
		for s.excesses[vertex] > 0 && s.sendUnit(vertex) {
			s.excesses[vertex]--
			hasSent = true
		}
	}
	return hasSent
}

func (s *solver) isOnShortestPath(from, to int32, cost int64) bool {
	return s.distances[to] == s.addEdgeLength(from, cost)
}

// mayEnsureCapacity returns false only if ensureCapacity would.
func (s *solver) mayEnsureCapacity(to int32) bool { return s.excesses[to] < 0 || !s.isBlocked[to] }

// ensureCapacity reports whether the vertex to has a deficit, or could pass a unit on to one. If
// so, the caller must move a unit there.
func (s *solver) ensureCapacity(to int32) bool {
	if s.excesses[to] < 0 {
		s.excesses[to]++
		return true
	}
	return s.sendUnit(to)
}

// sendUnit sends one unit from a vertex to a deficit, and reports whether it could.
func (s *solver) sendUnit(from int32) bool {
	switch {
	case s.isBlocked[from]:
		return false
	case from == s.pool:
		for len(s.poolEdges) > 0 {
			node := s.poolEdges[len(s.poolEdges)-1]
			s.poolEdges = s.poolEdges[:len(s.poolEdges)-1]
			if s.isOnShortestPath(from, node, 0) && s.ensureCapacity(node) {
				s.targets[node]--
				return true
			}
		}
	case s.targets[from] < s.maxCounts[from] && s.isOnShortestPath(from, s.pool, 0) && s.ensureCapacity(s.pool):
		s.targets[from]++
		return true
	case s.network.moveUnit(s, from):
		return true
	}
	s.isBlocked[from] = true
	return false
}
