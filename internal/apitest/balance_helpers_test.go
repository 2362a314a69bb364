package apitest_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// computeZoneCopyLimits returns, by zone, the fewest and the most copies of one key that it holds.
func computeZoneCopyLimits(zoneSizes map[string]float64, copies float64) (minCopies, maxCopies map[string]float64) {
	minCopies, maxCopies = map[string]float64{}, map[string]float64{}
	for round := 0.0; copies > 0; round++ {
		zones := slices.DeleteFunc(slices.Collect(maps.Keys(zoneSizes)), func(zone string) bool { return zoneSizes[zone] <= round })
		for _, zone := range zones {
			if maxCopies[zone]++; float64(len(zones)) <= copies {
				minCopies[zone]++
			}
		}
		copies -= float64(len(zones))
	}
	return minCopies, maxCopies
}

// computeFairShares is the model of a fair share, by progressive filling: the nodes with the
// lowest share for their weight grow in proportion to weight, until they or their zones reach
// a limit. It distributes each zone's minimum first, and then the other copies. bounded reports
// whether a limit binds a node or a zone whose share the zones do not already fix.
func computeFairShares(nodes []Node, replicas int) (shares map[string]float64, bounded bool) {
	zoneSizes, copies := map[string]float64{}, float64(min(replicas, len(nodes)))
	for _, n := range nodes {
		zoneSizes[n.Zone]++
	}
	minCopies, maxCopies := computeZoneCopyLimits(zoneSizes, copies)

	const epsilon = 1e-12
	shares, zoneShares := map[string]float64{}, map[string]float64{}
	distribute := func(remaining float64, zoneLimits map[string]float64) {
		for remaining > epsilon {
			eligible := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool {
				return shares[n.ID] > 1-epsilon || zoneShares[n.Zone] > zoneLimits[n.Zone]-epsilon
			})
			if len(eligible) == 0 {
				return
			}
			level := math.Inf(1)
			for _, n := range eligible {
				level = min(level, shares[n.ID]/fixture.GetWeight(n))
			}
			step, totalWeight, zoneWeights, growing := math.Inf(1), 0.0, map[string]float64{}, []Node(nil)
			for _, n := range eligible {
				weight := fixture.GetWeight(n)
				if lead := shares[n.ID]/weight - level; lead > epsilon {
					step = min(step, lead)
					continue
				}
				growing, totalWeight = append(growing, n), totalWeight+weight
				zoneWeights[n.Zone] += weight
				step = min(step, (1-shares[n.ID])/weight, (zoneLimits[n.Zone]-zoneShares[n.Zone])/zoneWeights[n.Zone], remaining/totalWeight)
			}
			for _, n := range growing {
				shares[n.ID] += step * fixture.GetWeight(n)
				zoneShares[n.Zone] += step * fixture.GetWeight(n)
			}
			remaining -= step * totalWeight
		}
	}
	fixedCopies := 0.0
	for _, count := range minCopies {
		fixedCopies += count
	}
	distribute(fixedCopies, minCopies)
	distribute(copies-fixedCopies, maxCopies)

	for _, n := range nodes {
		low, high, share := minCopies[n.Zone], maxCopies[n.Zone], zoneShares[n.Zone]
		bounded = bounded || zoneSizes[n.Zone] > low && shares[n.ID] > 1-1e-9 || low < high && min(share-low, high-share) < 1e-9
	}
	return shares, bounded
}

// measureCopyDeviation returns the largest relative difference between a share of r and fairShares.
func measureCopyDeviation(r *hashring.Ring, replicas int, fairShares map[string]float64) (deviation float64) {
	for id, share := range fixture.Must(r.Shares(replicas)) {
		deviation = max(deviation, math.Abs(share/fairShares[id]-1))
	}
	return deviation
}

// measurePrimaryDeviation groups the nodes of r by getGroup. It returns the largest relative
// distance of a group's primary share from the range between its fraction of the weight and
// its fraction of the copies.
func measurePrimaryDeviation(r *hashring.Ring, replicas int, getGroup func(Node) string) (deviation float64) {
	nodes, primaryShares := r.Nodes(), fixture.Must(r.Shares(1))
	fairShares, _ := computeFairShares(nodes, replicas)
	primaries, weights, copies, totalWeight := map[string]float64{}, map[string]float64{}, map[string]float64{}, 0.0
	for _, n := range nodes {
		primaries[getGroup(n)] += primaryShares[n.ID]
		weights[getGroup(n)] += fixture.GetWeight(n)
		copies[getGroup(n)] += fairShares[n.ID]
		totalWeight += fixture.GetWeight(n)
	}
	for group, share := range primaries {
		byWeight, byCopies := weights[group]/totalWeight, copies[group]/float64(min(replicas, len(nodes)))
		deviation = max(deviation, share/max(byWeight, byCopies)-1, 1-share/min(byWeight, byCopies))
	}
	return deviation
}

