package apitest_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// A valueGenerator returns a random size or weight.
type valueGenerator func(*rand.Rand) float64

func generateZero(*rand.Rand) float64 { return 0 }

func generateUniformSize(random *rand.Rand) float64 { return 1 + 9*random.Float64() }

func generateLogNormalSize(random *rand.Rand) float64 { return math.Exp(1.5 * random.NormFloat64()) }

// generateParetoSize gives 80% of the total to 20% of the items, as among real tenants.
func generateParetoSize(random *rand.Rand) float64 { return math.Pow(1-random.Float64(), -1/1.16) }

func generateExtremeSize(random *rand.Rand) float64 { return math.Pow(10, 280*random.Float64()-140) }

func generateExtremeWeight(random *rand.Rand) float64 { return math.Pow(10, 20*random.Float64()-5.5) }

func newChoiceGenerator(values ...float64) valueGenerator {
	return func(random *rand.Rand) float64 { return fixture.ChooseOne(random, values...) }
}

func makeItems(count int, random *rand.Rand, generateSize valueGenerator) []hashring.Item {
	items := make([]hashring.Item, count)
	for i, id := range fixture.MakeNames("item-", count) {
		items[i] = hashring.Item{ID: id, Size: generateSize(random)}
	}
	return items
}

// A reassignHistory is a controller's state, with random changes to it.
type reassignHistory struct {
	reassignCall
	random                       *rand.Rand
	suspended                    []Node
	zones                        []string // a zone may repeat, to get more of the nodes
	generateWeight, generateSize valueGenerator
	nextID                       int
}

func (h *reassignHistory) addNode() Node {
	h.nextID++
	node := Node{ID: fmt.Sprint("node-", h.nextID), Weight: h.generateWeight(h.random), Zone: fixture.ChooseOne(h.random, h.zones...)}
	h.nodes = append(h.nodes, node)
	return node
}

func (h *reassignHistory) removeNode() Node {
	index := h.random.IntN(len(h.nodes))
	node := h.nodes[index]
	h.nodes = slices.Delete(h.nodes, index, index+1)
	return node
}

// corruptPrevious replaces some lists with arbitrary ones, which may be skewed toward a few nodes.
func (h *reassignHistory) corruptPrevious() {
	h.previous["unknown-item"] = []string{h.nodes[0].ID}
	probability, nodeCount := h.random.Float64()*1.5, 1+h.random.IntN(len(h.nodes))
	for _, item := range h.items {
		if h.random.Float64() < probability {
			h.previous[item.ID] = nil
			for range h.random.IntN(2*h.replicas + 2) {
				id := fixture.ChooseOne(h.random, h.nodes[:nodeCount]...).ID
				h.previous[item.ID] = append(h.previous[item.ID], fixture.ChooseOne(h.random, id, id, id, id, "unknown-node"))
			}
		}
	}
}

// applyChange makes the kind of change that operation selects.
func (h *reassignHistory) applyChange(operation byte) {
	switch operation % 12 {
	case 0, 1:
		h.addNode()
	case 2:
		if len(h.nodes) > 1 {
			h.removeNode()
		}
	case 3:
		if len(h.nodes) > 1 {
			h.suspended = append(h.suspended, h.removeNode())
		}
	case 4:
		h.nodes, h.suspended = append(h.nodes, h.suspended...), nil
	case 5:
		h.nodes[h.random.IntN(len(h.nodes))].Weight = h.generateWeight(h.random)
	case 6:
		h.nodes[h.random.IntN(len(h.nodes))].Zone = fixture.ChooseOne(h.random, h.zones...)
	case 7:
		for range 1 + h.random.IntN(6) {
			h.nextID++
			h.items = append(h.items, hashring.Item{ID: fmt.Sprint("added-", h.nextID), Size: h.generateSize(h.random)})
		}
	case 8:
		h.items = slices.DeleteFunc(h.items, func(hashring.Item) bool { return h.random.IntN(4) == 0 })
	case 9:
		for i := range h.items {
			if h.random.IntN(4) == 0 {
				h.items[i].Size = h.generateSize(h.random)
			}
		}
	case 10:
		h.replicas = 1 + h.random.IntN(6)
	case 11:
		h.corruptPrevious()
	}
}

