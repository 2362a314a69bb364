// Command store is a small replicated key-value store that changes its nodes with package topology, and keeps the
// State in etcd. Its processes talk HTTP over Unix sockets in one directory. It has no delete, so it purges no
// tombstones, and a node may rejoin with its old records.
//
//	store ETCD DIRECTORY node ID          run a storage node
//	store ETCD DIRECTORY router NAME      run a router, which serves POST /write and POST /read
//	store ETCD DIRECTORY create ID...     store the first State
//	store ETCD DIRECTORY change ID...     change to these nodes
//	store ETCD DIRECTORY finish           finish the change that is under way
//	store ETCD DIRECTORY mark-lost ID...  mark nodes as lost
//
// ETCD is the host:port of an etcd server.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/hashring/hashring/topology"
)

var errUsage = errors.New(
	"usage: store ETCD DIRECTORY (node ID | router NAME | create ID... | change ID... | finish | mark-lost ID...)")

func main() {
	if err := runCommand(context.Background(), os.Args[1:], log.New(os.Stdout, "", 0)); err != nil {
		log.Fatal(err)
	}
}

// A process is what every role needs.
type process struct {
	register
	transport
	output *log.Logger
}

func runCommand(ctx context.Context, args []string, output *log.Logger) error {
	if len(args) < 3 {
		return errUsage
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: args[:1]})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	p := &process{register{client}, newTransport(args[1]), output}

	switch command, names := args[2], args[3:]; {
	case command == "node" && len(names) == 1:
		return p.runNode(ctx, names[0])
	case command == "router" && len(names) == 1:
		return p.runRouter(ctx, names[0])
	case command == "create":
		return p.createStore(ctx, names)
	case command == "change":
		return p.changeNodes(ctx, names)
	case command == "finish" && len(names) == 0:
		return p.finishChange(ctx)
	case command == "mark-lost":
		return p.storeTransition(ctx, func(state *topology.State) (*topology.State, error) { return state.MarkLost(names...) })
	default:
		return errUsage
	}
}
