// Package bucketindex finds the first point at or above a hash, among sorted points on
// a 64-bit circle. It makes a lookup about seven times as fast as a binary search, whose
// time goes to branch and cache misses.
//
// The index divides the circle into equal buckets of about two points, and stores a
// 32-bit word for each point. A search reads two cache lines, and has no unpredictable
// branch:
//
//	starts  [ 0 | 2 | 2 | 5 | ...]   the index of each bucket's first point
//	          |    \ /    |
//	words   [ w w   w w w w ...]     w = tag | owner
//
// A point's owner is the index of its node. Its tag is a range of bits from the middle
// of its position. Tags wrap around, so two are compared by the sign of their difference.
// The bit range is chosen so that this is correct for any scanLength+1 consecutive points.
//
// A fixed number of words per bucket would save one cache line, but would take over 1.5
// times the memory.
package bucketindex

import (
	"math"
	"math/bits"
)

const (
	// scanLength is the largest number of points that Find can skip from a bucket's start.
	scanLength = 4
	// Lookahead is the number of words after the last point. They repeat the first
	// points, so that a short scan needs no wraparound check.
	Lookahead = 32
	// maxSparseBuckets is the bucket count up to which an Index has two buckets per point.
	// That makes Find exact more often, for at most 16 KiB.
	maxSparseBuckets = 4096
)

// An Index stores the owner of every point, and finds points by hash. It is immutable.
type Index struct {
	starts      []uint32 // one per bucket, followed by the point count
	words       []uint32 // one per point, followed by Lookahead more
	bucketCount uint64
	tagShift    uint8 // the number of high bits of a position that its tag omits
	tagMask     uint32
	ownerMask   uint32
}

func computeBucketCount(pointCount int) int {
	return max(pointCount/2, min(2*pointCount, maxSparseBuckets))
}

// MakeOwners returns a slice of pointCount owners, with the spare capacity in which New
// builds the index.
func MakeOwners(pointCount int) []uint32 {
	return make([]uint32, pointCount, pointCount+Lookahead+computeBucketCount(pointCount)+1)
}

// New returns the Index of one or more ascending positions. owners must come from
// MakeOwners and hold values below nodeCount. New overwrites and retains it.
func New(positions []uint64, owners []uint32, nodeCount int) Index {
	pointCount := len(positions)
	x := Index{
		words:       owners[:pointCount+Lookahead],
		starts:      owners[pointCount+Lookahead : cap(owners)],
		bucketCount: uint64(computeBucketCount(pointCount)),
		ownerMask:   math.MaxInt32,
	}
	gapBound := max(fillStarts(x.starts, positions), math.MaxUint64/x.bucketCount)

	// Eight gaps must fit in half the range of a tag, which takes 4 bits more than one
	// gap. If a position has too few bits for that, there are no tags, and Find is never
	// exact.
	if tagShift := bits.LeadingZeros64(gapBound) - 4; tagShift >= 0 {
		x.tagShift = uint8(tagShift)
		x.ownerMask = 1<<bits.Len(uint(nodeCount-1)) - 1
		x.tagMask = ^x.ownerMask
		addTags(owners, positions, x.tagShift, x.tagMask)
	}
	for i := range Lookahead {
		x.words[pointCount+i] = x.words[i]
	}
	return x
}

// fillStarts computes the zeroed slice starts from positions. It returns a value with the
// bit length of the largest gap between consecutive positions, including the wraparound.
func fillStarts(starts []uint32, positions []uint64) (gapBits uint64) {
	bucketCount, ends := uint64(len(starts)-1), starts[1:]
	previous := positions[0]
	gapBits = previous - positions[len(positions)-1] - 1
	for i, position := range positions {
		ends[computeBucket(position, bucketCount)] = uint32(i + 1)
		gapBits, previous = gapBits|(position-previous), position
	}
	var maxEnd uint32 // an empty bucket ends where the previous one does
	for i, end := range ends {
		maxEnd = max(maxEnd, end)
		ends[i] = maxEnd
	}
	return gapBits
}

