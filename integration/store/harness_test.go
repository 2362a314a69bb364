//go:build unix

package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/internal/testserver"
)

const (
	// childVariable makes the test binary run the command. If its value is not empty, the command blocks after
	// printing a line with that text, until its standard input is closed.
	childVariable = "STORE_TEST_CHILD"
	testTimeout   = 2 * time.Minute
	pollInterval  = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	blockingText, isChild := os.LookupEnv(childVariable)
	if !isChild {
		os.Exit(m.Run())
	}
	if err := runCommand(context.Background(), os.Args[1:], log.New(blockingWriter(blockingText), "", 0)); err != nil {
		log.Fatal(err)
	}
}

type blockingWriter string

func (text blockingWriter) Write(line []byte) (int, error) {
	count, err := os.Stdout.Write(line)
	if text != "" && bytes.Contains(line, []byte(text)) {
		_, _ = io.Copy(io.Discard, os.Stdin)
	}
	return count, err
}

// A testCluster is an etcd server and a directory, in which a test starts processes.
type testCluster struct {
	transport
	t           *testing.T
	etcdAddress string
}

func newTestCluster(t *testing.T) *testCluster {
	etcd := testserver.Start(t, "etcd", func(port string) []string {
		peerAddress, _ := testserver.FindFreeAddress(t, "tcp", "127.0.0.1:0")
		clientURL, peerURL := "http://127.0.0.1:"+port, "http://"+peerAddress
		return []string{
			"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--initial-cluster", "default=" + peerURL,
		}
	})
	// The path of t.TempDir can be too long for a socket.
	directory, err := os.MkdirTemp("", "store")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	return &testCluster{newTransport(directory), t, etcd.Addr}
}

// A child is a process of the store. It is killed when the test ends.
type child struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.Closer
	exited chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

func (c *child) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.Write(data)
}

func (c *child) getOutput() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.String()
}

// startChild starts a command, given as space-separated words, which blocks after it prints blockingText.
func (c *testCluster) startChild(command, blockingText string) *child {
	t := c.t
	executable, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(executable, append([]string{c.etcdAddress, c.directory}, strings.Fields(command)...)...)
	started := &child{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Env = append(os.Environ(), childVariable+"="+blockingText, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = started, started
	started.stdin, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // waitForSuccess checks the status
		close(started.exited)
	}()
	t.Cleanup(func() {
		started.killProcess()
		if t.Failed() {
			t.Logf("output of %q:\n%s", command, started.getOutput())
		}
		require.NotContains(t, started.getOutput(), "DATA RACE")
	})
	return started
}

// startServer starts a node or a router, and waits until it listens.
func (c *testCluster) startServer(command string) *child {
	server := c.startChild(command, "")
	server.waitForOutput("listening")
	return server
}

func (c *testCluster) runToCompletion(command string) { c.startChild(command, "").waitForSuccess() }

// startStoppedPlanner starts command, and stops it with SIGSTOP once it has loaded a State in phase.
func (c *testCluster) startStoppedPlanner(command, phase string) *child {
	planner := c.startChild(command, phase)
	planner.waitForOutput(phase)
	planner.sendSignal(syscall.SIGSTOP)
	require.NoError(c.t, planner.stdin.Close())
	return planner
}

func (c *child) sendSignal(signal os.Signal) { require.NoError(c.t, c.cmd.Process.Signal(signal)) }

func (c *child) killProcess() {
	_ = c.cmd.Process.Kill() // it may have exited
	<-c.exited
}

func (c *child) waitForOutput(text string) {
	c.t.Helper()
	require.Eventually(c.t, func() bool { return strings.Contains(c.getOutput(), text) }, testTimeout, pollInterval,
		"%v did not print %q", c.cmd.Args[3:], text)
}

func (c *child) waitForSuccess() {
	c.t.Helper()
	select {
	case <-c.exited:
		require.True(c.t, c.cmd.ProcessState.Success(), "%v failed", c.cmd.Args[3:])
	case <-time.After(testTimeout):
		require.FailNow(c.t, "timeout", "%v did not exit", c.cmd.Args[3:])
	}
}
