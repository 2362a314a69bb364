package score

import (
	"math"
	"math/bits"
)

// In this file, u = (score + 0.5) / 2^64 is a score mapped to the interval (0, 1).

// ComputeCost returns -ln(u) / weight. The result is the same on every CPU.
func ComputeCost(score uint64, weight float64) float64 { return computeNegativeLog(score) / weight }

// computeNegativeLog returns -ln(u). It is part of the placement format, so no bit
// of its result may change. The names k, rest, d, z and y are those of
// docs/placement.md. The conversions to float64 prevent fused multiply-adds.
//
// With u = (1-d) / 2^k and d at most 1/2, -ln(u) = k·ln 2 + 2·atanh(d/(2-d)).
// The result never increases with score: for a fixed k every step is monotonic in d,
// and where k changes, the truncated series is below ln 2 by far more than the
// rounding error.
func computeNegativeLog(score uint64) float64 {
	k := bits.LeadingZeros64(score)
	rest := ^score & (math.MaxUint64 >> k)
	d := float64(uint32(rest>>32))*0x1p32 + (float64(uint32(rest)) + 0.5) // rounds once
	d = float64(d * math.Float64frombits(uint64(1023-64+k)<<52))          // times 2^(k-64)
	z := d / (2 - d)
	y := float64(z * z)
	sum := 2.0 / 21
	for _, coefficient := range [...]float64{2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2} {
		sum = float64(sum*y) + coefficient
	}
	return float64(float64(k)*math.Ln2) + float64(z*sum)
}

// relativeMargin widens both bounds on a cost. It exceeds the relative error of
// ComputeCost plus the rounding error of the bound.
const relativeMargin = 1e-6

// ComputeScale returns 1/weight times the constant factors of ComputeCostLowerBound,
// so that the bounds on a cost need no division.
func ComputeScale(weight float64) float64 { return (1 - relativeMargin) * 0x1p-105 / weight }

// ComputeCostLowerBound returns a value below ComputeCost(score, weight), where scale
// is ComputeScale(weight). It uses -ln(u) >= d + d²/2, with d = 1-u.
func ComputeCostLowerBound(score uint64, scale float64) float64 {
	d := float64(int64(^score >> 12)) // in units of 2^-52
	return d * scale * (d + 0x1p53)
}

// IsCostBelow reports whether an upper bound on ComputeCost(score, weight) is below
// the cost, or bound on a cost, that is packed in other. scale is ComputeScale(weight).
// A false result proves nothing. It uses -ln(u) <= (1-u)/√u, with both sides squared.
func IsCostBelow(score uint64, scale float64, other Entry) bool {
	d, u := float64(int64(^score>>12+1))*scale*((1+2*relativeMargin)*0x1p53), float64(int64(score>>11))*0x1p-53
	otherCost := math.Float64frombits(uint64(other &^ indexMask))
	return d*d < otherCost*otherCost*u
}
