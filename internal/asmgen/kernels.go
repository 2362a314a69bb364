package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// defineLaneIndexes returns the table of the 64-bit integers 0 to 15.
func defineLaneIndexes() Mem {
	return defineTable("laneIndexes", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
}

// A kernel holds the registers of a function that loops over its seeds parameter.
//
// There must be at least one full vector of seeds. The last vector ends at the last
// seed and may overlap the previous one, so a kernel never reads out of bounds.
type kernel struct {
	instructionSet
	key           VecVirtual
	multiplyLanes func(VecVirtual) VecVirtual
	seeds, scales Register  // base addresses; scales is nil if unweighted
	index         GPVirtual // of the next seed
	lastStart     GPVirtual // the index of the first seed of the last vector
}

// A weighting is the infix of a kernel's name. A weighted kernel has a scales parameter.
type weighting string

const unweighted, weighted weighting = "", "Weighted"

// beginKernel starts the assembly version of the Go kernel baseName+"Go", and loads its
// key, seeds and scales parameters. signatureFormat has %s in their position.
func beginKernel(isa instructionSet, baseName, signatureFormat string, mode weighting) kernel {
	name, parameters := baseName+string(mode)+isa.name, "key uint64, seeds []uint64"
	if mode == weighted {
		parameters += ", scales *float64"
	}
	beginFunction(name, fmt.Sprintf(signatureFormat, parameters),
		fmt.Sprintf("%s is the vector version of %sGo. len(seeds) must be at least %d.", name, baseName, isa.laneCount))
	k := kernel{
		instructionSet: isa,
		key:            isa.broadcastRegister(Load(Param("key"), GP64())),
		multiplyLanes:  isa.newMultiplier(multiplier),
		seeds:          Load(Param("seeds").Base(), GP64()),
		index:          GP64(),
		lastStart:      GP64(),
	}
	Load(Param("seeds").Len(), k.lastStart)
	if mode == weighted {
		k.scales = Load(Param("scales"), GP64())
	}
	XORQ(k.index, k.index)
	SUBQ(U8(isa.laneCount), k.lastStart)
	return k
}

// computeScores returns the scores of the vector that starts at seeds[start+offset].
func (k kernel) computeScores(start Register, offset int) VecVirtual {
	return k.multiplyLanes(k.emit(VXORPD, Mem{Base: k.seeds, Index: start, Scale: 8, Disp: 8 * offset}, k.key))
}

// emitLoop emits: for ; k.index < end; k.index += step { body }.
func (k kernel) emitLoop(end Register, step int, emitBody func()) {
	CMPQ(k.index, end)
	JGE(LabelRef("tail"))
	Label("loop")
	emitBody()
	ADDQ(U8(step), k.index)
	CMPQ(k.index, end)
	JL(LabelRef("loop"))
	Label("tail")
}

// storeResult stores lane 0 of v in the function's result number resultIndex.
func storeResult(v VecVirtual, resultIndex int) {
	result := GP64()
	VMOVQ(v.AsX(), result)
	Store(result, ReturnIndex(resultIndex))
}

// emitFindBestAVX2 emits findBestAVX2. AVX2 has no multiplication or maximum of 64-bit
// lanes, so this kernel compares only the high 32 bits of eight scores at a time. That
// is 1.4 times as fast as four full scores. The caller resolves ties with findBestGo.
func emitFindBestAVX2() {
	const laneCount = 8
	beginFunction("findBestAVX2", "func(key uint64, seeds []uint64) int",
		"findBestAVX2 is the vector version of findBestGo. len(seeds) must be at least 8.",
		"It may return -1 if two scores have the same high 32 bits.")
	k := kernel{seeds: Load(Param("seeds").Base(), GP64()), index: GP64(), lastStart: GP64()}
	SUBQ(U8(laneCount), Load(Param("seeds").Len(), k.lastStart))
	XORQ(k.index, k.index)
	emit := avx2.emit
	broadcastRegister32 := func(source GPVirtual) VecVirtual { return emit(VPSHUFD, U8(0), avx2.broadcastRegister(source)) }

	Comment("AVX2 compares signed lanes. Flipping the top bit of the key flips that of every score.")
	flippedKey := GP64()
	Load(Param("key"), flippedKey)
	BTCQ(U8(63), flippedKey)
	key := avx2.broadcastRegister(flippedKey)
	multiplierLow, multiplierHigh := broadcastConstant32(multiplier&math.MaxUint32), broadcastConstant32(multiplier>>32)
	computeScores32 := func(start Register) VecVirtual {
		first := emit(VXORPD, Mem{Base: k.seeds, Index: start, Scale: 8}, key)
		second := emit(VXORPD, Mem{Base: k.seeds, Index: start, Scale: 8, Disp: 32}, key)
		crossTerms := emit(VPADDD,
			emit(VPMULLD, multiplierHigh, emit(VSHUFPS, lowHalves, second, first)),
			emit(VPMULLD, multiplierLow, emit(VSHUFPS, highHalves, second, first)))
		carry := emit(VSHUFPS, highHalves, emit(VPMULUDQ, multiplierLow, second), emit(VPMULUDQ, multiplierLow, first))
		return emit(VPADDD, crossTerms, carry)
	}
	seedOffsets := defineTable("shuffledLaneIndexes", 1<<32, 5<<32|4, 3<<32|2, 7<<32|6) // see lowHalves

	Comment("Track each lane's highest score, and the start index of the vector that contained it.")
	minScore, step := broadcastConstant32(1<<31), broadcastConstant32(laneCount)
	maxScores, bestStarts := emit(VMOVUPD, minScore), broadcastConstant32(0)
	starts, tieMask := broadcastConstant32(0), broadcastConstant32(0)
	updateMaxima := func(scores, starts VecVirtual) {
		VPOR(emit(VPCMPEQD, maxScores, scores), tieMask, tieMask)
		VPMAXUD(emit(VANDPD, starts, emit(VPCMPGTD, maxScores, scores)), bestStarts, bestStarts)
		VPMAXSD(scores, maxScores, maxScores)
	}
	k.emitLoop(k.lastStart, laneCount, func() {
		updateMaxima(computeScores32(k.index), starts)
		VPADDD(step, starts, starts)
	})
	overlapCount := k.index
	SUBQ(k.lastStart, overlapCount)
	lastScores := computeScores32(k.lastStart)
	isOverlap := emit(VPCMPGTD, seedOffsets, broadcastRegister32(overlapCount))
	VPBLENDVB(isOverlap, minScore, lastScores, lastScores)
	updateMaxima(lastScores, broadcastRegister32(k.lastStart))

	Comment("Return -1 if any lane saw a tie, or if several lanes hold the overall maximum.")
	overallMax := reduceLanes32(VPMAXSD, maxScores)
	indexes, maxBits, tieBits, bestIndex := AllocLocal(32), GP64(), GP64(), GP64()
	VMOVDQU(emit(VPADDD, seedOffsets, bestStarts), indexes)
	VMOVMSKPS(emit(VPCMPEQD, maxScores, overallMax), maxBits.As32())
	VMOVMSKPS(tieMask, tieBits.As32())
	TZCNTL(maxBits.As32(), bestIndex.As32())
	MOVL(indexes.Idx(bestIndex, 4), bestIndex.As32())
	BLSRL(maxBits.As32(), maxBits.As32())
	ORL(maxBits.As32(), tieBits.As32())
	JZ(LabelRef("done"))
	MOVQ(I32(-1), bestIndex)
	Label("done")
	Store(bestIndex, ReturnIndex(0))
	endFunction()
}

// emitFindBestAVX512 emits findBestAVX512. Each iteration reads a pair of vectors, with
// separate accumulators to shorten the dependency chains.
func emitFindBestAVX512() {
	k := beginKernel(avx512, "findBest", "func(%s) int", unweighted)

	Comment("Track each lane's highest score, and the start index of the vector pair that contained it.")
	var maxScores, bestIndexes [2]VecVirtual
	for half := range maxScores {
		maxScores[half], bestIndexes[half] = k.broadcastConstant(0), k.broadcastConstant(0)
	}
	updateMaxima := func(half int, scores, pairStart VecVirtual) {
		isHigher := k.compareGreater(scores, maxScores[half])
		k.blendLanes(isHigher, pairStart, bestIndexes[half], bestIndexes[half])
		k.emitMax(scores, maxScores[half], maxScores[half]) // unlike a blend, independent of isHigher
	}
	lastPairStart, pairStart, step := GP64(), k.broadcastConstant(0), k.newConstantOperand(uint64(2*k.laneCount))
	LEAQ(Mem{Base: k.lastStart, Disp: -k.laneCount}, lastPairStart)
	k.emitLoop(lastPairStart, 2*k.laneCount, func() {
		updateMaxima(0, k.computeScores(k.index, 0), pairStart)
		updateMaxima(1, k.computeScores(k.index, k.laneCount), pairStart)
		VPADDQ(step, pairStart, pairStart)
	})
	updateMaxima(1, k.computeScores(k.lastStart, 0), k.broadcastRegister(lastPairStart))
	// With under two vectors of seeds, lastPairStart is negative and k.index is still zero.
	TESTQ(lastPairStart, lastPairStart)
	CMOVQLT(k.index, lastPairStart)
	updateMaxima(0, k.computeScores(lastPairStart, 0), k.broadcastRegister(lastPairStart))

	Comment("Return the lowest index among the lanes that hold the overall maximum.")
	overallMax, noIndex := k.newVector(), k.broadcastConstant(indexMask)
	k.emitMax(maxScores[0], maxScores[1], overallMax)
	overallMax = k.reduceLanes(k.emitMax, overallMax)
	for half := range maxScores {
		VPADDQ(defineLaneIndexes().Offset(8*k.laneCount*half), bestIndexes[half], bestIndexes[half])
		k.blendLanes(k.compareEqual(maxScores[half], overallMax), bestIndexes[half], noIndex, bestIndexes[half])
	}
	emitMinIndex := func(a, b, dst VecVirtual) { VPMINUD(a, b, dst) } // the high 32 bits of an index are zero
	emitMinIndex(bestIndexes[0], bestIndexes[1], bestIndexes[0])
	storeResult(k.reduceLanes(emitMinIndex, bestIndexes[0]), 0)
	endFunction()
}

// emitEntryLoop emits a loop that computes each vector of approximate entries. It calls
// emitBody twice. For the loop, overlapCount is nil. For the last vector, it holds the
// number of leading lanes that the loop has already processed.
func (k kernel) emitEntryLoop(emitBody func(entries VecVirtual, overlapCount Register)) {
	indexes, step := k.emit(VMOVUPD, defineLaneIndexes()), k.newConstantOperand(uint64(k.laneCount))
	var rankMask, complementMask, twoTo52 Op
	if k.scales == nil {
		rankMask = k.newConstantOperand((1<<62 - 1) &^ indexMask)
	} else {
		// XOR with complementMask inverts a 52-bit integer to get d, and sets the exponent
		// of 2^52. The result is the float 2^52 + d, without a conversion instruction.
		complementMask = k.newConstantOperand(math.Float64bits(0x1p52) | (1<<52 - 1))
		twoTo52 = k.newConstantOperand(math.Float64bits(0x1p52))
		rankMask = k.newConstantOperand(^uint64(indexMask))
	}
	computeEntries := func(start Register) VecVirtual {
		scores := k.computeScores(start, 0)
		if k.scales == nil { // as score.ComputeRank
			return k.emit(VORPD, indexes, k.emit(VANDNPD, rankMask, k.emit(VPSRLQ, U8(3), scores)))
		}
		// As score.ComputeCostLowerBound: d × scale × (d + 2^53).
		biased := k.emit(VXORPD, complementMask, k.emit(VPSRLQ, U8(12), scores))
		scaled := k.emit(VMULPD, Mem{Base: k.scales, Index: start, Scale: 8}, k.emit(VSUBPD, twoTo52, biased))
		return k.emit(VORPD, indexes, k.emit(VANDPD, rankMask, k.emit(VMULPD, k.emit(VADDPD, twoTo52, biased), scaled)))
	}
	k.emitLoop(k.lastStart, k.laneCount, func() {
		emitBody(computeEntries(k.index), nil)
		VPADDQ(step, indexes, indexes)
	})
	VPADDQ(defineLaneIndexes(), k.broadcastRegister(k.lastStart), indexes)
	SUBQ(k.lastStart, k.index)
	emitBody(computeEntries(k.lastStart), k.index)
}

// collectLaneMinima returns depth vectors. Vector i holds the (i+1)th lowest entry of
// each lane, or maxEntry if the lane has too few seeds.
func (k kernel) collectLaneMinima(depth int) []VecVirtual {
	Comment("Track the lowest entries of each lane, in ascending order.")
	minima := make([]VecVirtual, depth)
	for i := range minima {
		minima[i] = k.broadcastConstant(maxEntry)
	}
	k.emitEntryLoop(func(entries VecVirtual, overlapCount Register) {
		if overlapCount != nil {
			isOverlap := k.compareGreater(k.broadcastRegister(overlapCount), k.emit(VMOVUPD, defineLaneIndexes()))
			k.blendLanes(isOverlap, k.broadcastConstant(maxEntry), entries, entries)
		}
		for i := depth - 1; i > 0; i-- {
			displaced := k.newVector()
			k.emitMax(entries, minima[i-1], displaced)
			k.emitMin(displaced, minima[i], minima[i])
		}
		k.emitMin(entries, minima[0], minima[0])
	})
	return minima
}

// popMinimum returns the lowest entry of minima, and shifts the rest of its lane toward
// minima[0]. The last entry of a lane is never removed, so once it is returned, every
// later call returns it too. That is the early stop of score's SelectLowest.
func (k kernel) popMinimum(minima []VecVirtual) VecVirtual {
	Comment("Pop the overall minimum from its lane.")
	minimum := k.reduceLanes(k.emitMin, minima[0])
	isMinimum := k.compareEqual(minima[0], minimum)
	for i := range len(minima) - 1 {
		k.blendLanes(isMinimum, minima[i+1], minima[i], minima[i])
	}
	return minimum
}

// emitSelectLowest emits a kernel that stores the count lowest entries at dst.
func emitSelectLowest(isa instructionSet, mode weighting) {
	k := beginKernel(isa, "selectLowest", "func(dst *uint64, count int, %s)", mode)
	minima := k.collectLaneMinima(isa.laneDepth)
	dst, remaining := Load(Param("dst"), GP64()), Load(Param("count"), GP64())
	Label("pop")
	VMOVQ(k.popMinimum(minima).AsX(), Mem{Base: dst})
	ADDQ(U8(8), dst)
	DECQ(remaining)
	JNZ(LabelRef("pop"))
	endFunction()
}

// emitSelectLowestTwo emits a weighted kernel that returns the two lowest entries.
func emitSelectLowestTwo(isa instructionSet) {
	k := beginKernel(isa, "selectLowestTwo", "func(%s) (first, second uint64)", weighted)
	minima := k.collectLaneMinima(2)
	storeResult(k.popMinimum(minima), 0)
	storeResult(k.reduceLanes(k.emitMin, minima[0]), 1)
	endFunction()
}

// emitListAtMost emits a kernel that stores at dst the entries that are at most limit,
// and returns their count. It stores whole vectors, so it also writes after the result.
func emitListAtMost(isa instructionSet, mode weighting) {
	k := beginKernel(isa, "listAtMost", "func(dst *uint64, limit, %s) int", mode)
	dst, limit, count := Load(Param("dst"), GP64()), k.broadcastRegister(Load(Param("limit"), GP64())), GP64()
	XORQ(count, count)
	k.emitEntryLoop(func(entries VecVirtual, overlapCount Register) {
		passBits := k.extractMaskBits(k.compareGreater(entries, limit))
		XORQ(U32(1<<k.laneCount-1), passBits)
		if overlapCount != nil { // clear the bits of the overlapping lanes
			SHRXQ(overlapCount, passBits, passBits)
			SHLXQ(overlapCount, passBits, passBits)
		}
		k.compressLanes(passBits, entries)
		VMOVUPD(entries, Mem{Base: dst, Index: count, Scale: 8})
		POPCNTQ(passBits, passBits)
		ADDQ(passBits, count)
	})
	Store(count, ReturnIndex(0))
	endFunction()
}
