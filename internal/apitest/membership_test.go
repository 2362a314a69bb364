package apitest_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

func TestEmptyPickerHasDefinedResults(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		emptied := algorithm.Build(t, fixture.MakeNodes(1))
		emptied.Remove("node-0")
		zero := map[string]Picker{"ring": new(hashring.Ring), "rendezvous": new(hashring.Rendezvous)}[algorithm.Name]
		for _, p := range []Picker{fixture.ClonePicker(zero), zero, emptied, algorithm.Build(t, nil)} {
			_, err := p.Pick("key")
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			_, err = p.PickBytes(nil)
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			_, err = p.Replicas("key", 1)
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			require.ErrorIs(t, err, hashring.ErrTooFewNodes)
			_, err = hashring.Assign(p, fixture.MakeKeys(1), 1)
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			b := fixture.Must(hashring.NewBounded(p, 1))
			_, err = b.Acquire("key")
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			_, err = b.AcquireFunc("key", func(*Node) bool { return true })
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			require.ErrorIs(t, p.SetWeight("a", 1), hashring.ErrInvalid)
			require.NoError(t, p.Add())
			p.Remove("a")
			assert.Empty(t, b.Loads())
			assert.Empty(t, fixture.CollectIDs(p.Walk("key")))
			assert.Empty(t, p.Nodes())
			assert.Zero(t, p.Len())
			assert.Equal(t, algorithm.Build(t, nil).Fingerprint(), p.Fingerprint())

			require.NoError(t, p.Add(fixture.MakeNodes(3)...))
			assert.Equal(t, fixture.CollectOrders(algorithm.Build(t, fixture.MakeNodes(3))), fixture.CollectOrders(p),
				"a zero picker must have the default options")
			assert.Equal(t, fixture.PickID(p, "key"), fixture.Must(b.Acquire("key")).Node().ID)
		}
	})
}

func TestCollisionsDoNotDependOnOrderOrHistory(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		build := func(ids ...string) Picker {
			return algorithm.Build(t, hashring.NodesOf(ids...), hashring.WithHash(fixture.HashMod16))
		}
		expected := fixture.CollectOrders(build("a", "b", "c"))
		for _, o := range []string{"acb", "bac", "bca", "cab", "cba"} {
			assert.Equal(t, expected, fixture.CollectOrders(build(o[:1], o[1:2], o[2:])), o)
		}
		p := build("a", "b")
		require.NoError(t, p.Add(Node{ID: "c"}))
		assert.Equal(t, expected, fixture.CollectOrders(p))
		p.Remove("c", "c")
		assert.Equal(t, fixture.CollectOrders(build("a", "b")), fixture.CollectOrders(p))
	})
}

func TestAddReplacesValueWithoutMovingKeys(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(5))
		expected, fingerprint, id := fixture.CollectOrders(p), p.Fingerprint(), fixture.PickID(p, "key")
		require.NoError(t, p.Add(Node{ID: id, Value: []string{"not comparable"}}))
		assert.Equal(t, expected, fixture.CollectOrders(p))
		assert.Equal(t, fingerprint, p.Fingerprint())
		assert.Equal(t, []string{"not comparable"}, fixture.Must(p.Pick("key")).Value)
	})
}

func TestMutatingNodesDoesNotAffectPlacement(t *testing.T) {
	makeNodes := func() []Node {
		return []Node{{ID: "a", Tokens: []uint64{1 << 62}}, {ID: "b", Tokens: []uint64{1 << 63}}, {ID: "c"}}
	}
	nodes := makeNodes()
	r := fixture.NewRing(t, nodes)
	overwriteNode := func(n *Node) {
		clear(n.Tokens)
		n.ID, n.Weight, n.Zone = "overwritten", 9, "overwritten"
	}
	copies := r.Nodes()
	for i, n := range fixture.Must(r.Replicas("key", 3)) {
		overwriteNode(n)
		overwriteNode(&nodes[i])
		overwriteNode(&copies[i])
	}
	fresh := fixture.NewRing(t, makeNodes())
	assert.Equal(t, makeNodes(), r.Nodes())
	assert.Equal(t, fresh.Fingerprint(), r.Fingerprint())
	require.NoError(t, r.Add(Node{ID: "d"}))
	r.Remove("d")
	assert.Equal(t, fixture.CollectOrders(fresh), fixture.CollectOrders(r))
}

