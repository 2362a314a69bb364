// Package gossip is a recipe in which every process of a service synchronizes its
// own picker with hashicorp/memberlist. Once gossip converges, the processes agree
// on every key, and their fingerprints are equal.
package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/memberlist"

	"github.com/hashring/hashring"
)

const (
	// debounceInterval is how long events are batched before the picker is updated.
	debounceInterval = 100 * time.Millisecond
	// defaultRejoinInterval applies if Config.PushPullInterval is not positive.
	defaultRejoinInterval = 30 * time.Second
	// rejoinsPerInterval bounds the mean number of members that rejoin in one interval.
	// One rejoin merges two partitions, and each transfers the whole member list.
	rejoinsPerInterval = 16
)

// Member is a memberlist member that updates a picker.
type Member struct {
	*memberlist.Memberlist
	events        *eventDelegate
	seeds         atomic.Pointer[[]string]
	stopRejoining context.CancelFunc
}

// Start creates a member, and keeps the nodes of p equal to the live members,
// including this one, until Shutdown. It overwrites config.Events and
// config.Delegate. Call Join next.
//
// A node's ID is its member's name, and its Value is its gossip address. A node that
// has Tokens in p gets them back, with its weight, whenever its member is alive.
func Start(config *memberlist.Config, zone string, p hashring.Picker) (*Member, error) {
	if config == nil || p == nil {
		return nil, fmt.Errorf("%w: config and p must not be nil", hashring.ErrInvalid)
	}
	if zone == "" || len(zone) > memberlist.MetaMaxSize {
		return nil, fmt.Errorf("%w: zone %q must have 1 to %d bytes", hashring.ErrInvalid, zone, memberlist.MetaMaxSize)
	}
	events := newEventDelegate(p)
	config.Events, config.Delegate = events, zoneDelegate(zone)
	list, err := memberlist.Create(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := &Member{Memberlist: list, events: events, stopRejoining: cancel}
	if err := events.updatePicker(); err != nil {
		return nil, errors.Join(err, m.Shutdown())
	}
	go m.rejoinSeeds(ctx, cmp.Or(max(config.PushPullInterval, 0), defaultRejoinInterval))
	return m, nil
}

// Join is Memberlist.Join, and updates the picker before it returns. Whatever its
// result, the member then rejoins seeds every Config.PushPullInterval, until Leave,
// Shutdown or a Join with other seeds.
func (m *Member) Join(seeds []string) (int, error) {
	if len(seeds) > 0 {
		m.seeds.Store(new(slices.Clone(seeds)))
	}
	joinedCount, err := m.Memberlist.Join(seeds)
	return joinedCount, errors.Join(err, m.events.updatePicker())
}

// rejoinSeeds joins the seeds every interval until ctx ends. memberlist stops
// contacting members that it considers dead, so a healed partition would not merge.
func (m *Member) rejoinSeeds(ctx context.Context, interval time.Duration) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		seeds := m.seeds.Load()
		if seeds == nil || ctx.Err() != nil || !shouldRejoin(m.NumMembers()) {
			continue
		}
		var joins sync.WaitGroup // concurrent, so that the timeouts of unreachable seeds do not add up
		for _, seed := range *seeds {
			joins.Go(func() { _, _ = m.Memberlist.Join([]string{seed}) }) // memberlist logs the error
		}
		joins.Wait()
	}
}

// shouldRejoin returns true with probability min(1, rejoinsPerInterval/memberCount).
func shouldRejoin(memberCount int) bool {
	return rand.IntN(max(memberCount, 1)) < rejoinsPerInterval
}

// Leave stops rejoining the seeds, and calls Memberlist.Leave.
func (m *Member) Leave(timeout time.Duration) error {
	m.stopRejoining()
	return m.Memberlist.Leave(timeout)
}

// Shutdown stops rejoining the seeds and updating the picker, and calls
// Memberlist.Shutdown. The picker can then be passed to Start again.
func (m *Member) Shutdown() error {
	m.stopRejoining()
	m.events.pickerMu.Lock()
	m.events.picker = nil
	m.events.pickerMu.Unlock()
	return m.Memberlist.Shutdown()
}

