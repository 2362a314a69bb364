package balance

import (
	"math"
	"slices"
)

const (
	// nodePrimaryTolerance and zonePrimaryTolerance are the largest acceptable deviations
	// of a primary share. The σ of a hashed node's share is 8% at 150 points, so the first
	// is rarely exceeded by chance. A zone has more points, so it can meet a tighter limit.
	nodePrimaryTolerance, zonePrimaryTolerance = 0.25, 0.08
	// These apply instead if the replica count is not a multiple of the zone count. There, the
	// points that the tighter limits need would make later changes move about 1% more data.
	unevenNodePrimaryTolerance, unevenZonePrimaryTolerance = 0.5, 0.25
	// primaryBand is the fraction of those tolerances that a correction aims for, so that
	// the next changes need none. A narrower band takes more points.
	primaryBand = 0.75
	// maxPrimaryPasses bounds the time. One or two passes are usual. A pass splits an arc only
	// once, so a ring with a few very long arcs needs dozens.
	maxPrimaryPasses = 100
	// maxArcHalvings is how often the shortest arc that can get a new primary halves, from the
	// mean arc. A light node may hold only short arcs, but those below 1/64 transfer too little.
	maxArcHalvings = 6
)

// A primaryShare is the fraction of the keys for which a node or a zone is the primary.
// Any value from low to high is fair.
type primaryShare struct {
	share, low, high, tolerance float64
	outsideBand                 bool // caches getExcess(0, primaryBand) > 0, which a pass needs for every arc
}

func newPrimaryShare(weightFraction, copyFraction, tolerance float64) primaryShare {
	return primaryShare{low: min(weightFraction, copyFraction), high: max(weightFraction, copyFraction), tolerance: tolerance}
}

// getExcess returns how far the share, plus delta, is outside band × tolerance of the fair range.
func (s *primaryShare) getExcess(delta, band float64) float64 {
	share, limit := s.share+delta, band*s.tolerance
	return max(0, share-(1+limit)*s.high, (1-limit)*s.low-share)
}

// getGain returns how much adding delta reduces the cost of s: the square of its excess
// over primaryBand, weighted so that equal fractions of the tolerance have equal slopes.
func (s *primaryShare) getGain(delta float64) float64 {
	before, after := s.getExcess(0, primaryBand), s.getExcess(delta, primaryBand)
	return (before*before - after*after) / (s.tolerance * s.high)
}

// getMaxStep returns the amount that takes neither share past its fair range by more than the
// margin between the band and the tolerance. More could harm one as much as it helps the other.
func getMaxStep(from, to *primaryShare) float64 {
	const margin = 1 - primaryBand
	return min(max(0, from.share-from.high)+margin*from.tolerance*from.high, max(0, to.low-to.share)+margin*to.tolerance*to.high)
}

// A primaryBalancer changes primaries by adding and removing points that affect no replica set.
//
// A new point of a replica makes it the primary of the range below, and brings no node into
// the set. It does change which node the set evicts next. So each replica that preceded it in
// its subring gets a point at the lower end of the range, which restores the order:
//
//	before    ---d-----------------------a-------b---    a is the primary from d to a
//	after     ---da--------------------b-a-------b---    b is the primary for most of that
//
// If a and b are in different subrings, the point of b is enough.
type primaryBalancer struct {
	*planner
	ring
	nodeShares, zoneShares []primaryShare
	outsideCount           int // the shares that are outside primaryBand
	totalPoints            int

	// The state of a pass.
	passed       pointList  // in descending order
	set          replicaSet // the replicas below the last point of passed
	predecessors []uint32   // scratch space
}

// balancePrimaries returns points, corrected if a primary share is outside its tolerance. It
// continues until no correction is left, so that a second plan finds none.
func (p *planner) balancePrimaries(points pointList) pointList {
	b := newPrimaryBalancer(p, points)
	if b.isWithinTolerance() {
		return points
	}
	if p.quota.SpareCopies() == 0 && hasClusters(points, p.zones) { // needs no new points, so it comes first
		b = newPrimaryBalancer(p, shuffleClusters(points, p.zones, p.rng))
	}
	// Long arcs need the fewest points, so the shorter ones are used only in later passes.
	for pass := 0; pass < maxPrimaryPasses && b.outsideCount > 0; pass++ {
		p.setPointTargets() // from the current counts, as a second plan would
		minArc := math.Ldexp(1/float64(len(b.positions)), -min(pass, maxArcHalvings))
		if changed := b.correctArcs(minArc); !changed && pass >= maxArcHalvings {
			break
		}
	}
	return b.pointList
}

