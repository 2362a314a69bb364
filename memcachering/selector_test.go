package memcachering_test

import (
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
	"github.com/hashring/hashring/memcachering"
)

type configurableSelector interface {
	memcache.ServerSelector
	SetServers(...string) error
}

func TestAddingAServerKeepsMostHits(t *testing.T) {
	addresses, keys := startServers(t, 11), makeKeys("key-%d", 5000)
	for _, c := range []struct {
		name     string
		selector configurableSelector
		expected float64
	}{
		{"Ring", new(memcachering.Selector), 10.0 / 11},
		{"Rendezvous", &memcachering.Selector{Picker: new(hashring.Rendezvous)}, 10.0 / 11},
		{"Ketama", newSelector(t, hashring.Ketama), 10.0 / 11},
		{"ServerList", new(memcache.ServerList), 1.0 / 11},
	} {
		client := newClient(t, c.selector)
		require.NoError(t, c.selector.SetServers(addresses[:10]...))
		setKeys(t, client, keys, "value")
		getHitRate := func() float64 { return float64(countValues(t, client, keys)["value"]) / float64(len(keys)) }
		require.InDelta(t, 1, getHitRate(), 0)

		require.NoError(t, c.selector.SetServers(addresses...))
		t.Logf("%-10s keeps %4.1f%% of its hits from 10 to 11 servers", c.name, 100*getHitRate())
		// The ports, and so the rings, differ in each run: allow 6σ of 0.008.
		assert.InDelta(t, c.expected, getHitRate(), 0.05, c.name)

		require.NoError(t, client.FlushAll())
		assert.Zero(t, getHitRate(), "FlushAll reaches every server")
	}
}

func TestZeroSelectorPlacesKeysAsADefaultRing(t *testing.T) {
	addresses := makeKeys("cache-%d:11211", 5)
	var selector memcachering.Selector
	var firstCalls sync.WaitGroup
	for range 4 {
		firstCalls.Go(func() { assert.NoError(t, selector.SetServers(addresses...)) })
	}
	firstCalls.Wait()

	ring, err := hashring.NewRing(hashring.NodesOf(addresses...))
	require.NoError(t, err)
	assert.Equal(t, ring.Fingerprint(), selector.Picker.Fingerprint())
	for _, key := range makeKeys("key-%d", 1000) {
		expected, err := ring.Pick(key)
		require.NoError(t, err)
		require.Equal(t, expected.ID, pickServer(t, &selector, key).String())
	}
}

func TestOnlyTheHashedPartSelectsTheServer(t *testing.T) {
	addresses := makeKeys("cache-%d:11211", 5)
	plain := newSelector(t, hashring.Native, addresses...)
	prefixed := &memcachering.Selector{GetHashedPart: func(key string) string { return strings.TrimPrefix(key, "app:") }}
	require.NoError(t, prefixed.SetServers(addresses...))
	for _, key := range makeKeys("key-%d", 100) {
		require.Equal(t, pickServer(t, plain, key).String(), pickServer(t, prefixed, "app:"+key).String())
	}
}

func TestARepeatedServerAddsWeight(t *testing.T) {
	for _, layout := range []hashring.Layout{hashring.Native, hashring.Ketama} {
		selector := newSelector(t, layout, "a:1", "b:1", " a:1\n")
		expected := []hashring.Node{{ID: "a:1", Weight: 2, Value: "a:1"}, {ID: "b:1", Weight: 1, Value: "b:1"}}
		assert.Equal(t, expected, selector.Picker.Nodes())
	}
}

func TestUnweightedServersLeaveThePickerUnweighted(t *testing.T) {
	assert.NoError(t, newSelector(t, hashring.Native, "a:1", "b:1").Picker.Add(hashring.Node{ID: "c:1"}))
}

func TestInvalidServersChangeNothing(t *testing.T) {
	selector := newSelector(t, hashring.Native, "a:1")
	expected := selector.Picker.Nodes()
	for address, cause := range map[string]string{
		"": "missing port", "b": "missing port", "fd00::1:11211": "too many colons", "b:1,c:1": "too many colons",
		"b:": "65535", "b:0": "65535", "b:-1": "65535", "b:112111": "65535", "b:1121l": "65535",
		"memcached://b:11211": "scheme", "unix:/run/b.sock": "scheme",
		"b,c:1": "comma", "b :1": "space", `"b":1`: "quote", "\ufeffb:1": "non-printing", "/run/a\n/run/b": "non-printing",
	} {
		err := selector.SetServers("c:1", address)
		require.ErrorIs(t, err, hashring.ErrInvalid, address)
		require.ErrorContains(t, err, cause, address)
	}
	err := selector.ConfigureServers(memcachering.Server{Address: "b:1", ID: "one"}, memcachering.Server{Address: "c:1", ID: "one"})
	require.ErrorIs(t, err, hashring.ErrInvalid)
	require.ErrorContains(t, err, `"b:1" and "c:1" both have ID "one"`)
	require.ErrorIs(t, selector.ConfigureServers(memcachering.Server{Address: "b:1", Weight: 1 << 31}), hashring.ErrInvalid)
	assert.Equal(t, expected, selector.Picker.Nodes())
}

