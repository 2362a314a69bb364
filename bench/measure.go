package main

import (
	"log"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// A medianTable maps an implementation's name and a column's size to the median
// sample. Sizes above the implementation's maxSize are absent.
type medianTable map[string]map[int]float64

type results map[*workload]medianTable

// measureMedians takes roundCount samples of every cell. It interleaves the
// implementations within each round, so that machine noise affects them equally.
func (w *workload) measureMedians(roundCount int) medianTable {
	if w.isExact {
		roundCount = 1
	}
	medians := medianTable{}
	for _, col := range w.columns {
		log.Printf("%s: %s", w.title, col.label)
		samplers, samplesByName := map[string]sampler{}, map[string][]float64{}
		for _, impl := range w.implementations {
			if impl.maxSize == 0 || col.size <= impl.maxSize {
				samplers[impl.name] = impl.newSampler(col.size)
			}
		}
		for range roundCount {
			for name, takeSample := range samplers {
				runtime.GC()
				samplesByName[name] = append(samplesByName[name], takeSample())
			}
		}
		for name, samples := range samplesByName {
			if medians[name] == nil {
				medians[name] = map[int]float64{}
			}
			slices.Sort(samples)
			medians[name][col.size] = samples[len(samples)/2]
		}
	}
	return medians
}

// sampleDuration is the target duration of one timed sample.
const sampleDuration = 25 * time.Millisecond

// newLoopSampler returns a sampler of the time per operation, in multiples of
// unit. runOperations must perform count operations. The sampler raises count
// until a call lasts at least half of sampleDuration.
func newLoopSampler(unit time.Duration, runOperations func(count int)) sampler {
	count := 1
	return func() float64 {
		for {
			start := time.Now()
			runOperations(count)
			elapsed := time.Since(start)
			if elapsed >= sampleDuration/2 {
				return float64(elapsed) / float64(unit) / float64(count)
			}
			count = int(float64(count) * min(float64(sampleDuration)/float64(elapsed+1), 10))
		}
	}
}

// newCallSampler returns a sampler of the time per call of operation, in multiples of unit.
func newCallSampler(unit time.Duration, operation func() any) sampler {
	return newLoopSampler(unit, func(count int) {
		for range count {
			runtime.KeepAlive(operation())
		}
	})
}

// sink receives checksums of the results, so that the compiler cannot eliminate the measured code.
var sink atomic.Int64

// measureRetainedBytes returns the size of the heap objects that the result of build keeps alive.
func measureRetainedBytes(build func() any) float64 {
	readLiveHeap := func() float64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := readLiveHeap()
	defer runtime.KeepAlive(build())
	return readLiveHeap() - before
}
