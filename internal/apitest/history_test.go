package apitest_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

// A scenarioOperation applies one random update to both p and the scenario's model.
type scenarioOperation func(s *scenario, t *testing.T, p Picker)

var scenarioOperations = []scenarioOperation{
	(*scenario).applySet, (*scenario).applyReorder, (*scenario).applyAdd, (*scenario).applyAdd,
	(*scenario).applyRemove, (*scenario).applySetWeight,
	(*scenario).applySuspend, (*scenario).applySuspend, (*scenario).applyResume,
}

func (s *scenario) applySet(t *testing.T, p Picker) {
	s.setNodes(t, p, s.generateNodes(s.IntN(2*s.idCount), s.weights != noWeights))
}

func (s *scenario) applyReorder(t *testing.T, p Picker) {
	nodes := p.Nodes()
	if s.IntN(3) > 0 {
		s.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	}
	s.setNodes(t, p, nodes)
}

func (s *scenario) setNodes(t *testing.T, p Picker, nodes []Node) {
	nodes = s.restoreTokens(t, nodes, p.Set)
	require.NoError(t, p.Set(s.appendDuplicate(nodes)))
	s.model = s.model.WithNodes(nodes)
	s.model.Weighted = len(nodes) > 0 && nodes[0].Weight != 0
}

// restoreTokens returns a copy of nodes in which each member without Tokens has its
// current ones. If there is such a member, it requires that call refuses nodes.
func (s *scenario) restoreTokens(t *testing.T, nodes []Node, call func([]Node) error) []Node {
	restored := slices.Clone(nodes)
	for i, n := range nodes {
		if index := s.model.FindIndex(n.ID); index >= 0 && len(n.Tokens) == 0 {
			restored[i].Tokens = s.model.Nodes[index].Tokens
		}
	}
	if !assert.ObjectsAreEqual(nodes, restored) {
		require.ErrorContains(t, call(nodes), "carry the tokens over")
	}
	return restored
}

// appendDuplicate returns nodes, at random with one of them repeated if the layout allows
// duplicates.
func (s *scenario) appendDuplicate(nodes []Node) []Node {
	if s.model.Layout != "" || len(nodes) == 0 || s.IntN(2) == 0 {
		return nodes
	}
	return append(slices.Clone(nodes), fixture.ChooseOne(s.Rand, nodes...))
}

func (s *scenario) applyAdd(t *testing.T, p Picker) {
	withWeights := (s.weights != noWeights) != (s.IntN(4) == 0)
	added := s.restoreTokens(t, s.generateNodes(s.IntN(4), withWeights), func(nodes []Node) error { return p.Add(nodes...) })
	nodes := slices.Clone(s.model.Nodes)
	for _, n := range added {
		if i := s.model.FindIndex(n.ID); i >= 0 {
			nodes[i] = n
		} else {
			nodes = append(nodes, n)
		}
	}
	err, replacesAll := p.Add(s.appendDuplicate(added)...), len(nodes) == len(added)
	if len(added) > 0 && !withWeights && s.model.Weighted && !replacesAll {
		require.ErrorContains(t, err, "has no weight")
		return
	}
	require.NoError(t, err)
	if s.model = s.model.WithNodes(nodes); replacesAll {
		s.model.Weighted = withWeights
	}
}

func (s *scenario) applyRemove(_ *testing.T, p Picker) {
	removedIDs := s.generateRandomIDs()
	p.Remove(removedIDs...)
	s.model = s.model.WithNodes(slices.DeleteFunc(slices.Clone(s.model.Nodes), func(n Node) bool {
		return slices.Contains(removedIDs, n.ID)
	}))
}

func (s *scenario) applySetWeight(t *testing.T, p Picker) {
	id, weight := s.generateID(), s.generateWeight()
	i, err := s.model.FindIndex(id), p.SetWeight(id, weight)
	if i < 0 {
		require.ErrorIs(t, err, hashring.ErrInvalid)
		return
	}
	require.NoError(t, err)
	nodes := slices.Clone(s.model.Nodes)
	nodes[i].Weight = weight
	s.model = s.model.WithNodes(nodes)
}

func (s *scenario) applySuspend(_ *testing.T, p Picker) {
	ids, next := s.generateBulkIDs(), *s.model
	p.Suspend(ids...)
	next.Suspended = slices.Compact(slices.Sorted(slices.Values(append(ids, next.Suspended...))))
	s.model = next.WithNodes(next.Nodes)
}

