package hashring_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// Sub-benchmark names are key=value pairs for benchstat, as in: benchstat -col /picker results.txt

var benchmarkNodeCounts = []int{3, 10, 100, 1000, 10_000}

// A pickerBenchmark is the body of a sub-benchmark, given the picker to measure.
type pickerBenchmark = func(*testing.B, hashring.Picker)

// runPickerBenchmark runs one sub-benchmark on a picker of nodes. It builds the picker
// once, and only if -bench selects the sub-benchmark.
func runPickerBenchmark(
	b *testing.B, label string, algorithm fixture.Algorithm, nodes []hashring.Node, run pickerBenchmark, opts ...hashring.Option,
) {
	build := sync.OnceValue(func() hashring.Picker { return fixture.Must(algorithm.New(nodes, opts...)) })
	b.Run(fmt.Sprintf("picker=%s/%s", algorithm.Name, label), func(b *testing.B) {
		p := build()
		b.ResetTimer()
		run(b, p)
	})
}

// compareAlgorithms runs a benchmark on Ring and Rendezvous for each of nodeCounts.
func compareAlgorithms(
	b *testing.B, nodeCounts []int, makeNodes func(n int) []hashring.Node, run pickerBenchmark, opts ...hashring.Option,
) {
	for _, n := range nodeCounts {
		for _, algorithm := range fixture.Algorithms {
			runPickerBenchmark(b, fmt.Sprint("nodes=", n), algorithm, makeNodes(n), run, opts...)
		}
	}
}

func makeDistinctWeightNodes(n int) []hashring.Node {
	return fixture.SetWeights(fixture.MakeNodes(n), func(i int) float64 { return 0.5 + float64(i)/float64(n) })
}

func BenchmarkPick(b *testing.B) {
	compareAlgorithms(b, append(benchmarkNodeCounts, 100_000), fixture.MakeNodes, fixture.TimePick)
}

func BenchmarkPickWeighted(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts, makeDistinctWeightNodes, fixture.TimePick)
}

func BenchmarkPickCustomHash(b *testing.B) {
	compareAlgorithms(b, []int{100}, fixture.MakeNodes, fixture.TimePick, hashring.WithHash(xxhash.Sum64))
}

func BenchmarkPickThroughInterface(b *testing.B) {
	compareAlgorithms(b, []int{100}, fixture.MakeNodes, func(b *testing.B, p hashring.Picker) {
		fixture.TimeLookups(b, func(key string) { fixture.ConsumeNode(p.Pick(key)) })
	})
}

func BenchmarkPickBytes(b *testing.B) {
	for _, length := range []int{4, 64, 4096} {
		text := []byte(strings.Join(fixture.GetBenchmarkKeys()[:], ""))
		for _, algorithm := range fixture.Algorithms {
			label := fmt.Sprint("keylen=", length)
			runPickerBenchmark(b, label, algorithm, fixture.MakeNodes(100), func(b *testing.B, p hashring.Picker) {
				for i := range b.N {
					fixture.ConsumeNode(p.PickBytes(text[16+20*int(uint16(i)>>1):][:length]))
				}
			})
		}
	}
}

func BenchmarkPickVNodes(b *testing.B) {
	for _, vnodes := range []int{1, 10, 1000} {
		label := fmt.Sprint("vnodes=", vnodes)
		runPickerBenchmark(b, label, fixture.RingAlgorithm, fixture.MakeNodes(100), fixture.TimePick, hashring.WithVNodes(vnodes))
	}
}

// compareLayouts runs a benchmark on a ring of 100 nodes under each layout.
func compareLayouts(b *testing.B, run pickerBenchmark) {
	for _, layout := range fixture.Layouts {
		nodes := fixture.MakeLayoutNodes(layout, 100)
		runPickerBenchmark(b, fmt.Sprint("layout=", layout), fixture.RingAlgorithm, nodes, run, hashring.WithLayout(layout))
	}
	runPickerBenchmark(b, "layout=textbook", fixture.RingAlgorithm, fixture.MakeNodes(100), run, fixture.WithTextbookLayout())
}

func BenchmarkPickLayout(b *testing.B) { compareLayouts(b, fixture.TimePick) }

