package reference

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/murmur"
)

// HashKey returns the position of key under the hash and layout of m.
func (m *Model) HashKey(key string) uint64 {
	switch {
	case m.Layout == hashring.Ketama:
		sum := md5.Sum([]byte(key))
		return uint64(binary.LittleEndian.Uint32(sum[:]))
	case m.Layout == hashring.Cassandra:
		return uint64(murmur.Token([]byte(key)))
	case m.Layout == hashring.Twemproxy:
		var h uint64
		for i, c := range []byte(key) {
			if i == 0 {
				h = 0xcbf29ce484222325
			}
			h = (h ^ uint64(int8(c))) * 0x100000001b3
		}
		return h % (1 << 32)
	case m.HasLayout(hashring.Nginx, hashring.Groupcache):
		return uint64(crc32.ChecksumIEEE([]byte(key)))
	case m.CustomHash == nil:
		return xxhash.Sum64String(key)
	}
	x := m.CustomHash([]byte(key))
	x ^= x >> 30
	x *= 0xbf58476d1ce4e5b9
	x ^= x >> 27
	x *= 0x94d049bb133111eb
	return x ^ x>>31
}

// nginxServerPattern splits an nginx server into a socket path, a host and port, or a bare
// host.
var nginxServerPattern = regexp.MustCompile(`^(?:(?i:unix:)(.*)|(.*):(\d*)|(.*))$`)

// computePoints returns the ring positions of n, unsorted.
func (m *Model) computePoints(n hashring.Node) (points []uint64) {
	switch {
	case len(n.Tokens) > 0:
		return n.Tokens
	case m.Layout == hashring.GRPC:
		total, minShare, target, generated := m.SumWeights(nil), 1.0, 0.0, 0.0
		for _, other := range m.Nodes {
			minShare = min(minShare, fixture.GetWeight(other)/total)
		}
		for _, other := range m.GetSortedNodes() {
			target += float64(min(math.Ceil(minShare*1024)/minShare, 4096) * (fixture.GetWeight(other) / total))
			for ; generated < target; generated++ {
				if other.ID == n.ID {
					points = append(points, m.HashKey(fmt.Sprintf("%s_%d", n.ID, len(points))))
				}
			}
		}
	case m.HasLayout(hashring.Ketama, hashring.Twemproxy):
		share := float32(fixture.GetWeight(n)) / float32(m.SumWeights(nil))
		for i := range int(float32(float32(share*40) * float32(len(m.Nodes)))) {
			sum := md5.Sum(fmt.Appendf(nil, "%s-%d", strings.TrimSuffix(n.ID, ":11211"), i))
			for word := range slices.Chunk(sum[:], 4) {
				points = append(points, uint64(binary.LittleEndian.Uint32(word)))
			}
		}
	case m.Layout == hashring.Nginx:
		part, point := nginxServerPattern.FindStringSubmatch(n.ID), uint32(0)
		for range int(160 * fixture.GetWeight(n)) {
			point = crc32.ChecksumIEEE(binary.LittleEndian.AppendUint32([]byte(part[1]+part[2]+part[4]+"\x00"+part[3]), point))
			points = append(points, uint64(point))
		}
	case m.Layout == hashring.Groupcache:
		for i := range cmp.Or(m.VNodes, 50) {
			points = append(points, m.HashKey(fmt.Sprintf("%d%s", i, n.ID)))
		}
	default:
		for i := range int(math.Floor(float64(fixture.GetWeight(n)*float64(cmp.Or(m.VNodes, 150))) + 0.5)) {
			points = append(points, m.HashKey(fmt.Sprintf("%s#%d", n.ID, i)))
		}
	}
	return points
}

// nodeRank is the sort key of a node in a preference order. compareRanks gives the
// precedence of its fields.
type nodeRank struct {
	round          int
	cost           float64
	distance       uint64
	tie            int
	name, id, zone string
}

func compareRanks(a, b nodeRank) int {
	return cmp.Or(cmp.Compare(a.round, b.round), cmp.Compare(a.cost, b.cost),
		cmp.Compare(a.distance, b.distance), cmp.Compare(a.tie, b.tie), cmp.Compare(a.name, b.name), cmp.Compare(a.id, b.id))
}

// rankNode returns the rank of m.Nodes[inputIndex] for hash, with round unset.
func (m *Model) rankNode(hash uint64, inputIndex int) nodeRank {
	n := m.Nodes[inputIndex]
	r := nodeRank{id: n.ID, zone: n.Zone, distance: math.MaxUint64}
	if m.Rendezvous {
		x := hash ^ m.HashKey(n.ID)
		x ^= x >> 12
		x ^= x << 25
		x ^= x >> 27
		score := x * 2685821657736338717
		r.distance, r.cost = ^score, -math.Log((float64(score)+0.5)/(1<<64))/fixture.GetWeight(n)
		if score >= 1<<63 {
			r.cost = -math.Log1p(-(float64(^score)+0.5)/(1<<64)) / fixture.GetWeight(n)
		}
		return r
	}
	for _, point := range m.Points[n.ID] {
		if m.Layout == "" {
			point-- // the native layout selects the first point strictly above the hash
		}
		r.distance = min(r.distance, point-hash)
	}
	switch m.Layout {
	case hashring.Groupcache:
		r.tie = -inputIndex
	case hashring.Ketama, hashring.Nginx:
		r.tie = inputIndex
	case hashring.Twemproxy:
		r.name = strings.TrimSuffix(n.ID, ":11211")
		r.tie = len(r.name)
	}
	return r
}

// ComputeOrder returns the preference order of key: the IDs of all active nodes.
func (m *Model) ComputeOrder(key string) []string {
	var all []nodeRank
	var withoutPoints []string
	hash := m.HashKey(key)
	for i, n := range m.Nodes {
		switch {
		case slices.Contains(m.Suspended, n.ID):
		case m.Rendezvous || len(m.Points[n.ID]) > 0:
			all = append(all, m.rankNode(hash, i))
		default:
			withoutPoints = append(withoutPoints, n.ID)
		}
	}
	slices.SortFunc(all, compareRanks)
	countByZone := map[string]int{}
	for i := range all {
		all[i].round = countByZone[all[i].zone]
		if m.Layout == hashring.Cassandra {
			all[i].round = min(all[i].round, 1)
		}
		countByZone[all[i].zone]++
	}
	slices.SortFunc(all, compareRanks)
	order := []string{}
	for _, r := range all {
		order = append(order, r.id)
	}
	slices.Sort(withoutPoints)
	return append(order, withoutPoints...)
}
