package layout

import (
	"crypto/md5"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hashring/hashring/internal/keyhash"
)

// The fill functions compute all len(points) points of node.

// fillNative subtracts 1 from each token or label hash, which owns only the hashes
// strictly below it.
func fillNative(points []uint64, node *Node, hasher *keyhash.Hasher) {
	if len(node.Tokens) == 0 {
		hashLabels(points, node.ID, '#', hasher, 1)
	}
	for i, token := range node.Tokens {
		points[i] = token - 1
	}
}

func fillGRPC(points []uint64, node *Node, hasher *keyhash.Hasher) {
	hashLabels(points, node.ID, '_', hasher, 0)
}

// hashLabels sets points[i] to hash(id + separator + decimal i) - offset.
func hashLabels(points []uint64, id string, separator byte, hasher *keyhash.Hasher, offset uint64) {
	const maxDigits = 10
	prefix := slices.Grow(append(append(make([]byte, 0, 64), id...), separator), maxDigits)
	for i := range points {
		points[i] = hasher.Sum(keyhash.ViewString(strconv.AppendInt(prefix, int64(i), 10))) - offset
	}
}

func fillTokens(points []uint64, node *Node, _ *keyhash.Hasher) { copy(points, node.Tokens) }

// fillKetama requires len(points) to be a multiple of 4.
func fillKetama(points []uint64, node *Node, _ *keyhash.Hasher) {
	prefix := append(append(make([]byte, 0, 64), trimDefaultPort(node.ID)...), '-')
	for i := 0; i < len(points); i += 4 {
		digest := md5.Sum(strconv.AppendInt(prefix, int64(i/4), 10))
		for j := range 4 {
			points[i+j] = widenPoint(binary.LittleEndian.Uint32(digest[4*j:]))
		}
	}
}

// trimDefaultPort returns the name that ketama hashes for id.
func trimDefaultPort(id string) string { return strings.TrimSuffix(id, ":11211") }

// fillNginx chains the points: each is the CRC of the server and the previous point.
func fillNginx(points []uint64, node *Node, _ *keyhash.Hasher) {
	host, port := splitNginxServer(node.ID)
	serverCRC := crc32.ChecksumIEEE([]byte(host + "\x00" + port))
	previous := make([]byte, 4)
	for i := range points {
		point := crc32.Update(serverCRC, crc32.IEEETable, previous)
		binary.LittleEndian.PutUint32(previous, point)
		points[i] = widenPoint(point)
	}
}

func splitNginxServer(id string) (host, port string) {
	const unixPrefix = "unix:"
	if len(id) >= len(unixPrefix) && strings.EqualFold(id[:len(unixPrefix)], unixPrefix) {
		return id[len(unixPrefix):], ""
	}
	if host, ok := strings.CutSuffix(strings.TrimRight(id, "0123456789"), ":"); ok {
		return host, id[len(host)+1:]
	}
	return id, ""
}

func fillGroupcache(points []uint64, node *Node, _ *keyhash.Hasher) {
	var label []byte
	for i := range points {
		label = append(strconv.AppendInt(label[:0], int64(i), 10), node.ID...)
		points[i] = widenPoint(crc32.ChecksumIEEE(label))
	}
}

// widenPoint converts a point of a 32-bit ring to the last 64-bit hash that it owns.
func widenPoint(point uint32) uint64 { return uint64(point)<<32 | math.MaxUint32 }

// allocateGRPCPoints returns the point count of each weight. The running sum rounds as
// grpc-go's does on amd64: the conversion prevents a fused multiply-add.
func allocateGRPCPoints(weights []float64) []uint32 {
	const minRingSize, maxRingSize = 1024, 4096
	counts, totalWeight := make([]uint32, len(weights)), sumWeights(weights)
	minShare := slices.Min(weights) / totalWeight
	scale := min(math.Ceil(minShare*minRingSize)/minShare, maxRingSize)
	var target, allocated float64
	for i, weight := range weights {
		target += float64(scale * (weight / totalWeight))
		counts[i], allocated = uint32(math.Ceil(target)-allocated), math.Ceil(target)
	}
	return counts
}

// allocateKetamaPoints returns the point count of each weight. It rounds to float32
// after each operation, as libmemcached does.
func allocateKetamaPoints(weights []float64) []uint32 {
	counts, totalWeight := make([]uint32, len(weights)), float32(sumWeights(weights))
	for i, weight := range weights {
		share := float32(float32(weight) / totalWeight)
		counts[i] = 4 * uint32(float32(float32(share*40)*float32(len(weights))))
	}
	return counts
}

func sumWeights(weights []float64) (total float64) {
	for _, weight := range weights {
		total += weight
	}
	return total
}
