package memcachering_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
	"github.com/hashring/hashring/memcachering"
)

// startWatching runs WatchServers until stop is called or the test ends.
func startWatching(t testing.TB, selector *memcachering.Selector, config health.Config) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- selector.WatchServers(ctx, config) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(t, <-result, context.Canceled)
	})
	t.Cleanup(stop)
	return stop
}

func advanceClock(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// listDownAddresses returns the servers for whose keys selector gives an undialable address.
func listDownAddresses(t *testing.T, selector *memcachering.Selector) (addresses []string) {
	t.Helper()
	groups := groupKeys(t, selector, makeKeys("key-%d", 300))
	for _, address := range listAddresses(t, selector) {
		if len(groups[address]) == 0 {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func TestServersGoDownAndRecoverAtTheThresholds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "a:1", "b:1")
		require.NoError(t, selector.ConfigureServers(memcachering.Server{Address: "a:1", ID: "first"}, memcachering.Server{Address: "b:1"}))
		cluster["a:1"].setMode(modeRefusing)
		start := time.Now()
		var changes []string
		stop := startWatching(t, selector, health.Config{OnChange: func(id string, err error) {
			changes = append(changes, fmt.Sprint(time.Since(start), " ", id, " ", err, " ", listDownAddresses(t, selector)))
			assert.NoError(t, selector.ConfigureServers(memcachering.Server{Address: "a:1", ID: "first"}, memcachering.Server{Address: "b:1"}))
		}})

		advanceClock(5 * time.Second)
		assert.Empty(t, selector.Picker.Suspended())
		assert.Zero(t, countPickAllocations(selector))
		cluster["a:1"].setMode(modeServing)
		advanceClock(4 * time.Second)
		stop()
		synctest.Wait()

		assert.Equal(t, []string{fmt.Sprint("4s first ", syscall.ECONNREFUSED, " [a:1]"), "8s first <nil> []"}, changes)
		assert.Equal(t, map[string]int{"version": 2}, cluster["a:1"].counts, "a recovered server is not flushed or swept")
		assert.Equal(t, map[string]int{"version": 5}, cluster["b:1"].counts)
		assert.Equal(t, 5, cluster["b:1"].dialCount, "each probe has a new connection")
		assert.Zero(t, cluster["b:1"].openCount)
	})
}

func TestEveryServerMayBeDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		addresses := []string{"a:1", "b:1", "c:1", "d:1"}
		cluster, selector := newScriptedCluster(t, addresses...)
		stop := startWatching(t, selector, health.Config{FailureThreshold: 1, MaxSuspendedFraction: 0.1})
		synctest.Wait()
		for i, address := range addresses {
			cluster[address].setMode(modeRefusing)
			advanceClock(2 * time.Second)
			require.Equal(t, addresses[:i+1], listDownAddresses(t, selector))
		}
		assert.Equal(t, addresses, listAddresses(t, selector))
		stop()
		assert.Empty(t, listDownAddresses(t, selector))
	})
}

func TestAProbeNeedsAVersionReply(t *testing.T) {
	for reply, cause := range map[string]string{
		"ERROR Too many open connections\r\n": "Too many open connections",
		"VERSION 1.":                          "unexpected EOF",
		"silent":                              context.DeadlineExceeded.Error(),
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster, selector := newScriptedCluster(t, "a:1")
			cluster["a:1"].replies["version"] = []string{reply}
			if reply == "silent" {
				cluster["a:1"].setMode(modeSilent)
			}
			errs := make(chan error, 1)
			stop := startWatching(t, selector, health.Config{FailureThreshold: 1, OnChange: func(_ string, err error) { errs <- err }})
			require.ErrorContains(t, <-errs, cause)
			stop()
			synctest.Wait()
			assert.Zero(t, cluster["a:1"].openCount)
		})
	}
}

func TestADownServerGetsNoTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "a:1", "b:1")
		key := groupKeys(t, selector, makeKeys("key-%d", 100))["a:1"][0]
		client := configureClient(t, selector.NewClient())
		_, err := client.Get(key) // leaves a connection in the client's pool
		require.ErrorIs(t, err, memcache.ErrCacheMiss)

		cluster["a:1"].setMode(modeRefusing)
		startWatching(t, selector, health.Config{FailureThreshold: 1})
		synctest.Wait()
		dialCount := cluster["a:1"].getDialCount()
		_, err = client.Get(key)
		require.ErrorIs(t, err, memcachering.ErrServerDown)
		require.ErrorContains(t, err, "down: a:1")
		require.ErrorIs(t, client.Set(&memcache.Item{Key: key}), memcachering.ErrServerDown)
		require.ErrorIs(t, client.Delete(key), memcachering.ErrServerDown)
		assert.Equal(t, dialCount, cluster["a:1"].getDialCount())
		assert.Equal(t, map[string]int{"gets": 1}, cluster["a:1"].counts)
		assert.Equal(t, map[string]int{"version": 1}, cluster["b:1"].counts, "there is no failover")
	})
}

func TestNoDialerCanDialADownAddress(t *testing.T) {
	for _, address := range []string{"localhost:11211", "127.0.0.1:11211", "[::1]:11211", t.TempDir() + "/socket"} {
		var down net.Addr
		synctest.Test(t, func(t *testing.T) {
			cluster, selector := newScriptedCluster(t, address)
			cluster[address].setMode(modeRefusing)
			startWatching(t, selector, health.Config{FailureThreshold: 1})
			synctest.Wait()
			down = pickServer(t, selector, "key")
		})
		dialer := &net.Dialer{Control: func(string, string, syscall.RawConn) error {
			t.Errorf("created a socket for %s", down)
			return syscall.EPERM
		}}
		_, err := dialer.Dial(down.Network(), down.String())
		require.ErrorAs(t, err, new(net.UnknownNetworkError))
		_, err = (&tls.Dialer{NetDialer: dialer}).Dial("tcp", down.String()) // a dialer that ignores the network
		require.ErrorAs(t, err, new(*net.AddrError))
	}
}

func TestAServerThatLeavesStopsBeingDown(t *testing.T) {
	for name, leaveAndRejoin := range map[string]func(*testing.T, *memcachering.Selector){
		"SetServers between two rounds": func(t *testing.T, selector *memcachering.Selector) {
			require.NoError(t, selector.SetServers("b:1"))
			require.NoError(t, selector.SetServers("a:1", "b:1"))
		},
		"Remove": func(t *testing.T, selector *memcachering.Selector) {
			selector.Picker.Remove("a:1")
			advanceClock(2 * time.Second)
			require.NoError(t, selector.Picker.Add(hashring.Node{ID: "a:1"}))
		},
		"Suspend": func(_ *testing.T, selector *memcachering.Selector) {
			selector.Picker.Suspend("a:1")
			advanceClock(2 * time.Second)
			selector.Picker.Resume("a:1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, selector := newScriptedCluster(t, "a:1", "b:1")
				cluster["a:1"].setMode(modeRefusing)
				startWatching(t, selector, health.Config{})
				advanceClock(5 * time.Second)
				require.Equal(t, []string{"a:1"}, listDownAddresses(t, selector))

				leaveAndRejoin(t, selector)
				assert.Equal(t, 3, cluster["a:1"].getDialCount(), "only members are probed")
				assert.Empty(t, listDownAddresses(t, selector))
				advanceClock(4 * time.Second)
				assert.Empty(t, listDownAddresses(t, selector), "after two failed probes")
				advanceClock(2 * time.Second)
				assert.Equal(t, []string{"a:1"}, listDownAddresses(t, selector), "after three failed probes")
			})
		})
	}
}

func TestAnIDAtANewAddressIsANewServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "a:1", "b:1")
		cluster["a:1"].setMode(modeSilent)
		cluster["b:1"].setMode(modeSilent)
		require.NoError(t, selector.ConfigureServers(memcachering.Server{Address: "a:1", ID: "one"}))
		startWatching(t, selector, health.Config{FailureThreshold: 1})

		advanceClock(time.Second) // the probe of a:1 is pending
		require.NoError(t, selector.ConfigureServers(memcachering.Server{Address: "b:1", ID: "one"}))
		advanceClock(2 * time.Second)
		assert.Empty(t, listDownAddresses(t, selector), "after a:1 timed out")
		advanceClock(2 * time.Second)
		assert.Equal(t, []string{"b:1"}, listDownAddresses(t, selector), "after b:1 timed out")

		require.NoError(t, selector.Picker.Add(hashring.Node{ID: "one", Value: "a:1"}))
		assert.Empty(t, listDownAddresses(t, selector))
	})
}

func TestAServerThatLeavesBeforeItsChangeIsReportedIsNotDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "a:1", "b:1")
		cluster["a:1"].setMode(modeRefusing)
		cluster["b:1"].setMode(modeRefusing)
		changeCount := 0
		startWatching(t, selector, health.Config{FailureThreshold: 1, OnChange: func(string, error) {
			changeCount++
			assert.NoError(t, selector.SetServers())
			assert.NoError(t, selector.SetServers("a:1", "b:1"))
		}})
		synctest.Wait()
		assert.Equal(t, 1, changeCount)
		assert.Empty(t, listDownAddresses(t, selector))
	})
}

func TestAServerIsDownWhileAnyWatcherReportsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "a:1", "b:1")
		cluster["a:1"].setMode(modeRefusing)
		stopFirst := startWatching(t, selector, health.Config{FailureThreshold: 1})
		stopSecond := startWatching(t, selector, health.Config{FailureThreshold: 1})
		synctest.Wait()
		stopFirst()
		assert.Equal(t, []string{"a:1"}, listDownAddresses(t, selector))
		stopSecond()
		assert.Empty(t, listDownAddresses(t, selector))
	})
}

func TestWatchServersRefusesInvalidArguments(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1")
	var nilContext context.Context
	require.ErrorIs(t, selector.WatchServers(nilContext, health.Config{}), hashring.ErrInvalid)
	require.ErrorIs(t, selector.WatchServers(t.Context(), health.Config{Interval: -1}), hashring.ErrInvalid)
	assert.Zero(t, cluster["a:1"].getDialCount())
}

func TestAnOutageAffectsOnlyItsOwnKeys(t *testing.T) {
	socket := t.TempDir() + "/socket"
	failing := startServerAt(t, socket)
	selector, keys := newSelector(t, hashring.Native, append(startServers(t, 2), socket)...), makeKeys("key-%d", 300)
	failingKeys := groupKeys(t, selector, keys)[socket]
	client, plainClient := configureClient(t, selector.NewClient()), newClient(t, selector)
	setKeys(t, client, keys, "value")

	changes := make(chan error, 2)
	startWatching(t, selector, health.Config{
		Interval: 10 * time.Millisecond,
		Timeout:  testTimeout,
		OnChange: func(_ string, err error) { changes <- err },
	})
	failing.Stop()
	require.Error(t, <-changes)
	items, err := client.GetMulti(keys)
	require.ErrorIs(t, err, memcachering.ErrServerDown)
	assert.Len(t, items, len(keys)-len(failingKeys))
	items, err = plainClient.GetMulti(keys)
	require.ErrorAs(t, err, new(net.UnknownNetworkError))
	assert.Len(t, items, len(keys)-len(failingKeys))

	require.NoError(t, os.Remove(socket))
	startServerAt(t, socket)
	require.NoError(t, <-changes)
	setKeys(t, plainClient, failingKeys, "new")
	assert.Equal(t, map[string]int{"value": len(keys) - len(failingKeys), "new": len(failingKeys)}, countValues(t, plainClient, keys))
}
