package topology

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// formatTask returns "source>node" for a copy, and otherwise "node".
func formatTask(task Task) string { return strings.TrimPrefix(task.SourceID+">"+task.NodeID, ">") }

func TestTasksOfSmallChanges(t *testing.T) {
	for name, test := range map[string]struct {
		from, to                 string
		fromReplicas, toReplicas int
		lostBefore, lostDuring   string // marked before BeginChange, and after it
		copies, fences, drops    string
	}{
		"no change":               {"abcd", "abcd", 3, 3, "", "", "", "", ""},
		"replacement":             {"abc", "bcd", 3, 3, "", "", "a>d", "a b c", ""},
		"join":                    {"ab", "abc", 1, 1, "", "", "a>c", "a", "a"},
		"leave":                   {"abc", "ab", 1, 1, "", "", "c>a", "c", ""},
		"lost source":             {"abc", "bcd", 3, 3, "a", "", "b>d c>d", "b c", ""},
		"lost destination":        {"abc", "bcd", 3, 3, "", "d", "", "a b c", ""},
		"lost bystander":          {"abc", "bcd", 3, 3, "", "b", "a>d", "a c", ""},
		"lost node drops nothing": {"abc", "abcd", 3, 3, "", "a", "b>d c>d", "b c", "b c"},
		"refill":                  {"abc", "abc", 3, 3, "a", "", "b>a c>a", "b c", ""},
		"refill among many":       {"abcde", "abcde", 2, 2, "c", "", "b>c d>c", "b d", ""},
		"refill lost again":       {"abc", "abc", 3, 3, "a", "a", "", "", ""},
		"refill and replacement":  {"abc", "abd", 3, 3, "a", "", "b>a c>a c>d", "b c", ""},
		"more replicas":           {"ab", "abc", 2, 3, "", "", "a>c b>c", "a b", ""},
		"fewer replicas":          {"abc", "ab", 3, 2, "", "", "c>a c>b", "a b c", ""},
		"fewer replicas, lost":    {"abc", "ab", 3, 2, "c", "", "b>a a>b", "a b", ""},
	} {
		t.Run(name, func(t *testing.T) {
			markLost := func(state *State, nodeID string) *State {
				if nodeID == "" {
					return state
				}
				return fixture.Must(state.MarkLost(nodeID))
			}
			state := markLost(newLetterState(test.from, test.fromReplicas), test.lostBefore)
			state = markLost(beginLetterChange(state, test.to, test.toReplicas), test.lostDuring)
			for _, expected := range []string{test.copies, test.fences, test.drops} {
				var actual []string
				for _, task := range state.ListTasks() {
					actual = append(actual, formatTask(task))
				}
				assert.Equal(t, expected, strings.Join(actual, " "), state.Phase())
				state = fixture.Must(state.AdvancePhase())
			}
			assert.Empty(t, state.ListTasks())
		})
	}
}

func TestReorderedReplicasNeedNoTask(t *testing.T) {
	reordered := fixture.NewRing(t, hashring.NodesOf("a", "b", "c"))
	require.NotEmpty(t, fixture.Must(hashring.Diff(newLetterRing("abc"), reordered, 3)))
	copying := fixture.Must(newLetterState("abc", 3).BeginChange(reordered, 3))
	for _, phase := range allPhases {
		assert.Empty(t, advanceTo(copying, phase).ListTasks())
	}
}

func TestAbortDropsWhatWasCopied(t *testing.T) {
	target := fixture.NewRing(t, []hashring.Node{fixture.MakeTokenNode("a", 1<<60), fixture.MakeTokenNode("b", 3<<60)})
	copying := fixture.Must(newLetterState("ab", 1).BeginChange(target, 1))
	ranges := []hashring.Range{{First: 2 << 60, Last: 3<<60 - 1}}
	assert.Equal(t, []Task{{TaskCopy, 2, "b", "a", ranges, 1.0 / 16}}, copying.ListTasks())
	assert.Equal(t, []Task{{TaskDrop, 3, "b", "", ranges, 1.0 / 16}}, fixture.Must(copying.AbortChange()).ListTasks())

	swapped := fixture.Must(advanceTo(copying, PhaseSwitching).AbortChange())
	assert.Equal(t, []Task{{Kind: TaskFence, Epoch: 4, NodeID: "b"}}, swapped.ListTasks())
	assert.Equal(t, []Task{{TaskDrop, 5, "b", "", ranges, 1.0 / 16}}, advanceTo(swapped, PhaseCleanup).ListTasks())
}

// modelTasks returns the tasks that the replica lists of one key call for, as formatTask gives them.
func modelTasks(state *State, key string) (tasks []string) {
	from, to := state.getDirection()
	move := hashring.Move{
		Before: fixture.Must(from.ring.Replicas(key, from.replicas)), After: fixture.Must(to.ring.Replicas(key, to.replicas)),
	}
	liveOldIDs := from.selectLive(fixture.GetIDs(move.Before))
	transfers := move.Transfers()
	for _, node := range move.After {
		if slices.Contains(fixture.GetIDs(move.Before), node.ID) && from.isLost(node.ID) && to.isLive(node.ID) {
			transfers = append(transfers, hashring.Transfer{From: node, To: node})
		}
	}
	switch state.Phase() {
	case PhaseCopying:
		for _, transfer := range transfers {
			for _, sourceID := range liveOldIDs {
				isSource := sourceID == transfer.From.ID || from.isLost(transfer.From.ID)
				if isSource && sourceID != transfer.To.ID && to.isLive(transfer.To.ID) {
					tasks = append(tasks, sourceID+">"+transfer.To.ID)
				}
			}
		}
	case PhaseSwitching:
		if len(transfers) > 0 {
			tasks = liveOldIDs
		}
	default:
		tasks = to.selectLive(fixture.GetIDs(move.Lost()))
	}
	slices.Sort(tasks)
	return slices.Compact(tasks)
}

