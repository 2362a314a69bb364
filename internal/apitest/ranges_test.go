package apitest_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

func TestRangesMatchWorkedExamples(t *testing.T) {
	const maxHash = math.MaxUint64
	for name, c := range map[string]struct {
		aTokens, bTokens []uint64
		aRanges, bRanges []Range
	}{
		"wrap": {
			[]uint64{100}, []uint64{200},
			[]Range{{First: 0, Last: 99}, {First: 200, Last: maxHash}}, []Range{{First: 100, Last: 199}},
		},
		"merged": {
			[]uint64{100, 300}, []uint64{150, 200},
			[]Range{{First: 0, Last: 99}, {First: 200, Last: maxHash}}, []Range{{First: 100, Last: 199}},
		},
		"point at 0": {
			[]uint64{0}, []uint64{1},
			[]Range{{First: 1, Last: maxHash}}, []Range{{First: 0, Last: 0}},
		},
		"point at max": {
			[]uint64{maxHash}, []uint64{0},
			[]Range{{First: 0, Last: maxHash - 1}}, []Range{{First: maxHash, Last: maxHash}},
		},
		"equal points": {
			[]uint64{5}, []uint64{5},
			[]Range{{First: 0, Last: maxHash}}, nil,
		},
	} {
		// b is listed first, to show that the ID breaks a tie and the input order does not.
		r := fixture.NewRing(t, []Node{{ID: "b", Tokens: c.bTokens}, {ID: "a", Tokens: c.aTokens}})
		assert.Equal(t, c.aRanges, fixture.Must(r.Ranges("a", 1)), name)
		assert.Equal(t, c.bRanges, fixture.Must(r.Ranges("b", 1)), name)
		assert.Equal(t, []Range{{First: 0, Last: maxHash}}, fixture.Must(r.Ranges("b", 2)), name)
	}
}

func TestSharesAreExact(t *testing.T) {
	r := fixture.NewRing(t, []Node{
		fixture.MakeTokenNode("a", 1<<62), fixture.MakeTokenNode("b", 1<<63), fixture.MakeTokenNode("c", 0),
	})
	assert.Equal(t, map[string]float64{"a": 0.25, "b": 0.25, "c": 0.5}, fixture.Must(r.Shares(1)))
	assert.Equal(t, map[string]float64{"a": 0.75, "b": 0.5, "c": 0.75}, fixture.Must(r.Shares(2)))
	assert.Equal(t, map[string]float64{"a": 1, "b": 1, "c": 1}, fixture.Must(r.Shares(math.MaxInt)))
	assert.Equal(t, map[string]float64{"a": 1}, fixture.Must(fixture.NewRing(t, []Node{fixture.MakeTokenNode("a", 7)}).Shares(1)))
	adjacent := fixture.NewRing(t, []Node{fixture.MakeTokenNode("a", 7), fixture.MakeTokenNode("b", 8)})
	assert.Equal(t, map[string]float64{"a": 1, "b": 0x1p-64}, fixture.Must(adjacent.Shares(1)))
	assert.Empty(t, fixture.Must(new(hashring.Ring).Shares(3)))
}

func TestSharesMatchSampling(t *testing.T) {
	const sampleCount = 20_000
	for _, r := range []*hashring.Ring{
		fixture.NewRing(t, fixture.MakeZonedNodes(5, 3, 1)),
		fixture.NewRing(t, fixture.MakeWeightedNodes(1, 2, 3, 4), hashring.WithLayout(hashring.Nginx)),
	} {
		counts := map[string]float64{}
		for _, key := range fixture.MakeKeys(sampleCount) {
			for _, id := range fixture.GetReplicaIDs(r, key, 3) {
				counts[id]++
			}
		}
		sum := 0.0
		for id, share := range fixture.Must(r.Shares(3)) {
			assert.InDelta(t, share, counts[id]/sampleCount, 4*fixture.ComputeShareSigma(share, 0, sampleCount), id)
			sum += share
		}
		assert.InDelta(t, 3, sum, 1e-12)
	}
}

