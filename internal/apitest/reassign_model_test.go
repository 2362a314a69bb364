package apitest_test

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fairshare"
	"github.com/hashring/hashring/internal/fixture"
)

// An itemAssignment maps an item's ID to node IDs, the primary first.
type itemAssignment = map[string][]string

// A reassignCall is the input of one ReassignItems call. Its methods are the slow model.
type reassignCall struct {
	nodes    []Node // the active ones
	items    []hashring.Item
	replicas int
	previous itemAssignment
}

func (c reassignCall) getCopyCount() int { return min(c.replicas, len(c.nodes)) }

// runOn calls ReassignItems on picker, whose active nodes must be c.nodes.
func (c reassignCall) runOn(t testing.TB, picker Picker) itemAssignment {
	t.Helper()
	result, err := hashring.ReassignItems(picker, c.items, c.replicas, c.previous)
	if c.replicas > len(c.nodes) {
		require.ErrorIs(t, err, hashring.ErrTooFewNodes)
	} else {
		require.NoError(t, err)
	}
	return result
}

func (c reassignCall) run(t testing.TB) itemAssignment {
	t.Helper()
	return c.runOn(t, fixture.RendezvousAlgorithm.Build(t, c.nodes))
}

// computeQuota returns the zone quota, and the zone index of each node.
func (c reassignCall) computeQuota() (fairshare.Quota, []uint32) {
	weights, zones, zoneIndexes := make([]float64, len(c.nodes)), make([]uint32, len(c.nodes)), map[string]uint32{}
	for i, node := range c.nodes {
		if _, isKnown := zoneIndexes[node.Zone]; !isKnown {
			zoneIndexes[node.Zone] = uint32(len(zoneIndexes))
		}
		weights[i], zones[i] = fixture.GetWeight(node), zoneIndexes[node.Zone]
	}
	return fairshare.NewQuota(weights, zones, c.replicas), zones
}

// computeFairCopies returns the fair share of each node, as a number of copies.
func (c reassignCall) computeFairCopies() map[string]float64 {
	quota, _ := c.computeQuota()
	fairCopies := map[string]float64{}
	for i, share := range quota.ComputeShares() {
		fairCopies[c.nodes[i].ID] = share * float64(len(c.items))
	}
	return fairCopies
}

// computeSizes returns the effective size of each item, and whether all are equal.
func (c reassignCall) computeSizes() (sizes map[string]float64, areEqual bool) {
	var positive []float64
	for _, item := range c.items {
		if item.Size > 0 {
			positive = append(positive, item.Size)
		}
	}
	var mean float64
	for _, size := range positive {
		mean += size / float64(len(positive))
	}
	sizes = map[string]float64{}
	for _, item := range c.items {
		sizes[item.ID] = cmp.Or(item.Size, mean, 1)
	}
	return sizes, len(slices.Compact(positive)) <= 1
}

// newZoneCheck returns a function that reports whether a list has the right number of distinct
// active nodes, and no zone has two more of them than a zone with an unused node.
func (c reassignCall) newZoneCheck() func(nodeIDs []string) bool {
	nodeZones, zoneSizes := map[string]string{}, map[string]int{}
	for _, node := range c.nodes {
		nodeZones[node.ID] = node.Zone
		zoneSizes[node.Zone]++
	}
	return func(nodeIDs []string) bool {
		zoneCopies, isUsed, maxCopies := map[string]int{}, map[string]bool{}, 0
		for _, id := range nodeIDs {
			zone, isActive := nodeZones[id]
			if !isActive || isUsed[id] {
				return false
			}
			isUsed[id] = true
			zoneCopies[zone]++
			maxCopies = max(maxCopies, zoneCopies[zone])
		}
		for zone, size := range zoneSizes {
			if zoneCopies[zone] < size && zoneCopies[zone]+2 <= maxCopies {
				return false
			}
		}
		return len(nodeIDs) == c.getCopyCount()
	}
}

// roundBothWays returns the floor and the ceiling of a value that has a rounding error.
func roundBothWays(value float64) (floor, ceiling int) {
	return int(math.Floor(value * (1 + 1e-11))), int(math.Ceil(value * (1 - 1e-11)))
}

// findUnevenNode returns a node whose count is not its expected count rounded, or "".
func findUnevenNode(counts map[string]int, expectedCounts map[string]float64) string {
	for id, expected := range expectedCounts {
		if floor, ceiling := roundBothWays(expected); counts[id] < floor || counts[id] > ceiling {
			return id
		}
	}
	return ""
}

func countCopiesAndPrimaries(result itemAssignment) (copies, primaries map[string]int) {
	copies, primaries = map[string]int{}, map[string]int{}
	for _, nodeIDs := range result {
		primaries[nodeIDs[0]]++
		for _, id := range nodeIDs {
			copies[id]++
		}
	}
	return copies, primaries
}

func countReassignChanges(previous, result itemAssignment) (movedCopies, changedPrimaries int) {
	for item, nodeIDs := range result {
		movedCopies += len(fixture.SubtractIDs(nodeIDs, previous[item]))
		if len(previous[item]) == 0 || previous[item][0] != nodeIDs[0] {
			changedPrimaries++
		}
	}
	return movedCopies, changedPrimaries
}

