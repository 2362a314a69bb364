package grpcring

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/experimental/balancer/weight"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/ringhash"
	"google.golang.org/grpc/serviceconfig"
	"google.golang.org/grpc/status"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/grpcring/internal/cluster"
)

func makeEndpoint(hashKey string, endpointWeight uint32, addresses ...string) resolver.Endpoint {
	var e resolver.Endpoint
	for _, address := range addresses {
		e.Addresses = append(e.Addresses, resolver.Address{Addr: address})
	}
	return weight.Set(ringhash.SetHashKey(e, hashKey), weight.EndpointInfo{Weight: endpointWeight})
}

// mapIDsToServers replaces each element of ids with its entry in names, and returns ids.
func mapIDsToServers(ids []string, names map[string]string) []string {
	for i, id := range ids {
		ids[i] = names[id]
	}
	return ids
}

func TestIDIsHashKeyOrFirstAddress(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 4)
		c := dialCluster(t, servers, formatServiceConfig(config), []resolver.Endpoint{
			makeEndpoint("shard", 0, names[0]),
			makeEndpoint("", 0, "unreachable:443", names[1]),
			makeEndpoint("", 0, names[2]),
		})
		ids := []string{"shard", "unreachable:443", names[2]}
		serverByID := map[string]string{ids[0]: names[0], ids[1]: names[1], ids[2]: names[2]}
		assert.Equal(t, mapIDsToServers(computePlacement(t, config, ids), serverByID), c.observePlacement())

		require.NoError(t, c.UpdateResolver("", []resolver.Endpoint{
			makeEndpoint("shard", 0, names[3]),
			makeEndpoint("", 0, "unreachable:443", names[1]),
			makeEndpoint("renamed", 0, names[2]),
		}))
		ids[2], serverByID["shard"], serverByID["renamed"] = "renamed", names[3], names[2]
		assert.Equal(t, mapIDsToServers(computePlacement(t, config, ids), serverByID), c.observePlacement())
	})
}

func TestEndpointWeightDefaultsToOne(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 3)
		endpoints := []resolver.Endpoint{cluster.MakeEndpoints(names[0])[0], makeEndpoint("", 0, names[1]), {}}
		c := dialCluster(t, servers, formatServiceConfig(config), endpoints)
		for _, endpointWeight := range []uint32{5, 2, math.MaxUint32, 1} {
			endpoints[2] = makeEndpoint("", endpointWeight, names[2])
			require.NoError(t, c.UpdateResolver("", endpoints))
			c.waitForSuspendedSet()
			nodes := []hashring.Node{
				{ID: names[0], Weight: 1}, {ID: names[1], Weight: 1}, {ID: names[2], Weight: float64(endpointWeight)},
			}
			assert.Equal(t, computePrimaries(newModelPicker(t, config, nodes)), c.observePlacement(), endpointWeight)
		}
	})
}

func TestEndpointsWithOneIDFormOneBackendInAnyOrder(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 4)
		endpoints := []resolver.Endpoint{
			makeEndpoint("shard", 100), // ignored, with its weight: it has no address
			{},
			makeEndpoint("", 0, ""),
			makeEndpoint("shard", 1, names[0]),
			makeEndpoint("shard", 3, names[2]),
			makeEndpoint("", 1, names[1]),
			makeEndpoint("", 2, names[1]),
			makeEndpoint(names[1], 0, names[3]),
		}
		model := newModelPicker(t, config, []hashring.Node{{ID: "shard", Weight: 3}, {ID: names[1], Weight: 2}})
		serverByID := map[string]string{"shard": names[0], names[1]: names[1]}
		expected := mapIDsToServers(computePrimaries(model), serverByID)
		// pickfirst also dials the second address if the first takes 250 ms to connect.
		servers[names[2]].BlockDials()
		servers[names[3]].BlockDials()

		c := dialCluster(t, servers, formatServiceConfig(config), endpoints)
		random := rand.New(rand.NewPCG(1, 2))
		const orderCount = 5
		for range orderCount {
			endpoints = slices.Clone(endpoints)
			random.Shuffle(len(endpoints), func(i, j int) { endpoints[i], endpoints[j] = endpoints[j], endpoints[i] })
			require.NoError(t, c.UpdateResolver("", endpoints))
			assert.Equal(t, expected, c.observePlacement(), "updated client")
			newClient := dialCluster(t, servers, formatServiceConfig(config), endpoints)
			assert.Equal(t, expected, newClient.observePlacement(), "new client")
		}
		assert.EqualValues(t, 1+orderCount, servers[names[0]].DialCount.Load(), "reordering must not reconnect")

		servers[names[2]].UnblockDials()
		servers[names[0]].Kill()
		serverByID["shard"] = names[2]
		c.waitForPlacement(mapIDsToServers(computePrimaries(model), serverByID))
	})
}

