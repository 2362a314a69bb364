//go:build !race

// The race detector makes sync.Pool drop values at random.

package apitest_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestPoolsDoNotRetainLargeBuffers(t *testing.T) {
	if testing.Short() {
		t.Skip("builds pickers of 300,000 nodes")
	}
	const nodeCount = 300_000
	keys, longKey := fixture.MakeKeys(400_000), strings.Repeat("k", 8<<20)
	hash := hashring.WithHash(fixture.HashFNV)
	for name, newPicker := range map[string]func(nodes []Node) Picker{
		"ring":       func(nodes []Node) Picker { return fixture.NewRing(t, nodes, hash, hashring.WithVNodes(1)) },
		"rendezvous": func(nodes []Node) Picker { return fixture.RendezvousAlgorithm.Build(t, nodes, hash) },
	} {
		// A zone of one node forces the per-zone search.
		small, large := newPicker(fixture.MakeZonedNodes(300, 1)), newPicker(fixture.MakeZonedNodes(nodeCount, 1))
		bounded, replicas := fixture.Must(hashring.NewBounded(small, 1)), make([]*Node, 0, 20)
		makeSmallCalls := func(p Picker) {
			fixture.Must(p.Pick("key"))
			fixture.Must(p.AppendReplicas(replicas, "key", cap(replicas)))
			fixture.Must(bounded.AcquireFunc("key", func(*Node) bool { return true })).Release()
		}
		before := fixture.MeasureLiveHeap()
		fixture.Must(small.Group(keys, 2))
		fixture.Must(large.Replicas("key", nodeCount))
		fixture.Must(small.Pick(longKey))
		var stats runtime.MemStats
		for range 3 {
			makeSmallCalls(small)
			fixture.Must(small.Group(keys[:10], 2))
			runtime.GC()
			runtime.ReadMemStats(&stats)
		}
		assert.Less(t, int64(stats.HeapAlloc)-before, int64(2<<20), name)
		assert.Zero(t, testing.AllocsPerRun(20, func() { makeSmallCalls(large) }), name)
	}
	runtime.KeepAlive(keys)
	runtime.KeepAlive(longKey)
}
