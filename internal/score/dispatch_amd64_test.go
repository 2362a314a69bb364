//go:build !purego

package score

import (
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// runWithEachKernel runs test as a subtest with the Go, AVX2 and AVX-512 kernels.
func runWithEachKernel(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	defaultAVX2, defaultAVX512 := minSeedsForAVX2, minSeedsForAVX512
	defer func() { minSeedsForAVX2, minSeedsForAVX512 = defaultAVX2, defaultAVX512 }()
	runSubtest := func(name string, minSeeds int) {
		t.Run(name, func(t *testing.T) {
			if minSeeds == math.MaxInt {
				t.Skip("the CPU does not support " + name)
			}
			test(t)
		})
	}
	minSeedsForAVX2, minSeedsForAVX512 = math.MaxInt, math.MaxInt
	runSubtest("go", 0)
	minSeedsForAVX2 = defaultAVX2
	runSubtest("avx2", defaultAVX2)
	minSeedsForAVX512 = defaultAVX512
	runSubtest("avx512", defaultAVX512)
}

// When avo needs more than 16 vector registers, it allocates those that only AVX-512
// has. Running the AVX2 kernels on a CPU with AVX-512 would not detect that.
func TestAVX2KernelsDoNotRequireAVX512(t *testing.T) {
	source, err := os.ReadFile("kernels_amd64.s")
	require.NoError(t, err)
	require.NotRegexp(t, `\b[XY](1[6-9]|[23]\d)\b|AVX2\(.*\n// Requires:.*AVX512`, string(source))
}

// findBestAVX2 returns -1 only if two scores have the same high 32 bits. The
// probability of that over all of these inputs is 0.03%.
func TestFindBestAVX2RarelyFallsBack(t *testing.T) {
	requireAVX2(t)
	random, seeds := rand.New(rand.NewPCG(5, 5)), make([]uint64, 0, 1500)
	for len(seeds) < cap(seeds) {
		if seeds = append(seeds, random.Uint64()); len(seeds) >= minSeedsForAVX2 {
			key := random.Uint64()
			require.Equal(t, findBestGo(key, seeds), findBestAVX2(key, seeds), "%d seeds", len(seeds))
		}
	}
}
