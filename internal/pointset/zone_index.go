package pointset

import (
	"math"
	"slices"

	"github.com/hashring/hashring/internal/scratch"
)

// A sublist indexes the points of one heavy node, or of all light nodes of one zone. A
// node is heavy if it has more than maxLightPoints points. A binary search in a sublist
// finds the next point of a small zone or a light node without scanning the points of
// the others. On an uneven ring that is up to 200 times as fast.
//
//	owners (capitals are heavy)   A b A A c A A b     A and b in zone 0, c in zone 1
//	zoneIndex[0]                  {1 7} {0 2 3 5 6}
//	zoneIndex[1]                  {4}
type sublist struct {
	points    []uint32 // ascending indexes into Positions
	nodeCount int      // the number of distinct owners
}

const (
	// maxLightPoints is the largest point count of a node that shares a sublist.
	maxLightPoints = 512
	// maxEvenRatio is the largest ratio between the point counts of two nodes, or of two
	// zones, at which a hashed ring needs no zone index.
	maxEvenRatio = 8
	// scanLengthPerSearch is about how many points can be scanned in the time of one
	// binary search in a sublist.
	scanLengthPerSearch = 8
)

// buildZoneIndex returns the sublists of each zone, with that of the light nodes first.
// It returns nil if scans are short anyway, or if there would be only one sublist.
func (s *Set) buildZoneIndex(zoneCount int, isHashed bool) [][]sublist {
	zonePointCounts, lightPointCounts := make([]uint32, zoneCount), make([]uint32, zoneCount)
	minCount, maxCount := uint32(math.MaxUint32), uint32(0)
	for node, count := range s.Counts {
		if count > 0 {
			minCount, maxCount = min(minCount, count), max(maxCount, count)
			zonePointCounts[s.nodeZones[node]] += count
			if count <= maxLightPoints {
				lightPointCounts[s.nodeZones[node]] += count
			}
		}
	}
	isEven := isHashed && maxCount <= maxEvenRatio*minCount && slices.Max(zonePointCounts) <= maxEvenRatio*slices.Min(zonePointCounts)
	if isEven || zoneCount == 1 && maxCount <= maxLightPoints {
		return nil
	}

	storage := make([]uint32, len(s.Positions)) // backs all sublists
	allocateSublist := func(capacity uint32) sublist {
		list := sublist{points: storage[:0:capacity]}
		storage = storage[capacity:]
		return list
	}
	zoneIndex, sublistIndexes := make([][]sublist, zoneCount), make([]int, len(s.Counts))
	for zone, count := range lightPointCounts {
		zoneIndex[zone] = []sublist{allocateSublist(count)}
	}
	for node, count := range s.Counts {
		zone := s.nodeZones[node]
		if count > maxLightPoints {
			sublistIndexes[node] = len(zoneIndex[zone])
			zoneIndex[zone] = append(zoneIndex[zone], allocateSublist(count))
		}
		if count > 0 {
			zoneIndex[zone][sublistIndexes[node]].nodeCount++
		}
	}
	for point := range s.Positions {
		node := s.Index.Owner(point)
		list := &zoneIndex[s.nodeZones[node]][sublistIndexes[node]]
		list.points = append(list.points, uint32(point))
	}
	return zoneIndex
}

// AppendByZone appends distinct nodes to dst, in clockwise order from the index start.
// They include the first minCounts[zone] nodes of each zone, or all that have points.
// Call it only after AppendCandidates has reached its scan limit: without a zone index,
// it appends nothing.
func (s *Set) AppendByZone(dst []uint32, start int, minCounts []uint32) []uint32 {
	byteCount := len(s.Counts) // isMatched, and 8 bytes per match
	for _, minCount := range minCounts {
		byteCount += 8 * int(minCount)
	}
	search := searchPool.Get(byteCount)
	search.start, search.matches = start, search.matches[:0]
	scratch.Resize(&search.isMatched, len(s.Counts))
	for zone, lists := range s.zoneIndex {
		remaining := int(minCounts[zone])
		if remaining > 0 && len(lists) > scanLengthPerSearch {
			remaining -= s.scanZone(search, uint32(zone), remaining, scanLengthPerSearch*len(lists))
		}
		for i := 0; i < len(lists) && remaining > 0; i++ {
			s.searchSublist(search, lists[i], min(remaining, lists[i].nodeCount))
		}
	}
	slices.Sort(search.matches)
	for _, match := range search.matches {
		node := uint32(match)
		dst, search.isMatched[node] = append(dst, node), false
	}
	searchPool.Put(search, byteCount)
	return dst
}

// A zoneSearch is the temporary state of AppendByZone.
type zoneSearch struct {
	start     int
	matches   []uint64 // (point-start)<<32 | node, so points before start sort last
	isMatched []bool   // by node; all false while in searchPool
}

var searchPool scratch.Pool[zoneSearch]

// addMatch records point for node and returns 1, or returns 0 if node is already matched.
func (z *zoneSearch) addMatch(point int, node uint32) int {
	if z.isMatched[node] {
		return 0
	}
	z.isMatched[node] = true
	z.matches = append(z.matches, uint64(point-z.start)<<32|uint64(node))
	return 1
}

// scanZone matches up to maxCount nodes of zone within scanLength points of search.start,
// and returns their number. If zone has many sublists, that is faster than searching each.
func (s *Set) scanZone(search *zoneSearch, zone uint32, maxCount, scanLength int) (matchCount int) {
	for point := search.start; scanLength > 0 && matchCount < maxCount; point, scanLength = point+1, scanLength-1 {
		if point == len(s.Positions) {
			point = 0
		}
		if node := s.Index.Owner(point); s.nodeZones[node] == zone {
			matchCount += search.addMatch(point, node)
		}
	}
	return matchCount
}

// searchSublist matches up to maxCount more nodes of list, clockwise from search.start.
func (s *Set) searchSublist(search *zoneSearch, list sublist, maxCount int) {
	i, _ := slices.BinarySearch(list.points, uint32(search.start))
	scanLength := len(list.points)
	if list.nodeCount == 1 {
		scanLength = 1
	}
	for ; scanLength > 0 && maxCount > 0; i, scanLength = i+1, scanLength-1 {
		if i == len(list.points) {
			i = 0
		}
		maxCount -= search.addMatch(int(list.points[i]), s.Index.Owner(int(list.points[i])))
	}
}
