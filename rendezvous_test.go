package hashring_test

import (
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

func TestRendezvousMatchesGoRedis(t *testing.T) {
	fixture.ForEachVector(t, "goredis-*", func(t *testing.T, v fixture.Vector) {
		p := fixture.RendezvousAlgorithm.Build(t, v.MakeNodes())
		for _, c := range v.Cases {
			require.Equal(t, c.Nodes[0], fixture.PickID(p, c.Key), "key %q", c.Key)
		}
	})
}

func TestRendezvousDependsOnlyOnWeightRatios(t *testing.T) {
	collectOrders := func(nodes []hashring.Node) [][]string {
		return fixture.CollectOrders(fixture.RendezvousAlgorithm.Build(t, nodes))
	}
	expected := collectOrders(fixture.MakeNodes(30))
	for _, weight := range []float64{1e-6, 3, 1e15} {
		assert.Equal(t, expected, collectOrders(fixture.SetWeights(fixture.MakeNodes(30), func(int) float64 { return weight })))
	}
	assert.Equal(t, collectOrders(fixture.MakeWeightedNodes(1, 2, 5)), collectOrders(fixture.MakeWeightedNodes(2, 4, 10)))
}

func TestRendezvousAcceptsLargeWeightRatio(t *testing.T) {
	p := fixture.RendezvousAlgorithm.Build(t, fixture.MakeWeightedNodes(1e9, 1))
	assert.Equal(t, map[string]int{"a": 1000}, fixture.CountKeysByNode(p, fixture.MakeKeys(1000)))
	assert.Equal(t, []string{"a", "b"}, fixture.GetReplicaIDs(p, "key", 2))
}

// A key equal to a node's ID has the same hash, so that node's score is 0.
func TestRendezvousRanksANodeLastForItsOwnID(t *testing.T) {
	p := fixture.RendezvousAlgorithm.Build(t, fixture.MakeNodes(20))
	assert.Equal(t, "node-7", fixture.CollectIDs(p.Walk("node-7"))[19])
}

// 3,000 keys reach the rare paths: a score threshold that passes too few nodes, and cost
// bounds too close to decide the winner.
func TestRendezvousMatchesModelOnManyKeys(t *testing.T) {
	for name, nodes := range map[string][]hashring.Node{
		"unweighted":  fixture.MakeNodes(40),
		"three":       fixture.MakeWeightedNodes(1, 2, 3),
		"distinct":    fixture.SetWeights(fixture.MakeNodes(40), func(i int) float64 { return 1 + float64(i)/7 }),
		"geometric":   fixture.SetWeights(fixture.MakeNodes(21), func(i int) float64 { return math.Pow(10, float64(i-6)) }),
		"zones":       fixture.SetWeights(fixture.MakeZonedNodes(20, 12, 1), func(i int) float64 { return float64(1 + i%3) }),
		"many zones":  fixture.MakeZonedNodes(slices.Repeat([]int{2}, 20)...),
		"small zones": fixture.MakeZonedNodes(30, 3),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := (&reference.Model{Rendezvous: true}).WithNodes(nodes)
			p := m.NewPicker()
			for _, key := range fixture.MakeKeys(3000) {
				expected := m.ComputeOrder(key)
				for n := 1; n <= min(5, len(expected)); n++ {
					require.Equal(t, expected[:n], fixture.GetReplicaIDs(p, key, n), "key %q", key)
				}
			}
		})
	}
}

// makeIDWithScore returns a node ID that, under HashExact, has the given score for the key
// at position 0.
func makeIDWithScore(score uint64) string {
	x := score * 0x59071d96d81ecd35
	x ^= x>>27 ^ x>>54
	x ^= x<<25 ^ x<<50
	return fixture.MakeKeyAt(x ^ x>>12 ^ x>>24 ^ x>>36 ^ x>>48 ^ x>>60)
}

func TestRendezvousDistinguishesAdjacentScores(t *testing.T) {
	for _, maxScore := range []uint64{math.MaxUint64, 1<<63 + 3, 1000} {
		for _, zoneSizes := range [][]int{{8}, {2, 2, 2, 2}} {
			nodes, expected := fixture.MakeZonedNodes(zoneSizes...), []string{}
			for i := range nodes {
				// The first node of each zone scores highest, so zone order equals score order.
				nodes[i].ID = makeIDWithScore(maxScore - uint64(i%zoneSizes[0]*len(zoneSizes)+i/zoneSizes[0]))
				expected = append(expected, makeIDWithScore(maxScore-uint64(i)))
			}
			unweighted := fixture.RendezvousAlgorithm.Build(t, nodes, hashring.WithHash(fixture.HashExact))
			lowWeightNode := hashring.Node{ID: makeIDWithScore(0), Zone: "zone-0", Weight: 1e-6}
			nodes = append(fixture.SetWeights(nodes, func(int) float64 { return 7 }), lowWeightNode)
			weighted := fixture.RendezvousAlgorithm.Build(t, nodes, hashring.WithHash(fixture.HashExact))
			for n := 1; n <= len(expected); n++ {
				assert.Equal(t, expected[:n], fixture.GetReplicaIDs(unweighted, fixture.MakeKeyAt(0), n))
				assert.Equal(t, expected[:n], fixture.GetReplicaIDs(weighted, fixture.MakeKeyAt(0), n))
			}
		}
	}
}

func TestRendezvousHashesAKeyOnce(t *testing.T) {
	callCount := 0
	p := fixture.RendezvousAlgorithm.Build(t, fixture.MakeNodes(100), fixture.WithCountingHash(&callCount))
	callCount = 0
	assert.Len(t, fixture.CollectIDs(p.Walk("key")), 100)
	assert.Equal(t, 1, callCount)
}

func TestCustomHashMayModifyItsArgument(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(5), hashring.WithHash(func(b []byte) uint64 {
			defer clear(b)
			return xxhash.Sum64(b)
		}))
		expected := fixture.CollectOrders(algorithm.Build(t, fixture.MakeNodes(5), hashring.WithHash(xxhash.Sum64)))
		assert.Equal(t, expected, fixture.CollectOrders(p))
		key := []byte("key")
		fixture.Must(p.PickBytes(key))
		assert.Equal(t, "key", string(key))
	})
}
