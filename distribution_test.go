package hashring_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

// The TestClaim tests check the figures in the documentation, and print them under -v.
// Each statistical tolerance is four standard deviations of the theoretical distribution.

func computeSquare(x float64) float64 { return x * x }

// measureChangedFraction returns the fraction of keys whose set of n replicas differs
// between before and after. It fails the test unless each difference replaces one node,
// with changedID as the old or the new one.
func measureChangedFraction(t *testing.T, before, after hashring.Picker, keys []string, n int, changedID string) float64 {
	t.Helper()
	changed := 0
	for _, key := range keys {
		oldIDs, newIDs := fixture.GetReplicaIDs(before, key, n), fixture.GetReplicaIDs(after, key, n)
		if lost, gained := fixture.SubtractIDs(oldIDs, newIDs), fixture.SubtractIDs(newIDs, oldIDs); len(lost) > 0 {
			changed++
			if len(lost) > 1 || lost[0] != changedID && gained[0] != changedID {
				require.Fail(t, "the key moved between unchanged nodes", "key %q: %v to %v", key, oldIDs, newIDs)
			}
		}
	}
	return float64(changed) / float64(len(keys))
}

func TestClaimResizeMovesOneShare(t *testing.T) {
	keys := fixture.MakeKeys(30_000)
	t.Logf("%-10s %8s %8s %8s %11s %8s", "nodes", "replicas", "ideal", "ring", "rendezvous", "modulo")
	for _, c := range []struct{ nodes, replicas int }{{3, 1}, {10, 1}, {30, 1}, {100, 1}, {10, 3}, {100, 3}} {
		ideal := float64(c.replicas) / float64(c.nodes+1)
		var moved []float64
		for _, algorithm := range fixture.Algorithms {
			small, large := algorithm.Build(t, fixture.MakeNodes(c.nodes)), algorithm.Build(t, fixture.MakeNodes(c.nodes+1))
			share := measureChangedFraction(t, small, large, keys, c.replicas, fmt.Sprint("node-", c.nodes))
			tolerance := 4 * fixture.ComputeShareSigma(ideal, algorithm.CountPoints(float64(c.nodes+1)), len(keys))
			assert.InDelta(t, ideal, share, tolerance)
			moved = append(moved, 100*share)

			shrunk := fixture.ClonePicker(large)
			shrunk.Remove("node-1")
			share = measureChangedFraction(t, large, shrunk, keys, c.replicas, "node-1")
			assert.InDelta(t, ideal, share, tolerance)
		}

		modulo := "-"
		if c.replicas == 1 {
			share := 0.0
			for _, key := range keys {
				if h := xxhash.Sum64String(key); h%uint64(c.nodes) != h%uint64(c.nodes+1) {
					share += 1 / float64(len(keys))
				}
			}
			assert.InDelta(t, 1-ideal, share, 4*fixture.ComputeShareSigma(ideal, 0, len(keys)))
			modulo = fmt.Sprintf("%.1f%%", 100*share)
		}
		t.Logf("%3d → %-4d %8d %7.1f%% %7.1f%% %10.1f%% %8s",
			c.nodes, c.nodes+1, c.replicas, 100*ideal, moved[0], moved[1], modulo)
	}
}

func TestClaimWeightedChangeMovesOnlyItsShare(t *testing.T) {
	keys := fixture.MakeKeys(30_000)
	for _, algorithm := range fixture.Algorithms {
		before := algorithm.Build(t, fixture.MakeWeightedNodes(1, 2, 5))
		for _, c := range []struct {
			node         hashring.Node
			total, ideal float64
		}{
			{hashring.Node{ID: "d", Weight: 2}, 10, 2.0 / 10},
			{hashring.Node{ID: "c", Weight: 9}, 12, 9.0/12 - 5.0/8},
			{hashring.Node{ID: "c", Weight: 1}, 8, 5.0/8 - 1.0/4},
		} {
			after := fixture.ClonePicker(before)
			require.NoError(t, after.Add(c.node))
			share := measureChangedFraction(t, before, after, keys, 1, c.node.ID)
			t.Logf("%-11s a:1 b:2 c:5, then %s:%v moves %4.1f%%, ideally %4.1f%%",
				algorithm.Name, c.node.ID, c.node.Weight, 100*share, 100*c.ideal)
			assert.InDelta(t, c.ideal, share, 4*fixture.ComputeShareSigma(c.ideal, algorithm.CountPoints(c.total), len(keys)))
			measureChangedFraction(t, before, after, keys[:3000], 2, c.node.ID)
		}
	}
}

