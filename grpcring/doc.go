// Package grpcring is a grpc-go balancer that sends RPCs with the same key to
// the same backend. Import it, and name it in the service config:
//
//	{"loadBalancingConfig": [{"hashring": {"header": "x-user"}}]}
//
// Every field is optional:
//
//   - header, or requestHashHeader, names the metadata header that holds the key.
//     [WithKey] overrides it. Any other field whose name contains "header" is an error.
//   - factor, 1 or more, caps each backend's open RPCs as [hashring.Bounded] does, so
//     that the RPCs of a hot key overflow to other backends. Without it, affinity is strict.
//   - layout "grpc" places keys as grpc-go's ring_hash_experimental does; a minRingSize
//     or maxRingSize other than the default is then an error. Without it, keys are
//     placed by [hashring.Rendezvous].
//
// A backend's ID is its endpoint's hash key, or else its first address. Endpoints with
// the same ID are one backend, with all their addresses and the largest weight.
//
// The balancer connects to every backend. An RPC waits while its backend connects at
// start-up, or reconnects. A backend that fails a connection attempt or a health check
// is suspended until it is ready again, and only its keys move. A backend that joins a
// ready channel is suspended until it is first ready, or until no backend is. RPCs
// without a key go to the ready backends in round-robin order.
//
// The balancer requests re-resolution every 30 seconds. Under the dns scheme, it ignores
// an empty result while a backend is ready.
//
// The repository's docs/grpc.md has the full rules.
package grpcring
