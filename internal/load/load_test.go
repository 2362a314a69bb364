package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCapIsNotRaisedByRounding(t *testing.T) {
	assert.Less(t, ComputeCap(1.1, 100, 1, 10), 11.0)
	assert.Greater(t, ComputeCap(1.1, 100, 1, 10), 10.0)
}

func TestLeasesBelongToAnID(t *testing.T) {
	var table Table
	setActiveIDs := func(ids ...string) {
		table.SetActiveNodes(table.Version+1, len(ids), func(node int) string { return ids[node] })
	}
	setActiveIDs("a", "b")
	first, second := table.Grant(table.Counters[0]), table.Grant(table.Counters[0])

	setActiveIDs("b", "c")
	first.Release()
	first.Release()
	assert.Equal(t, map[string]int{"a": 1, "b": 0, "c": 0}, table.CopyLoads())
	assert.Zero(t, table.Total)

	setActiveIDs("a")
	assert.Equal(t, 1, table.Total)
	setActiveIDs()
	second.Release()
	assert.Empty(t, table.CopyLoads())
}

func TestOrderCacheKeepsALongPrefixWithinOneVersion(t *testing.T) {
	var cache OrderCache
	countExtensions := func(version, hash uint64, target uint32) (count int) {
		node := cache.FindFirst(version, hash, func(prefix []uint32) []uint32 {
			count++
			return append(prefix, uint32(len(prefix)))
		}, func(node uint32) bool { return node == target })
		assert.Equal(t, target, node)
		return count
	}
	assert.Equal(t, 51, countExtensions(1, 1000, 50))
	for hash := range uint64(100) {
		countExtensions(1, hash+1, 1)
	}
	assert.Zero(t, countExtensions(1, 1000, 50))
	assert.Equal(t, 51, countExtensions(2, 1000, 50))
}
