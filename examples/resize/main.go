// Command resize adds one node to a cluster. It prints how many keys move and the
// resulting distribution under modulo hashing, a hashed Ring, Rendezvous and Balance.
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring"
)

func main() {
	nodeCount := flag.Int("nodes", 10, "number of nodes before the resize")
	vnodes := flag.Int("vnodes", 150, "number of points per node on the Ring")
	keyCount := flag.Int("keys", 100_000, "number of keys")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("resize: unexpected argument %q; use flags, as in -nodes 10", flag.Arg(0))
	}
	results, err := simulateResize(*nodeCount, *vnodes, *keyCount)
	if err != nil {
		log.Fatal("resize: ", err)
	}
	fmt.Print(formatReport(results, *vnodes, *keyCount))
}

const (
	maxNodeCount       = 10_000
	maxKeyCount        = 100_000_000
	maxBarCount        = 24 // the chart shows at most this many nodes
	fairShareBarLength = 10 // in characters
)

// A resizeResult holds the key counts of one resize under one scheme.
type resizeResult struct {
	scheme         string
	movedCount     int
	movedToNewNode int
	keyCounts      []int // by node index, after the resize
}

// simulateResize adds one node to nodeCount nodes under each scheme, and looks up keyCount
// keys before and after.
func simulateResize(nodeCount, vnodes, keyCount int) ([]resizeResult, error) {
	if nodeCount < 1 || nodeCount > maxNodeCount {
		return nil, fmt.Errorf("-nodes is %d; use 1 to %d", nodeCount, maxNodeCount)
	}
	if keyCount < 1 || keyCount > maxKeyCount {
		return nil, fmt.Errorf("-keys is %d; use 1 to %d", keyCount, maxKeyCount)
	}
	nodes := make([]hashring.Node, nodeCount+1)
	for i := range nodes {
		nodes[i] = hashring.Node{ID: formatNodeID(i), Value: i}
	}

	var results []resizeResult
	for _, s := range listSchemes(vnodes) {
		before, err := s.build(nodes[:nodeCount])
		if err != nil {
			return nil, err
		}
		after, err := s.build(nodes)
		if err != nil {
			return nil, err
		}
		r := resizeResult{scheme: s.name, keyCounts: make([]int, nodeCount+1)}
		for i := range keyCount {
			key := "key-" + strconv.Itoa(i)
			nodeIndex := after(key)
			r.keyCounts[nodeIndex]++
			if nodeIndex != before(key) {
				r.movedCount++
			}
		}
		r.movedToNewNode = r.keyCounts[nodeCount]
		results = append(results, r)
	}
	return results, nil
}

func formatNodeID(i int) string { return "node-" + strconv.Itoa(i+1) }

// A lookupFunc returns the index of the primary node of key.
type lookupFunc func(key string) int

// A scheme is one way to map keys to nodes.
type scheme struct {
	name  string
	build func([]hashring.Node) (lookupFunc, error)
}

func listSchemes(vnodes int) []scheme {
	wrapPicker := func(p hashring.Picker, err error) (lookupFunc, error) {
		return func(key string) int {
			node, _ := p.Pick(key) // fails only if there are no nodes
			return node.Value.(int)
		}, err
	}
	var balanced *hashring.Ring // the previous result, from which Balance plans the next
	return []scheme{
		{"modulo", func(nodes []hashring.Node) (lookupFunc, error) {
			return func(key string) int { return int(xxhash.Sum64String(key) % uint64(len(nodes))) }, nil
		}},
		{"Ring", func(nodes []hashring.Node) (lookupFunc, error) {
			return wrapPicker(hashring.NewRing(nodes, hashring.WithVNodes(vnodes)))
		}},
		{"Rendezvous", func(nodes []hashring.Node) (lookupFunc, error) { return wrapPicker(hashring.NewRendezvous(nodes)) }},
		{"Balance", func(nodes []hashring.Node) (_ lookupFunc, err error) {
			if balanced == nil {
				if balanced, err = hashring.NewRing(nil, hashring.WithVNodes(vnodes)); err != nil {
					return nil, err
				}
			}
			balanced, err = hashring.Balance(balanced, nodes, 1)
			return wrapPicker(balanced, err)
		}},
	}
}

// formatReport returns a table with one column for each of results.
func formatReport(results []resizeResult, vnodes, keyCount int) string {
	nodeCount := len(results[0].keyCounts)
	meanKeyCount := float64(keyCount) / float64(nodeCount)
	toPercent := func(count int) float64 { return 100 * float64(count) / float64(keyCount) }
	text := fmt.Sprintf("%d → %d nodes, %d keys, %d vnodes. Ideally %.2f%% of the keys move.\n\n",
		nodeCount-1, nodeCount, keyCount, vnodes, 100/float64(nodeCount))
	writeRow := func(label string, formatCell func(resizeResult) string) {
		var line strings.Builder
		fmt.Fprintf(&line, "%-21s", label)
		for _, r := range results {
			fmt.Fprintf(&line, "%-24s", formatCell(r))
		}
		text += strings.TrimRight(line.String(), " ") + "\n"
	}

	writeRow("", func(r resizeResult) string { return r.scheme })
	writeRow("keys moved", func(r resizeResult) string { return fmt.Sprintf("%5.2f%%", toPercent(r.movedCount)) })
	writeRow("  between old nodes", func(r resizeResult) string {
		return fmt.Sprintf("%5.2f%%", toPercent(r.movedCount-r.movedToNewNode))
	})
	writeRow("imbalance, σ/mean", func(r resizeResult) string {
		variance := 0.0
		for _, count := range r.keyCounts {
			variance += (float64(count) - meanKeyCount) * (float64(count) - meanKeyCount) / float64(nodeCount)
		}
		return fmt.Sprintf("%5.2f%%", 100*math.Sqrt(variance)/meanKeyCount)
	})
	writeRow("max/mean", func(r resizeResult) string {
		return fmt.Sprintf("%5.2f", float64(slices.Max(r.keyCounts))/meanKeyCount)
	})

	text += "\nShare of the keys after the resize"
	if nodeCount > maxBarCount {
		text += fmt.Sprintf(", last %d nodes", maxBarCount)
	}
	text += ":\n"
	for i := max(0, nodeCount-maxBarCount); i < nodeCount; i++ {
		writeRow(formatNodeID(i), func(r resizeResult) string {
			return fmt.Sprintf("%5.2f%% %s", toPercent(r.keyCounts[i]), formatBar(float64(r.keyCounts[i])/meanKeyCount))
		})
	}
	return text
}

// formatBar returns a bar whose length is proportional to ratioToMean. A truncated bar
// ends in ">".
func formatBar(ratioToMean float64) string {
	const maxLength = 16
	if length := int(math.Round(ratioToMean * fairShareBarLength)); length <= maxLength {
		return strings.Repeat("#", length)
	}
	return strings.Repeat("#", maxLength-1) + ">"
}
