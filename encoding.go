package hashring

import (
	"cmp"
	"log/slog"

	"github.com/hashring/hashring/internal/document"
	"github.com/hashring/hashring/internal/layout"
)

// customHashName is the "hash" of a document whose picker was created with WithHash.
const customHashName = "custom"

// MarshalJSON encodes the options, the members and the fingerprint of r, in the storage
// format that docs/placement.md specifies. Every later release decodes it. Equal rings give
// equal bytes. Each Value and the suspensions are omitted. An ID or a zone that is not valid
// UTF-8 is [ErrInvalid].
func (r *Ring) MarshalJSON() ([]byte, error) { return r.getSnapshot().encode() }

// UnmarshalJSON atomically replaces the options and the membership of r, which may be in
// use, with those of a document. Members that stay keep their Value and suspension.
//
// A document from [Ring.MarshalJSON] gives a ring with the same fingerprint, which accepts
// and rejects the same later calls. A document without a "fingerprint" field is treated as
// handwritten, and the rules of [Ring.Set] apply. It needs only "nodes", or may be the bare
// array that json.Marshal(r.Nodes()) writes. An omitted option keeps its value, except that
// another layout brings its default vnodes. JSON null changes nothing.
//
// Functions cannot be encoded, so for a ring with [WithHash] or [WithCustomLayout], create r
// with the same option first. Every error matches [ErrInvalid], and changes nothing.
func (r *Ring) UnmarshalJSON(data []byte) error {
	if r == nil {
		return invalidf("cannot decode into a nil *Ring; use new(Ring)")
	}
	return r.decode(emptyRing, data)
}

// MarshalText returns the same bytes as [Ring.MarshalJSON], for YAML and TOML encoders.
func (r *Ring) MarshalText() ([]byte, error) { return r.MarshalJSON() }

// UnmarshalText is [Ring.UnmarshalJSON], for YAML and TOML decoders.
func (r *Ring) UnmarshalText(data []byte) error { return r.UnmarshalJSON(data) }

// UnmarshalYAML decodes a YAML string as [Ring.UnmarshalText] does. A mapping or a sequence
// is [ErrInvalid].
func (r *Ring) UnmarshalYAML(decode func(any) error) error {
	return decodeYAML(decode, r.UnmarshalJSON)
}

// LogValue returns a group with the keys algorithm, layout, nodes (the member count),
// suspended (the suspended count) and fingerprint (16 hexadecimal digits).
func (r *Ring) LogValue() slog.Value { return r.getSnapshot().summarize() }

// MarshalJSON encodes r; see [Ring.MarshalJSON].
func (r *Rendezvous) MarshalJSON() ([]byte, error) { return r.getSnapshot().encode() }

// UnmarshalJSON atomically replaces the membership of r; see [Ring.UnmarshalJSON].
func (r *Rendezvous) UnmarshalJSON(data []byte) error {
	if r == nil {
		return invalidf("cannot decode into a nil *Rendezvous; use new(Rendezvous)")
	}
	return r.decode(emptyRendezvous, data)
}

// MarshalText returns the same bytes as [Rendezvous.MarshalJSON], for YAML and TOML encoders.
func (r *Rendezvous) MarshalText() ([]byte, error) { return r.MarshalJSON() }

// UnmarshalText is [Rendezvous.UnmarshalJSON], for YAML and TOML decoders.
func (r *Rendezvous) UnmarshalText(data []byte) error { return r.UnmarshalJSON(data) }

// UnmarshalYAML decodes a YAML string; see [Ring.UnmarshalYAML].
func (r *Rendezvous) UnmarshalYAML(decode func(any) error) error {
	return decodeYAML(decode, r.UnmarshalJSON)
}

// LogValue returns the group of [Ring.LogValue], in which the layout is empty.
func (r *Rendezvous) LogValue() slog.Value { return r.getSnapshot().summarize() }

// summarize accepts a nil s.
func (s *snapshot) summarize() slog.Value {
	if s == nil {
		return slog.AnyValue(nil)
	}
	return slog.GroupValue(
		slog.String("algorithm", s.algorithmName()),
		slog.String("layout", s.layout.Name),
		slog.Int("nodes", len(s.all.members)),
		slog.Int("suspended", len(s.suspendedIDs)),
		slog.String("fingerprint", document.FormatFingerprint(s.getFingerprint())),
	)
}

// encode accepts a nil s.
func (s *snapshot) encode() ([]byte, error) {
	if s == nil {
		return []byte("null"), nil
	}
	if _, err := probeHash(withHash, &s.hasher); err != nil {
		return nil, err
	}
	d := document.Document{
		Algorithm: s.algorithmName(), Layout: s.layout.Name, VNodes: s.vnodes, Fingerprint: new(s.getFingerprint()),
		OptionalWeights: s.all.reportsWeights && !s.requiresWeights && len(s.all.members) > 0,
		Nodes:           make([]document.Node, len(s.all.members)),
	}
	if s.hasCustomHash() {
		d.Hash = customHashName
	}
	for i, node := range s.all.listIndexes(s.layout.UsesListing) {
		m := &s.all.members[node]
		d.Nodes[i] = document.Node{ID: m.ID, Weight: m.Weight, Zone: m.Zone, Tokens: m.Tokens}
		if s.requiresWeights {
			d.Nodes[i].Weight = m.effectiveWeight()
		}
	}
	data, err := d.Marshal()
	if err != nil {
		return nil, wrapInvalid(err)
	}
	return data, nil
}

