//go:build linux || darwin

// Package guard allocates memory between guard pages, so that an out-of-bounds access
// by assembly code crashes the test.
package guard

import (
	"os"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// AllocatePage returns one page of zeroed values, with an inaccessible page on each
// side. It is unmapped when t ends. T must not contain pointers.
func AllocatePage[T any](t *testing.T) []T {
	t.Helper()
	pageSize := os.Getpagesize()
	memory, err := syscall.Mmap(-1, 0, 3*pageSize, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, syscall.Munmap(memory)) })
	require.NoError(t, syscall.Mprotect(memory[pageSize:2*pageSize], syscall.PROT_READ|syscall.PROT_WRITE))
	first := (*T)(unsafe.Pointer(&memory[pageSize]))
	return unsafe.Slice(first, pageSize/int(unsafe.Sizeof(*first)))
}
