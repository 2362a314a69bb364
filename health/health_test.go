package health_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
)

const defaultInterval = 2 * time.Second

var errProbe = errors.New("probe failed")

// A testEnv is a picker that records the calls of WatchNodes, and a probe whose results the test sets.
type testEnv struct {
	*hashring.Ring
	stop func() error // cancels WatchNodes and returns its result

	mu         sync.Mutex
	failingIDs []string
	latency    time.Duration
	probeTimes []time.Duration // of the node "a", since the start
	events     []string
}

func newTestEnv(t *testing.T, ids ...string) *testEnv {
	ring, err := hashring.NewRing(hashring.NodesOf(ids...))
	require.NoError(t, err)
	return &testEnv{Ring: ring}
}

func makeIDs(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("n%03d", i)
	}
	return ids
}

// start runs WatchNodes until its first round is finished or blocked.
func (e *testEnv) start(t *testing.T, config health.Config) {
	startTime := time.Now()
	probe := func(ctx context.Context, node hashring.Node) error {
		e.mu.Lock()
		failing, latency := slices.Contains(e.failingIDs, node.ID), e.latency
		if node.ID == "a" {
			e.probeTimes = append(e.probeTimes, time.Since(startTime))
		}
		e.mu.Unlock()
		select {
		case <-time.After(latency):
		case <-ctx.Done():
			return ctx.Err()
		}
		if failing {
			return errProbe
		}
		return nil
	}
	if config.OnChange == nil {
		config.OnChange = func(id string, err error) { e.addEvent("change %s: %v", id, err) }
	}
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- health.WatchNodes(ctx, e, probe, config) }()
	e.stop = func() error { cancel(); return <-result }
	synctest.Wait()
}

func (e *testEnv) Suspend(ids ...string) { e.addEvent("suspend %v", ids); e.Ring.Suspend(ids...) }
func (e *testEnv) Resume(ids ...string)  { e.addEvent("resume %v", ids); e.Ring.Resume(ids...) }

func (e *testEnv) addEvent(format string, args ...any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.events = append(e.events, fmt.Sprintf(format, args...))
}

func (e *testEnv) takeEvents() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	events := e.events
	e.events = nil
	return events
}

func (e *testEnv) setLatency(latency time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latency = latency
}

// runRounds advances the clock by roundCount default intervals, during which failingIDs fail.
func (e *testEnv) runRounds(roundCount int, failingIDs ...string) {
	e.mu.Lock()
	e.failingIDs = failingIDs
	e.mu.Unlock()
	advanceClock(time.Duration(roundCount) * defaultInterval)
}

func advanceClock(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

var immediateConfig = health.Config{FailureThreshold: 1, SuccessThreshold: 1}

func TestThresholdsCountConsecutiveProbes(t *testing.T) {
	for _, test := range []struct {
		config                     health.Config
		failureCount, successCount int
	}{{health.Config{}, 3, 2}, {immediateConfig, 1, 1}, {health.Config{FailureThreshold: 2, SuccessThreshold: 5}, 2, 5}} {
		synctest.Test(t, func(t *testing.T) {
			env := newTestEnv(t, "a", "b", "c")
			env.start(t, test.config)
			env.runRounds(test.failureCount-1, "b")
			env.runRounds(1)
			env.runRounds(test.failureCount-1, "b")
			assert.Empty(t, env.takeEvents())
			env.runRounds(1, "b")
			assert.Equal(t, []string{"suspend [b]", "change b: probe failed"}, env.takeEvents())

			env.runRounds(test.successCount - 1)
			env.runRounds(1, "b")
			env.runRounds(test.successCount - 1)
			assert.Equal(t, []string{"b"}, env.Suspended())
			env.takeEvents()
			env.runRounds(1)
			assert.Equal(t, []string{"resume [b]", "change b: <nil>"}, env.takeEvents())
		})
	}
}

func TestRoundsAreIntervalApartAndNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c")
		env.setLatency(15 * time.Second)
		env.start(t, health.Config{Interval: 10 * time.Second, Timeout: time.Minute})
		env.setLatency(time.Second)
		advanceClock(40 * time.Second)
		require.ErrorIs(t, env.stop(), context.Canceled)
		assert.Equal(t, []time.Duration{0, 15 * time.Second, 25 * time.Second, 35 * time.Second}, env.probeTimes)
	})
}

