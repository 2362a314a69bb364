//go:build !race

// The race detector makes sync.Pool drop values at random.

package hrw

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

// largeNodeCount is the number of nodes whose entries take 4 MiB.
const largeNodeCount = 4 << 20 / entryBytes

// newLargeTable returns an unweighted Table of largeNodeCount nodes in two zones.
func newLargeTable(generateSeed func() uint64) Table {
	seeds, nodeZones := make([]uint64, largeNodeCount), make([]uint32, largeNodeCount)
	for node := range seeds {
		seeds[node], nodeZones[node] = generateSeed(), uint32(node%2)
	}
	return New(seeds, nil, nodeZones, 2)
}

// readLiveHeap returns the heap size in bytes after a garbage collection.
func readLiveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestPoolDoesNotRetainALargeBuffer(t *testing.T) {
	table, tiedTable := newLargeTable(rand.NewPCG(1, 1).Uint64), newLargeTable(func() uint64 { return 0 })
	const keyWithHighestScore = 0xa6f8e26927e132cb // with seed 0
	for name, makeLargeCall := range map[string]func() []uint32{
		"AppendCandidates": func() []uint32 { return table.AppendCandidates(nil, 1, 0, largeNodeCount) },
		"AppendByZone":     func() []uint32 { return table.AppendByZone(nil, 1, []uint32{largeNodeCount / 2, largeNodeCount / 2}) },
		"tied scores":      func() []uint32 { return tiedTable.AppendCandidates(nil, keyWithHighestScore, 0, 8) },
	} {
		runtime.GC() // a sync.Pool is empty after two collections
		before := readLiveHeap()
		assert.Len(t, makeLargeCall(), largeNodeCount, name)
		table.AppendCandidates(nil, 1, 0, 8)
		assert.Less(t, readLiveHeap()-before, int64(1<<20), name)
	}
	runtime.KeepAlive(&table)
	runtime.KeepAlive(&tiedTable)
}

func TestLookupsOnALargeTableDoNotAllocate(t *testing.T) {
	random := rand.NewPCG(2, 2)
	table, dst := newLargeTable(random.Uint64), make([]uint32, 0, largeNodeCount)
	runtime.GC() // finishes any running collection, which would free the large buffer
	for _, count := range []int{8, 1000, 20_000} {
		minCounts := []uint32{uint32(count), 1}
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			table.AppendCandidates(dst, random.Uint64(), 0, count)
			table.AppendByZone(dst, random.Uint64(), minCounts)
		}), "%d nodes", count)
	}
}
