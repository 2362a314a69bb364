package hashring

import (
	"iter"
	"slices"
)

// Move is a range of hashes whose keys change nodes.
type Move struct {
	Range
	// Before and After are the complete replica lists, in preference order.
	Before, After []*Node
}

// Transfer is one copy to make: merge what From holds of a range into To.
type Transfer struct{ From, To *Node }

// The lists of one Diff may hold the larger of these numbers of nodes.
const (
	maxDiffEntries         = 1 << 25
	maxDiffEntriesPerPoint = 16
)

// Diff returns every range whose primary or set of replicas differs between two rings. The
// moves are sorted and disjoint, and adjacent moves with equal lists are merged. To plan a
// change, [Ring.Clone] the ring, change the clone and compare the two. It ignores suspension.
// It takes one replica count; package topology also plans a change of that count.
//
// A ring with fewer nodes than replicas, or none, gives shorter lists, so Diff also plans a
// bootstrap or a shutdown. A nil ring, rings with different hashes or layouts, and
// replicas < 1 are [ErrInvalid]. So is a result whose lists hold over 2^25 nodes in total and
// over 16 for each point of the two rings, which requires more than 8 replicas.
func Diff(before, after *Ring, replicas int) ([]Move, error) {
	from, to := before.getSnapshot(), after.getSnapshot()
	switch {
	case from == nil || to == nil:
		return nil, invalidf("Diff: before or after is nil; pass an empty Ring to plan a bootstrap or a shutdown")
	case from.layout.Name != to.layout.Name:
		return nil, invalidf("Diff: the rings have layouts %q and %q, so their ranges are not comparable; compare them key by key", from.layout.Name, to.layout.Name)
	case from.hasher.SumProbes() != to.hasher.SumProbes():
		return nil, invalidf("Diff: the rings have different hashes, so their ranges are not comparable; compare them key by key")
	}
	if err := validateReplicas(replicas); err != nil {
		return nil, err
	}
	if err := validateDiffSize(&from.all, &to.all, replicas); err != nil {
		return nil, err
	}

	const movesPerAllocation = 64
	var moves []Move
	var lists []*Node // the unused capacity for the lists of the next moves
	takeList := func(p *placement, indexes []uint32) (list []*Node) {
		if len(indexes) > cap(lists) {
			lists = make([]*Node, 0, len(indexes)*min(len(moves)+1, 2*movesPerAllocation))
		}
		if len(indexes) > 0 {
			list = p.appendNodes(lists, indexes)
			lists = list[len(list):]
		}
		return slices.Clip(list)
	}
	for m := range iterateMoves(&from.all, &to.all, replicas) {
		if len(moves) == cap(moves) {
			moves = slices.Grow(moves, len(moves)) // append's growth by a quarter would double the time of a large Diff
		}
		moves = append(moves, Move{m.Range, takeList(&from.all, m.before), takeList(&to.all, m.after)})
	}
	slices.Reverse(moves)
	return moves, nil
}

// validateDiffSize counts the entries before any is allocated, if they could exceed the limit.
func validateDiffSize(from, to *placement, replicas int) error {
	entriesPerMove := min(replicas, len(from.members)) + min(replicas, len(to.members))
	pointCount := len(from.order.(*ringOrder).Positions) + len(to.order.(*ringOrder).Positions)
	if entriesPerMove <= max(maxDiffEntriesPerPoint, maxDiffEntries/(pointCount+1)) { // there are at most pointCount+1 moves
		return nil
	}
	limit, entryCount := max(maxDiffEntries, maxDiffEntriesPerPoint*pointCount), 0
	for m := range iterateMoves(from, to, replicas) {
		if entryCount += len(m.before) + len(m.after); entryCount > limit {
			return invalidf("Diff: with %d replicas the moves would list over %d nodes; use fewer replicas", replicas, limit)
		}
	}
	return nil
}

