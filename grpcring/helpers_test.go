package grpcring

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/grpcring/internal/cluster"
)

func init() { cluster.ObserveBalancer(Name) }

const (
	strictConfig  = `{"header": "x-key"}`
	boundedConfig = `{"header": "x-key", "factor": 1.25}`
	layoutConfig  = `{"header": "x-key", "layout": "grpc"}`

	testTimeout = time.Minute // reached only by a failing test
)

var testKeys = func() []string {
	keys := make([]string, 100)
	for i := range keys {
		keys[i] = fmt.Sprint("user:", i)
	}
	return keys
}()

func formatServiceConfig(config string) string { return cluster.FormatServiceConfig(Name, config) }

func formatHealthCheckedConfig(config string) string {
	return fmt.Sprintf(`{"healthCheckConfig": {"serviceName": ""}, "loadBalancingConfig": [{"hashring": %s}]}`, config)
}

// runInEveryMode runs test with strictConfig, boundedConfig and layoutConfig.
func runInEveryMode(t *testing.T, test func(t *testing.T, config string)) {
	for name, config := range map[string]string{"strict": strictConfig, "bounded": boundedConfig, "layout": layoutConfig} {
		t.Run(name, func(t *testing.T) { test(t, config) })
	}
}

func startCluster(t *testing.T, count int, opts ...grpc.ServerOption) (cluster.Cluster, []string) {
	servers, err := cluster.Start(count, opts...)
	require.NoError(t, err)
	t.Cleanup(servers.Close)
	return servers, cluster.MakeNames(count)
}

// A testClient is a cluster.Client whose helpers fail t on an unexpected error.
type testClient struct {
	*cluster.Client
	t   *testing.T
	ctx context.Context
}

func dialCluster(t *testing.T, servers cluster.Cluster, serviceConfig string, endpoints []resolver.Endpoint) testClient {
	c, err := servers.Dial(serviceConfig, endpoints)
	require.NoError(t, err)
	return newTestClient(t, c)
}

