package topology

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/hashring/hashring"
)

// A quorumTracker groups the keys of one request by node, and counts the results of the calls. Each call's goroutine
// counts its own result, so the caller wakes only once.
type quorumTracker struct {
	keys    []string // only the caller's goroutine reads them, as they can be reused after the request
	calls   []nodeCall
	decided chan struct{} // closed once isDecided; the calls and the fields below then no longer change

	mu             sync.Mutex
	counters       [2][]quorumCounter // by placement, then by key
	pendingCount   int                // the quorums that are not reached yet
	failedKeyIndex int                // a key that cannot reach a quorum, or noKey
}

const noKey = -1

// A nodeCall is the part of a request that goes to one node.
type nodeCall struct {
	nodeID       string
	keyIndexes   [2][]int // by placement: the keys that the node is a live replica of, ascending
	hasSucceeded bool
	err          error
}

// A quorumCounter counts down to the outcome for one key on one placement.
type quorumCounter struct {
	successesNeeded, failuresAllowed int32
}

// newQuorumTracker takes one or two placements, and at least one key. It returns a *QuorumError if a key has no live
// replica on a placement.
func newQuorumTracker(placements []placement, keys []string) (*quorumTracker, error) {
	t := &quorumTracker{keys: keys, decided: make(chan struct{}), pendingCount: len(placements) * len(keys), failedKeyIndex: noKey}
	for i := range placements {
		p := &placements[i]
		batches, err := p.ring.Group(keys, p.replicas)
		if err != nil {
			return nil, err
		}
		counters := slices.Repeat([]quorumCounter{p.newCounter(p.replicas)}, len(keys))
		liveBatches := batches[:0]
		for _, batch := range batches {
			if !p.isLost(batch.Node.ID) {
				liveBatches = append(liveBatches, batch)
				continue
			}
			for _, keyIndex := range batch.Indexes {
				liveCount := int(counters[keyIndex].successesNeeded+counters[keyIndex].failuresAllowed) - 1
				if liveCount == 0 {
					return nil, t.newQuorumError(keyIndex)
				}
				counters[keyIndex] = p.newCounter(liveCount)
			}
		}
		t.counters[i] = counters
		t.addCalls(i, liveBatches)
	}
	return t, nil
}

func (p *placement) newCounter(liveCount int) quorumCounter {
	required := p.computeRequired(liveCount)
	return quorumCounter{successesNeeded: int32(required), failuresAllowed: int32(liveCount - required)}
}

// addCalls adds the batches of one placement. A node that already has a call keeps it.
func (t *quorumTracker) addCalls(placementIndex int, batches []hashring.Batch) {
	var callIndexes map[string]int
	if len(t.calls) == 0 {
		t.calls = make([]nodeCall, 0, len(batches))
	} else {
		callIndexes = make(map[string]int, len(t.calls))
		for i := range t.calls {
			callIndexes[t.calls[i].nodeID] = i
		}
	}
	for _, batch := range batches {
		callIndex, found := callIndexes[batch.Node.ID]
		if !found {
			callIndex, t.calls = len(t.calls), append(t.calls, nodeCall{nodeID: batch.Node.ID})
		}
		t.calls[callIndex].keyIndexes[placementIndex] = batch.Indexes
	}
}

// splitItems yields the index of each call and a copy of its items. items has one element for each key. The copies
// share one array, but neither writing nor appending to one affects another.
func (t *quorumTracker) splitItems[T any](items []T) iter.Seq2[int, []T] {
	return func(yield func(int, []T) bool) {
		var scratch []int
		totalCount := 0
		for i := range t.calls {
			totalCount += len(t.calls[i].mergeKeyIndexes(&scratch))
		}
		buffer := make([]T, totalCount)
		for i := range t.calls {
			keyIndexes := t.calls[i].mergeKeyIndexes(&scratch)
			nodeItems := buffer[:len(keyIndexes):len(keyIndexes)]
			buffer = buffer[len(keyIndexes):]
			for j, keyIndex := range keyIndexes {
				nodeItems[j] = items[keyIndex]
			}
			if !yield(i, nodeItems) {
				return
			}
		}
	}
}

// mergeKeyIndexes returns the union of c.keyIndexes, ascending. The result is read-only, and may be *scratch.
func (c *nodeCall) mergeKeyIndexes(scratch *[]int) []int {
	a, b := c.keyIndexes[0], c.keyIndexes[1]
	if len(b) == 0 {
		return a
	}
	union := (*scratch)[:0]
	for len(a) > 0 && len(b) > 0 {
		if b[0] < a[0] {
			a, b = b, a
		} else if b[0] == a[0] {
			b = b[1:]
		}
		union, a = append(union, a[0]), a[1:]
	}
	*scratch = append(append(union, a...), b...)
	return *scratch
}

func (t *quorumTracker) isDecided() bool { return t.pendingCount == 0 || t.failedKeyIndex != noKey }

// recordResult counts the result of a call, unless the request is already decided.
func (t *quorumTracker) recordResult(callIndex int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isDecided() {
		return
	}
	if call := &t.calls[callIndex]; err == nil {
		call.hasSucceeded = true
		t.pendingCount -= t.countSuccess(call)
	} else {
		call.err = err
		t.failedKeyIndex = t.countFailure(call)
	}
	if t.isDecided() {
		close(t.decided)
	}
}

// countSuccess returns the number of quorums that the success of call completes.
func (t *quorumTracker) countSuccess(call *nodeCall) (reachedCount int) {
	for i, counters := range &t.counters {
		for _, keyIndex := range call.keyIndexes[i] {
			counter := &counters[keyIndex]
			if counter.successesNeeded--; counter.successesNeeded == 0 {
				reachedCount++
			}
		}
	}
	return reachedCount
}

// countFailure returns a key that the failure of call leaves unable to reach a quorum, or noKey.
func (t *quorumTracker) countFailure(call *nodeCall) (failedKeyIndex int) {
	for i, counters := range &t.counters {
		for _, keyIndex := range call.keyIndexes[i] {
			counter := &counters[keyIndex]
			if counter.failuresAllowed--; counter.failuresAllowed < 0 {
				return keyIndex
			}
		}
	}
	return noKey
}

// waitForQuorums returns when every quorum is reached, one cannot be, or ctx ends.
func (t *quorumTracker) waitForQuorums(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-t.decided:
	}
	if t.failedKeyIndex == noKey {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err // the calls probably failed because of it
	}
	return t.newQuorumError(t.failedKeyIndex)
}

func (t *quorumTracker) newQuorumError(keyIndex int) *QuorumError {
	nodeErrors := map[string]error{}
	for _, call := range t.calls {
		if call.err != nil && (slices.Contains(call.keyIndexes[0], keyIndex) || slices.Contains(call.keyIndexes[1], keyIndex)) {
			nodeErrors[call.nodeID] = call.err
		}
	}
	return &QuorumError{Key: t.keys[keyIndex], NodeErrors: nodeErrors}
}
