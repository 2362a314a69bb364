package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	dskit "github.com/grafana/dskit/ring"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

// topologyWorkloads measure package topology and the encoding of its rings, with 3 replicas in 3 zones.
var topologyWorkloads = []*workload{
	newWriteItemsWorkload(256),
	newWriteItemsWorkload(5000),
	singleRequestWorkload,
	listTasksWorkload,
	{
		title: "Decode a balanced ring", unit: "ms", columns: storeColumns,
		implementations: newEncodingRows(func(data []byte, _ int, decode func([]byte) any) sampler {
			return newCallSampler(time.Millisecond, func() any { return decode(data) })
		}),
		ratios: []ratio{newSpeedupRatio(ringDocumentName, nodeListName)},
	},
	{
		title: "Size of an encoded balanced ring", unit: "bytes per node", isExact: true, columns: storeColumns,
		implementations: newEncodingRows(func(data []byte, nodeCount int, _ func([]byte) any) sampler {
			return func() float64 { return float64(len(data)) / float64(nodeCount) }
		}),
		ratios: []ratio{newCostRatio(ringDocumentName, nodeListName)},
	},
}

const storeReplicaCount = 3

var storeColumns = makeColumns("nodes", 12, 99, 999)

func newHashedState(nodeCount int) *topology.State {
	return must(topology.NewState(must(hashring.NewRing(makeNodes(nodeCount, withThreeZones))), storeReplicaCount))
}

func newBalancedRing(nodeCount int) *hashring.Ring {
	return must(hashring.Balance(new(hashring.Ring), makeNodes(nodeCount, withThreeZones), storeReplicaCount))
}

// newRequestRow samples the time per call of a request for itemCount keys, which differ from call to call.
func newRequestRow(name string, itemCount int, unit time.Duration, prepare func(nodeCount int) func(keys []string)) implementation {
	return implementation{name: name, newSampler: func(nodeCount int) sampler {
		sendRequest, offset := prepare(nodeCount), 0
		return newLoopSampler(unit, func(count int) {
			for range count {
				offset = (offset + itemCount) % (len(mixedLengthKeys) - itemCount)
				sendRequest(mixedLengthKeys[offset : offset+itemCount])
			}
		})
	}}
}

// newWriteItemsWorkload compares whole quorum writes. Both sides hash the keys, start a goroutine for each node,
// and count each key's quorum.
func newWriteItemsWorkload(itemCount int) *workload {
	return &workload{
		title: fmt.Sprintf("Write %d items to their quorums", itemCount), unit: "µs", columns: storeColumns,
		implementations: []implementation{
			newRequestRow("`WriteItems`", itemCount, time.Microsecond, prepareWriteItems),
			newRequestRow("dskit's `DoBatch`", itemCount, time.Microsecond, prepareDoBatch),
		},
		ratios: []ratio{newSpeedupRatio("`WriteItems`", "dskit's `DoBatch`")},
	}
}

func prepareWriteItems(nodeCount int) func(keys []string) {
	state := newHashedState(nodeCount)
	getKey := func(item string) string { return item }
	write := func(_ context.Context, nodeID string, _ uint64, items []string) error {
		return checkCall(nodeID, len(items))
	}
	return func(keys []string) { panicOnError(state.WriteItems(context.Background(), keys, getKey, write)) }
}

// prepareDoBatch leaves out the copy of each node's items, which WriteItems makes and a caller of DoBatch would have to.
func prepareDoBatch(nodeCount int) func(keys []string) {
	ring := newDskit(makeNodeIDs(nodeCount))
	write := func(instance dskit.InstanceDesc, indexes []int) error { return checkCall(instance.Addr, len(indexes)) }
	var hashes []uint32
	return func(keys []string) {
		hashes = hashes[:0]
		for _, key := range keys {
			hashes = append(hashes, xxhash32(viewBytes(key)))
		}
		panicOnError(dskit.DoBatchWithOptions(context.Background(), dskit.Write, ring, hashes, write, dskit.DoBatchOptions{}))
	}
}

