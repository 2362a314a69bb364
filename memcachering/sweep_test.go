package memcachering_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

const (
	replyBusy   = "BUSY currently processing crawler request\r\n"
	replyLocked = "ERROR locked try again later\r\n"
)

func listStoredKeys(t *testing.T, address string, keys []string) []string {
	t.Helper()
	items, err := newClient(t, newSelector(t, hashring.Native, address)).GetMulti(keys)
	require.NoError(t, err)
	return slices.Collect(maps.Keys(items))
}

// storeBinaryKeys stores keys of any bytes with the meta protocol, without a round trip for each.
func storeBinaryKeys(t testing.TB, address string, count int, getKey func(index int) string) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	writer := bufio.NewWriter(conn)
	for i := range count {
		_, _ = fmt.Fprintf(writer, "ms %s 1 b q\r\nv\r\n", base64.StdEncoding.EncodeToString([]byte(getKey(i))))
	}
	_, _ = writer.WriteString("mn\r\n")
	require.NoError(t, writer.Flush())
	reply, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "MN\r\n", reply)
}

func TestSweepDeletesOnlyMisplacedKeysWithThePrefix(t *testing.T) {
	addresses := append(startServers(t, 3), startServerAt(t, t.TempDir()+"/socket").Addr)
	members, extra := addresses[1:], addresses[0]
	keys := slices.Concat(makeKeys("app:%d", 200), makeKeys("app:é+%%20/\xff=%d", 50), makeKeys("app:%02d"+strings.Repeat("é", 122), 50))
	foreignKeys := slices.Concat(makeKeys("other:app:%d", 50), makeKeys("app%%3A%d", 50))
	var list memcache.ServerList
	require.NoError(t, list.SetServers(members...))

	for _, selector := range []memcache.ServerSelector{newSelector(t, hashring.Native, members...), newSelector(t, hashring.Ketama, members...), &list} {
		for _, address := range addresses {
			setKeys(t, newClient(t, newSelector(t, hashring.Native, address)), slices.Concat(keys, foreignKeys), "value")
		}
		deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app:", " "+extra+"\n", extra, members[0])
		require.NoError(t, err)
		assert.Equal(t, 3*len(keys), deletedCount)
		expected := groupKeys(t, selector, keys)
		for _, address := range addresses {
			assert.ElementsMatch(t, expected[address], listStoredKeys(t, address, keys))
			assert.Len(t, listStoredKeys(t, address, foreignKeys), len(foreignKeys))
		}
	}
}

func TestSweepPreventsStaleReadsAfterMembershipChanges(t *testing.T) {
	addresses, keys := startServers(t, 3), makeKeys("app:%d", 300)
	selector := newSelector(t, hashring.Native, addresses...)
	client := newClient(t, selector)
	for step, members := range [][]string{addresses[:2], addresses, addresses[:2], addresses[1:], addresses} {
		value := fmt.Sprint("value-", step)
		setKeys(t, client, keys, value)
		_, err := memcachering.SweepKeys(t.Context(), selector, "app:", members...)
		require.NoError(t, err)
		require.NoError(t, selector.SetServers(members...))
		require.Equal(t, []string{value}, slices.Collect(maps.Keys(countValues(t, client, keys))), "step %d", step)
	}
}

// A server dumps its keys for one client at a time.
func TestConcurrentSweepsDeleteEachKeyOnceAndRunNoKeyAsACommand(t *testing.T) {
	addresses, keys := startServers(t, 2), makeKeys("app:%d", 2000)
	illegalKeys := slices.Concat(makeKeys("app:%d\r\nflush_all\r\n", 50), makeKeys("app:%d noreply", 50), makeKeys("app:%d\x00", 50))
	stored := slices.Concat(keys, illegalKeys)
	storeBinaryKeys(t, addresses[0], len(stored), func(i int) string { return stored[i] })
	selector := newSelector(t, hashring.Native, addresses...)

	var totalCount atomic.Int64
	var sweeps sync.WaitGroup
	for range 4 {
		sweeps.Go(func() {
			deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app:")
			totalCount.Add(int64(deletedCount))
			assert.NoError(t, err)
		})
	}
	sweeps.Wait()
	expected := groupKeys(t, selector, keys)
	assert.ElementsMatch(t, expected[addresses[0]], listStoredKeys(t, addresses[0], keys))
	assert.Len(t, expected[addresses[1]], int(totalCount.Load()))
}

// The dump is larger than the socket buffers, so memcached 1.6.18 writes it under an item lock.
func TestSweepOfALargeServerDoesNotDeadlock(t *testing.T) {
	const keyCount = 100_000
	addresses := startServers(t, 2)
	storeBinaryKeys(t, addresses[0], keyCount, func(i int) string { return fmt.Sprintf("app:%0100d", i) })
	deletedCount, err := memcachering.SweepKeys(t.Context(), newSelector(t, hashring.Native, addresses[1]), "app:", addresses[0])
	require.NoError(t, err)
	assert.Equal(t, keyCount, deletedCount)
}

