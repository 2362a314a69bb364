package main

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

// A node keeps its records in memory, and a log of the requests that changed them on disk.
type node struct {
	mu      sync.Mutex
	records map[string]record
	logFile *os.File
}

func (p *process) runNode(ctx context.Context, nodeID string) error {
	n, logPath := &node{records: map[string]record{}}, filepath.Join(p.directory, nodeID+".log")
	flags := os.O_WRONLY | os.O_APPEND | os.O_CREATE
	if err := n.replayLog(logPath); err != nil {
		// The log is missing or damaged. Store the loss before creating a new log, which would hide it after a crash.
		p.output.Printf("starting empty: %v", err)
		if err := p.storeOwnLoss(ctx, nodeID); err != nil {
			return err
		}
		clear(n.records)
		flags |= os.O_TRUNC
	}
	state, _, err := p.loadState(ctx)
	if err != nil {
		return err
	}
	if n.logFile, err = os.OpenFile(logPath, flags, 0o600); err != nil {
		return err
	}

	fence := topology.NewFence(state.Epoch())
	return p.serveMethods(nodeID, func(ctx context.Context, method string, r request) (records []record, err error) {
		err = fence.RunInEpoch(ctx, r.Epoch, func(context.Context) (err error) {
			records, err = n.runMethod(method, r)
			return err
		})
		return records, err
	}, func() { p.output.Printf("listening at epoch %d", state.Epoch()) })
}

// storeOwnLoss stores MarkLost of nodeID, unless that is not a member or no State is stored yet.
func (p *process) storeOwnLoss(ctx context.Context, nodeID string) error {
	isMember := true
	err := p.storeTransition(ctx, func(state *topology.State) (*topology.State, error) {
		next, err := state.MarkLost(nodeID)
		isMember = !errors.Is(err, hashring.ErrInvalid)
		return next, err
	})
	if !isMember {
		return nil
	}
	return err
}

func (n *node) runMethod(method string, r request) (records []record, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch method {
	case "get":
		for _, key := range r.Keys {
			records = append(records, n.records[key])
		}
	case "scan":
		for _, stored := range n.records {
			if r.containsRecord(stored) {
				records = append(records, stored)
			}
		}
	case "update":
		n.appendToLog(r)
		n.applyUpdate(r)
	case "fence":
	default:
		return nil, fmt.Errorf("unknown method %q", method)
	}
	return records, nil
}

func (r request) containsRecord(stored record) bool {
	return topology.Task{Ranges: r.Ranges}.ContainsHash(stored.Hash)
}

// applyUpdate merges r.Records, and drops r.Ranges.
func (n *node) applyUpdate(r request) {
	for _, incoming := range r.Records {
		n.records[incoming.Key] = selectNewer(n.records[incoming.Key], incoming)
	}
	if len(r.Ranges) > 0 {
		maps.DeleteFunc(n.records, func(_ string, stored record) bool { return r.containsRecord(stored) })
	}
}

// appendToLog exits the process on an error, since the log may then be damaged, and only a restart checks that.
func (n *node) appendToLog(r request) {
	line, err := json.Marshal(r)
	if err == nil {
		_, err = n.logFile.Write(append(line, '\n'))
	}
	if err = errors.Join(err, n.logFile.Sync()); err != nil {
		log.Fatal(err)
	}
}

func (n *node) replayLog(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(data) {
		var r request
		if err := json.Unmarshal(line, &r); err != nil {
			return err
		}
		n.applyUpdate(r)
	}
	return nil
}
