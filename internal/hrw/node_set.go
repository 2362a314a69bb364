package hrw

import (
	"cmp"
	"math"
	"slices"

	"github.com/hashring/hashring/internal/score"
)

// A nodeSet is the nodes that one kernel call ranks: all nodes of a Table, or those of
// some zones. A local index is a position in the set's slices; a node is an index in
// the Table. For the set of all nodes, the two are equal.
//
// Ranks are random with a known distribution. So the best n nodes are found by one pass
// that lists the entries under a limit which slightly more than n are expected to meet.
// That is 10 to 100 times as fast as ranking and sorting all nodes.
type nodeSet struct {
	score.SeedSet
	weights []float64 // by local index; nil, like Scales, if the Table is unweighted
	nodes   []uint32  // by local index; ascending, so that ties resolve as in the Table
	cutoffs []cutoff  // by ascending limit; the last one includes every node
}

// A cutoff is a limit on entries, with the number of nodes that meet it for almost all keys.
type cutoff struct {
	limit       score.Entry
	likelyCount int // two standard deviations below the expected count
}

// newNodeSet retains its arguments, which are indexed by local index. weights may be nil.
func newNodeSet(nodes []uint32, seeds []uint64, weights []float64) nodeSet {
	s := nodeSet{weights: weights, nodes: nodes}
	var scales []float64
	var weightSums []float64 // weightSums[i] is the sum of the i+1 lowest weights
	if weights != nil {
		scales = make([]float64, len(weights))
		for i, weight := range weights {
			scales[i] = score.ComputeScale(weight)
		}
		weightSums = slices.Clone(weights)
		slices.Sort(weightSums)
		for i := 1; i < len(weightSums); i++ {
			weightSums[i] += weightSums[i-1]
		}
	}
	// computeLimit returns the entry that expectedCount nodes are at or below, on average.
	computeLimit := func(expectedCount int) score.Entry {
		if weights == nil {
			return score.NewLimit(score.ComputeRank(^(uint64(expectedCount) * (math.MaxUint64 / uint64(len(nodes))))))
		}
		// Solve Σ min(1, cost × weight) = expectedCount for cost. The saturatedCount
		// heaviest nodes contribute 1 each, and the others cost × weight.
		var cost float64
		for saturatedCount := range expectedCount {
			cost = max(cost, float64(expectedCount-saturatedCount)/weightSums[len(nodes)-1-saturatedCount])
		}
		return score.NewLimit(math.Float64bits(cost))
	}
	for expectedCount := 6; expectedCount < len(nodes); expectedCount += expectedCount / 2 {
		likelyCount := expectedCount - int(2*math.Sqrt(float64(expectedCount)))
		s.cutoffs = append(s.cutoffs, cutoff{computeLimit(expectedCount), likelyCount})
	}
	s.cutoffs = append(s.cutoffs, cutoff{score.MaxEntry, math.MaxInt})
	s.SeedSet = score.NewSeedSet(seeds, scales, computeLimit)
	return s
}

// findFirst returns the local index of the first node of s in the base order of key.
func (s *nodeSet) findFirst(key uint64) int {
	if s.weights == nil {
		return s.FindBest(key)
	}
	return s.findFirstWeighted(key)
}

func (s *nodeSet) findFirstWeighted(key uint64) int {
	first, second := s.SelectLowestTwo(key)
	if i := first.Index(); score.IsCostBelow(score.Compute(key, s.Seeds[i]), s.Scales[i], second) {
		return int(i)
	}
	// The bounds overlap, so compute every exact cost that could be the lowest.
	bestIndex, bestScore, bestCost := 0, uint64(0), math.Inf(1)
	for i, seed := range s.Seeds {
		if nodeScore := score.Compute(key, seed); score.ComputeCostLowerBound(nodeScore, s.Scales[i]) <= bestCost {
			if cost := score.ComputeCost(nodeScore, s.weights[i]); cost < bestCost || cost == bestCost && nodeScore > bestScore {
				bestIndex, bestScore, bestCost = i, nodeScore, cost
			}
		}
	}
	return bestIndex
}

