//go:build linux || darwin

package score

import (
	"math/rand/v2"
	"testing"

	"github.com/hashring/hashring/internal/guard"
)

func TestKernelsStayInBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	seeds, scales, buffer := guard.AllocatePage[uint64](t), guard.AllocatePage[float64](t), guard.AllocatePage[Entry](t)
	runWithEachKernel(t, func(t *testing.T) {
		for seedCount := 1; seedCount <= 300; seedCount++ {
			checkKernels(t, random, seeds[len(seeds)-seedCount:], scales[len(scales)-seedCount:], buffer)
			checkKernels(t, random, seeds[:seedCount], scales[:seedCount], buffer)
		}
	})
}
