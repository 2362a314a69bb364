package apitest_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

func TestReleaseIsIdempotent(t *testing.T) {
	b := newStrictBounded(fixture.NewRing(t, fixture.MakeNodes(1)))
	lease := fixture.Must(b.Acquire("key"))
	duplicate := lease
	fixture.RunConcurrently(8, func(int) { lease.Release() })
	fixture.Must(b.Acquire("key")) // reuses the first lease's internal state
	duplicate.Release()
	assert.Equal(t, 1, sumLoads(b))
	assert.Equal(t, "node-0", lease.Node().ID)

	hashring.Lease{}.Release()
	assert.Nil(t, hashring.Lease{}.Node())
	assert.Empty(t, new(hashring.Bounded).Loads())
}

// deactivationMethods lists the two ways to make a node inactive and then active again.
var deactivationMethods = map[string]struct{ deactivate, reactivate func(p Picker, id string) }{
	"remove":  {func(p Picker, id string) { p.Remove(id) }, func(p Picker, id string) { _ = p.Add(Node{ID: id}) }},
	"suspend": {func(p Picker, id string) { p.Suspend(id) }, func(p Picker, id string) { p.Resume(id) }},
}

// forEachDeactivationMethod runs test on a new picker of the nodes a to d, for each
// algorithm and each of deactivationMethods.
func forEachDeactivationMethod(t *testing.T, test func(t *testing.T, p Picker, deactivate, reactivate func(id string))) {
	t.Helper()
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for name, method := range deactivationMethods {
			p := algorithm.Build(t, hashring.NodesOf("a", "b", "c", "d"))
			t.Run(name, func(t *testing.T) {
				test(t, p, func(id string) { method.deactivate(p, id) }, func(id string) { method.reactivate(p, id) })
			})
		}
	})
}

func TestCapacityHoldsAcrossReactivation(t *testing.T) {
	for _, readLoadsWhileInactive := range []bool{true, false} {
		forEachDeactivationMethod(t, func(t *testing.T, p Picker, deactivate, reactivate func(string)) {
			b, id := fixture.Must(hashring.NewBounded(p, 1.25)), fixture.PickID(p, "hot")
			leases := acquireLeases(b, "hot", 400)
			if deactivate(id); readLoadsWhileInactive {
				assert.Equal(t, 400, sumLoads(b))
			}
			reactivate(id)
			expected := map[string]int{"a": 0, "b": 0, "c": 0, "d": 0}
			for _, lease := range append(leases, acquireLeases(b, "hot", 200)...) {
				expected[lease.Node().ID]++
			}
			assert.Equal(t, expected, b.Loads())
			assert.Equal(t, 188+2, expected[id], "ceil(1.25 × 600 / 4) + slack")
		})
	}
}

func TestLoadsListsDrainingNodeUntilLastRelease(t *testing.T) {
	forEachDeactivationMethod(t, func(t *testing.T, p Picker, deactivate, _ func(string)) {
		b := newStrictBounded(p)
		drainingLeases := slices.DeleteFunc(acquireLeases(b, "hot", 40), func(l hashring.Lease) bool { return l.Node().ID != "d" })
		require.NoError(t, p.Add(Node{ID: "a", Value: "replaced"}))
		deactivate("d")
		acquireLeases(b, "hot", 3)
		for i, lease := range drainingLeases {
			assert.Equal(t, map[string]int{"a": 11, "b": 11, "c": 11, "d": 10 - i}, b.Loads(),
				"the load of d must not count toward the total")
			lease.Release()
			lease.Release()
		}
		acquireLeases(b, "hot", 3)
		assert.Equal(t, map[string]int{"a": 12, "b": 12, "c": 12}, b.Loads())
	})
}

