// Package layout computes the points of a ring under each layout of docs/placement.md.
//
// A point is stored as the last hash that it owns. That encodes each layout's boundary
// rule and hash width in the values, so one search serves all layouts.
//
// Its errors describe invalid arguments; the root package wraps them in ErrInvalid.
package layout

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/hashring/hashring/internal/keyhash"
)

// MaxPoints is the largest number of points in a ring.
const MaxPoints = 1 << 25

// A Node holds the fields of a member that determine its points.
type Node struct {
	ID         string
	Weight     float64 // 1 if none was given
	Tokens     []uint64
	InputIndex int // ascending in listing order
}

// A Spec defines one layout. It is immutable.
type Spec struct {
	Name          string
	Hasher        keyhash.Hasher
	DefaultVNodes int  // 0 if WithVNodes does not apply
	UsesListing   bool // placement depends on the listing order
	HasTwoRounds  bool // all rounds after round 0 count as round 1

	// countPoints returns the point count of node, or why the layout rejects it. If
	// allocatePoints is set, it is only the node's contribution to MaxPoints.
	countPoints func(spec *Spec, node Node, vnodes int) (float64, error)
	// allocatePoints, if set, returns all point counts from all weights in ID order.
	allocatePoints func(weights []float64) []uint32
	fillPoints     func(points []uint64, node *Node, hasher *keyhash.Hasher)
	// compareTied orders the owners of one position. If it is nil, a tie is an error.
	compareTied func(a, b *Node) int
}

// CustomName is the Name of every Spec from NewCustom.
const CustomName = "custom"

// ketamaPointsPerNode applies to nginx too, for each unit of weight.
const ketamaPointsPerNode = 160

var (
	// None is the layout of a Rendezvous, which has no points.
	None = &Spec{countPoints: countNoPoints}
	// Native is the default layout of a Ring.
	Native = &Spec{Name: "native", DefaultVNodes: 150, countPoints: countNativePoints, fillPoints: fillNative, compareTied: compareIDs}

	// ByName holds the layouts that WithLayout accepts.
	ByName = indexByName(Native, &Spec{
		Name: "ketama", Hasher: keyhash.MD5, UsesListing: true, compareTied: compareInputIndexes,
		countPoints: countKetamaPoints, allocatePoints: allocateKetamaPoints, fillPoints: fillKetama,
	}, &Spec{
		Name: "twemproxy", Hasher: keyhash.FNV, compareTied: compareTwemproxyNames,
		countPoints: countKetamaPoints, allocatePoints: allocateKetamaPoints, fillPoints: fillKetama,
	}, &Spec{
		Name: "grpc", compareTied: compareIDs,
		countPoints: countGRPCPoints, allocatePoints: allocateGRPCPoints, fillPoints: fillGRPC,
	}, &Spec{
		Name: "nginx", Hasher: keyhash.CRC32, UsesListing: true, compareTied: compareInputIndexes,
		countPoints: countNginxPoints, fillPoints: fillNginx,
	}, &Spec{
		Name: "groupcache", Hasher: keyhash.CRC32, DefaultVNodes: 50, UsesListing: true,
		compareTied: func(a, b *Node) int { return compareInputIndexes(b, a) },
		countPoints: countGroupcachePoints, fillPoints: fillGroupcache,
	}, &Spec{
		Name: "cassandra", Hasher: keyhash.Murmur, HasTwoRounds: true,
		countPoints: countCassandraPoints, fillPoints: fillTokens,
	})
)

func indexByName(specs ...*Spec) map[string]*Spec {
	byName := make(map[string]*Spec, len(specs))
	for _, spec := range specs {
		byName[spec.Name] = spec
	}
	return byName
}

// NewCustom returns the Spec of a layout whose points come from BuildCustom.
func NewCustom(hash func([]byte) uint64) *Spec {
	return &Spec{Name: CustomName, Hasher: keyhash.NewCustom(hash), UsesListing: true, countPoints: countTokens}
}

// IsForeign reports whether s reproduces the placement of another system.
func (s *Spec) IsForeign() bool { return s != Native && s != None }

// CountPoints returns what node counts toward MaxPoints, or why s rejects it.
func (s *Spec) CountPoints(node Node, vnodes int) (float64, error) {
	return s.countPoints(s, node, vnodes)
}

func compareIDs(a, b *Node) int          { return strings.Compare(a.ID, b.ID) }
func compareInputIndexes(a, b *Node) int { return cmp.Compare(a.InputIndex, b.InputIndex) }

func compareTwemproxyNames(a, b *Node) int {
	nameA, nameB := trimDefaultPort(a.ID), trimDefaultPort(b.ID)
	return cmp.Or(cmp.Compare(len(nameA), len(nameB)), strings.Compare(nameA, nameB), compareIDs(a, b))
}

func countNoPoints(_ *Spec, node Node, _ int) (float64, error) {
	if len(node.Tokens) > 0 {
		return 0, fmt.Errorf("node %q has Tokens, which Rendezvous cannot use; clear Tokens or use a Ring", node.ID)
	}
	return 0, nil
}

func countNativePoints(_ *Spec, node Node, vnodes int) (float64, error) {
	if len(node.Tokens) > 0 {
		return float64(len(node.Tokens)), nil
	}
	count := math.Round(node.Weight * float64(vnodes))
	if minCount := min(vnodes, 10); count < float64(minCount) {
		return 0, fmt.Errorf("node %q has weight %v, which gives it %v points of the %d required; scale all weights up, or raise WithVNodes",
			node.ID, node.Weight, count, minCount)
	}
	return count, nil
}

func countKetamaPoints(spec *Spec, node Node, _ int) (float64, error) {
	return ketamaPointsPerNode, spec.validateHashedNode(node, math.MaxUint32)
}

// countGRPCPoints returns 0, since the ring size does not depend on the node count.
func countGRPCPoints(spec *Spec, node Node, _ int) (float64, error) {
	return 0, spec.validateHashedNode(node, math.MaxUint32)
}

func countNginxPoints(spec *Spec, node Node, _ int) (float64, error) {
	return ketamaPointsPerNode * node.Weight, spec.validateHashedNode(node, MaxPoints/ketamaPointsPerNode)
}

func countGroupcachePoints(spec *Spec, node Node, vnodes int) (float64, error) {
	return float64(vnodes), spec.validateHashedNode(node, 1)
}

func countCassandraPoints(spec *Spec, node Node, _ int) (float64, error) {
	if len(node.Tokens) == 0 {
		return 0, fmt.Errorf("node %q has no Tokens; the %s layout requires each node's tokens from the cluster", node.ID, spec.Name)
	}
	return float64(len(node.Tokens)), nil
}

func countTokens(_ *Spec, node Node, _ int) (float64, error) { return float64(len(node.Tokens)), nil }

// validateHashedNode requires no tokens, and an integer weight up to maxWeight.
func (s *Spec) validateHashedNode(node Node, maxWeight float64) error {
	switch {
	case len(node.Tokens) > 0:
		return fmt.Errorf("node %q has Tokens, which the %s layout cannot use; clear Tokens", node.ID, s.Name)
	case maxWeight == 1 && node.Weight != 1:
		return fmt.Errorf("node %q has weight %v, but the %s layout has no weights; clear Weight", node.ID, node.Weight, s.Name)
	case node.Weight != math.Trunc(node.Weight) || node.Weight > maxWeight:
		return fmt.Errorf("node %q has weight %v; the %s layout takes whole numbers from 1 to %.0f", node.ID, node.Weight, s.Name, maxWeight)
	default:
		return nil
	}
}
