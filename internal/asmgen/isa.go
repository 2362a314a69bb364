package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// An instructionSet emits the operations in which AVX2 and AVX-512 differ. Lanes have
// 64 bits, unless a name ends in 32. Operands are in the order of Go assembly, with the
// destination last, and only the first may be in memory.
type instructionSet struct {
	name      string
	laneCount int
	// laneDepth is the number of entries that the SelectLowest kernel keeps per lane.
	// The kernel stops early in the rare case that more of the result is in one lane.
	laneDepth int
}

var (
	avx2   = instructionSet{name: "AVX2", laneCount: 4, laneDepth: 5}
	avx512 = instructionSet{name: "AVX512", laneCount: 8, laneDepth: 4}
)

func (isa instructionSet) newVector() VecVirtual {
	if isa == avx2 {
		return YMM()
	}
	return ZMM()
}

// emit emits instruction with the given sources, and returns its new destination vector.
func (isa instructionSet) emit(instruction func(...Op), sources ...Op) VecVirtual {
	dst := isa.newVector()
	instruction(append(sources, dst)...)
	return dst
}

// broadcastRegister returns a new vector with the general-purpose register source in every lane.
func (isa instructionSet) broadcastRegister(source Register) VecVirtual {
	if isa == avx2 {
		low := XMM()
		VMOVQ(source, low)
		source = low
	}
	return isa.emit(VPBROADCASTQ, source)
}

var definedTables = map[string]Mem{}

// defineTable returns the read-only symbol name, and defines it as words on first use.
func defineTable(name string, words ...uint64) Mem {
	if _, ok := definedTables[name]; !ok {
		definedTables[name] = GLOBL(name, RODATA|NOPTR)
		for i, word := range words {
			DATA(8*i, U64(word))
		}
	}
	return definedTables[name]
}

// defineRepeated returns a table of four copies of word, the size of an AVX2 vector.
func defineRepeated(word uint64) Mem {
	return defineTable(fmt.Sprintf("repeated%x", word), word, word, word, word)
}

// broadcastConstant returns a new vector with word in every lane.
func (isa instructionSet) broadcastConstant(word uint64) VecVirtual {
	return isa.emit(VPBROADCASTQ, defineRepeated(word))
}

// newConstantOperand returns a read-only operand with word in every lane. It is in
// memory under AVX2, which has only 16 vector registers.
func (isa instructionSet) newConstantOperand(word uint64) Op {
	if isa == avx2 {
		return defineRepeated(word)
	}
	return isa.broadcastConstant(word)
}

// newMultiplier returns a function that multiplies each lane of v by factor, modulo
// 2^64. That function may overwrite v.
func (isa instructionSet) newMultiplier(factor uint64) func(v VecVirtual) VecVirtual {
	operand := isa.newConstantOperand(factor)
	if isa == avx512 {
		return func(v VecVirtual) VecVirtual {
			VPMULLQ(operand, v, v)
			return v
		}
	}
	// AVX2 has only VPMULUDQ, which multiplies the low 32 bits of each lane.
	emit := isa.emit
	return func(v VecVirtual) VecVirtual {
		crossTerms := emit(VPADDQ, emit(VPMULUDQ, operand, emit(VPSRLQ, U8(32), v)), emit(VPMULUDQ, defineRepeated(factor>>32), v))
		return emit(VPADDQ, emit(VPSLLQ, U8(32), crossTerms), emit(VPMULUDQ, operand, v))
	}
}

// compareLanes returns a lane mask: a vector under AVX2, and a mask register under AVX-512.
func (isa instructionSet) compareLanes(avx2Instruction func(...Op), avx512Predicate uint8, a, b VecVirtual) Register {
	if isa == avx2 {
		return isa.emit(avx2Instruction, b, a)
	}
	mask := K()
	VPCMPUQ(U8(avx512Predicate), b, a, mask)
	return mask
}

// compareGreater returns the mask of the lanes where a > b. AVX2 compares signed
// lanes, which is correct for entries because their top bit is zero.
func (isa instructionSet) compareGreater(a, b VecVirtual) Register {
	const notLessOrEqual = 6
	return isa.compareLanes(VPCMPGTQ, notLessOrEqual, a, b)
}

