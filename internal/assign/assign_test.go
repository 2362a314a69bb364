package assign

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEarlierRoundsHavePriority(t *testing.T) {
	// Item "xN" has the order N, N+1, N+2, modulo 3.
	picker := Picker{
		HashItem:    func(item string) uint64 { return uint64(item[1] - '0') },
		FindPrimary: func(hash uint64) uint32 { return uint32(hash) },
		FindStart:   func(hash uint64) uint64 { return hash },
		WalkOrder: func(hash uint64, yield func(uint32) bool) {
			for round := range uint64(3) {
				if !yield(uint32((hash + round) % 3)) {
					return
				}
			}
		},
	}
	actual := map[string]uint32{}
	DistributeItems(picker, []string{"a0", "b0", "c0", "d1"}, []float64{1, 1.5, 1}, func(item string, node uint32) { actual[item] = node })
	assert.Equal(t, map[string]uint32{"a0": 0, "d1": 1, "b0": 1, "c0": 2}, actual)
}

func TestSortItemsIgnoresInputOrderAndDuplicates(t *testing.T) {
	assert.Equal(t, SortItems([]string{"a", "b", "c"}), SortItems([]string{"c", "a", "c", "b"}))
	assert.ElementsMatch(t, []string{"a", "b"}, SortItems([]string{"b", "a", "b"}))
}
