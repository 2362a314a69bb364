// Package cluster runs gRPC servers on loopback, and clients of them, for tests
// and benchmarks.
//
// A server's resolver address is its name, which the clients' dialer maps to its
// current port. Placement is therefore the same in every run, and a server can
// restart on any port.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"
)

// Cluster holds servers by name.
type Cluster map[string]*Server

// MakeNames returns the names of the first count servers.
func MakeNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("backend-%d:443", i)
	}
	return names
}

// Start starts count servers.
func Start(count int, opts ...grpc.ServerOption) (Cluster, error) {
	c := Cluster{}
	for _, name := range MakeNames(count) {
		c[name] = &Server{name: name, opts: opts, health: healthpb.HealthCheckResponse_SERVING, changed: make(chan struct{})}
		if err := c[name].Start(); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close kills every server.
func (c Cluster) Close() {
	for _, s := range c {
		s.Kill()
	}
}

// Server responds to RPCs with its name. Its settings and counters persist across restarts.
type Server struct {
	DialCount        atomic.Int64 // connection attempts started
	OpenConnCount    atomic.Int64 // connections that clients have not closed
	HealthWatchCount atomic.Int64 // health Watch streams started
	UnaryCallCount   atomic.Int64 // unary RPC attempts received

	name string
	opts []grpc.ServerOption

	mu           sync.Mutex
	changed      chan struct{} // closed and replaced by updateState
	grpcServer   *grpc.Server  // nil while stopped
	address      string
	dialsBlocked bool
	health       healthpb.HealthCheckResponse_ServingStatus
}

// Start starts a stopped server on a new port.
func (s *Server) Start() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := grpc.NewServer(s.opts...)
	testpb.RegisterTestServiceServer(server, testService{server: s})
	healthpb.RegisterHealthServer(server, testService{server: s})
	go func() { _ = server.Serve(listener) }()
	s.updateState(func() { s.grpcServer, s.address = server, listener.Addr().String() })
	return nil
}

// Kill closes the server's connections. Dials fail until the next Start.
func (s *Server) Kill() {
	var server *grpc.Server
	s.updateState(func() { server, s.grpcServer = s.grpcServer, nil })
	if server != nil {
		server.Stop()
	}
}

// BlockDials makes connection attempts block, as they do on an unresponsive host.
func (s *Server) BlockDials() { s.updateState(func() { s.dialsBlocked = true }) }

// UnblockDials lets blocked and later connection attempts proceed.
func (s *Server) UnblockDials() { s.updateState(func() { s.dialsBlocked = false }) }

// SetHealth sets the status that health checks receive. UNKNOWN sends no response.
func (s *Server) SetHealth(health healthpb.HealthCheckResponse_ServingStatus) {
	s.updateState(func() { s.health = health })
}

// updateState calls update with s.mu held, and wakes the callers of waitUntil.
func (s *Server) updateState(update func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	update()
	close(s.changed)
	s.changed = make(chan struct{})
}

// waitUntil blocks until condition, called with s.mu held, returns true, or ctx ends.
func (s *Server) waitUntil(ctx context.Context, condition func() bool) error {
	for {
		s.mu.Lock()
		satisfied, changed := condition(), s.changed
		s.mu.Unlock()
		if satisfied {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Server) dial(ctx context.Context) (net.Conn, error) {
	s.DialCount.Add(1)
	if err := s.waitUntil(ctx, func() bool { return !s.dialsBlocked }); err != nil {
		return nil, err
	}
	s.mu.Lock() // prevents Kill from releasing the port during the dial
	defer s.mu.Unlock()
	if s.grpcServer == nil {
		return nil, fmt.Errorf("%s is stopped", s.name)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, err
	}
	s.OpenConnCount.Add(1)
	return countedConn{conn, sync.OnceFunc(func() { s.OpenConnCount.Add(-1) })}, nil
}

type countedConn struct {
	net.Conn
	onClose func()
}

func (c countedConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}

// testService implements the health service itself. Importing grpc-go's health
// package would enable client-side health checks, and hide a missing import in grpcring.
type testService struct {
	testpb.UnimplementedTestServiceServer
	healthpb.UnimplementedHealthServer
	server *Server
}

func (s testService) Watch(_ *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	s.server.HealthWatchCount.Add(1)
	var lastSent, health healthpb.HealthCheckResponse_ServingStatus
	for {
		if err := s.server.waitUntil(stream.Context(), func() bool {
			health = s.server.health
			return health != lastSent && health != healthpb.HealthCheckResponse_UNKNOWN
		}); err != nil {
			return err
		}
		if err := stream.Send(&healthpb.HealthCheckResponse{Status: health}); err != nil {
			return err
		}
		lastSent = health
	}
}

// UnaryCall returns the server's name, or the status code in request.ResponseStatus.
func (s testService) UnaryCall(_ context.Context, request *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	s.server.UnaryCallCount.Add(1)
	code := codes.Code(request.GetResponseStatus().GetCode())
	return &testpb.SimpleResponse{Hostname: s.server.name}, status.Error(code, "requested status")
}

// FullDuplexCall sends the server's name, and returns when the client closes its side.
func (s testService) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	err := stream.Send(&testpb.StreamingOutputCallResponse{Payload: &testpb.Payload{Body: []byte(s.server.name)}})
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
