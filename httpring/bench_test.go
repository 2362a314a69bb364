package httpring_test

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hashring/hashring/httpring"
)

// BenchmarkRoundTrip sends each request through a Transport and through a bare
// http.Transport to the same backend, in random order, and reports the ratios of their
// median and total times. The total needs an idle machine. ns/op covers both requests.
func BenchmarkRoundTrip(b *testing.B) {
	for _, test := range []struct {
		name, method, body string
		factor             float64
		isCancellable      bool
	}{
		{"GET", http.MethodGet, "", 0, false},
		{"GET,factor,context", http.MethodGet, "", 1.25, true},
		{"POST,factor,context", http.MethodPost, `{"id": 42}`, 1.25, true},
	} {
		b.Run(test.name, func(b *testing.B) {
			addresses := make([]string, 4)
			for i := range addresses {
				addresses[i] = startServer(b, protocol{}, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }, nil).URL
			}
			transport, ring := newTransport(b, httpring.Config{Factor: test.factor}, addresses...)
			bare := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second}
			defer bare.CloseIdleConnections()
			ctx := context.Background()
			if test.isCancellable {
				ctx = b.Context()
			}

			roundTrippers := [2]http.RoundTripper{bare, transport}
			sendRequest := func(side int, url string) time.Duration {
				request, err := http.NewRequestWithContext(ctx, test.method, url, strings.NewReader(test.body))
				require.NoError(b, err)
				startTime := time.Now()
				response, err := roundTrippers[side].RoundTrip(request)
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				return time.Since(startTime)
			}
			random := rand.New(rand.NewPCG(1, 2))
			urls := make([]string, 4096) // each names the backend that the Transport picks
			for i := range urls {
				path := makePath(random.IntN(1 << random.IntN(30)))
				node, err := ring.Pick(path)
				require.NoError(b, err)
				urls[i] = node.ID + path
			}
			var durations [2][]time.Duration
			for b.Loop() {
				url, first := urls[random.IntN(len(urls))], random.IntN(2)
				for _, side := range []int{first, 1 - first} {
					durations[side] = append(durations[side], sendRequest(side, url))
				}
			}
			countAllocations := func(side int) float64 {
				return testing.AllocsPerRun(1000, func() { sendRequest(side, urls[0]) })
			}
			bareMedian, bareTotal := summarizeDurations(durations[0])
			median, total := summarizeDurations(durations[1])
			b.ReportMetric(bareMedian, "bare-median-ns")
			b.ReportMetric(median/bareMedian, "median-ratio")
			b.ReportMetric(total/bareTotal, "total-ratio")
			b.ReportMetric(countAllocations(1)-countAllocations(0), "extra-allocs/op")
		})
	}
}

func summarizeDurations(durations []time.Duration) (median, total float64) {
	slices.Sort(durations)
	for _, duration := range durations {
		total += float64(duration)
	}
	return float64(durations[len(durations)/2]), total
}
