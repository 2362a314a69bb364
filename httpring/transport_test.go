package httpring_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/httpring"
)

func TestEachURLGoesToItsOwnBackend(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		config.backendCount = 4
		config.handler = func(_ int, w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, r.ProtoMajor == 2, r.TLS != nil, " ", r.RequestURI)
		}
		env := newTestEnv(t, config)
		for _, path := range []string{"/", "/?a", "/a", "/a?b", "/b", "/c%2Fd"} {
			node, err := env.ring.Pick(path)
			require.NoError(t, err)
			expected := result{backendID: node.ID, body: fmt.Sprint(config.isHTTP2, config.isTLS, " ", path)}
			assert.Equal(t, expected, env.sendRequest(http.MethodGet, path, ""))
			assert.Equal(t, expected, env.sendRequest(http.MethodPost, path, "order"))
		}
	})
}

func TestGetKeyChoosesTheBackendAndAnEmptyKeySpreads(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 3, config: httpring.Config{GetKey: func(r *http.Request) string { return r.URL.RawQuery }}})
	node, err := env.ring.Pick("tenant")
	require.NoError(t, err)
	assert.Equal(t, map[string]int{node.ID: 20}, env.sendConcurrently(1, 20, func(i int) string { return makePath(i) + "?tenant" }))
	// No backend has under a fifth of the keys, so this fails by chance 3 × 0.8^150 = 9e-15.
	assert.Len(t, env.sendConcurrently(1, 150, func(int) string { return "/" }), 3)
}

func TestFactorBoundsTheLoadOfAHotKey(t *testing.T) {
	const clientCount = 40
	for factor, expectedMax := range map[float64]int{0: clientCount, 1.25: 13 + 2} { // ceil(1.25 × 40 / 4) and the slack
		waitForAll := newBarrier(clientCount)
		handler := func(int, http.ResponseWriter, *http.Request) { waitForAll() }
		env := newTestEnv(t, envConfig{backendCount: 4, handler: handler, config: httpring.Config{Factor: factor}})
		counts := env.sendConcurrently(clientCount, 1, func(int) string { return env.findPath(0) })
		assert.Equal(t, expectedMax, counts[env.ids[0]])
		for id, count := range counts {
			assert.LessOrEqual(t, count, expectedMax, id)
		}
	}
}

func TestMembershipChangeFailsNoRequest(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		config.backendCount, config.config.Factor = 6, 1.25
		env := newTestEnv(t, config)
		var requestCount atomic.Int64
		assert.Len(t, env.sendConcurrently(8, 40, func(i int) string {
			if n := int(requestCount.Add(1)); n%20 == 0 {
				assert.NoError(t, env.ring.Set(hashring.NodesOf(env.ids[n/20%4:][:3]...)))
			}
			return makePath(i)
		}), 6)
	})
}

func TestSuspendedBackendGetsNoRequest(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 2})
	path := env.findPath(0)
	env.ring.Suspend(env.ids[0])
	assert.Equal(t, env.ids[1], env.sendRequest(http.MethodGet, path, "").backendID)
	env.ring.Suspend(env.ids[1])
	require.ErrorIs(t, env.sendRequest(http.MethodGet, path, "").err, hashring.ErrNoNodes)
	env.ring.Resume(env.ids...)
	assert.Equal(t, env.ids[0], env.sendRequest(http.MethodGet, path, "").backendID)
}

func TestAddressIsAStringValueOrElseTheID(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 2})
	for expectedID, node := range map[string]hashring.Node{
		env.ids[0]: {ID: env.ids[1], Value: " B0.example.com:80/"},
		env.ids[1]: {ID: getBackendHost(1), Value: 42},
	} {
		require.NoError(t, env.ring.Set([]hashring.Node{node}))
		assert.Equal(t, result{backendID: expectedID}, env.sendRequest(http.MethodGet, "/", ""))
		assert.Equal(t, map[string]int{node.ID: 0}, env.transport.Loads())
	}
}

func TestRequestIsUnchangedAndNamesTheHost(t *testing.T) {
	for name, p := range allProtocols {
		env := newTestEnv(t, envConfig{protocol: p, backendCount: 1, handler: func(_ int, w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Request-Host", r.Host)
		}})
		for _, test := range []struct{ host, urlHost, expected string }{
			{"virtual.test", "service.test", "virtual.test"},
			{"", "service.test:8080", "service.test:8080"},
			{"", "", getBackendHost(0)},
		} {
			request := &http.Request{Host: test.host, URL: &url.URL{Host: test.urlHost, Path: "/a"}, Header: http.Header{}}
			original := request.Clone(context.Background())
			response, err := env.transport.RoundTrip(request)
			require.NoError(t, err, name)
			require.NoError(t, response.Body.Close())
			assert.Equal(t, test.expected, response.Header.Get("Request-Host"), name)
			assert.Same(t, request, response.Request)
			assert.Equal(t, original, request.WithContext(context.Background()))
		}
	}
}

func TestCallersTraceHooksRun(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 1})
	callCount := 0
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { callCount++ }})
	require.NoError(t, fetchResult(env.client, env.newRequest(http.MethodGet, "/", nil).WithContext(ctx)).err)
	assert.Equal(t, 1, callCount)
}

