package keyhash

import "github.com/cespare/xxhash/v2"

// MaxBatchSize is the largest number of keys that SumBatch accepts.
const MaxBatchSize = 256

// SumBatch sets dst[i] to Sum(keys[i]). dst must be at least as long as keys.
//
// XXH64 branches on the key length, which a CPU mispredicts when lengths are mixed, so
// such a batch is hashed in order of length. AVX2 and AVX-512 kernels are no faster.
func (h *Hasher) SumBatch(dst []uint64, keys []string) {
	switch {
	case h.kind != kindXXHash:
		for i, key := range keys {
			dst[i] = h.Sum(key)
		}
	case shouldOrderByLength(keys):
		sumByLength(dst, keys)
	default:
		sumSequentially(dst, keys)
	}
}

func sumSequentially(dst []uint64, keys []string) {
	for i, key := range keys {
		dst[i] = xxhash.Sum64String(key)
	}
}

// longKeyLength is the key length from which ordering by length is no faster. The hash is
// then limited by memory reads, which are fastest in the original order.
const longKeyLength = 128

// shouldOrderByLength predicts whether sumByLength is faster than sumSequentially. There
// must be enough keys for lengths to repeat. The first sampleSize keys must be shorter
// than longKeyLength, and most of them must differ in length from the next key.
func shouldOrderByLength(keys []string) bool {
	const minKeyCount, sampleSize = 64, 16
	if len(keys) < minKeyCount {
		return false
	}
	lengthChangeCount := 0
	for i, key := range keys[:sampleSize] {
		if len(key) >= longKeyLength {
			return false
		}
		if len(key) != len(keys[i+1]) {
			lengthChangeCount++
		}
	}
	return lengthChangeCount > sampleSize/2
}

// sumByLength has the same result as sumSequentially, and is about 1.5 times as fast on
// 256 keys of 8 to 56 bytes. It builds a linked list for each length below longKeyLength,
// and then hashes each list. A link is a key's index plus 1, and 0 ends a list.
func sumByLength(dst []uint64, keys []string) {
	var (
		listHeads [longKeyLength]uint16
		next      [MaxBatchSize + 1]uint16
	)
	dst = dst[:len(keys):len(dst)]
	for i, key := range keys {
		if key == "" || len(key) >= longKeyLength {
			dst[i] = xxhash.Sum64String(key)
			continue
		}
		dst[i] = uint64(key[0]) // a prefetch, while the keys are read in their original order
		next[i+1], listHeads[len(key)] = listHeads[len(key)], uint16(i+1)
	}
	for _, i := range &listHeads {
		for ; i != 0; i = next[i] {
			dst[i-1] = xxhash.Sum64String(keys[i-1])
		}
	}
}
