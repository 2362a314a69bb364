package grpcring

import (
	"math/rand/v2"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	_ "google.golang.org/grpc/balancer/ringhash"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/status"

	"github.com/hashring/hashring/grpcring/internal/cluster"
)

const (
	healthy          = healthpb.HealthCheckResponse_SERVING
	unhealthy        = healthpb.HealthCheckResponse_NOT_SERVING
	noHealthResponse = healthpb.HealthCheckResponse_UNKNOWN
)

func TestBalancerConnectsToEveryBackendBeforeAnyRPC(t *testing.T) {
	servers, names := startCluster(t, 5)
	dialCluster(t, servers, formatServiceConfig(strictConfig), cluster.MakeEndpoints(names...))
	for name, s := range servers {
		waitUntil(t, name+" is connected", func() bool { return s.OpenConnCount.Load() == 1 })
	}
}

func TestRPCWaitsForItsBackendAtStartUp(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 4)
		blockedName, expected := names[0], computePlacement(t, config, names)
		servers[blockedName].BlockDials()
		c := dialCluster(t, servers, formatServiceConfig(config), cluster.MakeEndpoints(names...))
		c.waitUntilReady(names[1:]...)

		waitForResult := c.startBlockedCall(c.withHeaderKey(findKey(expected, blockedName)))
		assert.Equal(t, names[1], c.requireCall(c.withHeaderKey(findKey(expected, names[1]))))
		servers[blockedName].UnblockDials()
		actual, err := waitForResult()
		require.NoError(t, err)
		assert.Equal(t, blockedName, actual)
		assert.Equal(t, expected, c.observePlacement())
	})
}

func TestJoinAndLeaveMoveOnlyThatBackendsKeys(t *testing.T) {
	for _, config := range []string{strictConfig, boundedConfig} {
		servers, names := startCluster(t, 5)
		c := dialCluster(t, servers, formatServiceConfig(config), cluster.MakeEndpoints(names[:4]...))
		before := c.observePlacement()

		require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names...)))
		c.waitForSuspendedSet()
		afterJoin := c.observePlacement()
		assert.Equal(t, computePlacement(t, config, names), afterJoin)
		require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names[1:]...)))
		afterLeave := c.observePlacement()
		assert.Equal(t, computePlacement(t, config, names[1:]), afterLeave)

		for i, key := range testKeys {
			assert.True(t, afterJoin[i] == before[i] || afterJoin[i] == names[4], key)
			assert.True(t, afterLeave[i] == afterJoin[i] || afterJoin[i] == names[0], key)
		}
		waitUntil(t, "the removed backend is disconnected", func() bool { return servers[names[0]].OpenConnCount.Load() == 0 })
	}
}

func TestNewBackendIsSuspendedUntilFirstReady(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 5)
		c := dialCluster(t, servers, formatHealthCheckedConfig(config), cluster.MakeEndpoints(names[:3]...))
		c.waitUntilReady(names[:3]...)
		servers[names[3]].BlockDials()
		servers[names[4]].SetHealth(noHealthResponse)

		for _, nextConfig := range []string{config, strictConfig, layoutConfig, config} {
			require.NoError(t, c.UpdateResolver(formatHealthCheckedConfig(nextConfig), cluster.MakeEndpoints(names...)))
			assert.Equal(t, computePlacement(t, nextConfig, names, names[3:]...), c.observePlacement(), nextConfig)
		}

		servers[names[3]].UnblockDials()
		c.waitForSuspendedSet(names[4])
		assert.Equal(t, computePlacement(t, config, names, names[4]), c.observePlacement())
		servers[names[4]].SetHealth(healthy)
		c.waitForSuspendedSet()
		assert.Equal(t, computePlacement(t, config, names), c.observePlacement())

		servers[names[0]].BlockDials()
		require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names[1:]...)))
		require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names...)))
		assert.Equal(t, computePlacement(t, config, names, names[0]), c.observePlacement(), "an ID that was removed is new again")
	})
}

