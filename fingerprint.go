package hashring

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/hashring/hashring/internal/layout"
	"github.com/hashring/hashring/internal/radix"
)

// Fingerprint returns a digest of everything that determines placement: the algorithm,
// layout, vnodes and hash, and each node's ID, effective weight, zone and tokens, or under a
// custom layout its points. It ignores suspension. Compare fingerprints to check that two
// processes agree. It is the same on every CPU and in every release, and is not cryptographic.
func (r *Ring) Fingerprint() uint64 { return r.getSnapshot().getFingerprint() }

// Fingerprint returns a digest of everything that determines placement; see [Ring.Fingerprint].
func (r *Rendezvous) Fingerprint() uint64 { return r.getSnapshot().getFingerprint() }

func (c *config) algorithmName() string {
	if c.layout == layout.None {
		return "rendezvous"
	}
	return "ring"
}

func (s *snapshot) getFingerprint() uint64 {
	if s.cachedFingerprint.Load() == 0 {
		s.cachedFingerprint.Store(s.computeFingerprint())
	}
	return s.cachedFingerprint.Load()
}

// computeFingerprint hashes the record that docs/placement.md defines.
func (s *snapshot) computeFingerprint() uint64 {
	w := recordWriter{digest: xxhash.New()}
	w.writeString(s.algorithmName())
	w.writeString(s.layout.Name)
	w.writeUint64(uint64(s.vnodes))
	probes := s.hasher.SumProbes()
	w.writeUint64(probes[:]...)

	members := s.all.members
	w.writeUint64(uint64(len(members)))
	for i := range members {
		m := &members[i]
		w.writeString(m.ID)
		w.writeUint64(math.Float64bits(m.effectiveWeight()))
		w.writeString(m.Zone)
		tokens := m.Tokens
		if s.addPoints != nil {
			tokens = nil
		} else if !slices.IsSorted(tokens) {
			tokens = m.sortTokens()
		}
		w.writeUint64(uint64(len(tokens)))
		w.writeUint64(tokens...)
	}

	switch ring, _ := s.all.order.(*ringOrder); {
	case s.addPoints != nil:
		for point, position := range ring.Positions {
			w.writeUint64(position, uint64(ring.Index.Owner(point)))
		}
	case s.layout.UsesListing:
		for start, end := range radix.Ties(ring.Positions) {
			for point := start; point < end; point++ {
				w.writeString(members[ring.Index.Owner(point)].ID)
			}
		}
	}
	w.flush()
	return w.digest.Sum64()
}

// A recordWriter writes values in an injective encoding. It buffers them, since each write
// to the digest costs more than hashing 8 bytes.
type recordWriter struct {
	digest *xxhash.Digest
	buffer []byte
}

func (w *recordWriter) writeUint64(values ...uint64) {
	const flushSize = 1024
	buffer := slices.Grow(w.buffer, 8*len(values))
	for _, value := range values {
		buffer = binary.LittleEndian.AppendUint64(buffer, value)
	}
	if w.buffer = buffer; len(buffer) >= flushSize {
		w.flush()
	}
}

func (w *recordWriter) writeString(value string) {
	w.writeUint64(uint64(len(value)))
	w.buffer = append(w.buffer, value...)
}

func (w *recordWriter) flush() {
	_, _ = w.digest.Write(w.buffer) // never fails
	w.buffer = w.buffer[:0]
}
