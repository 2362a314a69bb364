package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashring/hashring/topology"
)

const requestTimeout = 10 * time.Second

// runRouter reloads the State only after a QuorumError or a timeout. Watching etcd as well would save a retry, but is
// not needed for safety.
func (p *process) runRouter(ctx context.Context, name string) error {
	var current atomic.Pointer[topology.State]
	state, _, err := p.loadState(ctx)
	if err != nil {
		return err
	}
	if state == nil {
		return errors.New("no State is stored; run create first")
	}
	current.Store(state)

	return p.serveMethods(name, func(ctx context.Context, method string, r request) ([]record, error) {
		for {
			state := current.Load()
			records, err := p.routeRequest(ctx, state, method, r)
			if err == nil {
				return records, nil
			}
			stored, _, loadErr := p.loadState(ctx)
			if loadErr != nil || stored.Epoch() <= state.Epoch() {
				return nil, errors.Join(err, loadErr)
			}
			current.CompareAndSwap(state, stored)
		}
	}, func() { p.output.Printf("listening at epoch %d", state.Epoch()) })
}

func (p *process) routeRequest(ctx context.Context, state *topology.State, method string, r request) ([]record, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch method {
	case "write":
		for i := range r.Records {
			r.Records[i].Hash = state.HashKey(r.Records[i].Key)
		}
		return nil, state.WriteItems(ctx, r.Records, func(item record) string { return item.Key },
			func(ctx context.Context, nodeID string, epoch uint64, records []record) error {
				_, err := p.callMethod(ctx, nodeID, "update", request{Epoch: epoch, Records: records})
				return err
			})
	case "read":
		return state.ReadKeys(ctx, r.Keys, func(ctx context.Context, nodeID string, epoch uint64, keys []string) ([]record, error) {
			return p.callMethod(ctx, nodeID, "get", request{Epoch: epoch, Keys: keys})
		}, selectNewer)
	default:
		return nil, fmt.Errorf("unknown method %q", method)
	}
}
