package apitest_test

import (
	"bytes"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A call costs about a tenth of a lookup, and a small edit can exceed the inlining budget.
func TestLookupHelpersAreInlined(t *testing.T) {
	if testing.Short() || runtime.GOARCH != "amd64" {
		t.Skip("runs the compiler, whose inlining costs depend on the architecture")
	}
	for directory, functions := range map[string][]string{
		"../..": {
			"(*membership).loadSnapshot", "(*placement).hasReplicas", "(*placement).appendNodes", "(*placement).growPrefixLength",
			"(*replicaSelector).release", "(*Node).effectiveWeight", "(*Ring).PickBytes", "(*Rendezvous).PickBytes", "(*membership).Walk",
			"(*Bounded).hasCapacity", "Lease.Release",
		},
		"../bucketindex": {"(*Index).Owner", "(*Index).Words", "(*Index).Bounds", "computeBucket", "computeTag", "(*Index).skipLowerTags", "(*Index).hasHigherTag"},
		"../hrw":         {"(*Table).FindBest", "(*Table).FindBestUnweighted", "(*nodeSet).resolveFirst"},
		"../keyhash":     {"(*Hasher).IsXXHash", "ViewString"},
		"../load":        {"ComputeCap"},
		"../pointset":    {"(*Set).CanSelectPrefix"},
		"../score":       {"Mix", "Compute", "(*SeedSet).FindBest", "(*SeedSet).ApproximateEntry", "IsCostBelow"},
	} {
		output, err := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-m", directory).CombinedOutput()
		require.NoError(t, err, "%s", output)
		notInlined := slices.DeleteFunc(functions, func(function string) bool { return bytes.Contains(output, []byte(": can inline "+function+"\n")) })
		assert.Empty(t, notInlined, directory)
	}
}
