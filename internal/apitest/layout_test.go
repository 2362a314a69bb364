package apitest_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

var layoutBySystem = map[string]hashring.Layout{
	"libmemcached": hashring.Ketama, "twemproxy-md5": hashring.Ketama, "twemproxy-fnv1a_64": hashring.Twemproxy,
	"grpc": hashring.GRPC, "nginx": hashring.Nginx, "groupcache": hashring.Groupcache,
}

func TestLayoutsMatchRecordedVectors(t *testing.T) {
	for system, layout := range layoutBySystem {
		fixture.ForEachVector(t, system+"-*", func(t *testing.T, v fixture.Vector) {
			opts := []hashring.Option{hashring.WithLayout(layout)}
			if n := v.Params.Replicas; n != 0 && n != 50 {
				opts = append(opts, hashring.WithVNodes(n))
			}
			built, incremental := fixture.NewRing(t, v.MakeNodes(), opts...), fixture.NewRing(t, nil, opts...)
			for _, n := range v.MakeNodes() {
				require.NoError(t, incremental.Add(n))
			}
			require.NoError(t, incremental.Add(v.MakeNodes()[0]), "replacing a node must keep its input index")
			require.NoError(t, built.Set(built.Nodes()))
			for _, c := range v.Cases {
				key := v.ApplyHashTag(c.Key)
				index := slices.IndexFunc(v.Nodes, func(n fixture.VectorNode) bool { return n.ID == c.Nodes[0] })
				expected := v.MakeNodes()[index].ID
				require.Equal(t, expected, fixture.PickID(built, key), "key %q %s", c.Key, c.Note)
				require.Equal(t, expected, fixture.PickID(incremental, key), "key %q %s", c.Key, c.Note)
			}
		})
	}
}

func TestFingerprintDependsOnInputOrderOnlyIfPlacementDoes(t *testing.T) {
	for _, system := range []string{"libmemcached", "nginx", "groupcache"} {
		reversalMovesKeys := func(nodes []Node) bool {
			r := fixture.NewRing(t, nodes, hashring.WithLayout(layoutBySystem[system]))
			reversed := r.Clone()
			slices.Reverse(nodes)
			require.NoError(t, reversed.Set(nodes))
			keysMove := len(fixture.Must(hashring.Diff(r, reversed, 1))) > 0
			require.Equal(t, keysMove, r.Fingerprint() != reversed.Fingerprint())
			return keysMove
		}
		assert.False(t, reversalMovesKeys(fixture.MakeNodes(3)))
		fixture.ForEachVector(t, system+"*-collision", func(t *testing.T, v fixture.Vector) {
			assert.True(t, reversalMovesKeys(v.MakeNodes()))
		})
	}
}

func TestCassandraMatchesItsDriver(t *testing.T) {
	fixture.ForEachVector(t, "cassandra-*", func(t *testing.T, v fixture.Vector) {
		r := fixture.NewRing(t, v.MakeNodes(), hashring.WithLayout(hashring.Cassandra))
		for _, c := range v.Cases {
			require.Equal(t, fixture.ParseSignedToken(c.Token), r.Hash(c.Key), "key %q", c.Key)
			actual := fixture.GetReplicaIDs(r, c.Key, min(v.Params.RF, r.Len()))
			require.Equal(t, c.Nodes[0], actual[0], "key %q %s", c.Key, c.Note)
			require.ElementsMatch(t, c.Nodes, actual, "key %q %s", c.Key, c.Note)
		}
	})
}

func TestCassandraGivesTheEmptyKeyTheLowestToken(t *testing.T) {
	assert.Equal(t, int64(math.MinInt64), int64(fixture.NewRing(t, nil, hashring.WithLayout(hashring.Cassandra)).Hash("")))
}

func TestKetamaOrdersNodesWithoutPointsLast(t *testing.T) {
	nodes := []Node{
		{ID: "y", Weight: 1, Zone: "1"}, {ID: "b", Weight: 1000, Zone: "2"},
		{ID: "a", Weight: 1, Zone: "3"}, {ID: "c", Weight: 1000, Zone: "2"},
	}
	r := fixture.NewRing(t, nodes, hashring.WithLayout(hashring.Ketama))
	for _, order := range fixture.CollectOrders(r) {
		require.Equal(t, []string{"a", "y"}, order[2:])
	}
	shares := fixture.Must(r.Shares(3))
	assert.Equal(t, map[string]float64{"a": 1, "b": 1, "c": 1, "y": 0}, shares)
}

func TestNginxSplitsHostAndPort(t *testing.T) {
	nodes := hashring.NodesOf("UNIX:/run/a:1", "unix:/run/b", "[::1]:80", "[::1]", "host:", "h:8o", "8080")
	m := (&reference.Model{Layout: hashring.Nginx}).WithNodes(nodes)
	r := m.NewPicker()
	for _, key := range fixture.MakeKeys(100) {
		require.Equal(t, m.ComputeOrder(key), fixture.CollectIDs(r.Walk(key)))
	}
}

func TestNativeLayoutEqualsDefault(t *testing.T) {
	nodes := append(fixture.MakeNodes(3), fixture.MakeNodes(1)...)
	opts := []hashring.Option{hashring.WithVNodes(20), hashring.WithHash(fixture.HashFNV)}
	implicit := fixture.NewRing(t, nodes, opts...)
	explicit := fixture.NewRing(t, nodes, append(opts, hashring.WithLayout(hashring.Native))...)
	assert.Equal(t, implicit.Fingerprint(), explicit.Fingerprint())
	assert.Equal(t, fixture.CollectOrders(implicit), fixture.CollectOrders(explicit))
	assert.Empty(t, fixture.Must(hashring.Diff(implicit, explicit, 2)))
}

func TestTwemproxyTiesDoNotDependOnInputOrder(t *testing.T) {
	fixture.ForEachVector(t, "twemproxy-*-collision", func(t *testing.T, v fixture.Vector) {
		nodes := v.MakeNodes()
		r := fixture.NewRing(t, nodes, hashring.WithLayout(hashring.Twemproxy))
		slices.Reverse(nodes)
		reversed := fixture.NewRing(t, nodes, hashring.WithLayout(hashring.Twemproxy))
		assert.Empty(t, fixture.Must(hashring.Diff(r, reversed, 2)))
		assert.Equal(t, r.Fingerprint(), reversed.Fingerprint())
	})
}