func TestTasksAgreeWithTheReplicasOfEachKey(t *testing.T) {
	keys := fixture.MakeKeys(60)
	kinds := map[Phase]TaskKind{PhaseCopying: TaskCopy, PhaseSwitching: TaskFence, PhaseCleanup: TaskDrop}
	forEachRandomState(t, 150, func(state *State, _ []hashring.Option) {
		tasks := state.ListTasks()
		if state.Phase() == PhaseStable {
			require.Empty(t, tasks)
			return
		}
		for i, task := range tasks {
			require.Equal(t, kinds[state.Phase()], task.Kind)
			require.Equal(t, state.Epoch(), task.Epoch)
			require.Equal(t, task.Kind == TaskFence, len(task.Ranges) == 0)
			require.InDelta(t, fixture.RequireCanonicalRanges(t, task.Ranges), task.Fraction, 1e-12)
			if i > 0 {
				require.Negative(t, cmp.Or(cmp.Compare(tasks[i-1].NodeID, task.NodeID), cmp.Compare(tasks[i-1].SourceID, task.SourceID)))
			}
		}
		for _, key := range keys {
			var actual []string
			for _, task := range tasks {
				if task.Kind == TaskFence || task.ContainsHash(state.HashKey(key)) {
					actual = append(actual, formatTask(task))
				}
			}
			slices.Sort(actual)
			if expected := modelTasks(state, key); state.Phase() == PhaseSwitching {
				require.Empty(t, fixture.SubtractIDs(expected, actual))
			} else {
				require.Equal(t, strings.Join(expected, " "), strings.Join(actual, " "))
			}
		}
	})
}

// Every subset of the live old replicas that is a write quorum is tried.
func TestCopiesPutEveryAcknowledgedWriteOnANewMajority(t *testing.T) {
	keys := fixture.MakeKeys(20)
	forEachRandomState(t, 150, func(state *State, _ []hashring.Option) {
		if state.Phase() != PhaseCopying {
			return
		}
		from, to := state.getDirection()
		tasks := state.ListTasks()
		for _, key := range keys {
			oldQuorum, newQuorum := from.newQuorum(key), to.newQuorum(key)
			oldLostCount, newLostCount := from.replicas-len(oldQuorum.NodeIDs), to.replicas-len(newQuorum.NodeIDs)
			for subset := range 1 << len(oldQuorum.NodeIDs) {
				var writtenIDs []string
				for i, nodeID := range oldQuorum.NodeIDs {
					if subset>>i&1 == 1 {
						writtenIDs = append(writtenIDs, nodeID)
					}
				}
				if len(writtenIDs) == 0 || 2*(len(writtenIDs)+oldLostCount) <= from.replicas {
					continue
				}
				holderIDs := slices.Clone(writtenIDs)
				for _, task := range tasks {
					if task.ContainsHash(state.HashKey(key)) && slices.Contains(writtenIDs, task.SourceID) {
						holderIDs = append(holderIDs, task.NodeID)
					}
				}
				missingIDs := fixture.SubtractIDs(newQuorum.NodeIDs, holderIDs)
				require.Greater(t, 2*(len(newQuorum.NodeIDs)-len(missingIDs)+newLostCount), to.replicas,
					"a write on %v of %v misses %v of %v", writtenIDs, oldQuorum, missingIDs, newQuorum)
			}
		}
	})
}

func TestRefillCopiesExactlyTheNodesRangesUnderEveryLayout(t *testing.T) {
	for _, layout := range fixture.Layouts {
		ring := fixture.NewRing(t, fixture.MakeLayoutNodes(layout, 7), hashring.WithLayout(layout))
		lostID := ring.Nodes()[3].ID
		state := fixture.Must(fixture.Must(fixture.Must(NewState(ring, 2)).MarkLost(lostID)).BeginChange(ring, 2))
		fraction := 0.0
		for _, task := range state.ListTasks() {
			assert.Equal(t, lostID, task.NodeID, layout)
			fraction += task.Fraction
		}
		assert.InDelta(t, fixture.Must(ring.Shares(2))[lostID], fraction, 1e-12, layout)
	}
}

func TestContainsHashIncludesBothEndsOfEachRange(t *testing.T) {
	task := Task{Ranges: []hashring.Range{{First: 0, Last: 0}, {First: 5, Last: 7}, {First: math.MaxUint64, Last: math.MaxUint64}}}
	for hash, expected := range map[uint64]bool{0: true, 1: false, 4: false, 5: true, 7: true, 8: false, math.MaxUint64: true} {
		assert.Equal(t, expected, task.ContainsHash(hash), hash)
		assert.False(t, Task{}.ContainsHash(hash))
	}
}
