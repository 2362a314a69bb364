// Command rebalance runs a replicated store in one process, and changes its nodes with package topology. It adds a
// node, replaces a dead one and refills one that lost its disk. docs/store.md explains each step.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

const (
	replicaCount = 3
	keyCount     = 10_000
)

func main() {
	if err := runScenario(context.Background(), log.New(os.Stdout, "", 0)); err != nil {
		log.Fatal(err)
	}
}

// makeNodes returns a node for each ID, in the zone named by the ID's first letter.
func makeNodes(nodeIDs ...string) []hashring.Node {
	nodes := hashring.NodesOf(nodeIDs...)
	for i := range nodes {
		nodes[i].Zone = nodes[i].ID[:1]
	}
	return nodes
}

// startCluster starts the nodes, and then stores the first State.
func startCluster(nodes []hashring.Node) (*cluster, error) {
	c := new(cluster)
	for _, n := range nodes {
		if err := c.startNode(n.ID); err != nil {
			return nil, err
		}
	}
	ring, err := hashring.Balance(new(hashring.Ring), nodes, replicaCount)
	if err != nil {
		return nil, err
	}
	state, err := topology.NewState(ring, replicaCount)
	c.register.Store(state)
	return c, err
}

func runScenario(ctx context.Context, output *log.Logger) error {
	c, err := startCluster(makeNodes("a1", "a2", "b1", "b2", "c1", "c2"))
	if err != nil {
		return err
	}
	keys, records := make([]string, keyCount), make([]record, keyCount)
	for i := range keys {
		keys[i] = fmt.Sprint("key-", i)
		records[i] = record{key: keys[i], value: fmt.Sprint("value-", i)}
	}
	records[0] = record{key: keys[0], isTombstone: true}
	client := c.newRouter() // it learns of each change only when the nodes refuse its epoch
	if err := client.writeRecords(ctx, records...); err != nil {
		return err
	}

	for _, change := range []struct {
		title, deadID, newID string
		nodes                []hashring.Node
	}{
		{"a3 joins", "", "a3", makeNodes("a1", "a2", "a3", "b1", "b2", "c1", "c2")},
		{"b3 replaces b1, which is dead", "b1", "b3", makeNodes("a1", "a2", "a3", "b2", "b3", "c1", "c2")},
		{"c2 restarts with an empty disk", "", "c2", makeNodes("a1", "a2", "a3", "b2", "b3", "c1", "c2")},
	} {
		output.Print(change.title)
		if change.deadID != "" {
			c.stopNode(change.deadID)
			if err := c.markLost(change.deadID); err != nil {
				return err
			}
		}
		if err := c.startNode(change.newID); err != nil {
			return err
		}
		if err := c.changeNodes(ctx, change.nodes, output); err != nil {
			return err
		}
		actual, err := client.readRecords(ctx, keys...)
		if err != nil {
			return err
		}
		output.Printf("  all %d records are intact: %t", len(actual), slices.Equal(actual, records))
	}
	return c.purgeTombstone(ctx, records[0])
}
