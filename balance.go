package hashring

import (
	"encoding/binary"
	"slices"

	"github.com/hashring/hashring/internal/balance"
)

// Balance returns a ring of nodes, with the options of from, in which each node has
// Tokens and holds its fair share of the keys at replicas copies. It moves little more
// data than those shares require. from may be empty, hashed, balanced or a mix, and is
// not modified. One call can combine joins, leaves, new weights and new zones.
//
// A fair share is proportional to weight, within the limits that no node holds a key twice
// and that replicas spread over zones: zones of 4, 4 and 2 equal nodes at 3 replicas give
// 1/4, 1/4 and 1/2. Each share is within 1% of fair, or 1.5/vnodes if that is less. Only
// where those limits bind can that be missed, and then by no more than on a hashed ring.
//
// Balance also evens the primaries, which serve [Ring.Pick]. A fair primary share is any
// value from the fraction of the total weight to the copy share ÷ replicas. At the default
// vnodes, with more nodes than replicas, a node's is within 25% of that range and a zone's
// within 8%; or 50% and 25% if replicas is not a multiple of the zone count. Correcting a
// primary moves no copies. docs/balance.md lists the rare cases in which it falls short.
//
// A ring that meets all this keeps its placement, even if every weight is scaled or it was
// loaded with other vnodes. A node that replaces one of the same weight and zone takes over
// exactly its data. The number of tokens that a node gets is unspecified.
//
// Pass new nodes without Tokens. A node with Tokens is the member of from that has those
// tokens, in any order and whatever its ID, so a node renamed in from.Nodes() keeps its
// ranges. Any other node is matched by ID. Suspended nodes get their share, and their IDs
// stay suspended.
//
// The result does not depend on the order of nodes, but may depend on the release and the CPU
// architecture. So call Balance in one process, and store the result with [Ring.MarshalJSON]
// for the others to load.
//
// These are [ErrInvalid]: a nil from, a from with a layout, replicas < 1, Tokens that no
// member of from has, a new zone that differs from another only in letter case or surrounding
// white space, and nodes that [NewRing] would refuse without their tokens.
func Balance(from *Ring, nodes []Node, replicas int) (*Ring, error) {
	s := from.getSnapshot()
	switch {
	case s == nil:
		return nil, invalidf("Balance: from is nil; pass an empty Ring to balance a new cluster")
	case s.layout.IsForeign():
		return nil, invalidf("Balance: from has the %s layout, which fixes its points; pass a Ring without a layout", s.layout.Name)
	}
	if err := validateReplicas(replicas); err != nil {
		return nil, err
	}
	withoutTokens := slices.Clone(nodes)
	for i := range withoutTokens {
		withoutTokens[i].Tokens = nil
	}
	members, err := s.newMembers(withoutTokens, 0)
	if err != nil {
		return nil, err
	}
	if err := validateZoneSpellings(members, s.all.members); err != nil {
		return nil, err
	}
	indexes, err := matchMembers(s.all.members, members, nodes)
	if err != nil {
		return nil, err
	}
	if len(members) > 0 {
		for node, positions := range balance.Plan(newBalanceChange(s, members, indexes, replicas))[:len(members)] {
			for i := range positions {
				positions[i]++ // a token owns the hashes strictly below it
			}
			members[node].Tokens = positions
		}
	}
	next, err := s.withMembers(members, hasWeights(nodes))
	if err != nil {
		return nil, err
	}
	r := new(Ring)
	r.current.Store(next)
	return r, nil
}

