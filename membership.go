package hashring

import (
	"slices"
	"sync"
	"sync/atomic"
)

// membership is the copy-on-write state that Ring and Rendezvous embed. A reader loads the
// current snapshot. A writer holds writeMu while it builds and publishes the next one.
type membership struct {
	current atomic.Pointer[snapshot] // nil in a zero value
	writeMu sync.Mutex
}

// loadSnapshot returns the current snapshot, or initial if none has been published.
func (r *membership) loadSnapshot(initial *snapshot) *snapshot {
	if s := r.current.Load(); s != nil {
		return s
	}
	return initial
}

// updateSnapshot publishes the snapshot that derive returns, unless that is nil.
func (r *membership) updateSnapshot(initial *snapshot, derive func(*snapshot) (*snapshot, error)) error {
	r.writeMu.Lock()
	defer r.writeMu.Unlock()
	next, err := derive(r.loadSnapshot(initial))
	if next != nil {
		r.current.Store(next)
	}
	return err
}

// updateMembers is updateSnapshot for a change that cannot fail and does nothing to an
// empty picker.
func (r *membership) updateMembers(derive func(*snapshot) *snapshot) {
	_ = r.updateSnapshot(emptyPicker, func(s *snapshot) (*snapshot, error) { return derive(s), nil })
}

func (r *membership) setNodes(initial *snapshot, nodes []Node) error {
	return r.updateSnapshot(initial, func(s *snapshot) (*snapshot, error) {
		if s.hasSameNodes(nodes) {
			if s.requiresWeights == hasWeights(nodes) {
				return s, nil
			}
			// The weights that Nodes reported have now been given explicitly.
			next := *s
			next.requiresWeights = hasWeights(nodes)
			return &next, nil
		}
		members, err := s.newMembers(nodes, 0)
		if err != nil {
			return nil, err
		}
		if err := s.validateChange(members, s.all.members); err != nil {
			return nil, err
		}
		return s.withMembers(members, hasWeights(nodes))
	})
}

// hasSameNodes reports whether nodes is a valid list of exactly the members of s.
func (s *snapshot) hasSameNodes(nodes []Node) bool {
	p := &s.all
	if len(nodes) < len(p.members) || len(nodes) > len(p.members) && s.layout.IsForeign() {
		return false
	}
	var stackBits [32]uint64
	seenBits := append(stackBits[:0], make([]uint64, len(p.members)/64+1)...)
	unseenCount, node := len(p.members), -1
	for i := range nodes {
		previous, found := node, true
		if node++; node == len(p.members) || p.members[node].ID != nodes[i].ID { // lists are often sorted
			node, found = p.findNode(nodes[i].ID)
		}
		if !found || s.layout.UsesListing && i > 0 && p.members[node].inputIndex < p.members[previous].inputIndex {
			return false
		}
		if n := p.exportNode(node); !n.equal(&nodes[i]) {
			return false
		}
		unseenCount -= int(^seenBits[node/64] >> (node % 64) & 1)
		seenBits[node/64] |= 1 << (node % 64)
	}
	return unseenCount == 0
}

// validateChange rejects the likely mistakes in a change from oldMembers to members, the
// whole next membership: lost tokens, 32-bit tokens and misspelled zones. These rules do
// not apply under a layout, which must accept what the other system accepts.
func (c *config) validateChange(members, oldMembers []member) error {
	if c.layout.IsForeign() {
		return nil
	}
	allHaveTokens := true
	for i, oldIndex := range mapIndexes(members, oldMembers) {
		n, old := &members[i].Node, &Node{}
		if oldIndex != noIndex {
			old = &oldMembers[oldIndex].Node
		}
		switch {
		case len(n.Tokens) == 0 && len(old.Tokens) > 0:
			return invalidf("node %q has no Tokens but is a member with them, so its keys would move; carry the tokens over, or Remove it first", n.ID)
		case n.has32BitTokens() && !hasSameTokens(n, old):
			return invalidf("node %q has only Tokens of 32 bits, such as %d, but hashes have 64, so one node would own every key; shift each token left by 32",
				n.ID, int64(n.Tokens[0]))
		}
		allHaveTokens = allHaveTokens && len(n.Tokens) > 0
	}
	if allHaveTokens || members[0].Zone == "" { // a stored ring must load as it is
		return nil
	}
	return validateZoneSpellings(members, oldMembers)
}

func (r *membership) addNodes(initial *snapshot, nodes []Node) error {
	return r.updateSnapshot(initial, func(s *snapshot) (*snapshot, error) {
		old, nextInputIndex := s.all.members, 0
		for i := range old {
			nextInputIndex = max(nextInputIndex, old[i].inputIndex+1)
		}
		added, err := s.newMembers(nodes, nextInputIndex)
		if len(added) == 0 {
			return nil, err
		}
		merged, nextOld := make([]member, 0, len(old)+len(added)), 0
		for _, m := range added {
			node, found := s.all.findNode(m.ID)
			merged, nextOld = append(merged, old[nextOld:node]...), node
			if found {
				m.inputIndex = old[node].inputIndex
				nextOld++
			}
			merged = append(merged, m)
		}
		merged = append(merged, old[nextOld:]...)
		if err := s.validateChange(merged, old); err != nil {
			return nil, err
		}

		switch {
		case len(merged) == len(added): // every old member is replaced
			return s.withMembers(merged, hasWeights(nodes))
		case s.requiresWeights && !hasWeights(nodes):
			return nil, invalidf("node %q has no weight but the members were given weights; give it one, or Suspend it to drain it", nodes[0].ID)
		default:
			return s.withMembers(merged, s.requiresWeights)
		}
	})
}