func getNodeZone(n Node) string { return n.Zone }

// groupIDsByZone returns the IDs of the nodes of r, by zone.
func groupIDsByZone(r *hashring.Ring) map[string][]string {
	ids := map[string][]string{}
	for _, n := range r.Nodes() {
		ids[n.Zone] = append(ids[n.Zone], n.ID)
	}
	return ids
}

// requireFairPrimaries checks the documented limits on the primary shares of r, and returns
// the largest deviation of a node.
func requireFairPrimaries(t testing.TB, r *hashring.Ring, replicas int) float64 {
	t.Helper()
	const epsilon = 1e-9
	nodeTolerance, zoneTolerance := 0.25, 0.08
	if replicas%len(groupIDsByZone(r)) != 0 {
		nodeTolerance, zoneTolerance = 0.5, 0.25
	}
	nodeDeviation := measurePrimaryDeviation(r, replicas, Node.String)
	require.LessOrEqual(t, nodeDeviation, nodeTolerance+epsilon, "a node's primary share")
	require.LessOrEqual(t, measurePrimaryDeviation(r, replicas, getNodeZone), zoneTolerance+epsilon, "a zone's primary share")
	return nodeDeviation
}

// isAtTokenLimit reports whether r, at 150 vnodes, is too large for Balance to add tokens for primaries.
func isAtTokenLimit(r *hashring.Ring) bool {
	var totalWeight, tokenCount float64
	for _, n := range r.Nodes() {
		totalWeight, tokenCount = totalWeight+fixture.GetWeight(n), tokenCount+float64(len(n.Tokens))
	}
	const maxTokensPerArc = 9
	return tokenCount+maxTokensPerArc > 3*150*max(totalWeight, float64(r.Len()))
}

// measureMovement returns the copies that move between two rings, in units of one copy of
// every key, and the fraction of the keys whose primary changes.
func measureMovement(before, after *hashring.Ring, replicas int) (copies, primaries float64) {
	for _, m := range fixture.Must(hashring.Diff(before, after, replicas)) {
		size := (float64(m.Last-m.First) + 1) / (1 << 64)
		copies += float64(len(m.Gained())) * size
		if len(m.Before) == 0 || m.Before[0].ID != m.After[0].ID {
			primaries += size
		}
	}
	return copies, primaries
}

// removeTokens returns a copy of nodes without their tokens.
func removeTokens(nodes []Node) []Node {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		nodes[i].Tokens = nil
	}
	return nodes
}

// A balanceHistory edits a membership, calls Balance on it, checks each result, and keeps
// totals. Most methods return the receiver, for chaining.
type balanceHistory struct {
	testing.TB
	rng              *rand.Rand
	ring             *hashring.Ring
	nodes            []Node // the membership for the next Balance
	vnodes, replicas int
	zoneCount        int       // new nodes are assigned to the zones in turn
	weights          []float64 // new nodes get a random one
	addedCount       int

	balanceTotals
}

// balanceTotals are sums and maximums over the calls of balanceAndCheck.
type balanceTotals struct {
	moved, changedPrimaries         float64 // as measureMovement returns them
	minMoved                        float64 // what the nodes lacked of their new fair shares
	joinLeaveShares                 float64 // the shares of the nodes that joined or left
	copyDeviation, primaryDeviation float64
}

func newBalanceHistory(t testing.TB, seed uint64, vnodes, replicas, zoneCount int, weights ...float64) *balanceHistory {
	return &balanceHistory{
		TB: t, rng: rand.New(rand.NewPCG(seed, 13)), ring: fixture.NewRing(t, nil, hashring.WithVNodes(vnodes)),
		vnodes: vnodes, replicas: replicas, zoneCount: zoneCount, weights: weights,
	}
}

func (h *balanceHistory) getTolerance() float64 { return min(0.01, 1.5/float64(h.vnodes)) }

func (h *balanceHistory) addNodes(count int) *balanceHistory {
	for range count {
		n := Node{ID: fmt.Sprintf("%x", h.rng.Uint64()), Weight: fixture.ChooseOne(h.rng, h.weights...)}
		if h.addedCount++; h.zoneCount > 0 {
			n.Zone = fmt.Sprint("zone-", h.addedCount%h.zoneCount)
		}
		h.nodes = append(h.nodes, n)
	}
	return h
}

// addZone adds count nodes in zone.
func (h *balanceHistory) addZone(zone string, count int) *balanceHistory {
	first := len(h.nodes)
	for i := range h.addNodes(count).nodes[first:] {
		h.nodes[first+i].Zone = zone
	}
	return h
}

