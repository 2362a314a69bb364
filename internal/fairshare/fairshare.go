// Package fairshare computes how the copies of a key fall into zones, and the fraction
// of the keys that each node should hold. Nodes and zones are indexes from zero.
//
// Replicas are selected in rounds. A round takes one node from each zone that has an
// unused one. So each zone holds a fixed number of copies from the complete rounds, and
// only the copies of the last, incomplete round can follow the weights.
package fairshare

import (
	"math"
	"slices"
)

// A Quota is the number of copies of any one key that each zone holds. It is immutable.
type Quota struct {
	weights     []float64 // by node
	zoneNodes   [][]int   // by zone: the nodes that have a positive weight
	fullRounds  int
	spareCopies int
	replicas    int
}

// NewQuota returns the quota for replicas copies on nodes with these weights and zones,
// which have one element for each node. A node of weight 0 holds nothing. A replicas
// above the number of other nodes counts as that number. The Quota retains weights.
func NewQuota(weights []float64, zones []uint32, replicas int) Quota {
	q := Quota{weights: weights}
	if len(zones) > 0 {
		q.zoneNodes = make([][]int, slices.Max(zones)+1)
	}
	var roundSizes []int
	for node, zone := range zones {
		if weights[node] > 0 {
			round := len(q.zoneNodes[zone])
			if round == len(roundSizes) {
				roundSizes = append(roundSizes, 0)
			}
			roundSizes[round]++
			q.zoneNodes[zone] = append(q.zoneNodes[zone], node)
		}
	}
	for _, size := range roundSizes {
		if size > replicas-q.replicas {
			q.spareCopies, q.replicas = replicas-q.replicas, replicas
			break
		}
		q.fullRounds++
		q.replicas += size
	}
	return q
}

// ZoneCount returns the largest zone index plus one. Some zones may have no nodes.
func (q Quota) ZoneCount() int { return len(q.zoneNodes) }

// MinCopies returns the number of copies of every key that zone holds.
func (q Quota) MinCopies(zone int) int { return min(q.fullRounds, len(q.zoneNodes[zone])) }

// MaxCopies returns the most copies of one key that zone can hold: MinCopies, plus one
// if there are spare copies and zone has a node left for one.
func (q Quota) MaxCopies(zone int) int {
	return min(q.fullRounds+min(q.spareCopies, 1), len(q.zoneNodes[zone]))
}

// SpareCopies returns the number of copies of a key beyond the sum of MinCopies. Each
// goes to a different zone.
func (q Quota) SpareCopies() int { return q.spareCopies }

// ComputeShares returns, for each node, the fraction of the keys that it should hold a
// copy of. The shares sum to the replica count.
//
// A share is min(1, scale × weight). All zones use one scale, except those whose total
// it would put outside MinCopies to MaxCopies; each of those uses the scale that meets
// its bound.
func (q Quota) ComputeShares() []float64 {
	commonScale := findThreshold(float64(q.replicas), func(scale float64) (sum float64) {
		for zone := range q.zoneNodes {
			sum += q.clampCopies(zone, q.sumShares(zone, scale))
		}
		return sum
	})
	shares := make([]float64, len(q.weights))
	for zone, nodes := range q.zoneNodes {
		scale, unbounded := commonScale, q.sumShares(zone, commonScale)
		if bounded := q.clampCopies(zone, unbounded); bounded != unbounded {
			scale = findThreshold(bounded, func(scale float64) float64 { return q.sumShares(zone, scale) })
		}
		for _, node := range nodes {
			shares[node] = min(1, scale*q.weights[node])
		}
	}
	return shares
}

// sumShares returns the total share of the nodes of zone at scale.
func (q Quota) sumShares(zone int, scale float64) (sum float64) {
	for _, node := range q.zoneNodes[zone] {
		sum += min(1, scale*q.weights[node])
	}
	return sum
}

// clampCopies limits copies to the range that zone can hold.
func (q Quota) clampCopies(zone int, copies float64) float64 {
	return min(max(copies, float64(q.MinCopies(zone))), float64(q.MaxCopies(zone)))
}

// findThreshold returns the least x in [2⁻¹⁰⁰, 2¹⁰⁰] at which the non-decreasing f
// reaches target. Positive floats are ordered as their bit patterns, so it bisects those.
func findThreshold(target float64, f func(x float64) float64) float64 {
	low, high := math.Float64bits(0x1p-100), math.Float64bits(0x1p100)
	for low < high {
		if mid := low + (high-low)/2; f(math.Float64frombits(mid)) < target {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return math.Float64frombits(low)
}
