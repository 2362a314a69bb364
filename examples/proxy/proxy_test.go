package main

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/health"
)

const (
	testTimeout  = time.Minute            // reached only by a failing test
	shortTimeout = 200 * time.Millisecond // meant to be reached
	pollInterval = time.Millisecond
)

// A testEnv is a proxy in front of real backends, each of which names itself in a header.
type testEnv struct {
	*proxy
	address string
	client  *http.Client
	ids     []string
}

type envConfig struct {
	backendCount int
	handler      func(backendIndex int, w http.ResponseWriter, r *http.Request)
	idleTimeout  time.Duration
	offersHTTP2  bool
}

func newTestEnv(t *testing.T, config envConfig) *testEnv {
	t.Helper()
	env := &testEnv{client: &http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}}
	idleTimeout := cmp.Or(config.idleTimeout, testTimeout)
	base, scheme := newBaseTransport(idleTimeout), "http://"
	if config.offersHTTP2 {
		scheme = "https://"
	}
	for i := range config.backendCount {
		backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Backend", scheme+r.Host)
			if config.handler != nil {
				config.handler(i, w, r)
			}
		}))
		t.Cleanup(backend.Close)
		if backend.EnableHTTP2 = config.offersHTTP2; config.offersHTTP2 {
			backend.StartTLS()
			base.TLSClientConfig = backend.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
			base.TLSClientConfig.NextProtos, base.TLSHandshakeTimeout = nil, testTimeout
		} else {
			backend.Start()
		}
		env.ids = append(env.ids, backend.URL)
	}
	var err error
	env.proxy, err = newProxy(1.25, idleTimeout, base)
	require.NoError(t, err)
	require.NoError(t, env.setBackends(env.ids))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() { _ = env.serveClients(listener) }()
	env.address = listener.Addr().String()
	return env
}

// startProbes runs watchBackends until the test ends.
func (e *testEnv) startProbes(t *testing.T, timeout time.Duration) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		_ = e.watchBackends(t.Context(), health.Config{Interval: 10 * time.Millisecond, Timeout: timeout})
	}()
}

type result struct {
	status          int
	backendID, body string
	header          http.Header
}

// sendRequest takes alternating header names and values.
func (e *testEnv) sendRequest(t *testing.T, method, path string, header ...string) result {
	t.Helper()
	request, err := http.NewRequest(method, "http://"+e.address+path, nil)
	require.NoError(t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := e.client.Do(request)
	require.NoError(t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	return result{response.StatusCode, response.Header.Get("Backend"), string(body), response.Header}
}

// sendRaw writes text to a new connection to the proxy.
func (e *testEnv) sendRaw(t *testing.T, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", e.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(2*testTimeout)))
	_, err = io.WriteString(conn, text)
	require.NoError(t, err)
	return conn
}

func (e *testEnv) fetchHeader(t *testing.T, requestLine string) http.Header {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(e.sendRaw(t, requestLine+" HTTP/1.0\r\n\r\n")), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.Header
}

// findPath returns a path whose primary is the backend at index.
func (e *testEnv) findPath(t *testing.T, index int) string {
	t.Helper()
	for i := 0; ; i++ {
		path := fmt.Sprint("/object/", i)
		primary, err := e.picker.Pick(path)
		require.NoError(t, err)
		if primary.ID == e.ids[index] {
			return path
		}
	}
}

func (e *testEnv) waitUntilSuspended(t *testing.T, ids ...string) {
	t.Helper()
	require.Eventually(t, func() bool { return slices.Equal(ids, e.picker.Suspended()) }, testTimeout, pollInterval)
}

func (e *testEnv) sumLoads() (total int) {
	for _, load := range e.transport.Loads() {
		total += load
	}
	return total
}

func (e *testEnv) waitUntilIdle(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return e.sumLoads() == 0 }, testTimeout, pollInterval)
}

func TestEachURLGoesToItsOwnBackend(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 8})
	for target, key := range map[string]string{
		"/": "/", "/?a": "/?a", "/a": "/a", "/a?b;c": "/a?b;c", "/c%2Fd": "/c%2Fd",
		"/é": "/%C3%A9", "/a|b": "/a%7Cb", "https://service.test/b": "/b",
	} {
		expected, err := env.picker.Pick(key)
		require.NoError(t, err)
		assert.Equal(t, expected.ID, env.fetchHeader(t, "GET "+target).Get("Backend"), target)
		if key != "/" {
			assert.Equal(t, expected.ID, env.fetchHeader(t, "POST "+target).Get("Backend"), "a write goes where the URL is cached")
		}
		env.waitUntilIdle(t)
	}
}