// runReassignHistory compares each call of a small random history with the model.
func runReassignHistory(t *testing.T, seed uint64, operations []byte) {
	random := rand.New(rand.NewPCG(seed, 22))
	h := &reassignHistory{
		random: random,
		zones: fixture.ChooseOne(random, []string{""}, []string{"a", "b"}, []string{"a", "b", "c"},
			[]string{"a", "a", "a", "a", "b", "c"}, fixture.MakeNames("zone-", 7)),
		generateWeight: fixture.ChooseOne(random, generateZero, generateZero, newChoiceGenerator(1, 2, 3),
			newChoiceGenerator(1, 1, 50), generateUniformSize, generateExtremeWeight),
		generateSize: fixture.ChooseOne(random, generateZero, generateZero, generateZero, newChoiceGenerator(0, 0.1),
			newChoiceGenerator(0, 1, 2, 10, 11), generateUniformSize, generateParetoSize, generateExtremeSize),
	}
	h.replicas, h.items = 1+random.IntN(5), makeItems(random.IntN(30), random, h.generateSize)
	for range 1 + random.IntN(12) {
		h.addNode()
	}
	for step := 0; ; step++ {
		picker := fixture.RendezvousAlgorithm.Build(t, slices.Concat(h.suspended, h.nodes))
		for _, node := range h.suspended {
			picker.Suspend(node.ID)
		}
		result := h.runOn(t, picker)
		h.requireOptimal(t, result)
		second := h.requireConverges(t, result)
		h.previous = result
		if random.IntN(3) > 0 {
			h.requireOptimal(t, second)
			h.previous = second
		}
		if step == len(operations) {
			return
		}
		h.applyChange(operations[step])
		if operations[step] >= 192 { // several changes between two calls
			h.applyChange(byte(random.Uint32()))
			h.applyChange(byte(random.Uint32()))
		}
	}
}

func TestReassignItemsMatchesModelOverHistories(t *testing.T) {
	for seed := range uint64(fixture.ScaleCount(90)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			operations := make([]byte, 10)
			_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(operations)
			runReassignHistory(t, seed, operations)
		})
	}
}

// In a ring layout a node shares items with its neighbors only, so optimal paths are long.
func TestReassignItemsMatchesModelAfterARingLayout(t *testing.T) {
	for seed := range uint64(fixture.ScaleCount(30)) {
		random := rand.New(rand.NewPCG(seed, 23))
		call := reassignCall{nodes: fixture.MakeNodes(15 + random.IntN(15)), replicas: 1 + random.IntN(3), previous: itemAssignment{}}
		call.items = makeItems(30+random.IntN(50), random, generateZero)
		listLength, reversedCount := call.replicas+random.IntN(2), random.IntN(len(call.nodes))
		for i, item := range call.items {
			for offset := range listLength {
				call.previous[item.ID] = append(call.previous[item.ID], call.nodes[(i+offset)%len(call.nodes)].ID)
			}
			if i%len(call.nodes) < reversedCount {
				slices.Reverse(call.previous[item.ID])
			}
		}
		call.nodes = call.nodes[random.IntN(3):]
		call.requireOptimal(t, call.run(t))
	}
}

func TestReassignItemsMatchesModelWithManyReplicas(t *testing.T) {
	forEachSizeMode(t, func(t *testing.T, generateSize valueGenerator) {
		h := &reassignHistory{
			reassignCall: makeReassignCall(nil, 15, 14, generateSize), random: rand.New(rand.NewPCG(5, 6)),
			zones: []string{"a", "a", "b", "b", "c"}, generateWeight: newChoiceGenerator(1, 2, 3),
		}
		for range 22 {
			h.addNode()
		}
		for _, changeState := range []func(){func() { h.addNode() }, func() { h.removeNode() }, h.corruptPrevious} {
			h.previous = h.run(t)
			changeState()
			h.requireOptimal(t, h.run(t))
		}
	})
}

