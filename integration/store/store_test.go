//go:build unix

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A workload writes and reads through routers until its test ends, and checks each read.
type workload struct {
	*testCluster
	lastVersion atomic.Uint64

	mu           sync.Mutex
	acknowledged map[string]uint64 // by key: the newest acknowledged version
	writeCount   int
}

// startClient starts a client of router. Each write overwrites a hot key, which would expose a stale read, and adds a
// key that is never written again, which would expose a lost write.
func (w *workload) startClient(router string) {
	var client sync.WaitGroup
	w.t.Cleanup(client.Wait)
	client.Go(func() {
		for ctx := w.t.Context(); ctx.Err() == nil; time.Sleep(pollInterval) {
			version := w.lastVersion.Add(1)
			records := []record{{Key: fmt.Sprint("hot-", version%16)}, {Key: fmt.Sprint("cold-", version)}}
			for i := range records {
				records[i].Version, records[i].Value = version, fmt.Sprint(records[i].Key, "@", version)
			}
			if _, err := w.callMethod(ctx, router, "write", request{Records: records}); err == nil {
				w.recordAcknowledged(records)
			}
			// A request may fail while a node is down, but must never succeed with an old version.
			_ = w.checkKeys(ctx, router, []string{fmt.Sprint("hot-", version*7%16), fmt.Sprint("cold-", version/2)})
		}
	})
}

func (w *workload) recordAcknowledged(records []record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writeCount++
	for _, r := range records {
		w.acknowledged[r.Key] = max(w.acknowledged[r.Key], r.Version)
	}
}

// checkKeys reads keys, or all that were written if keys is nil, and fails the test if a result is stale.
func (w *workload) checkKeys(ctx context.Context, router string, keys []string) error {
	w.mu.Lock()
	if keys == nil {
		keys = slices.Collect(maps.Keys(w.acknowledged))
	}
	expected := make([]uint64, len(keys))
	for i, key := range keys {
		expected[i] = w.acknowledged[key]
	}
	w.mu.Unlock()

	records, err := w.callMethod(ctx, router, "read", request{Keys: keys})
	for i, actual := range records {
		isIntact := actual.Version == 0 || actual.Value == fmt.Sprint(keys[i], "@", actual.Version)
		if !assert.True(w.t, isIntact && actual.Version >= expected[i],
			"%s returned %+v for %s, expected version %d or newer", router, actual, keys[i], expected[i]) {
			break
		}
	}
	return err
}

func (w *workload) getWriteCount() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writeCount
}

// waitAndCheck waits for more acknowledged writes, and then checks every key through router.
func (w *workload) waitAndCheck(router string) {
	w.t.Helper()
	expectedCount := w.getWriteCount() + 20
	require.Eventually(w.t, func() bool { return w.getWriteCount() >= expectedCount }, testTimeout, pollInterval, "writes stopped")
	canRead := func() bool { return w.checkKeys(w.t.Context(), router, nil) == nil }
	require.Eventually(w.t, canRead, testTimeout, pollInterval, "reads fail")
	require.False(w.t, w.t.Failed())
}

func TestNoWriteIsLostAndNoReadIsStale(t *testing.T) {
	w := &workload{testCluster: newTestCluster(t), acknowledged: map[string]uint64{}}
	nodes := map[string]*child{}
	startNodes := func(nodeIDs ...string) {
		for _, nodeID := range nodeIDs {
			nodes[nodeID] = w.startServer("node " + nodeID)
		}
	}
	startNodes("n1", "n2", "n3", "n4")
	w.runToCompletion("create n1 n2 n3 n4")
	w.startServer("router r1")
	pausedRouter := w.startServer("router r2")
	w.startClient("r1")
	w.startClient("r2")
	w.waitAndCheck("r1")

	startNodes("n5")
	for _, phase := range []string{"copying", "switching", "cleanup"} {
		t.Logf("A planner stops in the %s phase of a join. Others finish the join and undo it, and then it continues.", phase)
		planner := w.startStoppedPlanner("change n1 n2 n3 n4 n5", phase)
		w.waitAndCheck("r1")
		w.runToCompletion("finish")
		w.runToCompletion("change n1 n2 n3 n4")
		planner.sendSignal(syscall.SIGCONT)
		planner.waitForSuccess()
		w.waitAndCheck("r2")
		assert.Contains(t, planner.getOutput(), "stale epoch")
	}

	t.Log("A router stops while every node is replaced. The old nodes keep running, with their old records.")
	pausedRouter.sendSignal(syscall.SIGSTOP)
	startNodes("n6", "n7", "n8")
	w.startStoppedPlanner("change n5 n6 n7 n8", "copying").killProcess()
	// r3 and r4 keep the Copying State, so only the fence tasks stop them from missing the writes of r5.
	w.startServer("router r3")
	w.startServer("router r4")
	w.runToCompletion("finish")
	w.startServer("router r5")
	w.startClient("r5")
	w.waitAndCheck("r3")

	t.Log("The old nodes are killed and restart with their disks. Then the other stale routers serve.")
	for _, nodeID := range []string{"n1", "n2", "n3"} {
		nodes[nodeID].killProcess()
		startNodes(nodeID)
	}
	w.waitAndCheck("r4")
	pausedRouter.sendSignal(syscall.SIGCONT)
	w.waitAndCheck("r2")

	t.Log("Two members in turn are killed, restart without their disks, and are refilled.")
	for _, nodeID := range []string{"n5", "n6"} {
		nodes[nodeID].killProcess()
		w.waitAndCheck("r1")
		require.NoError(t, os.Remove(filepath.Join(w.directory, nodeID+".log")))
		startNodes(nodeID)
		w.waitAndCheck("r2")
		w.runToCompletion("change n5 n6 n7 n8")
	}

	t.Log("A leaving node dies before its data is copied, and so does the planner. Another waits until it is marked lost.")
	startNodes("n9")
	w.startStoppedPlanner("change n5 n6 n8 n9", "copying").killProcess()
	nodes["n7"].killProcess()
	planner := w.startChild("finish", "")
	planner.waitForOutput("retrying")
	w.waitAndCheck("r1")
	w.runToCompletion("mark-lost n7")
	planner.waitForSuccess()

	t.Log("One more member dies, so every read depends on the refilled nodes and the last copies.")
	nodes["n8"].killProcess()
	w.waitAndCheck("r2")
	t.Logf("%d writes were acknowledged", w.getWriteCount())
}
