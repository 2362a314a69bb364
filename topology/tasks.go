package topology

import (
	"slices"
	"sort"
	"strings"

	"github.com/hashring/hashring"
)

// TaskKind says what a [Task] does.
type TaskKind string

// The kinds of task. Each phase has one kind.
const (
	// TaskCopy merges the records of SourceID in Ranges, tombstones included, into NodeID. The newer version wins.
	TaskCopy TaskKind = "copy"
	// TaskFence calls [Fence.RunInEpoch] on NodeID with an operation that does nothing.
	TaskFence TaskKind = "fence"
	// TaskDrop deletes the records of NodeID in Ranges, tombstones included.
	TaskDrop TaskKind = "drop"
)

// Task is work that must be done before [State.AdvancePhase].
//
// Tasks are idempotent, and may run in any order, concurrently or in batches. A node runs each of them inside
// [Fence.RunInEpoch] with Epoch, even if it has no record in Ranges. A copy does so on both nodes.
type Task struct {
	Kind     TaskKind
	Epoch    uint64           // of the State that listed the task
	NodeID   string           // the node to copy to, fence, or drop from
	SourceID string           // the node to copy from; empty unless Kind is TaskCopy
	Ranges   []hashring.Range // sorted, and neither overlapping nor adjacent; none for TaskFence
	Fraction float64          // the part of all keys that is in Ranges, for reporting progress
}

// ContainsHash reports whether hash, a result of [State.HashKey], is in one of t.Ranges.
func (t Task) ContainsHash(hash uint64) bool {
	i := sort.Search(len(t.Ranges), func(i int) bool { return t.Ranges[i].Last >= hash })
	return i < len(t.Ranges) && t.Ranges[i].Contains(hash)
}

// ListTasks returns the tasks of the phase: one for each node and source, sorted by NodeID and then SourceID. Each
// call computes them again, and the result is the caller's.
//
// A range is moved if its set of replicas changes, or if one of them is lost in the old ring and live in the new.
//
//   - Copying copies each moved range as [hashring.Move.Transfers] says. In place of a lost source, which a refilled
//     node is to itself, it copies from all the other live old replicas. Afterwards every acknowledged write is on a
//     majority of its new replicas, counting lost ones.
//   - Switching fences each live old replica of a moved range, so that no router can still read from the old ring.
//   - Cleanup drops a range from each old replica that gave it up, if that is a live member of the read ring.
func (s *State) ListTasks() []Task {
	if s.isZero() || s.phase == PhaseStable {
		return nil
	}
	from, to := s.getDirection()
	moves, _ := listMoves(from, to) // checkComparable and checkMoveLimit have ruled out its errors
	builder := newTaskBuilder(from, to, len(moves))
	kind, addTasks := TaskCopy, builder.addCopyTasks
	switch s.phase {
	case PhaseSwitching:
		kind, addTasks = TaskFence, builder.addFenceTasks
	case PhaseCleanup:
		kind, addTasks = TaskDrop, builder.addDropTasks
	}
	for i := range moves {
		addTasks(&moves[i])
	}
	return builder.buildTasks(kind, s.epoch)
}

type taskKey struct{ nodeID, sourceID string }

// A taskBuilder groups moves into tasks. It takes the moves in ascending order.
type taskBuilder struct {
	from, to     *placement
	drafts       []taskDraft
	draftIndexes map[taskKey]int
	ranges       []linkedRange // of all drafts, so that a task needs no allocation of its own
}

type taskDraft struct {
	taskKey
	rangeCount     int
	lastRangeIndex int // into taskBuilder.ranges, if rangeCount > 0
}

type linkedRange struct {
	hashring.Range
	previousIndex int // of the same draft's previous range
}

func newTaskBuilder(from, to *placement, moveCount int) *taskBuilder {
	capacity := min(moveCount, to.ring.Len()) // a join or a leave has no more tasks than either
	return &taskBuilder{
		from: from, to: to, drafts: make([]taskDraft, 0, capacity), draftIndexes: make(map[taskKey]int, capacity),
		ranges: make([]linkedRange, 0, moveCount),
	}
}

