package main

import (
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dgryski/go-jump"
	rendezvous "github.com/dgryski/go-rendezvous"
	groupcache "github.com/golang/groupcache/consistenthash"
	"github.com/grafana/ckit/shard"
	dskit "github.com/grafana/dskit/ring"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/examples/layouts"
)

var lookupWorkloads = []*workload{
	primaryWorkload,
	newPrimaryWorkload("Primary lookup, latency of dependent calls", newLatencySampler),
	newPrimaryWorkload("Primary lookup, all keys of 32 bytes", newThroughputDriver(fixedLengthKeys)),
	newKernelWorkload("Primary lookup, without AVX-512", avx512),
	newKernelWorkload("Primary lookup, pure Go", avx2),
	parallelWorkload,
	layoutWorkload,
	threeReplicasWorkload,
	replicaCostWorkload,
}

var (
	throughputDriver = newThroughputDriver(mixedLengthKeys)

	ringRow         = lookupRow{name: "Ring", newLookup: prepareRingPick()}
	rendezvousRow   = lookupRow{name: "Rendezvous", newLookup: prepareRendezvousPick()}
	weightedRow     = lookupRow{name: "weighted Rendezvous", newLookup: prepareRendezvousPick(withDistinctWeights)}
	goRendezvousRow = lookupRow{name: "go-rendezvous", newLookup: newGoRendezvousLookup}
	buraksezerRow   = lookupRow{name: "buraksezer", newLookup: newBuraksezerLookup, maxNodeCount: maxQuadraticNodeCount}
	stathatRow      = lookupRow{name: "stathat", newLookup: newStathatLookup, maxNodeCount: maxQuadraticNodeCount}
	maglevRow       = lookupRow{name: maglevName, newLookup: newMaglevLookup}
	peerRingRows    = []lookupRow{
		{name: "groupcache", newLookup: prepareGroupcacheGet(xxhash32)},
		{name: "authzed", newLookup: prepareAuthzedFindN(1), maxNodeCount: maxQuadraticNodeCount},
		{name: "ckit", newLookup: prepareCkitLookup(newCkitRing, 1)},
		stathatRow,
	}

	primaryRatios = []ratio{
		newSpeedupRatio(ringRow.name, "groupcache", "authzed", "ckit", stathatRow.name),
		newSpeedupRatio(ringRow.name, buraksezerRow.name),
		newSpeedupRatio(ringRow.name, maglevRow.name),
		newSpeedupRatio(rendezvousRow.name, goRendezvousRow.name),
	}
)

var primaryWorkload = &workload{
	title: "Primary lookup", unit: "ns", columns: slices.Concat(makeColumns("nodes", 3), nodeColumns),
	implementations: slices.Concat(
		throughputDriver.bindRows(ringRow, rendezvousRow, weightedRow),
		throughputDriver.bindRows(peerRingRows...),
		throughputDriver.bindRows(
			lookupRow{name: "serialx", newLookup: newSerialxLookup},
			buraksezerRow,
			lookupRow{name: "go-jump", newLookup: newJumpLookup},
			goRendezvousRow,
			lookupRow{name: binarySearchRingName, newLookup: newBinarySearchLookup},
			maglevRow,
			lookupRow{name: "xxhash alone", newLookup: newHashOnlyLookup})),
	ratios: append(slices.Clip(primaryRatios), newSpeedupRatio(weightedRow.name, goRendezvousRow.name)),
}

// newPrimaryWorkload measures the main rows of primaryWorkload with another driver.
func newPrimaryWorkload(title string, driver lookupDriver) *workload {
	return &workload{
		title: title, unit: "ns", columns: nodeColumns, ratios: primaryRatios,
		implementations: slices.Concat(
			driver.bindRows(ringRow, rendezvousRow),
			driver.bindRows(peerRingRows...),
			driver.bindRows(buraksezerRow, goRendezvousRow, maglevRow)),
	}
}

