//go:build !purego

package score

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// requireAVX2 disables the AVX-512 kernels until t ends, or skips t if the CPU has no AVX2.
func requireAVX2(t *testing.T) {
	t.Helper()
	if minSeedsForAVX2 == math.MaxInt {
		t.Skip("the CPU does not support AVX2")
	}
	previous := minSeedsForAVX512
	minSeedsForAVX512 = math.MaxInt
	t.Cleanup(func() { minSeedsForAVX512 = previous })
}

func TestColumnFilterIsExactDespiteEstimateErrors(t *testing.T) {
	requireAVX2(t)
	random := rand.New(rand.NewPCG(6, 6))
	for trial := range 20_000 {
		// The highest scores are within 2×estimateError above base, which ranges from 0 to
		// near math.MaxUint64. Up to three scores are so low that their estimates may underflow.
		key, scores := random.Uint64(), make([]uint64, minSeedsForEstimates+trial%100)
		base := []uint64{0, estimateError, random.Uint64() >> 1, math.MaxUint64 - 2*estimateError}[random.IntN(4)]
		for i := range scores {
			scores[i] = random.Uint64N(base + 1)
		}
		for range random.IntN(4) {
			scores[random.IntN(len(scores))] = random.Uint64N(estimateError)
		}
		for range 1 + random.IntN(5) {
			scores[random.IntN(len(scores))] = base + random.Uint64N(2*estimateError)
		}
		seeds := make([]uint64, len(scores))
		for i, score := range scores {
			seeds[i] = computeSeedForScore(key, score)
		}
		require.Equal(t, slices.Index(scores, slices.Max(scores)), newColumnFilter(seeds).findBest(key, seeds), "trial %d", trial)
	}
}

// A column without the highest score passes only if it has a score within 2×estimateError
// of the highest, or within estimateError of 0 or math.MaxUint64.
func TestColumnFilterPassesFewColumns(t *testing.T) {
	requireAVX2(t)
	const seedCount, keyCount = 1000, 10_000
	random, seeds := rand.New(rand.NewPCG(7, 7)), make([]uint64, seedCount)
	for i := range seeds {
		seeds[i] = random.Uint64()
	}
	rows, extraColumnCount := newColumnFilter(seeds), 0
	for range keyCount {
		extraColumnCount += bits.OnesCount32(filterColumnsAVX2(random.Uint64(), rows)) - 1
	}
	maxExpected := keyCount * seedCount * 4 * estimateError / 0x1p64
	require.Less(t, float64(extraColumnCount), maxExpected+5*math.Sqrt(maxExpected))
}
