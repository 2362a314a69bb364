package apitest_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func makeReassignCall(nodes []Node, itemCount, replicas int, generateSize valueGenerator) reassignCall {
	return reassignCall{nodes: nodes, replicas: replicas, items: makeItems(itemCount, rand.New(rand.NewPCG(3, 4)), generateSize)}
}

// forEachSizeMode runs test with equal and with unequal sizes.
func forEachSizeMode(t *testing.T, test func(t *testing.T, generateSize valueGenerator)) {
	t.Run("equal sizes", func(t *testing.T) { test(t, generateZero) })
	t.Run("unequal sizes", func(t *testing.T) { test(t, generateUniformSize) })
}

func cloneItemAssignment(original itemAssignment) itemAssignment {
	clone := itemAssignment{}
	for item, nodeIDs := range original {
		clone[item] = slices.Clone(nodeIDs)
	}
	return clone
}

func TestReassignItemsLeavesNoNodeIdle(t *testing.T) {
	forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
		copies, _ := countCopiesAndPrimaries(makeReassignCall(fixture.MakeNodes(10), 12, 1, generateSize).run(t))
		require.Len(t, copies, 10)
	})
}

func TestReassignItemsRoundsUpTheLargestFractions(t *testing.T) {
	copies, _ := countCopiesAndPrimaries(makeReassignCall(fixture.MakeWeightedNodes(1, 29, 1, 49, 1, 19), 10, 1, generateZero).run(t))
	require.Equal(t, map[string]int{"b": 3, "d": 5, "f": 2}, copies)
}

func TestReassignItemsMovesOnlyTheItemsOfALeavingNode(t *testing.T) {
	call := makeReassignCall(fixture.MakeNodes(256), 1024, 1, generateZero)
	call.previous, call.nodes = call.run(t), call.nodes[1:]
	movedCopies, _ := countReassignChanges(call.previous, call.run(t))
	require.Equal(t, 4, movedCopies)
}

func TestReassignItemsGivesAJoiningNodeCopiesBeforePrimaries(t *testing.T) {
	call := makeReassignCall(fixture.MakeNodes(9), 100, 3, generateZero)
	call.previous, call.nodes = call.run(t), fixture.MakeNodes(10)
	result := call.run(t)
	copies, primaries := countCopiesAndPrimaries(result)
	require.Equal(t, []int{30, 0}, []int{copies["node-9"], primaries["node-9"]})
	movedCopies, changedPrimaries := countReassignChanges(call.previous, result)
	require.Equal(t, []int{30, 0}, []int{movedCopies, changedPrimaries})

	_, primaries = countCopiesAndPrimaries(call.requireConverges(t, result))
	require.Equal(t, 10, primaries["node-9"])
}

func TestReassignItemsToleratesThreePercentDrift(t *testing.T) {
	for _, generateSize := range []valueGenerator{generateUniformSize, generateParetoSize, newChoiceGenerator(0, 1, 5)} {
		call := makeReassignCall(fixture.MakeZonedNodes(8, 6, 5), 600, 2, generateSize)
		first := call.run(t)
		// The worst drift for a node: its items grow, and all others shrink.
		for _, node := range call.nodes {
			drifted := reassignCall{nodes: call.nodes, items: slices.Clone(call.items), replicas: 2, previous: first}
			for i, item := range call.items {
				if drifted.items[i].Size = item.Size * 0.97; slices.Contains(first[item.ID], node.ID) {
					drifted.items[i].Size = item.Size * 1.03
				}
			}
			require.Equal(t, first, drifted.run(t))
		}
	}
}

func TestReassignItemsMovesACopyOnlyAboveTheTolerance(t *testing.T) {
	for size, expectedNode := range map[float64]string{10: "a", 10.001: "b"} {
		call := reassignCall{
			nodes:    hashring.NodesOf("a", "b"),
			items:    []hashring.Item{{ID: "large", Size: size}, {ID: "small", Size: 1}, {ID: "other", Size: 9}},
			replicas: 1,
			previous: itemAssignment{"large": {"a"}, "small": {"a"}, "other": {"b"}},
		}
		require.Equal(t, itemAssignment{"large": {"a"}, "small": {expectedNode}, "other": {"b"}}, call.run(t))
	}
}