// newKernelWorkload measures Rendezvous with the kernels narrower than disabledExtension.
func newKernelWorkload(title string, disabledExtension vectorExtension) *workload {
	return &workload{
		title: title, unit: "ns", columns: nodeColumns, disabledExtension: disabledExtension,
		implementations: throughputDriver.bindRows(rendezvousRow, weightedRow, goRendezvousRow),
		ratios: []ratio{
			newSpeedupRatio(rendezvousRow.name, goRendezvousRow.name),
			newSpeedupRatio(weightedRow.name, goRendezvousRow.name),
		},
	}
}

var parallelWorkload = &workload{
	title: "Primary lookup, two goroutines", unit: "ns", columns: nodeColumns[:2],
	implementations: lookupDriver(newParallelSampler).bindRows(ringRow, buraksezerRow, stathatRow),
	ratios:          []ratio{newSpeedupRatio(ringRow.name, buraksezerRow.name), newSpeedupRatio(ringRow.name, stathatRow.name)},
}

// layoutWorkload compares each CRC32 layout with the library whose placement it reproduces.
var layoutWorkload = &workload{
	title: "Primary lookup, CRC32 layouts", unit: "ns", columns: nodeColumns,
	implementations: throughputDriver.bindRows(
		lookupRow{name: "Groupcache layout", newLookup: prepareRingPick(
			hashring.WithLayout(hashring.Groupcache), hashring.WithVNodes(vnodeCount))},
		lookupRow{name: "groupcache", newLookup: prepareGroupcacheGet(nil)},
		lookupRow{name: "Stathat custom layout", newLookup: prepareRingPick(layouts.Stathat(vnodeCount))},
		stathatRow),
	ratios: []ratio{newSpeedupRatio("Groupcache layout", "groupcache"), newSpeedupRatio("Stathat custom layout", stathatRow.name)},
}

var threeReplicasWorkload = &workload{
	title: "Three replicas", unit: "ns", columns: nodeColumns,
	implementations: throughputDriver.bindRows(
		lookupRow{name: "Ring", newLookup: prepareAppendReplicas(newRing, 3)},
		lookupRow{name: "Ring in 3 zones", newLookup: prepareAppendReplicas(newRing, 3, withThreeZones)},
		lookupRow{name: "Rendezvous", newLookup: prepareAppendReplicas(newRendezvous, 3)},
		lookupRow{name: "Rendezvous in 3 zones", newLookup: prepareAppendReplicas(newRendezvous, 3, withThreeZones)},
		lookupRow{name: "authzed", newLookup: prepareAuthzedFindN(3), maxNodeCount: maxQuadraticNodeCount},
		lookupRow{name: "ckit", newLookup: prepareCkitLookup(newCkitRing, 3)},
		lookupRow{name: "stathat", newLookup: prepareStathatGetN(3), maxNodeCount: maxQuadraticNodeCount},
		lookupRow{name: "dskit in 3 zones", newLookup: newDskitLookup},
		lookupRow{name: "ckit rendezvous", newLookup: prepareCkitLookup(shard.Rendezvous, 3)}),
	ratios: []ratio{newSpeedupRatio("Ring", "authzed", "ckit", "stathat"), newSpeedupRatio("Ring in 3 zones", "dskit in 3 zones")},
}

var replicaCostWorkload = &workload{
	title: "Rendezvous, the cost of more replicas", columns: nodeColumns[:3],
	implementations: throughputDriver.bindRows(
		lookupRow{name: "3 replicas", newLookup: prepareAppendReplicas(newRendezvous, 3)},
		lookupRow{name: "4 replicas", newLookup: prepareAppendReplicas(newRendezvous, 4)},
		lookupRow{name: "5 replicas", newLookup: prepareAppendReplicas(newRendezvous, 5)},
		lookupRow{name: "3 in 3 zones", newLookup: prepareAppendReplicas(newRendezvous, 3, withThreeZones)},
		lookupRow{name: "4 in 3 zones", newLookup: prepareAppendReplicas(newRendezvous, 4, withThreeZones)},
		lookupRow{name: "5 in 3 zones", newLookup: prepareAppendReplicas(newRendezvous, 5, withThreeZones)},
		lookupRow{name: "3 with a dominant zone", newLookup: prepareAppendReplicas(newRendezvous, 3, withDominantZone)},
		lookupRow{name: "`Pick` on the same nodes", newLookup: prepareRendezvousPick(withDominantZone)}),
	ratios: []ratio{
		newCostRatio("4 replicas", "3 replicas"),
		newCostRatio("5 replicas", "3 replicas"),
		newCostRatio("4 in 3 zones", "3 in 3 zones"),
		newCostRatio("5 in 3 zones", "3 in 3 zones"),
		newCostRatio("3 with a dominant zone", "`Pick` on the same nodes"),
	},
}

