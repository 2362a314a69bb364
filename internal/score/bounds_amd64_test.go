//go:build !purego && (linux || darwin)

package score

import (
	"math"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/guard"
)

func TestColumnFilterStaysInBounds(t *testing.T) {
	requireAVX2(t)
	rows := guard.AllocatePage[[2][columnCount]uint32](t)
	for count := 1; count <= len(rows); count++ {
		require.Equal(t, uint32(math.MaxUint32), filterColumnsAVX2(1, rows[:count]), "every column passes if all seeds are equal")
		require.Equal(t, uint32(math.MaxUint32), filterColumnsAVX2(1, rows[len(rows)-count:]))
	}
}

func TestThresholdFilterStaysInBounds(t *testing.T) {
	requireAVX2(t)
	blocks, dst := guard.AllocatePage[thresholdBlock](t), guard.AllocatePage[uint64](t)
	for count := 2; count <= len(blocks); count += 2 {
		for _, blocks := range [][]thresholdBlock{blocks[:count], blocks[len(blocks)-count:]} {
			clear(dst)
			filterBlocksAVX2(&dst[len(dst)-(count+blocksPerWord-1)/blocksPerWord], 1, blocks)
			passCount := 0
			for _, word := range dst {
				passCount += bits.OnesCount64(word)
			}
			require.Equal(t, 4*count, passCount, "every seed passes a threshold of 0")
		}
	}
}