// Half of the points are new, and 9 in 10 of those split another node's arc, so 45% of the
// keys move.
func TestClaimDoublingRingWeightsMovesNearlyHalf(t *testing.T) {
	doubled := fixture.SetWeights(fixture.MakeNodes(10), func(int) float64 { return 2 })
	moved := 0.0
	for _, m := range fixture.Must(hashring.Diff(fixture.NewRing(t, fixture.MakeNodes(10)), fixture.NewRing(t, doubled), 1)) {
		moved += fixture.RequireCanonicalRanges(t, []hashring.Range{m.Range})
	}
	t.Logf("%.1f%% of the keys move", 100*moved)
	assert.InDelta(t, 0.45, moved, 4*fixture.ComputeShareSigma(0.45, 0, 1500))
}

func TestClaimKeysMoveOnlyToAddedNode(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p, keys := algorithm.Build(t, fixture.MakeNodes(1)), fixture.MakeKeys(2000)
		for _, n := range fixture.MakeNodes(100)[1:] {
			before := fixture.ClonePicker(p)
			require.NoError(t, p.Add(n))
			assert.Positive(t, measureChangedFraction(t, before, p, keys, 1, n.ID))
		}
	})
}

func TestClaimRingImbalanceFallsAsSquareRootOfVNodes(t *testing.T) {
	const nodeCount, clusterCount = 10, 200
	var logV, logSigma, logError []float64
	t.Logf("σ/mean of exact shares, %d nodes, root mean square of %d clusters", nodeCount, clusterCount)
	t.Logf("%6s %9s %9s", "vnodes", "measured", "theory")
	for _, vnodes := range []int{1, 10, 100, 150, 1000} {
		variance := 0.0
		for c := range clusterCount {
			ids := fixture.MakeNames(fmt.Sprint(vnodes, "-", c, "-"), nodeCount)
			r := fixture.NewRing(t, hashring.NodesOf(ids...), hashring.WithVNodes(vnodes))
			for _, share := range fixture.Must(r.Shares(1)) {
				variance += computeSquare(share*nodeCount-1) / (nodeCount * clusterCount)
			}
		}
		sigma, theory := math.Sqrt(variance), math.Sqrt((nodeCount-1)/float64(nodeCount*vnodes+1))
		t.Logf("%6d %8.2f%% %8.2f%%", vnodes, 100*sigma, 100*theory)

		// Shares are nearly Gamma(V), whose kurtosis is 3 + 6/V.
		relativeError := math.Sqrt((2+6/float64(vnodes))/((nodeCount-1)*clusterCount)) / 2
		assert.InEpsilon(t, theory, sigma, 4*relativeError)
		logV = append(logV, math.Log(float64(vnodes)))
		logSigma = append(logSigma, math.Log(sigma))
		logError = append(logError, relativeError)
	}

	var mean, sumOfSquares, slope, variance float64
	for _, x := range logV {
		mean += x / float64(len(logV))
	}
	for _, x := range logV {
		sumOfSquares += computeSquare(x - mean)
	}
	for i, x := range logV {
		slope += (x - mean) / sumOfSquares * logSigma[i]
		variance += computeSquare((x - mean) / sumOfSquares * logError[i])
	}
	t.Logf("log-log slope %.3f", slope)
	// The +1 in the denominator of theory changes the expected slope by less than 0.01.
	assert.InDelta(t, -0.5, slope, 0.01+4*math.Sqrt(variance))
}