func TestDrainedNodeGetsNoLease(t *testing.T) {
	forEachDeactivationMethod(t, func(t *testing.T, p Picker, deactivate, _ func(string)) {
		b, order, callCounts := newStrictBounded(p), fixture.CollectIDs(p.Walk("key")), map[string]int{}
		lease := fixture.Must(b.AcquireFunc("key", func(n *Node) bool {
			callCounts[n.ID]++
			deactivate(order[0])
			assert.NotContains(t, b.Loads(), order[0])
			return n.ID != order[1]
		}))
		assert.Equal(t, order[2], lease.Node().ID)
		assert.Equal(t, map[string]int{"a": 1, "b": 1, "c": 1, "d": 1}, callCounts)

		_, err := b.AcquireFunc("key", func(n *Node) bool { deactivate(n.ID); return true })
		require.ErrorIs(t, err, hashring.ErrNoNodes)
		assert.Equal(t, map[string]int{order[2]: 1}, b.Loads())
	})
}

func TestAcquireFuncConsidersNodesAddedDuringCallback(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p, callCounts := algorithm.Build(t, hashring.NodesOf("old", "ineligible")), map[string]int{}
		lease := fixture.Must(newStrictBounded(p).AcquireFunc("key", func(n *Node) bool {
			callCounts[n.ID]++
			require.NoError(t, p.Set(hashring.NodesOf("new", "ineligible")))
			return n.ID != "ineligible"
		}))
		assert.Equal(t, "new", lease.Node().ID)
		assert.Equal(t, map[string]int{"old": 1, "ineligible": 1, "new": 1}, callCounts)
	})
}

func TestBoundedFreesMemoryOfReleasedLeases(t *testing.T) {
	p := fixture.RendezvousAlgorithm.Build(t, fixture.MakeNodes(10_000))
	b := fixture.Must(hashring.NewBounded(p, 1e9))
	before := fixture.MeasureLiveHeap()
	leases := make([]hashring.Lease, fixture.ScaleCount(1_000_000))
	for i := range leases {
		leases[i] = fixture.Must(b.Acquire(fixture.MakeKeyAt(uint64(i % 20_000))))
		if i == 20_000 {
			p.Suspend(fixture.MakeNames("node-", 9_999)...)
		}
	}
	for _, lease := range leases {
		lease.Release()
	}
	assert.Less(t, fixture.MeasureLiveHeap()-before, int64(256<<10), "the picker's list of suspended IDs is 160 KB")
	assert.Len(t, b.Loads(), 1)
}

func TestOverflowMatchesModelWithManyHotKeys(t *testing.T) {
	for _, m := range []*reference.Model{
		(&reference.Model{}).WithNodes(fixture.MakeZonedNodes(20, 20, 2)),
		(&reference.Model{Rendezvous: true}).WithNodes(fixture.MakeNodes(40)),
	} {
		b, loads, r := newStrictBounded(m.NewPicker()), map[string]int{}, rand.New(rand.NewPCG(1, 1))
		for range fixture.ScaleCount(600) {
			key := strconv.Itoa(r.IntN(1 + r.IntN(40))) // more distinct keys than the hot-key cache holds
			expected := m.SelectBounded(key, loads, 1, 0, func(string) bool { return true })
			require.Equal(t, expected, fixture.Must(b.Acquire(key)).Node().ID)
			loads[expected]++
		}
	}
}

// No lease is released, so a load above the capacity would remain visible in Loads.
func TestCapacityHoldsUnderContention(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		b := newStrictBounded(algorithm.Build(t, fixture.MakeWeightedNodes(1, 3)))
		fixture.RunConcurrently(32, func(worker int) {
			for range 200 {
				if worker%2 == 0 {
					fixture.Must(b.Acquire("hot"))
				} else {
					fixture.Must(b.AcquireFunc("hot", func(*Node) bool { return true }))
				}
				loads := b.Loads()
				total := float64(loads["a"] + loads["b"])
				assert.LessOrEqual(t, float64(loads["a"]), math.Ceil(total/4), "%v", loads)
				assert.LessOrEqual(t, float64(loads["b"]), math.Ceil(3*total/4), "%v", loads)
			}
		})
		assert.Equal(t, map[string]int{"a": 1600, "b": 4800}, b.Loads())
	})
}