func TestNodesRoundTripThroughJSON(t *testing.T) {
	nodes := []Node{{ID: "a", Weight: 1.5, Zone: "z", Tokens: []uint64{1<<64 - 1}, Value: "private"}, {ID: "b"}}
	text := fixture.Must(json.Marshal(nodes))
	assert.JSONEq(t, `[{"id":"a","weight":1.5,"zone":"z","tokens":[18446744073709551615]},{"id":"b"}]`, string(text))
	var decoded []Node
	require.NoError(t, json.Unmarshal(text, &decoded))
	nodes[0].Value = nil
	assert.Equal(t, nodes, decoded)
}

func TestEncodersOmitValue(t *testing.T) {
	for _, marshal := range []func(any) ([]byte, error){json.Marshal, xml.Marshal} {
		text := string(fixture.Must(marshal(Node{ID: "shard", Value: "secret"})))
		assert.Contains(t, text, "shard")
		assert.NotContains(t, text, "secret")
	}
}

func TestWeightIsRequiredOnlyOnWeightedPicker(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, hashring.NodesOf("a", "b"))
		require.NoError(t, p.SetWeight("a", 1))
		require.NoError(t, p.Add(Node{ID: "c"}), "SetWeight must not make weights required")
		require.NoError(t, p.Add(Node{ID: "d", Weight: 0.1}), "an unweighted picker must accept a weight")
		assert.Equal(t, fixture.MakeWeightedNodes(1, 1, 1, 0.1), p.Nodes())

		unweighted := fixture.ClonePicker(p)
		unweighted.Remove("a", "d")
		assert.Equal(t, hashring.NodesOf("b", "c"), unweighted.Nodes())

		require.NoError(t, p.Set(p.Nodes()))
		fixture.RequireInvalid(t, `"e" has no weight`, func() error { return fixture.ClonePicker(p).Add(Node{ID: "e"}) })
		require.NoError(t, p.Add(hashring.NodesOf("a", "b", "c", "d")...), "an Add that replaces every node may omit weights")
		require.NoError(t, p.Add(Node{ID: "e"}))
	})
}

func TestIdenticalNodesAreDeduplicated(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p, c := algorithm.Build(t, hashring.NodesOf("a", "b", "c", "removed")), Node{ID: "c", Value: new(int)}
		require.NoError(t, p.Set([]Node{c, {ID: "a"}, {ID: "b"}, c}))
		require.NoError(t, p.Add(c, c))
		assert.Equal(t, []Node{{ID: "a"}, {ID: "b"}, c}, p.Nodes())
		require.NoError(t, p.Set([]Node{c, c, {ID: "a"}}), "the list has the length of the membership, but fewer IDs")
		assert.Equal(t, 2, p.Len())
	})
}

func TestTokensAreNotDroppedSilently(t *testing.T) {
	nodes := []Node{fixture.MakeTokenNode("a", 1<<62), fixture.MakeTokenNode("b", 1<<63), {ID: "c"}}
	r := fixture.NewRing(t, nodes)
	fixture.RequireInvalid(t, `"a" has no Tokens`, func() error { return r.Set(hashring.NodesOf("a", "b", "c")) })
	fixture.RequireInvalid(t, "carry the tokens over, or Remove it first", func() error { return r.Add(Node{ID: "b"}) })
	assert.Equal(t, nodes, r.Nodes())
	r.Remove("b")
	require.NoError(t, r.Add(Node{ID: "b"}))
}

// A new snapshot has new *Node pointers, so an identical pointer shows that Set built
// none.
func TestSetWithSameNodesKeepsSnapshot(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		nodes := fixture.MakeZonedNodes(1500, 1500)
		nodes[5].Value = new(int)
		p := algorithm.Build(t, nodes)
		before := fixture.Must(p.Pick("key"))
		slices.Reverse(nodes)
		assert.Less(t, fixture.MeasureAllocatedBytes(func() { require.NoError(t, p.Set(nodes)) }), uint64(len(nodes)))
		require.NoError(t, p.Set(append(nodes, nodes[7])))
		assert.Same(t, before, fixture.Must(p.Pick("key")))

		nodes[0].Value = "new"
		require.NoError(t, p.Set(nodes))
		n, _ := p.Node(nodes[0].ID)
		assert.Equal(t, "new", n.Value)
	})
}

