package main

import (
	"context"
	"errors"
	"time"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

const (
	replicaCount = 3
	taskTimeout  = time.Minute
	retryDelay   = 100 * time.Millisecond
)

func (p *process) createStore(ctx context.Context, nodeIDs []string) error {
	return p.storeTransition(ctx, func(state *topology.State) (*topology.State, error) {
		if state != nil {
			return nil, errors.New("a State is already stored")
		}
		ring, err := hashring.Balance(new(hashring.Ring), hashring.NodesOf(nodeIDs...), replicaCount)
		if err != nil {
			return nil, err
		}
		return topology.NewState(ring, replicaCount)
	})
}

func (p *process) changeNodes(ctx context.Context, nodeIDs []string) error {
	err := p.storeTransition(ctx, func(state *topology.State) (*topology.State, error) {
		target, err := hashring.Balance(state.CloneRing(), hashring.NodesOf(nodeIDs...), replicaCount)
		if err != nil {
			return nil, err
		}
		return state.BeginChange(target, replicaCount)
	})
	if err == nil {
		err = p.finishChange(ctx)
	}
	return err
}

// finishChange returns once the phase is Stable. After a failed task it reloads the State and starts over, so it
// waits for a node that is down until that returns or is marked lost.
func (p *process) finishChange(ctx context.Context) error {
	for {
		state, revision, err := p.loadState(ctx)
		if err != nil || state.Phase() == topology.PhaseStable {
			return err
		}
		p.output.Printf("%s at epoch %d", state.Phase(), state.Epoch())
		if err := p.runTasks(ctx, state.ListTasks()); err != nil {
			p.output.Printf("retrying: %v", err)
			time.Sleep(retryDelay)
			continue
		}
		next, err := state.AdvancePhase()
		if err != nil {
			return err
		}
		if _, err := p.swapState(ctx, revision, next); err != nil {
			return err
		}
	}
}

func (p *process) runTasks(ctx context.Context, tasks []topology.Task) error {
	for _, task := range tasks {
		if err := p.runTask(ctx, task); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) runTask(ctx context.Context, task topology.Task) (err error) {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	method, r := "update", request{Epoch: task.Epoch}
	switch task.Kind {
	case topology.TaskCopy:
		r.Records, err = p.callMethod(ctx, task.SourceID, "scan", request{Epoch: task.Epoch, Ranges: task.Ranges})
	case topology.TaskFence:
		method = "fence"
	case topology.TaskDrop:
		r.Ranges = task.Ranges
	}
	if err == nil {
		_, err = p.callMethod(ctx, task.NodeID, method, r)
	}
	return err
}