func BenchmarkPickDuringChanges(b *testing.B) {
	compareAlgorithms(b, []int{100}, fixture.MakeNodes, func(b *testing.B, p hashring.Picker) {
		var done atomic.Bool
		fixture.RunConcurrently(2, func(worker int) {
			if worker == 0 {
				fixture.TimePick(b, p)
				done.Store(true)
			}
			for !done.Load() {
				_ = p.Add(hashring.Node{ID: "new"})
				p.Remove("new")
			}
		})
	})
}

func BenchmarkReplicas3(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts, fixture.MakeNodes, fixture.TimeAppendReplicas(3))
}

func BenchmarkReplicas3Zones(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts, fixture.MakeThreeZoneNodes, fixture.TimeAppendReplicas(3))
}

func BenchmarkReplicas3Weighted(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts[1:4], makeDistinctWeightNodes, fixture.TimeAppendReplicas(3))
}

func BenchmarkReplicas5(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts[1:4], fixture.MakeNodes, fixture.TimeAppendReplicas(5))
}

func BenchmarkReplicas5Zones(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts[1:4], fixture.MakeThreeZoneNodes, fixture.TimeAppendReplicas(5))
}

func BenchmarkReplicas3Uneven(b *testing.B) {
	for _, shape := range []string{"small-zone", "two-zones", "light-node", "clustered-tokens"} {
		nodes := fixture.MakeSkewedClusters()[shape]
		runPickerBenchmark(b, "shape="+shape, fixture.RingAlgorithm, nodes, fixture.TimeAppendReplicas(3))
		if nodes[0].Tokens == nil {
			runPickerBenchmark(b, "shape="+shape, fixture.RendezvousAlgorithm, nodes, fixture.TimeAppendReplicas(3))
		}
	}
	geometric := fixture.SetWeights(fixture.MakeNodes(100), func(i int) float64 { return math.Pow(1.4, float64(i)) })
	runPickerBenchmark(b, "shape=geometric-weights", fixture.RendezvousAlgorithm, geometric, fixture.TimeAppendReplicas(3))
}

// BenchmarkSuspended compares a lookup of 3 replicas when some of 1,000 nodes are
// suspended with one when the same nodes are removed.
func BenchmarkSuspended(b *testing.B) {
	for _, inactiveCount := range []int{1, 333, 900} { // 333 is one whole zone
		ids := fixture.MakeNames("node-", inactiveCount)
		if inactiveCount == 900 {
			ids = slices.DeleteFunc(fixture.MakeNames("node-", 1000), func(id string) bool { return strings.HasSuffix(id, "0") })
		}
		label, nodes := fmt.Sprint("out=", inactiveCount), fixture.MakeThreeZoneNodes(1000)
		for _, algorithm := range fixture.Algorithms {
			runPickerBenchmark(b, label+"/by=Suspend", algorithm, nodes, func(b *testing.B, p hashring.Picker) {
				p.Suspend(ids...)
				fixture.TimeAppendReplicas(3)(b, p)
			})
			runPickerBenchmark(b, label+"/by=Remove", algorithm, nodes, func(b *testing.B, p hashring.Picker) {
				p.Remove(ids...)
				fixture.TimeAppendReplicas(3)(b, p)
			})
		}
	}
}

func BenchmarkGroup(b *testing.B) {
	for _, size := range []int{1, 16, 256, 5000} {
		for _, n := range []int{1, 3} {
			b.Run(fmt.Sprintf("keys=%d/replicas=%d", size, n), func(b *testing.B) {
				compareAlgorithms(b, []int{12, 1100}, fixture.MakeThreeZoneNodes, func(b *testing.B, p hashring.Picker) {
					keys := fixture.GetBenchmarkKeys()
					for i := range b.N {
						fixture.ConsumeNode(fixture.Must(p.Group(keys[i*size%(len(keys)-size):][:size], n))[0].Node, nil)
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*size), "ns/key")
				})
			})
		}
	}
}

func BenchmarkWalkAll(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts[1:], fixture.MakeThreeZoneNodes, func(b *testing.B, p hashring.Picker) {
		fixture.TimeLookups(b, func(key string) { p.Walk(key)(func(*hashring.Node) bool { return true }) })
	})
}