// checkCall reads the arguments of a callback without writing to shared memory.
func checkCall(nodeID string, itemCount int) error {
	if nodeID == "" || itemCount == 0 {
		return fmt.Errorf("node %q received %d items", nodeID, itemCount)
	}
	return nil
}

var singleRequestWorkload = &workload{
	title: "One key of a store", unit: "ns", columns: storeColumns[1:2],
	implementations: []implementation{
		newRequestRow("`WriteItems`", 1, time.Nanosecond, prepareWriteItems),
		newRequestRow("dskit's `DoBatch`", 1, time.Nanosecond, prepareDoBatch),
		newRequestRow("`ReadKeys`", 1, time.Nanosecond, prepareReadKeys),
		{name: "`RunInEpoch`, from two goroutines", newSampler: newFenceSampler},
	},
	ratios: []ratio{newSpeedupRatio("`WriteItems`", "dskit's `DoBatch`")},
}

func prepareReadKeys(nodeCount int) func(keys []string) {
	state := newHashedState(nodeCount)
	read := func(_ context.Context, _ string, _ uint64, keys []string) ([]string, error) { return keys, nil }
	merge := func(a, b string) string { return max(a, b) }
	return func(keys []string) {
		sink.Add(int64(len(must(state.ReadKeys(context.Background(), keys, read, merge)))))
	}
}

// newFenceSampler samples the elapsed nanoseconds divided by the calls of both goroutines.
func newFenceSampler(int) sampler {
	fence := topology.NewFence(1)
	return newLoopSampler(time.Nanosecond, func(count int) {
		var callers sync.WaitGroup
		for _, callCount := range []int{count / 2, count - count/2} {
			callers.Go(func() {
				for range callCount {
					panicOnError(fence.RunInEpoch(context.Background(), 1, context.Context.Err))
				}
			})
		}
		callers.Wait()
	})
}

var listTasksWorkload = &workload{
	title: "Plan the join of one node", unit: "µs", columns: makeColumns("nodes", 100, 1000),
	implementations: []implementation{
		newJoinRow("`ListTasks`", func(before, after *hashring.Ring) func() any {
			state := must(must(topology.NewState(before, storeReplicaCount)).BeginChange(after, storeReplicaCount))
			return func() any { return state.ListTasks() }
		}),
		newJoinRow("`Diff`", func(before, after *hashring.Ring) func() any {
			return func() any { return must(hashring.Diff(before, after, storeReplicaCount)) }
		}),
	},
	ratios: []ratio{newCostRatio("`ListTasks`", "`Diff`")},
}

func newJoinRow(name string, prepare func(before, after *hashring.Ring) (plan func() any)) implementation {
	return implementation{name: name, newSampler: func(nodeCount int) sampler {
		before := newBalancedRing(nodeCount)
		after := must(hashring.Balance(before, makeNodes(nodeCount+1, withThreeZones), storeReplicaCount))
		return newCallSampler(time.Microsecond, prepare(before, after))
	}}
}

const ringDocumentName, nodeListName = "`Ring`'s JSON", "JSON of `[]Node`"

// newEncodingRows returns a row for each way to store a ring. decode returns a ring that is ready for lookups.
func newEncodingRows(newSampler func(data []byte, nodeCount int, decode func([]byte) any) sampler) []implementation {
	newRow := func(name string, getValue func(*hashring.Ring) any, decode func([]byte) any) implementation {
		return implementation{name: name, newSampler: func(nodeCount int) sampler {
			return newSampler(must(json.Marshal(getValue(newBalancedRing(nodeCount)))), nodeCount, decode)
		}}
	}
	return []implementation{
		newRow(ringDocumentName, func(ring *hashring.Ring) any { return ring }, func(data []byte) any {
			ring := new(hashring.Ring)
			panicOnError(ring.UnmarshalJSON(data))
			return ring
		}),
		newRow(nodeListName, func(ring *hashring.Ring) any { return ring.Nodes() }, func(data []byte) any {
			var nodes []hashring.Node
			panicOnError(json.Unmarshal(data, &nodes))
			return must(hashring.NewRing(nodes))
		}),
	}
}
