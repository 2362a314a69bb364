package httpring_test

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/httpring"
)

func TestProbeFailsFromStatus500AndClosesItsConnection(t *testing.T) {
	for name, p := range allProtocols {
		t.Run(name, func(t *testing.T) {
			var openCount atomic.Int64
			var seenConnections sync.Map
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			server := startServer(t, p, func(w http.ResponseWriter, r *http.Request) {
				_, isReused := seenConnections.LoadOrStore(r.Context().Value(http.LocalAddrContextKey), true) // one pointer for each connection
				assert.False(t, isReused)
				assert.Equal(t, "GET /health", r.Method+" "+r.URL.Path)
				if status, err := strconv.Atoi(r.URL.RawQuery); err == nil {
					w.Header().Set("Location", "/health?500")
					w.WriteHeader(status)
					_ = http.NewResponseController(w).Flush()
				} else {
					cancel()
				}
				<-r.Context().Done() // the response never ends
			}, countOpenConnections(&openCount))
			base := &http.Transport{Protocols: p.newProtocols(), TLSClientConfig: newClientTLSConfig()}
			transport, _ := newTransport(t, httpring.Config{Base: base})
			node := hashring.Node{ID: "backend", Value: server.URL}

			for _, status := range []string{"200", "302", "404", "499"} {
				require.NoError(t, transport.NewProbe("/health?"+status)(ctx, node))
			}
			for _, status := range []string{"500", "503"} {
				require.ErrorContains(t, transport.NewProbe("/health?"+status)(ctx, node), "status "+status)
			}
			require.ErrorIs(t, transport.NewProbe("/health?hang")(ctx, node), context.Canceled)
			require.Eventually(t, func() bool { return openCount.Load() == 0 }, testTimeout, pollInterval)
		})
	}
}

func TestProbeFailsIfOnlyOldConnectionsWork(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 2})
	require.NoError(t, env.sendRequest(http.MethodGet, env.findPath(0), "").err)
	env.refuseDials(0)
	require.ErrorContains(t, env.transport.NewProbe("/")(t.Context(), hashring.Node{ID: env.ids[0]}), env.ids[0])
}

func TestProbeClosesAHangingHandshake(t *testing.T) {
	listener := listenOnLoopback(t)
	transport, _ := newTransport(t, httpring.Config{Base: &http.Transport{TLSHandshakeTimeout: time.Hour}})
	ctx, cancel := context.WithCancel(t.Context())
	probeErr := make(chan error)
	go func() {
		probeErr <- transport.NewProbe("/")(ctx, hashring.Node{ID: "https://" + listener.Addr().String()})
	}()

	conn, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	cancel()
	require.ErrorIs(t, <-probeErr, context.Canceled)
	_, err = io.Copy(io.Discard, conn)
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestProbeRejectsInvalidArguments(t *testing.T) {
	env := newTestEnv(t, envConfig{backendCount: 1})
	node := hashring.Node{ID: env.ids[0]}
	for expected, err := range map[string]error{
		`path "health"`: env.transport.NewProbe("health")(t.Context(), node),
		`path ""`:       env.transport.NewProbe("")(t.Context(), node),
		"%zz":           env.transport.NewProbe("/%zz")(t.Context(), node),
		"nil Context":   env.transport.NewProbe("/")(nil, node),
		`"a:b"`:         env.transport.NewProbe("/")(t.Context(), hashring.Node{ID: "a:b"}),
	} {
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, expected)
	}
}