func TestSweepReportsAServerThatDisablesDumps(t *testing.T) {
	address := startServerAt(t, "127.0.0.1:0", "-X").Addr
	_, err := memcachering.SweepKeys(t.Context(), newSelector(t, hashring.Native, address), "app:")
	require.ErrorContains(t, err, address)
	require.ErrorContains(t, err, "metadump not allowed")
}

func TestSweepSkipsExactlyTheKeysThatGomemcacheRejects(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1", "extra:1")
	require.NoError(t, selector.SetServers("a:1"))
	keys := []string{"app:" + strings.Repeat("k", 246), "app:" + strings.Repeat("k", 247), "app:\u0085\u00a0"}
	for value := range 256 {
		keys = append(keys, "app:"+string([]byte{byte(value)})+"k")
	}
	cluster["extra:1"].storeKeys(keys)
	_, err := memcachering.SweepKeys(t.Context(), selector, "app:", "extra:1")
	require.NoError(t, err)

	client := new(memcachering.Selector).NewClient()
	expected := slices.DeleteFunc(keys, func(key string) bool { return client.Delete(key).Error() != memcache.ErrMalformedKey.Error() })
	assert.ElementsMatch(t, expected, cluster["extra:1"].listKeys())
}

func TestSweepUnderstandsEachVersionOfTheProtocol(t *testing.T) {
	for version, c := range map[string]struct {
		dumpHeader  string
		busyReplies []string
	}{
		"1.6.18": {"", []string{replyBusy, replyBusy}},
		"1.6.28": {"", []string{replyBusy, replyLocked}},
		"1.6.43": {"OK\r\n", []string{replyBusy, "OK\r\n" + replyLocked}},
	} {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, selector := newScriptedCluster(t, "a:1", "b:1")
				keys := makeKeys("app:%d", 5000)
				cluster.storeKeys(keys)
				for _, server := range cluster {
					server.dumpHeader, server.replies["lru_crawler"] = c.dumpHeader, c.busyReplies
				}
				deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app:")
				require.NoError(t, err)
				assert.Equal(t, len(keys), deletedCount)

				synctest.Wait()
				for address, expected := range groupKeys(t, selector, keys) {
					assert.Equal(t, slices.Sorted(slices.Values(expected)), slices.Sorted(slices.Values(cluster[address].listKeys())))
					assert.Equal(t, map[string]int{"lru_crawler": 3, "delete": len(keys) - len(expected)}, cluster[address].counts)
					assert.Zero(t, cluster[address].openCount)
				}
			})
		})
	}
}

func TestSweepCountsOnlyConfirmedDeletes(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1", "extra:1")
	require.NoError(t, selector.SetServers("a:1"))
	cluster["extra:1"].storeKeys([]string{"app:stored"})
	cluster["extra:1"].replies["lru_crawler"] = []string{"key=app%3Aexpired exp=1\nexp=-1 key=app%3Astored\nEND\r\n"}
	deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app:", "extra:1")
	require.NoError(t, err)
	assert.Equal(t, 1, deletedCount)
}

func TestSweepContinuesPastFailedServersAndNamesEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := map[string]struct{ verb, reply, cause string }{
			"disabled:1":  {"lru_crawler", "CLIENT_ERROR lru crawler disabled\r\n", "lru crawler disabled"},
			"truncated:1": {"lru_crawler", "key=app%3A1", "unexpected EOF"},
			"escape:1":    {"lru_crawler", "key=app%zz exp=-1\nEND\r\n", "app%zz"},
			"long-line:1": {"lru_crawler", strings.Repeat("x", 1<<20), "buffer full"},
			"rejecting:1": {"delete", "SERVER_ERROR out of memory\r\n", "out of memory"},
			"closing:1":   {"delete", "", "unexpected EOF"},
			"refusing:1":  {cause: syscall.ECONNREFUSED.Error()},
			"silent:1":    {cause: os.ErrDeadlineExceeded.Error()},
		}
		cluster, selector := newScriptedCluster(t, append(slices.Collect(maps.Keys(failures)), "working:1")...)
		keys := makeKeys("app:%d", 5000)
		cluster.storeKeys(keys)
		for address, failure := range failures {
			cluster[address].replies[failure.verb] = []string{failure.reply}
		}
		cluster["refusing:1"].setMode(modeRefusing)
		cluster["silent:1"].setMode(modeSilent)

		deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app:")
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		for address, failure := range failures {
			assert.Regexp(t, "sweeping "+address+": .*"+failure.cause, err.Error())
		}
		assert.NotContains(t, err.Error(), "working:1")
		expected := groupKeys(t, selector, keys)["working:1"]
		assert.ElementsMatch(t, expected, cluster["working:1"].listKeys())
		assert.Equal(t, len(keys)-len(expected), deletedCount)
	})
}

