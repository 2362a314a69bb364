package hashring

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/radix"
	"github.com/hashring/hashring/internal/reassign"
)

const maxReassignCopies = 1 << 24

// An Item is a unit of work or data that [ReassignItems] assigns, such as a partition, a
// scrape target or a tenant.
type Item struct {
	// ID names the item. It is opaque bytes, and not empty.
	ID string
	// Size is the item's cost, in any unit that all items share. 0 is unknown, and counts as
	// the mean of the positive sizes.
	Size float64
}

// ReassignItems assigns each of items to replicas distinct active nodes of picker, evenly
// and close to previous. It is for a controller that stores its last result; processes that
// must agree without stored state use [Assign]. The result and previous map an item's ID to
// node IDs, the primary first.
//
// A suspended node counts as removed, so its copies move. No zone has two more copies of an
// item than a zone with a node that the item does not use. A node's fair share of the copies
// follows its weight as far as that rule allows, as in [Balance]. Replica sets vary as if
// random, so a node's items fail over to many nodes. A copy moves if previous does not list
// its node for the item.
//
//   - With equal or no sizes, each node has the floor or the ceiling of its fair share, and
//     the fewest possible copies move.
//   - With unequal sizes, a node's load is its total size ÷ its fair share. No copy is left on
//     a node whose load is over 1.1 times the load that another node would have with that
//     copy, if the zone rule allows the move. If previous meets that, no copy moves. After a
//     nil previous, each size can change by 3% without a move.
//
// The primary is a node that previous lists for the item, if the result keeps one. Where that
// allows, each node is the primary of the floor or the ceiling of its fair share ÷ replicas
// (with unequal sizes, of its copies ÷ replicas), and the fewest primaries change. So a node
// that joins receives copies first. Once they are made, pass the result back: that call moves
// no copy, and evens the primaries. A result with even primaries is returned unchanged.
//
// previous may be nil, stale or unbalanced, with lists of any length. Its unknown items, and
// its unknown or repeated nodes, are ignored. No argument is modified, and the result's lists
// share no memory with previous or each other. The result depends only on the set of items,
// replicas, previous, and the IDs, weights and zones of the active nodes. A later release may
// return a different result that meets the same rules.
//
// With fewer active nodes than replicas, each item gets them all, and the result comes with
// [ErrTooFewNodes]. With none, the error is [ErrNoNodes]. A nil picker, replicas below 1, an
// empty or repeated ID, a negative or non-finite size, and over 2^24 copies are [ErrInvalid].
// With those two errors the map is nil.
func ReassignItems(picker Picker, items []Item, replicas int, previous map[string][]string) (map[string][]string, error) {
	s, err := requireSnapshot(picker)
	if err != nil {
		return nil, err
	}
	if replicas < 1 {
		return nil, invalidf("ReassignItems: replicas is %d; it must be at least 1", replicas)
	}
	members := s.active.members
	copyCount := min(replicas, len(members)) // of each item
	if len(items) > maxReassignCopies/max(copyCount, 1) {
		return nil, invalidf("ReassignItems: %d items × %d replicas are over the limit of %d copies; assign partitions of them",
			len(items), max(copyCount, 1), maxReassignCopies)
	}
	order, seed, err := sortItemIndexes(items)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, s.noNodesErr
	}

	problem := reassign.Problem{
		Weights: listWeights(members),
		// The placement's own table omits the nodes that a layout gives no points.
		Zones:    newZoneTable(members, nil, false).byNode,
		Replicas: copyCount,
		Order:    order,
		Sizes:    listUnequalSizes(items),
		Seed:     seed,
	}
	for node := range members {
		problem.Seed += xxhash.Sum64String(members[node].ID)
	}
	problem.Previous, problem.PreviousOffsets = translatePrevious(previous, items, members, copyCount)

	nodes := reassign.ComputeAssignment(problem)
	nodeIDs := make([]string, len(nodes))
	for i, node := range nodes {
		nodeIDs[i] = members[node].ID
	}
	result := make(map[string][]string, len(items))
	for i, item := range items {
		result[item.ID] = slices.Clip(nodeIDs[i*copyCount : (i+1)*copyCount])
	}
	if copyCount < replicas {
		return result, fmt.Errorf("%w: replicas is %d, and the active node count is %d", ErrTooFewNodes, replicas, copyCount)
	}
	return result, nil
}

// sortItemIndexes validates items. It returns their indexes in an order that depends only on
// their IDs, and a digest of those.
func sortItemIndexes(items []Item) (indexes []uint32, digest uint64, err error) {
	hashes, indexes := make([]uint64, len(items)), make([]uint32, len(items))
	for i, item := range items {
		if item.ID == "" {
			return nil, 0, invalidf("ReassignItems: items[%d] has an empty ID", i)
		}
		if !(item.Size >= 0 && item.Size <= math.MaxFloat64) {
			return nil, 0, invalidf("ReassignItems: item %q has size %v; use a finite positive size, or 0 if it is unknown", item.ID, item.Size)
		}
		hashes[i], indexes[i] = xxhash.Sum64String(item.ID), uint32(i)
		digest += hashes[i]
	}
	radix.Sort(hashes, indexes)
	for start, end := range radix.Ties(hashes) {
		slices.SortFunc(indexes[start:end], func(a, b uint32) int { return strings.Compare(items[a].ID, items[b].ID) })
		for i := start + 1; i < end; i++ {
			if id := items[indexes[i]].ID; id == items[indexes[i-1]].ID {
				return nil, 0, invalidf("ReassignItems: item ID %q is repeated", id)
			}
		}
	}
	return indexes, digest, nil
}

// listUnequalSizes returns the sizes of items, or nil if the positive ones are all equal.
func listUnequalSizes(items []Item) []float64 {
	first := slices.IndexFunc(items, func(item Item) bool { return item.Size > 0 })
	if first < 0 || !slices.ContainsFunc(items, func(item Item) bool { return item.Size > 0 && item.Size != items[first].Size }) {
		return nil
	}
	sizes := make([]float64, len(items))
	for i, item := range items {
		sizes[i] = item.Size
	}
	return sizes
}

// translatePrevious returns the lists of previous in the form of a reassign.Problem.
func translatePrevious(previous map[string][]string, items []Item, members []member, expectedLength int) (nodes []int32, offsets []int) {
	if len(previous) == 0 {
		return nil, make([]int, len(items)+1)
	}
	nodeIndexes := make(map[string]int32, len(members))
	for node := range members {
		nodeIndexes[members[node].ID] = int32(node)
	}
	nodes, offsets = make([]int32, 0, len(items)*expectedLength), make([]int, 1, len(items)+1)
	// Looking up a batch before reading its lists lets the cache misses overlap.
	var lists [64][]string
	for batch := range slices.Chunk(items, len(lists)) {
		for i, item := range batch {
			lists[i] = previous[item.ID]
		}
		for _, list := range lists[:len(batch)] {
			for _, id := range list {
				node, isActive := nodeIndexes[id]
				if !isActive {
					node = reassign.NoNode
				}
				nodes = append(nodes, node)
			}
			offsets = append(offsets, len(nodes))
		}
	}
	return nodes, offsets
}
