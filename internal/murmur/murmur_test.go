package murmur

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The Cassandra vectors in testdata/vectors cover every value of len(key) mod 16.
func TestKnownTokens(t *testing.T) {
	assert.Equal(t, int64(math.MinInt64), Token(nil))
	assert.Equal(t, int64(-4069959284402364209), Token([]byte{0, 0, 0, 1}), "the int 1")
	assert.Equal(t, int64(8213365047359667313), Token([]byte("1")), "the text 1")
}
