package keyhash

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// maxTestKeyLength is above longKeyLength, so that both short and long keys are tested.
const maxTestKeyLength = 300

// checkSumBatch compares SumBatch on keys with xxhash. It overwrites dst.
func checkSumBatch(t *testing.T, dst []uint64, keys []string) {
	t.Helper()
	new(Hasher).SumBatch(dst, keys)
	for i, key := range keys {
		if expected := xxhash.Sum64String(key); dst[i] != expected {
			require.Equal(t, expected, dst[i], "key %d of %d, of %d bytes", i, len(keys), len(key))
		}
	}
}

func fillRandomly(b []byte) []byte {
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

// generateKeys returns keyCount random keys of 0 to maxLength bytes.
func generateKeys(random *rand.Rand, keyCount, maxLength int) []string {
	text, keys := string(fillRandomly(make([]byte, 2*maxLength+keyCount))), make([]string, keyCount)
	for i := range keys {
		keys[i] = text[random.IntN(maxLength+keyCount):][:random.IntN(maxLength+1)]
	}
	return keys
}

func TestSumBatchIsXXH64ForAnyNumberOfKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for keyCount := range MaxBatchSize + 1 {
		for _, maxLength := range []int{0, 7, 31, 32, 64, maxTestKeyLength, 5000} {
			dst := make([]uint64, keyCount+1)
			checkSumBatch(t, dst, generateKeys(random, keyCount, maxLength))
			require.Zero(t, dst[keyCount], "SumBatch wrote past len(keys)")
		}
	}
}

func TestSumByLengthIsXXH64(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for keyCount := range MaxBatchSize + 1 {
		for _, maxLength := range []int{0, 2, longKeyLength - 1, maxTestKeyLength} {
			keys, actual, expected := generateKeys(random, keyCount, maxLength), make([]uint64, keyCount), make([]uint64, keyCount)
			sumByLength(actual, keys)
			sumSequentially(expected, keys)
			require.Equal(t, expected, actual)
		}
	}
}

func TestOnlyManyShortMixedKeysAreOrdered(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	assert.True(t, shouldOrderByLength(generateKeys(random, MaxBatchSize, 56)))
	assert.False(t, shouldOrderByLength(generateKeys(random, 16, 56)), "too few keys")
	assert.False(t, shouldOrderByLength(generateKeys(random, MaxBatchSize, 1000)), "long keys")
	assert.False(t, shouldOrderByLength(slices.Repeat([]string{"one length"}, MaxBatchSize)))
}

func TestOneKeyLengthDoesNotAffectOtherResults(t *testing.T) {
	const keyCount = 64 // enough for shouldOrderByLength
	random := rand.New(rand.NewPCG(2, 2))
	text, dst := string(fillRandomly(make([]byte, maxTestKeyLength))), make([]uint64, keyCount)
	for _, otherKeys := range [][]string{
		make([]string, keyCount), generateKeys(random, keyCount, 31), generateKeys(random, keyCount, maxTestKeyLength),
	} {
		for index := range 8 {
			keys := slices.Clone(otherKeys)
			for length := range maxTestKeyLength {
				keys[index] = text[:length]
				checkSumBatch(t, dst, keys)
			}
		}
	}
}

func TestSumBatchPanicsIfDstIsTooShort(t *testing.T) {
	assert.Panics(t, func() { new(Hasher).SumBatch(make([]uint64, 15, 16), make([]string, 16)) })
}

func TestSumBatchArgumentsDoNotEscape(t *testing.T) {
	id := []byte("42")
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var dst [16]uint64
		keys := [16]string{"user:" + string(id)}
		new(Hasher).SumBatch(dst[:], keys[:])
	}))
}

// BenchmarkSum reports the time per batch of 256 keys. It cycles through too many batches
// for the branch predictor to learn their key lengths.
func BenchmarkSum(b *testing.B) {
	const batchSize, batchCount = MaxBatchSize, 256
	for _, maxLength := range []int{16, 64, 256, 4096} {
		keys, dst := generateKeys(rand.New(rand.NewPCG(3, 3)), batchSize*batchCount, maxLength), make([]uint64, batchSize)
		runBenchmark := func(name string, sum func([]uint64, []string)) {
			b.Run(fmt.Sprintf("bytes=0-%d/by=%s", maxLength, name), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					sum(dst, keys[i%batchCount*batchSize:][:batchSize])
				}
			})
		}
		runBenchmark("library", sumSequentially)
		runBenchmark("SumBatch", new(Hasher).SumBatch)
	}
}
