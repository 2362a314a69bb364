package apitest_test

import (
	"math"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestInvalidNodesAreRefused(t *testing.T) {
	tokens := make([]uint64, 1<<15)
	manyTokens := fixture.MakeNodes(1<<10 + 1)
	for i := range manyTokens {
		manyTokens[i].Tokens = tokens
	}
	withLayout := func(l hashring.Layout) []hashring.Option { return []hashring.Option{hashring.WithLayout(l)} }
	withCustomLayout := func(placePoints func([]Node, func(string, uint64))) []hashring.Option {
		return []hashring.Option{hashring.WithCustomLayout(fixture.HashFNV, placePoints)}
	}
	const conflict = `"a" is given twice, with another`
	ringOnly, rendezvousOnly := fixture.Algorithms[:1], fixture.Algorithms[1:]
	for _, c := range []struct {
		substring  string
		algorithms []fixture.Algorithm
		opts       []hashring.Option
		nodes      []Node
	}{
		{"index 1 has an empty ID", fixture.Algorithms, nil, hashring.NodesOf("a", "")},
		{conflict, fixture.Algorithms, nil, []Node{{ID: "a", Value: 1}, {ID: "b"}, {ID: "a", Value: 2}}},
		{conflict, fixture.Algorithms, nil, []Node{{ID: "a", Value: new(int)}, {ID: "a", Value: new(int)}}},
		{conflict, fixture.Algorithms, nil, slices.Repeat([]Node{{ID: "a", Value: []int{1}}}, 2)},
		{conflict, fixture.Algorithms, nil, slices.Repeat([]Node{{ID: "a", Value: struct{ any }{[0]func(){}}}}, 2)},
		{conflict, fixture.Algorithms, nil, append(fixture.MakeWeightedNodes(1), fixture.MakeWeightedNodes(2)...)},
		{conflict, fixture.Algorithms, nil, []Node{{ID: "a", Zone: "x"}, {ID: "a", Zone: "y"}}},
		{conflict, ringOnly, nil, []Node{fixture.MakeTokenNode("a", 1), fixture.MakeTokenNode("a", 2)}},
		{"under the ketama layout give each ID once", ringOnly, withLayout(hashring.Ketama), hashring.NodesOf("a", "a")},
		{"under the custom layout give each ID once", ringOnly, withCustomLayout(fixture.PlaceCoarsePoints), hashring.NodesOf("a", "a")},
		{`"x", which is not a member`, ringOnly, withCustomLayout(func(_ []Node, add func(string, uint64)) { add("x", 1<<40) }),
			fixture.MakeNodes(1)},
		{"adds no point", ringOnly, withCustomLayout(func([]Node, func(string, uint64)) {}), fixture.MakeNodes(1)},
		{"only points of 32 bits", ringOnly, withCustomLayout(func(_ []Node, add func(string, uint64)) { add("node-0", 1<<32-1) }),
			fixture.MakeNodes(1)},
		{"takes whole numbers", ringOnly, withLayout(hashring.GRPC), fixture.MakeWeightedNodes(1.5)},
		{"the twemproxy layout cannot use", ringOnly, withLayout(hashring.Twemproxy), []Node{fixture.MakeTokenNode("a", 1)}},
		{`"b" has weight -1`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(1, -1)},
		{`"a" has weight NaN`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(math.NaN())},
		{`"a" has weight +Inf`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(math.Inf(1))},
		{`"a" has weight 9e-07`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(9e-7)},
		{`"a" has weight 1.1e+15`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(1.1e15)},
		{`"b" has no weight but node "a"`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(1, 0)},
		{`"a" has no weight but node "b"`, fixture.Algorithms, nil, fixture.MakeWeightedNodes(0, 1)},
		{`"b" has no zone`, fixture.Algorithms, nil, []Node{{ID: "a", Zone: "z"}, {ID: "b"}}},
		{`"a" has no zone`, fixture.Algorithms, nil, []Node{{ID: "a"}, {ID: "b", Zone: "z"}}},
		{"1048577 nodes are over the limit", fixture.Algorithms, nil, make([]Node, 1<<20+1)},
		{`"a" has Tokens`, rendezvousOnly, nil, []Node{{ID: "a", Tokens: []uint64{1}}}},
		{`"b" has weight 0.06, which gives it 9 points`, ringOnly, nil, fixture.MakeWeightedNodes(0.94, 0.06)},
		{"0 points of the 1", ringOnly, []hashring.Option{hashring.WithVNodes(1)}, fixture.MakeWeightedNodes(0.4)},
		{`"a" takes the ring past`, ringOnly, nil, fixture.MakeWeightedNodes(1e9, 1)},
		{"past 33554432 points", ringOnly, nil, fixture.MakeNodes(1<<25/150 + 1)},
		{"past 33554432 points", ringOnly, nil, manyTokens},
		{"past 33554432 points", ringOnly, []hashring.Option{hashring.WithVNodes(math.MaxInt)}, fixture.MakeNodes(1)},
		{"past 33554432 points", ringOnly, withLayout(hashring.Nginx), fixture.MakeWeightedNodes(2e5, 2e5)},
		{"takes whole numbers", ringOnly, withLayout(hashring.Ketama), fixture.MakeWeightedNodes(1.5)},
		{"takes whole numbers", ringOnly, withLayout(hashring.Ketama), fixture.MakeWeightedNodes(1 << 32)},
		{"takes whole numbers", ringOnly, withLayout(hashring.Nginx), fixture.MakeWeightedNodes(0.5)},
		{"has no weights", ringOnly, withLayout(hashring.Groupcache), fixture.MakeWeightedNodes(2, 2)},
		{"has Tokens", ringOnly, withLayout(hashring.Nginx), []Node{{ID: "a", Tokens: []uint64{1}}}},
		{`"node-0" has no Tokens`, ringOnly, withLayout(hashring.Cassandra), fixture.MakeNodes(1)},
		{"both have token -1", ringOnly, withLayout(hashring.Cassandra),
			[]Node{{ID: "a", Tokens: []uint64{1<<64 - 1}}, {ID: "b", Tokens: []uint64{1<<64 - 1}}}},
	} {
		for _, algorithm := range c.algorithms {
			t.Run(algorithm.Name+"/"+c.substring, func(t *testing.T) {
				fixture.RequireInvalid(t, c.substring, func() error { return fixture.GetError(algorithm.New(c.nodes, c.opts...)) })
				p := algorithm.Build(t, nil, c.opts...)
				fixture.RequireInvalid(t, c.substring, func() error { return p.Set(c.nodes) })
				fixture.RequireInvalid(t, c.substring, func() error { return p.Add(c.nodes...) })
				assert.Zero(t, p.Len())
			})
		}
	}
}

func TestRefusedUpdateLeavesPickerUnchanged(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		nodes := fixture.SetWeights(fixture.MakeZonedNodes(2, 2), func(int) float64 { return 1 })
		p := algorithm.Build(t, nodes)
		fixture.RequireInvalid(t, `"x" has no weight`, func() error { return p.Add(Node{ID: "x", Zone: "z"}) })
		fixture.RequireInvalid(t, `"node-1" has no zone`, func() error { return p.Add(Node{ID: "node-1", Weight: 1}) })
		fixture.RequireInvalid(t, "empty ID", func() error { return p.Set(make([]Node, 1)) })
		fixture.RequireInvalid(t, `"x" is not a member`, func() error { return p.SetWeight("x", 1) })
		for _, weight := range []float64{0, -1, math.NaN(), 1e16} {
			fixture.RequireInvalid(t, `"node-1" has weight`, func() error { return p.SetWeight("node-1", weight) })
		}
		if algorithm.Name == "ring" {
			fixture.RequireInvalid(t, "past 33554432 points", func() error { return p.SetWeight("node-1", 1e9) })
		}
		assert.Equal(t, nodes, p.Nodes())
		assert.Equal(t, fixture.CollectOrders(algorithm.Build(t, nodes)), fixture.CollectOrders(p))

		require.NoError(t, p.Add(fixture.MakeNodes(4)...), "an Add that replaces every node may omit weights and zones")
	})
}

