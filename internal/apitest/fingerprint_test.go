package apitest_test

import (
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestFingerprintDistinguishesPlacements(t *testing.T) {
	ab := hashring.NodesOf("a", "b")
	seen := map[uint64]int{}
	for i, p := range []Picker{
		fixture.NewRing(t, nil), fixture.RendezvousAlgorithm.Build(t, nil),
		fixture.NewRing(t, ab), fixture.RendezvousAlgorithm.Build(t, ab),
		fixture.NewRing(t, ab, hashring.WithVNodes(50)),
		fixture.NewRing(t, ab, hashring.WithHash(fixture.HashFNV)), fixture.NewRing(t, ab, hashring.WithHash(xxhash.Sum64)),
		fixture.NewRing(t, ab, hashring.WithLayout(hashring.Groupcache)),
		fixture.NewRing(t, ab, hashring.WithLayout(hashring.Nginx)),
		fixture.NewRing(t, hashring.NodesOf("ab")),
		fixture.NewRing(t, fixture.MakeWeightedNodes(1, 2)), fixture.NewRing(t, fixture.MakeWeightedNodes(2, 1)),
		fixture.NewRing(t, []Node{{ID: "a", Zone: "bc"}}), fixture.NewRing(t, []Node{{ID: "ab", Zone: "c"}}),
		fixture.NewRing(t, []Node{fixture.MakeTokenNode("a", 1, 2), fixture.MakeTokenNode("b", 3)}),
		fixture.NewRing(t, []Node{fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("b", 2, 3)}),
	} {
		assert.NotContains(t, seen, p.Fingerprint(), "picker %d", i)
		seen[p.Fingerprint()] = i
	}
}

func TestFingerprintIsEqualForEquivalentInputs(t *testing.T) {
	assertSameFingerprint := func(a, b Picker) { assert.Equal(t, a.Fingerprint(), b.Fingerprint()) }
	assertSameFingerprint(fixture.NewRing(t, hashring.NodesOf("b", "a")),
		fixture.NewRing(t, fixture.MakeWeightedNodes(1, 1), hashring.WithVNodes(150)))
	assertSameFingerprint(fixture.NewRing(t, []Node{fixture.MakeTokenNode("a", 1, 2)}),
		fixture.NewRing(t, []Node{{ID: "a", Tokens: []uint64{2, 1}, Value: "value"}}))
}
