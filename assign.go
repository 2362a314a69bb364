package hashring

import (
	"github.com/hashring/hashring/internal/assign"
	"github.com/hashring/hashring/internal/load"
)

// maxAssignItems is well below 1e9, where the rounding guard of load.ComputeCap would
// subtract a whole item and the caps might not hold all items.
const maxAssignItems = 1 << 26

// Assign distributes a known set of items, such as partitions, scrape targets or tenants,
// over the nodes of p, so that no node holds more than
// ceil(factor × items × weight / total weight). Each item goes as early in its preference
// order as the caps allow. It is for processes that must agree without stored state; a
// controller that stores its last result moves fewer items with [ReassignItems].
//
// With many items for each node, a membership change moves little more than the minimum.
// With few, a cap that rounds differently moves many more, a new item can move others, and
// a node can stay idle, since there is no lower bound.
//
// The result depends only on the set of items, factor and the members of p, active or
// suspended. It is the same in every process and every release. An empty picker is
// [ErrNoNodes]. A nil picker, a factor that is below 1 or not finite, and over 2^26 items
// are [ErrInvalid].
func Assign(p Picker, items []string, factor float64) (map[string]*Node, error) {
	s, err := requireSnapshot(p)
	if err != nil {
		return nil, err
	}
	if err := validateFactor(factor); err != nil {
		return nil, err
	}
	if len(items) > maxAssignItems {
		return nil, invalidf("Assign: %d items are over the limit of %d; assign partitions of them", len(items), maxAssignItems)
	}
	if len(s.all.nodes) == 0 {
		return nil, ErrNoNodes
	}

	items = assign.SortItems(items)
	capacities := listWeights(s.all.members)
	for node, weight := range capacities {
		capacities[node] = load.ComputeCap(factor, len(items), weight, s.all.totalWeight)
	}
	picker := assign.Picker{HashItem: s.hasher.Sum, FindPrimary: s.all.order.findPrimary, FindStart: s.all.order.findStart, WalkOrder: s.all.walkOrder}
	assignment := make(map[string]*Node, len(items))
	assign.DistributeItems(picker, items, capacities, func(item string, node uint32) { assignment[item] = s.all.nodes[node] })
	return assignment, nil
}
