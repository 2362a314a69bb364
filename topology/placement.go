package topology

import (
	"fmt"
	"slices"

	"github.com/hashring/hashring"
)

// A placement assigns each key to its replicas. It is immutable, so States share it.
type placement struct {
	ring     *hashring.Ring // a private clone with no suspended node
	replicas int            // from 1 to ring.Len()
	lostIDs  []string       // members of ring, sorted
}

// newPlacement returns a placement on a clone of ring, with no lost node.
func newPlacement(ring *hashring.Ring, replicas int) (placement, error) {
	if ring == nil {
		return placement{}, newInvalidError("the ring is nil")
	}
	if replicas < 1 {
		return placement{}, newInvalidError("replicas is %d; use 1 or more", replicas)
	}
	ring = ring.Clone()
	ring.Resume(ring.Suspended()...)
	if _, err := ring.Group(nil, replicas); err != nil {
		return placement{}, newInvalidError("the ring has %d nodes for %d replicas: %w", ring.Len(), replicas, err)
	}
	return placement{ring: ring, replicas: replicas}, nil
}

func (p *placement) hasMember(nodeID string) bool {
	_, found := p.ring.Node(nodeID)
	return found
}

func (p *placement) isLost(nodeID string) bool {
	_, found := slices.BinarySearch(p.lostIDs, nodeID)
	return found
}

// isLive reports whether nodeID is a member that is not lost.
func (p *placement) isLive(nodeID string) bool { return p.hasMember(nodeID) && !p.isLost(nodeID) }

// selectLive returns the IDs among nodeIDs that are live.
func (p *placement) selectLive(nodeIDs []string) []string {
	return slices.DeleteFunc(slices.Clone(nodeIDs), func(nodeID string) bool { return !p.isLive(nodeID) })
}

// addLost returns p with the members nodeIDs lost too.
func (p *placement) addLost(nodeIDs []string) placement {
	lostIDs := slices.Concat(p.lostIDs, nodeIDs)
	slices.Sort(lostIDs)
	return placement{ring: p.ring, replicas: p.replicas, lostIDs: slices.Compact(lostIDs)}
}

func (p *placement) computeMajority() int { return p.replicas/2 + 1 }

// computeRequired returns the size of a quorum among liveCount live replicas.
//
// Every acknowledged write is on a majority of the replicas, counting lost ones. While the lost ones are fewer than
// a majority, the write is on a live replica, and both a majority and the set of all live replicas include one such.
func (p *placement) computeRequired(liveCount int) int {
	return max(1, min(p.computeMajority(), liveCount))
}

// checkDataLoss returns ErrDataLoss if a range of one of nodeIDs has lost a majority of its replicas.
func (p *placement) checkDataLoss(nodeIDs []string) error {
	if len(p.lostIDs) < p.computeMajority() {
		return nil
	}
	arcs, err := p.listArcsOf(nodeIDs)
	if err != nil {
		// Not ErrInvalid, which tells a wiped node that it is not a member and may serve.
		return fmt.Errorf("%w: %d nodes are lost, and their ranges are too many to check: %s", ErrDataLoss, len(p.lostIDs), err.Error())
	}
	var lostIDs []string
	for _, arc := range arcs {
		lostIDs = lostIDs[:0]
		for _, node := range arc.After {
			if p.isLost(node.ID) {
				lostIDs = append(lostIDs, node.ID)
			}
		}
		if len(lostIDs) >= p.computeMajority() {
			return fmt.Errorf("%w: the lost nodes %q are %d of the %d replicas of the hashes %#x to %#x",
				ErrDataLoss, lostIDs, len(lostIDs), p.replicas, arc.First, arc.Last)
		}
	}
	return nil
}

// listArcsOf returns, sorted, the ranges that have one of nodeIDs as a replica. After is the range's replica list.
func (p *placement) listArcsOf(nodeIDs []string) ([]hashring.Move, error) {
	if len(nodeIDs) == 0 {
		return nil, nil
	}
	remainder := p.ring.Clone()
	remainder.Remove(nodeIDs...)
	arcs, err := hashring.Diff(remainder, p.ring, p.replicas)
	// Under some layouts a removal moves the points of other nodes too.
	return slices.DeleteFunc(arcs, func(arc hashring.Move) bool {
		return !slices.ContainsFunc(arc.After, func(node *hashring.Node) bool {
			_, remains := remainder.Node(node.ID)
			return !remains
		})
	}), err
}

// listAllArcs returns sorted ranges that cover every hash. After is the range's replica list.
func (p *placement) listAllArcs() ([]hashring.Move, error) {
	return hashring.Diff(p.newEmptyRing(), p.ring, p.replicas)
}

// newEmptyRing returns a ring with the options of p.ring and no nodes.
func (p *placement) newEmptyRing() *hashring.Ring {
	ring := p.ring.Clone()
	_ = ring.Set(nil) // an empty membership is always valid
	return ring
}
