// Package apitest holds the contract tests of package hashring. They use only its
// exported API, with the generators of internal/fixture and the slow model of
// internal/reference. The package has no code of its own.
package apitest
