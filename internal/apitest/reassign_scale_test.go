package apitest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// A reassignShape is a kind of cluster. Its counts are those at scale 10, and grow with the
// scale: 1,000 gives about 300,000 copies.
type reassignShape struct {
	name                           string
	nodeCount, itemCount, replicas int
	scalesReplicas                 bool // replicas grows in place of itemCount
	getZone                        func(node int) string
	generateWeight                 valueGenerator
}

func getOneOfThreeZones(node int) string { return strconv.Itoa(node % 3) }

// getUnequalZone puts 90% of the nodes in one zone, and the others in three.
func getUnequalZone(node int) string {
	if node%10 != 0 {
		return "large"
	}
	return getOneOfThreeZones(node)
}

var reassignShapes = []reassignShape{
	{name: "one_replica", nodeCount: 10, itemCount: 3000, replicas: 1},
	{name: "three_zones", nodeCount: 10, itemCount: 1000, replicas: 3, getZone: getOneOfThreeZones},
	{name: "unequal_zones", nodeCount: 10, itemCount: 1500, replicas: 2, getZone: getUnequalZone, generateWeight: generateUniformSize},
	{name: "zone_per_node", nodeCount: 10, itemCount: 1000, replicas: 3, getZone: strconv.Itoa, generateWeight: generateLogNormalSize},
	{name: "extreme_weights", nodeCount: 10, itemCount: 600, replicas: 5, getZone: getOneOfThreeZones, generateWeight: generateExtremeWeight},
	{name: "few_copies_per_node", nodeCount: 500, itemCount: 500, replicas: 3, getZone: getOneOfThreeZones},
	{name: "more_nodes_than_items", nodeCount: 1000, itemCount: 30, replicas: 3, getZone: getOneOfThreeZones, generateWeight: generateUniformSize},
	{name: "many_replicas", nodeCount: 3, itemCount: 1500, replicas: 2, scalesReplicas: true, getZone: getOneOfThreeZones, generateWeight: newChoiceGenerator(2, 3)},
}

func (shape reassignShape) makeCall(scale int, generateSize valueGenerator) reassignCall {
	random := rand.New(rand.NewPCG(1, 2))
	call := reassignCall{nodes: fixture.MakeNodes(max(shape.nodeCount*scale/10, 12)), replicas: shape.replicas}
	for i := range call.nodes {
		if shape.getZone != nil {
			call.nodes[i].Zone = shape.getZone(i)
		}
		if shape.generateWeight != nil {
			call.nodes[i].Weight = shape.generateWeight(random)
		}
	}
	if shape.scalesReplicas {
		call.replicas, scale = max(shape.replicas*scale/10, 9), min(scale, 10)
	}
	call.items = makeItems(shape.itemCount*scale/10, random, generateSize)
	return call
}

// startFrom returns a function that sets previous to the result for the nodes that selectNodes returns.
func startFrom(selectNodes func(nodes []Node) []Node) func(testing.TB, *reassignCall) {
	return func(t testing.TB, call *reassignCall) {
		before := *call
		before.nodes = selectNodes(call.nodes)
		call.previous = before.run(t)
	}
}

// startFromLists returns a function that sets previous to consecutive nodes from getFirstNode.
func startFromLists(getFirstNode func(item int) int) func(testing.TB, *reassignCall) {
	return func(_ testing.TB, call *reassignCall) {
		call.previous = itemAssignment{}
		for i, item := range call.items {
			for replica := range call.replicas {
				call.previous[item.ID] = append(call.previous[item.ID], call.nodes[(getFirstNode(i)+replica)%len(call.nodes)].ID)
			}
		}
	}
}

func removeLastNodes(count int, prepare func(testing.TB, *reassignCall)) func(testing.TB, *reassignCall) {
	return func(t testing.TB, call *reassignCall) {
		prepare(t, call)
		call.nodes = call.nodes[:len(call.nodes)-count]
	}
}

// reassignStarts are the ways to set previous.
var reassignStarts = []struct {
	name    string
	prepare func(testing.TB, *reassignCall)
}{
	{"first", func(testing.TB, *reassignCall) {}},
	{"join", startFrom(func(nodes []Node) []Node { return nodes[1:] })},
	{"leave", removeLastNodes(1, startFrom(slices.Clone))},
	{"doubling", startFrom(func(nodes []Node) []Node { return nodes[len(nodes)/2:] })},
	{"all_on_same_nodes", startFromLists(func(int) int { return 0 })},
	// A primary can then move only to a neighbor, so the paths of the solver are long.
	{"round_robin_leave", removeLastNodes(2, startFromLists(func(item int) int { return item }))},
	{"more_replicas", func(t testing.TB, call *reassignCall) {
		call.previous = call.run(t)
		call.replicas++
	}},
	{"fewer_replicas", func(t testing.TB, call *reassignCall) {
		before := *call
		before.replicas += (call.replicas + 2) / 3
		call.previous = before.run(t)
	}},
}

// forEachLargeCall calls visit for every combination of a shape, sizes and a start.
func forEachLargeCall(visit func(name string, makeCall func(t testing.TB, scale int) reassignCall)) {
	sizes := []struct {
		name     string
		generate valueGenerator
	}{{"equal", generateZero}, {"pareto", generateParetoSize}, {"extreme", generateExtremeSize}}
	for _, shape := range reassignShapes {
		for _, size := range sizes {
			for _, start := range reassignStarts {
				visit(shape.name+"/"+size.name+"/"+start.name, func(t testing.TB, scale int) reassignCall {
					call := shape.makeCall(scale, size.generate)
					start.prepare(t, &call)
					return call
				})
			}
		}
	}
}

func TestReassignItemsConvergesOnUnfriendlyInputs(t *testing.T) {
	forEachLargeCall(func(name string, makeCall func(testing.TB, int) reassignCall) {
		t.Run(name, func(t *testing.T) {
			call := makeCall(t, 2)
			result := call.run(t)
			call.requireValid(t, result)
			call.requireConverges(t, result)
		})
	})
}

// BenchmarkReassignItems shows how time and memory grow at 10 times the size.
func BenchmarkReassignItems(b *testing.B) {
	forEachLargeCall(func(name string, makeCall func(testing.TB, int) reassignCall) {
		for _, scale := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/scale=%d", name, scale), func(b *testing.B) {
				call := makeCall(b, scale)
				picker := fixture.RendezvousAlgorithm.Build(b, call.nodes)
				b.ReportAllocs()
				for b.Loop() {
					fixture.Must(hashring.ReassignItems(picker, call.items, call.getCopyCount(), call.previous))
				}
			})
		}
	})
}