// An indexedMove is a Move on node indexes. The next one overwrites its lists.
type indexedMove struct {
	Range
	before, after []uint32
}

// iterateMoves yields the moves between two rings, from the highest hash down.
func iterateMoves(from, to *placement, replicas int) iter.Seq[indexedMove] {
	return func(yield func(indexedMove) bool) {
		c := newRingComparison(from, to, replicas)
		before, after := c.before, c.after
		defer before.release()
		defer after.release()
		var pending indexedMove // not yielded yet, since the next arc may extend it
		hasPending := false
		for {
			arc := Range{max(before.First, after.First), min(before.Last, after.Last)}
			switch {
			case c.haveSameReplicas():
				if c.skipSharedPoints() {
					continue
				}
			case hasPending && pending.First == arc.Last+1 && slices.Equal(pending.before, before.replicas()) && slices.Equal(pending.after, after.replicas()):
				pending.First = arc.First
			case hasPending && !yield(pending):
				return
			default:
				pending = indexedMove{arc, append(pending.before[:0], before.replicas()...), append(pending.after[:0], after.replicas()...)}
				hasPending = true
			}
			if arc.First == 0 {
				break
			}
			if before.First == arc.First {
				before.next()
			}
			if after.First == arc.First {
				after.next()
			}
		}
		if hasPending {
			yield(pending)
		}
	}
}

// A ringComparison is an iterator on each of two rings, at overlapping arcs.
type ringComparison struct {
	before, after *arcIterator
	newIndexes    []uint32 // by old node: its new index, or noIndex
	// unchangedIndexes is newIndexes without the nodes that change zone. It is nil if equal base
	// orders can give different replicas, because the rounds of the two rings differ.
	unchangedIndexes []uint32
	isMarked         []bool // by new node; all false between calls
}

func newRingComparison(from, to *placement, replicas int) ringComparison {
	c := ringComparison{
		before: newArcIterator(from, replicas), after: newArcIterator(to, replicas),
		newIndexes: mapIndexes(from.members, to.members), isMarked: make([]bool, len(to.members)),
	}
	if from.zones.hasSameRounds(&to.zones, replicas) {
		c.unchangedIndexes = slices.Clone(c.newIndexes)
		for old, index := range c.newIndexes {
			if index != noIndex && from.members[old].Zone != to.members[index].Zone {
				c.unchangedIndexes[old] = noIndex
			}
		}
	}
	return c
}

// haveSameReplicas reports whether the two arcs have the same primary and set of replicas.
func (c *ringComparison) haveSameReplicas() bool {
	before, after := c.before.replicas(), c.after.replicas()
	if len(before) != len(after) {
		return false
	}
	i := 0
	for i < len(before) && c.newIndexes[before[i]] == after[i] {
		i++
	}
	if i == len(before) || i == 0 {
		return i == len(before)
	}
	for _, node := range after[i:] {
		c.isMarked[node] = true
	}
	hasLostNode := slices.ContainsFunc(before[i:], func(node uint32) bool { return c.newIndexes[node] == noIndex || !c.isMarked[c.newIndexes[node]] })
	for _, node := range after[i:] {
		c.isMarked[node] = false
	}
	return !hasLostNode
}

// skipSharedPoints moves both iterators past the points that the rings share, and reports
// whether there were any. Iterators in equal states stay equal over shared points, so no
// skipped arc is a move.
func (c *ringComparison) skipSharedPoints() bool {
	before, after := c.before, c.after
	if c.unchangedIndexes == nil || before.First != after.First ||
		!slices.EqualFunc(before.selector.selected, after.selector.selected, func(old, node uint32) bool { return c.unchangedIndexes[old] == node }) {
		return false
	}
	count := before.ring.CountSharedBelow(before.point, &after.ring.Set, after.point, c.unchangedIndexes)
	if count > 0 {
		before.seekPoint(before.point - count)
		after.seekPoint(after.point - count)
	}
	return count > 0
}

