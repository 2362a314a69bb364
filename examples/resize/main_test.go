package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyModuloMovesMostKeys(t *testing.T) {
	const keyCount = 20_000
	results, err := simulateResize(10, 150, keyCount)
	require.NoError(t, err)
	for i, expected := range []float64{10.0 / 11, 1.0 / 11, 1.0 / 11, 1.0 / 11} {
		r := results[i]
		// 4σ of a share on a ring of 1,650 points is 0.03.
		assert.InDelta(t, expected, float64(r.movedCount)/keyCount, 0.03, r.scheme)
		assert.Equal(t, r.scheme != "modulo", r.movedCount == r.movedToNewNode, r.scheme)
	}
	// Balance's tolerance is 1%, and 4σ of the sampling error for 1,800 keys is 9%.
	assert.InEpsilon(t, keyCount/11, slices.Max(results[3].keyCounts), 0.01+0.09)
	text := formatReport(results, 150, keyCount)
	assert.Contains(t, text, "10 → 11 nodes")
	assert.Equal(t, 11, strings.Count(text, "\nnode-"))
}

func TestReportLimitsBarCount(t *testing.T) {
	results, err := simulateResize(500, 1, 1)
	require.NoError(t, err)
	assert.Equal(t, maxBarCount, strings.Count(formatReport(results, 1, 1), "\nnode-"))
}

func TestErrorNamesInvalidFlag(t *testing.T) {
	for substring, args := range map[string][3]int{
		"-nodes is 0": {0, 1, 1}, "-nodes is 1000000000": {1e9, 1, 1}, "-keys is -1": {1, 1, -1},
		"WithVNodes(0)": {1, 0, 1}, "fewer vnodes": {1, 1e9, 1},
	} {
		_, err := simulateResize(args[0], args[1], args[2])
		assert.ErrorContains(t, err, substring)
	}
}
