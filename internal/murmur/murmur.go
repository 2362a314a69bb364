// Package murmur computes the tokens of Cassandra's Murmur3Partitioner. It differs from
// standard MurmurHash3 (x64, 128 bits), because Cassandra sign-extends the last
// len(key) mod 16 bytes.
package murmur

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// c1 and c2 are the block multipliers of MurmurHash3.
const c1, c2 = 0x87c37b91114253d5, 0x4cf5ad432745937f

// Token returns the token of the partition key. Only the empty key has the token
// math.MinInt64; a key that hashes to that value gets math.MaxInt64.
func Token(key []byte) int64 {
	if len(key) == 0 {
		return math.MinInt64
	}
	var h1, h2 uint64
	tail := key
	for ; len(tail) >= 16; tail = tail[16:] {
		h1 ^= mixBlock1(binary.LittleEndian.Uint64(tail))
		h1 = (bits.RotateLeft64(h1, 27)+h2)*5 + 0x52dce729
		h2 ^= mixBlock2(binary.LittleEndian.Uint64(tail[8:]))
		h2 = (bits.RotateLeft64(h2, 31)+h1)*5 + 0x38495ab5
	}
	splitIndex := min(len(tail), 8)
	h1 ^= mixBlock1(readSignExtended(tail[:splitIndex])) ^ uint64(len(key))
	h2 ^= mixBlock2(readSignExtended(tail[splitIndex:])) ^ uint64(len(key))
	h1 += h2
	h2 += h1
	if token := int64(finalizeHash(h1) + finalizeHash(h2)); token != math.MinInt64 {
		return token
	}
	return math.MaxInt64
}

// readSignExtended reads up to 8 little-endian bytes, and sign-extends each before the XOR.
func readSignExtended(data []byte) (word uint64) {
	for i, b := range data {
		word ^= uint64(int8(b)) << (8 * i & 63)
	}
	return word
}

func mixBlock1(k uint64) uint64 { return bits.RotateLeft64(k*c1, 31) * c2 }
func mixBlock2(k uint64) uint64 { return bits.RotateLeft64(k*c2, 33) * c1 }

// finalizeHash is MurmurHash3's fmix64.
func finalizeHash(h uint64) uint64 {
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}