// Remove atomically removes the members with these IDs. It ignores unknown IDs.
func (r *membership) Remove(ids ...string) {
	r.updateMembers(func(s *snapshot) *snapshot {
		isRemoved := s.all.markIDs(ids)
		if isRemoved == nil {
			return nil
		}
		remaining := make([]member, 0, len(isRemoved))
		for node := range isRemoved {
			if !isRemoved[node] {
				remaining = append(remaining, s.all.members[node])
			}
		}
		// Every subset of a valid membership is valid, so only a custom layout can fail.
		all := newPlacement(remaining, s.requiresWeights)
		if err := s.all.order.buildNext(&s.config, &all, s.all.members); err != nil {
			s.all.order.buildSubset(&s.config, &all, mapIndexes(s.all.members, remaining))
		}
		return s.withPlacement(all, s.requiresWeights)
	})
}

// SetWeight changes the weight of one member and keeps its other fields. Members without a
// weight still count as 1, and more of them may be added. An unknown id is [ErrInvalid],
// and so is weight 0: to drain a node, call Suspend.
func (r *membership) SetWeight(id string, weight float64) error {
	return r.updateSnapshot(emptyPicker, func(s *snapshot) (*snapshot, error) {
		node, found := s.all.findNode(id)
		if !found {
			return nil, invalidf("SetWeight: node %q is not a member; use Add", id)
		}
		if err := validateWeight(id, weight); err != nil {
			return nil, err
		}
		members := slices.Clone(s.all.members)
		members[node].Weight = weight
		return s.withMembers(members, s.requiresWeights)
	})
}

// Node returns the member with this ID, active or suspended.
func (r *membership) Node(id string) (*Node, bool) {
	p := &r.loadSnapshot(emptyPicker).all
	if node, found := p.findNode(id); found {
		return p.nodes[node], true
	}
	return nil, false
}

// Nodes returns the members, active or suspended, sorted by ID, or in listing order under a
// layout that depends on it. They are as they were given, except that members without a
// weight report 1 while any member has one; so Set(Nodes()) is always valid. The caller may
// modify the result, which shares only each Value with the picker.
func (r *membership) Nodes() []Node {
	s := r.loadSnapshot(emptyPicker)
	return s.all.copyNodes(s.layout.UsesListing)
}

// Len returns the number of members, active or suspended.
func (r *membership) Len() int { return len(r.loadSnapshot(emptyPicker).all.members) }

// Suspend atomically excludes members from Pick, Replicas, Walk, Group, [Bounded] and
// [ReassignItems]. Their keys spread over the active nodes, evenly over zones; without a
// layout, exactly as after Remove. It ignores unknown IDs, and is cheap if nothing changes.
//
// Suspension changes routing but not ownership: Nodes, Fingerprint, Shares, Ranges, [Diff],
// [Balance], [Assign] and encoding ignore it. A failover node has none of the old data, and
// a resumed node has missed the writes in between. So a store never suspends (see package
// topology), and a cache that resumes serves stale values until they expire or are flushed.
//
// Suspension survives Set, Add, SetWeight and decoding. It ends with Resume or when the node
// leaves. Package health suspends and resumes nodes from the results of probes.
func (r *membership) Suspend(ids ...string) { r.setSuspended(ids, true) }

// Resume undoes Suspend: the nodes get exactly the keys that they would otherwise have had.
// It ignores IDs that are not suspended.
func (r *membership) Resume(ids ...string) { r.setSuspended(ids, false) }

// Suspended returns the IDs of the suspended members, sorted.
func (r *membership) Suspended() []string {
	return slices.Clone(r.loadSnapshot(emptyPicker).suspendedIDs)
}

func (r *membership) setSuspended(ids []string, suspend bool) {
	r.updateMembers(func(s *snapshot) *snapshot {
		var isSuspended []bool // allocated at the first change
		for _, id := range ids {
			node, found := s.all.findNode(id)
			if _, wasSuspended := slices.BinarySearch(s.suspendedIDs, id); !found || wasSuspended == suspend {
				continue
			}
			if isSuspended == nil {
				isSuspended = make([]bool, len(s.all.members))
				for member, activeIndex := range mapIndexes(s.all.members, s.active.members) {
					isSuspended[member] = activeIndex == noIndex
				}
			}
			isSuspended[node] = suspend
		}
		if isSuspended == nil {
			return nil
		}
		return s.withSuspended(isSuspended)
	})
}
