package topology

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// backgroundWriteTimeout limits how long writes continue after WriteItems has succeeded.
const backgroundWriteTimeout = 30 * time.Second

// errCallExited is a node's error if its callback ends with runtime.Goexit.
var errCallExited = errors.New("topology: the callback exited without returning")

// WriteItems writes items to their replicas on each ring that takes writes. It calls write once for each node,
// concurrently, with the State's epoch and a slice of its own that has the node's items in order. write must return
// when its context ends.
//
// It returns nil as soon as every key has its quorums, a [*QuorumError] as soon as one key cannot, or the error of
// ctx. After an error the unfinished writes are cancelled, and any item may have reached any of its replicas.
//
// After a success the unfinished writes continue with the values of ctx, even if it is then cancelled, until its
// deadline or for 30 seconds at most. The caller may reuse the slice items, but must not change what its elements
// point to.
//
// A nil ctx or function is [hashring.ErrInvalid].
func (s *State) WriteItems[T any](ctx context.Context, items []T, getKey func(T) string,
	write func(ctx context.Context, nodeID string, epoch uint64, items []T) error) error {
	if getKey == nil || write == nil {
		return newInvalidError("WriteItems: getKey or write is nil")
	}
	if err := s.checkRequest(ctx, "WriteItems"); err != nil || len(items) == 0 {
		return err
	}
	keys := make([]string, len(items))
	for i := range items {
		keys[i] = getKey(items[i])
	}
	tracker, err := newQuorumTracker(s.listWritePlacements(), keys)
	if err != nil {
		return err
	}

	scope := newWriteScope(ctx, len(tracker.calls))
	callNode := func(callIndex int, nodeItems []T) {
		err := errCallExited
		defer func() {
			scope.releaseReference()
			tracker.recordResult(callIndex, err)
		}()
		err = write(scope.ctx, tracker.calls[callIndex].nodeID, s.epoch, nodeItems)
	}
	for callIndex, nodeItems := range tracker.splitItems(items) {
		go callNode(callIndex, nodeItems)
	}
	err = tracker.waitForQuorums(ctx)
	if deadlineErr := scope.ctx.Err(); err != nil && deadlineErr != nil {
		err = deadlineErr // the writes' copy of the deadline can expire just before that of ctx
	}
	scope.finishCall(err == nil)
	return err
}

// ReadKeys reads keys from their replicas on the read ring, and returns one result for each key. It calls read once
// for each node, concurrently, with the State's epoch and a slice of its own that has the node's keys in order. read
// must return one result for each of them, the zero R for a missing one; another length is that node's error. It must
// return when its context ends.
//
// merge returns the newer of two results for a key. It runs on the caller's goroutine, so never concurrently or after
// ReadKeys has returned.
//
// It returns as soon as every key has its quorum, with a [*QuorumError] as soon as one key cannot, or with the error
// of ctx. The unfinished reads are then cancelled. With an error there are no results.
//
// A nil ctx or function is [hashring.ErrInvalid].
func (s *State) ReadKeys[R any](ctx context.Context, keys []string,
	read func(ctx context.Context, nodeID string, epoch uint64, keys []string) ([]R, error), merge func(a, b R) R) ([]R, error) {
	if read == nil || merge == nil {
		return nil, newInvalidError("ReadKeys: read or merge is nil")
	}
	if err := s.checkRequest(ctx, "ReadKeys"); err != nil || len(keys) == 0 {
		return nil, err
	}
	tracker, err := newQuorumTracker(s.placements[:1], keys)
	if err != nil {
		return nil, err
	}

	readCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	replies := make([][]R, len(tracker.calls))
	callNode := func(callIndex int, nodeKeys []string) {
		err := errCallExited
		defer func() { tracker.recordResult(callIndex, err) }()
		replies[callIndex], err = read(readCtx, tracker.calls[callIndex].nodeID, s.epoch, nodeKeys)
		if count := len(replies[callIndex]); err == nil && count != len(nodeKeys) {
			err = fmt.Errorf("topology: read returned %d results for %d keys", count, len(nodeKeys))
		}
	}
	for callIndex, nodeKeys := range tracker.splitItems(keys) {
		go callNode(callIndex, nodeKeys)
	}
	if err := tracker.waitForQuorums(ctx); err != nil {
		return nil, err
	}
	return mergeReplies(tracker, replies, merge), nil
}

// mergeReplies returns one result for each key. It reads only the replies of the calls that tracker has counted as
// successful, since the others may still be written.
func mergeReplies[R any](tracker *quorumTracker, replies [][]R, merge func(a, b R) R) []R {
	merged, hasResult := make([]R, len(tracker.keys)), make([]bool, len(tracker.keys))
	for callIndex, call := range tracker.calls {
		if !call.hasSucceeded {
			continue
		}
		for i, keyIndex := range call.keyIndexes[0] {
			if reply := replies[callIndex][i]; hasResult[keyIndex] {
				merged[keyIndex] = merge(merged[keyIndex], reply)
			} else {
				merged[keyIndex], hasResult[keyIndex] = reply, true
			}
		}
	}
	return merged
}

// checkRequest returns an error if method must not call any node.
func (s *State) checkRequest(ctx context.Context, method string) error {
	if err := s.checkInitialized(method); err != nil {
		return err
	}
	if ctx == nil {
		return newInvalidError("%s: ctx is nil", method)
	}
	return ctx.Err()
}

// A writeScope owns the context of the writes of one WriteItems call, which can outlive the call.
type writeScope struct {
	ctx            context.Context
	cancel         context.CancelFunc
	referenceCount atomic.Int64 // the unfinished writes, plus 1 until finishCall
	timer          *time.Timer  // set before finishCall releases its reference
}

// newWriteScope returns a scope whose context has the values and deadline of parent, but not its cancellation.
func newWriteScope(parent context.Context, writeCount int) *writeScope {
	scope := new(writeScope)
	scope.referenceCount.Store(int64(writeCount) + 1)
	if deadline, hasDeadline := parent.Deadline(); hasDeadline {
		scope.ctx, scope.cancel = context.WithDeadline(context.WithoutCancel(parent), deadline)
	} else {
		scope.ctx, scope.cancel = context.WithCancel(context.WithoutCancel(parent))
	}
	return scope
}

// finishCall cancels the unfinished writes: at once after a failure, otherwise after backgroundWriteTimeout.
func (w *writeScope) finishCall(succeeded bool) {
	if !succeeded {
		w.cancel()
	} else if w.referenceCount.Load() > 1 {
		w.timer = time.AfterFunc(backgroundWriteTimeout, w.cancel)
	}
	w.releaseReference()
}

func (w *writeScope) releaseReference() {
	if w.referenceCount.Add(-1) > 0 {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.cancel()
}
