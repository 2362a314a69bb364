package apitest_test

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/fixture"
)

// An encodablePicker is a *Ring or a *Rendezvous.
type encodablePicker interface {
	Picker
	json.Marshaler
	json.Unmarshaler
	encoding.TextMarshaler
	encoding.TextUnmarshaler
	slog.LogValuer
	UnmarshalYAML(decode func(any) error) error
}

func encodePicker(p Picker) string { return string(fixture.Must(p.(encodablePicker).MarshalJSON())) }

func decodePicker(p Picker, document string) error {
	return p.(encodablePicker).UnmarshalJSON([]byte(document))
}

func loadGoldenDocuments(t testing.TB) (documents map[string]json.RawMessage) {
	require.NoError(t, json.Unmarshal(fixture.Must(os.ReadFile(fixture.FindTestdata(t, "golden-documents.json"))), &documents))
	return documents
}

// newReceiver returns an empty picker that has the algorithm and the functions of document.
func newReceiver(t testing.TB, document string) Picker {
	var opts []hashring.Option
	if strings.Contains(document, `"hash":"custom"`) {
		opts = append(opts, hashring.WithHash(fixture.HashFNV))
	}
	if strings.Contains(document, `"layout":"custom"`) {
		opts = append(opts, fixture.WithTextbookLayout())
	}
	if strings.Contains(document, `"algorithm":"rendezvous"`) {
		return fixture.RendezvousAlgorithm.Build(t, nil, opts...)
	}
	return fixture.NewRing(t, nil, opts...)
}

// A failure means that stored documents would not load, or that equal pickers would be
// stored differently. Revert the change; never edit the golden file.
func TestGoldenDocuments(t *testing.T) {
	documents := loadGoldenDocuments(t)
	pickers := map[string]Picker{}
	for name, document := range documents {
		pickers[name] = newReceiver(t, string(document))
		require.NoError(t, decodePicker(pickers[name], string(document)), name)
		assert.Equal(t, string(document), encodePicker(pickers[name]), name)
	}
	for _, c := range slices.Concat(fixture.LoadGoldenCases(t, "golden.json"), fixture.LoadGoldenCases(t, "golden-layouts.json")) {
		p := pickers[c.Name]
		p.Suspend(c.Suspended...)
		assert.ElementsMatch(t, c.Nodes, p.Nodes(), c.Name)
		for key, expected := range c.Orders {
			assert.Equal(t, expected, strings.Join(fixture.CollectIDs(p.Walk(key)), " "), c.Name)
		}
	}
}

func TestStoredRingLoadsAlthoughNewRingRejectsIt(t *testing.T) {
	documents := loadGoldenDocuments(t)
	for name, cause := range map[string]string{"misspelled zones": "one spelling", "32-bit tokens": "left by 32"} {
		var ring hashring.Ring
		require.NoError(t, json.Unmarshal(documents[name], &ring))
		require.ErrorContains(t, fixture.GetError(hashring.NewRing(ring.Nodes())), cause)
		handwritten := string(fixture.Must(json.Marshal(ring.Nodes())))
		require.ErrorContains(t, decodePicker(new(hashring.Ring), handwritten), cause)
		require.NoError(t, decodePicker(&ring, handwritten), "the ring already has these nodes")
	}
}

