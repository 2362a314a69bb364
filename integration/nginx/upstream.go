// Package nginx is a recipe that computes which server an nginx upstream with
// "hash $key consistent" selects for a key, so that the right cache can be warmed
// or purged.
//
// While every server is available, the hashring.Nginx layout gives the same result.
// nginx limits failover by the number of points tried, not of servers, so this
// package generates the points itself.
package nginx

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"slices"

	"github.com/hashring/hashring"
)

// Server is one "server" line of an upstream.
type Server struct {
	Address string // exactly as written: "cache:80" and "cache" hash differently
	Weight  int    // zero for nginx's default of 1
	Down    bool   // marked down, or known to have failed
	Backup  bool
}

// Unknown is the ID of the node that owns the keys for which nginx falls back to
// round robin: the empty key, and any key whose next 21 points all belong to
// servers that are down. Purge such a key on every server.
const Unknown = "(round-robin)"

const (
	pointsPerWeight = 160
	maxPointsTried  = 21
	maxTotalWeight  = 100_000
)

// Mirror returns a ring whose Pick returns the server that the upstream selects, or
// Unknown. servers must be in configuration order. Call Mirror again when a server
// changes or fails; Diff of the two rings lists the ranges that move.
func Mirror(servers []Server) (*hashring.Ring, error) {
	var points []point
	nodes, isAvailable, totalWeight := hashring.NodesOf(Unknown), map[string]bool{}, 0
	for _, s := range servers {
		if s.Weight < 0 || s.Weight >= maxTotalWeight-totalWeight {
			return nil, fmt.Errorf("server %q has weight %d; weights must be positive, and their sum less than %d",
				s.Address, s.Weight, maxTotalWeight)
		}
		if s.Backup {
			continue
		}
		totalWeight += cmp.Or(s.Weight, 1)
		points = append(points, generatePoints(s)...)
		if !s.Down && !isAvailable[s.Address] {
			nodes, isAvailable[s.Address] = append(nodes, hashring.Node{ID: s.Address}), true
		}
	}
	if len(points) == 0 {
		return nil, errors.New("servers must include one that is not a backup")
	}
	// nginx keeps the first of equal points, so a repeated line adds none.
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.hash, b.hash) })
	points = slices.CompactFunc(points, func(a, b point) bool { return a.hash == b.hash })

	fallbackID := Unknown
	if len(isAvailable) == 1 {
		fallbackID = nodes[1].ID
	}
	findAvailableServer := func(first int) string {
		for i := range maxPointsTried {
			if p := points[(first+i)%len(points)]; isAvailable[p.server] {
				return p.server
			}
		}
		return fallbackID
	}
	return hashring.NewRing(nodes, hashring.WithCustomLayout(hashKey, func(_ []hashring.Node, add func(string, uint64)) {
		add(fallbackID, hashKey(nil))
		add(findAvailableServer(0), math.MaxUint64) // hashes above the last point wrap around
		for i, p := range points {
			add(findAvailableServer(i), uint64(p.hash)<<32|math.MaxUint32)
		}
	}))
}

// hashKey returns the CRC-32 of key in the high 32 bits. Only the empty key hashes to 0.
func hashKey(key []byte) uint64 {
	return uint64(crc32.ChecksumIEEE(key))<<32 | uint64(min(len(key), 1))
}

type point struct {
	hash   uint32
	server string
}

// addressPattern captures a socket path, or else a host and an optional port.
var addressPattern = regexp.MustCompile(`^(?i:unix:)(.*)$|^(.*?)(?::(\d*))?$`)

// generatePoints returns the points of s. Each is the CRC-32 of the host or socket
// path, a zero byte, the port, and the previous point.
func generatePoints(s Server) []point {
	name := []byte(addressPattern.ReplaceAllString(s.Address, "$1$2\x00$3"))
	points, previousHash := make([]point, pointsPerWeight*cmp.Or(s.Weight, 1)), uint32(0)
	for i := range points {
		previousHash = crc32.ChecksumIEEE(binary.LittleEndian.AppendUint32(name, previousHash))
		points[i] = point{previousHash, s.Address}
	}
	return points
}
