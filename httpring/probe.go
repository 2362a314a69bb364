package httpring

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashring/hashring"
)

// NewProbe returns a probe for WatchNodes of package health. It sends a GET for path,
// which may have a query, on a new connection, and closes that, also on a timeout.
// It follows no redirect, and does not count as load.
//
// An error or a status of 500 or more is a failure. If path does not start with "/"
// or is malformed, every call fails with [hashring.ErrInvalid].
func (t *Transport) NewProbe(path string) func(context.Context, hashring.Node) error {
	return func(ctx context.Context, node hashring.Node) error {
		if t.isZero() {
			return errZeroTransport
		}
		request, err := newProbeRequest(ctx, &node, path)
		if err != nil {
			return err
		}
		// A dial or a handshake outlives its request until CloseIdleConnections cancels
		// it. On a shared transport, that call could close another probe's connection.
		transport := cloneTransport(t.unpooled)
		defer transport.CloseIdleConnections()
		response, err := transport.RoundTrip(request)
		if err != nil {
			return fmt.Errorf("httpring: GET %s: %w", request.URL, err)
		}
		_ = response.Body.Close()
		if response.StatusCode >= http.StatusInternalServerError {
			return fmt.Errorf("httpring: GET %s: status %d", request.URL, response.StatusCode)
		}
		return nil
	}
}

func newProbeRequest(ctx context.Context, node *hashring.Node, path string) (*http.Request, error) {
	if !strings.HasPrefix(path, "/") {
		return nil, fmt.Errorf(`%w: httpring.Transport.NewProbe: path %q does not start with "/"`, hashring.ErrInvalid, path)
	}
	target, err := parseAddress(getAddress(node))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.formatURL()+path, nil)
	if err != nil {
		return nil, fmt.Errorf("%w: httpring.Transport.NewProbe: %w", hashring.ErrInvalid, err)
	}
	request.Close = true // or closing the body would first read it
	return request, nil
}
