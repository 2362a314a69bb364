package main

import (
	"context"
	"errors"

	"github.com/hashring/hashring/topology"
)

// A router sends requests by its own copy of the State, which may be old. One goroutine uses it.
type router struct {
	cluster *cluster
	state   *topology.State
}

func (c *cluster) newRouter() *router { return &router{cluster: c, state: c.register.Load()} }

// sendRequest calls send. After a QuorumError it reloads the State, and retries if that has changed.
func (r *router) sendRequest(send func() error) error {
	for {
		err := send()
		if _, isQuorumError := errors.AsType[*topology.QuorumError](err); !isQuorumError {
			return err
		}
		stored := r.cluster.register.Load()
		if stored.Epoch() == r.state.Epoch() {
			return err
		}
		r.state = stored
	}
}

// writeRecords gives each of records a new version, and writes them.
func (r *router) writeRecords(ctx context.Context, records ...record) error {
	for i := range records {
		records[i].version = r.cluster.lastVersion.Add(1)
	}
	getKey := func(item record) string { return item.key }
	write := func(ctx context.Context, nodeID string, epoch uint64, items []record) error {
		return r.cluster.callNode(ctx, nodeID, epoch, func(t table) { t.mergeRecords(items) })
	}
	return r.sendRequest(func() error { return r.state.WriteItems(ctx, records, getKey, write) })
}

// readRecords returns the newest record of each of keys.
func (r *router) readRecords(ctx context.Context, keys ...string) (records []record, err error) {
	read := func(ctx context.Context, nodeID string, epoch uint64, keys []string) (found []record, err error) {
		err = r.cluster.callNode(ctx, nodeID, epoch, func(t table) {
			for _, key := range keys {
				found = append(found, t[key])
			}
		})
		return found, err
	}
	err = r.sendRequest(func() (err error) {
		records, err = r.state.ReadKeys(ctx, keys, read, selectNewer)
		return err
	})
	return records, err
}
