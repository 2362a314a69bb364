package main

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashring/hashring"
	"github.com/hashring/hashring/topology"
)

// A record is one version of a key.
type record struct {
	Key, Value string
	Version    uint64 // chosen by the client; the highest wins, and 0 is a missing key
	Hash       uint64 // State.HashKey(Key), set by the router so that nodes need no State
}

func selectNewer(a, b record) record {
	if a.Version >= b.Version {
		return a
	}
	return b
}

// A request is the body of every call. Each method reads the fields that it needs, and returns records.
type request struct {
	Epoch   uint64           `json:",omitzero"`
	Keys    []string         `json:",omitempty"`
	Records []record         `json:",omitempty"`
	Ranges  []hashring.Range `json:",omitempty"`
}

type handler func(ctx context.Context, method string, r request) ([]record, error)

// A transport connects the processes, each of which listens on NAME.sock in directory.
type transport struct {
	directory  string
	httpClient *http.Client
}

func newTransport(directory string) transport {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(directory, strings.TrimSuffix(address, ":80")+".sock"))
	}
	return transport{directory, &http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// callMethod calls the handler of the process name. It preserves topology.ErrStaleEpoch.
func (t transport) callMethod(ctx context.Context, name, method string, r request) (records []record, err error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	httpRequest, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+name+"/"+method, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := t.httpClient.Do(httpRequest)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	switch body, err = io.ReadAll(response.Body); {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusConflict:
		return nil, fmt.Errorf("%s on %s: %w", method, name, topology.ErrStaleEpoch)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s on %s: %s", method, name, bytes.TrimSpace(body))
	}
	err = json.Unmarshal(body, &records)
	return records, err
}

// serveMethods serves handle as the process name, and calls onListening once it accepts connections.
func (t transport) serveMethods(name string, handle handler, onListening func()) error {
	path := filepath.Join(t.directory, name+".sock")
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) { // a killed process leaves its socket
		return err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{method}", func(w http.ResponseWriter, httpRequest *http.Request) {
		var r request
		if err := json.UnmarshalRead(httpRequest.Body, &r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch records, err := handle(httpRequest.Context(), httpRequest.PathValue("method"), r); {
		case errors.Is(err, topology.ErrStaleEpoch):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			_ = json.MarshalWrite(w, records) // the caller sees a truncated body
		}
	})
	onListening()
	return http.Serve(listener, mux)
}
