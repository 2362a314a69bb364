//go:build !purego

package score

import (
	"math"

	"golang.org/x/sys/cpu"
)

//go:generate go run -C ../asmgen . -out ../score/kernels_amd64.s -stubs ../score/kernels_amd64.go -pkg score

// This file selects a kernel by CPU and seed count. kernels_generic.go has their contracts.

// The minimum seed count for each instruction set, or math.MaxInt if the CPU lacks it.
var (
	minSeedsForAVX2   = computeMinSeeds(cpu.X86.HasAVX2)
	minSeedsForAVX512 = computeMinSeeds(cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ)
)

func computeMinSeeds(hasExtension bool) int {
	if hasExtension && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT {
		return 8 // the kernels need a full vector, and Go is as fast on fewer seeds
	}
	return math.MaxInt
}

// useEstimates reports whether the AVX2 filter kernels, which estimate scores, are
// the fastest choice for seedCount seeds.
func useEstimates(seedCount int) bool {
	return seedCount >= max(minSeedsForEstimates, minSeedsForAVX2) && seedCount < minSeedsForAVX512
}

// minSeedsForEstimates is the seed count from which an AVX2 filter outweighs its overhead.
const minSeedsForEstimates = 256

func useThresholdFilter(seedCount int) bool {
	return seedCount >= minSeedsForGoFilter && seedCount < minSeedsForAVX2 || useEstimates(seedCount)
}

func filterBlocks(dst *passBitmap, key uint64, blocks []thresholdBlock) {
	if minSeedsForAVX2 < math.MaxInt {
		filterBlocksAVX2(&dst[0], key, blocks)
	} else {
		filterBlocksGo(dst, key, blocks)
	}
}

func findBest(key uint64, seeds []uint64, filter columnFilter) int {
	switch {
	case filter != nil:
		return filter.findBest(key, seeds)
	case len(seeds) >= minSeedsForAVX512:
		return findBestAVX512(key, seeds)
	case len(seeds) >= minSeedsForAVX2:
		if index := findBestAVX2(key, seeds); index >= 0 {
			return index
		}
	}
	return findBestGo(key, seeds)
}

func (s *SeedSet) selectLowestUnfiltered(list []Entry, key uint64) {
	switch seedCount, out := len(s.Seeds), (*uint64)(&list[0]); {
	case seedCount >= minSeedsForAVX512 && s.Scales == nil:
		selectLowestAVX512(out, len(list), key, s.Seeds)
	case seedCount >= minSeedsForAVX512:
		selectLowestWeightedAVX512(out, len(list), key, s.Seeds, &s.Scales[:seedCount][0])
	case seedCount >= minSeedsForAVX2 && s.Scales == nil:
		selectLowestAVX2(out, len(list), key, s.Seeds)
	case seedCount >= minSeedsForAVX2:
		selectLowestWeightedAVX2(out, len(list), key, s.Seeds, &s.Scales[:seedCount][0])
	default:
		s.selectLowestGo(list, key)
	}
}

func (s *SeedSet) selectLowestTwoUnfiltered(key uint64) (Entry, Entry) {
	var first, second uint64
	switch seedCount := len(s.Seeds); {
	case seedCount >= minSeedsForAVX512:
		first, second = selectLowestTwoWeightedAVX512(key, s.Seeds, &s.Scales[:seedCount][0])
	case seedCount >= minSeedsForAVX2:
		first, second = selectLowestTwoWeightedAVX2(key, s.Seeds, &s.Scales[:seedCount][0])
	default:
		return s.selectLowestTwoGo(key)
	}
	return Entry(first), Entry(second)
}

func (s *SeedSet) listAtMost(dst []Entry, key uint64, limit Entry) int {
	switch seedCount, out := len(s.Seeds), (*uint64)(&dst[0]); {
	case seedCount >= minSeedsForAVX512 && s.Scales == nil:
		return listAtMostAVX512(out, uint64(limit), key, s.Seeds)
	case seedCount >= minSeedsForAVX512:
		return listAtMostWeightedAVX512(out, uint64(limit), key, s.Seeds, &s.Scales[:seedCount][0])
	case seedCount >= minSeedsForAVX2 && s.Scales == nil:
		return listAtMostAVX2(out, uint64(limit), key, s.Seeds)
	case seedCount >= minSeedsForAVX2:
		return listAtMostWeightedAVX2(out, uint64(limit), key, s.Seeds, &s.Scales[:seedCount][0])
	default:
		return s.listAtMostGo(dst, key, limit)
	}
}
