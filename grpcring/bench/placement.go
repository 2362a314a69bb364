package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	"github.com/hashring/hashring/grpcring/internal/cluster"
)

const hotKey = "hot"

// makeMixedKeys returns count deterministic keys of 8 to 56 letters.
func makeMixedKeys(count int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]string, count)
	for i := range keys {
		key := make([]byte, 8+random.IntN(49))
		for j := range key {
			key[j] = 'a' + byte(random.IntN(26))
		}
		keys[i] = string(key)
	}
	return keys
}

func reportPlacement(ctx context.Context, w io.Writer) error {
	servers, err := cluster.Start(101)
	if err != nil {
		return err
	}
	defer servers.Close()
	var table strings.Builder
	table.WriteString("| | Extra moves, 10 → 11 | 100 → 101 | Busiest backend | Other keys displaced |\n")
	table.WriteString("|---|---|---|---|---|\n")
	for _, impl := range []implementation{strictGRPCRing, boundedGRPCRing, layoutGRPCRing, ringHash, authzed, authzedSpread} {
		table.WriteString("| " + impl.name)
		for _, count := range []int{10, 100} {
			moveCount, err := countExtraMoves(ctx, servers, impl, count)
			if err != nil {
				return err
			}
			fmt.Fprintf(&table, " | %d", moveCount)
		}
		maxShare, displacedShare, err := measureHotKey(ctx, servers, impl)
		if err != nil {
			return err
		}
		fmt.Fprintf(&table, " | %.1f%% | %.0f%% |\n", 100*maxShare, 100*displacedShare)
	}
	_, err = fmt.Fprintln(w, table.String())
	return err
}

// countExtraMoves adds one backend to count backends, and returns how many of 2,000
// keys move between two of the existing backends.
func countExtraMoves(ctx context.Context, servers cluster.Cluster, impl implementation, count int) (moveCount int, err error) {
	names, keys := cluster.MakeNames(count+1), makeMixedKeys(2000)
	client, err := servers.Dial(impl.config, cluster.MakeEndpoints(names[:count]...))
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()
	before, err := routeKeys(ctx, client, impl, keys)
	if err != nil {
		return 0, err
	}
	if err := client.UpdateResolver("", cluster.MakeEndpoints(names...)); err != nil {
		return 0, err
	}
	// grpcring routes to a new backend only once it is ready.
	for i, name := 0, ""; name != names[count]; i++ {
		if name, err = client.CallUnary(impl.setKey(ctx, keys[i%len(keys)])); err != nil {
			return 0, err
		}
	}
	after, err := routeKeys(ctx, client, impl, keys)
	for i, name := range after {
		if name != before[i] && name != names[count] {
			moveCount++
		}
	}
	return moveCount, err
}

// routeKeys makes one RPC for each key, sequentially, and returns the servers' names.
func routeKeys(ctx context.Context, client *cluster.Client, impl implementation, keys []string) (names []string, err error) {
	names = make([]string, len(keys))
	for i, key := range keys {
		if names[i], err = client.CallUnary(impl.setKey(ctx, key)); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// measureHotKey opens 200 streams to 10 backends, alternating one hot key with 100
// other keys. It returns the largest fraction of the streams on one backend, and the
// fraction of the other keys whose backend differs from that on an unloaded channel.
func measureHotKey(
	ctx context.Context, servers cluster.Cluster, impl implementation,
) (maxShare, displacedShare float64, err error) {
	client, err := servers.Dial(impl.config, cluster.MakeEndpoints(cluster.MakeNames(10)...))
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = client.Close() }()
	keys := makeMixedKeys(200)
	for i := 0; i < len(keys); i += 2 {
		keys[i] = hotKey
	}
	primaries, err := routeKeys(ctx, client, impl, keys)
	if err != nil {
		return 0, 0, err
	}
	streamCounts, maxStreamCount, displacedCount := map[string]int{}, 0, 0
	for i, key := range keys {
		_, name, err := client.OpenStream(impl.setKey(ctx, key))
		if err != nil {
			return 0, 0, err
		}
		streamCounts[name]++
		maxStreamCount = max(maxStreamCount, streamCounts[name])
		if key != hotKey && name != primaries[i] {
			displacedCount++
		}
	}
	return float64(maxStreamCount) / float64(len(keys)), float64(displacedCount) / float64(len(keys)/2), nil
}
