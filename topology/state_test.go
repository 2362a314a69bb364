package topology

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// lastHashKey hashes above every letter's token, so its replicas start at the first letter.
var lastHashKey = func() string {
	state := newLetterState("a", 1)
	keys := fixture.MakeKeys(1000)
	return keys[slices.IndexFunc(keys, func(key string) bool { return state.HashKey(key) > getLetterToken('o') })]
}()

func TestEachPhaseRoutesToItsRings(t *testing.T) {
	oldQuorum, newQuorum := Quorum{[]string{"a", "b", "c"}, 2}, Quorum{[]string{"b", "d"}, 2}
	stable := newLetterState("abc", 3)
	copying := beginLetterChange(stable, "bd", 2)
	switching := advanceTo(copying, PhaseSwitching)
	swapped := fixture.Must(switching.AbortChange())
	for name, test := range map[string]struct {
		state *State
		epoch uint64
		phase Phase
		write []Quorum
	}{
		"first":                 {stable, 1, PhaseStable, []Quorum{oldQuorum}},
		"copying":               {copying, 2, PhaseCopying, []Quorum{oldQuorum, newQuorum}},
		"switching":             {switching, 3, PhaseSwitching, []Quorum{newQuorum, oldQuorum}},
		"cleanup":               {advanceTo(copying, PhaseCleanup), 4, PhaseCleanup, []Quorum{newQuorum}},
		"finished":              {advanceTo(copying, PhaseStable), 5, PhaseStable, []Quorum{newQuorum}},
		"aborted in copying":    {fixture.Must(copying.AbortChange()), 3, PhaseCleanup, []Quorum{oldQuorum}},
		"aborted in switching":  {swapped, 4, PhaseSwitching, []Quorum{oldQuorum, newQuorum}},
		"aborted and finished":  {advanceTo(swapped, PhaseStable), 6, PhaseStable, []Quorum{oldQuorum}},
		"aborted a second time": {fixture.Must(swapped.AbortChange()), 5, PhaseSwitching, []Quorum{newQuorum, oldQuorum}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.epoch, test.state.Epoch())
			assert.Equal(t, test.phase, test.state.Phase())
			assert.Equal(t, Route{Read: test.write[0], Write: test.write}, test.state.RouteKey(lastHashKey))
			assert.Len(t, test.write[0].NodeIDs, test.state.ReplicaCount())
			assert.Equal(t, test.write[0].NodeIDs, fixture.CollectIDs(test.state.CloneRing().Walk(lastHashKey)))
		})
	}
}

func TestRequiredIsAMajorityCappedByTheLiveReplicas(t *testing.T) {
	expectedByLostCount := map[int][]int{1: {1, 1}, 2: {2, 1, 1}, 3: {2, 2, 1, 1}, 4: {3, 3, 2, 1, 1}, 5: {3, 3, 3, 2, 1, 1}}
	for replicas, expected := range expectedByLostCount {
		state := newLetterState("abcdef", replicas)
		for lostCount, required := range expected {
			quorum := state.RouteKey(lastHashKey).Read
			assert.Equal(t, required, quorum.Required, "%d of %d lost", lostCount, replicas)
			assert.Len(t, quorum.NodeIDs, replicas-lostCount)
			state = fixture.Must(state.ForceMarkLost(string(rune('a' + lostCount))))
		}
	}
}

func TestStateIgnoresSuspensionAndSharesNothingWithTheCaller(t *testing.T) {
	ring, target := newLetterRing("abc"), newLetterRing("bcd")
	ring.Suspend("a")
	target.Suspend("b", "c", "d")
	nodeIDs := []string{"c"}
	state := fixture.Must(fixture.Must(fixture.Must(NewState(ring, 3)).BeginChange(target, 3)).MarkLost(nodeIDs...))
	assert.Equal(t, []string{"a"}, ring.Suspended())

	ring.Remove("b")
	target.Remove("d")
	nodeIDs[0] = "a"
	state.CloneRing().Remove("a")
	state.ListLostNodes()[0] = "b"
	state.ListTasks()[0].Ranges[0].First = 1
	route := state.RouteKey(lastHashKey)
	route.Read.NodeIDs[0] = "x"
	fixture.Must(state.ForceMarkLost("a", "b"))

	expected := []Quorum{{[]string{"a", "b"}, 2}, {[]string{"b", "d"}, 2}}
	assert.Equal(t, expected, route.Write)
	assert.Equal(t, Route{Read: expected[0], Write: expected}, state.RouteKey(lastHashKey))
	assert.Zero(t, state.ListTasks()[0].Ranges[0].First)
	assert.Empty(t, state.CloneRing().Suspended())
}

