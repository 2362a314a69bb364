package layout

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/keyhash"
)

func TestNativePointsAreOneBelowTheirLabels(t *testing.T) {
	for _, id := range []string{"a", strings.Repeat("long", 16)} {
		points := make([]uint64, 1100)
		fillNative(points, &Node{ID: id}, new(keyhash.Hasher))
		for i, point := range points {
			require.Equal(t, xxhash.Sum64String(fmt.Sprint(id, "#", i))-1, point)
		}
	}
}

// findNodeCounts returns the numbers of equal nodes, up to 100, whose point counts match.
func findNodeCounts(allocatePoints func([]float64) []uint32, match func([]uint32) bool) (nodeCounts []int) {
	for n := 1; n <= 100; n++ {
		if match(allocatePoints(slices.Repeat([]float64{1}, n))) {
			nodeCounts = append(nodeCounts, n)
		}
	}
	return nodeCounts
}

func TestKetamaRoundsAsLibmemcachedDoes(t *testing.T) {
	nodeCounts := findNodeCounts(allocateKetamaPoints, func(counts []uint32) bool { return counts[0] == 156 })
	assert.Equal(t, []int{25, 47, 50, 55, 61, 71, 94, 100}, nodeCounts)
}

func TestNginxServersAreSplit(t *testing.T) {
	for id, expected := range map[string][2]string{
		"a:80": {"a", "80"}, "a": {"a", ""}, "a:": {"a", ""}, "a:8o": {"a:8o", ""}, "[::1]:80": {"[::1]", "80"}, "UNIX:/a:1": {"/a:1", ""},
	} {
		host, port := splitNginxServer(id)
		assert.Equal(t, expected, [2]string{host, port})
	}
}

// A fused multiply-add would give 280, 421 and 326.
func TestGRPCRoundsAsOnAmd64(t *testing.T) {
	assert.Equal(t, []uint32{280, 420, 327}, allocateGRPCPoints([]float64{6, 9, 7}))
	nodeCounts := findNodeCounts(allocateGRPCPoints, func(counts []uint32) bool { return slices.Min(counts) != slices.Max(counts) })
	assert.Equal(t, []int{75, 77, 91, 93, 99}, nodeCounts)
}
