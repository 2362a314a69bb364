package score

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// computeSeedForScore returns the seed for which Compute(key, seed) == score.
func computeSeedForScore(key, score uint64) uint64 {
	const inverse = 0x59071d96d81ecd35 // of multiplier, modulo 2^64
	return key ^ score*inverse
}

// checkList compares list, a result of SelectLowest, with the sorted entries of all
// seeds. It returns the length of the prefix before SelectLowest stopped early.
func checkList(t *testing.T, sorted, list []Entry) int {
	t.Helper()
	for i, entry := range list {
		if expected := append(sorted[min(i, len(sorted)):], MaxEntry)[0]; entry != expected {
			require.Less(t, entry, expected, "index %d of %d seeds", i, len(sorted))
			require.True(t, slices.IsSorted(list))
			require.Equal(t, entry, list[len(list)-1])
			return i
		}
	}
	return len(list)
}

// checkKernels compares the enabled kernels with a direct computation, on a random
// distribution of scores. It overwrites seeds, scales and buffer.
func checkKernels(t *testing.T, random *rand.Rand, seeds []uint64, scales []float64, buffer []Entry) {
	t.Helper()
	key := random.Uint64()
	tiedValues := []uint64{0, math.MaxUint64, random.Uint64()}[:1+random.IntN(3)]
	distribution, scores := random.IntN(5), make([]uint64, len(seeds))
	for i := range seeds {
		switch scores[i] = random.Uint64(); {
		case distribution == 0: // ties
			scores[i] = tiedValues[random.IntN(len(tiedValues))]
		case distribution == 1 && i%8 == 0: // the highest scores are all in one lane
			scores[i] = ^(scores[i] >> 16)
		case distribution == 2 && random.IntN(len(seeds)) < 3: // the highest scores differ by at most 1 in their high 32 bits
			scores[i] = ^(scores[i] >> 31)
		}
		seeds[i], scales[i] = computeSeedForScore(key, scores[i]), ComputeScale(1+9*random.Float64())
	}
	unweighted := SeedSet{Seeds: seeds}
	unweighted.PrepareFindBest()
	require.Equal(t, slices.Index(scores, slices.Max(scores)), unweighted.FindBest(key), "%d seeds", len(seeds))

	for _, scales := range [][]float64{nil, scales} {
		entries := make([]Entry, len(seeds))
		for i, score := range scores {
			if entries[i] = NewEntry(ComputeRank(score), uint32(i)); scales != nil {
				entries[i] = NewEntry(math.Float64bits(ComputeCostLowerBound(score, scales[i])), uint32(i))
			}
		}
		sorted := slices.Clip(slices.Sorted(slices.Values(entries)))
		set := SeedSet{Seeds: seeds, Scales: scales}
		require.Equal(t, entries[len(entries)-1], set.ApproximateEntry(key, len(entries)-1))

		list := buffer[len(buffer)-MinListLength-random.IntN(bufferPadding-MinListLength+2):]
		set.SelectLowest(list, key)
		require.GreaterOrEqual(t, checkList(t, sorted, list), MinListLength)
		if scales != nil {
			list[0], list[1] = set.SelectLowestTwo(key)
			require.Equal(t, 2, checkList(t, sorted, list[:2]))
		}

		filterAtMost := func(limit Entry) []Entry {
			return slices.DeleteFunc(slices.Clone(entries), func(entry Entry) bool { return entry > limit })
		}
		dst, someEntry := buffer[len(buffer)-len(seeds)-bufferPadding:], entries[random.IntN(len(entries))]
		for _, limit := range []Entry{0, someEntry, MaxEntry} {
			require.Equal(t, filterAtMost(limit), dst[:set.listAtMost(dst, key, limit)])
		}
		for _, limit := range []Entry{NewLimit(uint64(someEntry)), MaxEntry} {
			require.Equal(t, filterAtMost(limit), set.AppendAtMost(dst[:0], key, limit))
		}
	}
}

func TestKernelsAtEveryLength(t *testing.T) {
	runWithEachKernel(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(2, 2))
		for seedCount := 1; seedCount <= 400; seedCount++ {
			for range 4 + 400/seedCount {
				checkKernels(t, random, make([]uint64, seedCount), make([]float64, seedCount), make([]Entry, seedCount+bufferPadding))
			}
		}
	})
}

