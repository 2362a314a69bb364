package grpcring

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/serviceconfig"

	"github.com/hashring/hashring"
)

// config is a validated balancer config. Its zero value is the default.
type config struct {
	serviceconfig.LoadBalancingConfig

	header string          // lower case; empty if only WithKey sets keys
	factor float64         // 0 for strict affinity
	layout hashring.Layout // empty for Rendezvous
}

// defaultRingSizes maps ring_hash's size fields, in lower case, to their defaults.
// The GRPC layout implements only these sizes.
var defaultRingSizes = map[string]string{"minringsize": "1024", "maxringsize": "4096"}

// headerNamePattern matches a gRPC metadata name in any letter case.
var headerNamePattern = regexp.MustCompile(`^[0-9A-Za-z_.-]+$`)

// ParseConfig matches field names in any letter case, as ring_hash does. It ignores
// unknown fields, as gRPC requires, except those whose loss would misroute keys.
func (builder) ParseConfig(text jsontext.Value) (serviceconfig.LoadBalancingConfig, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, fmt.Errorf("grpcring: %w", err)
	}
	var c config
	var ringSizeErr error // applies only under a layout, which may be parsed later
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var err error
		switch lowerName, value := strings.ToLower(name), fields[name]; {
		case lowerName == "header" || lowerName == "requesthashheader":
			err = c.parseHeader(value)
		case strings.Contains(lowerName, "header"):
			err = errors.New(`unknown field; use "header" for the name of the header that holds the key`)
		case lowerName == "factor":
			err = c.parseFactor(value)
		case lowerName == "layout":
			err = c.parseLayout(value)
		case defaultRingSizes[lowerName] != "":
			ringSizeErr = cmp.Or(ringSizeErr, validateRingSize(name, value, defaultRingSizes[lowerName]))
		}
		if err != nil {
			return nil, fmt.Errorf("grpcring: field %q: %w", name, err)
		}
	}
	if c.layout != "" && ringSizeErr != nil {
		return nil, ringSizeErr
	}
	return c, nil
}

// parseHeader sets c.header. An empty value leaves it unchanged, and a value that
// differs from one already parsed is an error.
func (c *config) parseHeader(value jsontext.Value) error {
	var name string
	if err := json.Unmarshal(value, &name); err != nil || name == "" {
		return err
	}
	lowerName := strings.ToLower(name)
	switch {
	case !headerNamePattern.MatchString(name):
		return fmt.Errorf(`%q is not a metadata name; use letters, digits, "-", "_" and "."`, name)
	case strings.HasSuffix(lowerName, "-bin"):
		return fmt.Errorf("%q is a binary header; use a text header, or WithKey", name)
	case c.header != "" && c.header != lowerName:
		return fmt.Errorf(`%q conflicts with %q; set only one of "header" and "requestHashHeader"`, name, c.header)
	}
	c.header = lowerName
	return nil
}

func (c *config) parseFactor(value jsontext.Value) error {
	var factor *float64
	if err := json.Unmarshal(value, &factor); err != nil || factor == nil {
		return err
	}
	if c.factor = *factor; c.factor < 1 {
		return fmt.Errorf("%v is less than 1; use a value such as 1.25, or omit the field for strict affinity", c.factor)
	}
	return nil
}

func (c *config) parseLayout(value jsontext.Value) error {
	if err := json.Unmarshal(value, &c.layout); err != nil {
		return err
	}
	if c.layout != "" && c.layout != hashring.GRPC {
		return fmt.Errorf("%q is not supported; use %q, or omit the field", c.layout, hashring.GRPC)
	}
	return nil
}

// validateRingSize returns an error unless value is null, 0 or defaultSize. The
// number may be quoted, which is how protobuf's JSON encoding writes a uint64.
func validateRingSize(name string, value jsontext.Value, defaultSize string) error {
	if size := strings.Trim(string(value), `"`); value.Kind() == jsontext.KindNull || size == "0" || size == defaultSize {
		return nil
	}
	return fmt.Errorf("grpcring: field %q: %s is not supported; layout %q matches ring_hash only at the default of %s",
		name, value, hashring.GRPC, defaultSize)
}
