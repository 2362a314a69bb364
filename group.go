package hashring

import (
	"github.com/hashring/hashring/internal/keyhash"
	"github.com/hashring/hashring/internal/scratch"
)

// Batch is the keys of one Group call that one node holds.
type Batch struct {
	Node    *Node
	Indexes []int // into keys, ascending
}

const (
	maxGroupIndexes = 1 << 28
	// groupChunkSize keys are hashed and then looked up, so that their cache misses overlap.
	groupChunkSize = keyhash.MaxBatchSize
)

// Group returns keys grouped by the nodes that hold them, for a multi-get or a batched
// write: index i is in the batch of each node of Replicas(keys[i], replicas), all from one
// membership. It is several times as fast as a loop that fills a map.
//
// No batch is empty, and batches are in the order of their first keys. They belong to the
// caller, and appending to one never modifies another.
//
// The errors are those of Replicas, even without keys; [ErrTooFewNodes] comes with the
// batches of the active nodes. Over 2^28 indexes in total are [ErrInvalid].
func (r *membership) Group(keys []string, replicas int) ([]Batch, error) {
	s := r.loadSnapshot(emptyPicker)
	count, err := replicas, error(nil)
	if !s.active.hasReplicas(replicas) {
		count, err = s.clampReplicaCount(replicas)
	}
	if count == 0 || len(keys) == 0 {
		return nil, err
	}
	if uint64(len(keys))*uint64(count) > maxGroupIndexes {
		return nil, invalidf("Group: %d keys on %d replicas are over the limit of %d indexes; pass fewer keys", len(keys), count, maxGroupIndexes)
	}
	byteCount := 4 * (len(keys)*count + len(s.active.nodes)) // half of it, which cannot overflow
	b := groupBufferPool.Get(byteCount)
	scratch.Resize(&b.replicas, len(keys)*count)
	for start := 0; start < len(keys); start += groupChunkSize {
		chunk := keys[start:min(start+groupChunkSize, len(keys))]
		s.hasher.SumBatch(b.hashes[:], chunk)
		s.active.selectPrefixes(b.replicas[start*count:], b.points[:], b.hashes[:len(chunk)], count)
	}
	batches := b.buildBatches(s.active.nodes, count)
	groupBufferPool.Put(b, byteCount)
	return batches, err
}

// selectPrefixes writes the first count nodes of each hash to dst, consecutively. points is
// a buffer. On a Ring, using the index directly makes Group 1.2 to 2.3 times as fast.
func (p *placement) selectPrefixes(dst, points []uint32, hashes []uint64, count int) {
	ring, isRing := p.order.(*ringOrder)
	if !isRing || count > 1 && !ring.CanSelectPrefix(count) {
		for i, hash := range hashes {
			p.appendPrefix(dst[:i*count], hash, count)
		}
		return
	}
	ring.Index.FindAll(points, dst, hashes, ring.findPoint)
	if count == 1 {
		return
	}
	for i, hash := range hashes {
		prefix := dst[i*count:][:count]
		first, second, third, ok := ring.SelectPrefix(int(points[i]), count)
		prefix[count-1] = third // if count is 2, second overwrites it
		if prefix[0], prefix[1] = first, second; !ok {
			p.appendPrefix(prefix[:0], hash, count)
		}
	}
}

// groupBuffers is the temporary memory of one Group call.
type groupBuffers struct {
	hashes    [groupChunkSize]uint64
	points    [groupChunkSize]uint32
	replicas  []uint32 // the replicas of each key, consecutively
	ranks     []uint32 // parallel to replicas: the number of earlier keys on that node
	usedNodes []uint32 // the distinct nodes of replicas, in order of first use
	offsets   []uint32 // by node: its key count, and later its first index; all zero in the pool
}

var groupBufferPool scratch.Pool[groupBuffers]

// buildBatches is a counting sort of the key indexes by node, into one array.
func (b *groupBuffers) buildBatches(nodes []*Node, replicaCount int) []Batch {
	scratch.Resize(&b.offsets, len(nodes))
	scratch.Resize(&b.usedNodes, min(len(b.replicas), len(nodes))+1)
	scratch.Resize(&b.ranks, len(b.replicas))
	replicas, offsets, usedNodes, usedCount := b.replicas, b.offsets, b.usedNodes, 0
	ranks := b.ranks[:len(replicas)]
	for i, node := range replicas {
		rank := offsets[node]
		usedNodes[usedCount], ranks[i], offsets[node] = node, rank, rank+1
		usedCount += int((rank - 1) >> 31) // 1 if rank is 0, without a branch
	}

	batches, indexes := make([]Batch, usedCount), make([]int, len(replicas))
	var end uint32
	for i, node := range usedNodes[:usedCount] {
		offsets[node], end = end, end+offsets[node]
		batches[i] = Batch{nodes[node], indexes[offsets[node]:end:end]}
	}
	keyIndex, remaining := 0, replicaCount
	for i, node := range replicas {
		indexes[offsets[node]+ranks[i]] = keyIndex
		if remaining--; remaining == 0 {
			keyIndex, remaining = keyIndex+1, replicaCount
		}
	}
	for _, node := range usedNodes[:usedCount] {
		offsets[node] = 0
	}
	return batches
}
