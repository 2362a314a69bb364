package topology

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// makeGoldenStates returns the State of each file in testdata, by name.
func makeGoldenStates() map[string]*State {
	stable := newLetterState("abcd", 3)
	degraded := fixture.Must(stable.MarkLost("a"))
	copying := fixture.Must(beginLetterChange(degraded, "abcdef", 5).MarkLost("f"))
	hashed := fixture.Must(hashring.NewRing([]hashring.Node{
		{ID: "db-1", Weight: 2, Zone: "east"}, {ID: "db-2 <&>", Weight: 1, Zone: "west"}, {ID: "db-é", Weight: 0.5, Zone: "west"},
	}))
	return map[string]*State{
		"stable":    stable,
		"copying":   copying,
		"switching": advanceTo(copying, PhaseSwitching),
		"cleanup":   advanceTo(copying, PhaseCleanup),
		"hashed":    fixture.Must(fixture.Must(NewState(hashed, 2)).MarkLost("db-é")),
	}
}

// readGoldenFile returns a file of testdata without its white space. Never change one: users have stored such States.
func readGoldenFile(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	require.NoError(t, err)
	require.NoError(t, (*jsontext.Value)(&data).Compact())
	return data
}

func requireSameState(t *testing.T, expected, actual *State) {
	t.Helper()
	require.Equal(t, string(fixture.Must(expected.MarshalJSON())), string(fixture.Must(actual.MarshalJSON())))
	require.Equal(t, expected.ListTasks(), actual.ListTasks())
	for _, key := range fixture.MakeKeys(10) {
		require.Equal(t, expected.RouteKey(key), actual.RouteKey(key))
	}
}

func TestGoldenStatesEncodeAndDecode(t *testing.T) {
	for name, state := range makeGoldenStates() {
		t.Run(name, func(t *testing.T) {
			golden := readGoldenFile(t, name)
			assert.Equal(t, string(golden), string(fixture.Must(state.MarshalJSON())))
			requireSameState(t, state, fixture.Must(ParseState(golden)))
		})
	}
}

func TestEveryReachableStateRoundTrips(t *testing.T) {
	forEachRandomState(t, 30, func(state *State, opts []hashring.Option) {
		decoded, err := ParseState(fixture.Must(state.MarshalJSON()), opts...)
		require.NoError(t, err)
		requireSameState(t, state, decoded)
	})
}

func TestStateSurvivesAToolThatSortsFieldsAndReadsDoubles(t *testing.T) {
	for _, state := range makeGoldenStates() {
		var generic any
		require.NoError(t, jsonv1.Unmarshal(fixture.Must(jsonv1.Marshal(state)), &generic))
		requireSameState(t, state, fixture.Must(ParseState(fixture.Must(jsonv1.MarshalIndent(generic, "", "\t")))))
	}
}

func TestUnmarshalAcceptsOnlyAZeroState(t *testing.T) {
	type config struct{ State *State }
	expected := config{makeGoldenStates()["copying"]}
	var actual config
	data := fixture.Must(json.Marshal(expected))
	require.NoError(t, json.Unmarshal(data, &actual))
	requireSameState(t, expected.State, actual.State)

	require.ErrorIs(t, json.Unmarshal(data, &actual), hashring.ErrInvalid)
	require.ErrorIs(t, actual.State.UnmarshalJSON(readGoldenFile(t, "stable")), hashring.ErrInvalid)
	require.NoError(t, actual.State.UnmarshalJSON([]byte(" null ")))
	requireSameState(t, expected.State, actual.State)

	var nilState *State
	var zero State
	require.ErrorIs(t, nilState.UnmarshalJSON(readGoldenFile(t, "stable")), hashring.ErrInvalid)
	require.ErrorIs(t, zero.UnmarshalJSON([]byte("nonsense")), hashring.ErrInvalid)
	assert.Zero(t, zero)
}

func TestMarshalRefusesWhatCannotBeDecoded(t *testing.T) {
	invalidID := fixture.Must(NewState(fixture.NewRing(t, hashring.NodesOf("\xff")), 1))
	for _, state := range []*State{nil, {}, invalidID} {
		require.ErrorIs(t, fixture.GetError(state.MarshalJSON()), hashring.ErrInvalid)
	}
}

func TestParseStateNeedsTheOptionOfACustomHash(t *testing.T) {
	ring := fixture.NewRing(t, fixture.MakeNodes(3), hashring.WithHash(fixture.HashFNV))
	data := fixture.Must(fixture.Must(NewState(ring, 2)).MarshalJSON())
	for _, err := range []error{
		fixture.GetError(ParseState(data)),
		fixture.GetError(ParseState(data, hashring.WithHash(fixture.HashMod16))),
		fixture.GetError(ParseState(data, hashring.WithHash(nil))),
		fixture.GetError(ParseState(readGoldenFile(t, "stable"), hashring.WithHash(fixture.HashFNV))),
	} {
		require.ErrorIs(t, err, hashring.ErrInvalid)
		require.ErrorContains(t, err, "WithHash")
	}
}

