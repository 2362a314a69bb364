package apitest_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// countMaxItemsPerNode returns the largest number of items that assigned maps to one node.
func countMaxItemsPerNode(assigned map[string]string) (maxCount int) {
	counts := map[string]int{}
	for _, id := range assigned {
		counts[id]++
		maxCount = max(maxCount, counts[id])
	}
	return maxCount
}

func TestAssignPlacesEveryItemAtFactorOne(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for nodeCount := 1; nodeCount <= 10; nodeCount++ {
			for _, itemCount := range []int{0, 1, 5, 1000} {
				assigned := fixture.AssignIDs(algorithm.Build(t, fixture.MakeNodes(nodeCount)), fixture.MakeKeys(itemCount), 1)
				require.Len(t, assigned, itemCount)
				require.Equal(t, (itemCount+nodeCount-1)/nodeCount, countMaxItemsPerNode(assigned))
			}
		}
	})
}

func TestCapacityIsNotInflatedByRounding(t *testing.T) {
	p := fixture.NewRing(t, fixture.MakeNodes(10), hashring.WithVNodes(1))
	assert.Equal(t, 11, countMaxItemsPerNode(fixture.AssignIDs(p, fixture.MakeKeys(100), 1.1)))
}

func TestAssignDependsOnlyOnItemSet(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p, items := algorithm.Build(t, fixture.MakeWeightedNodes(1, 2, 3)), fixture.MakeKeys(200)
		shuffled := slices.Concat(items[50:], items)
		original := slices.Clone(shuffled)
		assert.Equal(t, fixture.AssignIDs(p, items, 1), fixture.AssignIDs(p, shuffled, 1))
		assert.Equal(t, original, shuffled, "Assign must not modify items")
	})
}

func TestAssignWithUnlimitedCapacityMatchesPick(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(7))
		for item, id := range fixture.AssignIDs(p, fixture.MakeKeys(200), math.MaxFloat64) {
			require.Equal(t, fixture.PickID(p, item), id)
		}
	})
}

// All items have the same preference order, so Assign runs up to 1,000 rounds. Its memory
// must not grow with the round count.
func TestAssignMemoryIsBoundedOnSkewedRing(t *testing.T) {
	p, items := fixture.NewRing(t, fixture.MakeAdjacentTokenNodes(1000)), fixture.MakeKeys(20_000)
	var assigned map[string]string
	assert.Less(t, fixture.MeasureAllocatedBytes(func() { assigned = fixture.AssignIDs(p, items, 1) }), uint64(1000*len(items)))
	assert.Len(t, assigned, len(items))
	assert.Equal(t, 20, countMaxItemsPerNode(assigned))
}

func TestClaimAssignMovementIsNearMinimum(t *testing.T) {
	const itemCount, clusterCount, ideal = 1024, 100, 1.0 / 11
	partitions := fixture.MakeNames("partition-", itemCount)
	t.Logf("1,024 items, 10 → 11 nodes, mean of %d clusters; the ideal is %.2f%%", clusterCount, 100*ideal)
	for _, algorithm := range fixture.Algorithms {
		for _, factor := range []float64{1, 1.1, 1.25} {
			moved := 0.0
			for c := range clusterCount {
				nodes := hashring.NodesOf(fixture.MakeNames(fmt.Sprint(c, "-"), 11)...)
				before := fixture.AssignIDs(algorithm.Build(t, nodes[:10]), partitions, factor)
				after := fixture.AssignIDs(algorithm.Build(t, nodes), partitions, factor)
				require.LessOrEqual(t, float64(countMaxItemsPerNode(before)), math.Ceil(factor*itemCount/10))
				require.LessOrEqual(t, float64(countMaxItemsPerNode(after)), math.Ceil(factor*itemCount/11))
				for item := range before {
					if before[item] != after[item] {
						moved += 1.0 / (itemCount * clusterCount)
					}
				}
			}
			t.Logf("%-11s factor %.2f moves %5.2f%%", algorithm.Name, factor, 100*moved)
			if factor == 1.25 {
				assert.InEpsilon(t, ideal, moved, 0.1)
			}
		}
	}
}

// From 255 to 256 nodes the capacity drops from 6 to 5, so each full node loses an item.
func TestClaimAssignMovesMoreWhenCapacityDrops(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		items := fixture.MakeNames("partition-", 1024)
		before := fixture.AssignIDs(algorithm.Build(t, fixture.MakeNodes(255)), items, 1.25)
		after := fixture.AssignIDs(algorithm.Build(t, fixture.MakeNodes(256)), items, 1.25)
		require.Equal(t, []int{6, 5}, []int{countMaxItemsPerNode(before), countMaxItemsPerNode(after)})
		moved := len(slices.DeleteFunc(items, func(item string) bool { return before[item] == after[item] }))
		t.Logf("1,024 items, 255 → 256 nodes, factor 1.25: %d move, and the minimum is 4", moved)
		// A node is the primary of 6 or more items with probability 0.21.
		assert.Greater(t, float64(moved), 255*(0.21-4*fixture.ComputeShareSigma(0.21, 0, 255)))
	})
}
