package topology

import (
	"math"

	"github.com/hashring/hashring"
)

// maxUncheckedReplicas is the largest replica count at which hashring.Diff never refuses a result for its size.
const maxUncheckedReplicas = 8

// checkComparable returns an error unless a hash means the same on both placements.
func checkComparable(a, b *placement) error {
	_, err := hashring.Diff(a.newEmptyRing(), b.newEmptyRing(), 1)
	return err
}

// checkMoveLimit returns the error of listMoves, so that no State exists whose tasks cannot be listed.
func (s *State) checkMoveLimit() error {
	if s.phase == PhaseStable || max(s.placements[0].replicas, s.placements[1].replicas) <= maxUncheckedReplicas {
		return nil
	}
	_, err := listMoves(s.getDirection())
	return err
}

// getDirection returns the placement that a changing State retires, and the one that it ends on.
func (s *State) getDirection() (from, to *placement) {
	if s.phase == PhaseCopying {
		return &s.placements[0], &s.placements[1]
	}
	return &s.placements[1], &s.placements[0]
}

// listMoves returns sorted, disjoint moves for the ranges whose replicas differ, and for those with a replica that is
// lost in from and live in to. It may also return moves that only reorder the replicas.
func listMoves(from, to *placement) ([]hashring.Move, error) {
	if from.replicas != to.replicas {
		return listMovesAcrossCounts(from, to)
	}
	moves, err := hashring.Diff(from.ring, to.ring, to.replicas)
	if err != nil {
		return nil, err
	}
	refillArcs, err := to.listArcsOf(to.selectLive(from.lostIDs))
	if len(refillArcs) == 0 {
		return moves, err
	}
	return overlayMoves(moves, refillArcs, func(move, arc *hashring.Move) (before, after []*hashring.Node) {
		if move != nil {
			return move.Before, move.After
		}
		return arc.After, arc.After
	}), nil
}

// listMovesAcrossCounts is listMoves for two replica counts, which hashring.Diff does not take. Every range moves.
func listMovesAcrossCounts(from, to *placement) ([]hashring.Move, error) {
	fromArcs, err := from.listAllArcs()
	if err != nil {
		return nil, err
	}
	toArcs, err := to.listAllArcs()
	if err != nil {
		return nil, err
	}
	return overlayMoves(fromArcs, toArcs, func(fromArc, toArc *hashring.Move) (before, after []*hashring.Node) {
		return fromArc.After, toArc.After
	}), nil
}

// overlayMoves splits the union of two sorted lists of disjoint moves at every boundary of either. combine gets the
// move of each list that covers a piece, or nil, and returns the piece's replica lists.
func overlayMoves(a, b []hashring.Move, combine func(a, b *hashring.Move) (before, after []*hashring.Node)) []hashring.Move {
	pieces := make([]hashring.Move, 0, max(len(a), len(b)))
	for first := uint64(0); ; {
		moveA, lastA := seekMove(&a, first)
		moveB, lastB := seekMove(&b, first)
		last := min(lastA, lastB)
		if moveA != nil || moveB != nil {
			before, after := combine(moveA, moveB)
			pieces = append(pieces, hashring.Move{Range: hashring.Range{First: first, Last: last}, Before: before, After: after})
		}
		if last == math.MaxUint64 {
			return pieces
		}
		first = last + 1
	}
}

// seekMove removes the moves below hash from *moves. It returns the move that contains hash, or nil in a gap, and the
// last hash of that move or gap.
func seekMove(moves *[]hashring.Move, hash uint64) (move *hashring.Move, last uint64) {
	for ; len(*moves) > 0; *moves = (*moves)[1:] {
		switch move = &(*moves)[0]; {
		case hash < move.First:
			return nil, move.First - 1
		case hash <= move.Last:
			return move, move.Last
		}
	}
	return nil, math.MaxUint64
}
