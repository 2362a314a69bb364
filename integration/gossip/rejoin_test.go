package gossip

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
)

var errUnreachable = errors.New("unreachable")

// A filteringTransport drops packets and fails dials to the addresses in blocked.
type filteringTransport struct {
	memberlist.Transport
	blocked sync.Map
}

func (t *filteringTransport) WriteTo(packet []byte, address string) (time.Time, error) {
	if _, blocked := t.blocked.Load(address); blocked {
		return time.Now(), nil
	}
	return t.Transport.WriteTo(packet, address)
}

func (t *filteringTransport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	if _, blocked := t.blocked.Load(address); blocked {
		return nil, errUnreachable
	}
	return t.Transport.DialTimeout(address, timeout)
}

type testMember struct {
	*Member
	address   string
	ring      hashring.Ring
	transport filteringTransport
}

// startFilteredMember starts a member on loopback that detects failures quickly, and
// stops gossiping to a dead member at once.
func startFilteredMember(t *testing.T, name string) *testMember {
	t.Helper()
	transport, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{"127.0.0.1"},
		Logger:    log.New(io.Discard, "", 0),
	})
	require.NoError(t, err)
	m := &testMember{transport: filteringTransport{Transport: transport}}
	config := newLoopbackConfig(name)
	config.Transport, config.AdvertisePort = &m.transport, transport.GetAutoBindPort()
	config.ProbeInterval, config.ProbeTimeout, config.AwarenessMaxMultiplier = 100*time.Millisecond, 50*time.Millisecond, 1
	config.PushPullInterval, config.GossipToTheDeadTime = 300*time.Millisecond, 0
	m.Member, err = Start(config, "zone", &m.ring)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Shutdown()) })
	m.address = fmt.Sprint("127.0.0.1:", config.AdvertisePort)
	return m
}

func waitForMembers(t *testing.T, members []*testMember, expected string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for _, m := range members {
			assert.Equal(t, expected, formatIDs(&m.ring))
		}
	}, time.Minute, 20*time.Millisecond)
}

func TestPartitionsMergeAfterHealing(t *testing.T) {
	for name, test := range map[string]struct {
		splitIndex                  int // the seed, member 0, is on the left
		expectedLeft, expectedRight string
	}{
		"halves":          {2, "[0 1]", "[2 3]"},
		"seed isolated":   {1, "[0]", "[1 2 3]"},
		"member isolated": {3, "[0 1 2]", "[3]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			members := []*testMember{startFilteredMember(t, "0")}
			for i := 1; i < 4; i++ {
				members = append(members, startFilteredMember(t, fmt.Sprint(i)))
				_, err := members[i].Join([]string{members[0].address})
				require.NoError(t, err)
			}
			waitForMembers(t, members, "[0 1 2 3]")

			left, right := members[:test.splitIndex], members[test.splitIndex:]
			for _, a := range left {
				for _, b := range right {
					a.transport.blocked.Store(b.address, true)
					b.transport.blocked.Store(a.address, true)
				}
			}
			waitForMembers(t, left, test.expectedLeft)
			waitForMembers(t, right, test.expectedRight)

			for _, m := range members {
				m.transport.blocked.Clear()
			}
			waitForMembers(t, members, "[0 1 2 3]")
		})
	}
}

func TestRejoinRateDoesNotGrowWithCluster(t *testing.T) {
	const trialCount = 100_000
	for _, memberCount := range []int{0, 1, 16, 64, 1000} {
		rejoinCount := 0
		for range trialCount {
			if shouldRejoin(memberCount) {
				rejoinCount++
			}
		}
		probability := min(1, 16/float64(memberCount))
		stdDev := math.Sqrt(trialCount * probability * (1 - probability))
		assert.InDelta(t, trialCount*probability, rejoinCount, 7*stdDev, "%d members", memberCount)
	}
}

// An offlineTransport opens no socket. It counts dials, which all time out.
type offlineTransport struct {
	memberlist.Transport
	dialCounts map[string]*atomic.Int32 // by address
}

func (t offlineTransport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	t.dialCounts[address].Add(1)
	time.Sleep(timeout)
	return nil, errUnreachable
}

func TestLatestSeedsAreRetriedUntilMemberStops(t *testing.T) {
	const oldSeed, firstSeed, secondSeed = "127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"
	for name, test := range map[string]struct {
		pushPullInterval, expectedInterval time.Duration
		stop                               func(*Member) error
	}{
		"Shutdown":             {time.Minute, time.Minute, (*Member).Shutdown},
		"Leave":                {time.Minute, time.Minute, func(m *Member) error { return m.Leave(time.Second) }},
		"push-pull turned off": {0, 30 * time.Second, (*Member).Shutdown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dialCounts := map[string]*atomic.Int32{oldSeed: {}, firstSeed: {}, secondSeed: {}}
				config := newLoopbackConfig("a")
				config.Transport = offlineTransport{new(memberlist.MockNetwork).NewTransport("a"), dialCounts}
				config.PushPullInterval = test.pushPullInterval
				m, err := Start(config, "zone", new(hashring.Ring))
				require.NoError(t, err)
				defer func() { assert.NoError(t, m.Shutdown()) }()
				firstRejoin := time.Now().Add(test.expectedInterval)

				for _, seeds := range [][]string{{oldSeed}, {firstSeed, secondSeed}} {
					_, err = m.Join(seeds)
					require.ErrorContains(t, err, errUnreachable.Error())
					clear(seeds) // Join must have copied them
				}
				_, err = m.Join(nil)
				require.NoError(t, err)
				requireDialCounts := func(expected int32) {
					t.Helper()
					require.Equal(t, []int32{1, expected, expected},
						[]int32{dialCounts[oldSeed].Load(), dialCounts[firstSeed].Load(), dialCounts[secondSeed].Load()})
				}

				synctest.Sleep(time.Until(firstRejoin) - 1)
				requireDialCounts(1)
				synctest.Sleep(1)
				requireDialCounts(2) // both seeds at once, though the first dial has not returned
				synctest.Sleep(2 * test.expectedInterval)
				requireDialCounts(4)

				require.NoError(t, test.stop(m))
				synctest.Sleep(10 * test.expectedInterval)
				requireDialCounts(4)
			})
		})
	}
}
