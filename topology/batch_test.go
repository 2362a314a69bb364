package topology

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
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

func getOwnKey(key string) string { return key }

func selectMax(a, b int) int { return max(a, b) }

func writeNothing(context.Context, string, uint64, []string) error { return nil }

func readZeros(_ context.Context, _ string, _ uint64, keys []string) ([]int, error) {
	return make([]int, len(keys)), nil
}

type nodeCallback = func(ctx context.Context, nodeID string, epoch uint64, keys []string) error

// A requestKind sends keys with WriteItems or ReadKeys, so that one test covers both.
type requestKind struct {
	listQuorums func(Route) []Quorum
	send        func(ctx context.Context, state *State, keys []string, callNode nodeCallback) error
}

var requestKinds = map[string]requestKind{
	"WriteItems": {
		func(route Route) []Quorum { return route.Write },
		func(ctx context.Context, state *State, keys []string, callNode nodeCallback) error {
			return state.WriteItems(ctx, keys, getOwnKey, callNode)
		},
	},
	"ReadKeys": {
		func(route Route) []Quorum { return []Quorum{route.Read} },
		func(ctx context.Context, state *State, keys []string, callNode nodeCallback) error {
			read := func(ctx context.Context, nodeID string, epoch uint64, keys []string) ([]int, error) {
				return make([]int, len(keys)), callNode(ctx, nodeID, epoch, keys)
			}
			return fixture.GetError(state.ReadKeys(ctx, keys, read, selectMax))
		},
	},
}

// forEachRequestKind runs test in a bubble, which fails if a goroutine is still blocked at its end.
func forEachRequestKind(t *testing.T, test func(t *testing.T, kind requestKind)) {
	for name, kind := range requestKinds {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, kind) }) })
	}
}

// modelOutcome returns whether all keys have their quorums after results, and the keys that no longer can.
func modelOutcome(quorumsByKey map[string][]Quorum, results map[string]error) (isComplete bool, failedKeys []string) {
	isComplete = true
	for key, quorums := range quorumsByKey {
		for _, quorum := range quorums {
			successCount, failureCount := 0, 0
			for _, nodeID := range quorum.NodeIDs {
				if err, hasResult := results[nodeID]; err != nil {
					failureCount++
				} else if hasResult {
					successCount++
				}
			}
			isComplete = isComplete && successCount >= quorum.Required
			if len(quorum.NodeIDs)-failureCount < quorum.Required {
				failedKeys = append(failedKeys, key)
			}
		}
	}
	return isComplete, failedKeys
}

// checkRequest answers the nodes of one request one at a time, and compares each step with modelOutcome.
func checkRequest(t *testing.T, random *rand.Rand, kind requestKind, state *State, keys []string) {
	quorumsByKey, expectedKeys := map[string][]Quorum{}, map[string][]string{}
	for _, key := range keys {
		quorumsByKey[key] = kind.listQuorums(state.RouteKey(key))
		for _, nodeID := range listNodeIDs(quorumsByKey[key]) {
			expectedKeys[nodeID] = append(expectedKeys[nodeID], key)
		}
	}
	var mu sync.Mutex
	actualKeys, replies, outcome := map[string][]string{}, map[string]chan error{}, make(chan error, 1)
	for nodeID := range expectedKeys {
		replies[nodeID] = make(chan error, 1)
		defer close(replies[nodeID])
	}
	go func() {
		outcome <- kind.send(t.Context(), state, keys, func(_ context.Context, nodeID string, epoch uint64, keys []string) error {
			assert.Equal(t, state.Epoch(), epoch)
			mu.Lock()
			assert.NotContains(t, actualKeys, nodeID)
			actualKeys[nodeID] = slices.Clone(keys)
			mu.Unlock()
			clear(keys[:cap(keys)]) // the slice is the callback's own
			return <-replies[nodeID]
		})
	}()
	synctest.Wait()

	results := map[string]error{}
	isComplete, failedKeys := modelOutcome(quorumsByKey, results)
	if len(failedKeys) > 0 {
		clear(expectedKeys)
	}
	require.Equal(t, expectedKeys, actualKeys)
	for pendingIDs := slices.Sorted(maps.Keys(expectedKeys)); !isComplete && len(failedKeys) == 0; {
		require.Empty(t, outcome, "returned early")
		nodeID := fixture.ChooseOne(random, pendingIDs...)
		pendingIDs = fixture.SubtractIDs(pendingIDs, []string{nodeID})
		results[nodeID] = fixture.ChooseOne(random, nil, nil, nil, nil, errors.New(nodeID))
		replies[nodeID] <- results[nodeID]
		synctest.Wait()
		isComplete, failedKeys = modelOutcome(quorumsByKey, results)
	}
	require.Len(t, outcome, 1, "did not return")
	err := <-outcome
	if isComplete {
		require.NoError(t, err)
		return
	}
	var quorumErr *QuorumError
	require.ErrorAs(t, err, &quorumErr)
	require.Contains(t, failedKeys, quorumErr.Key)
	maps.DeleteFunc(results, func(nodeID string, err error) bool {
		return err == nil || !slices.Contains(expectedKeys[nodeID], quorumErr.Key)
	})
	require.Equal(t, results, quorumErr.NodeErrors)
}

