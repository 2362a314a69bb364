package memcachering

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

const (
	maxConcurrentPasses = 8
	maxQueuedBytes      = 4 << 20 // of delete commands, over all concurrent passes
	busyRetryInterval   = 100 * time.Millisecond
	// idleTimeout is long because a server sends nothing while it walks empty hash buckets.
	idleTimeout = time.Minute

	maxKeyLength = 250
	// dumpCommand walks the hash table. A walk of the LRU lists can miss the keys in use.
	dumpCommand = "lru_crawler metadump hash"
)

var errServerBusy = errors.New("the server is busy with another crawl or a hash table expansion")

// SweepKeys deletes the keys that start with prefix from each server where selector would
// not look for them, and returns how many it deleted, also with an error. No write reaches
// such a copy, and a later membership change could serve it. Run SweepKeys on a server
// before it joins, as an extra address, and again after any change.
//
// It sweeps the selector's servers, down or not, and extraAddresses. Addresses are compared
// as text, so a server that is named in two ways loses all its keys with the prefix. It
// skips keys that gomemcache rejects. For a [Selector], it dials with its DialContext.
//
// It retries a busy server until ctx ends. A server that fails, or is silent for a minute,
// does not stop the others, and the error names each such server. It lists every key of
// every server, and uses under 32 MiB for any number of keys.
//
// A prefix that is empty or can start no key, or a malformed extra address, is
// [hashring.ErrInvalid]. A selector without servers is [memcache.ErrNoServers].
func SweepKeys(ctx context.Context, selector memcache.ServerSelector, prefix string, extraAddresses ...string) (deletedCount int, err error) {
	switch {
	case ctx == nil:
		return 0, newInvalidError("SweepKeys: ctx is nil")
	case selector == nil || selector == (*memcache.ServerList)(nil):
		return 0, newInvalidError("SweepKeys: selector is nil")
	case prefix == "":
		return 0, newInvalidError("SweepKeys: prefix is empty, which would also delete the keys of other clients")
	case !isLegalKey(prefix):
		return 0, newInvalidError("SweepKeys: prefix %.300q can start no key; a key has at most %d bytes, and no spaces or control characters",
			prefix, maxKeyLength)
	}
	targets, err := listSweepTargets(selector, extraAddresses)
	if err != nil {
		return 0, err
	}

	s := newSweeper(selector, prefix, len(targets))
	deletedCounts, errs := make([]int, len(targets)), make([]error, len(targets))
	var sweeps sync.WaitGroup
	for i, target := range targets {
		sweeps.Go(func() { deletedCounts[i], errs[i] = s.sweepServer(ctx, target) })
	}
	sweeps.Wait()
	for i, target := range targets {
		deletedCount += deletedCounts[i]
		if errs[i] != nil {
			errs[i] = fmt.Errorf("memcachering: sweeping %s: %w", target.address, errs[i])
		}
	}
	return deletedCount, errors.Join(errs...)
}

