package balance

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// selectModelReplicas is the model of a replicaSet. It lists the distinct owners from
// pointIndex on, sorts them by their rank within their zone, and returns the first
// c.Replicas of them in index order.
func selectModelReplicas(c Change, owners []uint32, pointIndex int) []uint32 {
	var order []uint32
	ranks, zoneCounts := map[uint32]int{}, map[uint32]int{}
	for _, node := range slices.Concat(owners[pointIndex:], owners[:pointIndex]) {
		if zone := c.Nodes[node].Zone; !slices.Contains(order, node) {
			order, ranks[node] = append(order, node), zoneCounts[zone]
			zoneCounts[zone]++
		}
	}
	slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(ranks[a], ranks[b]) })
	return slices.Sorted(slices.Values(order[:min(c.Replicas, len(order))]))
}

// makeRandomChange returns a ring of random points, on which node 0 leaves and the last node joins.
func makeRandomChange(rng *rand.Rand) Change {
	c := Change{Nodes: make([]Node, 4+rng.IntN(6)), VNodes: 10, Replicas: 1 + rng.IntN(5), MaxPoints: 1 << 25}
	zoneCount := 1 + rng.Uint32N(4)
	for node := range c.Nodes {
		zone := rng.Uint32N(zoneCount)
		c.Nodes[node] = Node{Weight: float64(min(node, 1) * (1 + rng.IntN(2))), Zone: zone, OldZone: zone}
	}
	for range c.VNodes * len(c.Nodes) {
		c.Positions, c.Owners = append(c.Positions, rng.Uint64()), append(c.Owners, uint32(rng.IntN(len(c.Nodes)-1)))
	}
	slices.Sort(c.Positions)
	return c
}

func requireStrictlyAscending(t *testing.T, positions []uint64) {
	t.Helper()
	require.True(t, slices.Equal(slices.Compact(slices.Sorted(slices.Values(positions))), positions), "%v", positions)
}

func TestBoundariesAreWhereReplicasChange(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		c := makeRandomChange(rng)
		var zones []uint32
		for _, n := range c.Nodes {
			zones = append(zones, n.Zone)
		}
		var expected []boundary
		for i, position := range c.Positions {
			below, above := selectModelReplicas(c, c.Owners, i), selectModelReplicas(c, c.Owners, i+1)
			if j := slices.IndexFunc(above, func(node uint32) bool { return !slices.Contains(below, node) }); j >= 0 {
				expected = append(expected, boundary{position: position, below: c.Owners[i], above: above[j], pointIndex: i})
			}
		}
		r := ring{pointList{c.Positions, c.Owners}, newReplicaSet(c.Replicas, zones)}
		actual, wrapReplicas := r.findBoundaries(nil, len(c.Nodes))
		require.True(t, slices.Equal(expected, actual))
		require.ElementsMatch(t, selectModelReplicas(c, c.Owners, 0), wrapReplicas)
	}
}

func TestIntervalSetFindsTheNearestIntervals(t *testing.T) {
	const unit = 1 << 60
	set := intervalSet{endpoints: []uint64{2 * unit, 4 * unit, 8 * unit, 12 * unit}}
	for _, c := range []struct {
		position, start, end uint64
		coveredBelow         float64
	}{{1, 2, 0, 0}, {3, 2, 4, 1}, {4, 8, 4, 2}, {8, 8, 12, 2}, {11, 8, 12, 5}} {
		assert.InDelta(t, c.coveredBelow/16, set.seek(c.position*unit), 1e-15)
		assert.Equal(t, []uint64{c.start * unit, c.end * unit}, []uint64{set.getStart(), set.getEnd()})
	}
	set.seek(13 * unit)
	assert.Equal(t, uint64(math.MaxUint64), set.getStart())
	assert.Equal(t, []bool{false, true, false}, []bool{set.contains(unit), set.contains(3 * unit), set.contains(5 * unit)})
}

