package layout

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashring/hashring/internal/pointset"
	"github.com/hashring/hashring/internal/radix"
)

// BuildCustom returns the points that addAll adds for nodes, which are sorted by ID and
// not empty.
func BuildCustom(nodes []Node, addAll func(add func(id string, point uint64))) (pointset.Set, error) {
	var added pointset.Points
	var err error
	node, found := 0, true
	addAll(func(id string, point uint64) {
		if err != nil {
			return
		}
		if id != nodes[node].ID { // consecutive points usually have one owner
			node, found = slices.BinarySearchFunc(nodes, id, func(n Node, id string) int { return strings.Compare(n.ID, id) })
		}
		switch {
		case !found:
			err = fmt.Errorf("the custom layout adds a point for %q, which is not a member; use the IDs in nodes", id)
		case len(added.Positions) == MaxPoints:
			err = fmt.Errorf("the custom layout takes the ring past %d points; add fewer", MaxPoints)
		default:
			added.Positions, added.Owners = append(added.Positions, point), append(added.Owners, uint32(node))
		}
	})
	switch {
	case err != nil:
		return pointset.Set{}, err
	case len(added.Positions) == 0:
		return pointset.Set{}, fmt.Errorf("the custom layout adds no point for %d nodes; add at least one", len(nodes))
	case slices.Max(added.Positions) < 1<<32:
		return pointset.Set{}, errors.New("the custom layout adds only points of 32 bits; shift them and the hash left by 32")
	}
	points, counts := sortAndDeduplicate(added), make([]uint32, len(nodes))
	for _, owner := range points.Owners {
		counts[owner]++
	}
	return pointset.New(points, counts), nil
}

// sortAndDeduplicate keeps the last point that was added at each position.
func sortAndDeduplicate(added pointset.Points) pointset.Points {
	positions, inputIndexes := added.Positions, make([]uint32, len(added.Positions))
	for i := range inputIndexes {
		inputIndexes[i] = uint32(i)
	}
	radix.Sort(positions, inputIndexes)
	count := 0
	for i, position := range positions {
		if count > 0 && position == positions[count-1] {
			inputIndexes[count-1] = max(inputIndexes[count-1], inputIndexes[i])
			continue
		}
		positions[count], inputIndexes[count] = position, inputIndexes[i]
		count++
	}
	points := pointset.MakePoints(count)
	for i := range count {
		points.Positions[i], points.Owners[i] = positions[i], added.Owners[inputIndexes[i]]
	}
	return points
}
