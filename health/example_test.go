package health_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
)

func ExampleWatchNodes() {
	ring, err := hashring.NewRing(hashring.NodesOf("a", "b", "c"))
	if err != nil {
		log.Fatal(err)
	}
	var restarted atomic.Bool
	probe := func(_ context.Context, node hashring.Node) error {
		if node.ID == "b" && !restarted.Load() {
			return errors.New("connection refused")
		}
		return nil
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	err = health.WatchNodes(ctx, ring, probe, health.Config{
		Interval: time.Millisecond,
		OnChange: func(nodeID string, err error) {
			fmt.Printf("%s: %v; suspended: %v\n", nodeID, err, ring.Suspended())
			if restarted.Swap(true) {
				cancel()
			}
		},
	})
	fmt.Println(err)
	// Output:
	// b: connection refused; suspended: [b]
	// b: <nil>; suspended: []
	// context canceled
}
