package topology

import (
	"fmt"
	"testing"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// BenchmarkState times the calls of a planner, for the join of one node to a balanced ring in
// three zones. The module in bench/ times the calls of routers and storage nodes.
func BenchmarkState(b *testing.B) {
	for _, nodeCount := range []int{12, 1000} {
		nodes, keys := fixture.MakeThreeZoneNodes(nodeCount+1), fixture.GetBenchmarkKeys()
		ring := fixture.Must(hashring.Balance(new(hashring.Ring), nodes[1:], 3))
		target := fixture.Must(hashring.Balance(ring, nodes, 3))
		stable := fixture.Must(NewState(ring, 3))
		copying := fixture.Must(stable.BeginChange(target, 3))
		switching := fixture.Must(copying.AdvancePhase())
		degraded := fixture.Must(stable.MarkLost(nodes[1].ID))
		refilling, recounting := fixture.Must(degraded.BeginChange(ring, 3)), fixture.Must(stable.BeginChange(ring, 5))
		document, keyIndex := fixture.Must(copying.MarshalJSON()), uint16(0)
		for _, c := range []struct {
			name string
			call func()
		}{
			{"NewState", func() { fixture.Must(NewState(ring, 3)) }},
			{"BeginChange", func() { fixture.Must(stable.BeginChange(target, 3)) }},
			{"AdvancePhase", func() { fixture.Must(copying.AdvancePhase()) }},
			{"AbortChange", func() { fixture.Must(switching.AbortChange()) }},
			{"MarkLost/first", func() { fixture.Must(stable.MarkLost(nodes[1].ID)) }},
			{"MarkLost/second", func() { fixture.Must(degraded.MarkLost(nodes[2].ID)) }},
			{"ListTasks/copy", func() { copying.ListTasks() }},
			{"ListTasks/fence", func() { switching.ListTasks() }},
			{"ListTasks/refill", func() { refilling.ListTasks() }},
			{"ListTasks/5-replicas", func() { recounting.ListTasks() }},
			{"RouteKey", func() { keyIndex++; copying.RouteKey(keys[keyIndex]) }},
			{"MarshalJSON", func() { fixture.Must(copying.MarshalJSON()) }},
			{"ParseState", func() { fixture.Must(ParseState(document)) }},
		} {
			b.Run(fmt.Sprintf("nodes=%d/call=%s", nodeCount, c.name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					c.call()
				}
			})
		}
	}
}
