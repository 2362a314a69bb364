// Command proxy is an HTTP reverse proxy in the style of a CDN. It sends each
// URL to its own backend, so that it is cached once, unless that backend is
// overloaded or down.
//
//	proxy [flags] backend...
//
// Each line typed on standard input replaces the list of backends.
//
// A backend that answers "GET /" with a status of 500 or more, or not within 2
// seconds, is suspended within 10 seconds, and resumed within 10 seconds of
// recovering. At most half of the backends, rounded up, are suspended. A request that
// cannot connect to its backend goes to the next. No request is delivered twice, except
// that a GET or HEAD is sent once more if a kept-alive connection closes under it.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/hashring/hashring/health"
)

const (
	dialTimeout        = 3 * time.Second
	defaultIdleTimeout = 30 * time.Second
)

func main() {
	listenAddress := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	factor := flag.Float64("factor", 1.25, "how far above its fair share a backend may be loaded; 0 for no bound")
	flag.Parse()
	log.SetFlags(0)
	log.Fatal("proxy: ", runProxy(*listenAddress, *factor, splitAddresses(strings.Join(flag.Args(), " "))))
}

func runProxy(listenAddress string, factor float64, addresses []string) error {
	if len(addresses) == 0 {
		return errors.New("name the backends after the flags, as in: proxy 127.0.0.1:9001 127.0.0.1:9002")
	}
	p, err := newProxy(factor, defaultIdleTimeout, newBaseTransport(defaultIdleTimeout))
	if err != nil {
		return err
	}
	if err := p.setBackends(addresses); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listenAddress)
	if err != nil {
		return err
	}
	log.Printf("serving %v on http://%s; type another list to resize", p.picker.Nodes(), listener.Addr())
	go p.readBackendLists(os.Stdin)
	errs := make(chan error, 2)
	go func() { errs <- p.watchBackends(context.Background(), health.Config{}) }()
	go func() { errs <- p.serveClients(listener) }()
	return <-errs
}
