package grpcring

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/grpcring/internal/cluster"
)

func TestFieldsAreOptionalAndUnknownOnesIgnored(t *testing.T) {
	for text, expected := range map[string]config{
		`{}`:   {},
		`null`: {},
		`{"header": "", "factor": null, "layout": ""}`:       {},
		`{"minRingSize": 7, "later": {"a": []}}`:             {},
		`{"minRingSize": "x", "maxRingSize": -1}`:            {},
		`{"requestHashHeader": "X-User"}`:                    {header: "x-user"},
		`{"REQUESTHASHHEADER": "k", "Factor": 2}`:            {header: "k", factor: 2},
		`{"header": "k", "requestHashHeader": "K"}`:          {header: "k"},
		`{"header": "k", "requestHashHeader": ""}`:           {header: "k"},
		`{"header": null, "requestHashHeader": "k"}`:         {header: "k"},
		`{"header": "X-User_id.2"}`:                          {header: "x-user_id.2"},
		`{"header": "x-bind", "factor": 1}`:                  {header: "x-bind", factor: 1},
		`{"header": "k", "factor": 1e300, "layout": "grpc"}`: {header: "k", factor: 1e300, layout: hashring.GRPC},
	} {
		actual, err := builder{}.ParseConfig([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, expected, actual, text)
	}
}

func TestInvalidValueIsAnErrorThatNamesItsField(t *testing.T) {
	for field, values := range map[string][]string{
		"header": {
			`"x user"`, `" x"`, `"x\n"`, `"x:"`, `":path"`, `"clé"`, `"\u212a"`, `"x-bin"`, `"X-BIN"`, `1`, `["x"]`,
		},
		"requestHashHeader": {`"x user"`, `"x-bin"`, `1`},
		"factor":            {`0`, `0.99`, `-2`, `1e999`, `"1.25"`, `true`},
		"layout":            {`"ketama"`, `"native"`, `"GRPC"`, `"ring_hash"`, `1`},
	} {
		for _, value := range values {
			requireConfigError(t, fmt.Sprintf(`{%q: %s}`, field, value), field)
		}
	}
}

// requireConfigError checks that ParseConfig and grpc.NewClient reject text, and
// that both errors contain each of substrings.
func requireConfigError(t *testing.T, text string, substrings ...string) {
	t.Helper()
	_, parseErr := builder{}.ParseConfig([]byte(text))
	_, dialErr := cluster.Cluster{}.Dial(formatServiceConfig(text), nil)
	for _, substring := range substrings {
		require.ErrorContains(t, parseErr, substring, text)
		require.ErrorContains(t, dialErr, substring, text)
	}
}

func TestUnknownHeaderFieldIsAnError(t *testing.T) {
	for _, field := range []string{"headers", "headerName", "HEADER_NAME", "request_hash_header", "hashHeader", "header "} {
		requireConfigError(t, fmt.Sprintf(`{%q: "x-key"}`, field), strconv.Quote(field))
		requireConfigError(t, fmt.Sprintf(`{"header": "x-key", %q: null}`, field), strconv.Quote(field))
	}
}

func TestConflictingHeadersAreAnError(t *testing.T) {
	requireConfigError(t, `{"header": "a", "requestHashHeader": "b"}`, `"header"`, `"requestHashHeader"`, `"a"`, `"b"`)
	requireConfigError(t, `{"header": "a", "Header": "b"}`, `"a"`, `"b"`)
	requireConfigError(t, `{"header": "a", "header": "b"}`, "duplicate", `"header"`)
}

func TestLayoutAcceptsOnlyDefaultRingSizes(t *testing.T) {
	for field, sizes := range map[string]struct{ defaultSize, otherSize string }{
		"minRingSize": {"1024", "4096"},
		"maxRingSize": {"4096", "1024"},
		"MAXRINGSIZE": {"4096", "8192"}, // sorts before "layout"
	} {
		format := `{"layout": "grpc", "` + field + `": %s }`
		for _, value := range []string{`0`, `null`, sizes.defaultSize, strconv.Quote(sizes.defaultSize)} {
			actual, err := builder{}.ParseConfig(fmt.Appendf(nil, format, value))
			require.NoError(t, err)
			assert.Equal(t, config{layout: hashring.GRPC}, actual)
		}
		for _, value := range []string{sizes.otherSize, strconv.Quote(sizes.otherSize), `1`, `-1`, `"null"`, `[]`} {
			requireConfigError(t, fmt.Sprintf(format, value), field, sizes.defaultSize)
		}
	}
}

func TestPolicyWithoutAConfigHasTheDefaults(t *testing.T) {
	_, names, c := startReadyCluster(t, 3, `{"loadBalancingPolicy": "hashring"}`)
	for i, expected := range computePlacement(t, strictConfig, names) {
		assert.Equal(t, expected, c.requireCall(WithKey(c.ctx, testKeys[i])))
	}
}

func TestNewConfigAppliesToLaterRPCsOnTheSameConnections(t *testing.T) {
	servers, names, c := startReadyCluster(t, 4, formatServiceConfig(`{"header": "other"}`))
	stream, _, err := c.OpenStream(c.ctx)
	require.NoError(t, err)
	updateConfig := func(config string) {
		require.NoError(t, c.UpdateResolver(formatServiceConfig(config), cluster.MakeEndpoints(names...)))
	}

	for _, config := range []string{strictConfig, layoutConfig, boundedConfig, layoutConfig, strictConfig} {
		updateConfig(config)
		assert.Equal(t, computePlacement(t, config, names), c.observePlacement(), config)
	}
	for _, step := range []struct {
		config      string
		serverCount int // servers reached by 40 streams with one key
	}{
		{boundedConfig, 3}, // the cap is ceil(1.25 × 40 / 4) + 2 = 15
		{`{"header": "x-key", "factor": 4}`, 1},
		{`{"header": "x-key", "factor": 2}`, 2},
		{`{"header": "x-key", "factor": 2, "layout": "grpc"}`, 2},
		{strictConfig, 1},
	} {
		updateConfig(step.config)
		assert.Len(t, c.openStreams(c.withHeaderKey("hot"), 40), step.serverCount, step.config)
	}

	require.NoError(t, stream.Context().Err())
	for _, s := range servers {
		assert.EqualValues(t, 1, s.DialCount.Load())
	}
}

func TestBoundedPicksUseNewLayout(t *testing.T) {
	_, names, c := startReadyCluster(t, 4, formatServiceConfig(boundedConfig))
	newConfig := formatServiceConfig(`{"header": "x-key", "factor": 1.25, "layout": "grpc"}`)
	require.NoError(t, c.UpdateResolver(newConfig, cluster.MakeEndpoints(names...)))
	assert.Equal(t, computePlacement(t, layoutConfig, names), c.observePlacement())
}
