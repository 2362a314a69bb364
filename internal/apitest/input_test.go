package apitest_test

import (
	"encoding/binary"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"encoding/xml"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestMisspelledZonesAreRejected(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for _, zones := range [][2]string{{"us-east-1a", "US-East-1a "}, {"a", "A"}, {"\ta", "a\r\n"}, {"zürich", "ZÜRICH\u00a0"}, {"σς", "ΣΣ"}, {" ", "  "}} {
			nodes := []Node{{ID: "a", Zone: zones[0]}, {ID: "b", Zone: "other"}, {ID: "c", Zone: zones[1]}}
			p := algorithm.Build(t, nodes[:2])
			for _, err := range []error{
				fixture.GetError(algorithm.New(nodes)), p.Set(nodes), p.Add(nodes[2]),
				fixture.GetError(hashring.Balance(new(hashring.Ring), nodes, 2)),
			} {
				require.ErrorIs(t, err, hashring.ErrInvalid)
				require.ErrorContains(t, err, fmt.Sprintf("%q and %q", zones[0], zones[1]))
				require.ErrorContains(t, err, "use one spelling, or give one of them a distinct name")
			}
			assert.Equal(t, nodes[:2], p.Nodes())
			require.NoError(t, p.Add(Node{ID: "a", Zone: zones[1]}), "the old spelling leaves in the same call")
		}
		algorithm.Build(t, []Node{{ID: "a", Zone: "\xfe"}, {ID: "b", Zone: "\xff"}, {ID: "c", Zone: "a b"}, {ID: "d", Zone: "ab"}})
	})
}

func TestExistingZoneSpellingsAreAccepted(t *testing.T) {
	fixture.NewRing(t, []Node{{ID: "a", Zone: "z"}, {ID: "b", Zone: "Z"}}, hashring.WithLayout(hashring.Ketama))

	stored := []Node{{ID: "a", Zone: "z", Tokens: []uint64{1 << 62}}, {ID: "b", Zone: "Z", Tokens: []uint64{1 << 63}}}
	require.NoError(t, new(hashring.Ring).Add(stored...))
	ring := fixture.NewRing(t, stored)
	require.NoError(t, ring.Add(Node{ID: "c", Zone: "Z"}))
	require.NoError(t, fixture.GetError(hashring.Balance(ring, ring.Nodes(), 2)))
	require.ErrorIs(t, ring.Add(Node{ID: "d", Zone: "z "}), hashring.ErrInvalid, "a third spelling")
}

func TestUnshifted32BitTokensAreRejected(t *testing.T) {
	for _, c := range []struct {
		tokens     []int64
		isRejected bool
	}{
		{[]int64{1 << 24}, true}, {[]int64{5, 1<<32 - 1}, true}, {[]int64{-1 << 31, 7}, true}, {[]int64{-1<<32 + 1}, true},
		{[]int64{1<<24 - 1, -1<<24 + 1}, false}, {[]int64{1 << 30, 1 << 32}, false}, {[]int64{1 << 30, -1 << 63}, false},
	} {
		node := Node{ID: "b"}
		for _, token := range c.tokens {
			node.Tokens = append(node.Tokens, uint64(token))
		}
		fixture.NewRing(t, []Node{node}, hashring.WithLayout(hashring.Cassandra))
		nodes := []Node{{ID: "a", Tokens: []uint64{1 << 60}}, node}
		for _, err := range []error{fixture.GetError(hashring.NewRing(nodes)), new(hashring.Ring).Set(nodes), fixture.NewRing(t, nodes[:1]).Add(node)} {
			if !c.isRejected {
				require.NoError(t, err)
				continue
			}
			require.ErrorIs(t, err, hashring.ErrInvalid)
			require.ErrorContains(t, err, `node "b" has only Tokens of 32 bits`)
			require.ErrorContains(t, err, "left by 32")
		}
	}
}

func TestExisting32BitTokensAreAccepted(t *testing.T) {
	var ring hashring.Ring
	require.NoError(t, json.Unmarshal(loadGoldenDocuments(t)["32-bit tokens"], &ring))
	require.NoError(t, ring.Add(Node{ID: "a", Tokens: []uint64{1e9, 4e9}}, Node{ID: "c"}))
	require.NoError(t, ring.SetWeight("b", 2))
	require.NoError(t, fixture.GetError(hashring.Balance(&ring, ring.Nodes(), 1)))
	require.ErrorIs(t, ring.Add(Node{ID: "a", Tokens: []uint64{1e9, 3e9}}), hashring.ErrInvalid)
}

func TestEncodersOmitUnsetFields(t *testing.T) {
	node := Node{ID: "a"}
	assert.JSONEq(t, `{"id":"a"}`, string(fixture.Must(json.Marshal(node))))
	assert.JSONEq(t, `{"id":"a"}`, string(fixture.Must(jsonv2.Marshal(node))))
	assert.Equal(t, `<Node><ID>a</ID></Node>`, string(fixture.Must(xml.Marshal(node))))
}

func TestCustomLayoutHashThatPanicsIsRejected(t *testing.T) {
	fixture.NewRing(t, fixture.MakeNodes(1), hashring.WithHash(fixture.HashFNV)) // leaves a longer key in the pool
	for _, hash := range []func([]byte) uint64{binary.BigEndian.Uint64, func(key []byte) uint64 { return binary.BigEndian.Uint64(key[:8]) }} {
		_, err := hashring.NewRing(nil, hashring.WithCustomLayout(hash, fixture.PlaceCoarsePoints))
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, "hash must accept any bytes")
	}
}

func TestErrorSaysThatAllNodesAreSuspended(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(4))
		bounded := fixture.Must(hashring.NewBounded(p, 1.25))
		collectErrors := func() []error {
			return []error{
				fixture.GetError(p.Pick("key")), fixture.GetError(p.PickBytes(nil)), fixture.GetError(p.Replicas("key", 2)), fixture.GetError(p.Group(nil, 1)),
				fixture.GetError(bounded.Acquire("key")), fixture.GetError(bounded.AcquireFunc("key", func(*Node) bool { return true })),
			}
		}
		p.Suspend(fixture.MakeNames("node-", 4)...)
		p.Remove("node-0")
		for _, err := range collectErrors() {
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			require.ErrorContains(t, err, "all 3 are suspended")
		}
		require.ErrorIs(t, fixture.GetError(p.Replicas("key", 2)), hashring.ErrTooFewNodes)
		require.NoError(t, p.Set(nil))
		for _, err := range collectErrors() {
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			require.NotContains(t, err.Error(), "suspended")
		}
	})
}
