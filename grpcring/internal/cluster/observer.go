package cluster

import "google.golang.org/grpc/balancer"

// ObserveBalancer wraps the registered balancer name so that it reports its
// pickers and failed picks to the Client that uses it. Like balancer.Register, it
// must be called before any channel is created.
func ObserveBalancer(name string) {
	builder := balancer.Get(name)
	balancer.Register(observedBuilder{builder, builder.(balancer.ConfigParser)})
}

// clientKey is the resolver.State attribute that holds the Client.
type clientKey struct{}

type observedBuilder struct {
	balancer.Builder
	balancer.ConfigParser
}

func (b observedBuilder) Build(cc balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	o := &observer{ClientConn: cc}
	o.Balancer = b.Builder.Build(o, opts)
	return o
}

type observer struct {
	balancer.ClientConn
	balancer.Balancer
	client *Client // nil unless a Client's resolver feeds the channel
}

func (o *observer) UpdateClientConnState(s balancer.ClientConnState) error {
	if client, found := s.ResolverState.Attributes.Value(clientKey{}).(*Client); found && o.client == nil {
		o.client = client
	}
	return o.Balancer.UpdateClientConnState(s)
}

func (o *observer) UpdateState(s balancer.State) {
	if o.client != nil {
		picker := s.Picker
		o.client.picker.Store(&picker)
		s.Picker = countingPicker{picker, o.client}
	}
	o.ClientConn.UpdateState(s)
}

type countingPicker struct {
	balancer.Picker
	client *Client
}

func (p countingPicker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	result, err := p.Picker.Pick(info)
	if err != nil {
		p.client.FailedPickCount.Add(1)
	}
	return result, err
}
