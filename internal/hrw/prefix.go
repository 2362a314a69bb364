package hrw

import (
	"slices"

	"github.com/hashring/hashring/internal/score"
)

// MaxPrefixLength is the maximum number of nodes that SelectPrefix selects.
const MaxPrefixLength = 5

// emptyList is a sorted list that contains only padding.
var emptyList = [maxListLength]score.Entry(slices.Repeat([]score.Entry{score.MaxEntry}, maxListLength))

// SelectPrefix fills dst with the first nodes of the preference order of key. len(dst)
// must be from 2 to MaxPrefixLength, and at most the node count.
//
// It does not sort, so it is up to four times as fast as AppendCandidates. It returns
// false, with dst undefined, on a tie or if its fixed-length list of the lowest entries
// is too short. The caller must then fall back to AppendCandidates.
func (t *Table) SelectPrefix(dst []uint32, key uint64) bool {
	if t.roundCounts[len(dst)] > 1 {
		return t.selectPrefixByRounds(dst, key)
	}
	// list gets the lowest entries among the light nodes and each heavy zone's first node.
	buffer := emptyList
	list := buffer[:t.listLengths[len(dst)]]
	if len(t.lightNodes.nodes) > 0 {
		t.lightNodes.SelectLowest(list, key)
		for i := 0; t.heavyZones != nil && i < len(list); i++ {
			list[i] = t.lightNodes.convertToTableEntry(list[i])
		}
	}
	for i, zone := range t.heavyZones {
		usedLength := min(len(t.lightNodes.nodes)+i+1, len(list))
		score.InsertSorted(list[:usedLength], t.allNodes.ApproximateEntry(key, int(zone.nodes[zone.findFirst(key)])))
	}
	if !t.needsZoneCheck && t.allNodes.weights == nil { // the next loop, specialized to make no calls
		for i := range dst {
			if list[i].IsTiedWith(list[i+1]) {
				return false
			}
			dst[i] = list[i].Index()
		}
		return true
	}
	selectedCount := 0
	for ; selectedCount < len(dst) && len(list) > 1 && t.allNodes.resolveFirst(list, key); list = list[1:] {
		node := list[0].Index()
		isInSameZone := func(other uint32) bool { return t.nodeZones[other] == t.nodeZones[node] }
		if !t.needsZoneCheck || !slices.ContainsFunc(dst[:selectedCount], isInSameZone) {
			dst[selectedCount] = node
			selectedCount++
		}
	}
	return selectedCount == len(dst)
}

// selectPrefixByRounds implements SelectPrefix where len(dst) exceeds the zone count. It
// lists the lowest entries of each zone, and then merges one entry per zone in each round.
func (t *Table) selectPrefixByRounds(dst []uint32, key uint64) bool {
	var zoneLists [MaxPrefixLength - 1][MaxPrefixLength + 1]score.Entry
	listLength := t.roundCounts[len(dst)] + 1 // resolveFirst compares with the next entry
	if t.allNodes.weights != nil {
		listLength++ // resolveFirst may move an entry back
	}
	listLength = max(listLength, score.MinListLength)
	for zone := range t.zones {
		t.zones[zone].SelectLowest(zoneLists[zone][:listLength], key)
	}
	for round := 0; len(dst) > 0; round++ {
		roundList, roundSize := emptyList, 0
		for zone := range t.zones {
			if zoneSet := &t.zones[zone]; round < len(zoneSet.nodes) {
				if !zoneSet.resolveFirst(zoneLists[zone][round:listLength], key) {
					return false
				}
				roundSize++
				score.InsertSorted(roundList[:roundSize], zoneSet.convertToTableEntry(zoneLists[zone][round]))
			}
		}
		for i := 0; i < roundSize && len(dst) > 0; i++ {
			if !t.allNodes.resolveFirst(roundList[i:], key) {
				return false
			}
			dst[0], dst = roundList[i].Index(), dst[1:]
		}
	}
	return true
}