func TestDecodedPickerBehavesLikeTheOriginal(t *testing.T) {
	for seed := range uint64(fixture.ScaleCount(300)) {
		s := newScenario(seed)
		original, decoded := s.model.NewPicker(), s.model.NewPicker()
		for range 5 {
			nodes, id, weight := s.generateNodes(s.IntN(5), s.IntN(2) == 0), s.generateID(), s.generateWeight()
			change := fixture.ChooseOne(s.Rand,
				func(p Picker) error { return p.Set(nodes) },
				func(p Picker) error { return p.Add(nodes...) },
				func(p Picker) error { return p.Add(nodes...) },
				func(p Picker) error { return p.SetWeight(id, weight) },
				func(p Picker) error { return p.Set(p.Nodes()) },
			)
			require.Equal(t, change(original), change(decoded), "seed %d", seed)
			require.Equal(t, encodePicker(original), encodePicker(decoded), "seed %d", seed)

			decoded = s.model.NewPicker()
			require.NoError(t, decodePicker(decoded, encodePicker(original)), "seed %d", seed)
			expected := original.Nodes()
			for i := range expected {
				expected[i].Value = nil
			}
			require.Equal(t, expected, decoded.Nodes(), "seed %d", seed)
			key := s.generateKey()
			require.Equal(t, fixture.CollectIDs(original.Walk(key)), fixture.CollectIDs(decoded.Walk(key)), "seed %d", seed)
		}
	}
}

func TestDecodingReplacesOptionsAndKeepsValuesAndSuspensions(t *testing.T) {
	live := fixture.NewRing(t, []Node{{ID: "a", Value: 1}, {ID: "b", Value: 2}, {ID: "c", Value: 3}}, hashring.WithVNodes(20))
	live.Suspend("b", "c")
	bounded := fixture.Must(hashring.NewBounded(live, 1.25))
	for _, c := range []struct {
		fields   string
		expected []hashring.Option
	}{
		{``, []hashring.Option{hashring.WithVNodes(20)}},
		{`"layout":"native",`, []hashring.Option{hashring.WithVNodes(20)}},
		{`"vnodes":30,`, []hashring.Option{hashring.WithVNodes(30)}},
		{`"layout":"groupcache",`, []hashring.Option{hashring.WithLayout(hashring.Groupcache)}},
		{`"layout":"ketama",`, []hashring.Option{hashring.WithLayout(hashring.Ketama)}},
		{``, []hashring.Option{hashring.WithLayout(hashring.Ketama)}},
		{`"layout":"native",`, nil},
	} {
		require.NoError(t, decodePicker(live, `{`+c.fields+`"nodes":[{"id":"a"},{"id":"b"},{"id":"d"}]}`))
		expected := fixture.NewRing(t, []Node{{ID: "a", Value: 1}, {ID: "b", Value: 2}, {ID: "d"}}, c.expected...)
		expected.Suspend("b")
		assert.Equal(t, expected.Fingerprint(), live.Fingerprint(), c.fields)
		assert.Equal(t, expected.Nodes(), live.Nodes(), c.fields)
		assert.Equal(t, fixture.CollectOrders(expected), fixture.CollectOrders(live), c.fields)
		assert.Equal(t, map[string]int{"a": 0, "d": 0}, bounded.Loads())
	}
}

func TestReadersSeeWholeDocuments(t *testing.T) {
	rings := []*hashring.Ring{
		fixture.NewRing(t, fixture.MakeNodes(5)),
		fixture.NewRing(t, fixture.MakeNodes(9), hashring.WithLayout(hashring.Ketama)),
	}
	live := rings[0].Clone()
	errs := make([]error, len(rings)) // by writer; the last worker only reads
	fixture.RunConcurrently(len(rings)+1, func(worker int) {
		for _, key := range fixture.MakeKeys(100) {
			if worker < len(rings) {
				errs[worker] = errors.Join(errs[worker], decodePicker(live, encodePicker(rings[worker])))
			}
			expected := [][]string{fixture.GetReplicaIDs(rings[0], key, 3), fixture.GetReplicaIDs(rings[1], key, 3)}
			assert.Contains(t, expected, fixture.GetReplicaIDs(live, key, 3))
		}
	})
	require.NoError(t, errors.Join(errs...))
}