func TestReassignItemsPrefersSurplusListedNodes(t *testing.T) {
	forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
		call := makeReassignCall(fixture.MakeNodes(20), 20, 1, generateSize)
		call.previous = itemAssignment{}
		for i, item := range call.items {
			call.previous[item.ID] = []string{"node-0", call.nodes[i].ID}
		}
		movedCopies, _ := countReassignChanges(call.previous, call.run(t))
		require.Zero(t, movedCopies)
	})
}

func TestReassignItemsAcceptsSizesAtTheLimitsOfFloat64(t *testing.T) {
	for _, size := range []float64{math.MaxFloat64 / 2, math.SmallestNonzeroFloat64} {
		call := reassignCall{nodes: fixture.MakeNodes(3), replicas: 1, items: []hashring.Item{
			{ID: "a", Size: 2 * size}, {ID: "b", Size: 2 * size}, {ID: "c", Size: size}, {ID: "d", Size: size},
		}}
		result := call.run(t)
		require.Equal(t, result["c"], result["d"])
		require.Len(t, call.sumSizesByNode(result), 3)
	}
}

func TestReassignItemsVariesReplicaSets(t *testing.T) {
	// A node has 150 items, each with 2 other copies. If those are random among 29 or 20 nodes,
	// a pair shares a Binomial(150, at most 0.1) number: over 40 has a probability below 1e-8.
	// Each node is the primary of 50, and the second node takes over 16 with one below 1e-9.
	for _, nodes := range [][]Node{fixture.MakeNodes(30), fixture.MakeThreeZoneNodes(30)} {
		forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
			call := makeReassignCall(nodes, 1500, 3, generateSize)
			for step := range 11 {
				call.previous = call.run(t)
				sharedCounts, failoverCounts := map[[2]string]int{}, map[[2]string]int{}
				for _, nodeIDs := range call.previous {
					failoverCounts[[2]string(nodeIDs)]++
					for i, id := range nodeIDs {
						other := nodeIDs[(i+1)%3]
						sharedCounts[[2]string{min(id, other), max(id, other)}]++
					}
				}
				require.LessOrEqual(t, slices.Max(slices.Collect(maps.Values(sharedCounts))), 40, "step %d", step)
				require.LessOrEqual(t, slices.Max(slices.Collect(maps.Values(failoverCounts))), 16, "step %d", step)

				// One node leaves, and another joins its zone.
				replacement := Node{ID: fmt.Sprint("replacement-", step), Zone: call.nodes[0].Zone}
				call.nodes = call.nodes[1:]
				call.previous, call.nodes = call.run(t), slices.Concat(call.nodes, []Node{replacement})
				call.previous = call.run(t)
			}
		})
	}
}

func TestReassignItemsDependsOnlyOnItsDocumentedInputs(t *testing.T) {
	forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
		nodes := fixture.SetWeights(fixture.MakeZonedNodes(5, 4, 3), func(i int) float64 { return float64(1 + i%3) })
		call := makeReassignCall(nodes[1:], 200, 2, generateSize)
		call.previous, call.nodes = call.run(t), nodes[:11]
		expected := call.run(t)

		slices.Reverse(call.items)
		reversed := slices.Clone(nodes)
		slices.Reverse(reversed)
		for _, opts := range [][]hashring.Option{
			nil, {hashring.WithVNodes(20)}, {hashring.WithHash(fixture.HashFNV)},
			{hashring.WithCustomLayout(fixture.HashFNV, fixture.PlaceCoarsePoints)},
		} {
			ring := fixture.NewRing(t, reversed, opts...)
			ring.Suspend(nodes[11].ID)
			require.Equal(t, expected, call.runOn(t, ring))
		}
	})
}

func TestReassignItemsIgnoresUnknownAndRepeatedEntries(t *testing.T) {
	forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
		call := makeReassignCall(fixture.MakeThreeZoneNodes(9), 100, 3, generateSize)
		expected := call.run(t)
		call.previous = itemAssignment{"unknown-item": {"node-0"}, "": nil}
		for item, ids := range expected {
			call.previous[item] = []string{ids[0], ids[0], "unknown-node", ids[1], "", ids[2], ids[1]}
		}
		require.Equal(t, expected, call.run(t))
	})
}

func TestReassignItemsPromotesTheNextListedNode(t *testing.T) {
	call := makeReassignCall(fixture.MakeNodes(9), 90, 3, generateZero)
	expected := call.run(t)
	call.previous = itemAssignment{}
	for item, ids := range expected {
		call.previous[item] = slices.Concat([]string{"removed-node"}, ids)
	}
	require.Equal(t, expected, call.run(t))
}

