package topology

// Quorum is the replicas of a key on one ring, and how many of them must succeed.
type Quorum struct {
	// NodeIDs are the live replicas, in preference order.
	NodeIDs []string
	// Required is a majority of the ring's replica count, but no more than len(NodeIDs), and at least 1.
	Required int
}

// Route is where the requests for a key go.
type Route struct {
	Read Quorum
	// Write has a Quorum for each ring that takes writes, the read ring first. A write must reach all of them. A node
	// that is in both counts for both.
	Write []Quorum
}

// HashKey returns the hash of key, as [Task.Ranges] measures it. It is the same in every State of a store, so a node
// may store it with the record.
func (s *State) HashKey(key string) uint64 { return s.getReadPlacement().ring.Hash(key) }

// RouteKey returns the quorums of key, for a caller that sends the requests itself, each with [State.Epoch]. The
// result is the caller's.
func (s *State) RouteKey(key string) Route {
	placements := s.listWritePlacements()
	route := Route{Read: placements[0].newQuorum(key), Write: make([]Quorum, len(placements))}
	for i := range placements {
		route.Write[i] = placements[i].newQuorum(key)
	}
	return route
}

func (p *placement) newQuorum(key string) Quorum {
	nodes, _ := p.ring.Replicas(key, p.replicas) // it fails only for zeroPlacement, which has no replicas
	nodeIDs := make([]string, 0, len(nodes))
	for _, node := range nodes {
		if !p.isLost(node.ID) {
			nodeIDs = append(nodeIDs, node.ID)
		}
	}
	return Quorum{NodeIDs: nodeIDs, Required: p.computeRequired(len(nodeIDs))}
}
