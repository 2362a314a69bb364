package apitest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// TestClaimBalanceMovesLittle prints the tables of docs/balance.md.
func TestClaimBalanceMovesLittle(t *testing.T) {
	columns := []struct{ replicas, zoneCount int }{{1, 0}, {3, 0}, {3, 3}, {3, 5}}
	if testing.Short() {
		columns = columns[2:]
	}
	header := fmt.Sprintf("%-34s", "replicas, zones")
	for _, c := range columns {
		header += fmt.Sprintf("%10d, %d ", c.replicas, c.zoneCount)
	}
	copyTable := "data moved ÷ the minimum for fair shares, and the largest deviation of a copy share\n" + header
	primaryTable := "primaries changed ÷ (copies moved ÷ replicas), and the largest deviation of a primary share\n" + header

	type history = balanceHistory
	equal, mixed := []float64{1}, []float64{0.5, 1, 2, 4}
	for _, row := range []struct {
		name     string
		weights  []float64
		maxRatio float64
		run      func(h *history)
	}{
		{"5 replacements among 30", equal, 1.001, func(h *history) { h.addNodes(30).balanceUnchecked().repeatChange(5, h.replaceNode) }},
		{"30 to 40, one by one", equal, 1.02, func(h *history) {
			h.addNodes(30).balanceUnchecked().repeatChange(10, func() *history { return h.addNodes(1) })
		}},
		{"40 to 30, one by one", equal, 1.05, func(h *history) {
			h.addNodes(40).balanceUnchecked().repeatChange(10, func() *history { return h.removeNodes(1) })
		}},
		{"50 to 100", equal, 1.02, func(h *history) { h.addNodes(50).balanceUnchecked().addNodes(50).balanceAndCheck() }},
		{"100 to 50", equal, 1.02, func(h *history) { h.addNodes(100).balanceUnchecked().removeNodes(50).balanceAndCheck() }},
		{"10 new weights among 40", equal, 1.05, func(h *history) {
			h.addNodes(40).balanceUnchecked().repeatChange(10, func() *history { return h.reweightNode(0.25, 0.5, 1.5, 2) })
		}},
		{"adopting a hashed 100", equal, 1.02, func(h *history) { h.addNodes(100).buildRing().balanceAndCheck() }},
		{"60 joins and leaves around 30", equal, 1.10, func(h *history) {
			h.addNodes(30).balanceUnchecked().repeatChange(60, func() *history { return h.addOrRemoveNode(30) })
		}},
		{"20 joins and leaves, mixed weights", mixed, 1.15, func(h *history) {
			h.addNodes(30).balanceUnchecked().repeatChange(20, func() *history { return h.addOrRemoveNode(30) })
		}},
		{"5 leave and return, unequal zones", equal, 1.10, func(h *history) {
			for i := range h.addNodes(25).nodes[:8*min(h.zoneCount, 1)] {
				h.nodes[i].Zone = fmt.Sprint("zone-", 1+i%2)
			}
			h.balanceUnchecked().repeatChange(5, func() *history {
				all := slices.Clone(h.nodes)
				h.removeNodes(1).balanceAndCheck().nodes = all
				return h
			})
		}},
		{"1 to 6, one by one", equal, 1.10, func(h *history) {
			h.addNodes(1).balanceUnchecked().repeatChange(5, func() *history { return h.addNodes(1) })
		}},
		{"one join at 1,000", equal, 1.10, func(h *history) {
			h.addNodes(fixture.ScaleCount(1000)).balanceUnchecked().addNodes(1).balanceAndCheck().minMoved = h.joinLeaveShares
		}},
		{"one leave at 1,000", equal, 1.10, func(h *history) {
			h.addNodes(fixture.ScaleCount(1000)).balanceUnchecked().removeNodes(1).balanceAndCheck().minMoved = h.joinLeaveShares
		}},
	} {
		copyTable += fmt.Sprintf("\n%-34s", row.name)
		primaryTable += fmt.Sprintf("\n%-34s", row.name)
		for _, c := range columns {
			h := newBalanceHistory(t, 1, 150, c.replicas, c.zoneCount, row.weights...)
			row.run(h)
			assert.LessOrEqual(t, h.moved, row.maxRatio*h.minMoved, "%s, %+v", row.name, c)
			copyTable += fmt.Sprintf("  %.3f %.2f%%", h.moved/h.minMoved, 100*h.copyDeviation)
			primaryTable += fmt.Sprintf("  %6.2f %3.0f%%", h.changedPrimaries*float64(c.replicas)/h.moved, 100*h.primaryDeviation)
		}
	}
	t.Log(copyTable)
	t.Log(primaryTable)
}

// requireExactReplacement checks that only nodes that left lose data, and that only the IDs
// of replaceNode gain any.
func requireExactReplacement(t *testing.T, before, after *hashring.Ring, replicas int) {
	t.Helper()
	for _, m := range fixture.Must(hashring.Diff(before, after, replicas)) {
		require.NotEmpty(t, m.Gained(), "only the order changes, from %v to %v", m.Before, m.After)
		for _, n := range m.Lost() {
			_, isMember := after.Node(n.ID)
			require.False(t, isMember, "%v to %v", m.Before, m.After)
		}
		for _, n := range m.Gained() {
			require.Contains(t, n.ID, "'")
		}
	}
}

func TestReplacementTakesOverExactly(t *testing.T) {
	for _, zoneCount := range []int{0, 2, 3, 5} {
		h := newBalanceHistory(t, 1, 150, 3, zoneCount, 1, 1.2, 2).addNodes(20).buildRing()
		for range 4 { // so that the token counts differ from the weights
			h.removeNodes(2).balanceUnchecked().addNodes(1).balanceUnchecked().reweightNode(1, 1.2, 2).balanceUnchecked()
		}
		before := h.ring
		requireExactReplacement(t, before, h.replaceNode().replaceNode().replaceNode().balanceUnchecked().ring, 3)
	}
}

