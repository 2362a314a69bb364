package apitest_test

import (
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestSuspendRoutesLikeRemoveAndResumeRestores(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		nodes := fixture.SetWeights(fixture.MakeZonedNodes(3, 3, 3), func(i int) float64 { return float64(1 + i%2) })
		p := algorithm.Build(t, nodes)
		for _, suspendedIDs := range [][]string{{"node-4"}, fixture.MakeNames("node-", 3), fixture.MakeNames("node-", 8)} {
			expected, removed := fixture.CollectOrders(p), fixture.ClonePicker(p)
			removed.Remove(suspendedIDs...)
			p.Suspend(suspendedIDs...)
			assert.Equal(t, fixture.CollectOrders(removed), fixture.CollectOrders(p))
			p.Resume(suspendedIDs...)
			assert.Equal(t, expected, fixture.CollectOrders(p))
		}
	})
}

func TestReplicasStayInDistinctZonesWithSuspendedNode(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeZonedNodes(3, 3, 3))
		p.Suspend("node-0")
		for _, key := range fixture.MakeKeys(1000) {
			zones := map[string]bool{}
			for _, n := range fixture.Must(p.Replicas(key, 3)) {
				zones[n.Zone] = n.ID != "node-0"
			}
			require.Equal(t, map[string]bool{"zone-0": true, "zone-1": true, "zone-2": true}, zones)
		}
	})
}

func TestKeysOfSuspendedNodeSpreadOverAllFailoverNodes(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeZonedNodes(8, 1))
		failoverKeys := slices.DeleteFunc(fixture.MakeKeys(20_000), func(key string) bool {
			return fixture.PickID(p, key) != "node-0"
		})
		p.Suspend("node-0")
		b, leaseCounts := fixture.Must(hashring.NewBounded(p, 2)), map[string]int{}
		for _, key := range failoverKeys {
			lease := fixture.Must(b.Acquire(key))
			leaseCounts[lease.Node().ID]++
			lease.Release()
		}
		assert.Equal(t, fixture.CountKeysByNode(p, failoverKeys), leaseCounts)
		assert.Len(t, leaseCounts, 8)
		for id, count := range leaseCounts {
			// On a ring, the 150 arcs that fail over differ in length, which doubles the variance.
			tolerance := 4 * fixture.ComputeShareSigma(1.0/8, algorithm.CountPoints(0.5), len(failoverKeys))
			assert.InDelta(t, 1.0/8, float64(count)/float64(len(failoverKeys)), tolerance, id)
		}
	})
}

func TestSuspendDoesNotChangeOwnership(t *testing.T) {
	healthy := fixture.NewRing(t, fixture.MakeZonedNodes(2, 2, 2))
	r := healthy.Clone()
	r.Suspend("node-1")
	assert.Equal(t, healthy.Fingerprint(), r.Fingerprint())
	assert.Equal(t, healthy.Nodes(), r.Nodes())
	assert.Equal(t, fixture.Must(healthy.Shares(3)), fixture.Must(r.Shares(3)))
	assert.Equal(t, fixture.Must(healthy.Ranges("node-1", 3)), fixture.Must(r.Ranges("node-1", 3)))
	assert.Equal(t, fixture.AssignIDs(healthy, fixture.MakeKeys(100), 1), fixture.AssignIDs(r, fixture.MakeKeys(100), 1))
	assert.Empty(t, fixture.Must(hashring.Diff(healthy, r, 3)))

	removed := r.Clone()
	removed.Remove("node-1")
	assert.Equal(t, fixture.Must(hashring.Diff(healthy, removed, 3)), fixture.Must(hashring.Diff(r, removed, 3)),
		"Diff must include the ranges of a suspended node")
}

