package reference

import (
	"slices"

	"github.com/hashring/hashring"
)

// A Batch is a hashring.Batch with the node replaced by its ID, for comparison.
type Batch struct {
	ID      string
	Indexes []int
}

// ConvertBatches converts the result of Picker.Group for comparison with Group.
func ConvertBatches(batches []hashring.Batch) (all []Batch) {
	for _, b := range batches {
		all = append(all, Batch{b.Node.ID, b.Indexes})
	}
	return all
}

// Group returns the result of Picker.Group for keys, given the replica IDs of each key.
func Group(keys []string, getReplicaIDs func(key string) []string) (all []Batch) {
	for i, key := range keys {
		for _, id := range getReplicaIDs(key) {
			index := slices.IndexFunc(all, func(b Batch) bool { return b.ID == id })
			if index < 0 {
				index, all = len(all), append(all, Batch{ID: id})
			}
			all[index].Indexes = append(all[index].Indexes, i)
		}
	}
	return all
}
