package apitest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// loadBalancedRing returns the ring and the replica count of a file of testdata/balanced, and
// checks its fingerprint.
func loadBalancedRing(t *testing.T, path string) (*hashring.Ring, int) {
	t.Helper()
	var stored struct {
		Replicas, VNodes int
		Fingerprint      string
		Nodes            []Node
	}
	require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile(path)), &stored))
	r := fixture.NewRing(t, stored.Nodes, hashring.WithVNodes(stored.VNodes))
	require.Equal(t, stored.Fingerprint, fmt.Sprintf("%016x", r.Fingerprint()))
	return r, stored.Replicas
}

func TestStoredSkewedRingsAreRepaired(t *testing.T) {
	paths := fixture.Must(filepath.Glob(fixture.FindTestdata(t, "balanced/skewed-*.json")))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".json"), func(t *testing.T) {
			stored, replicas := loadBalancedRing(t, path)
			require.Greater(t, measurePrimaryDeviation(stored, replicas, Node.String), 0.5)

			h := newBalanceHistory(t, 1, 150, replicas, 0)
			h.ring, h.nodes = stored, stored.Nodes()
			h.balanceAndCheck().requireStable()
			assert.Less(t, h.moved, 1e-9)
			requireEvenZoneFailover(t, h.ring)
			requireCheapNewZone(t, h.ring, replicas)
			requireCheapNewZone(t, stored, replicas)
		})
	}
}

func TestStoredFairRingIsKept(t *testing.T) {
	h := newBalanceHistory(t, 1, 150, 0, 0)
	h.ring, h.replicas = loadBalancedRing(t, fixture.FindTestdata(t, "balanced/fair.json"))
	h.requireStable()
}

func TestStoredRingOutsideTheToleranceIsCorrectedOnce(t *testing.T) {
	stored, replicas := loadBalancedRing(t, fixture.FindTestdata(t, "balanced/few-vnodes.json"))
	fairShares, _ := computeFairShares(stored.Nodes(), replicas)
	require.Greater(t, measureCopyDeviation(stored, replicas, fairShares), 0.01)

	h := newBalanceHistory(t, 1, 10, replicas, 0)
	h.ring, h.nodes = stored, stored.Nodes()
	h.balanceAndCheck().requireStable()
	assert.LessOrEqual(t, h.moved, 1.25*h.minMoved)
}
