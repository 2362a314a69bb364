package document

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Limits bounds the totals of a document.
type Limits struct{ MaxNodes, MaxTokens int }

// Parse returns the document in data, or nil for JSON null. It rejects a document that
// exceeds limits before it allocates the nodes or their tokens.
func Parse(data []byte, limits Limits) (*Document, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff")) // a byte order mark
	// A node takes a brace, and a token takes a comma or bracket or over 10 base64 digits.
	nodeBound := bytes.Count(data, []byte("{"))
	if nodeBound > limits.MaxNodes || nodeBound+bytes.Count(data, []byte(","))+len(data)/10 > limits.MaxTokens {
		if _, err := parse(data, limits, true); err != nil {
			return nil, err
		}
	}
	return parse(data, limits, false)
}

func parse(data []byte, limits Limits, countOnly bool) (*Document, error) {
	// readObject detects repeated names itself, since it ignores letter case.
	p := parser{Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)), Limits: limits, countOnly: countOnly}
	d, err := p.readDocument()
	if err == nil {
		if _, err := p.ReadToken(); !errors.Is(err, io.EOF) {
			return nil, errors.New("the document is followed by more text")
		}
		return d, nil
	}
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the document is empty")
	}
	// A newer format explains any other error, wherever its version field is.
	var header struct{ Version float64 }
	if !countOnly && json.Unmarshal(data, &header, json.MatchCaseInsensitiveNames(true)) == nil && header.Version > Version {
		return nil, newVersionError(header.Version)
	}
	return nil, err
}

func newVersionError(version float64) error {
	return fmt.Errorf("the document has version %v, but this release reads up to version %d; upgrade the library", version, Version)
}

type parser struct {
	*jsontext.Decoder
	Limits
	countOnly bool // check the limits, and retain no node

	nodeCount, tokenCount int
	zeroWeightCount       int
	zeroWeightID          string // of one such node
	tokenBytes            []byte
}

var (
	documentFields = []string{"version", "algorithm", "layout", "vnodes", "hash", "optionalWeights", "fingerprint", "nodes"}
	nodeFields     = []string{"id", "weight", "zone", "tokens"}
)

func (p *parser) readDocument() (*Document, error) {
	var d Document
	var err error
	switch p.PeekKind() {
	case jsontext.KindNull:
		return nil, p.SkipValue()
	case jsontext.KindBeginArray:
		d.Nodes, err = p.readNodes()
	default:
		err = p.readObject(documentFields, func(field string) error { return p.readDocumentField(&d, field) })
	}
	if err == nil && d.Nodes == nil {
		err = errors.New(`the document has no "nodes" field; write "nodes": [] for an empty picker`)
	}
	return &d, err
}

func (p *parser) readDocumentField(d *Document, field string) (err error) {
	switch field {
	case "version":
		var version int
		if version, err = p.readPositiveInt(); version > Version {
			err = newVersionError(float64(version))
		}
	case "algorithm":
		d.Algorithm, err = p.readName()
	case "layout":
		d.Layout, err = p.readName()
	case "vnodes":
		d.VNodes, err = p.readPositiveInt()
	case "hash":
		d.Hash, err = p.readName()
	case "optionalWeights":
		var token jsontext.Token
		token, err = p.readKind("true or false", jsontext.KindTrue, jsontext.KindFalse)
		d.OptionalWeights = token.Kind() == jsontext.KindTrue
	case "fingerprint":
		d.Fingerprint, err = p.readFingerprint()
	case "nodes":
		d.Nodes, err = p.readNodes()
	}
	return err
}

// readNodes returns a slice that is not nil.
func (p *parser) readNodes() ([]Node, error) {
	nodes := []Node{}
	err := p.readArray("an array of nodes", func() error {
		if p.nodeCount++; p.nodeCount > p.MaxNodes {
			return fmt.Errorf("the document's nodes are over the limit of %d; split them over several pickers", p.MaxNodes)
		}
		if p.countOnly {
			return p.readObject(nodeFields, func(field string) error {
				if field == "tokens" {
					_, err := p.readTokens()
					return err
				}
				return p.SkipValue()
			})
		}
		node, err := p.readNode()
		nodes = append(nodes, node)
		return err
	})
	if err == nil && p.zeroWeightCount > 0 && p.zeroWeightCount < p.nodeCount {
		err = fmt.Errorf(`node %q has "weight": 0, which does not drain it; give it a positive weight, or remove or Suspend the node`, p.zeroWeightID)
	}
	return nodes, err
}

func (p *parser) readNode() (node Node, err error) {
	hasWeight := false
	err = p.readObject(nodeFields, func(field string) (err error) {
		switch field {
		case "id":
			node.ID, err = p.readString()
		case "weight":
			hasWeight = true
			node.Weight, err = p.readFloat()
		case "zone":
			node.Zone, err = p.readString()
		case "tokens":
			node.Tokens, err = p.readTokens()
		}
		return err
	})
	if err == nil && node.ID == "" {
		err = p.errorf(`the node has an empty ID or no "id" field`)
	}
	if hasWeight && node.Weight == 0 {
		p.zeroWeightCount, p.zeroWeightID, node.Weight = p.zeroWeightCount+1, node.ID, 0 // -0 too
	}
	return node, err
}