// computeExactRank returns the rank of localIndex for key. Unequal ranks sort in base order.
func (s *nodeSet) computeExactRank(key uint64, localIndex int) uint64 {
	nodeScore := score.Compute(key, s.Seeds[localIndex])
	if s.weights == nil {
		return score.ComputeRank(nodeScore)
	}
	return math.Float64bits(score.ComputeCost(nodeScore, s.weights[localIndex]))
}

// resolveFirst reorders list, a suffix of a result of SelectLowest with at least two
// entries, until list[0] provably precedes the other and the omitted entries in base
// order. It returns false if a tie prevents that.
//
// The XOR is !IsTiedWith, expanded to keep this function within the inlining budget.
func (s *nodeSet) resolveFirst(list []score.Entry, key uint64) bool {
	return s.weights == nil && list[0]^list[1] >= MaxNodes || s.resolveFirstSlow(list, key)
}

// resolveFirstSlow replaces list[0] with its exact entry, inserted in sorted position,
// until list[0] is provably first. The last entry of list remains a lower bound on
// all omitted entries.
func (s *nodeSet) resolveFirstSlow(list []score.Entry, key uint64) bool {
	for !list[0].IsTiedWith(list[1]) {
		i := list[0].Index()
		if score.IsCostBelow(score.Compute(key, s.Seeds[i]), s.Scales[i], list[1]) {
			return true
		}
		exact := score.NewEntry(s.computeExactRank(key, int(i)), i)
		if exact < list[1] && !exact.IsTiedWith(list[1]) {
			return true
		}
		copy(list, list[1:])
		score.InsertSorted(list, exact)
	}
	return false
}

// convertToTableEntry replaces the local index in entry with its node.
func (s *nodeSet) convertToTableEntry(entry score.Entry) score.Entry {
	return score.NewEntry(uint64(entry), s.nodes[entry.Index()])
}

// appendBest appends to dst, unsorted, the exact entries of a prefix of the base order
// of s. The prefix has at least minCount nodes, or all of them. The entries hold nodes,
// not local indexes.
func (s *nodeSet) appendBest(dst []score.Entry, key uint64, minCount int) []score.Entry {
	start := len(dst)
	for _, cutoff := range s.cutoffs {
		if cutoff.likelyCount < minCount {
			continue
		}
		approximate := s.AppendAtMost(dst[:start], key, cutoff.limit)
		dst = approximate[:start] // filtered in place
		for _, entry := range approximate[start:] {
			i := entry.Index()
			if exact := score.NewEntry(s.computeExactRank(key, int(i)), s.nodes[i]); exact <= cutoff.limit {
				dst = append(dst, exact)
			}
		}
		if len(dst)-start >= minCount {
			break
		}
	}
	return dst
}

// sortEntries sorts exact entries into the base order of key, in place, and returns
// them. s must be the set of all nodes.
func (s *nodeSet) sortEntries(key uint64, entries []score.Entry) []score.Entry {
	slices.Sort(entries)
	// An entry holds a truncated rank, so each run of tied entries needs the full comparison.
	for start, end := 0, 1; start < len(entries); start, end = end, end+1 {
		for end < len(entries) && entries[end].IsTiedWith(entries[start]) {
			end++
		}
		if end-start > 1 {
			slices.SortFunc(entries[start:end], func(a, b score.Entry) int {
				nodeA, nodeB := int(a.Index()), int(b.Index())
				return cmp.Or(
					cmp.Compare(s.computeExactRank(key, nodeA), s.computeExactRank(key, nodeB)),
					cmp.Compare(score.Compute(key, s.Seeds[nodeB]), score.Compute(key, s.Seeds[nodeA])),
					cmp.Compare(nodeA, nodeB))
			})
		}
	}
	return entries
}