func TestSlackIsTwoByDefault(t *testing.T) {
	p := fixture.NewRing(t, fixture.MakeNodes(100))
	for expected, opts := range map[int][]hashring.Option{
		3: nil, 1: {hashring.WithSlack(0)}, 10: {hashring.WithSlack(math.MaxInt)},
	} {
		b := fixture.Must(hashring.NewBounded(p, 1.25, opts...))
		for range 10 {
			fixture.Must(b.Acquire("hot"))
		}
		assert.Equal(t, expected, b.Loads()[fixture.PickID(p, "hot")])
	}
}

func TestOverflowSkipsIneligibleNodes(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(4))
		b, order := newStrictBounded(p), fixture.CollectIDs(p.Walk("key"))
		fixture.Must(b.Acquire("key"))
		callCounts := map[string]int{}
		lease := fixture.Must(b.AcquireFunc("key", func(n *Node) bool {
			callCounts[n.ID]++
			return n.ID != order[1]
		}))
		assert.Equal(t, order[2], lease.Node().ID)
		assert.Equal(t, 1, slices.Max(slices.Collect(maps.Values(callCounts))))

		_, err := b.AcquireFunc("key", func(*Node) bool { return false })
		require.ErrorIs(t, err, hashring.ErrNoNodes)
		assert.Equal(t, 2, sumLoads(b))
	})
}

func TestCallbackMayReenterOrPanic(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(3))
		b := newStrictBounded(p)
		first := fixture.Must(b.Acquire("key"))
		assert.Panics(t, func() { _, _ = b.AcquireFunc("key", func(*Node) bool { panic("callback failed") }) })
		first.Release()

		generation := 0
		_, err := b.AcquireFunc("key", func(*Node) bool {
			generation++
			require.NoError(t, p.Set(hashring.NodesOf(strconv.Itoa(generation))))
			fixture.Must(b.Acquire("key")).Release()
			return true
		})
		require.ErrorIs(t, err, hashring.ErrNoNodes, "every eligible node was removed during the callback")
		assert.Zero(t, sumLoads(b))

		require.NoError(t, p.Set(fixture.MakeNodes(2)))
		for range 4 {
			fixture.Must(b.Acquire("key"))
		}
		assert.Equal(t, map[string]int{"node-0": 2, "node-1": 2}, b.Loads())
	})
}

func TestBoundedAcceptsEmbeddedPicker(t *testing.T) {
	type service struct {
		sync.Mutex
		Picker
	}
	p := fixture.NewRing(t, fixture.MakeNodes(3))
	assert.Equal(t, fixture.PickID(p, "key"), fixture.Must(newStrictBounded(&service{Picker: p}).Acquire("key")).Node().ID)
}

func TestBoundedTracksReplacementOfEmbeddedRing(t *testing.T) {
	s := &struct{ *hashring.Ring }{fixture.NewRing(t, fixture.MakeNodes(2))}
	b := newStrictBounded(s)
	acquireLeases(b, "key", 4)
	s.Ring = fixture.NewRing(t, fixture.MakeNodes(9)[1:], hashring.WithHash(fixture.HashFNV))
	acquireLeases(b, "key", 14)
	assert.Equal(t, slices.Repeat([]int{2}, 9), slices.Collect(maps.Values(b.Loads())))

	s.Ring = nil
	require.ErrorIs(t, fixture.GetError(b.Acquire("key")), hashring.ErrInvalid)
	assert.Equal(t, 18, sumLoads(b))
}

