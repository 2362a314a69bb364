package bucketindex

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/testpoints"
)

func TestIndexAgreesWithBinarySearch(t *testing.T) {
	testpoints.RunWithEachDistribution(t, func(t *testing.T, random *rand.Rand, positions []uint64) {
		slices.Sort(positions)
		for _, nodeCount := range []int{1, 100, 1 << 20} {
			owners := MakeOwners(len(positions))
			for i := range owners {
				owners[i] = uint32(random.IntN(nodeCount))
			}
			expectedOwners := slices.Clone(owners)
			index := New(positions, owners, nodeCount)
			for i := range len(expectedOwners) + Lookahead {
				require.Equal(t, expectedOwners[i%len(expectedOwners)], index.Owner(i))
			}
			findExact := func(hash uint64) (int, uint32) {
				point, _ := slices.BinarySearch(positions, hash)
				return point, expectedOwners[point%len(expectedOwners)]
			}
			for _, position := range positions {
				hashes := [...]uint64{
					position - 1, position, position + 1, position + random.Uint64()>>random.IntN(64), random.Uint64(), 0, math.MaxUint64,
				}
				var batchPoints, batchOwners [len(hashes)]uint32
				index.FindAll(batchPoints[:], batchOwners[:], hashes[:], findExact)
				for i, hash := range hashes {
					expectedPoint, expectedOwner := findExact(hash)
					point, owner, isExact := index.Find(hash)
					start, end := index.Bounds(hash)
					isCorrect := point == expectedPoint && owner == expectedOwner
					if expectedPoint < start || expectedPoint > end || isExact && !isCorrect {
						require.Failf(t, "wrong point", "%d points, hash %#x: expected %d, actual %d, bounds %d to %d",
							len(expectedOwners), hash, expectedPoint, point, start, end)
					}
					if int(batchPoints[i]) != expectedPoint || batchOwners[i] != expectedOwner {
						require.Failf(t, "wrong point from FindAll", "%d points, hash %#x: expected %d, actual %d",
							len(expectedOwners), hash, expectedPoint, batchPoints[i])
					}
				}
			}
		}
	})
}

func TestFindIsAlmostAlwaysExactOnUniformPoints(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	positions := make([]uint64, 150_000)
	for i := range positions {
		positions[i] = random.Uint64()
	}
	slices.Sort(positions)
	index, inexactCount := New(positions, MakeOwners(len(positions)), 1000), 0
	for range 100_000 {
		if _, _, isExact := index.Find(random.Uint64()); !isExact {
			inexactCount++
		}
	}
	// With Poisson(2) points per bucket, 1.1% of hashes have over scanLength lower points in theirs.
	require.Less(t, inexactCount, 1500)
}