// isLegalKey is gomemcache's rule. The binary and meta protocols can store other keys,
// whose spaces and line breaks would be syntax in a delete command.
func isLegalKey(key string) bool {
	return len(key) <= maxKeyLength && !strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

type sweepTarget struct{ network, address string }

// listSweepTargets returns each server of selector and each extra address once.
func listSweepTargets(selector memcache.ServerSelector, extraAddresses []string) ([]sweepTarget, error) {
	var targets []sweepTarget
	isListed := map[string]bool{}
	addTarget := func(network, address string) {
		if !isListed[address] {
			isListed[address] = true
			targets = append(targets, sweepTarget{network, address})
		}
	}
	err := selector.Each(func(address net.Addr) error {
		addTarget(address.Network(), address.String())
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(targets) == 0 {
		return nil, memcache.ErrNoServers
	}
	for _, text := range extraAddresses {
		address, err := parseAddress(text)
		if err != nil {
			return nil, err
		}
		addTarget(getNetwork(address), address)
	}
	return targets, nil
}

// A sweeper is the state of one SweepKeys call.
//
// A pass over a server reads a dump of its keys on one connection, and deletes on another.
// The reader never waits for the deletes: memcached 1.6.18 holds an item lock while its dump
// is unread, so a delete can wait for the reader. Instead, the reader discards the deletes
// that do not fit in a bounded queue, and another pass finds those keys again.
type sweeper struct {
	selector    memcache.ServerSelector
	prefix      string
	dial        dialFunc
	passSlots   chan struct{} // a semaphore
	sharesSlots bool          // there are more targets than slots
}

func newSweeper(selector memcache.ServerSelector, prefix string, targetCount int) *sweeper {
	dial := new(net.Dialer).DialContext
	// An interface, so that a type that embeds a Selector matches too.
	if dialer, ok := selector.(interface {
		dialServer(ctx context.Context, network, address string) (net.Conn, error)
	}); ok {
		dial = dialer.dialServer
	}
	return &sweeper{
		selector:    selector,
		prefix:      prefix,
		dial:        withIdleTimeout(dial, idleTimeout),
		passSlots:   make(chan struct{}, min(targetCount, maxConcurrentPasses)),
		sharesSlots: targetCount > maxConcurrentPasses,
	}
}

func (s *sweeper) sweepServer(ctx context.Context, target sweepTarget) (deletedCount int, err error) {
	if s.sharesSlots { // an unresponsive server must not hold a slot that another one needs
		if err := requestVersion(ctx, s.dial, target.network, target.address); err != nil {
			return 0, err
		}
	}
	for {
		count, isComplete, err := s.runPass(ctx, target)
		deletedCount += count
		switch {
		case errors.Is(err, errServerBusy):
			select {
			case <-time.After(busyRetryInterval):
			case <-ctx.Done():
				return deletedCount, fmt.Errorf("%w: %w", err, ctx.Err())
			}
		case err != nil || isComplete:
			return deletedCount, err
		}
	}
}

// runPass runs one pass. isComplete is false if it discarded deletes.
func (s *sweeper) runPass(ctx context.Context, target sweepTarget) (deletedCount int, isComplete bool, err error) {
	s.passSlots <- struct{}{} // when ctx ends, every pass returns its slot
	defer func() { <-s.passSlots }()
	if err := ctx.Err(); err != nil {
		return 0, false, err
	}

	queue := newDeleteQueue(maxQueuedBytes / cap(s.passSlots))
	var dumpErr error
	go func() {
		defer queue.close()
		dumpErr = s.queueMisplacedKeys(ctx, target, queue)
	}()
	deletedCount, deleteErr := s.sendDeletes(ctx, target, queue.batches)
	for range queue.batches { // after deleteErr, wait until the dump ends
	}
	return deletedCount, !queue.hasOverflowed, cmp.Or(deleteErr, dumpErr)
}

// queueMisplacedKeys reads a dump of target, and queues the keys to delete.
func (s *sweeper) queueMisplacedKeys(ctx context.Context, target sweepTarget, queue *deleteQueue) error {
	conn, err := openConnection(ctx, s.dial, target.network, target.address)
	if err != nil {
		return err
	}
	defer conn.close()
	if _, err := io.WriteString(conn, dumpCommand+"\r\n"); err != nil {
		return err
	}
	for {
		line, err := conn.readLine()
		if err != nil {
			return err
		}
		switch {
		case string(line) == "END":
			return nil
		case string(line) == "OK": // starts a dump since memcached 1.6.43
			continue
		case bytes.HasPrefix(line, []byte("BUSY")), bytes.HasPrefix(line, []byte("ERROR locked")): // the latter since 1.6.28
			return errServerBusy
		}
		key, ok := parseDumpedKey(line)
		if !ok {
			return newReplyError(dumpCommand, line)
		}
		if !strings.HasPrefix(key, s.prefix) || !isLegalKey(key) {
			continue
		}
		owner, err := s.selector.PickServer(key)
		if err != nil {
			return err
		}
		if strings.TrimPrefix(owner.String(), downPrefix) != target.address {
			queue.addKey(key)
		}
	}
}

// parseDumpedKey returns the key in an item line of a dump: name=value fields in no
// promised order, with URI-encoded values.
func parseDumpedKey(line []byte) (key string, ok bool) {
	for field := range bytes.SplitSeq(line, []byte(" ")) {
		if encoded, ok := bytes.CutPrefix(field, []byte("key=")); ok {
			key, err := url.PathUnescape(string(encoded))
			return key, err == nil
		}
	}
	return "", false
}

// sendDeletes sends the batches to target until the channel is closed or one fails.
func (s *sweeper) sendDeletes(ctx context.Context, target sweepTarget, batches <-chan []byte) (deletedCount int, err error) {
	batch, ok := <-batches
	if !ok {
		return 0, nil
	}
	conn, err := openConnection(ctx, s.dial, target.network, target.address)
	if err != nil {
		return 0, err
	}
	// Another goroutine writes, since a server stops reading while its replies are unread.
	// If the write fails, so does a read.
	var writer sync.WaitGroup
	defer writer.Wait()
	defer conn.close()
	for ; ok; batch, ok = <-batches {
		writer.Go(func() { _, _ = conn.Write(batch) })
		for range bytes.Count(batch, []byte("\n")) {
			line, err := conn.readLine()
			switch {
			case err != nil:
				return deletedCount, err
			case string(line) == "DELETED":
				deletedCount++
			case string(line) != "NOT_FOUND":
				return deletedCount, newReplyError("delete", line)
			}
		}
		writer.Wait()
	}
	return deletedCount, nil
}