func TestTimeoutFailsAProbe(t *testing.T) {
	for configured, expected := range map[time.Duration]time.Duration{0: 2 * time.Second, time.Minute: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			env := newTestEnv(t, "a")
			env.setLatency(time.Hour)
			env.start(t, health.Config{Timeout: configured, FailureThreshold: 1})
			advanceClock(expected - 1)
			assert.Empty(t, env.takeEvents())
			advanceClock(1)
			assert.Equal(t, []string{"change a: context deadline exceeded"}, env.takeEvents())
		})
	}
}

// The worst case: each change comes just after a round has started.
func TestDefaultsReactToAHangWithinEightSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a")
		env.start(t, health.Config{})
		env.setLatency(time.Hour)
		advanceClock(8 * time.Second)
		assert.Equal(t, []string{"change a: context deadline exceeded"}, env.takeEvents())
		env.setLatency(2*time.Second - 1)
		advanceClock(6 * time.Second)
		assert.Equal(t, []string{"change a: <nil>"}, env.takeEvents())
	})
}

func TestRoundResumesThenSuspendsThenReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c", "d")
		env.start(t, immediateConfig)
		env.runRounds(1, "c", "d")
		env.takeEvents()
		env.runRounds(1, "a", "b")
		expected := []string{
			"resume [c d]", "suspend [a b]",
			"change a: probe failed", "change b: probe failed", "change c: <nil>", "change d: <nil>",
		}
		assert.Equal(t, expected, env.takeEvents())
	})
}

func TestReturnDiscardsTheRoundAndResumesOwnNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c", "d")
		env.Ring.Suspend("d")
		env.start(t, immediateConfig)
		env.runRounds(1, "b")
		env.setLatency(time.Second)
		env.runRounds(1, "b")
		env.takeEvents()
		require.ErrorIs(t, env.stop(), context.Canceled)
		assert.Equal(t, []string{"resume [b]"}, env.takeEvents())
		assert.Equal(t, []string{"d"}, env.Suspended())
	})
}

func TestEndedContextStartsNoProbe(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	probe := func(context.Context, hashring.Node) error { t.Error("probe was called"); return nil }
	assert.Equal(t, context.DeadlineExceeded, health.WatchNodes(ctx, newTestEnv(t, "a"), probe, health.Config{}))
}

func TestDrainedNodeIsReportedButNeverResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c")
		env.Ring.Suspend("b")
		env.start(t, immediateConfig)
		env.runRounds(2, "b")
		env.runRounds(2)
		require.ErrorIs(t, env.stop(), context.Canceled)
		assert.Equal(t, []string{"change b: probe failed", "change b: <nil>"}, env.takeEvents())
		assert.Equal(t, []string{"b"}, env.Suspended())
	})
}

func TestUnhealthyNodeIsSuspendedAgainAfterTheCallerResumesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c")
		env.start(t, immediateConfig)
		env.runRounds(1, "b")
		env.Ring.Resume("b")
		env.runRounds(1, "b")
		assert.Equal(t, []string{"b"}, env.Suspended())
	})
}

func TestDrainOfANodeThatTheCallerResumedStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c")
		env.start(t, immediateConfig)
		env.runRounds(1, "b")
		env.Ring.Resume("b")
		env.setLatency(time.Second)
		env.runRounds(1)
		env.Ring.Suspend("b") // during the round
		env.runRounds(2)
		assert.Equal(t, []string{"b"}, env.Suspended())
	})
}

func TestNodeThatLeavesIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b", "c")
		env.start(t, health.Config{})
		env.runRounds(3, "b")
		env.Remove("b")
		env.runRounds(1, "b")
		require.NoError(t, env.Add(hashring.Node{ID: "b"}))
		env.runRounds(2, "b")
		assert.Empty(t, env.Suspended())
		env.runRounds(1, "b")
		assert.Equal(t, []string{"b"}, env.Suspended())
	})
}

func TestMembershipChangeDuringARoundApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv(t, "a", "b")
		env.start(t, immediateConfig)
		env.setLatency(time.Second)
		env.runRounds(1, "a", "b")
		require.NoError(t, env.Set(hashring.NodesOf("a", "c")))
		advanceClock(time.Second)
		assert.Equal(t, []string{"suspend [a]", "change a: probe failed"}, env.takeEvents())
	})
}

