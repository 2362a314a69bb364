package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublishedPlacementIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../../docs/benchmarks.md")
	require.NoError(t, err)
	var table strings.Builder
	require.NoError(t, reportPlacement(t.Context(), &table))
	for row := range strings.Lines(table.String()) {
		if !strings.Contains(row, authzedSpread.name) { // its picks are random
			assert.Contains(t, string(page), row)
		}
	}
}

func TestEveryImplementationIsTimed(t *testing.T) {
	var table strings.Builder
	require.NoError(t, reportLatency(t.Context(), &table, []workload{{3, 1}}, 0))
	assert.Equal(t, 6, strings.Count(table.String(), " ns"))
}
