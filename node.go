package hashring

import (
	"math"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/hashring/hashring/internal/layout"
)

const (
	maxNodes  = 1 << 20
	maxPoints = layout.MaxPoints
	minWeight = 1e-6
	maxWeight = 1e15
)

// Node is an owner of keys, such as a server, a shard or a worker.
//
// A *Node that this package returns is shared with other callers, so treat it as
// read-only. Compare nodes by ID, since a membership change replaces the pointers.
type Node struct {
	// ID identifies the node, and is the only field that is hashed. It is opaque bytes,
	// must not be empty, and is neither trimmed nor case-folded.
	ID string `json:"id"`

	// Weight is the node's relative capacity, up to 1e15. Zero means unset and counts as
	// 1; to drain a node, call Suspend. In one call, every node has a weight or none has.
	//
	// On a Ring, weights are absolute: a node has Weight × vnodes points and needs at least
	// 10 (or vnodes, if that is less), so keep them near 1. Doubling every weight moves
	// nearly half of the keys. Rendezvous accepts weights from 1e-6, and only ratios count.
	Weight float64 `json:"weight,omitempty,omitzero" yaml:",omitempty" toml:",omitempty,omitzero" xml:",omitempty"`

	// Zone is the node's failure domain. Every node has one, or none has. Replicas use
	// every zone before any zone twice, regardless of weights: a node that is alone in its
	// zone holds a copy of every key once replicas ≥ zones.
	//
	// Zones are compared bytewise. Without a layout, a change that introduces two zones
	// which differ only in letter case or surrounding white space is [ErrInvalid], unless
	// every node has Tokens.
	Zone string `json:"zone,omitempty" yaml:",omitempty" toml:",omitempty" xml:",omitempty"`

	// Tokens are explicit points on a Ring that replace the hashed ones; [Balance] computes
	// them. Weight then affects only Balance, Bounded, Assign and ReassignItems.
	//
	// Tokens span 64 bits, so shift those of a 32-bit ring left by 32. Without a layout, new
	// tokens whose largest magnitude as an int64 is in [2^24, 2^32) are [ErrInvalid].
	Tokens []uint64 `json:"tokens,omitempty" yaml:",omitempty" toml:",omitempty"`

	// Value is the caller's data, such as a client or an address. It never affects
	// placement, and encoders omit it.
	Value any `json:"-" yaml:"-" toml:"-" xml:"-"`
}

// String returns the ID.
func (n Node) String() string { return n.ID }

// NodesOf returns a node for each ID, with no weight or zone.
func NodesOf(ids ...string) []Node {
	nodes := make([]Node, len(ids))
	for i, id := range ids {
		nodes[i].ID = id
	}
	return nodes
}

// A member is a picker's private copy of a node.
type member struct {
	Node
	inputIndex int // ascending in listing order, possibly with gaps
}

func (n Node) clone() Node {
	n.Tokens = slices.Clone(n.Tokens)
	return n
}

// equal compares all fields. Values that == cannot compare count as different.
func (n *Node) equal(other *Node) bool {
	return n.ID == other.ID && n.Weight == other.Weight && n.Zone == other.Zone && slices.Equal(n.Tokens, other.Tokens) &&
		(n.Value == nil && other.Value == nil || areValuesEqual(n.Value, other.Value))
}

func areValuesEqual(a, b any) bool {
	defer func() { _ = recover() }() // == panics on an incomparable type, at any depth
	return a == b
}

func (n *Node) effectiveWeight() float64 {
	if n.Weight == 0 {
		return 1
	}
	return n.Weight
}

func listWeights(members []member) []float64 {
	weights := make([]float64, len(members))
	for i := range members {
		weights[i] = members[i].effectiveWeight()
	}
	return weights
}

// hasWeights reports whether nodes, of which all or none have a weight, have weights.
func hasWeights(nodes []Node) bool { return len(nodes) > 0 && nodes[0].Weight != 0 }

// newMembers validates the nodes of one call and returns private copies without
// duplicates, sorted by ID. Their input indexes start at firstInputIndex.
func (c *config) newMembers(nodes []Node, firstInputIndex int) ([]member, error) {
	members, err := c.sortMembers(nodes, firstInputIndex, false)
	for i := range members {
		members[i].Node = members[i].clone()
	}
	return members, err
}