func TestAnAddressIsTheValueOrElseTheID(t *testing.T) {
	var selector memcachering.Selector
	formatPicked := func() string {
		address := pickServer(t, &selector, "key")
		return address.Network() + " " + address.String()
	}
	require.NoError(t, selector.SetServers(" /run/my cache.sock\r\n"))
	assert.Equal(t, "unix /run/my cache.sock", formatPicked())
	require.NoError(t, selector.ConfigureServers(memcachering.Server{Address: "[fd00::1]:11211", ID: "rack/1"}))
	assert.Equal(t, "tcp [fd00::1]:11211", formatPicked())
	require.NoError(t, selector.Picker.Set([]hashring.Node{{ID: "a:1", Value: 7}}))
	assert.Equal(t, "tcp a:1", formatPicked())
}

func TestASuspendedServerCountsAsRemoved(t *testing.T) {
	selector, keys := newSelector(t, hashring.Native, "c:1", "b:1", "a:1"), makeKeys("key-%d", 300)
	selector.Picker.Suspend("b:1")
	assert.Equal(t, []string{"a:1", "c:1"}, listAddresses(t, selector))
	assert.Equal(t, groupKeys(t, newSelector(t, hashring.Native, "a:1", "c:1"), keys), groupKeys(t, selector, keys))

	selector.Picker.Suspend("a:1", "c:1")
	for _, empty := range []*memcachering.Selector{selector, {}} {
		_, err := empty.PickServer("key")
		assert.Same(t, memcache.ErrNoServers, err, "callers of gomemcache compare with ==")
		assert.Empty(t, listAddresses(t, empty))
	}
}

func TestEachStopsAtTheFirstError(t *testing.T) {
	expected, visitCount := errors.New("visit failed"), 0
	err := newSelector(t, hashring.Native, "a:1", "b:1").Each(func(net.Addr) error {
		visitCount++
		return expected
	})
	require.ErrorIs(t, err, expected)
	assert.Equal(t, 1, visitCount)
}

func TestGetMultiSendsOneRequestToEachServer(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1", "b:1", "c:1")
	assert.Empty(t, countValues(t, configureClient(t, selector.NewClient()), makeKeys("key-%d", 300)))
	for address, server := range cluster {
		assert.Equal(t, map[string]int{"gets": 1}, server.counts, address)
	}
}

func TestPickServerDoesNotAllocate(t *testing.T) {
	for _, picker := range []hashring.Picker{new(hashring.Ring), new(hashring.Rendezvous)} {
		selector := &memcachering.Selector{Picker: picker}
		require.NoError(t, selector.SetServers("a:1", "b:1"))
		require.NoError(t, picker.Add(hashring.Node{ID: "c:1"}))
		assert.Zero(t, countPickAllocations(selector))
	}
}

func countPickAllocations(selector memcache.ServerSelector) float64 {
	keys := makeKeys("key-%d", 100)
	return testing.AllocsPerRun(10, func() {
		for _, key := range keys {
			_, _ = selector.PickServer(key)
		}
	})
}

func TestNilReceiversAndArgumentsAreInvalid(t *testing.T) {
	for _, selector := range []*memcachering.Selector{nil, {Picker: (*hashring.Ring)(nil)}, {Picker: (*hashring.Rendezvous)(nil)}} {
		require.ErrorIs(t, selector.SetServers("a:1"), hashring.ErrInvalid)
		_, err := selector.PickServer("key")
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorIs(t, selector.NewClient().Ping(), hashring.ErrInvalid)
		require.ErrorIs(t, selector.WatchServers(t.Context(), health.Config{}), hashring.ErrInvalid)
		_, err = memcachering.SweepKeys(t.Context(), selector, "app:")
		require.ErrorIs(t, err, hashring.ErrInvalid)
	}
	require.ErrorIs(t, new(memcachering.Selector).Each(nil), hashring.ErrInvalid)
}
