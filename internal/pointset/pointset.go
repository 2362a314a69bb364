// Package pointset stores the sorted points of a ring, and lists the nodes that follow
// a point in clockwise order. Points, nodes and zones are indexes from zero. A point's
// owner is its node. A domain is the unit that replicas should not share: a zone or, if
// there is only one zone, a node.
//
// [Set.AppendCandidates] scans consecutive points, which is sufficient for any lookup.
// Two indexes avoid that scan: [Set.SelectPrefix] for two or three replicas, and
// [Set.AppendByZone] for a replica that is many points away.
package pointset

import (
	"math"
	"slices"

	"github.com/hashring/hashring/internal/bucketindex"
)

// Points holds the position and the owner of each point, in parallel slices.
type Points struct {
	Positions []uint64
	Owners    []uint32
}

// MakePoints returns count zeroed points, with the spare capacity that New requires.
func MakePoints(count int) Points {
	return Points{make([]uint64, count), bucketindex.MakeOwners(count)}
}

// A Set is an immutable sequence of points with its indexes. The zero Set has no points,
// and supports only Merge.
type Set struct {
	Positions []uint64          // ascending; each is the last hash of its point's arc
	Index     bucketindex.Index // stores the owners, and finds a point by hash
	Counts    []uint32          // the number of points of each node

	nodeZones     []uint32 // the zone of each node
	nodeDomains   []uint32 // the domain of each node
	domainCount   int
	domainOffsets []uint8     // see computeDomainOffsets; may be nil
	zoneIndex     [][]sublist // the sublists of each zone; may be nil
}

// New returns the Set of one or more sorted points, which must come from MakePoints or
// Merge. counts has the number of points of each node. New retains both arguments and
// overwrites points.Owners. Call WithZones on the result before selecting replicas.
func New(points Points, counts []uint32) Set {
	return Set{Positions: points.Positions, Index: bucketindex.New(points.Positions, points.Owners, len(counts)), Counts: counts}
}

// WithZones returns a copy of s with the indexes for nodeZones, the zone of each node.
// isHashed states that the positions are hashes, so that no node or zone has a long
// run of consecutive points.
func (s Set) WithZones(nodeZones []uint32, zoneCount int, isHashed bool) Set {
	if slices.Equal(s.nodeZones, nodeZones) {
		return s
	}
	s.nodeZones, s.nodeDomains, s.domainCount = nodeZones, nodeZones, zoneCount
	if zoneCount == 1 {
		s.nodeDomains, s.domainCount = make([]uint32, len(nodeZones)), len(nodeZones)
		for node := range s.nodeDomains {
			s.nodeDomains[node] = uint32(node)
		}
	}
	s.domainOffsets, s.zoneIndex = s.computeDomainOffsets(), s.buildZoneIndex(zoneCount, isHashed)
	return s
}

// NoIndex is the value in a newIndexes argument that removes a node.
const NoIndex = math.MaxUint32

// Merge returns the sorted union of the sorted points added and the points of s. Each
// node of s becomes newIndexes[node], or loses its points if that is NoIndex. If no point
// of s remains, the result is added itself. Merging is about five times as fast as sorting.
func (s *Set) Merge(newIndexes []uint32, added Points) Points {
	totalCount := len(added.Positions)
	for node, newIndex := range newIndexes {
		if newIndex != NoIndex {
			totalCount += int(s.Counts[node])
		}
	}
	if totalCount == len(added.Positions) {
		return added
	}
	merged, start, dstIndex := MakePoints(totalCount), 0, 0
	for i, position := range added.Positions {
		end := start
		for end < len(s.Positions) && s.Positions[end] < position {
			end++
		}
		dstIndex = s.copyRetained(merged, dstIndex, start, end, newIndexes)
		merged.Positions[dstIndex], merged.Owners[dstIndex] = position, added.Owners[i]
		start, dstIndex = end, dstIndex+1
	}
	s.copyRetained(merged, dstIndex, start, len(s.Positions), newIndexes)
	return merged
}

// Subset returns the Set of the nodeCount nodes that newIndexes retains, as in Merge.
// If those nodes have no points, node 0 gets one at position 0, so that every hash has
// an owner. Call WithZones on the result before selecting replicas.
func (s *Set) Subset(newIndexes []uint32, nodeCount int) Set {
	if nodeCount == 0 {
		return Set{}
	}
	counts, retained := make([]uint32, nodeCount), s.Merge(newIndexes, Points{})
	for node, newIndex := range newIndexes {
		if newIndex != NoIndex {
			counts[newIndex] = s.Counts[node]
		}
	}
	if len(retained.Positions) == 0 {
		counts[0], retained = 1, MakePoints(1)
	}
	return New(retained, counts)
}

// copyRetained copies the points in [start, end) that newIndexes retains to dst, from
// dstIndex on, and returns the index after the last copy. To avoid an unpredictable
// branch, it writes every point, and advances dstIndex only for a retained one.
func (s *Set) copyRetained(dst Points, dstIndex, start, end int, newIndexes []uint32) int {
	words, ownerMask := s.Index.Words()
	words, srcPositions := words[start:end], s.Positions[start:end]
	positions, owners := dst.Positions, dst.Owners[:len(dst.Positions)]
	for i := 0; i < len(words) && uint(dstIndex) < uint(len(positions)); i++ {
		owner := newIndexes[words[i]&ownerMask]
		positions[dstIndex], owners[dstIndex] = srcPositions[i], owner
		dstIndex += int(^owner >> 31) // only NoIndex has the top bit set
	}
	return dstIndex
}

// AppendCandidates appends to dst the owners of consecutive points, beginning offset
// points clockwise from the index start. Their number grows with offset and with
// replicaCount, the number of nodes that the caller selects. It appends nothing once
// offset covers every point, or reaches the scan limit from which AppendByZone is faster.
func (s *Set) AppendCandidates(dst []uint32, start, offset, replicaCount int) []uint32 {
	if offset >= len(s.Positions) || s.zoneIndex != nil && offset >= scanLengthPerSearch*(len(s.zoneIndex)+replicaCount) {
		return dst
	}
	if start += offset; start >= len(s.Positions) {
		start -= len(s.Positions)
	}
	return s.AppendOwners(dst, start, min(start+replicaCount+4+offset/2, len(s.Positions)))
}
