package hrw

import (
	"slices"

	"github.com/hashring/hashring/internal/score"
)

// A zonePartition divides the zones into heavy and light ones, to find round 0 of the
// preference order quickly. A heavy zone would supply most of the lowest entries, though
// only its first node is in round 0, so it is searched separately for that node. The
// light zones are searched together, and their lowest entries rarely share a zone.
//
//	zone of each node   a a a a a a | b b b b | c | d | e e | f | g
//	heavyZones          a a a a a a | b b b b
//	lightNodes                                  c   d   e e   f   g
type zonePartition struct {
	heavyZones     []*nodeSet
	lightNodes     nodeSet // may be empty
	needsZoneCheck bool    // there are several zones, and two light nodes share one

	// These arrays are indexed by the len(dst) of SelectPrefix.
	listLengths [MaxPrefixLength + 1]int // the entries to list, including those that it may skip
	roundCounts [MaxPrefixLength + 1]int // the rounds that dst spans; 0 unless there are 2 to MaxPrefixLength-1 zones
}

const (
	// maxHeavyZones is the largest number of zones for which separate searches are faster.
	maxHeavyZones = 8
	// maxListLength bounds the values of listLengths.
	maxListLength = 2 * MaxPrefixLength
)

// newZonePartition partitions t.zones, and prepares the heavy zones for findFirst.
func newZonePartition(t *Table) zonePartition {
	p := zonePartition{lightNodes: t.allNodes}
	heavyZones := t.findHeavyZones()
	for _, zone := range heavyZones {
		t.zones[zone].PrepareFindBest()
		p.heavyZones = append(p.heavyZones, &t.zones[zone])
	}
	if heavyZones != nil {
		p.lightNodes = t.newSubset(slices.DeleteFunc(slices.Clone(t.allNodes.nodes), func(node uint32) bool {
			return slices.Contains(heavyZones, int(t.nodeZones[node]))
		}))
	}
	lightZoneCount := len(t.zones) - len(heavyZones)
	p.needsZoneCheck = t.zones != nil && lightZoneCount < len(p.lightNodes.nodes)

	for prefixLength := 2; prefixLength <= MaxPrefixLength; prefixLength++ {
		// Extra entries make a fallback rarer, but each lookup slower. These formulas were
		// tuned by benchmark. With fewer light zones, more entries repeat a zone. With few
		// weighted nodes, the prefix includes high costs, whose lower bounds are loose.
		extraCount := 0
		if p.needsZoneCheck {
			extraCount = min(prefixLength-1, 1+prefixLength*(prefixLength-1)/lightZoneCount*2, len(p.lightNodes.nodes)-lightZoneCount)
		}
		if t.allNodes.weights != nil && len(t.allNodes.nodes) <= 4*prefixLength {
			extraCount = max(extraCount, min(prefixLength-2, 2))
		}
		p.listLengths[prefixLength] = max(score.MinListLength, prefixLength+extraCount+1)
	}

	if t.zones != nil && len(t.zones) < MaxPrefixLength {
		roundCounts := make([]int, 1, MaxPrefixLength*MaxPrefixLength)
		for round := range MaxPrefixLength {
			for zone := range t.zones {
				if round < len(t.zones[zone].nodes) {
					roundCounts = append(roundCounts, round+1)
				}
			}
		}
		copy(p.roundCounts[:], roundCounts)
	}
	return p
}

// findHeavyZones returns the zones to search separately. With at most maxHeavyZones
// zones, that is all of them. Otherwise it takes up to maxHeavyZones, by descending
// weight, while each has over a sixth of the remaining weight. A zone with one node is
// never heavy, because it cannot occur twice in a list.
func (t *Table) findHeavyZones() (heavyZones []int) {
	zoneWeights := make([]float64, len(t.zones))
	for zone := range t.zones {
		zoneWeights[zone] = float64(len(t.zones[zone].nodes))
		if t.allNodes.weights != nil {
			zoneWeights[zone] = sumWeights(t.zones[zone].weights)
		}
	}
	for range min(maxHeavyZones, len(zoneWeights)) {
		zone := slices.Index(zoneWeights, slices.Max(zoneWeights))
		if len(zoneWeights) > maxHeavyZones && zoneWeights[zone] <= sumWeights(zoneWeights)/6 {
			break
		}
		if zoneWeights[zone] = 0; len(t.zones[zone].nodes) > 1 {
			heavyZones = append(heavyZones, zone)
		}
	}
	return heavyZones
}

func sumWeights(weights []float64) (total float64) {
	for _, weight := range weights {
		total += weight
	}
	return total
}
