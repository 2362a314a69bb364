package reference

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/fixture"
)

// computeCapacity returns the load limit of the node id, without slack, when the total
// load is load.
func (m *Model) computeCapacity(id string, factor float64, load int, totalWeight float64) float64 {
	return math.Ceil(factor * float64(load) * fixture.GetWeight(m.Nodes[m.FindIndex(id)]) / totalWeight * (1 - 1e-9))
}

// SelectBounded returns the ID that Bounded.AcquireFunc selects for key, given the current
// loads by ID, or "" if no active node is eligible.
func (m *Model) SelectBounded(key string, loads map[string]int, factor float64, slack int, eligible func(id string) bool) string {
	isCandidate := func(id string) bool { return m.IsActive(id) && eligible(id) }
	total := 0
	for id, load := range loads {
		if isCandidate(id) {
			total += load
		}
	}
	totalWeight := m.SumWeights(isCandidate)
	for _, id := range m.ComputeOrder(key) {
		if eligible(id) && float64(loads[id]+1) <= m.computeCapacity(id, factor, total+1, totalWeight)+float64(slack) {
			return id
		}
	}
	return ""
}

// AssignItems returns the result of Assign as a map from item to node ID.
func (m *Model) AssignItems(items []string, factor float64) map[string]string {
	orders := map[string][]string{}
	for _, item := range items {
		orders[item] = m.WithoutSuspensions().ComputeOrder(item)
	}
	items = slices.SortedFunc(maps.Keys(orders), func(a, b string) int {
		return cmp.Or(cmp.Compare(xxhash.Sum64String(a), xxhash.Sum64String(b)), cmp.Compare(a, b))
	})
	assigned, itemCounts, totalWeight := map[string]string{}, map[string]float64{}, m.SumWeights(nil)
	for round := range m.Nodes {
		for _, item := range items {
			id := orders[item][round]
			if assigned[item] == "" && itemCounts[id] < m.computeCapacity(id, factor, len(items), totalWeight) {
				assigned[item] = id
				itemCounts[id]++
			}
		}
	}
	return assigned
}
