package balance

import "slices"

// A replicaSet is the nodes that hold one arc, ordered by the distance to their next point.
// Going down the ring it behaves as an LRU cache in which each point is an access.
type replicaSet struct {
	nodes      []uint32
	size       int      // the length of nodes in a full set
	zones      []uint32 // by node; nil if all nodes are in one zone
	zoneCounts []uint32 // by zone: scratch space, all zero between calls
}

// newReplicaSet returns an empty set of size replicas. zones has the zone of each node.
func newReplicaSet(size int, zones []uint32) replicaSet {
	lastZone := slices.Max(zones)
	if slices.Min(zones) == lastZone {
		return replicaSet{size: size}
	}
	return replicaSet{size: size, zones: zones, zoneCounts: make([]uint32, lastZone+1)}
}

// pushFront updates s to the arc below a point of node. No other node can enter the set
// there. It returns the node that leaves the set, or noNode.
func (s *replicaSet) pushFront(node uint32) (evicted uint32) {
	nodes, carried := s.nodes, node
	for i, n := range nodes {
		nodes[i], carried = carried, n
		if n == node {
			return noNode
		}
	}
	if len(nodes) < s.size {
		s.nodes = append(s.nodes, carried)
		return noNode
	}
	if s.zones == nil {
		return carried
	}

	// Evict the farthest node of the zones that have the most copies.
	evictIndex, maxCount := 0, uint32(0)
	for i, n := range nodes {
		count := s.zoneCounts[s.zones[n]] + 1
		s.zoneCounts[s.zones[n]] = count
		if count >= maxCount {
			evictIndex, maxCount = i, count
		}
	}
	keepsFarthest := s.zoneCounts[s.zones[carried]]+1 < maxCount
	for _, n := range nodes {
		s.zoneCounts[s.zones[n]] = 0
	}
	if keepsFarthest {
		for i := len(nodes) - 1; i >= evictIndex; i-- {
			nodes[i], carried = carried, nodes[i]
		}
	}
	return carried
}

// copyFrom makes s a copy of other, reusing the memory of s.nodes.
func (s *replicaSet) copyFrom(other *replicaSet) {
	s.nodes = append(s.nodes[:0], other.nodes...)
	s.size, s.zones, s.zoneCounts = other.size, other.zones, other.zoneCounts
}
