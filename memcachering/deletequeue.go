package memcachering

// deleteBatchBytes limits the delete commands of one round trip.
const deleteBatchBytes = 32 << 10

// A deleteQueue passes batches of delete commands from one producer to one consumer. The
// producer never blocks: it discards a batch that does not fit.
type deleteQueue struct {
	batches       chan []byte
	pending       []byte
	hasOverflowed bool // the consumer may read it once batches is closed
}

func newDeleteQueue(capacityBytes int) *deleteQueue {
	return &deleteQueue{batches: make(chan []byte, capacityBytes/deleteBatchBytes)}
}

// addKey queues the deletion of key, which must be legal.
func (q *deleteQueue) addKey(key string) {
	const verb, terminator = "delete ", "\r\n"
	if len(q.pending)+len(verb)+len(key)+len(terminator) > deleteBatchBytes {
		q.flushBatch()
	}
	if q.pending == nil {
		q.pending = make([]byte, 0, deleteBatchBytes)
	}
	q.pending = append(append(append(q.pending, verb...), key...), terminator...)
}

func (q *deleteQueue) flushBatch() {
	select {
	case q.batches <- q.pending:
		q.pending = nil
	default:
		q.pending, q.hasOverflowed = q.pending[:0], true
	}
}

func (q *deleteQueue) close() {
	if len(q.pending) > 0 {
		q.flushBatch()
	}
	close(q.batches)
}
