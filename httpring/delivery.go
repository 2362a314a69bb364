package httpring

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"

	"github.com/hashring/hashring"
)

// A delivery is the state of one Transport.RoundTrip call, across its attempts.
type delivery struct {
	request    *http.Request
	base       *http.Transport // for the next attempt
	resendBase *http.Transport // replaces base at the resend of a GET or HEAD
	unsentBody io.ReadCloser   // an unread body that no attempt owns, or nil
}

func (d *delivery) closeUnsentBody() {
	if d.unsentBody != nil {
		_ = d.unsentBody.Close()
	}
}

// sendToBackend is sendToOrigin for the node of lease, which it releases on failure.
func (d *delivery) sendToBackend(lease hashring.Lease) (response *http.Response, canFailOver bool, err error) {
	defer func() {
		if response == nil {
			lease.Release()
		}
	}()
	target, err := parseAddress(getAddress(lease.Node()))
	if err != nil {
		return nil, true, err
	}
	return d.sendToOrigin(target, lease)
}

// sendToOrigin sends the request to target. The response releases lease when it ends.
// canFailOver reports that no connection could be made and that the request is live.
func (d *delivery) sendToOrigin(target origin, lease hashring.Lease) (response *http.Response, canFailOver bool, err error) {
	a, err := d.newAttempt(target)
	if err != nil {
		return nil, false, err
	}
	response, err = d.base.RoundTrip(&a.request)
	switch {
	case err == nil:
		response.Request = d.request
		a.responseBody.attach(response, lease)
		return response, false, nil
	case a.isConnecting.Load():
		if a.requestBody.ReadCloser != nil {
			d.unsentBody = a.requestBody.ReadCloser
		}
		return nil, d.request.Context().Err() == nil, err
	case a.isResendStopped && isGetOrHead(d.request) && d.base != d.resendBase:
		d.base = d.resendBase // the other idle connections are likely to be dead too
		return d.sendToOrigin(target, lease)
	}
	return nil, false, err
}

// An attempt is one RoundTrip call on a base transport. It holds by value all that
// the call needs, so that one allocation covers it.
//
// http.Transport has a retry loop of its own. Each iteration calls the Proxy function,
// gets a connection, calls the GotConn hook, and only then sends. So an error between
// the two calls means that no connection could be made, and an error from the Proxy
// function is the one way to stop a retry.
type attempt struct {
	request      http.Request
	url          url.URL
	trace        httptrace.ClientTrace
	requestBody  requestBody
	responseBody responseBody

	isReplayable     bool // net/http would resend the request after delivering it
	isPlaintextHTTP2 bool // a connection without TLS speaks HTTP/2
	isResendStopped  bool // the Proxy function has stopped a resend
	isConnecting     atomic.Bool
	usedHTTP1        atomic.Bool // valid only if isReplayable
}

type attemptKey struct{}

func (d *delivery) newAttempt(target origin) (*attempt, error) {
	protocols := d.base.Protocols
	a := &attempt{
		url:              *d.request.URL,
		isReplayable:     isReplayable(d.request),
		isPlaintextHTTP2: protocols != nil && protocols.UnencryptedHTTP2() && !protocols.HTTP1(),
	}
	a.url.Scheme, a.url.Host = target.scheme, target.host
	a.trace.GotConn = a.recordConnection
	ctx := httptrace.WithClientTrace(d.request.Context(), &a.trace)
	a.request = *d.request.WithContext(context.WithValue(ctx, attemptKey{}, a))
	a.request.URL, a.request.Host = &a.url, cmp.Or(d.request.Host, d.request.URL.Host)

	body := d.unsentBody
	d.unsentBody = nil
	switch {
	case d.request.Body == nil || d.request.Body == http.NoBody:
	case d.request.GetBody == nil:
		a.requestBody = requestBody{body, &a.isConnecting}
		a.request.Body = &a.requestBody
	case body == nil: // an earlier attempt has closed it
		var err error
		if a.request.Body, err = d.request.GetBody(); err != nil {
			return nil, fmt.Errorf("httpring: renewing the request body with GetBody: %w", err)
		}
	}
	return a, nil
}

func isGetOrHead(request *http.Request) bool {
	return request.Method == http.MethodGet || request.Method == http.MethodHead || request.Method == ""
}

// isReplayable reports whether http.Transport counts request as idempotent, by the
// rule in its documentation. It then resends it for as long as kept-alive HTTP/1
// connections close under it. It resends other requests only if it wrote nothing.
func isReplayable(request *http.Request) bool {
	if isGetOrHead(request) || request.Method == http.MethodOptions || request.Method == http.MethodTrace {
		return true
	}
	_, hasKey := request.Header["Idempotency-Key"]
	_, hasLegacyKey := request.Header["X-Idempotency-Key"]
	return hasKey || hasLegacyKey
}

func (a *attempt) recordConnection(info httptrace.GotConnInfo) {
	a.isConnecting.Store(false)
	if !a.isReplayable {
		return
	}
	isHTTP2 := a.isPlaintextHTTP2
	if conn, ok := info.Conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		isHTTP2 = conn.ConnectionState().NegotiatedProtocol == "h2"
	}
	if !isHTTP2 { // HTTP/2 retries only streams that the server has not processed
		a.usedHTTP1.Store(true)
	}
}

type proxyFunc = func(*http.Request) (*url.URL, error)

// wrapProxyFunc returns the Proxy function of a base transport. getProxy may be nil.
func wrapProxyFunc(getProxy proxyFunc) proxyFunc {
	if getProxy == nil {
		getProxy = http.ProxyURL(nil)
	}
	return func(request *http.Request) (*url.URL, error) {
		a, ok := request.Context().Value(attemptKey{}).(*attempt)
		if !ok { // a probe
			return getProxy(request)
		}
		if a.isReplayable && a.usedHTTP1.Load() {
			a.isResendStopped = true
			return nil, fmt.Errorf("httpring: %s closed the connection without a response", request.URL.Host)
		}
		a.isConnecting.Store(true)
		proxyURL, err := getProxy(request)
		if proxyURL != nil && request.URL.Scheme == "http" && proxyURL.Scheme != "socks5" && proxyURL.Scheme != "socks5h" {
			// Without a tunnel, net/http speaks HTTP/1 and asks the proxy for
			// Request.Host, not for the URL's host. request is a private copy.
			request.Host = ""
			a.usedHTTP1.Store(true)
		}
		return proxyURL, err
	}
}

// A requestBody keeps a body without GetBody open for the next backend, as net/http
// closes it also when it cannot connect. It is unread then: net/http does not start
// connecting with a body that it has read or closed and cannot renew.
type requestBody struct {
	io.ReadCloser
	isConnecting *atomic.Bool
}

func (b *requestBody) Close() error {
	if b.isConnecting.Load() {
		return nil
	}
	return b.ReadCloser.Close()
}