func TestMembershipSortsOnlyMergedAddresses(t *testing.T) {
	for name, test := range map[string]struct {
		endpoints []resolver.Endpoint
		expected  []string // the addresses of the only child
	}{
		"listed once": {
			[]resolver.Endpoint{makeEndpoint("id", 0, "c", "a", "b")},
			[]string{"c", "a", "b"},
		},
		"other one ignored": {
			[]resolver.Endpoint{makeEndpoint("id", 0, "b", "a"), makeEndpoint("id", 0)},
			[]string{"b", "a"},
		},
		"overlapping": {
			[]resolver.Endpoint{makeEndpoint("id", 0, "c", "b"), makeEndpoint("id", 0, "b", "a")},
			[]string{"a", "b", "c"},
		},
		"string order": {
			[]resolver.Endpoint{makeEndpoint("id", 0, "h:9"), makeEndpoint("id", 0, "h:10")},
			[]string{"h:10", "h:9"},
		},
		"no hash key": {
			[]resolver.Endpoint{makeEndpoint("", 0, "b", "c"), makeEndpoint("", 0, "b", "a")},
			[]string{"a", "b", "c"},
		},
		"shared by two IDs": {
			[]resolver.Endpoint{makeEndpoint("y", 0, "a", "b"), makeEndpoint("x", 0, "b", "a")},
			[]string{"b", "a"},
		},
	} {
		for range 2 {
			input := fmt.Sprint(test.endpoints)
			m := newMembership(test.endpoints, nil)
			require.Len(t, m.endpoints, 1, name)
			assert.Equal(t, makeEndpoint("", 0, test.expected...).Addresses, m.endpoints[0].Addresses, name)
			assert.Equal(t, input, fmt.Sprint(test.endpoints), "%s: the resolver's endpoints were modified", name)
			slices.Reverse(test.endpoints)
		}
	}
}

func TestIDsAtOneAddressShareAConnectionAndFailTogether(t *testing.T) {
	servers, names := startCluster(t, 2)
	c := dialCluster(t, servers, formatServiceConfig(strictConfig), []resolver.Endpoint{
		makeEndpoint("a", 0, names[0]), makeEndpoint("b", 0, names[1]), makeEndpoint("c", 0, names[0]),
	})
	serverByID := map[string]string{"a": names[0], "b": names[1], "c": names[0]}
	assert.Equal(t, mapIDsToServers(computePlacement(t, strictConfig, []string{"a", "b", "c"}), serverByID), c.observePlacement())
	assert.EqualValues(t, 1, servers[names[0]].DialCount.Load())
	servers[names[0]].Kill()
	c.waitForSuspendedSet("a", "c")
}

func TestEmptyEndpointListFailsRPCsUntilNextUpdate(t *testing.T) {
	runInEveryMode(t, func(t *testing.T, config string) {
		servers, names := startCluster(t, 1)
		c := dialCluster(t, servers, formatServiceConfig(config), nil)
		for _, unusableEndpoints := range [][]resolver.Endpoint{nil, {{}}, cluster.MakeEndpoints("")} {
			require.ErrorIs(t, c.UpdateResolver("", unusableEndpoints), balancer.ErrBadResolverState)
			_, err := c.CallUnary(c.withHeaderKey("a"))
			assert.Equal(t, codes.Unavailable, status.Code(err))
			require.ErrorContains(t, err, errNoBackends.Error())

			waitForResult := c.startBlockedCall(c.withHeaderKey("a"), grpc.WaitForReady(true))
			require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names...)))
			_, err = waitForResult()
			require.NoError(t, err)
		}
	})
}

// unweightedBuilder selects a layout that rejects weights, to test rejected
// updates. The supported layouts reject only lists of over a million endpoints.
type unweightedBuilder struct{ builder }

func (unweightedBuilder) Name() string { return "unweighted" }

func (unweightedBuilder) ParseConfig(json.RawMessage) (serviceconfig.LoadBalancingConfig, error) {
	return config{header: "x-key", layout: hashring.Groupcache}, nil
}

func init() { balancer.Register(unweightedBuilder{}) }

func TestRejectedUpdateNamesItsCauseAndChangesNothing(t *testing.T) {
	servers, names := startCluster(t, 3)
	rejectedEndpoints := []resolver.Endpoint{makeEndpoint("", 2, names[2])}
	c := dialCluster(t, servers, cluster.FormatServiceConfig("unweighted", "{}"), rejectedEndpoints)
	_, err := c.CallUnary(c.withHeaderKey("a"))
	assert.Equal(t, codes.Unavailable, status.Code(err))
	require.ErrorContains(t, err, "has weight 2")

	require.NoError(t, c.UpdateResolver("", cluster.MakeEndpoints(names[:2]...)))
	before := c.observePlacement()
	err = c.UpdateResolver("", rejectedEndpoints)
	require.ErrorIs(t, err, balancer.ErrBadResolverState)
	require.ErrorContains(t, err, "has weight 2")
	assert.Equal(t, before, c.observePlacement())
	assert.Zero(t, servers[names[2]].DialCount.Load())
}
