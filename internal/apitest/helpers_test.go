package apitest_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

type (
	Node   = hashring.Node
	Picker = hashring.Picker
	Range  = hashring.Range
)

// sumLoads returns the total of b.Loads.
func sumLoads(b *hashring.Bounded) (total int) {
	for _, load := range b.Loads() {
		total += load
	}
	return total
}

// newStrictBounded returns a Bounded with factor 1 and slack 0, the tightest capacity.
func newStrictBounded(p Picker) *hashring.Bounded {
	return fixture.Must(hashring.NewBounded(p, 1, hashring.WithSlack(0)))
}

// requireCanonicalMoves requires that moves are sorted and disjoint, and that adjacent
// moves differ in Before or After.
func requireCanonicalMoves(t *testing.T, moves []hashring.Move) {
	t.Helper()
	for i, m := range moves {
		isCanonical := m.First <= m.Last
		if i > 0 {
			previous := moves[i-1]
			hasSameReplicas := slices.Equal(fixture.GetIDs(previous.Before), fixture.GetIDs(m.Before)) &&
				slices.Equal(fixture.GetIDs(previous.After), fixture.GetIDs(m.After))
			isCanonical = isCanonical && previous.Last < m.First && (previous.Last+1 < m.First || !hasSameReplicas)
		}
		require.True(t, isCanonical, "move %d", i)
	}
}

// requireMoveMatchesOrders checks moves against one key, given its preference orders
// before and after. A move must contain hash if and only if the key's primary or its set
// of n replicas changes, and must list those replicas.
func requireMoveMatchesOrders(t *testing.T, moves []hashring.Move, hash uint64, before, after []string, n int) {
	t.Helper()
	before, after = before[:min(n, len(before))], after[:min(n, len(after))]
	gained, lost := fixture.SubtractIDs(after, before), fixture.SubtractIDs(before, after)
	changed := len(gained)+len(lost) > 0 || len(before) > 0 && before[0] != after[0]
	i := slices.IndexFunc(moves, func(m hashring.Move) bool { return m.Contains(hash) })
	require.Equal(t, changed, i >= 0, "hash %d: %v to %v", hash, before, after)
	if changed {
		m := moves[i]
		require.Equal(t, before, fixture.GetIDs(m.Before))
		require.Equal(t, after, fixture.GetIDs(m.After))
		require.Equal(t, gained, fixture.GetIDs(m.Gained()))
		require.Equal(t, lost, fixture.GetIDs(m.Lost()))
	}
}

// acquireLeases calls Acquire n times for key, and returns the leases.
func acquireLeases(b *hashring.Bounded, key string, n int) []hashring.Lease {
	leases := make([]hashring.Lease, n)
	for i := range leases {
		leases[i] = fixture.Must(b.Acquire(key))
	}
	return leases
}
