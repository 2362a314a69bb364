package reassign

import "math/bits"

// A loadTree finds the node whose load would be lowest after it received a copy. A load is
// a total size ÷ a share. It is a segment tree over the nodes, searched by branch and bound:
// no node of a segment can end below the segment's minLoad + size × minInverseShare.
type loadTree struct {
	segments  []segment // the root is 1, the children of i are 2i and 2i+1
	leafCount int32     // a power of two, and the index of node 0
}

type segment struct{ minLoad, minInverseShare float64 }

// A receiver is a node, with its load after it has received a copy.
type receiver struct {
	node int32
	load float64
}

func newLoadTree(shares []float64) *loadTree {
	t := &loadTree{leafCount: 1 << bits.Len(uint(len(shares)-1))}
	t.segments = make([]segment, 2*t.leafCount)
	for node := range int(t.leafCount) {
		t.segments[int(t.leafCount)+node] = segment{infinity, infinity}
		if node < len(shares) {
			t.segments[int(t.leafCount)+node].minInverseShare = 1 / shares[node]
		}
	}
	for i := t.leafCount - 1; i > 0; i-- {
		t.segments[i] = segment{infinity, min(t.segments[2*i].minInverseShare, t.segments[2*i+1].minInverseShare)}
	}
	return t
}

func (t *loadTree) getLoad(node int32) float64 { return t.segments[t.leafCount+node].minLoad }

// setTotal sets the total size of the copies on node.
func (t *loadTree) setTotal(node int32, total float64) {
	i := t.leafCount + node
	load := total * t.segments[i].minInverseShare
	for ; i > 0 && t.segments[i].minLoad != load; i /= 2 {
		t.segments[i].minLoad = load
		if i > 1 {
			load = min(load, t.segments[i^1].minLoad)
		}
	}
}

// computeLoadAfter returns the load of node after it has received a copy of this size.
func (t *loadTree) computeLoadAfter(node int32, size float64) float64 {
	return t.computeBound(t.leafCount+node, size)
}

func (t *loadTree) computeBound(index int32, size float64) float64 {
	// The conversion prevents a fused multiply-add, which only some CPUs would use.
	return t.segments[index].minLoad + float64(size*t.segments[index].minInverseShare)
}

// findReceiver returns the receiver of the lowest load for a copy of this size, or best if
// none is lower. mayReceive reports whether any node from start up to end may receive the
// copy, and must be exact for a single node.
func (t *loadTree) findReceiver(size float64, best receiver, mayReceive func(start, end int32) bool) receiver {
	var searchSegment func(index, start, end int32, bound float64)
	searchSegment = func(index, start, end int32, bound float64) {
		if bound >= best.load || !mayReceive(start, end) {
			return
		}
		if index >= t.leafCount {
			best = receiver{start, bound}
			return
		}
		middle, leftBound, rightBound := (start+end)/2, t.computeBound(2*index, size), t.computeBound(2*index+1, size)
		if leftBound <= rightBound {
			searchSegment(2*index, start, middle, leftBound)
			searchSegment(2*index+1, middle, end, rightBound)
		} else {
			searchSegment(2*index+1, middle, end, rightBound)
			searchSegment(2*index, start, middle, leftBound)
		}
	}
	searchSegment(1, 0, t.leafCount, t.computeBound(1, size))
	return best
}