// requireAccurateDeviations checks the incrementally updated deviations against measured ones.
func requireAccurateDeviations(t *testing.T, s *subring) {
	t.Helper()
	actual := slices.Clone(s.deviations)
	s.measureShares()
	for _, node := range s.members {
		require.InDelta(t, s.deviations[node], actual[node], 1e-9)
	}
}

func TestSlidesAndResizesKeepOrderAndAccurateTotals(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		for _, s := range newPlanner(makeRandomChange(rng)).splitRing() {
			s.tolerance = 0.01
			s.adjustPointCounts()
			s.measureMovement(s.measureShares())
			excess := s.sumExcess(0)

			s.slideUntilConverged(s.tolerance, math.Inf(1), requiredOnly, direct, indirect)
			recorded := s.movement
			s.applyBoundaries(s.boundaries)
			s.measureMovement(s.measureShares())
			require.LessOrEqual(t, s.movement, recorded+1e-9, "a slide moved more than it recorded")

			s.resizeArcs(8)
			s.applyBoundaries(s.boundaries)
			requireAccurateDeviations(t, &s)
			require.LessOrEqual(t, s.sumExcess(0), excess+1e-9)
			requireStrictlyAscending(t, s.positions)
		}
	}
}

func TestResizeKeepsShortArcsOpen(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	for range 200 {
		c := makeRandomChange(rng)
		c.Nodes[0].Weight = 1
		for i := 1; i < len(c.Positions); i += 2 {
			c.Positions[i] = c.Positions[i-1] + 1
		}
		for _, s := range newPlanner(c).splitRing() {
			s.tolerance = 0.01
			s.measureShares()
			for range 5 {
				s.resizeArcs(4)
			}
			s.applyBoundaries(s.boundaries)
			requireStrictlyAscending(t, s.positions)
		}
	}
}

func TestInsertionKeepsPositionsDistinct(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 8))
	for range 100 {
		c := makeRandomChange(rng)
		for i := range c.Positions {
			c.Positions[i] = c.Positions[i/20*20] + uint64(i%20) // clusters with no free hash
		}
		for _, s := range newPlanner(c).splitRing() {
			s.adjustPointCounts()
			requireStrictlyAscending(t, s.positions)
		}
	}
}

func TestEstimateEqualsTheEffectOfInsertion(t *testing.T) {
	rng, checkedCount := rand.New(rand.NewPCG(3, 3)), 0
	for range 200 {
		for _, s := range newPlanner(makeRandomChange(rng)).splitRing() {
			s.adjustPointCounts()
			s.measureShares()
			last, node, set := len(s.positions)-1, s.members[rng.IntN(len(s.members))], s.findWrapReplicas(len(s.nodes))
			if last < maxEstimateArcs || !slices.Contains(s.owners[last-maxEstimateArcs+1:], node) {
				continue // the estimate may be incomplete
			}
			var e insertionEstimate
			e.addRange(&s, e.addWholeArcs(&s, &set, node, last), s.positions[last], math.MaxUint64)
			for _, transfer := range e.transfers {
				s.transferShare(transfer.donor, node, transfer.amount)
			}
			s.appendPoint(math.MaxUint64, node)
			requireAccurateDeviations(t, &s)
			checkedCount++
		}
	}
	assert.Greater(t, checkedCount, 100)
}

func TestPlanFitsInMaxPointsAndKeepsItsInput(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 400 {
		c := makeRandomChange(rng)
		c.VNodes, c.MaxPoints = 5, rng.IntN(2)*rng.IntN(300)
		for _, n := range c.Nodes {
			c.MaxPoints += int(n.Weight) * c.VNodes
		}
		positions, owners := slices.Clone(c.Positions), slices.Clone(c.Owners)
		require.LessOrEqual(t, len(slices.Concat(Plan(c)...)), c.MaxPoints)
		require.Equal(t, positions, c.Positions)
		require.Equal(t, owners, c.Owners)
	}
}
