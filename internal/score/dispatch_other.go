//go:build !amd64 || purego

package score

// Without assembly, every operation uses its kernel in kernels_generic.go.

func useThresholdFilter(seedCount int) bool { return seedCount >= minSeedsForGoFilter }

func filterBlocks(dst *passBitmap, key uint64, blocks []thresholdBlock) {
	filterBlocksGo(dst, key, blocks)
}

// A columnFilter is empty here, because only AVX2 benefits from one.
type columnFilter struct{}

func newColumnFilter([]uint64) columnFilter { return columnFilter{} }

func findBest(key uint64, seeds []uint64, _ columnFilter) int { return findBestGo(key, seeds) }

func (s *SeedSet) selectLowestUnfiltered(list []Entry, key uint64) { s.selectLowestGo(list, key) }

func (s *SeedSet) selectLowestTwoUnfiltered(key uint64) (first, second Entry) {
	return s.selectLowestTwoGo(key)
}

func (s *SeedSet) listAtMost(dst []Entry, key uint64, limit Entry) int {
	return s.listAtMostGo(dst, key, limit)
}
