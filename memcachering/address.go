package memcachering

import (
	"cmp"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashring/hashring"
)

// A nodeAddress is the net.Addr of a node. It is the picker's own *Node, so making
// one does not allocate, and the keys of a node have equal addresses, by which
// GetMulti groups them.
type nodeAddress hashring.Node

func (a *nodeAddress) Network() string { return getNetwork(a.String()) }
func (a *nodeAddress) String() string  { return getAddress((*hashring.Node)(a)) }

// A downAddress is the undialable net.Addr of a server that is down: downPrefix, then
// its address.
type downAddress string

const (
	// downNetwork is unknown to package net, which refuses it before it resolves a name.
	downNetwork = "server-down"
	// downPrefix makes gomemcache, which pools connections by String, miss its pool. It
	// also makes the text an invalid host:port, for a dialer that ignores the network.
	downPrefix = "[down] "
)

func (a downAddress) Network() string { return downNetwork }
func (a downAddress) String() string  { return string(a) }

func getAddress(node *hashring.Node) string {
	address, _ := node.Value.(string)
	return cmp.Or(address, node.ID)
}

func getNetwork(address string) string {
	if strings.Contains(address, "/") {
		return "unix"
	}
	return "tcp"
}

// parseAddress validates a host:port or a socket path, and returns it without
// surrounding white space.
func parseAddress(text string) (string, error) {
	address := strings.TrimSpace(text)
	switch {
	case strings.Contains(address, ":/"):
		return "", newInvalidError("address %q has a scheme; use host:port or a socket path", text)
	case strings.ContainsFunc(address, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return "", newInvalidError("address %q has a non-printing character", text)
	case getNetwork(address) == "unix":
		return address, nil
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", newInvalidError("%w; use one host:port or socket path for each server", err)
	}
	if strings.ContainsAny(host, `,"'`) || strings.ContainsFunc(host, unicode.IsSpace) {
		return "", newInvalidError("address %q has a comma, quote or space in its host", text)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", newInvalidError("address %q has port %q; use a number from 1 to 65535", text, port)
	}
	return address, nil
}