// A lookupFunc finds the nodes of key and returns the total length of their IDs,
// which forces it to read them. Every implementation pays for one indirect call.
type lookupFunc func(key string) (checksum int)

// A lookupFactory builds an implementation with nodeCount nodes and returns its lookup.
type lookupFactory func(nodeCount int) lookupFunc

// A lookupRow is an implementation that is not yet bound to a lookupDriver.
type lookupRow struct {
	name         string
	newLookup    lookupFactory
	maxNodeCount int // as implementation.maxSize
}

// A lookupDriver determines the keys and the calling pattern. Its sampler returns nanoseconds per key.
type lookupDriver func(lookupFunc) sampler

// bindRows returns an implementation for each row, sampled by d.
func (d lookupDriver) bindRows(rows ...lookupRow) []implementation {
	implementations := make([]implementation, len(rows))
	for i, row := range rows {
		newSampler := func(nodeCount int) sampler { return d(row.newLookup(nodeCount)) }
		implementations[i] = implementation{name: row.name, newSampler: newSampler, maxSize: row.maxNodeCount}
	}
	return implementations
}

// cycleKeys passes count keys in total to processKeys, repeating keys as needed.
func cycleKeys(count int, keys []string, processKeys func(keys []string) (checksum int)) {
	for ; count > 0; count -= len(keys) {
		sink.Add(int64(processKeys(keys[:min(count, len(keys))])))
	}
}

func (lookup lookupFunc) lookUpAll(keys []string) (checksum int) {
	for _, key := range keys {
		checksum += lookup(key)
	}
	return checksum
}

// newThroughputDriver looks up keys independently, so the CPU can overlap consecutive lookups.
func newThroughputDriver(keys []string) lookupDriver {
	return func(lookup lookupFunc) sampler {
		return newLoopSampler(time.Nanosecond, func(count int) { cycleKeys(count, keys, lookup.lookUpAll) })
	}
}

// newLatencySampler makes the index of each key depend on the previous result,
// so the CPU cannot overlap lookups.
func newLatencySampler(lookup lookupFunc) sampler {
	return newLoopSampler(time.Nanosecond, func(count int) {
		cycleKeys(count, mixedLengthKeys, func(keys []string) (checksum int) {
			for i := range keys {
				checksum = lookup(keys[i+checksum>>16]) // checksum>>16 is 0, which the compiler cannot prove
			}
			return checksum
		})
	})
}

// newParallelSampler measures wall time while two goroutines each do half of the lookups.
func newParallelSampler(lookup lookupFunc) sampler {
	return newLoopSampler(time.Nanosecond, func(count int) {
		var wg sync.WaitGroup
		wg.Go(func() { cycleKeys(count/2, mixedLengthKeys, lookup.lookUpAll) })
		cycleKeys(count-count/2, mixedLengthKeys, lookup.lookUpAll)
		wg.Wait()
	})
}

func prepareRingPick(options ...hashring.Option) lookupFactory {
	return func(nodeCount int) lookupFunc {
		ring := must(hashring.NewRing(makeNodes(nodeCount), options...))
		return func(key string) int { return len(must(ring.Pick(key)).ID) }
	}
}

func prepareRendezvousPick(options ...nodeOption) lookupFactory {
	return func(nodeCount int) lookupFunc {
		picker := must(hashring.NewRendezvous(makeNodes(nodeCount, options...)))
		return func(key string) int { return len(must(picker.Pick(key)).ID) }
	}
}