func TestEquivalentDocumentsDecodeAlike(t *testing.T) {
	canonical := encodePicker(fixture.NewRing(t, []Node{{ID: "a", Tokens: []uint64{1<<64 - 1, 1}}, {ID: "b"}}))
	for _, document := range []string{
		canonical,
		strings.ReplaceAll(canonical, "/", `\/`),
		"\ufeff \r\n" + canonical + "\r\n",
		`{"nodes":[{"id":"b"},{"id":"a","tokens":[18446744073709551615,1]}]}`,
		`[{"id":"a","tokens":[-1,1]},{"id":"b","tokens":""},{"id":"b","tokens":[]}]`,
		`[{"ID":"a","Weight":0,"Zone":"","TOKENS":[-1,1]},{"ID":"b","Weight":0,"Zone":"","Tokens":null}]`,
		`{"Nodes":[{"id":"a","tokens":[-1,1]},{"id":"b","weight":null}],"VERSION":1.0,"vNodes":1.5e2,"fingerprint":null,"optionalweights":false}`,
	} {
		ring := new(hashring.Ring)
		require.NoError(t, ring.UnmarshalText([]byte(document)), document)
		require.NoError(t, decodePicker(ring, " null "))
		assert.Equal(t, canonical, string(fixture.Must(ring.MarshalText())), document)
	}
}

func TestInvalidDocumentsAreRejected(t *testing.T) {
	nodes := []Node{{ID: "a", Tokens: []uint64{1}}, {ID: "b"}}
	ring, rendezvous := fixture.NewRing(t, nodes), fixture.RendezvousAlgorithm.Build(t, nodes[1:])
	customHash, customLayout := fixture.NewRing(t, nodes, hashring.WithHash(fixture.HashFNV)), fixture.NewRing(t, nodes, fixture.WithTextbookLayout())
	stored := encodePicker(ring)
	edited := fixture.NewRing(t, []Node{nodes[0], {ID: "c"}})
	for _, c := range []struct {
		receiver        Picker
		document, cause string
	}{
		{ring, ``, "is empty"},
		{ring, `{}`, `no "nodes"`},
		{ring, `{"nodes":null}`, `no "nodes"`},
		{ring, `"ring"`, "expected an object"},
		{ring, stored[:len(stored)-1], "unexpected EOF"},
		{ring, stored + stored, "followed by more text"},
		{ring, `{"node":[]}`, `unknown field "node"`},
		{ring, `[{"id":"a","wieght":2}]`, `"/0/wieght" in the document: unknown field`},
		{ring, `{"nodes":[],"Nodes":[]}`, `"nodes" is repeated`},
		{ring, `[{"id":"a","zone":null,"ZONE":"z"}]`, `"zone" is repeated`},
		{ring, `{"version":2,"nodes":[]}`, "version 2"},
		{ring, `{"shards":[],"version":2}`, "version 2"},
		{ring, `{"version":0,"nodes":[]}`, "0 is not a positive integer"},
		{ring, `{"vnodes":1.5,"nodes":[]}`, "1.5 is not a positive integer"},
		{ring, `{"vnodes":"150","nodes":[]}`, "expected a number"},
		{ring, `{"optionalWeights":1,"nodes":[]}`, "expected true or false"},
		{ring, `{"layout":"","nodes":[]}`, "is empty"},
		{ring, `{"layout":"maglev","nodes":[]}`, `layout "maglev"`},
		{ring, `{"layout":"ketama","vnodes":9,"nodes":[]}`, "does not apply to the ketama layout"},
		{ring, `{"hash":"md5","nodes":[]}`, `hash "md5"`},
		{ring, `{"fingerprint":"abc","nodes":[]}`, "not 16 hexadecimal digits"},
		{ring, strings.Replace(stored, `"b"`, `"c"`, 1), fmt.Sprintf("fingerprint %016x, but its contents give %016x", ring.Fingerprint(), edited.Fingerprint())},
		{ring, strings.Replace(stored, `150`, `151`, 1), `delete the "fingerprint" field`},
		{ring, `["a"]`, "expected an object"},
		{ring, `[{"zone":"z"}]`, "empty ID"},
		{ring, `[{"id":1}]`, "expected a string"},
		{ring, "[{\"id\":\"\xff\"}]", "invalid UTF-8"},
		{ring, `[{"id":"\ud800"}]`, "surrogate"},
		{ring, `[{"id":"x","weight":0},{"id":"y","weight":1}]`, `node "x" has "weight": 0`},
		{ring, `{"optionalWeights":true,"nodes":[{"id":"x","weight":0},{"id":"y"}]}`, `node "x" has "weight": 0`},
		{ring, `[{"id":"x"},{"id":"y","weight":1}]`, `"x" has no weight`},
		{ring, `[{"id":"x","weight":-1}]`, "has weight -1"},
		{ring, `[{"id":"x","weight":1e999}]`, "out of range"},
		{ring, `[{"id":"x","tokens":[1.8446744073709552e19]}]`, "not an exact 64-bit integer"},
		{ring, `[{"id":"x","tokens":"AAAA"}]`, "holds 3 bytes"},
		{ring, `[{"id":"x","tokens":"____________"}]`, "not standard base64"},
		{ring, `[{"id":"x","tokens":7}]`, "expected a base64 string or an array"},
		{ring, `[{"id":"a"}]`, "carry the tokens over"},
		{ring, `[{"id":"x","zone":"z"},{"id":"x","zone":"y"}]`, "given twice"},
		{ring, `{"vnodes":33554433,"nodes":[{"id":"x"}]}`, "past 33554432 points"},
		{ring, encodePicker(rendezvous), `algorithm "rendezvous"`},
		{ring, encodePicker(customHash), "same WithHash option"},
		{ring, encodePicker(customLayout), "same WithCustomLayout option"},
		{rendezvous, stored, `algorithm "ring"`},
		{rendezvous, `{"vnodes":9,"nodes":[]}`, "do not apply to a Rendezvous"},
		{customHash, stored, "other WithHash or WithCustomLayout functions"},
		{customHash, `{"layout":"ketama","nodes":[]}`, "receiver has WithHash"},
		{customLayout, stored, "receiver has WithCustomLayout"},
	} {
		before := encodePicker(c.receiver)
		err := decodePicker(c.receiver, c.document)
		require.ErrorIs(t, err, hashring.ErrInvalid, c.document)
		require.ErrorContains(t, err, c.cause, c.document)
		require.Equal(t, before, encodePicker(c.receiver), c.document)
	}
}

