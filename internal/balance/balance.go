package balance

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hashring/hashring/internal/fairshare"
)

const (
	// maxTolerance is the tolerance at up to 150 vnodes. It does not widen at fewer, since
	// vnodes says nothing about precision when the weights are large.
	maxTolerance = 0.01
	// toleranceInPoints, divided by vnodes, is the tolerance at more than 150: the share of
	// one and a half points of a node of weight 1.
	toleranceInPoints = 1.5
)

// A Node is a member of the ring before the change, after it, or both.
type Node struct {
	Weight        float64 // after the change; 0 for a node that leaves
	Zone, OldZone uint32  // equal for a node that joins or leaves
}

// A Change is a ring and the membership to plan for. In the resulting ring, points at
// equal positions are ordered by their owners' indexes.
type Change struct {
	Nodes     []Node   // at least one has a weight
	Positions []uint64 // ascending; each is the last hash that its point owns
	Owners    []uint32 // by position: an index in Nodes
	VNodes    int
	Replicas  int
	MaxPoints int // at least the number of nodes that have a weight
}

// Plan returns the ascending positions of each node. It does not modify c.
func Plan(c Change) [][]uint64 {
	p := newPlanner(c)
	subrings := p.splitRing()
	for i := range subrings {
		subrings[i].balanceCopies()
	}
	points := mergeSubrings(subrings)
	if p.replicas > 1 { // at one replica, the primaries are the copies
		points = p.balancePrimaries(points)
	}

	positions := make([][]uint64, len(p.nodes))
	for node := range positions {
		positions[node] = make([]uint64, 0, p.nodes[node].pointCount)
	}
	for i, node := range points.owners {
		positions[node] = append(positions[node], points.positions[i])
	}
	return positions
}

// A nodeState is a Node during a plan. Shares are fractions of the hash space.
type nodeState struct {
	fairShare, oldShare, share float64
	pointCount                 int
	targetPoints               int // what the node gets if it joins; 0 if it leaves
	maxPoints                  int // points that move copies are added only up to this count
	zone                       uint32
}

// mustGain reports whether the node held less than its fair share before the change.
func (n *nodeState) mustGain() bool { return n.oldShare < n.fairShare }

// A planner is the state that all subrings share.
type planner struct {
	weights    []float64 // by node
	zones      []uint32  // by node
	replicas   int
	vnodes     int
	pointLimit int // Change.MaxPoints
	quota      fairshare.Quota
	tolerance  float64 // the largest acceptable deviation

	oldPoints pointList
	oldRanges []intervalSet // by node: the hashes that it held before the change

	nodes            []nodeState
	deviations       []float64 // by node: share/fairShare - 1; apart from nodes since every pass reads it
	enforceMaxPoints bool      // points above maxPoints are removed, to stay within pointLimit
	maxTotalPoints   int       // points that correct primaries are added only up to this size of the ring
	rng              *rand.Rand
	boundaryBuffer   []boundary
}

func newPlanner(c Change) *planner {
	nodeCount := len(c.Nodes)
	p := &planner{
		weights: make([]float64, nodeCount), zones: make([]uint32, nodeCount),
		vnodes: c.VNodes, pointLimit: c.MaxPoints,
		replicas: c.Replicas, tolerance: min(maxTolerance, toleranceInPoints/float64(c.VNodes)),
		nodes: make([]nodeState, nodeCount), deviations: make([]float64, nodeCount),
	}
	oldZones, memberCount := make([]uint32, nodeCount), 0
	for node, n := range c.Nodes {
		p.weights[node], p.zones[node], p.nodes[node].zone, oldZones[node] = n.Weight, n.Zone, n.Zone, n.OldZone
		if n.Weight > 0 {
			memberCount++
		}
	}
	if c.Replicas >= memberCount {
		// Every node holds every key, so only the primaries matter: the copies at one replica.
		p.replicas, p.tolerance = 1, nodePrimaryTolerance
	}
	p.quota = fairshare.NewQuota(p.weights, p.zones, p.replicas)

	// The seed depends on the ring, so that successive plans try different positions.
	var seed uint64
	oldWeights := make([]float64, nodeCount) // the quota depends only on which are positive
	for i, node := range c.Owners {
		p.nodes[node].pointCount++
		oldWeights[node] = 1
		seed += c.Positions[i]
	}
	p.rng = rand.New(rand.NewPCG(seed, 0))
	targetTotal := p.setPointTargets()
	p.boundaryBuffer = make([]boundary, max(targetTotal, len(c.Owners))*9/8) // an eighth more, for inserted points

	p.oldPoints = preserveTieOrder(pointList{c.Positions, c.Owners})
	if p.quota.SpareCopies() > 0 && hasClusters(p.oldPoints, oldZones) && fairshare.NewQuota(oldWeights, oldZones, p.replicas).SpareCopies() == 0 {
		// The order of the zones starts to affect the copies. If it were the same in every
		// cluster, a new zone could take copies only from the last.
		p.oldPoints = shuffleClusters(p.oldPoints, oldZones, p.rng)
	}
	old := ring{p.oldPoints, newReplicaSet(p.replicas, oldZones)}
	boundaries, wrapReplicas := old.findBoundaries(p.boundaryBuffer, nodeCount)
	p.oldRanges = newIntervalSets(boundaries, wrapReplicas, nodeCount)
	for node, share := range p.quota.ComputeShares() {
		p.nodes[node].fairShare, p.nodes[node].oldShare = share, p.oldRanges[node].seek(math.MaxUint64)
	}
	return p
}

// splitRing divides the old points into subrings. If every key has the same number of
// copies in each zone, each zone is one, which lets a point slide past those of other
// zones. Otherwise the whole ring is one.
func (p *planner) splitRing() []subring {
	subrings, subringOf := make([]subring, p.quota.ZoneCount()), p.zones
	for zone := range subrings {
		subrings[zone].emptySet = replicaSet{size: p.quota.MinCopies(zone)}
	}
	if p.quota.SpareCopies() > 0 {
		subrings, subringOf = subrings[:1], make([]uint32, len(p.nodes))
		subrings[0].emptySet = newReplicaSet(p.replicas, p.zones)
	}
	sizes := make([]int, len(subrings))
	for node, i := range subringOf {
		subrings[i].members = append(subrings[i].members, uint32(node))
		sizes[i] += p.nodes[node].pointCount
	}
	for i, size := range sizes {
		subrings[i].planner, subrings[i].pointList = p, newPointList(size)
	}
	for i, node := range p.oldPoints.owners {
		subrings[subringOf[node]].appendPoint(p.oldPoints.positions[i], node)
	}
	return slices.DeleteFunc(subrings, func(s subring) bool { return s.emptySet.size == 0 })
}

// mergeSubrings returns the points of all subrings, in the order of the resulting ring.
func mergeSubrings(subrings []subring) pointList {
	if len(subrings) == 1 {
		return subrings[0].pointList
	}
	half := len(subrings) / 2
	a, b := mergeSubrings(subrings[:half]), mergeSubrings(subrings[half:])
	merged := newPointList(len(a.owners) + len(b.owners))
	i, j := 0, 0
	for i < len(a.owners) && j < len(b.owners) {
		if x, y := a.positions[i], b.positions[j]; x < y || x == y && a.owners[i] < b.owners[j] {
			merged.appendPoint(x, a.owners[i])
			i++
		} else {
			merged.appendPoint(y, b.owners[j])
			j++
		}
	}
	merged.positions = append(append(merged.positions, a.positions[i:]...), b.positions[j:]...)
	merged.owners = append(append(merged.owners, a.owners[i:]...), b.owners[j:]...)
	return merged
}
