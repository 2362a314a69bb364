package hashring_test

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring"
)

// Pick returns the primary node of a key, and Replicas its first n distinct nodes.
func Example() {
	ring, err := hashring.NewRing(hashring.NodesOf("cache-a", "cache-b", "cache-c"))
	if err != nil {
		log.Fatal(err)
	}
	node, _ := ring.Pick("user:42") // fails only if there are no nodes
	fmt.Println(node.ID)

	replicas, _ := ring.Replicas("user:42", 2)
	fmt.Println(replicas)
	// Output:
	// cache-c
	// [cache-c cache-b]
}

// Adding a fourth node moves about a quarter of the keys, all of them to the new node.
func ExampleRing_Add() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	before := ring.Clone()
	if err := ring.Add(hashring.Node{ID: "d"}); err != nil {
		log.Fatal(err)
	}

	movedKeyCounts := map[string]int{}
	for i := range 1000 {
		oldNode, _ := before.Pick(strconv.Itoa(i))
		newNode, _ := ring.Pick(strconv.Itoa(i))
		if newNode.ID != oldNode.ID {
			movedKeyCounts[newNode.ID]++
		}
	}
	fmt.Println(movedKeyCounts)
	// Output:
	// map[d:206]
}

// Each node is the primary for a share of the keys proportional to its weight.
func ExampleRendezvous() {
	picker, _ := hashring.NewRendezvous([]hashring.Node{{ID: "large", Weight: 2}, {ID: "small", Weight: 1}})
	keyCounts := map[string]int{}
	for i := range 30_000 {
		node, _ := picker.Pick(strconv.Itoa(i))
		keyCounts[node.ID]++
	}
	fmt.Println(keyCounts)
	// Output:
	// map[large:19935 small:10065]
}

// Value holds a node's client or address. Changing it moves no key.
func ExampleNode() {
	var picker hashring.Picker = new(hashring.Ring)
	for _, address := range []string{"db.old.example:5432", "db.new.example:5432"} {
		if err := picker.Add(hashring.Node{ID: "shard-1", Value: address}); err != nil {
			log.Fatal(err)
		}
		node, _ := picker.Pick("user:42")
		fmt.Println(node.ID, node.Value)
	}
	// Output:
	// shard-1 db.old.example:5432
	// shard-1 db.new.example:5432
}

// An invalid membership returns ErrInvalid and leaves the ring unchanged.
func ExampleRing_Set() {
	var ring hashring.Ring
	err := ring.Set([]hashring.Node{{ID: "a", Zone: "east"}, {ID: "b"}})
	fmt.Println(errors.Is(err, hashring.ErrInvalid), ring.Len())
	fmt.Println(err)
	// Output:
	// true 0
	// hashring: invalid argument: node "b" has no zone but node "a" has one; give every node a zone or none
}

// To change one field of a member, copy the member, edit the copy and pass it to Add.
func ExampleRing_Node() {
	ring, _ := hashring.NewRing([]hashring.Node{{ID: "a", Weight: 2, Zone: "east", Value: "10.0.0.1"}})
	if member, found := ring.Node("a"); found {
		updated := *member
		updated.Value = "10.0.0.2"
		if err := ring.Add(updated); err != nil {
			log.Fatal(err)
		}
	}
	node, _ := ring.Pick("user:42")
	fmt.Println(node.ID, node.Weight, node.Zone, node.Value)
	// Output:
	// a 2 east 10.0.0.2
}

// A picker never closes a Value. To find the clients to close, compare the members before
// and after an update.
func ExampleRing_Nodes() {
	type client struct{ address string }
	clientA, clientB := &client{"10.0.0.1"}, &client{"10.0.0.2"}
	ring, _ := hashring.NewRing([]hashring.Node{{ID: "a", Value: clientA}, {ID: "b", Value: clientB}})

	before := ring.Nodes()
	if err := ring.Set([]hashring.Node{{ID: "a", Value: clientA}}); err != nil {
		log.Fatal(err)
	}
	for _, oldNode := range before {
		oldClient := oldNode.Value.(*client)
		if newNode, found := ring.Node(oldNode.ID); !found || newNode.Value != oldClient {
			fmt.Println("after its requests finish, close", oldClient.address)
		}
	}
	// Output:
	// after its requests finish, close 10.0.0.2
}