// A zone that must hold a copy of every key pushes the other zones' points close together.
func TestReplacementIsExactWhenAZoneIsAtItsLimit(t *testing.T) {
	for _, c := range []struct {
		replicas  int
		zoneSizes []int
	}{{2, []int{30, 10, 10}}, {2, []int{9, 2, 3}}, {3, []int{24, 6, 6, 6}}, {3, []int{20, 3}}, {2, []int{fixture.ScaleCount(180), 25, 30}}} {
		h := newBalanceHistory(t, 2, 150, c.replicas, 0, 1).addZones(c.zoneSizes...).buildRing().balanceAndCheck()
		for range 3 {
			before := h.ring
			requireExactReplacement(t, before, h.replaceNode().balanceUnchecked().ring, c.replicas)
			h.requireStable()
		}
	}
}

func TestTokenCountsNeverMoveData(t *testing.T) {
	scaleWeights := func(factor float64) func(*balanceHistory) {
		return func(h *balanceHistory) {
			fixture.SetWeights(h.nodes, func(i int) float64 { return factor * h.nodes[i].Weight })
			h.weights = []float64{factor}
		}
	}
	loadWithDefaultVNodes := func(h *balanceHistory) { h.ring, h.vnodes = fixture.NewRing(t, h.ring.Nodes()), 150 }
	for name, c := range map[string]struct {
		vnodes int
		change func(*balanceHistory)
	}{
		"weights × 4":          {150, scaleWeights(4)},
		"weights × 100":        {150, scaleWeights(100)},
		"weights ÷ 2.5":        {150, scaleWeights(0.4)},
		"weights ÷ 5":          {150, scaleWeights(0.2)},
		"planned at 16 vnodes": {16, loadWithDefaultVNodes},
		"planned at 600":       {600, loadWithDefaultVNodes},
	} {
		t.Run(name, func(t *testing.T) {
			for _, shape := range []struct{ replicas, zoneCount int }{{1, 0}, {3, 0}, {3, 3}, {3, 5}} {
				h := newBalanceHistory(t, 3, c.vnodes, shape.replicas, shape.zoneCount, 1, 2).addNodes(24).buildRing().balanceUnchecked()
				before, tokenCount := h.ring, h.countTokens()
				c.change(h)
				assert.Empty(t, fixture.Must(hashring.Diff(before, h.balanceUnchecked().ring, h.replicas)), "%+v", shape)

				h.addNodes(1).balanceAndCheck()
				assert.LessOrEqual(t, h.moved, 1.25*h.minMoved, "%+v", shape)
				assert.Less(t, h.countTokens(), tokenCount*5/4, "%+v", shape)
			}
		})
	}
}

func TestTokenCountsStayBoundedUnderJoinsAndLeaves(t *testing.T) {
	const nodeCount, vnodes = 12, 40
	for _, c := range []struct {
		replicas, zoneCount int
		weightFactor        float64
	}{{3, 0, 1}, {3, 3, 1}, {3, 4, 1}, {3, 4, 0.25}, {2, 3, 4}} {
		h := newBalanceHistory(t, 4, vnodes, c.replicas, c.zoneCount, 1).addNodes(nodeCount).balanceUnchecked()
		h.weights = []float64{c.weightFactor}
		fixture.SetWeights(h.nodes, func(int) float64 { return c.weightFactor })
		// Each generation replaces every node, oldest first.
		var counts []int
		for range 2 + fixture.ScaleCount(12) {
			for range nodeCount {
				h.nodes = h.addNodes(1).balanceUnchecked().nodes[1:]
				h.balanceUnchecked()
			}
			counts = append(counts, h.countTokens())
		}
		// A growth of 10% in each generation would pass the limit.
		maxTokens := nodeCount * 3 * vnodes * max(1, c.weightFactor)
		assert.LessOrEqual(t, float64(slices.Max(counts)), maxTokens, "%+v: %v", c, counts)
	}
}

func TestToleranceIsOnePercentAtFewVNodes(t *testing.T) {
	for _, c := range []struct {
		vnodes int
		weight float64
	}{{1, 100}, {1, 1}, {2, 40}, {10, 1}, {50, 1}} {
		for _, replicas := range []int{1, 3} {
			h := newBalanceHistory(t, 5, c.vnodes, replicas, 0, c.weight).addNodes(10).buildRing().balanceAndCheck()
			h.balanceTotals = balanceTotals{}
			h.reweightNode(2 * c.weight).balanceAndCheck()
			assert.LessOrEqual(t, h.copyDeviation, 0.01, "%+v", c)
			assert.InEpsilon(t, h.minMoved, h.moved, 0.25, "%+v", c)
		}
	}
}

func TestBalanceKeepsARingWithinTheTolerance(t *testing.T) {
	// The shares are 1/4 + 1/1024, 1/4 - 1/1024 and 1/2, and b and c have an equal token.
	nodes := []Node{fixture.MakeTokenNode("a", 1<<62+1<<54), fixture.MakeTokenNode("b", 1<<63), fixture.MakeTokenNode("c", 1<<63, 0)}
	from := fixture.NewRing(t, fixture.SetWeights(nodes, func(i int) float64 { return float64(1 + i/2) }))
	assert.Empty(t, fixture.Must(hashring.Diff(from, fixture.Must(hashring.Balance(from, from.Nodes(), 1)), 1)))
}
