package keyhash

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The expected values are the published test vectors of each hash function.
func TestKnownHashes(t *testing.T) {
	assert.Equal(t, uint64(0xef46db3751d8e999), new(Hasher).Sum(""))
	assert.Equal(t, uint64(0x98500190)<<32, MD5.Sum("abc"), "the digest begins 90 01 50 98")
	assert.Equal(t, uint64(0xcbf43926)<<32, CRC32.Sum("123456789"))

	mixed := NewMixed(func([]byte) uint64 { return 0x9e3779b97f4a7c15 })
	assert.Equal(t, uint64(0xe220a8397b1dcdaf), mixed.Sum(""), "the first output of splitmix64 from seed 0")
}

func TestCustomHashReceivesACopyOfTheKey(t *testing.T) {
	h := NewCustom(func(key []byte) uint64 {
		defer clear(key)
		return uint64(key[0])
	})
	key := []byte("k")
	assert.Equal(t, []uint64{'k', 'k'}, []uint64{h.Sum(ViewString(key)), h.Sum(ViewString(key))})
}
