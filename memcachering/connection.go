package memcachering

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// A connection carries the text protocol for a probe or a sweep. It closes when its
// context ends, and its reads and writes then return the context's error.
type connection struct {
	ctx       context.Context
	netConn   net.Conn
	reader    *bufio.Reader
	stopClose func() bool
}

func openConnection(ctx context.Context, dial dialFunc, network, address string) (*connection, error) {
	netConn, err := dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &connection{
		ctx:       ctx,
		netConn:   netConn,
		reader:    bufio.NewReader(netConn),
		stopClose: context.AfterFunc(ctx, func() { _ = netConn.Close() }),
	}, nil
}

func (c *connection) close() {
	c.stopClose()
	_ = c.netConn.Close()
}

func (c *connection) Write(data []byte) (int, error) {
	n, err := c.netConn.Write(data)
	if err != nil {
		return n, cmp.Or(c.ctx.Err(), err)
	}
	return n, nil
}

// readLine returns a reply line without its terminator, valid until the next call. A dump
// ends its item lines with "\n", and all other lines end with "\r\n".
func (c *connection) readLine() ([]byte, error) {
	line, err := c.reader.ReadSlice('\n')
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("reading the reply: %w", cmp.Or(c.ctx.Err(), err))
	}
	return bytes.TrimRight(line, "\r\n"), nil
}

// requestVersion returns nil if the server answers "version" on a new connection.
func requestVersion(ctx context.Context, dial dialFunc, network, address string) error {
	conn, err := openConnection(ctx, dial, network, address)
	if err != nil {
		return err
	}
	defer conn.close()
	if _, err := io.WriteString(conn, "version\r\n"); err != nil {
		return err
	}
	line, err := conn.readLine()
	if err == nil && !bytes.HasPrefix(line, []byte("VERSION")) {
		return newReplyError("version", line)
	}
	return err
}

func newReplyError(command string, line []byte) error {
	return fmt.Errorf("unexpected reply to %q: %.100q", command, line)
}

// withIdleTimeout returns a dialFunc whose dial, and each read and write of whose
// connections, fails after timeout.
func withIdleTimeout(dial dialFunc, timeout time.Duration) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return idleTimeoutConn{conn, timeout}, nil
	}
}

type idleTimeoutConn struct {
	net.Conn
	timeout time.Duration
}

func (c idleTimeoutConn) Read(buffer []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // on a closed connection, Read has the better error
	return c.Conn.Read(buffer)
}

func (c idleTimeoutConn) Write(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(data)
}
