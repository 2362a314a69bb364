package memcachering_test

// These tests check the table of IDs in docs/memcached.md: another client writes
// the keys, and a Selector must find every one.

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/testserver"
	"github.com/hashring/hashring/memcachering"
)

// startServerOfEachKind starts a server on the default port, one on another port, one
// on IPv6 and two on sockets, whose IDs are their paths followed by socketSuffix.
func startServerOfEachKind(t *testing.T, socketSuffix string) []memcachering.Server {
	t.Helper()
	directory := t.TempDir()
	ipv6, a, b := startServerAt(t, "[::1]:0").Addr, startServerAt(t, directory+"/a").Addr, startServerAt(t, directory+"/b").Addr
	return []memcachering.Server{
		{Address: startServerAt(t, fmt.Sprintf("127.1.%d.%d:11211", rand.N(256), rand.N(256))).Addr, Weight: 1},
		{Address: startServerAt(t, "127.0.0.1:0").Addr, Weight: 3},
		{Address: ipv6, ID: removeBrackets(ipv6), Weight: 2},
		{Address: a, ID: a + socketSuffix, Weight: 1},
		{Address: b, ID: b + socketSuffix, Weight: 1},
	}
}

var removeBrackets = strings.NewReplacer("[", "", "]", "").Replace

func requireKeysFound(t *testing.T, s *memcachering.Selector, servers []memcachering.Server, keys []string) {
	t.Helper()
	require.NoError(t, s.ConfigureServers(servers...))
	require.Equal(t, map[string]int{"value": len(keys)}, countValues(t, newClient(t, s), keys))
}

func runProgram(t *testing.T, program string, args ...string) {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestFindsWhatPylibmcWrote(t *testing.T) {
	const python = "/usr/bin/python3" // the one that Debian's package is for
	testserver.SkipIfUnavailable(t, exec.Command(python, "-c", "import pylibmc").Run())
	const script = `
import pylibmc, sys
client = pylibmc.Client(sys.argv[1:], behaviors={"ketama_weighted": True})
for i in range(1000):
    assert client.set(f"é-{i}", b"value")`

	all := startServerOfEachKind(t, ":0")
	for _, servers := range [][]memcachering.Server{all[:3], all[3:]} { // it cannot mix TCP and sockets
		args := []string{"-c", script}
		for _, s := range servers {
			if !strings.Contains(s.Address, "/") {
				s.Address += fmt.Sprint(":", s.Weight)
			}
			args = append(args, s.Address)
		}
		runProgram(t, python, args...)
		requireKeysFound(t, newSelector(t, hashring.Ketama), servers, makeKeys("é-%d", 1000))
	}
}

func TestFindsWhatPHPWrote(t *testing.T) {
	testserver.SkipIfUnavailable(t, exec.Command("php", "--ri", "memcached").Run())
	servers := startServerOfEachKind(t, "")
	args := []string{"-r", `
$client = new Memcached();
$client->setOption(Memcached::OPT_LIBKETAMA_COMPATIBLE, true);
foreach (array_chunk(array_slice($argv, 1), 3) as [$host, $port, $weight]) {
    $client->addServer($host, (int) $port, (int) $weight);
}
foreach (["", "app:"] as $prefix) {
    $client->setOption(Memcached::OPT_PREFIX_KEY, $prefix);
    for ($i = 0; $i < 500; $i++) {
        $client->set("key-$i", "value") or exit(1);
    }
}`, "--"}
	for _, s := range servers {
		host, port, err := net.SplitHostPort(s.Address)
		if err != nil {
			host, port = s.Address, "0"
		}
		args = append(args, host, port, fmt.Sprint(s.Weight))
	}
	runProgram(t, "php", args...)

	s := newSelector(t, hashring.Ketama)
	s.GetHashedPart = func(key string) string { return strings.TrimPrefix(key, "app:") }
	requireKeysFound(t, s, servers, append(makeKeys("key-%d", 500), makeKeys("app:key-%d", 500)...))
}

func TestFindsWhatTwemproxyWrote(t *testing.T) {
	keys := append(makeKeys("key-%d", 500), makeKeys("{user%d}.{x}", 200)...)
	keys = append(append(keys, makeKeys("{}%d{x}", 50)...), makeKeys("}%d{", 50)...)
	if runtime.GOARCH == "amd64" { // fnv1a_64 depends on the sign of C's char
		keys = append(keys, makeKeys("é日本\xff%d", 500)...)
	}
	tag := regexp.MustCompile(`^[^{]*\{([^}]+)\}`)

	for _, c := range []struct {
		name, setting string
		layout        hashring.Layout
	}{
		{"defaults", "", hashring.Twemproxy},
		{"tags", `hash_tag: "{}"`, hashring.Twemproxy},
		{"md5", "hash: md5", hashring.Ketama},
	} {
		for _, named := range []bool{false, true} {
			t.Run(c.name+"/named="+strconv.FormatBool(named), func(t *testing.T) {
				servers, lines := startServerOfEachKind(t, ":"), ""
				for i, s := range servers {
					line := fmt.Sprint(removeBrackets(s.Address), ":", s.Weight)
					if named {
						name := []string{"a", "cache-b", "c:11211", "d:1", "é"}[i]
						line += " " + name
						servers[i].ID = strings.Replace(name, ":11211", ":11211:11211", 1)
					}
					lines += fmt.Sprintf("    - %q\n", line)
				}
				proxy := startTwemproxy(t, fmt.Sprintf("  %s\n  servers:\n%s", c.setting, lines))
				setKeys(t, newClient(t, newSelector(t, hashring.Native, proxy)), keys, "value")

				s := newSelector(t, c.layout)
				if c.name == "tags" {
					s.GetHashedPart = func(key string) string {
						if match := tag.FindStringSubmatch(key); match != nil {
							return match[1]
						}
						return key
					}
				}
				requireKeysFound(t, s, servers, keys)
			})
		}
	}
}

// startTwemproxy starts a twemproxy with one pool, and returns its address.
func startTwemproxy(t *testing.T, pool string) string {
	t.Helper()
	config := filepath.Join(t.TempDir(), "pool.yml")
	return testserver.Start(t, "nutcracker", func(port string) []string {
		require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "pool:\n  listen: 127.0.0.1:%s\n%s", port, pool), 0o600))
		_, statsPort := testserver.FindFreeAddress(t, "tcp", "127.0.0.1:0")
		return []string{"--conf-file", config, "--stats-addr", "127.0.0.1", "--stats-port", statsPort}
	}).Addr
}
