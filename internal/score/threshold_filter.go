package score

import (
	"math"
	"math/bits"
)

// A thresholdFilter speeds up SelectLowest on CPUs without AVX-512. For each seed it
// stores a threshold: the minimum score with which the seed's approximate entry can be
// below limit. Almost every seed is then rejected by one integer multiplication and one
// comparison. On 1,000 seeds that is 1.3 to 2.5 times as fast.
type thresholdFilter struct {
	limit  Entry // a lower bound on the entry of every rejected seed
	blocks []thresholdBlock
}

// A thresholdBlock holds four seeds, followed by their thresholds minus estimateError.
type thresholdBlock = [2][4]uint64

// estimateError bounds how far the AVX2 filter kernels can underestimate a score.
const estimateError = 1 << (32 + 17)

// thresholdFilters holds a filter for lists of length 2, of MinListLength, and longer.
type thresholdFilters struct{ pair, shortList, longList thresholdFilter }

// minSeedsForGoFilter is the seed count from which a thresholdFilter is faster in pure Go.
const minSeedsForGoFilter = 40

func (s *SeedSet) newThresholdFilter(limit Entry) thresholdFilter {
	limit &^= indexMask
	blocks := make([]thresholdBlock, (len(s.Seeds)+7)/8*2) // filterBlocksAVX2 needs an even count
	for i := range 4 * len(blocks) {
		seed, threshold := uint64(0), uint64(math.MaxUint64) // padding
		if i < len(s.Seeds) {
			seed, threshold = s.Seeds[i], max(s.computeMinScore(i, limit), estimateError)-estimateError
		}
		blocks[i/4][0][i%4], blocks[i/4][1][i%4] = seed, threshold
	}
	return thresholdFilter{limit, blocks}
}

// computeMinScore returns a lower bound on the scores for which the approximate entry
// of s.Seeds[index] is below limit.
func (s *SeedSet) computeMinScore(index int, limit Entry) uint64 {
	if s.Scales == nil {
		return ^(uint64(limit) << 3) // the inverse of ComputeRank
	}
	// ComputeCostLowerBound is at least d × scale × 2^53. Adding 2 to d covers the rounding errors.
	if d := math.Float64frombits(uint64(limit))/(s.Scales[index]*0x1p53) + 2; d < 0x1p52 {
		return ^(uint64(d) << 12)
	}
	return 0
}

// selectLowestFiltered implements SelectLowest. If fewer than len(list) entries are
// below the limit of the filter, the rest of list is that limit.
func (s *SeedSet) selectLowestFiltered(list []Entry, key uint64) {
	filter := &s.thresholdFilters.pair
	if len(list) > MinListLength {
		filter = &s.thresholdFilters.longList
	} else if len(list) > 2 {
		filter = &s.thresholdFilters.shortList
	}
	for i := range list {
		list[i] = filter.limit
	}
	var bitmap passBitmap // stale bits from an earlier iteration map to indexes past the last seed
	for start := 0; start < len(filter.blocks); start += blocksPerWord * len(bitmap) {
		blocks := filter.blocks[start:min(start+blocksPerWord*len(bitmap), len(filter.blocks))]
		filterBlocks(&bitmap, key, blocks)
		for wordIndex, word := range bitmap[:(len(blocks)+blocksPerWord-1)/blocksPerWord] {
			for ; word != 0; word &= word - 1 {
				if i := 4*start + 64*wordIndex + bits.TrailingZeros64(word); i < len(s.Seeds) {
					InsertSorted(list, s.ApproximateEntry(key, i))
				}
			}
		}
	}
}

// A passBitmap has one bit for each seed of up to 128 blocks, lowest bit first.
type passBitmap [8]uint64

const blocksPerWord = 16

// filterBlocksGo sets a seed's bit in dst if its score for key is at least its
// threshold, and clears it otherwise.
func filterBlocksGo(dst *passBitmap, key uint64, blocks []thresholdBlock) {
	for start := 0; start < len(blocks); start += blocksPerWord {
		dst[start/blocksPerWord] = computeBitmapWord(key, blocks[start:min(start+blocksPerWord, len(blocks))])
	}
}

// computeBitmapWord returns the bitmap word of 1 to blocksPerWord blocks. It has no
// branch that depends on a score.
func computeBitmapWord(key uint64, blocks []thresholdBlock) uint64 {
	var rejected uint64
	for i := range blocks {
		block := &blocks[i]
		shiftInResult := func(lane int) {
			_, borrow := bits.Sub64(Compute(key, block[0][lane]), block[1][lane], 0)
			rejected, _ = bits.Add64(rejected, rejected, borrow)
		}
		shiftInResult(0)
		shiftInResult(1)
		shiftInResult(2)
		shiftInResult(3)
	}
	return bits.Reverse64(^rejected) >> (64 - 4*len(blocks))
}