// simulateTraffic keeps inFlight leases held, releasing the oldest before each Acquire. It
// returns the time average of maximum load / mean load, and the fraction of requests that
// went to their primary.
func simulateTraffic(p Picker, factor float64, slack, inFlight int, nextKey func() string) (peakRatio, primaryFraction float64) {
	const requestCount = 50_000
	b := fixture.Must(hashring.NewBounded(p, factor, hashring.WithSlack(slack)))
	leases, sampleCount := make([]hashring.Lease, inFlight), 0.0
	for i := -inFlight; i < requestCount; i++ {
		key, slot := nextKey(), &leases[(i+inFlight)%inFlight]
		slot.Release()
		if *slot = fixture.Must(b.Acquire(key)); i >= 0 && slot.Node().ID == fixture.PickID(p, key) {
			primaryFraction++
		}
		if i >= 0 && i%100 == 0 {
			peakRatio += float64(slices.Max(slices.Collect(maps.Values(b.Loads())))*p.Len()) / float64(inFlight)
			sampleCount++
		}
	}
	return peakRatio / sampleCount, primaryFraction / requestCount
}

func TestClaimBoundedReducesPeakLoadUnderZipfTraffic(t *testing.T) {
	const nodeCount, inFlight, factor, keyCount = 20, 1000, 1.25, 100_000
	keys := fixture.MakeKeys(keyCount)
	t.Log("Zipf s=1.1, 100,000 keys, 1,000 in flight, 20 nodes")
	t.Logf("%-11s %15s %15s %9s", "", "unbounded peak", "at factor 1.25", "primary")
	for _, algorithm := range fixture.Algorithms {
		p := algorithm.Build(t, fixture.MakeNodes(nodeCount))
		newZipfGenerator := func() func() string {
			z := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, keyCount-1)
			return func() string { return keys[z.Uint64()] }
		}
		unboundedPeak, _ := simulateTraffic(p, 1e9, 2, inFlight, newZipfGenerator())
		boundedPeak, primaryFraction := simulateTraffic(p, factor, 2, inFlight, newZipfGenerator())
		t.Logf("%-11s %15.2f %15.2f %8.1f%%", algorithm.Name, unboundedPeak, boundedPeak, 100*primaryFraction)

		// Zipf's law gives each node's demand. Demand above the capacity overflows to other nodes.
		demand, sum := map[string]float64{}, 0.0
		for rank, key := range keys {
			share := math.Pow(float64(rank+1), -1.1)
			demand[fixture.PickID(p, key)] += share
			sum += share
		}
		limit, maxPrimaryFraction := (math.Ceil(factor*inFlight/nodeCount)+2)/inFlight, 0.0
		for _, d := range demand {
			maxPrimaryFraction += min(d/sum, limit)
		}
		maxDemand := slices.Max(slices.Collect(maps.Values(demand))) / sum
		assert.InDelta(t, maxDemand*nodeCount, unboundedPeak, 4*nodeCount*fixture.ComputeShareSigma(maxDemand, 0, 50_000))
		assert.Greater(t, unboundedPeak, 3.0)
		assert.LessOrEqual(t, boundedPeak, limit*nodeCount+1e-9)
		assert.LessOrEqual(t, primaryFraction, maxPrimaryFraction)
		assert.Greater(t, primaryFraction, 0.7)
	}
}

func TestClaimSlackKeepsLightTrafficOnPrimary(t *testing.T) {
	t.Log("uniform keys, 16 in flight, 20 nodes, factor 1.25")
	for _, algorithm := range fixture.Algorithms {
		var primaryFractions [3]float64
		for slack := range primaryFractions {
			r := rand.New(rand.NewPCG(3, 4))
			nextKey := func() string { return fixture.MakeKeyAt(r.Uint64()) }
			_, primaryFractions[slack] = simulateTraffic(algorithm.Build(t, fixture.MakeNodes(20)), 1.25, slack, 16, nextKey)
		}
		t.Logf("%-11s on the primary at slack 0, 1, 2: %.1f%%, %.1f%%, %.1f%%",
			algorithm.Name, 100*primaryFractions[0], 100*primaryFractions[1], 100*primaryFractions[2])
		assert.InDelta(t, 5.0/20, primaryFractions[0], 0.02, "at capacity 1, only the 5 idle nodes accept a request")
		assert.GreaterOrEqual(t, primaryFractions[2], 0.95)
	}
}