func TestRequestsWithoutAKeySpread(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 3})
	backendIDs := map[string]bool{}
	for range 80 {
		backendIDs[env.sendRequest(t, http.MethodPost, "/").backendID] = true
	}
	assert.Len(t, backendIDs, 3) // fails by chance 3 × (2/3)^80 = 2e-14
}

func TestHotURLSpillsOver(t *testing.T) {
	const requestCount = 40
	env := newTestEnv(t, envConfig{backendCount: 4, handler: func(int, http.ResponseWriter, *http.Request) { <-t.Context().Done() }})
	for range requestCount {
		env.sendRaw(t, "GET /hot HTTP/1.0\r\n\r\n")
	}
	require.Eventually(t, func() bool { return env.sumLoads() == requestCount }, testTimeout, pollInterval)
	for id, load := range env.transport.Loads() {
		assert.LessOrEqual(t, load, 13+2, id) // ceil(1.25 × 40 / 4) and the slack
	}
}

func TestUnusualUpgradesSuspendNoBackend(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 3, offersHTTP2: true})
	path := env.findPath(t, 0)
	assert.Equal(t, env.ids[0], env.sendRequest(t, http.MethodGet, path, "Connection", "Upgrade", "Upgrade", "h2c").backendID)
	assert.Equal(t, http.StatusBadGateway, env.sendRequest(t, http.MethodGet, path, "Connection", "Upgrade", "Upgrade", "é").status)
	assert.Equal(t, env.ids[0], env.sendRequest(t, http.MethodGet, path).backendID)
	assert.Empty(t, env.picker.Suspended())
}

func TestFailingBackendIsSuspendedUntilItRecovers(t *testing.T) {
	for name, test := range map[string]struct {
		probeTimeout time.Duration
		handler      http.HandlerFunc
	}{
		"hangs":       {shortTimeout, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		"answers 503": {testTimeout, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }},
	} {
		t.Run(name, func(t *testing.T) {
			var hasRecovered atomic.Bool
			env := newTestEnv(t, envConfig{backendCount: 3, handler: func(index int, w http.ResponseWriter, r *http.Request) {
				if index == 0 && r.URL.Path == "/" && !hasRecovered.Load() {
					test.handler(w, r)
					return
				}
				w.WriteHeader(http.StatusNotFound)
			}})
			path := env.findPath(t, 0)
			waitUntilServedBy := func(id string) { // on a slow machine, other probes may time out too
				require.Eventually(t, func() bool { return env.sendRequest(t, http.MethodGet, path).backendID == id }, testTimeout, pollInterval)
			}
			env.startProbes(t, test.probeTimeout)
			env.waitUntilSuspended(t, env.ids[0])
			require.NoError(t, env.setBackends(env.ids[:2]))
			if test.probeTimeout == testTimeout {
				assert.Equal(t, env.ids[:1], env.picker.Suspended(), "a resize keeps the suspension")
			}
			waitUntilServedBy(env.ids[1])

			hasRecovered.Store(true)
			waitUntilServedBy(env.ids[0])
			env.waitUntilSuspended(t)
		})
	}
}

func TestFailedProbesSuspendAtMostHalfOfTheBackends(t *testing.T) {
	const backendCount = 10
	for failingCount, expectedCount := range map[int]int{9: 5, 10: 0} {
		t.Run(fmt.Sprint(failingCount), func(t *testing.T) {
			var probeCount atomic.Int64
			env := newTestEnv(t, envConfig{backendCount: backendCount, handler: func(index int, _ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/" && probeCount.Add(1) > 0 && index < failingCount {
					panic(http.ErrAbortHandler)
				}
			}})
			env.startProbes(t, testTimeout)
			require.Eventually(t, func() bool { return probeCount.Load() > 4*backendCount }, testTimeout, pollInterval)
			assert.Len(t, env.picker.Suspended(), expectedCount)
			assert.Equal(t, http.StatusOK, env.sendRequest(t, http.MethodGet, "/a").status)
		})
	}
}

func TestPathAndQueryArriveUnchanged(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 1, handler: func(_ int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Target", r.RequestURI)
	}})
	for target := range strings.FieldsSeq("/x?id=1;v=2 /x?q=100%&b=1 /x?b=1&a=%7e+ /x? /a%2Fb /a%2Fb|c /é //a/../b //a%2Fb /%7e") {
		assert.Equal(t, target, env.fetchHeader(t, "GET "+target).Get("Target"))
	}
}

