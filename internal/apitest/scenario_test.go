package apitest_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

// A scenario generates the random nodes, keys and updates of one property test. model is
// the expected state of the picker under test.
type scenario struct {
	*rand.Rand
	model   *reference.Model
	idCount int // the number of distinct IDs that generateID returns
	zones   zoneDistribution
	weights weightDistribution
	tokens  tokenDistribution
}

type zoneDistribution int

const (
	noZones zoneDistribution = iota
	twoZones
	threeEvenZones
	manyZones
	singleNodeZones
	skewedZones
)

type weightDistribution int

const (
	noWeights      weightDistribution = iota // except from SetWeight and an occasional Add
	integerWeights                           // 1 to 4
	extremeWeights
)

type tokenDistribution int

const (
	noTokens tokenDistribution = iota
	boundaryTokens
	clusteredTokens
	randomTokens
)

// newScenario returns a scenario with an empty model. seed determines its configuration
// and all that it generates.
func newScenario(seed uint64) *scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	m := fixture.ChooseOne(r, []reference.Model{
		{Rendezvous: true}, {Rendezvous: true}, {Rendezvous: true}, {Rendezvous: true, CustomHash: fixture.HashMod16},
		{}, {VNodes: 1}, {VNodes: 20},
		{VNodes: 12, CustomHash: fixture.HashMod16}, {VNodes: 10, CustomHash: fixture.HashExact},
		{Layout: hashring.Ketama}, {Layout: hashring.Nginx}, {Layout: hashring.Cassandra},
		{Layout: hashring.Twemproxy}, {Layout: hashring.GRPC}, {Layout: reference.CoarseLayout},
		{Layout: hashring.Groupcache, VNodes: fixture.ChooseOne(r, 0, 120)},
	}...)
	return &scenario{
		Rand: r, model: m.WithNodes(nil), idCount: fixture.ChooseOne(r, 3, 8, 20, 110),
		zones:   fixture.ChooseOne(r, noZones, noZones, twoZones, threeEvenZones, manyZones, singleNodeZones, skewedZones),
		weights: fixture.ChooseOne(r, noWeights, noWeights, integerWeights, extremeWeights),
		tokens:  fixture.ChooseOne(r, noTokens, boundaryTokens, clusteredTokens, randomTokens),
	}
}

// generateID returns one of idCount IDs. They are chosen so that points collide: "1" and
// "11" under Groupcache, and "1" with "1:11211" or "1:" under Ketama or Nginx.
func (s *scenario) generateID() string {
	n := s.IntN(s.idCount)
	return fmt.Sprint(n/3) + []string{"", ":11211", ":"}[n%3]
}

func (s *scenario) generateZone() string {
	switch s.zones {
	case noZones:
		return ""
	case twoZones:
		return fmt.Sprint(s.IntN(2))
	case threeEvenZones:
		return fmt.Sprint(s.IntN(3))
	case singleNodeZones:
		return fmt.Sprint(s.IntN(1000))
	case manyZones:
		return fmt.Sprint(s.IntN(25))
	default:
		return fmt.Sprint(int(math.Log(s.Float64()+1e-9) / 3))
	}
}

// generateWeight returns a weight that is valid for the model's configuration.
func (s *scenario) generateWeight() float64 {
	switch m := s.model; {
	case m.Layout == hashring.Groupcache:
		return 1
	case s.weights != extremeWeights || m.HasLayout(hashring.Nginx, reference.CoarseLayout):
		return float64(1 + s.IntN(4))
	case m.HasLayout(hashring.Ketama, hashring.Twemproxy, hashring.GRPC):
		return fixture.ChooseOne(s.Rand, 1.0, 2, 1000)
	case m.Rendezvous:
		return math.Pow(10, fixture.ChooseOne(s.Rand, s.Float64(), s.Float64()*21-6))
	case m.VNodes == 0:
		return fixture.ChooseOne(s.Rand, 0.07, 0.07, 0.5, 1, 1.01, 6)
	default:
		return fixture.ChooseOne(s.Rand, 1, 1, 1, 1.25, 2.5, 60)
	}
}

// generateTokens returns tokens for the node id, or nil if its points are hashed.
func (s *scenario) generateTokens(id string) (tokens []uint64) {
	m := s.model
	needsDistinctTokens := m.Layout == hashring.Cassandra
	if m.Rendezvous || !needsDistinctTokens && (m.Layout != "" || s.tokens == noTokens || s.IntN(4) == 0) {
		return nil
	}
	for i := range fixture.ChooseOne(s.Rand, 1, 1, 3, 30) {
		switch {
		case s.tokens == boundaryTokens && !needsDistinctTokens:
			tokens = append(tokens, fixture.ChooseOne[uint64](s.Rand, 0, 1, 2, 1<<63, math.MaxUint64-1, math.MaxUint64))
		case s.tokens == clusteredTokens:
			tokens = append(tokens, m.HashKey(id)&^0xff+uint64(i))
		default:
			tokens = append(tokens, s.Uint64())
		}
	}
	return tokens
}

// generateNodes returns at most n nodes with distinct IDs.
func (s *scenario) generateNodes(n int, withWeights bool) (nodes []Node) {
	for range n {
		node := Node{ID: s.generateID(), Zone: s.generateZone(), Value: s.Int()}
		if node.Tokens = s.generateTokens(node.ID); withWeights {
			node.Weight = s.generateWeight()
		}
		if !slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == node.ID }) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// generateKey returns a random key. Under a custom hash, half of the keys target a point
// or a neighboring position.
func (s *scenario) generateKey() string {
	if s.model.CustomHash != nil && len(s.model.Nodes) > 0 && !s.model.Rendezvous && s.IntN(2) == 0 {
		point := fixture.ChooseOne(s.Rand, s.model.Points[fixture.ChooseOne(s.Rand, s.model.Nodes...).ID]...)
		return fixture.MakeKeyAt(fixture.ChooseOne(s.Rand, point-1, point, point+1, 0, math.MaxUint64))
	}
	return fixture.ChooseOne(s.Rand, s.generateID(), "", fmt.Sprint(s.Uint64()), fmt.Sprint(s.Uint64()), fmt.Sprint(s.Uint64()))
}

// generateRandomIDs returns up to 3 IDs, which need not be distinct or members.
func (s *scenario) generateRandomIDs() []string {
	return []string{s.generateID(), s.generateID(), s.generateID()}[:s.IntN(4)]
}

// generateBulkIDs returns the result of generateRandomIDs, at random preceded by the IDs
// of one zone or of most members.
func (s *scenario) generateBulkIDs() (ids []string) {
	zone, kind := s.generateZone(), s.IntN(4)
	for _, n := range s.model.Nodes {
		if kind == 0 && n.Zone == zone || kind == 1 && s.IntN(10) > 0 {
			ids = append(ids, n.ID)
		}
	}
	return append(ids, s.generateRandomIDs()...)
}
