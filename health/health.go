// Package health probes the nodes of a [hashring.Picker], suspends those that fail,
// and resumes them when they recover.
//
// Use it where any node can serve any key, as with HTTP backends. Do not use it for
// a store, or for a cache that takes writes: a failover node has none of the data,
// and a resumed node has missed the writes.
package health

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashring/hashring"
)

// Config configures [WatchNodes]. A zero field takes its default.
type Config struct {
	// Interval is the time from the start of one round of probes to the start of the
	// next. A longer round delays the next one. The default is 2 s.
	Interval time.Duration

	// Timeout limits the context of each probe. The default is 2 s.
	Timeout time.Duration

	// FailureThreshold is the number of consecutive failed probes that make a healthy
	// node unhealthy. The default is 3.
	FailureThreshold int

	// SuccessThreshold is the number of consecutive successful probes that make an
	// unhealthy node healthy. The default is 2.
	SuccessThreshold int

	// MaxSuspendedFraction, at most 1, limits the suspended nodes to this fraction of
	// the undrained members, rounded up, so that an overload does not cascade. The
	// default is 0.5.
	MaxSuspendedFraction float64

	// OnChange, if not nil, is called each time a member crosses a threshold, whether
	// or not it is suspended. err is the last probe's error, or nil on recovery. Calls
	// are sequential, follow the update of the picker, and delay the next round.
	OnChange func(nodeID string, err error)
}

func (c Config) validate() error {
	switch {
	case c.Interval < 0:
		return newNegativeError("Interval", c.Interval)
	case c.Timeout < 0:
		return newNegativeError("Timeout", c.Timeout)
	case c.FailureThreshold < 0:
		return newNegativeError("FailureThreshold", c.FailureThreshold)
	case c.SuccessThreshold < 0:
		return newNegativeError("SuccessThreshold", c.SuccessThreshold)
	case !(c.MaxSuspendedFraction >= 0 && c.MaxSuspendedFraction <= 1): // NaN included
		return fmt.Errorf("%w: health.Config.MaxSuspendedFraction is %v; use 0 to 1", hashring.ErrInvalid, c.MaxSuspendedFraction)
	}
	return nil
}

func newNegativeError(field string, value any) error {
	return fmt.Errorf("%w: health.Config.%s is %v; use a positive value, or 0 for the default", hashring.ErrInvalid, field, value)
}

func (c Config) withDefaults() Config {
	c.Interval = cmp.Or(c.Interval, 2*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 2*time.Second)
	c.FailureThreshold = cmp.Or(c.FailureThreshold, 3)
	c.SuccessThreshold = cmp.Or(c.SuccessThreshold, 2)
	c.MaxSuspendedFraction = cmp.Or(c.MaxSuspendedFraction, 0.5)
	if c.OnChange == nil {
		c.OnChange = func(string, error) {}
	}
	return c
}