// Replicas uses every zone once before it uses any zone twice. If there are fewer than n
// active nodes, it returns all of them with ErrTooFewNodes.
func ExampleRing_Replicas() {
	ring, _ := hashring.NewRing([]hashring.Node{
		{ID: "east-1", Zone: "east"}, {ID: "east-2", Zone: "east"},
		{ID: "west-1", Zone: "west"}, {ID: "west-2", Zone: "west"},
		{ID: "north-1", Zone: "north"}, {ID: "north-2", Zone: "north"},
	})
	fmt.Println(ring.Replicas("user:42", 3))

	replicas, err := ring.Replicas("user:42", 7)
	fmt.Println(replicas, errors.Is(err, hashring.ErrTooFewNodes))
	// Output:
	// [north-1 west-2 east-1] <nil>
	// [north-1 west-2 east-1 north-2 east-2 west-1] true
}

// Shuffle sharding gives each tenant a small subset of the nodes. If one tenant overloads
// its subset, most other tenants still have a working node. Use Rendezvous: it selects the
// subsets independently, which a Ring does not.
func ExampleRendezvous_Replicas_shuffleSharding() {
	picker, _ := hashring.NewRendezvous(hashring.NodesOf("a", "b", "c", "d", "e", "f", "g", "h"))
	for _, tenant := range []string{"acme", "globex", "initech"} {
		shard, _ := picker.Replicas("tenant:"+tenant, 3) // shorter if fewer than 3 nodes are active
		fmt.Println(tenant, shard)
	}
	// Output:
	// acme [b h e]
	// globex [e a c]
	// initech [a h g]
}

// AppendReplicas reuses a buffer, so the lookup does not allocate. Here it spreads the
// reads of a hot key over three replicas, which requires that every write and delete goes
// to all three.
func ExampleRing_AppendReplicas() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d", "e"))
	readCounts := map[string]int{}
	var buf [3]*hashring.Node
	for i := range 300 {
		replicas, err := ring.AppendReplicas(buf[:0], "hot-key", len(buf))
		if len(replicas) == 0 { // ErrTooFewNodes with 1 or 2 replicas is acceptable
			log.Fatal(err)
		}
		readCounts[replicas[i%len(replicas)].ID]++
	}
	fmt.Println(readCounts)
	// Output:
	// map[c:100 d:100 e:100]
}

// Walk gives the retry order for a request that any node can serve.
func ExampleRing_Walk() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d", "e"))
	sendRequest := func(node *hashring.Node) error {
		if node.ID == "b" {
			return errors.New("busy")
		}
		return nil
	}

	attemptCount := 0
	for node := range ring.Walk("user:42") {
		err := sendRequest(node)
		fmt.Println(node, err)
		attemptCount++
		if err == nil || attemptCount == 3 {
			break
		}
	}
	// Output:
	// b busy
	// c <nil>
}

// Group splits the keys of a multi-get into one request for each node.
func ExampleRing_Group() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	keys := []string{"user:1", "user:2", "user:3", "user:4", "user:5"}
	batches, err := ring.Group(keys, 1)
	if err != nil {
		log.Fatal(err)
	}
	for _, batch := range batches {
		var batchKeys []string
		for _, i := range batch.Indexes {
			batchKeys = append(batchKeys, keys[i])
		}
		fmt.Println(batch.Node, batchKeys)
	}
	// Output:
	// a [user:1 user:3 user:5]
	// b [user:2 user:4]
}

