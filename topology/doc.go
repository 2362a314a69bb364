// Package topology changes the nodes of a replicated store while it serves.
//
// It guarantees that a read that starts after a write was acknowledged returns that write or a newer one, whichever
// process pauses, restarts or holds an old [State].
//
// A State is an immutable description of where the data is. A change of membership is a sequence of States, each
// with the next epoch:
//
//	Phase      Reads     Writes       Tasks
//	Stable     the ring  the ring     none
//	Copying    old ring  old and new  copy the moved ranges to their new replicas
//	Switching  new ring  old and new  fence the old replicas of the moved ranges
//	Cleanup    new ring  new ring     drop the moved ranges from their old replicas
//
// A process has one or more of three roles:
//
//   - A router sends requests with [State.WriteItems] and [State.ReadKeys].
//   - A storage node runs every read, write and task inside [Fence.RunInEpoch], which refuses old epochs. So no step
//     has to wait until every process has seen a State.
//   - A planner calls [State.BeginChange]. Then it runs [State.ListTasks] and calls [State.AdvancePhase] until the
//     phase is Stable. Any number of planners may run at once.
//
// The package does no I/O and ignores suspension. The caller provides the transport, versioned records with
// tombstones, and a linearizable register with compare-and-swap for the State, such as etcd, Consul or a SQL row.
// The guarantee depends on these rules:
//
//   - Use a State only after its compare-and-swap succeeds, and reload it after any [QuorumError] or timeout.
//   - Start new nodes before storing the State that names them.
//   - A node starts its Fence from an uncached read of the stored epoch. A node that may have lost data first stores
//     [State.MarkLost] of itself.
//   - A node that rejoins or is refilled starts empty.
//   - Purge a tombstone only in Stable, once every replica has it and no older write can still arrive.
//
// docs/store.md in the repository has a complete program, and what to do for each failure.
package topology
