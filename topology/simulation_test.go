package topology

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// The simulation runs a store on one goroutine, so a seed determines the history. Every request and every task is a
// message that can be delayed without limit, reordered, dropped or duplicated. Routers and planners use any State that
// was ever stored. After each step, every read quorum of every such State is checked against the acknowledged writes.

var seedCount = flag.Int("seeds", 100, "the `number` of histories that TestSimulationFindsNoStaleRead runs")

const (
	simulatedNodeCount = 8
	simulatedKeyCount  = 6
	stepsPerHistory    = 1000
)

// A mutation removes one rule of the protocol from the simulated store. The zero mutation removes none.
type mutation struct {
	editTasks        func(state *State, tasks []Task) []Task
	editRoute        func(route Route) Route
	skipsSourceFence bool // a copy reads its source outside RunInEpoch
	skipsDropFence   bool // a drop runs outside RunInEpoch
	forgetsEpoch     bool // a node restarts with NewFence(0)
	hidesDataLoss    bool // a wiped node does not store MarkLost
	forcesMarkLost   bool // ErrDataLoss is overridden
	skipsCompare     bool // the register accepts a successor of any State

	checksOnlyReads bool // records that are left behind are no violation
}

// A nodeMask is a set of simulated nodes, with one bit for each.
type nodeMask = uint8

type simulatedNode struct {
	id           string
	mask         nodeMask
	versions     [simulatedKeyCount]int // by key index; 0 is no record
	fence        *Fence                 // nil while the node is down
	isWiped      bool                   // it must store MarkLost before it starts
	wipeEpoch    uint64                 // the stored epoch when it last started empty
	retiredEpoch uint64                 // the epoch at which it last stopped taking writes
}

func (n *simulatedNode) isDown() bool { return n.fence == nil }

// A storedState is a State that the register accepted, with the route of each key.
type storedState struct {
	*State
	routes    [simulatedKeyCount]Route
	readMasks [simulatedKeyCount]nodeMask // the nodes of each Route.Read
}

// A simulatedPlanner works on one State until it reloads.
type simulatedPlanner struct {
	state  *State
	tasks  []Task
	isDone []bool // by task
}

type simulation struct {
	mutation
	random       *rand.Rand
	hasZones     bool
	keys         []string
	nodeList     []*simulatedNode
	nodes        map[string]*simulatedNode
	history      []storedState // the last is the register's value
	planners     [3]simulatedPlanner
	messages     []func() // in flight
	delayed      []func() // held back for many steps
	lastVersion  int
	acknowledged [simulatedKeyCount]int // the newest acknowledged version
	eventCounts  map[string]int
	violation    error
}

// runSimulation runs the history of seed, and returns its first violation. It adds to eventCounts.
func runSimulation(seed int, mutation mutation, eventCounts map[string]int) error {
	s := &simulation{
		mutation: mutation, random: rand.New(rand.NewPCG(uint64(seed), 21)), hasZones: seed%2 == 1, eventCounts: eventCounts,
		keys:  fixture.MakeNames(fmt.Sprint("key-", seed, "-"), simulatedKeyCount),
		nodes: map[string]*simulatedNode{},
	}
	for i, nodeID := range fixture.MakeNames("n", simulatedNodeCount) {
		s.nodes[nodeID] = &simulatedNode{id: nodeID, mask: 1 << i, fence: NewFence(1)}
		s.nodeList = append(s.nodeList, s.nodes[nodeID])
	}
	replicas := 1 + seed%5
	ring := fixture.Must(hashring.NewRing(nil, hashring.WithVNodes(2)))
	s.addRandomNodes(ring, replicas+s.random.IntN(3))
	s.appendState(fixture.Must(NewState(ring, replicas)))

	for step := range stepsPerHistory {
		s.runStep()
		if s.checkReadQuorums(); s.violation != nil {
			return fmt.Errorf("seed %d, step %d: %w", seed, step, s.violation)
		}
	}
	return nil
}

func (s *simulation) runStep() {
	switch n := s.random.IntN(1000); {
	case n < 350:
		for range 1 + len(s.messages)/2 {
			s.deliverMessage(&s.messages)
		}
	case n < 400:
		s.deliverMessage(&s.delayed)
	case n < 550:
		s.startWrite()
	case n < 570:
		s.startRead()
	case n < 860:
		s.runPlanner(&s.planners[0])
	case n < 890:
		s.runPlanner(&s.planners[1+s.random.IntN(2)]) // these are paused most of the time
	case n < 896:
		s.abortChange()
	case n < 906:
		s.markRunningNodeLost()
	case n < 912:
		s.chooseNode().fence = nil
	case n < 922:
		s.wipeNode(s.chooseNode())
	default:
		for _, node := range s.nodeList {
			s.startNode(node)
		}
	}
}