func (c reassignCall) sumSizesByNode(result itemAssignment) map[string]float64 {
	sizes, _ := c.computeSizes()
	totals := map[string]float64{}
	for _, item := range c.items {
		for _, id := range result[item.ID] {
			totals[id] += sizes[item.ID]
		}
	}
	return totals
}

// computeWorstMoveRatio tries every single move, and returns the highest ratio of the donor's
// load before to the receiver's load after.
func (c reassignCall) computeWorstMoveRatio(result itemAssignment) (worst float64) {
	sizes, _ := c.computeSizes()
	totals, fairCopies, isValid := c.sumSizesByNode(result), c.computeFairCopies(), c.newZoneCheck()
	for item, nodeIDs := range result {
		for i, from := range nodeIDs {
			for _, to := range c.nodes {
				ratio := totals[from] / (totals[to.ID] + sizes[item]) * fairCopies[to.ID] / fairCopies[from]
				if ratio > worst && to.ID != from && isValid(slices.Replace(slices.Clone(nodeIDs), i, i+1, to.ID)) {
					worst = ratio
				}
			}
		}
	}
	return worst
}

// computeExpectedPrimaries returns the number of primaries that each node should have in result.
func (c reassignCall) computeExpectedPrimaries(result itemAssignment) map[string]float64 {
	copies, _ := countCopiesAndPrimaries(result)
	_, areEqual := c.computeSizes()
	expectedCounts := c.computeFairCopies()
	for id := range expectedCounts {
		if !areEqual {
			expectedCounts[id] = float64(copies[id])
		}
		expectedCounts[id] /= float64(c.getCopyCount())
	}
	return expectedCounts
}

// listPrimaryCandidates returns the nodes of item in result that previous lists, or else all.
func (c reassignCall) listPrimaryCandidates(result itemAssignment, item string) []string {
	if kept := fixture.SubtractIDs(result[item], fixture.SubtractIDs(result[item], c.previous[item])); len(kept) > 0 {
		return kept
	}
	return result[item]
}

// computeMinMovedCopies solves the whole item × node graph, for equal sizes.
func (c reassignCall) computeMinMovedCopies() (movedCopies int, isFeasible bool) {
	quota, zones := c.computeQuota()
	graph := newFlowModel()
	nodeVertices := graph.addNodeVertices(c.computeFairCopies())
	for _, item := range c.items {
		itemVertex := graph.addVertex()
		graph.addBoundedEdge(flowSource, itemVertex, c.getCopyCount(), c.getCopyCount())
		for zone := range quota.ZoneCount() {
			zoneVertex := graph.addVertex()
			graph.addBoundedEdge(itemVertex, zoneVertex, quota.MinCopies(zone), quota.MaxCopies(zone))
			for i, node := range c.nodes {
				if int(zones[i]) == zone {
					graph.addUnitEdge(zoneVertex, nodeVertices[node.ID], slices.Contains(c.previous[item.ID], node.ID))
				}
			}
		}
	}
	return graph.computeMinCost()
}

// computeMinChangedPrimaries solves for even primaries on the copies of result.
func (c reassignCall) computeMinChangedPrimaries(result itemAssignment) (changedPrimaries int, isFeasible bool) {
	graph := newFlowModel()
	nodeVertices := graph.addNodeVertices(c.computeExpectedPrimaries(result))
	for _, item := range c.items {
		itemVertex := graph.addVertex()
		graph.addBoundedEdge(flowSource, itemVertex, 1, 1)
		for _, id := range c.listPrimaryCandidates(result, item.ID) {
			graph.addUnitEdge(itemVertex, nodeVertices[id], slices.Index(c.previous[item.ID], id) == 0)
		}
	}
	return graph.computeMinCost()
}

// requireValid checks the rules that need no search: valid replica sets, listed primaries and,
// for equal sizes, even copies.
func (c reassignCall) requireValid(t testing.TB, result itemAssignment) {
	t.Helper()
	require.Len(t, result, len(c.items))
	isValid := c.newZoneCheck()
	for _, item := range c.items {
		if nodeIDs := result[item.ID]; !isValid(nodeIDs) || !slices.Contains(c.listPrimaryCandidates(result, item.ID), nodeIDs[0]) {
			require.Failf(t, "invalid replica set or primary", "item %s: %v after %v", item.ID, nodeIDs, c.previous[item.ID])
		}
	}
	if _, areEqual := c.computeSizes(); areEqual {
		copies, _ := countCopiesAndPrimaries(result)
		require.Empty(t, findUnevenNode(copies, c.computeFairCopies()), "node with uneven copies")
	}
}

