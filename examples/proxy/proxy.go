package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/health"
	"github.com/hashring/hashring/httpring"
)

type proxy struct {
	picker      hashring.Rendezvous
	transport   *httpring.Transport
	idleTimeout time.Duration // limits each read from and write to a client
}

func newProxy(factor float64, idleTimeout time.Duration, base *http.Transport) (*proxy, error) {
	p := &proxy{idleTimeout: idleTimeout}
	var err error
	p.transport, err = httpring.NewTransport(&p.picker, httpring.Config{GetKey: getKey, Factor: factor, Base: base})
	return p, err
}

// getKey returns the path and query. A request other than GET or HEAD for a bare "/",
// as in JSON-RPC, names nothing to cache, so it gets the empty key: a random backend.
func getKey(r *http.Request) string {
	target := *r.URL
	target.Opaque = "" // set by rewriteRequest; /é and /%C3%A9 are one key
	if key := target.RequestURI(); key != "/" || r.Method == http.MethodGet || r.Method == http.MethodHead {
		return key
	}
	return ""
}

// watchBackends suspends and resumes backends until ctx ends.
func (p *proxy) watchBackends(ctx context.Context, config health.Config) error {
	config.OnChange = func(id string, err error) {
		if err != nil {
			log.Printf("%s is unhealthy: %v; suspended: %v", id, err, p.picker.Suspended())
		} else {
			log.Printf("%s is healthy; suspended: %v", id, p.picker.Suspended())
		}
	}
	return health.WatchNodes(ctx, &p.picker, p.transport.NewProbe("/"), config)
}

func (p *proxy) serveClients(listener net.Listener) error {
	return (&http.Server{Handler: p, ReadTimeout: p.idleTimeout}).Serve(timeoutListener{listener, p.idleTimeout})
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	controller := http.NewResponseController(w)
	// Or the server discards the rest of the request body when the response starts.
	_ = controller.EnableFullDuplex() // HTTP/1 and HTTP/2 both support it
	r = r.WithContext(r.Context())    // a handler must not modify its argument
	r.Body = &timeoutBody{ReadCloser: r.Body, controller: controller, idleTimeout: p.idleTimeout}
	(&httputil.ReverseProxy{
		Transport:     p.transport,
		Rewrite:       rewriteRequest,
		FlushInterval: -1, // the client may wait for the response before it sends more
		ModifyResponse: func(*http.Response) error {
			// Or the server guesses a type where the backend gave none. It is set this
			// late because a 1xx response clears the header.
			w.Header()["Content-Type"] = nil
			return nil
		},
	}).ServeHTTP(w, r)
}

// rewriteRequest leaves the scheme and the Host header to the backend's address. It
// keeps the path, which ReverseProxy would escape again, and the query, from which
// ReverseProxy would drop what it cannot parse.
func rewriteRequest(r *httputil.ProxyRequest) {
	r.SetXForwarded()
	r.Out.Host, r.Out.URL.Scheme, r.Out.URL.Host = "", "", ""
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	if path := r.In.URL.RawPath; !strings.HasPrefix(path, "//") { // which would parse as a host
		r.Out.URL.Opaque = path
	}
}