func TestDiffPlansBootstrapAndShutdown(t *testing.T) {
	var empty hashring.Ring
	one, all := fixture.NewRing(t, fixture.MakeNodes(1)), Range{First: 0, Last: math.MaxUint64}
	node := []*Node{{ID: "node-0"}}
	assert.Equal(t, []hashring.Move{{Range: all, After: node}}, fixture.Must(hashring.Diff(&empty, one, 3)))
	assert.Equal(t, []hashring.Move{{Range: all, Before: node}}, fixture.Must(hashring.Diff(one, &empty, math.MaxInt)))
	assert.Empty(t, fixture.Must(hashring.Diff(&empty, &empty, 3)))
	assert.Empty(t, fixture.Must(hashring.Diff(one, fixture.NewRing(t, fixture.MakeNodes(1), hashring.WithVNodes(7)), 3)))
}

func TestDiffIgnoresOrderAfterPrimary(t *testing.T) {
	a := fixture.MakeTokenNode("a", 10)
	before := fixture.NewRing(t, []Node{a, fixture.MakeTokenNode("b", 20), fixture.MakeTokenNode("c", 30)})
	after := fixture.NewRing(t, []Node{a, fixture.MakeTokenNode("c", 20), fixture.MakeTokenNode("b", 30)})
	moves := fixture.Must(hashring.Diff(before, after, 3))
	require.Len(t, moves, 2)
	assert.Equal(t, []Range{{First: 10, Last: 19}, {First: 20, Last: 29}}, []Range{moves[0].Range, moves[1].Range})
	assert.Empty(t, moves[0].Gained())
	assert.Empty(t, moves[0].Lost())
}

// A replica list changes only at a point, so checking both sides of every point covers
// every hash.
func TestDiffMatchesModelAtEveryBoundary(t *testing.T) {
	for seed := range uint64(150) {
		s := newScenario(seed)
		s.model = (&reference.Model{VNodes: 3, CustomHash: fixture.HashExact}).WithNodes(nil)
		s.idCount, s.weights = min(s.idCount, 20), min(s.weights, integerWeights)
		after := s.model.NewPicker().(*hashring.Ring)
		s.applySet(t, after)
		before, modelBefore := after.Clone(), s.model
		fixture.ChooseOne(s.Rand, scenarioOperations...)(s, t, after)
		n := 1 + s.IntN(4)
		moves := fixture.Must(hashring.Diff(before, after, n))
		requireCanonicalMoves(t, moves)

		hashes := []uint64{0, math.MaxUint64}
		for _, m := range []*reference.Model{modelBefore, s.model} {
			for _, points := range m.Points {
				for _, p := range points {
					hashes = append(hashes, p-1, p)
				}
			}
		}
		for _, m := range moves {
			hashes = append(hashes, m.First-1, m.First, m.Last, m.Last+1)
		}
		for _, hash := range hashes {
			key := fixture.MakeKeyAt(hash)
			requireMoveMatchesOrders(t, moves, hash, modelBefore.ComputeOrder(key), s.model.WithoutSuspensions().ComputeOrder(key), n)
		}
	}
}

func TestDiffEnforcesResultSizeLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("counts 33 million nodes")
	}
	before, after := fixture.NewRing(t, fixture.MakeNodes(1000)), fixture.NewRing(t, fixture.MakeNodes(1001))
	var err error
	assert.Less(t, fixture.MeasureAllocatedBytes(func() { _, err = hashring.Diff(before, after, 1001) }), uint64(1<<20))
	require.ErrorIs(t, err, hashring.ErrInvalid)
	require.ErrorContains(t, err, "over 33554432 nodes")
	assert.NotEmpty(t, fixture.Must(hashring.Diff(before, after, 20)), "many replicas, but a small result")
	assert.NotEmpty(t, fixture.Must(hashring.Diff(before, after, 60)),
		"the upper bound exceeds the limit, but the exact size does not")
}
