package pointset

import "github.com/hashring/hashring/internal/bucketindex"

// CanSelectPrefix reports whether SelectPrefix supports replicaCount, which must be at
// least 2. It supports up to 3 replicas, if each can be in a different domain.
func (s *Set) CanSelectPrefix(replicaCount int) bool { return replicaCount <= min(3, s.domainCount) }

// SelectPrefix returns the first replicaCount nodes in distinct domains, clockwise from
// the index point. If replicaCount is 2, third is undefined. It is 2 to 5 times as fast
// as AppendCandidates, but reads only bucketindex.Lookahead points: if those have too
// few domains, ok is false.
func (s *Set) SelectPrefix(point, replicaCount int) (first, second, third uint32, ok bool) {
	words, ownerMask := s.Index.Words()
	window := (*[bucketindex.Lookahead]uint32)(words[point:])
	if s.domainOffsets != nil {
		secondOffset, thirdOffset := s.domainOffsets[point]&saturatedOffset, s.domainOffsets[point]>>4
		if thirdOffset < saturatedOffset || replicaCount == 2 && secondOffset < saturatedOffset {
			return window[0] & ownerMask, window[secondOffset] & ownerMask, window[thirdOffset] & ownerMask, true
		}
	}
	var nodes [3]uint32
	selectedCount, usedDomains := 0, [2]uint32{NoIndex, NoIndex}
	for _, word := range window {
		node := word & ownerMask
		if domain := s.nodeDomains[node]; domain != usedDomains[0] && domain != usedDomains[1] {
			nodes[selectedCount] = node
			if selectedCount++; selectedCount == replicaCount {
				return nodes[0], nodes[1], nodes[2], true
			}
			usedDomains[0], usedDomains[1] = domain, usedDomains[0]
		}
	}
	return 0, 0, 0, false
}

const (
	// maxDomainsForOffsets is the largest domain count for which domainOffsets is built.
	// Above it, nearby points rarely share a domain, so the branches of a scan are predictable.
	maxDomainsForOffsets = 64
	// saturatedOffset is the largest 4-bit offset. It means 15 or more.
	saturatedOffset = 15
)

// computeDomainOffsets returns a byte for each index from 0 to len(s.Positions). Its low
// and high 4 bits are the distances from that point to the first points of the second
// and third distinct domain. Reading them is twice as fast as a scan. The result is nil
// above maxDomainsForOffsets.
func (s *Set) computeDomainOffsets() []uint8 {
	if s.domainCount > maxDomainsForOffsets {
		return nil
	}
	words, ownerMask := s.Index.Words()
	offsets, nodeDomains := make([]uint8, len(words)), s.nodeDomains
	// These describe the points from i+1 on. Their arbitrary initial values affect only
	// the bytes of the wraparound words after index len(s.Positions).
	var firstDomain, secondDomain, secondOffset, thirdOffset uint32
	for i := len(words) - 1; i >= 0; i-- {
		domain, newThirdOffset := nodeDomains[words[i]&ownerMask], secondOffset
		if domain == secondDomain {
			newThirdOffset = thirdOffset
		}
		if domain != firstDomain {
			secondOffset, thirdOffset, secondDomain = 0, newThirdOffset, firstDomain
		}
		firstDomain, secondOffset, thirdOffset = domain, secondOffset+1, thirdOffset+1
		offsets[i] = uint8(min(thirdOffset, saturatedOffset)<<4 | min(secondOffset, saturatedOffset))
	}
	return offsets
}
