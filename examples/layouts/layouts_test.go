package layouts

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

func TestLayoutsMatchTheirLibraries(t *testing.T) {
	for library, layout := range map[string]hashring.Option{
		"stathat-r20": Stathat(20), "serialx": Serialx(), "spymemcached": Spymemcached(),
	} {
		fixture.ForEachVector(t, library+"-*", func(t *testing.T, v fixture.Vector) {
			ring := fixture.NewRing(t, v.MakeNodes(), layout)
			for _, c := range v.Cases {
				require.Equal(t, c.Nodes, fixture.GetReplicaIDs(ring, c.Key, len(c.Nodes)), "key %q", c.Key)
			}
		})
	}
}
