package hrw

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/score"
)

// computeBaseOrder is the reference model: it sorts all nodes by exact cost, score and index.
func computeBaseOrder(key uint64, seeds []uint64, weights []float64) []uint32 {
	nodes := make([]uint32, len(seeds))
	for i := range nodes {
		nodes[i] = uint32(i)
	}
	slices.SortStableFunc(nodes, func(a, b uint32) int {
		scoreA, scoreB, byCost := score.Compute(key, seeds[a]), score.Compute(key, seeds[b]), 0
		if weights != nil {
			byCost = cmp.Compare(score.ComputeCost(scoreA, weights[a]), score.ComputeCost(scoreB, weights[b]))
		}
		return cmp.Or(byCost, cmp.Compare(scoreB, scoreA))
	})
	return nodes
}

// limitPerZone returns nodes without those after the first maxCount of their zone.
func limitPerZone(nodes, nodeZones []uint32, maxCount int) []uint32 {
	zoneCounts := map[uint32]int{}
	return slices.DeleteFunc(slices.Clone(nodes), func(node uint32) bool {
		zoneCounts[nodeZones[node]]++
		return zoneCounts[nodeZones[node]] > maxCount
	})
}

// computePreferenceOrder sorts nodes, which are in base order, by round.
func computePreferenceOrder(nodes, nodeZones []uint32) []uint32 {
	zoneCounts, round := map[uint32]int{}, map[uint32]int{}
	for _, node := range nodes {
		round[node] = zoneCounts[nodeZones[node]]
		zoneCounts[nodeZones[node]]++
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b uint32) int { return round[a] - round[b] })
}

// A tableInput holds the arguments of New.
type tableInput struct {
	seeds     []uint64
	weights   []float64
	nodeZones []uint32
}

func (input tableInput) countZones() int { return int(slices.Max(input.nodeZones)) + 1 }

// Each of zoneAssignments returns the zone of node i, out of count nodes.
var zoneAssignments = map[string]func(i, count int) int{
	"one zone":                  func(_, _ int) int { return 0 },
	"2 zones":                   func(i, _ int) int { return i % 2 },
	"3 zones":                   func(i, _ int) int { return i % 3 },
	"4 zones":                   func(i, _ int) int { return i % 4 },
	"6 zones":                   func(i, _ int) int { return i % 6 },
	"9 zones":                   func(i, _ int) int { return i % 9 },
	"30 zones":                  func(i, _ int) int { return i % 30 },
	"zones of 2":                func(i, _ int) int { return i / 2 },
	"zones of 1":                func(i, _ int) int { return i },
	"sizes 1, n-1":              func(i, _ int) int { return min(i, 1) },
	"sizes 1, 1, n-2":           func(i, _ int) int { return min(i, 2) },
	"heavy zone and zones of 1": func(i, count int) int { return max(0, i-count*3/4) },
	"heavy zone and zones of 3": func(i, count int) int { return max(0, i-count/2+2) / 3 },
	"doubling sizes":            func(i, _ int) int { return bits.Len(uint(i)) },
}

// Each of weightAssignments returns the weight of node i, out of count nodes.
var weightAssignments = map[string]func(i, count int) float64{
	"equal":       nil,
	"from 1 to 2": func(i, count int) float64 { return 1 + float64(i)/float64(count) },
	"1 or 1000":   func(i, count int) float64 { return float64(1 + 999*(1-2*i/count)) },
	"geometric":   func(i, count int) float64 { return math.Pow(10, 15-21*float64(i)/float64(count)) },
}

// runWithEachInputShape runs test for every pair of a zone assignment and a weight
// assignment. generateInput returns count nodes of that shape, with random seeds.
func runWithEachInputShape(t *testing.T, test func(t *testing.T, random *rand.Rand, generateInput func(count int) tableInput)) {
	t.Helper()
	for zoneName, getZone := range zoneAssignments {
		for weightName, getWeight := range weightAssignments {
			t.Run(zoneName+"/"+weightName, func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 1))
				test(t, random, func(count int) (input tableInput) {
					for i := range count {
						input.seeds = append(input.seeds, random.Uint64())
						input.nodeZones = append(input.nodeZones, uint32(getZone(i, count)))
						if getWeight != nil {
							input.weights = append(input.weights, getWeight(i, count))
						}
					}
					return input
				})
			})
		}
	}
}