func newPrimaryBalancer(p *planner, points pointList) *primaryBalancer {
	b := &primaryBalancer{planner: p, totalPoints: len(points.owners), ring: ring{points, newReplicaSet(p.replicas, p.zones)}}
	var totalWeight float64
	zoneWeights, zoneCopies := make([]float64, p.quota.ZoneCount()), make([]float64, p.quota.ZoneCount())
	zoneCount := 0
	for node, zone := range p.zones {
		if zoneWeights[zone] == 0 && p.weights[node] > 0 {
			zoneCount++
		}
		totalWeight += p.weights[node]
		zoneWeights[zone] += p.weights[node]
		zoneCopies[zone] += p.nodes[node].fairShare
	}
	nodeTolerance, zoneTolerance, replicas := nodePrimaryTolerance, zonePrimaryTolerance, float64(p.replicas)
	if p.replicas%zoneCount != 0 {
		nodeTolerance, zoneTolerance = unevenNodePrimaryTolerance, unevenZonePrimaryTolerance
	}
	for node, weight := range p.weights {
		b.nodeShares = append(b.nodeShares, newPrimaryShare(weight/totalWeight, p.nodes[node].fairShare/replicas, nodeTolerance))
	}
	for zone, weight := range zoneWeights {
		b.zoneShares = append(b.zoneShares, newPrimaryShare(weight/totalWeight, zoneCopies[zone]/replicas, zoneTolerance))
	}

	shares, low := make([]float64, len(p.nodes)), uint64(0)
	for i, node := range points.owners {
		shares[node] += toFraction(points.positions[i] - low)
		low = points.positions[i]
	}
	shares[points.owners[0]] += toFraction(math.MaxUint64 - low)
	for node, share := range shares {
		b.addShare(uint32(node), share)
	}
	return b
}

// isWithinTolerance reports whether every primary share is within its tolerance.
func (b *primaryBalancer) isWithinTolerance() bool {
	isOutside := func(s primaryShare) bool { return s.getExcess(0, 1) > 0 }
	return !slices.ContainsFunc(b.nodeShares, isOutside) && !slices.ContainsFunc(b.zoneShares, isOutside)
}

// addShare adds delta, which may be negative, to the primary shares of node and its zone.
func (b *primaryBalancer) addShare(node uint32, delta float64) {
	for _, s := range []*primaryShare{&b.nodeShares[node], &b.zoneShares[b.zones[node]]} {
		if s.outsideBand {
			b.outsideCount--
		}
		s.share += delta
		if s.outsideBand = s.getExcess(0, primaryBand) > 0; s.outsideBand {
			b.outsideCount++
		}
	}
}

// isOutsideBand reports whether node or its zone needs a correction.
func (b *primaryBalancer) isOutsideBand(node uint32) bool {
	return b.nodeShares[node].outsideBand || b.zoneShares[b.zones[node]].outsideBand
}

// getTransferGain returns how much the cost falls if amount passes between two primaries.
func (b *primaryBalancer) getTransferGain(from, to uint32, amount float64) float64 {
	gain := b.nodeShares[from].getGain(-amount) + b.nodeShares[to].getGain(amount)
	if b.zones[from] != b.zones[to] {
		gain += b.zoneShares[b.zones[from]].getGain(-amount) + b.zoneShares[b.zones[to]].getGain(amount)
	}
	return gain
}

// getMaxTransfer returns the most that one step may transfer between two primaries.
func (b *primaryBalancer) getMaxTransfer(from, to uint32) float64 {
	amount := getMaxStep(&b.nodeShares[from], &b.nodeShares[to])
	if b.zones[from] != b.zones[to] {
		amount = min(amount, getMaxStep(&b.zoneShares[b.zones[from]], &b.zoneShares[b.zones[to]]))
	}
	return amount
}

func (b *primaryBalancer) transferPrimary(from, to uint32, amount float64) {
	b.addShare(from, -amount)
	b.addShare(to, amount)
}
