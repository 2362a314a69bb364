package hashring

import (
	"maps"
	"slices"

	"github.com/hashring/hashring/internal/layout"
	"github.com/hashring/hashring/internal/pointset"
)

// Layout names the placement of another system. A [Ring] created with [WithLayout] maps
// every key to the same node as that system, and has that system's limitations.
//
// Ketama, Nginx and Groupcache break ties between equal points by listing order: the
// order given to NewRing or Set, with Add appending new IDs. List the nodes in the same
// order as the other system.
type Layout string

const (
	// Native is this package's own placement, and the same as no layout.
	Native Layout = "native"
	// Ketama is libmemcached's weighted ketama. IDs are "host:port" and weights are
	// integers. A change to one node can move keys between other nodes, and a node with a
	// very small weight gets no points and comes last in Walk.
	Ketama Layout = "ketama"
	// Twemproxy is twemproxy's default, ketama with the fnv1a_64 hash, as built for amd64.
	// It is like Ketama, but the ID of a named server is its name, with a second ":11211"
	// if the name ends in one.
	Twemproxy Layout = "twemproxy"
	// GRPC is grpc-go's ring_hash at its default sizes, as built for amd64. An ID is an
	// endpoint's hash key or else its address. Weights, and the effect of a change to one
	// node on the others, are as under Ketama.
	GRPC Layout = "grpc"
	// Nginx is nginx's "hash … consistent". An ID is the text after "server", exactly as
	// written, and weights are integers.
	Nginx Layout = "nginx"
	// Groupcache is groupcache's consistenthash. WithVNodes is its replica count, by
	// default 50. It has no weights.
	Groupcache Layout = "groupcache"
	// Cassandra is Murmur3Partitioner with NetworkTopologyStrategy in one datacenter. Every
	// node has Tokens, each the uint64 of a signed token, and zones are racks. The
	// preference order is the first node of each rack, then the rest clockwise.
	Cassandra Layout = "cassandra"
)

// WithLayout makes a [Ring] place keys as another system does.
func WithLayout(l Layout) Option {
	return newOption(withLayout, func(o *options) error {
		if o.layout, o.addPoints = layout.ByName[string(l)], nil; o.layout == nil {
			return invalidf("WithLayout(%q): use one of %q", l, listLayoutNames())
		}
		return nil
	})
}

func listLayoutNames() []string { return slices.Sorted(maps.Keys(layout.ByName)) }

// WithCustomLayout makes a [Ring] place keys as any other ring does. A key belongs to the
// first point at or above hash(key), wrapping; for "strictly above", add point-1. hash is
// used without a finalizer, so shift a 32-bit hash and its points left by 32. It must meet
// the requirements of [WithHash].
//
// On each membership change, place receives what Nodes would return, in listing order,
// and calls add for every point. Of two points at one position the later one stays, and a
// node with no points comes last in Walk. place must not change the ring or retain add.
// It is not called for an empty membership, nor by Suspend or Resume.
//
// If place adds an unknown ID, no point, over 2^25 points or only points below 2^32, the
// change is [ErrInvalid]. Remove cannot fail, so in that case the remaining nodes keep
// their points. If place panics, the ring is unchanged.
//
// It replaces [WithLayout], and cannot be combined with WithHash or [WithVNodes].
func WithCustomLayout(hash func(key []byte) uint64, place func(nodes []Node, add func(id string, point uint64))) Option {
	return newOption(withCustomLayout, func(o *options) error {
		if hash == nil || place == nil {
			return invalidf("WithCustomLayout: hash or place is nil; pass both")
		}
		o.layout, o.addPoints = layout.NewCustom(hash), place
		probes, err := probeHash(withCustomLayout, &o.layout.Hasher)
		if err == nil && slices.Max(probes[:]) < 1<<32 {
			return invalidf("WithCustomLayout: hash gives only 32 bits; shift it and the points left by 32")
		}
		return err
	})
}

// buildPoints returns the points of next. oldPoints are those of oldMembers under c.
func (c *config) buildPoints(next *placement, oldPoints *pointset.Set, oldMembers []member) (points pointset.Set, err error) {
	switch nodes := toLayoutNodes(next.members); {
	case len(nodes) == 0:
	case c.addPoints != nil:
		points, err = layout.BuildCustom(nodes, func(add func(string, uint64)) { c.addPoints(next.copyNodes(true), add) })
	default:
		points, err = c.layout.Build(layout.Update{
			Hasher: &c.hasher, VNodes: c.vnodes, Nodes: nodes,
			OldNodes: toLayoutNodes(oldMembers), OldPoints: oldPoints, NewIndexes: mapIndexes(oldMembers, next.members),
		})
	}
	if err != nil {
		return points, wrapInvalid(err)
	}
	return points, nil
}

func toLayoutNodes(members []member) []layout.Node {
	nodes := make([]layout.Node, len(members))
	for i := range members {
		nodes[i] = members[i].toLayoutNode(members[i].inputIndex)
	}
	return nodes
}

func (n *Node) toLayoutNode(inputIndex int) layout.Node {
	return layout.Node{ID: n.ID, Weight: n.effectiveWeight(), Tokens: n.Tokens, InputIndex: inputIndex}
}
