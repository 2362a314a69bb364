// Package memcachering is consistent hashing for gomemcache, whose own ServerList
// hashes modulo the number of servers:
//
//	var selector memcachering.Selector
//	err := selector.SetServers("cache-a:11211", "cache-b:11211")
//	client := selector.NewClient()
//
// It never fails over, suspends, flushes or deletes by itself. A key has one server
// until the caller changes the membership, so all processes write to the same copy.
// A failed Set or Delete leaves the old value, which a returning server serves until
// it expires.
//
// [Selector.WatchServers] makes the requests for a down server fail at once.
// [SweepKeys] deletes the copies that a membership change leaves behind. [Migration]
// moves a cache to another placement without emptying it.
//
// The repository's docs/memcached.md has the procedures, and shows how to share
// servers with PHP, pylibmc and twemproxy.
package memcachering