// addZones adds sizes[i] nodes in "zone-i".
func (h *balanceHistory) addZones(sizes ...int) *balanceHistory {
	for i, size := range sizes {
		h.addZone(fmt.Sprint("zone-", i), size)
	}
	return h
}

// removeNodes removes count random nodes, but keeps at least one.
func (h *balanceHistory) removeNodes(count int) *balanceHistory {
	for range min(count, len(h.nodes)-1) {
		i := h.rng.IntN(len(h.nodes))
		h.nodes = slices.Delete(h.nodes, i, i+1)
	}
	return h
}

func (h *balanceHistory) chooseNode() *Node { return &h.nodes[h.rng.IntN(len(h.nodes))] }

// replaceNode appends an apostrophe to the ID of a random node.
func (h *balanceHistory) replaceNode() *balanceHistory {
	h.chooseNode().ID += "'"
	return h
}

func (h *balanceHistory) reweightNode(weights ...float64) *balanceHistory {
	h.chooseNode().Weight = fixture.ChooseOne(h.rng, weights...)
	return h
}

// addOrRemoveNode does one or the other at random, with a bias toward size nodes.
func (h *balanceHistory) addOrRemoveNode(size int) *balanceHistory {
	if h.rng.IntN(size/2+1)-size/4 >= len(h.nodes)-size {
		return h.addNodes(1)
	}
	return h.removeNodes(1)
}

// buildRing replaces the ring with NewRing of the nodes, which is hashed unless they have tokens.
func (h *balanceHistory) buildRing() *balanceHistory {
	h.ring, h.nodes = fixture.NewRing(h, h.nodes, hashring.WithVNodes(h.vnodes)), removeTokens(h.nodes)
	return h
}

// balanceUnchecked calls Balance, with no checks or totals.
func (h *balanceHistory) balanceUnchecked() *balanceHistory {
	h.ring = fixture.Must(hashring.Balance(h.ring, h.nodes, h.replicas))
	return h
}

// balanceAndCheck calls Balance, checks the shares of the result, and updates the totals.
func (h *balanceHistory) balanceAndCheck() *balanceHistory {
	h.Helper()
	next, err := hashring.Balance(h.ring, h.nodes, h.replicas)
	require.NoError(h, err)
	require.Equal(h, len(h.nodes), next.Len())
	for _, n := range next.Nodes() {
		require.NotEmpty(h, n.Tokens)
	}
	fairShares, bounded := computeFairShares(h.nodes, h.replicas)
	deviation := measureCopyDeviation(next, h.replicas, fairShares)
	if deviation > h.getTolerance() {
		require.True(h, bounded, "a share deviates by %v", deviation)
		require.LessOrEqual(h, deviation, measureCopyDeviation(fixture.NewRing(h, h.nodes, hashring.WithVNodes(h.vnodes)), h.replicas, fairShares))
	}
	isBestEffort := isAtTokenLimit(next) || bounded && h.replicas%len(groupIDsByZone(next)) != 0
	if h.vnodes == 150 && h.replicas < len(h.nodes) && !isBestEffort {
		h.primaryDeviation = max(h.primaryDeviation, requireFairPrimaries(h, next, h.replicas))
	}

	oldShares := fixture.Must(h.ring.Shares(h.replicas))
	for _, n := range h.nodes {
		h.minMoved += max(0, fairShares[n.ID]-oldShares[n.ID])
		if _, isMember := oldShares[n.ID]; !isMember {
			h.joinLeaveShares += fairShares[n.ID]
		}
		delete(oldShares, n.ID)
	}
	for _, share := range oldShares {
		h.joinLeaveShares += share
	}
	copies, primaries := measureMovement(h.ring, next, h.replicas)
	h.moved, h.changedPrimaries = h.moved+copies, h.changedPrimaries+primaries
	h.ring, h.copyDeviation = next, max(h.copyDeviation, deviation)
	return h
}

// repeatChange calls change and then balanceAndCheck, count times or fewer under -short.
func (h *balanceHistory) repeatChange(count int, change func() *balanceHistory) {
	for range max(1, fixture.ScaleCount(count)) {
		change().balanceAndCheck()
	}
}

// requireStable checks that Balance returns the same ring for the ring's own nodes.
func (h *balanceHistory) requireStable() {
	h.Helper()
	require.Equal(h, h.ring.Fingerprint(), fixture.Must(hashring.Balance(h.ring, h.ring.Nodes(), h.replicas)).Fingerprint())
}

func (h *balanceHistory) countTokens() (count int) {
	for _, n := range h.ring.Nodes() {
		count += len(n.Tokens)
	}
	return count
}