func (b *taskBuilder) isRefilled(node *hashring.Node) bool {
	return b.from.isLost(node.ID) && !b.to.isLost(node.ID)
}

func (b *taskBuilder) addCopyTasks(move *hashring.Move) {
	for _, transfer := range move.Transfers() {
		b.addTransfer(move, transfer.To.ID, transfer.From.ID)
	}
	for _, node := range move.Before {
		if b.isRefilled(node) && slices.ContainsFunc(move.After, func(other *hashring.Node) bool { return other.ID == node.ID }) {
			b.addTransfer(move, node.ID, node.ID)
		}
	}
}

func (b *taskBuilder) addTransfer(move *hashring.Move, nodeID, sourceID string) {
	switch {
	case b.to.isLost(nodeID):
	case !b.from.isLost(sourceID):
		b.addRange(taskKey{nodeID, sourceID}, move.Range)
	default:
		// Each write that the source had is on a live old replica, but on which one is unknown.
		for _, source := range move.Before {
			if source.ID != nodeID && !b.from.isLost(source.ID) {
				b.addRange(taskKey{nodeID, source.ID}, move.Range)
			}
		}
	}
}

func (b *taskBuilder) addFenceTasks(move *hashring.Move) {
	if len(move.Before) == len(move.After) && len(move.Lost()) == 0 && !slices.ContainsFunc(move.Before, b.isRefilled) {
		return // only the order of the replicas changes
	}
	for _, node := range move.Before {
		if !b.from.isLost(node.ID) {
			b.getDraft(taskKey{nodeID: node.ID})
		}
	}
}

func (b *taskBuilder) addDropTasks(move *hashring.Move) {
	for _, node := range move.Lost() {
		if b.to.isLive(node.ID) {
			b.addRange(taskKey{nodeID: node.ID}, move.Range)
		}
	}
}

// getDraft returns the draft for key, and adds it if it is new. The pointer is valid until the next call.
func (b *taskBuilder) getDraft(key taskKey) *taskDraft {
	index, found := b.draftIndexes[key]
	if !found {
		index = len(b.drafts)
		b.draftIndexes[key] = index
		b.drafts = append(b.drafts, taskDraft{taskKey: key})
	}
	return &b.drafts[index]
}

// addRange adds r to the task for key. r is above the task's ranges, or was the last to be added.
func (b *taskBuilder) addRange(key taskKey, r hashring.Range) {
	draft := b.getDraft(key)
	if draft.rangeCount > 0 {
		if last := &b.ranges[draft.lastRangeIndex].Last; *last == r.Last || *last+1 == r.First {
			*last = r.Last
			return
		}
	}
	b.ranges = append(b.ranges, linkedRange{r, draft.lastRangeIndex})
	draft.rangeCount, draft.lastRangeIndex = draft.rangeCount+1, len(b.ranges)-1
}

func (b *taskBuilder) buildTasks(kind TaskKind, epoch uint64) []Task {
	slices.SortFunc(b.drafts, func(x, y taskDraft) int {
		if x.nodeID != y.nodeID {
			return strings.Compare(x.nodeID, y.nodeID)
		}
		return strings.Compare(x.sourceID, y.sourceID)
	})
	tasks, ranges := make([]Task, len(b.drafts)), make([]hashring.Range, len(b.ranges))
	for i, draft := range b.drafts {
		task := &tasks[i]
		task.Kind, task.Epoch, task.NodeID, task.SourceID = kind, epoch, draft.nodeID, draft.sourceID
		if n := draft.rangeCount; n > 0 {
			task.Ranges, ranges = ranges[:n:n], ranges[n:]
		}
		rangeIndex := draft.lastRangeIndex
		for j := range slices.Backward(task.Ranges) {
			r := b.ranges[rangeIndex]
			task.Ranges[j], rangeIndex = r.Range, r.previousIndex
			task.Fraction += (float64(r.Last-r.First) + 1) * 0x1p-64
		}
	}
	return tasks
}
