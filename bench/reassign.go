package main

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hashring/hashring"
)

// reassignWorkloads measure the assignment of a known set of items when one node joins or leaves.
var reassignWorkloads = []*workload{
	newReassignCountWorkload("Reassign after a join: spread", "most minus fewest items on a node", joinChange, computeSpread),
	newReassignCountWorkload("Reassign after a join: movement", "items moved", joinChange, countMovedItems),
	newReassignCountWorkload("Reassign after a leave: spread", "most minus fewest items on a node", leaveChange, computeSpread),
	newReassignCountWorkload("Reassign after a leave: movement", "items moved from nodes that stay", leaveChange, countMovedItems),
	newReassignTimeWorkload("Reassign after a join: time", joinChange),
	newReassignTimeWorkload("Reassign after a leave: time", leaveChange),
	replicatedReassignWorkload,
}

// The size of these columns is the node count of the larger of the two memberships.
var (
	reassignColumns = []column{
		{size: 10, label: "1,024 items, 10 nodes"},
		{size: 256, label: "1,024 items, 256 nodes"},
		{size: 1000, label: "100,000 items, 1,000 nodes"},
	}
	reassignItemCounts = map[int]int{10: 1024, 256: 1024, 1000: 100_000}
)

// A nodeChange returns the memberships before and after it, given the larger one. They differ
// in its last node.
type nodeChange func(nodeIDs []string) (before, after []string)

func joinChange(nodeIDs []string) (before, after []string) { return nodeIDs[:len(nodeIDs)-1], nodeIDs }

func leaveChange(nodeIDs []string) (before, after []string) { return nodeIDs, nodeIDs[:len(nodeIDs)-1] }

// A reassignment is one library's handling of one change.
type reassignment struct {
	ownersBefore, ownersAfter []string // by item
	takeTimeSample            sampler  // in microseconds
}

var reassigners = []struct {
	name        string
	applyChange func(itemCount int, before, after []string) reassignment
}{
	{"ReassignItems", reassignWithHashring},
	{"franz-go", reassignWithFranz},
	{"buraksezer", reassignWithBuraksezer},
	{"Assign, factor 1", reassignWithAssign},
}

func newReassignRows(change nodeChange, newSampler func(r reassignment, nodeIDs []string) sampler) (rows []implementation) {
	for _, library := range reassigners {
		rows = append(rows, implementation{name: library.name, newSampler: func(nodeCount int) sampler {
			before, after := change(makeNodeIDs(nodeCount))
			return newSampler(library.applyChange(reassignItemCounts[nodeCount], before, after), after)
		}})
	}
	return rows
}

func newReassignCountWorkload(title, unit string, change nodeChange, count func(r reassignment, nodeIDs []string) int) *workload {
	return &workload{
		title: title, unit: unit, isExact: true, columns: reassignColumns,
		implementations: newReassignRows(change, func(r reassignment, nodeIDs []string) sampler {
			return func() float64 { return float64(count(r, nodeIDs)) }
		}),
	}
}

func newReassignTimeWorkload(title string, change nodeChange) *workload {
	return &workload{
		title: title, unit: "µs", columns: reassignColumns,
		implementations: append(newReassignRows(change, func(r reassignment, _ []string) sampler { return r.takeTimeSample }),
			implementation{name: "Copying the result map", newSampler: newMapCopySampler}),
		ratios: []ratio{newSpeedupRatio("ReassignItems", "franz-go"), newSpeedupRatio("ReassignItems", "buraksezer")},
	}
}

// newMapCopySampler times a lookup and an insertion for each item, which is the part of the
// time of ReassignItems that its string-keyed maps cost.
func newMapCopySampler(nodeCount int) sampler {
	items := makeItems(reassignItemCounts[nodeCount])
	previous := must(hashring.ReassignItems(newRendezvous(makeNodes(nodeCount)), items, 1, nil))
	return newCallSampler(time.Microsecond, func() any {
		result, nodeIDs := make(map[string][]string, len(items)), make([]string, len(items))
		for i, item := range items {
			copy(nodeIDs[i:], previous[item.ID])
		}
		for i, item := range items {
			result[item.ID] = nodeIDs[i : i+1]
		}
		return result
	})
}

