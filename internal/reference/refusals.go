package reference

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashring/hashring"
)

// RefusesTokens reports whether Set or Add must refuse to change the membership of m to
// nodes, because a node has new tokens that look like those of a 32-bit ring.
func (m *Model) RefusesTokens(nodes []hashring.Node) bool {
	return m.Layout == "" && slices.ContainsFunc(nodes, func(n hashring.Node) bool {
		maxMagnitude := 0.0
		for _, token := range n.Tokens {
			maxMagnitude = max(maxMagnitude, math.Abs(float64(int64(token))))
		}
		i := m.FindIndex(n.ID)
		isUnchanged := i >= 0 &&
			slices.Equal(slices.Sorted(slices.Values(n.Tokens)), slices.Sorted(slices.Values(m.Nodes[i].Tokens)))
		return 1<<24 <= maxMagnitude && maxMagnitude < 1<<32 && !isUnchanged
	})
}

// RefusesZones reports whether Set or Add must refuse to change the membership of m to
// nodes, because that introduces two spellings of one zone.
func (m *Model) RefusesZones(nodes []hashring.Node) bool {
	if m.Layout != "" || !slices.ContainsFunc(nodes, func(n hashring.Node) bool { return len(n.Tokens) == 0 }) {
		return false
	}
	hasZone := func(zone string) bool {
		return slices.ContainsFunc(m.Nodes, func(n hashring.Node) bool { return n.Zone == zone })
	}
	for i, a := range nodes {
		for _, b := range nodes[:i] {
			if a.Zone != b.Zone && normalizeZone(a.Zone) == normalizeZone(b.Zone) && (!hasZone(a.Zone) || !hasZone(b.Zone)) {
				return true
			}
		}
	}
	return false
}

// normalizeZone removes surrounding white space and, if zone is UTF-8, letter case.
func normalizeZone(zone string) string {
	if utf8.ValidString(zone) {
		zone = strings.ToLower(strings.ToUpper(zone))
	}
	return strings.TrimSpace(zone)
}
