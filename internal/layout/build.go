package layout

import (
	"fmt"
	"slices"

	"github.com/hashring/hashring/internal/keyhash"
	"github.com/hashring/hashring/internal/pointset"
	"github.com/hashring/hashring/internal/radix"
)

// An Update is a membership change. Both node lists are sorted by ID, and CountPoints
// has accepted each node.
type Update struct {
	Hasher *keyhash.Hasher
	VNodes int

	Nodes, OldNodes []Node // Nodes is not empty
	OldPoints       *pointset.Set
	NewIndexes      []uint32 // by old node: its index in Nodes, or pointset.NoIndex
}

// Build returns the points of update.Nodes. It computes only the points that are not in
// update.OldPoints, and it overwrites update.NewIndexes.
func (s *Spec) Build(update Update) (pointset.Set, error) {
	counts := s.countAllPoints(update.Nodes, update.VNodes)
	missingCounts, isUnchanged := slices.Clone(counts), len(update.OldNodes) == len(update.Nodes)
	for from, to := range update.NewIndexes {
		old := &update.OldNodes[from]
		if to == pointset.NoIndex || counts[to] != update.OldPoints.Counts[from] || !slices.Equal(old.Tokens, update.Nodes[to].Tokens) {
			update.NewIndexes[from], isUnchanged = pointset.NoIndex, false
			continue
		}
		missingCounts[to] = 0
		isUnchanged = isUnchanged && (old.InputIndex == update.Nodes[to].InputIndex || !s.UsesListing)
	}
	if isUnchanged {
		return *update.OldPoints, nil
	}
	points := update.OldPoints.Merge(update.NewIndexes, s.computeSortedPoints(update.Nodes, missingCounts, update.Hasher))
	if err := s.sortTies(points, update.Nodes); err != nil {
		return pointset.Set{}, err
	}
	return pointset.New(points, counts), nil
}

func (s *Spec) countAllPoints(nodes []Node, vnodes int) []uint32 {
	if s.allocatePoints != nil {
		weights := make([]float64, len(nodes))
		for i := range nodes {
			weights[i] = nodes[i].Weight
		}
		return s.allocatePoints(weights)
	}
	counts := make([]uint32, len(nodes))
	for i := range nodes {
		count, _ := s.CountPoints(nodes[i], vnodes) // the caller has validated the node
		counts[i] = uint32(count)
	}
	return counts
}

// ComputePoints returns the unsorted points of a node that has count of them in a ring from Build.
func (s *Spec) ComputePoints(node Node, count int, hasher *keyhash.Hasher) []uint64 {
	points := make([]uint64, count)
	s.fillPoints(points, &node, hasher)
	return points
}

// computeSortedPoints returns counts[i] points for each nodes[i].
func (s *Spec) computeSortedPoints(nodes []Node, counts []uint32, hasher *keyhash.Hasher) pointset.Points {
	var total, offset uint32
	for _, count := range counts {
		total += count
	}
	points := pointset.MakePoints(int(total))
	for node, count := range counts {
		if count > 0 {
			s.fillPoints(points.Positions[offset:offset+count], &nodes[node], hasher)
			for end := offset + count; offset < end; offset++ {
				points.Owners[offset] = uint32(node)
			}
		}
	}
	radix.Sort(points.Positions, points.Owners)
	return points
}

// sortTies orders the owners of equal positions.
func (s *Spec) sortTies(points pointset.Points, nodes []Node) error {
	for start, end := range radix.Ties(points.Positions) {
		owners := points.Owners[start:end]
		if s.compareTied == nil {
			return fmt.Errorf("nodes %q and %q both have token %d; the %s layout requires distinct tokens",
				nodes[owners[0]].ID, nodes[owners[1]].ID, int64(points.Positions[start]), s.Name)
		}
		slices.SortFunc(owners, func(a, b uint32) int { return s.compareTied(&nodes[a], &nodes[b]) })
	}
	return nil
}
