package httpring

import (
	"cmp"
	"net"
	"net/http"
	"time"
)

const connectTimeout = 3 * time.Second

// newBaseTransports returns two clones of Config.Base, which may be nil. Only the
// first keeps connections alive.
func newBaseTransports(base *http.Transport) (pooled, unpooled *http.Transport) {
	if base == nil {
		base = &http.Transport{
			Protocols:             new(http.Protocols),
			DisableCompression:    true, // a proxy would return the decompressed body under the ETag of the gzip
			MaxIdleConnsPerHost:   64,
			IdleConnTimeout:       90 * time.Second,
			ExpectContinueTimeout: time.Second,
		}
		base.Protocols.SetHTTP1(true) // HTTP/2 cannot carry an Upgrade
	}
	pooled = cloneTransport(base)
	if pooled.DialContext == nil && pooled.Dial == nil { //nolint:staticcheck // DialContext would override Dial
		pooled.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	pooled.TLSHandshakeTimeout = cmp.Or(pooled.TLSHandshakeTimeout, connectTimeout)
	pooled.Proxy = wrapProxyFunc(pooled.Proxy)

	unpooled = cloneTransport(pooled)
	unpooled.DisableKeepAlives = true
	unpooled.IdleConnTimeout = connectTimeout // for an HTTP/2 connection that opens after its request has ended
	return pooled, unpooled
}

// cloneTransport is base.Clone, except that HTTP/2 keeps working.
func cloneTransport(base *http.Transport) *http.Transport {
	clone := base.Clone()
	// Clone initializes base, which then has this entry if it speaks HTTP/2. If that
	// was implicit, the clone would offer h2 in the TLS handshake and speak HTTP/1.
	if base.TLSNextProto["h2"] != nil {
		clone.ForceAttemptHTTP2 = true
	}
	// A copy of the entry would keep the clone from setting up its own HTTP/2.
	if clone.Protocols != nil && clone.Protocols.HTTP2() {
		delete(clone.TLSNextProto, "h2")
	}
	return clone
}