func (s *simulation) chooseNode() *simulatedNode {
	return fixture.ChooseOne(s.random, s.nodeList...)
}

func (s *simulation) getStoredState() storedState { return s.history[len(s.history)-1] }

// chooseRouterState returns the stored State, a recent one, or any.
func (s *simulation) chooseRouterState() storedState {
	maxAge := fixture.ChooseOne(s.random, 1, 1, 1, 3, len(s.history))
	return s.history[max(0, len(s.history)-1-s.random.IntN(maxAge))]
}

// The register.

func (s *simulation) appendState(state *State) {
	stored := storedState{State: state}
	for i, key := range s.keys {
		if stored.routes[i] = state.RouteKey(key); s.editRoute != nil {
			stored.routes[i] = s.editRoute(stored.routes[i])
		}
		for _, nodeID := range stored.routes[i].Read.NodeIDs {
			stored.readMasks[i] |= s.nodes[nodeID].mask
		}
	}
	for _, node := range s.nodes {
		if len(s.history) > 0 && takesWrites(s.getStoredState().State, node.id) && !takesWrites(state, node.id) {
			node.retiredEpoch = state.Epoch()
		}
	}
	s.history = append(s.history, stored)
	if state.Phase() == PhaseStable && !s.checksOnlyReads {
		s.checkNothingIsLeftBehind()
	}
}

func takesWrites(state *State, nodeID string) bool {
	return slices.ContainsFunc(state.listWritePlacements(), func(p placement) bool { return p.isLive(nodeID) })
}

// storeTransition applies transition to previous, and stores the result if previous is still the register's value.
func (s *simulation) storeTransition(event string, previous *State, transition func(*State) (*State, error)) error {
	next, err := transition(previous)
	switch {
	case errors.Is(err, ErrDataLoss):
		s.eventCounts[event+" refused"]++
	case err != nil:
	case previous != s.getStoredState().State && !s.skipsCompare:
		s.eventCounts["conflict"]++
	default:
		s.eventCounts[event+" in "+string(previous.Phase())]++
		s.appendState(next)
	}
	return err
}

// The network.

func (s *simulation) sendMessage(deliver func()) { s.messages = append(s.messages, deliver) }

func (s *simulation) deliverMessage(queue *[]func()) {
	if len(*queue) == 0 {
		return
	}
	i := s.random.IntN(len(*queue))
	deliver := (*queue)[i]
	*queue = slices.Delete(*queue, i, i+1)
	switch s.random.IntN(20) {
	case 0, 1, 2: // dropped
	case 3:
		s.delayed = append(s.delayed, deliver)
	case 4: // duplicated
		s.delayed = append(s.delayed, deliver)
		deliver()
	default:
		deliver()
	}
}

// runOnNode runs operation on a node, unless it is down or refuses epoch.
func (s *simulation) runOnNode(nodeID string, epoch uint64, skipsFence bool, operation func(*simulatedNode)) {
	node := s.nodes[nodeID]
	if node.isDown() {
		return
	}
	fence := node.fence
	if skipsFence {
		fence = NewFence(0)
	}
	err := fence.RunInEpoch(context.Background(), epoch, func(context.Context) error {
		operation(node)
		return nil
	})
	if err != nil {
		s.eventCounts["stale epoch"]++
	}
}

// The routers.

func isReached(quorum Quorum, hasSucceeded map[string]bool) bool {
	count := 0
	for _, nodeID := range quorum.NodeIDs {
		if hasSucceeded[nodeID] {
			count++
		}
	}
	return count >= quorum.Required
}

// startWrite acknowledges a write the moment that it is on its quorums, which is the earliest that a router could.
func (s *simulation) startWrite() {
	s.lastVersion++
	state, keyIndex, version := s.chooseRouterState(), s.random.IntN(simulatedKeyCount), s.lastVersion
	quorums, hasSucceeded := state.routes[keyIndex].Write, map[string]bool{}
	for _, nodeID := range listNodeIDs(quorums) {
		s.sendMessage(func() {
			s.runOnNode(nodeID, state.Epoch(), false, func(node *simulatedNode) {
				node.versions[keyIndex], hasSucceeded[nodeID] = max(node.versions[keyIndex], version), true
				if !slices.ContainsFunc(quorums, func(q Quorum) bool { return !isReached(q, hasSucceeded) }) {
					s.acknowledged[keyIndex] = max(s.acknowledged[keyIndex], version)
					s.eventCounts["write in "+string(state.Phase())]++
				}
			})
		})
	}
}