func FuzzReassignItems(f *testing.F) {
	f.Add(uint64(1), []byte{0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})
	f.Add(uint64(2), []byte{11, 200, 11, 255})
	f.Fuzz(func(t *testing.T, seed uint64, operations []byte) {
		runReassignHistory(t, seed, operations[:min(len(operations), 12)])
	})
}

// runJoinsAndLeaves makes single joins and leaves at 50 or more copies a node. It calls
// observe with each node that joined or left, and the result before h.previous.
func runJoinsAndLeaves(t *testing.T, h *reassignHistory, nodeCount int, observe func(nodeID string, before itemAssignment)) {
	for range nodeCount {
		h.addNode()
	}
	const maxExtraNodes = 3
	h.items = makeItems(50*(nodeCount+maxExtraNodes)/h.replicas+1, h.random, h.generateSize)
	h.previous = h.run(t)
	for range 12 {
		var node Node
		if extraNodes := len(h.nodes) - nodeCount; extraNodes == -maxExtraNodes || extraNodes < maxExtraNodes && h.random.IntN(2) == 0 {
			node = h.addNode()
		} else {
			node = h.removeNode()
		}
		before := h.previous
		h.previous = h.run(t)
		observe(node.ID, before)
	}
}

// forEachClusterShape runs test with an empty history for several sizes, zones and replica counts.
func forEachClusterShape(t *testing.T, test func(t *testing.T, h *reassignHistory, nodeCount int)) {
	for _, nodeCount := range []int{10, 30} {
		for _, zones := range [][]string{{""}, {"a", "b", "c"}} {
			for replicas := 1; replicas <= 3; replicas++ {
				t.Run(fmt.Sprintf("%d nodes, %d zones, %d replicas", nodeCount, len(zones), replicas), func(t *testing.T) {
					h := &reassignHistory{random: rand.New(rand.NewPCG(uint64(nodeCount), uint64(replicas))), zones: zones, generateWeight: generateZero}
					h.replicas = replicas
					test(t, h, nodeCount)
				})
			}
		}
	}
}

func TestReassignItemsChangesNoMorePrimariesThanCopies(t *testing.T) {
	forEachClusterShape(t, func(t *testing.T, h *reassignHistory, nodeCount int) {
		h.generateSize = generateZero
		var movedCopies, changedPrimaries int
		runJoinsAndLeaves(t, h, nodeCount, func(_ string, before itemAssignment) {
			after := h.previous
			h.previous = h.run(t)
			moved, firstChanges := countReassignChanges(before, after)
			_, secondChanges := countReassignChanges(after, h.previous)
			movedCopies += moved
			changedPrimaries += firstChanges + secondChanges
		})
		require.LessOrEqual(t, changedPrimaries, movedCopies)
	})
}

func TestReassignItemsMovesLittleMoreThanTheChangedNodesTotals(t *testing.T) {
	generators := map[string]valueGenerator{"uniform": generateUniformSize, "Pareto": generateParetoSize}
	for name, generateSize := range generators {
		t.Run(name, func(t *testing.T) {
			forEachClusterShape(t, func(t *testing.T, h *reassignHistory, nodeCount int) {
				h.generateSize = generateSize
				var movedSize, nodeTotals float64
				runJoinsAndLeaves(t, h, nodeCount, func(nodeID string, before itemAssignment) {
					after := h.previous
					for _, item := range h.items {
						movedSize += item.Size * float64(len(fixture.SubtractIDs(after[item.ID], before[item.ID])))
						if slices.Contains(before[item.ID], nodeID) || slices.Contains(after[item.ID], nodeID) {
							nodeTotals += item.Size
						}
					}
				})
				require.LessOrEqual(t, movedSize, 1.5*nodeTotals)
			})
		})
	}
}
