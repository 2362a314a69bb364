package score

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// generateSortedScores returns scores at every order of magnitude from 0 and from
// math.MaxUint64, including consecutive values around each power of two.
func generateSortedScores() []uint64 {
	random := rand.New(rand.NewPCG(1, 1))
	var scores []uint64
	for bit := range 64 {
		for i := range uint64(200) {
			value := random.Uint64() >> bit
			for _, score := range []uint64{1<<bit + i - 100, 1<<bit + (i-100)<<max(bit-54, 0), value, value + 1<<max(10-bit, 0)} {
				scores = append(scores, score, ^score)
			}
		}
	}
	slices.Sort(scores)
	return scores
}

func TestLogIsAccurateAndMonotonic(t *testing.T) {
	previous := math.Inf(1)
	for _, score := range generateSortedScores() {
		expected := -math.Log((float64(score) + 0.5) * 0x1p-64)
		if score >= 1<<63 {
			expected = -math.Log1p(-(float64(^score) + 0.5) * 0x1p-64)
		}
		actual := computeNegativeLog(score)
		if !(math.Abs(actual/expected-1) < 1e-11 && actual <= previous) {
			require.Failf(t, "wrong logarithm", "score %#x: actual %v, previous %v, expected %v", score, actual, previous, expected)
		}
		previous = actual
	}
}

func TestCostIsWithinItsBounds(t *testing.T) {
	for _, weight := range []float64{1e-6, 1, 3, 1e15} {
		scale := ComputeScale(weight)
		for _, score := range generateSortedScores() {
			cost := ComputeCost(score, weight)
			if ComputeCostLowerBound(score, scale) >= cost || IsCostBelow(score, scale, NewLimit(math.Float64bits(cost))) {
				require.Failf(t, "wrong bound", "score %#x, weight %v", score, weight)
			}
		}
		const typicalScore = math.MaxUint64 / 100 * 99
		limit := NewLimit(math.Float64bits(1.001 * ComputeCostLowerBound(typicalScore, scale)))
		assert.True(t, IsCostBelow(typicalScore, scale, limit), "the upper bound is over 0.1% above the lower bound")
	}
}

// The digest comes from a separate implementation of docs/placement.md.
func TestGoldenLog(t *testing.T) {
	var record []byte
	state := uint64(1)
	for i := range 100_000 {
		state = state*6364136223846793005 + 1442695040888963407
		score := state >> (i % 65)
		record = binary.LittleEndian.AppendUint64(record, math.Float64bits(computeNegativeLog(score)))
		record = binary.LittleEndian.AppendUint64(record, math.Float64bits(computeNegativeLog(^score)))
	}
	assert.Equal(t, "ef0dcbe584345a44efd3e15373fea341dd4e1dc8e1a4bd3fa0154cdf8779208b", fmt.Sprintf("%x", sha256.Sum256(record)))
}
