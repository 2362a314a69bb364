package hashring_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

func TestRingKeyBelongsToFirstPointStrictlyAbove(t *testing.T) {
	nodes := []hashring.Node{{ID: "a", Tokens: []uint64{100}}, {ID: "b", Tokens: []uint64{200}}}
	r := fixture.NewRing(t, nodes, hashring.WithHash(fixture.HashExact))
	aFirst, bFirst := []string{"a", "b"}, []string{"b", "a"}
	for hash, expected := range map[uint64][]string{
		0: aFirst, 99: aFirst, 100: bFirst, 199: bFirst, 200: aFirst, math.MaxUint64: aFirst,
	} {
		require.Equal(t, hash, r.Hash(fixture.MakeKeyAt(hash)))
		assert.Equal(t, expected[0], fixture.PickID(r, fixture.MakeKeyAt(hash)), "hash %d", hash)
		assert.Equal(t, expected, fixture.GetReplicaIDs(r, fixture.MakeKeyAt(hash), 2), "hash %d", hash)
	}
}

func TestRingMatchesModelAtEveryPoint(t *testing.T) {
	m := (&reference.Model{CustomHash: fixture.HashExact}).WithNodes(fixture.MakeNodes(5))
	r := m.NewPicker()
	for _, points := range m.Points {
		for _, point := range points {
			for _, key := range []string{fixture.MakeKeyAt(point - 1), fixture.MakeKeyAt(point)} {
				require.Equal(t, m.ComputeOrder(key)[:3], fixture.GetReplicaIDs(r, key, 3))
			}
		}
	}
}

func TestRingRoundsPointsHalfUp(t *testing.T) {
	for weight, expected := range map[float64]int{1: 10, 1.04: 10, 1.25: 13, 2.75: 28} {
		callCount := 0
		fixture.NewRing(t, fixture.MakeWeightedNodes(weight), hashring.WithVNodes(10), fixture.WithCountingHash(&callCount))
		assert.Equal(t, expected, callCount, "weight %v", weight)
	}
}

func TestRingHashesOnlyChangedNodes(t *testing.T) {
	callCount := 0
	r := fixture.NewRing(t, fixture.MakeNodes(1000), fixture.WithCountingHash(&callCount))
	require.Equal(t, 150_000, callCount)

	callCount = 0
	allocatedBytes := fixture.MeasureAllocatedBytes(func() { require.NoError(t, r.Set(fixture.MakeNodes(1000))) })
	assert.Less(t, allocatedBytes, uint64(8*150_000), "Set with the same nodes must not copy the points")
	r.Remove("node-7")
	assert.Zero(t, callCount)
	require.NoError(t, r.Add(hashring.Node{ID: "new"}))
	assert.Equal(t, 150, callCount)
	require.NoError(t, r.SetWeight("new", 2))
	assert.Equal(t, 450, callCount)
}

// Without a separator, point 11 of node "1" and point 1 of node "11" would collide.
func TestRingPointNamesAreUnambiguous(t *testing.T) {
	points := map[uint64]bool{}
	nodes := hashring.NodesOf("1", "11", "111", "db", "db1", "db#1", "h:55", "h:555")
	fixture.NewRing(t, nodes, hashring.WithHash(func(b []byte) uint64 {
		points[xxhash.Sum64(b)] = true
		return xxhash.Sum64(b)
	}))
	assert.Len(t, points, 8*150)
}

func TestRingReplicasIncludeLowWeightNode(t *testing.T) {
	r := fixture.NewRing(t, fixture.MakeWeightedNodes(1024, 1024, 5))
	for _, key := range fixture.MakeKeys(1000) {
		require.ElementsMatch(t, []string{"a", "b", "c"}, fixture.GetReplicaIDs(r, key, 3))
	}
}

func TestRingReplicasMatchModelOnSkewedClusters(t *testing.T) {
	for name, nodes := range fixture.MakeSkewedClusters() {
		t.Run(name, func(t *testing.T) {
			m, r := (&reference.Model{}).WithNodes(nodes), fixture.NewRing(t, nodes)
			for _, key := range fixture.MakeKeys(fixture.ScaleCount(60)) {
				assert.Equal(t, m.ComputeOrder(key)[:3], fixture.GetReplicaIDs(r, key, 3))
			}
		})
	}
}

func TestRingMemoryPerPointIsBounded(t *testing.T) {
	for _, c := range []struct {
		nodes            []hashring.Node
		maxBytesPerPoint float64
	}{{fixture.MakeNodes(100), 17}, {fixture.MakeNodes(1000), 17}, {fixture.MakeZonedNodes(300, 300, 1), 24}} {
		before := fixture.MeasureLiveHeap()
		var rings [8]*hashring.Ring
		for i := range rings {
			rings[i] = fixture.NewRing(t, c.nodes)
		}
		perPoint := float64(fixture.MeasureLiveHeap()-before) / float64(len(rings)*rings[0].Len()*150)
		assert.LessOrEqual(t, perPoint, c.maxBytesPerPoint, "%d nodes", len(c.nodes))
	}
}

func TestRingMixesTokensAndHashedPoints(t *testing.T) {
	nodes := append(fixture.MakeNodes(3), hashring.Node{ID: "pinned", Tokens: []uint64{1 << 63, 5, 1 << 63}})
	r := fixture.NewRing(t, nodes, hashring.WithHash(fixture.HashExact))
	assert.Equal(t, "pinned", fixture.PickID(r, fixture.MakeKeyAt(4)))
	assert.Equal(t, "pinned", fixture.PickID(r, fixture.MakeKeyAt(1<<63-1)))
	assert.Equal(t, nodes, r.Nodes(), "Nodes must return the tokens as given")
}

func TestRingAllocationScalesLinearly(t *testing.T) {
	if testing.Short() {
		t.Skip("builds 15 million points")
	}
	var allocatedBytes []float64
	for _, n := range []int{10_000, 100_000} {
		nodes := fixture.MakeNodes(n)
		var r *hashring.Ring
		allocatedBytes = append(allocatedBytes, float64(fixture.MeasureAllocatedBytes(func() { r = fixture.NewRing(t, nodes) })))
		lastID := nodes[n-1].ID
		assert.Equal(t, lastID, fixture.PickID(r, findKeyOwnedBy(r, lastID)), "%d nodes", n)
	}
	assert.InDelta(t, 10, allocatedBytes[1]/allocatedBytes[0], 1)
}

// findKeyOwnedBy returns a key whose hash is in one of the primary ranges of the node id.
func findKeyOwnedBy(r *hashring.Ring, id string) string {
	ranges := fixture.Must(r.Ranges(id, 1))
	for i := 0; ; i++ {
		key := fmt.Sprint(i)
		hash := r.Hash(key)
		if slices.ContainsFunc(ranges, func(r hashring.Range) bool { return r.Contains(hash) }) {
			return key
		}
	}
}
