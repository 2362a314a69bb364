package nginx

import (
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/internal/testserver"
)

const configTemplate = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	upstream backends {
		%s
		hash $http_key consistent; # nginx accepts "backup" only before this directive
	}
	server {
		listen 127.0.0.1:%s;
		location / { proxy_pass http://backends; }
	}
}`

// startBackend starts an HTTP server that responds with its address in nginx syntax.
func startBackend(t *testing.T, network, address string) string {
	t.Helper()
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	name := listener.Addr().String()
	if network == "unix" {
		name = "unix:" + name
	}
	backend := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, name)
	})}
	go func() { _ = backend.Serve(listener) }()
	t.Cleanup(func() { require.NoError(t, backend.Close()) })
	return name
}

// startNginx starts nginx, and returns a function that reports the server it selects for a key.
func startNginx(t *testing.T, servers []Server) func(key string) string {
	t.Helper()
	var lines strings.Builder
	for _, s := range servers {
		fmt.Fprintf(&lines, "server %q weight=%d %s %s;\n", s.Address, max(s.Weight, 1),
			map[bool]string{true: "down"}[s.Down], map[bool]string{true: "backup"}[s.Backup])
	}
	dir := t.TempDir()
	proxy := testserver.Start(t, "nginx", func(port string) []string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, configTemplate, &lines, port), 0o600))
		return []string{"-p", dir, "-c", "nginx.conf", "-e", "stderr"}
	})
	return func(key string) string {
		req, err := http.NewRequest(http.MethodGet, "http://"+proxy.Addr, nil)
		require.NoError(t, err)
		req.Header.Set("Key", key)
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		backend, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return string(backend)
	}
}

func newMirror(t *testing.T, servers ...Server) *hashring.Ring {
	t.Helper()
	ring, err := Mirror(servers)
	require.NoError(t, err)
	return ring
}

func pickID(t *testing.T, ring *hashring.Ring, key string) string {
	t.Helper()
	node, err := ring.Pick(key)
	require.NoError(t, err)
	return node.ID
}

func TestMirrorMatchesNginxAndMarksRoundRobinKeys(t *testing.T) {
	addrs := []string{startBackend(t, "unix", filepath.Join(t.TempDir(), "s"))}
	var mostDown []Server
	for i := range 20 {
		addrs = append(addrs, startBackend(t, "tcp", "127.0.0.1:0"))
		mostDown = append(mostDown, Server{Address: addrs[i], Down: i >= 4})
	}
	a, b, c, d := Server{Address: addrs[0]}, Server{Address: addrs[1]}, addrs[2], addrs[3]

	for name, servers := range map[string][]Server{
		"weights":          {a, b, {Address: c, Weight: 5}, {Address: d, Down: true}},
		"backup":           {a, {Address: c, Backup: true}, b},
		"duplicates":       {a, b, a, {Address: c, Down: true, Weight: 3}, {Address: c}, {Address: b.Address, Weight: 2}},
		"high weight down": {a, b, {Address: c, Weight: 20, Down: true}},
		"16 of 20 down":    mostDown,
		"one available":    {a, {Address: c, Weight: 20, Down: true}, {Address: d, Backup: true}},
		"only backups up":  {{Address: a.Address, Down: true}, {Address: c, Backup: true}, {Address: d, Backup: true}},
	} {
		t.Run(name, func(t *testing.T) {
			ring, queryNginx, unknownCount := newMirror(t, servers...), startNginx(t, servers), 0
			for i := range 600 {
				key := strings.TrimPrefix(fmt.Sprint("/objects/", i), "/objects/0") // key 0 is the empty key
				expected := pickID(t, ring, key)
				if expected != Unknown {
					actual := []string{queryNginx(key), queryNginx(key)}
					require.Equal(t, []string{expected, expected}, actual, "%q on %v", key, servers)
					continue
				}
				unknownCount++
				reached := map[string]bool{}
				for attempt := 0; attempt < 10 && len(reached) < 2; attempt++ {
					reached[queryNginx(key)] = true
				}
				require.Len(t, reached, 2, "%q on %v", key, servers)
			}
			t.Logf("%d of 600 keys are unknown", unknownCount)
		})
	}
}

func TestCollidingPointBelongsToFirstServer(t *testing.T) {
	// Find two socket paths with a colliding point, which takes about 500 paths.
	dir, serverByHash := t.TempDir(), map[uint32]string{}
	var first, second string
	var sharedHash uint32
	for first == "" {
		second = "unix:" + filepath.Join(dir, rand.Text()[:10])
		for _, p := range generatePoints(Server{Address: second}) {
			if owner := serverByHash[p.hash]; owner != "" {
				first, sharedHash = owner, p.hash
			}
			serverByHash[p.hash] = second
		}
	}
	servers := []Server{
		{Address: startBackend(t, "unix", strings.TrimPrefix(first, "unix:"))},
		{Address: startBackend(t, "unix", strings.TrimPrefix(second, "unix:"))},
		{Address: startBackend(t, "tcp", "127.0.0.1:0"), Weight: 20},
	}
	// Find the key that hashes closest below the point. 500,000 keys put one in its arc.
	key, minDistance := "", uint32(math.MaxUint32)
	for i := range 500_000 {
		if distance := sharedHash - uint32(hashKey(fmt.Append(nil, i))>>32); distance < minDistance {
			key, minDistance = fmt.Sprint(i), distance
		}
	}
	for _, servers[0].Down = range []bool{false, true} {
		assert.Equal(t, startNginx(t, servers)(key), pickID(t, newMirror(t, servers...), key), "%q on %v", key, servers)
	}
}

func TestMirrorMatchesNginxLayoutWithoutFailures(t *testing.T) {
	var servers []Server
	var nodes []hashring.Node
	for i, address := range []string{"cache", "cache:80", "b:", "[fd00::1]", "[fd00::1]:80", "unix:/a:1", "UNIX:/b", "$1"} {
		servers = append(servers, Server{Address: address, Weight: 1 + i%3})
		nodes = append(nodes, hashring.Node{ID: address, Weight: float64(1 + i%3)})
	}
	layout, err := hashring.NewRing(nodes, hashring.WithLayout(hashring.Nginx))
	require.NoError(t, err)
	ring := newMirror(t, servers...)
	for i := range 50_000 {
		require.Equal(t, pickID(t, layout, fmt.Sprint(i)), pickID(t, ring, fmt.Sprint(i)))
	}
}

func TestDiffListsRangesOfFailedServer(t *testing.T) {
	a, b := Server{Address: "a"}, Server{Address: "b"}
	moves, err := hashring.Diff(newMirror(t, a, b, Server{Address: "c"}), newMirror(t, a, b, Server{Address: "c", Down: true}), 1)
	require.NoError(t, err)
	require.NotEmpty(t, moves)
	for _, move := range moves {
		assert.Equal(t, "c", move.Before[0].ID)
	}
}

func TestInvalidUpstreamsAreRejected(t *testing.T) {
	for cause, servers := range map[string][]Server{
		"weight -1":     {{Address: "a", Weight: -1}},
		"sum less than": {{Address: "a"}, {Address: "b", Weight: math.MaxInt}},
		"not a backup":  {{Address: "a", Backup: true}},
		"empty ID":      {{}},
	} {
		_, err := Mirror(servers)
		require.ErrorContains(t, err, cause)
	}
}