// newTestClient wraps c, and closes it when the test ends.
func newTestClient(t *testing.T, c *cluster.Client) testClient {
	t.Cleanup(func() { _ = c.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return testClient{c, t, ctx}
}

// startReadyCluster starts count servers, and a client on which all of them are ready.
func startReadyCluster(t *testing.T, count int, serviceConfig string) (cluster.Cluster, []string, testClient) {
	servers, names := startCluster(t, count)
	c := dialCluster(t, servers, serviceConfig, cluster.MakeEndpoints(names...))
	c.waitUntilReady(names...)
	return servers, names, c
}

func (c testClient) withHeaderKey(key string) context.Context {
	return metadata.AppendToOutgoingContext(c.ctx, "x-key", key)
}

func (c testClient) requireCall(ctx context.Context) string {
	c.t.Helper()
	name, err := c.CallUnary(ctx)
	require.NoError(c.t, err)
	return name
}

// startBlockedCall starts an RPC and waits until its pick blocks. The returned
// function waits for the RPC, and returns the name of its server.
func (c testClient) startBlockedCall(ctx context.Context, opts ...grpc.CallOption) func() (string, error) {
	c.t.Helper()
	var name string
	var err error
	failedPickCount, done := c.FailedPickCount.Load(), make(chan struct{})
	go func() {
		defer close(done)
		name, err = c.CallUnary(ctx, opts...)
	}()
	waitUntil(c.t, "the RPC blocks", func() bool { return c.FailedPickCount.Load() > failedPickCount })
	return func() (string, error) {
		<-done
		return name, err
	}
}

// requireCallWaitsForDial checks that an RPC with key blocks while dials to the server
// name are blocked, and reaches that server once they are unblocked.
func (c testClient) requireCallWaitsForDial(key string, servers cluster.Cluster, name string) {
	c.t.Helper()
	waitForResult := c.startBlockedCall(c.withHeaderKey(key))
	servers[name].UnblockDials()
	actual, err := waitForResult()
	require.NoError(c.t, err)
	require.Equal(c.t, name, actual)
}

// openStreams opens count streams, and returns the number on each server.
func (c testClient) openStreams(ctx context.Context, count int) map[string]int {
	c.t.Helper()
	counts := map[string]int{}
	for range count {
		_, name, err := c.OpenStream(ctx)
		require.NoError(c.t, err)
		counts[name]++
	}
	return counts
}

// observePlacement makes an RPC for each of testKeys, and returns the servers' names.
func (c testClient) observePlacement() []string {
	c.t.Helper()
	names := make([]string, len(testKeys))
	for i, key := range testKeys {
		names[i] = c.requireCall(c.withHeaderKey(key))
	}
	return names
}

// waitForPlacement repeats the RPC for each of testKeys until it reaches its
// expected server. It ignores RPC errors, which occur until a failure is detected.
func (c testClient) waitForPlacement(expected []string) {
	c.t.Helper()
	for i, key := range testKeys {
		for name := ""; name != expected[i]; name, _ = c.CallUnary(c.withHeaderKey(key)) {
			require.NoError(c.t, c.ctx.Err(), "key %q is routed to %q, expected %q", key, name, expected[i])
		}
	}
}

// waitUntilReady repeats RPCs without a key until each of names has handled one.
func (c testClient) waitUntilReady(names ...string) {
	c.t.Helper()
	for missing := slices.Clone(names); len(missing) > 0; {
		require.NoError(c.t, c.ctx.Err(), "no RPC reached %v", missing)
		name, _ := c.CallUnary(c.ctx)
		missing = slices.DeleteFunc(missing, func(m string) bool { return m == name })
	}
}

func (c testClient) waitForState(expected connectivity.State) {
	c.t.Helper()
	waitUntil(c.t, "the channel is "+expected.String(), func() bool { return c.GetState() == expected })
}

func (c testClient) loadRingPicker() *picker { return c.LoadPicker().(*picker) }

// waitForSuspendedSet waits until exactly ids, which must be sorted, are suspended.
func (c testClient) waitForSuspendedSet(ids ...string) {
	c.t.Helper()
	waitUntil(c.t, fmt.Sprint(ids, " are suspended"), func() bool {
		p, isRingPicker := c.LoadPicker().(*picker)
		return isRingPicker && slices.Equal(ids, p.nodes.Suspended())
	})
}

func getNonzeroLoads(b *hashring.Bounded) map[string]int {
	loads := b.Loads()
	maps.DeleteFunc(loads, func(_ string, load int) bool { return load == 0 })
	return loads
}

func waitUntilNoLeases(t *testing.T, b *hashring.Bounded) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, getNonzeroLoads(b)) }, testTimeout, time.Millisecond)
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testTimeout, time.Millisecond, description)
}

// newModelPicker returns a picker with the placement that config specifies.
func newModelPicker(t *testing.T, config string, nodes []hashring.Node) (p hashring.Picker) {
	var err error
	if config == layoutConfig {
		p, err = hashring.NewRing(nodes, hashring.WithLayout(hashring.GRPC))
	} else {
		p, err = hashring.NewRendezvous(nodes)
	}
	require.NoError(t, err)
	return p
}

// computePrimaries returns, for each of testKeys, the first node of its preference
// order that is not in suspendedIDs.
func computePrimaries(p hashring.Picker, suspendedIDs ...string) []string {
	ids := make([]string, len(testKeys))
	for i, key := range testKeys {
		for node := range p.Walk(key) {
			if !slices.Contains(suspendedIDs, node.ID) {
				ids[i] = node.ID
				break
			}
		}
	}
	return ids
}

// computePlacement is computePrimaries for equally weighted ids under config.
func computePlacement(t *testing.T, config string, ids []string, suspendedIDs ...string) []string {
	return computePrimaries(newModelPicker(t, config, hashring.NodesOf(ids...)), suspendedIDs...)
}

// findKey returns the first of testKeys that placement maps to name.
func findKey(placement []string, name string) string { return testKeys[slices.Index(placement, name)] }
