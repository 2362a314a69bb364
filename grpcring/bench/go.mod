module github.com/hashring/hashring/grpcring/bench

go 1.27

require (
	github.com/authzed/consistent v0.4.0
	github.com/cespare/xxhash/v2 v2.3.0
	github.com/hashring/hashring/grpcring v0.0.0
	github.com/stretchr/testify v1.12.1
	google.golang.org/grpc v1.86.0
)

require (
	github.com/hashring/hashring v0.0.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/net v0.65.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260921155816-b14227669459 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace (
	github.com/hashring/hashring => ../../
	github.com/hashring/hashring/grpcring => ../
)
