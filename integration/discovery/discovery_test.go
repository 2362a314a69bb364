package discovery

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
)

// parsePods parses a list such as "a/1 b", where pod a is in zone 1 and b has no zone.
func parsePods(list string) (pods []Pod) {
	for entry := range strings.FieldsSeq(list) {
		name, zone, _ := strings.Cut(entry, "/")
		pods = append(pods, Pod{Name: name, Addr: name + ":80", Zone: zone})
	}
	return pods
}

func formatMembers(p hashring.Picker) string {
	var list []string
	for _, n := range p.Nodes() {
		list = append(list, strings.TrimSuffix(n.ID+"/"+n.Zone, "/"))
	}
	return strings.Join(list, " ")
}

func TestApplyHandlesDuplicatesAndMissingZones(t *testing.T) {
	ketama, err := hashring.NewRing(nil, hashring.WithLayout(hashring.Ketama))
	require.NoError(t, err)
	for _, p := range []hashring.Picker{new(hashring.Ring), new(hashring.Rendezvous), ketama} {
		for _, step := range []struct {
			name, list             string
			useZones               bool
			expected, missingZones string
			err                    error
		}{
			{"duplicates count once", "c a b c", false, "a b c", "", nil},
			{"an empty list changes nothing", "", false, "a b c", "", ErrEmpty},
			{"zones are ignored without useZones", "a/1 b/2 c/3", false, "a b c", "", nil},
			{"zones are off while a member has none", "a/1 b d/1 e", true, "a b d", "b e", nil},
			{"zones are enabled in one step", "a/1 b/2 d/1 e", true, "a/1 b/2 d/1", "e", nil},
			{"a pod without a zone does not block others", "a/1 b/2 e f/3", true, "a/1 b/2 f/3", "e", nil},
			{"an entry with a zone takes precedence", "a/1 b/2 e e/3", true, "a/1 b/2 e/3", "", nil},
			{"a member keeps its zone", "a b/2 e/3", true, "a/1 b/2 e/3", "a", nil},
			{"no usable pod changes nothing", "x y", true, "a/1 b/2 e/3", "x y", ErrEmpty},
		} {
			missingZones, err := Apply(p, parsePods(step.list), step.useZones)
			require.ErrorIs(t, err, step.err, step.name)
			require.Equal(t, step.expected, formatMembers(p), step.name)
			require.Equal(t, step.missingZones, strings.Join(missingZones, " "), step.name)
		}
	}
}

func TestResultIsIndependentOfListOrder(t *testing.T) {
	list := []Pod{{"b", "new", "1"}, {"a", "x", "1"}, {"b", "old", "1"}, {"a", "x", "2"}}
	var results [2]hashring.Ring
	for i := range results {
		input := fmt.Sprint(list)
		_, err := Apply(&results[i], list, true)
		require.NoError(t, err)
		require.Equal(t, input, fmt.Sprint(list), "Apply must not modify its argument")
		slices.Reverse(list)
	}
	assert.Equal(t, results[0].Nodes(), results[1].Nodes())
}

func TestMembersKeepWeightsAndSuspensions(t *testing.T) {
	var ring hashring.Ring
	_, err := Apply(&ring, parsePods("a b"), false)
	require.NoError(t, err)
	require.NoError(t, ring.SetWeight("a", 0.5))
	ring.Suspend("b")

	_, err = Apply(&ring, parsePods("a b c"), false)
	require.NoError(t, err)
	assert.Equal(t, "a b c", formatMembers(&ring))
	assert.InDelta(t, 0.5, ring.Nodes()[0].Weight, 0)
	assert.Equal(t, []string{"b"}, ring.Suspended())
}

func TestMembersOfBalancedRingKeepTokens(t *testing.T) {
	for name, nodes := range map[string][]hashring.Node{
		"equal":    hashring.NodesOf("a", "b", "c"),
		"weighted": {{ID: "a", Weight: 1}, {ID: "b", Weight: 2}, {ID: "c", Weight: 0.5}},
		"zoned":    {{ID: "a", Zone: "1"}, {ID: "b", Zone: "2"}, {ID: "c", Zone: "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			ring, err := hashring.Balance(new(hashring.Ring), nodes, 2)
			require.NoError(t, err)
			balancedNodes, fingerprint, useZones := ring.Nodes(), ring.Fingerprint(), nodes[0].Zone != ""

			_, err = Apply(ring, parsePods("c/1 a/1 b/2"), useZones)
			require.NoError(t, err)
			assert.Equal(t, fingerprint, ring.Fingerprint())

			_, err = Apply(ring, []Pod{{"a", "moved:80", "1"}, {"b", "b:80", "2"}, {"d", "d:80", "2"}}, useZones)
			require.NoError(t, err)
			actual := ring.Nodes()
			require.Equal(t, "[a b d]", fmt.Sprint(actual))
			assert.Equal(t, "moved:80", actual[0].Value)
			assert.Equal(t, balancedNodes[0].Tokens, actual[0].Tokens)
			assert.Equal(t, balancedNodes[1].Tokens, actual[1].Tokens)
			assert.Empty(t, actual[2].Tokens)
		})
	}
}

func TestRejectedListChangesNothing(t *testing.T) {
	nodes := []hashring.Node{{ID: "a", Zone: "x", Tokens: []uint64{1}}}
	ring, err := hashring.NewRing(nodes, hashring.WithLayout(hashring.Cassandra))
	require.NoError(t, err)
	_, err = Apply(ring, parsePods("a/x"), true)
	require.NoError(t, err)
	_, err = Apply(ring, parsePods("a/x b/x"), true)
	require.ErrorIs(t, err, hashring.ErrInvalid, "the layout requires tokens for b")
	assert.Equal(t, "a/x", formatMembers(ring))

	var rendezvous hashring.Rendezvous
	_, err = Apply(&rendezvous, parsePods("a/x b/X"), true)
	require.ErrorIs(t, err, hashring.ErrInvalid, "two spellings of one zone")
	assert.Zero(t, rendezvous.Len())

	_, err = Apply(nil, parsePods("a"), false)
	require.ErrorIs(t, err, hashring.ErrInvalid)
}
