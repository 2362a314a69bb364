package score

// This file has the portable kernels, which define the results of the assembly kernels.
//
// If a result is used as an address, the compiler replaces conditional moves with
// branches, and random scores make those unpredictable. The loops that return an
// index are therefore marked noinline.

// findBestGo returns the lowest index in seeds with the highest score for key.
//
//go:noinline
func findBestGo(key uint64, seeds []uint64) int {
	if len(seeds) < 3*blockSize {
		return findBestLinear(key, seeds)
	}
	start := findBestBlock(key, seeds)
	return start + findBestLinear(key, seeds[start:start+blockSize])
}

// findBestLinear is findBestGo for short slices.
func findBestLinear(key uint64, seeds []uint64) (bestIndex int) {
	var maxScore uint64
	for i, seed := range seeds {
		score := Compute(key, seed)
		if score > maxScore {
			bestIndex = i
		}
		maxScore = max(maxScore, score)
	}
	return bestIndex
}

const blockSize = 8

// findBestBlock returns the start of the first block of seeds that contains the highest
// score. The last block may overlap the previous one, so len(seeds) must be at least blockSize.
//
//go:noinline
func findBestBlock(key uint64, seeds []uint64) (bestStart int) {
	var maxScore uint64
	for next := 0; next < len(seeds); next += blockSize {
		start := min(next, len(seeds)-blockSize)
		block := (*[blockSize]uint64)(seeds[start : start+blockSize])
		blockMax := max(Compute(key, block[0]), Compute(key, block[1]), Compute(key, block[2]), Compute(key, block[3]),
			Compute(key, block[4]), Compute(key, block[5]), Compute(key, block[6]), Compute(key, block[7]))
		if blockMax > maxScore {
			bestStart = start
		}
		maxScore = max(maxScore, blockMax)
	}
	return bestStart
}

// selectLowestGo implements SelectLowest, with one pass for every four entries of list.
// It never stops early.
func (s *SeedSet) selectLowestGo(list []Entry, key uint64) {
	list[0], list[1], list[2], list[3] = s.selectLowestFour(0, key)
	for start := 4; start < len(list); start += 4 {
		var next [4]Entry
		next[0], next[1], next[2], next[3] = s.selectLowestFour(min(list[start-1]+1, MaxEntry), key)
		for i := range min(4, len(list)-start) {
			list[start+i] = next[i]
		}
	}
}

// selectLowestFour returns the four lowest approximate entries that are at least
// minEntry, in ascending order and padded with MaxEntry. Four entries fit in registers.
//
//go:noinline
func (s *SeedSet) selectLowestFour(minEntry Entry, key uint64) (a, b, c, d Entry) {
	a, b, c, d = MaxEntry-minEntry, MaxEntry-minEntry, MaxEntry-minEntry, MaxEntry-minEntry
	insertEntry := func(entry Entry) {
		entry -= minEntry // a lower entry wraps around to above MaxEntry
		a, entry = min(a, entry), max(a, entry)
		b, entry = min(b, entry), max(b, entry)
		c, entry = min(c, entry), max(c, entry)
		d = min(d, entry)
	}
	seeds := s.Seeds
	if s.Scales == nil {
		for i, seed := range seeds {
			insertEntry(newUnweightedEntry(Compute(key, seed), i))
		}
	}
	seeds = seeds[:len(s.Scales)]
	for i, scale := range s.Scales {
		insertEntry(newWeightedEntry(Compute(key, seeds[i]), scale, i))
	}
	return a + minEntry, b + minEntry, c + minEntry, d + minEntry
}

// selectLowestTwoGo implements SelectLowestTwo.
//
//go:noinline
func (s *SeedSet) selectLowestTwoGo(key uint64) (first, second Entry) {
	first, second = MaxEntry, MaxEntry
	seeds := s.Seeds[:len(s.Scales)]
	for i, scale := range s.Scales {
		entry := newWeightedEntry(Compute(key, seeds[i]), scale, i)
		first, second = min(first, entry), min(second, max(first, entry))
	}
	return first, second
}

// listAtMostGo stores in dst the approximate entries that are at most limit, in index
// order, and returns their count.
func (s *SeedSet) listAtMostGo(dst []Entry, key uint64, limit Entry) (count int) {
	storeIfAtMost := func(entry Entry) {
		if entry <= limit {
			dst[count] = entry
			count++
		}
	}
	seeds := s.Seeds
	if s.Scales == nil {
		for i, seed := range seeds {
			storeIfAtMost(newUnweightedEntry(Compute(key, seed), i))
		}
	}
	for i, scale := range s.Scales {
		storeIfAtMost(newWeightedEntry(Compute(key, seeds[i]), scale, i))
	}
	return count
}