// timeOperation returns a benchmark of op.
func timeOperation(op func(p hashring.Picker)) pickerBenchmark {
	return func(b *testing.B, p hashring.Picker) {
		b.ReportAllocs()
		for b.Loop() {
			op(p)
		}
	}
}

// timeBuild benchmarks Set of the nodes of p on an empty picker with the same options.
func timeBuild(b *testing.B, p hashring.Picker) {
	nodes, empty := p.Nodes(), fixture.ClonePicker(p)
	_ = empty.Set(nil)
	timeOperation(func(hashring.Picker) { _ = fixture.ClonePicker(empty).Set(nodes) })(b, p)
}

func BenchmarkBuild(b *testing.B) {
	compareAlgorithms(b, append(benchmarkNodeCounts[1:], 100_000), fixture.MakeNodes, timeBuild)
}

func BenchmarkBuildLayout(b *testing.B) { compareLayouts(b, timeBuild) }

func BenchmarkAdd(b *testing.B) {
	timeAdd := timeOperation(func(p hashring.Picker) { _ = fixture.ClonePicker(p).Add(hashring.Node{ID: "new"}) })
	compareAlgorithms(b, append(benchmarkNodeCounts[1:], 100_000), fixture.MakeNodes, timeAdd)
}

func BenchmarkChange(b *testing.B) {
	nodes := fixture.MakeNodes(1000)
	for _, c := range []struct {
		name string
		op   func(p hashring.Picker)
	}{
		{"Remove", func(p hashring.Picker) { fixture.ClonePicker(p).Remove("node-5") }},
		{"SetWeight", func(p hashring.Picker) { _ = fixture.ClonePicker(p).SetWeight("node-5", 2) }},
		{"Suspend", func(p hashring.Picker) { fixture.ClonePicker(p).Suspend("node-5") }},
		{"SuspendAgain", func(p hashring.Picker) { p.Suspend("node-5") }},
		{"SetWeightAndFingerprint", func(p hashring.Picker) { _ = p.SetWeight("node-5", 1); p.Fingerprint() }},
		{"Nodes", func(p hashring.Picker) { p.Nodes() }},
	} {
		for _, algorithm := range fixture.Algorithms {
			runPickerBenchmark(b, "op="+c.name, algorithm, nodes, timeOperation(c.op))
		}
	}
}

// BenchmarkSet times Set with an unchanged list, as when polling discovery, and with one
// node replaced.
func BenchmarkSet(b *testing.B) {
	for _, n := range []int{12, 90, 1100} {
		same, r := fixture.MakeNodes(n), rand.New(rand.NewPCG(1, 1))
		r.Shuffle(n, func(i, j int) { same[i], same[j] = same[j], same[i] })
		changed := append(slices.Clone(same[1:]), hashring.Node{ID: "new"})
		for _, algorithm := range fixture.Algorithms {
			runPickerBenchmark(b, fmt.Sprint("nodes=", n, "/list=same"), algorithm, fixture.MakeNodes(n),
				timeOperation(func(p hashring.Picker) { _ = p.Set(same) }))
			runPickerBenchmark(b, fmt.Sprint("nodes=", n, "/list=changed"), algorithm, fixture.MakeNodes(n),
				timeOperation(func(p hashring.Picker) { _ = fixture.ClonePicker(p).Set(changed) }))
		}
	}
}

func BenchmarkRanges(b *testing.B) {
	for _, sizes := range [][]int{{333, 333, 334}, {500, 499, 1}, {3333, 3333, 3334}, {5000, 4999, 1}} {
		label := fmt.Sprintf("zones=%d+%d+%d/op=", sizes[0], sizes[1], sizes[2])
		nodes := fixture.MakeZonedNodes(sizes...)
		runPickerBenchmark(b, label+"Diff", fixture.RingAlgorithm, nodes, func(b *testing.B, p hashring.Picker) {
			before := p.(*hashring.Ring)
			after := before.Clone()
			after.Remove("node-5")
			timeOperation(func(hashring.Picker) { fixture.Must(hashring.Diff(before, after, 3)) })(b, p)
		})
		runPickerBenchmark(b, label+"Shares", fixture.RingAlgorithm, nodes,
			timeOperation(func(p hashring.Picker) { fixture.Must(p.(*hashring.Ring).Shares(3)) }))
		runPickerBenchmark(b, label+"Ranges", fixture.RingAlgorithm, nodes,
			timeOperation(func(p hashring.Picker) { fixture.Must(p.(*hashring.Ring).Ranges("node-5", 3)) }))
	}
}

