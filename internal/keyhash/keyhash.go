// Package keyhash maps keys to 64-bit ring positions, with each hash function that the
// pickers and layouts use. A caller's key never escapes to the heap.
//
// It contains the library's only uses of unsafe: two conversions between strings and
// byte slices, for callees that neither modify nor retain their argument.
package keyhash

import (
	"crypto/md5"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/murmur"
	"github.com/hashring/hashring/internal/scratch"
)

// A Hasher is a hash function; the zero Hasher is XXH64. It dispatches with a switch,
// because the argument of a call through a func value escapes to the heap.
type Hasher struct {
	kind     hashKind
	hashFunc func([]byte) uint64 // set only for kindCustom
}

type hashKind uint8

const (
	kindXXHash hashKind = iota
	kindMD5
	kindMurmur
	kindFNV
	kindCustom
)

// These are the hash functions of the compatibility layouts. A 32-bit result is shifted
// into the high half, so that it spans the whole ring.
var (
	MD5    = Hasher{kind: kindMD5}
	Murmur = Hasher{kind: kindMurmur}
	FNV    = Hasher{kind: kindFNV}
	// hash/crc32 calls its kernel through a func value, so it needs a copy of the key too.
	CRC32 = NewCustom(func(key []byte) uint64 { return uint64(crc32.ChecksumIEEE(key)) << 32 })
)

// NewCustom returns a Hasher that calls hashFunc on a pooled copy of the key. hashFunc
// may modify that copy, but must not retain it.
func NewCustom(hashFunc func([]byte) uint64) Hasher { return Hasher{kindCustom, hashFunc} }

// NewMixed is like NewCustom, but applies the splitmix64 finalizer to each result, so that
// a weak hashFunc still gives uniform positions.
func NewMixed(hashFunc func([]byte) uint64) Hasher {
	return NewCustom(func(key []byte) uint64 {
		x := hashFunc(key)
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		return x ^ x>>31
	})
}

// IsXXHash reports whether h is XXH64. A hot path can then call xxhash directly, because
// Sum is too large to inline.
func (h *Hasher) IsXXHash() bool { return h.kind == kindXXHash }

// Sum returns the position of key.
func (h *Hasher) Sum(key string) uint64 {
	switch h.kind {
	case kindXXHash:
		return xxhash.Sum64String(key)
	case kindMD5:
		sum := md5.Sum(viewBytes(key))
		return uint64(binary.LittleEndian.Uint32(sum[:])) << 32
	case kindMurmur:
		return uint64(murmur.Token(viewBytes(key)))
	case kindFNV:
		return uint64(sumTwemproxyFNV(key)) << 32
	default:
		buffer := keyBufferPool.Get(len(key))
		*buffer = append((*buffer)[:0], key...)
		sum := h.hashFunc(slices.Clip(*buffer)) // Clip hides an earlier key's bytes
		keyBufferPool.Put(buffer, len(key))
		return sum
	}
}

var keyBufferPool scratch.Pool[[]byte]

// sumTwemproxyFNV computes twemproxy's fnv1a_64: FNV-1a with the 64-bit constants
// truncated to 32 bits, over sign-extended bytes. The empty key gives 0.
func sumTwemproxyFNV(key string) uint32 {
	if key == "" {
		return 0
	}
	h := uint32(0x84222325)
	for i := range len(key) {
		h = (h ^ uint32(int8(key[i]))) * 0x1b3
	}
	return h
}

// SumProbes returns the hashes of four fixed keys, which identify the hash function.
func (h *Hasher) SumProbes() [4]uint64 {
	return [...]uint64{h.Sum(""), h.Sum("a"), h.Sum("hashring"), h.Sum("0123456789abcdefghijklmnopqrstuvwxyz\x00\x80\xff")}
}

// ViewString returns b as a string, without copying. b must not change while the result is in use.
func ViewString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// viewBytes returns the bytes of s without copying. They must not be modified.
func viewBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
