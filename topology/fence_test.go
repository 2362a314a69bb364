package topology

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func doNothing(context.Context) error { return nil }

// A blockedOperation is a call of RunInEpoch whose operation ignores cancellation until it gets its result.
type blockedOperation struct {
	ctx     atomic.Value // set when the operation starts
	result  chan error   // what the operation returns
	outcome chan error   // what RunInEpoch returns
}

func startOperation(ctx context.Context, fence *Fence, epoch uint64) *blockedOperation {
	o := &blockedOperation{result: make(chan error, 1), outcome: make(chan error, 1)}
	go func() {
		o.outcome <- fence.RunInEpoch(ctx, epoch, func(ctx context.Context) error {
			o.ctx.Store(ctx)
			return <-o.result
		})
	}()
	synctest.Wait()
	return o
}

func (o *blockedOperation) hasStarted() bool { return o.ctx.Load() != nil }

func (o *blockedOperation) isCancelled() bool { return o.ctx.Load().(context.Context).Err() != nil }

// finishWith makes the operation return result, and returns the error of RunInEpoch.
func (o *blockedOperation) finishWith(result error) error {
	o.result <- result
	synctest.Wait()
	return <-o.outcome
}

func TestFenceRefusesEpochsBelowTheHighestSeen(t *testing.T) {
	fence := NewFence(5)
	mustNotRun := func(context.Context) error { panic("a stale operation ran") }
	err := fence.RunInEpoch(t.Context(), 4, mustNotRun)
	require.ErrorIs(t, err, ErrStaleEpoch)
	require.NotErrorIs(t, err, hashring.ErrInvalid)
	require.ErrorContains(t, err, "epoch 4 is below the node's epoch 5")

	require.NoError(t, fence.RunInEpoch(t.Context(), 5, doNothing))
	assert.Same(t, assert.AnError, fence.RunInEpoch(t.Context(), 9, func(context.Context) error { return assert.AnError }))
	require.ErrorIs(t, fence.RunInEpoch(t.Context(), 8, mustNotRun), ErrStaleEpoch)
}

func TestHigherEpochCancelsAndWaitsForEveryLowerOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fence := NewFence(1)
		var lower [4]*blockedOperation
		for i := range lower {
			lower[i] = startOperation(t.Context(), fence, 1)
			require.True(t, lower[i].hasStarted())
		}
		require.NoError(t, lower[1].finishWith(nil))
		require.False(t, lower[0].isCancelled())

		first, second := startOperation(t.Context(), fence, 2), startOperation(t.Context(), fence, 2)
		assert.True(t, lower[0].isCancelled() && lower[2].isCancelled() && lower[3].isCancelled())
		require.ErrorIs(t, fence.RunInEpoch(t.Context(), 1, doNothing), ErrStaleEpoch)

		err := lower[0].finishWith(assert.AnError)
		require.ErrorIs(t, err, ErrStaleEpoch)
		require.ErrorIs(t, err, assert.AnError)
		require.NoError(t, lower[2].finishWith(nil), "it finished before the higher epoch started")
		assert.False(t, first.hasStarted() || second.hasStarted())

		require.ErrorIs(t, lower[3].finishWith(context.Canceled), ErrStaleEpoch)
		assert.True(t, first.hasStarted() && second.hasStarted())
		require.NoError(t, errors.Join(first.finishWith(nil), second.finishWith(nil)))
		assert.True(t, first.isCancelled(), "the context ends with the call")
	})
}

func TestWaitingOperationEndsWithItsContextOrAHigherEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fence := NewFence(1)
		running := startOperation(t.Context(), fence, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		timedOut := startOperation(ctx, fence, 2)
		assert.Equal(t, context.DeadlineExceeded, <-timedOut.outcome)

		overtaken := startOperation(t.Context(), fence, 2)
		highest := startOperation(t.Context(), fence, 3)
		require.ErrorIs(t, <-overtaken.outcome, ErrStaleEpoch)
		assert.False(t, timedOut.hasStarted() || overtaken.hasStarted() || highest.hasStarted())

		require.NoError(t, running.finishWith(nil))
		require.NoError(t, highest.finishWith(nil))
		assert.Equal(t, context.DeadlineExceeded, fence.RunInEpoch(ctx, 3, doNothing))
	})
}

func TestPanickingOperationReleasesTheFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fence := NewFence(1)
		go assert.PanicsWithValue(t, "failure", func() {
			_ = fence.RunInEpoch(t.Context(), 1, func(ctx context.Context) error {
				<-ctx.Done()
				panic("failure")
			})
		})
		synctest.Wait()
		require.NoError(t, fence.RunInEpoch(t.Context(), 2, doNothing))
	})
}

func TestOperationsOfDifferentEpochsNeverOverlap(t *testing.T) {
	var (
		fence        Fence
		nextEpoch    atomic.Uint64
		mu           sync.Mutex
		runningEpoch uint64
		runningCount int
	)
	fixture.RunConcurrently(8, func(int) {
		for range 2000 {
			epoch := nextEpoch.Add(1) / 16
			err := fence.RunInEpoch(t.Context(), epoch, func(ctx context.Context) error {
				mu.Lock()
				assert.True(t, epoch == runningEpoch || epoch > runningEpoch && runningCount == 0)
				runningEpoch, runningCount = epoch, runningCount+1
				mu.Unlock()
				runtime.Gosched()
				mu.Lock()
				defer mu.Unlock()
				runningCount--
				return ctx.Err()
			})
			assert.True(t, err == nil || errors.Is(err, ErrStaleEpoch), err)
		}
	})
	assert.Empty(t, fence.admitted)
	assert.Zero(t, fence.staleCount)
}

func TestFenceRefusesNilArgumentsWithoutRaisingItsEpoch(t *testing.T) {
	var nilFence *Fence
	var nilContext context.Context
	fence := NewFence(1)
	require.ErrorIs(t, nilFence.RunInEpoch(t.Context(), 2, doNothing), hashring.ErrInvalid)
	require.ErrorIs(t, fence.RunInEpoch(nilContext, 2, doNothing), hashring.ErrInvalid)
	require.ErrorIs(t, fence.RunInEpoch(t.Context(), 2, nil), hashring.ErrInvalid)
	require.NoError(t, fence.RunInEpoch(t.Context(), 1, doNothing))
}
