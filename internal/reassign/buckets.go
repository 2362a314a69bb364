package reassign

import "math/rand/v2"

// buckets holds a list of items for each of a range of keys, in one array.
type buckets struct {
	items        []int32
	starts, ends []int32 // by key
}

// reset empties the lists, and gives that of each key a capacity of capacities[key].
func (b *buckets) reset(capacities []int32) {
	b.starts = b.starts[:0]
	var total int32
	for _, capacity := range capacities {
		b.starts = append(b.starts, total)
		total += capacity
	}
	b.ends = append(b.ends[:0], b.starts...)
	if len(b.items) < int(total) {
		b.items = make([]int32, total)
	}
}

func (b *buckets) addItem(key, item int32) {
	b.items[b.ends[key]] = item
	b.ends[key]++
}

func (b *buckets) getItems(key int32) []int32 { return b.items[b.starts[key]:b.ends[key]] }

func (b *buckets) isEmpty(key int32) bool { return b.starts[key] == b.ends[key] }

// popRandomItem removes and returns a random item of a list that is not empty.
func (b *buckets) popRandomItem(key int32, random *rand.Rand) int32 {
	items := b.getItems(key)
	index := random.IntN(len(items))
	item := items[index]
	items[index] = items[len(items)-1]
	b.ends[key]--
	return item
}
