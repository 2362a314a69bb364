package apitest_test

import (
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

type addPointFunc = func(id string, point uint64)

func newCustomRing(t *testing.T, nodes []Node, placePoints func([]Node, addPointFunc)) *hashring.Ring {
	t.Helper()
	return fixture.NewRing(t, nodes, hashring.WithCustomLayout(xxhash.Sum64, placePoints))
}

// placeShiftedTokens is a placement function that gives each node one point per token, at
// token << 32.
func placeShiftedTokens(nodes []Node, add addPointFunc) {
	for _, n := range nodes {
		for _, token := range n.Tokens {
			add(n.ID, token<<32)
		}
	}
}

func TestTextbookRingMatchesPython(t *testing.T) {
	fixture.ForEachVector(t, "python-*", func(t *testing.T, v fixture.Vector) {
		r := fixture.NewRing(t, v.MakeNodes(), fixture.WithTextbookLayout())
		for _, c := range v.Cases {
			require.Equal(t, c.Nodes, fixture.GetReplicaIDs(r, c.Key, len(c.Nodes)), "key %q %s", c.Key, c.Note)
		}
	})
}

func TestCustomPointIsInclusiveAndLastDuplicateWins(t *testing.T) {
	r := newCustomRing(t, []Node{
		fixture.MakeTokenNode("overridden", 2), fixture.MakeTokenNode("b", 1), fixture.MakeTokenNode("a", 2), {ID: "no-points"},
	}, placeShiftedTokens)
	assert.Equal(t, xxhash.Sum64String("key"), r.Hash("key"), "a custom layout must not apply the finalizer")
	assert.Equal(t, []Range{{First: 1<<32 + 1, Last: 2 << 32}}, fixture.Must(r.Ranges("a", 1)))
	assert.Equal(t, []string{"b", "a", "no-points", "overridden"}, fixture.CollectIDs(r.Walk("key")))
}

func TestPlacementFunctionRunsOnlyOnMembershipChange(t *testing.T) {
	var arguments [][]Node
	r := newCustomRing(t, nil, func(nodes []Node, add addPointFunc) {
		arguments = append(arguments, slices.Clone(nodes))
		add(nodes[0].ID, 1<<40)
		clear(nodes)
	})
	require.NoError(t, r.Set(hashring.NodesOf("b", "a")))
	require.NoError(t, r.Set(hashring.NodesOf("b", "a")))
	r.Suspend("b")
	assert.Equal(t, "a", fixture.PickID(r, "key"))
	r.Resume("b")
	require.NoError(t, r.SetWeight("a", 2))
	r.Remove("b")
	r.Remove("a")
	assert.Equal(t, [][]Node{
		hashring.NodesOf("b", "a"), {{ID: "b", Weight: 1}, {ID: "a", Weight: 2}}, {{ID: "a", Weight: 2}},
	}, arguments)
}

func TestRemoveKeepsPointsIfPlacementFunctionFails(t *testing.T) {
	nodes := []Node{
		fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("b", 2), fixture.MakeTokenNode("c", 3), {ID: "y"}, {ID: "x"},
	}
	r := newCustomRing(t, nodes, func(_ []Node, add addPointFunc) { placeShiftedTokens(nodes, add) })
	r.Remove("b")
	assert.Equal(t, newCustomRing(t, r.Nodes(), placeShiftedTokens).Fingerprint(), r.Fingerprint())
	assert.Equal(t, []string{"a", "c", "x", "y"}, fixture.CollectIDs(r.Walk("key")))
	fixture.RequireInvalid(t, `"b", which is not a member`, func() error { return r.Add(Node{ID: "d"}) })

	r.Remove("a", "c")
	assert.Equal(t, []string{"x", "y"}, fixture.CollectIDs(r.Walk("key")))
	r.Remove("x")
	assert.Equal(t, "y", fixture.PickID(r, "key"))
	assert.Equal(t, map[string]float64{"y": 1}, fixture.Must(r.Shares(1)))
}

func TestPanicInPlacementFunctionLeavesRingUnchanged(t *testing.T) {
	r := newCustomRing(t, fixture.MakeNodes(2), func(nodes []Node, add addPointFunc) { add(nodes[1].ID, 1<<40) })
	assert.Panics(t, func() { r.Remove("node-0") })
	assert.Equal(t, fixture.MakeNodes(2), r.Nodes())
	require.NoError(t, r.Add(Node{ID: "new"}))
}

func TestCustomFingerprintCoversGeneratedPoints(t *testing.T) {
	computeFingerprint := func(nodes ...Node) uint64 { return newCustomRing(t, nodes, placeShiftedTokens).Fingerprint() }
	expected := computeFingerprint(fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("b", 2))
	assert.Equal(t, expected, computeFingerprint(fixture.MakeTokenNode("b", 2, 1), fixture.MakeTokenNode("a", 1, 1)),
		"different tokens generate the same points")
	assert.NotEqual(t, expected, computeFingerprint(fixture.MakeTokenNode("a", 2), fixture.MakeTokenNode("b", 1)))
	assert.NotEqual(t, expected, computeFingerprint(fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("b", 3)))
	nodes := []Node{fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("b", 2)}
	assert.NotEqual(t, expected, computeFingerprint(fixture.SetWeights(nodes, func(int) float64 { return 2 })...))
}

func TestDiffComparesTwoCustomLayouts(t *testing.T) {
	nodes := []Node{fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("b", 2)}
	shifted := newCustomRing(t, nodes, func(_ []Node, add addPointFunc) { add("a", 1<<32); add("b", 3<<32) })
	moves := fixture.Must(hashring.Diff(newCustomRing(t, nodes, placeShiftedTokens), shifted, 1))
	require.Len(t, moves, 1)
	assert.Equal(t, Range{First: 2<<32 + 1, Last: 3 << 32}, moves[0].Range)
}

func TestCustomLayoutEnforcesPointLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("adds 33 million points")
	}
	_, err := hashring.NewRing(fixture.MakeNodes(1), hashring.WithCustomLayout(xxhash.Sum64, func(_ []Node, add addPointFunc) {
		for i := range uint64(1<<25 + 1) {
			add("node-0", i<<32)
		}
	}))
	require.ErrorIs(t, err, hashring.ErrInvalid)
	require.ErrorContains(t, err, "past 33554432 points")
}
