package reassign

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// maxSampleAttempts bounds the rejected samples of one kind in a call of sampler.sample.
const maxSampleAttempts = 16

// A sampler returns random indexes of a range, each about as often as its demand.
type sampler struct {
	start, end int32
	required   []int32 // each index, once for each whole unit of its demand
	optional   []int32 // the indexes with a fractional demand, the largest fraction last
}

// newSampler returns a sampler for the indexes of demands from start up to end.
func newSampler(demands []float64, start, end int32, random *rand.Rand) sampler {
	s := sampler{start: start, end: end}
	for index := start; index < end; index++ {
		floor, ceiling := computeBounds(max(demands[index], 0))
		for range floor {
			s.required = append(s.required, index)
		}
		if ceiling > floor {
			s.optional = append(s.optional, index)
		}
	}
	getFraction := func(index int32) float64 { return demands[index] - math.Floor(demands[index]) }
	random.Shuffle(len(s.optional), func(i, j int) { s.optional[i], s.optional[j] = s.optional[j], s.optional[i] })
	slices.SortStableFunc(s.optional, func(a, b int32) int { return cmp.Compare(getFraction(a), getFraction(b)) })
	return s
}

// sample returns an index that isAllowed accepts, of which there must be one. If it finds
// none with a demand left, it returns any other.
func (s *sampler) sample(random *rand.Rand, isAllowed func(index int32) bool) int32 {
	for range min(maxSampleAttempts, 2*len(s.required)) {
		if i := random.IntN(len(s.required)); isAllowed(s.required[i]) {
			return removeElement(&s.required, i)
		}
	}
	for i := len(s.optional) - 1; i >= max(len(s.optional)-maxSampleAttempts, 0); i-- {
		if isAllowed(s.optional[i]) {
			return removeElement(&s.optional, i)
		}
	}
	index := s.start + random.Int32N(s.end-s.start)
	for !isAllowed(index) {
		if index++; index == s.end {
			index = s.start
		}
	}
	return index
}

// removeElement removes and returns the element at index. The last one replaces it.
func removeElement(list *[]int32, index int) int32 {
	element, last := (*list)[index], len(*list)-1
	(*list)[index] = (*list)[last]
	*list = (*list)[:last]
	return element
}
