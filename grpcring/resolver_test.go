package grpcring

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/dns"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/hashring/hashring/grpcring/internal/cluster"
)

// fastPollingBuilder is for tests with a DNS server, which cannot use a fake clock.
type fastPollingBuilder struct{ builder }

func (fastPollingBuilder) Name() string { return "fast_polling" }

func init() {
	balancer.Register(fastPollingBuilder{builder{resolveInterval: 20 * time.Millisecond}})
	dns.SetMinResolutionInterval(0)
}

func TestResolverIsPolledEvery30SecondsUntilBalancerCloses(t *testing.T) {
	for name, closeBalancer := range map[string]func(*testing.T, *grpc.ClientConn, *manual.Resolver){
		"channel closed": func(t *testing.T, conn *grpc.ClientConn, _ *manual.Resolver) { require.NoError(t, conn.Close()) },
		"policy changed": func(_ *testing.T, _ *grpc.ClientConn, r *manual.Resolver) {
			r.UpdateState(resolver.State{
				Endpoints:     cluster.MakeEndpoints("backend"),
				ServiceConfig: r.CC().ParseServiceConfig(cluster.FormatServiceConfig("round_robin", "{}")),
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // also fails if the polling goroutine leaks
				listener, server := bufconn.Listen(1<<16), grpc.NewServer()
				go func() { _ = server.Serve(listener) }()
				defer server.Stop()

				var resolveCount atomic.Int64
				r := manual.NewBuilderWithScheme("manual")
				r.ResolveNowCallback = func(resolver.ResolveNowOptions) { resolveCount.Add(1) }
				r.InitialState(resolver.State{Endpoints: cluster.MakeEndpoints("backend")})
				conn, err := grpc.NewClient("manual:///",
					grpc.WithDefaultServiceConfig(formatServiceConfig(strictConfig)),
					grpc.WithResolvers(r),
					grpc.WithTransportCredentials(insecure.NewCredentials()),
					grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
						return listener.DialContext(ctx)
					}))
				require.NoError(t, err)
				defer func() { _ = conn.Close() }()
				conn.Connect()

				for elapsedSeconds := 1; elapsedSeconds <= 100; elapsedSeconds++ {
					synctest.Sleep(time.Second)
					require.EqualValues(t, elapsedSeconds/30, resolveCount.Load(), "after %d s", elapsedSeconds)
				}
				require.Equal(t, connectivity.Ready, conn.GetState())

				closeBalancer(t, conn, r)
				synctest.Wait()
				countAtClose := resolveCount.Load()
				synctest.Sleep(5 * time.Minute)
				assert.Equal(t, countAtClose, resolveCount.Load())
			})
		})
	}
}

// dnsServer answers A queries for any name, on loopback.
type dnsServer struct {
	conn          net.PacketConn
	addresses     atomic.Pointer[[]string] // ip:port; an empty list gives NXDOMAIN
	nxdomainCount atomic.Int64             // A queries answered with NXDOMAIN
}

func startDNSServer(t *testing.T, addresses ...string) *dnsServer {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &dnsServer{conn: conn}
	s.setAddresses(addresses...)
	go func() {
		for buffer := make([]byte, 1500); ; {
			size, client, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			if response, err := s.buildResponse(buffer[:size]); err == nil {
				_, _ = conn.WriteTo(response, client)
			}
		}
	}()
	return s
}

func (s *dnsServer) setAddresses(addresses ...string) { s.addresses.Store(&addresses) }

func (s *dnsServer) buildResponse(query []byte) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	message.Response, message.Authoritative = true, true
	if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
		for _, address := range *s.addresses.Load() {
			message.Answers = append(message.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddrPort(address).Addr().As4()},
			})
		}
		if len(message.Answers) == 0 {
			message.RCode = dnsmessage.RCodeNameError
			s.nxdomainCount.Add(1)
		}
	}
	return message.Pack()
}

