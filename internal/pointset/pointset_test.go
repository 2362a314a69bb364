package pointset

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/radix"
)

// A ringShape defines the point count and the zone of each node.
type ringShape struct {
	nodeCount, zoneCount   int
	getPointCount, getZone func(node int) int
	isClustered            bool // each node's points are consecutive
}

func makeConstantFunc(value int) func(int) int { return func(int) int { return value } }
func makeModuloFunc(modulus int) func(int) int { return func(node int) int { return node % modulus } }

// overrideFirst returns a function that is first for node 0, and getOther otherwise.
func overrideFirst(first int, getOther func(int) int) func(int) int {
	return func(node int) int {
		if node == 0 {
			return first
		}
		return getOther(node)
	}
}

var (
	evenShapes = map[string]ringShape{
		"two points":  {2, 1, makeConstantFunc(1), makeConstantFunc(0), false},
		"one zone":    {100, 1, makeConstantFunc(20), makeConstantFunc(0), false},
		"three zones": {30, 3, makeConstantFunc(50), makeModuloFunc(3), false},
		"many zones":  {200, 100, makeConstantFunc(10), makeModuloFunc(100), false},
	}
	unevenShapes = map[string]ringShape{
		"small zone":       {601, 3, makeConstantFunc(150), overrideFirst(2, makeModuloFunc(2)), false},
		"light node":       {3, 1, overrideFirst(10, makeConstantFunc(150_000)), makeConstantFunc(0), false},
		"clustered tokens": {300, 3, makeConstantFunc(150), func(node int) int { return node / 100 }, true},
		"heavy nodes":      {41, 3, overrideFirst(10, makeConstantFunc(600)), overrideFirst(2, makeModuloFunc(2)), false},
	}
)

// generatePoints returns sorted random points, and the point count of each node.
func (shape ringShape) generatePoints(random *rand.Rand) (points Points, counts []uint32) {
	var unsorted Points
	for node := range shape.nodeCount {
		counts = append(counts, uint32(shape.getPointCount(node)))
		for range shape.getPointCount(node) {
			position := random.Uint64()
			if shape.isClustered {
				position = uint64(node)*(math.MaxUint64/uint64(shape.nodeCount)) + position>>32
			}
			unsorted.Positions, unsorted.Owners = append(unsorted.Positions, position), append(unsorted.Owners, uint32(node))
		}
	}
	points = MakePoints(len(unsorted.Positions))
	copy(points.Positions, unsorted.Positions)
	copy(points.Owners, unsorted.Owners)
	radix.Sort(points.Positions, points.Owners)
	return points, counts
}

func runWithEachShape(t *testing.T, shapes map[string]ringShape, test func(t *testing.T, random *rand.Rand, shape ringShape, set *Set)) {
	t.Helper()
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			random, nodeZones := rand.New(rand.NewPCG(1, 1)), make([]uint32, shape.nodeCount)
			for node := range nodeZones {
				nodeZones[node] = uint32(shape.getZone(node))
			}
			set := New(shape.generatePoints(random)).WithZones(nodeZones, shape.zoneCount, !shape.isClustered)
			test(t, random, shape, &set)
		})
	}
}

// listOwners is the reference model: the owner of every point, clockwise from start.
func listOwners(set *Set, start int) []uint32 {
	owners := make([]uint32, len(set.Positions))
	for i := range owners {
		owners[i] = set.Index.Owner((start + i) % len(owners))
	}
	return owners
}

// limitPerGroup returns the first maxCount distinct nodes of each group, in their original order.
func limitPerGroup(nodes []uint32, maxCount int, getGroup func(node int) int) (retained []uint32) {
	isSeen, groupCounts := make([]bool, slices.Max(nodes)+1), map[int]int{}
	for _, node := range nodes {
		if !isSeen[node] && groupCounts[getGroup(int(node))] < maxCount {
			retained = append(retained, node)
			groupCounts[getGroup(int(node))]++
		}
		isSeen[node] = true
	}
	return retained
}

