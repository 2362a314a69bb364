package apitest_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

func TestGroupMatchesReplicasOfEachKey(t *testing.T) {
	keys := fixture.MakeKeys(600)
	for i := range keys {
		keys[i] = strings.Repeat(keys[i/2], i%13) // includes duplicate and empty keys
	}
	pickers := map[string]Picker{
		"uneven":     fixture.NewRing(t, fixture.MakeZonedNodes(30, 30, 1)),
		"rendezvous": fixture.RendezvousAlgorithm.Build(t, fixture.MakeThreeZoneNodes(30)),
	}
	for name, r := range fixture.NewRingPerHash(t) {
		pickers[name] = r
	}
	for name, p := range pickers {
		for _, size := range []int{1, 7, 64, 255, 256, 257, 600} {
			for n := 1; n <= 6; n++ {
				expected := reference.Group(keys[:size], func(key string) []string { return fixture.GetReplicaIDs(p, key, n) })
				actual := reference.ConvertBatches(fixture.Must(p.Group(keys[:size], n)))
				require.Equal(t, expected, actual, "%s, %d keys, %d replicas", name, size, n)
			}
		}
	}
}

func TestGroupBatchesShareNoMemory(t *testing.T) {
	p := fixture.NewRing(t, fixture.MakeNodes(5))
	batches := fixture.Must(p.Group(fixture.MakeKeys(100), 2))
	expected := reference.ConvertBatches(fixture.Must(p.Group(fixture.MakeKeys(100), 2)))
	for _, b := range batches {
		_ = append(b.Indexes, -1)
	}
	fixture.Must(p.Group(fixture.MakeNames("other-", 100), 2))
	assert.Equal(t, expected, reference.ConvertBatches(batches))
}

func TestGroupWithReplicasAboveNodeCount(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, fixture.MakeNodes(1))
		batches, err := p.Group(fixture.MakeKeys(2), math.MaxInt)
		require.ErrorIs(t, err, hashring.ErrTooFewNodes)
		assert.Equal(t, []reference.Batch{{ID: "node-0", Indexes: []int{0, 1}}}, reference.ConvertBatches(batches))
		require.ErrorIs(t, fixture.GetError(p.Group(nil, 2)), hashring.ErrTooFewNodes)
		assert.Empty(t, fixture.Must(p.Group(nil, 1)))
	})
}

func TestOversizedGroupIsRefused(t *testing.T) {
	p, keys := fixture.RendezvousAlgorithm.Build(t, fixture.MakeNodes(1<<14)), make([]string, 1<<14+1)
	fixture.RequireInvalid(t, "over the limit of 268435456", func() error { return fixture.GetError(p.Group(keys, 1<<14)) })
}
