package memcachering_test

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
	"github.com/hashring/hashring/memcachering"
)

// makeMixedKey returns a key of 12 to 100 bytes, most often a short one, that is distinct for each index.
func makeMixedKey(index int) string {
	random := rand.New(rand.NewPCG(1, uint64(index)))
	return fmt.Sprintf("app:%07d:%s", index, strings.Repeat("k", min(random.IntN(89), random.IntN(89))))
}

// BenchmarkPickServer alternates between a Selector and a ServerList. speedup is the median
// of the ServerList's time divided by the Selector's.
func BenchmarkPickServer(b *testing.B) {
	keys := make([]string, 1<<14)
	for i := range keys {
		keys[i] = makeMixedKey(i)
	}
	for _, c := range []struct{ serverCount, downCount int }{{3, 0}, {10, 0}, {100, 0}, {1000, 0}, {10, 1}} {
		for _, goroutineCount := range []int{1, 2} {
			b.Run(fmt.Sprintf("servers=%d/down=%d/goroutines=%d", c.serverCount, c.downCount, goroutineCount), func(b *testing.B) {
				addresses := makeKeys("127.0.0.1:2%04d", c.serverCount)
				var list memcache.ServerList
				require.NoError(b, list.SetServers(addresses...))
				selector := newSelectorWithDownServers(b, addresses, c.downCount)

				var selectorTimes, listTimes, speedups []float64
				for b.Loop() {
					selectorTime, listTime := measurePickTime(b, selector, keys, goroutineCount), measurePickTime(b, &list, keys, goroutineCount)
					selectorTimes, listTimes = append(selectorTimes, selectorTime), append(listTimes, listTime)
					speedups = append(speedups, listTime/selectorTime)
				}
				b.ReportMetric(computeMedian(selectorTimes), "ns/op")
				b.ReportMetric(computeMedian(listTimes), "ServerList-ns/op")
				b.ReportMetric(computeMedian(speedups), "speedup")
				b.ReportMetric(countPickAllocations(selector), "allocs/100-picks")
			})
		}
	}
}

func newSelectorWithDownServers(b *testing.B, addresses []string, downCount int) *memcachering.Selector {
	cluster, selector := newScriptedCluster(b, addresses...)
	if downCount > 0 {
		var changes sync.WaitGroup
		for _, address := range addresses[:downCount] {
			cluster[address].setMode(modeRefusing)
			changes.Add(1)
		}
		startWatching(b, selector, health.Config{Interval: time.Hour, FailureThreshold: 1, OnChange: func(string, error) { changes.Done() }})
		changes.Wait()
	}
	return selector
}

// measurePickTime returns the nanoseconds that one call takes in each goroutine.
func measurePickTime(b *testing.B, selector memcache.ServerSelector, keys []string, goroutineCount int) float64 {
	var workers sync.WaitGroup
	start := time.Now()
	for range goroutineCount {
		workers.Go(func() {
			for _, key := range keys {
				if address, err := selector.PickServer(key); err != nil || address.String() == "" {
					b.Error("PickServer failed:", err)
				}
			}
		})
	}
	workers.Wait()
	return float64(time.Since(start).Nanoseconds()) / float64(len(keys))
}

func computeMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// BenchmarkSweepKeys deletes 1,000,000 keys from real servers. peak-MiB is the memory of the
// whole Go runtime, less what it has returned to the operating system.
func BenchmarkSweepKeys(b *testing.B) {
	const keyCount = 1_000_000
	for _, serverCount := range []int{1, 10} {
		b.Run(fmt.Sprint("servers=", serverCount), func(b *testing.B) {
			selector := newSelector(b, hashring.Native, startServers(b, 1)...)
			var extraAddresses []string
			for range serverCount {
				extraAddresses = append(extraAddresses, startServerAt(b, "127.0.0.1:0", "-m", "512").Addr)
			}
			var peakBytes uint64
			for b.Loop() {
				b.StopTimer()
				for _, address := range extraAddresses {
					storeBinaryKeys(b, address, keyCount/serverCount, makeMixedKey)
				}
				debug.FreeOSMemory()
				b.StartTimer()
				var deletedCount int
				var err error
				peakBytes = max(peakBytes, measurePeakMemory(func() {
					deletedCount, err = memcachering.SweepKeys(b.Context(), selector, "app:", extraAddresses...)
				}))
				require.NoError(b, err)
				require.Equal(b, keyCount, deletedCount)
			}
			b.ReportMetric(float64(peakBytes)/(1<<20), "peak-MiB")
		})
	}
}

// measurePeakMemory samples the runtime's memory every millisecond while run runs.
func measurePeakMemory(run func()) (peakBytes uint64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for {
		metrics.Read(samples)
		peakBytes = max(peakBytes, samples[0].Value.Uint64()-samples[1].Value.Uint64())
		select {
		case <-done:
			return peakBytes
		case <-time.After(time.Millisecond):
		}
	}
}
