package gossip

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
)

// memberEnv, if set, makes the test binary run one member. Its value is the name,
// the zone and the seed addresses, separated by spaces.
const memberEnv = "GOSSIP_TEST_MEMBER"

func TestMain(m *testing.M) {
	if args := strings.Fields(os.Getenv(memberEnv)); len(args) == 0 {
		m.Run()
	} else if err := runMember(args[0], args[1], args[2:]); err != nil {
		log.Fatal(err)
	}
}

func newLoopbackConfig(name string) *memberlist.Config {
	config := memberlist.DefaultLocalConfig()
	config.Name, config.LogOutput = name, io.Discard
	config.BindAddr, config.AdvertiseAddr, config.BindPort = "127.0.0.1", "127.0.0.1", 0
	config.ProbeInterval, config.PushPullInterval = 300*time.Millisecond, time.Second
	return config
}

// runMember prints its address, then its fingerprint for each line on stdin. It
// leaves the cluster at the end of stdin.
func runMember(name, zone string, seeds []string) error {
	var ring hashring.Ring
	list, err := Start(newLoopbackConfig(name), zone, &ring)
	if err != nil {
		return err
	}
	if _, err := list.Join(seeds); err != nil {
		return err
	}
	fmt.Println(list.LocalNode().Address())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(ring.Fingerprint())
	}
	return list.Leave(10 * time.Second)
}

type process struct {
	*exec.Cmd
	node   hashring.Node
	addr   string
	stdin  io.WriteCloser
	stdout io.Reader
}

func startProcess(t *testing.T, name, zone, seed string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command(os.Args[0]), node: hashring.Node{ID: name, Zone: zone}}
	p.Env, p.Stderr = append(os.Environ(), fmt.Sprint(memberEnv, "=", name, " ", zone, " ", seed)), os.Stderr
	var err error
	p.stdin, err = p.StdinPipe()
	require.NoError(t, err)
	p.stdout, err = p.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, p.Start())
	t.Cleanup(func() {
		_ = p.Process.Kill() // fails if it has already exited
		_ = p.Wait()
	})
	_, err = fmt.Fscanln(p.stdout, &p.addr)
	require.NoError(t, err)
	return p
}

// waitForConvergence waits until the ring of each of processes has exactly their nodes.
func waitForConvergence(t *testing.T, processes []*process) {
	t.Helper()
	var expected hashring.Ring
	for _, p := range processes {
		require.NoError(t, expected.Add(p.node))
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, p := range processes {
			var actual uint64
			_, err := fmt.Fprintln(p.stdin)
			require.NoError(t, err)
			_, err = fmt.Fscanln(p.stdout, &actual)
			require.NoError(t, err)
			assert.Equal(t, expected.Fingerprint(), actual, p.node.ID)
		}
	}, time.Minute, 20*time.Millisecond)
}

func TestProcessesConverge(t *testing.T) {
	// The seed outlives the other members, so that they never rejoin a released port.
	processes := []*process{startProcess(t, "member-0", "zone-0", "")}
	seed := processes[0].addr
	for i := 1; i < 5; i++ {
		processes = append(processes, startProcess(t, fmt.Sprint("member-", i), fmt.Sprint("zone-", i%3), seed))
	}
	waitForConvergence(t, processes)

	require.NoError(t, processes[4].stdin.Close())
	require.NoError(t, processes[4].Wait(), "graceful leave")
	waitForConvergence(t, processes[:4])

	require.NoError(t, processes[3].Process.Kill())
	waitForConvergence(t, processes[:3])

	waitForConvergence(t, append(processes[:3], startProcess(t, "late", "zone-0", seed)))
}

func formatIDs(p hashring.Picker) string { return fmt.Sprint(p.Nodes()) }

func startMember(t *testing.T, name string, p hashring.Picker) *Member {
	t.Helper()
	m, err := Start(newLoopbackConfig(name), "zone", p)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Shutdown()) })
	return m
}

func TestRestartKeepsOnlyLiveMembers(t *testing.T) {
	var ring hashring.Ring
	first, other := startMember(t, "first", &ring), startMember(t, "other", new(hashring.Ring))
	assert.Equal(t, "[first]", formatIDs(&ring))
	_, err := first.Join([]string{other.LocalNode().Address()})
	require.NoError(t, err)
	assert.Equal(t, "[first other]", formatIDs(&ring))

	require.NoError(t, first.Shutdown())
	startMember(t, "second", &ring)
	require.NoError(t, first.events.updatePicker(), "simulates a timer that fires after Shutdown")
	assert.Equal(t, "[second]", formatIDs(&ring))
}

