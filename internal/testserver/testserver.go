// Package testserver runs server programs on loopback for tests. A test whose
// program is not installed is skipped, unless the CI environment variable is set.
package testserver

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	maxStartAttempts = 3
	startTimeout     = 20 * time.Second
	pollInterval     = 10 * time.Millisecond
)

// Server is a running process. It is killed by Stop, or when its test ends.
type Server struct {
	Addr string // host:port, or the path of a Unix socket
	Stop func() // kills the process and waits for it to exit; idempotent
}

// SkipIfUnavailable skips the test if err, the result of looking for a
// prerequisite, is not nil. If CI is set, it fails the test instead.
func SkipIfUnavailable(t testing.TB, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// Start runs program in a temporary directory, and waits until it accepts
// connections. buildArgs returns the arguments that make it listen on the given
// port of 127.0.0.1; it is called again for each attempt.
func Start(t testing.TB, program string, buildArgs func(port string) []string) Server {
	t.Helper()
	return StartAt(t, "tcp", "127.0.0.1:0", program, buildArgs)
}

// StartAt is like Start for any local address; port 0 selects a free port. If
// network is "unix", buildArgs receives the socket path.
func StartAt(t testing.TB, network, address, program string, buildArgs func(port string) []string) Server {
	t.Helper()
	path, err := exec.LookPath(program)
	SkipIfUnavailable(t, err)

	// Another process can bind the port before the server does. The server then
	// exits, and the next attempt uses another port.
	var output bytes.Buffer
	for range maxStartAttempts {
		freeAddress, port := FindFreeAddress(t, network, address)
		cmd := exec.Command(path, buildArgs(port)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &output, &output
		require.NoError(t, cmd.Start())
		exited := make(chan struct{})
		go func() {
			_ = cmd.Wait() // always an error, since stop kills the process
			close(exited)
		}()
		stop := sync.OnceFunc(func() {
			_ = cmd.Process.Kill()
			<-exited
		})
		t.Cleanup(stop)
		if waitUntilListening(network, freeAddress, exited) {
			return Server{Addr: freeAddress, Stop: stop}
		}
		stop()
	}
	require.FailNow(t, program+" did not start", output.String())
	return Server{}
}

// FindFreeAddress binds and releases address, in which port 0 selects a free
// port. It returns the bound address and its port, or the path twice if network
// is "unix". An address that cannot be bound is handled by SkipIfUnavailable.
func FindFreeAddress(t testing.TB, network, address string) (freeAddress, port string) {
	t.Helper()
	listener, err := net.Listen(network, address)
	SkipIfUnavailable(t, err)
	require.NoError(t, listener.Close())
	freeAddress = listener.Addr().String()
	if network == "unix" {
		return freeAddress, freeAddress
	}
	_, port, err = net.SplitHostPort(freeAddress)
	require.NoError(t, err)
	return freeAddress, port
}

// waitUntilListening reports whether address accepts a connection before exited
// is closed or startTimeout elapses.
func waitUntilListening(network, address string, exited <-chan struct{}) bool {
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		select {
		case <-exited:
			return false
		case <-time.After(pollInterval):
		}
		if conn, err := net.Dial(network, address); err == nil {
			return conn.Close() == nil
		}
	}
	return false
}
