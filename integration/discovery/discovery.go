// Package discovery is a recipe that synchronizes a picker with a list of pods from
// Kubernetes, Consul or DNS. Such a list can have duplicates and missing zones, which
// Set rejects.
package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashring/hashring"
)

// Pod is one entry of the list. Name becomes a node's ID, and Addr its Value.
type Pod struct{ Name, Addr, Zone string }

// ErrEmpty reports a list without a usable pod. The membership is unchanged, because
// the usual cause is a discovery failure. To remove every node, call Set(nil).
var ErrEmpty = errors.New("discovery: no usable pod; keeping the last members")

// Apply replaces the membership of p with pods, in one step, or returns an error and
// changes nothing. Existing members keep their weights, tokens and suspensions; new
// ones have weight 1 and no tokens. Calls for one p must not be concurrent.
//
// If useZones is false, no node has a zone. If it is true, zones are enabled once
// every member has one. A new pod without a zone is then excluded, and a member
// without one keeps its previous zone; missingZones has the names of both.
func Apply(p hashring.Picker, pods []Pod, useZones bool) (missingZones []string, err error) {
	if p == nil {
		return nil, fmt.Errorf("%w: p is nil", hashring.ErrInvalid)
	}
	// Of a pod's duplicate entries, every process keeps the same one, with a zone if any has one.
	pods = slices.SortedFunc(slices.Values(pods), func(a, b Pod) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.Zone, a.Zone), cmp.Compare(a.Addr, b.Addr))
	})
	pods = slices.CompactFunc(pods, func(a, b Pod) bool { return a.Name == b.Name })

	var nodes []hashring.Node
	for _, pod := range pods {
		member, isMember := p.Node(pod.Name)
		if useZones && pod.Zone == "" {
			if missingZones = append(missingZones, pod.Name); !isMember {
				continue
			}
		}
		node := hashring.Node{ID: pod.Name, Zone: pod.Zone, Value: pod.Addr, Weight: 1}
		if isMember {
			node.Zone, node.Weight, node.Tokens = cmp.Or(pod.Zone, member.Zone), cmp.Or(member.Weight, 1), member.Tokens
		}
		nodes = append(nodes, node)
	}
	if len(nodes) == 0 {
		return missingZones, ErrEmpty
	}
	if !useZones || slices.ContainsFunc(nodes, func(n hashring.Node) bool { return n.Zone == "" }) {
		for i := range nodes {
			nodes[i].Zone = ""
		}
	}
	return missingZones, p.Set(nodes)
}