func TestSuspendedCountIsLimited(t *testing.T) {
	for _, test := range []struct {
		fraction                                        float64
		nodeCount, drainedCount, failingCount, expected int
	}{
		{0, 10, 0, 9, 5},
		{0, 3, 0, 2, 2},
		{0, 10, 4, 5, 3},
		{0, 10, 0, 10, 0},
		{0, 10, 4, 6, 0},
		{0, 1, 0, 1, 0},
		{0, 0, 0, 0, 0},
		{1, 10, 0, 9, 9},
		{1, 10, 0, 10, 0},
		{0.07, 100, 0, 50, 7},
		{math.SmallestNonzeroFloat64, 10, 0, 5, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			ids := makeIDs(test.nodeCount)
			env := newTestEnv(t, ids...)
			env.Ring.Suspend(ids[:test.drainedCount]...)
			changeCount := 0
			env.start(t, health.Config{MaxSuspendedFraction: test.fraction, OnChange: func(string, error) { changeCount++ }})
			env.runRounds(5, ids[test.nodeCount-test.failingCount:]...)
			assert.Len(t, env.Suspended(), test.drainedCount+test.expected, "%+v", test)
			assert.Equal(t, test.failingCount, changeCount, "%+v", test)
		})
	}
}

// With both thresholds at 1, the unhealthy nodes are those that failed the last round.
func TestRandomHistoriesKeepTheSuspensionRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		ids := makeIDs(9)
		sampleIDs := func(probability float64) []string {
			return slices.DeleteFunc(slices.Clone(ids), func(string) bool { return random.Float64() >= probability })
		}
		env := newTestEnv(t)
		env.start(t, immediateConfig)
		for range 2000 {
			memberIDs, failingIDs := sampleIDs(0.9), sampleIDs(random.Float64())
			require.NoError(t, env.Set(hashring.NodesOf(memberIDs...)))
			before := env.Suspended()
			env.runRounds(1, failingIDs...)
			after := env.Suspended()

			unhealthyIDs := intersectIDs(memberIDs, failingIDs)
			expectedCount := min(len(unhealthyIDs), (len(memberIDs)+1)/2)
			if len(unhealthyIDs) == len(memberIDs) {
				expectedCount = 0
			}
			require.Len(t, after, expectedCount)
			require.Subset(t, unhealthyIDs, after)
			require.Len(t, intersectIDs(before, after), min(expectedCount, len(intersectIDs(before, unhealthyIDs))))
		}
	})
}

func intersectIDs(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(id string) bool { return !slices.Contains(b, id) })
}

func TestInvalidArgumentsAreNamed(t *testing.T) {
	ctx, ring := t.Context(), new(hashring.Ring)
	probe := func(context.Context, hashring.Node) error { return nil }
	for expected, err := range map[string]error{
		"ctx is nil":                   health.WatchNodes(context.Context(nil), ring, probe, health.Config{}),
		"picker is nil":                health.WatchNodes(ctx, nil, probe, health.Config{}),
		"picker":                       health.WatchNodes(ctx, (*hashring.Ring)(nil), probe, health.Config{}),
		"probe is nil":                 health.WatchNodes(ctx, ring, nil, health.Config{}),
		"Interval is -1s":              health.WatchNodes(ctx, ring, probe, health.Config{Interval: -time.Second}),
		"Timeout is -1s":               health.WatchNodes(ctx, ring, probe, health.Config{Timeout: -time.Second}),
		"FailureThreshold is -1":       health.WatchNodes(ctx, ring, probe, health.Config{FailureThreshold: -1}),
		"SuccessThreshold is -1":       health.WatchNodes(ctx, ring, probe, health.Config{SuccessThreshold: -1}),
		"MaxSuspendedFraction is -0.1": health.WatchNodes(ctx, ring, probe, health.Config{MaxSuspendedFraction: -0.1}),
		"MaxSuspendedFraction is 50":   health.WatchNodes(ctx, ring, probe, health.Config{MaxSuspendedFraction: 50}),
		"MaxSuspendedFraction is NaN":  health.WatchNodes(ctx, ring, probe, health.Config{MaxSuspendedFraction: math.NaN()}),
	} {
		require.ErrorIs(t, err, hashring.ErrInvalid)
		assert.ErrorContains(t, err, expected)
	}
}