func TestDocumentOverTheLimitsIsRejectedBeforeAllocation(t *testing.T) {
	repeatNode := func(node string, count int) []byte {
		data := bytes.Repeat([]byte(","+node), count+1)
		data[0], data[count*(len(node)+1)] = '[', ']'
		return data[:count*(len(node)+1)+1]
	}
	data := repeatNode(`{"id":"a"}`, 1<<20+1)
	var err error
	allocated := fixture.MeasureAllocatedBytes(func() { err = new(hashring.Rendezvous).UnmarshalJSON(data) })
	require.ErrorContains(t, err, "over the limit of 1048576")
	assert.Less(t, allocated, uint64(32<<20), "the nodes would take 64 MiB")

	if testing.Short() {
		return
	}
	data = repeatNode(`{"id":"a","tokens":[1`+strings.Repeat(",1", 1<<15)+`]}`, 1<<10)
	allocated = fixture.MeasureAllocatedBytes(func() { err = new(hashring.Ring).UnmarshalJSON(data) })
	require.ErrorContains(t, err, "past 33554432 points")
	assert.Less(t, allocated, uint64(1<<20))
}

func TestUnencodablePickersAreRejected(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		for cause, p := range map[string]Picker{
			`ID "\xff"`:             algorithm.Build(t, []Node{{ID: "\xff"}}),
			`zone "\xc0"`:           algorithm.Build(t, []Node{{ID: "a", Zone: "\xc0"}}),
			"must accept any bytes": algorithm.Build(t, nil, hashring.WithHash(func(key []byte) uint64 { return uint64(key[0]) })),
		} {
			_, err := json.Marshal(p)
			require.ErrorIs(t, err, hashring.ErrInvalid)
			require.ErrorContains(t, err, cause)
		}
	})
}