// With several replicas, a key is in several batches. Indexes identifies the key in each,
// so a batched write can count acknowledgements per key. Package topology does this for a
// store whose membership changes.
func ExampleBatch() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d"))
	keys := []string{"user:1", "user:2", "user:3", "user:4"}
	// Only nodes a and b acknowledge.
	writeBatch := func(batch hashring.Batch) bool { return batch.Node.ID == "a" || batch.Node.ID == "b" }

	batches, err := ring.Group(keys, 3)
	if err != nil {
		log.Fatal(err)
	}
	ackCounts := make([]int, len(keys))
	for _, batch := range batches {
		if writeBatch(batch) {
			for _, i := range batch.Indexes {
				ackCounts[i]++
			}
		}
	}
	for i, key := range keys {
		fmt.Println(key, "reached a quorum:", ackCounts[i] >= 2)
	}
	// Output:
	// user:1 reached a quorum: true
	// user:2 reached a quorum: true
	// user:3 reached a quorum: true
	// user:4 reached a quorum: false
}

// Shares returns the exact fraction of the hash space that each node holds.
func ExampleRing_Shares() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"), hashring.WithVNodes(1000))
	if err := ring.SetWeight("c", 2); err != nil {
		log.Fatal(err)
	}
	shares, _ := ring.Shares(1)
	fmt.Printf("%.2f %.2f %.2f\n", shares["a"], shares["b"], shares["c"])
	// Output:
	// 0.24 0.24 0.51
}

// Ranges returns the hashes that a node holds. An arc that crosses zero is two ranges.
func ExampleRing_Ranges() {
	ring, _ := hashring.NewRing([]hashring.Node{{ID: "a", Tokens: []uint64{100}}, {ID: "b", Tokens: []uint64{200}}})
	ranges, _ := ring.Ranges("a", 1)
	fmt.Println(ranges)
	fmt.Println(ranges[1].Contains(ring.Hash("user:42")))
	// Output:
	// [{0 99} {200 18446744073709551615}]
	// true
}

// To see which data a change would move, apply it to a clone and call Diff. To change a
// store while it serves requests, use package topology.
func ExampleDiff() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d"))
	target := ring.Clone()
	if err := target.Add(hashring.Node{ID: "e"}); err != nil {
		log.Fatal(err)
	}

	moves, err := hashring.Diff(ring, target, 3)
	if err != nil {
		log.Fatal(err)
	}
	percentByRoute := map[string]float64{}
	for _, move := range moves {
		fraction := (float64(move.Last-move.First) + 1) / (1 << 64) // of the hash space
		for _, transfer := range move.Transfers() {
			percentByRoute[transfer.From.ID+" to "+transfer.To.ID] += 100 * fraction
		}
	}
	for _, route := range slices.Sorted(maps.Keys(percentByRoute)) {
		fmt.Printf("%s: %.0f%% of the keys\n", route, percentByRoute[route])
	}
	// Output:
	// a to e: 17% of the keys
	// b to e: 15% of the keys
	// c to e: 11% of the keys
	// d to e: 15% of the keys
}

// Transfers copies from the node that loses the range. A write that reached only b1 and c1
// is then still on two replicas, b2 and c1.
func ExampleMove_Transfers() {
	nodes := []hashring.Node{{ID: "a1", Zone: "a"}, {ID: "b1", Zone: "b"}, {ID: "c1", Zone: "c"}}
	before, _ := hashring.NewRing(nodes)
	nodes[1].ID = "b2"
	after, _ := hashring.NewRing(nodes)

	moves, _ := hashring.Diff(before, after, 3)
	fmt.Println(moves[0].Before, moves[0].After, moves[0].Transfers())
	// Output:
	// [a1 c1 b1] [a1 c1 b2] [{b1 b2}]
}

