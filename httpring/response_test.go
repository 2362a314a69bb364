package httpring_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoadLastsUntilTheResponseEnds(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		shouldAbort := make(chan bool)
		config.backendCount = 1
		config.handler = func(_ int, w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			if r.URL.Path == "/close" || r.URL.Path == "/cancel" {
				<-r.Context().Done()
			} else if <-shouldAbort {
				panic(http.ErrAbortHandler)
			}
		}
		env := newTestEnv(t, config)
		for _, ending := range []string{"/close", "/cancel", "/end", "/fail"} {
			ctx, cancel := context.WithCancel(t.Context())
			response, err := env.client.Do(env.newRequest(http.MethodGet, ending, nil).WithContext(ctx))
			require.NoError(t, err)
			assert.Equal(t, map[string]int{env.ids[0]: 1}, env.transport.Loads(), ending)
			switch ending {
			case "/close":
				require.NoError(t, response.Body.Close())
			case "/cancel":
				cancel()
			default:
				shouldAbort <- ending == "/fail"
				_, err := io.ReadAll(response.Body)
				assert.Equal(t, ending == "/fail", err != nil, err)
			}
			waitUntilIdle(t, env.transport)
			cancel()
			_ = response.Body.Close()
			assert.Zero(t, sumLoads(env.transport))
		}
	})
}

func TestBodylessResponseEndsTheLoadAtOnce(t *testing.T) {
	for name, p := range allProtocols {
		env := newTestEnv(t, envConfig{protocol: p, backendCount: 1, handler: func(_ int, w http.ResponseWriter, r *http.Request) {
			status, _ := strconv.Atoi(r.URL.RawQuery)
			if w.WriteHeader(status); status != http.StatusOK {
				_ = http.NewResponseController(w).Flush()
			}
		}})
		for _, test := range [][2]string{{http.MethodHead, "200"}, {http.MethodGet, "200"}, {http.MethodGet, "204"}, {http.MethodGet, "304"}} {
			response, err := env.client.Do(env.newRequest(test[0], "/?"+test[1], nil))
			require.NoError(t, err)
			assert.Zero(t, sumLoads(env.transport), name, test)
			require.NoError(t, response.Body.Close())
		}
	}
}

func TestPanicInAHookLeaksNoLoad(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 1})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(string) { panic("hook") }})
	assert.Panics(t, func() { fetchResult(env.client, env.newRequest(http.MethodGet, "/", nil).WithContext(ctx)) })
	assert.Zero(t, sumLoads(env.transport))
}

func TestBodiesStreamInBothDirections(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		config.backendCount = 2
		config.handler = func(_ int, w http.ResponseWriter, r *http.Request) {
			controller := http.NewResponseController(w)
			_ = controller.EnableFullDuplex()
			w.Header().Set("Trailer", "Checksum")
			_ = controller.Flush()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				_, _ = w.Write(lines.Bytes())
				_ = controller.Flush()
			}
			w.Header().Set("Checksum", "42")
		}
		env := newTestEnv(t, config)
		env.refuseDials(0)
		reader, writer := io.Pipe()
		response, err := env.client.Do(env.newRequest(http.MethodPost, env.findPath(0), reader))
		require.NoError(t, err)
		for _, expected := range []string{"one", "two"} {
			_, err := io.WriteString(writer, expected+"\n")
			require.NoError(t, err)
			actual, err := io.ReadAll(io.LimitReader(response.Body, 3))
			require.NoError(t, err)
			assert.Equal(t, expected, string(actual))
		}
		require.NoError(t, writer.Close())
		_, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, "42", response.Trailer.Get("Checksum"))
	})
}

// serveUppercase switches to the protocol "upper", which returns the whole input in
// upper case once it ends. It sends on done when it has closed the connection.
func serveUppercase(t *testing.T, done chan<- struct{}) func(int, http.ResponseWriter, *http.Request) {
	return func(_ int, w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: upper\r\n\r\n")
		input, _ := io.ReadAll(buffered)
		_, _ = io.WriteString(conn, strings.ToUpper(string(input)))
		_ = conn.Close()
		done <- struct{}{}
	}
}

func (e *testEnv) newUpgradeRequest(protocolName string) *http.Request {
	request := e.newRequest(http.MethodGet, "/", nil)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocolName}}
	return request
}

func TestUpgradedConnectionIsLoadUntilItIsClosed(t *testing.T) {
	forEachMode(t, func(t *testing.T, config envConfig) {
		if config.isHTTP2 {
			t.Skip("HTTP/2 has no Upgrade")
		}
		config.backendCount, config.handler = 1, serveUppercase(t, make(chan struct{}, 1))
		env := newTestEnv(t, config)
		ctx, cancel := context.WithCancel(t.Context())
		response, err := env.client.Do(env.newUpgradeRequest("upper").WithContext(ctx))
		require.NoError(t, err)
		cancel() // as a WebSocket client does after its handshake

		_, err = io.WriteString(response.Body.(io.Writer), "hello")
		require.NoError(t, err)
		assert.Equal(t, 1, sumLoads(env.transport))
		require.NoError(t, response.Body.(interface{ CloseWrite() error }).CloseWrite())
		actual, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "HELLO", string(actual))
		if !config.isProxied {
			assert.Equal(t, 1, sumLoads(env.transport))
		}
		require.NoError(t, response.Body.Close())
		waitUntilIdle(t, env.transport)
	})
}

func TestUpgradeThatReverseProxyRejectsIsClosed(t *testing.T) {
	done := make(chan struct{}, 1)
	env := newTestEnv(t, envConfig{isProxied: true, backendCount: 1, handler: serveUppercase(t, done)})
	require.ErrorContains(t, fetchResult(env.client, env.newUpgradeRequest("other")).err, "502")
	waitUntilIdle(t, env.transport)
	<-done
}