func TestClaimThreeNodesWithoutVNodesAreImbalanced(t *testing.T) {
	const clusterCount = 1000
	meanLargestShare := 0.0
	for c := range clusterCount {
		r := fixture.NewRing(t, hashring.NodesOf(fixture.MakeNames(fmt.Sprint(c, "-"), 3)...), hashring.WithVNodes(1))
		meanLargestShare += slices.Max(slices.Collect(maps.Values(fixture.Must(r.Shares(1))))) / clusterCount
	}
	t.Logf("the largest of three shares averages %.1f%%; theory 61.1%%", 100*meanLargestShare)
	// The longest of three uniformly random arcs has mean 11/18 and variance 13/648.
	assert.InDelta(t, 11.0/18, meanLargestShare, 4*math.Sqrt(13.0/648/clusterCount))
}

func TestClaimRendezvousSharesAreProportionalToWeights(t *testing.T) {
	keys := fixture.MakeKeys(100_000)
	t.Logf("%-12s %6s %11s %18s", "nodes", "rank", "chi-square", "degrees of freedom")
	for _, c := range []struct {
		name  string
		nodes []hashring.Node
	}{
		{"10 equal", fixture.MakeNodes(10)}, {"100 equal", fixture.MakeNodes(100)}, {"2:1", fixture.MakeWeightedNodes(2, 1)},
		{"1:2:…:30", fixture.SetWeights(fixture.MakeNodes(30), func(i int) float64 { return float64(1 + i) })},
	} {
		p, total := fixture.RendezvousAlgorithm.Build(t, c.nodes), (&reference.Model{Nodes: c.nodes}).SumWeights(nil)
		counts := [2]map[string]float64{{}, {}}
		for _, key := range keys {
			for rank, id := range fixture.GetReplicaIDs(p, key, 2) {
				counts[rank][id]++
			}
		}
		var chiSquare [2]float64
		for _, n := range c.nodes {
			shares := [2]float64{fixture.GetWeight(n) / total}
			for _, first := range c.nodes {
				if first.ID != n.ID {
					shares[1] += fixture.GetWeight(first) / total * fixture.GetWeight(n) / (total - fixture.GetWeight(first))
				}
			}
			for rank, share := range shares {
				expected := share * float64(len(keys))
				chiSquare[rank] += computeSquare(counts[rank][n.ID]-expected) / expected
			}
		}
		// Wilson-Hilferty approximation: the cube root of chi-square is nearly normal.
		df := float64(len(c.nodes) - 1)
		limit := df * math.Pow(1-2/(9*df)+4*math.Sqrt(2/(9*df)), 3)
		for rank, x := range chiSquare {
			t.Logf("%-12s %6d %11.1f %18.0f", c.name, rank+1, x, df)
			assert.Less(t, x, limit)
		}
	}
}

func TestSimilarNamesAndWeakHashesDistributeUniformly(t *testing.T) {
	const sampleCount = 20_000
	r := rand.New(rand.NewPCG(5, 6))
	var uuids, shortKeys []string
	for i := range sampleCount {
		uuids = append(uuids, fmt.Sprintf("%08x-%04x-4%03x-8%03x-%012x",
			r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<12), r.Int64N(1<<48)))
		var word []byte
		for n := i + 1; n > 0; n = (n - 1) / 26 {
			word = append(word, byte('a'+(n-1)%26))
		}
		shortKeys = append(shortKeys, string(word))
	}
	nodes := hashring.NodesOf("10.0.0.1:11211", "10.0.0.2:11211", "10.0.0.3:11211")
	hashCRC32 := func(b []byte) uint64 { return uint64(crc32.ChecksumIEEE(b)) }
	optionsByHash := map[string][]hashring.Option{
		"xxhash": nil, "fnv": {hashring.WithHash(fixture.HashFNV)}, "crc32": {hashring.WithHash(hashCRC32)},
	}
	keysByKind := map[string][]string{"sequential": fixture.MakeNames("", sampleCount), "uuid": uuids, "short": shortKeys}
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		tolerance := 4 * fixture.ComputeShareSigma(1.0/3, algorithm.CountPoints(3), sampleCount)
		for hash, opts := range optionsByHash {
			for kind, keys := range keysByKind {
				counts := fixture.CountKeysByNode(algorithm.Build(t, nodes, opts...), keys)
				for _, n := range nodes {
					assert.InDelta(t, 1.0/3, float64(counts[n.ID])/sampleCount, tolerance, "%s, %s keys", hash, kind)
				}
			}
		}
	})
}

