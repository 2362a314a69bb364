package httpring_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/httpring"
)

func sendGet(t *testing.T, transport *httpring.Transport, path string) result {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, serviceURL+path, nil)
	if err != nil {
		return result{err: err}
	}
	return fetchResult(&http.Client{Transport: transport}, request)
}

// countOpenConnections returns a configure function for startServer that tracks openCount.
func countOpenConnections(openCount *atomic.Int64) func(*http.Server) {
	return func(server *http.Server) {
		server.ConnState = func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				openCount.Add(1)
			case http.StateClosed:
				openCount.Add(-1)
			}
		}
	}
}

func TestDefaultBaseKeepsConnectionsAndAsksForNoCompression(t *testing.T) {
	const clientCount = 64
	var openCount atomic.Int64
	waitForAll := newBarrier(clientCount)
	server := startServer(t, protocol{}, func(w http.ResponseWriter, r *http.Request) {
		waitForAll()
		_, _ = fmt.Fprint(w, r.Proto, r.Header["Accept-Encoding"])
	}, countOpenConnections(&openCount))
	transport, _ := newTransport(t, httpring.Config{}, reserveRefusingAddress(t), server.URL)

	results := make(chan result)
	for i := range clientCount {
		go func() { results <- sendGet(t, transport, makePath(i)) }()
	}
	for range clientCount {
		assert.Equal(t, result{body: "HTTP/1.1[]"}, <-results)
	}
	assert.Greater(t, openCount.Load(), int64(clientCount/2)) // on a loaded machine, net/http drops a few
	transport.CloseIdleConnections()
	require.Eventually(t, func() bool { return openCount.Load() == 0 }, testTimeout, pollInterval)
}

func TestDefaultBaseDoesNotOfferHTTP2(t *testing.T) {
	listener, offeredProtocols := listenOnLoopback(t), make(chan []string, 1)
	go func() {
		if conn, err := listener.Accept(); assert.NoError(t, err) {
			_ = tls.Server(conn, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				offeredProtocols <- hello.SupportedProtos
				return nil, net.ErrClosed
			}}).Handshake()
			_ = conn.Close()
		}
	}()
	transport, _ := newTransport(t, httpring.Config{}, "https://"+listener.Addr().String())
	require.Error(t, sendGet(t, transport, "/").err)
	assert.NotContains(t, <-offeredProtocols, "h2")
}

func TestBaseKeepsItsProtocols(t *testing.T) {
	h2 := protocol{isTLS: true, isHTTP2: true}
	server := startServer(t, h2, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Proto)
	}, nil)
	implicit := new(http.Transport)
	implicit.CloseIdleConnections() // initializes it, as a first request would
	implicit.TLSClientConfig.RootCAs = newClientTLSConfig().RootCAs
	noProtocols := func() map[string]func(string, *tls.Conn) http.RoundTripper {
		return map[string]func(string, *tls.Conn) http.RoundTripper{}
	}

	for name, test := range map[string]struct {
		base     *http.Transport
		expected string
	}{
		"implicit":               {implicit, "HTTP/2.0"},
		"forced":                 {&http.Transport{TLSClientConfig: newClientTLSConfig(), ForceAttemptHTTP2: true}, "HTTP/2.0"},
		"explicit":               {&http.Transport{TLSClientConfig: newClientTLSConfig(), Protocols: h2.newProtocols()}, "HTTP/2.0"},
		"explicit, TLSNextProto": {&http.Transport{TLSClientConfig: newClientTLSConfig(), Protocols: h2.newProtocols(), TLSNextProto: noProtocols()}, "HTTP/2.0"},
		"TLSClientConfig":        {&http.Transport{TLSClientConfig: newClientTLSConfig()}, "HTTP/1.1"},
		"disabled":               {&http.Transport{TLSClientConfig: newClientTLSConfig(), ForceAttemptHTTP2: true, TLSNextProto: noProtocols()}, "HTTP/1.1"},
	} {
		transport, _ := newTransport(t, httpring.Config{Base: test.base}, server.URL)
		assert.Equal(t, result{body: test.expected}, sendGet(t, transport, "/"), name)
		require.NoError(t, transport.NewProbe("/")(t.Context(), hashring.Node{ID: server.URL}), name)
		assert.Nil(t, test.base.Proxy, name)
		assert.Nil(t, test.base.DialContext, name)
	}
}

func TestForwardProxyIsAskedForTheBackend(t *testing.T) {
	targets := make(chan string, 1)
	proxy := startServer(t, protocol{}, func(_ http.ResponseWriter, r *http.Request) { targets <- r.RequestURI }, nil)
	base := &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }}
	backendURL := "http://" + reserveRefusingAddress(t)
	transport, _ := newTransport(t, httpring.Config{Base: base}, backendURL)

	require.NoError(t, sendGet(t, transport, "/a?b").err)
	assert.Equal(t, backendURL+"/a?b", <-targets)
	require.NoError(t, transport.NewProbe("/health")(t.Context(), hashring.Node{ID: backendURL}))
	assert.Equal(t, backendURL+"/health", <-targets)
}

func TestHandshakeTimeoutDefaultsToThreeSeconds(t *testing.T) {
	for configured, expected := range map[time.Duration]time.Duration{0: 3 * time.Second, time.Minute: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			base := &http.Transport{TLSHandshakeTimeout: configured, DialContext: func(context.Context, string, string) (net.Conn, error) {
				conn, _ := net.Pipe()
				return conn, nil
			}}
			transport, _ := newTransport(t, httpring.Config{Base: base}, "https://a.test", "https://b.test")
			startTime := time.Now()
			require.ErrorContains(t, sendGet(t, transport, "/").err, "TLS handshake timeout")
			assert.Equal(t, 2*expected, time.Since(startTime))
		})
	}
}
