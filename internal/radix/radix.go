// Package radix sorts 64-bit hashes. Because hashes are uniform, two counting sorts
// on their top bits put almost all of them in order, and a comparison sort finishes the
// short runs that remain. That is about six times as fast as a comparison sort alone.
package radix

import (
	"iter"
	"math/bits"
	"sort"
)

// Sort sorts positions in ascending order, and applies the same permutation to values,
// which must have the same length. It is not stable. It takes O(n) time on uniform
// positions, O(n log n) in the worst case, and O(n) extra memory.
func Sort(positions []uint64, values []uint32) {
	input := pairs{positions, values}
	scratch := pairs{make([]uint64, len(positions)), make([]uint32, len(positions))}
	if len(positions) <= maxCacheResidentCount {
		input.sortByRadix(scratch, 64)
		return
	}
	// Random writes to a large array miss the cache, so partition by the top bits first.
	var partitionEnds [1 << partitionBits]uint32
	sortByDigit(scratch, input, partitionEnds[:], 64-partitionBits)
	start := 0
	for _, end := range partitionEnds {
		partition, destination := scratch.sliceRange(start, int(end)), input.sliceRange(start, int(end))
		partition.sortByRadix(destination, 64-partitionBits)
		copy(destination.positions, partition.positions)
		copy(destination.values, partition.values)
		start = int(end)
	}
}

// Ties yields the index range [start, end) of each run of two or more equal values in sorted.
func Ties(sorted []uint64) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for end := 1; end < len(sorted); end++ {
			if sorted[end-1] != sorted[end] {
				continue
			}
			start := end - 1
			for end < len(sorted) && sorted[end] == sorted[start] {
				end++
			}
			if !yield(start, end) {
				return
			}
		}
	}
}

const (
	// maxCacheResidentCount is the largest input that Sort does not partition first.
	maxCacheResidentCount = 1 << 19
	// partitionBits is the number of top bits that select a partition.
	partitionBits = 8
)

// sortByRadix sorts p, whose positions must differ only in their low keyBits bits. It
// overwrites scratch, which must have the same length.
func (p pairs) sortByRadix(scratch pairs, keyBits uint) {
	// With two digits of this width, at most about one uniform position in eight has the
	// same sorted bits as another.
	digitBits := uint(min(bits.Len(uint(p.Len()))/2+2, 12))
	unsortedBits, counts := keyBits-2*digitBits, make([]uint32, 1<<digitBits)
	sortByDigit(scratch, p, counts, unsortedBits)
	clear(counts)
	sortByDigit(p, scratch, counts, unsortedBits+digitBits)

	// Sort each run with equal sorted bits that contains an inversion.
	positions := p.positions
	for i := 1; i < len(positions); i++ {
		if positions[i-1] <= positions[i] {
			continue
		}
		start, prefix := i-1, positions[i]>>unsortedBits
		for start > 0 && positions[start-1]>>unsortedBits == prefix {
			start--
		}
		for i+1 < len(positions) && positions[i+1]>>unsortedBits == prefix {
			i++
		}
		p.sliceRange(start, i+1).sortByComparison()
	}
}

// pairs holds parallel slices, and implements sort.Interface by position.
type pairs struct {
	positions []uint64
	values    []uint32
}

func (p pairs) sliceRange(start, end int) pairs {
	return pairs{p.positions[start:end], p.values[start:end]}
}

func (p pairs) Len() int           { return len(p.positions) }
func (p pairs) Less(i, j int) bool { return p.positions[i] < p.positions[j] }
func (p pairs) Swap(i, j int) {
	p.positions[i], p.positions[j] = p.positions[j], p.positions[i]
	p.values[i], p.values[j] = p.values[j], p.values[i]
}

// sortByComparison sorts p. Short runs, which usually have two or three pairs, use an
// insertion sort, because sort.Sort allocates.
func (p pairs) sortByComparison() {
	if p.Len() > 12 {
		sort.Sort(p)
		return
	}
	for i := 1; i < p.Len(); i++ {
		for j := i; j > 0 && p.Less(j, j-1); j-- {
			p.Swap(j, j-1)
		}
	}
}

// sortByDigit is a stable counting sort from src into dst, by the digit that starts at
// bit shift. counts must have one zero for each digit value, a power of two in total. On
// return, counts[digit] is the end index of that digit in dst.
func sortByDigit(dst, src pairs, counts []uint32, shift uint) {
	mask := uint64(len(counts) - 1)
	for _, position := range src.positions {
		counts[position>>(shift&63)&mask]++
	}
	var offset uint32
	for digit, count := range counts {
		counts[digit], offset = offset, offset+count
	}
	srcValues, dstValues := src.values[:len(src.positions)], dst.values[:len(dst.positions)]
	for i, position := range src.positions {
		next := &counts[position>>(shift&63)&mask]
		index := *next
		*next = index + 1
		dst.positions[index], dstValues[index] = position, srcValues[i]
	}
}