func TestResponseHeadersAreUnchanged(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 1, handler: func(_ int, w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hints" {
			w.WriteHeader(http.StatusEarlyHints)
		}
		w.Header()["Content-Type"] = r.Header["Accept"]
		if r.Header.Get("Accept-Encoding") == "gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("ETag", `"gzip"`)
			_ = gzip.NewWriter(w).Close()
		} else {
			w.Header().Set("ETag", `"plain"`)
			_, _ = io.WriteString(w, "<html>")
		}
	}})
	fetchHeaders := func(path string, header ...string) []string {
		actual := env.sendRequest(t, http.MethodGet, path, header...).header
		return []string{actual.Get("ETag"), actual.Get("Content-Encoding"), actual.Get("Content-Type")}
	}
	// The server guesses a type only if the body wins a race with the first flush, so hide Flush.
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		env.ServeHTTP(struct{ http.ResponseWriter }{w}, r)
	}))
	defer front.Close()
	env.address = front.Listener.Addr().String()
	for _, path := range []string{"/", "/hints"} {
		assert.Equal(t, []string{`"plain"`, "", ""}, fetchHeaders(path))
		assert.Equal(t, []string{`"gzip"`, "gzip", "a/b"}, fetchHeaders(path, "Accept-Encoding", "gzip", "Accept", "a/b"))
	}
}

func TestResponseMayStartBeforeTheRequestBodyEnds(t *testing.T) {
	for _, contentLength := range [][]string{nil, {"6"}} {
		env := newTestEnv(t, envConfig{backendCount: 1, handler: func(_ int, w http.ResponseWriter, r *http.Request) {
			controller := http.NewResponseController(w)
			_ = controller.EnableFullDuplex()
			w.Header()["Content-Length"] = contentLength
			_, _ = io.CopyN(w, r.Body, 3)
			_ = controller.Flush()
			_, _ = io.Copy(w, r.Body)
		}})
		conn := env.sendRaw(t, "POST /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3\r\none\r\n")
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		_, err = io.WriteString(conn, "3\r\ntwo\r\n0\r\n\r\n")
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		assert.Equal(t, "onetwo", string(body))
	}
}

type zeroReader struct{}

func (zeroReader) Read(b []byte) (int, error) { clear(b); return len(b), nil }

func TestIdlePeerStopsCountingAsLoad(t *testing.T) {
	const upload = "POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000000\r\n\r\n"
	for name, test := range map[string]struct {
		request       string
		bodyByteCount int64
		writeResponse func(w http.ResponseWriter)
	}{
		"client stops reading": {request: "GET / HTTP/1.0\r\n\r\n", writeResponse: func(w http.ResponseWriter) { _, _ = io.Copy(w, zeroReader{}) }},
		"client stops reading after an upgrade": {
			request: "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: a\r\n\r\n",
			writeResponse: func(w http.ResponseWriter) {
				if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
					_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: a\r\n\r\n"), zeroReader{}))
					_ = conn.Close()
				}
			},
		},
		"client stops sending":  {request: upload, bodyByteCount: 10_000},
		"backend stops reading": {request: upload, bodyByteCount: 1e12},
		"backend never answers": {request: "GET / HTTP/1.0\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var isDelivered atomic.Bool
			env := newTestEnv(t, envConfig{backendCount: 1, idleTimeout: shortTimeout, handler: func(_ int, w http.ResponseWriter, _ *http.Request) {
				if isDelivered.Store(true); test.writeResponse != nil {
					test.writeResponse(w)
				}
				<-t.Context().Done()
			}})
			require.Eventually(t, func() bool { // a slow machine may time out before the request is delivered
				if isDelivered.Load() {
					return true
				}
				conn := env.sendRaw(t, test.request)
				go func() { _, _ = io.CopyN(conn, zeroReader{}, test.bodyByteCount) }()
				return false
			}, testTimeout, shortTimeout/2)
			env.waitUntilIdle(t)
		})
	}
}

func TestActiveTransferMayOutlastTheIdleTimeout(t *testing.T) {
	const stepCount = 8
	writeSlowly := func(write func()) {
		for range stepCount {
			write()
			time.Sleep(shortTimeout / 4)
		}
	}
	env := newTestEnv(t, envConfig{backendCount: 1, idleTimeout: shortTimeout, handler: func(_ int, w http.ResponseWriter, r *http.Request) {
		byteCount, _ := io.Copy(io.Discard, r.Body)
		writeSlowly(func() {
			_, _ = fmt.Fprint(w, byteCount)
			_ = http.NewResponseController(w).Flush()
		})
	}})
	require.Eventually(t, func() bool { // on a slow machine, a step may exceed the timeout
		conn := env.sendRaw(t, fmt.Sprintf("POST /a HTTP/1.0\r\nContent-Length: %d\r\n\r\n", stepCount))
		writeSlowly(func() { _, _ = io.WriteString(conn, "x") })
		response, _ := io.ReadAll(conn)
		return strings.HasSuffix(string(response), strings.Repeat(fmt.Sprint(stepCount), stepCount))
	}, testTimeout, pollInterval)
}
