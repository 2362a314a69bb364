package apitest_test

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hashring/hashring/internal/fixture"
	"github.com/hashring/hashring/internal/reference"
)

// digestLines returns the hexadecimal SHA-256 of formatLine(key) and a newline for each of
// keys.
func digestLines(keys []string, formatLine func(key string) string) string {
	var text []byte
	for _, key := range keys {
		text = fmt.Appendln(text, formatLine(key))
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// A failure means that keys stored by a released version would map to other nodes. Revert
// the change; never edit the golden files.
func TestGoldenPlacement(t *testing.T) {
	checkGoldenPlacement(t, "golden.json")
	checkGoldenPlacement(t, "golden-layouts.json")
}

func checkGoldenPlacement(t *testing.T, file string) {
	t.Helper()
	for _, c := range fixture.LoadGoldenCases(t, file) {
		t.Run(c.Name, func(t *testing.T) {
			m := reference.Model{Rendezvous: c.Picker == "rendezvous", Layout: c.Layout, VNodes: c.VNodes, Nodes: c.Nodes}
			if c.Hash == "fnv1a64" {
				m.CustomHash = fixture.HashFNV
			}
			var p Picker
			if c.Layout == "textbook" {
				p = fixture.NewRing(t, c.Nodes, fixture.WithTextbookLayout())
			} else {
				p = m.NewPicker()
			}
			p.Suspend(c.Suspended...)
			formatOrder := func(key string) string { return strings.Join(fixture.CollectIDs(p.Walk(key)), " ") }

			assert.Equal(t, c.Fingerprint, fmt.Sprintf("%016x", p.Fingerprint()))
			for key, expected := range c.Orders {
				assert.Equal(t, expected, formatOrder(key), "key %q", key)
			}
			assert.Equal(t, c.OrdersDigest, digestLines(fixture.MakeKeys(2000), formatOrder))
			for factor, expected := range c.AssignDigests {
				assigned := fixture.AssignIDs(p, fixture.MakeKeys(500), fixture.Must(strconv.ParseFloat(factor, 64)))
				actual := digestLines(fixture.MakeKeys(500), func(item string) string { return assigned[item] })
				assert.Equal(t, expected, actual, "factor %s", factor)
			}
		})
	}
}
