package pointset

import "slices"

// AppendOwners appends the owners of the points from start up to, but excluding, end.
func (s *Set) AppendOwners(dst []uint32, start, end int) []uint32 {
	words, mask := s.Index.Words()
	offset := len(dst)
	dst = slices.Grow(dst, end-start)[:offset+end-start]
	for i, word := range words[start:end] {
		dst[offset+i] = word & mask
	}
	return dst
}

// CountSharedBelow returns how many consecutive points below point in s equal those below
// otherPoint in other, in position and in owner. otherIndexes maps the owners of s to those
// of other. The count never includes only some of the points at one position.
func (s *Set) CountSharedBelow(point int, other *Set, otherPoint int, otherIndexes []uint32) int {
	limit := min(point, otherPoint)
	words, mask := s.Index.Words()
	otherWords, otherMask := other.Index.Words()
	positions, otherPositions := s.Positions[point-limit:point], other.Positions[otherPoint-limit : otherPoint][:limit]
	words, otherWords = words[point-limit : point][:limit], otherWords[otherPoint-limit : otherPoint][:limit]
	i := limit - 1
	for i >= 0 && positions[i] == otherPositions[i] && otherIndexes[words[i]&mask] == otherWords[i]&otherMask {
		i--
	}
	count := limit - 1 - i
	for count > 0 && (s.isTiedWithPrevious(point-count) || other.isTiedWithPrevious(otherPoint-count)) {
		count--
	}
	return count
}

func (s *Set) isTiedWithPrevious(point int) bool {
	return point > 0 && s.Positions[point-1] == s.Positions[point]
}
