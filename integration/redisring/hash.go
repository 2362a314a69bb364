// Package redisring is a recipe that uses Rendezvous as the hash of go-redis's Ring
// client. With equal weights, it places every key as the default hash does.
//
//	newHash, err := redisring.NewConsistentHash(addrs, map[string]float64{"large": 2})
//	client := redis.NewRing(&redis.RingOptions{Addrs: addrs, NewConsistentHash: newHash})
package redisring

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/hashring/hashring"
)

// NewConsistentHash returns a value for RingOptions.NewConsistentHash. weights maps
// shard names to weights; any other shard has weight 1. A shard named "" gets no keys.
//
// addrs is RingOptions.Addrs, plus any weighted shard that Ring.SetAddrs will add
// later. A name in weights that is not in addrs, or an invalid weight, is ErrInvalid.
//
// go-redis calls the result whenever the set of live shards changes, and extracts a
// key's {tag} before it hashes the key.
func NewConsistentHash(addrs map[string]string, weights map[string]float64) (func(shards []string) redis.ConsistentHash, error) {
	// The returned function cannot report an error, so the weights are validated here.
	weights = maps.Clone(weights)
	for name, weight := range weights {
		if _, found := addrs[name]; !found {
			return nil, fmt.Errorf("%w: weights has shard %q, but addrs has only %q",
				hashring.ErrInvalid, name, slices.Sorted(maps.Keys(addrs)))
		}
		if weight == 0 {
			return nil, fmt.Errorf("%w: shard %q has weight 0; to drain it, remove it from Addrs", hashring.ErrInvalid, name)
		}
		if err := new(hashring.Rendezvous).Add(hashring.Node{ID: name, Weight: weight}); err != nil {
			return nil, err
		}
	}
	return func(shards []string) redis.ConsistentHash {
		var nodes []hashring.Node
		for _, name := range shards {
			if name != "" { // go-redis treats a result of "" as all shards down
				nodes = append(nodes, hashring.Node{ID: name, Weight: cmp.Or(weights[name], 1)})
			}
		}
		h := new(shardHash)
		_ = h.Set(nodes) // cannot fail: the names are distinct and the weights are valid
		return h
	}, nil
}

type shardHash struct{ hashring.Rendezvous }

// Get returns the shard of key, or "", which go-redis reports as all shards down.
func (h *shardHash) Get(key string) string {
	node, err := h.Pick(key)
	if err != nil {
		return ""
	}
	return node.ID
}
