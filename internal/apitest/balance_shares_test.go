package apitest_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// At 3 replicas a hashed share has σ of about 1/√(3V), and the worst of n deviates by over
// σ/2 in all but 0.4ⁿ of clusters.
func TestClaimBalancedImbalanceFallsAsVNodes(t *testing.T) {
	const nodeCount = 20
	t.Logf("the largest deviation of a share, %d nodes at 3 replicas; balanced is the largest after each of 10 joins and leaves", nodeCount)
	t.Logf("%6s %8s %8s %9s %9s", "vnodes", "hashed", "1/√V", "balanced", "tolerance")
	for _, vnodes := range []int{10, 30, 150, 1000} {
		h := newBalanceHistory(t, 1, vnodes, 3, 0, 1).addNodes(nodeCount).buildRing()
		fairShares, _ := computeFairShares(h.nodes, 3)
		hashed := measureCopyDeviation(h.ring, 3, fairShares)
		h.balanceAndCheck().repeatChange(10, func() *balanceHistory { return h.addOrRemoveNode(nodeCount) })
		t.Logf("%6d %7.2f%% %7.2f%% %8.3f%% %8.2f%%", vnodes, 100*hashed, 100/math.Sqrt(float64(vnodes)), 100*h.copyDeviation, 100*h.getTolerance())
		assert.Greater(t, hashed, 0.5/math.Sqrt(3*float64(vnodes)))
		assert.LessOrEqual(t, h.copyDeviation, h.getTolerance())
	}
}

func TestClaimBalanceReducesTheLargestShare(t *testing.T) {
	const nodeCount, replicas = 99, 3
	clusterCount, keys := fixture.ScaleCount(60), fixture.MakeKeys(fixture.ScaleCount(600_000))
	var hashed, balanced []float64
	measurePeakToMean := func(r *hashring.Ring) float64 {
		return slices.Max(slices.Collect(maps.Values(fixture.Must(r.Shares(replicas))))) * nodeCount / replicas
	}
	for seed := range uint64(clusterCount) {
		h := newBalanceHistory(t, seed, 150, replicas, 3, 1).addNodes(nodeCount).buildRing()
		hashed = append(hashed, measurePeakToMean(h.ring))
		balanced = append(balanced, measurePeakToMean(h.balanceUnchecked().ring))
	}
	slices.Sort(hashed)
	t.Logf("the largest share of %d nodes in 3 zones, at %d replicas, over the mean", nodeCount, replicas)
	t.Logf("hashed, exact shares of %d clusters: median %.3f, from %.3f to %.3f", clusterCount, hashed[clusterCount/2], hashed[0], hashed[clusterCount-1])
	t.Logf("the same after Balance: at most %.4f", slices.Max(balanced))
	assert.LessOrEqual(t, slices.Max(balanced), 1.01)
	// All 99 shares are under 1.1, which is 1.2σ, in one cluster of 100,000.
	assert.Greater(t, hashed[clusterCount/2], 1.1)

	maxKeys := 0
	for _, batch := range fixture.Must(fixture.RendezvousAlgorithm.Build(t, fixture.MakeThreeZoneNodes(nodeCount)).Group(keys, replicas)) {
		maxKeys = max(maxKeys, len(batch.Indexes))
	}
	mean := float64(len(keys)) * replicas / nodeCount
	t.Logf("Rendezvous, counting %d keys: %.3f, where one σ of counting is %.3f", len(keys), float64(maxKeys)/mean, 1/math.Sqrt(mean))
	assert.Less(t, float64(maxKeys), mean+5*math.Sqrt(mean))
}

func TestBalanceGivesAZoneItsCopies(t *testing.T) {
	nodes := fixture.MakeZonedNodes(4, 4, 2)
	shares := fixture.Must(fixture.Must(hashring.Balance(new(hashring.Ring), nodes, 3)).Shares(3))
	for i, expected := range []float64{0.25, 0.25, 0.25, 0.25, 0.25, 0.25, 0.25, 0.25, 0.5, 0.5} {
		assert.InEpsilon(t, expected, shares[nodes[i].ID], 0.01)
	}
}

