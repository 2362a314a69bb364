package balance

import "math"

// A slideRule says which transfers a pass may make. Each rule allows more than the one
// before. Under all of them, a slide that adds movement must serve a node outside the band.
type slideRule int

const (
	// requiredOnly never gives new hashes to a node that must lose, nor takes old hashes
	// from a node that must gain. So it moves only what the fair shares require.
	requiredOnly slideRule = iota
	// direct adds movement only from a node above its fair share to one below it.
	direct
	// indirect also transfers through nodes that have their fair share.
	indirect
)

const (
	// maxShrink is the fraction of its slack that an arc can lose in one step. Closed arcs
	// would block later slides, and fill single buckets of the lookup index.
	maxShrink = 0.5
	// slideTarget is the fraction of the band that slides aim for. They stop at their
	// target, so aiming at the band itself would approach it without entering it.
	slideTarget = 0.98
	// slideStallRatio selects the next rule: a pass that leaves this fraction of the
	// excess has used up most of the slides that its rule allows.
	slideStallRatio = 0.8
	// minDeviationGap is the difference of two deviations, as a fraction of the band,
	// below which a slide gains too little to be computed.
	minDeviationGap = 1.0 / 16
	// maxOvershoot is how far, as a fraction of the band, a direct slide may take a node
	// past its fair share. At 0, nodes that are exactly fair would block all direct slides.
	maxOvershoot = 1.0 / 8
)

// slideUntilConverged slides boundaries under each of rules in turn, until it stalls, and
// reports whether all members are then within band. Once s.movement reaches budget, it
// makes only slides that add none.
func (s *subring) slideUntilConverged(band, budget float64, rules ...slideRule) bool {
	excess := s.sumExcess(band)
	for excess > 0 && len(rules) > 0 {
		s.slideBoundaries(rules[0], slideTarget*band, budget)
		previous := excess
		if excess = s.sumExcess(band); excess > slideStallRatio*previous {
			if rules = rules[1:]; s.movement >= budget {
				break
			}
		}
	}
	return excess == 0
}

// slideBoundaries moves each boundary so that the deviations of its two nodes get closer.
func (s *subring) slideBoundaries(rule slideRule, band, budget float64) {
	for i := range s.boundaries {
		b := &s.boundaries[i]
		below, above := s.deviations[b.below], s.deviations[b.above]
		unchanged := b.belowOldEnd == b.position && b.aboveOldStart == b.position
		if unchanged && (s.movement >= budget || math.Abs(below) <= band && math.Abs(above) <= band) {
			continue
		}
		gap := math.Abs(above - below)
		if gap < minDeviationGap*band {
			continue
		}

		// In the direction of the slide, receiverHeld is how far the receiver held the hashes
		// before the change, and donorGained is how far the donor did not. Within either
		// distance a slide adds no movement, and within both it cancels some.
		receiver, donor, sign, arcIndex := b.below, b.above, 1.0, i+1
		receiverHeld := toFraction(max(b.belowOldEnd, b.position) - b.position)
		donorGained := toFraction(max(b.aboveOldStart, b.position) - b.position)
		if below > above {
			receiver, donor, sign, arcIndex = b.above, b.below, -1, i
			receiverHeld = toFraction(b.position - min(b.aboveOldStart, b.position))
			donorGained = toFraction(b.position - min(b.belowOldEnd, b.position))
		}
		to, from := &s.nodes[receiver], &s.nodes[donor]
		freeAmount := max(receiverHeld, donorGained)
		amount := freeAmount
		if s.movement < budget {
			amount = max(freeAmount, rule.getMaxMovement(from, to, band))
		}
		if rule == requiredOnly && !to.mustGain() {
			amount = min(amount, receiverHeld)
		}
		if rule == requiredOnly && from.mustGain() {
			amount = min(amount, donorGained)
		}
		if amount == 0 {
			continue
		}
		equalizingAmount := gap * to.fairShare * from.fairShare / (to.fairShare + from.fairShare)
		amount = min(amount, equalizingAmount, maxShrink*getSlack(s.boundaries, arcIndex))

		b.position += toOffset(sign * amount)
		s.movement += max(0, amount-freeAmount) - min(amount, receiverHeld, donorGained)
		s.transferShare(donor, receiver, amount)
	}
}

// getMaxMovement returns the movement that r lets one slide add between two nodes.
func (r slideRule) getMaxMovement(from, to *nodeState, band float64) float64 {
	deficit, surplus := to.fairShare-to.share, from.share-from.fairShare
	excess := max(deficit-band*to.fairShare, surplus-band*from.fairShare)
	if r == indirect {
		return excess
	}
	return min(excess, deficit+maxOvershoot*band*to.fairShare, surplus+maxOvershoot*band*from.fairShare)
}