func TestEachRingHasItsOwnLostNodes(t *testing.T) {
	degraded := fixture.Must(newLetterState("abcdefg", 3).MarkLost("e", "a", "e"))
	assert.Equal(t, []string{"a", "e"}, degraded.ListLostNodes())

	again := fixture.Must(degraded.MarkLost("a"))
	assert.Equal(t, degraded.Epoch()+1, again.Epoch())
	assert.Equal(t, []string{"a", "e"}, again.ListLostNodes())

	refill := fixture.Must(degraded.BeginChange(degraded.CloneRing(), 3))
	assert.Equal(t, []string{"a", "e"}, refill.ListLostNodes())
	assert.Empty(t, advanceTo(refill, PhaseSwitching).ListLostNodes())
	assert.Equal(t, []string{"a", "e"}, fixture.Must(refill.AbortChange()).ListLostNodes())
	assert.Equal(t, []string{"e"}, advanceTo(fixture.Must(refill.MarkLost("e")), PhaseStable).ListLostNodes())
}

func TestDataLossIsRefusedUnlessForced(t *testing.T) {
	requireDataLoss := func(state *State, err error) {
		t.Helper()
		require.ErrorIs(t, err, ErrDataLoss)
		require.NotErrorIs(t, err, hashring.ErrInvalid)
		require.Nil(t, state)
	}
	stable := newLetterState("abcdefg", 3)
	requireDataLoss(stable.MarkLost("a", "c"))
	requireDataLoss(fixture.Must(stable.MarkLost("g")).MarkLost("a"))
	requireDataLoss(newLetterState("abc", 1).MarkLost("a"))
	require.ErrorContains(t, fixture.GetError(stable.MarkLost("a", "b")), `["a" "b"] are 2 of the 3 replicas`)

	// A forced loss blocks only the later calls that add to it.
	forced := fixture.Must(stable.ForceMarkLost("a", "b"))
	require.NoError(t, fixture.GetError(forced.MarkLost("a", "e")))
	requireDataLoss(forced.MarkLost("c"))
	assert.Empty(t, advanceTo(fixture.Must(forced.BeginChange(forced.CloneRing(), 3)), PhaseStable).ListLostNodes())

	// h and i are only in the target, and f and g only in the old ring.
	copying := beginLetterChange(stable, "abcdehi", 3)
	requireDataLoss(copying.MarkLost("h", "i"))
	requireDataLoss(fixture.Must(copying.ForceMarkLost("h", "i")).AdvancePhase())
	require.NoError(t, fixture.GetError(fixture.Must(copying.ForceMarkLost("h", "i")).AbortChange()))

	switching := advanceTo(copying, PhaseSwitching)
	requireDataLoss(switching.MarkLost("f", "g"))
	requireDataLoss(fixture.Must(switching.ForceMarkLost("f", "g")).AbortChange())
	require.NoError(t, fixture.GetError(fixture.Must(switching.ForceMarkLost("f", "g")).AdvancePhase()))
}

func TestMarkLostAgreesWithCountingEachArc(t *testing.T) {
	forEachRandomState(t, 60, func(state *State, _ []hashring.Option) {
		for _, node := range state.CloneRing().Nodes() {
			expected := false
			for _, p := range state.listWritePlacements() {
				for _, arc := range fixture.Must(p.listAllArcs()) {
					liveIDs := p.selectLive(fixture.GetIDs(arc.After))
					expected = expected || slices.Contains(liveIDs, node.ID) && 2*(p.replicas-len(liveIDs)+1) > p.replicas
				}
			}
			_, err := state.MarkLost(node.ID)
			require.Equal(t, expected, err != nil, "MarkLost(%q): %v", node.ID, err)
		}
	})
}

