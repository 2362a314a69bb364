package main

import (
	"fmt"
	"slices"
)

// workloads lists the tables of the report in order. Each file defines its own slice.
var workloads = slices.Concat(
	lookupWorkloads,
	groupWorkloads,
	changeWorkloads,
	topologyWorkloads,
	reassignWorkloads,
)

// A workload is one table of the report: an operation that several
// implementations (the rows) perform at several sizes (the columns).
type workload struct {
	title string
	// unit names the unit of the samples, such as "ns", "bytes" or "items moved".
	// If it is empty, only the ratio rows are printed.
	unit string
	// isExact marks deterministic samples, such as counts. They are taken once,
	// and printed without rounding to three significant digits.
	isExact         bool
	columns         []column
	implementations []implementation
	ratios          []ratio
	// disabledExtension and all wider extensions are turned off during the measurement.
	disabledExtension vectorExtension
}

// A column is one problem size. Its size is unique within the workload, and is
// passed to each implementation's newSampler.
type column struct {
	size  int
	label string
}

// makeColumns returns a column for each size, labelled like "100 nodes" for the noun "nodes".
func makeColumns(noun string, sizes ...int) []column {
	columns := make([]column, len(sizes))
	for i, size := range sizes {
		columns[i] = column{size: size, label: fmt.Sprint(size, " ", noun)}
	}
	return columns
}

// nodeColumns are the cluster sizes of most workloads.
var nodeColumns = makeColumns("nodes", 10, 100, 1000, 10_000)

// An implementation is one row of a workload.
type implementation struct {
	name string
	// newSampler does the untimed setup for a column.
	newSampler func(size int) sampler
	// maxSize is the largest size at which the setup is affordable. Zero means no limit.
	maxSize int
}

// A sampler takes one sample, in the unit of its workload. Lower is better.
type sampler func() float64
