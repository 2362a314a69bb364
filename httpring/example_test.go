package httpring_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
	"github.com/hashring/hashring/httpring"
)

// A client that sends all requests of a tenant to one backend.
func Example() {
	var nodes []hashring.Node
	for _, id := range []string{"a", "b", "c"} {
		backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintln(w, id, "serves", r.URL)
		}))
		defer backend.Close()
		nodes = append(nodes, hashring.Node{ID: id, Value: backend.URL})
	}
	ring, err := hashring.NewRing(nodes)
	if err != nil {
		panic(err)
	}
	transport, err := httpring.NewTransport(ring, httpring.Config{
		GetKey: func(r *http.Request) string { return r.URL.Query().Get("tenant") },
	})
	if err != nil {
		panic(err)
	}

	client := &http.Client{Transport: transport}
	for _, path := range []string{"/orders?tenant=acme", "/orders?tenant=globex", "/users?tenant=acme"} {
		response, err := client.Get("http://shop" + path)
		if err != nil {
			panic(err)
		}
		_, _ = io.Copy(os.Stdout, response.Body)
		_ = response.Body.Close()
	}
	// Output:
	// a serves /orders?tenant=acme
	// b serves /orders?tenant=globex
	// a serves /users?tenant=acme
}

// A reverse proxy with bounded loads and health checks.
func ExampleTransport_NewProbe() {
	nodes, err := httpring.ParseBackends("127.0.0.1:9001", "127.0.0.1:9002")
	if err != nil {
		log.Fatal(err)
	}
	ring, err := hashring.NewRing(nodes)
	if err != nil {
		log.Fatal(err)
	}
	transport, err := httpring.NewTransport(ring, httpring.Config{Factor: 1.25})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		log.Fatal(health.WatchNodes(context.Background(), ring, transport.NewProbe("/healthz"), health.Config{}))
	}()
	proxy := &httputil.ReverseProxy{Transport: transport, Rewrite: (*httputil.ProxyRequest).SetXForwarded}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", proxy))
}

func ExampleParseBackends() {
	fmt.Println(httpring.ParseBackends("Cache-1:8080", "https://cache-2:443/", "http://cache-1:8080"))
	// Output: [http://cache-1:8080 https://cache-2] <nil>
}
