package main

import (
	"context"
	"fmt"
	"time"

	dskit "github.com/grafana/dskit/ring"

	"github.com/hashring/hashring"
)

var groupWorkloads = []*workload{
	{
		title: "Group 256 keys by node", unit: "ns per key", columns: nodeColumns[:3],
		implementations: []implementation{
			newGroupRow("Ring", 256, prepareGroup(newRing, 1)),
			newGroupRow(maglevName, 256, newMaglevGroupFunc),
			newGroupRow("Ring, 3 replicas in 3 zones", 256, prepareGroup(newRing, 3, withThreeZones)),
			newGroupRow("dskit's `DoBatch`", 256, newDskitGroupFunc),
		},
		ratios: []ratio{newSpeedupRatio("Ring", maglevName), newSpeedupRatio("Ring, 3 replicas in 3 zones", "dskit's `DoBatch`")},
	},
	newMapLoopWorkload(),
}

// newMapLoopWorkload compares Group with the loop of prepareMapLoop.
func newMapLoopWorkload() *workload {
	w := &workload{title: "Group against a loop into a map of slices", columns: makeColumns("nodes", 12, 90, 1100)}
	addRows := func(pickerName string, newPicker pickerFactory, keyCounts ...int) {
		for _, replicaCount := range []int{1, 3} {
			for _, keyCount := range keyCounts {
				name := fmt.Sprintf("%s, %d keys, %s", pickerName, keyCount, map[int]string{1: "primary", 3: "3 replicas"}[replicaCount])
				w.implementations = append(w.implementations,
					newGroupRow(name, keyCount, prepareGroup(newPicker, replicaCount)),
					newGroupRow(name+", loop", keyCount, prepareMapLoop(newPicker, replicaCount)))
				w.ratios = append(w.ratios, ratio{label: name, subject: name, references: []string{name + ", loop"}})
			}
		}
	}
	addRows("Ring", newRing, 16, 256, 5000)
	addRows("Rendezvous", newRendezvous, 256)
	return w
}

// A groupFunc groups keys by node. It returns the sum, over all batches, of the
// length of the node ID and the number of keys, which forces it to read them.
type groupFunc func(keys []string) (checksum int)

// A groupFactory builds an implementation with nodeCount nodes and returns its groupFunc.
type groupFactory func(nodeCount int) groupFunc

// newGroupRow samples nanoseconds per key. Consecutive calls get different slices of keyCount keys.
func newGroupRow(name string, keyCount int, newGroupFunc groupFactory) implementation {
	return implementation{name: name, newSampler: func(nodeCount int) sampler {
		groupKeys, sliceCount := newGroupFunc(nodeCount), len(mixedLengthKeys)/keyCount
		sampleCall := newLoopSampler(time.Nanosecond, func(count int) {
			for i := range count {
				sink.Add(int64(groupKeys(mixedLengthKeys[i%sliceCount*keyCount:][:keyCount])))
			}
		})
		return func() float64 { return sampleCall() / float64(keyCount) }
	}}
}

func prepareGroup(newPicker pickerFactory, replicaCount int, options ...nodeOption) groupFactory {
	return func(nodeCount int) groupFunc {
		picker := newPicker(makeNodes(nodeCount, options...))
		return func(keys []string) (checksum int) {
			for _, batch := range must(picker.Group(keys, replicaCount)) {
				checksum += len(batch.Node.ID) + len(batch.Indexes)
			}
			return checksum
		}
	}
}

// prepareMapLoop groups keys as a user would without Group: one lookup per key, appended to a map.
func prepareMapLoop(newPicker pickerFactory, replicaCount int) groupFactory {
	return func(nodeCount int) groupFunc {
		picker, buffer := newPicker(makeNodes(nodeCount)), make([]*hashring.Node, 0, replicaCount)
		return func(keys []string) (checksum int) {
			indexesByID := map[string][]int{}
			for i, key := range keys {
				if replicaCount == 1 {
					id := must(picker.Pick(key)).ID
					indexesByID[id] = append(indexesByID[id], i)
					continue
				}
				for _, node := range must(picker.AppendReplicas(buffer, key, replicaCount)) {
					indexesByID[node.ID] = append(indexesByID[node.ID], i)
				}
			}
			for id, indexes := range indexesByID {
				checksum += len(id) + len(indexes)
			}
			return checksum
		}
	}
}

func newMaglevGroupFunc(nodeCount int) groupFunc {
	table := newMaglevTable(makeNodeIDs(nodeCount))
	return func(keys []string) (checksum int) {
		for _, batch := range table.groupKeys(keys) {
			checksum += len(*batch.nodeID) + len(batch.indexes)
		}
		return checksum
	}
}

// newDskitGroupFunc runs DoBatch's callbacks inline instead of in goroutines.
// DoBatch still counts each key's quorum, which Group does not.
func newDskitGroupFunc(nodeCount int) groupFunc {
	ring, options := newDskit(makeNodeIDs(nodeCount)), dskit.DoBatchOptions{Go: func(f func()) { f() }}
	var hashes []uint32
	return func(keys []string) (checksum int) {
		hashes = hashes[:0]
		for _, key := range keys {
			hashes = append(hashes, xxhash32(viewBytes(key)))
		}
		readBatch := func(instance dskit.InstanceDesc, indexes []int) error {
			checksum += len(instance.Addr) + len(indexes)
			return nil
		}
		panicOnError(dskit.DoBatchWithOptions(context.Background(), dskit.Write, ring, hashes, readBatch, options))
		return checksum
	}
}