func TestValuesAtLimitsAreAccepted(t *testing.T) {
	assert.Equal(t, 2, fixture.RendezvousAlgorithm.Build(t, fixture.MakeWeightedNodes(1e-6, 1e15)).Len())
	assert.Equal(t, 1, fixture.NewRing(t, fixture.MakeWeightedNodes(0.064)).Len())
	assert.Equal(t, 1, fixture.NewRing(t, []Node{{ID: "a", Weight: 1e15, Tokens: []uint64{1}}}).Len())
	assert.Equal(t, 1, fixture.NewRing(t, fixture.MakeWeightedNodes(1), hashring.WithLayout(hashring.Groupcache)).Len())
}

func TestInvalidArgumentsAreRefused(t *testing.T) {
	r := fixture.NewRing(t, fixture.MakeNodes(3))
	getRingError := func(opts ...hashring.Option) error { return fixture.GetError(hashring.NewRing(nil, opts...)) }
	getRendezvousError := func(opt hashring.Option) error { return fixture.GetError(hashring.NewRendezvous(nil, opt)) }
	hash, vnodes := hashring.WithHash(fixture.HashFNV), hashring.WithVNodes(10)
	custom := hashring.WithCustomLayout(fixture.HashFNV, fixture.PlaceCoarsePoints)
	for substring, errs := range map[string][]error{
		"WithVNodes(0)":              {getRingError(hashring.WithVNodes(0))},
		"WithHash(nil)":              {getRingError(hashring.WithHash(nil)), getRendezvousError(hashring.WithHash(nil))},
		`WithLayout("maglev")`:       {getRingError(hashring.WithLayout("maglev"))},
		`WithLayout("")`:             {getRingError(hashring.WithLayout(""))},
		"WithSlack(-1)":              {fixture.GetError(hashring.NewBounded(r, 1, hashring.WithSlack(-1)))},
		"option 1 of NewRing is nil": {getRingError(vnodes, nil)},
		"WithSlack does not":         {getRingError(hashring.WithSlack(1)), getRendezvousError(hashring.WithSlack(1))},
		"WithLayout does not": {
			getRendezvousError(hashring.WithLayout(hashring.Nginx)), getRendezvousError(hashring.WithLayout(hashring.Native)),
		},
		"WithCustomLayout does not": {getRendezvousError(custom)},
		"hash or place is nil": {
			getRingError(hashring.WithCustomLayout(nil, fixture.PlaceCoarsePoints)),
			getRingError(hashring.WithCustomLayout(fixture.HashFNV, nil)),
		},
		"gives only 32 bits": {getRingError(hashring.WithCustomLayout(fixture.HashMod16, fixture.PlaceCoarsePoints))},
		"WithHash does not": {
			fixture.GetError(hashring.NewBounded(r, 1, hash)),
			getRingError(hash, hashring.WithLayout(hashring.GRPC)), getRingError(custom, hash),
		},
		"WithVNodes does not": {
			getRendezvousError(vnodes), getRingError(custom, vnodes), getRingError(vnodes, hashring.WithLayout(hashring.Ketama)),
			getRingError(hashring.WithLayout(hashring.Nginx), vnodes),
			getRingError(vnodes, hashring.WithLayout(hashring.Cassandra)),
		},
		"factor": {
			fixture.GetError(hashring.NewBounded(r, 0.99)), fixture.GetError(hashring.NewBounded(r, math.NaN())),
			fixture.GetError(hashring.NewBounded(r, math.Inf(1))), fixture.GetError(hashring.Assign(r, nil, 0)),
		},
		"is nil": {
			fixture.GetError(hashring.NewBounded(nil, 1)), fixture.GetError(hashring.NewBounded((*hashring.Ring)(nil), 1)),
			fixture.GetError(hashring.Assign((*hashring.Rendezvous)(nil), nil, 1)),
			fixture.GetError(hashring.Diff(nil, r, 1)), fixture.GetError(hashring.Diff(r, nil, 1)),
			fixture.GetError(new(hashring.Bounded).Acquire("key")),
			fixture.GetError(new(hashring.Bounded).AcquireFunc("key", func(*Node) bool { return true })),
		},
		"0 replicas": {
			fixture.GetError(r.Shares(0)), fixture.GetError(r.Ranges("node-0", 0)),
			fixture.GetError(hashring.Diff(r, r, 0)), fixture.GetError(r.Group(nil, 0)),
		},
		`"x" is not a member`: {fixture.GetError(r.Ranges("x", 1))},
		"different hashes": {
			fixture.GetError(hashring.Diff(r, fixture.NewRing(t, nil, hash), 1)),
			fixture.GetError(hashring.Diff(fixture.NewRing(t, nil, custom),
				fixture.NewRing(t, nil, hashring.WithCustomLayout(xxhash.Sum64, fixture.PlaceCoarsePoints)), 1)),
		},
		"layouts": {
			fixture.GetError(hashring.Diff(fixture.NewRing(t, nil, hashring.WithLayout(hashring.Nginx)),
				fixture.NewRing(t, nil, hashring.WithLayout(hashring.Groupcache)), 1)),
		},
	} {
		for _, err := range errs {
			require.ErrorIs(t, err, hashring.ErrInvalid, substring)
			require.ErrorContains(t, err, substring)
		}
	}
}
