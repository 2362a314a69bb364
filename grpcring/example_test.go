package grpcring_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/resolver/ringhash"

	"github.com/hashring/hashring/grpcring"
)

// Each user's RPCs go to one of three servers.
func Example() {
	// In production DNS lists the backends, and the target is "dns:///cache:50051".
	var endpoints []resolver.Endpoint
	for _, name := range []string{"cache-a", "cache-b", "cache-c"} {
		address, stop := startServer(name)
		defer stop()
		endpoint := resolver.Endpoint{Addresses: []resolver.Address{{Addr: address}}}
		endpoints = append(endpoints, ringhash.SetHashKey(endpoint, name)) // the ID is name, not address
	}
	backends := manual.NewBuilderWithScheme("example")
	backends.InitialState(resolver.State{Endpoints: endpoints})

	conn, err := grpc.NewClient("example:///cache",
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"hashring": {"header": "x-user"}}]}`),
		grpc.WithResolvers(backends),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = conn.Close() }()

	ctx := context.Background()
	for _, user := range []string{"ada", "bob", "eve"} {
		byHeader := metadata.AppendToOutgoingContext(ctx, "x-user", user)
		byContext := grpcring.WithKey(ctx, user)
		fmt.Println(user, getServerName(byHeader, conn), getServerName(byContext, conn))
	}
	// Output:
	// ada cache-c cache-c
	// bob cache-a cache-a
	// eve cache-b cache-b
}

// getServerName makes an RPC, and returns the name of the server that handled it.
func getServerName(ctx context.Context, conn *grpc.ClientConn) string {
	var header metadata.MD
	_, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Header(&header))
	if err != nil {
		log.Panic(err)
	}
	return header.Get("name")[0]
}

type namedServer struct {
	healthpb.UnimplementedHealthServer
	name string
}

func (s namedServer) Check(ctx context.Context, _ *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	return &healthpb.HealthCheckResponse{}, grpc.SetHeader(ctx, metadata.Pairs("name", s.name))
}

func startServer(name string) (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, namedServer{name: name})
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), server.Stop
}
