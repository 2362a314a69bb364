// Package hashring maps keys to nodes by consistent hashing. When a node joins N others,
// about 1/(N+1) of the keys move, all to the new node; hash modulo N would move nearly all.
//
//	ring, err := hashring.NewRing(hashring.NodesOf("cache-a", "cache-b", "cache-c"))
//	...
//	node, err := ring.Pick("user:42")
//
// # Choosing a picker
//
// [Ring] looks up a key in nearly constant time, computes exactly which data a change moves
// ([Diff]), and can reproduce the placement of other systems ([Layout]). Its fullest node
// holds 10 to 30% more than its share, or at most 1% more after [Balance].
//
// [Rendezvous] is even in expectation and needs little memory, but its lookup time grows
// with the node count. It suits up to a few hundred nodes.
//
// Both implement [Picker], with weights and zones. Each key has a preference order of all
// nodes: Pick returns the first, which is the primary, Replicas the first n, and Walk all of
// them. Group looks up many keys at once.
//
// Service discovery calls Set to define the members. A health check calls Suspend and Resume
// to define which of them are active. json.Marshal stores a picker; see [Ring.MarshalJSON].
//
// Evenly spread keys can still give uneven load. [Bounded] caps each node's requests in
// flight, and [Assign] and [ReassignItems] spread a known set of items.
//
// # Related packages
//
//   - topology changes the nodes of a replicated store without losing a write.
//   - health suspends and resumes nodes from the results of probes.
//   - httpring is an http.RoundTripper.
//   - grpcring is a grpc-go balancer, in a module of its own.
//   - memcachering is a gomemcache server selector, in a module of its own.
//
// # Guarantees
//
// Placement depends only on the set of nodes, not on their order or history, except where a
// [Layout] says otherwise. It is a storage format: a key's nodes, the result of Assign and a
// fingerprint are the same on every CPU and in every release.
//
// Every method is safe for concurrent use. Lookups take no lock, and each call sees one
// complete membership. A change is atomic, or returns [ErrInvalid] and changes nothing.
//
// On the concrete types, Pick, PickBytes, AppendReplicas and a range over Walk do not
// allocate. Long lists, CRC32 and custom hashes use pooled buffers; a buffer over 256 KiB is
// reused only until the next garbage collection.
//
// # Limits
//
// A picker holds up to 2^20 nodes, and a Ring up to 2^25 points. The nodes of one call must
// also be within those limits, including duplicates.
//
// Shares takes time proportional to points × replicas. Ranges, and Diff between similar rings,
// take that time only for the arcs that they return, and at most scan the other points.
//
// The empty key is an ordinary key, so all requests without a key go to one node. Give them
// a random key.
//
// Hashing does not preserve the order of keys, so there are no range scans over keys.
//
// Two pickers hash a key identically. If one picks a cluster and another picks a node in it,
// give the key a different prefix for each; otherwise the choices are correlated.
//
// The default hash is not keyed; see [WithHash].
package hashring