// addTags sets the tag bits of each word from the corresponding position.
func addTags(words []uint32, positions []uint64, tagShift uint8, tagMask uint32) {
	words = words[:len(positions)]
	for i, position := range positions {
		words[i] |= computeTag(position, tagShift, tagMask)
	}
}

// computeBucket returns floor(position × bucketCount / 2^64).
func computeBucket(position, bucketCount uint64) uint64 {
	bucket, _ := bits.Mul64(position, bucketCount)
	return bucket
}

func computeTag(position uint64, tagShift uint8, tagMask uint32) uint32 {
	return uint32(position<<(tagShift&63)>>32) & tagMask
}

// Find returns the index of the first point at or above hash, and its owner. If hash is
// above every point, it returns the point count and the owner of point 0. If isExact
// is false, both results are undefined, and the caller must search within Bounds.
func (x *Index) Find(hash uint64) (point int, owner uint32, isExact bool) {
	start, tag := int(x.starts[computeBucket(hash, x.bucketCount)]), computeTag(hash, x.tagShift, x.tagMask)
	lowerCount, word := x.skipLowerTags(start, tag)
	return start + int(lowerCount), word & x.ownerMask, x.hasHigherTag(word, tag)
}

// FindAll sets points[i] and owners[i] to the results of Find(hashes[i]), or to those of
// findExact where Find is not exact. It makes three passes, so that the cache misses of
// many hashes overlap. That makes Group 1.3 times as fast on 150,000 points, and 1.8 times
// on 1.5 million.
func (x *Index) FindAll(points, owners []uint32, hashes []uint64, findExact func(hash uint64) (point int, owner uint32)) {
	points, owners = points[:len(hashes)], owners[:len(hashes)]
	for i, hash := range hashes {
		points[i] = x.starts[computeBucket(hash, x.bucketCount)]
	}
	for i, start := range points {
		owners[i] = x.words[start+scanLength/2] // a prefetch; the value is not used
	}
	for i, hash := range hashes {
		tag := computeTag(hash, x.tagShift, x.tagMask)
		lowerCount, word := x.skipLowerTags(int(points[i]), tag)
		points[i], owners[i] = points[i]+lowerCount, word&x.ownerMask
		if !x.hasHigherTag(word, tag) {
			point, owner := findExact(hash)
			points[i], owners[i] = uint32(point), owner
		}
	}
}

// skipLowerTags returns how many of the scanLength words from start have a tag below tag,
// and the word that follows them.
func (x *Index) skipLowerTags(start int, tag uint32) (lowerCount, nextWord uint32) {
	window := (*[scanLength + 1]uint32)(x.words[start : start+scanLength+1])
	lowerCount = (window[0]-tag)>>31 + (window[1]-tag)>>31 + (window[2]-tag)>>31 + (window[3]-tag)>>31
	return lowerCount, window[lowerCount]
}

// hasHigherTag reports whether the tag of word is above tag. Equal tags do not order
// their positions.
func (x *Index) hasHigherTag(word, tag uint32) bool { return int32(word-tag) > int32(x.ownerMask) }

// Bounds returns the index range [start, end) of the points in the bucket of hash. Every
// earlier point is below hash, and every later one is above it.
func (x *Index) Bounds(hash uint64) (start, end int) {
	bucket := computeBucket(hash, x.bucketCount)
	return int(x.starts[bucket]), int(x.starts[bucket+1])
}

// Owner returns the owner of point. The Lookahead indexes after the last point wrap around.
func (x *Index) Owner(point int) uint32 { return x.words[point] & x.ownerMask }

// Words returns the word of each point, followed by Lookahead more that wrap around.
// A word's owner is word & ownerMask. The caller must not modify words.
func (x *Index) Words() (words []uint32, ownerMask uint32) { return x.words, x.ownerMask }