func TestRequestsReturnAsSoonAsTheRoutesDecide(t *testing.T) {
	forEachRequestKind(t, func(t *testing.T, kind requestKind) {
		random, allKeys := rand.New(rand.NewPCG(1, 2)), fixture.MakeKeys(30)
		forEachRandomState(t, 100, func(state *State, _ []hashring.Option) {
			keys := make([]string, fixture.ChooseOne(random, 0, 1, 1, 2, 5, 20))
			for i := range keys {
				keys[i] = fixture.ChooseOne(random, allKeys...)
			}
			checkRequest(t, random, kind, state, keys)
		})
	})
}

func waitForCancellation(ctx context.Context, _ string, _ uint64, _ []string) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRequestsReturnTheErrorOfTheContextAndCancelTheirCalls(t *testing.T) {
	forEachRequestKind(t, func(t *testing.T, kind requestKind) {
		state, keys := newLetterState("abc", 3), []string{"key"}
		for range 100 { // the calls and the request see the deadline in any order
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			require.Equal(t, context.DeadlineExceeded, kind.send(ctx, state, keys, waitForCancellation))
			cancel()
		}

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Hour, cancel)
		assert.Equal(t, context.Canceled, kind.send(ctx, state, keys, waitForCancellation))
		assert.Equal(t, context.Canceled, kind.send(ctx, state, keys, func(context.Context, string, uint64, []string) error {
			panic("a node was called with a cancelled context")
		}))
	})
}

func TestQuorumErrorCancelsTheOtherCallsAndWrapsTheNodeErrors(t *testing.T) {
	forEachRequestKind(t, func(t *testing.T, kind requestKind) {
		var isCancelled atomic.Bool
		err := kind.send(context.Background(), newLetterState("abc", 3), []string{"key"},
			func(ctx context.Context, nodeID string, _ uint64, _ []string) error {
				switch nodeID {
				case "a":
					runtime.Goexit()
				case "b":
					<-ctx.Done()
					isCancelled.Store(true)
				}
				return ErrStaleEpoch
			})
		synctest.Wait()
		assert.True(t, isCancelled.Load())
		require.ErrorIs(t, err, ErrStaleEpoch)
		assert.EqualError(t, err,
			`topology: no quorum for key "key"; `+
				`node "a": topology: the callback exited without returning; node "c": topology: stale epoch`)
	})
}

func TestQuorumErrorWithoutNodeErrorsSaysThatTheReplicasAreLost(t *testing.T) {
	err := fixture.Must(newLetterState("a", 1).ForceMarkLost("a")).WriteItems(t.Context(), []string{"key"}, getOwnKey, writeNothing)
	require.EqualError(t, err, `topology: no quorum for key "key"; all its replicas are lost`)

	var nilErr *QuorumError
	require.EqualError(t, nilErr, "topology: no quorum")
	assert.Empty(t, nilErr.Unwrap())
}

func TestWritesOutliveASuccessUntilTheDeadlineOr30Seconds(t *testing.T) {
	type contextKey struct{}
	const quorumDelay = 5 * time.Second
	for timeout, expected := range map[time.Duration]time.Duration{
		0: quorumDelay + 30*time.Second, time.Hour: quorumDelay + 30*time.Second, 10 * time.Second: 10 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(context.WithValue(t.Context(), contextKey{}, "value"))
			if timeout > 0 {
				var cancelTimeout context.CancelFunc
				ctx, cancelTimeout = context.WithTimeout(ctx, timeout)
				defer cancelTimeout()
			}
			start, actual, items := time.Now(), make(chan time.Duration), []string{"key"}
			write := func(ctx context.Context, nodeID string, _ uint64, items []string) error {
				if nodeID != "c" {
					time.Sleep(quorumDelay)
					return nil
				}
				<-ctx.Done()
				assert.Equal(t, "value", ctx.Value(contextKey{}))
				assert.Equal(t, []string{"key"}, items)
				actual <- time.Since(start)
				return ctx.Err()
			}
			require.NoError(t, newLetterState("abc", 3).WriteItems(ctx, items, getOwnKey, write))
			assert.Equal(t, quorumDelay, time.Since(start))
			cancel()
			items[0] = "reused"
			assert.Equal(t, expected, <-actual)
		})
	}
}

func TestWriteContextEndsWithTheLastWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		contexts := make(chan context.Context, 1)
		write := func(ctx context.Context, nodeID string, _ uint64, _ []string) error {
			if nodeID == "c" {
				time.Sleep(time.Second)
				assert.NoError(t, ctx.Err())
				contexts <- ctx
			}
			return nil
		}
		require.NoError(t, newLetterState("abc", 3).WriteItems(t.Context(), []string{"key"}, getOwnKey, write))
		ctx := <-contexts
		synctest.Wait()
		assert.Error(t, ctx.Err())
	})
}

func TestReadKeysMergesTheSuccessfulRepliesOfEachKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state, keys := newLetterState("abcdefg", 5), append(fixture.MakeKeys(50), "key-7")
		// A result lists its key and its nodes. a fails, and d answers only after the return.
		read := func(ctx context.Context, nodeID string, _ uint64, keys []string) (results []map[string]string, err error) {
			for _, key := range keys {
				results = append(results, map[string]string{nodeID: key})
			}
			switch nodeID {
			case "a":
				return results, assert.AnError
			case "d":
				<-ctx.Done()
			}
			return results, nil
		}
		hasReturned := false
		results, err := state.ReadKeys(context.Background(), keys, read, func(a, b map[string]string) map[string]string {
			assert.False(t, hasReturned)
			maps.Copy(a, b)
			return a
		})
		hasReturned = true
		require.NoError(t, err)
		require.Len(t, results, len(keys))
		for i, key := range keys {
			assert.GreaterOrEqual(t, len(results[i]), 3)
			for nodeID, actual := range results[i] {
				assert.Equal(t, key, actual)
				assert.Contains(t, fixture.SubtractIDs(state.RouteKey(key).Read.NodeIDs, []string{"a", "d"}), nodeID)
			}
		}
	})
}

func TestWrongResultCountIsTheNodesError(t *testing.T) {
	for _, count := range []int{0, 3} {
		read := func(context.Context, string, uint64, []string) ([]int, error) { return make([]int, count), nil }
		results, err := newLetterState("a", 1).ReadKeys(t.Context(), []string{"x", "y"}, read, selectMax)
		var quorumErr *QuorumError
		require.ErrorAs(t, err, &quorumErr)
		require.ErrorContains(t, quorumErr.NodeErrors["a"], "results for 2 keys")
		assert.Nil(t, results)
	}
}

func TestRequestsRefuseNilArguments(t *testing.T) {
	var nilContext context.Context
	state, keys := newLetterState("a", 1), []string{"key"}
	for _, err := range []error{
		state.WriteItems(nilContext, keys, getOwnKey, writeNothing),
		state.WriteItems(t.Context(), keys, nil, writeNothing),
		state.WriteItems(t.Context(), keys, getOwnKey, nil),
		fixture.GetError(state.ReadKeys(nilContext, keys, readZeros, selectMax)),
		fixture.GetError(state.ReadKeys(t.Context(), keys, nil, selectMax)),
		fixture.GetError(state.ReadKeys(t.Context(), keys, readZeros, nil)),
	} {
		require.ErrorIs(t, err, hashring.ErrInvalid)
	}
}

func TestWriteMemoryIsLinearInTheBatchAndNotInTheRing(t *testing.T) {
	state := fixture.Must(NewState(fixture.NewRing(t, fixture.MakeNodes(5000), hashring.WithVNodes(10)), 3))
	const maxBytesPerReplica = 2048 // mostly a goroutine, in the batch whose keys share no node
	for _, keyCount := range []int{30, 30_000} {
		keys := fixture.MakeKeys(keyCount)
		actual := fixture.MeasureAllocatedBytes(func() {
			require.NoError(t, state.WriteItems(t.Context(), keys, getOwnKey, writeNothing))
		})
		assert.Less(t, actual, uint64(3*keyCount*maxBytesPerReplica))
	}
}
