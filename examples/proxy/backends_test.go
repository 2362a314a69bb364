package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPastedListGivesEachBackendOnce(t *testing.T) {
	p, err := newProxy(1, testTimeout, nil)
	require.NoError(t, err)
	list := "\ufeff localhost:1,HTTP://LocalHost:1/ \t\"localhost:01\";'localhost:1//'\u00a0https://10.0.0.1:443\r"
	require.NoError(t, p.setBackends(splitAddresses(list)))
	assert.Equal(t, "[http://localhost:1 https://10.0.0.1]", fmt.Sprint(p.picker.Nodes()))
}

func TestInvalidBackendIsRejectedWithItsCause(t *testing.T) {
	for address, cause := range map[string]string{"9001": "neither a name nor an IP", "-listen": "flags go before", "--factor=2": "flags go before"} {
		err := runProxy("no address", 1.25, []string{"a:1", address})
		require.ErrorContains(t, err, cause)
		require.ErrorContains(t, err, address)
	}
}

func TestEachValidLineReplacesTheBackends(t *testing.T) {
	p, err := newProxy(1, testTimeout, nil)
	require.NoError(t, err)
	p.readBackendLists(strings.NewReader("a:1\r\n" + strings.Repeat(" ", 100_000) + "b:2, c:3\r\n\r\nd:4 9001\n ,"))
	assert.Equal(t, "[http://b:2 http://c:3]", fmt.Sprint(p.picker.Nodes()))
}
