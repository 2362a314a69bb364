package cluster

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/attributes"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// Client is a channel to a Cluster, with a resolver that the caller controls.
type Client struct {
	*grpc.ClientConn
	Resolver *manual.Resolver

	// FailedPickCount counts the picks that returned an error, which includes
	// those that block their RPC. It requires ObserveBalancer.
	FailedPickCount atomic.Int64
	picker          atomic.Pointer[balancer.Picker]
}

// FormatServiceConfig returns a service config that selects the balancer name with config.
func FormatServiceConfig(name, config string) string {
	return fmt.Sprintf(`{"loadBalancingConfig": [{%q: %s}]}`, name, config)
}

// MakeEndpoints returns one endpoint for each address.
func MakeEndpoints(addresses ...string) []resolver.Endpoint {
	endpoints := make([]resolver.Endpoint, len(addresses))
	for i, address := range addresses {
		endpoints[i].Addresses = []resolver.Address{{Addr: address}}
	}
	return endpoints
}

// Dial returns a client that has started to connect to endpoints.
func (c Cluster) Dial(serviceConfig string, endpoints []resolver.Endpoint) (*Client, error) {
	client := &Client{Resolver: manual.NewBuilderWithScheme("cluster")}
	client.Resolver.InitialState(client.makeResolverState(endpoints))
	var err error
	client.ClientConn, err = c.NewChannel("cluster:///", serviceConfig, grpc.WithResolvers(client.Resolver))
	if err != nil {
		return nil, err
	}
	client.Connect()
	return client, nil
}

// NewChannel returns an idle channel to target that dials only the servers of c. Its
// reconnect backoff is 20 ms, and a blocked dial does not time out within a test.
func (c Cluster) NewChannel(target, serviceConfig string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient(target, append(opts,
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second},
			MinConnectTimeout: time.Hour,
		}),
		grpc.WithContextDialer(func(ctx context.Context, name string) (net.Conn, error) {
			if c[name] == nil {
				return nil, fmt.Errorf("no server is named %q", name)
			}
			return c[name].dial(ctx)
		}))...)
}

// UpdateResolver sends endpoints and, unless it is empty, serviceConfig to the
// balancer. It returns the balancer's result.
func (c *Client) UpdateResolver(serviceConfig string, endpoints []resolver.Endpoint) error {
	state := c.makeResolverState(endpoints)
	if serviceConfig != "" {
		state.ServiceConfig = c.Resolver.CC().ParseServiceConfig(serviceConfig)
	}
	return c.Resolver.CC().UpdateState(state)
}

func (c *Client) makeResolverState(endpoints []resolver.Endpoint) resolver.State {
	state := resolver.State{Endpoints: endpoints, Attributes: attributes.New(clientKey{}, c)}
	for _, e := range endpoints {
		state.Addresses = append(state.Addresses, e.Addresses...) // for balancers that do not read Endpoints
	}
	return state
}

// CallUnary makes a unary RPC, and returns the name of the server that handled it.
func (c *Client) CallUnary(ctx context.Context, opts ...grpc.CallOption) (string, error) {
	response, err := testpb.NewTestServiceClient(c).UnaryCall(ctx, &testpb.SimpleRequest{}, opts...)
	return response.GetHostname(), err
}

// OpenStream opens a stream, and returns it with the name of its server.
func (c *Client) OpenStream(ctx context.Context) (testpb.TestService_FullDuplexCallClient, string, error) {
	stream, err := testpb.NewTestServiceClient(c).FullDuplexCall(ctx)
	if err != nil {
		return nil, "", err
	}
	response, err := stream.Recv()
	return stream, string(response.GetPayload().GetBody()), err
}

// LoadPicker returns the balancer's latest picker. It requires ObserveBalancer.
func (c *Client) LoadPicker() balancer.Picker { return *c.picker.Load() }
