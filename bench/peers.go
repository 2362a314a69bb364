package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
	"unsafe"

	authzed "github.com/authzed/consistent/hashring"
	buraksezer "github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
	"github.com/go-kit/log"
	groupcache "github.com/golang/groupcache/consistenthash"
	"github.com/grafana/ckit/peer"
	"github.com/grafana/ckit/shard"
	"github.com/grafana/dskit/kv/consul"
	dskit "github.com/grafana/dskit/ring"
	"github.com/grafana/dskit/services"
	serialx "github.com/serialx/hashring"
	stathat "github.com/stathat/consistent"
)

// This file gives each peer its fastest configuration: xxhash if the hash is
// configurable, reused buffers if it accepts them, and no copy of the key.

// viewBytes returns the bytes of s without copying them. They must not be modified.
func viewBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// A member is a node ID that implements the Member interfaces of authzed and buraksezer.
type member string

func (m member) Key() string    { return string(m) }
func (m member) String() string { return string(m) }

type xxhashHasher struct{}

func (xxhashHasher) Sum64(b []byte) uint64 { return xxhash.Sum64(b) }

func xxhash32(b []byte) uint32 { return uint32(xxhash.Sum64(b)) }

func newGroupcache(nodeIDs []string, hash groupcache.Hash) *groupcache.Map {
	ring := groupcache.New(vnodeCount, hash)
	ring.Add(nodeIDs...)
	return ring
}

// maxQuadraticNodeCount limits the peers that sort all points again for each added node.
const maxQuadraticNodeCount = 1000

// cacheByNodeCount returns a function that calls build once for each nodeCount.
// The workloads share these rings, because a quadratic build takes many seconds.
func cacheByNodeCount[T any](build func(nodeIDs []string) *T) func(nodeCount int) *T {
	cache := map[int]*T{}
	return func(nodeCount int) *T {
		if cache[nodeCount] == nil {
			cache[nodeCount] = build(makeNodeIDs(nodeCount))
		}
		return cache[nodeCount]
	}
}

var getAuthzedRing, getStathatRing = cacheByNodeCount(newAuthzed), cacheByNodeCount(newStathat)

func newAuthzed(nodeIDs []string) *authzed.Ring {
	ring := authzed.MustNew(xxhash.Sum64, vnodeCount)
	for _, id := range nodeIDs {
		panicOnError(ring.Add(member(id)))
	}
	return ring
}

// newStathat returns a ring that hashes with CRC32, as stathat has no hash option.
func newStathat(nodeIDs []string) *stathat.Consistent {
	ring := stathat.New()
	ring.NumberOfReplicas = vnodeCount
	ring.Set(nodeIDs)
	return ring
}

func newCkitRing() shard.Sharder { return shard.Ring(vnodeCount) }

// setCkitPeers sets the peers of sharder and returns it. The peers are in the
// terminating state, so that ckit builds only its read ring.
func setCkitPeers(sharder shard.Sharder, nodeIDs []string) shard.Sharder {
	peers := make([]peer.Peer, len(nodeIDs))
	for i, id := range nodeIDs {
		peers[i] = peer.Peer{Name: id, State: peer.StateTerminating}
	}
	sharder.SetPeers(peers)
	return sharder
}

type serialxKey uint64

func (k serialxKey) Less(other serialx.HashKey) bool { return k < other.(serialxKey) }

func newSerialx(nodeIDs []string) *serialx.HashRing {
	weights := map[string]int{}
	for _, id := range nodeIDs {
		weights[id] = vnodeCount
	}
	return serialx.NewWithHashAndWeights(weights, func(b []byte) serialx.HashKey { return serialxKey(xxhash.Sum64(b)) })
}

// newBuraksezer keeps the default of 20 points per node. That builds faster than
// vnodeCount points, and a lookup reads only the partition table.
func newBuraksezer(nodeIDs []string, partitionCount int) *buraksezer.Consistent {
	members := make([]buraksezer.Member, len(nodeIDs))
	for i, id := range nodeIDs {
		members[i] = member(id)
	}
	return buraksezer.New(members, buraksezer.Config{
		Hasher: xxhashHasher{}, PartitionCount: partitionCount, Load: loadFactor, ReplicaKey: formatReplicaKey,
	})
}

// formatReplicaKey returns the same bytes as buraksezer.DefaultReplicaKey, without the cost of fmt.
func formatReplicaKey(name string, index int) []byte {
	return viewBytes(strconv.Itoa(index) + ":" + name)
}

// newDskit returns a ring with 3 replicas in 3 zones. Its service is stopped, so
// it runs no goroutine, but it still serves lookups.
func newDskit(nodeIDs []string) *dskit.Ring {
	desc, random, isUsed := dskit.NewDesc(), rand.New(rand.NewPCG(1, 1)), map[uint32]bool{}
	for i, id := range nodeIDs {
		var tokens []uint32
		for len(tokens) < vnodeCount {
			if token := random.Uint32(); !isUsed[token] {
				isUsed[token], tokens = true, append(tokens, token)
			}
		}
		slices.Sort(tokens)
		desc.AddIngester(id, id, fmt.Sprint("zone-", i%3), tokens, dskit.ACTIVE, time.Now(), false, time.Time{}, nil)
	}

	ctx, logger := context.Background(), log.NewNopLogger()
	store, closer := consul.NewInMemoryClient(dskit.GetCodec(), logger, nil)
	panicOnError(store.CAS(ctx, "ring", func(any) (any, bool, error) { return desc, false, nil }))
	config := dskit.Config{HeartbeatTimeout: time.Hour, ReplicationFactor: 3, ZoneAwarenessEnabled: true}
	ring := must(dskit.NewWithStoreClientAndStrategy(config, "bench", "ring", store, dskit.NewDefaultReplicationStrategy(), nil, logger))
	panicOnError(services.StartAndAwaitRunning(ctx, ring))
	panicOnError(services.StopAndAwaitTerminated(ctx, ring))
	panicOnError(closer.Close())
	return ring
}