func TestSuspensionLastsUntilNodeIsRemoved(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, hashring.NodesOf("a", "b", "c"))
		p.Suspend("c", "b", "b", "later")
		require.NoError(t, p.Set(hashring.NodesOf("a", "b", "c", "later")))
		require.NoError(t, p.Add(Node{ID: "b", Value: "new"}))
		require.NoError(t, p.SetWeight("c", 2))
		clear(p.Suspended())
		assert.Equal(t, []string{"b", "c"}, fixture.ClonePicker(p).Suspended())

		p.Remove("b")
		require.NoError(t, p.Add(Node{ID: "b"}))
		assert.Equal(t, []string{"c"}, p.Suspended())
		fixture.RequireInvalid(t, "has no zone", func() error {
			return p.Add(Node{ID: "a", Zone: "z"}, Node{ID: "b", Zone: "z"}, Node{ID: "later", Zone: "z"})
		})
	})
}

func TestLookupErrorsCountOnlyActiveNodes(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, hashring.NodesOf("a", "b"))
		p.Suspend("a")
		actual, err := p.Replicas("key", 2)
		require.ErrorIs(t, err, hashring.ErrTooFewNodes)
		assert.Equal(t, []string{"b"}, fixture.GetIDs(actual))

		p.Suspend("b")
		for _, err := range []error{
			fixture.GetError(p.Pick("key")), fixture.GetError(p.Replicas("key", 1)),
			fixture.GetError(p.Group(nil, 1)), fixture.GetError(newStrictBounded(p).Acquire("key")),
		} {
			require.ErrorIs(t, err, hashring.ErrNoNodes)
		}
		assert.Empty(t, fixture.CollectIDs(p.Walk("key")))
		assert.Len(t, fixture.AssignIDs(p, fixture.MakeKeys(5), 1), 5)
	})
}

func TestNodesWithoutPointsAreLastFailoverNodes(t *testing.T) {
	nodes := []Node{{ID: "y", Weight: 1}, {ID: "heavy", Weight: 1000}, {ID: "x", Weight: 1}}
	r := fixture.NewRing(t, nodes, hashring.WithLayout(hashring.Ketama))
	r.Suspend("heavy")
	assert.Equal(t, slices.Repeat([][]string{{"x", "y"}}, 200), fixture.CollectOrders(r))
	assert.Equal(t, map[string]int{"x": 50}, fixture.CountKeysByNode(r, fixture.MakeKeys(50)))
}

func TestRedundantSuspendKeepsSnapshot(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(1000))
		p.Suspend("node-1")
		assert.Less(t, fixture.MeasureAllocatedBytes(func() { p.Suspend("node-1", "unknown"); p.Resume("node-2") }), uint64(500))
	})
}

func TestUpdatesSuspensionsLookupsAndLeasesRunConcurrently(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		nodes := fixture.MakeZonedNodes(3, 3, 3)
		p := algorithm.Build(t, nodes)
		p.Suspend("node-0") // stays suspended; node-3 is toggled, and node-8 is added and removed
		b := fixture.Must(hashring.NewBounded(p, 1, hashring.WithSlack(0)))
		jobs := []func(i int, key string){
			func(i int, _ string) { assert.NoError(t, p.Set(nodes[:8+i%2])) },
			func(int, string) { p.Suspend("node-3", "node-8"); p.Resume("node-3") },
			func(_ int, key string) {
				actual := fixture.Must(p.Replicas(key, 3))
				assert.Len(t, map[string]bool{actual[0].Zone: true, actual[1].Zone: true, actual[2].Zone: true}, 3)
				assert.NotContains(t, fixture.CollectIDs(p.Walk(key)), "node-0")
			},
			func(_ int, key string) {
				first := fixture.Must(b.Acquire("hot"))
				defer first.Release()
				fixture.Must(b.AcquireFunc(key, func(n *Node) bool { return n.ID != first.Node().ID })).Release()
				assert.Positive(t, b.Loads()[first.Node().ID])
				assert.NotContains(t, b.Loads(), "node-0")
			},
		}
		fixture.RunConcurrently(2*len(jobs), func(worker int) {
			for i, key := range fixture.MakeKeys(fixture.ScaleCount(300)) {
				jobs[worker%len(jobs)](i, key)
				runtime.Gosched()
			}
		})
		assert.ElementsMatch(t, fixture.CollectIDs(p.Walk("key")), slices.Collect(maps.Keys(b.Loads())))
		assert.Zero(t, sumLoads(b))
	})
}
