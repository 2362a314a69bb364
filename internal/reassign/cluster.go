package reassign

import (
	"cmp"
	"slices"

	"github.com/hashring/hashring/internal/fairshare"
)

// anyZone selects all zones where a function takes one.
const anyZone = -1

// A cluster is the nodes of a Problem, renumbered so that each zone is a range of nodes
// in ascending order of share. It is immutable.
type cluster struct {
	shares        []float64 // by node: the fraction of the items that it should hold
	nodeZones     []int32   // by node
	zones         []zoneRange
	requiredZones []int32 // those with a positive minCopies
	replicas      int
	spareCopies   int // replicas minus the sum of minCopies

	toProblem, fromProblem []int32 // translate node indexes
}

// A zoneRange is the nodes from start up to end, which hold minCopies to maxCopies copies
// of every item.
type zoneRange struct {
	start, end           int32
	minCopies, maxCopies int
}

// isFixed reports whether every item has the same number of copies in z, so that none can leave it.
func (z *zoneRange) isFixed() bool { return z.minCopies == z.maxCopies }

func newCluster(problem Problem) *cluster {
	quota := fairshare.NewQuota(problem.Weights, problem.Zones, problem.Replicas)
	shares := quota.ComputeShares()
	c := &cluster{
		shares:      make([]float64, len(shares)),
		nodeZones:   make([]int32, len(shares)),
		zones:       make([]zoneRange, 0, quota.ZoneCount()),
		replicas:    problem.Replicas,
		spareCopies: quota.SpareCopies(),
		toProblem:   makeIndexes(len(shares)),
		fromProblem: make([]int32, len(shares)),
	}

	// Zones of similar shares are adjacent, which tightens the bounds of a loadTree.
	maxShares := make([]float64, quota.ZoneCount())
	for node, zone := range problem.Zones {
		maxShares[zone] = max(maxShares[zone], shares[node])
	}
	slices.SortFunc(c.toProblem, func(a, b int32) int {
		if zoneA, zoneB := problem.Zones[a], problem.Zones[b]; zoneA != zoneB {
			return cmp.Or(cmp.Compare(maxShares[zoneA], maxShares[zoneB]), cmp.Compare(zoneA, zoneB))
		}
		return cmp.Or(cmp.Compare(shares[a], shares[b]), cmp.Compare(a, b))
	})

	for node, original := range c.toProblem {
		if zone := problem.Zones[original]; node == 0 || zone != problem.Zones[c.toProblem[node-1]] {
			added := zoneRange{start: int32(node), minCopies: quota.MinCopies(int(zone)), maxCopies: quota.MaxCopies(int(zone))}
			if added.minCopies > 0 {
				c.requiredZones = append(c.requiredZones, int32(len(c.zones)))
			}
			c.zones = append(c.zones, added)
		}
		zone := len(c.zones) - 1
		c.zones[zone].end = int32(node + 1)
		c.shares[node], c.nodeZones[node], c.fromProblem[original] = shares[original], int32(zone), int32(node)
	}
	return c
}

// getNodeRange returns the first node of zone, which may be anyZone, and its last plus one.
func (c *cluster) getNodeRange(zone int32) (start, end int32) {
	if zone == anyZone {
		return 0, int32(len(c.shares))
	}
	return c.zones[zone].start, c.zones[zone].end
}
