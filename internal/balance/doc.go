// Package balance edits the points of a ring until every node holds its fair share of the
// copies and of the primaries, and moves little more data than those shares require. Nodes and
// zones are indexes from zero.
//
// # Terms
//
// A node's share is the fraction of the hash space for which it is a replica. Package
// fairshare computes its fair share. Its deviation is share/fairShare - 1, and the tolerance
// is the largest acceptable deviation. Movement is the total size of the ranges that nodes
// hold after the change and did not hold before. In a transfer, a donor loses a range to a
// receiver.
//
// # Boundaries
//
// Hashed points leave deviations of about 1/√vnodes. Spacing the points evenly would remove
// those, but would move nearly every key at every change. So a plan keeps most points where they
// are. It can correct one pair of nodes at a time, because adjacent arcs differ in at most one
// replica:
//
//	points      a         b         c         d         e
//	        ----+---------+---------+---------+---------+---> hashes
//	replicas      {b c d}   {c d e}
//	                      ^ a boundary: b holds only the arc below, and e only the arc above
//
// Sliding that boundary up transfers a range from e to b, and affects no third node.
//
// # Phases
//
// Phases 2 to 5 run for each subring that needs them: a group of nodes whose copies depend on
// no other points. Each of phases 3 to 5 moves more data than the one before, and runs only
// while a node is outside the tolerance.
//
//	[1] Split the ring into subrings                         balance.go, ties.go
//	 |  no join or leave, and within the tolerance -----+
//	[2] Remove, reassign and insert points              |    pointcount.go, insert.go
//	 |  only replacements ------------------------------+
//	[3] Slide boundaries from nodes that must lose to   |    slide.go, insert.go
//	 |  nodes that must gain; insert points on a stall  |
//	[4] Slide boundaries between any nodes, and resize  |    slide.go, resize.go
//	 |  runs of arcs                                    |
//	[5] Restart from no points                          |    subring.go
//	 |                                                  |
//	[6] Merge the subrings; correct the primaries  <----+    primaries.go, ties.go
//
// After phase 4, further slides bring the nodes well inside the tolerance, if that adds little
// movement. Phase 5 is for rings that are far from any hashed one, such as clustered tokens.
// Phase 6 moves no copies; primaryarcs.go has its passes.
//
// Plan in balance.go and subring.balanceCopies are the entry points. ring.go and replicaset.go
// find the boundaries, intervalset.go records what each node held before the change, and
// estimate.go predicts the effect of a new point.
package balance
