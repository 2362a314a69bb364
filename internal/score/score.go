// Package score computes rendezvous scores, and finds the best seeds for a key in
// one pass over all of them. Each pass is a kernel, written in Go, AVX2 and AVX-512.
//
// The terms, in order of derivation:
//
//	key, seed  the hashes of a lookup key and of a node ID, after [Mix]
//	score      a uniform uint64 computed from a key and a seed; higher is better
//	cost       under weights, -ln(score / 2^64) / weight; lower is better
//	rank       a uint64 in which lower is better: [ComputeRank] of the score or,
//	           under weights, the IEEE 754 bits of the cost
//	entry      a rank whose low bits are replaced by the index of its seed
//
// A logarithm is too slow to compute for every seed, so under weights the kernels
// rank by a lower bound on the cost. Their results are called approximate entries.
// Without weights, an approximate entry is exact.
package score

import (
	"math"
	"slices"
)

// multiplier is the odd constant of the xorshift* generator.
const multiplier = 2685821657736338717

// Mix is the xorshift step of a score. It is linear, Mix(a^b) == Mix(a)^Mix(b),
// so a key and a seed are each mixed once instead of once per pair.
func Mix(x uint64) uint64 {
	x ^= x >> 12
	x ^= x << 25
	return x ^ x>>27
}

// Compute returns the score of key and seed, both results of [Mix].
func Compute(key, seed uint64) uint64 { return (key ^ seed) * multiplier }

// ComputeRank returns the unweighted rank of score. It depends on the top 41 bits of
// score, and its index bits are zero. Like the rank of a cost, it is the bit pattern
// of a positive normal float64, so kernels can compare entries as floats.
func ComputeRank(score uint64) uint64 { return (1<<62 - 1) &^ indexMask &^ (score >> 3) }

// An Entry packs a rank and the index of a seed, so that one comparison orders both:
//
//	bit  63   62 ................ 20   19 ....... 0
//	     0    high bits of the rank    index
//
// Entries that are not tied ([Entry.IsTiedWith]) sort as their full ranks do.
type Entry uint64

// IndexBits is the width of the index in an Entry.
const IndexBits = 20

const indexMask = 1<<IndexBits - 1

// MaxEntry is a sentinel above the entry of every seed. Its index is zero.
const MaxEntry Entry = 0x7fe << 52

// NewEntry packs rank and index, which must fit in IndexBits.
func NewEntry(rank uint64, index uint32) Entry { return Entry(rank&^indexMask | uint64(index)) }

// NewLimit returns the highest Entry with the given rank.
func NewLimit(rank uint64) Entry { return Entry(rank | indexMask) }

// Index returns the index that is packed in e.
func (e Entry) Index() uint32 { return uint32(e & indexMask) }

// IsTiedWith reports whether e and other differ only in their indexes.
func (e Entry) IsTiedWith(other Entry) bool { return e^other <= indexMask }

// InsertSorted inserts entry into the ascending list, and discards the highest of
// the len(list)+1 values. If it were inlined, the compiler could replace its
// conditional moves with branches.
//
//go:noinline
func InsertSorted(list []Entry, entry Entry) {
	for i, current := range list {
		list[i], entry = min(current, entry), max(current, entry)
	}
}

// A SeedSet is the input of the kernels: 1 to 2^IndexBits seeds, with optional
// filters that affect only speed. It is read-only once built.
type SeedSet struct {
	Seeds            []uint64
	Scales           []float64         // [ComputeScale] of each seed's weight; nil if unweighted
	thresholdFilters *thresholdFilters // for SelectLowest and SelectLowestTwo; may be nil
	columnFilter     columnFilter      // for FindBest; may be the zero value
}