// startRead starts a read whose replicas answer at different times, which checkReadQuorums does not cover.
func (s *simulation) startRead() {
	state, keyIndex := s.chooseRouterState(), s.random.IntN(simulatedKeyCount)
	quorum, expected := state.routes[keyIndex].Read, s.acknowledged[keyIndex]
	hasSucceeded, actual := map[string]bool{}, 0
	for _, nodeID := range quorum.NodeIDs {
		s.sendMessage(func() {
			s.runOnNode(nodeID, state.Epoch(), false, func(node *simulatedNode) {
				hasSucceeded[nodeID], actual = true, max(actual, node.versions[keyIndex])
				if isReached(quorum, hasSucceeded) && actual < expected {
					s.violation = fmt.Errorf("a read at epoch %d returned version %d, expected %d", state.Epoch(), actual, expected)
				}
			})
		})
	}
}

// The planners.

func (s *simulation) runPlanner(p *simulatedPlanner) {
	switch {
	case p.state == nil:
	case p.state.Phase() == PhaseStable:
		if s.random.IntN(5) == 0 {
			_ = s.storeTransition("begin", p.state, s.beginRandomChange)
		}
	case !slices.Contains(p.isDone, false):
		if errors.Is(s.storeTransition("advance", p.state, (*State).AdvancePhase), ErrDataLoss) {
			_ = s.storeTransition("abort", p.state, (*State).AbortChange)
		}
	default:
		s.sendTasks(p)
		if s.random.IntN(2) == 0 {
			return // it does not notice a newer State yet
		}
	}
	if state := s.getStoredState().State; state != p.state {
		tasks := state.ListTasks()
		if s.editTasks != nil {
			tasks = s.editTasks(state, tasks)
		}
		*p = simulatedPlanner{state: state, tasks: tasks, isDone: make([]bool, len(tasks))}
	}
}

// sendTasks sends a few of the unfinished tasks, whether or not they are already in flight.
func (s *simulation) sendTasks(p *simulatedPlanner) {
	isDone, sentCount := p.isDone, 0
	for _, i := range s.random.Perm(len(p.tasks)) {
		if task := p.tasks[i]; !isDone[i] && sentCount < 5 {
			sentCount++
			s.sendMessage(func() { s.runTask(task, func() { isDone[i] = true }) })
		}
	}
}

func (s *simulation) runTask(task Task, markDone func()) {
	// updateKeys is the part of the task that runs on task.NodeID.
	updateKeys := func(skipsFence bool, update func(node *simulatedNode, keyIndex int)) {
		s.runOnNode(task.NodeID, task.Epoch, skipsFence, func(node *simulatedNode) {
			for keyIndex, key := range s.keys {
				if task.ContainsHash(s.history[0].HashKey(key)) {
					update(node, keyIndex)
				}
			}
			markDone()
		})
	}
	switch task.Kind {
	case TaskFence:
		s.runOnNode(task.NodeID, task.Epoch, false, func(*simulatedNode) { markDone() })
	case TaskDrop:
		updateKeys(s.skipsDropFence, func(node *simulatedNode, keyIndex int) { node.versions[keyIndex] = 0 })
	case TaskCopy:
		s.runOnNode(task.SourceID, task.Epoch, s.skipsSourceFence, func(source *simulatedNode) {
			versions := source.versions
			s.sendMessage(func() {
				updateKeys(false, func(node *simulatedNode, keyIndex int) {
					node.versions[keyIndex] = max(node.versions[keyIndex], versions[keyIndex])
				})
			})
		})
	}
}

// beginRandomChange mixes joins, leaves, new tokens and a new replica count. A lost node that stays is refilled.
func (s *simulation) beginRandomChange(state *State) (*State, error) {
	target, replicas := state.CloneRing(), state.ReplicaCount()
	for range s.random.IntN(3) {
		target.Remove(s.chooseNode().id)
	}
	s.addRandomNodes(target, target.Len()+s.random.IntN(2))
	if s.random.IntN(5) == 0 {
		replicas = 1 + s.random.IntN(5)
		s.eventCounts["new replica count"]++
	}
	s.addRandomNodes(target, replicas)
	if slices.ContainsFunc(target.Nodes(), func(n hashring.Node) bool { return slices.Contains(state.ListLostNodes(), n.ID) }) {
		s.eventCounts["refill"]++
	}
	return state.BeginChange(target, replicas)
}

