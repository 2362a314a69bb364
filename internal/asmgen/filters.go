package main

import (
	"math"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// estimateError bounds how far an estimate can be below the high 32 bits of its score.
// The estimate of a score close to zero may therefore underflow.
const estimateError = 1 << 17

// newEstimator returns a function that estimates the high 32 bits of eight scores.
// lows and highs are the low and high 32 bits of key^seed.
//
// The exact value is high×low' + low×high' + (low×low')>>32, where ' marks the halves of
// multiplier. AVX2 cannot compute the last term in 32-bit lanes, so it is approximated
// from the top 16 bits of low'.
func newEstimator() func(lows, highs VecVirtual) VecVirtual {
	emit := avx2.emit
	multiplierLow, multiplierHigh := broadcastConstant32(multiplier&math.MaxUint32), broadcastConstant32(multiplier>>32)
	multiplierLowTop := broadcastConstant32(multiplier >> 16 & math.MaxUint16 * (1<<16 | 1))
	return func(lows, highs VecVirtual) VecVirtual {
		carry := emit(VPMULHUW, multiplierLowTop, lows)
		lowTerm, highTerm := emit(VPMULLD, multiplierHigh, lows), emit(VPMULLD, multiplierLow, highs)
		return emit(VPADDD, emit(VPADDD, carry, lowTerm), highTerm)
	}
}

// compareAtLeast32 returns the mask of the unsigned 32-bit lanes where a >= b.
func compareAtLeast32(a, b VecVirtual) VecVirtual {
	return avx2.emit(VPCMPEQD, a, avx2.emit(VPMAXUD, a, b))
}

// emitFilterBlocksAVX2 emits the kernel of score's thresholdFilter. Each iteration reads
// two blocks, of four seeds and four thresholds each, and stores one byte of the bitmap.
func emitFilterBlocksAVX2() {
	const blockBytes, thresholdOffset = 64, 32
	beginFunction("filterBlocksAVX2", "func(dst *uint64, key uint64, blocks [][2][4]uint64)",
		"filterBlocksAVX2 is filterBlocksGo with estimated scores. len(blocks) must be even and positive.")
	dst, remaining := Load(Param("dst"), GP64()), Load(Param("blocks").Len(), GP64())
	block, passBits := Mem{Base: Load(Param("blocks").Base(), GP64())}, GP32()
	emit, key, estimateScores := avx2.emit, avx2.broadcastRegister(Load(Param("key"), GP64())), newEstimator()

	Label("loop")
	first, second := emit(VXORPD, block, key), emit(VXORPD, block.Offset(blockBytes), key)
	thresholds := emit(VSHUFPS, highHalves, block.Offset(blockBytes+thresholdOffset), emit(VMOVUPD, block.Offset(thresholdOffset)))
	estimates := estimateScores(emit(VSHUFPS, lowHalves, second, first), emit(VSHUFPS, highHalves, second, first))
	VMOVMSKPS(emit(VPERMQ, U8(0b11011000), compareAtLeast32(estimates, thresholds)), passBits) // restores the seed order
	MOVB(passBits.As8(), Mem{Base: dst})
	ADDQ(U32(2*blockBytes), block.Base)
	INCQ(dst)
	SUBQ(U8(2), remaining)
	JNZ(LabelRef("loop"))
	endFunction()
}

// emitFilterColumnsAVX2 emits the kernel of score's columnFilter. Each iteration reads one
// row: the low 32 bits of 32 seeds, followed by their high 32 bits.
func emitFilterColumnsAVX2() {
	const columnCount, laneCount = 32, 8
	beginFunction("filterColumnsAVX2", "func(key uint64, rows [][2][32]uint32) uint32",
		"filterColumnsAVX2 returns the bit mask of the columns that may contain the highest score.",
		"rows must not be empty.")
	row, remaining := Load(Param("rows").Base(), GP64()), Load(Param("rows").Len(), GP64())
	emit, key := avx2.emit, avx2.broadcastRegister(Load(Param("key"), GP64()))
	keyLow, keyHigh := emit(VPSHUFD, U8(0), key), emit(VPSHUFD, U8(0b01010101), key)
	estimateScores := newEstimator()

	Comment("Track the highest estimate of each column.")
	var columnMaxima [columnCount / laneCount]VecVirtual
	for i := range columnMaxima {
		columnMaxima[i] = broadcastConstant32(0)
	}
	Label("loop")
	for i, maxima := range columnMaxima {
		lows := emit(VXORPD, Mem{Base: row, Disp: 4 * laneCount * i}, keyLow)
		highs := emit(VXORPD, Mem{Base: row, Disp: 4 * (columnCount + laneCount*i)}, keyHigh)
		VPMAXUD(estimateScores(lows, highs), maxima, maxima)
	}
	ADDQ(U32(8*columnCount), row)
	DECQ(remaining)
	JNZ(LabelRef("loop"))

	Comment("The threshold is the highest estimate minus estimateError, and at least zero. An estimate",
		"that may have underflowed overflows when estimateError is added, so it is ignored.")
	singleError, doubleError := broadcastConstant32(estimateError), broadcastConstant32(2*estimateError)
	threshold := doubleError
	for _, maxima := range columnMaxima {
		threshold = emit(VPMAXUD, emit(VPADDD, singleError, maxima), threshold)
	}
	threshold = emit(VPSUBD, doubleError, reduceLanes32(VPMAXUD, threshold))

	columnMask := GP32()
	XORL(columnMask, columnMask)
	for _, maxima := range slices.Backward(columnMaxima[:]) {
		passBits := GP32()
		VMOVMSKPS(compareAtLeast32(maxima, threshold), passBits)
		SHLL(U8(laneCount), columnMask)
		ORL(passBits, columnMask)
	}
	Store(columnMask, ReturnIndex(0))
	endFunction()
}
