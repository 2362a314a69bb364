package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/metadata"

	"github.com/hashring/hashring/grpcring/internal/cluster"
)

const sampleCount = 5

type workload struct {
	backendCount     int
	extraHeaderCount int // headers on each RPC in addition to the key
}

func reportLatency(ctx context.Context, w io.Writer, workloads []workload, sampleDuration time.Duration) error {
	implementations := []implementation{ringHash, strictGRPCRing, contextGRPCRing, boundedGRPCRing, layoutGRPCRing, authzed}
	header, rows := "| Backends", make([]string, len(implementations))
	for _, load := range workloads {
		if header += fmt.Sprintf(" | %d", load.backendCount); load.extraHeaderCount > 0 {
			header += fmt.Sprintf(", %d more headers", load.extraHeaderCount)
		}
		latencies, err := measurePickLatencies(ctx, implementations, load, sampleDuration)
		if err != nil {
			return err
		}
		for i, nanoseconds := range latencies {
			rows[i] += fmt.Sprintf(" | %.0f ns", nanoseconds)
			if i > 0 {
				rows[i] += fmt.Sprintf(", %.1f×", latencies[0]/nanoseconds)
			}
		}
	}
	var table strings.Builder
	table.WriteString(header + " |\n|---" + strings.Repeat("|---", len(workloads)) + "|\n")
	for i, impl := range implementations {
		table.WriteString("| " + impl.name + rows[i] + " |\n")
	}
	_, err := fmt.Fprint(w, table.String())
	return err
}

// measurePickLatencies returns each implementation's median nanoseconds per pick
// over sampleCount interleaved samples. sampleDuration must span several garbage
// collections, or the result omits the cost of allocations.
func measurePickLatencies(
	ctx context.Context, implementations []implementation, load workload, sampleDuration time.Duration,
) ([]float64, error) {
	for i := range load.extraHeaderCount {
		ctx = metadata.AppendToOutgoingContext(ctx, fmt.Sprint("x-other-", i), "value")
	}
	servers, err := cluster.Start(load.backendCount)
	if err != nil {
		return nil, err
	}
	defer servers.Close()
	keys, endpoints := makeMixedKeys(4096), cluster.MakeEndpoints(cluster.MakeNames(load.backendCount)...)
	clients, picks := make([]*cluster.Client, len(implementations)), make([][]balancer.PickInfo, len(implementations))
	for i, impl := range implementations {
		if clients[i], err = servers.Dial(impl.config, endpoints); err != nil {
			return nil, err
		}
		defer func() { _ = clients[i].Close() }()
		if _, err := routeKeys(ctx, clients[i], impl, keys); err != nil { // connects every key's backend
			return nil, err
		}
		for _, key := range keys {
			picks[i] = append(picks[i], balancer.PickInfo{Ctx: impl.setKey(ctx, key)})
		}
	}

	samples, medians := make([][]float64, len(implementations)), make([]float64, len(implementations))
	for range sampleCount {
		for i, client := range clients {
			nanoseconds, err := measureMeanLatency(client.LoadPicker(), picks[i], sampleDuration)
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], nanoseconds)
		}
	}
	for i, s := range samples {
		slices.Sort(s)
		medians[i] = s[sampleCount/2]
	}
	return medians, nil
}

// measureMeanLatency repeats picks for sampleDuration, at least once, and returns
// the mean nanoseconds per pick.
func measureMeanLatency(picker balancer.Picker, picks []balancer.PickInfo, sampleDuration time.Duration) (float64, error) {
	start, pickCount := time.Now(), 0
	for ; pickCount == 0 || time.Since(start) < sampleDuration; pickCount += len(picks) {
		for _, info := range picks {
			result, err := picker.Pick(info)
			if err != nil {
				return 0, err
			}
			if result.Done != nil {
				result.Done(balancer.DoneInfo{})
			}
		}
	}
	return float64(time.Since(start)) / float64(pickCount), nil
}
