package grpcring

import (
	"context"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/grpcring/internal/cluster"
)

func TestWithKeyOverridesHeader(t *testing.T) {
	_, names, c := startReadyCluster(t, 16, formatServiceConfig(`{"header": "X-Key"}`))
	nodes := newModelPicker(t, strictConfig, hashring.NodesOf(names...))
	appendHeader, setHeaders := metadata.AppendToOutgoingContext, metadata.NewOutgoingContext
	for name, test := range map[string]struct {
		ctx context.Context
		key string
	}{
		"appended":         {appendHeader(c.ctx, "other", "z", "x-key", "a"), "a"},
		"set":              {setHeaders(c.ctx, metadata.Pairs("x-key", "b")), "b"},
		"upper case":       {appendHeader(c.ctx, "X-KEY", "C"), "C"},
		"several values":   {appendHeader(setHeaders(c.ctx, metadata.Pairs("x-key", "b", "x-key", "a")), "x-key", "c"), "b,a,c"},
		"empty value":      {c.withHeaderKey(""), ""},
		"WithKey":          {WithKey(c.ctx, "\x00\xff"), "\x00\xff"},
		"WithKey, earlier": {appendHeader(WithKey(c.ctx, "d"), "x-key", "a"), "d"},
		"WithKey, empty":   {WithKey(c.withHeaderKey("a"), ""), ""},
		"WithKey twice":    {WithKey(WithKey(c.ctx, "d"), "e"), "e"},
	} {
		primary, err := nodes.Pick(test.key)
		require.NoError(t, err)
		for range 3 {
			assert.Equal(t, primary.ID, c.requireCall(test.ctx), name)
		}
	}
}

func TestKeylessRPCsUseRoundRobinAndAcquireNoLease(t *testing.T) {
	servers, names := startCluster(t, 4)
	servers[names[3]].BlockDials()
	c := dialCluster(t, servers, formatServiceConfig(boundedConfig), cluster.MakeEndpoints(names...))
	c.waitUntilReady(names[:3]...)

	counts := c.openStreams(metadata.AppendToOutgoingContext(c.ctx, "other", "a"), 30)
	assert.Equal(t, map[string]int{names[0]: 10, names[1]: 10, names[2]: 10}, counts)
	assert.Empty(t, getNonzeroLoads(c.loadRingPicker().bounded))
}

func TestHotKeyStaysOnItsBackendWithoutAFactor(t *testing.T) {
	_, names, c := startReadyCluster(t, 4, formatServiceConfig(strictConfig))
	primary := computePlacement(t, strictConfig, names)[0]
	assert.Equal(t, map[string]int{primary: 100}, c.openStreams(c.withHeaderKey(testKeys[0]), 100))
}

func TestHotKeyOverflowMatchesBounded(t *testing.T) {
	_, names, c := startReadyCluster(t, 5, formatServiceConfig(boundedConfig))
	expected, err := hashring.NewBounded(newModelPicker(t, boundedConfig, hashring.NodesOf(names...)), 1.25)
	require.NoError(t, err)
	for range 100 {
		_, err := expected.Acquire("hot")
		require.NoError(t, err)
	}
	counts := c.openStreams(c.withHeaderKey("hot"), 100)
	assert.Equal(t, getNonzeroLoads(expected), counts)
	assert.Equal(t, 27, slices.Max(slices.Collect(maps.Values(counts))), "1.25 × 100 / 5, and a slack of 2")
}

func TestLoadsPersistAcrossUpdatesAndFailures(t *testing.T) {
	servers, names := startCluster(t, 5)
	c := dialCluster(t, servers, formatServiceConfig(boundedConfig), cluster.MakeEndpoints(names[:4]...))
	ctx, cancel := context.WithCancel(c.withHeaderKey("hot"))
	defer cancel()
	counts := c.openStreams(ctx, 40)

	require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names...)))
	c.waitForSuspendedSet()
	assert.Equal(t, counts, getNonzeroLoads(c.loadRingPicker().bounded), "after a join")
	servers[names[4]].Kill()
	c.waitForSuspendedSet(names[4])
	assert.Equal(t, counts, getNonzeroLoads(c.loadRingPicker().bounded), "after another backend fails")
	newConfig := formatServiceConfig(`{"header": "other", "factor": 1.25}`)
	require.NoError(t, c.UpdateResolver(newConfig, cluster.MakeEndpoints(names...)))
	assert.Equal(t, counts, getNonzeroLoads(c.loadRingPicker().bounded), "after a new header")
	require.Error(t, c.UpdateResolver("", nil))
	require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names[:4]...)))
	assert.Equal(t, counts, getNonzeroLoads(c.loadRingPicker().bounded), "after every backend leaves and rejoins")

	cancel()
	waitUntilNoLeases(t, c.loadRingPicker().bounded)
}

