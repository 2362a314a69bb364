package apitest_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestBalanceDependsOnItsArgumentsAlone(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	hashed := fixture.NewRing(t, fixture.MakeZonedNodes(4, 4, 3, 3))
	for _, from := range []*hashring.Ring{hashed, fixture.Must(hashring.Balance(hashed, hashed.Nodes(), 3))} {
		nodes := fixture.MakeZonedNodes(5, 3, 3, 4)[1:]
		fingerprint, expected := from.Fingerprint(), fixture.Must(hashring.Balance(from, nodes, 3)).Nodes()
		for range 5 {
			rng.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
			if member, found := from.Node(nodes[0].ID); found {
				nodes[0].Tokens = slices.Clone(member.Tokens)
				slices.Reverse(nodes[0].Tokens)
			}
			input := append(slices.Clone(nodes), Node{ID: nodes[0].ID, Zone: nodes[0].Zone}) // a duplicate
			encodedInput := fixture.Must(json.Marshal(input))
			assert.Equal(t, expected, fixture.Must(hashring.Balance(from, input, 3)).Nodes())
			assert.JSONEq(t, string(encodedInput), string(fixture.Must(json.Marshal(input))))
		}
		assert.Equal(t, fingerprint, from.Fingerprint())
	}
}

func TestBalanceKeepsOptionsValuesAndSuspensions(t *testing.T) {
	opts := []hashring.Option{hashring.WithHash(fixture.HashFNV), hashring.WithVNodes(40)}
	from, nodes := fixture.NewRing(t, fixture.MakeNodes(5), opts...), fixture.MakeNodes(6)[1:]
	nodes[0].Value = "client"
	allActive := fixture.Must(hashring.Balance(from, nodes, 2))
	from.Suspend("node-0", "node-1")
	next := fixture.Must(hashring.Balance(from, nodes, 2))
	assert.Equal(t, []string{"node-1"}, next.Suspended())
	assert.Equal(t, allActive.Nodes(), next.Nodes())
	assert.Equal(t, "client", next.Nodes()[0].Value)
	assert.Equal(t, fixture.NewRing(t, next.Nodes(), opts...).Fingerprint(), next.Fingerprint())

	empty := fixture.Must(hashring.Balance(from, nil, 2))
	assert.Equal(t, fixture.NewRing(t, nil, opts...).Fingerprint(), empty.Fingerprint())
}

func TestBalanceIsWeightedIfItsNodesAre(t *testing.T) {
	weighted := fixture.Must(hashring.Balance(fixture.NewRing(t, fixture.MakeNodes(2)), fixture.MakeWeightedNodes(1, 2), 1))
	require.ErrorIs(t, weighted.Add(Node{ID: "c"}), hashring.ErrInvalid)
	assert.NoError(t, fixture.Must(hashring.Balance(weighted, fixture.MakeNodes(2), 1)).Add(Node{ID: "c"}))
}

func TestRenamedNodesKeepTheirRanges(t *testing.T) {
	for _, zoneCount := range []int{0, 3, 5} {
		from := newBalanceHistory(t, 1, 150, 3, zoneCount, 1).addNodes(10).buildRing().balanceUnchecked().ring
		oldNodes := from.Nodes()
		for name, rename := range map[string]func(nodes []Node){
			"in reverse order": func(nodes []Node) {
				for i := range nodes {
					nodes[i].ID = string(rune('z' - i))
				}
			},
			"swapped":     func(nodes []Node) { nodes[0].ID, nodes[7].ID = nodes[7].ID, nodes[0].ID },
			"in a series": func(nodes []Node) { nodes[2].ID, nodes[3].ID = nodes[3].ID, "new" },
			"with the old ID reused by a node without tokens": func(nodes []Node) {
				nodes[2].ID, nodes[3].ID, nodes[3].Tokens = "new", nodes[2].ID, nil
			},
		} {
			nodes := from.Nodes()
			rename(nodes)
			slices.Reverse(nodes[0].Tokens)
			next := fixture.Must(hashring.Balance(from, nodes, 3))
			for i, n := range nodes {
				for _, replicas := range []int{1, 3} {
					require.Equal(t, fixture.Must(from.Ranges(oldNodes[i].ID, replicas)), fixture.Must(next.Ranges(n.ID, replicas)), name)
				}
			}
		}
	}
}