func TestTLSVerifiesTheBackendsHost(t *testing.T) {
	env := newTestEnv(t, envConfig{protocol: protocol{isTLS: true}, backendCount: 1})
	env.baseURL = "https://service.test"
	require.NoError(t, env.sendRequest(http.MethodGet, "/", "").err)

	env.setAddress("other.test", env.servers[0].Listener.Addr().String())
	require.NoError(t, env.ring.Set(hashring.NodesOf("https://other.test")))
	env.baseURL = env.ids[0]
	require.ErrorAs(t, env.sendRequest(http.MethodGet, "/", "").err, new(*tls.CertificateVerificationError))
}

func TestHTTPSRequestSkipsHTTPBackends(t *testing.T) {
	env := newTestEnv(t, envConfig{protocol: protocol{isTLS: true}, backendCount: 1})
	require.NoError(t, env.ring.Add(hashring.NodesOf("plain.test", "http://plain.test:443")...))
	for _, env.baseURL = range []string{"https://service.test", "wss://service.test"} {
		assert.Equal(t, map[string]int{env.ids[0]: 20}, env.sendConcurrently(1, 20, makePath))
	}

	env.ring.Suspend(env.ids[0])
	require.ErrorIs(t, env.sendRequest(http.MethodGet, "/", "").err, hashring.ErrNoNodes)
	env.ring.Remove(env.ids[0])
	err := env.sendRequest(http.MethodGet, "/", "").err
	require.ErrorIs(t, err, hashring.ErrInvalid)
	require.ErrorContains(t, err, "every backend is http")
	require.NoError(t, env.ring.Set(nil))
	require.ErrorIs(t, env.sendRequest(http.MethodGet, "/", "").err, hashring.ErrNoNodes)
	assert.Zero(t, env.getDialCounter("plain.test").Load())
}

func TestOnlyARedirectToAnotherHostLeavesTheBackends(t *testing.T) {
	redirectOrName := func(name string, w http.ResponseWriter, r *http.Request) {
		if location, isRedirect := strings.CutPrefix(r.URL.RawQuery, "to="); isRedirect {
			http.Redirect(w, r, location, http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprint(w, name, " ", r.Host, " ", string(body))
	}
	env := newTestEnv(t, envConfig{backendCount: 2, handler: func(_ int, w http.ResponseWriter, r *http.Request) { redirectOrName("backend", w, r) }})
	external := startServer(t, protocol{}, func(w http.ResponseWriter, r *http.Request) { redirectOrName("external", w, r) }, nil)
	env.setAddress("other.test", external.Listener.Addr().String())
	env.setAddress("service.test", external.Listener.Addr().String())

	for location, expected := range map[string]string{
		"/a":                                          "backend virtual.test order",
		"http://service.test/a":                       "backend service.test order",
		"http://SERVICE.test:80/a":                    "backend SERVICE.test:80 order",
		"http://virtual.test/a":                       "backend virtual.test order",
		"http://service.test:81/a":                    "external service.test:81 order",
		"http://other.test/a":                         "external other.test order",
		"http://other.test/?to=/a":                    "external other.test order",
		"http://other.test/?to=http://service.test/a": "backend service.test order",
	} {
		request := env.newRequest(http.MethodPost, "/?to="+location, strings.NewReader("order"))
		request.Host = "virtual.test"
		actual := fetchResult(env.client, request)
		require.NoError(t, actual.err, location)
		assert.Equal(t, expected, actual.body, location)
	}

	env.setAddress("down.test", env.refusingAddress)
	require.ErrorAs(t, env.sendRequest(http.MethodGet, "/?to=http://down.test/", "").err, new(*net.OpError))
	require.ErrorIs(t, env.sendRequest(http.MethodGet, "/?to=https://service.test/", "").err, hashring.ErrInvalid)
}

func TestInvalidArgumentsAreRejected(t *testing.T) {
	for _, picker := range []hashring.Picker{nil, (*hashring.Ring)(nil)} {
		_, err := httpring.NewTransport(picker, httpring.Config{})
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, "picker")
	}
	for _, factor := range []float64{-1, 0.5, math.NaN(), math.Inf(1)} {
		_, err := httpring.NewTransport(new(hashring.Ring), httpring.Config{Factor: factor})
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, fmt.Sprint(factor))
	}
	empty, _ := newTransport(t, httpring.Config{})
	_, err := empty.RoundTrip(nil) //nolint:bodyclose // there is no response
	require.ErrorIs(t, err, hashring.ErrInvalid)

	for _, test := range []struct {
		transport *httpring.Transport
		url       *url.URL
		expected  error
	}{
		{nil, &url.URL{}, hashring.ErrInvalid},
		{new(httpring.Transport), &url.URL{}, hashring.ErrInvalid},
		{empty, nil, hashring.ErrInvalid},
		{empty, &url.URL{}, hashring.ErrNoNodes},
	} {
		body := newTrackedBody("order")
		_, err := test.transport.RoundTrip(&http.Request{URL: test.url, Body: body}) //nolint:bodyclose // there is no response
		require.ErrorIs(t, err, test.expected)
		body.waitUntilClosedOnce(t)
		require.ErrorIs(t, test.transport.NewProbe("/")(t.Context(), hashring.Node{}), hashring.ErrInvalid)
		assert.Empty(t, test.transport.Loads())
		test.transport.CloseIdleConnections()
	}
}
