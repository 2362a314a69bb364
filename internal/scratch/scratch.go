// Package scratch pools the temporary buffers of lookups, with bounded retention.
package scratch

import (
	"sync"
	"weak"
)

// maxRetainedBytes is the largest size that a Pool holds across a garbage collection.
const maxRetainedBytes = 256 << 10

// A Pool is a [sync.Pool] with two size classes. In a single pool, small calls would
// keep the buffers of one large call alive indefinitely. Large values are therefore
// held weakly: large calls reuse them until the next garbage collection frees them.
//
// The zero Pool is ready to use.
type Pool[T any] struct{ small, large sync.Pool }

// Get returns a value that was passed to Put, or a new zero value. byteCount is an
// estimate of the size to which the caller grows it.
func (p *Pool[T]) Get(byteCount int) *T {
	var value *T
	if byteCount <= maxRetainedBytes {
		value, _ = p.small.Get().(*T)
	} else if pointer, ok := p.large.Get().(weak.Pointer[T]); ok {
		value = pointer.Value()
	}
	if value == nil {
		return new(T)
	}
	return value
}

// Put returns value to the pool. byteCount is the one that was passed to Get.
func (p *Pool[T]) Put(value *T, byteCount int) {
	if byteCount <= maxRetainedBytes {
		p.small.Put(value)
	} else {
		p.large.Put(weak.Make(value)) //nolint:staticcheck // a weak.Pointer is pointer-shaped, so this does not allocate
	}
}

// Resize sets the length of *buffer. It keeps the elements only if the capacity suffices,
// and otherwise they are all zero.
func Resize[T any](buffer *[]T, length int) {
	if cap(*buffer) < length {
		*buffer = make([]T, length)
	}
	*buffer = (*buffer)[:length]
}
