package memcachering_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/memcachering"
)

type serverMode int

const (
	modeServing  serverMode = iota
	modeRefusing            // dials fail
	modeSilent              // commands are read and not answered
)

// A scriptedServer answers version, delete and metadump as memcached's doc/protocol.txt and
// crawler.c specify, over unbuffered in-memory connections. As in memcached 1.6.18, a delete
// waits while a dump is unread.
type scriptedServer struct {
	dumpHeader string // "OK\r\n" since memcached 1.6.43
	onDumpEnd  func() // called before deletes are unblocked
	itemLock   chan struct{}

	mu        sync.Mutex
	mode      serverMode
	keys      map[string]bool
	replies   map[string][]string // by verb: each replaces one reply; one without a final "\n" also closes the connection
	counts    map[string]int      // of commands, by verb
	dialCount int
	openCount int
}

// A scriptedCluster is scripted servers by address.
type scriptedCluster map[string]*scriptedServer

// newScriptedCluster returns empty servers, and a selector that has and dials them.
func newScriptedCluster(t testing.TB, addresses ...string) (scriptedCluster, *memcachering.Selector) {
	t.Helper()
	cluster := scriptedCluster{}
	for _, address := range addresses {
		cluster[address] = &scriptedServer{
			itemLock: make(chan struct{}, 1),
			keys:     map[string]bool{},
			replies:  map[string][]string{},
			counts:   map[string]int{},
		}
	}
	selector := &memcachering.Selector{DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
		if !assert.Contains(t, cluster, address, "dialed an unknown address") {
			return nil, syscall.ECONNREFUSED
		}
		return cluster[address].openConnection()
	}}
	require.NoError(t, selector.SetServers(addresses...))
	return cluster, selector
}

func (c scriptedCluster) storeKeys(keys []string) {
	for _, server := range c {
		server.storeKeys(keys)
	}
}

func (s *scriptedServer) storeKeys(keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		s.keys[key] = true
	}
}

func (s *scriptedServer) listKeys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.keys))
}

func (s *scriptedServer) setMode(mode serverMode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mode = mode
}

func (s *scriptedServer) getDialCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dialCount
}

func (s *scriptedServer) openConnection() (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialCount++
	if s.mode == modeRefusing {
		return nil, syscall.ECONNREFUSED
	}
	s.openCount++
	client, server := net.Pipe()
	go s.serveConnection(server)
	return client, nil
}

func (s *scriptedServer) serveConnection(conn net.Conn) {
	defer func() {
		_ = conn.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.openCount--
	}()
	reader, writer := bufio.NewReader(conn), bufio.NewWriter(conn)
	for {
		line, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		keepsOpen := s.runCommand(strings.TrimSuffix(line, "\r\n"), writer)
		if buffered, _ := reader.Peek(reader.Buffered()); !keepsOpen || !slices.Contains(buffered, '\n') {
			if err := writer.Flush(); err != nil || !keepsOpen {
				return
			}
		}
	}
}

func (s *scriptedServer) runCommand(command string, writer io.Writer) (keepsOpen bool) {
	verb, argument, _ := strings.Cut(command, " ")
	s.mu.Lock()
	s.counts[verb]++
	mode, replies := s.mode, s.replies[verb]
	if len(replies) > 0 {
		s.replies[verb] = replies[1:]
	}
	s.mu.Unlock()

	reply := "ERROR\r\n"
	switch {
	case mode == modeSilent:
		return true
	case len(replies) > 0:
		reply = replies[0]
	case command == "version":
		reply = "VERSION 1.6.47\r\n"
	case verb == "gets":
		reply = "END\r\n"
	case verb == "delete":
		reply = s.deleteKey(argument)
	case command == "lru_crawler metadump hash":
		s.writeDump(writer)
		reply = "END\r\n"
	}
	_, _ = io.WriteString(writer, reply)
	return strings.HasSuffix(reply, "\n")
}

func (s *scriptedServer) deleteKey(key string) (reply string) {
	s.itemLock <- struct{}{}
	defer func() { <-s.itemLock }()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.keys[key] {
		return "NOT_FOUND\r\n"
	}
	delete(s.keys, key)
	return "DELETED\r\n"
}

func (s *scriptedServer) writeDump(writer io.Writer) {
	s.itemLock <- struct{}{}
	defer func() { <-s.itemLock }()
	_, _ = io.WriteString(writer, s.dumpHeader)
	for _, key := range s.listKeys() {
		encoded := strings.ReplaceAll(url.QueryEscape(key), "+", "%20")
		_, _ = fmt.Fprintf(writer, "key=%s exp=-1 la=1700000000 cas=1 fetch=no cls=1 size=70 flags=0 \n", encoded)
	}
	if s.onDumpEnd != nil {
		s.onDumpEnd()
	}
}