// checkTable compares the result of every Table method for key with the reference model.
func checkTable(t *testing.T, random *rand.Rand, input tableInput, key uint64) {
	t.Helper()
	table := New(input.seeds, input.weights, input.nodeZones, input.countZones())
	baseOrder := computeBaseOrder(key, input.seeds, input.weights)
	expected := computePreferenceOrder(baseOrder, input.nodeZones)
	require.Equal(t, expected[0], table.FindBest(key))
	for count := 2; count <= min(MaxPrefixLength, len(expected)); count++ {
		if actual := make([]uint32, count); table.SelectPrefix(actual, key) {
			require.Equal(t, expected[:count], actual)
		}
	}

	count := 1 + random.IntN(len(expected))>>random.IntN(4)
	for seenCount := 0; seenCount == 0 || seenCount <= input.countZones() && input.countZones() > 1; {
		actual, order := table.AppendCandidates(nil, key, seenCount, count), baseOrder
		require.GreaterOrEqual(t, len(actual), min(count, input.countZones()))
		seenCount += len(actual)
		if count <= input.countZones() && input.countZones() > 1 {
			actual, order = limitPerZone(actual, input.nodeZones, 1), expected
		} else {
			require.GreaterOrEqual(t, len(actual), count)
		}
		require.Equal(t, order[:len(actual)], actual)
	}
	if input.countZones() > 1 {
		actual := table.AppendByZone(nil, key, slices.Repeat([]uint32{2}, input.countZones()))
		require.Equal(t, limitPerZone(baseOrder, input.nodeZones, 2), limitPerZone(actual, input.nodeZones, 2))
	}
}

func getTrialCount() int {
	if testing.Short() {
		return 10
	}
	return 60
}

func TestTableAgreesWithASort(t *testing.T) {
	runWithEachInputShape(t, func(t *testing.T, random *rand.Rand, generateInput func(int) tableInput) {
		for range getTrialCount() {
			checkTable(t, random, generateInput(2+random.IntN(200)>>random.IntN(5)), random.Uint64())
		}
		for range getTrialCount() / 10 { // enough nodes to enable the AVX2 filters
			checkTable(t, random, generateInput(256+random.IntN(1000)), random.Uint64())
		}
	})
}

// Up to four nodes are given the cost of a node near the start of the preference order,
// with a relative difference from zero to about 10%.
func TestTiesAndNearTiesAgreeWithASort(t *testing.T) {
	const inverse = 0x59071d96d81ecd35 // of the multiplier in score.Compute, modulo 2^64
	require.Equal(t, uint64(1), score.Compute(0, inverse))
	runWithEachInputShape(t, func(t *testing.T, random *rand.Rand, generateInput func(int) tableInput) {
		for range getTrialCount() {
			input, key := generateInput(2+random.IntN(100)>>random.IntN(4)), random.Uint64()
			preferenceOrder := computePreferenceOrder(computeBaseOrder(key, input.seeds, input.weights), input.nodeZones)
			for range 1 + random.IntN(4) {
				source := preferenceOrder[random.IntN(min(len(preferenceOrder), MaxPrefixLength+1))]
				target := random.IntN(len(preferenceOrder))
				targetScore := score.Compute(key, input.seeds[source])
				if input.weights != nil && random.IntN(2) == 0 { // the same cost, from a different score and weight
					otherScore := random.Uint64()
					input.weights[target] = score.ComputeCost(otherScore, 1) / score.ComputeCost(targetScore, input.weights[source])
					targetScore = otherScore
				} else if input.weights != nil {
					input.weights[target] = input.weights[source]
				}
				delta := ^targetScore / 10 >> random.IntN(70)
				input.seeds[target] = key ^ []uint64{targetScore, targetScore + delta, targetScore - delta}[random.IntN(3)]*inverse
			}
			checkTable(t, random, input, key)
		}
	})
}

// The worst case for the light nodes is six equal zones. Five entries then cover fewer
// than three zones with a probability of at most 15 × (2/6)^5, or 6.2%. Near ties and the
// threshold filter add slightly to that. A heavy zone classified as light would make
// most keys fall back.
func TestSelectPrefixRarelyFallsBack(t *testing.T) {
	runWithEachInputShape(t, func(t *testing.T, random *rand.Rand, generateInput func(int) tableInput) {
		input := generateInput(180)
		table, fallbackCount := New(input.seeds, input.weights, input.nodeZones, input.countZones()), 0
		for range 200 {
			if !table.SelectPrefix(make([]uint32, 3), random.Uint64()) {
				fallbackCount++
			}
		}
		require.Less(t, fallbackCount, 200/4)
	})
}

func TestTableLargerThanAChunkAgreesWithASort(t *testing.T) {
	if testing.Short() {
		t.Skip("sorts thousands of nodes for each input shape")
	}
	runWithEachInputShape(t, func(t *testing.T, random *rand.Rand, generateInput func(int) tableInput) {
		checkTable(t, random, generateInput(score.ChunkLength+1+random.IntN(1000)), random.Uint64())
	})
}

func TestHeavyZoneContributesOneCandidate(t *testing.T) {
	random, input := rand.New(rand.NewPCG(2, 2)), tableInput{}
	for i := range 1000 {
		input.seeds = append(input.seeds, random.Uint64())
		input.nodeZones = append(input.nodeZones, uint32(max(0, i-899)))
	}
	table := New(input.seeds, nil, input.nodeZones, input.countZones())
	for range 20 {
		actual := table.AppendCandidates(nil, random.Uint64(), 0, 8)
		require.GreaterOrEqual(t, len(actual), 8)
		require.Equal(t, limitPerZone(actual, input.nodeZones, 1), actual)
	}
}
