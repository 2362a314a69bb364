package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/topology"
)

var silentLogger = log.New(io.Discard, "", 0)

func TestScenarioKeepsEveryRecordAndReportsProgress(t *testing.T) {
	var output strings.Builder
	require.NoError(t, runScenario(t.Context(), log.New(&output, "", 0)))
	assert.Equal(t, 3, strings.Count(output.String(), "all 10000 records are intact: true"))
	assert.Equal(t, 3, strings.Count(output.String(), "100% done: copy"))
}

func TestReadsSeeAcknowledgedWritesDuringChanges(t *testing.T) {
	nodeIDs := []string{"a1", "b1", "c1"}
	c := fixture.Must(startCluster(makeNodes(nodeIDs...)))
	ctx, stopWorkers := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopWorkers()
	workers.Go(func() {
		writer, reader := c.newRouter(), c.newRouter()
		for i := 0; ctx.Err() == nil; i++ {
			expected := []record{{key: fmt.Sprint("key-", i%50), value: fmt.Sprint(i), isTombstone: i%7 == 0}}
			writeErr := writer.writeRecords(context.Background(), expected...)
			actual, readErr := reader.readRecords(context.Background(), expected[0].key)
			if !assert.Equal(t, expected, actual, errors.Join(writeErr, readErr)) {
				return
			}
		}
	})
	workers.Go(func() { // a second planner
		for ctx.Err() == nil {
			assert.NoError(t, c.finishChange(context.Background(), silentLogger))
		}
	})
	for i := range 12 {
		newID := fmt.Sprint("abc"[i%3:i%3+1], 2+i)
		require.NoError(t, c.startNode(newID))
		nodeIDs = append(nodeIDs[max(0, len(nodeIDs)-4):], newID)
		require.NoError(t, c.changeNodes(t.Context(), makeNodes(nodeIDs...), silentLogger))
	}
}

func TestPurgeNeverRevivesADeletedKey(t *testing.T) {
	c := fixture.Must(startCluster(makeNodes("a1", "b1", "c1")))
	mergeOn := func(nodeID string, r record) {
		require.NoError(t, c.callNode(t.Context(), nodeID, 1, func(records table) { records.mergeRecords([]record{r}) }))
	}
	tombstone := record{key: "key", version: 2, isTombstone: true}
	mergeOn("a1", tombstone)
	mergeOn("b1", tombstone)
	mergeOn("c1", record{key: "key", value: "old", version: 1})

	c1, _ := c.nodes.LoadAndDelete("c1")
	require.ErrorContains(t, c.purgeTombstone(t.Context(), tombstone), "c1 is down")
	c.nodes.Store("c1", c1)
	assert.Equal(t, []record{tombstone}, fixture.Must(c.newRouter().readRecords(t.Context(), "key")))

	require.NoError(t, c.purgeTombstone(t.Context(), tombstone))
	for _, nodeID := range []string{"a1", "b1", "c1"} {
		require.NoError(t, c.callNode(t.Context(), nodeID, 1, func(records table) { assert.Empty(t, records) }))
	}

	require.NoError(t, c.storeTransition(func(state *topology.State) (*topology.State, error) {
		return state.BeginChange(state.CloneRing(), 2)
	}))
	require.ErrorContains(t, c.purgeTombstone(t.Context(), tombstone), "phase copying")
}

func TestWipedNodeDoesNotServeIfThatLosesAMajority(t *testing.T) {
	c := fixture.Must(startCluster(makeNodes("a1", "b1", "c1")))
	require.NoError(t, c.startNode("a1"))
	require.ErrorIs(t, c.startNode("b1"), topology.ErrDataLoss)
	_, err := c.newRouter().readRecords(t.Context(), "key")
	require.ErrorContains(t, err, "b1 is down")
}
