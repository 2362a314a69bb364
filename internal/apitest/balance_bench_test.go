package apitest_test

import (
	"fmt"
	"testing"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func BenchmarkBalance(b *testing.B) {
	for _, n := range []int{100, 1000, 10_000} {
		nodes, empty := fixture.MakeThreeZoneNodes(n+1), new(hashring.Ring)
		for _, c := range []struct {
			change   string
			makeRing func() *hashring.Ring
		}{
			{"join", func() *hashring.Ring { return fixture.Must(hashring.Balance(empty, nodes[1:n], 3)) }},
			{"leave", func() *hashring.Ring { return fixture.Must(hashring.Balance(empty, nodes, 3)) }},
			{"adopt", func() *hashring.Ring { return fixture.NewRing(b, nodes[:n]) }},
			{"bootstrap", func() *hashring.Ring { return empty }},
		} {
			b.Run(fmt.Sprintf("nodes=%d/change=%s", n, c.change), func(b *testing.B) {
				from := c.makeRing()
				for b.Loop() {
					fixture.Must(hashring.Balance(from, nodes[:n], 3))
				}
			})
		}
		b.Run(fmt.Sprintf("nodes=%d/change=NewRing", n), func(b *testing.B) {
			for b.Loop() {
				fixture.Must(hashring.NewRing(nodes[:n]))
			}
		})
	}
}

// The balanced ring starts hashed, and has 20 changes.
func BenchmarkBalancedLookup(b *testing.B) {
	for _, n := range []int{10, 100, 1000} {
		h := newBalanceHistory(b, 1, 150, 3, 3, 1).addNodes(n).buildRing()
		for range 10 {
			h.addNodes(1).balanceUnchecked().removeNodes(1).balanceUnchecked()
		}
		rings := map[string]*hashring.Ring{"balanced": h.ring}
		rings["hashed"] = h.buildRing().ring
		for _, name := range []string{"hashed", "balanced"} {
			b.Run(fmt.Sprintf("nodes=%d/replicas=1/ring=%s", n, name), func(b *testing.B) { fixture.TimePick(b, rings[name]) })
			b.Run(fmt.Sprintf("nodes=%d/replicas=3/ring=%s", n, name), func(b *testing.B) { fixture.TimeAppendReplicas(3)(b, rings[name]) })
		}
	}
}