func TestRefusedArgumentsAreInvalid(t *testing.T) {
	stable := newLetterState("abc", 3)
	copying := beginLetterChange(stable, "bcd", 3)
	cleanup := advanceTo(copying, PhaseCleanup)
	lastEpoch := &State{epoch: math.MaxUint64, phase: PhaseStable, placements: stable.placements}
	newRing := func(option hashring.Option) *hashring.Ring { return fixture.NewRing(t, fixture.MakeNodes(3), option) }
	for message, err := range map[string]error{
		"the ring is nil": fixture.GetError(NewState(nil, 1)),
		"ring is nil":     fixture.GetError(stable.BeginChange(nil, 1)),
		"replicas is 0":   fixture.GetError(NewState(newLetterRing("a"), 0)),
		"replicas is -1":  fixture.GetError(stable.BeginChange(newLetterRing("a"), -1)),
		"hashes":          fixture.GetError(stable.BeginChange(newRing(hashring.WithHash(fixture.HashFNV)), 3)),
		"layouts":         fixture.GetError(stable.BeginChange(newRing(hashring.WithLayout(hashring.Ketama)), 3)),
		`BeginChange: the phase at epoch 2 is "copying"`: fixture.GetError(copying.BeginChange(newLetterRing("abc"), 3)),
		`BeginChange: the phase at epoch 4 is "cleanup"`: fixture.GetError(cleanup.BeginChange(newLetterRing("abc"), 3)),
		`AdvancePhase: the phase at epoch 1 is "stable"`: fixture.GetError(stable.AdvancePhase()),
		`AbortChange: the phase at epoch 1 is "stable"`:  fixture.GetError(stable.AbortChange()),
		`AbortChange: the phase at epoch 4 is "cleanup"`: fixture.GetError(cleanup.AbortChange()),
		"nodeIDs is empty":                      fixture.GetError(stable.MarkLost()),
		`MarkLost: node "x" is in no ring`:      fixture.GetError(copying.MarkLost("a", "x")),
		`ForceMarkLost: node "a" is in no ring`: fixture.GetError(cleanup.ForceMarkLost("a")),
		"has no successor":                      fixture.GetError(lastEpoch.MarkLost("a")),
	} {
		require.ErrorIs(t, err, hashring.ErrInvalid, message)
		require.ErrorContains(t, err, message)
	}

	for _, err := range []error{
		fixture.GetError(NewState(new(hashring.Ring), 1)),
		fixture.GetError(NewState(newLetterRing("ab"), math.MaxInt)),
		fixture.GetError(stable.BeginChange(newLetterRing("ab"), 3)),
	} {
		require.ErrorIs(t, err, hashring.ErrTooFewNodes)
		require.ErrorIs(t, err, hashring.ErrInvalid)
	}
}

func TestChangeTooLargeToListIsRefused(t *testing.T) {
	t.Parallel()
	const nodeCount = 500 // 75,000 arcs with 500 replicas each are over the limit of Diff
	ring := fixture.NewRing(t, fixture.MakeNodes(nodeCount))
	_, err := fixture.Must(NewState(ring, nodeCount)).BeginChange(ring, nodeCount-1)
	require.ErrorIs(t, err, hashring.ErrInvalid)

	assert.Len(t, beginLetterChange(newLetterState("abcdefghij", 10), "bcdefghijk", 10).ListTasks(), 1)
}

func TestNilAndZeroStatesHaveNoQuorum(t *testing.T) {
	for _, state := range []*State{nil, {}} {
		assert.Zero(t, state.Epoch())
		assert.Empty(t, state.Phase())
		assert.Zero(t, state.ReplicaCount())
		assert.Empty(t, state.ListLostNodes())
		assert.Empty(t, state.ListTasks())
		assert.Zero(t, state.CloneRing().Len())
		assert.Equal(t, new(hashring.Ring).Hash("key"), state.HashKey("key"))
		unreachable := Quorum{NodeIDs: []string{}, Required: 1}
		assert.Equal(t, Route{Read: unreachable, Write: []Quorum{unreachable}}, state.RouteKey("key"))

		for _, err := range []error{
			fixture.GetError(state.BeginChange(newLetterRing("a"), 1)),
			fixture.GetError(state.AdvancePhase()),
			fixture.GetError(state.AbortChange()),
			fixture.GetError(state.MarkLost("a")),
			fixture.GetError(state.ForceMarkLost("a")),
			state.WriteItems(context.Background(), nil, getOwnKey, writeNothing),
			fixture.GetError(state.ReadKeys(context.Background(), nil, readZeros, selectMax)),
		} {
			require.ErrorIs(t, err, hashring.ErrInvalid)
			require.ErrorContains(t, err, "nil or zero")
		}
	}
}
