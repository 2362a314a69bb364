package topology

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

var allPhases = []Phase{PhaseStable, PhaseCopying, PhaseSwitching, PhaseCleanup}

// newLetterRing returns a ring with one node for each letter of nodeIDs. A node has one token, at its letter's
// position in the alphabet, so the replicas of a key are consecutive letters.
func newLetterRing(nodeIDs string) *hashring.Ring {
	var nodes []hashring.Node
	for _, letter := range nodeIDs {
		nodes = append(nodes, fixture.MakeTokenNode(string(letter), getLetterToken(letter)))
	}
	return fixture.Must(hashring.NewRing(nodes))
}

func getLetterToken(letter rune) uint64 { return uint64(letter-'a'+1) << 60 }

func newLetterState(nodeIDs string, replicas int) *State {
	return fixture.Must(NewState(newLetterRing(nodeIDs), replicas))
}

// advanceTo calls AdvancePhase until state is in phase.
func advanceTo(state *State, phase Phase) *State {
	for state.Phase() != phase {
		state = fixture.Must(state.AdvancePhase())
	}
	return state
}

// beginLetterChange returns the Copying State of a change from state to newLetterRing(nodeIDs).
func beginLetterChange(state *State, nodeIDs string, replicas int) *State {
	return fixture.Must(state.BeginChange(newLetterRing(nodeIDs), replicas))
}

// listNodeIDs returns the nodes of quorums, sorted and distinct.
func listNodeIDs(quorums []Quorum) []string {
	var nodeIDs []string
	for _, quorum := range quorums {
		nodeIDs = append(nodeIDs, quorum.NodeIDs...)
	}
	slices.Sort(nodeIDs)
	return slices.Compact(nodeIDs)
}

// newRandomRing returns a ring of 5 to 9 out of 9 nodes. Most of them have the same points and zone in every call.
func newRandomRing(random *rand.Rand, hasZones bool, opts ...hashring.Option) *hashring.Ring {
	nodes := fixture.MakeNodes(9)
	for i := range nodes {
		nodes[i].Weight = fixture.ChooseOne(random, 1.0, 1, 1, 1, 1, 2)
		if hasZones {
			nodes[i].Zone = string(rune('a' + (i+random.IntN(10)/9)%3))
		}
	}
	for range random.IntN(5) {
		i := random.IntN(len(nodes))
		nodes = slices.Delete(nodes, i, i+1)
	}
	return fixture.Must(hashring.NewRing(nodes, opts...))
}

// forEachRandomState calls check with every State of seedCount random sequences of transitions.
func forEachRandomState(t *testing.T, seedCount int, check func(state *State, opts []hashring.Option)) {
	t.Helper()
	for seed := range fixture.ScaleCount(seedCount) {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		opts := [][]hashring.Option{
			{hashring.WithVNodes(3)},
			{hashring.WithVNodes(3), hashring.WithHash(fixture.HashFNV)},
			{hashring.WithCustomLayout(fixture.HashFNV, fixture.PlaceCoarsePoints)},
		}[seed%3]
		hasZones := random.IntN(2) == 0
		state := fixture.Must(NewState(newRandomRing(random, hasZones, opts...), 1+random.IntN(5)))
		for range 10 {
			check(state, opts)
			var next *State
			var err error
			switch n := random.IntN(10); {
			case n < 3:
				next, err = state.ForceMarkLost(fixture.ChooseOne(random, state.CloneRing().Nodes()...).ID)
			case state.Phase() == PhaseStable && n < 5:
				next, err = state.BeginChange(newRandomRing(random, hasZones, opts...), 1+random.IntN(5))
			case state.Phase() == PhaseStable && n < 6:
				next, err = state.BeginChange(state.CloneRing(), state.ReplicaCount())
			case state.Phase() == PhaseStable:
				next, err = state.BeginChange(newRandomRing(random, hasZones, opts...), state.ReplicaCount())
			case n < 4 && state.Phase() != PhaseCleanup:
				next, err = state.AbortChange()
			default:
				next, err = state.AdvancePhase()
			}
			if err != nil {
				require.ErrorIs(t, err, ErrDataLoss)
				continue
			}
			state = next
		}
	}
}
