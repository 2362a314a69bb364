//go:build !race

// The race detector makes sync.Pool drop values at random.

package pointset

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPoolReusesButDoesNotRetainALargeSearch(t *testing.T) {
	const nodeCount = 100_000
	shapes := map[string]ringShape{"two zones": {nodeCount, 2, makeConstantFunc(1), makeModuloFunc(2), true}}
	runWithEachShape(t, shapes, func(t *testing.T, _ *rand.Rand, _ ringShape, set *Set) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // a sync.Pool has a cache per processor
		dst, allNodes, fewNodes := make([]uint32, 0, nodeCount), []uint32{nodeCount / 2, nodeCount / 2}, []uint32{2, 2}
		runtime.GC() // finishes any running collection, which would free the large search
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			set.AppendByZone(dst, 0, allNodes)
			set.AppendByZone(dst, 0, fewNodes)
		}))

		const largeByteCount = 9 * nodeCount
		search := searchPool.Get(largeByteCount)
		require.Len(t, search.matches, nodeCount)
		searchPool.Put(search, largeByteCount)
		pointer := weak.Make(search)
		runtime.GC()
		assert.Nil(t, pointer.Value())
	})
}
