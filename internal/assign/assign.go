// Package assign is the mechanism of Assign, as docs/placement.md defines it: in round
// r, each unassigned item takes node r of its preference order if that has capacity.
package assign

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/radix"
)

// A Picker gives the preference order of each item, on node indexes.
type Picker struct {
	HashItem    func(item string) uint64
	FindPrimary func(hash uint64) uint32
	// FindStart returns a value that two hashes share only if their orders are equal.
	FindStart func(hash uint64) uint64
	WalkOrder func(hash uint64, yield func(node uint32) bool)
}

// SortItems returns the distinct items, sorted by XXH64 and then bytewise.
func SortItems(items []string) []string {
	hashes, indexes := make([]uint64, len(items)), make([]uint32, len(items))
	for i, item := range items {
		hashes[i], indexes[i] = xxhash.Sum64String(item), uint32(i)
	}
	radix.Sort(hashes, indexes)
	sorted := make([]string, len(items))
	for i, index := range indexes {
		sorted[i] = items[index]
	}
	for start, end := range radix.Ties(hashes) {
		slices.Sort(sorted[start:end])
	}
	return slices.Compact(sorted)
}

// DistributeItems calls record once for each of items, which come from SortItems. A node
// accepts items while capacities[node] is positive, and each item subtracts 1 from it.
// The capacities must suffice for all items.
func DistributeItems(picker Picker, items []string, capacities []float64, record func(item string, node uint32)) {
	tryAssign := func(item string, node uint32) bool {
		if capacities[node] <= 0 {
			return false
		}
		capacities[node]--
		record(item, node)
		return true
	}

	type pendingItem struct {
		item  string
		order *sharedOrder
	}
	var pending []pendingItem
	orders := map[uint64]*sharedOrder{}
	for _, item := range items {
		if hash := picker.HashItem(item); !tryAssign(item, picker.FindPrimary(hash)) {
			start := picker.FindStart(hash)
			if orders[start] == nil {
				orders[start] = &sharedOrder{hash: hash}
			}
			pending = append(pending, pendingItem{item, orders[start]})
		}
	}
	findCandidate := newCandidateFinder(picker, capacities)
	for round := uint32(1); len(pending) > 0; round++ {
		remaining := pending[:0]
		for _, p := range pending {
			if next := findCandidate(p.order, round); next.round != round || !tryAssign(p.item, next.node) {
				remaining = append(remaining, p)
			}
		}
		pending = remaining
	}
}

// A sharedOrder is the preference order of all pending items that have it. On a skewed
// ring, that is up to 80 times as fast as one for each item. A full node stays full, so
// it holds only the next few nodes that had capacity.
type sharedOrder struct {
	hash       uint64
	candidates []candidate
	batchSize  int // the number of candidates that the last walk looked for
}

type candidate struct{ round, node uint32 }

// newCandidateFinder returns a function that gives the first candidate of order in
// minRound or later. minRound must not decrease between calls.
func newCandidateFinder(picker Picker, capacities []float64) func(order *sharedOrder, minRound uint32) candidate {
	// All walks share one callback, since a callback escapes to the heap.
	var current *sharedOrder
	var round, firstRound uint32
	collectCandidate := func(node uint32) bool {
		if round >= firstRound && capacities[node] > 0 {
			current.candidates = append(current.candidates, candidate{round, node})
		}
		round++
		return len(current.candidates) < current.batchSize
	}
	return func(order *sharedOrder, minRound uint32) candidate {
		if len(order.candidates) > 0 && order.candidates[0].round < minRound {
			order.candidates = order.candidates[1:]
		}
		if len(order.candidates) == 0 {
			order.batchSize = max(1, 2*order.batchSize) // doubling bounds the number of walks
			current, round, firstRound = order, 0, minRound
			picker.WalkOrder(order.hash, collectCandidate)
		}
		return order.candidates[0]
	}
}
