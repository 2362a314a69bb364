package reassign

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The rules of ReassignItems are tested against a model in internal/apitest. These tests
// cover the data structures, and cases that can be followed on paper.

// makeProblem returns a problem with equal weights and sizes, and one zone.
func makeProblem(nodeCount, replicas int, previous [][]int32) Problem {
	problem := Problem{Weights: slices.Repeat([]float64{1}, nodeCount), Zones: make([]uint32, nodeCount), Replicas: replicas, PreviousOffsets: []int{0}}
	for item, nodes := range previous {
		problem.Order = append(problem.Order, uint32(item))
		problem.Previous = append(problem.Previous, nodes...)
		problem.PreviousOffsets = append(problem.PreviousOffsets, len(problem.Previous))
	}
	return problem
}

func TestCopyTakesADetourThroughAListedNode(t *testing.T) {
	// Node 0 has two items and node 2 has none. Moving item 0 or 1 there would make a new
	// copy. Instead item 1 goes to node 1, and item 2 from there to node 2.
	actual := ComputeAssignment(makeProblem(3, 1, [][]int32{{0}, {0, 1}, {1, 2}}))
	require.Equal(t, []int32{0, 1, 2}, actual)
}

func TestPrimariesShiftAlongAChain(t *testing.T) {
	// Node 0 is the primary of two items and node 3 of none. They share no item, so the
	// only even result changes three primaries.
	actual := ComputeAssignment(makeProblem(6, 2, [][]int32{{0, 1}, {1, 2}, {2, 3}, {4, 3}, {5, 4}, {0, 5}}))
	require.Equal(t, []int32{1, 0, 2, 1, 3, 2, 4, 3, 5, 4, 0, 5}, actual)
}

func TestComputeBoundsIgnoresRoundingErrors(t *testing.T) {
	for value, expected := range map[float64][2]int32{
		0: {0, 0}, 1e-20: {0, 1}, 2.5: {2, 3}, 1e6 + 0.001: {1e6, 1e6 + 1},
		math.Nextafter(100, 0): {100, 100}, math.Nextafter(100, 200): {100, 100},
	} {
		floor, ceiling := computeBounds(value)
		require.Equal(t, expected, [2]int32{floor, ceiling}, "value %v", value)
	}
}

func TestLoadTreeMatchesLinearScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for nodeCount := 1; nodeCount <= 40; nodeCount++ {
		shares := make([]float64, nodeCount)
		for node := range shares {
			shares[node] = 1 - random.Float64()
		}
		tree := newLoadTree(shares)
		for range 100 {
			tree.setTotal(random.Int32N(int32(nodeCount)), 10*random.Float64())
			size, excluded := random.ExpFloat64(), random.Int32N(int32(nodeCount))
			limit := receiver{NoNode, 20 * random.Float64()}
			expected := limit
			for node := range int32(nodeCount) {
				if load := tree.computeLoadAfter(node, size); load < expected.load && node != excluded {
					expected = receiver{node, load}
				}
			}
			actual := tree.findReceiver(size, limit, func(start, end int32) bool { return end-start > 1 || start != excluded })
			require.Equal(t, expected, actual)
		}
	}
}

func TestDistanceBoundMatchesLinearScan(t *testing.T) {
	const memberCount = 12
	random := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		bound := newDistanceBound(0, memberCount)
		expected := slices.Repeat([]int64{unreachable}, memberCount)
		actual := slices.Clone(expected)
		for range 10 {
			distance, excludedMask := random.Int64N(8), random.Uint32()
			lowerMember := func(distances []int64, member int32) int64 {
				if excludedMask>>member&1 == 0 {
					distances[member] = min(distances[member], distance)
				}
				return distances[member]
			}
			for member := range int32(memberCount) {
				lowerMember(expected, member)
			}
			bound.lowerMembers(distance, func(member int32) int64 { return lowerMember(actual, member) })
			require.Equal(t, expected, actual)
		}
	}
}

func TestPriorityQueuePopsTheLowestKey(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var queue priorityQueue[int32]
	var keys []int32
	for range 2000 {
		if key := random.Int32N(100); len(keys) == 0 || random.IntN(5) < 3 {
			queue.pushEntry(key, -key)
			keys = append(keys, key)
			continue
		}
		slices.Sort(keys)
		key, value := queue.popEntry()
		require.Equal(t, [2]int32{keys[0], -keys[0]}, [2]int32{key, value})
		keys = keys[1:]
	}
}

func TestSamplerMeetsWholeDemandsAndThenTheLargestFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	s := newSampler([]float64{9, 2.1, -1, 0.7, 3, 1.4}, 1, 6, random)
	counts := make([]int, 6)
	for range 8 {
		counts[s.sample(random, func(int32) bool { return true })]++
	}
	require.Equal(t, []int{0, 2, 0, 1, 3, 2}, counts)
	require.Equal(t, int32(2), s.sample(random, func(index int32) bool { return index == 2 }), "the only allowed index")
}
