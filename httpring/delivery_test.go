package httpring_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/httpring"
)

func TestUnsentRequestFailsOver(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		var deliveryCount atomic.Int64
		config.backendCount = 5
		config.handler = func(index int, w http.ResponseWriter, r *http.Request) { deliveryCount.Add(1); echoBody(index, w, r) }
		env := newTestEnv(t, config)
		env.refuseDials(0)
		env.refuseDials(1)
		env.setAddress("uncertified.test", env.servers[2].Listener.Addr().String())
		require.NoError(t, env.ring.Add(
			hashring.Node{ID: env.ids[2], Value: "https://uncertified.test"},
			hashring.Node{ID: env.ids[3], Value: "malformed:address"},
		))
		for index := range env.ids {
			for _, text := range []string{"", "order", strings.Repeat("x", 100_000)} {
				tracked := newTrackedBody(text)
				for _, body := range []io.Reader{strings.NewReader(text), tracked} {
					actual := fetchResult(env.client, env.newRequest(http.MethodPost, env.findPath(index), body))
					require.Equal(t, result{backendID: env.ids[4], body: text}, actual)
					assert.EqualValues(t, 1, deliveryCount.Swap(0))
				}
				tracked.waitUntilClosedOnce(t)
			}
		}
		assert.Empty(t, env.ring.Suspended())
	})
}

func TestEachBackendIsTriedOnceAndTheLastErrorIsReturned(t *testing.T) {
	transport, ring := newTransport(t, httpring.Config{Base: &http.Transport{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, errors.New("cannot dial " + address)
	}}}, "a:1", "b:1", "c:1")
	var expected, actual []string
	for node := range ring.Walk("/") {
		expected = append(expected, node.ID)
	}
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(address string) { actual = append(actual, address) }})
	body := newTrackedBody("order")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, serviceURL, body)
	require.NoError(t, err)
	require.ErrorContains(t, fetchResult(&http.Client{Transport: transport}, request).err, "cannot dial "+expected[2])
	assert.Equal(t, expected, actual)
	body.waitUntilClosedOnce(t)
}

func TestFailedGetBodyFailsTheRequest(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 2})
	env.refuseDials(0)
	request := env.newRequest(http.MethodPost, env.findPath(0), strings.NewReader("order"))
	request.GetBody = func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }
	require.ErrorIs(t, fetchResult(env.client, request).err, io.ErrClosedPipe)
}

func TestInvalidOrCancelledRequestDoesNotFailOver(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 2})
	request := env.newRequest(http.MethodGet, "/", nil)
	request.Header.Set("Name", "\n")
	require.ErrorContains(t, fetchResult(env.client, request).err, "invalid header")

	env.refuseDials(0)
	ctx, cancel := context.WithCancel(t.Context())
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { cancel() }})
	body := newTrackedBody("order")
	require.ErrorIs(t, fetchResult(env.client, env.newRequest(http.MethodPost, env.findPath(0), body).WithContext(ctx)).err, context.Canceled)
	body.waitUntilClosedOnce(t)
	assert.Zero(t, env.getDialCounter(getBackendHost(1)).Load())
}

func TestHangingBackendKeepsTheRequestUntilItsContextEnds(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		ctx, cancel := context.WithCancel(t.Context())
		config.backendCount = 2
		config.handler = func(_ int, _ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() }
		env := newTestEnv(t, config)
		require.ErrorIs(t, fetchResult(env.client, env.newRequest(http.MethodGet, env.findPath(0), nil).WithContext(ctx)).err, context.Canceled)
		waitUntilIdle(t, env.transport)
		assert.Zero(t, env.getDialCounter(getBackendHost(1)).Load())
	})
}