func computeSpread(r reassignment, nodeIDs []string) int {
	itemCounts := map[string]int{}
	for _, id := range nodeIDs {
		itemCounts[id] = 0
	}
	for _, id := range r.ownersAfter {
		itemCounts[id]++
	}
	sorted := slices.Sorted(maps.Values(itemCounts))
	return sorted[len(sorted)-1] - sorted[0]
}

// countMovedItems omits the items of a node that left, which every library must move.
func countMovedItems(r reassignment, nodeIDs []string) (count int) {
	for item, id := range r.ownersAfter {
		if id != r.ownersBefore[item] && slices.Contains(nodeIDs, r.ownersBefore[item]) {
			count++
		}
	}
	return count
}

func listOwners(itemCount int, getOwner func(item int) string) []string {
	owners := make([]string, itemCount)
	for item := range owners {
		owners[item] = getOwner(item)
	}
	return owners
}

func makeItemIDs(count int) []string { return makeNames("partition-%d", count) }

func makeItems(count int) []hashring.Item {
	items := make([]hashring.Item, count)
	for i, id := range makeItemIDs(count) {
		items[i].ID = id
	}
	return items
}

// reassignWithHashring times the change of a clone of the picker, and the call.
func reassignWithHashring(itemCount int, before, after []string) reassignment {
	items, picker := makeItems(itemCount), must(hashring.NewRendezvous(hashring.NodesOf(before...)))
	previous := must(hashring.ReassignItems(picker, items, 1, nil))
	reassign := func() map[string][]string {
		changed := picker.Clone()
		if len(after) > len(before) {
			panicOnError(changed.Add(hashring.Node{ID: after[len(before)]}))
		} else {
			changed.Remove(before[len(after)])
		}
		return must(hashring.ReassignItems(changed, items, 1, previous))
	}
	result := reassign()
	return reassignment{
		ownersBefore:   listOwners(itemCount, func(item int) string { return previous[items[item].ID][0] }),
		ownersAfter:    listOwners(itemCount, func(item int) string { return result[items[item].ID][0] }),
		takeTimeSample: newCallSampler(time.Microsecond, func() any { return reassign() }),
	}
}

// reassignWithAssign times the call on a ring that is already built.
func reassignWithAssign(itemCount int, before, after []string) reassignment {
	itemIDs, ring := makeItemIDs(itemCount), newRing(hashring.NodesOf(after...))
	assignOn := func(picker hashring.Picker) []string {
		owners := must(hashring.Assign(picker, itemIDs, 1))
		return listOwners(itemCount, func(item int) string { return owners[itemIDs[item]].ID })
	}
	return reassignment{
		ownersBefore:   assignOn(newRing(hashring.NodesOf(before...))),
		ownersAfter:    assignOn(ring),
		takeTimeSample: newCallSampler(time.Microsecond, func() any { return must(hashring.Assign(ring, itemIDs, 1)) }),
	}
}

