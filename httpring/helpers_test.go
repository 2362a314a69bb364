package httpring_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/httpring"
)

const (
	testTimeout  = 30 * time.Second // reached only by a failing test
	pollInterval = time.Millisecond
	serviceURL   = "http://service.test"
)

var discardLogger = log.New(io.Discard, "", 0)

// TestMain fails if a connection or a request outlives the tests.
func TestMain(m *testing.M) {
	exitCode := m.Run()
	buffer := make([]byte, 1<<20)
	for deadline := time.Now().Add(testTimeout); exitCode == 0; time.Sleep(pollInterval) {
		stacks := string(buffer[:runtime.Stack(buffer, true)])
		if !strings.Contains(stacks, "net/http") && !strings.Contains(stacks, "/httpring.") {
			break
		}
		if time.Now().After(deadline) {
			fmt.Fprintln(os.Stderr, "leaked goroutines:\n"+stacks)
			exitCode = 1
		}
	}
	os.Exit(exitCode)
}

// A protocol is what the backends of a test speak. The zero value is plain HTTP/1.1.
type protocol struct{ isTLS, isHTTP2 bool }

var allProtocols = map[string]protocol{"http1": {}, "http1-tls": {isTLS: true}, "h2c": {isHTTP2: true}, "h2": {isTLS: true, isHTTP2: true}}

func (p protocol) newProtocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!p.isHTTP2 || p.isTLS)
	protocols.SetHTTP2(p.isHTTP2 && p.isTLS)
	protocols.SetUnencryptedHTTP2(p.isHTTP2 && !p.isTLS)
	return protocols
}

// startServer starts a server on loopback. configure may be nil.
func startServer(t testing.TB, p protocol, handler http.HandlerFunc, configure func(*http.Server)) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog, server.Config.Protocols, server.EnableHTTP2 = discardLogger, p.newProtocols(), p.isHTTP2
	if configure != nil {
		configure(server.Config)
	}
	if p.isTLS {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

// getTestCertificates returns the server and client configurations of httptest's
// certificate, which is valid for 127.0.0.1 and *.example.com.
var getTestCertificates = sync.OnceValues(func() (serverConfig, clientConfig *tls.Config) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS, server.Client().Transport.(*http.Transport).TLSClientConfig
})

func newClientTLSConfig() *tls.Config {
	_, config := getTestCertificates()
	return &tls.Config{RootCAs: config.RootCAs}
}

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// reserveRefusingAddress returns an address that refuses connections. Its port stays
// bound, so that no other process can listen on it.
func reserveRefusingAddress(t *testing.T) string {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn, err := dialer.Dial("tcp", listenOnLoopback(t).Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

// newTransport returns a Transport over addresses that must have no load when the test ends.
func newTransport(t testing.TB, config httpring.Config, addresses ...string) (*httpring.Transport, *hashring.Ring) {
	ring, err := hashring.NewRing(hashring.NodesOf(addresses...))
	require.NoError(t, err)
	transport, err := httpring.NewTransport(ring, config)
	require.NoError(t, err)
	t.Cleanup(func() {
		waitUntilIdle(t, transport)
		transport.CloseIdleConnections()
	})
	return transport, ring
}

func sumLoads(transport *httpring.Transport) (total int) {
	for _, load := range transport.Loads() {
		total += load
	}
	return total
}

func waitUntilIdle(t testing.TB, transport *httpring.Transport) {
	t.Helper()
	require.Eventually(t, func() bool { return sumLoads(transport) == 0 }, testTimeout, pollInterval, "a load leaked")
}

type envConfig struct {
	protocol
	isProxied    bool // the client goes through a ReverseProxy
	backendCount int
	handler      func(backendIndex int, w http.ResponseWriter, r *http.Request)
	config       httpring.Config // Base may set all but the dialer, TLS and the protocols
}

// forEachMode runs test for each protocol, with a Client and with a ReverseProxy.
func forEachMode(t *testing.T, test func(*testing.T, envConfig)) {
	for name, p := range allProtocols {
		for mode, isProxied := range map[string]bool{"client": false, "proxy": true} {
			t.Run(name+"/"+mode, func(t *testing.T) { test(t, envConfig{protocol: p, isProxied: isProxied}) })
		}
	}
}

// A testEnv is a Transport over servers on loopback. Its dialer resolves only the names
// given to setAddress, so no request can leave the test.
type testEnv struct {
	envConfig
	t               *testing.T
	ring            *hashring.Ring
	transport       *httpring.Transport
	client          *http.Client
	baseURL         string
	ids             []string
	servers         []*httptest.Server
	refusingAddress string

	mu         sync.RWMutex // held during a dial, so that it never reaches a closed port
	addresses  map[string]string
	dialCounts sync.Map // host → *atomic.Int64
}

func newTestEnv(t *testing.T, config envConfig) *testEnv {
	e := &testEnv{envConfig: config, t: t, baseURL: serviceURL, addresses: map[string]string{}, refusingAddress: reserveRefusingAddress(t)}
	scheme := "http://"
	if config.isTLS {
		scheme = "https://"
	}
	e.servers = make([]*httptest.Server, config.backendCount)
	for i := range config.backendCount {
		e.ids = append(e.ids, scheme+getBackendHost(i))
		e.startBackend(i)
	}
	if e.config.Base == nil {
		e.config.Base = &http.Transport{MaxIdleConnsPerHost: 64}
	}
	base := e.config.Base
	base.DialContext, base.Protocols, base.TLSClientConfig = e.dialHost, config.newProtocols(), newClientTLSConfig()
	base.TLSHandshakeTimeout = testTimeout
	e.transport, e.ring = newTransport(t, e.config, e.ids...)
	e.client = &http.Client{Transport: e.transport}
	if config.isProxied {
		proxy := &httputil.ReverseProxy{Transport: e.transport, Rewrite: func(*httputil.ProxyRequest) {}, ErrorLog: discardLogger}
		front := startServer(t, protocol{}, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			proxy.ServeHTTP(w, r)
		}, nil)
		e.client, e.baseURL = front.Client(), front.URL
	}
	return e
}

func getBackendHost(index int) string { return fmt.Sprintf("b%d.example.com", index) }

func (e *testEnv) startBackend(index int) {
	id := e.ids[index]
	e.servers[index] = startServer(e.t, e.protocol, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Backend", id)
		if e.handler != nil {
			e.handler(index, w, r)
		}
	}, nil)
	e.setAddress(getBackendHost(index), e.servers[index].Listener.Addr().String())
}