func TestKernelsAtTheLargestIndex(t *testing.T) {
	set, lastEntry := SeedSet{Seeds: make([]uint64, 1<<IndexBits)}, NewEntry(ComputeRank(Compute(0, 1)), indexMask)
	set.Seeds[indexMask] = 1
	buffer := make([]Entry, len(set.Seeds)+bufferPadding)
	runWithEachKernel(t, func(t *testing.T) {
		set.PrepareFindBest()
		require.Equal(t, indexMask, set.FindBest(0))
		set.SelectLowest(buffer[:MinListLength], 0)
		require.Equal(t, lastEntry, buffer[0])
		require.Equal(t, []Entry{lastEntry}, buffer[:set.listAtMost(buffer, 0, lastEntry)])
		require.Equal(t, []Entry{0, lastEntry}, set.AppendAtMost([]Entry{0}, 0, lastEntry))
	})
}

func TestKernelsAtChunkBoundaries(t *testing.T) {
	runWithEachKernel(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(8, 8))
		for _, seedCount := range []int{ChunkLength - 1, ChunkLength, ChunkLength + 1, ChunkLength + 8, 3*ChunkLength + 7} {
			checkKernels(t, random, make([]uint64, seedCount), make([]float64, seedCount), make([]Entry, seedCount+bufferPadding))
		}
	})
}

func TestRankIsANormalFloatAndDecreasesWithScore(t *testing.T) {
	previous := uint64(MaxEntry)
	for _, score := range generateSortedScores() {
		if rank := ComputeRank(score); rank > previous || math.Float64frombits(rank) < 0x1p-1022 {
			require.Failf(t, "wrong rank", "score %#x: %#x after %#x", score, rank, previous)
		}
		previous = ComputeRank(score)
	}
	require.NotEqual(t, ComputeRank(0), ComputeRank(1<<23), "41 bits of a score are kept")
}

// Most scores are at or just above the boundary where an entry drops below the limit.
func TestThresholdFilterKeepsEveryEntryBelowItsLimit(t *testing.T) {
	runWithEachKernel(t, checkThresholdFilter)
}

func checkThresholdFilter(t *testing.T) {
	t.Helper()
	random := rand.New(rand.NewPCG(4, 4))
	for trial := range 3000 {
		key, seedCount := random.Uint64(), 1+trial%200
		if trial%50 == 0 {
			seedCount += random.IntN(1500) // more seeds than one passBitmap covers
		}
		set, limit := SeedSet{Seeds: make([]uint64, seedCount)}, NewLimit(ComputeRank(^(random.Uint64() >> random.IntN(50))))
		if trial%3 > 0 {
			set.Scales, limit = make([]float64, seedCount), NewLimit(math.Float64bits(math.Pow(10, 6-24*random.Float64())))
			for i := range seedCount {
				set.Scales[i] = ComputeScale(math.Pow(10, 15-21*random.Float64()))
			}
		}
		expected := make([]Entry, seedCount)
		for i := range seedCount {
			var boundaryScore uint64 // the highest score whose entry is not below limit
			for bit := uint64(1) << 63; bit > 0; bit >>= 1 {
				if set.Seeds[i] = computeSeedForScore(key, boundaryScore|bit); set.ApproximateEntry(key, i) >= limit&^indexMask {
					boundaryScore |= bit
				}
			}
			scores := []uint64{boundaryScore, boundaryScore + 1, boundaryScore + random.Uint64N(1<<14), 0}
			set.Seeds[i] = computeSeedForScore(key, scores[random.IntN(4)])
			expected[i] = min(set.ApproximateEntry(key, i), limit&^indexMask)
		}
		if slices.Sort(expected); seedCount%8 != 0 && trial%7 == 0 { // give the padding seeds the highest score
			keyDelta := computeSeedForScore(0, math.MaxUint64) ^ key
			for i := range seedCount {
				set.Seeds[i] ^= keyDelta
			}
			key ^= keyDelta
		}
		filter := set.newThresholdFilter(limit)
		set.thresholdFilters = &thresholdFilters{filter, filter, filter}
		actual := make([]Entry, seedCount)
		set.selectLowestFiltered(actual, key)
		require.Equal(t, expected, actual)
	}
}
