// Package load is the mechanism of Bounded: it counts the leases on each node ID,
// computes load caps, and caches the preference orders of hot keys.
package load

import "sync"

// ComputeCap returns the cap of a node before it is rounded up, so the node has
// capacity while its load is below the result. The last factor keeps a rounding error
// from turning 1.1 × 100 / 10 into 12.
func ComputeCap(factor float64, totalLoad int, weight, totalWeight float64) float64 {
	return float64(factor * float64(totalLoad) * weight / totalWeight * (1 - 1e-9))
}

// A Counter counts the leases on one ID. It exists while that node is active or has
// a lease.
type Counter struct {
	Leases   int
	id       string
	isActive bool
}

// A Table holds the counters of one Bounded. The caller holds its mutex for every
// method and field. The zero Table is empty, at version 0.
type Table struct {
	sync.Mutex
	Version  uint64     // of the snapshot that Counters belongs to
	Counters []*Counter // by active node
	Total    int        // the sum of Counters

	draining map[string]*Counter // the IDs that are not active and have leases
	freeList []*leaseSlot
}

// maxFreeSlots is how far the total load can vary without an allocation.
const maxFreeSlots = 1024

// A Lease is one unit of load. It may be copied.
type Lease struct {
	slot       *leaseSlot
	generation uint64
}

// A leaseSlot backs one Lease at a time. Each release increments its generation, which
// invalidates all copies of that Lease.
type leaseSlot struct {
	table      *Table
	generation uint64
	counter    *Counter
}

// Grant adds a lease to counter, which is one of t.Counters.
func (t *Table) Grant(counter *Counter) Lease {
	counter.Leases++
	t.Total++
	var slot *leaseSlot
	if last := len(t.freeList) - 1; last >= 0 {
		slot, t.freeList = t.freeList[last], t.freeList[:last]
	} else {
		slot = &leaseSlot{table: t}
	}
	slot.counter = counter
	return Lease{slot, slot.generation}
}

// Release locks the table and removes the lease. It does nothing to the zero Lease, or
// if l or a copy has been released.
func (l Lease) Release() {
	if l.slot == nil {
		return
	}
	t := l.slot.table
	t.Lock()
	if l.slot.generation == l.generation {
		t.freeSlot(l.slot)
	}
	t.Unlock()
}

func (t *Table) freeSlot(slot *leaseSlot) {
	counter := slot.counter
	slot.counter, slot.generation = nil, slot.generation+1
	if len(t.freeList) < maxFreeSlots {
		t.freeList = append(t.freeList, slot)
	}
	if counter.Leases--; counter.isActive {
		t.Total--
	} else if counter.Leases == 0 {
		if delete(t.draining, counter.id); len(t.draining) == 0 {
			t.draining = nil // a map never shrinks
		}
	}
}

// SetActiveNodes moves t to a snapshot version with nodeCount active nodes, whose IDs
// getID returns in ascending order. An ID keeps its leases.
func (t *Table) SetActiveNodes(version uint64, nodeCount int, getID func(node int) string) {
	old := t.Counters
	t.Version, t.Counters, t.Total = version, make([]*Counter, nodeCount), 0
	for node := range nodeCount {
		id := getID(node)
		for ; len(old) > 0 && old[0].id < id; old = old[1:] {
			t.deactivateCounter(old[0])
		}
		counter := t.draining[id]
		switch {
		case len(old) > 0 && old[0].id == id:
			counter, old = old[0], old[1:]
		case counter != nil:
			delete(t.draining, id)
		default:
			counter = &Counter{id: id}
		}
		t.Counters[node], counter.isActive = counter, true
		t.Total += counter.Leases
	}
	for _, counter := range old {
		t.deactivateCounter(counter)
	}
}

func (t *Table) deactivateCounter(counter *Counter) {
	if counter.isActive = false; counter.Leases == 0 {
		return
	}
	if t.draining == nil {
		t.draining = map[string]*Counter{}
	}
	t.draining[counter.id] = counter
}

// CopyLoads returns the lease count of each ID that is active or has a lease.
func (t *Table) CopyLoads() map[string]int {
	loads := make(map[string]int, len(t.Counters)+len(t.draining))
	for _, counter := range t.Counters {
		loads[counter.id] = counter.Leases
	}
	for id, counter := range t.draining {
		loads[id] = counter.Leases
	}
	return loads
}
