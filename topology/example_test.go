package topology_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

// must stands in for error handling.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Node d replaces node a. A real planner stores each State with a compare-and-swap before it runs the tasks.
func Example() {
	state := must(topology.NewState(must(hashring.NewRing(hashring.NodesOf("a", "b", "c"))), 3))
	state = must(state.BeginChange(must(hashring.NewRing(hashring.NodesOf("b", "c", "d"))), 3))
	for state.Phase() != topology.PhaseStable {
		fmt.Println("epoch", state.Epoch(), state.Phase())
		for _, task := range state.ListTasks() {
			if task.Kind == topology.TaskCopy {
				fmt.Printf("  copy %.0f%% of the keys from %s to %s\n", 100*task.Fraction, task.SourceID, task.NodeID)
			} else {
				fmt.Println(" ", task.Kind, task.NodeID)
			}
		}
		state = must(state.AdvancePhase())
	}
	// Output:
	// epoch 2 copying
	//   copy 100% of the keys from a to d
	// epoch 3 switching
	//   fence a
	//   fence b
	//   fence c
	// epoch 4 cleanup
}

// Node c has lost its disk. A change to the same ring refills it.
func ExampleState_MarkLost() {
	state := must(topology.NewState(must(hashring.NewRing(hashring.NodesOf("a", "b", "c"))), 3))
	state = must(state.MarkLost("c"))

	_, err := state.MarkLost("b")
	fmt.Println("losing b too is data loss:", errors.Is(err, topology.ErrDataLoss))

	state = must(state.BeginChange(state.CloneRing(), state.ReplicaCount()))
	for _, task := range state.ListTasks() {
		fmt.Println(task.Kind, "from", task.SourceID, "to", task.NodeID)
	}
	// Output:
	// losing b too is data loss: true
	// copy from a to c
	// copy from b to c
}

func ExampleState_WriteItems() {
	state := must(topology.NewState(must(hashring.NewRing(hashring.NodesOf("a", "b", "c"))), 3))
	type item struct{ key, value string }
	var downIDs sync.Map
	getKey := func(i item) string { return i.key }
	write := func(_ context.Context, nodeID string, _ uint64, _ []item) error { // an RPC that carries the epoch
		if _, isDown := downIDs.Load(nodeID); isDown {
			return errors.New("connection refused")
		}
		return nil
	}

	for _, nodeID := range []string{"a", "b"} {
		downIDs.Store(nodeID, true)
		fmt.Println(state.WriteItems(context.Background(), []item{{"color", "blue"}}, getKey, write))
	}
	// Output:
	// <nil>
	// topology: no quorum for key "color"; node "a": connection refused; node "b": connection refused
}

// Node c missed the last write. Any two of the three nodes include one that has it.
func ExampleState_ReadKeys() {
	state := must(topology.NewState(must(hashring.NewRing(hashring.NodesOf("a", "b", "c"))), 3))
	type record struct {
		value   string
		version int
	}
	disks := map[string]map[string]record{"a": {"color": {"blue", 2}}, "b": {"color": {"blue", 2}}, "c": {"color": {"red", 1}}}
	read := func(_ context.Context, nodeID string, _ uint64, keys []string) (records []record, _ error) {
		for _, key := range keys {
			records = append(records, disks[nodeID][key])
		}
		return records, nil
	}
	selectNewer := func(a, b record) record {
		if a.version > b.version {
			return a
		}
		return b
	}

	fmt.Printf("%+v\n", must(state.ReadKeys(context.Background(), []string{"color", "missing"}, read, selectNewer)))
	// Output: [{value:blue version:2} {value: version:0}]
}

func ExampleFence_RunInEpoch() {
	fence := topology.NewFence(7) // the stored epoch when the node starts
	for _, epoch := range []uint64{7, 8, 7} {
		fmt.Println(fence.RunInEpoch(context.Background(), epoch, func(context.Context) error {
			return nil // read or write the node's records here
		}))
	}
	// Output:
	// <nil>
	// <nil>
	// topology: stale epoch: epoch 7 is below the node's epoch 8
}

func ExampleParseState() {
	state := must(topology.NewState(must(hashring.NewRing(hashring.NodesOf("a", "b", "c"))), 3))
	data := must(must(state.MarkLost("c")).MarshalJSON())

	loaded := must(topology.ParseState(data))
	fmt.Println(loaded.Epoch(), loaded.Phase(), loaded.ListLostNodes())
	// Output: 2 stable [c]
}
