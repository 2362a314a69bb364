//go:build !amd64 || purego

package score

import "testing"

func runWithEachKernel(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	t.Run("go", test)
}
