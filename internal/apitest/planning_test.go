package apitest_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// A lookupModel plans by one lookup for each arc, with no iterator. Its rings use HashExact
// or a custom layout with the same inverse, so that a key can target any position.
type lookupModel struct {
	arcs      []Range // of both rings together
	makeKeyAt func(position uint64) string
}

func newLookupModel(positions []uint64, makeKeyAt func(uint64) string) lookupModel {
	m, first := lookupModel{makeKeyAt: makeKeyAt}, uint64(0)
	for _, last := range slices.Compact(slices.Sorted(slices.Values(append(positions, math.MaxUint64)))) {
		m.arcs, first = append(m.arcs, Range{First: first, Last: last}), last+1
	}
	return m
}

func (m lookupModel) findReplicas(ring *hashring.Ring, arc Range, replicas int) []*Node {
	nodes, _ := ring.Replicas(m.makeKeyAt(arc.Last), replicas) // a short list is expected
	return nodes
}

func (m lookupModel) computeRanges(ring *hashring.Ring, replicas int) map[string][]Range {
	rangesByID := map[string][]Range{}
	for _, arc := range m.arcs {
		for _, n := range m.findReplicas(ring, arc, replicas) {
			if ranges := rangesByID[n.ID]; len(ranges) > 0 && ranges[len(ranges)-1].Last+1 == arc.First {
				ranges[len(ranges)-1].Last = arc.Last
			} else {
				rangesByID[n.ID] = append(ranges, arc)
			}
		}
	}
	return rangesByID
}

func (m lookupModel) computeMoves(before, after *hashring.Ring, replicas int) (moves []hashring.Move) {
	for _, arc := range m.arcs {
		move := hashring.Move{Range: arc, Before: m.findReplicas(before, arc, replicas), After: m.findReplicas(after, arc, replicas)}
		from, to, last := fixture.GetIDs(move.Before), fixture.GetIDs(move.After), len(moves)-1
		switch {
		case len(from) == len(to) && len(fixture.SubtractIDs(from, to)) == 0 && (len(from) == 0 || from[0] == to[0]):
		case last >= 0 && moves[last].Last+1 == arc.First && slices.Equal(moves[last].Before, move.Before) && slices.Equal(moves[last].After, move.After):
			moves[last].Last = arc.Last
		default:
			moves = append(moves, move)
		}
	}
	return moves
}

func TestPlanningMatchesOneLookupPerArc(t *testing.T) {
	for seed := range uint64(fixture.ScaleCount(900)) {
		r := rand.New(rand.NewPCG(seed, 24))
		zoneCount, positionBits, isCustom := fixture.ChooseOne(r, 1, 2, 3, 3, 8), fixture.ChooseOne(r, 3, 6, 30), r.IntN(3) == 0
		var positions []uint64
		makeNode := func(id int) Node {
			n := Node{ID: fmt.Sprint(id), Zone: fmt.Sprint(min(r.IntN(zoneCount), r.IntN(8*zoneCount)))}
			for range fixture.ChooseOne(r, 1, 2, 6) {
				n.Tokens = append(n.Tokens, r.Uint64N(1<<positionBits)<<(64-positionBits)+r.Uint64N(2)) // few positions, so many ties
				positions = append(positions, n.Tokens[len(n.Tokens)-1]-1)
			}
			return n
		}
		option, makeKeyAt := hashring.WithHash(fixture.HashExact), fixture.MakeKeyAt
		if isCustom { // the last point at a position wins, so some nodes have none
			hasher := fixture.NewRing(t, nil, option)
			option = hashring.WithCustomLayout(func(key []byte) uint64 { return hasher.Hash(string(key)) }, func(nodes []Node, add func(string, uint64)) {
				for _, n := range nodes {
					add(nodes[0].ID, 1<<63-1) // the ring is never empty
					for _, token := range n.Tokens {
						add(n.ID, token-1)
					}
				}
			})
			positions = append(positions, 1<<63-1)
		}

		nodes := make([]Node, fixture.ChooseOne(r, 1, 3, 6, 20, 20, 200))
		for i := range nodes {
			nodes[i] = makeNode(i)
		}
		before := fixture.NewRing(t, nodes, option)
		for step := range 1 + r.IntN(2) {
			switch i := r.IntN(len(nodes)); r.IntN(6) {
			case 0:
				nodes = append(nodes, makeNode(1000+step))
			case 1:
				nodes = slices.Delete(nodes, i, min(i+1, len(nodes)-1))
			case 2:
				nodes[i].Zone = fmt.Sprint(r.IntN(zoneCount + 1))
			case 3:
				nodes[i].ID += "-renamed"
			case 4:
				nodes[i].Tokens = append(makeNode(0).Tokens, nodes[i].Tokens[1:]...)
			}
		}
		after, model := fixture.NewRing(t, nodes, option), newLookupModel(positions, makeKeyAt)

		replicas := fixture.ChooseOne(r, 1, 2, 3, 3, 4, 7, 19)
		require.Equal(t, model.computeMoves(before, after, replicas), fixture.Must(hashring.Diff(before, after, replicas)), "seed %d", seed)
		require.Equal(t, model.computeMoves(after, before, replicas), fixture.Must(hashring.Diff(after, before, replicas)), "seed %d", seed)
		expected := model.computeRanges(after, replicas)
		for _, n := range nodes {
			require.Equal(t, expected[n.ID], fixture.Must(after.Ranges(n.ID, replicas)), "seed %d, node %s", seed, n.ID)
		}
	}
}

// On a large ring, Ranges recomputes the points of the node. Shares visits every arc.
func TestRangesOfHashedNodesAddUpToTheirShares(t *testing.T) {
	for _, layout := range append(slices.Clone(fixture.Layouts), hashring.Native) {
		ring := fixture.NewRing(t, fixture.MakeLayoutNodes(layout, 200), hashring.WithLayout(layout))
		for id, share := range fixture.Must(ring.Shares(3)) {
			require.InDelta(t, share, fixture.RequireCanonicalRanges(t, fixture.Must(ring.Ranges(id, 3))), 1e-12, "%s, %s", layout, id)
		}
	}
}

func TestAppendingToAMoveChangesNoOther(t *testing.T) {
	before, after := fixture.NewRing(t, fixture.MakeNodes(5)), fixture.NewRing(t, fixture.MakeNodes(6))
	moves := fixture.Must(hashring.Diff(before, after, 2))
	for _, m := range moves {
		_, _ = append(m.Before, nil), append(m.After, nil)
	}
	require.Equal(t, fixture.Must(hashring.Diff(before, after, 2)), moves)
}

func TestLongListsPairWithinZones(t *testing.T) {
	var move hashring.Move
	for i := range 100 {
		move.Before = append(move.Before, &Node{ID: fmt.Sprint(i), Zone: fmt.Sprint(i % 10)})
		move.After = append(move.After, &Node{ID: fmt.Sprint(149 - i), Zone: fmt.Sprint((149 - i) % 10)})
	}
	require.Equal(t, move.Before[:50], move.Lost())
	require.Equal(t, move.After[:50], move.Gained())
	var sources, targets []*Node
	for _, transfer := range move.Transfers() {
		require.Equal(t, transfer.From.Zone, transfer.To.Zone)
		sources, targets = append(sources, transfer.From), append(targets, transfer.To)
	}
	require.ElementsMatch(t, move.Lost(), sources)
	require.ElementsMatch(t, move.Gained(), targets)
}
