package balance

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hashring/hashring/internal/radix"
)

// clusterGap is the distance below which two points count as coincident. At 2⁻⁴⁸ of the
// ring, random points are almost never so near, and separating them moves almost no data.
const clusterGap = 1 << 16

// preserveTieOrder returns points, or a copy with distinct positions if tied points are not in
// index order, as after a rename. The resulting ring would otherwise reorder them.
func preserveTieOrder(points pointList) pointList {
	for start, end := range radix.Ties(points.positions) {
		if !slices.IsSorted(points.owners[start:end]) {
			points.positions = slices.Clone(points.positions)
			separatePositions(points.positions, 1)
			break
		}
	}
	return points
}

// isCoincident reports whether point i coincides with the one below it.
func (l *pointList) isCoincident(i int) bool {
	return i > 0 && l.positions[i]-l.positions[i-1] < clusterGap
}

// hasClusters reports whether points has a cluster: a run of coincident points of distinct
// zones. zones has the zone of each node. The first point of a cluster is the primary of the
// whole arc below, so clusters in a regular order skew the primaries.
func hasClusters(points pointList, zones []uint32) bool {
	for i, node := range points.owners {
		if points.isCoincident(i) && zones[node] != zones[points.owners[i-1]] {
			return true
		}
	}
	return false
}

// shuffleClusters returns a copy of points in which each cluster is in random order, and is then
// separated. Each zone's own points keep their order, so no copies move if each zone is a subring.
func shuffleClusters(points pointList, zones []uint32, rng *rand.Rand) pointList {
	shuffled := pointList{slices.Clone(points.positions), slices.Clone(points.owners)}
	lastIndexes := slices.Repeat([]int{-1}, int(slices.Max(zones))+1) // by zone: its last point so far
	start := 0
	for i, node := range points.owners {
		if !points.isCoincident(i) || lastIndexes[zones[node]] >= start {
			start = i
		}
		lastIndexes[zones[node]] = i
		j := start + rng.IntN(i-start+1) // a step of the Fisher-Yates shuffle
		shuffled.owners[i], shuffled.owners[j] = shuffled.owners[j], node
	}
	separatePositions(shuffled.positions, clusterGap)
	return shuffled
}

// separatePositions moves the ascending positions up, or down at the end of the ring, until
// they are at least gap apart.
func separatePositions(positions []uint64, gap uint64) {
	var low uint64
	for i, position := range positions {
		high := math.MaxUint64 - gap*uint64(len(positions)-1-i)
		positions[i] = min(max(position, low), high)
		low = positions[i] + gap
	}
}