func (p *parser) readTokens() (tokens []uint64, err error) {
	if p.PeekKind() == jsontext.KindString {
		return p.readBase64Tokens()
	}
	err = p.readArray("a base64 string or an array of numbers", func() error {
		number, err := p.readKind("a number", jsontext.KindNumber)
		if err != nil {
			return err
		}
		if err := p.countTokens(1); err != nil || p.countOnly {
			return err
		}
		token, err := number.Uint()
		if err != nil {
			signed, err := number.Int() // as Cassandra prints tokens
			if err != nil {
				return p.errorf("token %.40s is not an exact 64-bit integer; a tool that reads numbers as doubles may have rounded it", number.String())
			}
			token = uint64(signed)
		}
		tokens = append(tokens, token)
		return nil
	})
	return tokens, err
}

func (p *parser) readBase64Tokens() ([]uint64, error) {
	quoted, err := p.ReadValue()
	if err != nil {
		return nil, err
	}
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') >= 0 { // some encoders escape "/" or "+"
		text, _ = jsontext.AppendUnquote(nil, quoted) // ReadValue has validated it
	}
	if err := p.countTokens(base64.StdEncoding.DecodedLen(len(text)) / 8); err != nil || p.countOnly || len(text) == 0 {
		return nil, err
	}
	if p.tokenBytes, err = base64.StdEncoding.AppendDecode(p.tokenBytes[:0], text); err != nil {
		return nil, p.errorf("the string is not standard base64: %w", err)
	}
	if len(p.tokenBytes)%8 != 0 {
		return nil, p.errorf("the base64 string holds %d bytes, which is not a multiple of the 8 bytes of a token", len(p.tokenBytes))
	}
	tokens := make([]uint64, len(p.tokenBytes)/8)
	for i := range tokens {
		tokens[i] = binary.BigEndian.Uint64(p.tokenBytes[8*i:])
	}
	return tokens, nil
}

func (p *parser) countTokens(count int) error {
	if p.tokenCount += count; p.tokenCount > p.MaxTokens {
		return fmt.Errorf("the document's tokens take the ring past %d points; use fewer tokens", p.MaxTokens)
	}
	return nil
}

func (p *parser) readFingerprint() (*uint64, error) {
	text, err := p.readString()
	if err != nil {
		return nil, err
	}
	fingerprint, err := strconv.ParseUint(text, 16, 64)
	if err != nil || len(text) != 16 {
		return nil, p.errorf("%.40q is not 16 hexadecimal digits", text)
	}
	return &fingerprint, nil
}

// readObject calls readField, with the name as fields spells it, for each member whose
// value is not null.
func (p *parser) readObject(fields []string, readField func(field string) error) error {
	if _, err := p.readKind("an object", jsontext.KindBeginObject); err != nil {
		return err
	}
	for seenBits := 0; ; {
		token, err := p.ReadToken()
		if err != nil || token.Kind() == jsontext.KindEndObject {
			return err
		}
		name := token.String()
		index := slices.IndexFunc(fields, func(field string) bool { return strings.EqualFold(field, name) })
		switch {
		case index < 0:
			return p.errorf("unknown field %.40q; the fields are %q", name, fields)
		case seenBits>>index&1 == 1:
			return p.errorf("field %q is repeated", fields[index])
		case p.PeekKind() == jsontext.KindNull:
			err = p.SkipValue()
		default:
			err = readField(fields[index])
		}
		if err != nil {
			return err
		}
		seenBits |= 1 << index
	}
}

func (p *parser) readArray(description string, readElement func() error) error {
	if _, err := p.readKind(description, jsontext.KindBeginArray); err != nil {
		return err
	}
	for p.PeekKind() != jsontext.KindEndArray {
		if err := readElement(); err != nil {
			return err
		}
	}
	_, err := p.ReadToken()
	return err
}

// readKind returns the next token, or an error if its kind is not one of kinds.
func (p *parser) readKind(description string, kinds ...jsontext.Kind) (jsontext.Token, error) {
	token, err := p.ReadToken()
	if err == nil && !slices.Contains(kinds, token.Kind()) {
		err = p.errorf("expected %s, but found %v", description, token.Kind())
	}
	return token, err
}

func (p *parser) readString() (string, error) {
	token, err := p.readKind("a string", jsontext.KindString)
	if err != nil {
		return "", err
	}
	return token.String(), nil
}

// readName reads the value of an option, for which the empty string would mean omitted.
func (p *parser) readName() (string, error) {
	name, err := p.readString()
	if err == nil && name == "" {
		err = p.errorf("the value is empty; give one or omit the field")
	}
	return name, err
}

func (p *parser) readFloat() (float64, error) {
	token, err := p.readKind("a number", jsontext.KindNumber)
	if err != nil {
		return 0, err
	}
	value, err := token.Float()
	if err != nil {
		return 0, p.errorf("%w", err)
	}
	return value, nil
}

// readPositiveInt also accepts an integer in floating-point notation, such as 150.0.
func (p *parser) readPositiveInt() (int, error) {
	token, err := p.readKind("a number", jsontext.KindNumber)
	if err != nil {
		return 0, err
	}
	value, err := token.Int()
	if float, _ := token.Float(); value < 1 || value > math.MaxInt || err != nil && float != float64(value) {
		return 0, p.errorf("%.40s is not a positive integer", token.String())
	}
	return int(value), nil
}

// errorf prefixes the JSON Pointer of the last token that was read.
func (p *parser) errorf(format string, args ...any) error {
	return fmt.Errorf("at %.80q in the document: %w", p.StackPointer(), fmt.Errorf(format, args...))
}
