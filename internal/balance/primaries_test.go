package balance

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// requireSameReplicas checks, by the model, that two rings have the same replicas at every hash.
func requireSameReplicas(t *testing.T, c Change, expected, actual pointList) {
	t.Helper()
	for _, hash := range slices.Concat(expected.positions, actual.positions) {
		i, _ := slices.BinarySearch(expected.positions, hash)
		j, _ := slices.BinarySearch(actual.positions, hash)
		require.Equal(t, selectModelReplicas(c, expected.owners, i), selectModelReplicas(c, actual.owners, j))
	}
}

func TestPrimaryCorrectionsKeepReplicasAndAccurateTotals(t *testing.T) {
	rng, addedCount, removedCount := rand.New(rand.NewPCG(6, 6)), 0, 0
	for range 100 {
		c := makeRandomChange(rng)
		c.Nodes[0].Weight, c.Nodes = 1, c.Nodes[:len(c.Nodes)-1] // no join or leave
		p := newPlanner(c)
		if p.replicas == 1 || slices.ContainsFunc(p.nodes, func(n nodeState) bool { return n.pointCount == 0 }) {
			continue
		}
		b := newPrimaryBalancer(p, p.oldPoints)
		for range 3 {
			before := b.pointList
			b.correctArcs(0)
			requireStrictlyAscending(t, b.positions)
			requireSameReplicas(t, c, before, b.pointList)
			for node, measured := range newPrimaryBalancer(p, b.pointList).nodeShares {
				require.InDelta(t, measured.share, b.nodeShares[node].share, 1e-9)
			}
			for _, position := range b.positions {
				if !slices.Contains(before.positions, position) {
					addedCount++
				}
			}
			for _, position := range before.positions {
				if !slices.Contains(b.positions, position) {
					removedCount++
				}
			}
		}
	}
	assert.Positive(t, addedCount)
	assert.Positive(t, removedCount)
}