func prepareAppendReplicas(newPicker pickerFactory, replicaCount int, options ...nodeOption) lookupFactory {
	return func(nodeCount int) lookupFunc {
		picker, buffer := newPicker(makeNodes(nodeCount, options...)), make([]*hashring.Node, 0, replicaCount)
		return func(key string) (checksum int) {
			for _, node := range must(picker.AppendReplicas(buffer, key, replicaCount)) {
				checksum += len(node.ID)
			}
			return checksum
		}
	}
}

func newHashOnlyLookup(int) lookupFunc {
	return func(key string) int { return int(xxhash.Sum64String(key) & 1) }
}

func newMaglevLookup(nodeCount int) lookupFunc {
	table := newMaglevTable(makeNodeIDs(nodeCount))
	return func(key string) int { return len(table.nodeIDs[table.findNode(key)]) }
}

func newBinarySearchLookup(nodeCount int) lookupFunc {
	nodeIDs := makeNodeIDs(nodeCount)
	ring := newBinarySearchRing(nodeIDs)
	return func(key string) int { return len(nodeIDs[ring.findNode(xxhash.Sum64String(key))]) }
}

func prepareGroupcacheGet(hash groupcache.Hash) lookupFactory {
	return func(nodeCount int) lookupFunc {
		ring := newGroupcache(makeNodeIDs(nodeCount), hash)
		return func(key string) int { return len(ring.Get(key)) }
	}
}

func prepareAuthzedFindN(replicaCount uint8) lookupFactory {
	return func(nodeCount int) lookupFunc {
		ring := getAuthzedRing(nodeCount)
		return func(key string) (checksum int) {
			for _, m := range must(ring.FindN(viewBytes(key), replicaCount)) {
				checksum += len(m.(member))
			}
			return checksum
		}
	}
}

func prepareCkitLookup(newSharder func() shard.Sharder, replicaCount int) lookupFactory {
	return func(nodeCount int) lookupFunc {
		sharder := setCkitPeers(newSharder(), makeNodeIDs(nodeCount))
		return func(key string) (checksum int) {
			for _, peer := range must(sharder.Lookup(shard.StringKey(key), replicaCount, shard.OpRead)) {
				checksum += len(peer.Name)
			}
			return checksum
		}
	}
}

func newStathatLookup(nodeCount int) lookupFunc {
	ring := getStathatRing(nodeCount)
	return func(key string) int { return len(must(ring.Get(key))) }
}

func prepareStathatGetN(replicaCount int) lookupFactory {
	return func(nodeCount int) lookupFunc {
		ring := getStathatRing(nodeCount)
		return func(key string) (checksum int) {
			for _, id := range must(ring.GetN(key, replicaCount)) {
				checksum += len(id)
			}
			return checksum
		}
	}
}

func newSerialxLookup(nodeCount int) lookupFunc {
	ring := newSerialx(makeNodeIDs(nodeCount))
	return func(key string) int {
		id, _ := ring.GetNode(key)
		return len(id)
	}
}

func newBuraksezerLookup(nodeCount int) lookupFunc {
	table := newBuraksezer(makeNodeIDs(nodeCount), max(271, 8*nodeCount-1))
	return func(key string) int { return len(table.LocateKey(viewBytes(key)).(member)) }
}

func newJumpLookup(nodeCount int) lookupFunc {
	nodeIDs := makeNodeIDs(nodeCount)
	return func(key string) int { return len(nodeIDs[jump.Hash(xxhash.Sum64String(key), nodeCount)]) }
}

func newGoRendezvousLookup(nodeCount int) lookupFunc {
	picker := rendezvous.New(makeNodeIDs(nodeCount), xxhash.Sum64String)
	return func(key string) int { return len(picker.Lookup(key)) }
}

func newDskitLookup(nodeCount int) lookupFunc {
	ring := newDskit(makeNodeIDs(nodeCount))
	instanceBuffer, hostBuffer, zoneBuffer := dskit.MakeBuffersForGet()
	return func(key string) (checksum int) {
		instances := must(ring.Get(xxhash32(viewBytes(key)), dskit.Write, instanceBuffer, hostBuffer, zoneBuffer)).Instances
		for i := range instances {
			checksum += len(instances[i].Addr)
		}
		return checksum
	}
}
