package apitest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// requireEvenZoneFailover checks that the remaining zones of r, which must be equal, serve
// equal parts of the keys to within 15% while any one zone is suspended.
func requireEvenZoneFailover(t *testing.T, r *hashring.Ring) {
	t.Helper()
	idsByZone := groupIDsByZone(r)
	for failedZone, failedIDs := range idsByZone {
		remaining := r.Clone()
		remaining.Remove(failedIDs...) // routes as Suspend does, and has exact shares
		shares, zoneShares := fixture.Must(remaining.Shares(1)), map[string]float64{}
		for _, n := range remaining.Nodes() {
			zoneShares[n.Zone] += shares[n.ID]
		}
		for zone, share := range zoneShares {
			require.InEpsilon(t, 1/float64(len(idsByZone)-1), share, 0.15, "%s without %s", zone, failedZone)
		}
	}
}

// requireCheapNewZone adds a zone to the equal zones of r: one of a fifth their size, and one
// of the same size. It checks the shares, and that little more than the minimum moves.
func requireCheapNewZone(t *testing.T, r *hashring.Ring, replicas int) {
	t.Helper()
	zoneSize := r.Len() / len(groupIDsByZone(r))
	for _, size := range []int{(zoneSize + 4) / 5, zoneSize} {
		h := newBalanceHistory(t, r.Fingerprint(), 150, replicas, 0, 0)
		h.ring, h.nodes = r, removeTokens(r.Nodes())
		h.addZone("new-zone", size).balanceAndCheck()
		require.LessOrEqual(t, h.moved, 1.25*h.minMoved, "%d new nodes", size)
	}
}

func TestNewClusterHasFairPrimaries(t *testing.T) {
	for _, c := range []struct{ replicas, zoneCount, zoneSize int }{{3, 3, 2}, {3, 3, 5}, {3, 3, 21}, {2, 2, 3}, {4, 2, 6}, {6, 3, 4}, {4, 4, 3}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			randomIDs := newBalanceHistory(t, 1, 150, c.replicas, c.zoneCount, 0).addNodes(c.zoneCount * c.zoneSize).nodes
			zonePrefixedIDs := removeTokens(randomIDs)
			for i, n := range randomIDs {
				zonePrefixedIDs[i].ID = n.Zone + n.ID
			}
			for _, nodes := range [][]Node{randomIDs, zonePrefixedIDs} {
				r := fixture.Must(hashring.Balance(new(hashring.Ring), nodes, c.replicas))
				requireFairPrimaries(t, r, c.replicas)
				requireEvenZoneFailover(t, r)
				requireCheapNewZone(t, r, c.replicas)
			}
		})
	}
}

func TestUnequalZonesHaveFairPrimaries(t *testing.T) {
	for _, zoneSizes := range [][]int{{4, 4, 2}, {12, 3, 1}, {2, 1, 1}, {1, 6, 6}} {
		for _, replicas := range []int{3, 6} {
			newBalanceHistory(t, 1, 150, replicas, 0, 0.5, 1, 3).addZones(zoneSizes...).balanceAndCheck().requireStable()
		}
	}
}

func TestZonesAddedTogetherHaveFairPrimaries(t *testing.T) {
	h := newBalanceHistory(t, 1, 150, 3, 0, 1).addZones(5).balanceAndCheck().addZone("b", 5).addZone("c", 5).balanceAndCheck()
	requireEvenZoneFailover(t, h.ring)
}

func TestPrimariesStayFairUnderJoinsAndLeaves(t *testing.T) {
	for _, c := range []struct{ replicas, zoneCount int }{{3, 3}, {4, 2}} {
		h := newBalanceHistory(t, 1, 150, c.replicas, c.zoneCount, 1).addNodes(12).balanceUnchecked()
		h.repeatChange(200, func() *balanceHistory { return h.addOrRemoveNode(12) })
	}
}

// measureFailover returns the largest fraction of a failed node's primaries that one node
// inherits, and the largest primary share over the mean.
func measureFailover(r *hashring.Ring) (maxInherited, peakToMean float64) {
	shares := fixture.Must(r.Shares(1))
	for failed, failedShare := range shares {
		remaining := r.Clone()
		remaining.Remove(failed)
		for id, share := range fixture.Must(remaining.Shares(1)) {
			maxInherited = max(maxInherited, (share-shares[id])/failedShare)
		}
		peakToMean = max(peakToMean, failedShare*float64(r.Len()))
	}
	return maxInherited, peakToMean
}

func TestClaimGrownRingSpreadsFailover(t *testing.T) {
	t.Log("the most of a failed node's primaries that one node inherits, and the largest primary share over the mean")
	for _, c := range []struct {
		replicas, firstSize, lastSize int
		startsHashed                  bool
	}{{3, 3, 60, false}, {3, 3, 60, true}, {3, 5, 45, true}, {2, 3, 50, false}} {
		h := newBalanceHistory(t, 1, 150, c.replicas, 0, 1).addNodes(c.firstSize)
		if c.startsHashed {
			h.buildRing()
		}
		h.balanceUnchecked()
		for len(h.nodes) < c.lastSize {
			h.addNodes(1).balanceUnchecked()
		}
		maxInherited, peakToMean := measureFailover(h.ring)
		hashedInherited, hashedPeak := measureFailover(fixture.NewRing(t, h.nodes))
		t.Logf("%+v: %.0f%% and %.2f, with %d tokens a node; hashed, %.0f%% and %.2f",
			c, 100*maxInherited, peakToMean, h.countTokens()/c.lastSize, 100*hashedInherited, hashedPeak)
		assert.LessOrEqual(t, maxInherited, 0.3, "%+v", c)
		assert.LessOrEqual(t, peakToMean, 1.3, "%+v", c)
	}
}

func TestPrimariesFollowWeightsWhenEveryNodeHoldsEveryKey(t *testing.T) {
	h := newBalanceHistory(t, 1, 150, 5, 3, 1).addNodes(3).balanceAndCheck()
	for _, weight := range []float64{4, 0.25} {
		var totalWeight float64
		for _, n := range h.addNodes(1).reweightNode(weight).balanceAndCheck().nodes {
			totalWeight += n.Weight
		}
		shares := fixture.Must(h.ring.Shares(1))
		for _, n := range h.nodes {
			assert.InEpsilon(t, n.Weight/totalWeight, shares[n.ID], 0.25)
		}
	}
}