func TestNewBackendSuspensionEndsWhenNoBackendIsReady(t *testing.T) {
	for name, loseReadyBackend := range map[string]func(testClient, cluster.Cluster, []string) (members []string){
		"replaced": func(c testClient, _ cluster.Cluster, names []string) []string {
			require.NoError(c.t, c.UpdateResolver("", cluster.MakeEndpoints(names[1:]...)))
			return names[1:]
		},
		"failed": func(c testClient, servers cluster.Cluster, names []string) []string {
			servers[names[0]].Kill()
			c.waitForSuspendedSet(names[0])
			return names
		},
	} {
		t.Run(name, func(t *testing.T) {
			runInEveryMode(t, func(t *testing.T, config string) {
				servers, names := startCluster(t, 3)
				servers[names[1]].BlockDials()
				servers[names[2]].BlockDials()
				c := dialCluster(t, servers, formatServiceConfig(config), cluster.MakeEndpoints(names[0]))
				c.waitUntilReady(names[0])
				require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names...)))
				c.waitForSuspendedSet(names[1:]...)

				expected := computePlacement(t, config, loseReadyBackend(c, servers, names), names[0])
				servers[names[1]].UnblockDials()
				c.waitUntilReady(names[1]) // must not suspend names[2] again
				c.requireCallWaitsForDial(findKey(expected, names[2]), servers, names[2])
			})
		})
	}
}

func TestKnownIDAtNewAddressIsNotSuspended(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 3)
		servers[names[2]].BlockDials()
		other := makeEndpoint("b", 0, names[1])
		c := dialCluster(t, servers, formatServiceConfig(config), []resolver.Endpoint{makeEndpoint("a", 0, names[0]), other})
		c.waitUntilReady(names[:2]...)

		require.NoError(t, c.UpdateResolver("", []resolver.Endpoint{makeEndpoint("a", 0, names[2]), other}))
		c.requireCallWaitsForDial(findKey(computePlacement(t, config, []string{"a", "b"}), "a"), servers, names[2])
	})
}

func TestKilledBackendIsSuspendedUntilItIsReady(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names, c := startReadyCluster(t, 4, formatHealthCheckedConfig(config))
		failedServer := servers[names[0]]
		failoverPlacement := computePlacement(t, config, names, names[0])
		failedServer.Kill()
		c.waitForSuspendedSet(names[0])
		assert.Equal(t, failoverPlacement, c.observePlacement(), "while the server is stopped")

		failedServer.BlockDials()
		failedServer.SetHealth(noHealthResponse)
		require.NoError(t, failedServer.Start())
		assert.Equal(t, failoverPlacement, c.observePlacement(), "while the client reconnects")
		failedServer.UnblockDials()
		waitUntil(t, "the health check starts", func() bool { return failedServer.HealthWatchCount.Load() > 1 })
		assert.Equal(t, failoverPlacement, c.observePlacement(), "while pickfirst reports CONNECTING")

		for _, other := range []string{strictConfig, layoutConfig, config} {
			require.NoError(t, c.UpdateResolver(formatHealthCheckedConfig(other), cluster.MakeEndpoints(names...)))
			assert.Equal(t, computePlacement(t, other, names, names[0]), c.observePlacement(), "after an update to %s", other)
		}

		failedServer.SetHealth(healthy)
		c.waitForSuspendedSet()
		assert.Equal(t, computePlacement(t, config, names), c.observePlacement())
	})
}

func TestBlockedRPCFailsOverWhenDialFails(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 3)
		servers[names[0]].Kill()
		servers[names[0]].BlockDials()
		c := dialCluster(t, servers, formatServiceConfig(config), cluster.MakeEndpoints(names...))
		i := slices.Index(computePlacement(t, config, names), names[0])
		waitForResult := c.startBlockedCall(c.withHeaderKey(testKeys[i]))
		servers[names[0]].UnblockDials()
		actual, err := waitForResult()
		require.NoError(t, err)
		assert.Equal(t, computePlacement(t, config, names, names[0])[i], actual)
	})
}

func TestFailurePersistsUntilIDIsReadyOrRemoved(t *testing.T) {
	servers, names := startCluster(t, 3)
	other := makeEndpoint("b", 0, names[2])
	servers[names[0]].Kill()
	servers[names[1]].BlockDials()
	c := dialCluster(t, servers, formatServiceConfig(strictConfig), []resolver.Endpoint{makeEndpoint("a", 0, names[0]), other})
	c.waitForSuspendedSet("a")
	key := findKey(computePlacement(t, strictConfig, []string{"a", "b"}), "a")

	moved := []resolver.Endpoint{makeEndpoint("a", 0, names[1]), other}
	require.NoError(t, c.UpdateResolver("", moved))
	assert.Equal(t, names[2], c.requireCall(c.withHeaderKey(key)))

	// Removing every backend discards the failure, and leaves no backend ready.
	require.ErrorIs(t, c.UpdateResolver("", nil), balancer.ErrBadResolverState)
	require.NoError(t, c.UpdateResolver("", moved))
	c.requireCallWaitsForDial(key, servers, names[1])
}