// NewSeedSet retains seeds and scales. computeLimit must return an Entry that
// expectedCount of the seeds are at or below, on average over all keys. An
// inaccurate limit makes SelectLowest stop early more often, or run more slowly.
func NewSeedSet(seeds []uint64, scales []float64, computeLimit func(expectedCount int) Entry) SeedSet {
	s := SeedSet{Seeds: seeds, Scales: scales}
	if useThresholdFilter(len(seeds)) {
		// With 4, 8 and 13 seeds expected to pass, too few pass to select 1, 3 and 5
		// nodes for under 2% of keys.
		s.thresholdFilters = &thresholdFilters{
			shortList: s.newThresholdFilter(computeLimit(8)),
			longList:  s.newThresholdFilter(computeLimit(13)),
		}
		if scales != nil { // SelectLowestTwo is called only under weights
			s.thresholdFilters.pair = s.newThresholdFilter(computeLimit(4))
		}
	}
	return s
}

// PrepareFindBest speeds up later calls of FindBest on an unweighted set, with about
// 8 more bytes per seed. It must be called before s is shared.
func (s *SeedSet) PrepareFindBest() {
	if s.Scales == nil {
		s.columnFilter = newColumnFilter(s.Seeds)
	}
}

// FindBest returns the lowest index with the highest score for key. It ignores s.Scales.
func (s *SeedSet) FindBest(key uint64) int { return findBest(key, s.Seeds, s.columnFilter) }

// ApproximateEntry returns the approximate entry of s.Seeds[index] for key.
func (s *SeedSet) ApproximateEntry(key uint64, index int) Entry {
	rank := Compute(key, s.Seeds[index])
	if s.Scales == nil {
		rank = ComputeRank(rank)
	} else {
		rank = math.Float64bits(ComputeCostLowerBound(rank, s.Scales[index]))
	}
	return Entry(rank&^indexMask) | Entry(index)
}

// newUnweightedEntry and newWeightedEntry are the two branches of ApproximateEntry,
// for loops that test for weights only once.
func newUnweightedEntry(score uint64, index int) Entry {
	return Entry(ComputeRank(score)) | Entry(index)
}

func newWeightedEntry(score uint64, scale float64, index int) Entry {
	return NewEntry(math.Float64bits(ComputeCostLowerBound(score, scale)), uint32(index))
}

// MinListLength is the shortest list that SelectLowest accepts.
const MinListLength = 4

// SelectLowest fills list with the lowest approximate entries for key, in ascending
// order, padded with MaxEntry if there are too few seeds.
//
// For a few keys it stops early. The rest of list then repeats one value, which is a
// lower bound on every omitted entry. So list[i] is correct if list[i] < list[i+1].
func (s *SeedSet) SelectLowest(list []Entry, key uint64) {
	if s.thresholdFilters != nil {
		s.selectLowestFiltered(list, key)
	} else {
		s.selectLowestUnfiltered(list, key)
	}
}

// SelectLowestTwo is SelectLowest for a list of length 2. s.Scales must not be nil.
func (s *SeedSet) SelectLowestTwo(key uint64) (first, second Entry) {
	if s.thresholdFilters == nil {
		return s.selectLowestTwoUnfiltered(key)
	}
	var list [2]Entry
	s.selectLowestFiltered(list[:], key)
	return list[0], list[1]
}

const (
	// ChunkLength is the most seeds that AppendAtMost passes to one kernel call. A kernel
	// needs space for an entry of every seed, so this bounds the unused capacity.
	ChunkLength = 4096
	// bufferPadding is the number of entries after its result that a kernel may
	// overwrite, because it stores whole vectors.
	bufferPadding = 8
)

// AppendAtMost appends to dst the approximate entries for key that are at most limit,
// in index order. limit must be MaxEntry or a result of NewLimit below it. The spare
// capacity of dst is overwritten.
func (s *SeedSet) AppendAtMost(dst []Entry, key uint64, limit Entry) []Entry {
	for start := 0; start < len(s.Seeds); start += ChunkLength {
		end := min(start+ChunkLength, len(s.Seeds))
		chunk := SeedSet{Seeds: s.Seeds[start:end]}
		if s.Scales != nil {
			chunk.Scales = s.Scales[start:end]
		}
		dst = slices.Grow(dst, end-start+bufferPadding)
		spare := dst[len(dst):cap(dst)]
		count := chunk.listAtMost(spare, key, limit)
		for i := range spare[:count] {
			spare[i] += Entry(start) // the kernel's indexes are relative to the chunk
		}
		dst = dst[:len(dst)+count]
	}
	return dst
}
