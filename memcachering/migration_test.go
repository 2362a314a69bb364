package memcachering_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/memcachering"
)

type cache interface {
	GetItem(key string) (*memcache.Item, error)
	SetItem(item *memcache.Item) error
	DeleteItem(key string) error
}

// A plainCache is a client before or after a migration.
type plainCache struct{ client *memcache.Client }

func (c plainCache) GetItem(key string) (*memcache.Item, error) { return c.client.Get(key) }
func (c plainCache) SetItem(item *memcache.Item) error          { return c.client.Set(item) }
func (c plainCache) DeleteItem(key string) error                { return c.client.Delete(key) }

// While a step rolls out, processes on it and on the previous step share the cache.
func TestMigrationServesNoOldOrDeletedValue(t *testing.T) {
	addresses, keys := startServers(t, 5), makeKeys("app:%d", 1000)
	oldAddresses, joiningAddress := addresses[:4], addresses[4]
	var list memcache.ServerList
	require.NoError(t, list.SetServers(oldAddresses...))
	for name, from := range map[string]memcache.ServerSelector{"Ketama": newSelector(t, hashring.Ketama, oldAddresses...), "ServerList": &list} {
		t.Run(name, func(t *testing.T) {
			to := newSelector(t, hashring.Native, addresses...)
			old, next := newClient(t, from), newClient(t, to)
			steps := []cache{
				plainCache{old},
				memcachering.Migration{Primary: old, Secondary: next},
				memcachering.Migration{Primary: next, Secondary: old, ReadSecondary: true},
				memcachering.Migration{Primary: next, Secondary: old},
				plainCache{next},
			}
			require.NoError(t, next.FlushAll())
			setKeys(t, next, keys, "left by an earlier placement")
			setKeys(t, old, keys, "first")
			latest := map[string]string{}
			for _, key := range keys {
				latest[key] = "first"
			}

			random := rand.New(rand.NewPCG(1, 2))
			for step := 1; step < len(steps); step++ {
				for i := range 600 {
					key, writer := keys[random.IntN(len(keys))], steps[step-random.IntN(2)]
					if random.IntN(2) == 0 {
						latest[key] = fmt.Sprint(step, "-", i)
						require.NoError(t, writer.SetItem(&memcache.Item{Key: key, Value: []byte(latest[key])}))
					} else {
						latest[key] = ""
						requireHitOrMiss(t, writer.DeleteItem(key))
					}
					for _, reader := range steps[step-1 : step+1] {
						require.Contains(t, []string{latest[key], ""}, readValue(t, reader, key), "step %d", step)
					}
				}
				switch step {
				case 1:
					_, err := memcachering.SweepKeys(t.Context(), from, "app:", joiningAddress)
					require.NoError(t, err)
				case 2:
					for _, key := range keys {
						require.Equal(t, latest[key], readValue(t, steps[step], key), "the switch loses no hit")
					}
				case 4:
					_, err := memcachering.SweepKeys(t.Context(), to, "app:")
					require.NoError(t, err)
				}
			}

			require.NoError(t, to.SetServers(addresses[1:]...))
			for _, key := range keys {
				require.Contains(t, []string{latest[key], ""}, readValue(t, plainCache{next}, key), "no server keeps an old copy")
			}
		})
	}
}

// readValue returns the value of key, or "" for a miss.
func readValue(t *testing.T, c cache, key string) string {
	t.Helper()
	item, err := c.GetItem(key)
	if requireHitOrMiss(t, err); item == nil {
		return ""
	}
	return string(item.Value)
}

func requireHitOrMiss(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, memcache.ErrCacheMiss) {
		require.NoError(t, err)
	}
}

func TestMigrationWithAFailedClientDeletesButDoesNotWriteOrFallBack(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "failed:1", "working:1")
	cluster["failed:1"].setMode(modeRefusing)
	cluster["working:1"].storeKeys([]string{"key"})
	failedSelector := &memcachering.Selector{DialContext: selector.DialContext}
	require.NoError(t, failedSelector.SetServers("failed:1"))
	require.NoError(t, selector.SetServers("working:1"))
	failed, working := configureClient(t, failedSelector.NewClient()), configureClient(t, selector.NewClient())

	_, err := memcachering.Migration{Primary: failed, Secondary: working, ReadSecondary: true}.GetItem("key")
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	migration := memcachering.Migration{Primary: working, Secondary: failed}
	require.ErrorIs(t, migration.SetItem(&memcache.Item{Key: "key"}), syscall.ECONNREFUSED)
	require.ErrorIs(t, migration.DeleteItem("key"), syscall.ECONNREFUSED)
	assert.Equal(t, map[string]int{"delete": 1}, cluster["working:1"].counts)
}

func TestMigrationRefusesNilArguments(t *testing.T) {
	cluster, selector := newScriptedCluster(t, "a:1")
	client := selector.NewClient()
	for _, migration := range []memcachering.Migration{{}, {Primary: client}, {Secondary: client}} {
		_, err := migration.GetItem("key")
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorIs(t, migration.SetItem(&memcache.Item{Key: "key"}), hashring.ErrInvalid)
		require.ErrorIs(t, migration.DeleteItem("key"), hashring.ErrInvalid)
	}
	require.ErrorIs(t, memcachering.Migration{Primary: client, Secondary: client}.SetItem(nil), hashring.ErrInvalid)
	assert.Zero(t, cluster["a:1"].getDialCount())
}
