// Bench compares grpcring with ring_hash and authzed/consistent, on real channels
// to servers on loopback, and prints the gRPC tables of docs/benchmarks.md.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/authzed/consistent"
	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/ringhash"
	"google.golang.org/grpc/metadata"

	"github.com/hashring/hashring/grpcring"
	"github.com/hashring/hashring/grpcring/internal/cluster"
)

// An implementation is a balancer with its service config. setKey attaches a
// routing key to a context in the form that the balancer reads.
type implementation struct {
	name   string
	config string
	setKey func(ctx context.Context, key string) context.Context
}

var (
	ringHash = implementation{
		name:   "`ring_hash`",
		config: cluster.FormatServiceConfig(ringhash.Name, `{"requestHashHeader": "x-key"}`),
		setKey: setHeaderKey,
	}
	strictGRPCRing = implementation{
		name:   "grpcring",
		config: cluster.FormatServiceConfig(grpcring.Name, `{"header": "x-key"}`),
		setKey: setHeaderKey,
	}
	contextGRPCRing = implementation{
		name:   "grpcring, `WithKey`",
		config: cluster.FormatServiceConfig(grpcring.Name, `{}`),
		setKey: grpcring.WithKey,
	}
	boundedGRPCRing = implementation{
		name:   "grpcring, `factor` 1.25",
		config: cluster.FormatServiceConfig(grpcring.Name, `{"header": "x-key", "factor": 1.25}`),
		setKey: setHeaderKey,
	}
	layoutGRPCRing = implementation{
		name:   "grpcring, `layout`",
		config: cluster.FormatServiceConfig(grpcring.Name, `{"header": "x-key", "layout": "grpc"}`),
		setKey: setHeaderKey,
	}
	authzed = implementation{
		name:   "authzed/consistent",
		config: consistent.DefaultServiceConfigJSON,
		setKey: setAuthzedKey,
	}
	authzedSpread = implementation{
		name:   "authzed/consistent, `spread` 3",
		config: cluster.FormatServiceConfig(consistent.BalancerName, `{"spread": 3}`),
		setKey: setAuthzedKey,
	}
)

func setHeaderKey(ctx context.Context, key string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "x-key", key)
}

func setAuthzedKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, consistent.CtxKey, []byte(key))
}

func init() {
	balancer.Register(consistent.NewBuilder(xxhash.Sum64))
	for _, name := range []string{grpcring.Name, ringhash.Name, consistent.BalancerName} {
		cluster.ObserveBalancer(name)
	}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	if err := reportPlacement(ctx, os.Stdout); err != nil {
		log.Panic(err)
	}
	workloads := []workload{{10, 0}, {50, 0}, {100, 0}, {500, 0}, {10, 3}, {500, 3}}
	if err := reportLatency(ctx, os.Stdout, workloads, time.Second); err != nil {
		log.Panic(err)
	}
}
