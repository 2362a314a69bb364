package hashring

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/hrw"
	"github.com/hashring/hashring/internal/keyhash"
	"github.com/hashring/hashring/internal/layout"
	"github.com/hashring/hashring/internal/score"
)

// Rendezvous is highest-random-weight hashing: every node has a score for a key, and the
// node with the highest score is the primary. There is nothing to tune, but a lookup
// scores every node. In expectation, nodes own keys in proportion to their weights. Later
// replicas are biased toward small weights, since a node holds a key only once.
//
// Without weights it places keys as the Ring client of go-redis does. A key that equals
// the ID of a node ranks that node last, so give such keys a prefix.
//
// The zero Rendezvous is empty and has the default options. A Rendezvous is safe for
// concurrent use. Do not copy it; use [Rendezvous.Clone].
type Rendezvous struct{ membership }

// A scoreOrder holds a seed for each node. The base order of a key is the nodes by
// descending score:
//
//	seed  = Mix(hash(ID))
//	score = (Mix(hash(key)) ^ seed) × an odd constant
//
// With weights it is by ascending -ln(score / 2^64) / weight.
type scoreOrder struct {
	seeds      []uint64
	isWeighted bool
	table      hrw.Table
}

func (o *scoreOrder) findPrimary(hash uint64) uint32 {
	if o.isWeighted {
		return o.table.FindBest(score.Mix(hash))
	}
	return uint32(o.table.FindBestUnweighted(score.Mix(hash)))
}

// These constants do not compile if the limits of package hrw are too small.
const (
	_ uint = hrw.MaxNodes - maxNodes
	_ uint = hrw.MaxPrefixLength - maxShortPrefix
)

var emptyRendezvous = newEmptySnapshot(config{layout: layout.None})

// NewRendezvous returns a picker over nodes, which may be empty. It accepts [WithHash].
// Invalid nodes or options are [ErrInvalid].
func NewRendezvous(nodes []Node, opts ...Option) (*Rendezvous, error) {
	c, err := newRendezvousConfig(opts)
	if err != nil {
		return nil, err
	}
	r := new(Rendezvous)
	if err := r.setNodes(newEmptySnapshot(c), nodes); err != nil {
		return nil, err
	}
	return r, nil
}

// Pick returns the primary of key or, while that is suspended, its failover node. If no
// node is active, the error matches [ErrNoNodes]. It does not allocate.
func (r *Rendezvous) Pick(key string) (*Node, error) {
	s := r.loadSnapshot(emptyPicker)
	if len(s.active.nodes) == 0 {
		return nil, s.noNodesErr
	}
	o := s.active.order.(*scoreOrder)
	if s.hasher.IsXXHash() && !o.isWeighted { // the same result, with two fewer calls
		return s.active.nodes[o.table.FindBestUnweighted(score.Mix(xxhash.Sum64String(key)))], nil
	}
	return s.active.nodes[o.findPrimary(s.hasher.Sum(key))], nil
}

// PickBytes is Pick(string(key)) without the copy.
func (r *Rendezvous) PickBytes(key []byte) (*Node, error) { return r.Pick(keyhash.ViewString(key)) }

// Set replaces the membership atomically; see [Ring.Set].
func (r *Rendezvous) Set(nodes []Node) error { return r.setNodes(emptyRendezvous, nodes) }

// Add inserts each node, or replaces the member that has its ID; see [Ring.Add].
func (r *Rendezvous) Add(nodes ...Node) error { return r.addNodes(emptyRendezvous, nodes) }

// Clone returns, in constant time, an independent picker with the same nodes, options and
// suspensions.
func (r *Rendezvous) Clone() *Rendezvous {
	clone := new(Rendezvous)
	clone.current.Store(r.current.Load())
	return clone
}

func (r *Rendezvous) getSnapshot() *snapshot {
	if r == nil {
		return nil
	}
	return r.loadSnapshot(emptyRendezvous)
}

func (o *scoreOrder) selectShortPrefix(hash uint64, count int) (a, b, c, d, e uint32, ok bool) {
	var prefix shortPrefix
	ok = o.table.SelectPrefix(prefix[:count], score.Mix(hash))
	return prefix[0], prefix[1], prefix[2], prefix[3], prefix[4], ok
}

func (o *scoreOrder) findStart(hash uint64) uint64 { return score.Mix(hash) }

func (o *scoreOrder) appendCandidates(dst []uint32, start uint64, offset, count int) []uint32 {
	return o.table.AppendCandidates(dst, start, offset, count)
}

func (o *scoreOrder) appendByZone(dst []uint32, start uint64, zoneLimits []uint32) []uint32 {
	return o.table.AppendByZone(dst, start, zoneLimits)
}

func (*scoreOrder) buildNext(c *config, next *placement, _ []member) error {
	seeds := make([]uint64, len(next.members))
	for i := range next.members {
		seeds[i] = score.Mix(c.hasher.Sum(next.members[i].ID))
	}
	setScoreOrder(next, seeds)
	return nil
}

func (o *scoreOrder) buildSubset(_ *config, subset *placement, newIndexes []uint32) {
	seeds := make([]uint64, len(subset.members))
	for from, to := range newIndexes {
		if to != noIndex {
			seeds[to] = o.seeds[from]
		}
	}
	setScoreOrder(subset, seeds)
}

func setScoreOrder(p *placement, seeds []uint64) {
	if len(seeds) == 0 {
		p.order = new(scoreOrder)
		return
	}
	weights := listWeights(p.members)
	if slices.Min(weights) == slices.Max(weights) {
		weights = nil
	}
	p.zones = newZoneTable(p.members, nil, false)
	p.order = &scoreOrder{seeds, weights != nil, hrw.New(seeds, weights, p.zones.byNode, len(p.zones.sizes))}
}
