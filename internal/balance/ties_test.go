package balance

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSeparatedPositionsDoNotOverflow(t *testing.T) {
	const top = math.MaxUint64
	positions := []uint64{0, 0, 3, 100, top - 1, top, top}
	separatePositions(positions, 2)
	assert.Equal(t, []uint64{0, 2, 4, 100, top - 4, top - 2, top}, positions)
}

func TestShuffledClustersKeepEachZonesOrder(t *testing.T) {
	const clusterCount = 600
	zones := []uint32{0, 1, 2, 0}
	var points pointList
	for i := range uint64(clusterCount) {
		for node := range uint32(len(zones)) {
			points.appendPoint(i<<50, node)
		}
	}
	rng := rand.New(rand.NewPCG(7, 7))
	shuffled := shuffleClusters(points, zones, rng)
	requireStrictlyAscending(t, shuffled.positions)

	var firstCounts [3]int
	for cluster := range slices.Chunk(shuffled.owners, len(zones)) {
		assert.ElementsMatch(t, []uint32{0, 1, 2, 3}, cluster)
		assert.Less(t, slices.Index(cluster, 0), slices.Index(cluster, 3))
		firstCounts[zones[cluster[0]]]++
	}
	for _, count := range firstCounts { // binomial, within 4σ
		assert.InDelta(t, clusterCount/3, count, 4*math.Sqrt(clusterCount*2.0/9))
	}
	assert.True(t, hasClusters(points, zones))
	assert.False(t, hasClusters(shuffled, zones))
}
