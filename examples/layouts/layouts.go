// Package layouts provides custom layouts that place keys as other libraries do. Copy
// one and pass it to hashring.NewRing, with the nodes in the order that the other
// library gets them.
package layouts

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashring/hashring"
)

// Stathat returns the layout of stathat/consistent. replicas is its NumberOfReplicas,
// which defaults to 20. Weights are ignored.
func Stathat(replicas int) hashring.Option {
	hash := func(key []byte) uint64 { return uint64(crc32.ChecksumIEEE(key)) << 32 }
	return hashring.WithCustomLayout(hash, func(nodes []hashring.Node, add func(string, uint64)) {
		for _, node := range nodes {
			for i := range replicas {
				add(node.ID, hash(fmt.Appendf(nil, "%d%s", i, node.ID))-1) // selects the first point strictly above the key
			}
		}
	})
}

// Serialx returns the layout of serialx/hashring since July 2020, with its default hash. A
// node has int(Weight) points, or one if Weight is unset.
func Serialx() hashring.Option {
	hash := func(key []byte) uint64 {
		sum := md5.Sum(key)
		return binary.LittleEndian.Uint64(sum[:])
	}
	return hashring.WithCustomLayout(hash, func(nodes []hashring.Node, add func(string, uint64)) {
		for _, node := range nodes {
			for i := range int(cmp.Or(node.Weight, 1)) {
				add(node.ID, hash(fmt.Appendf(nil, "%s-%d", node.ID, i))-1) // selects the first point strictly above the key
			}
		}
	})
}

// Spymemcached returns the layout of spymemcached's KetamaNodeLocator with KETAMA_HASH. A
// node's ID is "ip:port", or "host/ip:port" for a server given by name. Set weights if and
// only if the Java client has a weight map: with one, it computes the point counts
// differently, even if every weight is 1.
func Spymemcached() hashring.Option {
	extractPoint := func(sum [md5.Size]byte, j int) uint64 { return uint64(binary.LittleEndian.Uint32(sum[4*j:])) << 32 }
	hash := func(key []byte) uint64 { return extractPoint(md5.Sum(key), 0) }
	return hashring.WithCustomLayout(hash, func(nodes []hashring.Node, add func(string, uint64)) {
		totalWeight := 0.0
		for _, node := range nodes {
			totalWeight += node.Weight
		}
		for _, node := range nodes {
			digestCount := 40
			if totalWeight > 0 { // rounded to float32 at each step, as in Java
				digestCount = int(float32(float32(float32(node.Weight)/float32(totalWeight)*40) * float32(len(nodes))))
			}
			for i := range digestCount {
				sum := md5.Sum(fmt.Appendf(nil, "%s-%d", node.ID, i))
				for j := range 4 {
					add(node.ID, extractPoint(sum, j))
				}
			}
		}
	})
}