// addRandomNodes adds nodes, or gives members new tokens and zones, until ring has nodeCount nodes or all.
func (s *simulation) addRandomNodes(ring *hashring.Ring, nodeCount int) {
	for ring.Len() < min(nodeCount, simulatedNodeCount) {
		node := fixture.MakeTokenNode(s.chooseNode().id, s.random.Uint64(), s.random.Uint64())
		if s.hasZones {
			node.Zone = fixture.ChooseOne(s.random, "a", "b", "c")
		}
		if err := ring.Add(node); err != nil {
			panic(err)
		}
	}
}

// The operator and the failures.

func (s *simulation) abortChange() {
	_ = s.storeTransition("abort", s.getStoredState().State, (*State).AbortChange)
}

// markRunningNodeLost marks a node that keeps serving the routers that still hold an older State.
func (s *simulation) markRunningNodeLost() {
	state, nodeID := s.getStoredState().State, s.chooseNode().id
	markLost := state.MarkLost
	// Forcing out a joining node puts no write at risk, provided that AdvancePhase then refuses.
	if s.forcesMarkLost || state.Phase() == PhaseCopying && !state.placements[0].hasMember(nodeID) {
		markLost = state.ForceMarkLost
	}
	_ = s.storeTransition("mark lost", state, func(*State) (*State, error) { return markLost(nodeID) })
}

// wipeNode erases the disk of node, unless that is more loss than the stored State tolerates.
func (s *simulation) wipeNode(node *simulatedNode) {
	if _, err := s.getStoredState().MarkLost(node.id); !errors.Is(err, ErrDataLoss) {
		node.versions, node.fence, node.isWiped = [simulatedKeyCount]int{}, nil, true
	}
}

func (s *simulation) startNode(node *simulatedNode) {
	if !node.isDown() {
		return
	}
	if node.isWiped && !s.hidesDataLoss {
		markLost := func(state *State) (*State, error) { return state.MarkLost(node.id) }
		if errors.Is(s.storeTransition("wipe", s.getStoredState().State, markLost), ErrDataLoss) {
			return
		}
		node.wipeEpoch = s.getStoredState().Epoch()
	}
	node.fence, node.isWiped = NewFence(s.getStoredState().Epoch()), false
	if s.forgetsEpoch {
		node.fence = NewFence(0)
	}
	s.eventCounts["restart"]++
}

// The invariants.

// checkReadQuorums checks that no State that was ever stored has a read quorum whose nodes all accept its epoch and
// lack the newest acknowledged version.
func (s *simulation) checkReadQuorums() {
	var staleMasks [simulatedKeyCount]nodeMask
	for _, node := range s.nodeList {
		for keyIndex, version := range node.versions {
			if version < s.acknowledged[keyIndex] {
				staleMasks[keyIndex] |= node.mask
			}
		}
	}
	acceptingMask, pendingNodes := nodeMask(0), slices.DeleteFunc(slices.Clone(s.nodeList), (*simulatedNode).isDown)
	slices.SortFunc(pendingNodes, func(a, b *simulatedNode) int { return cmp.Compare(a.fence.epoch, b.fence.epoch) })
	for _, state := range s.history {
		for ; len(pendingNodes) > 0 && pendingNodes[0].fence.epoch <= state.epoch; pendingNodes = pendingNodes[1:] {
			acceptingMask |= pendingNodes[0].mask
		}
		for keyIndex, readMask := range state.readMasks {
			mask := readMask & acceptingMask & staleMasks[keyIndex]
			if mask != 0 && bits.OnesCount8(mask) >= state.routes[keyIndex].Read.Required {
				s.violation = fmt.Errorf("at epoch %d, a read with epoch %d from %v can miss version %d of %s",
					s.getStoredState().epoch, state.epoch, state.routes[keyIndex].Read, s.acknowledged[keyIndex], s.keys[keyIndex])
			}
		}
	}
}

// checkNothingIsLeftBehind checks that in Stable a live member has records only of its own keys, provided that it
// started empty after it was last removed or lost.
func (s *simulation) checkNothingIsLeftBehind() {
	state := s.getStoredState()
	for _, node := range s.nodeList {
		if !takesWrites(state.State, node.id) || node.wipeEpoch < node.retiredEpoch {
			continue
		}
		for keyIndex, version := range node.versions {
			if version > 0 && !slices.Contains(state.routes[keyIndex].Read.NodeIDs, node.id) {
				s.violation = fmt.Errorf("at epoch %d, %s has %s but is not its replica", state.epoch, node.id, s.keys[keyIndex])
			}
		}
	}
}