// matchMembers returns, for each of oldMembers, its index in members, or noIndex if it
// leaves. nodes is the input that members was made from, with its Tokens.
//
// Tokens identify a member before its ID does. Among nodes with the same tokens, the one
// with the member's ID comes first, so a node copied from a member under a new ID joins.
func matchMembers(oldMembers, members []member, nodes []Node) ([]uint32, error) {
	next := placement{members: members}
	tokenNodes := make([]*Node, len(members)) // by member: its input node, if that has Tokens
	for i := range nodes {
		if n := &nodes[i]; len(n.Tokens) > 0 {
			index, _ := next.findNode(n.ID)
			if other := tokenNodes[index]; other != nil && !hasSameTokens(n, other) {
				return nil, invalidf("node %q is given twice, with different Tokens; give each ID once", n.ID)
			}
			tokenNodes[index] = n
		}
	}

	indexesByID := mapIndexes(oldMembers, members)
	indexes := slices.Repeat([]uint32{noIndex}, len(oldMembers))
	for old, index := range indexesByID {
		if index != noIndex && tokenNodes[index] != nil && hasSameTokens(tokenNodes[index], &oldMembers[old].Node) {
			indexes[old], tokenNodes[index], indexesByID[old] = index, nil, noIndex
		}
	}
	if slices.ContainsFunc(tokenNodes, func(n *Node) bool { return n != nil }) {
		if err := matchRenamedMembers(indexes, oldMembers, tokenNodes); err != nil {
			return nil, err
		}
	}
	for old, index := range indexesByID {
		if indexes[old] == noIndex && index != noIndex && tokenNodes[index] == nil {
			indexes[old] = index
		}
	}
	return indexes, nil
}

// matchRenamedMembers matches each of tokenNodes that is not nil to one of oldMembers that has
// its tokens and no entry in indexes yet, if any is left, and stores its index there.
func matchRenamedMembers(indexes []uint32, oldMembers []member, tokenNodes []*Node) error {
	encodeTokens := func(n *Node) string {
		encoded, _ := binary.Append(nil, binary.BigEndian, n.sortTokens()) // it accepts any []uint64
		return string(encoded)
	}
	unmatched := make(map[string][]int, len(oldMembers)) // has a key for matched members too
	for old := range oldMembers {
		key := encodeTokens(&oldMembers[old].Node)
		candidates := unmatched[key]
		if indexes[old] == noIndex {
			candidates = append(candidates, old)
		}
		unmatched[key] = candidates
	}
	for index, n := range tokenNodes {
		if n == nil {
			continue
		}
		key := encodeTokens(n)
		candidates, found := unmatched[key]
		if !found {
			return invalidf("Balance: node %q has Tokens that no member of from has, so its data would move; "+
				"load the stored ring first and pass it as from, or clear Tokens", n.ID)
		}
		if len(candidates) > 0 {
			indexes[candidates[0]], unmatched[key] = uint32(index), candidates[1:]
		}
	}
	return nil
}

// newBalanceChange converts the change from s to members into indexes. Its nodes are
// members, followed by those that leave. It overwrites indexes, the result of matchMembers.
func newBalanceChange(s *snapshot, members []member, indexes []uint32, replicas int) balance.Change {
	zoneIndexes := map[string]uint32{}
	getZoneIndex := func(m *member) uint32 {
		if _, found := zoneIndexes[m.Zone]; !found {
			zoneIndexes[m.Zone] = uint32(len(zoneIndexes))
		}
		return zoneIndexes[m.Zone]
	}
	nodes := make([]balance.Node, len(members))
	for i := range members {
		zone := getZoneIndex(&members[i])
		nodes[i] = balance.Node{Weight: members[i].effectiveWeight(), Zone: zone, OldZone: zone}
	}
	for old, index := range indexes {
		if zone := getZoneIndex(&s.all.members[old]); index != noIndex {
			nodes[index].OldZone = zone
		} else {
			indexes[old], nodes = uint32(len(nodes)), append(nodes, balance.Node{Zone: zone, OldZone: zone})
		}
	}

	points := s.all.order.(*ringOrder)
	owners := make([]uint32, len(points.Positions))
	for point := range owners {
		owners[point] = indexes[points.Index.Owner(point)]
	}
	return balance.Change{Nodes: nodes, Positions: points.Positions, Owners: owners, VNodes: s.vnodes, Replicas: replicas, MaxPoints: maxPoints}
}
