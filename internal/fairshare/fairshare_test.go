package fairshare

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSharesObeyZonesAndStopAtOne(t *testing.T) {
	for name, c := range map[string]struct {
		zoneWeights [][]float64
		replicas    int
		expected    []float64
	}{
		"by weight":             {[][]float64{{1, 2, 3, 4}}, 2, []float64{0.2, 0.4, 0.6, 0.8}},
		"capped at one":         {[][]float64{{1, 1, 2, 100}}, 2, []float64{0.25, 0.25, 0.5, 1}},
		"a copy in each zone":   {[][]float64{{1, 3}, {5}, {1, 1}}, 3, []float64{0.25, 0.75, 1, 0.5, 0.5}},
		"zone at its maximum":   {[][]float64{{4, 4}, {1}, {3}}, 2, []float64{0.5, 0.5, 0.25, 0.75}},
		"zone at its minimum":   {[][]float64{{9, 9, 9, 9}, {1, 1}}, 3, []float64{0.5, 0.5, 0.5, 0.5, 0.5, 0.5}},
		"within the bounds":     {[][]float64{{1, 1, 1}, {1, 1}}, 3, []float64{0.6, 0.6, 0.6, 0.6, 0.6}},
		"zero weights":          {[][]float64{{1, 0, 1}, {0}}, 1, []float64{0.5, 0, 0.5, 0}},
		"more copies than fit":  {[][]float64{{1, 0, 7}, {2}}, math.MaxInt, []float64{1, 0, 1, 1}},
		"extreme weight ratios": {[][]float64{{1e-6, 3e-6, 1e15}}, 2, []float64{0.25, 0.75, 1}},
		"no nodes":              {nil, 3, []float64{}},
	} {
		var weights []float64
		var zones []uint32
		for zone, zoneWeights := range c.zoneWeights {
			for _, weight := range zoneWeights {
				weights, zones = append(weights, weight), append(zones, uint32(zone))
			}
		}
		assert.InDeltaSlice(t, c.expected, NewQuota(weights, zones, c.replicas).ComputeShares(), 1e-12, name)
	}
}

// The model selects replicas from random node orders: each copy goes to the first unused
// node among the zones that have the fewest copies.
func TestQuotaBoundsAreThoseOfReplicaSelection(t *testing.T) {
	const zoneCount, nodeCount, orderCount = 4, 8, 300
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		weights, zones, replicas := make([]float64, nodeCount), make([]uint32, nodeCount), 1+rng.IntN(nodeCount)
		for node := range weights {
			weights[node], zones[node] = 1+9*rng.Float64(), rng.Uint32N(zoneCount)
		}
		fewest, most := [zoneCount]int{nodeCount, nodeCount, nodeCount, nodeCount}, [zoneCount]int{}
		for range orderCount {
			var copies [zoneCount]int
			order, used := rng.Perm(nodeCount), map[int]bool{}
			for range replicas {
				next := -1
				for _, node := range order {
					if !used[node] && (next < 0 || copies[zones[node]] < copies[zones[next]]) {
						next = node
					}
				}
				used[next] = true
				copies[zones[next]]++
			}
			for zone, count := range copies {
				fewest[zone], most[zone] = min(fewest[zone], count), max(most[zone], count)
			}
		}

		quota, total := NewQuota(weights, zones, replicas), 0.0
		var zoneShares [zoneCount]float64
		for node, share := range quota.ComputeShares() {
			zoneShares[zones[node]] += share
			total += share
		}
		require.InDelta(t, replicas, total, 1e-9)
		spareCopies := replicas
		for zone := range quota.ZoneCount() {
			require.Equal(t, fewest[zone], quota.MinCopies(zone))
			require.Equal(t, most[zone], quota.MaxCopies(zone))
			require.GreaterOrEqual(t, zoneShares[zone], float64(fewest[zone])-1e-9)
			require.LessOrEqual(t, zoneShares[zone], float64(most[zone])+1e-9)
			spareCopies -= fewest[zone]
		}
		require.Equal(t, spareCopies, quota.SpareCopies())
	}
}
