package topology

import (
	"math"
	"slices"

	"github.com/hashring/hashring"
)

// Phase is the step that a change of membership has reached.
type Phase string

// The phases, in the order of a change.
const (
	PhaseStable    Phase = "stable"    // one ring serves, and there are no tasks
	PhaseCopying   Phase = "copying"   // the old ring serves reads, and both take writes
	PhaseSwitching Phase = "switching" // the new ring serves reads, and both take writes
	PhaseCleanup   Phase = "cleanup"   // one ring serves, and its nodes drop the ranges that they gave up
)

// State says which nodes serve the reads and take the writes of each key. The read ring is the ring that serves
// reads.
//
// A State is immutable and safe for concurrent use. A transition returns a new State with the next epoch: store it
// with a compare-and-swap against the receiver, and discard it if that fails. A transition in the wrong phase is
// [hashring.ErrInvalid].
//
// A nil or zero State has epoch 0 and no nodes, and its methods that return an error return [hashring.ErrInvalid].
type State struct {
	epoch uint64
	phase Phase
	// placements[0] serves reads. Except in Stable there is a second: the target in Copying, and otherwise the one
	// being retired. In Cleanup the second has no lost nodes, as it only tells what to drop.
	placements []placement
}

// NewState returns the first State of a store: epoch 1, Stable, with every key on its first replicas nodes of ring.
// Later changes to ring do not affect it.
//
// A nil ring and replicas < 1 are [hashring.ErrInvalid]. A ring with fewer nodes than replicas also matches
// [hashring.ErrTooFewNodes].
func NewState(ring *hashring.Ring, replicas int) (*State, error) {
	read, err := newPlacement(ring, replicas)
	if err != nil {
		return nil, err
	}
	return &State{epoch: 1, phase: PhaseStable, placements: []placement{read}}, nil
}

func (s *State) isZero() bool { return s == nil || s.epoch == 0 }

// checkInitialized returns an error that names method if s is nil or zero.
func (s *State) checkInitialized(method string) error {
	if s.isZero() {
		return newInvalidError("%s: the State is nil or zero; create it with NewState or ParseState", method)
	}
	return nil
}

// zeroPlacement is the read placement of a nil or zero State.
var zeroPlacement = placement{ring: new(hashring.Ring)}

func (s *State) getReadPlacement() *placement {
	if s.isZero() {
		return &zeroPlacement
	}
	return &s.placements[0]
}

// listWritePlacements returns the placements that take writes, the read placement first. The result is read-only.
func (s *State) listWritePlacements() []placement {
	switch s.Phase() {
	case PhaseCopying, PhaseSwitching:
		return s.placements
	case PhaseStable, PhaseCleanup:
		return s.placements[:1]
	default:
		return []placement{zeroPlacement}
	}
}

// Epoch returns the number of the State. It starts at 1, and each transition adds 1.
func (s *State) Epoch() uint64 {
	if s == nil {
		return 0
	}
	return s.epoch
}

// Phase returns the phase of the State.
func (s *State) Phase() Phase {
	if s == nil {
		return ""
	}
	return s.phase
}

// ReplicaCount returns the replica count of the read ring.
func (s *State) ReplicaCount() int { return s.getReadPlacement().replicas }

// ListLostNodes returns the IDs of the read ring's lost nodes, sorted.
func (s *State) ListLostNodes() []string { return slices.Clone(s.getReadPlacement().lostIDs) }

// CloneRing returns an independent copy of the read ring, to plan a change from. It includes the lost nodes.
func (s *State) CloneRing() *hashring.Ring { return s.getReadPlacement().ring.Clone() }

// BeginChange goes from Stable to Copying, toward the first replicas nodes of target. Later changes to target do not
// affect the result.
//
// Every node of target counts as live. So a lost node that is in target is refilled, and must be running and empty.
//
// It refuses what [NewState] refuses. A target with another hash or layout than the read ring, and a change too
// large for [hashring.Diff], are [hashring.ErrInvalid].
func (s *State) BeginChange(target *hashring.Ring, replicas int) (*State, error) {
	if err := s.checkPhase("BeginChange", PhaseStable); err != nil {
		return nil, err
	}
	next, err := newPlacement(target, replicas)
	if err != nil {
		return nil, err
	}
	if err := checkComparable(&s.placements[0], &next); err != nil {
		return nil, err
	}
	return s.newSuccessor(PhaseCopying, s.placements[0], next)
}

