package topology

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashring/hashring"
)

// Errors of this package. Match them with [errors.Is]. Neither matches [hashring.ErrInvalid].
var (
	// ErrStaleEpoch reports that a [Fence] has seen a higher epoch. Reload the [State] and retry.
	ErrStaleEpoch = errors.New("topology: stale epoch")
	// ErrDataLoss reports that a range has lost a majority of its replicas, which may have been the only ones to hold
	// an acknowledged write.
	ErrDataLoss = errors.New("topology: data loss")
)

// QuorumError reports that too few replicas of a key succeeded. A failed write may still have reached some of them.
type QuorumError struct {
	// Key is one key that cannot reach its quorum. Other keys of the call may have failed too.
	Key string
	// NodeErrors has, by node ID, the error of each replica of Key that had failed when the call returned. It is empty
	// if every replica of Key on a ring is lost.
	NodeErrors map[string]error
}

// Error returns the key and each node's error, sorted by node ID.
func (e *QuorumError) Error() string {
	if e == nil {
		return "topology: no quorum"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "topology: no quorum for key %q", e.Key)
	if len(e.NodeErrors) == 0 {
		text.WriteString("; all its replicas are lost")
	}
	for _, nodeID := range slices.Sorted(maps.Keys(e.NodeErrors)) {
		fmt.Fprintf(&text, "; node %q: %v", nodeID, e.NodeErrors[nodeID])
	}
	return text.String()
}

// Unwrap returns the values of NodeErrors, sorted by node ID.
func (e *QuorumError) Unwrap() []error {
	if e == nil {
		return nil
	}
	var errs []error
	for _, nodeID := range slices.Sorted(maps.Keys(e.NodeErrors)) {
		errs = append(errs, e.NodeErrors[nodeID])
	}
	return errs
}

// newInvalidError returns an error that matches hashring.ErrInvalid. format may use %w.
func newInvalidError(format string, args ...any) error {
	return fmt.Errorf("%w: %w", hashring.ErrInvalid, fmt.Errorf(format, args...))
}