func TestConcurrentLookupsSeeOneSnapshot(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		sets := [][]Node{hashring.NodesOf("a", "b", "c"), hashring.NodesOf("d", "e", "f", "g", "h")}
		x, y := algorithm.Build(t, sets[0]), algorithm.Build(t, sets[1])
		p := fixture.ClonePicker(x)
		b := fixture.Must(hashring.NewBounded(p, 1, hashring.WithSlack(0)))
		items := fixture.MakeKeys(8)
		assignments := []map[string]string{fixture.AssignIDs(x, items, 1), fixture.AssignIDs(y, items, 1)}
		groups := [][]reference.Batch{
			reference.ConvertBatches(fixture.Must(x.Group(items, 2))), reference.ConvertBatches(fixture.Must(y.Group(items, 2))),
		}
		fixture.RunConcurrently(6, func(worker int) {
			for i, key := range fixture.MakeKeys(1000) {
				runtime.Gosched()
				if worker < 2 {
					_ = p.Set(sets[(i+worker)%2]) // cannot fail: x and y have these nodes
					continue
				}
				assert.Contains(t, []string{fixture.PickID(x, key), fixture.PickID(y, key)}, fixture.PickID(p, key))
				assert.Contains(t, [][]string{fixture.GetReplicaIDs(x, key, 3), fixture.GetReplicaIDs(y, key, 3)},
					fixture.GetReplicaIDs(p, key, 3))
				orderX, orderY := fixture.CollectIDs(x.Walk(key)), fixture.CollectIDs(y.Walk(key))
				assert.Contains(t, [][]string{orderX, orderY}, fixture.CollectIDs(p.Walk(key)))
				assert.Contains(t, []uint64{x.Fingerprint(), y.Fingerprint()}, p.Fingerprint())
				assert.Contains(t, groups, reference.ConvertBatches(fixture.Must(p.Group(items, 2))))
				assert.Contains(t, assignments, fixture.AssignIDs(p, items, 1))
				first := fixture.Must(b.Acquire("hot"))
				second := fixture.Must(b.AcquireFunc("hot", func(n *Node) bool { return n.ID != first.Node().ID }))
				loadedIDs := slices.Collect(maps.Keys(b.Loads()))
				assert.True(t, len(fixture.SubtractIDs(orderX, loadedIDs)) == 0 || len(fixture.SubtractIDs(orderY, loadedIDs)) == 0,
					"Loads has the IDs %v, which include neither membership", loadedIDs)
				first.Release()
				second.Release()
			}
		})
		assert.Zero(t, sumLoads(b))
		assert.Len(t, b.Loads(), p.Len())
	})
}

func TestConcurrentWritersLoseNoUpdate(t *testing.T) {
	for _, p := range []Picker{new(hashring.Ring), new(hashring.Rendezvous)} {
		fixture.RunConcurrently(4, func(worker int) {
			for _, id := range fixture.MakeNames(fmt.Sprint(worker, "-"), 25) {
				assert.NoError(t, p.Add(Node{ID: id}))
			}
		})
		assert.Equal(t, 100, p.Len())
	}
}

func TestPanickingHashLeavesPickerUsable(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(2), hashring.WithHash(func(b []byte) uint64 {
			return fixture.HashFNV(b) / uint64(b[0]-'!') // divides by zero for the ID "!"
		}))
		assert.Panics(t, func() { _ = p.Add(Node{ID: "!"}) })
		require.NoError(t, p.Add(Node{ID: "a"}))
		assert.Equal(t, 3, p.Len())
	})
}

func TestValuesOfRemovedNodesAreCollected(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(20))
		value := new([64]byte)
		weakValue := weak.Make(value)
		require.NoError(t, p.Add(Node{ID: "removed", Value: value}))

		// The leases and nodes below come from a snapshot that contains the removed node.
		b := fixture.Must(hashring.NewBounded(p, 1))
		var leases []hashring.Lease
		for range 100 {
			if lease := fixture.Must(b.Acquire("hot")); lease.Node().ID != "removed" {
				leases = append(leases, lease)
			}
		}
		order := slices.DeleteFunc(slices.Collect(p.Walk("key")), func(n *Node) bool { return n.ID == "removed" })
		p.Remove("removed")

		fixture.MeasureLiveHeap()
		assert.Nil(t, weakValue.Value())
		runtime.KeepAlive([]any{p, b, leases, order})
	})
}

func TestMemoryDoesNotGrowWithKeysOrUpdates(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(20))
		b := fixture.Must(hashring.NewBounded(p, 1.25))
		before := fixture.MeasureLiveHeap()
		for i := range 1_000_000 {
			key := fixture.MakeKeyAt(uint64(i))
			fixture.Must(p.Pick(key))
			fixture.Must(b.Acquire(key)).Release()
			if i%2000 == 0 {
				require.NoError(t, p.Set(append(fixture.MakeNodes(19), Node{ID: key})))
			}
		}
		assert.Less(t, fixture.MeasureLiveHeap()-before, int64(32<<10))
		runtime.KeepAlive(b)
	})
}
