package reassign

import "cmp"

// A priorityQueue is a binary min-heap. container/heap would allocate for each entry.
type priorityQueue[K cmp.Ordered] []queueEntry[K]

type queueEntry[K cmp.Ordered] struct {
	key   K
	value int32
}

func (q *priorityQueue[K]) pushEntry(key K, value int32) {
	*q = append(*q, queueEntry[K]{key, value})
	entries := *q
	for i := len(entries) - 1; i > 0 && key < entries[(i-1)/2].key; i = (i - 1) / 2 {
		entries[i], entries[(i-1)/2] = entries[(i-1)/2], entries[i]
	}
}

// popEntry removes and returns an entry with the lowest key. The queue must not be empty.
func (q *priorityQueue[K]) popEntry() (key K, value int32) {
	entries := *q
	first, last := entries[0], len(entries)-1
	entries[0], *q = entries[last], entries[:last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && entries[child+1].key < entries[child].key {
			child++
		}
		if entries[parent].key <= entries[child].key {
			break
		}
		entries[parent], entries[child] = entries[child], entries[parent]
	}
	return first.key, first.value
}
