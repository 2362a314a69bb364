package balance

import (
	"math"
	"slices"
)

// An intervalSet is a set of hashes, with a cursor that only moves up.
type intervalSet struct {
	endpoints []uint64 // ascending: the start and the end of each interval

	cursor    int     // the index of the first endpoint above the position of the last seek
	signedSum float64 // the ends before cursor minus the starts before cursor, as fractions
}

// newIntervalSets returns, by node, the hashes that it holds on the ring for which
// findBoundaries returned boundaries and wrapReplicas.
func newIntervalSets(boundaries []boundary, wrapReplicas []uint32, nodeCount int) []intervalSet {
	sets, intervalCounts := make([]intervalSet, nodeCount), make([]int, nodeCount)
	for _, b := range boundaries {
		intervalCounts[b.below]++
	}
	storage := make([]uint64, 2*(len(boundaries)+nodeCount))
	for node, count := range intervalCounts {
		sets[node].endpoints, storage = storage[:0], storage[2*(count+1):]
	}
	addEndpoint := func(node uint32, position uint64) { sets[node].endpoints = append(sets[node].endpoints, position) }
	for _, node := range wrapReplicas {
		addEndpoint(node, 0)
	}
	for _, b := range boundaries {
		addEndpoint(b.below, b.position)
		addEndpoint(b.above, b.position)
	}
	for _, node := range wrapReplicas {
		addEndpoint(node, math.MaxUint64)
	}
	return sets
}

func (s *intervalSet) contains(hash uint64) bool {
	i, _ := slices.BinarySearch(s.endpoints, hash)
	return i&1 == 1
}

func (s *intervalSet) resetCursor() { s.cursor, s.signedSum = 0, 0 }

// seek moves the cursor up to position, and returns the fraction of the ring that s covers below it.
func (s *intervalSet) seek(position uint64) float64 {
	for ; s.cursor < len(s.endpoints) && s.endpoints[s.cursor] <= position; s.cursor++ {
		s.signedSum += float64(s.cursor&1*2-1) * toFraction(s.endpoints[s.cursor])
	}
	return s.signedSum + float64(s.cursor&1)*toFraction(position)
}

// getEnd returns the end of the interval at the cursor, or else of the one below it, or else 0.
func (s *intervalSet) getEnd() uint64 {
	if s.cursor == 0 {
		return 0
	}
	return s.endpoints[(s.cursor-1)|1]
}

// getStart returns the start of the interval at the cursor, or else of the one above it,
// or else the largest hash.
func (s *intervalSet) getStart() uint64 {
	if s.cursor == len(s.endpoints) {
		return math.MaxUint64
	}
	return s.endpoints[s.cursor&^1]
}
