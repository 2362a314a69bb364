module github.com/hashring/hashring

go 1.27

require (
	github.com/cespare/xxhash/v2 v2.3.0
	github.com/stretchr/testify v1.12.1
	golang.org/x/sys v0.51.0
)

require go.yaml.in/yaml/v3 v3.0.5 // indirect
