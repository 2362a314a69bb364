package httpring

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/hashring/hashring"
)

// A responseBody holds the lease of a request until its response ends.
type responseBody struct {
	io.ReadCloser
	lease         hashring.Lease
	stopAfterFunc func() bool // nil if the request's context is not watched
}

// attach makes response release lease when it ends.
func (b *responseBody) attach(response *http.Response, lease hashring.Lease) {
	// HTTP/2 does not give NoBody to a 304 with a Content-Length, or to a flushed header.
	if response.Body == http.NoBody || response.StatusCode == http.StatusNoContent || response.StatusCode == http.StatusNotModified {
		lease.Release()
		return
	}
	b.ReadCloser, b.lease = response.Body, lease
	ctx := response.Request.Context()
	if conn, isUpgraded := response.Body.(io.ReadWriteCloser); isUpgraded {
		// A client's connection outlives the context of its handshake. A ReverseProxy's
		// does not, and ReverseProxy fails to close one whose protocol it rejects.
		if response.Request.RequestURI != "" {
			b.stopAfterFunc = context.AfterFunc(ctx, func() {
				_ = conn.Close()
				lease.Release()
			})
		}
		response.Body = upgradedBody{conn, b}
		return
	}
	if ctx.Done() != nil {
		b.stopAfterFunc = context.AfterFunc(ctx, lease.Release)
	}
	response.Body = b
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.releaseLease()
	}
	return n, err
}

func (b *responseBody) Close() error {
	defer b.releaseLease()
	return b.ReadCloser.Close()
}

func (b *responseBody) releaseLease() {
	if b.stopAfterFunc != nil {
		b.stopAfterFunc()
	}
	b.lease.Release()
}

// An upgradedBody is the body of a 101 response. The end of its input does not
// release the lease, as the other direction may still be open.
type upgradedBody struct {
	io.ReadWriter
	io.Closer
}

func (b upgradedBody) CloseWrite() error {
	if conn, ok := b.ReadWriter.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return fmt.Errorf("httpring: CloseWrite: %w", http.ErrNotSupported)
}