// If the source of a transfer has failed, copy from all the other old replicas and merge
// their records.
func ExampleTransfer() {
	before, _ := hashring.NewRing(hashring.NodesOf("a", "b", "failed"))
	after, _ := hashring.NewRing(hashring.NodesOf("a", "b", "new"))
	hasFailed := func(node *hashring.Node) bool { return node.ID == "failed" }

	moves, _ := hashring.Diff(before, after, 3)
	move := moves[0] // a real plan handles every move
	for _, transfer := range move.Transfers() {
		sources := []*hashring.Node{transfer.From}
		if hasFailed(transfer.From) {
			sources = slices.DeleteFunc(slices.Clone(move.Before), hasFailed)
		}
		fmt.Println("merge", sources, "into", transfer.To)
	}
	// Output:
	// merge [a b] into new
}

// Balance chooses tokens that give each node its fair share, here 3 replicas / 5 nodes.
// Its result may differ between releases and CPU architectures, so one process calls
// it and stores the ring, and the others load that.
func ExampleBalance() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d"))
	target, err := hashring.Balance(ring, append(ring.Nodes(), hashring.Node{ID: "e"}), 3)
	if err != nil {
		log.Fatal(err)
	}
	stored, err := json.Marshal(target)
	if err != nil {
		log.Fatal(err)
	}

	// In each other process:
	var loaded hashring.Ring
	if err := json.Unmarshal(stored, &loaded); err != nil {
		log.Fatal(err)
	}
	shares, _ := loaded.Shares(3)
	for _, node := range loaded.Nodes() {
		fmt.Printf("%s holds %.1f of the keys\n", node, shares[node.ID])
	}
	// Output:
	// a holds 0.6 of the keys
	// b holds 0.6 of the keys
	// c holds 0.6 of the keys
	// d holds 0.6 of the keys
	// e holds 0.6 of the keys
}

// The document has the options, the nodes and the fingerprint, so a process that loads it
// places every key identically. It omits each node's Value.
func ExampleRing_MarshalJSON() {
	ring, _ := hashring.NewRing([]hashring.Node{
		{ID: "db-1", Zone: "east", Value: "10.0.0.1:5432"},
		{ID: "db-2", Zone: "west", Value: "10.0.0.2:5432"},
	}, hashring.WithVNodes(200))

	document, err := json.MarshalIndent(ring, "", "  ")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(document))
	// Output:
	// {
	//   "version": 1,
	//   "algorithm": "ring",
	//   "layout": "native",
	//   "vnodes": 200,
	//   "fingerprint": "1af68d2c22d01903",
	//   "nodes": [
	//     {
	//       "id": "db-1",
	//       "zone": "east"
	//     },
	//     {
	//       "id": "db-2",
	//       "zone": "west"
	//     }
	//   ]
	// }
}

// UnmarshalJSON loads a stored or handwritten document, also into a ring that is in use.
// A node that remains a member keeps its Value.
func ExampleRing_UnmarshalJSON() {
	ring, _ := hashring.NewRing([]hashring.Node{{ID: "db-1", Value: "10.0.0.1:5432"}})

	// A handwritten document needs only "nodes".
	document := `{"nodes": [{"id": "db-1", "weight": 2}, {"id": "db-2", "weight": 1}]}`
	if err := json.Unmarshal([]byte(document), ring); err != nil {
		log.Fatal(err)
	}
	for _, node := range ring.Nodes() {
		fmt.Println(node.ID, node.Weight, node.Value)
	}

	// An invalid document, here with an unknown field, leaves the ring unchanged.
	err := json.Unmarshal([]byte(`{"nodes": [{"id": "db-3", "weights": 2}]}`), ring)
	fmt.Println(errors.Is(err, hashring.ErrInvalid), ring.Nodes())
	// Output:
	// db-1 2 10.0.0.1:5432
	// db-2 1 <nil>
	// true [db-1 db-2]
}

// Two processes can compare fingerprints to check that they place keys identically.
func ExampleRing_Fingerprint() {
	local, _ := hashring.NewRing(hashring.NodesOf("a", "b"))
	remote, _ := hashring.NewRing(hashring.NodesOf("c", "b", "a"))
	fmt.Println(local.Fingerprint() == remote.Fingerprint())
	remote.Remove("c")
	fmt.Println(local.Fingerprint() == remote.Fingerprint())
	// Output:
	// false
	// true
}

