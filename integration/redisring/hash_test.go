package redisring

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/testserver"
)

type shardSet map[string]testserver.Server

func startShards(t *testing.T) shardSet {
	t.Helper()
	s := shardSet{}
	for _, name := range []string{"a", "b", "c"} {
		s[name] = testserver.Start(t, "redis-server", func(port string) []string {
			return []string{"--bind", "127.0.0.1", "--port", port, "--save", ""}
		})
	}
	return s
}

func (s shardSet) listAddrs() map[string]string {
	addrs := map[string]string{}
	for name, shard := range s {
		addrs[name] = shard.Addr
	}
	return addrs
}

func (s shardSet) newClient(t *testing.T, newHash func([]string) redis.ConsistentHash) *redis.Ring {
	t.Helper()
	client := redis.NewRing(&redis.RingOptions{
		Addrs:              s.listAddrs(),
		NewConsistentHash:  newHash,
		HeartbeatFrequency: 50 * time.Millisecond,
	})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func (s shardSet) newHashFactory(t *testing.T, weights map[string]float64) func([]string) redis.ConsistentHash {
	t.Helper()
	newHash, err := NewConsistentHash(s.listAddrs(), weights)
	require.NoError(t, err)
	return newHash
}

// writeKeys stores count generated keys and extraKeys, each as its own value, and returns them.
func writeKeys(t *testing.T, client *redis.Ring, count int, extraKeys ...string) (keys []string) {
	t.Helper()
	for i := range count {
		extraKeys = append(extraKeys, fmt.Sprint("key-", i))
	}
	for _, key := range extraKeys {
		require.NoError(t, client.Set(t.Context(), key, key, 0).Err())
	}
	return extraKeys
}

func TestEqualWeightsMatchDefaultHash(t *testing.T) {
	s := startShards(t)
	edgeCaseKeys := []string{"", "a", "b", "{}", "{}x", "x{", "}x{", "é日本", "\x00\xff"}
	for i := range 50 {
		edgeCaseKeys = append(edgeCaseKeys, fmt.Sprintf("{user%d}.name", i), fmt.Sprintf("cart.{user%d}{x}", i))
	}
	keys, recipeClient := writeKeys(t, s.newClient(t, nil), 2000, edgeCaseKeys...), s.newClient(t, s.newHashFactory(t, nil))
	for _, key := range keys {
		value, err := recipeClient.Get(t.Context(), key).Result()
		require.NoError(t, err, "key %q", key)
		require.Equal(t, key, value)
	}
}

func TestSharesFollowWeightsAndOnlyFailedShardLosesKeys(t *testing.T) {
	s := startShards(t)
	client := s.newClient(t, s.newHashFactory(t, map[string]float64{"a": 2}))
	keys := writeKeys(t, client, 4000)

	keyCounts := map[string]int{}
	for name, share := range map[string]float64{"a": 0.5, "b": 0.25, "c": 0.25} {
		size, err := shardSet{name: s[name]}.newClient(t, nil).DBSize(t.Context()).Result()
		require.NoError(t, err)
		keyCounts[name] = int(size)
		assert.InDelta(t, share*4000, size, 4*math.Sqrt(4000*share*(1-share)), name)
	}

	s["b"].Stop()
	require.Eventually(t, func() bool { return client.Len() == 2 }, time.Minute, 10*time.Millisecond)
	missCount := 0
	for _, key := range keys {
		if err := client.Get(t.Context(), key).Err(); errors.Is(err, redis.Nil) {
			missCount++
		} else {
			require.NoError(t, err)
		}
	}
	assert.Equal(t, keyCounts["b"], missCount, "only the keys of the stopped shard are lost")
}

func TestUnnamedShardGetsNoKeys(t *testing.T) {
	s := startShards(t)
	keys := writeKeys(t, shardSet{"a": s["a"], "b": s["b"], "": s["c"]}.newClient(t, s.newHashFactory(t, nil)), 200)

	namedShardsClient := shardSet{"a": s["a"], "b": s["b"]}.newClient(t, nil)
	for _, key := range keys {
		require.NoError(t, namedShardsClient.Get(t.Context(), key).Err(), key)
	}
}

func TestInvalidWeightIsAnError(t *testing.T) {
	for _, weight := range []float64{-1, 0, math.NaN(), math.Inf(1)} {
		_, err := NewConsistentHash(map[string]string{"a": ""}, map[string]float64{"a": weight})
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, fmt.Sprint(`"a" has weight `, weight))
	}
}

func TestWeightForUnknownShardIsAnError(t *testing.T) {
	addrs := map[string]string{"large": "127.0.0.1:7001", "small": "127.0.0.1:7002"}
	for _, name := range []string{"lagre", "Large", "large ", "127.0.0.1:7001", ""} {
		_, err := NewConsistentHash(addrs, map[string]float64{"small": 1, name: 2})
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, fmt.Sprintf(`shard %q, but addrs has only ["large" "small"]`, name))
	}
	_, err := NewConsistentHash(nil, map[string]float64{"large": 2})
	require.ErrorIs(t, err, hashring.ErrInvalid)
}

func TestShardAddedLaterGetsItsWeight(t *testing.T) {
	s := startShards(t)
	newHash := s.newHashFactory(t, map[string]float64{"c": 3})
	client := shardSet{"a": s["a"]}.newClient(t, newHash)
	client.SetAddrs(s.listAddrs())
	const keyCount, share = 1000, 0.6
	writeKeys(t, client, keyCount)
	actual, err := shardSet{"c": s["c"]}.newClient(t, nil).DBSize(t.Context()).Result()
	require.NoError(t, err)
	assert.InDelta(t, share*keyCount, actual, 4*math.Sqrt(keyCount*share*(1-share)))
}

func TestNoLiveShardGivesEmptyName(t *testing.T) {
	assert.Empty(t, shardSet{}.newHashFactory(t, nil)(nil).Get("key"))
}