func (s *scenario) applyResume(_ *testing.T, p Picker) {
	ids, next := s.generateBulkIDs(), *s.model
	p.Resume(ids...)
	next.Suspended = fixture.SubtractIDs(next.Suspended, ids)
	s.model = &next
}

func (s *scenario) checkMembership(t *testing.T, p Picker) {
	m, id := s.model, s.generateID()
	if m.KeepsInputOrder() {
		require.Equal(t, m.GetReportedNodes(), p.Nodes())
	} else {
		require.Equal(t, append([]Node{}, m.GetSortedNodes()...), p.Nodes())
	}
	require.Equal(t, len(m.Nodes), p.Len())
	require.Equal(t, append([]string{}, m.Suspended...), append([]string{}, p.Suspended()...))
	require.Equal(t, m.NewPicker().Fingerprint(), p.Fingerprint(), "the fingerprint must not depend on the update history")
	n, found := p.Node(id)
	if require.Equal(t, m.FindIndex(id) >= 0, found); found {
		require.Equal(t, m.GetReportedNodes()[m.FindIndex(id)], *n)
	}
}

func (s *scenario) checkLookups(t *testing.T, p Picker) {
	m, orders := s.model, map[string][]string{}
	var keys []string
	for range 12 {
		key := s.generateKey()
		expected := m.ComputeOrder(key)
		keys, orders[key] = append(keys, key), expected
		require.Equal(t, expected, fixture.CollectIDs(p.Walk(key)), "%v, key %q", m, key)
		if len(expected) == 0 {
			require.ErrorIs(t, fixture.GetError(p.Pick(key)), hashring.ErrNoNodes)
			continue
		}
		require.Equal(t, &m.GetReportedNodes()[m.FindIndex(expected[0])], fixture.Must(p.Pick(key)))
		require.Equal(t, expected[0], fixture.Must(p.PickBytes([]byte(key))).ID)
		for _, n := range []int{2, 3, 4, 5, 1 + s.IntN(len(expected))} {
			n = min(n, len(expected))
			require.Equal(t, expected[:n], fixture.GetReplicaIDs(p, key, n), "%v, key %q", m, key)
		}
	}

	n := 1 + s.IntN(5)
	batches, err := p.Group(keys, n)
	require.Equal(t, fixture.GetError(p.Replicas("", n)), err)
	expected := reference.Group(keys, func(key string) []string { return orders[key][:min(n, len(orders[key]))] })
	require.Equal(t, expected, reference.ConvertBatches(batches))
}

// A loadModel tracks the expected load of each node of a Bounded.
type loadModel struct {
	bounded *hashring.Bounded
	factor  float64
	slack   int
	loads   map[string]int // by ID, whether or not it is a member
	leases  []hashring.Lease
	isHeld  []bool // by index in leases
}

// computeExpectedLoads returns the expected result of Loads: every active node, and every
// other node that has load.
func (l *loadModel) computeExpectedLoads(m *reference.Model) map[string]int {
	loads := maps.Clone(l.loads)
	maps.DeleteFunc(loads, func(_ string, load int) bool { return load == 0 })
	for _, n := range m.Nodes {
		if m.IsActive(n.ID) {
			loads[n.ID] = l.loads[n.ID]
		}
	}
	return loads
}

func (s *scenario) checkLeases(t *testing.T, l *loadModel) {
	hotKey := s.generateKey()
	for range 25 {
		if len(l.leases) > 0 && s.IntN(3) == 0 {
			i := s.IntN(len(l.leases)) // may already be released
			if l.leases[i].Release(); l.isHeld[i] {
				l.loads[l.leases[i].Node().ID]--
			}
			l.isHeld[i] = false
			continue
		}
		key, ineligibleIDs := fixture.ChooseOne(s.Rand, hotKey, hotKey, s.generateKey()), s.generateRandomIDs()
		expected := s.model.SelectBounded(key, l.loads, l.factor, l.slack, func(id string) bool {
			return !slices.Contains(ineligibleIDs, id)
		})
		var eligible func(*Node) bool
		if len(ineligibleIDs) > 0 {
			eligible = func(n *Node) bool { return !slices.Contains(ineligibleIDs, n.ID) }
		}
		lease, err := l.bounded.AcquireFunc(key, eligible)
		if expected == "" {
			require.ErrorIs(t, err, hashring.ErrNoNodes)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, expected, lease.Node().ID, "%v", s.model)
		l.loads[expected]++
		l.leases, l.isHeld = append(l.leases, lease), append(l.isHeld, true)
	}
	require.Equal(t, l.computeExpectedLoads(s.model), l.bounded.Loads())
}