// Requests for a hot key go to its primary until that node is at capacity, and then to the
// next nodes in its preference order.
func ExampleBounded() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d"))
	bounded, _ := hashring.NewBounded(ring, 1.25)
	var inFlight []hashring.Lease
	for range 100 {
		lease, err := bounded.Acquire("/viral.mp4")
		if err != nil {
			log.Fatal(err)
		}
		inFlight = append(inFlight, lease) // the request goes to lease.Node()
	}
	fmt.Println(bounded.Loads())

	for _, lease := range inFlight {
		lease.Release() // also if the request fails
	}
	fmt.Println(bounded.Loads())
	// Output:
	// map[a:34 b:0 c:33 d:33]
	// map[a:0 b:0 c:0 d:0]
}

// A retry excludes the nodes on which the request has already failed.
func ExampleBounded_AcquireFunc() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	bounded, _ := hashring.NewBounded(ring, 1.25)

	failedIDs := map[string]bool{}
	for {
		lease, err := bounded.AcquireFunc("user:42", func(n *hashring.Node) bool { return !failedIDs[n.ID] })
		if err != nil {
			fmt.Println("no node left:", errors.Is(err, hashring.ErrNoNodes))
			return
		}
		fmt.Println(lease.Node(), "fails")
		failedIDs[lease.Node().ID] = true
		lease.Release()
	}
	// Output:
	// b fails
	// c fails
	// a fails
	// no node left: true
}

// Assign distributes a fixed set of partitions. A key's partition never changes, and a
// membership change moves whole partitions.
func ExampleAssign() {
	partitions := make([]string, 64)
	for i := range partitions {
		partitions[i] = "partition-" + strconv.Itoa(i)
	}
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c", "d"))
	owners, err := hashring.Assign(ring, partitions, 1)
	if err != nil {
		log.Fatal(err)
	}

	partitionCounts := map[string]int{}
	for _, node := range owners {
		partitionCounts[node.ID]++
	}
	fmt.Println(partitionCounts)

	partition := partitions[xxhash.Sum64String("user:42")%uint64(len(partitions))]
	fmt.Println(partition, owners[partition])
	// Output:
	// map[a:16 b:16 c:16 d:16]
	// partition-2 c
}

// A controller's loop. After each change it plans from its last result, makes the new
// copies, publishes the result and drops the old copies, until nothing changes.
func ExampleReassignItems() {
	picker, err := hashring.NewRendezvous(hashring.NodesOf("a", "b", "c"))
	if err != nil {
		log.Fatal(err)
	}
	partitions := make([]hashring.Item, 24)
	for i := range partitions {
		partitions[i].ID = fmt.Sprint("partition-", i)
	}

	var current map[string][]string // A real controller stores this.
	reconcile := func(event string) {
		for {
			next, err := hashring.ReassignItems(picker, partitions, 2, current)
			if err != nil {
				log.Fatal(err)
			}
			if maps.EqualFunc(current, next, slices.Equal) {
				return
			}
			newCopies, primaries := 0, map[string]int{}
			for partition, nodeIDs := range next {
				primaries[nodeIDs[0]]++
				for _, nodeID := range nodeIDs {
					if !slices.Contains(current[partition], nodeID) {
						newCopies++ // Copy partition to nodeID here.
					}
				}
			}
			current = next // Publish next here, and then drop the copies that it does not list.
			fmt.Printf("%s: %d new copies, primaries %v\n", event, newCopies, primaries)
		}
	}

	reconcile("start")

	if err := picker.Add(hashring.Node{ID: "d"}); err != nil {
		log.Fatal(err)
	}
	reconcile("d joins") // d receives its copies first, and its primaries in a second step.

	picker.Remove("a")
	reconcile("a leaves")
	// Output:
	// start: 48 new copies, primaries map[a:8 b:8 c:8]
	// d joins: 12 new copies, primaries map[a:8 b:8 c:8]
	// d joins: 0 new copies, primaries map[a:6 b:6 c:6 d:6]
	// a leaves: 12 new copies, primaries map[b:8 c:8 d:8]
}