func TestUnhealthyBackendIsSuspendedOnlyWithAHealthCheckConfig(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names, c := startReadyCluster(t, 4, formatHealthCheckedConfig(config))
		servers[names[1]].SetHealth(unhealthy)
		servers[names[2]].SetHealth(unhealthy)
		c.waitForSuspendedSet(names[1], names[2])
		assert.Equal(t, computePlacement(t, config, names, names[1], names[2]), c.observePlacement())
		uncheckedClient := dialCluster(t, servers, formatServiceConfig(config), cluster.MakeEndpoints(names...))
		assert.Equal(t, computePlacement(t, config, names), uncheckedClient.observePlacement())

		servers[names[1]].SetHealth(healthy)
		c.waitForSuspendedSet(names[2])
		assert.Equal(t, computePlacement(t, config, names, names[2]), c.observePlacement())
	})
}

func TestMaxConnectionAgeMovesNoKey(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		for _, serviceConfig := range []string{formatServiceConfig(config), formatHealthCheckedConfig(config)} {
			maxAge := grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 100 * time.Millisecond})
			servers, names := startCluster(t, 3, maxAge)
			c := dialCluster(t, servers, serviceConfig, cluster.MakeEndpoints(names...))
			expected, firstServer := computePlacement(t, config, names), servers[names[0]]
			// grpc-go retries an RPC once if a draining connection rejects it. On
			// a loaded machine, the next connection can be draining too.
			callWithRetry := func(key string) string {
				for {
					name, err := c.CallUnary(c.withHeaderKey(key))
					if err == nil {
						return name
					}
					require.ErrorContains(t, err, "draining")
				}
			}
			for firstServer.DialCount.Load() < 4 {
				for i, key := range testKeys {
					require.Equal(t, expected[i], callWithRetry(key))
				}
			}
		}
	})
}

func TestRPCWaitsWhileItsBackendReconnects(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names, c := startReadyCluster(t, 3, formatServiceConfig(config))
		restarted := servers[names[0]]
		restarted.BlockDials()
		restarted.Kill()
		require.NoError(t, restarted.Start())
		waitUntil(t, "the client reconnects", func() bool { return restarted.DialCount.Load() == 2 })

		c.requireCallWaitsForDial(findKey(computePlacement(t, config, names), names[0]), servers, names[0])
	})
}

func TestAllBackendsFailedMatchesRoundRobin(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 2)
		servers.Close()
		c := dialCluster(t, servers, formatHealthCheckedConfig(config), cluster.MakeEndpoints(names...))
		roundRobinConfig := cluster.FormatServiceConfig("round_robin", "{}")
		for _, c := range []testClient{c, dialCluster(t, servers, roundRobinConfig, cluster.MakeEndpoints(names...))} {
			c.waitForState(connectivity.TransientFailure)
			_, err := c.CallUnary(c.withHeaderKey("a"))
			assert.Equal(t, codes.Unavailable, status.Code(err))
			require.ErrorContains(t, err, "is stopped")
		}

		waitForQueuedResult := c.startBlockedCall(c.withHeaderKey("a"), grpc.WaitForReady(true))
		servers[names[0]].SetHealth(noHealthResponse)
		require.NoError(t, servers[names[0]].Start())
		c.waitForState(connectivity.Connecting)
		waitForFailFastResult := c.startBlockedCall(c.withHeaderKey("b"))
		servers[names[0]].SetHealth(healthy)
		for _, waitForResult := range []func() (string, error){waitForQueuedResult, waitForFailFastResult} {
			actual, err := waitForResult()
			require.NoError(t, err)
			assert.Equal(t, names[0], actual)
		}
		assert.Equal(t, computePlacement(t, config, names, names[1]), c.observePlacement())
	})
}

func TestChangesThatMoveNoKeyRebuildNothing(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names, c := startReadyCluster(t, 3, formatServiceConfig(config))
		node, _ := c.loadRingPicker().nodes.Node(names[0]) // a rebuild would allocate new nodes

		slices.Reverse(names)
		require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names...)))
		servers[names[1]].Kill()
		c.waitForSuspendedSet(names[1])
		nodeAfter, _ := c.loadRingPicker().nodes.Node(node.ID)
		assert.Same(t, node, nodeAfter)
	})
}