func (s *scenario) checkAssign(t *testing.T, p Picker) {
	if len(s.model.Nodes) == 0 {
		return
	}
	items := make([]string, s.IntN(60))
	for i := range items {
		items[i] = s.generateKey()
	}
	factor := fixture.ChooseOne(s.Rand, 1, 1, 1.1, 2)
	require.Equal(t, s.model.AssignItems(items, factor), fixture.AssignIDs(p, items, factor), "%v", s.model)
}

// Substrings of the errors for 32-bit tokens and for two spellings of one zone.
const (
	tokenRefusalSubstring = "Tokens of 32 bits"
	zoneRefusalSubstring  = "differ only in letter case"
)

// checkRefusals adds nodes with suspect zones and tokens to a clone of p. Each update must
// be refused, and change nothing, if and only if the model refuses it.
func (s *scenario) checkRefusals(t *testing.T, p Picker) {
	p, m := fixture.ClonePicker(p), s.model
	zone, tokenStep := s.generateZone(), s.IntN(4)
	for step := range 4 {
		members := m.GetReportedNodes()
		node := Node{ID: fmt.Sprint("suspect-", step)}
		node.Tokens = s.generateTokens(node.ID)
		if zone != "" {
			node.Zone = fixture.ChooseOne(s.Rand, zone, " "+zone, zone+"\t", zone+"x", zone+"X", zone+"X ")
		}
		if len(members) > 0 && members[0].Weight != 0 {
			node.Weight = s.generateWeight()
		}
		if step == tokenStep && !m.Rendezvous && m.HasLayout("", hashring.Cassandra) {
			magnitude := fixture.ChooseOne[uint64](s.Rand, 1<<24-1, 1<<24, 1<<32-1, 1<<32)
			node.Tokens = []uint64{1000, fixture.ChooseOne(s.Rand, magnitude, -magnitude)}
		}

		nodes := slices.Concat(members, []Node{node})
		var err error
		if s.IntN(2) == 0 {
			err = p.Add(node)
		} else {
			err = p.Set(nodes)
		}
		switch {
		case m.RefusesTokens(nodes):
			require.ErrorIs(t, err, hashring.ErrInvalid)
			require.ErrorContains(t, err, tokenRefusalSubstring)
		case m.RefusesZones(nodes):
			require.ErrorIs(t, err, hashring.ErrInvalid)
			require.ErrorContains(t, err, zoneRefusalSubstring)
		default:
			require.NoError(t, err)
			m = m.WithNodes(nodes)
		}
		key := s.generateKey()
		require.Equal(t, m.ComputeOrder(key), fixture.CollectIDs(p.Walk(key)), "%v, key %q", m, key)
	}
}

// runHistory applies script to a picker and to its model, and compares them after each
// step. Each byte selects an operation and one of the expensive checks.
func runHistory(t *testing.T, seed uint64, script []byte) {
	s := newScenario(seed)
	p := s.model.NewPicker()
	l := &loadModel{factor: fixture.ChooseOne(s.Rand, 1, 1.25, 3), slack: s.IntN(3), loads: map[string]int{}}
	l.bounded = fixture.Must(hashring.NewBounded(p, l.factor, hashring.WithSlack(l.slack)))
	for _, step := range append([]byte{0}, script[:min(len(script), 24)]...) {
		before, modelBefore := fixture.ClonePicker(p), s.model
		scenarioOperations[int(step)%len(scenarioOperations)](s, t, p)
		s.checkMembership(t, p)
		s.checkLookups(t, p)

		key := s.generateKey()
		require.Equal(t, modelBefore.ComputeOrder(key), fixture.CollectIDs(before.Walk(key)), "an update must not affect a clone")
		checks := []func(){
			func() { s.checkLeases(t, l) },
			func() { s.checkAssign(t, p) },
			func() {
				if ring, ok := p.(*hashring.Ring); ok {
					s.checkDiff(t, before.(*hashring.Ring), ring, modelBefore.WithoutSuspensions())
				}
			},
		}
		checks[int(step)/len(scenarioOperations)%len(checks)]()
	}
	s.checkRefusals(t, p)
}