// Gained returns the nodes that take over the range: those in After whose IDs are not in
// Before. [Move.Transfers] gives the nodes that they must copy it from.
func (m Move) Gained() []*Node { return appendDifference(nil, m.After, m.Before) }

// Lost returns the nodes that may drop the range afterwards: those in Before whose IDs are
// not in After.
func (m Move) Lost() []*Node { return appendDifference(nil, m.Before, m.After) }

// maxScanLength is the longest list for which a linear scan is faster than building a map.
const maxScanLength = 16

// appendDifference appends the nodes whose IDs are not in excluded.
func appendDifference(dst, nodes, excluded []*Node) []*Node {
	var isExcluded map[string]bool
	if len(excluded) > maxScanLength {
		isExcluded = make(map[string]bool, len(excluded))
		for _, n := range excluded {
			isExcluded[n.ID] = true
		}
	}
	for i, n := range nodes {
		switch {
		case i < len(excluded) && excluded[i].ID == n.ID: // most replicas keep their index
		case isExcluded != nil && isExcluded[n.ID]:
		case isExcluded == nil && slices.ContainsFunc(excluded, func(other *Node) bool { return other.ID == n.ID }):
		default:
			dst = append(dst, n)
		}
	}
	return dst
}

// Transfers returns the copies that keep every write in the range on as many replicas as it
// had reached, or on all that remain. Copying from an arbitrary node of Before would lose
// writes that reached only a quorum.
//
// Each gained node is paired with a lost one, within zones first. An unpaired gained node
// copies from every node of Before, and an unpaired lost node copies to every node of After,
// so a bootstrap and a shutdown have no transfers. Their order is unspecified. If a From is
// dead, merge all the other nodes of Before instead.
func (m Move) Transfers() []Transfer {
	var gainedBuffer, lostBuffer [maxShortPrefix]*Node
	gained, lost := appendDifference(gainedBuffer[:0], m.After, m.Before), appendDifference(lostBuffer[:0], m.Before, m.After)
	pairCount := min(len(gained), len(lost))
	count := pairCount + (len(gained)-pairCount)*len(m.Before) + (len(lost)-pairCount)*len(m.After)
	if count == 0 {
		return nil
	}
	transfers := make([]Transfer, 0, count)
	if pairCount > 0 && len(gained)+len(lost) > 2 { // otherwise there is no choice of pairs
		transfers, gained, lost = pairWithinZones(transfers, gained, lost)
	}
	for ; len(lost) > 0 && len(gained) > 0; lost, gained = lost[1:], gained[1:] {
		transfers = append(transfers, Transfer{lost[0], gained[0]})
	}
	for _, to := range gained {
		for _, from := range m.Before {
			transfers = append(transfers, Transfer{from, to})
		}
	}
	for _, from := range lost {
		for _, to := range m.After {
			transfers = append(transfers, Transfer{from, to})
		}
	}
	return transfers
}

// pairWithinZones pairs each gained node with the first unpaired lost node of its zone. It
// appends the pairs to dst, and filters gained and lost in place to the unpaired nodes.
func pairWithinZones(dst []Transfer, gained, lost []*Node) (transfers []Transfer, unpairedGained, unpairedLost []*Node) {
	lostByZone := map[string][]int{}
	for i, n := range lost {
		lostByZone[n.Zone] = append(lostByZone[n.Zone], i)
	}
	unpairedGained = gained[:0]
	for _, to := range gained {
		if indexes := lostByZone[to.Zone]; len(indexes) > 0 {
			dst = append(dst, Transfer{lost[indexes[0]], to})
			lost[indexes[0]], lostByZone[to.Zone] = nil, indexes[1:]
		} else {
			unpairedGained = append(unpairedGained, to)
		}
	}
	return dst, unpairedGained, slices.DeleteFunc(lost, func(n *Node) bool { return n == nil })
}
