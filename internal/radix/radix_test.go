package radix

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/testpoints"
)

func TestSortKeepsValuesWithTheirPositions(t *testing.T) {
	testpoints.RunWithEachDistribution(t, func(t *testing.T, _ *rand.Rand, input []uint64) {
		positions, values := slices.Clone(input), make([]uint32, len(input))
		for i := range values {
			values[i] = uint32(i)
		}
		Sort(positions, values)
		require.True(t, slices.IsSorted(positions))
		for i, value := range values {
			require.Equal(t, input[value], positions[i])
		}
		slices.Sort(values)
		require.Len(t, slices.Compact(values), len(input))
	})
}

func TestSortPartitionsLargeInput(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	positions, values := make([]uint64, maxCacheResidentCount+1), make([]uint32, maxCacheResidentCount+1)
	for i := range positions {
		positions[i] = random.Uint64() >> random.IntN(3) &^ (1 << 60) // some partitions are empty
		values[i] = uint32(positions[i])
	}
	expected := slices.Sorted(slices.Values(positions))
	Sort(positions, values)
	require.True(t, slices.Equal(expected, positions))
	require.True(t, slices.EqualFunc(positions, values, func(position uint64, value uint32) bool { return uint32(position) == value }))
}

func TestTiesAreTheRunsOfEqualValues(t *testing.T) {
	require.Equal(t, map[int]int{0: 2, 2: 5, 6: 8}, maps.Collect(Ties([]uint64{1, 1, 2, 2, 2, 3, 4, 4})))
	require.Empty(t, maps.Collect(Ties([]uint64{1, 2})))
	require.Empty(t, maps.Collect(Ties(nil)))
}
