// Package hrw implements highest-random-weight (rendezvous) selection: it finds the
// best nodes for a key without sorting all nodes and, under weights, with few logarithms.
//
// Nodes and zones are indexes from zero. Keys and seeds are results of [score.Mix], and
// package score defines score, cost, rank and entry. Each key has two node orders:
//
//   - The base order is by lowest cost, then highest score, then lowest index.
//   - The preference order is by round, then base order. A node's round is the number of
//     nodes of its zone that precede it in the base order.
//
// One vector pass computes an approximate entry for every node. The gaps between the
// lowest entries almost always prove their order. Otherwise exact entries are computed.
package hrw

import (
	"slices"

	"github.com/hashring/hashring/internal/score"
	"github.com/hashring/hashring/internal/scratch"
)

// MaxNodes is the maximum number of nodes in a Table.
const MaxNodes = 1 << score.IndexBits

// A Table holds the seeds, weights and zones of a set of nodes. It is immutable.
type Table struct {
	allNodes  nodeSet
	zones     []nodeSet // nil if there is only one zone
	nodeZones []uint32  // the zone of each node
	zonePartition
}

// New returns a Table of 1 to MaxNodes nodes, and retains the slices, which are indexed
// by node. weights is nil if all weights are equal. Every zone below zoneCount must
// occur in nodeZones.
func New(seeds []uint64, weights []float64, nodeZones []uint32, zoneCount int) Table {
	nodes := make([]uint32, len(seeds))
	for node := range nodes {
		nodes[node] = uint32(node)
	}
	t := Table{allNodes: newNodeSet(nodes, seeds, weights), nodeZones: nodeZones}
	t.allNodes.PrepareFindBest()
	if zoneCount > 1 {
		nodesByZone := make([][]uint32, zoneCount)
		for zone := range nodesByZone {
			nodesByZone[zone] = make([]uint32, 0, len(nodes)/zoneCount)
		}
		for node, zone := range nodeZones {
			nodesByZone[zone] = append(nodesByZone[zone], uint32(node))
		}
		t.zones = make([]nodeSet, zoneCount)
		for zone, nodes := range nodesByZone {
			t.zones[zone] = t.newSubset(nodes)
		}
	}
	t.zonePartition = newZonePartition(&t)
	return t
}

// newSubset returns the nodeSet of nodes, which must be ascending.
func (t *Table) newSubset(nodes []uint32) nodeSet {
	return newNodeSet(nodes, gatherValues(t.allNodes.Seeds, nodes), gatherValues(t.allNodes.weights, nodes))
}

// gatherValues returns values[i] for each i in indexes, or nil if values is nil.
func gatherValues[T any](values []T, indexes []uint32) []T {
	if values == nil {
		return nil
	}
	gathered := make([]T, len(indexes))
	for i, index := range indexes {
		gathered[i] = values[index]
	}
	return gathered
}

// FindBest returns the first node of both orders for key.
func (t *Table) FindBest(key uint64) uint32 { return uint32(t.allNodes.findFirst(key)) }

// FindBestUnweighted is FindBest for a Table without weights. It is small enough to inline.
func (t *Table) FindBestUnweighted(key uint64) int { return t.allNodes.FindBest(key) }

// AppendCandidates appends a prefix of the base order of key to dst, for a caller that
// selects the first replicaCount nodes of the preference order. If replicaCount is at
// most the zone count, nodes that are not the first of their zone may be omitted.
//
// seenCount is the total number of nodes that earlier calls appended for this selection.
// Each call restarts from the first node, and a higher seenCount gives a longer prefix.
// It appends nothing once seenCount exceeds the zone count: use AppendByZone then.
func (t *Table) AppendCandidates(dst []uint32, key uint64, seenCount, replicaCount int) []uint32 {
	if seenCount > len(t.zones) {
		return dst
	}
	minCount := replicaCount + 2*seenCount
	byteCount := t.estimateBufferBytes(minCount)
	buffer := bufferPool.Get(byteCount)
	if replicaCount > len(t.zones) {
		*buffer = t.allNodes.appendBest((*buffer)[:0], key, minCount)
	} else {
		*buffer = t.listFirstRound(*buffer, key, minCount)
	}
	dst = t.appendInBaseOrder(dst, key, *buffer)
	releaseBuffer(buffer, byteCount)
	return dst
}

// listFirstRound returns, unsorted, the exact entries of the best minCount or more light
// nodes, and of each heavy zone's first node that ranks among them. It reuses buffer.
func (t *Table) listFirstRound(buffer []score.Entry, key uint64, minCount int) []score.Entry {
	entries := t.lightNodes.appendBest(buffer[:0], key, minCount)
	limit := score.MaxEntry // an entry above it could follow an omitted light node
	if len(entries) < len(t.lightNodes.nodes) {
		limit = score.NewLimit(uint64(slices.Max(entries)))
	}
	for _, zone := range t.heavyZones {
		node := zone.nodes[zone.findFirst(key)]
		if entry := score.NewEntry(t.allNodes.computeExactRank(key, int(node)), node); entry <= limit {
			entries = append(entries, entry)
		}
	}
	return entries
}

// AppendByZone appends to dst, in the base order of key, at least the first
// minCounts[zone] nodes of each zone, or all of them if the zone has fewer. The Table
// must have several zones.
func (t *Table) AppendByZone(dst []uint32, key uint64, minCounts []uint32) []uint32 {
	totalCount := 0
	for _, minCount := range minCounts[:len(t.zones)] {
		totalCount += int(minCount)
	}
	byteCount := t.estimateBufferBytes(totalCount)
	buffer := bufferPool.Get(byteCount)
	entries := (*buffer)[:0]
	for zone := range t.zones {
		if minCounts[zone] > 0 {
			entries = t.zones[zone].appendBest(entries, key, int(minCounts[zone]))
		}
	}
	dst, *buffer = t.appendInBaseOrder(dst, key, entries), entries
	releaseBuffer(buffer, byteCount)
	return dst
}

// appendInBaseOrder sorts the exact entries in place, and appends their nodes to dst.
func (t *Table) appendInBaseOrder(dst []uint32, key uint64, entries []score.Entry) []uint32 {
	for _, entry := range t.allNodes.sortEntries(key, entries) {
		dst = append(dst, entry.Index())
	}
	return dst
}

// bufferPool holds the entry buffers of AppendCandidates and AppendByZone. Their size
// depends on the number of nodes requested, not on the size of the Table.
var bufferPool scratch.Pool[[]score.Entry]

const entryBytes = 8

// estimateBufferBytes returns the approximate size of a buffer that lists minCount nodes.
// The factor 4 allows for the extra nodes that meet a cutoff.
func (t *Table) estimateBufferBytes(minCount int) int {
	return entryBytes * min(4*minCount+score.ChunkLength, len(t.allNodes.nodes))
}

// releaseBuffer returns buffer, which was requested with byteCount, to bufferPool. Tied
// scores can make a short request list every node, so a buffer that has grown far beyond
// byteCount is pooled by its capacity instead.
func releaseBuffer(buffer *[]score.Entry, byteCount int) {
	bufferPool.Put(buffer, max(byteCount, entryBytes*cap(*buffer)/3))
}