func decodeYAML(decode func(any) error, unmarshalJSON func([]byte) error) error {
	if decode == nil {
		return invalidf("UnmarshalYAML: decode is nil")
	}
	var text string
	if err := decode(&text); err != nil {
		return invalidf("a picker in YAML must be a string that holds its JSON document, not a mapping or a sequence: %w", err)
	}
	return unmarshalJSON([]byte(text))
}

func (r *membership) decode(initial *snapshot, data []byte) error {
	d, err := document.Parse(data, document.Limits{MaxNodes: maxNodes, MaxTokens: maxPoints})
	if err != nil {
		return wrapInvalid(err)
	}
	if d == nil {
		return nil
	}
	return r.updateSnapshot(initial, func(s *snapshot) (*snapshot, error) { return s.withDocument(d) })
}

// withDocument returns the snapshot that follows s when d is decoded. It retains d's tokens.
func (s *snapshot) withDocument(d *document.Document) (*snapshot, error) {
	c, err := s.withDocumentOptions(d)
	if err != nil {
		return nil, err
	}
	nodes := make([]Node, len(d.Nodes))
	for i, n := range d.Nodes {
		nodes[i] = Node{ID: n.ID, Weight: n.Weight, Zone: n.Zone, Tokens: n.Tokens}
	}
	members, err := c.sortMembers(nodes, 0, d.OptionalWeights)
	if err != nil {
		return nil, err
	}
	for i, oldIndex := range mapIndexes(members, s.all.members) {
		if oldIndex != noIndex {
			members[i].Value = s.all.members[oldIndex].Value
		}
	}
	if d.Fingerprint == nil {
		err = c.validateChange(members, s.all.members)
	} else {
		_, err = probeHash(withHash, &c.hasher)
	}
	if err != nil {
		return nil, err
	}

	base := s
	if c.layout != s.layout || c.vnodes != s.vnodes { // no point of s can be reused
		base = newEmptySnapshot(c)
		base.suspendedIDs = s.suspendedIDs
	}
	next, err := base.withMembers(members, !d.OptionalWeights && hasWeights(nodes))
	if err != nil || d.Fingerprint == nil || *d.Fingerprint == next.getFingerprint() {
		return next, err
	}
	cause := "the document was damaged or edited"
	if c.hasCustomHash() || c.addPoints != nil {
		cause += ", or its writer used other WithHash or WithCustomLayout functions"
	}
	return nil, invalidf(`the document has fingerprint %s, but its contents give %s: %s; after a deliberate edit, delete the "fingerprint" field`,
		document.FormatFingerprint(*d.Fingerprint), document.FormatFingerprint(next.getFingerprint()), cause)
}

func (c *config) hasCustomHash() bool { return !c.layout.IsForeign() && !c.hasher.IsXXHash() }

// withDocumentOptions returns c with the options that d gives.
func (c config) withDocumentOptions(d *document.Document) (config, error) {
	changesLayout := d.Layout != "" && d.Layout != c.layout.Name
	switch spec := layout.ByName[d.Layout]; {
	case d.Algorithm != "" && d.Algorithm != c.algorithmName():
		return c, invalidf("the document has algorithm %.40q, but the receiver's is %q; decode a ring into a Ring, and rendezvous into a Rendezvous",
			d.Algorithm, c.algorithmName())
	case d.Hash != "" && d.Hash != customHashName:
		return c, invalidf("the document has hash %.40q; use %q or omit the field", d.Hash, customHashName)
	case d.Hash != "" && !c.hasCustomHash():
		return c, invalidf("the document has a custom hash; create the receiver with the same WithHash option")
	case c.layout == layout.None && (d.Layout != "" || d.VNodes != 0):
		return c, invalidf("the document has a layout or vnodes, which do not apply to a Rendezvous; omit them, or decode into a Ring")
	case !changesLayout:
	case d.Layout == layout.CustomName:
		return c, invalidf("the document has a custom layout; create the receiver with the same WithCustomLayout option")
	case spec == nil:
		return c, invalidf("the document has layout %.40q; use one of %q", d.Layout, listLayoutNames())
	case c.addPoints != nil:
		return c, invalidf("the document has the %s layout, but the receiver has WithCustomLayout; decode into a Ring without that option", d.Layout)
	case c.hasCustomHash():
		return c, invalidf("the document has the %s layout, but the receiver has WithHash; decode into a Ring without that option", d.Layout)
	default:
		c = config{hasher: spec.Hasher, layout: spec, vnodes: spec.DefaultVNodes}
	}
	if d.VNodes != 0 && c.vnodes == 0 {
		return c, invalidf("the document has vnodes %d, which does not apply to the %s layout; omit the field", d.VNodes, c.layout.Name)
	}
	c.vnodes = cmp.Or(d.VNodes, c.vnodes)
	return c, nil
}
