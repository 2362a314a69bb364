package topology

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Fence orders the operations of one storage node by epoch: once an operation has started, none of a lower epoch is
// running or will start. A node has one Fence, and runs every read, write and [Task] through it.
//
// A Fence is safe for concurrent use. Do not copy it.
type Fence struct {
	mu         sync.Mutex
	epoch      uint64        // the highest seen
	admitted   []*admission  // the operations of epoch, running or waiting
	staleCount int           // the operations of lower epochs that have not returned
	drained    chan struct{} // closed and set to nil when staleCount reaches 0
}

// An admission is one call of RunInEpoch that the Fence has accepted.
type admission struct {
	epoch  uint64
	cancel context.CancelCauseFunc
	index  int // into Fence.admitted, while epoch is the highest
}

// NewFence returns a Fence that refuses the epochs below epoch.
//
// A Fence persists nothing. At every start, a node must pass the epoch from an uncached, linearizable read of the
// stored [State], which is at least as high as any that the node saw before.
func NewFence(epoch uint64) *Fence { return &Fence{epoch: epoch} }

// RunInEpoch calls operation and returns its error. Operations of one epoch run concurrently.
//
// An epoch below the highest seen is [ErrStaleEpoch]. A higher one makes the Fence refuse lower ones at once, and
// cancels the contexts of those that are running. The operations of the new epoch wait until those have returned or
// panicked. If ctx ends first, RunInEpoch returns its error and does not call operation.
//
// If a cancelled operation fails, its error also matches ErrStaleEpoch. If it returns nil, it has succeeded. An
// operation must have finished with the node's data when it returns.
//
// A nil f, ctx or operation is [hashring.ErrInvalid].
func (f *Fence) RunInEpoch(ctx context.Context, epoch uint64, operation func(context.Context) error) error {
	switch {
	case f == nil:
		return newInvalidError("RunInEpoch: the Fence is nil; create it with NewFence")
	case ctx == nil:
		return newInvalidError("RunInEpoch: ctx is nil")
	case operation == nil:
		return newInvalidError("RunInEpoch: operation is nil; for a TaskFence, pass a function that returns nil")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	entry := &admission{epoch: epoch, cancel: cancel}
	drained, err := f.admitOperation(entry)
	if err != nil {
		return err
	}
	defer f.releaseOperation(entry)

	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
	if err = ctx.Err(); err == nil {
		err = operation(ctx)
	}
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); errors.Is(cause, ErrStaleEpoch) && !errors.Is(err, ErrStaleEpoch) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

// admitOperation registers entry. If operations of lower epochs remain, it returns a channel that closes after them.
func (f *Fence) admitOperation(entry *admission) (drained <-chan struct{}, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entry.epoch < f.epoch {
		return nil, newStaleEpochError(entry.epoch, f.epoch)
	}
	if entry.epoch > f.epoch {
		f.raiseEpoch(entry.epoch)
	}
	entry.index = len(f.admitted)
	f.admitted = append(f.admitted, entry)
	return f.drained, nil
}

// raiseEpoch makes every admitted operation stale. The caller holds f.mu.
func (f *Fence) raiseEpoch(epoch uint64) {
	cause := newStaleEpochError(f.epoch, epoch)
	for _, entry := range f.admitted {
		entry.cancel(cause)
	}
	f.staleCount += len(f.admitted)
	f.epoch, f.admitted = epoch, nil
	if f.staleCount > 0 && f.drained == nil {
		f.drained = make(chan struct{})
	}
}

func (f *Fence) releaseOperation(entry *admission) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entry.epoch == f.epoch {
		last := len(f.admitted) - 1
		f.admitted[last].index = entry.index
		f.admitted[entry.index] = f.admitted[last]
		f.admitted[last], f.admitted = nil, f.admitted[:last]
	} else if f.staleCount--; f.staleCount == 0 {
		close(f.drained)
		f.drained = nil
	}
}

func newStaleEpochError(epoch, highest uint64) error {
	return fmt.Errorf("%w: epoch %d is below the node's epoch %d", ErrStaleEpoch, epoch, highest)
}
