// Package reassign assigns the copies of items to nodes, evenly and close to a previous
// assignment. Items, nodes and zones are indexes from zero.
//
// [ComputeAssignment] has four steps:
//
//  1. Each item keeps as many of its previous nodes as the zone rule allows
//     (assignment.go).
//  2. The missing copies are added by a greedy rule. From here on, every item has a valid
//     replica set, and only the nodes can be unbalanced.
//  3. Copies move from node to node until the nodes are balanced. With equal sizes that is
//     a minimum-cost flow, in which a copy costs 1 on a node that did not have it
//     (counts.go). With unequal sizes an optimum is NP-hard, so a local search moves
//     single copies from the most loaded node (sizes.go, pass.go).
//  4. One copy of each item becomes the primary. That is a second minimum-cost flow, in
//     which the primary role moves among an item's copies (primaries.go).
//
// Both flows use the solver in solver.go. Its vertices are the nodes, and an edge is an
// item that could move from one node to another. Nothing builds the item × node graph.
// After a small change, steps 1 and 2 leave few nodes unbalanced, and the solver needs a
// few linear passes or none.
//
// Every choice that the rules leave open is pseudorandom, so that replica sets vary. The
// result is a function of the [Problem] alone, on every CPU.
package reassign

// NoNode stands for an unknown node in [Problem.Previous].
const NoNode = -1

// A Problem is the input of [ComputeAssignment]. It has at most 2^20 nodes and 2^24 copies.
type Problem struct {
	Weights  []float64 // by node; positive
	Zones    []uint32  // by node; no zone is empty
	Replicas int       // from 1 to the number of nodes

	// Order lists every item once. The result depends on it, not on the items' indexes.
	Order []uint32
	// Sizes is by item, or nil if all are equal. They are finite and not negative, and
	// some are positive. 0 stands for the mean of those.
	Sizes []float64
	// The previous nodes of item i are in Previous, from PreviousOffsets[i] up to
	// PreviousOffsets[i+1]. The primary is first, and there may be repeats and NoNode.
	Previous        []int32
	PreviousOffsets []int

	Seed uint64
}

// ComputeAssignment returns the nodes of each item: those of item i start at index
// i × Replicas. The primary is first, then the nodes that Previous lists, in its order.
// It does not modify problem.
func ComputeAssignment(problem Problem) []int32 {
	a := newAssignment(problem)

	expectedCounts := make([]float64, 0, len(a.shares))
	if problem.Sizes == nil {
		for _, share := range a.shares {
			expectedCounts = append(expectedCounts, share*float64(a.itemCount))
		}
		balanceCounts(a, expectedCounts)
	} else {
		balanceSizes(a, normalizeSizes(problem.Sizes, problem.Order))
		for _, count := range countByNode(a.copies, len(a.shares)) {
			expectedCounts = append(expectedCounts, float64(count))
		}
	}

	primaries := a.copies
	if a.replicas > 1 {
		primaries = selectPrimaries(a, expectedCounts)
	}
	return a.buildResult(primaries, problem.Order)
}

// countByNode returns how often each node occurs in nodes, which may have empty slots.
func countByNode(nodes []int32, nodeCount int) []int32 {
	counts := make([]int32, nodeCount)
	for _, node := range nodes {
		if node != emptySlot {
			counts[node]++
		}
	}
	return counts
}

// makeIndexes returns 0, 1, …, count-1.
func makeIndexes(count int) []int32 {
	indexes := make([]int32, count)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}