// checkDiff compares Diff, Ranges and Shares with the model on random keys.
func (s *scenario) checkDiff(t *testing.T, before, after *hashring.Ring, modelBefore *reference.Model) {
	n := 1 + s.IntN(5)
	moves := fixture.Must(hashring.Diff(before, after, n))
	requireCanonicalMoves(t, moves)
	var id string
	var ranges []hashring.Range
	if len(s.model.Nodes) > 0 {
		id = fixture.ChooseOne(s.Rand, s.model.Nodes...).ID
		ranges = fixture.Must(after.Ranges(id, n))
		require.InDelta(t, fixture.Must(after.Shares(n))[id], fixture.RequireCanonicalRanges(t, ranges), 1e-12)
	}
	for range 40 {
		key := s.generateKey()
		order, hash := s.model.WithoutSuspensions().ComputeOrder(key), after.Hash(key)
		requireMoveMatchesOrders(t, moves, hash, modelBefore.ComputeOrder(key), order, n)
		inRanges := slices.ContainsFunc(ranges, func(r hashring.Range) bool { return r.Contains(hash) })
		require.Equal(t, slices.Contains(order[:min(n, len(order))], id), inRanges)
	}
}

func TestPickersMatchModelOnRandomHistories(t *testing.T) {
	for seed := range uint64(fixture.ScaleCount(400)) {
		script := make([]byte, 10)
		_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(script)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			runHistory(t, seed, script)
		})
	}
}

func FuzzHistory(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(1000+seed, []byte{2, 6, 10, 17, 13, 4, 23, 8})
	}
	f.Fuzz(runHistory)
}

// FuzzNodes passes arbitrary field values to both constructors. Each must return
// ErrInvalid or a picker that matches the model.
func FuzzNodes(f *testing.F) {
	f.Add("a", "b", 1.0, 2.5, "x", "y", uint64(0), "key", 10)
	f.Add("a", "a#1", 0.0, 0.0, "", "", uint64(7), "a", 1)
	f.Add("a", "a", 2.0, 2.0, "x", "x", uint64(0), "key", 10)
	f.Add("a", "b", 0.0, 0.0, "east", "East ", uint64(0), "key", 10)
	f.Add("a", "b", 0.0, 0.0, "", "", uint64(1<<24), "key", 10)
	f.Add("", "b", math.NaN(), 1e300, "x", "", uint64(1), "", -1)
	f.Fuzz(func(t *testing.T, id1, id2 string, w1, w2 float64, z1, z2 string, token uint64, key string, vnodes int) {
		nodes := []Node{{ID: id1, Weight: w1, Zone: z1}, {ID: id2, Weight: w2, Zone: z2}}
		if token != 0 {
			nodes[0].Tokens = []uint64{token}
		}
		check := func(m reference.Model, p Picker, err error) {
			if err != nil {
				require.ErrorIs(t, err, hashring.ErrInvalid)
				if !m.RefusesTokens(nodes) {
					require.NotContains(t, err.Error(), tokenRefusalSubstring)
				}
				if !m.RefusesZones(nodes) {
					require.NotContains(t, err.Error(), zoneRefusalSubstring)
				}
				return
			}
			require.False(t, m.RefusesTokens(nodes), "32-bit tokens were accepted")
			require.False(t, m.RefusesZones(nodes), "two spellings of a zone were accepted")
			members := nodes
			if id1 == id2 {
				require.Equal(t, nodes[0], nodes[1], "nodes with one ID must be identical")
				members = nodes[:1]
			}
			require.Equal(t, m.WithNodes(members).ComputeOrder(key), fixture.CollectIDs(p.Walk(key)))
		}
		// Skip nearly equal weights: their costs can differ by less than the rounding error of math.Log.
		if w1 == w2 || math.Abs(w1/w2-1) > 1e-9 {
			p, err := hashring.NewRendezvous(nodes)
			check(reference.Model{Rendezvous: true}, p, err)
		}
		// Skip valid rings with many points, which the model is too slow for.
		points := (fixture.GetWeight(nodes[0]) + fixture.GetWeight(nodes[1])) * float64(vnodes)
		if points < 1e4 || points > 1<<26 && token == 0 {
			p, err := hashring.NewRing(nodes, hashring.WithVNodes(vnodes))
			check(reference.Model{VNodes: vnodes}, p, err)
		}
	})
}