func TestParseStateNamesWhatIsWrong(t *testing.T) {
	editFile := func(name, oldText, newText string) string {
		golden := string(readGoldenFile(t, name))
		require.Contains(t, golden, oldText)
		return strings.Replace(golden, oldText, newText, 1)
	}
	const header = `{"version":1,"epoch":1,"phase":`
	const plain = `{"replicas":1,"ring":{"nodes":[{"id":"a"}]}}`
	for _, test := range []struct{ document, expected string }{
		{``, "EOF"},
		{`null`, "not an encoded State"},
		{`{}`, "not an encoded State"},
		{string(fixture.Must(newLetterRing("a").MarshalJSON())), "algorithm"},
		{editFile("stable", `"version":1`, `"version":2`), "upgrade"},
		{editFile("stable", `"version":1`, `"future":true,"version":2`), "upgrade"},
		{editFile("stable", `"version":1`, `"future":true,"version":1`), "future"},
		{editFile("stable", `"epoch":1`, `"epoch":1,"epoch":1`), "duplicate"},
		{editFile("stable", `"epoch":1`, `"epoch":0`), "epoch"},
		{editFile("stable", `"epoch":1`, `"epoch":-1`), "epoch"},
		{editFile("stable", `"stable"`, `"done"`), `unknown phase "done"`},
		{editFile("stable", `"stable"`, `"copying"`), `"other" must be present`},
		{editFile("copying", `"copying"`, `"stable"`), `"other" must be present`},
		{editFile("switching", `"switching"`, `"cleanup"`), `must have no "lost"`},
		{editFile("stable", `"replicas":3`, `"replicas":0`), "replicas is 0"},
		{editFile("copying", `"replicas":5`, `"replicas":7`), "6 nodes for 7 replicas"},
		{editFile("copying", `"lost":["a"]`, `"lost":["f"]`), `in "read": the lost node "f"`},
		{editFile("stable", `"id":"a"`, `"id":"z"`), "fingerprint"},
		{header + `"stable"}`, `no "read"`},
		{header + `"stable","read":{"replicas":1}}`, `"ring" is missing`},
		{header + `"stable","read":` + plain + `}`, "checksum"},
		{header + `"copying","read":` + plain + `,"other":{"replicas":1,"ring":{"layout":"ketama","nodes":[{"id":"a"}]}}}`, "layouts"},

		// These are consistent, so only the checksum tells.
		{editFile("stable", `"epoch":1`, `"epoch":2`), "checksum"},
		{editFile("stable", `"replicas":3`, `"replicas":2`), "checksum"},
		{editFile("copying", `"copying"`, `"switching"`), "checksum"},
		{editFile("copying", `"lost":["a"],`, ``), "checksum"},
		{strings.NewReplacer(`"read"`, `"other"`, `"other"`, `"read"`).Replace(string(readGoldenFile(t, "copying"))), "checksum"},
	} {
		state, err := ParseState([]byte(test.document))
		require.ErrorIs(t, err, hashring.ErrInvalid, test.document)
		require.ErrorContains(t, err, test.expected)
		assert.Nil(t, state)
	}
}

func TestNoTruncationOrFlippedBitGivesAnotherState(t *testing.T) {
	expected, golden := makeGoldenStates()["copying"], readGoldenFile(t, "copying")
	for i := range golden {
		require.ErrorIs(t, fixture.GetError(ParseState(golden[:i])), hashring.ErrInvalid)
		damaged := bytes.Clone(golden)
		damaged[i] ^= 1 << (i % 8)
		if actual, err := ParseState(damaged); err == nil {
			requireSameState(t, expected, actual)
		} else {
			require.ErrorIs(t, err, hashring.ErrInvalid)
		}
	}
}

// FuzzParseState also decodes without the checksum, which a fuzzer cannot guess, and then uses the State.
func FuzzParseState(f *testing.F) {
	for name := range makeGoldenStates() {
		f.Add(readGoldenFile(f, name))
	}
	f.Add([]byte(`{"version":1,"epoch":9,"phase":"copying",` +
		`"read":{"replicas":2,"lost":["b"],"ring":{"vnodes":2,"nodes":[{"id":"a"},{"id":"b"}]}},` +
		`"other":{"replicas":2,"lost":["c"],"ring":{"nodes":[{"id":"b","tokens":[0,1]},{"id":"c","tokens":[1]}]}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := ParseState(data); err != nil {
			require.ErrorIs(t, err, hashring.ErrInvalid)
		}
		state, _, err := decodeState(data, new(hashring.Ring))
		for stepCount := 0; err == nil && stepCount < len(allPhases); stepCount++ {
			requireSameState(t, state, fixture.Must(ParseState(fixture.Must(state.MarshalJSON()))))
			for _, task := range state.ListTasks() {
				require.NotEqual(t, task.SourceID, task.NodeID)
				fixture.RequireCanonicalRanges(t, task.Ranges)
			}
			state, err = state.AdvancePhase()
		}
	})
}
