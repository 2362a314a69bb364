// Package testpoints generates test inputs for the packages that sort and search ring
// positions, including distributions that are far from uniform.
package testpoints

import (
	"math"
	"math/rand/v2"
	"testing"
)

// RunWithEachDistribution runs a subtest for each distribution, in which it calls test
// with unsorted slices of 1 to 20,000 positions. random has a fixed seed.
func RunWithEachDistribution(t *testing.T, test func(t *testing.T, random *rand.Rand, positions []uint64)) {
	t.Helper()
	for name, generatePosition := range map[string]func(random *rand.Rand, i, count uint64) uint64{
		"uniform":     func(random *rand.Rand, _, _ uint64) uint64 { return random.Uint64() },
		"equidistant": func(_ *rand.Rand, i, count uint64) uint64 { return i * (math.MaxUint64 / count) },
		"equal":       func(*rand.Rand, uint64, uint64) uint64 { return 1 << 40 },
		"around zero": func(random *rand.Rand, _, _ uint64) uint64 { return random.Uint64N(50) - 25 },
		"clustered": func(random *rand.Rand, _, _ uint64) uint64 {
			return random.Uint64()&(0x1ff<<55) | random.Uint64N(1<<20)
		},
		"wide gap":  func(random *rand.Rand, _, _ uint64) uint64 { return random.Uint64N(math.MaxUint64 / 20 * 19) },
		"geometric": func(random *rand.Rand, _, _ uint64) uint64 { return random.Uint64() >> random.IntN(64) },
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			for _, count := range []uint64{1, 2, 3, 5, 16, 17, 18, 33, 64, 100, 257, 1000, 20_000} {
				positions := make([]uint64, count)
				for i := range count {
					positions[count-1-i] = generatePosition(random, i, count)
				}
				test(t, random, positions)
			}
		})
	}
}
