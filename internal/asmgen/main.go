// Command asmgen generates the AVX2 and AVX-512 kernels of package score with avo.
// Run it with go generate. Package score defines the terms that are used here.
//
// Its functions run at generation time. They append instructions to the current
// kernel, and their results are avo's virtual registers, not values.
package main

import . "github.com/mmcloughlin/avo/build"

// These constants must equal those of package score.
const (
	multiplier = 2685821657736338717
	indexMask  = 1<<20 - 1
	maxEntry   = 0x7fe << 52
)

func main() {
	ConstraintExpr("!purego")
	emitFindBestAVX2()
	emitFilterColumnsAVX2()
	emitFilterBlocksAVX2()
	emitFindBestAVX512()
	for _, isa := range []instructionSet{avx2, avx512} {
		emitSelectLowest(isa, unweighted)
		emitSelectLowest(isa, weighted)
		emitSelectLowestTwo(isa)
		emitListAtMost(isa, unweighted)
		emitListAtMost(isa, weighted)
	}
	Generate()
}

// beginFunction starts an assembly function, and declares it in Go with the doc comment docLines.
func beginFunction(name, signature string, docLines ...string) {
	TEXT(name, NOSPLIT, signature)
	Pragma("noescape")
	Doc(docLines...)
}

// endFunction clears the upper halves of the vector registers, which would slow down
// later SSE code, and returns.
func endFunction() {
	VZEROUPPER()
	RET()
}
