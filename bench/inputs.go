package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/hashring/hashring"
)

const (
	vnodeCount = 150  // points per node, for every ring that is searched during a lookup
	loadFactor = 1.25 // the load bound of Assign and buraksezer
)

// Both key sets are too large for a branch predictor to learn. With a fixed
// length it still predicts every branch of the hash, which is rare for real keys.
var mixedLengthKeys, fixedLengthKeys = generateKeys(8, 56), generateKeys(32, 32)

// generateKeys returns 65,536 random keys, the same in every run, with lengths
// uniform in [minLength, maxLength].
func generateKeys(minLength, maxLength int) []string {
	random, keys := rand.New(rand.NewPCG(1, 2)), make([]string, 1<<16)
	letters := make([]byte, len(keys)*maxLength)
	for i := range letters {
		letters[i] = byte('a' + random.IntN(26))
	}
	text := string(letters)
	for i := range keys {
		length := minLength + random.IntN(maxLength-minLength+1)
		keys[i], text = text[:length], text[length:]
	}
	return keys
}

// makeNames returns count distinct names. format must have one integer verb.
func makeNames(format string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf(format, i*7919)
	}
	return names
}

// makeNodeIDs returns count node IDs. The result for a smaller count is a prefix.
func makeNodeIDs(count int) []string { return makeNames("cache-%d:11211", count) }

// A nodeOption sets the zone or weight of the node at index, out of count nodes.
type nodeOption func(node *hashring.Node, index, count int)

// makeNodes returns count nodes with the IDs of makeNodeIDs and options applied.
func makeNodes(count int, options ...nodeOption) []hashring.Node {
	nodes := hashring.NodesOf(makeNodeIDs(count)...)
	for i := range nodes {
		for _, option := range options {
			option(&nodes[i], i, count)
		}
	}
	return nodes
}

func withThreeZones(node *hashring.Node, index, _ int) { node.Zone = fmt.Sprint("zone-", index%3) }

func withDistinctWeights(node *hashring.Node, index, count int) {
	node.Weight = 1 + 2*float64(index)/float64(count)
}

// withDominantZone puts half of the nodes in one zone, with weight 100. Each
// other node has weight 1 and its own zone.
func withDominantZone(node *hashring.Node, index, _ int) {
	node.Zone, node.Weight = "dominant", 100
	if index%2 == 1 {
		node.Zone, node.Weight = node.ID, 1
	}
}

// A pickerFactory creates a Ring or a Rendezvous with default options.
type pickerFactory func([]hashring.Node) hashring.Picker

func newRing(nodes []hashring.Node) hashring.Picker       { return must(hashring.NewRing(nodes)) }
func newRendezvous(nodes []hashring.Node) hashring.Picker { return must(hashring.NewRendezvous(nodes)) }
