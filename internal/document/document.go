// Package document reads and writes the JSON form of a picker, which docs/placement.md
// specifies. It checks the syntax and the size limits; the root package checks the meaning,
// and wraps the errors of this package in ErrInvalid.
package document

import (
	"encoding/binary"
	"encoding/json/v2"
	"fmt"
	"unicode/utf8"
)

// Version is the format version that Marshal writes, and the newest that Parse accepts.
const Version = 1

// A Document is an encoded picker. A zero field is omitted.
type Document struct {
	Algorithm       string
	Layout          string
	VNodes          int
	Hash            string
	OptionalWeights bool
	Fingerprint     *uint64
	Nodes           []Node
}

// A Node holds the fields of a member that are encoded.
type Node struct {
	ID     string
	Weight float64
	Zone   string
	Tokens []uint64
}

// FormatFingerprint returns fingerprint as 16 hexadecimal digits.
func FormatFingerprint(fingerprint uint64) string { return fmt.Sprintf("%016x", fingerprint) }

// Marshal returns d, which must have a Fingerprint, in canonical form.
func (d *Document) Marshal() ([]byte, error) {
	type encodedNode struct {
		ID     string  `json:"id"`
		Weight float64 `json:"weight,omitzero"`
		Zone   string  `json:"zone,omitzero"`
		Tokens []byte  `json:"tokens,omitempty"`
	}
	nodes := make([]encodedNode, len(d.Nodes))
	for i, n := range d.Nodes {
		if !utf8.ValidString(n.ID) {
			return nil, fmt.Errorf("node ID %q is not valid UTF-8, which JSON requires", n.ID)
		}
		if !utf8.ValidString(n.Zone) {
			return nil, fmt.Errorf("zone %q of node %q is not valid UTF-8, which JSON requires", n.Zone, n.ID)
		}
		tokens := make([]byte, 0, 8*len(n.Tokens))
		for _, token := range n.Tokens {
			tokens = binary.BigEndian.AppendUint64(tokens, token)
		}
		nodes[i] = encodedNode{n.ID, n.Weight, n.Zone, tokens}
	}
	return json.Marshal(struct {
		Version         int           `json:"version"`
		Algorithm       string        `json:"algorithm"`
		Layout          string        `json:"layout,omitzero"`
		VNodes          int           `json:"vnodes,omitzero"`
		Hash            string        `json:"hash,omitzero"`
		OptionalWeights bool          `json:"optionalWeights,omitzero"`
		Fingerprint     string        `json:"fingerprint"`
		Nodes           []encodedNode `json:"nodes"`
	}{Version, d.Algorithm, d.Layout, d.VNodes, d.Hash, d.OptionalWeights, FormatFingerprint(*d.Fingerprint), nodes})
}
