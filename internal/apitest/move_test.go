package apitest_test

import (
	"math/bits"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
)

// parseNodeList returns a node for each space-separated ID, with the first letter of the
// ID as its zone.
func parseNodeList(ids string) (nodes []*Node) {
	for id := range strings.FieldsSeq(ids) {
		nodes = append(nodes, &Node{ID: id, Zone: id[:1]})
	}
	return nodes
}

func TestTransfersMatchWorkedExamples(t *testing.T) {
	for _, c := range []struct{ before, after, expected string }{
		{"a1 b1 c1", "a1 b2 c1", "b1>b2"},
		{"a1 b1 c1", "b2 a2 c1", "a1>a2 b1>b2"},
		{"a1 b1 c1", "d1 a2 e1", "a1>a2 b1>d1 c1>e1"},
		{"a1 b1", "a1 b1 c1", "a1>c1 b1>c1"},
		{"a1 b1 c1", "a1 b2", "b1>b2 c1>a1 c1>b2"},
		{"a1 b1", "b1 a1", ""}, {"", "a1", ""}, {"a1", "", ""},
	} {
		var actual []string
		for _, transfer := range (hashring.Move{Before: parseNodeList(c.before), After: parseNodeList(c.after)}).Transfers() {
			actual = append(actual, transfer.From.ID+">"+transfer.To.ID)
		}
		assert.ElementsMatch(t, strings.Fields(c.expected), actual, "%s to %s", c.before, c.after)
	}
}

func TestTransfersPreserveCopyCountOfEveryWrite(t *testing.T) {
	r, all := rand.New(rand.NewPCG(1, 1)), parseNodeList("a1 a2 a3 b1 b2 b3 c1 c2")
	generateReplicas := func() (nodes []*Node) {
		for _, i := range r.Perm(len(all))[:1+r.IntN(5)] {
			nodes = append(nodes, all[i])
		}
		return nodes
	}
	for range 500 {
		m := hashring.Move{Before: generateReplicas(), After: generateReplicas()}
		transfers := m.Transfers()
		for writeMask := range uint(1) << len(m.Before) { // every subset of m.Before
			hadWrite, receivesWrite, copyCount := map[*Node]bool{}, map[*Node]bool{}, 0
			for i, n := range m.Before {
				hadWrite[n] = writeMask>>i&1 == 1
			}
			for _, transfer := range transfers {
				receivesWrite[transfer.To] = receivesWrite[transfer.To] || hadWrite[transfer.From]
			}
			for _, n := range m.After {
				if hadWrite[n] || receivesWrite[n] {
					copyCount++
				}
			}
			require.GreaterOrEqual(t, copyCount, min(bits.OnesCount(writeMask), len(m.After)), "%v to %v", m.Before, m.After)
		}
	}
}
