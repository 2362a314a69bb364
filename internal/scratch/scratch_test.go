//go:build !race

// The race detector makes sync.Pool drop values at random.

package scratch

import (
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
)

func usePool(pool *Pool[[]byte], byteCount int) *[]byte {
	buffer := pool.Get(byteCount)
	Resize(buffer, byteCount)
	pool.Put(buffer, byteCount)
	return buffer
}

func TestRepeatedCallsDoNotAllocate(t *testing.T) {
	var pool Pool[[]byte]
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		usePool(&pool, maxRetainedBytes)
		usePool(&pool, maxRetainedBytes+1)
	}))
}

func TestGarbageCollectionFreesOnlyLargeValues(t *testing.T) {
	var pool Pool[[]byte]
	large := weak.Make(usePool(&pool, maxRetainedBytes+1))
	small := weak.Make(usePool(&pool, 1))
	runtime.GC()
	assert.Nil(t, large.Value())
	assert.NotNil(t, small.Value())
	assert.Len(t, *usePool(&pool, maxRetainedBytes+1), maxRetainedBytes+1)
}
