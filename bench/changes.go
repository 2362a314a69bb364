package main

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	rendezvous "github.com/dgryski/go-rendezvous"

	"github.com/hashring/hashring"
)

// changeWorkloads measure construction and membership changes.
var changeWorkloads = []*workload{
	{
		title: "Build", unit: "ms", columns: nodeColumns,
		implementations: newBuildRows(func(_ int, build func() any) sampler { return newCallSampler(time.Millisecond, build) }),
		ratios:          []ratio{newSpeedupRatio("Ring", "groupcache", "ckit", "stathat")},
	},
	{
		title: "Retained memory", unit: "bytes per point", columns: nodeColumns,
		implementations: newBuildRows(func(nodeCount int, build func() any) sampler {
			return sync.OnceValue(func() float64 { return measureRetainedBytes(build) / float64(nodeCount*vnodeCount) })
		}),
	},
	membershipChangeWorkload,
	assignWorkload,
}

// newBuildRows returns a row for each ring that has a bulk constructor or setter.
func newBuildRows(newSampler func(nodeCount int, build func() any) sampler) []implementation {
	newRow := func(name string, maxNodeCount int, build func(nodeIDs []string) any) implementation {
		return implementation{name: name, maxSize: maxNodeCount, newSampler: func(nodeCount int) sampler {
			nodeIDs := makeNodeIDs(nodeCount)
			return newSampler(nodeCount, func() any { return build(nodeIDs) })
		}}
	}
	return []implementation{
		newRow("Ring", 0, func(nodeIDs []string) any { return newRing(hashring.NodesOf(nodeIDs...)) }),
		newRow("groupcache", 0, func(nodeIDs []string) any { return newGroupcache(nodeIDs, xxhash32) }),
		newRow("ckit", 0, func(nodeIDs []string) any { return setCkitPeers(newCkitRing(), nodeIDs) }),
		// Each sample of stathat's quadratic build would take many seconds at 1,000 nodes.
		newRow("stathat", 100, func(nodeIDs []string) any { return newStathat(nodeIDs) }),
	}
}

var addedNode = hashring.Node{ID: "cache-new:11211"}

var membershipChangeWorkload = &workload{
	title: "Change one node", unit: "µs", columns: makeColumns("nodes", 1000),
	implementations: []implementation{
		newChangeRow("Ring.Add", hashring.NewRing, func(r *hashring.Ring) { panicOnError(r.Add(addedNode)) }),
		newChangeRow("Ring.Remove", hashring.NewRing, func(r *hashring.Ring) { r.Remove("cache-0:11211") }),
		newPeerAddRow("groupcache's Add", func(nodeIDs []string) func(string) {
			ring := newGroupcache(nodeIDs, xxhash32)
			return func(id string) { ring.Add(id) }
		}),
		{name: "stathat's Add", newSampler: newStathatAddSampler},
		newChangeRow("Rendezvous.Add", hashring.NewRendezvous, func(r *hashring.Rendezvous) { panicOnError(r.Add(addedNode)) }),
		newPeerAddRow("go-rendezvous's Add", func(nodeIDs []string) func(string) {
			return rendezvous.New(nodeIDs, xxhash.Sum64String).Add
		}),
	},
	ratios: []ratio{
		newSpeedupRatio("Ring.Add", "groupcache's Add", "stathat's Add"),
		newSpeedupRatio("Rendezvous.Add", "go-rendezvous's Add"),
	},
}

// newChangeRow samples the microseconds to clone a picker and call applyChange on the clone.
func newChangeRow[P interface{ Clone() P }](
	name string, newPicker func([]hashring.Node, ...hashring.Option) (P, error), applyChange func(P),
) implementation {
	return implementation{name: name, newSampler: func(nodeCount int) sampler {
		picker := must(newPicker(makeNodes(nodeCount)))
		return newLoopSampler(time.Microsecond, func(count int) {
			for range count {
				applyChange(picker.Clone())
			}
		})
	}}
}

// newPeerAddRow samples the microseconds per call of addNode, for a peer that
// cannot be cloned. Each sample builds a new peer, untimed, and grows it by 2%.
func newPeerAddRow(name string, newPeer func(nodeIDs []string) (addNode func(id string))) implementation {
	return implementation{name: name, newSampler: func(nodeCount int) sampler {
		nodeIDs := makeNodeIDs(nodeCount + nodeCount/50)
		return func() float64 { return timeAdditions(newPeer(nodeIDs[:nodeCount]), nodeIDs[nodeCount:]...) }
	}}
}

// newStathatAddSampler samples the microseconds of one Add. It then removes the
// node again, untimed, because rebuilding the ring would take many seconds.
func newStathatAddSampler(nodeCount int) sampler {
	ring := getStathatRing(nodeCount)
	return func() float64 {
		defer ring.Remove(addedNode.ID)
		return timeAdditions(ring.Add, addedNode.ID)
	}
}

// timeAdditions calls addNode for each of nodeIDs, and returns the mean microseconds per call.
func timeAdditions(addNode func(id string), nodeIDs ...string) float64 {
	start := time.Now()
	for _, id := range nodeIDs {
		addNode(id)
	}
	return time.Since(start).Seconds() * 1e6 / float64(len(nodeIDs))
}

var assignWorkload = &workload{
	title: "Build 100 nodes and assign items", unit: "ms", columns: makeColumns("items", 1024, 5000),
	implementations: []implementation{
		{name: "Ring and Assign", newSampler: func(itemCount int) sampler {
			nodes, items := makeNodes(100), makeNames("partition-%d", itemCount)
			return newCallSampler(time.Millisecond, func() any { return must(hashring.Assign(newRing(nodes), items, loadFactor)) })
		}},
		{name: "buraksezer", newSampler: func(itemCount int) sampler {
			nodeIDs := makeNodeIDs(100)
			return newCallSampler(time.Millisecond, func() any { return newBuraksezer(nodeIDs, itemCount) })
		}},
	},
	ratios: []ratio{newSpeedupRatio("Ring and Assign", "buraksezer")},
}
