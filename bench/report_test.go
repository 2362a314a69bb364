package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryImplementationRunsAndIsReported(t *testing.T) {
	// The only column of this workload has 1,000 nodes, where stathat's setup takes many seconds.
	membershipChangeWorkload.columns = makeColumns("nodes", 100)

	measured := results{}
	for _, w := range workloads {
		w.columns = w.columns[:1]
		measured[w] = w.measureMedians(1)
		for _, impl := range w.implementations {
			median, ok := measured[w][impl.name][w.columns[0].size]
			assert.True(t, ok, "%s: %s", w.title, impl.name)
			if !w.isExact { // a count may be zero
				assert.NotZero(t, median, "%s: %s", w.title, impl.name)
			}
		}
		for _, r := range w.ratios {
			for _, name := range append(r.references, r.subject) {
				assert.Contains(t, measured[w], name, w.title)
			}
		}
	}

	docsDirectory := t.TempDir()
	path, report := filepath.Join(docsDirectory, "benchmarks.md"), measured.formatReport(1)
	require.NoError(t, os.WriteFile(path, []byte("above\n"+beginMarker+"stale\n"+endMarker+"below\n"), 0o600))
	require.NoError(t, writeReport(docsDirectory, report))
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "above\n"+beginMarker+"\n"+report+"\n"+endMarker+"below\n", string(page))
}

func TestRatioUsesTheBestReferenceAtEachSize(t *testing.T) {
	w := &workload{
		title: "T", unit: "ns", columns: makeColumns("keys", 1, 2, 3), implementations: []implementation{{name: "a"}},
		ratios: []ratio{newSpeedupRatio("us", "a", "b"), newCostRatio("us", "a")},
	}
	assert.Equal(t, `
### T

| ns | 1 keys | 2 keys | 3 keys |
|---|--:|--:|--:|
| a | 20 | 5 |  |
| us against the best of a, b | **3.3×** | **0.5×** |  |
| us ÷ a | **0.15×** | **2×** |  |
`, w.formatTable(medianTable{"us": {1: 3, 2: 10, 3: 10}, "a": {1: 20, 2: 5}, "b": {1: 10}}))
}

func TestExactWorkloadIsSampledOnceAndNotRounded(t *testing.T) {
	sampleCount := 0
	newSampler := func(size int) sampler {
		return func() float64 {
			sampleCount++
			return float64(size)
		}
	}
	w := &workload{
		title: "T", unit: "items moved", isExact: true,
		columns:         []column{{size: 0, label: "no change"}, {size: 1531, label: "join"}},
		implementations: []implementation{{name: "a", newSampler: newSampler}},
		ratios:          []ratio{newCostRatio("a", "a")},
	}
	assert.Equal(t, `
### T

| items moved | no change | join |
|---|--:|--:|
| a | 0 | 1531 |
| a ÷ a |  | **1×** |
`, w.formatTable(w.measureMedians(5)))
	assert.Equal(t, len(w.columns), sampleCount)
}

func TestWorkloadsThatDisableAMissingExtensionAreSkipped(t *testing.T) {
	listTitles := func(widest vectorExtension) (titles string) {
		for _, w := range workloads {
			if w.appliesTo(widest) {
				titles += w.title + "\n"
			}
		}
		return titles
	}
	assert.Contains(t, listTitles(avx512), "AVX-512")
	assert.NotContains(t, listTitles(avx2), "AVX")
	assert.Contains(t, listTitles(avx2), "pure Go")
	assert.NotRegexp(t, "AVX|pure Go", listTitles(noExtension))
}