func TestBlockedRPCHoldsNoLease(t *testing.T) {
	servers, names := startCluster(t, 1)
	servers[names[0]].BlockDials()
	c := dialCluster(t, servers, formatServiceConfig(boundedConfig), cluster.MakeEndpoints(names...))
	ctx, cancel := context.WithCancel(c.withHeaderKey("a"))
	defer cancel()
	waitForCancelled, waitForResult := c.startBlockedCall(ctx), c.startBlockedCall(c.withHeaderKey("b"))
	waitUntilNoLeases(t, c.loadRingPicker().bounded)

	cancel()
	_, err := waitForCancelled()
	assert.Equal(t, codes.Canceled, status.Code(err))
	servers[names[0]].UnblockDials()
	_, err = waitForResult()
	require.NoError(t, err)
	assert.Empty(t, getNonzeroLoads(c.loadRingPicker().bounded))
}

func TestLeaseIsReleasedHoweverAStreamEnds(t *testing.T) {
	type stream struct {
		testpb.TestService_FullDuplexCallClient
		cancel func()
		client testClient
		server *cluster.Server
	}
	for name, endStream := range map[string]func(*testing.T, stream){
		"finished": func(t *testing.T, s stream) {
			require.NoError(t, s.CloseSend())
			_, err := s.Recv()
			require.ErrorIs(t, err, io.EOF)
		},
		"cancelled and not read": func(_ *testing.T, s stream) { s.cancel() },
		"channel closed":         func(t *testing.T, s stream) { require.NoError(t, s.client.Close()) },
		"server killed": func(t *testing.T, s stream) {
			s.server.Kill()
			_, err := s.Recv()
			require.Equal(t, codes.Unavailable, status.Code(err))
		},
	} {
		t.Run(name, func(t *testing.T) {
			servers, _, c := startReadyCluster(t, 2, formatServiceConfig(boundedConfig))
			loads := c.loadRingPicker().bounded
			ctx, cancel := context.WithCancel(c.withHeaderKey("a"))
			defer cancel()
			s, name, err := c.OpenStream(ctx)
			require.NoError(t, err)
			assert.Equal(t, map[string]int{name: 1}, getNonzeroLoads(loads))
			endStream(t, stream{s, cancel, c, servers[name]})
			waitUntilNoLeases(t, loads)
		})
	}
}

// formatRetryingConfig returns a service config that makes 3 attempts on ABORTED.
func formatRetryingConfig(config string) string {
	return `{
		"loadBalancingConfig": [{"hashring": ` + config + `}],
		"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3, "initialBackoff": "0.001s",
			"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["ABORTED"]}}]}`
}

func TestLeaseIsReleasedHoweverACallEnds(t *testing.T) {
	_, _, c := startReadyCluster(t, 2, formatRetryingConfig(boundedConfig))
	for _, code := range []codes.Code{codes.OK, codes.NotFound, codes.Aborted} {
		request := &testpb.SimpleRequest{ResponseStatus: &testpb.EchoStatus{Code: int32(code)}}
		_, err := testpb.NewTestServiceClient(c).UnaryCall(c.withHeaderKey("a"), request)
		assert.Equal(t, code, status.Code(err))
		assert.Empty(t, getNonzeroLoads(c.loadRingPicker().bounded), code)
	}
	for range 200 { // the cancellation happens before, during or after the call
		ctx, cancel := context.WithCancel(c.withHeaderKey("a"))
		go cancel()
		_, err := c.CallUnary(ctx)
		assert.Contains(t, []codes.Code{codes.OK, codes.Canceled}, status.Code(err))
	}
	assert.Empty(t, getNonzeroLoads(c.loadRingPicker().bounded))
}

func TestRetryGoesToTheSameBackend(t *testing.T) {
	for _, config := range []string{strictConfig, boundedConfig} {
		servers, names, c := startReadyCluster(t, 3, formatRetryingConfig(config))
		server := servers[computePlacement(t, config, names)[0]]
		before := server.UnaryCallCount.Load()
		request := &testpb.SimpleRequest{ResponseStatus: &testpb.EchoStatus{Code: int32(codes.Aborted)}}
		_, err := testpb.NewTestServiceClient(c).UnaryCall(c.withHeaderKey(testKeys[0]), request)
		assert.Equal(t, codes.Aborted, status.Code(err))
		assert.EqualValues(t, 3, server.UnaryCallCount.Load()-before)
	}
}

// grpc-go may still be using a picker that has been replaced.
func TestStalePickerUsesNewMembershipOrBlocks(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 3)
		c := dialCluster(t, servers, formatServiceConfig(config), cluster.MakeEndpoints(names[0]))
		c.waitUntilReady(names[0])
		oldPicker := c.loadRingPicker()
		pickSubConn := func(p *picker, key string) (balancer.SubConn, error) {
			result, err := p.Pick(balancer.PickInfo{Ctx: c.withHeaderKey(key)})
			if result.Done != nil {
				result.Done(balancer.DoneInfo{})
			}
			return result.SubConn, err
		}

		require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names[1:]...)))
		c.waitUntilReady(names[1:]...)
		for _, key := range testKeys {
			expected, err := pickSubConn(c.loadRingPicker(), key)
			require.NoError(t, err)
			actual, err := pickSubConn(oldPicker, key)
			require.NoError(t, err)
			assert.Same(t, expected, actual)
		}

		require.Error(t, c.UpdateResolver("", nil))
		_, err := pickSubConn(oldPicker, "a")
		assert.Equal(t, balancer.ErrNoSubConnAvailable, err)
	})
}
