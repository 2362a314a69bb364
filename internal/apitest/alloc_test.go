//go:build !race

// Under the race detector sync.Pool discards items at random, so lookups allocate.

package apitest_test

import (
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// The lookups are repeated for each concrete type, because a call through an interface or
// a type parameter makes the key escape to the heap.
func TestLookupsDoNotAllocate(t *testing.T) {
	customHash := hashring.WithHash(xxhash.Sum64)
	computeWeight := func(i int) float64 { return float64(1 + i%5) }
	dst := make([]*Node, 0, 64)
	assertNoAllocations := func(name string, runLookups func(i int) int) {
		i, visitedCount := 0, 0
		assert.Zero(t, testing.AllocsPerRun(200, func() { i++; visitedCount += runLookups(i) }), name)
		assert.Positive(t, visitedCount, name)
	}

	rings := fixture.NewRingPerHash(t)
	rings["uneven"] = fixture.NewRing(t, fixture.SetWeights(fixture.MakeZonedNodes(100, 100, 1), computeWeight))
	rings["clustered"] = fixture.NewRing(t, fixture.MakeSkewedClusters()["clustered-tokens"],
		hashring.WithLayout(hashring.Cassandra))
	rings["suspended"] = fixture.NewRing(t, fixture.MakeThreeZoneNodes(300))
	rings["suspended"].Suspend(fixture.MakeNames("node-", 300)[30:]...)
	for name, r := range rings {
		assertNoAllocations("ring "+name, func(i int) (visitedCount int) {
			var buf [24]byte
			key := strconv.AppendInt(buf[:0], int64(i), 10)
			fixture.Must(r.PickBytes(key))
			fixture.Must(r.Pick(string(key)))
			for _, n := range []int{1, 3, 20} {
				fixture.Must(r.AppendReplicas(dst, string(key), n))
			}
			for range r.Walk(string(key)) {
				visitedCount++
			}
			return visitedCount
		})
	}

	suspended := fixture.Must(hashring.NewRendezvous(fixture.MakeThreeZoneNodes(300)))
	suspended.Suspend(fixture.MakeNames("node-", 300)[30:]...)
	for name, r := range map[string]*hashring.Rendezvous{
		"suspended": suspended,
		"default":   fixture.Must(hashring.NewRendezvous(fixture.MakeNodes(100))),
		"custom":    fixture.Must(hashring.NewRendezvous(fixture.MakeNodes(100), customHash)),
		"weighted":  fixture.Must(hashring.NewRendezvous(fixture.SetWeights(fixture.MakeZonedNodes(100, 100, 1), computeWeight))),
	} {
		b := fixture.Must(hashring.NewBounded(r, 1))
		for range 100 {
			fixture.Must(b.Acquire("hot"))
		}
		assertNoAllocations("rendezvous "+name, func(i int) (visitedCount int) {
			var buf [24]byte
			key := strconv.AppendInt(buf[:0], int64(i), 10)
			for range r.Walk(string(key)) {
				visitedCount++
			}
			for _, n := range []int{1, 3, 20} {
				fixture.Must(r.AppendReplicas(dst, string(key), n))
			}
			fixture.Must(r.Pick(string(key)))
			fixture.Must(r.PickBytes(key))
			fixture.Must(b.Acquire(string(key))).Release()
			fixture.Must(b.Acquire("hot")).Release()
			fixture.Must(b.AcquireFunc("hot", func(n *Node) bool { return len(n.ID) != i%10 })).Release()
			return visitedCount
		})
	}
}

func TestGroupAllocatesOnlyItsResult(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p, keys := algorithm.Build(t, fixture.MakeThreeZoneNodes(90)), fixture.MakeKeys(300)
		assert.InDelta(t, 2, testing.AllocsPerRun(20, func() { fixture.Must(p.Group(keys, 3)) }), 0)
	})
}

func TestAssignEnforcesItemLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("maps 1 GB")
	}
	p, items := fixture.NewRing(t, fixture.MakeNodes(1)), make([]string, 1<<26+1)
	fixture.RequireInvalid(t, "67108865 items", func() error { return fixture.GetError(hashring.Assign(p, items, 1)) })
}
