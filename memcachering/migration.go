package memcachering

import (
	"errors"

	"github.com/bradfitz/gomemcache/memcache"
)

// Migration is a cache that is moving from one placement to another, over the same servers
// or others. Every write deletes the key's other copy, so that no old value outlives it.
// With a client for each placement, finish each step in every process before any process
// starts the next:
//
//  1. Use Migration{Primary: old, Secondary: next}. Then run [SweepKeys] with the old
//     selector, and with the servers that only the next one has as extra addresses.
//  2. Use Migration{Primary: next, Secondary: old, ReadSecondary: true}, until the old
//     items have expired.
//  3. Use Migration{Primary: next, Secondary: old}.
//  4. Use next alone. Then run SweepKeys with its selector.
//
// A nil client or item is [hashring.ErrInvalid].
type Migration struct {
	// Primary stores the items, and Secondary has the other placement.
	Primary, Secondary *memcache.Client
	// ReadSecondary makes GetItem read Secondary after a miss in Primary.
	ReadSecondary bool
}

// GetItem reads key from Primary and, after a miss and if ReadSecondary is set, from
// Secondary. It copies nothing to Primary, since the copy could arrive after a delete.
func (m Migration) GetItem(key string) (*memcache.Item, error) {
	if err := m.validateClients(); err != nil {
		return nil, err
	}
	item, err := m.Primary.Get(key)
	if m.ReadSecondary && errors.Is(err, memcache.ErrCacheMiss) {
		return m.Secondary.Get(key)
	}
	return item, err
}

// SetItem deletes the item's key from Secondary and, if that succeeds, writes the item to
// Primary. The delete comes first because both may select the same server.
func (m Migration) SetItem(item *memcache.Item) error {
	if err := m.validateClients(); err != nil {
		return err
	}
	if item == nil {
		return newInvalidError("SetItem: item is nil")
	}
	if err := deleteIfPresent(m.Secondary, item.Key); err != nil {
		return err
	}
	return m.Primary.Set(item)
}

// DeleteItem deletes key from both clients, even if one fails. A missing key is no error.
func (m Migration) DeleteItem(key string) error {
	if err := m.validateClients(); err != nil {
		return err
	}
	return errors.Join(deleteIfPresent(m.Secondary, key), deleteIfPresent(m.Primary, key))
}

func (m Migration) validateClients() error {
	switch {
	case m.Primary == nil:
		return newInvalidError("Migration.Primary is nil")
	case m.Secondary == nil:
		return newInvalidError("Migration.Secondary is nil")
	}
	return nil
}

func deleteIfPresent(client *memcache.Client, key string) error {
	if err := client.Delete(key); !errors.Is(err, memcache.ErrCacheMiss) {
		return err
	}
	return nil
}