func TestGRPCLayoutMatchesRingHashPlacementAndFailover(t *testing.T) {
	for name, weights := range map[string][]uint32{"equal": {0, 0, 0, 0, 0}, "weighted": {3, 0, 1, 7, 2}} {
		t.Run(name, func(t *testing.T) {
			servers, names := startCluster(t, len(weights))
			endpoints := make([]resolver.Endpoint, len(names))
			for i, hashKey := range []string{"", "z", "", "a", ""} {
				endpoints[i] = makeEndpoint(hashKey, weights[i], names[i])
			}
			const sharedConfig = `{"requestHashHeader": "x-key", "minRingSize": 1024, "maxRingSize": 4096, "layout": "grpc"}`
			grpcringClient := dialCluster(t, servers, formatServiceConfig(sharedConfig), endpoints[:4])
			ringHashConfig := cluster.FormatServiceConfig("ring_hash_experimental", sharedConfig)
			ringHashClient := dialCluster(t, servers, ringHashConfig, endpoints[:4])
			assert.Equal(t, ringHashClient.observePlacement(), grpcringClient.observePlacement())

			require.NoError(t, grpcringClient.UpdateResolver("", endpoints))
			require.NoError(t, ringHashClient.UpdateResolver("", endpoints))
			grpcringClient.waitForSuspendedSet()
			all := ringHashClient.observePlacement()
			assert.Equal(t, all, grpcringClient.observePlacement())
			assert.Subset(t, all, names)

			servers[names[0]].Kill()
			grpcringClient.waitForSuspendedSet(names[0])
			ringHashClient.waitForPlacement(grpcringClient.observePlacement())

			require.NoError(t, servers[names[0]].Start())
			grpcringClient.waitForSuspendedSet()
			assert.Equal(t, all, grpcringClient.observePlacement())
		})
	}
}

// Two backends stay ready while the config, the membership and the health of the
// others change. No RPC may fail or block, and the keys of those two must not move.
func TestRPCsSucceedDuringConcurrentUpdates(t *testing.T) {
	servers, names, c := startReadyCluster(t, 6, formatHealthCheckedConfig(strictConfig))
	stableNames, changingNames := names[:2], names[2:]
	expected := computePlacement(t, strictConfig, names)
	stop := make(chan struct{})
	var callers sync.WaitGroup
	stopCallers := sync.OnceFunc(func() { close(stop); callers.Wait() })
	defer stopCallers()
	for range 2 { // too few concurrent RPCs to exceed a load cap
		callers.Go(func() {
			for i := 0; ; i = (i + 1) % len(testKeys) {
				select {
				case <-stop:
					return
				default:
				}
				actual, err := c.CallUnary(c.withHeaderKey(testKeys[i]))
				if err != nil || slices.Contains(stableNames, expected[i]) && actual != expected[i] {
					t.Errorf("key %q with primary %q was routed to %q, error %v", testKeys[i], expected[i], actual, err)
					return
				}
			}
		})
	}

	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		listed := slices.DeleteFunc(slices.Clone(changingNames), func(string) bool { return random.IntN(4) == 0 })
		config := []string{strictConfig, boundedConfig}[random.IntN(2)]
		endpoints := cluster.MakeEndpoints(append(listed, stableNames...)...)
		require.NoError(t, c.UpdateResolver(formatHealthCheckedConfig(config), endpoints))
		statuses := []healthpb.HealthCheckResponse_ServingStatus{healthy, unhealthy}
		servers[changingNames[random.IntN(4)]].SetHealth(statuses[random.IntN(2)])
		c.requireCall(c.ctx)
	}
	stopCallers()

	for _, s := range servers {
		s.SetHealth(healthy)
	}
	require.NoError(t, c.UpdateResolver(formatHealthCheckedConfig(boundedConfig), cluster.MakeEndpoints(names...)))
	c.waitForPlacement(expected)
	assert.Empty(t, getNonzeroLoads(c.loadRingPicker().bounded))
}

func TestCloseLeavesNoGoroutineOrConnection(t *testing.T) {
	servers, names := startCluster(t, 4)
	servers[names[0]].Kill()
	servers[names[1]].BlockDials()
	c := dialCluster(t, servers, formatHealthCheckedConfig(boundedConfig), cluster.MakeEndpoints(names...))
	c.waitUntilReady(names[2:]...)
	c.openStreams(c.ctx, 2)
	waitForResult := c.startBlockedCall(c.withHeaderKey(findKey(computePlacement(t, boundedConfig, names), names[1])))

	require.NoError(t, c.Close())
	_, err := waitForResult()
	assert.Equal(t, codes.Canceled, status.Code(err))
	for name, s := range servers {
		waitUntil(t, name+" is disconnected", func() bool { return s.OpenConnCount.Load() == 0 })
	}
	servers.Close()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var stacks strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		assert.NotContains(t, stacks.String(), "google.golang.org/grpc")
	}, testTimeout, time.Millisecond)
}