func TestNilPickersEncodeAsNull(t *testing.T) {
	for _, p := range []encodablePicker{(*hashring.Ring)(nil), (*hashring.Rendezvous)(nil)} {
		assert.Equal(t, "null", string(fixture.Must(p.MarshalText())))
		assert.Nil(t, p.LogValue().Any())
		require.ErrorIs(t, p.UnmarshalText([]byte("[]")), hashring.ErrInvalid)
		require.ErrorIs(t, p.UnmarshalYAML(nil), hashring.ErrInvalid)
	}
}

func TestYAMLAcceptsOnlyAString(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, nil).(encodablePicker)
		decodeValue := func(value string) error { // JSON is a subset of YAML
			return p.UnmarshalYAML(func(target any) error { return json.Unmarshal([]byte(value), target) })
		}
		require.NoError(t, decodeValue(`"[{\"id\":\"a\"}]"`))
		require.ErrorIs(t, decodeValue(`{"nodes":[]}`), hashring.ErrInvalid)
		assert.Equal(t, hashring.NodesOf("a"), p.Nodes())
	})
}

func TestLogValueSummarizesThePicker(t *testing.T) {
	fixture.ForEachAlgorithm(t, func(t *testing.T, algorithm fixture.Algorithm) {
		p := algorithm.Build(t, []Node{{ID: "a", Value: "secret"}, {ID: "b"}})
		p.Suspend("a")
		layout := map[string]string{"ring": "native"}[algorithm.Name]
		expected := fmt.Sprintf("[algorithm=%s layout=%s nodes=2 suspended=1 fingerprint=%016x]", algorithm.Name, layout, p.Fingerprint())
		assert.Equal(t, expected, slog.AnyValue(p).Resolve().String())
	})
}

func FuzzDecode(f *testing.F) {
	for _, document := range loadGoldenDocuments(f) {
		f.Add(string(document))
	}
	f.Add(`{"optionalWeights":true,"vnodes":3,"nodes":[{"id":"a","weight":2,"zone":"z","tokens":[1,-2]},{"ID":"b","zone":"y"}]}`)
	f.Fuzz(func(t *testing.T, document string) {
		p, restored := newReceiver(t, document), newReceiver(t, document)
		before := encodePicker(p)
		if err := decodePicker(p, document); err != nil {
			require.ErrorIs(t, err, hashring.ErrInvalid)
			require.Equal(t, before, encodePicker(p))
			return
		}
		require.True(t, json.Valid([]byte(strings.TrimPrefix(document, "\ufeff"))))
		require.NoError(t, decodePicker(restored, encodePicker(p)))
		require.Equal(t, p.Nodes(), restored.Nodes())
		require.Equal(t, encodePicker(p), encodePicker(restored))
	})
}

func BenchmarkEncoding(b *testing.B) {
	for _, nodeCount := range []int{10, 1000} {
		ring := fixture.Must(hashring.Balance(new(hashring.Ring), fixture.MakeThreeZoneNodes(nodeCount), 3))
		document, nodeList := fixture.Must(json.Marshal(ring)), fixture.Must(json.Marshal(ring.Nodes()))
		run := func(name string, operation func() error) {
			b.Run(fmt.Sprintf("nodes=%d/call=%s", nodeCount, name), func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, operation())
				}
			})
		}
		run("MarshalJSON", func() error { return fixture.GetError(ring.MarshalJSON()) })
		run("UnmarshalJSON", func() error { return new(hashring.Ring).UnmarshalJSON(document) })
		run("json.Unmarshal", func() error { return json.Unmarshal(document, new(hashring.Ring)) })
		run("NodesAndNewRing", func() error {
			var nodes []Node
			require.NoError(b, json.Unmarshal(nodeList, &nodes))
			return fixture.GetError(hashring.NewRing(nodes))
		})
	}
}