func TestStartRejectsInvalidArguments(t *testing.T) {
	_, err := Start(newLoopbackConfig("a"), "", new(hashring.Ring))
	require.ErrorContains(t, err, "zone")

	_, err = Start(nil, "zone", new(hashring.Ring))
	require.ErrorIs(t, err, hashring.ErrInvalid)
	_, err = Start(newLoopbackConfig("a"), "zone", nil)
	require.ErrorIs(t, err, hashring.ErrInvalid)

	cassandraRing, err := hashring.NewRing(nil, hashring.WithLayout(hashring.Cassandra))
	require.NoError(t, err)
	_, err = Start(newLoopbackConfig("a"), "zone", cassandraRing)
	require.ErrorIs(t, err, hashring.ErrInvalid)
}

// The tests below call the delegate directly. synctest provides a fake clock, and
// fails a test that leaks a goroutine.

func makeMemberNode(name, zone string) *memberlist.Node {
	return &memberlist.Node{Name: name, Meta: []byte(zone), Addr: net.IPv4(127, 0, 0, 1)}
}

func waitForDebounce() {
	time.Sleep(debounceInterval)
	synctest.Wait()
}

// A blockingPicker counts the calls to Set, and blocks each until unblock is closed.
type blockingPicker struct {
	hashring.Rendezvous
	setCount atomic.Int32
	unblock  chan struct{}
}

func (p *blockingPicker) Set(nodes []hashring.Node) error {
	p.setCount.Add(1)
	<-p.unblock
	return p.Rendezvous.Set(nodes)
}

func TestEventsAreBatchedAndNeverBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &blockingPicker{unblock: make(chan struct{})}
		d := newEventDelegate(p)
		d.NotifyJoin(makeMemberNode("first", "zone"))
		waitForDebounce()
		for i := range 3000 {
			d.NotifyJoin(makeMemberNode(fmt.Sprint(i), "zone"))
		}
		d.NotifyLeave(makeMemberNode("first", "zone"))
		close(p.unblock)
		waitForDebounce()
		assert.Equal(t, 3000, p.Len())
		assert.EqualValues(t, 2, p.setCount.Load())
	})
}

func TestChangesKeepWeightsAndSuspensions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ring hashring.Ring
		d := newEventDelegate(&ring)
		d.NotifyJoin(makeMemberNode("a", "zone"))
		waitForDebounce()
		require.NoError(t, ring.SetWeight("a", 2))
		ring.Suspend("a")

		d.NotifyJoin(makeMemberNode("b", "zone"))
		waitForDebounce()
		require.Equal(t, "[a b]", formatIDs(&ring))
		assert.InDelta(t, 2, ring.Nodes()[0].Weight, 0)
		assert.Equal(t, []string{"a"}, ring.Suspended())
	})
}

func TestNodesAreSortedAndRequireNameAndZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, err := hashring.NewRing(nil, hashring.WithLayout(hashring.Ketama))
		require.NoError(t, err)
		d := newEventDelegate(ring)
		for _, name := range []string{"d", "b", "", "c", "e", "a"} {
			d.NotifyJoin(makeMemberNode(name, "zone"))
		}
		d.NotifyUpdate(makeMemberNode("c", ""))
		waitForDebounce()
		assert.Equal(t, "[a b d e]", formatIDs(ring))
	})
}

func TestMembersOfBalancedRingRegainTokensAndWeights(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring, err := hashring.Balance(new(hashring.Ring), []hashring.Node{
			{ID: "a", Zone: "zone", Weight: 1}, {ID: "b", Zone: "zone", Weight: 2}, {ID: "c", Zone: "zone", Weight: 3},
		}, 1)
		require.NoError(t, err)
		expected := ring.Fingerprint()
		d := newEventDelegate(ring)
		for _, name := range []string{"a", "new", "c", "b"} {
			d.NotifyJoin(makeMemberNode(name, "zone"))
			waitForDebounce()
		}
		require.Equal(t, "[a b c new]", formatIDs(ring))

		d.NotifyLeave(makeMemberNode("new", "zone"))
		d.NotifyLeave(makeMemberNode("c", "zone"))
		waitForDebounce()
		require.Equal(t, "[a b]", formatIDs(ring))
		d.NotifyJoin(makeMemberNode("c", "zone"))
		waitForDebounce()
		assert.Equal(t, expected, ring.Fingerprint())
		assert.NotContains(t, d.knownNodes, "new", "a former member without tokens must not be retained")
	})
}

func TestZoneSpellingsAreUnifiedInAnyJoinOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		members := []*memberlist.Node{
			makeMemberNode("a", "us-East"), makeMemberNode("b", "US-EAST\n"),
			makeMemberNode("c", "\xfe"), makeMemberNode("d", "\xff"),
		}
		for range 2 {
			var ring hashring.Ring
			d := newEventDelegate(&ring)
			for _, member := range members {
				d.NotifyJoin(member)
				waitForDebounce()
			}
			var zones []string
			for _, node := range ring.Nodes() {
				zones = append(zones, node.Zone)
			}
			assert.Equal(t, []string{"us-East", "us-East", "\xfe", "\xff"}, zones)
			slices.Reverse(members)
		}
	})
}