// Each of tokenGenerators returns the tokens of node i for step j of count.
var tokenGenerators = []func(rng *rand.Rand, i, j, count uint64) []uint64{
	func(*rand.Rand, uint64, uint64, uint64) []uint64 { return nil },                                // hashed
	func(rng *rand.Rand, _, j, _ uint64) []uint64 { return []uint64{rng.Uint64()}[min(j, 1):] },     // one
	func(_ *rand.Rand, i, j, count uint64) []uint64 { return []uint64{i*count + j} },                // consecutive
	func(_ *rand.Rand, _, j, count uint64) []uint64 { return []uint64{math.MaxUint64 / count * j} }, // equal
	func(*rand.Rand, uint64, uint64, uint64) []uint64 { return []uint64{0, math.MaxUint64} },        // at the ends
	func(rng *rand.Rand, _, _, _ uint64) []uint64 { return []uint64{rng.Uint64() >> 16} },           // in one cluster
	func(rng *rand.Rand, i, _, _ uint64) []uint64 {
		return []uint64{i*0x9e3779b97f4a7c15 + rng.Uint64()>>16}
	}, // in a cluster each
	func(rng *rand.Rand, i, _, _ uint64) []uint64 { // some clustered, the others hashed
		return []uint64{(i+1)<<58 + rng.Uint64()>>32}[min(i%3, 1):]
	},
	func(rng *rand.Rand, _, _, _ uint64) []uint64 { // four times as many as usual
		return []uint64{rng.Uint64(), rng.Uint64(), rng.Uint64(), 1 << 63}
	},
}

// runBalanceHistory starts from one of tokenGenerators, and makes one change for each of steps.
func runBalanceHistory(t *testing.T, seed uint64, steps []byte) {
	rng := rand.New(rand.NewPCG(seed, 0))
	vnodes := fixture.ChooseOne(rng, 1, 2, 10, 30, 150, 150, 1000)
	minWeight := max(0.1, float64(min(vnodes, 10))/float64(vnodes))
	weights := fixture.ChooseOne(rng, []float64{1}, []float64{1, 2, 3}, []float64{minWeight, minWeight, 1, 1.3, 8})
	h := newBalanceHistory(t, seed, vnodes, fixture.ChooseOne(rng, 1, 2, 3, 3, 4, 7, math.MaxInt), fixture.ChooseOne(rng, 0, 0, 2, 3, 5), weights...)
	h.addNodes(1 + rng.IntN(fixture.ChooseOne(rng, 6, 6+2000/(vnodes+50))))
	generateTokens := fixture.ChooseOne(rng, tokenGenerators...)
	for i := range h.nodes {
		for j := range vnodes {
			h.nodes[i].Tokens = append(h.nodes[i].Tokens, generateTokens(rng, uint64(i), uint64(j), uint64(vnodes))...)
		}
	}
	h.buildRing().balanceAndCheck()

	for _, step := range steps {
		switch count := 1 + int(step>>6); step % 8 {
		case 0, 1:
			h.addNodes(count)
		case 2, 3:
			h.removeNodes(count)
		case 4:
			h.replaceNode().removeNodes(count - 1).addNodes(1)
		case 5:
			h.reweightNode(weights...)
		case 6:
			h.replicas = count
		case 7: // enable zones, and move one node to a zone that may be new
			for i := 0; h.zoneCount == 0 && i < len(h.nodes); i++ {
				h.nodes[i].Zone = fmt.Sprint("zone-", i%3)
			}
			h.zoneCount, h.chooseNode().Zone = max(h.zoneCount, 3), fmt.Sprint("zone-", rng.IntN(6))
		}
		if h.copyDeviation = 0; h.balanceAndCheck().copyDeviation <= h.getTolerance() {
			h.requireStable()
		}
	}
}

func TestBalanceIsFairAfterAnyHistory(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for seed := range uint64(fixture.ScaleCount(120)) {
		steps := []byte{byte(rng.Uint32()), byte(rng.Uint32()), byte(rng.Uint32()), byte(rng.Uint32())}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runBalanceHistory(t, seed, steps) })
	}
}

func FuzzBalance(f *testing.F) {
	f.Add(uint64(1), []byte{0, 2, 4, 5, 6, 7})
	f.Fuzz(func(t *testing.T, seed uint64, steps []byte) { runBalanceHistory(t, seed, steps[:min(len(steps), 12)]) })
}