// sortMembers is newMembers without copying the tokens. If allowMixedWeights is set, only
// some nodes may have a weight.
func (c *config) sortMembers(nodes []Node, firstInputIndex int, allowMixedWeights bool) ([]member, error) {
	// The whole membership is validated later. This rejects bad input before it is copied.
	if err := c.validateNodes(len(nodes), func(i int) *Node { return &nodes[i] }); err != nil {
		return nil, err
	}
	sorted := make([]int, len(nodes))
	for i := range nodes {
		sorted[i] = i
		if !allowMixedWeights && (nodes[i].Weight != 0) != hasWeights(nodes) {
			return nil, newMissingFieldError("weight", &nodes[0], &nodes[i], hasWeights(nodes), ", and Suspend a node to drain it")
		}
	}
	slices.SortFunc(sorted, func(a, b int) int { return strings.Compare(nodes[a].ID, nodes[b].ID) })
	members := make([]member, 0, len(nodes))
	for i, index := range sorted {
		switch n := &nodes[index]; {
		case i == 0 || n.ID != nodes[sorted[i-1]].ID:
			members = append(members, member{Node: *n, inputIndex: firstInputIndex + index})
		case c.layout.IsForeign():
			return nil, invalidf("node %q is given twice, which other systems treat differently; under the %s layout give each ID once", n.ID, c.layout.Name)
		case !n.equal(&nodes[sorted[i-1]]):
			return nil, invalidf("node %q is given twice, with another Weight, Zone, Tokens or Value; give each ID once", n.ID)
		}
	}
	return members, nil
}

// validateNodes checks count nodes, except for duplicate IDs, without allocating. Every
// subset of valid nodes is valid.
func (c *config) validateNodes(count int, getNode func(i int) *Node) error {
	if count > maxNodes {
		return invalidf("%d nodes are over the limit of %d; split them over several pickers", count, maxNodes)
	}
	var totalPoints float64
	for i := range count {
		n, first := getNode(i), getNode(0)
		if n.ID == "" {
			return invalidf("the node at index %d has an empty ID", i)
		}
		if n.Weight != 0 {
			if err := validateWeight(n.ID, n.Weight); err != nil {
				return err
			}
		}
		if (n.Zone != "") != (first.Zone != "") {
			return newMissingFieldError("zone", first, n, first.Zone != "", "")
		}
		points, err := c.layout.CountPoints(n.toLayoutNode(0), c.vnodes)
		if err != nil {
			return wrapInvalid(err)
		}
		if totalPoints += points; totalPoints > maxPoints {
			return invalidf("node %q takes the ring past %d points; use lower weights, fewer vnodes or tokens, or Rendezvous", n.ID, maxPoints)
		}
	}
	return nil
}

func validateWeight(id string, weight float64) error {
	if weight >= minWeight && weight <= maxWeight {
		return nil
	}
	return invalidf("node %q has weight %v; use %v to %v, or Suspend the node to drain it", id, weight, minWeight, maxWeight)
}

// newMissingFieldError reports that exactly one of first and other has field set.
func newMissingFieldError(field string, first, other *Node, isSetOnFirst bool, advice string) error {
	if isSetOnFirst {
		first, other = other, first
	}
	return invalidf("node %q has no %s but node %q has one; give every node a %[2]s or none%[4]s", first.ID, field, other.ID, advice)
}

// validateZoneSpellings rejects two zones of members that differ only in letter case or
// surrounding white space, unless oldMembers has both.
func validateZoneSpellings(members, oldMembers []member) error {
	getOldZones := sync.OnceValue(func() map[string]bool { // needed only if two spellings exist
		oldZones := map[string]bool{}
		for i := range oldMembers {
			oldZones[oldMembers[i].Zone] = true
		}
		return oldZones
	})
	zones, spellings := map[string]bool{}, map[string]string{} // by normalized zone: its first spelling
	for i := range members {
		zone := members[i].Zone
		if zones[zone] {
			continue
		}
		zones[zone] = true
		normalized := strings.TrimSpace(zone)
		if utf8.ValidString(normalized) { // case mapping would merge all invalid bytes
			normalized = strings.ToLower(strings.ToUpper(normalized))
		}
		if other, found := spellings[normalized]; !found {
			spellings[normalized] = zone
		} else if !getOldZones()[zone] || !getOldZones()[other] {
			return invalidf("zones %q and %q (node %q) differ only in letter case or surrounding white space, so one real zone could hold two replicas; "+
				"use one spelling, or give one of them a distinct name to keep the placement", other, zone, members[i].ID)
		}
	}
	return nil
}

// has32BitTokens reports whether n.Tokens look like those of a signed or unsigned 32-bit
// ring. Smaller tokens are taken as deliberate, as in a test.
func (n *Node) has32BitTokens() bool {
	var maxMagnitude uint64
	for _, token := range n.Tokens {
		if maxMagnitude = max(maxMagnitude, min(token, -token)); maxMagnitude > math.MaxUint32 {
			return false
		}
	}
	return maxMagnitude >= 1<<24
}

// sortTokens returns a sorted copy of n.Tokens.
func (n *Node) sortTokens() []uint64 {
	tokens := slices.Clone(n.Tokens)
	slices.Sort(tokens)
	return tokens
}

// hasSameTokens reports whether a and b have the same tokens, in any order.
func hasSameTokens(a, b *Node) bool {
	return slices.Equal(a.Tokens, b.Tokens) || slices.Equal(a.sortTokens(), b.sortTokens())
}