// collectCandidates calls AppendCandidates until it appends nothing, and returns all results.
func collectCandidates(set *Set, start, replicaCount int) (owners []uint32) {
	for {
		offset := len(owners)
		if owners = set.AppendCandidates(owners, start, offset, replicaCount); len(owners) == offset {
			return owners
		}
	}
}

func TestAppendCandidatesScansEveryPointOfAnEvenRing(t *testing.T) {
	runWithEachShape(t, evenShapes, func(t *testing.T, random *rand.Rand, _ ringShape, set *Set) {
		for _, start := range []int{0, random.IntN(len(set.Positions)), len(set.Positions) - 1, len(set.Positions)} {
			require.Equal(t, listOwners(set, start), collectCandidates(set, start, 2)[:len(set.Positions)])
		}
	})
}

func TestSelectPrefixIsCorrectOrFallsBack(t *testing.T) {
	runWithEachShape(t, evenShapes, func(t *testing.T, _ *rand.Rand, shape ringShape, set *Set) {
		getDomain, fallbackCount := shape.getZone, 0
		if shape.zoneCount == 1 {
			getDomain = func(node int) int { return node }
		}
		for point := range len(set.Positions) + 1 {
			expected := limitPerGroup(listOwners(set, point)[:min(40, len(set.Positions))], 1, getDomain)
			for replicaCount := 2; replicaCount <= min(3, shape.nodeCount); replicaCount++ {
				if first, second, third, ok := set.SelectPrefix(point, replicaCount); ok {
					require.Equal(t, expected[:replicaCount], []uint32{first, second, third}[:replicaCount])
				} else {
					fallbackCount++
				}
			}
		}
		// The probability that 32 points miss one of three zones is at most 3 × (2/3)^32.
		require.Less(t, fallbackCount, 10)
	})
}

// Every point that the lookup should skip gets an out-of-range owner, so that reading
// it causes a panic.
func TestDistantNodesAreFoundWithoutAScan(t *testing.T) {
	const maxScanLength = 400
	runWithEachShape(t, unevenShapes, func(t *testing.T, random *rand.Rand, shape ringShape, set *Set) {
		words, ownerMask := set.Index.Words()
		originalWords, countPerZone := slices.Clone(words), 1
		if shape.zoneCount == 1 {
			countPerZone = 3
		}
		for range 10 {
			copy(words, originalWords)
			start := random.IntN(len(set.Positions))
			owners := listOwners(set, start)
			expected := limitPerGroup(owners, countPerZone, shape.getZone)
			for i := maxScanLength; i < len(owners) && shape.getPointCount(1) <= maxLightPoints; i++ {
				if !slices.Contains(expected, owners[i]) {
					words[(start+i)%len(owners)] |= ownerMask
				}
			}
			scanned := collectCandidates(set, start, 3)
			require.Less(t, len(scanned), maxScanLength)
			require.Equal(t, owners[:len(scanned)], scanned)
			actual := set.AppendByZone(nil, start, slices.Repeat([]uint32{uint32(countPerZone)}, shape.zoneCount))
			require.Equal(t, expected, limitPerGroup(actual, countPerZone, shape.getZone))
		}
	})
}

func TestMergeEqualsASortOfRetainedAndAddedPoints(t *testing.T) {
	runWithEachShape(t, evenShapes, func(t *testing.T, random *rand.Rand, shape ringShape, set *Set) {
		for _, removedTenths := range []int{0, 1, 9, 10} {
			newIndexes := make([]uint32, shape.nodeCount)
			for node := range newIndexes {
				if newIndexes[node] = uint32(node + 2); random.IntN(10) < removedTenths {
					newIndexes[node] = NoIndex
				}
			}
			added, _ := ringShape{nodeCount: random.IntN(3), getPointCount: makeConstantFunc(30)}.generatePoints(random)
			expected := Points{slices.Clone(added.Positions), slices.Clone(added.Owners)}
			for point, owner := range listOwners(set, 0) {
				if newIndexes[owner] != NoIndex {
					expected.Positions = append(expected.Positions, set.Positions[point])
					expected.Owners = append(expected.Owners, newIndexes[owner])
				}
			}
			radix.Sort(expected.Positions, expected.Owners)
			require.Equal(t, expected, set.Merge(newIndexes, added))
		}
	})
}
