package memcachering_test

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/testserver"
	"github.com/hashring/hashring/memcachering"
)

const testTimeout = 20 * time.Second

// startServerAt starts a memcached at a socket path, or at a loopback address in which
// port 0 selects a free port.
func startServerAt(t testing.TB, address string, extraArgs ...string) testserver.Server {
	t.Helper()
	args := append([]string{"-U", "0", "-t", "1", "-u", "root"}, extraArgs...) // -u is ignored unless run by root
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return testserver.StartAt(t, "unix", address, "memcached", func(path string) []string {
			return slices.Concat(args, []string{"-s", path})
		})
	}
	return testserver.StartAt(t, "tcp", address, "memcached", func(port string) []string {
		return slices.Concat(args, []string{"-l", host, "-p", port})
	})
}

func startServers(t testing.TB, count int) (addresses []string) {
	t.Helper()
	for range count {
		addresses = append(addresses, startServerAt(t, "127.0.0.1:0").Addr)
	}
	return addresses
}

func newSelector(t testing.TB, layout hashring.Layout, addresses ...string) *memcachering.Selector {
	t.Helper()
	ring, err := hashring.NewRing(nil, hashring.WithLayout(layout))
	require.NoError(t, err)
	selector := &memcachering.Selector{Picker: ring}
	require.NoError(t, selector.SetServers(addresses...))
	return selector
}

// newClient returns a plain gomemcache client.
func newClient(t testing.TB, selector memcache.ServerSelector) *memcache.Client {
	return configureClient(t, memcache.NewFromSelector(selector))
}

func configureClient(t testing.TB, client *memcache.Client) *memcache.Client {
	client.Timeout = testTimeout
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func makeKeys(format string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf(format, i)
	}
	return keys
}

func setKeys(t *testing.T, client *memcache.Client, keys []string, value string) {
	t.Helper()
	for _, key := range keys {
		require.NoError(t, client.Set(&memcache.Item{Key: key, Value: []byte(value)}))
	}
}

// countValues counts the keys that client finds, by value.
func countValues(t *testing.T, client *memcache.Client, keys []string) map[string]int {
	t.Helper()
	items, err := client.GetMulti(keys)
	require.NoError(t, err)
	counts := map[string]int{}
	for _, item := range items {
		counts[string(item.Value)]++
	}
	return counts
}

func pickServer(t testing.TB, selector memcache.ServerSelector, key string) net.Addr {
	t.Helper()
	address, err := selector.PickServer(key)
	require.NoError(t, err)
	return address
}

// groupKeys groups keys by the text of their server's address.
func groupKeys(t testing.TB, selector memcache.ServerSelector, keys []string) map[string][]string {
	t.Helper()
	groups := map[string][]string{}
	for _, key := range keys {
		address := pickServer(t, selector, key).String()
		groups[address] = append(groups[address], key)
	}
	return groups
}

func listAddresses(t *testing.T, selector memcache.ServerSelector) (addresses []string) {
	t.Helper()
	require.NoError(t, selector.Each(func(address net.Addr) error {
		addresses = append(addresses, address.String())
		return nil
	}))
	return addresses
}
