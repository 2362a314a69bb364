package memcachering_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"strings"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
	"github.com/hashring/hashring/memcachering"
)

// When a server joins, the keys that move go only to it.
func Example() {
	var selector memcachering.Selector // selector.NewClient returns a gomemcache client
	for _, addresses := range [][]string{
		{"cache-a:11211", "cache-b:11211"},
		{"cache-a:11211", "cache-b:11211", "cache-c:11211"},
	} {
		if err := selector.SetServers(addresses...); err != nil {
			log.Fatal(err)
		}
		var picked []net.Addr
		for _, key := range []string{"user:1", "user:2", "user:3", "user:4"} {
			address, err := selector.PickServer(key)
			if err != nil {
				log.Fatal(err)
			}
			picked = append(picked, address)
		}
		fmt.Println(picked)
	}
	// Output:
	// [cache-b:11211 cache-a:11211 cache-b:11211 cache-a:11211]
	// [cache-b:11211 cache-c:11211 cache-b:11211 cache-a:11211]
}

// This selector finds the keys that PHP stores with OPT_LIBKETAMA_COMPATIBLE, and with an
// OPT_PREFIX_KEY of "app:".
func ExampleSelector_ConfigureServers() {
	ring, err := hashring.NewRing(nil, hashring.WithLayout(hashring.Ketama))
	if err != nil {
		log.Fatal(err)
	}
	selector := &memcachering.Selector{
		Picker:        ring,
		GetHashedPart: func(key string) string { return strings.TrimPrefix(key, "app:") },
	}
	err = selector.ConfigureServers(
		memcachering.Server{Address: "cache-a:11211", Weight: 2},
		memcachering.Server{Address: "[fd00::1]:11211", ID: "fd00::1:11211"},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(selector.PickServer("app:user:1"))
	// Output: cache-a:11211 <nil>
}

func ExampleSelector_WatchServers() {
	selector := &memcachering.Selector{
		// This dialer simulates an outage.
		DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("connection refused") },
	}
	if err := selector.SetServers("cache-a:11211"); err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	changes := make(chan string)
	config := health.Config{
		FailureThreshold: 1,
		OnChange:         func(id string, err error) { changes <- fmt.Sprint(id, ": ", err) },
	}
	go func() { _ = selector.WatchServers(ctx, config) }()
	fmt.Println(<-changes)

	_, err := selector.NewClient().Get("user:1")
	fmt.Println(errors.Is(err, memcachering.ErrServerDown))
	// Output:
	// cache-a:11211: connection refused
	// true
}

// Sweep a server before it joins, and all servers after the change.
func ExampleSweepKeys() {
	ctx := context.Background()
	var selector memcachering.Selector
	if err := selector.SetServers("cache-a:11211", "cache-b:11211"); err != nil {
		log.Fatal(err)
	}

	if _, err := memcachering.SweepKeys(ctx, &selector, "app:", "cache-c:11211"); err != nil {
		log.Fatal(err)
	}
	if err := selector.SetServers("cache-a:11211", "cache-b:11211", "cache-c:11211"); err != nil {
		log.Fatal(err)
	}
	// Wait here until every process has the new servers.
	deletedCount, err := memcachering.SweepKeys(ctx, &selector, "app:")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("deleted", deletedCount, "keys")
}