func TestSimulationFindsNoStaleRead(t *testing.T) {
	t.Parallel()
	eventCounts := map[string]int{}
	for seed := range fixture.ScaleCount(*seedCount) {
		require.NoError(t, runSimulation(seed, mutation{}, eventCounts))
	}
	for _, event := range slices.Sorted(maps.Keys(eventCounts)) {
		t.Logf("%-24s %d", event, eventCounts[event])
	}
	expectedEvents := []string{
		"begin in stable", "advance in copying", "advance in switching", "advance in cleanup", "abort in copying",
		"abort in switching", "mark lost refused", "conflict", "stale epoch", "restart", "refill", "new replica count",
	}
	for _, phase := range allPhases {
		expectedEvents = append(expectedEvents, "write in "+string(phase), "wipe in "+string(phase), "mark lost in "+string(phase))
	}
	for _, event := range expectedEvents {
		assert.Positive(t, eventCounts[event], "the histories must include the event %q", event)
	}
}

// removeTasks returns an editTasks function that removes the tasks of kind from the States that isAffected accepts.
func removeTasks(kind TaskKind, isAffected func(from, to *placement) bool) func(*State, []Task) []Task {
	return func(state *State, tasks []Task) []Task {
		return slices.DeleteFunc(tasks, func(task Task) bool { return task.Kind == kind && isAffected(state.getDirection()) })
	}
}

// replaceSources returns an editTasks function that copies each gained range from one live old replica.
func replaceSources(isAffected func(from, to *placement) bool) func(*State, []Task) []Task {
	return func(state *State, tasks []Task) []Task {
		if state.Phase() != PhaseCopying || !isAffected(state.getDirection()) {
			return tasks
		}
		from, to := state.getDirection()
		tasks = nil
		for _, move := range fixture.Must(listMoves(from, to)) {
			sourceIDs := from.selectLive(fixture.GetIDs(move.Before))
			for _, nodeID := range fixture.SubtractIDs(to.selectLive(fixture.GetIDs(move.After)), sourceIDs) {
				tasks = append(tasks, Task{
					Kind: TaskCopy, Epoch: state.Epoch(), NodeID: nodeID, SourceID: sourceIDs[0], Ranges: []hashring.Range{move.Range},
				})
			}
		}
		return tasks
	}
}

func TestSimulationDetectsEachRemovedRule(t *testing.T) {
	t.Parallel()
	isAny := func(_, _ *placement) bool { return true }
	isPlain := func(from, to *placement) bool { return len(from.lostIDs) == 0 && from.replicas == to.replicas }
	hasLostSource := func(from, _ *placement) bool { return len(from.lostIDs) > 0 }
	changesCount := func(from, to *placement) bool { return from.replicas != to.replicas }
	isRefill := func(from, to *placement) bool {
		return from.replicas == to.replicas && from.ring.Fingerprint() == to.ring.Fingerprint()
	}
	for name, mutation := range map[string]mutation{
		"no fence tasks":                     {editTasks: removeTasks(TaskFence, isAny)},
		"no drop tasks":                      {editTasks: removeTasks(TaskDrop, isAny)},
		"no copy tasks for a refill":         {editTasks: removeTasks(TaskCopy, isRefill)},
		"any old replica as the source":      {editTasks: replaceSources(isPlain)},
		"one substitute for a lost source":   {editTasks: replaceSources(hasLostSource)},
		"one source for a new replica count": {editTasks: replaceSources(changesCount)},
		"writes only to the read ring": {editRoute: func(route Route) Route {
			route.Write = route.Write[:1]
			return route
		}},
		"a read needs half the live replicas": {editRoute: func(route Route) Route {
			route.Read.Required = len(route.Read.NodeIDs)/2 + len(route.Read.NodeIDs)%2
			return route
		}},
		"a copy does not fence its source":  {skipsSourceFence: true},
		"a drop ignores its epoch":          {skipsDropFence: true},
		"a restart forgets the epoch":       {forgetsEpoch: true},
		"a wiped node does not mark itself": {hidesDataLoss: true},
		"no check for data loss":            {forcesMarkLost: true},
		"no compare-and-swap":               {skipsCompare: true},
	} {
		t.Run(name, func(t *testing.T) {
			const maxSeedCount = 2000
			mutation.checksOnlyReads = name != "no drop tasks"
			var violation error
			for seed := 0; seed < maxSeedCount && violation == nil; seed++ {
				violation = runSimulation(seed, mutation, map[string]int{})
			}
			require.Error(t, violation)
			t.Log(violation)
		})
	}
}