func TestReassignItemsSharesNoMemory(t *testing.T) {
	forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
		call := makeReassignCall(fixture.MakeNodes(6), 40, 2, generateSize)
		call.previous, call.nodes = call.run(t), call.nodes[1:]
		items, previous := slices.Clone(call.items), cloneItemAssignment(call.previous)
		result := call.run(t)
		expected := cloneItemAssignment(result)
		for item, nodeIDs := range result {
			require.Equal(t, expected[item], nodeIDs)
			clear(nodeIDs[:cap(nodeIDs)])
		}
		require.Equal(t, items, call.items)
		require.Equal(t, previous, call.previous)
	})
}

func TestReassignItemsWithTooFewNodesUsesThemAll(t *testing.T) {
	call := makeReassignCall(fixture.MakeNodes(2), 10, math.MaxInt, generateZero)
	result := call.run(t)
	_, primaries := countCopiesAndPrimaries(result)
	require.Equal(t, map[string]int{"node-0": 5, "node-1": 5}, primaries)
	call.requireValid(t, result)
}

func TestReassignItemsWithoutItemsReturnsAnEmptyMap(t *testing.T) {
	call := reassignCall{nodes: fixture.MakeNodes(3), replicas: 2, previous: itemAssignment{"removed": {"node-0"}}}
	require.Equal(t, itemAssignment{}, call.run(t))
}

func TestReassignItemsWithoutActiveNodesFails(t *testing.T) {
	suspended := fixture.NewRing(t, fixture.MakeNodes(2))
	suspended.Suspend("node-0", "node-1")
	for _, picker := range []Picker{new(hashring.Ring), new(hashring.Rendezvous), fixture.NewRing(t, nil), suspended} {
		result, err := hashring.ReassignItems(picker, []hashring.Item{{ID: "a"}}, 1, nil)
		require.ErrorIs(t, err, hashring.ErrNoNodes)
		require.Nil(t, result)
	}
	require.ErrorContains(t, fixture.GetError(hashring.ReassignItems(suspended, nil, 1, nil)), "all 2 are suspended")
}

func TestReassignItemsRefusesInvalidArguments(t *testing.T) {
	picker, valid := fixture.RendezvousAlgorithm.Build(t, fixture.MakeNodes(4096)), []hashring.Item{{ID: "a"}}
	for _, test := range []struct {
		message  string
		picker   Picker
		items    []hashring.Item
		replicas int
	}{
		{"picker is nil", nil, valid, 1},
		{"picker is nil", (*hashring.Ring)(nil), valid, 1},
		{"replicas is 0", picker, valid, 0},
		{"replicas is -1", picker, valid, -1},
		{"items[1] has an empty ID", picker, []hashring.Item{{ID: "a"}, {}}, 1},
		{`"a" is repeated`, picker, []hashring.Item{{ID: "a"}, {ID: "b"}, {ID: "a", Size: 1}}, 1},
		{`"a" has size -1`, picker, []hashring.Item{{ID: "a", Size: -1}}, 1},
		{`"a" has size NaN`, picker, []hashring.Item{{ID: "a", Size: math.NaN()}}, 1},
		{`"a" has size +Inf`, picker, []hashring.Item{{ID: "a", Size: math.Inf(1)}}, 1},
		{"4097 items × 4096 replicas are over the limit", picker, makeItems(4097, nil, generateZero), 4096},
	} {
		fixture.RequireInvalid(t, test.message, func() error {
			result, err := hashring.ReassignItems(test.picker, test.items, test.replicas, nil)
			require.Nil(t, result)
			return err
		})
	}
}

func TestReassignItemsUsesOneSnapshot(t *testing.T) {
	nodes := fixture.MakeThreeZoneNodes(9)
	picker := fixture.RendezvousAlgorithm.Build(t, nodes)
	withAll, withoutFirst := makeReassignCall(nodes, 50, 3, generateZero), makeReassignCall(nodes[1:], 50, 3, generateZero)
	results := make([]itemAssignment, 200)
	fixture.RunConcurrently(2, func(worker int) {
		for i := range results {
			if worker == 0 {
				results[i] = fixture.Must(hashring.ReassignItems(picker, withAll.items, 3, nil))
			} else {
				picker.Suspend(nodes[0].ID)
				picker.Resume(nodes[0].ID)
			}
		}
	})
	require.Subset(t, []itemAssignment{withAll.run(t), withoutFirst.run(t)}, results)
}
