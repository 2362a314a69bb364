package main

import (
	"cmp"
	"fmt"
	"math/big"
	"math/bits"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// The baselines are minimal implementations, not libraries. They show the speed
// that is possible without weights, zones, replicas or membership changes.
const maglevName, binarySearchRingName = "Maglev table (baseline)", "binary search ring (baseline)"

// A maglevTable is the lookup table of Eisenbud et al., "Maglev: A Fast and Reliable
// Software Network Load Balancer", 2016, section 3.4.
type maglevTable struct {
	nodeIDs     []string
	entries     []uint16 // indexes into nodeIDs
	scratchPool sync.Pool
}

// newMaglevTable fills the table round-robin: each node takes the next free entry
// of its own permutation. The size is the first prime from max(65,537, 100 per node).
func newMaglevTable(nodeIDs []string) *maglevTable {
	size := uint64(max(65_537, 100*len(nodeIDs)))
	for !new(big.Int).SetUint64(size).ProbablyPrime(0) {
		size++
	}
	nextEntry, skip := make([]uint64, len(nodeIDs)), make([]uint64, len(nodeIDs))
	for i, id := range nodeIDs {
		nextEntry[i], skip[i] = xxhash.Sum64String(id)%size, xxhash.Sum64String("skip "+id)%(size-1)+1
	}
	m, isFilled := &maglevTable{nodeIDs: nodeIDs, entries: make([]uint16, size)}, make([]bool, size)
	for filledCount := range m.entries {
		i := filledCount % len(nodeIDs)
		for isFilled[nextEntry[i]] {
			nextEntry[i] = (nextEntry[i] + skip[i]) % size
		}
		m.entries[nextEntry[i]], isFilled[nextEntry[i]] = uint16(i), true
	}
	m.scratchPool.New = func() any { return &groupScratch{keyCounts: make([]int32, len(nodeIDs))} }
	return m
}

// findNode returns the node index of key. It maps the hash to an entry with a
// multiplication, which is faster than a modulo.
func (m *maglevTable) findNode(key string) uint16 {
	entry, _ := bits.Mul64(xxhash.Sum64String(key), uint64(len(m.entries)))
	return m.entries[entry]
}

// A maglevBatch has the same size as a hashring.Batch.
type maglevBatch struct {
	nodeID  *string
	indexes []int
}

type groupScratch struct {
	keyCounts   []int32  // by node index; all zero between calls
	nodeIndexes []uint16 // by key index
	usedNodes   []uint16 // in order of first use
}

// groupKeys implements the contract of hashring's Group with a counting sort.
func (m *maglevTable) groupKeys(keys []string) []maglevBatch {
	scratch := m.scratchPool.Get().(*groupScratch)
	scratch.nodeIndexes, scratch.usedNodes = slices.Grow(scratch.nodeIndexes[:0], len(keys)), slices.Grow(scratch.usedNodes[:0], len(keys))
	keyCounts, nodeIndexes, usedNodes, usedCount := scratch.keyCounts, scratch.nodeIndexes[:len(keys)], scratch.usedNodes[:len(keys)], 0
	for i, key := range keys {
		nodeIndexes[i] = m.findNode(key)
	}
	for _, node := range nodeIndexes {
		usedNodes[usedCount] = node
		usedCount += int(uint32(keyCounts[node]-1) >> 31) // branch-free: adds 1 if the count is 0
		keyCounts[node]++
	}

	batches, indexes, start := make([]maglevBatch, usedCount), make([]int, len(keys)), int32(0)
	for i, node := range usedNodes[:usedCount] {
		end := start + keyCounts[node]
		batches[i], keyCounts[node], start = maglevBatch{&m.nodeIDs[node], indexes[start:end:end]}, start, end
	}
	for i, node := range nodeIndexes {
		indexes[keyCounts[node]] = i
		keyCounts[node]++
	}
	for _, node := range usedNodes[:usedCount] {
		keyCounts[node] = 0
	}
	m.scratchPool.Put(scratch)
	return batches
}

// A binarySearchRing is a sorted array of points with no index.
type binarySearchRing struct {
	points      []uint64
	nodeIndexes []uint16 // by point; an extra last entry repeats the first, for wraparound
}

func newBinarySearchRing(nodeIDs []string) *binarySearchRing {
	type point struct {
		position  uint64
		nodeIndex uint16
	}
	var points []point
	for i, id := range nodeIDs {
		for v := range vnodeCount {
			points = append(points, point{xxhash.Sum64String(fmt.Sprint(id, "#", v)), uint16(i)})
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.position, b.position) })
	r := &binarySearchRing{}
	for _, p := range points {
		r.points, r.nodeIndexes = append(r.points, p.position), append(r.nodeIndexes, p.nodeIndex)
	}
	r.nodeIndexes = append(r.nodeIndexes, r.nodeIndexes[0])
	return r
}

// findNode returns the node index of the first point at or above hash. It compares
// with the borrow of a subtraction, because the compiler would emit a branch for <.
func (r *binarySearchRing) findNode(hash uint64) uint16 {
	points, first := r.points, uint64(0)
	for n := uint64(len(points)); n > 1; n -= n / 2 {
		_, isBelow := bits.Sub64(points[first+n/2], hash, 0)
		first += n / 2 & -isBelow
	}
	_, isBelow := bits.Sub64(points[first], hash, 0)
	return r.nodeIndexes[first+isBelow]
}
