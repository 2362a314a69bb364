package apitest_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// pickAtStackDepth calls Pick with a stack-allocated key, after depth recursive calls.
func pickAtStackDepth(r *hashring.Ring, id string, depth int) *Node {
	if depth > 0 {
		return pickAtStackDepth(r, id, depth-1)
	}
	return fixture.Must(r.Pick("user:" + id))
}

// At some depth the runtime grows the stack during the hash, which relocates the key.
// Under -race, checkptr validates every pointer to it.
func TestStackGrowthDoesNotCorruptKeyHash(t *testing.T) {
	for name, r := range fixture.NewRingPerHash(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for depth := range fixture.ScaleCount(6000) {
				id := strconv.Itoa(depth)
				fixture.RunConcurrently(1, func(int) { // a new goroutine has a small stack
					assert.Equal(t, fixture.PickID(r, "user:"+id), pickAtStackDepth(r, id, depth).ID)
				})
			}
		})
	}
}
