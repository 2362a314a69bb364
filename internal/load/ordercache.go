package load

// An OrderCache holds a prefix of the preference order of a few keys. The requests of
// a hot key overflow far along its order, and recomputing that for each request would
// take up to 40 times as long, under the table's mutex.
//
// Eviction is GreedyDual: an entry's priority is the priority of the last evicted entry
// plus the work that its prefix saved, so a long prefix outlasts many short ones.
type OrderCache struct {
	version         uint64 // of the snapshot that the entries belong to
	entries         [16]cacheEntry
	evictedPriority int
}

type cacheEntry struct {
	hash     uint64
	prefix   []uint32
	priority int
}

// FindFirst returns the first node that accept accepts in the preference order of hash,
// in the snapshot with this version. One must exist. extendPrefix returns a longer
// prefix of that order, and may reuse the memory of its argument.
func (c *OrderCache) FindFirst(version, hash uint64, extendPrefix func([]uint32) []uint32, accept func(node uint32) bool) uint32 {
	if c.version != version {
		*c = OrderCache{version: version}
	}
	entry := c.findEntry(hash)
	for i := 0; ; i++ {
		if i == len(entry.prefix) {
			entry.prefix = extendPrefix(entry.prefix)
		}
		if node := entry.prefix[i]; accept(node) {
			entry.priority = c.evictedPriority + i
			return node
		}
	}
}

// findEntry returns the entry of hash. On a miss it evicts one, and the prefix is empty.
func (c *OrderCache) findEntry(hash uint64) *cacheEntry {
	lowest := &c.entries[0]
	for i := range c.entries {
		entry := &c.entries[i]
		if entry.hash == hash {
			return entry
		}
		if entry.priority < lowest.priority {
			lowest = entry
		}
	}
	c.evictedPriority, lowest.hash, lowest.prefix = lowest.priority, hash, lowest.prefix[:0]
	return lowest
}
