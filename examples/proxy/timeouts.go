package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// A peer that stops reading or sending would count as load forever. The timeouts of
// net/http cover a whole message, so they would also abort a long transfer. These
// restart at each read or write.

// newBaseTransport returns a transport that times out on a backend that stops reading
// or sends no response header. With its own dialer it speaks only HTTP/1.1, which can
// carry any Upgrade.
func newBaseTransport(idleTimeout time.Duration) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return timeoutConn{conn.(tcpConn), idleTimeout}, nil
		},
		DisableCompression:    true, // or it asks for gzip, and decompresses the body under the gzip's ETag
		MaxIdleConnsPerHost:   64,
		IdleConnTimeout:       90 * time.Second,
		ExpectContinueTimeout: time.Second,
		ResponseHeaderTimeout: idleTimeout,
	}
}

// tcpConn omits ReadFrom, with which io.Copy would bypass Write.
type tcpConn interface {
	net.Conn
	CloseWrite() error
}

// A timeoutConn times out on a client or backend that stops reading.
type timeoutConn struct {
	tcpConn
	idleTimeout time.Duration
}

func (c timeoutConn) Write(b []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.idleTimeout)); err != nil {
		return 0, err
	}
	return c.tcpConn.Write(b)
}

type timeoutListener struct {
	net.Listener
	idleTimeout time.Duration
}

func (l timeoutListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return timeoutConn{conn.(tcpConn), l.idleTimeout}, nil
}

// A timeoutBody times out on a client that stops sending.
type timeoutBody struct {
	io.ReadCloser
	controller  *http.ResponseController
	idleTimeout time.Duration

	// After the body, a new deadline would cancel a long response, to this request or
	// to the next one on the connection.
	isFinished atomic.Bool
}

func (b *timeoutBody) Read(p []byte) (int, error) {
	if !b.isFinished.Load() {
		if err := b.controller.SetReadDeadline(time.Now().Add(b.idleTimeout)); err != nil {
			return 0, err
		}
	}
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.isFinished.Store(true)
	}
	return n, err
}

func (b *timeoutBody) Close() error {
	b.isFinished.Store(true)
	return b.ReadCloser.Close()
}