func TestBusyAndSilentServersFailOnlyThemselvesAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 10*time.Second + 50*time.Millisecond
		busyAddresses, silentAddresses, keys := makeKeys("busy-%d:1", 20), makeKeys("silent-%d:1", 20), makeKeys("app:%d", 1000)
		cluster, selector := newScriptedCluster(t, slices.Concat(busyAddresses, silentAddresses, []string{"working:1"})...)
		cluster.storeKeys(keys)
		for _, address := range busyAddresses {
			cluster[address].replies["lru_crawler"] = slices.Repeat([]string{replyBusy}, 1000)
		}
		for _, address := range silentAddresses {
			cluster[address].setMode(modeSilent)
		}

		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		start := time.Now()
		_, err := memcachering.SweepKeys(ctx, selector, "app:")
		assert.Equal(t, timeout, time.Since(start))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		for _, address := range silentAddresses {
			require.ErrorContains(t, err, "sweeping "+address+": reading the reply: context deadline exceeded")
		}
		for _, address := range busyAddresses {
			require.ErrorContains(t, err, "sweeping "+address+": the server is busy")
		}
		assert.ElementsMatch(t, groupKeys(t, selector, keys)["working:1"], cluster["working:1"].listKeys())
	})
}

func TestSweepTimesOutOnAServerThatStopsAnswering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "dump:1", "delete:1")
		cluster.storeKeys(makeKeys("app:%d", 20))
		cluster["dump:1"].setMode(modeSilent)
		cluster["delete:1"].onDumpEnd = func() { cluster["delete:1"].setMode(modeSilent) }
		start := time.Now()
		_, err := memcachering.SweepKeys(t.Context(), selector, "app:")
		assert.Equal(t, time.Minute, time.Since(start))
		for address := range cluster {
			assert.Regexp(t, "sweeping "+address+": .*"+os.ErrDeadlineExceeded.Error(), err)
		}
	})
}

func TestSweepKeepsTheKeysOfADownServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, selector := newScriptedCluster(t, "a:1", "b:1")
		keys := makeKeys("app:%d", 300)
		expected := groupKeys(t, selector, keys)
		cluster.storeKeys(keys)
		cluster["a:1"].replies["version"] = []string{"ERROR\r\n"}
		startWatching(t, selector, health.Config{FailureThreshold: 1})
		synctest.Wait()
		require.Equal(t, []string{"a:1"}, listDownAddresses(t, selector))

		embedding := struct{ *memcachering.Selector }{selector}
		_, err := memcachering.SweepKeys(t.Context(), embedding, "app:")
		require.NoError(t, err)
		for address, server := range cluster {
			assert.ElementsMatch(t, expected[address], server.listKeys())
		}
	})
}

func TestSweepDeletesNothingOnceTheSelectorIsEmpty(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1")
	cluster.storeKeys([]string{"app:1"})
	cluster["a:1"].onDumpEnd = func() { assert.NoError(t, selector.SetServers()) }
	deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app:")
	require.ErrorIs(t, err, memcache.ErrNoServers)
	assert.Zero(t, deletedCount)
}

func measureLiveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestSweepMemoryIsBoundedWhileDeletesAreBlocked(t *testing.T) {
	const keyCount = 80_000 // 20 MB of keys
	cluster, selector := newScriptedCluster(t, "a:1", "extra:1")
	require.NoError(t, selector.SetServers("a:1"))
	cluster["extra:1"].storeKeys(makeKeys("app%0247d", keyCount))
	var heapSizes []int64
	cluster["extra:1"].onDumpEnd = func() { heapSizes = append(heapSizes, measureLiveHeap()) }

	baseline := measureLiveHeap()
	deletedCount, err := memcachering.SweepKeys(t.Context(), selector, "app", "extra:1")
	require.NoError(t, err)
	assert.Equal(t, keyCount, deletedCount)
	assert.Empty(t, cluster["extra:1"].listKeys())
	// The collector lets the heap grow to twice its live size.
	assert.Less(t, slices.Max(heapSizes)-baseline, int64(32<<20)/2)
}

func TestSweepRefusesInvalidArgumentsBeforeItConnects(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1")
	for _, c := range []struct {
		ctx            context.Context
		selector       memcache.ServerSelector
		prefix         string
		extraAddresses []string
		cause          string
	}{
		{nil, selector, "app:", nil, "ctx is nil"},
		{t.Context(), nil, "app:", nil, "selector is nil"},
		{t.Context(), (*memcache.ServerList)(nil), "app:", nil, "selector is nil"},
		{t.Context(), selector, "", nil, "prefix is empty"},
		{t.Context(), selector, "app:\r\nflush_all\r\n", nil, "can start no key"},
		{t.Context(), selector, strings.Repeat("k", 251), nil, "can start no key"},
		{t.Context(), selector, "app:", []string{"b"}, "missing port"},
	} {
		_, err := memcachering.SweepKeys(c.ctx, c.selector, c.prefix, c.extraAddresses...)
		require.ErrorIs(t, err, hashring.ErrInvalid, c.cause)
		require.ErrorContains(t, err, c.cause)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := memcachering.SweepKeys(ctx, selector, "app:")
	require.ErrorIs(t, err, context.Canceled)

	require.NoError(t, selector.SetServers())
	_, err = memcachering.SweepKeys(t.Context(), selector, "app:", "a:1")
	require.ErrorIs(t, err, memcache.ErrNoServers)
	assert.Zero(t, cluster["a:1"].getDialCount())
}