func BenchmarkAcquire(b *testing.B) {
	compareAlgorithms(b, benchmarkNodeCounts[1:4], fixture.MakeNodes, func(b *testing.B, p hashring.Picker) {
		bounded := fixture.Must(hashring.NewBounded(p, 1.25))
		fixture.TimeLookups(b, func(key string) { fixture.Must(bounded.Acquire(key)).Release() })
	})
}

func BenchmarkAcquireContended(b *testing.B) {
	compareAlgorithms(b, []int{100}, fixture.MakeNodes, func(b *testing.B, p hashring.Picker) {
		bounded, keys := fixture.Must(hashring.NewBounded(p, 1.25)), fixture.GetBenchmarkKeys()
		b.SetParallelism(4)
		b.RunParallel(func(pb *testing.PB) {
			for i := uint16(rand.Uint32()); pb.Next(); i++ {
				fixture.Must(bounded.Acquire(keys[i])).Release()
			}
		})
	})
}

// timeAcquireUnderLoad returns a benchmark of one Release and one AcquireFunc while 1,000
// leases are held. mapKey converts each benchmark key to the key to acquire.
func timeAcquireUnderLoad(mapKey func(string) string, eligible func(*hashring.Node) bool) pickerBenchmark {
	return func(b *testing.B, p hashring.Picker) {
		bounded := fixture.Must(hashring.NewBounded(p, 1.25))
		leases, r := make([]hashring.Lease, 1000), rand.New(rand.NewPCG(1, 1))
		for i := range leases {
			leases[i] = fixture.Must(bounded.Acquire(mapKey(fixture.GetBenchmarkKeys()[i])))
		}
		fixture.TimeLookups(b, func(k string) {
			slot := &leases[r.IntN(len(leases))]
			slot.Release()
			*slot = fixture.Must(bounded.AcquireFunc(mapKey(k), eligible))
		})
	}
}

func BenchmarkAcquireHotKeys(b *testing.B) {
	for _, n := range []int{1, 2, 8, 30} {
		hotKeys, r := fixture.MakeKeys(n), rand.New(rand.NewPCG(1, 1))
		b.Run(fmt.Sprint("keys=", n), func(b *testing.B) {
			chooseHotKey := func(string) string { return hotKeys[r.IntN(n)] }
			compareAlgorithms(b, []int{100, 1000, 10_000}, fixture.MakeNodes, timeAcquireUnderLoad(chooseHotKey, nil))
		})
	}
}

func BenchmarkAcquireFunc(b *testing.B) {
	run := timeAcquireUnderLoad(func(key string) string { return key }, func(n *hashring.Node) bool { return n.ID != "node-5" })
	compareAlgorithms(b, benchmarkNodeCounts[1:4], fixture.MakeNodes, run)
}

func BenchmarkAssign(b *testing.B) {
	for _, c := range []struct {
		items, nodes int
		factor       float64
	}{{1024, 100, 1.25}, {1_000_000, 1000, 1.25}, {1_000_000, 1000, 1}} {
		items := fixture.MakeKeys(c.items)
		for _, algorithm := range fixture.Algorithms {
			label := fmt.Sprintf("nodes=%d/items=%d/factor=%v", c.nodes, c.items, c.factor)
			runPickerBenchmark(b, label, algorithm, fixture.MakeNodes(c.nodes),
				timeOperation(func(p hashring.Picker) { fixture.Must(hashring.Assign(p, items, c.factor)) }))
		}
	}
}

func BenchmarkAssignSkewed(b *testing.B) {
	items := fixture.MakeKeys(1_000_000)
	timeAssign := timeOperation(func(p hashring.Picker) { fixture.Must(hashring.Assign(p, items, 1)) })
	runPickerBenchmark(b, "shape=one-vnode", fixture.RingAlgorithm, fixture.MakeNodes(1000), timeAssign, hashring.WithVNodes(1))
	runPickerBenchmark(b, "shape=bunched-tokens", fixture.RingAlgorithm, fixture.MakeAdjacentTokenNodes(1000), timeAssign)
}
