// Package reference is a slow implementation of docs/placement.md that tests compare
// the library with. It has no sorted points, index or limits: it ranks every node for
// every key. Except for the rules of RefusesTokens and RefusesZones, it does not
// validate its input.
package reference

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// A Model is the configuration and membership of a picker. Set the configuration
// fields, then call WithNodes.
type Model struct {
	Rendezvous bool                // false for a Ring
	Layout     hashring.Layout     // "" for the native layout
	VNodes     int                 // 0 for the default
	CustomHash func([]byte) uint64 // the argument of WithHash, or nil

	Nodes     []hashring.Node     // in input order, as given
	Points    map[string][]uint64 // by node ID; computed by WithNodes
	Suspended []string            // sorted IDs
	Weighted  bool                // whether Add requires a weight
}

// CoarseLayout is the Model.Layout of a ring built with WithCustomLayout and
// fixture.PlaceCoarsePoints.
const CoarseLayout hashring.Layout = "custom"

// String summarizes m for failure messages.
func (m *Model) String() string {
	return fmt.Sprintf("rendezvous=%t layout=%q vnodes=%d custom=%t nodes=%d suspended=%d",
		m.Rendezvous, m.Layout, m.VNodes, m.CustomHash != nil, len(m.Nodes), len(m.Suspended))
}

// NewPicker returns a real picker with the configuration and nodes of m, and no
// suspensions.
func (m *Model) NewPicker() hashring.Picker {
	var opts []hashring.Option
	if m.CustomHash != nil {
		opts = append(opts, hashring.WithHash(m.CustomHash))
	}
	if m.Rendezvous {
		return fixture.Must(hashring.NewRendezvous(m.GetReportedNodes(), opts...))
	}
	if m.Layout == CoarseLayout {
		opts = append(opts, hashring.WithCustomLayout(xxhash.Sum64, fixture.PlaceCoarsePoints))
	} else if m.Layout != "" {
		opts = append(opts, hashring.WithLayout(m.Layout))
	}
	if m.VNodes != 0 {
		opts = append(opts, hashring.WithVNodes(m.VNodes))
	}
	return fixture.Must(hashring.NewRing(m.GetReportedNodes(), opts...))
}

// WithNodes returns a copy of m whose membership is nodes. Members that remain keep their
// suspension.
func (m *Model) WithNodes(nodes []hashring.Node) *Model {
	next := *m
	next.Nodes, next.Points = nodes, map[string][]uint64{}
	next.Suspended = slices.DeleteFunc(slices.Clone(m.Suspended), func(id string) bool { return next.FindIndex(id) < 0 })
	switch {
	case m.Layout == CoarseLayout:
		owners := map[uint64]string{}
		fixture.PlaceCoarsePoints(nodes, func(id string, point uint64) { owners[point] = id })
		for point, id := range owners {
			next.Points[id] = append(next.Points[id], point)
		}
	case !m.Rendezvous:
		for _, n := range nodes {
			next.Points[n.ID] = next.computePoints(n)
		}
	}
	return &next
}

// WithoutSuspensions returns a copy of m in which every node is active.
func (m *Model) WithoutSuspensions() *Model {
	next := *m
	next.Suspended = nil
	return &next
}

// IsActive reports whether id is a member that is not suspended.
func (m *Model) IsActive(id string) bool {
	return m.FindIndex(id) >= 0 && !slices.Contains(m.Suspended, id)
}

// GetReportedNodes returns the nodes in input order, with the weights that Picker.Nodes
// reports.
func (m *Model) GetReportedNodes() []hashring.Node {
	nodes := append([]hashring.Node{}, m.Nodes...)
	if m.Weighted || slices.ContainsFunc(nodes, func(n hashring.Node) bool { return n.Weight != 0 }) {
		fixture.SetWeights(nodes, func(i int) float64 { return fixture.GetWeight(nodes[i]) })
	}
	return nodes
}

// GetSortedNodes returns the nodes of GetReportedNodes, sorted by ID.
func (m *Model) GetSortedNodes() []hashring.Node {
	return slices.SortedFunc(slices.Values(m.GetReportedNodes()), func(a, b hashring.Node) int {
		return strings.Compare(a.ID, b.ID)
	})
}

// FindIndex returns the index of id in m.Nodes, or -1.
func (m *Model) FindIndex(id string) int {
	return slices.IndexFunc(m.Nodes, func(n hashring.Node) bool { return n.ID == id })
}

// HasLayout reports whether m.Layout is one of layouts.
func (m *Model) HasLayout(layouts ...hashring.Layout) bool { return slices.Contains(layouts, m.Layout) }

// KeepsInputOrder reports whether Picker.Nodes returns the input order under m.Layout.
func (m *Model) KeepsInputOrder() bool {
	return m.HasLayout(hashring.Ketama, hashring.Nginx, hashring.Groupcache, CoarseLayout)
}

// SumWeights returns the total weight of the nodes that include accepts, or of all nodes
// if include is nil.
func (m *Model) SumWeights(include func(id string) bool) (total float64) {
	for _, n := range m.GetSortedNodes() {
		if include == nil || include(n.ID) {
			total += fixture.GetWeight(n)
		}
	}
	return total
}
