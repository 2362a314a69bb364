// Package httpring sends each HTTP request to the backend that a [hashring.Picker]
// chooses for its key. Its [Transport] serves an [http.Client] and a
// [net/http/httputil.ReverseProxy] alike.
//
// A node's address is its Value if that is a string, otherwise its ID, in a form
// that [ParseBackends] accepts. To suspend backends that fail, pass
// [Transport.NewProbe] to WatchNodes of package health.
package httpring

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashring/hashring"
)

// Config configures a [Transport]. The zero value is valid.
type Config struct {
	// GetKey returns the key of a request. It is called once for each request, and
	// concurrently. A request with an empty key goes to a random backend. The default
	// is the request's URL.RequestURI().
	GetKey func(*http.Request) string

	// Factor, if 1 or more, bounds the load of each backend as in
	// [hashring.NewBounded]. With 0, a key's backend takes any load.
	Factor float64

	// Base is cloned, and the clone makes the connections. It keeps its Proxy and its
	// protocols, but not those added by RegisterProtocol. If it has no dialer or no
	// TLSHandshakeTimeout, the clone gets a timeout of 3 s for each. The default is
	// HTTP/1.1 with no proxy, no compression and 64 idle connections per backend.
	Base *http.Transport
}

// Transport is an [http.RoundTripper] over the active nodes of a picker, whose changes
// it follows. It must come from [NewTransport], and is safe for concurrent use.
type Transport struct {
	picker  hashring.Picker
	bounded *hashring.Bounded
	getKey  func(*http.Request) string

	pooled   *http.Transport
	unpooled *http.Transport // opens a connection for each request
}

var errZeroTransport = fmt.Errorf("%w: httpring.Transport is nil or zero; create it with NewTransport", hashring.ErrInvalid)

func (t *Transport) isZero() bool { return t == nil || t.bounded == nil }

// NewTransport returns a Transport over picker. A nil picker, or a Factor that is
// neither 0 nor a finite number from 1 up, is [hashring.ErrInvalid].
func NewTransport(picker hashring.Picker, config Config) (*Transport, error) {
	var options []hashring.Option
	if config.Factor == 0 {
		options = append(options, hashring.WithSlack(math.MaxInt)) // counts loads, and never bounds them
	}
	bounded, err := hashring.NewBounded(picker, cmp.Or(config.Factor, 1), options...)
	if err != nil {
		return nil, fmt.Errorf("httpring.NewTransport: %w", err)
	}
	t := &Transport{picker: picker, bounded: bounded, getKey: config.GetKey}
	if t.getKey == nil {
		t.getKey = func(request *http.Request) string { return request.URL.RequestURI() }
	}
	t.pooled, t.unpooled = newBaseTransports(config.Base)
	return t, nil
}

// RoundTrip sends request to the backend for its key, whatever the host of its URL.
// The exception is a redirect to a host other than the first request's, which goes
// to that host. With no active node, the error matches [hashring.ErrNoNodes].
//
// It changes only the scheme and host of a copy of the URL, and Response.Request is
// request. The Host header is Request.Host, else the URL's host, else the backend's.
// TLS verifies the backend's host. An https request skips http backends, and is
// [hashring.ErrInvalid] if there are only those.
//
// It tries the next backend only if no connection could be made, tries each at most
// once, and returns the last error. A body that was read is renewed with GetBody, or
// the request fails. No request is delivered twice, except that a GET or HEAD is
// resent once, on a new connection, if a kept-alive HTTP/1 connection closes under
// it. A stream that HTTP/2 declares unprocessed was not delivered. A request never
// suspends a node.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request == nil {
		return nil, fmt.Errorf("%w: httpring.Transport.RoundTrip: request is nil", hashring.ErrInvalid)
	}
	d := delivery{request: request, unsentBody: request.Body}
	defer d.closeUnsentBody()
	if t.isZero() {
		return nil, errZeroTransport
	}
	if request.URL == nil {
		return nil, fmt.Errorf("%w: httpring.Transport.RoundTrip: request.URL is nil", hashring.ErrInvalid)
	}
	d.base, d.resendBase = t.pooled, t.unpooled
	if isExternalRedirect(request) {
		response, _, err := d.sendToOrigin(origin{request.URL.Scheme, request.URL.Host}, hashring.Lease{})
		return response, err
	}

	key := t.getKey(request)
	if key == "" {
		key = strconv.FormatUint(rand.Uint64(), 36)
	}
	var triedIDs map[string]bool
	var lastErr error
	for {
		lease, err := t.acquireLease(key, request.URL.Scheme, triedIDs)
		if err != nil {
			return nil, cmp.Or(lastErr, err)
		}
		response, canFailOver, err := d.sendToBackend(lease)
		if !canFailOver {
			return response, err
		}
		if triedIDs == nil {
			triedIDs = map[string]bool{}
		}
		triedIDs[lease.Node().ID], lastErr = true, err
	}
}

// acquireLease leases the backend for key among the untried ones that can serve scheme.
func (t *Transport) acquireLease(key, scheme string, triedIDs map[string]bool) (hashring.Lease, error) {
	requiresTLS := strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "wss")
	if !requiresTLS && triedIDs == nil {
		return t.bounded.Acquire(key)
	}
	lease, err := t.bounded.AcquireFunc(key, func(node *hashring.Node) bool {
		return !triedIDs[node.ID] && (!requiresTLS || isHTTPSBackend(node))
	})
	if errors.Is(err, hashring.ErrNoNodes) && triedIDs == nil {
		nodes := t.picker.Nodes()
		if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node hashring.Node) bool { return isHTTPSBackend(&node) }) {
			err = fmt.Errorf("%w: the request's scheme is %s, but every backend is http; start their addresses with https://, or use an http URL",
				hashring.ErrInvalid, scheme)
		}
	}
	return lease, err
}

// isExternalRedirect reports whether request follows a redirect to a host that the
// first request of its chain names neither in its URL nor in its Host header.
func isExternalRedirect(request *http.Request) bool {
	first := request
	for first.Response != nil && first.Response.Request != nil {
		first = first.Response.Request
	}
	if first == request || first.URL == nil || request.URL.Host == "" {
		return false
	}
	host := trimDefaultPort(request.URL.Host, request.URL)
	return !strings.EqualFold(host, trimDefaultPort(first.URL.Host, first.URL)) &&
		!strings.EqualFold(host, trimDefaultPort(first.Host, first.URL))
}

func trimDefaultPort(host string, requestURL *url.URL) string {
	return strings.TrimSuffix(host, ":"+getDefaultPort(requestURL.Scheme))
}

// CloseIdleConnections closes the connections that no request is using.
func (t *Transport) CloseIdleConnections() {
	if !t.isZero() {
		t.pooled.CloseIdleConnections()
		t.unpooled.CloseIdleConnections() // cancels abandoned dials
	}
}

// Loads returns the number of requests in flight by node ID, as
// [hashring.Bounded.Loads] does, with or without a Factor. Once it omits a suspended
// or removed backend, that backend has drained.
//
// A request counts until its response body is closed, ends or fails, or its context
// ends; a response without a body ends it at once. The body of a 101 response keeps
// Write and CloseWrite, and counts until it is closed. If Request.RequestURI is set,
// as under a ReverseProxy, the end of the request's context closes it.
func (t *Transport) Loads() map[string]int {
	if t.isZero() {
		return nil
	}
	return t.bounded.Loads()
}