// With a keyed hash, a client that does not know the secret cannot choose keys that all
// map to one node.
func ExampleWithHash() {
	secret := []byte("shared by every process")
	keyedHash := func(b []byte) uint64 {
		mac := hmac.New(sha256.New, secret)
		mac.Write(b)
		return binary.LittleEndian.Uint64(mac.Sum(nil))
	}
	picker, _ := hashring.NewRendezvous(hashring.NodesOf("a", "b", "c"), hashring.WithHash(keyedHash))
	fmt.Println(picker.Pick("user:42"))
	// Output:
	// c <nil>
}

// Suspend routes a node's keys to failover nodes, and moves no other key. Use it only
// where any node can serve any key, as with HTTP backends: a failover node has none of the
// data, so a store never suspends. Package health calls Suspend and Resume from the
// results of probes.
func ExampleRing_Suspend() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	printRoutes := func() {
		for _, key := range []string{"user:1", "user:2"} {
			node, _ := ring.Pick(key)
			fmt.Println(key, "goes to", node)
		}
	}

	printRoutes()
	ring.Suspend("b")
	printRoutes()
	// Output:
	// user:1 goes to a
	// user:2 goes to b
	// user:1 goes to a
	// user:2 goes to a
}

// After Resume, a node gets exactly the keys that it had before Suspend.
func ExampleRing_Resume() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	fmt.Println(ring.Pick("user:42"))
	ring.Suspend("b")
	fmt.Println(ring.Pick("user:42"))
	ring.Resume("b")
	fmt.Println(ring.Pick("user:42"))
	// Output:
	// b <nil>
	// c <nil>
	// b <nil>
}

// Service discovery and health checks can update the same picker: Set keeps the suspension
// of every node that remains a member.
func ExampleRing_Suspended() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	ring.Suspend("b", "c")
	if err := ring.Set(hashring.NodesOf("a", "b", "d")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(ring.Nodes(), ring.Suspended())
	// Output:
	// [a b d] [b]
}