// AdvancePhase goes from Copying to Switching, to Cleanup, to Stable. Call it only once every task of s is done. The
// tasks of an earlier epoch do not count, even if they are of the same phase.
//
// From Copying it returns [ErrDataLoss] if a range of the target has lost a majority; call [State.AbortChange] then.
func (s *State) AdvancePhase() (*State, error) {
	if err := s.checkPhase("AdvancePhase", PhaseCopying, PhaseSwitching, PhaseCleanup); err != nil {
		return nil, err
	}
	switch s.phase {
	case PhaseCopying:
		return s.switchReads()
	case PhaseSwitching:
		return s.beginCleanup()
	default:
		return s.newSuccessor(PhaseStable, s.placements[0])
	}
}

// AbortChange turns a change back, whether or not the tasks of s are done. From Copying it goes to Cleanup on the old
// ring. From Switching it goes to Switching with the rings swapped, so a second call resumes the change. Either way,
// go on with [State.ListTasks] and [State.AdvancePhase] until the phase is Stable.
//
// From Switching it returns [ErrDataLoss] if a range of the ring that would serve reads has lost a majority. In
// Cleanup it is too late to abort: finish, and then begin the reverse change.
func (s *State) AbortChange() (*State, error) {
	if err := s.checkPhase("AbortChange", PhaseCopying, PhaseSwitching); err != nil {
		return nil, err
	}
	if s.phase == PhaseCopying {
		return s.beginCleanup()
	}
	return s.switchReads()
}

// switchReads returns the successor in which the second placement serves reads.
func (s *State) switchReads() (*State, error) {
	next := s.placements[1]
	if err := next.checkDataLoss(next.lostIDs); err != nil {
		return nil, err
	}
	return s.newSuccessor(PhaseSwitching, next, s.placements[0])
}

// beginCleanup returns the successor in which the second placement takes no more writes.
func (s *State) beginCleanup() (*State, error) {
	retired := s.placements[1]
	retired.lostIDs = nil
	return s.newSuccessor(PhaseCleanup, s.placements[0], retired)
}

// MarkLost records that nodes are dead or have lost their data, on each ring that takes writes. A lost node is in no
// quorum and no task. The phase stays, and its tasks must be listed and run again. To restore the replica count, call
// [State.BeginChange] with a ring that has the node, which refills it, or with one that replaces it.
//
// It accepts a node that is already lost. It returns [ErrDataLoss] if a range of either ring would lose a majority of
// its replicas. No IDs, or an ID in no ring that takes writes, is [hashring.ErrInvalid].
func (s *State) MarkLost(nodeIDs ...string) (*State, error) {
	next, err := s.markLost("MarkLost", nodeIDs)
	if err != nil {
		return nil, err
	}
	for i, before := range s.listWritePlacements() {
		if err := next.placements[i].checkDataLoss(before.selectLive(nodeIDs)); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// ForceMarkLost is [State.MarkLost] without the check for [ErrDataLoss]. It gives up the package's guarantee for each
// range that loses a majority: acknowledged writes may be lost, and reads may be stale. The keys of a range with no
// live replica fail until a change gives it new ones.
func (s *State) ForceMarkLost(nodeIDs ...string) (*State, error) {
	return s.markLost("ForceMarkLost", nodeIDs)
}

func (s *State) markLost(method string, nodeIDs []string) (*State, error) {
	if err := s.checkInitialized(method); err != nil {
		return nil, err
	}
	if len(nodeIDs) == 0 {
		return nil, newInvalidError("%s: nodeIDs is empty", method)
	}
	writable := s.listWritePlacements()
	for _, nodeID := range nodeIDs {
		if !slices.ContainsFunc(writable, func(p placement) bool { return p.hasMember(nodeID) }) {
			return nil, newInvalidError("%s: node %q is in no ring that takes writes at epoch %d", method, nodeID, s.epoch)
		}
	}
	placements := slices.Clone(s.placements)
	for i, p := range writable {
		placements[i] = p.addLost(p.selectLive(nodeIDs))
	}
	return s.newSuccessor(s.phase, placements...)
}

func (s *State) checkPhase(method string, allowed ...Phase) error {
	if err := s.checkInitialized(method); err != nil {
		return err
	}
	if !slices.Contains(allowed, s.phase) {
		return newInvalidError("%s: the phase at epoch %d is %q, and must be one of %q", method, s.epoch, s.phase, allowed)
	}
	return nil
}

func (s *State) newSuccessor(phase Phase, placements ...placement) (*State, error) {
	if s.epoch == math.MaxUint64 {
		return nil, newInvalidError("epoch %d has no successor", s.epoch)
	}
	next := &State{epoch: s.epoch + 1, phase: phase, placements: placements}
	if err := next.checkMoveLimit(); err != nil {
		return nil, err
	}
	return next, nil
}