// requireOptimal checks every rule that applies to a single call.
func (c reassignCall) requireOptimal(t testing.TB, result itemAssignment) {
	t.Helper()
	c.requireValid(t, result)
	movedCopies, changedPrimaries := countReassignChanges(c.previous, result)
	if _, areEqual := c.computeSizes(); areEqual {
		expected, isFeasible := c.computeMinMovedCopies()
		require.True(t, isFeasible)
		require.Equal(t, expected, movedCopies, "moved copies")
	} else {
		require.LessOrEqual(t, c.computeWorstMoveRatio(result), 1.1+1e-9)
		if len(c.previous) == 0 {
			require.LessOrEqual(t, c.computeWorstMoveRatio(result), 1.1*0.97/1.03, "a margin for sizes to change by 3%")
		}
		if relevant := c.filterPrevious(); relevant != nil && c.computeWorstMoveRatio(relevant) <= 1.1 {
			require.Zero(t, movedCopies, "previous met the rules")
		}
	}
	if expected, isFeasible := c.computeMinChangedPrimaries(result); isFeasible {
		_, primaries := countCopiesAndPrimaries(result)
		require.Empty(t, findUnevenNode(primaries, c.computeExpectedPrimaries(result)), "node with uneven primaries")
		require.Equal(t, expected, changedPrimaries, "changed primaries")
	}
}

// filterPrevious returns the lists of c.previous for c.items, or nil if one is not a valid replica set.
func (c reassignCall) filterPrevious() itemAssignment {
	relevant, isValid := itemAssignment{}, c.newZoneCheck()
	for _, item := range c.items {
		if relevant[item.ID] = c.previous[item.ID]; !isValid(relevant[item.ID]) {
			return nil
		}
	}
	return relevant
}

// requireConverges passes result back, and returns the outcome. That call must move no copy
// and even the primaries, and the next must change nothing.
func (c reassignCall) requireConverges(t testing.TB, result itemAssignment) itemAssignment {
	t.Helper()
	c.previous = result
	second := c.run(t)
	movedCopies, _ := countReassignChanges(result, second)
	require.Zero(t, movedCopies, "copies moved when the result was passed back")
	_, primaries := countCopiesAndPrimaries(second)
	require.Empty(t, findUnevenNode(primaries, c.computeExpectedPrimaries(second)), "node with uneven primaries")
	c.previous = second
	require.True(t, maps.EqualFunc(second, c.run(t), slices.Equal), "a result with even primaries changed")
	return second
}

const (
	flowSource, flowSink = 0, 1
	// A unit of a lower bound earns this reward, which is more than the cost of any flow.
	lowerBoundReward = 1 << 16
)

// A flowModel is a textbook minimum-cost flow: one Bellman-Ford search for each unit.
type flowModel struct {
	vertexCount     int
	edges           []flowEdge // edges[i^1] is the reverse of edges[i]
	lowerBoundTotal int
}

type flowEdge struct{ from, to, capacity, cost int }

func newFlowModel() *flowModel { return &flowModel{vertexCount: 2} }

func (m *flowModel) addVertex() int {
	m.vertexCount++
	return m.vertexCount - 1
}

func (m *flowModel) addEdge(from, to, capacity, cost int) {
	m.edges = append(m.edges, flowEdge{from, to, capacity, cost}, flowEdge{to, from, 0, -cost})
}

func (m *flowModel) addUnitEdge(from, to int, isFree bool) {
	if isFree {
		m.addEdge(from, to, 1, 0)
	} else {
		m.addEdge(from, to, 1, 1)
	}
}

func (m *flowModel) addBoundedEdge(from, to, minFlow, maxFlow int) {
	m.addEdge(from, to, minFlow, -lowerBoundReward)
	m.addEdge(from, to, maxFlow-minFlow, 0)
	m.lowerBoundTotal += minFlow
}

// addNodeVertices adds a vertex for each node, which sends its expected count, rounded, to the sink.
func (m *flowModel) addNodeVertices(expectedCounts map[string]float64) map[string]int {
	vertices := map[string]int{}
	for id, expected := range expectedCounts {
		vertices[id] = m.addVertex()
		floor, ceiling := roundBothWays(expected)
		m.addBoundedEdge(vertices[id], flowSink, floor, ceiling)
	}
	return vertices
}

// computeMinCost returns the cost of the cheapest maximum flow, and whether it meets every lower bound.
func (m *flowModel) computeMinCost() (cost int, isFeasible bool) {
	cost = m.lowerBoundTotal * lowerBoundReward
	for {
		distances, lastEdges := slices.Repeat([]int{math.MaxInt}, m.vertexCount), make([]int, m.vertexCount)
		distances[flowSource] = 0
		for hasChanged := true; hasChanged; {
			hasChanged = false
			for i, e := range m.edges {
				if e.capacity > 0 && distances[e.from] < math.MaxInt && distances[e.from]+e.cost < distances[e.to] {
					distances[e.to], lastEdges[e.to], hasChanged = distances[e.from]+e.cost, i, true
				}
			}
		}
		if distances[flowSink] == math.MaxInt {
			return cost, cost < lowerBoundReward
		}
		cost += distances[flowSink]
		for vertex := flowSink; vertex != flowSource; vertex = m.edges[lastEdges[vertex]].from {
			m.edges[lastEdges[vertex]].capacity--
			m.edges[lastEdges[vertex]^1].capacity++
		}
	}
}
