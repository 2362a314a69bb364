package hashring

import (
	"errors"
	"fmt"
	"iter"
)

// Picker maps keys to nodes. [*Ring] and [*Rendezvous] implement it, and their methods
// state the full contracts. Other types can only embed it; [Bounded], [Assign] and
// [ReassignItems] then use the embedded picker, not that type's methods. To fake or wrap
// a picker, declare an interface of the methods that you call.
//
// A call through the interface moves a key that was built on the stack to the heap, and
// Walk allocates its iterator. Calls on the concrete types do neither.
type Picker interface {
	// Pick returns the first node of Walk, or ErrNoNodes.
	Pick(key string) (*Node, error)
	// PickBytes is Pick for a key held as bytes.
	PickBytes(key []byte) (*Node, error)
	// Replicas returns the first n nodes of Walk, or all of them with ErrTooFewNodes.
	Replicas(key string, n int) ([]*Node, error)
	// AppendReplicas appends the result of Replicas to dst.
	AppendReplicas(dst []*Node, key string, n int) ([]*Node, error)
	// Walk yields every active node once, in the preference order of key.
	Walk(key string) iter.Seq[*Node]
	// Group returns keys grouped by the nodes that Replicas gives them.
	Group(keys []string, replicas int) ([]Batch, error)

	// Suspend excludes members from lookups. It ignores unknown IDs.
	Suspend(ids ...string)
	// Resume undoes Suspend.
	Resume(ids ...string)
	// Suspended returns the IDs of the suspended members, sorted.
	Suspended() []string

	// Set replaces the membership.
	Set(nodes []Node) error
	// Add inserts each node, or replaces the member that has its ID.
	Add(nodes ...Node) error
	// Remove removes members. It ignores unknown IDs.
	Remove(ids ...string)
	// SetWeight changes the weight of one member.
	SetWeight(id string, weight float64) error
	// Node returns a member, active or suspended.
	Node(id string) (*Node, bool)
	// Nodes returns a copy of the membership.
	Nodes() []Node
	// Len returns the number of members.
	Len() int
	// Fingerprint returns a digest of everything that determines placement.
	Fingerprint() uint64

	// getSnapshot returns the current state, which is nil only for a nil receiver.
	getSnapshot() *snapshot
}

// Errors of this package. Match them with [errors.Is].
var (
	// ErrNoNodes reports that there is no active node to choose.
	ErrNoNodes = errors.New("hashring: no nodes")
	// ErrTooFewNodes reports that there are fewer active nodes than requested replicas.
	ErrTooFewNodes = errors.New("hashring: fewer nodes than replicas")
	// ErrInvalid matches every error about an invalid argument. The call has changed nothing.
	ErrInvalid = errors.New("hashring: invalid argument")
)

// invalidf returns an error that matches ErrInvalid.
func invalidf(format string, args ...any) error { return wrapInvalid(fmt.Errorf(format, args...)) }

func wrapInvalid(err error) error { return fmt.Errorf("%w: %w", ErrInvalid, err) }

// requireSnapshot returns the current snapshot of picker, or ErrInvalid if picker is nil.
func requireSnapshot(picker Picker) (*snapshot, error) {
	if picker != nil {
		if s := picker.getSnapshot(); s != nil {
			return s, nil
		}
	}
	return nil, invalidf("picker is nil; pass the result of NewRing or NewRendezvous")
}
