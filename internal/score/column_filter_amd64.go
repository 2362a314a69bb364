//go:build !purego

package score

import "math/bits"

// A columnFilter speeds up FindBest under AVX2: 1.5 times on 500 seeds, and 1.9 times
// on 4,000. It splits the seeds into columnCount contiguous ranges, and stores each
// range as a column:
//
//	       column 0   1    2   ...  31
//	row 0       s0   s9   s18  ...
//	row 1       s1   s10  s19  ...
//	...
//
// A row holds the low 32 bits of its seeds, followed by the high 32 bits, so that one
// pass estimates eight scores per vector without shuffles. Exact scores are computed
// only for the columns whose highest estimate is within estimateError of the highest
// of all. That is almost always one column.
type columnFilter [][2][columnCount]uint32

const columnCount = 32

// computeColumnRange returns the indexes [start, end) of the seeds in column.
func computeColumnRange(column, seedCount int) (start, end int) {
	return column * seedCount / columnCount, (column + 1) * seedCount / columnCount
}

// newColumnFilter returns nil if an unfiltered kernel is faster for len(seeds).
func newColumnFilter(seeds []uint64) columnFilter {
	if !useEstimates(len(seeds)) {
		return nil
	}
	rows := make(columnFilter, (len(seeds)+columnCount-1)/columnCount)
	for column := range columnCount {
		start, end := computeColumnRange(column, len(seeds))
		for i := range rows {
			seed := seeds[min(start+i, end-1)] // a short column is padded with its last seed
			rows[i][0][column], rows[i][1][column] = uint32(seed), uint32(seed>>32)
		}
	}
	return rows
}

// findBest returns the same index as findBestGo. f must have been built from seeds.
func (f columnFilter) findBest(key uint64, seeds []uint64) (bestIndex int) {
	for columnMask := filterColumnsAVX2(key, f); columnMask != 0; columnMask &= columnMask - 1 {
		start, end := computeColumnRange(bits.TrailingZeros32(columnMask), len(seeds))
		if i := start + findBest(key, seeds[start:end], nil); Compute(key, seeds[i]) > Compute(key, seeds[bestIndex]) {
			bestIndex = i
		}
	}
	return bestIndex
}