func (e *testEnv) setAddress(host, address string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.addresses[host] = address
}

// refuseDials makes new connections to a backend fail.
func (e *testEnv) refuseDials(index int) { e.setAddress(getBackendHost(index), e.refusingAddress) }

func (e *testEnv) getDialCounter(host string) *atomic.Int64 {
	counter, _ := e.dialCounts.LoadOrStore(host, new(atomic.Int64))
	return counter.(*atomic.Int64)
}

func (e *testEnv) dialHost(ctx context.Context, network, hostPort string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(hostPort)
	e.getDialCounter(host).Add(1)
	e.mu.RLock()
	defer e.mu.RUnlock()
	address, found := e.addresses[host]
	if !found {
		return nil, fmt.Errorf("unknown test host %q", hostPort)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func makePath(i int) string { return fmt.Sprint("/object/", i) }

// findPath returns a path whose preference order starts with the backend at index.
func (e *testEnv) findPath(index int) string {
	for i := 0; ; i++ {
		if node, err := e.ring.Pick(makePath(i)); err != nil || node.ID == e.ids[index] {
			return makePath(i)
		}
	}
}

func (e *testEnv) newRequest(method, path string, body io.Reader) *http.Request {
	request, err := http.NewRequestWithContext(e.t.Context(), method, e.baseURL+path, body)
	assert.NoError(e.t, err)
	return request
}

// A result is a complete response. A 502 from the ReverseProxy counts as an error.
type result struct {
	backendID, body string
	err             error
}

func fetchResult(client *http.Client, request *http.Request) result {
	response, err := client.Do(request)
	if err != nil {
		return result{err: err}
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusBadGateway {
		err = errors.New(response.Status)
	}
	return result{response.Header.Get("Backend"), string(body), errors.Join(err, response.Body.Close())}
}

func (e *testEnv) sendRequest(method, path, body string) result {
	return fetchResult(e.client, e.newRequest(method, path, strings.NewReader(body)))
}

// sendConcurrently sends GETs from clientCount goroutines, checks that all succeed,
// and returns their count by backend ID.
func (e *testEnv) sendConcurrently(clientCount, requestsPerClient int, getPath func(i int) string) map[string]int {
	var clients sync.WaitGroup
	var mu sync.Mutex
	counts := map[string]int{}
	for client := range clientCount {
		clients.Go(func() {
			for i := range requestsPerClient {
				actual := e.sendRequest(http.MethodGet, getPath(client*requestsPerClient+i), "")
				assert.NoError(e.t, actual.err) //nolint:testifylint // not the test's goroutine
				mu.Lock()
				counts[actual.backendID]++
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	return counts
}

// newBarrier returns a function that blocks until it has been called callCount times.
func newBarrier(callCount int64) func() {
	var arrivedCount atomic.Int64
	released := make(chan struct{})
	return func() {
		if arrivedCount.Add(1) == callCount {
			close(released)
		}
		<-released
	}
}

func echoBody(_ int, w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// A trackedBody fails if it is read after Close, and has no automatic GetBody.
type trackedBody struct {
	reader     io.Reader
	closeCount atomic.Int64
}

func newTrackedBody(text string) *trackedBody { return &trackedBody{reader: strings.NewReader(text)} }

func (b *trackedBody) Read(p []byte) (int, error) {
	if b.closeCount.Load() > 0 {
		return 0, os.ErrClosed
	}
	return b.reader.Read(p)
}

func (b *trackedBody) Close() error { b.closeCount.Add(1); return nil }

func (b *trackedBody) waitUntilClosedOnce(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return b.closeCount.Load() == 1 }, testTimeout, pollInterval)
}
