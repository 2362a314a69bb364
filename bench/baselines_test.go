package main

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMaglevSharesDifferByOneEntry(t *testing.T) {
	for nodeCount, size := range map[int]int{1: 65_537, 10: 65_537, 1000: 100_003} {
		m, entryCounts := newMaglevTable(makeNodeIDs(nodeCount)), make([]int, nodeCount)
		require.Len(t, m.entries, size)
		for _, node := range m.entries {
			entryCounts[node]++
		}
		assert.LessOrEqual(t, slices.Max(entryCounts)-slices.Min(entryCounts), 1)
	}
}

func TestMaglevGroupsByNodeInOrderOfFirstUse(t *testing.T) {
	m := newMaglevTable(makeNodeIDs(100))
	for _, size := range []int{256, 0, 1, 5000, 16} {
		expected := []maglevBatch{}
		for i, key := range mixedLengthKeys[:size] {
			id := &m.nodeIDs[m.findNode(key)]
			index := slices.IndexFunc(expected, func(b maglevBatch) bool { return b.nodeID == id })
			if index < 0 {
				index, expected = len(expected), append(expected, maglevBatch{nodeID: id})
			}
			expected[index].indexes = append(expected[index].indexes, i)
		}
		assert.Equal(t, expected, m.groupKeys(mixedLengthKeys[:size]))
	}
}

func TestBinarySearchRingFindsTheFirstPointAtOrAbove(t *testing.T) {
	r := newBinarySearchRing(makeNodeIDs(7))
	for i, point := range r.points {
		assert.Equal(t, r.nodeIndexes[i], r.findNode(point-1))
		assert.Equal(t, r.nodeIndexes[i], r.findNode(point))
		assert.Equal(t, r.nodeIndexes[(i+1)%len(r.points)], r.findNode(point+1))
	}
	assert.Equal(t, r.nodeIndexes[0], r.findNode(math.MaxUint64))
}

func TestGroupFuncsReturnTheSameChecksum(t *testing.T) {
	keys := mixedLengthKeys[:5000] // enough to reach every node
	for replicaCount, newPeer := range map[int]groupFactory{1: newMaglevGroupFunc, 3: newDskitGroupFunc} {
		expected := len(strings.Join(makeNodeIDs(12), "")) + replicaCount*len(keys)
		for _, newGroupFunc := range []groupFactory{
			newPeer, prepareGroup(newRing, replicaCount, withThreeZones), prepareMapLoop(newRing, replicaCount),
		} {
			assert.Equal(t, expected, newGroupFunc(12)(keys))
		}
	}
}
