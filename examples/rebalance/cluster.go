package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

// A record is one version of a key. A delete is a record too, called a tombstone.
type record struct {
	key, value  string
	version     uint64 // 0 if the key is missing
	isTombstone bool
}

func selectNewer(a, b record) record {
	if b.version > a.version {
		return b
	}
	return a
}

// A table is the records of one node, by key.
type table map[string]record

func (t table) mergeRecords(records []record) {
	for _, r := range records {
		t[r.key] = selectNewer(t[r.key], r)
	}
}

type node struct {
	fence   *topology.Fence
	mu      sync.Mutex
	records table
}

// A cluster stands in for the network and for a register such as etcd.
type cluster struct {
	register    atomic.Pointer[topology.State]
	nodes       sync.Map      // the running *node of each ID
	lastVersion atomic.Uint64 // stands in for a clock
}

// storeTransition applies transition to the stored State, again if another process stores one first.
func (c *cluster) storeTransition(transition func(*topology.State) (*topology.State, error)) error {
	for {
		state := c.register.Load()
		next, err := transition(state)
		if err != nil || c.register.CompareAndSwap(state, next) {
			return err
		}
	}
}

func (c *cluster) markLost(nodeID string) error {
	return c.storeTransition(func(state *topology.State) (*topology.State, error) { return state.MarkLost(nodeID) })
}

// startNode starts a node with no records. If it is a member, it has lost them, and must store that before it serves.
func (c *cluster) startNode(nodeID string) error {
	c.stopNode(nodeID)
	// ErrInvalid means that the node is not a member, or that no State is stored yet.
	if err := c.markLost(nodeID); err != nil && !errors.Is(err, hashring.ErrInvalid) {
		return err
	}
	c.nodes.Store(nodeID, &node{fence: topology.NewFence(c.register.Load().Epoch()), records: table{}})
	return nil
}

func (c *cluster) stopNode(nodeID string) { c.nodes.Delete(nodeID) }

// callNode runs operation on the records of a node, inside its fence. It is the only way to reach them.
func (c *cluster) callNode(ctx context.Context, nodeID string, epoch uint64, operation func(table)) error {
	value, isRunning := c.nodes.Load(nodeID)
	if !isRunning {
		return fmt.Errorf("node %s is down", nodeID)
	}
	n := value.(*node)
	return n.fence.RunInEpoch(ctx, epoch, func(context.Context) error {
		n.mu.Lock()
		defer n.mu.Unlock()
		operation(n.records)
		return nil
	})
}