// reassignWithFranz assigns the partitions of one topic. It times only the balancing, not the
// encoding and parsing of the group's join requests or the encoding of the plan. The eager
// balancer is used, as the cooperative one needs two rounds to move a partition.
func reassignWithFranz(itemCount int, before, after []string) reassignment {
	const topic = "topic"
	partitionCounts := map[string]int32{topic: int32(itemCount)}
	prepareBalance := func(nodeIDs []string, previous map[string]map[string][]int32) func() *kgo.BalancePlan {
		sticky := kgo.StickyBalancer()
		members := make([]kmsg.JoinGroupResponseMember, len(nodeIDs))
		for i, id := range slices.Sorted(slices.Values(nodeIDs)) {
			members[i].MemberID, members[i].ProtocolMetadata = id, sticky.JoinGroupMetadata([]string{topic}, previous[id], 1)
		}
		balancer, _, err := sticky.MemberBalancer(members)
		panicOnError(err)
		return func() *kgo.BalancePlan {
			return must(balancer.(kgo.GroupMemberBalancerOrError).BalanceOrError(partitionCounts)).(*kgo.BalancePlan)
		}
	}
	listPlanOwners := func(plan *kgo.BalancePlan) []string {
		owners := make([]string, itemCount)
		for id, topics := range plan.AsMemberIDMap() {
			for _, partition := range topics[topic] {
				owners[partition] = id
			}
		}
		return owners
	}
	previous := prepareBalance(before, nil)()
	balance := prepareBalance(after, previous.AsMemberIDMap())
	return reassignment{
		ownersBefore:   listPlanOwners(previous),
		ownersAfter:    listPlanOwners(balance()),
		takeTimeSample: newCallSampler(time.Microsecond, func() any { return balance() }),
	}
}

// reassignWithBuraksezer times Add or Remove. The library cannot be cloned, so each sample
// then undoes the change, untimed.
func reassignWithBuraksezer(itemCount int, before, after []string) reassignment {
	ring := newBuraksezer(before, itemCount)
	changeRing := func(from, to []string) {
		if len(to) > len(from) {
			ring.Add(member(to[len(from)]))
		} else {
			ring.Remove(from[len(to)])
		}
	}
	getOwner := func(item int) string { return ring.GetPartitionOwner(item).String() }
	r := reassignment{ownersBefore: listOwners(itemCount, getOwner)}
	changeRing(before, after)
	r.ownersAfter = listOwners(itemCount, getOwner)
	r.takeTimeSample = func() float64 {
		var elapsed time.Duration
		var callCount float64
		for ; elapsed < sampleDuration/2; callCount++ {
			changeRing(after, before)
			start := time.Now()
			changeRing(before, after)
			elapsed += time.Since(start)
		}
		return elapsed.Seconds() * 1e6 / callCount
	}
	return r
}

const replicatedAssignName = "Assign of as many items as copies"

var replicatedReassignWorkload = &workload{
	title: "Reassign 3 replicas in 3 zones", unit: "ms",
	columns: []column{{size: 1000, label: "100,000 items, 1,000 nodes"}, {size: 10_000, label: "1,000,000 items, 10,000 nodes"}},
	implementations: []implementation{
		newReplicatedReassignRow("First call", func(nodes []hashring.Node) (before, after []hashring.Node) { return nil, nodes }),
		newReplicatedReassignRow("Join", func(nodes []hashring.Node) (before, after []hashring.Node) { return nodes[1:], nodes }),
		newReplicatedReassignRow("Leave", func(nodes []hashring.Node) (before, after []hashring.Node) { return nodes, nodes[1:] }),
		{name: replicatedAssignName, newSampler: func(nodeCount int) sampler {
			ring, itemIDs := newRing(makeNodes(nodeCount, withThreeZones)), makeItemIDs(300*nodeCount)
			return newCallSampler(time.Millisecond, func() any { return must(hashring.Assign(ring, itemIDs, loadFactor)) })
		}},
	},
	ratios: []ratio{
		newCostRatio("First call", replicatedAssignName),
		newCostRatio("Join", replicatedAssignName),
		newCostRatio("Leave", replicatedAssignName),
	},
}

// newReplicatedReassignRow samples the milliseconds to reassign 100 items for each node.
func newReplicatedReassignRow(name string, change func(nodes []hashring.Node) (before, after []hashring.Node)) implementation {
	return implementation{name: name, newSampler: func(nodeCount int) sampler {
		items := makeItems(100 * nodeCount)
		before, after := change(makeNodes(nodeCount, withThreeZones))
		var previous map[string][]string
		if before != nil {
			previous = must(hashring.ReassignItems(newRendezvous(before), items, 3, nil))
		}
		picker := newRendezvous(after)
		return newCallSampler(time.Millisecond, func() any { return must(hashring.ReassignItems(picker, items, 3, previous)) })
	}}
}
