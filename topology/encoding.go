package topology

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashring/hashring"
)

// formatVersion is the version of the storage format that docs/placement.md specifies.
const formatVersion = 1

type stateDocument struct {
	Version  int                `json:"version"`
	Epoch    uint64             `json:"epoch"`
	Phase    Phase              `json:"phase"`
	Checksum string             `json:"checksum"`
	Read     *placementDocument `json:"read"`
	Other    *placementDocument `json:"other,omitzero"`
}

type placementDocument struct {
	Replicas int            `json:"replicas"`
	LostIDs  []string       `json:"lost,omitempty"`
	Ring     jsontext.Value `json:"ring"`
}

// MarshalJSON encodes s in the storage format that docs/placement.md specifies. Every later release decodes it. Equal
// States give equal bytes. The rings are encoded by [hashring.Ring.MarshalJSON], so each Node.Value is omitted, and an
// ID or a zone that is not valid UTF-8 is [hashring.ErrInvalid].
func (s *State) MarshalJSON() ([]byte, error) {
	if err := s.checkInitialized("MarshalJSON"); err != nil {
		return nil, err
	}
	var placements [2]*placementDocument
	for i, p := range s.placements {
		ring, err := p.ring.MarshalJSON()
		if err != nil {
			return nil, err
		}
		placements[i] = &placementDocument{Replicas: p.replicas, LostIDs: p.lostIDs, Ring: ring}
	}
	return json.Marshal(stateDocument{
		Version: formatVersion, Epoch: s.epoch, Phase: s.phase, Checksum: s.computeChecksum(),
		Read: placements[0], Other: placements[1],
	})
}

// ParseState decodes the result of [State.MarshalJSON]. opts are needed only if the rings have [hashring.WithHash] or
// [hashring.WithCustomLayout]; pass the same option.
//
// A document that is damaged, edited or of a newer version is [hashring.ErrInvalid]. Its white space and the order of
// its fields do not matter.
func ParseState(data []byte, opts ...hashring.Option) (*State, error) {
	emptyRing, err := hashring.NewRing(nil, opts...)
	if err != nil {
		return nil, err
	}
	state, checksum, err := decodeState(data, emptyRing)
	if err == nil && checksum != state.computeChecksum() {
		err = fmt.Errorf("the document has checksum %.20q, but its contents give %q, so it was damaged or edited",
			checksum, state.computeChecksum())
	}
	switch {
	case err == nil:
		return state, nil
	case errors.Is(err, hashring.ErrInvalid):
		return nil, fmt.Errorf("ParseState: %w", err)
	default:
		return nil, newInvalidError("ParseState: %w", err)
	}
}

// UnmarshalJSON is [ParseState] without options. A State is immutable, so a receiver that is not a zero State is
// [hashring.ErrInvalid]. JSON null changes nothing.
func (s *State) UnmarshalJSON(data []byte) error {
	if value := jsontext.Value(data); value.Kind() == jsontext.KindNull && value.IsValid() {
		return nil
	}
	if s == nil || !s.isZero() {
		return newInvalidError("UnmarshalJSON: the receiver must be a zero State, as a State is immutable; use ParseState")
	}
	state, err := ParseState(data)
	if err == nil {
		*s = *state
	}
	return err
}

// decodeState returns a consistent State, and the checksum that the document claims for it.
func decodeState(data []byte, emptyRing *hashring.Ring) (state *State, checksum string, err error) {
	var document stateDocument
	if err = json.Unmarshal(data, &document, json.RejectUnknownMembers(true)); err != nil {
		// A newer version may have other fields. Then the version is the cause to report.
		var header struct {
			Version int `json:"version"`
		}
		if json.Unmarshal(data, &header) != nil || header.Version <= formatVersion {
			return nil, "", err
		}
		document.Version = header.Version
	}
	if err = document.validateHeader(); err != nil {
		return nil, "", err
	}

	read, err := document.Read.decodePlacement(emptyRing)
	if err != nil {
		return nil, "", fmt.Errorf(`in "read": %w`, err)
	}
	state = &State{epoch: document.Epoch, phase: document.Phase, placements: []placement{read}}
	if document.Other != nil {
		other, err := document.Other.decodePlacement(emptyRing)
		if err == nil {
			err = checkComparable(&read, &other)
		}
		if err != nil {
			return nil, "", fmt.Errorf(`in "other": %w`, err)
		}
		state.placements = append(state.placements, other)
	}
	return state, document.Checksum, state.checkMoveLimit()
}

func (d *stateDocument) validateHeader() error {
	switch {
	case d.Version > formatVersion:
		return fmt.Errorf("the document has version %d, and this release reads only %d; upgrade hashring", d.Version, formatVersion)
	case d.Version < formatVersion:
		return errors.New(`the document has no positive "version", so it is not an encoded State`)
	case d.Epoch == 0:
		return errors.New(`the document has no positive "epoch"`)
	case d.Phase != PhaseStable && d.Phase != PhaseCopying && d.Phase != PhaseSwitching && d.Phase != PhaseCleanup:
		return fmt.Errorf("the document has the unknown phase %.20q", d.Phase)
	case d.Read == nil:
		return errors.New(`the document has no "read"`)
	case (d.Other == nil) != (d.Phase == PhaseStable):
		return fmt.Errorf(`the document has phase %q, and "other" must be present in exactly the phases that are not stable`, d.Phase)
	case d.Phase == PhaseCleanup && len(d.Other.LostIDs) > 0:
		return errors.New(`the document has phase "cleanup", in which "other" must have no "lost"`)
	}
	return nil
}

func (d *placementDocument) decodePlacement(emptyRing *hashring.Ring) (placement, error) {
	if d.Ring.Kind() != jsontext.KindBeginObject {
		return placement{}, errors.New(`"ring" is missing or is not an object`)
	}
	ring := emptyRing.Clone()
	if err := ring.UnmarshalJSON(d.Ring); err != nil {
		return placement{}, err
	}
	p, err := newPlacement(ring, d.Replicas)
	if err != nil {
		return placement{}, err
	}
	for _, nodeID := range d.LostIDs {
		if !p.hasMember(nodeID) {
			return placement{}, fmt.Errorf("the lost node %.100q is not a member of the ring", nodeID)
		}
	}
	return p.addLost(d.LostIDs), nil
}

// computeChecksum covers all that decides routes and tasks. A ring's fingerprint alone would miss an edited phase or
// a dropped lost node, and either one can lose data.
func (s *State) computeChecksum() string {
	var record []byte
	appendNumber := func(n uint64) { record = binary.BigEndian.AppendUint64(record, n) }
	appendText := func(text string) {
		appendNumber(uint64(len(text)))
		record = append(record, text...)
	}
	appendNumber(s.epoch)
	appendText(string(s.phase))
	for _, p := range s.placements {
		appendNumber(p.ring.Fingerprint())
		appendNumber(uint64(p.replicas))
		appendNumber(uint64(len(p.lostIDs)))
		for _, nodeID := range p.lostIDs {
			appendText(nodeID)
		}
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(record))
}
