package httpring_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/httpring"
)

var spellingsByID = map[string][]string{
	"http://localhost:1":          {"localhost:1", "HTTP://LocalHost:1/", "localhost:01", "localhost:1//", "\ufeff localhost:1\u00a0\r\n"},
	"http://cache_1.lan":          {"cache_1.lan", "cache_1.lan:80", "http://cache_1.lan/"},
	"https://10.0.0.1":            {"https://10.0.0.1", "https://10.0.0.1:443", "https://[10.0.0.1]:0443"},
	"https://a:80":                {"https://a:80"},
	"http://[fd00::1]:3":          {"[fd00::1]:3", "[FD00:0::0001]:3"},
	"http://[fe80::1%25eth0]":     {"[fe80::1%eth0]", "http://[fe80::1%eth0]:80"},
	"http://b%C3%BCcher.test:443": {"Bücher.test:443"},
}

var malformedByCause = map[string]string{
	"neither a name nor an IP": "9001 http://9001 127.0.0.1.9001 127.0.0:9001 10.0.0.256:1 [a]:1",
	"not from 1 to 65535":      "a:0 a:65536 a:99999 a:99999999999999999999",
	"expected host:port or":    ":80 a: a:x a:-1 a:1:2 ::1 ftp://a http:/a http:// a/path a:1?q me@a:1 [a:1 # -a a,b http://a/%41",
}

func TestSpellingsOfABackendGiveOneID(t *testing.T) {
	for expectedID, spellings := range spellingsByID {
		nodes, err := httpring.ParseBackends(append(spellings, expectedID)...)
		require.NoError(t, err)
		assert.Equal(t, hashring.NodesOf(expectedID), nodes)
	}
}

func TestBackendsKeepTheirOrder(t *testing.T) {
	nodes, err := httpring.ParseBackends("c", "a", "C:80", "b")
	require.NoError(t, err)
	assert.Equal(t, hashring.NodesOf("http://c", "http://a", "http://b"), nodes)
}

func TestMalformedAddressIsRejectedWithItsCause(t *testing.T) {
	for cause, addresses := range malformedByCause {
		for address := range strings.FieldsSeq(addresses) {
			nodes, err := httpring.ParseBackends("a:1", address)
			assert.Nil(t, nodes)
			require.ErrorIs(t, err, hashring.ErrInvalid, address)
			require.ErrorContains(t, err, cause, address)
			require.ErrorContains(t, err, strconv.Quote(address))
		}
	}
	_, err := httpring.ParseBackends("")
	require.ErrorIs(t, err, hashring.ErrInvalid)
}

var addressPattern = regexp.MustCompile(`^(?:(https?)://)?(?:\[(.+)\]|([\pL\d_][\pL\d_.-]*))(?::(\d+))?/*$`)

// computeReferenceID is the model of ParseBackends for an address without escapes or
// surrounding white space. It returns "" for a malformed one.
func computeReferenceID(address string) string {
	parts := addressPattern.FindStringSubmatch(strings.ToLower(address))
	if parts == nil {
		return ""
	}
	id := url.URL{Scheme: cmp.Or(parts[1], "http"), Host: parts[2] + parts[3]}
	switch ip, err := netip.ParseAddr(id.Host); {
	case ip.Is6():
		id.Host = "[" + ip.String() + "]"
	case err != nil && strings.Trim(parts[3], "0123456789.") == "":
		return ""
	}
	if parts[4] != "" {
		port, err := strconv.ParseUint(parts[4], 10, 16)
		if err != nil || port == 0 {
			return ""
		}
		if port != map[string]uint64{"http": 80, "https": 443}[id.Scheme] {
			id.Host += fmt.Sprint(":", port)
		}
	}
	return id.String()
}

func FuzzParseBackends(f *testing.F) {
	for _, spellings := range spellingsByID {
		for _, address := range spellings {
			f.Add(address)
		}
	}
	for _, addresses := range malformedByCause {
		for address := range strings.FieldsSeq(addresses) {
			f.Add(address)
		}
	}
	f.Fuzz(func(t *testing.T, address string) {
		actualID := ""
		if nodes, err := httpring.ParseBackends(address); err == nil {
			actualID = nodes[0].ID
		}
		if !strings.ContainsAny(address, "%\ufeff") && address == strings.TrimSpace(address) {
			require.Equal(t, computeReferenceID(address), actualID)
		}
	})
}