// Node f is one of 3 replicas unless they are three nodes of weight 4, or two of those and
// e.
func TestClaimLaterReplicasFavorLowWeightNodes(t *testing.T) {
	p := fixture.RendezvousAlgorithm.Build(t, fixture.MakeWeightedNodes(4, 4, 4, 4, 1, 1))
	keys, actual := fixture.MakeKeys(30_000), 0.0
	for _, key := range keys {
		if slices.Contains(fixture.GetReplicaIDs(p, key, 3), "f") {
			actual += 1 / float64(len(keys))
		}
	}
	threeHighWeight := 16.0 / 18 * 12 / 14 * 8 / 10
	twoHighWeight := 16.0 * 12 * (1.0/18/17/13 + 1.0/18/14/13 + 1.0/18/14/10) // with e at rank 1, 2 or 3
	expected := 1 - threeHighWeight - twoHighWeight
	t.Logf("weights 4, 4, 4, 4, 1, 1 at 3 replicas: a node of weight 1 holds %.1f%%; theory %.1f%%, proportional 16.7%%",
		100*actual, 100*expected)
	assert.InDelta(t, expected, actual, 4*fixture.ComputeShareSigma(expected, 0, len(keys)))
}

// With probability 9/29 the new primary is in the removed node's zone, and so was not a
// replica.
func TestClaimNewPrimaryAfterRemovalMayNotBeAReplica(t *testing.T) {
	before := fixture.RendezvousAlgorithm.Build(t, fixture.MakeZonedNodes(10, 10, 10))
	after := fixture.ClonePicker(before)
	after.Remove("node-0")
	movedKeys := slices.DeleteFunc(fixture.MakeKeys(60_000), func(key string) bool {
		return fixture.PickID(before, key) != "node-0"
	})
	keysWithoutCopy := slices.DeleteFunc(slices.Clone(movedKeys), func(key string) bool {
		return slices.Contains(fixture.GetReplicaIDs(before, key, 3), fixture.PickID(after, key))
	})
	actual := float64(len(keysWithoutCopy)) / float64(len(movedKeys))
	assert.InDelta(t, 9.0/29, actual, 4*fixture.ComputeShareSigma(9.0/29, 0, len(movedKeys)))
}

func TestClaimMemoryPerNode(t *testing.T) {
	const nodeCount = 1000
	nodes := fixture.MakeNodes(nodeCount)
	for _, c := range []struct {
		name     string
		build    func() hashring.Picker
		maxBytes float64 // a picker stores each node twice, and each token twice besides its point
	}{
		{"Rendezvous", func() hashring.Picker { return fixture.RendezvousAlgorithm.Build(t, nodes) }, 256},
		{"Ring", func() hashring.Picker { return fixture.NewRing(t, nodes) }, 256 + 150*16},
		{"Ring from Balance", func() hashring.Picker {
			return fixture.Must(hashring.Balance(new(hashring.Ring), nodes, 3))
		}, 256 + 150*(16+2*9)},
	} {
		before := fixture.MeasureLiveHeap()
		p := c.build()
		bytesPerNode := float64(fixture.MeasureLiveHeap()-before) / nodeCount
		t.Logf("%-17s retains %4.0f bytes per node at %d nodes", c.name, bytesPerNode, p.Len())
		assert.Less(t, bytesPerNode, c.maxBytes)
	}
}