func TestDNSClientSeesScaleUpAndIgnoresNXDOMAIN(t *testing.T) {
	servers, names := startCluster(t, 4)
	var addresses []string
	serverByAddress := map[string]string{}
	for i, name := range names {
		address := fmt.Sprintf("127.0.0.%d:443", i+1) // never dialed: the dialer maps it to the server's port
		addresses, servers[address], serverByAddress[address] = append(addresses, address), servers[name], name
	}
	computeExpected := func(addresses []string) []string {
		return mapIDsToServers(computePlacement(t, strictConfig, addresses), serverByAddress)
	}
	nameServer := startDNSServer(t, addresses[:3]...)
	target := fmt.Sprintf("dns://%s/backends.test.:443", nameServer.conn.LocalAddr())
	conn, err := servers.NewChannel(target, cluster.FormatServiceConfig("fast_polling", strictConfig))
	require.NoError(t, err)
	c := newTestClient(t, &cluster.Client{ClientConn: conn})
	assert.Equal(t, computeExpected(addresses[:3]), c.observePlacement())

	nameServer.setAddresses(addresses...)
	c.waitUntilReady(names[3])
	assert.Equal(t, computeExpected(addresses), c.observePlacement(), "after the scale-up")

	nameServer.setAddresses()
	waitUntil(t, "the resolver retries after NXDOMAIN", func() bool { return nameServer.nxdomainCount.Load() >= 2 })
	assert.Equal(t, computeExpected(addresses), c.observePlacement(), "after NXDOMAIN")

	nameServer.setAddresses(addresses[1:]...)
	c.waitForPlacement(computeExpected(addresses[1:]))
	for _, name := range names {
		assert.EqualValues(t, 1, servers[name].DialCount.Load(), "polling must not reconnect %s", name)
	}
}

func TestEmptyListIsIgnoredOnlyUnderDNSWhileABackendIsReady(t *testing.T) {
	for target, isIgnored := range map[string]bool{
		"dns:///backends.test":    true,
		"DNS:///backends.test":    true,
		"consul:///backends.test": false,
	} {
		t.Run(target, func(t *testing.T) {
			runInEveryMode(t, func(t *testing.T, config string) {
				servers, names := startCluster(t, 2)
				r := manual.NewBuilderWithScheme(map[bool]string{true: "dns", false: "consul"}[isIgnored])
				r.InitialState(resolver.State{Endpoints: cluster.MakeEndpoints(names...)})
				conn, err := servers.NewChannel(target, formatServiceConfig(config), grpc.WithResolvers(r))
				require.NoError(t, err)
				c := newTestClient(t, &cluster.Client{ClientConn: conn, Resolver: r})
				c.waitUntilReady(names...)

				if isIgnored {
					for _, endpoints := range [][]resolver.Endpoint{nil, {{}}, cluster.MakeEndpoints("")} {
						require.ErrorIs(t, r.CC().UpdateState(resolver.State{Endpoints: endpoints}), balancer.ErrBadResolverState)
						assert.Equal(t, computePlacement(t, config, names), c.observePlacement())
					}
					servers.Close()
					c.waitForState(connectivity.TransientFailure)
				}
				require.ErrorIs(t, r.CC().UpdateState(resolver.State{}), balancer.ErrBadResolverState)
				_, err = c.CallUnary(c.withHeaderKey("a"))
				assert.Equal(t, codes.Unavailable, status.Code(err))
				require.ErrorContains(t, err, errNoBackends.Error())
			})
		})
	}
}

func TestResolverErrorKeepsTheBackends(t *testing.T) {
	_, names, c := startReadyCluster(t, 3, formatServiceConfig(strictConfig))
	oldPicker := c.loadRingPicker()
	c.Resolver.CC().ReportError(errors.New("no such host"))
	waitUntil(t, "the balancer receives the error", func() bool { return c.loadRingPicker() != oldPicker })
	assert.Equal(t, computePlacement(t, strictConfig, names), c.observePlacement())
}