// To drain a node, suspend it and wait until Loads omits its ID.
func ExampleBounded_Loads() {
	ring, _ := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	bounded, _ := hashring.NewBounded(ring, 1.25)
	lease, err := bounded.Acquire("user:42")
	if err != nil {
		log.Fatal(err)
	}
	id := lease.Node().ID

	ring.Suspend(id)
	fmt.Println(bounded.Loads())
	go lease.Release() // the last request finishes
	for {
		if _, found := bounded.Loads()[id]; !found {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Println(bounded.Loads(), id, "can stop")
	// Output:
	// map[a:0 b:1 c:0]
	// map[a:0 c:0] b can stop
}

// For a slow start, add a node with an empty cache at a low weight and raise the weight in
// steps. Each step moves keys only to that node.
func ExampleRendezvous_SetWeight() {
	picker, _ := hashring.NewRendezvous(hashring.NodesOf("a", "b", "c"))
	if err := picker.Add(hashring.Node{ID: "new", Weight: 0.1}); err != nil {
		log.Fatal(err)
	}
	for _, weight := range []float64{0.25, 0.5, 1} { // for example, one step per minute
		if err := picker.SetWeight("new", weight); err != nil {
			log.Fatal(err)
		}
		keyCount := 0
		for i := range 1000 {
			if node, _ := picker.Pick(strconv.Itoa(i)); node.ID == "new" {
				keyCount++
			}
		}
		fmt.Println(weight, keyCount)
	}
	// Output:
	// 0.25 70
	// 0.5 132
	// 1 241
}

// The Ketama layout places keys as libmemcached does, so a Go program can share memcached
// servers with PHP and Python clients.
func ExampleWithLayout() {
	ring, _ := hashring.NewRing([]hashring.Node{
		{ID: "cache-a:11211", Weight: 2}, {ID: "cache-b:11211", Weight: 1},
	}, hashring.WithLayout(hashring.Ketama))
	fmt.Println(ring.Pick("user:42"))
	// Output:
	// cache-a:11211 <nil>
}

// A Layout is a string, so it can be read from a configuration file. NewRing validates it.
func ExampleLayout() {
	nodes := hashring.NodesOf("10.0.0.1:7000", "10.0.0.2:7000", "10.0.0.3:7000")
	for _, layout := range []hashring.Layout{"native", "twemproxy", "grpc", "maglev"} {
		ring, err := hashring.NewRing(nodes, hashring.WithLayout(layout))
		if err != nil {
			fmt.Println(err)
			continue
		}
		node, _ := ring.Pick("user:42")
		fmt.Println(layout, node)
	}
	// Output:
	// native 10.0.0.3:7000
	// twemproxy 10.0.0.2:7000
	// grpc 10.0.0.1:7000
	// hashring: invalid argument: WithLayout("maglev"): use one of ["cassandra" "groupcache" "grpc" "ketama" "native" "nginx" "twemproxy"]
}

// Cassandra hashes the CQL binary encoding of a partition key, so the int 1 and the text
// "1" have different tokens.
func ExampleWithLayout_cassandra() {
	makeTokens := func(signed int64) []uint64 { return []uint64{uint64(signed)} }
	ring, _ := hashring.NewRing([]hashring.Node{
		{ID: "n1", Zone: "rack1", Tokens: makeTokens(-6e18)},
		{ID: "n2", Zone: "rack1", Tokens: makeTokens(0)},
		{ID: "n3", Zone: "rack2", Tokens: makeTokens(6e18)},
	}, hashring.WithLayout(hashring.Cassandra))

	encodeInt := func(i int32) string { return string(binary.BigEndian.AppendUint32(nil, uint32(i))) }
	encodeComposite := func(parts ...string) string { // for a key of two or more columns
		var key []byte
		for _, part := range parts {
			key = binary.BigEndian.AppendUint16(key, uint16(len(part)))
			key = append(append(key, part...), 0)
		}
		return string(key)
	}
	for _, key := range []string{"1", encodeInt(1), encodeComposite("eu", encodeInt(1))} {
		replicas, _ := ring.Replicas(key, 2)
		fmt.Printf("%q %d %v\n", key, int64(ring.Hash(key)), replicas)
	}
	// Output:
	// "1" 8213365047359667313 [n1 n3]
	// "\x00\x00\x00\x01" -4069959284402364209 [n2 n3]
	// "\x00\x02eu\x00\x00\x04\x00\x00\x00\x01\x00" 4921793784798168013 [n3 n1]
}

// A custom layout reproduces an existing ring, so that a migration moves no key. The
// examples/layouts directory has layouts for stathat, serialx and spymemcached.
func ExampleWithCustomLayout() {
	// A common Python ring: 150 points per node at the MD5 of "ID#i".
	hash := func(key []byte) uint64 {
		sum := md5.Sum(key)
		return binary.BigEndian.Uint64(sum[:])
	}
	placePoints := func(nodes []hashring.Node, add func(id string, point uint64)) {
		for _, node := range nodes {
			for i := range 150 {
				// bisect_right finds the first point strictly above the key, so subtract 1.
				add(node.ID, hash(fmt.Appendf(nil, "%s#%d", node.ID, i))-1)
			}
		}
	}

	nodes := hashring.NodesOf("server-A", "server-B", "server-C", "server-D")
	ring, err := hashring.NewRing(nodes, hashring.WithCustomLayout(hash, placePoints))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ring.Pick("user:42"))
	// Output:
	// server-C <nil>
}
