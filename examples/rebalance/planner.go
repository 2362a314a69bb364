package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

// changeNodes moves the store to a balanced ring of nodes, which must all be running.
func (c *cluster) changeNodes(ctx context.Context, nodes []hashring.Node, progress *log.Logger) error {
	err := c.storeTransition(func(state *topology.State) (*topology.State, error) {
		target, err := hashring.Balance(state.CloneRing(), nodes, replicaCount)
		if err != nil {
			return nil, err
		}
		return state.BeginChange(target, replicaCount)
	})
	if err != nil {
		return err
	}
	return c.finishChange(ctx, progress)
}

// finishChange runs tasks and advances the phase until it is Stable. Any process may call it, at any time.
func (c *cluster) finishChange(ctx context.Context, progress *log.Logger) error {
	for state := c.register.Load(); state.Phase() != topology.PhaseStable; state = c.register.Load() {
		if err := c.runTasks(ctx, state, progress); errors.Is(err, topology.ErrStaleEpoch) {
			continue // another process has stored a newer State
		} else if err != nil {
			return err
		}
		next, err := state.AdvancePhase()
		if err != nil {
			return err
		}
		// If this fails, the stored State has tasks of its own, so AdvancePhase must not be retried on it.
		c.register.CompareAndSwap(state, next)
	}
	return nil
}

// runTasks runs the tasks of state, and prints how much of their work is done after each.
func (c *cluster) runTasks(ctx context.Context, state *topology.State, progress *log.Logger) error {
	tasks, doneFraction, totalFraction := state.ListTasks(), 0.0, 0.0
	for _, task := range tasks {
		totalFraction += task.Fraction
	}
	progress.Printf("  epoch %d: %s, %d tasks", state.Epoch(), state.Phase(), len(tasks))
	for _, task := range tasks {
		if err := c.runTask(ctx, state, task); err != nil {
			return err
		}
		if doneFraction += task.Fraction; task.Fraction > 0 {
			progress.Printf("    %3.0f%% done: %s on %s", 100*doneFraction/totalFraction, task.Kind, task.NodeID)
		}
	}
	return nil
}

func (c *cluster) runTask(ctx context.Context, state *topology.State, task topology.Task) error {
	isInTask := func(key string, _ record) bool { return task.ContainsHash(state.HashKey(key)) }
	switch task.Kind {
	case topology.TaskCopy:
		var records []record
		err := c.callNode(ctx, task.SourceID, task.Epoch, func(t table) {
			for key, r := range t {
				if isInTask(key, r) {
					records = append(records, r)
				}
			}
		})
		if err != nil {
			return err
		}
		return c.callNode(ctx, task.NodeID, task.Epoch, func(t table) { t.mergeRecords(records) })
	case topology.TaskDrop:
		return c.callNode(ctx, task.NodeID, task.Epoch, func(t table) { maps.DeleteFunc(t, isInTask) })
	default: // TaskFence only has to pass the node's fence
		return c.callNode(ctx, task.NodeID, task.Epoch, func(table) {})
	}
}

// purgeTombstone removes a tombstone from the replicas of its key. The caller must know that no older write of the
// key can still arrive, which a real store infers from the tombstone's age.
func (c *cluster) purgeTombstone(ctx context.Context, tombstone record) error {
	state := c.register.Load()
	if state.Phase() != topology.PhaseStable {
		return fmt.Errorf("cannot purge in phase %s", state.Phase())
	}
	// A replica that missed the delete would bring the key back, so all get the tombstone before any loses it.
	spread := func(t table) { t.mergeRecords([]record{tombstone}) }
	remove := func(t table) {
		if t[tombstone.key] == tombstone {
			delete(t, tombstone.key)
		}
	}
	for _, step := range []func(table){spread, remove} {
		for _, nodeID := range state.RouteKey(tombstone.key).Read.NodeIDs {
			if err := c.callNode(ctx, nodeID, state.Epoch(), step); err != nil {
				return err
			}
		}
	}
	return nil
}
