package main

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/hashring/hashring/topology"
)

const (
	stateKey    = "/store/state"
	etcdTimeout = time.Minute
)

// A register keeps the State in etcd.
type register struct{ client *clientv3.Client }

// loadState returns the stored State and its revision, or nil and 0 if there is none. etcd's reads are linearizable
// by default.
func (r register) loadState(ctx context.Context) (state *topology.State, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	response, err := r.client.Get(ctx, stateKey)
	if err != nil || len(response.Kvs) == 0 {
		return nil, 0, err
	}
	state, err = topology.ParseState(response.Kvs[0].Value)
	return state, response.Kvs[0].ModRevision, err
}

// swapState stores next if the stored State still has revision.
func (r register) swapState(ctx context.Context, revision int64, next *topology.State) (isStored bool, err error) {
	data, err := next.MarshalJSON()
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	response, err := r.client.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(stateKey), "=", revision)).
		Then(clientv3.OpPut(stateKey, string(data))).
		Commit()
	return err == nil && response.Succeeded, err
}

// storeTransition applies transition to the stored State until the result is stored or transition fails.
func (r register) storeTransition(ctx context.Context, transition func(*topology.State) (*topology.State, error)) error {
	for {
		state, revision, err := r.loadState(ctx)
		if err != nil {
			return err
		}
		next, err := transition(state)
		if err != nil {
			return err
		}
		if isStored, err := r.swapState(ctx, revision, next); isStored || err != nil {
			return err
		}
	}
}
