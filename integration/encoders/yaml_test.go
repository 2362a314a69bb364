// Package encoders_test checks the library's types under third-party encoders.
package encoders_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/hashring/hashring"
)

func TestYAMLOmitsValue(t *testing.T) {
	text, err := yaml.Marshal(hashring.Node{ID: "shard", Value: "secret"})
	require.NoError(t, err)
	assert.Contains(t, string(text), "shard")
	assert.NotContains(t, string(text), "secret")
}

func TestYAMLOmitsUnsetFields(t *testing.T) {
	text, err := yaml.Marshal([]hashring.Node{{ID: "a"}, {ID: "b", Weight: 2, Zone: "z"}})
	require.NoError(t, err)
	assert.YAMLEq(t, `[{id: a}, {id: b, weight: 2, zone: z}]`, string(text))
}

type settings struct {
	Ring       *hashring.Ring
	Rendezvous *hashring.Rendezvous
}

func TestPickersSurviveYAML(t *testing.T) {
	expected := settings{new(hashring.Ring), new(hashring.Rendezvous)}
	require.NoError(t, expected.Ring.Add(hashring.Node{ID: "a: #b", Tokens: []uint64{1<<64 - 1}}))
	require.NoError(t, expected.Rendezvous.Add(hashring.Node{ID: "null", Weight: 0.5}))
	text, err := yaml.Marshal(expected)
	require.NoError(t, err)
	var actual settings
	require.NoError(t, yaml.Unmarshal(text, &actual))
	assert.Equal(t, expected.Ring.Nodes(), actual.Ring.Nodes())
	assert.Equal(t, expected.Rendezvous.Nodes(), actual.Rendezvous.Nodes())
}

func TestYAMLMappingIsRejected(t *testing.T) {
	for _, text := range []string{"ring: {}", "ring:\n  nodes:\n    - id: a", "rendezvous: [{id: a}]"} {
		err := yaml.Unmarshal([]byte(text), new(settings))
		require.ErrorIs(t, err, hashring.ErrInvalid, text)
		require.ErrorContains(t, err, "must be a string", text)
	}
}