// An eventDelegate records membership events, and updates the picker later on
// another goroutine, because memberlist holds its node lock during each event.
type eventDelegate struct {
	pickerMu   sync.Mutex
	picker     hashring.Picker          // nil after Shutdown
	knownNodes map[string]hashring.Node // the picker's nodes, and former ones that had Tokens

	mu              sync.Mutex
	liveNodes       map[string]hashring.Node
	updateScheduled bool // a call to updatePicker is scheduled
}

func newEventDelegate(p hashring.Picker) *eventDelegate {
	return &eventDelegate{picker: p, knownNodes: map[string]hashring.Node{}, liveNodes: map[string]hashring.Node{}}
}

func (d *eventDelegate) NotifyJoin(n *memberlist.Node)   { d.recordEvent(n, true) }
func (d *eventDelegate) NotifyUpdate(n *memberlist.Node) { d.recordEvent(n, true) }
func (d *eventDelegate) NotifyLeave(n *memberlist.Node)  { d.recordEvent(n, false) }

func (d *eventDelegate) recordEvent(n *memberlist.Node, alive bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.liveNodes, n.Name)
	if alive && (n.Name == "" || len(n.Meta) == 0) { // Set would reject the whole membership
		log.Printf("gossip: member %q at %s has no name or no zone; it is excluded from the picker", n.Name, n.Address())
	} else if alive {
		d.liveNodes[n.Name] = hashring.Node{ID: n.Name, Zone: string(n.Meta), Value: n.Address()}
	}
	if !d.updateScheduled {
		d.updateScheduled = true
		time.AfterFunc(debounceInterval, func() {
			if err := d.updatePicker(); err != nil {
				log.Print("gossip: ", err)
			}
		})
	}
}

func (d *eventDelegate) updatePicker() error {
	d.pickerMu.Lock()
	defer d.pickerMu.Unlock()
	if d.picker == nil {
		return nil
	}
	d.mu.Lock()
	nodes := slices.Collect(maps.Values(d.liveNodes))
	d.updateScheduled = false
	d.mu.Unlock()

	maps.DeleteFunc(d.knownNodes, func(_ string, n hashring.Node) bool { return len(n.Tokens) == 0 })
	for _, n := range d.picker.Nodes() {
		d.knownNodes[n.ID] = n
	}
	for i := range nodes {
		known := d.knownNodes[nodes[i].ID]
		nodes[i].Weight, nodes[i].Tokens = cmp.Or(known.Weight, 1), known.Tokens
	}
	// Some layouts depend on the order, which must be the same in every process.
	slices.SortFunc(nodes, func(a, b hashring.Node) int { return strings.Compare(a.ID, b.ID) })
	unifyZoneSpellings(nodes)
	return d.picker.Set(nodes)
}

// unifyZoneSpellings gives zones that differ only in letter case or surrounding white
// space the spelling of their first node. Set rejects such a pair, so one misconfigured
// member would otherwise stop the updates of every process.
func unifyZoneSpellings(nodes []hashring.Node) {
	spellings := map[string]string{}
	for i := range nodes {
		normalized := strings.TrimSpace(nodes[i].Zone)
		if utf8.ValidString(normalized) {
			normalized = strings.ToLower(strings.ToUpper(normalized))
		}
		spellings[normalized] = cmp.Or(spellings[normalized], nodes[i].Zone)
		nodes[i].Zone = spellings[normalized]
	}
}

// A zoneDelegate advertises a zone as the member's metadata, and ignores all messages.
type zoneDelegate string

func (z zoneDelegate) NodeMeta(int) []byte           { return []byte(z) }
func (zoneDelegate) NotifyMsg([]byte)                {}
func (zoneDelegate) GetBroadcasts(int, int) [][]byte { return nil }
func (zoneDelegate) LocalState(bool) []byte          { return nil }
func (zoneDelegate) MergeRemoteState([]byte, bool)   {}