// net/http alone would resend the idempotent requests on every idle connection.
func TestAbortedRequestIsNotDeliveredAgain(t *testing.T) {
	const idleCount = 5
	forEachMode(t, func(t *testing.T, config envConfig) {
		var deliveryCount atomic.Int64
		var waitForAll atomic.Value
		config.backendCount = 2
		config.handler = func(_ int, _ http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Abort") != "" {
				_, _ = io.Copy(io.Discard, r.Body)
				deliveryCount.Add(1)
				panic(http.ErrAbortHandler)
			}
			waitForAll.Load().(func())()
		}
		env := newTestEnv(t, config)
		for _, test := range []struct{ method, body, header string }{
			{http.MethodGet, "", ""}, {http.MethodHead, "", ""}, {http.MethodGet, "query", ""},
			{http.MethodPost, "", ""}, {http.MethodPost, "order", ""}, {http.MethodPut, "order", ""}, {http.MethodDelete, "", ""},
			{http.MethodPatch, "", ""}, {http.MethodOptions, "", ""}, {http.MethodTrace, "", ""}, {"QUERY", "query", ""},
			{http.MethodPost, "", "Idempotency-Key"}, {http.MethodPost, "order", "Idempotency-Key"}, {http.MethodPost, "", "X-Idempotency-Key"},
		} {
			waitForAll.Store(newBarrier(idleCount))
			env.sendConcurrently(idleCount, 1, func(int) string { return env.findPath(0) })

			request := env.newRequest(test.method, env.findPath(0), strings.NewReader(test.body))
			request.Header.Set("Abort", "1")
			if test.header != "" {
				request.Header.Set(test.header, "1")
			}
			require.Error(t, fetchResult(env.client, request).err, test)

			expected := 1
			canRenewBody := test.body == "" || !config.isProxied
			if (test.method == http.MethodGet || test.method == http.MethodHead) && canRenewBody && !config.isHTTP2 {
				expected = 2
			}
			assert.EqualValues(t, expected, deliveryCount.Swap(0), test)
		}
		assert.Zero(t, env.getDialCounter(getBackendHost(1)).Load())
		assert.Empty(t, env.ring.Suspended())
	})
}

func TestGetSurvivesManyDeadIdleConnections(t *testing.T) {
	const idleCount = 5
	var seenClients sync.Map
	waitForAll := newBarrier(idleCount)
	env := newTestEnv(t, envConfig{backendCount: 1, handler: func(index int, w http.ResponseWriter, r *http.Request) {
		if _, isReused := seenClients.LoadOrStore(r.RemoteAddr, true); isReused {
			panic(http.ErrAbortHandler)
		}
		waitForAll()
		echoBody(index, w, r)
	}})
	env.sendConcurrently(idleCount, 1, makePath)
	assert.Equal(t, result{backendID: env.ids[0], body: "query"}, env.sendRequest(http.MethodGet, "/", "query"))
}

func TestGetFailsOverWhenItsBackendStopsUnderIt(t *testing.T) {
	var isStopping atomic.Bool
	env := newTestEnv(t, envConfig{backendCount: 2, handler: func(index int, _ http.ResponseWriter, _ *http.Request) {
		if index == 0 && isStopping.Load() {
			panic(http.ErrAbortHandler)
		}
	}})
	assert.Equal(t, result{backendID: env.ids[0]}, env.sendRequest(http.MethodGet, env.findPath(0), ""))
	isStopping.Store(true)
	env.refuseDials(0)
	assert.Equal(t, result{backendID: env.ids[1]}, env.sendRequest(http.MethodGet, env.findPath(0), ""))
}

// A breakableConn fails every write once isBroken is set.
type breakableConn struct {
	net.Conn
	isBroken *atomic.Bool
}

func (c breakableConn) Write(p []byte) (int, error) {
	if c.isBroken.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func TestPostIsRetriedIfNothingWasWritten(t *testing.T) {
	server := startServer(t, protocol{}, func(w http.ResponseWriter, r *http.Request) { echoBody(0, w, r) }, nil)
	var isBroken atomic.Bool
	transport, _ := newTransport(t, httpring.Config{Base: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		isBroken.Store(false)
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return breakableConn{conn, &isBroken}, err
	}}}, server.URL)
	require.NoError(t, sendGet(t, transport, "/").err)
	isBroken.Store(true)
	request, err := http.NewRequest(http.MethodPost, serviceURL, strings.NewReader("order"))
	require.NoError(t, err)
	assert.Equal(t, result{body: "order"}, fetchResult(&http.Client{Transport: transport}, request))
}

