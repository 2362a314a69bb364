package hashring

import (
	"slices"

	"github.com/hashring/hashring/internal/keyhash"
	"github.com/hashring/hashring/internal/layout"
)

// Option configures [NewRing], [NewRendezvous] or [NewBounded]. Each of them rejects an
// option that does not apply to it. If an option is given twice, the last one applies.
type Option func(*options) error

type options struct {
	constructor  string
	allowedNames []string // the options that constructor accepts

	// A zero field was not given.
	vnodes    int
	hasher    keyhash.Hasher
	layout    *layout.Spec
	addPoints func(nodes []Node, add func(id string, point uint64))
	slack     *int
}

// The names of the options.
const (
	withVNodes       = "WithVNodes"
	withHash         = "WithHash"
	withLayout       = "WithLayout"
	withCustomLayout = "WithCustomLayout"
	withSlack        = "WithSlack"
)

func newOption(name string, apply Option) Option {
	return func(o *options) error {
		if !slices.Contains(o.allowedNames, name) {
			return invalidf("%s does not apply to %s; omit it", name, o.constructor)
		}
		return apply(o)
	}
}

// WithVNodes sets how many points a [Ring] gives a node for each unit of weight. The
// default is 150. Imbalance falls as 1/√V: about 8% at 150, and 3% at 1,000. Changing it
// moves keys.
func WithVNodes(perUnitWeight int) Option {
	return newOption(withVNodes, func(o *options) error {
		if perUnitWeight < 1 {
			return invalidf("WithVNodes(%d): use 1 or more", perUnitWeight)
		}
		o.vnodes = perUnitWeight
		return nil
	})
}

// WithHash replaces xxhash64, for keys and IDs, on a [Ring] or a [Rendezvous]. The result
// passes through a finalizer, so a weak or 32-bit hash also spreads well.
//
// xxhash is not keyed, so whoever chooses the keys can direct them all to one node. To
// prevent that, pass a keyed hash or use [Bounded].
//
// hash must accept any bytes, be safe for concurrent use, give the same results in every
// process that shares a placement, and not retain its argument.
func WithHash(hash func([]byte) uint64) Option {
	return newOption(withHash, func(o *options) error {
		if hash == nil {
			return invalidf("WithHash(nil): pass a function, or omit the option to use xxhash")
		}
		o.hasher = keyhash.NewMixed(hash)
		return nil
	})
}

// probeHash returns the results of a caller's hash on the fingerprint's probe keys, or
// ErrInvalid if it panics on one.
func probeHash(optionName string, hasher *keyhash.Hasher) (probes [4]uint64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = invalidf("%s: hash panicked on a test key (%v); the hash must accept any bytes, of any length", optionName, cause)
		}
	}()
	return hasher.SumProbes(), nil
}

// WithSlack sets by how many leases a node of a [Bounded] may exceed its cap. The default
// is 2. With few requests in flight every cap is 1 or 2, so without slack most requests
// would miss their primary.
func WithSlack(n int) Option {
	return newOption(withSlack, func(o *options) error {
		if n < 0 {
			return invalidf("WithSlack(%d): use 0 or more", n)
		}
		o.slack = &n
		return nil
	})
}

func parseOptions(opts []Option, constructor string, allowedNames ...string) (options, error) {
	o := options{constructor: constructor, allowedNames: allowedNames}
	for i, opt := range opts {
		if opt == nil {
			return o, invalidf("option %d of %s is nil; omit it", i, constructor)
		}
		if err := opt(&o); err != nil {
			return o, err
		}
	}
	return o, nil
}

// A config is the resolved options of a picker. Only decoding changes it.
type config struct {
	hasher    keyhash.Hasher
	layout    *layout.Spec
	vnodes    int                                                   // 0 where it does not apply
	addPoints func(nodes []Node, add func(id string, point uint64)) // nil without a custom layout
}

func newRendezvousConfig(opts []Option) (config, error) {
	o, err := parseOptions(opts, "NewRendezvous", withHash)
	return config{hasher: o.hasher, layout: layout.None}, err
}

func newRingConfig(opts []Option) (config, error) {
	o, err := parseOptions(opts, "NewRing", withVNodes, withHash, withLayout, withCustomLayout)
	if err != nil {
		return config{}, err
	}
	c := config{hasher: o.hasher, layout: layout.Native}
	if o.layout != nil && o.layout != layout.Native {
		if !o.hasher.IsXXHash() {
			return c, invalidf("WithHash does not apply to the %s layout, which has its own hash; omit it", o.layout.Name)
		}
		c = config{hasher: o.layout.Hasher, layout: o.layout, addPoints: o.addPoints}
	}
	c.vnodes = c.layout.DefaultVNodes
	if o.vnodes != 0 {
		if c.vnodes == 0 {
			return c, invalidf("WithVNodes does not apply to the %s layout, which defines its own points; omit it", c.layout.Name)
		}
		c.vnodes = o.vnodes
	}
	return c, nil
}
