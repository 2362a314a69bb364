package apitest_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestReplicasAboveNodeCount(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(2))
		for _, n := range []int{3, math.MaxInt} {
			actual, err := p.Replicas("key", n)
			require.ErrorIs(t, err, hashring.ErrTooFewNodes)
			require.NotErrorIs(t, err, hashring.ErrNoNodes)
			assert.Equal(t, fixture.CollectIDs(p.Walk("key")), fixture.GetIDs(actual))
			assert.Less(t, cap(actual), 8)
		}
		for _, n := range []int{0, -1, math.MinInt} {
			actual, err := p.Replicas("key", n)
			require.ErrorIs(t, err, hashring.ErrInvalid)
			assert.Empty(t, actual)
		}
	})
}

func TestAppendReplicasPreservesPrefix(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(5))
		first := fixture.Must(p.Replicas("key", 2))
		assert.Equal(t, slices.Concat(first, first), fixture.Must(p.AppendReplicas(first, "key", 2)))
		actual, err := p.AppendReplicas(first, "key", 0)
		require.ErrorIs(t, err, hashring.ErrInvalid)
		assert.Equal(t, first, actual)
	})
}

func TestReplicasAreAsEvenAsZonesAllow(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for _, c := range []struct{ sizes, expected []int }{
			{[]int{3, 3}, []int{2, 2}}, {[]int{1, 5}, []int{1, 3}},
			{[]int{4, 4, 4, 4}, []int{1, 1, 1, 1}}, {[]int{9, 1, 9}, []int{1, 1, 2}},
		} {
			p := algorithm.Build(t, fixture.MakeZonedNodes(c.sizes...))
			for _, key := range fixture.MakeKeys(300) {
				perZone := map[string]int{}
				for _, n := range fixture.Must(p.Replicas(key, 4)) {
					perZone[n.Zone]++
				}
				require.Equal(t, c.expected, slices.Sorted(maps.Values(perZone)))
			}
		}
	})
}

func TestAddReplacesAtMostOneReplica(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for _, zone := range []string{"zone-0", "elsewhere"} {
			before := algorithm.Build(t, fixture.MakeZonedNodes(2, 2, 2))
			after := fixture.ClonePicker(before)
			require.NoError(t, after.Add(Node{ID: "new", Zone: zone}))
			for _, key := range fixture.MakeKeys(500) {
				for n := 1; n <= 6; n++ {
					gained := fixture.SubtractIDs(fixture.GetReplicaIDs(after, key, n), fixture.GetReplicaIDs(before, key, n))
					require.Subset(t, []string{"new"}, gained)
				}
			}
		}
	})
}

func TestCountersAndIndexesDoNotOverflow(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for _, sizes := range [][]int{{300}, slices.Repeat([]int{1}, 300)} {
			p := algorithm.Build(t, fixture.MakeZonedNodes(sizes...))
			assert.ElementsMatch(t, fixture.MakeNames("node-", 300), fixture.GetReplicaIDs(p, "key", 300))
		}

		// Nodes sort by ID, so the index of "z" needs more than 16 bits.
		nodes := fixture.SetWeights(fixture.MakeNodes(70_000), func(int) float64 { return 0.07 })
		nodes = append(nodes, Node{ID: "z", Weight: 1000})
		p := algorithm.Build(t, nodes)
		assert.Positive(t, fixture.CountKeysByNode(p, fixture.MakeKeys(100))["z"])
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(fixture.CollectIDs(p.Walk("key"))))), len(nodes))
	})
}

func TestWalkUsesOneSnapshotPerIteration(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(40))
		walk := p.Walk("key")
		expected := fixture.CollectIDs(walk)
		var actual []string
		for n := range walk {
			actual = append(actual, n.ID)
			assert.Len(t, fixture.CollectIDs(p.Walk("other")), p.Len(), "nested Walk")
			p.Remove(n.ID)
		}
		assert.Equal(t, expected, actual)
		assert.Empty(t, fixture.CollectIDs(walk))
	})
}

func TestWalkCanStopAtAnyIndex(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeZonedNodes(30, 30, 2))
		expected := fixture.CollectIDs(p.Walk("key"))
		for stop := range expected {
			var actual []string
			for n := range p.Walk("key") {
				if actual = append(actual, n.ID); len(actual) > stop {
					break
				}
			}
			require.Equal(t, expected[:stop+1], actual)
		}
	})
}

// Among 1,000 independent choices of 6 nodes from 100, two are equal with probability
// 0.0004.
func TestRendezvousShuffleShardsAreDistinct(t *testing.T) {
	p, shards := fixture.RendezvousAlgorithm.Build(t, fixture.MakeNodes(100)), map[string]bool{}
	for _, tenant := range fixture.MakeNames("tenant:", 1000) {
		shards[fmt.Sprint(slices.Sorted(slices.Values(fixture.GetReplicaIDs(p, tenant, 6))))] = true
	}
	assert.Len(t, shards, 1000)
}