// serveGoAway reads one whole HTTP/2 request from conn, and declares it unprocessed
// with a GOAWAY whose last stream ID is 0 (RFC 9113, section 6.8).
func serveGoAway(conn net.Conn, beforeGoAway func()) error {
	const (
		preface                  = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
		emptySettingsFrame       = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		goAwayFrame              = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"
		headersType              = 1 // DATA is 0
		endStreamFlag      uint8 = 1
	)
	defer func() { _ = conn.Close() }()
	skipCount := int64(len(preface))
	for isComplete := false; !isComplete; {
		var header [9]byte
		_, skipErr := io.CopyN(io.Discard, conn, skipCount)
		if _, err := io.ReadFull(conn, header[:]); err != nil {
			return errors.Join(skipErr, err)
		}
		skipCount = int64(header[0])<<16 | int64(header[1])<<8 | int64(header[2])
		isComplete = header[3] <= headersType && header[4]&endStreamFlag != 0
	}
	beforeGoAway()
	_, err := io.WriteString(conn, emptySettingsFrame+goAwayFrame)
	_, _ = io.Copy(io.Discard, conn)
	return err
}

func TestUnprocessedStreamFailsOverIfItsBodyCanBeRenewed(t *testing.T) {
	for _, isTLS := range []bool{false, true} {
		for _, hasGetBody := range []bool{false, true} {
			env := newTestEnv(t, envConfig{protocol: protocol{isTLS: isTLS, isHTTP2: true}, backendCount: 2, handler: echoBody})
			listener := listenOnLoopback(t)
			if isTLS {
				config, _ := getTestCertificates()
				listener = tls.NewListener(listener, &tls.Config{Certificates: config.Certificates, NextProtos: []string{"h2"}})
			}
			env.setAddress(getBackendHost(0), listener.Addr().String())
			go func() {
				if conn, err := listener.Accept(); assert.NoError(t, err) {
					assert.NoError(t, serveGoAway(conn, func() { env.refuseDials(0) }))
				}
			}()

			request := env.newRequest(http.MethodPost, env.findPath(0), strings.NewReader("order"))
			request.Header.Set("Idempotency-Key", "1")
			if hasGetBody {
				assert.Equal(t, result{backendID: env.ids[1], body: "order"}, fetchResult(env.client, request))
				continue
			}
			request.GetBody = nil
			require.ErrorContains(t, fetchResult(env.client, request).err, "GetBody")
			assert.Zero(t, env.getDialCounter(getBackendHost(1)).Load())
		}
	}
}

func TestRestartsUnderLoadDeliverNoPostTwice(t *testing.T) {
	const clientCount, restartCount, requestsPerStep = 8, 6, 20
	forEachMode(t, func(t *testing.T, config envConfig) {
		var deliveredIDs sync.Map
		config.backendCount, config.config.Factor = 3, 1.25
		config.handler = func(index int, w http.ResponseWriter, r *http.Request) {
			_, isDuplicate := deliveredIDs.LoadOrStore(r.URL.Path, true)
			assert.False(t, isDuplicate, r.URL.Path)
			echoBody(index, w, r)
		}
		env := newTestEnv(t, config)
		env.client.Timeout = testTimeout

		var requestCount, successCount atomic.Int64
		var isDone atomic.Bool
		var clients sync.WaitGroup
		defer clients.Wait()
		defer isDone.Store(true)
		for client := range clientCount {
			clients.Go(func() {
				for !isDone.Load() {
					id := int(requestCount.Add(1))
					text := strings.Repeat(fmt.Sprint(id), id%3)
					request := env.newRequest(http.MethodPost, makePath(id), strings.NewReader(text))
					if client%2 == 0 && !config.isProxied { // the client of the ReverseProxy would itself resend it
						request.Header.Set("Idempotency-Key", fmt.Sprint(id))
					}
					if actual := fetchResult(env.client, request); actual.err == nil {
						successCount.Add(1)
						assert.Equal(t, text, actual.body)
					}
				}
			})
		}
		waitForProgress := func() {
			target := successCount.Load() + requestsPerStep
			require.Eventually(t, func() bool { return successCount.Load() >= target }, testTimeout, pollInterval)
		}
		for restart := range restartCount {
			index := restart % config.backendCount
			waitForProgress()
			env.refuseDials(index)
			if server := env.servers[index].Config; restart%2 == 0 {
				require.NoError(t, server.Close())
			} else {
				go func() { _ = server.Shutdown(t.Context()) }()
			}
			waitForProgress()
			env.startBackend(index)
		}
	})
}