// compareEqual returns the mask of the lanes where a == b.
func (isa instructionSet) compareEqual(a, b VecVirtual) Register {
	const equal = 0
	return isa.compareLanes(VPCMPEQQ, equal, a, b)
}

// blendLanes sets each lane of dst from ifSet or ifClear, according to mask.
func (isa instructionSet) blendLanes(mask Register, ifSet, ifClear, dst VecVirtual) {
	if isa == avx2 {
		VBLENDVPD(mask, ifSet, ifClear, dst)
	} else {
		VPBLENDMQ(ifSet, ifClear, mask, dst)
	}
}

// emitMin sets each lane of dst to the minimum of a and b. AVX2 has no minimum of
// 64-bit integers, so it requires entries, which have the same order as floats.
func (isa instructionSet) emitMin(a, b, dst VecVirtual) {
	if isa == avx2 {
		VMINPD(a, b, dst)
	} else {
		VPMINUQ(a, b, dst)
	}
}

// emitMax is like emitMin, for the maximum.
func (isa instructionSet) emitMax(a, b, dst VecVirtual) {
	if isa == avx2 {
		VMAXPD(a, b, dst)
	} else {
		VPMAXUQ(a, b, dst)
	}
}

// reduceLanes combines all lanes of v with emitOperation, and returns a new vector with
// the result in every lane.
func (isa instructionSet) reduceLanes(emitOperation func(a, b, dst VecVirtual), v VecVirtual) VecVirtual {
	const swapHalves = U8(0b01001110)
	combineWith := func(swapped VecVirtual) {
		emitOperation(swapped, v, swapped)
		v = swapped
	}
	if isa == avx512 {
		combineWith(isa.emit(VSHUFI64X2, swapHalves, v, v))
	}
	combineWith(isa.emit(VPERMQ, swapHalves, v))
	combineWith(isa.emit(VPSHUFD, swapHalves, v))
	return v
}

// extractMaskBits returns a general-purpose register whose bit i is lane i of mask.
func (isa instructionSet) extractMaskBits(mask Register) GPVirtual {
	maskBits := GP64()
	if isa == avx2 {
		VMOVMSKPD(mask, maskBits.As32())
	} else {
		KMOVB(mask, maskBits.As32())
	}
	return maskBits
}

// compressLanes moves the lanes of v that are set in maskBits to the lowest lanes, in order.
func (isa instructionSet) compressLanes(maskBits GPVirtual, v VecVirtual) {
	if isa == avx512 {
		mask := K()
		KMOVB(maskBits.As32(), mask)
		VPCOMPRESSQ(v, mask, v)
		return
	}
	// permutations[mask] has a byte for each 32-bit lane of the result: the index of its source.
	permutations := make([]uint64, 1<<isa.laneCount)
	for mask := range permutations {
		for lane := isa.laneCount - 1; lane >= 0; lane-- {
			if mask>>lane&1 == 1 {
				permutations[mask] = permutations[mask]<<16 | uint64(2*lane+1)<<8 | uint64(2*lane)
			}
		}
	}
	base := GP64()
	LEAQ(defineTable("compressPermutations", permutations...), base)
	VPERMD(v, isa.emit(VPMOVZXBD, Mem{Base: base, Index: maskBits, Scale: 8}), v)
}

// With these immediates, VSHUFPS gathers the low or the high 32 bits of the eight
// 64-bit lanes of two AVX2 vectors, in the lane order 0 1 4 5 2 3 6 7.
const lowHalves, highHalves = U8(0b10001000), U8(0b11011101)

// broadcastConstant32 returns a new AVX2 vector with value in each of its 32-bit lanes.
func broadcastConstant32(value uint64) VecVirtual { return avx2.broadcastConstant(value<<32 | value) }

// reduceLanes32 is reduceLanes for the 32-bit lanes of an AVX2 vector.
func reduceLanes32(instruction func(...Op), v VecVirtual) VecVirtual {
	const swapAdjacent = U8(0b10110001)
	v = avx2.reduceLanes(func(a, b, dst VecVirtual) { instruction(a, b, dst) }, v)
	return avx2.emit(instruction, avx2.emit(VPSHUFD, swapAdjacent, v), v)
}