// WatchNodes probes the members of picker until ctx ends, and returns ctx.Err(). A
// nil argument or an invalid config is [hashring.ErrInvalid].
//
// The first round starts at once, and rounds never overlap. A round calls probe for
// all members concurrently, then makes at most one Resume and then one Suspend call.
// probe must return when its context ends. A round that ctx interrupts is discarded.
// A new member is healthy, and one that a round finds absent is forgotten.
//
// Every round suspends the unhealthy members, up to the limit that
// [Config.MaxSuspendedFraction] sets; those already suspended come first. A member
// that the caller suspended is drained: it is probed, but never resumed. To keep out
// a node that WatchNodes has already suspended, Remove it. If every undrained member
// is unhealthy, the probe may be at fault, so none of them stays suspended.
//
// Before it returns, WatchNodes waits for its probes and resumes the nodes that it
// suspended.
func WatchNodes(ctx context.Context, picker hashring.Picker, probe func(context.Context, hashring.Node) error, config Config) error {
	if ctx == nil {
		return fmt.Errorf("%w: health.WatchNodes: ctx is nil", hashring.ErrInvalid)
	}
	if probe == nil {
		return fmt.Errorf("%w: health.WatchNodes: probe is nil", hashring.ErrInvalid)
	}
	if _, err := hashring.NewBounded(picker, 1); err != nil { // detects a nil pointer in picker too
		return fmt.Errorf("health.WatchNodes: %w", err)
	}
	if err := config.validate(); err != nil {
		return err
	}

	w := watcher{picker: picker, probe: probe, config: config.withDefaults()}
	defer w.setSuspended(nil)
	for ctx.Err() == nil {
		nextRound := time.After(w.config.Interval)
		w.runRound(ctx)
		select {
		case <-nextRound:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// A watcher is the state of one WatchNodes call.
type watcher struct {
	picker hashring.Picker
	probe  func(context.Context, hashring.Node) error
	config Config

	states       map[string]nodeState // by node ID
	suspendedIDs []string             // the nodes that this watcher suspended, sorted
}

// The zero nodeState is that of a new member.
type nodeState struct {
	unhealthy   bool
	streakCount int // consecutive probes that contradict unhealthy
}

// addResult returns the state after a probe that returned err.
func (s nodeState) addResult(err error, config *Config) nodeState {
	failed, threshold := err != nil, config.SuccessThreshold
	if failed {
		threshold = config.FailureThreshold
	}
	if failed == s.unhealthy || s.streakCount+1 == threshold {
		return nodeState{unhealthy: failed}
	}
	s.streakCount++
	return s
}

func (w *watcher) runRound(ctx context.Context) {
	w.forgetResumed()
	nodes := w.picker.Nodes()
	errs := w.probeNodes(ctx, nodes)
	if ctx.Err() != nil {
		return
	}

	states := make(map[string]nodeState, len(nodes))
	var changedIndexes []int
	for i, node := range nodes {
		if _, isMember := w.picker.Node(node.ID); !isMember {
			continue // it left during the round
		}
		previous := w.states[node.ID]
		states[node.ID] = previous.addResult(errs[i], &w.config)
		if states[node.ID].unhealthy != previous.unhealthy {
			changedIndexes = append(changedIndexes, i)
		}
	}
	w.states = states
	w.setSuspended(w.selectSuspended())
	for _, i := range changedIndexes {
		w.config.OnChange(nodes[i].ID, errs[i])
	}
}

// forgetResumed drops the nodes that have left or that the caller has resumed from
// suspendedIDs, so that a later suspension by the caller counts as a drain.
func (w *watcher) forgetResumed() {
	allSuspendedIDs := w.picker.Suspended()
	w.suspendedIDs = slices.DeleteFunc(w.suspendedIDs, func(id string) bool { return !containsID(allSuspendedIDs, id) })
}

func (w *watcher) probeNodes(ctx context.Context, nodes []hashring.Node) []error {
	errs := make([]error, len(nodes))
	var probes sync.WaitGroup
	for i, node := range nodes {
		probes.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, w.config.Timeout)
			defer cancel()
			errs[i] = w.probe(ctx, node)
		})
	}
	probes.Wait()
	return errs
}

// selectSuspended returns the sorted IDs that this watcher must have suspended after a round.
func (w *watcher) selectSuspended() []string {
	allSuspendedIDs := w.picker.Suspended()
	var keptIDs, addedIDs []string
	undrainedCount := 0
	for _, node := range w.picker.Nodes() {
		isSuspended := containsID(allSuspendedIDs, node.ID)
		if isSuspended && !containsID(w.suspendedIDs, node.ID) {
			continue
		}
		undrainedCount++
		switch {
		case !w.states[node.ID].unhealthy:
		case isSuspended:
			keptIDs = append(keptIDs, node.ID)
		default:
			addedIDs = append(addedIDs, node.ID)
		}
	}
	ids := slices.Concat(keptIDs, addedIDs)
	if len(ids) == undrainedCount {
		return nil
	}
	const roundingTolerance = 1e-12 // in float64, 0.07 × 100 is above 7
	limit := int(math.Ceil(w.config.MaxSuspendedFraction * float64(undrainedCount) * (1 - roundingTolerance)))
	ids = ids[:min(len(ids), limit)]
	slices.Sort(ids)
	return ids
}

// setSuspended makes sortedIDs the nodes that this watcher has suspended. It resumes
// first, so that lookups never see more suspended nodes than the limit.
func (w *watcher) setSuspended(sortedIDs []string) {
	resumedIDs := slices.DeleteFunc(w.suspendedIDs, func(id string) bool { return containsID(sortedIDs, id) })
	w.suspendedIDs = sortedIDs
	if len(resumedIDs) > 0 {
		w.picker.Resume(resumedIDs...)
	}
	if len(sortedIDs) > 0 {
		w.picker.Suspend(sortedIDs...)
	}
}

func containsID(sortedIDs []string, id string) bool {
	_, found := slices.BinarySearch(sortedIDs, id)
	return found
}
