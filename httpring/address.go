package httpring

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashring/hashring"
)

// ParseBackends returns a node for each distinct backend, in order. An address is
// host or host:port, with an optional http:// or https://; the default is http://.
//
// The ID decides which keys a backend gets, so all spellings of an address give one
// ID: the URL in lower case, with its scheme, without a default port or a trailing
// slash, as in "http://10.0.0.1:8080". Surrounding white space is ignored. A
// malformed address is [hashring.ErrInvalid], and the error quotes it.
func ParseBackends(addresses ...string) ([]hashring.Node, error) {
	nodes := make([]hashring.Node, 0, len(addresses))
	seenIDs := make(map[string]bool, len(addresses))
	for _, address := range addresses {
		target, err := parseAddress(address)
		if err != nil {
			return nil, err
		}
		if id := target.formatURL(); !seenIDs[id] {
			seenIDs[id] = true
			nodes = append(nodes, hashring.Node{ID: id})
		}
	}
	return nodes, nil
}

// An origin is the scheme and host of a URL.
type origin struct{ scheme, host string }

func (o origin) formatURL() string { return (&url.URL{Scheme: o.scheme, Host: o.host}).String() }

func getAddress(node *hashring.Node) string {
	if address, ok := node.Value.(string); ok {
		return address
	}
	return node.ID
}

func isHTTPSBackend(node *hashring.Node) bool {
	_, found := cutPrefixFold(trimAddress(getAddress(node)), "https://")
	return found
}

func trimAddress(address string) string {
	return strings.TrimSpace(strings.TrimPrefix(address, "\ufeff"))
}

func cutPrefixFold(s, prefix string) (after string, found bool) {
	if len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix) {
		return s[len(prefix):], true
	}
	return s, false
}

var (
	errSyntax = errors.New("expected host:port or [IPv6]:port, with or without http:// or https://")
	errHost   = errors.New("the host is neither a name nor an IP address; expected host:port")
	errPort   = errors.New("the port is not from 1 to 65535")
)

// parseAddress returns the canonical origin of a backend. It runs for every request,
// so it does not allocate for a name or an IPv4 address that is already canonical.
func parseAddress(address string) (origin, error) {
	scheme := "https"
	hostPort, hasScheme := cutPrefixFold(trimAddress(address), "https://")
	if !hasScheme {
		scheme = "http"
		hostPort, hasScheme = cutPrefixFold(hostPort, "http://")
	}
	hostPort = strings.TrimRight(hostPort, "/")
	if hasScheme {
		hostPort = unescapeHost(hostPort)
	}
	hostPort, err := normalizeHostPort(strings.ToLower(hostPort), getDefaultPort(scheme))
	if err != nil {
		return origin{}, fmt.Errorf("%w: backend %q: %w", hashring.ErrInvalid, address, err)
	}
	return origin{scheme, hostPort}, nil
}

func getDefaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// unescapeHost undoes the escaping of an IPv6 zone or a non-ASCII name by formatURL,
// so that every ID is an address. It returns other input unchanged.
func unescapeHost(hostPort string) string {
	if strings.Contains(hostPort, "%") && !strings.ContainsAny(hostPort, "/?#@") {
		if parsed, err := url.Parse("//" + hostPort); err == nil {
			return parsed.Host
		}
	}
	return hostPort
}

func normalizeHostPort(hostPort, defaultPort string) (string, error) {
	host, port := hostPort, defaultPort
	if colon := strings.LastIndexByte(hostPort, ':'); colon >= 0 && !strings.HasSuffix(hostPort, "]") {
		host, port = hostPort[:colon], hostPort[colon+1:]
	}
	if port == "" || strings.ContainsFunc(port, isNotDigit) {
		return "", errSyntax
	}
	normalHost, err := normalizeHost(host)
	if err != nil {
		return "", err
	}
	normalPort := strings.TrimLeft(port, "0")
	if _, err := strconv.ParseUint(normalPort, 10, 16); err != nil {
		return "", errPort
	}
	switch {
	case normalPort == defaultPort:
		return normalHost, nil
	case normalHost == host && normalPort == port:
		return hostPort, nil
	}
	return normalHost + ":" + normalPort, nil
}

func normalizeHost(host string) (string, error) {
	switch {
	case strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]"):
		ip, err := netip.ParseAddr(host[1 : len(host)-1])
		if err != nil {
			return "", errHost
		}
		if ip.Is4() {
			return ip.String(), nil
		}
		return "[" + ip.String() + "]", nil
	case host == "" || host[0] == '.' || host[0] == '-' || strings.ContainsFunc(host, isInvalidInName):
		return "", errSyntax
	case !strings.ContainsFunc(host, func(r rune) bool { return r != '.' && isNotDigit(r) }):
		if _, err := netip.ParseAddr(host); err != nil {
			return "", errHost
		}
	}
	return host, nil
}

func isNotDigit(r rune) bool { return r < '0' || r > '9' }

func isInvalidInName(r rune) bool {
	return isNotDigit(r) && r != '.' && r != '-' && r != '_' && !unicode.IsLetter(r)
}
