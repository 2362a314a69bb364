package main

import "golang.org/x/sys/cpu"

// A vectorExtension is an instruction set for which hashring has kernels. The
// constants are ordered by register width.
type vectorExtension int

const (
	noExtension vectorExtension = iota
	avx2
	avx512
)

func (e vectorExtension) String() string {
	return [...]string{"no AVX2 or AVX-512", "AVX2 but no AVX-512", "AVX-512"}[e]
}

// godebugToDisable maps an extension to the GODEBUG value that disables it and all wider ones.
var godebugToDisable = map[vectorExtension]string{avx512: "cpu.avx512f=off", avx2: "cpu.avx512f=off,cpu.avx2=off"}

func detectWidestExtension() vectorExtension {
	switch {
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ:
		return avx512
	case cpu.X86.HasAVX2:
		return avx2
	}
	return noExtension
}

// appliesTo reports whether a CPU that supports up to widest has the extension
// that w disables. If it does not, w would duplicate another table.
func (w *workload) appliesTo(widest vectorExtension) bool { return w.disabledExtension <= widest }