// The smaller ID wins a tie, so a rename alone would give the tied arc to the other node.
func TestRenamedNodeKeepsATiedArc(t *testing.T) {
	from := fixture.NewRing(t, []Node{fixture.MakeTokenNode("a", 1<<63), fixture.MakeTokenNode("b", 1<<63, 0)})
	nodes := from.Nodes()
	nodes[0].ID = "c"
	next := fixture.Must(hashring.Balance(from, nodes, 1))
	assert.Equal(t, fixture.Must(from.Ranges("a", 1)), fixture.Must(next.Ranges("c", 1)))
}

func TestNodeCopiedUnderANewIDJoins(t *testing.T) {
	from := fixture.Must(hashring.Balance(new(hashring.Ring), fixture.MakeNodes(5), 2))
	copied := from.Nodes()[3]
	copied.ID = "a-copy"
	expected := fixture.Must(hashring.Balance(from, append(from.Nodes(), Node{ID: copied.ID}), 2))
	assert.Equal(t, expected.Nodes(), fixture.Must(hashring.Balance(from, append(from.Nodes(), copied), 2)).Nodes())
}

func TestBalanceAcceptsStoredZoneSpellingsAndTokens(t *testing.T) {
	from := fixture.NewRing(t, []Node{{ID: "a", Zone: "east", Tokens: []uint64{1 << 62}}, {ID: "b", Zone: "East ", Tokens: []uint64{1 << 63}}})
	require.NoError(t, fixture.GetError(hashring.Balance(from, append(from.Nodes(), Node{ID: "c", Zone: "east"}), 2)))

	// 32-bit tokens load only with a fingerprint.
	require.NoError(t, json.Unmarshal([]byte(`{"fingerprint": "eb72dcb8069071b9", "nodes": [
		{"id": "a", "tokens": [1000000000]}, {"id": "b", "tokens": [2000000000]}, {"id": "c", "tokens": [3000000000]}]}`), from))
	next := fixture.Must(hashring.Balance(from, from.Nodes(), 1))
	assert.InEpsilon(t, 1.0/3, fixture.Must(next.Shares(1))["a"], 0.01)
}

func TestBadBalanceIsRefused(t *testing.T) {
	hashed := fixture.NewRing(t, fixture.MakeNodes(3))
	a, b := fixture.MakeTokenNode("a", 1<<61, 1<<63), fixture.MakeTokenNode("b", 1<<62)
	stored := fixture.NewRing(t, []Node{a, b})
	const foreignTokens = "load the stored ring first and pass it as from, or clear Tokens"
	for _, c := range []struct {
		substring string
		from      *hashring.Ring
		nodes     []Node
		replicas  int
	}{
		{"is nil", nil, fixture.MakeNodes(1), 1},
		{"ketama layout", fixture.NewRing(t, nil, hashring.WithLayout(hashring.Ketama)), fixture.MakeNodes(1), 1},
		{"replicas", hashed, nil, 0},
		{"given twice", hashed, []Node{{ID: "a", Weight: 1}, {ID: "a", Weight: 2}}, 1},
		{"given twice", stored, []Node{a, {ID: "a", Tokens: b.Tokens}}, 1},
		{"no weight", hashed, []Node{{ID: "a", Weight: 1}, {ID: "b"}}, 1},
		{"scale all", stored, []Node{{ID: "a", Weight: 0.01, Tokens: a.Tokens}}, 1},
		{"past 33554432", stored, []Node{{ID: "a", Weight: 1e9, Tokens: a.Tokens}}, 1},
		{`"east" and "East "`, hashed, []Node{{ID: "a", Zone: "east"}, {ID: "b", Zone: "East "}}, 1},
		{foreignTokens, new(hashring.Ring), []Node{a, b, {ID: "c"}}, 1},
		{foreignTokens, fixture.NewRing(t, hashring.NodesOf("a", "b")), []Node{a, b}, 1},
		{foreignTokens, stored, []Node{a, b, fixture.MakeTokenNode("c", 7)}, 1},
		{foreignTokens, stored, []Node{fixture.MakeTokenNode("a", a.Tokens[0]), b}, 1},
		{foreignTokens, stored, []Node{fixture.MakeTokenNode("a", a.Tokens[0], a.Tokens[1]+1), b}, 1},
	} {
		fixture.RequireInvalid(t, c.substring, func() error { return fixture.GetError(hashring.Balance(c.from, c.nodes, c.replicas)) })
	}
}
